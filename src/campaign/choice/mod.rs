//! Chooses what to give the engine. Drawing a scenario costs a hundredth of running it, so many
//! candidates are drawn, and those run that meet the rarest situations for the least engine time.

mod candidate;
mod circumstance;
mod counts;
mod detail;
pub(super) mod essence;
mod examples;
mod pool;
mod rehearsal;
mod situation;
mod sweep;
mod triggers;

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use itertools::Itertools;

use self::candidate::{Candidate, Paid, situations_at};
use self::detail::Detail;
use self::pool::{Pool, Room};
use super::Corpus;
use super::repeats::cost_of_repeat;
use super::schedule::PACK_OF_FEATURES;
use crate::engine::Layer;
use crate::error::{Error, Result};
use crate::locked;
use crate::oracle::Violation;
use crate::process::check_interrupt;
use crate::scenario::{Feature, Features, Scenario};
use crate::strategies::{
    Dice, Mutation, PackSeed, Steering, on_other_paths, variations, with_one_edit, without_refresh,
};
use crate::target::{ScenarioSource, Subject};

/// How many candidates are drawn for each place in a pack. Under an aim, each can take many draws.
const DRAWN: usize = 5;
const DRAWN_UNDER_AIM: usize = 2;

/// How many more are variations of those, for each place, and how many generations they come in.
const VARIED: usize = 7;
const GENERATIONS: usize = 2;

/// A large pack is filled in parts of this size, so that few candidates are in memory at once.
const PART: usize = 120;

/// A family is this many candidates with the same commands, or with the same first steps.
const FAMILY: usize = 5;

/// Families are drawn in rounds of this many. The mutants of a round have one parent, so those that
/// are chosen share their first steps.
const ROUND: usize = 4;

/// The chance in a hundred that a round is of mutants.
const MUTANT_SHARE: usize = 30;

/// The same for mutants of a scenario that reaches changed code, and how much more they promise.
const FAVOURED_SHARE: usize = 30;
const FAVOUR: f32 = 4.0;

/// The chance in a hundred that a candidate has only a few features.
const NARROW_SHARE: usize = 65;

/// The share of a run's time that violations should take at most. Above it, the risk of a repeat
/// counts for more, up to so many times.
const SETTLING_AIM: f32 = 0.15;
const MAX_WARINESS: f32 = 4.0;

/// One place in this many is for a scenario with expressions.
const PLACES_PER_EXPRESSIONS: usize = 24;

/// The same for a scenario about the graph in Pulumi's state. So many of those share their commands.
const PLACES_PER_GRAPH: usize = 2;
const GRAPHS_PER_CALL: usize = 20;

/// After the covering set, each part of a large pack tries one rule in this many on other paths.
const PARTS_PER_TURN: usize = 12;

/// The covering set is drawn from this seed, whatever the run's is.
const COVERING_SEED: u64 = 0;

pub(super) struct Chooser<'a> {
    subjects: &'a [Subject],
    source: &'a dyn ScenarioSource,
    corpus: &'a Mutex<Corpus>,
    /// The features of each subject, and those of any.
    offers: Vec<Features>,
    offered: Features,
    pool: Mutex<Pool>,
    has_sweeps: bool,
    /// The first packs of every run, by index. Each is chosen once a job needs it or a later one.
    covering_set: Vec<(PackSeed, OnceLock<Result<Vec<Scenario>>>)>,
    /// The part of it that its packs had no time for.
    postponed: Mutex<Vec<Scenario>>,
}

impl<'a> Chooser<'a> {
    /// `opening` has the packs of the covering set, those of other shards too. A search with an aim
    /// has none.
    pub(super) fn new(
        subjects: &'a [Subject],
        source: &'a dyn ScenarioSource,
        corpus: &'a Mutex<Corpus>,
        opening: impl Iterator<Item = PackSeed>,
        budget: Duration,
    ) -> Self {
        let offers = Subject::offers(subjects);
        let offered = offers.iter().flatten().copied().collect();
        let opening = opening.filter(|_| !source.has_aim());
        let covering_set = opening
            .map(|seed| (PackSeed { run: COVERING_SEED, ..seed }, OnceLock::new()))
            .collect();
        let has_sweeps = budget >= sweep::LEAST_BUDGET;
        let (pool, postponed) = Default::default();
        Self {
            subjects,
            source,
            corpus,
            offers,
            offered,
            pool,
            has_sweeps,
            covering_set,
            postponed,
        }
    }

    /// The first `count` packs of the covering set. They owe nothing to a corpus or to results, so
    /// nothing else may use the pool until all are chosen.
    fn covering(&self, count: usize) -> Result<Vec<&[Scenario]>> {
        let choose = |at: usize, seed: PackSeed| {
            let (spare, avoided) = match at {
                0 => (0, Feature::extended()),
                PACK_OF_FEATURES => (seed.size / 4, Features::new()),
                // Crowds take long to rehearse, and the packs before have had some.
                _ => (0, &Feature::extended() | &[Feature::Crowd].into()),
            };
            let size = seed.size - spare;
            let steering = Steering { avoided, ..Steering::default() };
            let chosen = self.fill(PackSeed { size, ..seed }, &steering)?;
            // These come first, since a short run takes only the start of a pack.
            Ok([self.with_unused_features(PackSeed { size: spare, ..seed })?, chosen].concat())
        };
        let packs = self.covering_set.iter().take(count).enumerate();
        packs
            .map(|(at, (seed, pack))| {
                pack.get_or_init(|| choose(at, *seed)).as_deref().map_err(Error::clone)
            })
            .collect()
    }

    fn is_after_covering(&self) -> bool {
        self.covering_set.iter().all(|(_, pack)| pack.get().is_some())
    }

    fn detail(&self) -> Detail {
        let is_early = |(_, pack): &(_, OnceLock<_>)| pack.get().is_none();
        if self.subjects.iter().all(|one| one.identity().layer != Layer::Native) {
            Detail::ValuesFirst
        } else if self.covering_set.get(PACK_OF_FEATURES).is_some_and(is_early) {
            Detail::None
        } else {
            Detail::Usual
        }
    }

    /// `repeats` says how often each trigger has led to a bug so far, and `settling` is the share of
    /// the run's time that violations have taken.
    pub(super) fn pack(
        &self,
        seed: PackSeed,
        steering: &Steering,
        repeats: BTreeMap<Features, u32>,
        settling: f32,
    ) -> Result<Vec<Scenario>> {
        let index = seed.index as usize;
        if let Some(covering) = self.covering(index + 1)?.get(index) {
            let (now, later) = covering.split_at(seed.size.min(covering.len()));
            locked(&self.postponed).extend_from_slice(later);
            return Ok(now.to_vec());
        }
        let postponed = self.take_postponed(seed.size);
        if !postponed.is_empty() {
            return Ok(postponed);
        }
        self.grow_wary(repeats, settling);
        self.fill(seed, steering)
    }

    fn grow_wary(&self, repeats: BTreeMap<Features, u32>, settling: f32) {
        let pool = &mut *locked(&self.pool);
        pool.count_failures();
        pool.counts.triggers.set_failures(repeats);
        pool.counts.wariness = (settling / SETTLING_AIM).clamp(1.0, MAX_WARINESS);
    }

    /// None of them is worth engine calls of its own.
    fn take_postponed(&self, room: usize) -> Vec<Scenario> {
        let all = &mut *locked(&self.postponed);
        all.drain(..if room > 1 { room.min(all.len()) } else { 0 }).collect()
    }

    fn fill(&self, seed: PackSeed, steering: &Steering) -> Result<Vec<Scenario>> {
        let each = if self.source.has_aim() { DRAWN_UNDER_AIM } else { DRAWN };
        let (mut families, dice) = (seed.families(usize::MAX, FAMILY), &mut seed.spare_dice());
        dice.features = &self.offered - &steering.avoided;
        let (mut pack, mut paid) = (Vec::new(), Paid::new());
        for done in (0..seed.size).step_by(PART) {
            let room = PART.min(seed.size - done);
            let with_expressions = self.with_expressions(&mut families, room, steering)?;
            let about_graph = self.about_graph(&mut families, room, steering)?;
            let size = room.saturating_sub(with_expressions.len() + about_graph.len());
            pack.extend(with_expressions.into_iter().chain(about_graph));
            let families = families.by_ref().take((each * size).div_ceil(FAMILY)).collect_vec();
            let drawn = self.drawn(&families, steering)?;
            if self.detail() == Detail::ValuesFirst {
                let edited = self.with_one_edit(dice, &drawn);
                locked(&self.pool).add(edited);
            }
            locked(&self.pool).add(drawn);
            for _ in 0..GENERATIONS {
                let varied = self.varied(dice, VARIED * size / GENERATIONS)?;
                locked(&self.pool).add(varied);
            }
            let on_paths = self.rules_on_paths(dice, seed, done / PART);
            locked(&self.pool).add(on_paths);
            let pool = &mut *locked(&self.pool);
            match seed.size {
                1 => pack.extend(pool.take_one_to_run_alone()),
                PART.. if self.has_sweeps && self.is_after_covering() => {
                    let mut room = Room::of_places(size);
                    let swept = pool.sweep(dice, size, &mut room, &|one| self.admitted(one, 1.0));
                    let rest = pool.take(size.saturating_sub(swept.len()), room, &mut paid);
                    pack.extend(swept.into_iter().chain(rest));
                }
                _ => pack.extend(pool.take(size, Room::UNLIMITED, &mut paid)),
            }
        }
        Ok(pack)
    }

    /// Expressions have more situations than could be counted, and would crowd out the lifecycle. So
    /// they get a fixed share of a large pack, and no other place in it.
    fn with_expressions(
        &self,
        families: &mut impl Iterator<Item = PackSeed>,
        room: usize,
        steering: &Steering,
    ) -> Result<Vec<Scenario>> {
        let has_share = self.is_after_covering()
            && !self.source.has_aim()
            && self.offered.contains(&Feature::Expression);
        let size = room / PLACES_PER_EXPRESSIONS;
        let Some(seed) = (has_share && size > 0).then(|| families.next()).flatten() else {
            return Ok(Vec::new());
        };
        let steering = Steering { wanted: [Feature::Expression].into(), ..steering.clone() };
        self.source.generate(PackSeed { size, ..seed }, &self.offers, &steering)
    }

    /// These go wrong where three or four ties meet, which situations are too coarse to count. So they
    /// get a fixed share too. They cost little, as they share all their calls.
    fn about_graph(
        &self,
        families: &mut impl Iterator<Item = PackSeed>,
        room: usize,
        steering: &Steering,
    ) -> Result<Vec<Scenario>> {
        let has_share = self.is_after_covering()
            && !self.source.has_aim()
            && self.offered.contains(&Feature::Parent);
        let count = if has_share { room / PLACES_PER_GRAPH / GRAPHS_PER_CALL } else { 0 };
        let steering = Steering { is_about_graph: true, ..steering.clone() };
        let generate = |seed: PackSeed| {
            let seed = PackSeed { size: 2 * GRAPHS_PER_CALL, ..seed };
            let drawn = self.source.generate(seed, &self.offers, &steering)?.into_iter();
            let (counts, dice) = (&mut locked(&self.pool).counts, &mut seed.spare_dice());
            let admitted = drawn.filter(|one| counts.admit_unrehearsed(dice, &one.features()));
            Ok(admitted.take(GRAPHS_PER_CALL).collect_vec())
        };
        families.take(count).map(generate).flatten_ok().collect()
    }

    fn varied(&self, dice: &mut Dice<'_>, count: usize) -> Result<Vec<Candidate>> {
        let mut all = Vec::new();
        for _ in 0..count.div_ceil(FAMILY) {
            check_interrupt()?;
            let Some(example) = locked(&self.pool).example(dice) else { break };
            let varied = variations(dice, &example.compact.scenario(), &example.place, FAMILY);
            all.extend(varied.into_iter().filter_map(|one| self.admitted(one, example.favour)));
        }
        Ok(all)
    }

    /// An engine may skip any rule on any path, so that is left to no chance. The first packs have room
    /// for one path only: a refresh mends state before most rules apply, and hides what happens
    /// without one.
    fn rules_on_paths(&self, dice: &mut Dice<'_>, seed: PackSeed, part: usize) -> Vec<Candidate> {
        let (part, parts) = match self.is_after_covering() {
            false => (part, seed.size.div_ceil(PART)),
            true if seed.size >= PART => (dice.below(PARTS_PER_TURN), PARTS_PER_TURN),
            true => return Vec::new(),
        };
        let examples = locked(&self.pool).examples.latest(part, parts);
        let varied = examples.iter().flat_map(|one| match self.detail() {
            Detail::None => Vec::from_iter(without_refresh(&one.compact.scenario(), &one.place)),
            _ => on_other_paths(dice, &one.compact.scenario(), &one.place),
        });
        varied.unique().filter_map(|one| self.admitted(one, 1.0)).collect()
    }

    fn with_one_edit(&self, dice: &mut Dice<'_>, drawn: &[Candidate]) -> Vec<Candidate> {
        let parents = drawn.iter().step_by(2).map(Candidate::scenario);
        let edited = parents.flat_map(|parent| with_one_edit(dice, &parent, FAMILY));
        edited.filter_map(|one| self.admitted(one, 1.0)).collect()
    }

    pub(super) fn note_passes(&self, scenarios: &[&Scenario]) {
        if self.has_sweeps {
            let rehearsed = scenarios.iter().filter_map(|one| self.candidate((*one).clone(), 1.0));
            let small =
                rehearsed.filter(|one| !one.features.contains(&Feature::Crowd)).collect_vec();
            locked(&self.pool).passed.renew(&small);
        }
    }

    /// Makes the search wary of the situation in which a violation was seen.
    pub(super) fn note_failure(&self, subject: usize, scenario: &Scenario, violation: &Violation) {
        let situations = situations_at(scenario, violation, &self.subjects[subject]);
        locked(&self.pool).failures.push((situations, cost_of_repeat(violation.oracle)));
    }

    /// A cheap scenario for each feature that none has used, as far as the pack has room.
    fn with_unused_features(&self, seed: PackSeed) -> Result<Vec<Scenario>> {
        let mut pack = Vec::new();
        for feature in &self.offered {
            if pack.len() == seed.size || locked(&self.pool).counts.used.contains(feature) {
                continue;
            }
            let steering = Steering {
                wanted: [*feature].into(),
                narrow_share: NARROW_SHARE,
                ..Steering::default()
            };
            let drawn = seed.families(200, FAMILY).map(|seed| self.draw(seed, &steering, 1.0));
            let users = drawn.flatten_ok().filter_ok(|one| one.features.contains(feature));
            let users: Vec<_> = users.take(FAMILY).try_collect()?;
            if let Some(cheapest) =
                users.into_iter().min_by(|a, b| a.cost_alone.total_cmp(&b.cost_alone))
            {
                locked(&self.pool).counts.add_chosen(&cheapest);
                pack.push(cheapest.scenario());
            }
        }
        Ok(pack)
    }

    fn drawn(&self, families: &[PackSeed], steering: &Steering) -> Result<Vec<Candidate>> {
        let mut all = Vec::new();
        for round in families.chunks(ROUND) {
            let dice = &mut round[0].spare_dice();
            let parents = self.is_after_covering().then(|| self.parents(dice, steering)).flatten();
            for seed in round {
                let mutation = parents
                    .as_ref()
                    .map(|([parent, other], _)| Mutation::draw(dice, parent, other));
                let favour = parents.as_ref().map_or(1.0, |(_, favour)| *favour);
                all.extend(self.draw(*seed, &self.steer(dice, steering, mutation), favour)?);
            }
        }
        Ok(all)
    }

    /// A scenario to mutate, another to splice onto it, and the favour of the mutants.
    fn parents(&self, dice: &mut Dice<'_>, steering: &Steering) -> Option<([Scenario; 2], f32)> {
        let corpus = locked(self.corpus);
        if let Some(favourite) = corpus.favourite(dice).filter(|_| dice.percent(FAVOURED_SHARE)) {
            return Some(([favourite.clone(), favourite.clone()], FAVOUR));
        }
        let offered = dice.percent(MUTANT_SHARE).then(|| &self.offered - &steering.avoided)?;
        corpus.parents(dice, &offered).map(|parents| (parents, 1.0))
    }

    /// A family often dwells on a feature that few scenarios have used.
    fn steer(
        &self,
        dice: &mut Dice<'_>,
        steering: &Steering,
        mutation: Option<Mutation>,
    ) -> Steering {
        let some = (0..12).filter_map(|_| dice.pick(&self.offered).copied());
        let some = some.filter(|one| *one != Feature::Expression).collect_vec();
        let rarest = some.into_iter().min_by_key(|one| locked(&self.pool).counts.of_feature(*one));
        let wanted = rarest.filter(|_| dice.percent(40)).into_iter().collect();
        let mut steering =
            Steering { wanted, mutation, narrow_share: NARROW_SHARE, ..steering.clone() };
        // In most packs a barrier does the work of a slow write, in less time.
        steering.avoided.extend(dice.percent(85).then_some(Feature::Slow));
        steering.avoided.insert(Feature::Expression);
        steering
    }

    fn draw(&self, seed: PackSeed, steering: &Steering, favour: f32) -> Result<Vec<Candidate>> {
        check_interrupt()?;
        let drawn = self.source.generate(seed, &self.offers, steering)?.into_iter();
        Ok(drawn.filter_map(|one| self.candidate(one, favour)).collect())
    }

    /// A scenario that the source did not draw may lie outside its aim.
    fn admitted(&self, scenario: Scenario, favour: f32) -> Option<Candidate> {
        self.source.admits(&scenario).then(|| self.candidate(scenario, favour))?
    }

    fn candidate(&self, scenario: Scenario, favour: f32) -> Option<Candidate> {
        Candidate::of(scenario, self.subjects, favour, self.detail())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::campaign::schedule::Schedule;
    use crate::target::Scope;

    const SHORT: Duration = Duration::from_secs(60);

    fn with_chooser<T>(
        subject: Subject,
        schedule: &Schedule,
        budget: Duration,
        work: impl FnOnce(&Chooser<'_>) -> T,
    ) -> T {
        let scope = Scope {
            resources: &[],
            examples: &[],
            schema: None,
            aim: Default::default(),
            functions: Vec::new(),
            seed: schedule.opening().next().unwrap().run,
            shard: (0, 1),
            deadline: None,
            is_fresh: true,
            warn: |_| {},
        };
        let (source, subjects) = (Arc::clone(&subject.target).scenarios(scope).unwrap(), [subject]);
        work(&Chooser::new(&subjects, &*source, &Mutex::default(), schedule.opening(), budget))
    }

    fn pack(chooser: &Chooser<'_>, seed: PackSeed) -> Vec<Scenario> {
        chooser.pack(seed, &Steering::default(), BTreeMap::new(), 0.0).unwrap()
    }

    /// The covering set, and the next full pack.
    fn first_packs(
        subject: Subject,
        seed: u64,
        budget: Duration,
    ) -> (Vec<Scenario>, Vec<Scenario>) {
        let schedule = || Schedule::new(seed, None, None, None).of_chosen(false);
        with_chooser(subject, &schedule(), budget, |chooser| {
            let mut full = schedule().filter(|plan| plan.seed.size > 1);
            let next = full.nth(chooser.covering_set.len()).unwrap();
            let covering = chooser.covering(usize::MAX).unwrap().concat();
            chooser.note_passes(&covering.iter().collect_vec());
            (covering, pack(chooser, next.seed))
        })
    }

    #[test]
    fn what_a_shortened_covering_pack_leaves_out_runs_in_the_next_pack_with_room() {
        let schedule = Schedule::new(1, None, None, None).of_chosen(false);
        with_chooser(Subject::new("builtin").unwrap(), &schedule, SHORT, |chooser| {
            let first = schedule.opening().next().unwrap();
            let later = PackSeed { index: chooser.covering_set.len() as u64, ..first };
            let [start, rest] =
                [PackSeed { size: 5, ..first }, later].map(|seed| pack(chooser, seed));
            assert_eq!(start.len(), 5);
            assert!([start, rest].concat() == chooser.covering(1).unwrap()[0]);
        });
    }

    #[test]
    fn every_seed_opens_with_the_same_scenarios_and_goes_on_with_its_own() {
        let [one, other] =
            [1, 2].map(|seed| first_packs(Subject::new("builtin").unwrap(), seed, SHORT));
        assert!(!one.0.is_empty() && one.0 == other.0 && one.1 != other.1);
    }

    #[test]
    fn a_long_run_has_the_same_covering_set_and_then_more_crowds_and_imports() {
        let [short, long] = [SHORT, sweep::LEAST_BUDGET]
            .map(|budget| first_packs(Subject::new("tofu@1.11.5").unwrap(), 1, budget));
        assert!(short.0 == long.0);
        for feature in [Feature::Crowd, Feature::ImportCommand] {
            let users = |pack: &[Scenario]| {
                pack.iter().filter(|one| one.features().contains(&feature)).count()
            };
            assert!(users(&long.1) >= users(&short.1) + 5, "{feature}");
        }
    }

    #[test]
    fn the_covering_set_uses_every_feature() {
        let subject = Subject::new("tofu@1.11.5").unwrap();
        let offered = subject.traits().features.clone();
        let used: Features =
            first_packs(subject, 1, SHORT).0.iter().flat_map(Scenario::features).collect();
        assert_eq!(offered.difference(&used).collect_vec(), [&Feature::Number; 0]);
    }
}
