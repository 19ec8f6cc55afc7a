//! The candidates that have not been chosen yet, and the choice among them.

use itertools::Itertools;

use super::candidate::{Candidate, Paid};
use super::counts::Counts;
use super::examples::{Example, Examples};
use super::sweep::Sweeps;
use crate::scenario::Scenario;
use crate::strategies::Dice;

/// This many of the best that a pack leaves wait for the next. Some lost only because their commands
/// would have needed calls of their own.
const KEPT: usize = 250;

/// In a long run, the most that a pack's scenarios may have in size for each of its places.
const SIZE_OF_PLACE: f32 = 11.0;

/// A known bug takes long to recognise in a crowd.
const RISK_TOO_HIGH_TO_SWEEP: f32 = 0.25;

#[derive(Default)]
pub(super) struct Pool {
    pub counts: Counts,
    examples: Examples,
    sweeps: Sweeps,
    waiting: Vec<Candidate>,
}

struct Rated {
    candidate: Candidate,
    /// Its gain when that was last worked out. It can only have fallen since.
    gain: f32,
    repeat_cost: f32,
}

impl Rated {
    fn worth(&self, paid: &Paid) -> f32 {
        self.gain / (self.candidate.cost(paid) + self.repeat_cost)
    }
}

impl Pool {
    pub(super) fn add(&mut self, candidates: Vec<Candidate>) {
        self.examples.renew(&candidates);
        self.waiting.extend(candidates);
    }

    pub(super) fn example(&self, dice: &mut Dice<'_>) -> Option<Example> {
        self.examples.draw(dice, &self.counts)
    }

    /// As `take`, for a long run. What the sweeps have comes first, whatever it costs. Scenarios get
    /// larger as the small ones are used up, so their size in all is limited too.
    pub(super) fn take_with_sweeps(
        &mut self,
        dice: &mut Dice<'_>,
        count: usize,
        paid: &mut Paid,
        rehearse: &dyn Fn(Scenario) -> Option<Candidate>,
    ) -> Vec<Scenario> {
        let is_safe = |one: &Candidate| one.risk(&self.counts) < RISK_TOO_HIGH_TO_SWEEP;
        let rehearse = |scenario| rehearse(scenario).filter(is_safe);
        let swept = self.sweeps.next(dice, count, &self.examples, &self.waiting, &rehearse);
        swept.iter().for_each(|one| self.counts.add_chosen(one));
        let room = SIZE_OF_PLACE * count as f32 - swept.iter().map(|one| one.size).sum::<f32>();
        let rest = self.take_within(count - swept.len(), room, paid);
        swept.iter().map(Candidate::scenario).chain(rest).collect()
    }

    /// Takes `count` more for a pack, each time the candidate that adds the most to it for its cost.
    pub(super) fn take(&mut self, count: usize, paid: &mut Paid) -> Vec<Scenario> {
        self.take_within(count, f32::INFINITY, paid)
    }

    fn take_within(&mut self, count: usize, mut room: f32, paid: &mut Paid) -> Vec<Scenario> {
        let (mut rated, mut pack) = (self.rate_all(), Vec::new());
        while pack.len() < count && room > 0.0 && !rated.is_empty() {
            let mut worths = rated.iter().map(|one| one.worth(paid)).collect_vec();
            let mut refreshed = Vec::new();
            let best = loop {
                let best = worths.iter().position_max_by(|a, b| a.total_cmp(b)).unwrap_or(0);
                if refreshed.contains(&best) {
                    break best;
                }
                rated[best].gain = rated[best].candidate.gain(&self.counts);
                worths[best] = rated[best].worth(paid);
                refreshed.push(best);
            };
            let Rated { candidate, .. } = rated.swap_remove(best);
            self.counts.add_chosen(&candidate);
            candidate.pay(paid);
            room -= candidate.size;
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
            repeat_cost: candidate.repeat_cost(&self.counts),
            candidate,
        };
        self.waiting.drain(..).map(rate).collect()
    }

    /// A tenth of the places go to the best for a call of their own.
    fn drop_the_worst(&mut self) {
        let (mut rated, nothing) = (self.rate_all(), Paid::new());
        // The bits of a float that is not negative are in its order.
        rated.sort_by_cached_key(|one| std::cmp::Reverse(one.worth(&nothing).to_bits()));
        self.waiting = rated.into_iter().map(|one| one.candidate).collect();
        if let Some(rest) = self.waiting.get_mut(KEPT - KEPT / 10..) {
            rest.sort_by_cached_key(|one| {
                std::cmp::Reverse(one.worth_alone(&self.counts).to_bits())
            });
        }
        self.waiting.truncate(KEPT);
    }
}
