//! Plans a run with `--time`, so that what it finds is settled by the end.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// How long after `--time` engine calls may go on. Writing the reports takes the rest of the ten
/// seconds that the manual states.
const GRACE: Duration = Duration::from_secs(8);

/// A smaller pack is hardly quicker.
const SMALLEST_PACK: usize = 4;
const PACKS_REMEMBERED: usize = 12;
const LONG_PACK: Duration = Duration::from_secs(12);

/// The least that is kept for a last violation.
const QUICK_SHRINK: Duration = Duration::from_secs(4);

/// Even a short run keeps up to this long for a last violation, and a long one an eighth.
const USUAL_SHRINK: Duration = Duration::from_secs(12);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Deadline {
    /// When the run should end. Shrinking stops here.
    pub end: Instant,
    pub budget: Duration,
}

impl Deadline {
    /// When engine calls are cut off.
    pub(crate) fn cut_off(self) -> Instant {
        self.end + GRACE
    }
}

/// How long the run's work has taken so far.
#[derive(Default)]
pub(super) struct Pace {
    /// What a scenario is taken to need until a pack has been timed.
    first_guess: Duration,
    /// The size and the duration of the latest packs.
    packs: VecDeque<(usize, Duration)>,
    searching: Duration,
    settled: u32,
    settling: Duration,
    longest_shrink: Duration,
}

impl Pace {
    pub(super) fn new(first_guess: Duration) -> Self {
        Self { first_guess, ..Self::default() }
    }

    pub(super) fn note_pack(&mut self, size: usize, time: Duration) {
        self.packs.push_front((size, time));
        self.packs.truncate(PACKS_REMEMBERED);
        self.searching += time;
    }

    pub(super) fn note_work(&mut self, violations: usize, is_screening: bool, time: Duration) {
        self.settled += u32::try_from(violations).unwrap_or(0);
        self.settling += time;
        if !is_screening {
            self.longest_shrink = self.longest_shrink.max(time);
        }
    }

    pub(super) fn settling_share(&self) -> f32 {
        self.settling.div_duration_f32((self.settling + self.searching).max(Duration::from_secs(1)))
    }

    pub(super) fn slowest_pack(&self) -> Option<(usize, Duration)> {
        self.packs.iter().copied().max_by_key(|(_, time)| *time)
    }

    /// How long before the end a search whose packs differ in length starts its last one.
    pub(super) fn closing_time(&self, deadline: Deadline) -> Duration {
        let quickest = self.packs.iter().map(|(_, time)| *time).min().unwrap_or_default();
        (quickest + QUICK_SHRINK).min(deadline.budget / 4)
    }

    /// How many scenarios a job can still check in one pack, with `left` to go, and leave time to
    /// settle its share of the `backlog` and to shrink one new violation.
    pub(super) fn affordable(&self, deadline: Deadline, left: Duration, backlog: usize) -> usize {
        let Some((size, time)) = self.slowest_pack() else {
            let cautious = left.div_duration_f64(self.first_guess) as usize;
            return if left.is_zero() { 0 } else { cautious.max(SMALLEST_PACK) };
        };
        let each = self.settling.checked_div(self.settled).unwrap_or(time / 4);
        let most = (deadline.budget / 8).max(USUAL_SHRINK).min(deadline.budget / 4);
        let reserve = self.longest_shrink.mul_f64(1.5).max(time.min(QUICK_SHRINK)).min(most);
        let spare = left.saturating_sub(reserve + each.mul_f64(backlog as f64));
        // A pack brings violations of its own, and a large one may bring more than all before it.
        let least = if spare > LONG_PACK { 0.6 } else { 0.0 };
        let sequel = (4.0 * self.settling.div_duration_f64(self.searching)).clamp(least, 4.0);
        let scale =
            spare.div_duration_f64(time.mul_f64(1.0 + sequel).max(Duration::from_millis(1)));
        // A small pack spends more of its time on starting the engine.
        let fitting = (size as f64 * if scale >= 1.0 { scale } else { scale.powf(1.4) }) as usize;
        if fitting >= SMALLEST_PACK.min(size) { fitting } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_stop_early_enough_to_settle_the_backlog() {
        let (seconds, mut pace) = (Duration::from_secs, Pace::default());
        pace.note_pack(32, seconds(5));
        pace.note_work(10, false, seconds(20));
        let deadline = Deadline { end: Instant::now(), budget: seconds(600) };
        let affordable = |left, backlog| pace.affordable(deadline, seconds(left), backlog);
        assert!(affordable(70, 0) >= 32);
        assert_eq!(affordable(70, 20), 0);
        assert!((4..32).contains(&affordable(40, 0)));
        assert_eq!(affordable(30, 0), 0);
    }
}
