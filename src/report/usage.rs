//! The CPU time and memory that a run has used.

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
        // `max_rss` is in bytes on macOS, and in kibibytes on Linux.
        let shift = if cfg!(target_os = "macos") { 20 } else { 10 };
        let counted = || own.map_or(0, |own| own.max_rss().unsigned_abs() >> shift);
        Self { own_cpu_s, subjects_cpu_s, own_peak_mib: peak_since_exec().unwrap_or_else(counted) }
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.own_cpu_s += other.own_cpu_s;
        self.subjects_cpu_s += other.subjects_cpu_s;
        self.own_peak_mib = self.own_peak_mib.max(other.own_peak_mib);
    }
}

/// This process's peak memory in MiB, from `/proc`. On Linux, `getrusage` would also count the
/// memory of the process that started this one.
fn peak_since_exec() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.split_whitespace().next()?.parse::<u64>().ok()? >> 10)
}
