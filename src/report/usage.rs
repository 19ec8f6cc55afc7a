//! What a run has cost the machine.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    /// samestate itself, with its native provider and its cloud.
    pub own_cpu_s: f64,
    /// Engines, hosts and providers that have ended.
    pub subjects_cpu_s: f64,
    pub own_peak_mib: u64,
}

impl Usage {
    pub(super) fn so_far() -> Self {
        let [own, children] =
            [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN].map(|who| getrusage(who).ok());
        let [own_cpu_s, subjects_cpu_s] = [own, children].map(|usage| {
            usage.map_or(0.0, |usage| {
                (usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1000.0
            })
        });
        // macOS counts it in bytes, and Linux in kibibytes.
        let shift = if cfg!(target_os = "macos") { 20 } else { 10 };
        Self {
            own_cpu_s,
            subjects_cpu_s,
            own_peak_mib: own.map_or(0, |own| own.max_rss().unsigned_abs() >> shift),
        }
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.own_cpu_s += other.own_cpu_s;
        self.subjects_cpu_s += other.subjects_cpu_s;
        self.own_peak_mib = self.own_peak_mib.max(other.own_peak_mib);
    }
}
