//! Our children's process groups, which end when we do, even if we are killed.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use itertools::Itertools;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::locked;

/// A shell script that kills our children when we exit. Each line of its input lists the live
/// process groups, and the input closes however we exit, even on `kill -9`.
const WATCHER: &str = r#"while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done"#;

struct Groups {
    live: BTreeSet<Pid>,
    watcher: Option<Child>,
}

static GROUPS: Mutex<Groups> = Mutex::new(Groups { live: BTreeSet::new(), watcher: None });

impl Groups {
    fn tell_watcher(&mut self) {
        if self.watcher.is_none() {
            let mut watcher = Command::new("/bin/sh");
            watcher.args(["-c", WATCHER]).env_clear().current_dir("/").process_group(0);
            watcher.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            self.watcher = watcher.spawn().ok();
        }
        if let Some(input) = self.watcher.as_mut().and_then(|watcher| watcher.stdin.as_mut()) {
            let _ = input.write_all((self.live.iter().join(" ") + "\n").as_bytes());
        }
    }
}

/// Ends every child, and the watcher. No other can be started afterwards.
pub(crate) fn end_all_groups() {
    let mut groups = locked(&GROUPS);
    // `wait` first closes the watcher's input, which makes it kill the groups.
    let _ = groups.watcher.as_mut().map(Child::wait);
    std::mem::forget(groups);
}

pub(super) struct Group(pub Option<Pid>);

impl Group {
    /// Starts `command` as the leader of a new group.
    pub(super) fn spawn(
        command: &mut tokio::process::Command,
    ) -> std::io::Result<(tokio::process::Child, Self)> {
        let mut groups = locked(&GROUPS);
        let child = command.process_group(0).spawn()?;
        let leader = child.id().map(|id| Pid::from_raw(id.cast_signed()));
        groups.live.extend(leader);
        groups.tell_watcher();
        Ok((child, Self(leader)))
    }

    pub(super) fn kill(&self) {
        if let Some(group) = self.0 {
            let _ = killpg(group, Signal::SIGKILL);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        let mut groups = locked(&GROUPS);
        groups.live.retain(|group| Some(*group) != self.0);
        groups.tell_watcher();
    }
}
