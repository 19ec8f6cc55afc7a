//! Tells a deadlock from slow work, long before a time limit would.

use std::time::Duration;

use nix::unistd::Pid;

/// Ten times as long as the simulated cloud ever keeps a call waiting.
const PATIENCE: Duration = Duration::from_secs(3);
/// In hundredths of a second. An idle Go program still wakes for its timers.
const IDLING: u64 = 2;

/// Ends once none of the process groups has done any work for a while. Without Linux's `/proc`,
/// it never does.
pub(super) async fn of(groups: &[Pid]) {
    let mut before = None;
    loop {
        // Nearly every call is over before the first look.
        tokio::time::sleep(if before.is_some() { PATIENCE } else { PATIENCE / 3 }).await;
        let Some((now, is_busy)) = work_done(groups) else { return std::future::pending().await };
        if before.replace(now).is_some_and(|before| now.abs_diff(before) <= IDLING) && !is_busy {
            return;
        }
    }
}

/// The CPU time of the groups' processes, and whether any is waiting for the CPU or a disk.
fn work_done(groups: &[Pid]) -> Option<(u64, bool)> {
    let all = std::fs::read_dir("/proc").ok()?.flatten();
    let stats = all.filter_map(|entry| std::fs::read_to_string(entry.path().join("stat")).ok());
    let work = |stat: String| {
        // The fields after the command's name, which may have anything in it.
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let group = Pid::from_raw(fields.get(2)?.parse().ok()?);
        let times = fields.get(11..=14)?.iter().filter_map(|time| time.parse::<u64>().ok());
        groups.contains(&group).then(|| (times.sum(), ["R", "D"].contains(&fields[0])))
    };
    stats.filter_map(work).reduce(|a, b| (a.0 + b.0, a.1 || b.1))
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
