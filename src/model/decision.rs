//! The decision for one instance that the config declares.

use std::collections::BTreeSet;

use super::{Forecast, Situation, ignore, provider};
use crate::cloud::{imported_id, with_empty_for_absent};
use crate::scenario::{Attribute, NULL, Resource, Type, Value, address};
use crate::trace::{Action, Instance};

/// What should become of one instance.
#[derive(Debug, Clone, Default)]
pub(crate) struct Expected {
    pub block: Type,
    pub action: Action,
    /// False where the language does not define the action, so that neither the action nor the
    /// values can be predicted.
    pub certain: bool,
    /// The action if values are compared exactly, with null distinct from empty and no allowance
    /// for the API's normalisation.
    pub literal_action: Action,
    /// What a provider's SDK may decide instead.
    pub alternatives: BTreeSet<Action>,
    /// `-target` and `-exclude` do not leave it out.
    pub is_targeted: bool,
    /// It is, or may be, replaced whatever its values are: by `-replace`, a taint or a trigger.
    pub is_forced: bool,
    /// Its object is adopted first.
    pub imports: bool,
    /// Its config holds a value that is not known until apply.
    pub rests_on_unknown: bool,
    /// Its sensitive marks may have changed, which is an update even if no value has.
    pub marks_may_change: bool,
    pub create_first: bool,
    /// Its Pulumi provider is, or may be, another. If that deletes first, so does this.
    pub follows_provider: bool,
    /// If it is replaced, its old object may stay in state, because an excluded
    /// resource depends on it.
    pub is_held: bool,
    /// Its entry in state before the step.
    pub instance: Option<Instance>,
    /// Its values once refreshed; null if it has no object.
    pub prior: Value,
    /// Its config, evaluated, with nothing ignored.
    pub config: Value,
    /// Its triggers as one value, evaluated, where the engine stores that.
    pub trigger: Value,
    /// Its values if its object is kept.
    pub kept: Value,
    /// Its values if an object is made.
    pub made: Value,
}

impl Expected {
    /// Whether the model allows an engine to choose an action other than `action`.
    pub(crate) fn is_open(&self) -> bool {
        !self.certain
            || self.marks_may_change
            || self.alternatives.iter().any(|other| *other != self.action)
    }

    /// Whether its values after the step are predictable enough to evaluate references to it.
    pub(super) fn is_settled(&self) -> bool {
        self.certain
            && (self.action == Action::Replace) == self.allows(Action::Replace)
            && (self.action != Action::Replace || !self.allows(Action::Update))
    }

    pub(crate) fn allows(&self, action: Action) -> bool {
        self.action == action || self.alternatives.contains(&action)
    }

    /// Its values after `action`.
    pub(crate) fn after(&self, action: Action) -> &Value {
        match action {
            Action::Create | Action::Replace => &self.made,
            Action::Import if self.kept.is_null() => &self.made,
            Action::Same | Action::Update | Action::Import => &self.kept,
            Action::Delete | Action::Forget => &NULL,
        }
    }
}

impl Situation<'_> {
    pub(super) fn decide(&self, resource: &Resource, expected: &mut Expected, forecast: &Forecast) {
        let Expected { block, prior, config, is_targeted, imports, .. } = &*expected;
        let ignored = ignore::apply(block, prior, config, &resource.ignore_changes);
        let kept = if *is_targeted {
            provider::plan(block, prior, &ignored.config)
        } else {
            prior.clone()
        };
        let is_tainted = expected.instance.as_ref().is_some_and(|instance| instance.tainted);
        let triggers = self.triggers(resource, expected, forecast);
        let is_forced = self.step().replace.contains(&resource.name)
            || is_tainted
            || triggers.contains(&Some(true));
        let decide = |prior: &Value, kept: &Value| {
            let replaces = is_forced
                || resource
                    .replace_on_changes
                    .iter()
                    .any(|name| prior.field(name) != kept.field(name))
                || !provider::replacing(block, prior, kept).is_empty();
            match () {
                () if !is_targeted => Action::Same,
                () if prior.is_null() => Action::Create,
                () if replaces => Action::Replace,
                () if kept != prior => Action::Update,
                () if *imports => Action::Import,
                () => Action::Same,
            }
        };
        let action = decide(
            &self.traits.as_provider_sees(block, prior),
            &self.traits.as_provider_sees(block, &kept),
        );
        let literal_action = decide(prior, &kept);
        let mut alternatives = BTreeSet::from([literal_action]);
        // An SDK without null (SDKv2) has its own rules for which changes to a block force a
        // replacement when the block contains a force-new attribute.
        let is_near_force_new = |(name, attribute): (&String, &Attribute)| {
            let is_own = attribute.force_new && attribute.kind.is_block();
            (is_own || attribute.kind.holds(&|inner| inner.force_new))
                && prior.field(name) != kept.field(name)
        };
        if self.traits.has_no_null && !prior.is_null() && *is_targeted {
            let differs = action != Action::Same || alternatives.contains(&Action::Replace);
            alternatives
                .extend(differs.then_some(Action::Update).filter(|_| action != Action::Replace));
            if block.fields().into_iter().flatten().any(is_near_force_new) {
                alternatives.extend([Action::Update, Action::Replace]);
            }
        }
        // An import has no prior value, so the provider cannot tell that the API's normalised value
        // is equivalent to the config's.
        let is_respelt = self.traits.sees_quirks && block.holds(&|inner| inner.quirk.is_some());
        let is_unfinished = expected.instance.as_ref().is_some_and(|instance| instance.unfinished)
            && action == Action::Same;
        if action == Action::Import && (is_respelt || self.traits.has_no_null) {
            alternatives.insert(Action::Update);
            let can_replace =
                block.holds(&|inner| inner.force_new) || !resource.replace_on_changes.is_empty();
            alternatives.extend(can_replace.then_some(Action::Replace));
        }
        // In an attribute that has drifted, the provider cannot tell whether an empty collection
        // from the API means empty or absent.
        if let Some(held) =
            expected.instance.as_ref().filter(|_| is_respelt && action == Action::Update)
        {
            let (stored, emptied) =
                (block.conform(&held.values), with_empty_for_absent(block, prior));
            let as_read = prior.entries().map(|(name, value)| {
                let has_drifted = stored.field(name) != value;
                (name, if has_drifted { emptied.field(name) } else { value }.clone())
            });
            alternatives.insert(decide(&Value::map(as_read), &kept));
        }
        alternatives.extend(is_unfinished.then_some(Action::Update));
        // Whether a default may fill an ignored null is up to the provider's SDK.
        let refills =
            || ignore::apply(block, prior, &kept, &resource.ignore_changes).config != kept;
        let may_hold_zero = self.traits.has_no_null || is_respelt;
        let is_held = resource.create_before_destroy && self.is_needed_by_excluded(expected);
        let is_unsettled = !prior.is_null()
            && ((ignored.has_one_sided_parent && !self.traits.ignores_lopsided_paths)
                || (may_hold_zero && refills())
                || (is_held
                    && (action == Action::Replace || alternatives.contains(&Action::Replace)))
                || (!is_forced && triggers.contains(&None)));
        let follows_provider = self.follows_provider(resource, expected) != Some(false);
        // Pulumi's `import` option also replaces an object that has another id.
        let may_import_instead = !self.traits.binding_plan
            && resource.import
            && expected
                .instance
                .as_ref()
                .is_some_and(|held| held.id != imported_id(&resource.name));
        let is_unsettled =
            is_unsettled || may_import_instead || self.has_unsettled_provider(resource);
        *expected = Expected {
            follows_provider,
            action,
            literal_action,
            alternatives,
            certain: expected.certain && !is_unsettled,
            is_forced: is_forced || triggers.contains(&None),
            rests_on_unknown: !config.is_known()
                || follows_provider
                || (self.traits.stores_triggers && triggers.contains(&None)),
            marks_may_change: self.marks_may_change(resource),
            create_first: self.creates_first(resource),
            made: provider::plan(block, &NULL, config),
            kept,
            is_held,
            ..std::mem::take(expected)
        };
    }

    /// Pulumi's delete-before-replace can cascade. When a resource is deleted first, the inputs
    /// that refer to it become unknown, which may replace its dependents too. So may `deletedWith`
    /// and `replaceWith`. This allows for those replacements, on engines whose plan does not bind.
    pub(super) fn allow_cascade(
        &self,
        resource: &Resource,
        expected: &mut Expected,
        forecast: &Forecast,
    ) {
        if self.traits.binding_plan {
            return;
        }
        // An earlier config may refer to the dependency by the name it had before a move.
        let sources = |name: &str| {
            let lineage = self.lineage(name);
            forecast
                .resources
                .iter()
                .filter(move |(other, _)| lineage.contains(&address::declared(other)))
                .map(|(_, e)| e)
        };
        let deletes_first = |name: &str| {
            sources(name).any(|s| {
                // One that the config declares later, or no longer, may go with its own dependency.
                let is_undecided = s.action == Action::Delete
                    && s.instance.as_ref().is_some_and(|held| !held.needs.is_empty());
                is_undecided
                    || (s.allows(Action::Replace) || !s.certain)
                        && (!s.create_first || s.rests_on_unknown)
            })
        };
        for (_, version) in self.versions(resource) {
            let mut partners = version
                .deleted_with
                .as_deref()
                .into_iter()
                .chain(version.replaced_with())
                .flat_map(sources);
            let mut may_go =
                partners.any(|partner| partner.allows(Action::Replace) || !partner.certain);
            for (name, attribute) in expected.block.fields().into_iter().flatten() {
                if version.values.field(name).references().any(|to| deletes_first(&to.resource)) {
                    expected.rests_on_unknown = true;
                    may_go |= attribute.force_new
                        || attribute.kind.holds(&|inner| inner.force_new)
                        || resource.replace_on_changes.contains(name);
                }
            }
            if may_go && !expected.prior.is_null() {
                expected.rests_on_unknown = true;
                expected.alternatives.insert(Action::Replace);
                // A dependent outside the targets is recreated from its old inputs, not the config.
                expected.certain &= expected.is_targeted;
            }
        }
    }

    fn creates_first(&self, resource: &Resource) -> bool {
        resource.create_before_destroy
            || (self.traits.spreads_create_before_destroy
                && self.layout().is_needed_by_create_before_destroy(&resource.name))
    }
}
