//! A resource's settings: dependencies, replacement order, ignored paths and the like.

use super::Dice;
use crate::scenario::{Feature, Mode, Path, Resource, Segment, Type};

const IGNORING: [Feature; 5] = [
    Feature::IgnoreAttribute,
    Feature::IgnoreKey,
    Feature::IgnoreIndex,
    Feature::IgnoreWildcard,
    Feature::IgnoreAll,
];

/// Each setting, with its chance in a hundred of being on at first, which is also its weight
/// among toggles. `IgnoreAttribute` stands for every kind of ignored path.
const SETTINGS: [(usize, Feature); 8] = [
    (48, Feature::CreateBeforeDestroy),
    (30, Feature::DependsOn),
    (40, Feature::IgnoreAttribute),
    (8, Feature::ReplaceOnChanges),
    (8, Feature::Secret),
    (3, Feature::Protect),
    (6, Feature::RetainOnDelete),
    (6, Feature::DeletedWith),
];

pub(super) struct Lifecycle<'a> {
    pub block: Type,
    pub earlier: &'a [Resource],
}

fn offered(dice: &Dice<'_>) -> Vec<(usize, Feature)> {
    let is_on = |setting| match setting {
        Feature::IgnoreAttribute => IGNORING.iter().any(|kind| dice.has(*kind)),
        other => dice.has(other),
    };
    SETTINGS.into_iter().filter(|(_, setting)| is_on(*setting)).collect()
}

impl Lifecycle<'_> {
    pub(super) fn generate(&self, dice: &mut Dice<'_>, resource: &mut Resource) {
        for (chance, setting) in offered(dice) {
            if dice.percent(chance) {
                self.flip(dice, resource, setting);
            }
        }
    }

    pub(super) fn toggle(&self, dice: &mut Dice<'_>, resource: &mut Resource) {
        let settings = offered(dice);
        dice.weighted(settings).into_iter().for_each(|setting| self.flip(dice, resource, setting));
    }

    fn flip(&self, dice: &mut Dice<'_>, resource: &mut Resource, setting: Feature) {
        let other = dice.pick(self.earlier).map(|other| other.name.clone());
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

    fn flip_ignored(&self, dice: &mut Dice<'_>, resource: &mut Resource) {
        if resource.ignore_changes.pop_first().is_some() {
            return;
        }
        if dice.uses(Feature::IgnoreAll, 8) {
            resource.ignore_changes.insert(Path::default());
            return;
        }
        for _ in 0..dice.count(&[0, 4, 1]) {
            let paths = self.ignorable(dice, resource);
            // There are few deep paths to many shallow ones, and the deep ones are the hard ones.
            let weighted = paths.into_iter().map(|path| (path.segments().len().pow(2), path));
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
