//! The only module that starts processes. Each gets a process group that ends with it.

mod group;
mod interrupt;
mod stall;

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::runtime::Runtime;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinHandle;

use self::group::Group;
pub(crate) use self::group::end_all_groups;
pub(crate) use self::interrupt::{
    CleanupDuty, catch_interrupts, check_interrupt, despite_interrupts, failure_of, interrupt,
    set_deadline,
};
use crate::credentials;
use crate::error::{Context, Result};

/// Keeps engines off the network.
pub(crate) const QUIET: [(&str, &str); 2] =
    [("CHECKPOINT_DISABLE", "1"), ("PULUMI_SKIP_UPDATE_CHECK", "true")];

/// Fifty times what a full pack prints.
const MAX_OUTPUT: u64 = 64 << 20;

/// Room for the stacks that a Go program prints as it dies.
const MAX_LOG: usize = 1 << 20;

/// Runs our servers and watches our children.
pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new().expect("the system lets us start threads"));

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Exited(i32),
    Killed,
    /// By us, as [`Process::killed_after`] asked.
    KilledOnRequest,
    TimedOut,
    /// The process and its partners stopped using CPU, which suggests a deadlock.
    Stalled,
    Flooded,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub ending: Ending,
    pub was_interrupted: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub(crate) fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    /// The last lines of the output, where tools put their error message, with credentials hidden.
    pub(crate) fn complaint(&self) -> String {
        let text = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        let text = credentials::hide(text);
        let lines: Vec<&str> = text.trim().lines().collect();
        lines[lines.len().saturating_sub(12)..].join("\n").chars().take(2000).collect()
    }
}

pub(crate) struct Process {
    command: tokio::process::Command,
    /// When this is notified, the process is sent SIGINT, as by Ctrl-C.
    alarm: Option<Arc<Notify>>,
    kill_request: Option<UnboundedReceiver<()>>,
    partners: Option<Partners>,
}

/// The process groups that a process may legitimately wait for, such as its provider's.
pub(crate) type Partners = Vec<Pid>;

impl Process {
    /// A tool of the user's, which needs their environment: proxies, caches, credentials.
    pub(crate) fn tool(program: impl AsRef<OsStr>) -> Self {
        let mut command = tokio::process::Command::new(program);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, alarm: None, kill_request: None, partners: None }
    }

    /// A subject, which runs in `home` and sees nothing of the user's but `PATH`.
    pub(crate) fn isolated(program: impl AsRef<OsStr>, home: &Path) -> Self {
        let mut process = Self::tool(program).in_folder(home);
        process.command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        process.env([("HOME", home), ("TMPDIR", home)])
    }

    pub(crate) fn in_folder(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub(crate) fn env(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.command.envs(variables);
        self
    }

    pub(crate) fn interrupted_by(self, alarm: Option<Arc<Notify>>) -> Self {
        Self { alarm, ..self }
    }

    /// After a message on `kill_request`, the process is killed as soon as it stands idle.
    pub(crate) fn killed_after(self, kill_request: Option<UnboundedReceiver<()>>) -> Self {
        Self { kill_request, ..self }
    }

    /// Turns on deadlock detection: the process is killed once it and all of `partners` are idle.
    /// Pass `None` if it may wait for something else, such as a remote API.
    pub(crate) fn working_with(self, partners: Option<Partners>) -> Self {
        Self { partners, ..self }
    }

    fn spawn(&mut self) -> Result<(tokio::process::Child, Group)> {
        check_interrupt()?;
        let program = self.command.as_std().get_program().display().to_string();
        Group::spawn(&mut self.command).while_trying_to(&format!("start {program}"))
    }

    /// Runs to the end, or until `limit` has passed.
    pub(crate) fn run(mut self, limit: Duration) -> Result<Output> {
        RUNTIME.block_on(async {
            let (mut child, group) = self.spawn()?;
            let (out, err) = (child.stdout.take(), child.stderr.take());
            let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
            let finish = async {
                let exit = async {
                    let status = child.wait().await;
                    // A grandchild that it left behind would hold the pipes open.
                    group.kill();
                    Ok(status.ok().and_then(|status| status.code()))
                };
                match tokio::try_join!(exit, drain(out, &mut stdout), drain(err, &mut stderr)) {
                    Ok((code, (), ())) => code.map_or(Ending::Killed, Ending::Exited),
                    Err(ending) => ending,
                }
            };
            let mut was_interrupted = false;
            let press_ctrl_c = async {
                if let (Some(alarm), Some(leader)) = (&self.alarm, group.0) {
                    alarm.notified().await;
                    was_interrupted = kill(leader, Signal::SIGINT).is_ok();
                }
                std::future::pending().await
            };
            let kill_when_idle = async {
                if let (Some(request), Some(own)) = (&mut self.kill_request, group.0)
                    && request.recv().await.is_some()
                {
                    return stall::pause_of(own).await;
                }
                std::future::pending().await
            };
            let stall = async {
                match self.partners.as_ref().zip(group.0) {
                    Some((partners, own)) => stall::of(&[&partners[..], &[own]].concat()).await,
                    None => std::future::pending().await,
                }
            };
            let ending = tokio::select! {
                ending = finish => ending,
                ending = press_ctrl_c => ending,
                () = tokio::time::sleep(limit) => Ending::TimedOut,
                () = kill_when_idle => Ending::KilledOnRequest,
                () = stall => Ending::Stalled,
                _ = interrupt() => Ending::Killed,
            };
            drop(group);
            let _ = child.wait().await;
            check_interrupt()?;
            was_interrupted |= ending == Ending::KilledOnRequest;
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            Ok(Output { ending, was_interrupted, stdout: text(&stdout), stderr: text(&stderr) })
        })
    }
}

/// A process that serves until it is dropped. Its standard input closes if we are killed.
pub(crate) struct Daemon {
    child: tokio::process::Child,
    group: Group,
    stderr: Option<JoinHandle<Vec<u8>>>,
}

impl Process {
    /// Starts it, and waits for its first line, which is empty if it gives none within `limit`.
    pub(crate) fn start(mut self, limit: Duration) -> Result<(Daemon, String)> {
        self.command.stdin(Stdio::piped());
        RUNTIME
            .block_on(async {
                let (mut child, group) = self.spawn()?;
                let (out, err) = (child.stdout.take(), child.stderr.take());
                let stderr = tokio::spawn(tail(err));
                let mut handshake = String::new();
                if let Some(mut out) = out.map(BufReader::new) {
                    let mut first = (&mut out).take(4096);
                    tokio::select! {
                        _ = tokio::time::timeout(limit, first.read_line(&mut handshake)) => {}
                        _ = interrupt() => {}
                    }
                    tokio::spawn(
                        async move { tokio::io::copy(&mut out, &mut tokio::io::sink()).await },
                    );
                }
                Ok((Daemon { child, group, stderr: Some(stderr) }, handshake))
            })
            .and_then(|started| check_interrupt().map(|()| started))
    }
}

impl Daemon {
    pub(crate) fn group(&self) -> Option<Pid> {
        self.group.0
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Closes its standard input, and gives it five seconds to exit by itself.
    pub(crate) fn let_finish(&mut self) {
        drop(self.child.stdin.take());
        let _ = RUNTIME.block_on(async {
            tokio::time::timeout(Duration::from_secs(5), self.child.wait()).await
        });
    }

    /// Ends it, and returns what it wrote to standard error.
    pub(crate) fn take_stderr(&mut self) -> String {
        self.group.kill();
        let log = self.stderr.take().and_then(|log| RUNTIME.block_on(log).ok());
        String::from_utf8_lossy(&log.unwrap_or_default()).into_owned()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.group.kill();
        let _ = RUNTIME.block_on(self.child.wait());
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>) -> Result<(), Ending> {
    if let Some(pipe) = pipe {
        let _ = pipe.take(MAX_OUTPUT).read_to_end(into).await;
    }
    if into.len() as u64 == MAX_OUTPUT { Err(Ending::Flooded) } else { Ok(()) }
}

/// The end of a log that may go on for hours.
async fn tail(pipe: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let (Some(mut pipe), mut log) = (pipe, Vec::new()) else { return Vec::new() };
    while pipe.read_buf(&mut log).await.is_ok_and(|count| count > 0) {
        if log.len() > 2 * MAX_LOG {
            log.drain(..log.len() - MAX_LOG);
        }
    }
    log
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, limit: Duration) -> Output {
        let home = crate::files::scratch().unwrap();
        Process::isolated("sh", home.path()).args(["-c", script]).run(limit).unwrap()
    }

    const AMPLE: Duration = Duration::from_secs(120);

    #[test]
    fn a_hang_is_cut_off() {
        assert_eq!(shell("sleep 600", Duration::from_millis(50)).ending, Ending::TimedOut);
    }

    #[test]
    fn a_flood_is_cut_off() {
        assert_eq!(shell("yes", AMPLE).ending, Ending::Flooded);
    }

    #[test]
    fn a_grandchild_does_not_hold_the_call_open() {
        let output = shell("sleep 600 & echo done", AMPLE);
        assert_eq!((output.ending, output.stdout.as_str()), (Ending::Exited(0), "done\n"));
    }

    #[test]
    fn a_subject_sees_none_of_our_environment() {
        assert!(std::env::var_os("CARGO_PKG_NAME").is_some());
        assert_eq!(shell("echo \"[$CARGO_PKG_NAME]\"", AMPLE).stdout, "[]\n");
    }
}
