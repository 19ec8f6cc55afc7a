//! Supplies scenarios for a provider's resource types, and keeps count of how much of each the run
//! has reached.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::RealProvider;
use super::hints::with_hints;
use super::learning::{Learning, Studied};
use super::timing::slowness;
use crate::error::Result;
use crate::locked;
use crate::scenario::{Feature, Features, Scenario};
use crate::strategies::real_provider::{self, Abilities, Outline, Pace, Stage, TESTED, ValuePool};
use crate::strategies::{PackSeed, Steering};
use crate::target::{Reach, ScenarioSource, Scope, Supply};
use crate::trace::{Complaint, FailureKind, Trace};

/// A pack takes about so many times as long as making and deleting one scenario's objects, with the
/// fresh apply that it is compared with.
const LIFECYCLES_PER_PACK: u32 = 3;
/// From this class of speed on, histories are short.
const SLOW: u32 = 2;
/// A pack has at most so many scenarios of one type while others are still learning, since each
/// pack learns from those before it.
const EARLY_COPIES: usize = 3;

/// A type gets so many scenarios at first, and more as those end, so that a short run is not spent on
/// packs that all start together and never finish.
const FIRST_COPIES: usize = 12;

pub(crate) struct Survey {
    learning: Arc<Learning>,
    /// In a timed run, types learn in the background, and the run goes on learning from its results.
    timed: Option<(Instant, JoinHandle<()>)>,
}

impl Survey {
    pub(crate) fn start(provider: &Arc<RealProvider>, scope: &Scope<'_>) -> Result<Self> {
        let learning = Arc::new(Learning::plan(provider, scope)?);
        let Some(end) = scope.deadline else {
            return learning.finish().map(|()| Self { learning, timed: None });
        };
        provider.budget.get_or_init(|| end.saturating_duration_since(Instant::now()));
        let shared = Arc::clone(&learning);
        Ok(Self { learning, timed: Some((end, std::thread::spawn(move || shared.learn_all()))) })
    }

    /// How long it takes to make and delete the smallest config of a type.
    fn lifecycle(&self, pool: &ValuePool) -> Duration {
        let timing = locked(&self.learning.lease.process.timing);
        let needs = pool.needs_of(pool.proven().next());
        needs
            .iter()
            .map(|need| &need.resource.kind)
            .chain([&pool.kind])
            .map(|kind| timing.lifecycle(kind))
            .sum()
    }

    /// How many scenarios a type may have had by now.
    fn allowance(&self, types: &BTreeMap<String, Studied>, kind: &str, end: Instant) -> usize {
        let left = end.saturating_duration_since(Instant::now());
        let budget = self.learning.lease.process.provider.budget.get().copied().unwrap_or_default();
        let seconds = budget.saturating_sub(left).as_secs() as usize;
        // The types that have learnt first must not take all the time from those that still are.
        match is_mostly_learning(types) && left > budget / 2 {
            true => EARLY_COPIES + seconds / 8,
            false => FIRST_COPIES + seconds + 2 * types[kind].reach.scenarios as usize,
        }
    }

    /// The types that have time for a pack, each with its class of speed.
    fn viable(&self, types: &BTreeMap<String, Studied>, end: Instant) -> Vec<(String, u32)> {
        let left = end.saturating_duration_since(Instant::now());
        let ready = self.learning.tested.iter().map(|kind| &types[kind]).filter_map(|one| {
            let is_viable = one.pool.proven().next().is_some() || one.pool.has_crashed;
            let lifecycle = self.lifecycle(&one.pool);
            let fits = lifecycle * LIFECYCLES_PER_PACK < left;
            (one.is_learnt && is_viable && fits)
                .then(|| (one.pool.kind.clone(), slowness(lifecycle)))
        });
        ready.collect()
    }

    /// The types of a timed run's next pack, and its class of speed: that of the type that has had
    /// the fewest scenarios. Faster types fill it up, and get their turn to use slow prerequisites.
    fn choose(&self, size: usize, end: Instant) -> (Vec<String>, u32) {
        self.learning.connect_optional_links();
        let types = &mut *self.learning.types();
        let (mut ready, mut chosen) = (self.viable(types, end), Vec::new());
        let may_have_more = |types: &BTreeMap<String, Studied>, kind: &str| {
            types[kind].served < self.allowance(types, kind, end)
        };
        ready.retain(|(kind, _)| may_have_more(types, kind));
        // A slow type gets fewer scenarios, and a large one more.
        let share = |types: &BTreeMap<String, Studied>, (kind, class): &(String, u32)| {
            let size = (types[kind].pool.remarks.len() as f64 + 4.0).sqrt();
            ((types[kind].served + 1) as f64 * f64::from(4 + class) / size * 100.0) as u64
        };
        let class = ready.iter().min_by_key(|one| share(types, one)).map_or(0, |(_, class)| *class);
        ready.retain(|(_, own)| *own <= class && (class <= SLOW || *own == class));
        let is_early = is_mostly_learning(types);
        let most = if is_early && class < SLOW {
            size.min(EARLY_COPIES * ready.len().max(2))
        } else {
            size
        };
        while let Some((kind, _)) = ready
            .iter()
            .filter(|(kind, _)| chosen.len() < most && may_have_more(types, kind))
            .min_by_key(|one| share(types, one))
        {
            types.entry(kind.clone()).and_modify(|one| one.served += 1);
            chosen.push(kind.clone());
        }
        (chosen, class)
    }
}

fn is_mostly_learning(types: &BTreeMap<String, Studied>) -> bool {
    2 * types.values().filter(|one| !one.is_learnt).count() > types.len()
}

impl Drop for Survey {
    fn drop(&mut self) {
        let Some((_, learner)) = self.timed.take() else { return };
        self.learning.lease.process.is_closed.store(true, Ordering::SeqCst);
        let _ = learner.join();
        // Without them, the next run only has to learn again.
        let _ = self.learning.keep_lessons();
    }
}

impl ScenarioSource for Survey {
    fn supply(&self) -> Option<Supply> {
        let ((end, _), types) = (self.timed.as_ref()?, self.learning.types());
        let viable = self.viable(&types, *end);
        let is_ready =
            |(kind, _): &(String, u32)| types[kind].served < self.allowance(&types, kind, *end);
        let expects_more = !viable.is_empty() || types.values().any(|one| !one.is_learnt);
        Some(match () {
            () if locked(&self.learning.failure).is_some() || viable.iter().any(is_ready) => {
                Supply::Ready
            }
            () if expects_more && Instant::now() < *end => Supply::Later,
            () => Supply::Spent,
        })
    }

    fn generate(&self, seed: PackSeed, offers: &[Features], _: &Steering) -> Result<Vec<Scenario>> {
        let learning = &self.learning;
        locked(&learning.failure).clone().map_or(Ok(()), Err)?;
        let offer = |feature| offers.iter().all(|features| features.contains(&feature));
        let abilities = Abilities {
            import: offer(Feature::ImportBlock),
            import_by_identity: offer(Feature::ImportByIdentity),
            write_only: offer(Feature::WriteOnly),
        };
        let in_turn =
            |(_, turn): (u64, u64)| learning.tested[turn as usize % learning.tested.len()].clone();
        let (kinds, class) = match &self.timed {
            Some((end, _)) => self.choose(seed.size, *end),
            None => (seed.parts().map(in_turn).collect(), 0),
        };
        let process = &learning.lease.process;
        let mut pools: BTreeMap<_, _> =
            kinds.iter().map(|kind| (kind, learning.types()[kind].pool.clone())).collect();
        for pool in pools.values_mut().filter(|_| self.timed.is_some()) {
            pool.narrow_needs(|need| {
                slowness(locked(&process.timing).lifecycle(&need.resource.kind)) <= class
            });
        }
        let dice = &mut seed.dice(0);
        let upgrades = offer(Feature::Upgrade) && dice.percent(60);
        let pace = if class < SLOW { Pace::Quick } else { Pace::Slow };
        let outline = Outline::draw(dice, upgrades, pace);
        let (mut scenarios, mut rejections) = (Vec::new(), Vec::new());
        let mut room = process.provider.room_of_job();
        for (kind, (part, _)) in kinds.iter().zip(seed.parts()) {
            let Some(pool) = pools.get_mut(kind) else { continue };
            let mut own = Vec::new();
            let scenario = learning.with_judge(kind, |judge| {
                let judge = &mut real_provider::noting(judge, &mut own);
                real_provider::scenario(&mut seed.dice(part), pool, &outline, abilities, judge)
            })?;
            rejections.extend(own.into_iter().map(|rejection| (kind, rejection)));
            // What does not fit would run after the rest, and so double the time of the pack.
            if self.timed.is_some() && scenario.most_objects() > room && !scenarios.is_empty() {
                learning.types().entry(kind.clone()).and_modify(|one| one.served -= 1);
                continue;
            }
            room = room.saturating_sub(scenario.most_objects());
            scenarios.push(scenario);
        }
        if self.timed.is_some() {
            let types = &mut *learning.types();
            for (kind, (config, said)) in rejections {
                types
                    .entry(kind.clone())
                    .and_modify(|one| one.pool.learn_refusal(Stage::Validation, &config, &said));
            }
            for (kind, copy) in pools {
                types.entry(kind.clone()).and_modify(|one| one.pool.absorb_attempts(&copy));
            }
        }
        Ok(scenarios)
    }

    fn learn(&self, scenarios: &[Scenario], traces: &[Option<&Trace>]) {
        let (types, adapts) = (&mut *self.learning.types(), self.timed.is_some());
        for (scenario, trace) in scenarios.iter().zip(traces) {
            let kind = scenario.kind_of(TESTED).unwrap_or_default();
            let (Some(trace), Some(Studied { pool, reach, .. })) = (trace, types.get_mut(kind))
            else {
                continue;
            };
            let (mut is_created, mut is_discarded) = (false, false);
            for (step, record) in
                scenario.steps.iter().zip(*trace).filter(|(step, _)| step.command.applies())
            {
                let Some(own) = step.resource(TESTED) else { continue };
                let config = &real_provider::without_unknowns(&own.values);
                match &record.said.failure {
                    None => {
                        pool.exercised.extend(pool.set_in(config));
                        match (adapts, is_created) {
                            (true, false) => pool.learn_create(config),
                            (true, true) => pool.learn_success(Stage::Apply, config),
                            (false, _) => {}
                        }
                        is_created = true;
                    }
                    Some(failure) if failure.kind == FailureKind::Refusal => {
                        is_discarded = true;
                        let complaint =
                            Complaint { text: failure.summary.clone(), ..Complaint::default() };
                        if adapts && (failure.resource.is_empty() || failure.resource == TESTED) {
                            pool.learn_refusal(Stage::Apply, config, &complaint);
                        }
                        pool.note_discard(&complaint.text);
                    }
                    Some(_) => {}
                }
            }
            reach.scenarios += 1;
            reach.created += u64::from(is_created);
            reach.discarded += u64::from(is_discarded);
        }
    }

    fn reach(&self) -> BTreeMap<String, Reach> {
        let (types, provider) = (self.learning.types(), &self.learning.lease.process.provider);
        let each = |kind: &String| {
            let counts = Reach { is_learning: !types[kind].is_learnt, ..types[kind].reach.clone() };
            (kind.clone(), with_hints(provider, &types[kind].pool, counts))
        };
        self.learning.tested.iter().map(each).collect()
    }
}
