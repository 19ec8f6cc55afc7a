//! Histories: a first config, then edits, drift and options for each command of a [`Shape`].

use super::lifecycle::{self, Lifecycle};
use super::shape::{Activity, StepOutline};
use super::value::Values;
use super::{Dice, Shape, expression, mistake, real_types, repair, schema};
use crate::scenario::{
    Command, EncryptionKey, Feature, ImportForm, Path, Resource, Rewrite, Scenario, Schemas, Scope,
    Signature, Step, Type,
};

/// The kinds of edit, by weight. `ForceNew` here means changing a force-new attribute's value.
const EDITS: &[(usize, Feature)] = &[
    (30, Feature::ChangeValue),
    (10, Feature::UnsetValue),
    (30, Feature::ToggleLifecycle),
    (11, Feature::Replace),
    (8, Feature::ForceNew),
    (6, Feature::AddResource),
    (10, Feature::RemoveResource),
    (6, Feature::Revert),
    (3, Feature::Reorder),
    (8, Feature::Move),
    (14, Feature::Resize),
    (4, Feature::Output),
];
/// Edits that follow a lifecycle change, which has no effect until its resource changes.
const FOLLOW_UPS: &[(usize, Feature)] =
    &[(1, Feature::ChangeValue), (2, Feature::Replace), (3, Feature::ForceNew)];
const REWRITES: [Rewrite; 5] =
    [Rewrite::Wrapped, Rewrite::Renamed, Rewrite::Reordered, Rewrite::Redundant, Rewrite::InParts];

pub(crate) fn scenario(dice: &mut Dice<'_>, shape: &Shape) -> Scenario {
    let is_about_values = shape.apply_to(dice);
    let scenario = match &shape.start {
        Some(start) => Scenario::clone(start),
        None => Scenario::new(schemas(dice, shape), Vec::new()),
    };
    let mut history = History {
        dice,
        schemas: scenario.schemas_at(scenario.steps.len()),
        step: scenario.steps.last().cloned().unwrap_or_else(|| Step::apply(Vec::new())),
        scenario,
        is_about_values,
        is_about_graph: shape.is_about_graph,
    };
    let kept = history.scenario.steps.len();
    shape.outlines.iter().for_each(|outline| history.advance(*outline));
    let evaluates = shape.outlines.iter().any(|outline| outline.invocation.evaluates);
    if evaluates {
        history.add_expressions(&shape.functions);
    } else if history.dice.has(Feature::ImportBlock)
        && history.dice.uses(Feature::GenerateConfig, 6)
    {
        history.generate_config();
    }
    let History { dice, mut scenario, .. } = history;
    if !evaluates && dice.uses(Feature::Mistake, 12) {
        let index = kept + dice.below(scenario.steps.len() - kept);
        mistake::insert(dice, &mut scenario, index);
    }
    scenario.json_syntax = scenario.steps.iter().all(|step| step.expressions.is_empty())
        && (scenario.json_syntax || dice.uses(Feature::JsonSyntax, 10));
    scenario.rare_addresses |= dice.uses(Feature::RareAddress, 8);
    scenario.concurrent |= dice.uses(Feature::Concurrent, 40);
    // A slow write reveals a missing ordering only if the resource has dependencies or dependents.
    let is_tied = |name: &str| {
        scenario.resources().any(|other| {
            other.dependencies().contains(name)
                || (other.name == name && !other.dependencies().is_empty())
        })
    };
    let tied = scenario
        .resources()
        .filter(|one| one.is_managed() && is_tied(&one.name))
        .map(|one| one.name.clone());
    scenario.slow = dice.pick(tied).filter(|_| dice.uses(Feature::Slow, 45)).into_iter().collect();
    scenario.rewrite = dice.pick(REWRITES).filter(|_| dice.uses(Feature::Rewrite, 20));
    repair::assets(&mut scenario);
    repair::drop_unused_schemas(&mut scenario);
    scenario
}

fn schemas(dice: &mut Dice<'_>, shape: &Shape) -> Schemas {
    let kinds = ["thing", "other"].into_iter().take(dice.count(&[0, 4, 1]));
    let typed = |kind: &str| match shape.real_types.iter().nth(dice.below(shape.real_types.len())) {
        Some((kind, real)) => real_types::schema(dice, kind, real),
        None => (kind.to_owned(), schema::schema(dice)),
    };
    kinds.map(typed).collect()
}

pub(super) struct History<'a, 'd> {
    pub dice: &'a mut Dice<'d>,
    /// The steps that are finished.
    pub scenario: Scenario,
    pub schemas: Schemas,
    /// The step that is being generated.
    pub step: Step,
    is_about_values: bool,
    is_about_graph: bool,
}

impl<'a, 'd> History<'a, 'd> {
    /// Takes up the last step of `scenario` again.
    pub(super) fn resume(dice: &'a mut Dice<'d>, mut scenario: Scenario) -> Self {
        let schemas = scenario.schemas_at(scenario.steps.len());
        let step = scenario.steps.pop().unwrap_or_else(|| Step::apply(Vec::new()));
        Self { dice, scenario, schemas, step, is_about_values: false, is_about_graph: false }
    }

    fn advance(&mut self, StepOutline { invocation, activity }: StepOutline) {
        let previous = self.step.clone();
        let crate::scenario::Invocation {
            command,
            refresh,
            interrupted,
            before_upgrade,
            inspects,
            flags,
            ..
        } = invocation;
        self.step = Step {
            command,
            refresh,
            interrupted,
            before_upgrade,
            inspects,
            flags,
            ..previous.config()
        };
        self.step.encryption = match previous.encryption {
            Some(key) => Some(if self.dice.percent(40) { key.other() } else { key }),
            None => (self.scenario.steps.is_empty() && self.dice.uses(Feature::Encryption, 1))
                .then_some(EncryptionKey::Old),
        };
        let recovery = (activity == Activity::AfterFailure).then(|| self.dice.count(&[3, 3, 3]));
        if activity == Activity::SameAgain || recovery == Some(0) {
            self.step.replace.clone_from(&previous.replace);
        }
        if activity == Activity::SameAgain {
            (self.step.targets, self.step.excludes) =
                (previous.targets.clone(), previous.excludes.clone());
        }
        if matches!(activity, Activity::Edits | Activity::CloudFaults) && previous.command.applies()
        {
            self.tidy_config();
        }
        match (activity, recovery) {
            _ if self.scenario.steps.is_empty() => self.begin(),
            _ if command.edits_state() => self.edit_state(),
            (Activity::OutputsOnly, _) => self.edit_outputs(),
            (_, Some(1)) => self.revert(),
            (Activity::FailedReplacement, _) => self.fail_replacement(),
            (Activity::Edits, _) if self.is_about_graph => self.rearrange(&previous),
            (Activity::Edits, _) if self.is_about_values => self.touch_each(),
            (Activity::Edits | Activity::CloudFaults, _) | (_, Some(2)) => {
                self.change(activity == Activity::CloudFaults)
            }
            _ => {}
        }
        self.repair();
        self.narrow(invocation.extent, &previous);
        if activity == Activity::CloudFaults {
            self.inject_faults(&previous);
            self.step.killed = invocation.killed;
        }
        if recovery.is_some() {
            self.drift_deposed(&previous);
        }
        self.repair();
        self.finish_step();
    }

    fn add_expressions(&mut self, functions: &[Signature]) {
        let Some(last) = self.scenario.steps.last_mut() else { return };
        let scope = Scope::of(&self.step, self.step.resources.len(), &self.schemas);
        last.expressions = expression::expressions(self.dice, functions, scope);
    }

    /// Adds a plan that imports a new resource, and leaves its block to the engine.
    fn generate_config(&mut self) {
        let Some((kind, schema)) = self.dice.pick(&self.schemas) else { return };
        let values = Values::at(self.dice, Scope::literal()).body(&schema.attributes);
        let name = format!("imported{}", self.scenario.steps.len());
        self.step = Step { command: Command::Plan, ..self.step.config() };
        self.step.resources.push(Resource {
            values,
            import: true,
            import_form: ImportForm::Generated,
            ..Resource::new(&name, kind)
        });
        self.repair();
        self.finish_step();
    }

    fn begin(&mut self) {
        (0..self.dice.count(&[0, 8, 8, 6]) + usize::from(self.is_about_graph))
            .for_each(|_| self.add());
        for _ in 0..2 {
            if self.dice.uses(Feature::Output, 40) {
                self.edit_outputs();
            }
        }
    }

    /// Randomly drops `moved`, `removed` and `import` blocks that have been applied, as users do.
    fn tidy_config(&mut self) {
        self.step.moved.retain(|_| self.dice.percent(50));
        self.step.removed.retain(|_, _| self.dice.percent(50));
        self.step
            .resources
            .iter_mut()
            .for_each(|resource| resource.import &= self.dice.percent(70));
    }

    pub(super) fn repair(&mut self) {
        let index = self.scenario.steps.len();
        self.scenario.steps.push(std::mem::replace(&mut self.step, Step::apply(Vec::new())));
        repair::packages(&mut self.scenario);
        repair::config(&mut self.scenario.steps[index], &self.schemas);
        repair::mentions(&mut self.scenario, index, &self.schemas);
        self.step = self.scenario.steps.remove(index);
    }

    fn finish_step(&mut self) {
        for resource in
            self.step.resources.iter_mut().filter(|_| !self.dice.has(Feature::IgnoreMissing))
        {
            resource.ignore_changes = resource
                .ignore_changes
                .iter()
                .filter(|path| resource.has_way_to(path))
                .cloned()
                .collect();
        }
        lifecycle::keep_to_features(self.dice, &mut self.step);
        let index = self.scenario.steps.len();
        self.scenario.steps.push(self.step.clone());
        for resource in self.step.resources.iter_mut().filter(|resource| resource.import) {
            resource.import = self.dice.has(Feature::ImportBlock)
                || self.scenario.is_plain_import(index, resource);
        }
        self.scenario.steps[index].clone_from(&self.step);
    }

    /// Makes several edits in one step, mostly to one resource, since many bugs need
    /// two features to interact.
    pub(super) fn change(&mut self, must_write: bool) {
        let plans = self.step.command.plans_config();
        let drifts = self.drift();
        if self.dice.percent(14) {
            self.evolve();
        }
        // A refresh or a destroy still reads the config, which may have blocks that state lacks.
        if !plans && self.dice.uses(Feature::ImportBlock, 40) {
            self.add();
            self.repair();
        }
        let is_busy =
            drifts || !(plans || self.step.flags.run_program) || !self.step.schemas.is_empty();
        let mut focus = self.pick_focus();
        for _ in
            0..self.dice.count(if is_busy || must_write { &[6, 3, 1] } else { &[0, 9, 7, 3, 1] })
        {
            if self.dice.percent(25) {
                focus = self.pick_focus();
            }
            let edit = self.dice.feature(EDITS);
            self.edit(focus, edit);
            if edit == Some(Feature::RemoveResource) {
                focus = self.dice.below(focus.min(self.step.resources.len()));
            }
            let chance = match edit {
                Some(Feature::ToggleLifecycle) => 75,
                Some(Feature::RemoveResource | Feature::Move) => 40,
                _ => 0,
            };
            if self.dice.percent(chance) && !self.step.resources.is_empty() {
                self.sequel(focus);
            }
        }
        if must_write && plans {
            self.sequel(focus);
        }
    }

    fn touch_each(&mut self) {
        if self.dice.percent(14) {
            return self.evolve();
        }
        let plans = self.step.command.plans_config();
        for (at, resource) in
            self.step.resources.clone().into_iter().enumerate().filter(|(_, one)| one.is_managed())
        {
            if self.dice.uses(Feature::Drift, if plans { 20 } else { 90 }) {
                self.drift_value(&resource);
            } else if plans {
                self.edit_values(at, resource, false);
            }
        }
    }

    /// Picks the block to edit. Managed resources are favoured, since most edits apply
    /// only to them.
    fn pick_focus(&mut self) -> usize {
        let weighted = self
            .step
            .resources
            .iter()
            .enumerate()
            .map(|(at, one)| (if one.is_managed() { 3 } else { 1 }, at));
        self.dice.weighted(weighted).unwrap_or_default()
    }

    fn sequel(&mut self, focus: usize) {
        let sequel = self.dice.feature(FOLLOW_UPS);
        self.edit(focus, sequel);
    }

    fn edit(&mut self, focus: usize, edit: Option<Feature>) {
        let resource = self.step.resources.get(focus).cloned();
        match (edit, resource) {
            (Some(Feature::AddResource), _) | (_, None) => self.add(),
            (Some(Feature::RemoveResource), Some(resource)) => self.remove(&resource),
            (Some(Feature::Revert), _) => self.revert(),
            (Some(Feature::Reorder), Some(_)) => self.reorder(focus),
            (Some(Feature::Move), Some(_)) => self.refactor(focus),
            (Some(Feature::Resize), Some(_)) => self.resize(),
            (Some(Feature::Output), _) => self.edit_outputs(),
            // `-replace` mostly names a resource that exists, since some engines refuse any other.
            (Some(Feature::Replace), Some(resource))
                if resource.is_managed()
                    && self.step.command.plans_config()
                    && (self.exists(&resource) || self.dice.percent(5)) =>
            {
                let instances = self.step.instances(&resource.name);
                self.step
                    .replace
                    .extend((0..2).filter_map(|_| self.dice.pick(&instances).cloned()));
            }
            (Some(Feature::ToggleLifecycle), Some(mut resource)) => {
                Lifecycle {
                    block: self.block(&resource),
                    scope: Scope::of(&self.step, focus, &self.schemas),
                }
                .toggle(self.dice, &mut resource);
                self.step.resources[focus] = resource.fit_for_role();
            }
            (_, Some(resource)) if resource.is_module() => self.edit(focus + 1, edit),
            (_, Some(mut resource)) if !resource.has_type() => {
                Lifecycle {
                    block: self.block(&resource),
                    scope: Scope::of(&self.step, focus, &self.schemas),
                }
                .reconfigure_provider(self.dice, &mut resource);
                self.step.resources[focus] = resource;
            }
            (_, Some(resource)) => {
                self.edit_values(focus, resource, edit == Some(Feature::ForceNew))
            }
        }
        self.repair();
    }

    pub(super) fn edit_values(
        &mut self,
        focus: usize,
        mut resource: Resource,
        aims_to_replace: bool,
    ) {
        let block = self.block(&resource);
        let forcing = |path: &Path| {
            block.attributes_along(path).last().is_some_and(|(_, attribute)| attribute.force_new)
        };
        let paths = block.conform(&resource.values).paths().into_iter().filter(forcing);
        let aim = self
            .dice
            .pick(paths)
            .filter(|_| aims_to_replace)
            .unwrap_or_else(|| self.aim(&resource));
        Values::at(self.dice, Scope::of(&self.step, focus, &self.schemas)).edit(
            &block,
            &mut resource.values,
            aim.segments(),
        );
        self.step.resources[focus] = resource;
    }

    fn edit_outputs(&mut self) {
        let name = ["result", "extra"][self.dice.count(&[3, 2])];
        if self.step.outputs.remove(name).is_none() || self.dice.percent(80) {
            let scope = Scope::of(&self.step, self.step.resources.len(), &self.schemas);
            let value = Values::at(self.dice, scope).output();
            self.step.outputs.insert(name.to_owned(), value);
        }
    }

    pub(super) fn exists(&self, resource: &Resource) -> bool {
        let last = self.scenario.steps.iter().rfind(|step| step.command.writes());
        last.is_some_and(|last| last.command.applies() && last.resource(&resource.name).is_some())
    }

    pub(super) fn block(&self, resource: &Resource) -> Type {
        Type::Block(
            self.schemas
                .get(&resource.kind)
                .map(|schema| schema.attributes.clone())
                .unwrap_or_default(),
        )
    }

    /// Picks the path to edit, favouring those in `ignore_changes`, `replace_on_changes` or
    /// `secrets`. The empty path leaves the choice open.
    pub(super) fn aim(&mut self, resource: &Resource) -> Path {
        let named = resource
            .replace_on_changes
            .iter()
            .chain(&resource.secrets)
            .map(|name| Path::attribute(name));
        let aims = resource.ignore_changes.iter().cloned().chain(named);
        self.dice.pick(aims).filter(|_| self.dice.percent(70)).unwrap_or_default()
    }

    fn revert(&mut self) {
        let older = self.scenario.steps.iter().rev().skip(1).take(2);
        let Some(old) = self.dice.pick(older).filter(|old| old.command != Command::StateMove)
        else {
            return;
        };
        (self.step.resources, self.step.outputs) = (old.resources.clone(), old.outputs.clone());
        self.step.resources.iter_mut().for_each(|resource| resource.import = false);
    }

    fn evolve(&mut self) {
        let Some((kind, old)) = self.dice.pick(&mut self.schemas) else { return };
        let new = schema::evolve(self.dice, old);
        if new != *old {
            old.clone_from(&new);
            self.step.schemas.insert(kind.clone(), new);
        }
    }
}
