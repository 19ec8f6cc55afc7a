//! A resource's settings: dependencies, replacement order, ignored paths and the like.

use strum::IntoEnumIterator;

use super::Dice;
use super::value::Values;
use crate::scenario::{
    ActionEvent, Configuration, FORBIDDEN, Feature, ID, Mode, OBJECTS, Path, Pick, Reference,
    Resource, Scope, Segment, Spelling, Step, Type, Value,
};

const IGNORING: [Feature; 5] = [
    Feature::IgnoreAttribute,
    Feature::IgnoreKey,
    Feature::IgnoreIndex,
    Feature::IgnoreWildcard,
    Feature::IgnoreAll,
];

/// Each setting, with its chance in a hundred of being on at first, which is also its weight
/// among toggles. `IgnoreAttribute` stands for every kind of ignored path.
const SETTINGS: [(usize, Feature); 29] = [
    (48, Feature::CreateBeforeDestroy),
    (40, Feature::DependsOn),
    (40, Feature::IgnoreAttribute),
    (8, Feature::ReplaceOnChanges),
    (14, Feature::ReplaceTriggeredBy),
    (8, Feature::Secret),
    (3, Feature::Protect),
    (2, Feature::PreventDestroy),
    (6, Feature::RetainOnDelete),
    (6, Feature::DeletedWith),
    (10, Feature::Precondition),
    (18, Feature::Postcondition),
    (3, Feature::Provisioner),
    (12, Feature::WriteOnly),
    (10, Feature::ProviderAlias),
    (10, Feature::ProviderForEach),
    (3, Feature::ProviderAddress),
    (5, Feature::ProviderArgument),
    (10, Feature::Action),
    (35, Feature::Parent),
    (0, Feature::NewParent),
    (50, Feature::ExplicitProvider),
    (30, Feature::ProviderRegion),
    (8, Feature::ProviderVersion),
    (6, Feature::InheritedOption),
    (12, Feature::Hook),
    (8, Feature::Transform),
    (10, Feature::OutputValue),
    (12, Feature::Timeouts),
];

pub(super) struct Lifecycle<'a> {
    pub block: Type,
    pub scope: Scope<'a>,
}

fn offered(dice: &Dice<'_>) -> Vec<(usize, Feature)> {
    let is_on = |setting| match setting {
        Feature::IgnoreAttribute => IGNORING.iter().any(|kind| dice.has(*kind)),
        other => dice.has(other),
    };
    SETTINGS.into_iter().filter(|(_, setting)| is_on(*setting)).collect()
}

impl Lifecycle<'_> {
    /// Draws a new resource's settings. `eagerness` multiplies the chance of each, except for
    /// ignored paths. Above 1, it also rules out provisioners and `prevent_destroy`.
    pub(super) fn generate(&self, dice: &mut Dice<'_>, resource: &mut Resource, eagerness: usize) {
        for (chance, setting) in offered(dice) {
            let is_on = match setting {
                Feature::IgnoreAttribute if dice.focus.contains(&Feature::IgnoreWildcard) => {
                    dice.percent(2 * chance)
                }
                Feature::IgnoreAttribute => dice.percent(chance),
                Feature::Provisioner | Feature::PreventDestroy => {
                    eagerness == 1 && dice.uses(setting, chance)
                }
                _ => dice.uses(setting, (chance * eagerness).min(75)),
            };
            if is_on {
                self.flip(dice, resource, setting);
            }
        }
    }

    pub(super) fn toggle(&self, dice: &mut Dice<'_>, resource: &mut Resource) {
        // State may remember a setting, so removing one is more likely to find a bug
        // than adding one.
        let is_on = |setting| match setting {
            Feature::CreateBeforeDestroy => resource.create_before_destroy,
            Feature::DependsOn => !resource.depends_on.is_empty(),
            Feature::Protect => resource.protect,
            Feature::RetainOnDelete => resource.retain_on_delete,
            Feature::DeletedWith => resource.deleted_with.is_some(),
            _ => false,
        };
        let settings: Vec<_> = offered(dice)
            .into_iter()
            .map(|(weight, setting)| match setting {
                Feature::Parent => (0, setting),
                Feature::NewParent => (50, setting),
                _ => (if is_on(setting) { 3 * weight } else { weight }, setting),
            })
            .collect();
        dice.weighted(settings).into_iter().for_each(|setting| self.flip(dice, resource, setting));
    }

    fn flip(&self, dice: &mut Dice<'_>, resource: &mut Resource, setting: Feature) {
        // The previous block is favoured, to build long dependency chains.
        let siblings =
            self.scope.earlier.iter().rev().filter(|one| self.scope.sibling(&one.name).is_ok());
        let other = dice.weighted(
            siblings
                .zip(std::iter::once(3).chain(std::iter::repeat(1)))
                .map(|(one, weight)| (weight, one.name.clone())),
        );
        let fields = self.block.fields().into_iter().flatten();
        let attribute = dice
            .pick(fields.filter(|(_, a)| a.mode != Mode::Computed))
            .map(|(name, _)| name.clone());
        let (set, member) = match setting {
            Feature::DependsOn => (&mut resource.depends_on, other),
            Feature::ReplaceOnChanges => (&mut resource.replace_on_changes, attribute),
            Feature::Secret => (&mut resource.secrets, attribute),
            Feature::CreateBeforeDestroy => return resource.create_before_destroy ^= true,
            Feature::Protect => return resource.protect ^= true,
            Feature::PreventDestroy => return resource.prevent_destroy ^= true,
            Feature::Postcondition => return resource.postcondition ^= true,
            Feature::Provisioner if dice.percent(50) => return resource.create_provisioner ^= true,
            Feature::Provisioner => return resource.destroy_provisioner ^= true,
            Feature::Precondition => return self.flip_precondition(dice, resource),
            Feature::ReplaceTriggeredBy => return self.flip_trigger(dice, resource, other),
            Feature::WriteOnly => return self.flip_text(dice, resource, 1),
            Feature::ProviderArgument => return self.flip_text(dice, resource, 2),
            Feature::ProviderAlias | Feature::ProviderForEach | Feature::ProviderAddress => {
                return self.flip_provider(dice, resource, setting);
            }
            Feature::Action => {
                let event =
                    dice.pick(ActionEvent::iter()).filter(|event| !resource.actions.remove(event));
                return resource.actions.extend(event);
            }
            Feature::Parent | Feature::NewParent => {
                let parent = other.filter(|name| self.scope.check_parent(name).is_ok());
                return resource.parent =
                    parent.filter(|name| resource.parent.as_ref() != Some(name));
            }
            Feature::ExplicitProvider => return self.flip_server(dice, resource),
            Feature::ProviderRegion => return self.move_region(dice, resource),
            Feature::ProviderVersion => {
                return resource.provider_version = (resource.provider_version + 1) % 3;
            }
            Feature::InheritedOption => return resource.overrides_parent ^= true,
            Feature::Hook => return resource.hooks ^= true,
            Feature::Transform => return resource.transformed ^= true,
            Feature::OutputValue => return resource.output_values ^= true,
            Feature::Timeouts => return resource.timeouts ^= true,
            Feature::RetainOnDelete => return resource.retain_on_delete ^= true,
            Feature::DeletedWith => {
                return resource.deleted_with = other.xor(resource.deleted_with.take());
            }
            _ => return self.flip_ignored(dice, resource),
        };
        if let Some(member) = member.filter(|member| !set.remove(member)) {
            set.insert(member);
        }
    }

    fn flip_server(&self, dice: &mut Dice<'_>, resource: &mut Resource) {
        let names = self.scope.earlier.iter().map(|one| &one.name);
        let provider =
            dice.pick(names.filter(|name| self.scope.check_server(resource, name).is_ok()));
        resource.served_by =
            provider.filter(|name| resource.served_by.as_ref() != Some(name)).cloned();
    }

    fn move_region(&self, dice: &mut Dice<'_>, provider: &mut Resource) {
        let refers = dice.uses(Feature::Reference, 30);
        let reference = refers.then(|| Values::at(dice, self.scope).reference(&Type::String));
        let other = if provider.region.as_str() == Some("east") { "west" } else { "east" };
        provider.region = reference.flatten().unwrap_or_else(|| other.into());
    }

    /// What takes the place of an edit of values, in a provider block.
    pub(super) fn reconfigure_provider(&self, dice: &mut Dice<'_>, provider: &mut Resource) {
        let edit = dice.feature(&[(2, Feature::ProviderRegion), (1, Feature::ProviderVersion)]);
        edit.into_iter().for_each(|setting| self.flip(dice, provider, setting));
    }

    fn flip_precondition(&self, dice: &mut Dice<'_>, resource: &mut Resource) {
        resource.precondition = match () {
            () if !resource.precondition.is_null() => Value::Null,
            () if dice.uses(Feature::FailingCondition, 8) => FORBIDDEN.into(),
            () => Values::at(dice, self.scope.of_texts()[0]).transient_text(),
        };
    }

    /// `position` is the text's in `Resource::texts`.
    fn flip_text(&self, dice: &mut Dice<'_>, resource: &mut Resource, position: usize) {
        let mut flipped = resource.clone();
        *flipped.texts_mut()[position] = match resource.texts()[position] {
            Value::Null => Values::at(dice, self.scope.of_texts()[position]).transient_text(),
            _ => Value::Null,
        };
        self.adopt_if_valid(resource, flipped);
    }

    fn flip_provider(&self, dice: &mut Dice<'_>, resource: &mut Resource, setting: Feature) {
        let named = match setting {
            Feature::ProviderForEach => Configuration::PerKey,
            Feature::ProviderAddress => Configuration::Fork,
            _ if dice.percent(50) => Configuration::East,
            _ => Configuration::West,
        };
        let provider = Some(named).filter(|named| resource.provider != Some(*named));
        self.adopt_if_valid(resource, Resource { provider, ..resource.clone() });
    }

    fn adopt_if_valid(&self, resource: &mut Resource, flipped: Resource) {
        if self.scope.check_provider(&flipped).is_ok() {
            *resource = flipped;
        }
    }

    fn flip_trigger(&self, dice: &mut Dice<'_>, resource: &mut Resource, source: Option<String>) {
        let source = source.filter(|_| resource.replace_triggered_by.pop_first().is_none());
        let Some(source) = source.and_then(|name| self.scope.sibling(&name).ok()) else { return };
        let attributes = self
            .scope
            .attributes_of(source)
            .map(|(name, _)| (1, name.as_str()))
            .chain([(2, ID), (4, OBJECTS)]);
        let each = itertools::iproduct!(
            attributes.collect::<Vec<_>>(),
            [Pick::First, Pick::Last, Pick::Own, Pick::All]
        );
        let triggers = each.map(|((weight, attribute), pick)| {
            (weight, Reference { pick, ..Reference::to(&source.name, attribute) })
        });
        resource
            .replace_triggered_by
            .extend(dice.weighted(triggers.filter(|(_, to)| self.scope.check_trigger(to).is_ok())));
    }

    pub(super) fn flip_ignored(&self, dice: &mut Dice<'_>, resource: &mut Resource) {
        if resource.ignore_changes.pop_first().is_some() {
            return;
        }
        if dice.uses(Feature::IgnoreAll, 8) {
            resource.ignore_changes.insert(Path::default());
            return;
        }
        if dice.uses(Feature::Spelling, 35) {
            resource.spelling = dice
                .pick([Spelling::Dots, Spelling::Brackets, Spelling::Quoted])
                .unwrap_or_default();
        }
        for _ in 0..dice.count(&[0, 4, 1]) {
            let paths = self.ignorable(dice, resource);
            // Deep paths are rarer than shallow ones and more often mishandled, so they weigh more.
            let weight = |path: &Path| {
                path.segments().len().pow(2) * if path.has_wildcard() { 2 } else { 1 }
            };
            let weighted = paths.into_iter().map(|path| (weight(&path), path));
            resource.ignore_changes.extend(dice.weighted(weighted));
        }
    }

    /// Paths that the resource has, or could gain by one edit.
    fn ignorable(&self, dice: &mut Dice<'_>, resource: &Resource) -> Vec<Path> {
        let mut paths = self.block.conform(&resource.values).paths();
        let maps = paths.iter().filter(|path| matches!(self.block.at(path), Some(Type::Map(_))));
        paths.extend(maps.map(|path| path.join_key("k")).collect::<Vec<_>>());
        let mut paths: Vec<Path> =
            paths.iter().map(|path| self.with_wildcards(dice, path)).collect();
        paths.retain(|path| {
            self.block.can_ignore(path) && dice.has(Feature::of_ignored(path, &self.block))
        });
        paths
    }

    fn with_wildcards(&self, dice: &mut Dice<'_>, path: &Path) -> Path {
        path.segments().iter().fold(Path::default(), |parent, segment| {
            let is_wild = match self.block.at(&parent) {
                Some(Type::Set(_)) => true,
                Some(Type::List(_) | Type::Map(_)) => dice.uses(Feature::IgnoreWildcard, 55),
                _ => false,
            };
            parent.join(if is_wild { Segment::Any } else { segment.clone() })
        })
    }
}

/// Some settings make a feature of their own when they meet. This undoes those that are switched off.
pub(super) fn keep_to_features(dice: &Dice<'_>, step: &mut Step) {
    let parents: Vec<String> = step.resources.iter().filter_map(|one| one.parent.clone()).collect();
    for one in &mut step.resources {
        one.transformed &= !one.import || dice.has(Feature::ImportByTransform);
        if !dice.has(Feature::InheritedOption) && (one.is_module() || parents.contains(&one.name)) {
            (one.protect, one.retain_on_delete) = (false, false);
            one.deleted_with = one.deleted_with.take().filter(|_| !one.is_module());
        }
    }
}
