//! A situation is what one instance, or one edge between two, meets in one step: the planned
//! actions, and one or two circumstances. Most bugs need no more than that to show.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use itertools::Itertools;

use super::circumstance::{Circumstance, Encounter, encounters};
use super::rehearsal::Rehearsed;
use crate::scenario::{Feature, Features, Scenario, Step, address};
use crate::trace::Action;

/// What it is worth to meet each sort of situation for the first time.
const FEATURE: f32 = 600.0;
const QUIET_CALL: f32 = 60.0;
/// One change can hide another that an engine has missed.
const LONE_CHANGE: f32 = 30.0;
/// Two writes along an edge, one of them slow, so that a lost order shows.
const RACE: f32 = 40.0;
/// An edge with a target or an exclusion at only one end.
const BOUNDARY: f32 = 40.0;
const FAILED_CALL: f32 = 30.0;
const ONE_CIRCUMSTANCE: f32 = 6.0;
const TWO_CIRCUMSTANCES: f32 = 1.0;

/// These stop a command, so that whatever else its step holds is not tested.
const GUARDS: [Feature; 2] = [Feature::PreventDestroy, Feature::FailingCondition];

/// Situations by their hashes, each with its worth.
#[derive(Default)]
pub(super) struct Situations(Vec<(u64, f32)>);

/// How many of the scenarios that were chosen have each situation. A few situations share a counter,
/// so that memory does not grow in a long run.
pub(super) struct Counts(Vec<u8>);

const COUNTERS: u64 = 1 << 24;

impl Default for Counts {
    fn default() -> Self {
        Self(vec![0; COUNTERS as usize])
    }
}

impl Counts {
    pub(super) fn add(&mut self, situations: &Situations) {
        for (id, _) in &situations.0 {
            let count = &mut self.0[(id % COUNTERS) as usize];
            *count = count.saturating_add(1);
        }
    }

    /// What it is worth to meet them once more. A second meeting still counts, since no oracle may
    /// have been able to judge the first.
    pub(super) fn gain(&self, situations: &Situations) -> f32 {
        let each = |(id, worth): &(u64, f32)| worth / (1.0 + f32::from(self.count(*id))).powi(2);
        situations.0.iter().map(each).sum()
    }

    pub(super) fn of_feature(&self, feature: Feature) -> u8 {
        self.count(hash(feature))
    }

    fn count(&self, id: u64) -> u8 {
        self.0[(id % COUNTERS) as usize]
    }
}

fn hash(part: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(part)
}

/// What holds for an edge from a dependent to its dependency.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum OfEdge {
    Dependent(Circumstance),
    Dependency(Circumstance),
    OnlyInState,
    OnlyInConfig,
    Indirect,
    CrossesModules,
}

impl Situations {
    pub(super) fn of(scenario: &Scenario, features: &Features, rehearsed: &[Rehearsed]) -> Self {
        let mut all = Self(features.iter().map(|one| (hash(one), FEATURE)).collect());
        // The instances of one block mostly meet the same.
        let (mut instances, mut edges) = (BTreeSet::new(), BTreeSet::new());
        let met = encounters(scenario, rehearsed);
        for (own, met) in rehearsed.iter().zip(&met) {
            let is_stopped = own.forecast.obstacle.is_some();
            for (name, encounter) in met {
                let is_guard = || {
                    GUARDS
                        .iter()
                        .any(|guard| encounter.circumstances.contains(&Circumstance::Has(*guard)))
                };
                if !is_stopped || is_guard() {
                    instances.insert((
                        (encounter.is_data, encounter.action, is_stopped),
                        &encounter.circumstances,
                    ));
                }
                edges.extend(edges_of(own, met, name).filter(|_| !is_stopped));
            }
        }
        for (actions, circumstances) in instances {
            all.add(actions, circumstances);
            all.0.extend(telling_of_instance(actions, circumstances));
        }
        for (actions, circumstances) in edges {
            all.add(actions, &circumstances);
            all.0.extend(telling_of_edge(actions, &circumstances, features));
        }
        all.0.sort_unstable_by_key(|(id, _)| *id);
        all.0.dedup_by_key(|(id, _)| *id);
        all
    }

    /// The situations of the engine's calls as a whole: the one kind of change in a plan, or none.
    /// Only a scenario that runs alone meets them, since any other would add its own changes.
    pub(super) fn of_calls(scenario: &Scenario, rehearsed: &[Rehearsed]) -> Self {
        let earlier = [None].into_iter().chain(scenario.steps.iter().map(Some));
        let situation = |((step, earlier), own): ((&Step, Option<&Step>), &Rehearsed)| {
            let changes = own.forecast.resources.iter().flat_map(|(name, expected)| {
                let moves = expected.instance.as_ref().is_some_and(|held| held.name != *name);
                let action = Some(expected.action).filter(|action| *action != Action::Same);
                action.map(Ok).into_iter().chain(moves.then_some(Err(Feature::Move)))
            });
            let has_new_outputs =
                earlier.map_or(!step.outputs.is_empty(), |earlier| earlier.outputs != step.outputs);
            let others =
                [(has_new_outputs, Feature::Output), (!step.drift.is_empty(), Feature::Drift)];
            let others = others.into_iter().filter_map(|(holds, one)| holds.then_some(Err(one)));
            let only = changes
                .chain(others)
                .dedup()
                .at_most_one()
                .ok()
                .filter(|_| !step.command.edits_state())?;
            // A write is hard to overlook.
            let is_quiet = !matches!(only, Some(Ok(action)) if !action.writes().is_empty());
            let worth = if is_quiet { QUIET_CALL } else { ONE_CIRCUMSTANCE };
            Some([(hash((step.command, only)), worth), (hash(("any command", only)), 2.0 * worth)])
        };
        let all = scenario.steps.iter().zip(earlier).zip(rehearsed).filter_map(situation);
        Self(all.flatten().unique_by(|(id, _)| *id).collect())
    }

    fn add<T: Hash>(&mut self, actions: impl Hash, circumstances: &BTreeSet<T>) {
        let actions = hash(actions);
        let singles = circumstances.iter().map(|one| hash((actions, one))).collect_vec();
        self.0.extend(singles.iter().map(|id| (*id, ONE_CIRCUMSTANCE)));
        let pairs = singles.iter().array_combinations().map(|[a, b]| a.wrapping_add(*b));
        self.0.extend(pairs.map(|id| (id, TWO_CIRCUMSTANCES)));
    }
}

/// The situations of an instance in which a mistake has nothing to hide behind.
fn telling_of_instance(
    actions: impl Hash + Copy,
    circumstances: &BTreeSet<Circumstance>,
) -> impl Iterator<Item = (u64, f32)> {
    use Circumstance::{CreatesFirst, Fails, Gains, HasDeposed, Loses, Tainted};
    let those =
        |is_kept: fn(&&Circumstance) -> bool| circumstances.iter().filter(is_kept).collect_vec();
    let changes = those(|one| one.is_change());
    // One edit of a block often brings several features with it.
    let is_alone =
        changes.len() == 1 || changes.iter().all(|one| matches!(one, Gains(_) | Loses(_)));
    let lone = changes.into_iter().filter(move |_| is_alone);
    let standing = those(|one| matches!(one, CreatesFirst | Tainted | HasDeposed));
    let failed = those(|one| matches!(one, Fails(..))).into_iter();
    lone.map(move |one| (hash(("alone", actions, one)), LONE_CHANGE))
        .chain(failed.map(move |one| (hash((actions, one, &standing)), FAILED_CALL)))
}

fn telling_of_edge(
    actions: Actions,
    circumstances: &BTreeSet<OfEdge>,
    features: &Features,
) -> impl Iterator<Item = (u64, f32)> {
    use Circumstance::{CreatesFirst, Gains, Has, Named, Reach};
    let ends =
        |one| [OfEdge::Dependent, OfEdge::Dependency].map(|end| circumstances.contains(&end(one)));
    let (slow, named) = (ends(Has(Feature::Slow)), ends(Named));
    let writes =
        actions.iter().all(|(_, action)| action.is_some_and(|one| !one.writes().is_empty()));
    let crosses = circumstances.contains(&OfEdge::CrossesModules);
    // The flag spreads to other resources, so fewer orders are certain once any has had it.
    let may_reverse = features.contains(&Feature::CreateBeforeDestroy);
    let race = (writes && slow[0] != slow[1])
        .then(|| (hash((actions, slow, ends(CreatesFirst), crosses, may_reverse)), RACE));
    let extent = circumstances.iter().find_map(|one| match one {
        OfEdge::Dependent(Reach(extent, _)) => Some(extent),
        _ => None,
    });
    let boundary = (named[0] != named[1])
        .then(|| (hash((actions, named, extent, ends(Gains(Feature::DataSource)))), BOUNDARY));
    race.into_iter().chain(boundary)
}

/// For each end of an edge, whether it is a data source, and its action.
type Actions = [(bool, Option<Action>); 2];

/// The edges from `name` to what it depends on, in the config or in state.
fn edges_of<'a>(
    own: &'a Rehearsed,
    met: &'a BTreeMap<String, Encounter>,
    name: &'a str,
) -> impl Iterator<Item = (Actions, BTreeSet<OfEdge>)> {
    let held = own.forecast.resources.get(name).and_then(|expected| expected.instance.as_ref());
    let (stored, declared) = (held.map(|held| &held.needs), own.layout.needs(name));
    let direct = own.layout.instance(name).map(|one| one.dependencies()).unwrap_or_default();
    let needed =
        declared.iter().chain(stored.into_iter().flatten()).unique_by(|one| address::declared(one));
    needed.filter_map(move |other| {
        let ends = [&met[name], met.get(other)?];
        let is_stored = stored.is_some_and(|stored| stored.contains(other));
        let kinds = [
            (!declared.contains(other), OfEdge::OnlyInState),
            (held.is_some() && !is_stored, OfEdge::OnlyInConfig),
            (declared.contains(other) && !direct.contains(&**other), OfEdge::Indirect),
            (address::parent(name) != address::parent(other), OfEdge::CrossesModules),
        ];
        let bearing = |end: &'a Encounter| {
            end.circumstances.iter().copied().filter(|one| bears_on_order(*one))
        };
        let is_own = |one: &Circumstance| {
            !matches!(one, Circumstance::Command(_) | Circumstance::Has(Feature::NoRefresh))
        };
        let circumstances = kinds
            .into_iter()
            .filter_map(|(holds, kind)| holds.then_some(kind))
            .chain(bearing(ends[0]).map(OfEdge::Dependent))
            .chain(bearing(ends[1]).filter(is_own).map(OfEdge::Dependency));
        Some((ends.map(|end| (end.is_data, end.action)), circumstances.collect()))
    })
}

fn bears_on_order(circumstance: Circumstance) -> bool {
    use Feature::*;
    match circumstance {
        Circumstance::Has(feature) | Circumstance::Loses(feature) => [
            Reference,
            DependsOn,
            ReplaceTriggeredBy,
            DeletedWith,
            Local,
            Count,
            ForEach,
            CreateBeforeDestroy,
            NoRefresh,
            Move,
            Slow,
        ]
        .contains(&feature),
        Circumstance::Command(_)
        | Circumstance::Gains(DataSource)
        | Circumstance::Reach(..)
        | Circumstance::Named
        | Circumstance::Tainted
        | Circumstance::HasDeposed
        | Circumstance::CreatesFirst
        | Circumstance::Fails(..) => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::rehearsal::rehearse;
    use super::*;
    use crate::target::Subject;

    fn situations(names: [&str; 2], refresh: bool) -> Situations {
        let config = json!([{"name": names[0], "type": "thing"}, {"name": names[1], "type": "thing", "depends_on": [names[0]]}]);
        let steps = json!([{"resources": config}, {"refresh": refresh, "replace": names, "resources": config}]);
        let scenario = Scenario::parse(
            "",
            &json!({"format": 1, "schemas": {"thing": {}}, "steps": steps}).to_string(),
        )
        .unwrap();
        Situations::of(
            &scenario,
            &Features::new(),
            &rehearse(&scenario, &Subject::new("builtin").unwrap()),
        )
    }

    #[test]
    fn other_names_are_no_new_situation_but_another_option_is() {
        let mut counts = Counts::default();
        let first = counts.gain(&situations(["a", "b"], true));
        counts.add(&situations(["a", "b"], true));
        let again = counts.gain(&situations(["d", "c"], true));
        assert!(first > 0.0 && (again * 4.0 - first).abs() < 0.01);
        assert!(counts.gain(&situations(["a", "b"], false)) > 1.5 * again);
    }
}
