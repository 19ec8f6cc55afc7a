//! A situation is what one instance, or one edge between two, meets in one step: the planned
//! actions, and one or two circumstances. Most bugs need no more than that to show.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use itertools::Itertools;

use super::circumstance::{Circumstance, Encounter, Kind, encounters};
use super::detail::{self, Detail};
use super::rehearsal::Rehearsed;
use crate::scenario::{Feature, Features, Mistake, Scenario, Step, address};
use crate::strategies::Place;
use crate::trace::Action;

/// What it is worth to meet each sort of situation for the first time. The plain ones are few, and
/// worth so much that they come before the many pairs.
const FEATURE: f32 = 600.0;
const QUIET_CALL: f32 = 100.0;
/// One change can hide another that an engine has missed.
const LONE_CHANGE: f32 = 50.0;
/// Two writes along an edge, so that a lost order shows.
const RACE: f32 = 150.0;
/// An edge with a target or an exclusion at only one end.
const BOUNDARY: f32 = 120.0;
/// A rule in force, on one path through the engine.
const RULE_ON_PATH: f32 = 120.0;
const FAILED_CALL: f32 = 60.0;
/// A guard that stops a command has to pay for a call of its own.
const GUARD: f32 = 250.0;
/// A stored setting that differs from the config, with no refresh to bring it up to date first.
const UNREFRESHED_SETTING: f32 = 400.0;
/// One flaw in one place.
const MISTAKE: f32 = 120.0;
/// These two are multiplied by the weights of the circumstances.
const ONE_CIRCUMSTANCE: f32 = 20.0;
const TWO_CIRCUMSTANCES: f32 = 1.5;

/// Pairs whose weights multiply to less are too many to count.
const LEAST_PAIR: f32 = 0.65;

/// Circumstances hide each other, so past this weight in all, each pair counts for less.
const CROWDED: f32 = 12.0;

/// The part of its worth that a situation keeps where the oracles can say little.
const UNJUDGED: f32 = 0.1;

/// Situations by their hashes, each with its worth.
#[derive(Default)]
pub(super) struct Situations(Vec<(u32, f32)>);

/// Where a scenario puts each rule in force, by the rule's hash.
pub(super) type Rules = BTreeMap<u32, Place>;

pub(super) fn hash(part: impl Hash) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(part) as u32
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

impl OfEdge {
    fn weight(&self) -> f32 {
        match self {
            Self::Dependent(one) | Self::Dependency(one) => one.weight().clamp(0.8, 2.0) / 2.5,
            _ => 1.5,
        }
    }
}

impl Situations {
    pub(super) fn of(
        scenario: &Scenario,
        features: &Features,
        rehearsed: &[Rehearsed],
        detail: Detail,
    ) -> (Self, Rules) {
        let (mut all, rules) = Self::in_part(scenario, features, rehearsed, detail, |_, _| true);
        all.0.extend(features.iter().map(|one| (hash(one), FEATURE)));
        // They are counted, so that variations can turn to the rare ones.
        all.0.extend(rules.keys().map(|rule| (*rule, 0.0)));
        all.0.shrink_to_fit();
        (all, rules)
    }

    /// Those of the instances that `is_wanted` accepts, given a step's index and an address.
    pub(super) fn in_part(
        scenario: &Scenario,
        features: &Features,
        rehearsed: &[Rehearsed],
        detail: Detail,
        is_wanted: impl Fn(usize, &str) -> bool,
    ) -> (Self, Rules) {
        // The instances of one block mostly meet the same.
        let (mut all, mut instances, mut edges) =
            (Self::default(), BTreeSet::new(), BTreeSet::new());
        let (met, mut rules) = (encounters(scenario, rehearsed), Rules::new());
        for (index, (own, met)) in rehearsed.iter().zip(&met).enumerate() {
            if let Some(mistake) = &scenario.steps[index].mistake {
                if detail != Detail::None && is_wanted(index, "") {
                    all.0.extend(of_mistake(&scenario.steps[index], mistake, own));
                }
                continue;
            }
            for (name, one) in met.iter().filter(|(name, _)| is_wanted(index, name)) {
                all.0.extend(detail::of(&scenario.steps[index], own, met, name, detail));
                let mut note = |rule| {
                    rules
                        .entry(rule)
                        .or_insert_with(|| Place { step: index, address: name.clone() });
                };
                let actions = (one.kind, one.action);
                if instances.insert((one.is_judged, actions, &one.circumstances)) && one.is_judged {
                    rules_in_force(actions, &one.circumstances).for_each(&mut note);
                }
                for edge @ (is_judged, actions, _) in edges_of(own, met, name) {
                    let acts = |(_, action): &(_, _)| *action != Some(Action::Same);
                    (is_judged && actions.iter().all(acts)).then(|| note(hash(actions)));
                    edges.insert(edge);
                }
            }
        }
        for (is_judged, actions, circumstances) in instances {
            let first = all.0.len();
            all.add(actions, circumstances.iter().map(|one| (one, one.weight())));
            all.0.extend(telling_of_instance(actions, circumstances));
            let paths = circumstances.iter().filter(|one| one.is_path()).map(hash).collect_vec();
            let pairs = rules_in_force(actions, circumstances).cartesian_product(paths);
            all.0.extend(pairs.map(|(rule, path)| (rule ^ path, RULE_ON_PATH)));
            all.discount_from(first, is_judged);
        }
        for (is_judged, actions, circumstances) in edges {
            let first = all.0.len();
            all.add(actions, circumstances.iter().map(|one| (one, one.weight())));
            all.0.extend(telling_of_edge(actions, &circumstances, features));
            all.discount_from(first, is_judged);
        }
        all.0.sort_unstable_by_key(|(id, _)| *id);
        all.0.dedup_by_key(|(id, _)| *id);
        (all, rules)
    }

    /// What is not judged is another situation, so that it does not use up the one that is.
    fn discount_from(&mut self, first: usize, is_judged: bool) {
        for (id, worth) in self.0[first..].iter_mut().filter(|_| !is_judged) {
            (*id, *worth) = (hash(*id), *worth * UNJUDGED);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, f32)> {
        self.0.iter().copied()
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
            let worth = if is_quiet { QUIET_CALL } else { QUIET_CALL / 10.0 };
            Some([(hash((step.command, only)), worth), (hash(("any command", only)), 2.0 * worth)])
        };
        let all = scenario.steps.iter().zip(earlier).zip(rehearsed).filter_map(situation);
        Self(all.flatten().unique_by(|(id, _)| *id).collect())
    }

    fn add(&mut self, actions: impl Hash, weighted: impl Iterator<Item = (impl Hash, f32)>) {
        let actions = hash(actions);
        let singles = weighted.map(|(one, weight)| (hash((actions, one)), weight)).collect_vec();
        self.0.extend(singles.iter().map(|(id, weight)| (*id, ONE_CIRCUMSTANCE * weight)));
        let total: f32 = singles.iter().map(|(_, weight)| weight.min(3.0)).sum();
        let worth = TWO_CIRCUMSTANCES * (CROWDED / total).min(1.0);
        let pairs = singles.iter().array_combinations();
        let pairs = pairs.map(|[(a, one), (b, other)]| (a.wrapping_add(*b), one * other));
        self.0.extend(
            pairs.filter(|(_, both)| *both >= LEAST_PAIR).map(|(id, both)| (id, worth * both)),
        );
    }
}

fn of_mistake(step: &Step, mistake: &Mistake, own: &Rehearsed) -> impl Iterator<Item = (u32, f32)> {
    let Mistake { block, place, flaw, bare } = mistake;
    let host =
        step.resource(block).map(|host| (host.role, host.repeat.is_some(), block.contains('.')));
    let surroundings = (host, own.prior.0.is_empty(), step.command);
    [(hash((place, flaw, bare)), MISTAKE), (hash((place, flaw, surroundings)), MISTAKE / 20.0)]
        .into_iter()
}

/// The hashes of the rules that decide what becomes of an instance. Its action is one.
fn rules_in_force(
    (kind, action): (Kind, Option<Action>),
    circumstances: &BTreeSet<Circumstance>,
) -> impl Iterator<Item = u32> {
    let rules = circumstances.iter().filter_map(move |one| one.rule(action));
    // A rule may be right for an object that stays, and wrong for one that comes or goes.
    let fate = action.filter(|it| [Action::Create, Action::Delete, Action::Forget].contains(it));
    let way = move |rule| {
        matches!(rule, Circumstance::Stale(_) | Circumstance::InheritsCreateFirst)
            .then(|| (action, way_of_replacing(circumstances)))
    };
    rules.map(move |rule| hash((kind, rule, fate, way(rule)))).chain([hash((kind, action))])
}

/// The order of a replacement and its reason. Each has its own code, which may read a setting from
/// state or from the config.
fn way_of_replacing(circumstances: &BTreeSet<Circumstance>) -> u32 {
    use Circumstance::{CreatesFirst, ReplacedFor};
    hash(
        circumstances
            .iter()
            .filter(|one| matches!(one, CreatesFirst | ReplacedFor(_)))
            .collect_vec(),
    )
}

/// The situations of an instance in which a mistake has nothing to hide behind.
fn telling_of_instance(
    actions: impl Hash + Copy,
    circumstances: &BTreeSet<Circumstance>,
) -> impl Iterator<Item = (u32, f32)> {
    use Circumstance::{
        BlockStays, CreatesFirst, Fails, Gains, Guarded, Has, HasDeposed, Loses, Stale, Tainted,
    };
    use Feature::{NoRefresh, PreventDestroy, Protect};
    let those =
        |is_kept: fn(&&Circumstance) -> bool| circumstances.iter().filter(is_kept).collect_vec();
    let changes = those(|one| one.is_change());
    // One edit of a block often brings several features with it.
    let is_alone =
        changes.len() == 1 || changes.iter().all(|one| matches!(one, Gains(_) | Loses(_)));
    let lone = changes.into_iter().filter(move |_| is_alone);
    let standing = those(|one| matches!(one, CreatesFirst | Tainted | HasDeposed));
    let failed = those(|one| matches!(one, Fails(..))).into_iter();
    let guard = circumstances.contains(&Guarded).then(|| {
        let kind = those(|one| matches!(one, BlockStays | Has(PreventDestroy | Protect)));
        (hash((actions, Guarded, kind)), GUARD)
    });
    let stale = those(|one| matches!(one, Stale(_))).into_iter();
    let stale = stale.filter(|_| circumstances.contains(&Has(NoRefresh)));
    let way = || way_of_replacing(circumstances);
    lone.map(move |one| (hash(("alone", actions, one)), LONE_CHANGE))
        .chain(failed.map(move |one| (hash((actions, one, &standing)), FAILED_CALL)))
        .chain(stale.map(move |one| (hash((actions, one, way())), UNREFRESHED_SETTING)))
        .chain(guard)
}

fn telling_of_edge(
    actions: Actions,
    circumstances: &BTreeSet<OfEdge>,
    features: &Features,
) -> impl Iterator<Item = (u32, f32)> {
    use Circumstance::{CreatesFirst, Gains, Has, HasDeposed, Named, Reach};
    let ends =
        |one| [OfEdge::Dependent, OfEdge::Dependency].map(|end| circumstances.contains(&end(one)));
    let (deposed, named) = (ends(HasDeposed), ends(Named));
    let writes = actions.iter().zip(deposed).all(|((_, action), has_deposed)| {
        has_deposed || action.is_some_and(|one| !one.writes().is_empty())
    });
    let kind =
        [OfEdge::CrossesModules, OfEdge::OnlyInState].map(|one| circumstances.contains(&one));
    let is_repeated =
        [Feature::Count, Feature::ForEach].iter().any(|one| ends(Has(*one)) != [false; 2]);
    // The flag spreads to other resources, so fewer orders are certain once any has had it.
    let may_reverse = features.contains(&Feature::CreateBeforeDestroy);
    let fails = |one: &OfEdge| {
        matches!(
            one,
            OfEdge::Dependent(Circumstance::Fails(..))
                | OfEdge::Dependency(Circumstance::Fails(..))
        )
    };
    let is_sound = !circumstances.iter().any(fails);
    let race = (writes && is_sound).then(|| {
        (hash((actions, deposed, ends(CreatesFirst), kind, is_repeated, may_reverse)), RACE)
    });
    let extent = circumstances.iter().find_map(|one| match one {
        OfEdge::Dependent(Reach(extent, _)) => Some(extent),
        _ => None,
    });
    let boundary = (named[0] != named[1] && is_sound)
        .then(|| (hash((actions, named, extent, ends(Gains(Feature::DataSource)))), BOUNDARY));
    race.into_iter().chain(boundary)
}

/// What each end of an edge is, and its action.
type Actions = [(Kind, Option<Action>); 2];

/// The edges from `name` to what it depends on, in the config or in state, and whether each is judged.
fn edges_of<'a>(
    own: &'a Rehearsed,
    met: &'a BTreeMap<String, Encounter>,
    name: &'a str,
) -> impl Iterator<Item = (bool, Actions, BTreeSet<OfEdge>)> {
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
        let fails = |end: &&Encounter| {
            end.circumstances.iter().any(|one| matches!(one, Circumstance::Fails(..)))
        };
        let is_judged = ends.iter().all(|end| end.is_judged) || ends.iter().any(fails);
        Some((is_judged, ends.map(|end| (end.kind, end.action)), circumstances.collect()))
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
            NoRefresh,
            Move,
            Parent,
            RunProgram,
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

    use super::super::counts::Counts;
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
            Detail::Usual,
        )
        .0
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

    #[test]
    fn a_situation_that_keeps_failing_is_a_risk_until_it_passes_often_enough() {
        let (mut counts, met) = (Counts::default(), situations(["a", "b"], true));
        counts.add(&met);
        assert_eq!(counts.risk(&met), 0.0);
        counts.add_failure(&met, 1);
        assert!(counts.risk(&met) > 0.0);
        (0..4).for_each(|_| counts.add(&met));
        assert_eq!(counts.risk(&met), 0.0);
    }
}
