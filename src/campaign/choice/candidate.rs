//! A scenario that may be chosen: what it would meet, and what it would cost.

use std::collections::HashSet;

use super::counts::Counts;
use super::detail::Detail;
use super::rehearsal::rehearse;
use super::situation::{Rules, Situations, hash};
use crate::campaign::compact::Compact;
use crate::oracle::Violation;
use crate::scenario::{Command, Features, Resource, Scenario, Step};
use crate::target::Subject;

/// Costs are in instances: starting an engine takes as long as this many do in one step.
const CALL_COST: f32 = 18.0;
const PULUMI_CALL_COST: f32 = 35.0;

/// What each start of the engine takes beyond that, if state is encrypted.
const KEY_DERIVATION_COST: f32 = 2.0 * CALL_COST;

/// How long a call stands idle for a Ctrl-C, or on Pulumi for a failure.
const IDLE_COST: f32 = 45.0;

/// The part of a call that the first scenario to need it pays for. Others will join it.
const CALL_SHARE: f32 = 0.8;

/// What it takes to recognise a failure as a repeat.
const REPEAT_COST: f32 = 400.0;

/// In a scenario that runs alone, how much the situations count that it would meet in a pack too.
const SHARE_WHEN_ALONE: f32 = 0.01;

/// The hashes of the calls and the steps that a pack has already.
pub(super) type Paid = HashSet<u64>;

pub(super) struct Candidate {
    pub compact: Compact,
    pub features: Features,
    pub situations: Situations,
    pub of_calls: Situations,
    pub rules: Rules,
    /// What its situations are multiplied by.
    pub favour: f32,
    /// Its calls and its steps, by hash, each with what it costs in a pack that lacks it.
    parts: Vec<(u64, f32)>,
    twin_cost: f32,
    pub cost_alone: f32,
    /// Its instances in all steps, a twin's too. The memory that its traces take goes by this.
    pub size: f32,
}

/// The allowance for the risk that a candidate fails as another has.
pub(super) struct Caution {
    /// The part of its gain that counts.
    trust: f32,
    repeat_cost: f32,
}

impl Caution {
    pub(super) fn worth(&self, gain: f32, cost: f32) -> f32 {
        self.trust * gain / (cost + self.repeat_cost)
    }
}

impl Candidate {
    /// `None` if no subject can run it, or the model cannot follow it.
    pub(super) fn of(
        mut scenario: Scenario,
        subjects: &[Subject],
        favour: f32,
        detail: Detail,
    ) -> Option<Self> {
        scenario.steps.retain(|step| !step.is_idle());
        let features = scenario.features();
        let rehearsed = rehearse(&scenario, runners(subjects, &features).next()?);
        let is_pulumi = runners(subjects, &features).any(|one| one.identity().is_pulumi());
        if rehearsed.iter().any(|own| own.forecast.has_address_conflict) {
            return None;
        }
        let (mut parts, mut calls, mut steps) = (Vec::new(), 0.0, 0.0);
        for (index, history) in scenario.history_hashes().into_iter().enumerate() {
            let (step, own) = (&scenario.steps[index], &rehearsed[index]);
            let (starts, runs) = engine_runs(step);
            // Pulumi stops at the first failure, so the others in its call have to run again.
            let fails_apart = is_pulumi && !step.faults.is_empty();
            let idle = if step.is_cut_short() || fails_apart { IDLE_COST } else { 0.0 };
            let keys = if step.encryption.is_some() { KEY_DERIVATION_COST } else { 0.0 };
            let start = if is_pulumi { PULUMI_CALL_COST } else { CALL_COST + keys };
            let call = starts * start + idle;
            let work = runs * size(step);
            let is_refused = own.is_refused() && step.mistake.is_none();
            if step.command.edits_state()
                || step.encryption.is_some()
                || is_refused
                || (fails_apart && !step.flags.continue_on_error)
                || step.fails_reads()
            {
                parts.push((history, work + call));
            } else {
                let is_alike = |other: &&Step| other.invocation() == step.invocation();
                let turn = scenario.steps[..index].iter().filter(is_alike).count();
                parts.extend([
                    (history, work),
                    (
                        hash((step.invocation(), turn, fails_apart, step.mistake.is_some())).into(),
                        CALL_SHARE * call,
                    ),
                ]);
            }
            (calls, steps) = (calls + call, steps + work);
        }
        let fresh_apply =
            scenario.steps.iter().skip(1).rfind(|step| step.command.applies() && step.refresh);
        let twin_cost = fresh_apply.map_or(0.0, size)
            + if scenario.rewrite.is_some() { steps + calls / 2.0 } else { 0.0 };
        let (situations, rules) = Situations::of(&scenario, &features, &rehearsed, detail);
        Some(Self {
            situations,
            rules,
            of_calls: Situations::of_calls(&scenario, &rehearsed),
            favour,
            size: steps + twin_cost,
            cost_alone: calls + steps + twin_cost,
            compact: Compact::of(&scenario),
            features,
            parts,
            twin_cost,
        })
    }

    pub(super) fn scenario(&self) -> Scenario {
        self.compact.scenario()
    }

    pub(super) fn gain(&self, counts: &Counts) -> f32 {
        self.favour * counts.gain(&self.situations)
    }

    pub(super) fn caution(&self, counts: &Counts) -> Caution {
        let (risk, wariness) = (self.risk(counts), counts.wariness);
        // What is avoided stays rare, so its gain would in the end outweigh any cost.
        let trust = (1.0 - risk.min(0.5)).powf(3.0 * (wariness - 1.0));
        Caution { trust, repeat_cost: REPEAT_COST * wariness * risk }
    }

    pub(super) fn risk(&self, counts: &Counts) -> f32 {
        counts.risk(&self.situations).max(counts.triggers.risk(&self.features))
    }

    pub(super) fn cost(&self, paid: &Paid) -> f32 {
        let unpaid = self.parts.iter().filter(|(id, _)| !paid.contains(id));
        1.0 + self.twin_cost + unpaid.map(|(_, cost)| cost).sum::<f32>()
    }

    pub(super) fn pay(&self, paid: &mut Paid) {
        paid.extend(self.parts.iter().map(|(id, _)| id));
    }

    pub(super) fn worth_alone(&self, counts: &Counts) -> f32 {
        let gain = counts.gain(&self.of_calls) + SHARE_WHEN_ALONE * self.gain(counts);
        self.caution(counts).worth(gain, self.cost_alone)
    }
}

/// The situations of the instance that a violation is about, or of its whole step.
pub(super) fn situations_at(
    scenario: &Scenario,
    violation: &Violation,
    subject: &Subject,
) -> Situations {
    let is_there = |index, name: &str| {
        index == violation.step && (violation.resource.is_empty() || name == violation.resource)
    };
    let rehearsed = rehearse(scenario, subject);
    Situations::in_part(scenario, &scenario.features(), &rehearsed, Detail::Usual, is_there).0
}

fn runners<'s>(subjects: &'s [Subject], features: &Features) -> impl Iterator<Item = &'s Subject> {
    subjects.iter().filter(|subject| features.is_subset(&subject.traits().features))
}

/// Its instances, each counting for more the larger its values are.
fn size(step: &Step) -> f32 {
    let of_block = |block: &Resource| {
        let instances = step.instances_of(block).len().max(1);
        instances as f32 * (0.75 + block.values.parts().len() as f32 / 16.0)
    };
    1.0 + step.resources.iter().map(of_block).sum::<f32>()
}

/// How often a command starts the engine, and roughly what an instance costs, against an apply.
fn engine_runs(step: &Step) -> (f32, f32) {
    let (starts, runs) = match step.command {
        // A plan that fails is not shown, but it often makes others run again.
        _ if step.mistake.is_some() => (3.0, 1.5),
        Command::Plan => (3.0, 1.0),
        command if command.saves_plan() => (4.0, 1.5),
        _ => (1.0, 1.0),
    };
    let extras = [
        (step.inspects, 3.0),
        (step.generates_config(), 3.0),
        (step.encryption.is_some(), 4.0 * starts + 4.0),
    ];
    (starts + extras.into_iter().filter_map(|(has, more)| has.then_some(more)).sum::<f32>(), runs)
}
