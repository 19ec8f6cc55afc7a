//! The candidates that have not been chosen yet, and the choice among them.

use itertools::Itertools;

use super::candidate::{Candidate, Caution, Paid};
use super::counts::Counts;
use super::examples::{Example, Examples};
use super::situation::Situations;
use super::sweep::Sweeps;
use crate::scenario::{Feature, Scenario};
use crate::strategies::Dice;

/// This many of the best that a pack leaves wait for the next. Some lost only because their commands
/// would have needed calls of their own.
const KEPT: usize = 250;

/// The part of a pack's room that the sweep of crowds may take.
const CROWDS_SHARE: f32 = 0.4;

const RISK_TOO_HIGH_TO_SWEEP: f32 = 0.25;

#[derive(Default)]
pub(super) struct Pool {
    pub counts: Counts,
    pub examples: Examples,
    /// Crowds are made of these. A known bug takes long to recognise in one, and they had none.
    pub passed: Examples,
    /// These are not counted yet, since the covering set owes nothing to results.
    pub failures: Vec<(Situations, u8)>,
    sweeps: Sweeps,
    waiting: Vec<Candidate>,
}

/// The size that a part of a pack may still take, which decides its memory.
#[derive(Clone, Copy)]
pub(super) struct Room {
    size: f32,
    /// What a candidate is charged, times the square of its size. Pairs of circumstances grow as
    /// that does, so with less the largest would win once the plain situations are used up.
    price: f32,
}

impl Room {
    pub(super) const UNLIMITED: Self = Self { size: f32::INFINITY, price: 0.0 };

    /// For a long run, whose scenarios get larger as the small ones are used up.
    pub(super) fn of_places(count: usize) -> Self {
        Self { size: 10.0 * count as f32, price: 0.15 }
    }
}

struct Rated {
    candidate: Candidate,
    /// Its gain when that was last worked out. It can only have fallen since.
    gain: f32,
    caution: Caution,
}

impl Rated {
    fn worth(&self, paid: &Paid, price_of_size: f32) -> f32 {
        let Self { candidate, gain, caution } = self;
        caution.worth(*gain, candidate.cost(paid) + price_of_size * candidate.size.powi(2))
    }
}

impl Pool {
    pub(super) fn add(&mut self, candidates: Vec<Candidate>) {
        self.examples.renew(&candidates);
        self.waiting.extend(candidates);
    }

    pub(super) fn count_failures(&mut self) {
        for (situations, weight) in self.failures.drain(..) {
            self.counts.add_failure(&situations, weight);
        }
    }

    pub(super) fn example(&self, dice: &mut Dice<'_>) -> Option<Example> {
        self.examples.draw(dice, &self.counts)
    }

    /// What the sweeps have for `count` places of a pack, whatever it costs.
    pub(super) fn sweep(
        &mut self,
        dice: &mut Dice<'_>,
        count: usize,
        room: &mut Room,
        rehearse: &dyn Fn(Scenario) -> Option<Candidate>,
    ) -> Vec<Scenario> {
        let Self { counts, passed, sweeps, waiting, .. } = self;
        let is_safe = |one: &Candidate| one.risk(counts) < RISK_TOO_HIGH_TO_SWEEP;
        let rehearse = |scenario| rehearse(scenario).filter(is_safe);
        sweeps.advance(count);
        let mut swept = Vec::new();
        if dice.has(Feature::Crowd) {
            swept.extend(sweeps.crowds(room.size * CROWDS_SHARE, passed, counts, &rehearse));
        }
        if dice.has(Feature::ImportCommand) {
            swept.extend(sweeps.imports(count, waiting, &rehearse));
        }
        for one in &swept {
            counts.add_chosen(one);
            room.size -= one.size;
        }
        swept.iter().map(Candidate::scenario).collect()
    }

    /// Takes up to `count` more for a pack, each time the candidate that adds the most to it for
    /// its cost.
    pub(super) fn take(&mut self, count: usize, mut room: Room, paid: &mut Paid) -> Vec<Scenario> {
        let (mut rated, mut pack) = (self.rate_all(), Vec::new());
        while pack.len() < count && room.size > 0.0 && !rated.is_empty() {
            let mut worths = rated.iter().map(|one| one.worth(paid, room.price)).collect_vec();
            let mut refreshed = Vec::new();
            let best = loop {
                let best = worths.iter().position_max_by(|a, b| a.total_cmp(b)).unwrap_or(0);
                if refreshed.contains(&best) {
                    break best;
                }
                rated[best].gain = rated[best].candidate.gain(&self.counts);
                worths[best] = rated[best].worth(paid, room.price);
                refreshed.push(best);
            };
            let Rated { candidate, .. } = rated.swap_remove(best);
            self.counts.add_chosen(&candidate);
            candidate.pay(paid);
            room.size -= candidate.size;
            pack.push(candidate.scenario());
        }
        self.waiting = rated.into_iter().map(|one| one.candidate).collect();
        self.drop_the_worst();
        pack
    }

    pub(super) fn take_one_to_run_alone(&mut self) -> Option<Scenario> {
        let worths = self.waiting.iter().map(|one| one.worth_alone(&self.counts));
        let best = self.waiting.swap_remove(worths.position_max_by(f32::total_cmp)?);
        self.counts.add_chosen(&best);
        self.counts.add(&best.of_calls);
        self.drop_the_worst();
        Some(best.scenario())
    }

    fn rate_all(&mut self) -> Vec<Rated> {
        let rate = |candidate: Candidate| Rated {
            gain: candidate.gain(&self.counts),
            caution: candidate.caution(&self.counts),
            candidate,
        };
        self.waiting.drain(..).map(rate).collect()
    }

    /// A tenth of the places go to the best for a call of their own.
    fn drop_the_worst(&mut self) {
        let (mut rated, nothing) = (self.rate_all(), Paid::new());
        // The bits of a float that is not negative are in its order.
        rated.sort_by_cached_key(|one| std::cmp::Reverse(one.worth(&nothing, 0.0).to_bits()));
        self.waiting = rated.into_iter().map(|one| one.candidate).collect();
        if let Some(rest) = self.waiting.get_mut(KEPT - KEPT / 10..) {
            rest.sort_by_cached_key(|one| {
                std::cmp::Reverse(one.worth_alone(&self.counts).to_bits())
            });
        }
        self.waiting.truncate(KEPT);
    }
}
