//! What the scenarios of a pack share: their features and their sequence of commands.

use crate::scenario::{
    Command, Exclusion, Extent, Feature, Features, Fields, Flags, Invocation, Scenario, Signature,
};
use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Aim, Dice, Mutation, graph, narrow};

#[derive(Debug, Clone)]
pub(crate) struct Shape {
    offered: Features,
    features: Features,
    /// Those of its features that are used far more often than usual.
    focus: Features,
    /// The chance in a hundred that a scenario is [about values](Self::apply_to).
    value_share: usize,
    /// The chance in a hundred that any other is [narrow](narrow::switch_on).
    narrow_share: usize,
    /// The features that even a narrow scenario has, and those that it has in focus.
    kept: Features,
    urged: Features,
    pub is_about_graph: bool,
    /// Steps that every scenario begins with, before those of `outlines`.
    pub start: Option<Arc<Scenario>>,
    pub outlines: Vec<StepOutline>,
    pub real_types: Arc<BTreeMap<String, Fields>>,
    pub functions: Arc<[Signature]>,
}

/// How the user and the results so far bias the generation of the next pack.
#[derive(Debug, Clone, Default)]
pub(crate) struct Steering {
    pub aim: Aim,
    pub avoided: Features,
    pub wanted: Features,
    pub mutation: Option<Mutation>,
    /// Every scenario is to be [about the graph](graph) in Pulumi's state.
    pub is_about_graph: bool,
    /// The chance in a hundred that a scenario has only a few features.
    pub narrow_share: usize,
    /// Resource types to use in place of random ones.
    pub real_types: Arc<BTreeMap<String, Fields>>,
    /// What expressions may call, besides HCL's syntax.
    pub functions: Arc<[Signature]>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct StepOutline {
    pub invocation: Invocation,
    pub activity: Activity,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    Edits,
    /// No scenario changes anything, so results of the whole call, such as its exit
    /// code, can be judged.
    NoChange,
    /// Only outputs change.
    OutputsOnly,
    /// The same config and options as the step before.
    SameAgain,
    /// Like `Edits`, and some cloud calls fail.
    CloudFaults,
    /// The config stays, and a replacement may fail half way.
    FailedReplacement,
    /// What people do after a failure: retry, revert, or go on.
    AfterFailure,
}

/// Edge cases that diffs often get wrong.
const EDGES: [Feature; 2] = [Feature::Zero, Feature::IgnoreWildcard];

/// What the steps of an outline may rely on.
const OF_STEPS: [Feature; 3] = [Feature::FailBefore, Feature::FailAfter, Feature::TargetState];

/// A scenario about values focuses on one of these. Maps weigh most, as they allow the most edits.
const COLLECTIONS: [(usize, Feature); 3] =
    [(1, Feature::List), (1, Feature::Set), (2, Feature::Map)];

impl Shape {
    /// Switches on a random part of `offered`, so that rare combinations come up and a shallow
    /// bug cannot mask a deep one.
    pub(crate) fn generate(dice: &mut Dice<'_>, offered: &Features, steering: &Steering) -> Self {
        let Steering { aim, avoided, mutation, .. } = steering;
        let start = mutation.as_ref().map(|mutation| Arc::clone(&mutation.start));
        let aimed = dice.pick(&aim.any_of & offered);
        let needed: Features = aimed
            .into_iter()
            .flat_map(|one| one.descriptor().needs)
            .copied()
            .chain(aimed)
            .collect();
        let offered = &(&(offered - &(avoided - &needed)) - &aim.none_of);
        let core = 58 + dice.below(38);
        let structural = if dice.percent(72) { 25 + dice.below(65) } else { 0 };
        let density = |feature: Feature| if feature.is_structural() { structural } else { core };
        let mut features: Features =
            offered.iter().copied().filter(|one| dice.percent(density(*one))).collect();
        features.extend(start.iter().flat_map(|start| &start.features() & offered));
        let is_structured = |features: &Features| features.iter().any(|one| one.is_beyond_sdk());
        let value_share = match () {
            () if is_structured(&features) => 0,
            () if is_structured(offered) => 25,
            // No structural features are on offer, as on an SDK layer, so diffs are the
            // main subject.
            () => 55,
        };
        let mut focus: Features = (0..dice.count(&[2, 1, 1, 2, 2, 2]))
            .filter_map(|_| dice.pick(features.iter().copied()))
            .collect();
        let urged: Features = (&steering.wanted & offered).into_iter().chain(aimed).collect();
        focus.extend(&urged);
        features.extend(&focus);
        (dice.features, dice.focus) = (features, focus);
        add_prerequisites(dice, offered);
        let (features, focus) = (dice.features.clone(), dice.focus.clone());
        let mut outlines = match mutation {
            None => outlines(dice, offered),
            Some(mutation) => outlines_after(dice, mutation),
        };
        // A focus is not enough for these, since few histories have any.
        for (_, command) in COMMANDS.into_iter().filter(|(_, command)| command.edits_state()) {
            if Feature::of_command(command).is_some_and(|feature| urged.contains(&feature)) {
                outlines.push(plain(command, Activity::Edits));
                follow_up(dice, &mut outlines);
            }
        }
        if urged.contains(&Feature::Expression) || dice.uses(Feature::Expression, 5) {
            end_with_expressions(dice, &mut outlines);
        }
        outlines.iter_mut().for_each(|outline| draw_flags(dice, outline));
        if steering.is_about_graph {
            outlines = graph::outlines(dice, offered);
        }
        let mut kept = &features & &OF_STEPS.into();
        kept.extend(start.iter().flat_map(|start| &start.features() & offered));
        Self {
            kept,
            urged,
            is_about_graph: steering.is_about_graph,
            narrow_share: steering.narrow_share,
            features,
            focus,
            value_share,
            start,
            outlines,
            offered: offered.clone(),
            real_types: Arc::clone(&steering.real_types),
            functions: Arc::clone(&steering.functions),
        }
    }

    /// Sets the features on one scenario's dice, and returns whether the scenario is "about
    /// values". In such a scenario every resource gets one small edit or drift in each step, with
    /// no feature that could mask a wrong diff. This is drawn for each scenario and not for each
    /// pack, since a slow engine runs few packs.
    pub(super) fn apply_to(&self, dice: &mut Dice<'_>) -> bool {
        (dice.features, dice.focus) = (self.features.clone(), self.focus.clone());
        dice.least_focus = 0;
        if self.is_about_graph {
            graph::switch_on(dice, &self.offered);
            return false;
        }
        let is_about_values = self.value_share > 0 && dice.percent(self.value_share);
        if is_about_values {
            let edges = EDGES.into_iter().filter(|one| self.offered.contains(one));
            let mut edges: Features = edges.filter(|_| dice.percent(50)).collect();
            edges.extend(dice.weighted(COLLECTIONS).filter(|one| self.offered.contains(one)));
            dice.features.retain(|one| !one.is_excluded_from(Exclusion::ValueScenarios));
            dice.features.extend(&edges);
            dice.focus.extend(edges);
            add_prerequisites(dice, &self.offered);
        } else if self.narrow_share > 0 && dice.percent(self.narrow_share) {
            (dice.features, dice.focus) = (&self.kept | &self.urged, self.urged.clone());
            narrow::switch_on(dice, &self.offered);
            add_prerequisites(dice, &self.offered);
        }
        is_about_values
    }
}

fn add_prerequisites(dice: &mut Dice<'_>, offered: &Features) {
    for set in [&mut dice.features, &mut dice.focus] {
        let needed = set.clone().into_iter().flat_map(|one| one.descriptor().needs);
        set.extend(needed.filter(|one| offered.contains(one)));
    }
}

fn outlines(dice: &mut Dice<'_>, offered: &Features) -> Vec<StepOutline> {
    let opening =
        dice.sometimes(&[(2, Feature::Plan), (2, Feature::RefreshOnly), (1, Feature::Destroy)], 5);
    let mut outlines: Vec<StepOutline> =
        opening.map(|feature| plain(command(feature), Activity::Edits)).into_iter().collect();
    let mut first = plain(
        if dice.uses(Feature::SavedPlan, 15) { Command::SavedPlan } else { Command::Apply },
        Activity::Edits,
    );
    if dice.percent(25) {
        vary(dice, &mut first);
    }
    outlines.push(first);
    for _ in 0..dice.count(&[0, 9, 8, 3]) {
        follow_up(dice, &mut outlines);
        outlines.push(outline(dice));
    }
    follow_up(dice, &mut outlines);
    if outlines.last().is_some_and(|last| last.invocation.command.applies()) && dice.percent(60) {
        let checks = [(3, Feature::Plan), (1, Feature::RefreshOnly)];
        let check = dice.weighted(checks.into_iter().filter(|(_, check)| offered.contains(check)));
        outlines.extend(check.map(|check| plain(command(check), Activity::NoChange)));
    }
    let old = if dice.uses(Feature::Upgrade, 80) { 1 + dice.below(outlines.len() - 1) } else { 0 };
    outlines.iter_mut().take(old).for_each(|outline| outline.invocation.before_upgrade = true);
    outlines
}

/// Expressions need little of a history, so at most its first step stays.
fn end_with_expressions(dice: &mut Dice<'_>, outlines: &mut Vec<StepOutline>) {
    outlines.truncate(dice.count(&[3, 1]));
    let mut last = plain(Command::SavedPlan, Activity::Edits);
    last.invocation.evaluates = true;
    outlines.push(last);
}

fn outlines_after(dice: &mut Dice<'_>, mutation: &Mutation) -> Vec<StepOutline> {
    let mut outlines = mutation.outlines.clone();
    if outlines.is_empty() {
        outlines.push(outline(dice));
        follow_up(dice, &mut outlines);
    }
    outlines
}

/// May add the step that a user would run next: an apply after a plan, a failure or a partial run,
/// or a second destroy after a destroy.
fn follow_up(dice: &mut Dice<'_>, outlines: &mut Vec<StepOutline>) {
    let Some(&StepOutline { invocation, activity }) = outlines.last() else { return };
    if invocation.command == Command::Plan && dice.percent(75) {
        outlines.push(StepOutline {
            invocation: Invocation { command: Command::Apply, ..invocation },
            activity: Activity::SameAgain,
        });
    } else if activity == Activity::CloudFaults || invocation.interrupted {
        let mut next = plain(
            if dice.uses(Feature::Destroy, 12) { Command::Destroy } else { Command::Apply },
            Activity::AfterFailure,
        );
        next.invocation.refresh = !dice.uses(Feature::NoRefresh, 45);
        // Pulumi's other commands have code of their own for what a failure leaves in state.
        let next = if dice.uses(Feature::RunProgram, 35) { outline(dice) } else { next };
        outlines.extend(dice.percent(75).then_some(next));
    } else if (invocation.command.edits_state()
        || invocation.command.destroys()
        || invocation.extent != Extent::Whole)
        && dice.percent(50)
    {
        outlines.push(plain(
            if invocation.command.destroys() { invocation.command } else { Command::Apply },
            Activity::NoChange,
        ));
    }
}

pub(super) fn plain(command: Command, activity: Activity) -> StepOutline {
    let invocation = Invocation {
        command,
        refresh: true,
        extent: Extent::Whole,
        interrupted: false,
        killed: false,
        before_upgrade: false,
        evaluates: false,
        inspects: false,
        generates_config: false,
        is_encrypted: false,
        flags: Flags::default(),
    };
    StepOutline { invocation, activity }
}

const COMMANDS: [(usize, Command); 12] = [
    (10, Command::SavedPlan),
    (10, Command::Plan),
    (8, Command::RefreshOnly),
    (5, Command::SavedRefresh),
    (5, Command::Destroy),
    (3, Command::SavedDestroy),
    (1, Command::Import),
    (1, Command::StateMove),
    (1, Command::StateRemove),
    (1, Command::Taint),
    (1, Command::StackMove),
    (1, Command::ExportImport),
];

fn command(feature: Feature) -> Command {
    let mut all = COMMANDS.into_iter().map(|(_, command)| command);
    all.find(|command| Feature::of_command(*command) == Some(feature)).unwrap_or_default()
}

fn outline(dice: &mut Dice<'_>) -> StepOutline {
    let others: Vec<_> = COMMANDS
        .into_iter()
        .filter_map(|(weight, one)| Some((weight, Feature::of_command(one)?)))
        .collect();
    let command =
        dice.feature(&others).filter(|_| dice.percent(47)).map_or(Command::Apply, command);
    let may_run_program =
        [Command::Destroy, Command::RefreshOnly].into_iter().filter(|one| dice.has_command(*one));
    let may_run_program: Vec<_> = may_run_program.collect();
    let instead = dice.uses(Feature::RunProgram, 20).then(|| dice.pick(may_run_program)).flatten();
    let command = instead.unwrap_or(command);
    let mut outline = plain(command, Activity::Edits);
    if command.edits_state() {
        return outline;
    }
    outline.invocation.refresh = command.only_refreshes() || !dice.uses(Feature::NoRefresh, 45);
    match () {
        () if dice.uses(Feature::Output, if command.only_refreshes() { 35 } else { 8 }) => {
            outline.activity = Activity::OutputsOnly
        }
        () if dice.percent(8) => outline.activity = Activity::NoChange,
        () => vary(dice, &mut outline),
    }
    outline
}

/// May add targets or exclusions, cloud faults, an inspection, an interrupt or a kill to a step.
fn vary(dice: &mut Dice<'_>, StepOutline { invocation, activity }: &mut StepOutline) {
    let may_narrow = invocation.command.plans_config() || dice.has(Feature::TargetState);
    let narrowing = [(4, Feature::Target), (3, Feature::Exclude), (2, Feature::TargetDependents)];
    let chance = if dice.has(Feature::TargetState) { 26 } else { 10 };
    invocation.extent = match dice.sometimes(&narrowing, chance).filter(|_| may_narrow) {
        Some(Feature::Target) => Extent::Targets,
        Some(Feature::Exclude) if dice.uses(Feature::ExcludeDependents, 40) => {
            Extent::AllButWithDependents
        }
        Some(Feature::Exclude) => Extent::AllBut,
        Some(_) if invocation.command.only_refreshes() && !dice.has(Feature::RefreshDependents) => {
            Extent::Targets
        }
        Some(_) => Extent::TargetsAndDependents,
        None => Extent::Whole,
    };
    let chance = if invocation.command.writes() { 28 } else { 4 };
    if dice.sometimes(&[(1, Feature::FailBefore), (1, Feature::FailAfter)], chance).is_some() {
        *activity = Activity::CloudFaults;
    }
    invocation.inspects = dice.uses(Feature::Inspect, 6);
    invocation.interrupted = invocation.command.writes() && dice.uses(Feature::Interrupt, 5);
    invocation.killed = *activity == Activity::CloudFaults && dice.uses(Feature::Kill, 8);
}

/// Draws Pulumi's options. A step drops those that do not suit its command.
fn draw_flags(dice: &mut Dice<'_>, StepOutline { invocation, activity }: &mut StepOutline) {
    let has_faults = *activity == Activity::CloudFaults;
    invocation.flags = Flags {
        run_program: match invocation.command.plans_config() {
            true => dice.uses(Feature::RefreshByProgram, 20),
            false => dice.uses(Feature::RunProgram, 60),
        },
        continue_on_error: has_faults && dice.uses(Feature::ContinueOnError, 50),
        exclude_protected: dice.uses(Feature::ExcludeProtected, 25),
        update_plan: dice.uses(Feature::UpdatePlan, 60),
        journal: dice.uses(Feature::Journal, 10),
        policy_pack: dice.uses(Feature::PolicyPack, 15),
    };
}
