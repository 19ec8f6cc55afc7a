//! Distinguishes a deadlock from slow work by CPU use, long before a time limit would expire.

use std::time::Duration;

use nix::unistd::Pid;

/// Ten times as long as the simulated cloud ever keeps a call waiting.
const PATIENCE: Duration = Duration::from_secs(3);
/// An engine that is left waiting has done all else that it can, and saved it, well within this.
const PAUSE: Duration = Duration::from_millis(250);
/// The CPU time, in hundredths of a second, that still counts as idle between two checks. An idle
/// Go program still wakes for its timers.
const IDLING: u64 = 2;

/// Resolves once none of the process groups has done any work for `PATIENCE`. Without Linux's
/// `/proc`, it never resolves.
pub(super) async fn of(groups: &[Pid]) {
    let mut before = None;
    loop {
        // Nearly every engine call finishes during the first sleep, and so never reads `/proc`.
        tokio::time::sleep(if before.is_some() { PATIENCE } else { PATIENCE / 3 }).await;
        let Some(now) = work_done(groups) else { return std::future::pending().await };
        if before.replace(now).is_some_and(|before| has_idled(before, now)) {
            return;
        }
    }
}

/// Resolves once the process group has done no work for `PAUSE`, or without `/proc` after that long.
pub(super) async fn pause_of(group: Pid) {
    loop {
        let before = work_done(&[group]);
        tokio::time::sleep(PAUSE).await;
        if before.zip(work_done(&[group])).is_none_or(|(before, now)| has_idled(before, now)) {
            return;
        }
    }
}

fn has_idled((before, _): (u64, bool), (now, is_busy): (u64, bool)) -> bool {
    now.abs_diff(before) <= IDLING && !is_busy
}

/// The CPU time of the groups' processes, and whether any is waiting for the CPU or a disk.
#[cfg(target_os = "linux")]
fn work_done(groups: &[Pid]) -> Option<(u64, bool)> {
    let stats = procfs::process::all_processes().ok()?.flatten().flat_map(|process| process.stat());
    let work = stats.filter(|stat| groups.contains(&Pid::from_raw(stat.pgrp))).map(|stat| {
        let own_and_children = stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs();
        (own_and_children, ['R', 'D'].contains(&stat.state))
    });
    work.reduce(|a, b| (a.0 + b.0, a.1 || b.1))
}

#[cfg(not(target_os = "linux"))]
fn work_done(_: &[Pid]) -> Option<(u64, bool)> {
    None
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::process::{Ending, Process};

    fn ending(script: &str) -> Ending {
        let process = Process::tool("sh").args(["-c", script]).working_with(Some(Vec::new()));
        process.run(2 * PATIENCE).unwrap().ending
    }

    #[test]
    fn waiting_for_nothing_is_a_stall() {
        assert_eq!(ending("sleep 60"), Ending::Stalled);
    }

    #[test]
    fn waiting_for_a_busy_child_is_not() {
        assert_eq!(ending("(while :; do :; done); true"), Ending::TimedOut);
    }
}
