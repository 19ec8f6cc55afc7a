//! What stops work early: Ctrl-C, the signals like it, and the run's deadline.

use std::cell::Cell;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::error::{Context, Error, Result};
use std::sync::Mutex;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a command has to notice an interrupt and write its report.
const GRACE: Duration = Duration::from_millis(1200);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);
static CLEANUP_DUTIES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_SHIELDED: Cell<bool> = const { Cell::new(false) };
}

/// From now on, an interrupt ends every child and makes its caller return [`Error::Interrupted`].
///
/// `on_cleanup` is called at once if there are real objects to destroy first. `on_overdue` is
/// called if the command still runs `GRACE` after the last one is destroyed, as when it is
/// computing or waiting for a lock.
pub(crate) fn catch_interrupts(
    on_cleanup: fn(),
    on_overdue: impl FnOnce() + Send + 'static,
) -> Result<()> {
    let hangup = (!is_hangup_ignored()).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hangup) {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))
            .while_trying_to("catch Ctrl-C")?;
    }
    std::thread::spawn(move || {
        while !INTERRUPTED.load(Ordering::Relaxed) {
            std::thread::sleep(POLL_INTERVAL);
        }
        let must_clean_up = || CLEANUP_DUTIES.load(Ordering::SeqCst) > 0;
        must_clean_up().then(on_cleanup);
        let mut free_since = Instant::now();
        while free_since.elapsed() < GRACE {
            std::thread::sleep(POLL_INTERVAL);
            if must_clean_up() {
                free_since = Instant::now();
            }
        }
        on_overdue();
    });
    Ok(())
}

/// Whether SIGHUP is ignored, as under `nohup`. A child inherits that, and probing a child needs no
/// unsafe code.
fn is_hangup_ignored() -> bool {
    let probe = Command::new("/bin/sh").args(["-c", "kill -s HUP $$"]).status();
    probe.is_ok_and(|status| status.success())
}

/// From `deadline` on, every child is ended and its caller returns [`Error::OutOfTime`].
pub(crate) fn set_deadline(deadline: Option<Instant>) {
    *crate::locked(&DEADLINE) = deadline;
}

pub(crate) fn check_interrupt() -> Result<()> {
    match () {
        () if IS_SHIELDED.get() => Ok(()),
        () if INTERRUPTED.load(Ordering::Relaxed) => Err(Error::Interrupted),
        () if crate::locked(&DEADLINE).is_some_and(|deadline| Instant::now() >= deadline) => {
            Err(Error::OutOfTime)
        }
        () => Ok(()),
    }
}

/// Runs `work` with interrupts and the deadline ignored on this thread, for cleanup.
pub(crate) fn despite_interrupts<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_SHIELDED.replace(true);
    let result = work();
    IS_SHIELDED.set(before);
    result
}

/// Resolves once `check` fails.
pub(crate) async fn failure_of(check: impl Fn() -> Result<()>) -> Error {
    loop {
        match check() {
            Ok(()) => tokio::time::sleep(POLL_INTERVAL).await,
            Err(error) => return error,
        }
    }
}

/// Resolves at an interrupt or at the deadline.
pub(crate) async fn interrupt() -> Error {
    failure_of(check_interrupt).await
}

/// While a value of this type exists, an interrupted command gets unlimited time to destroy real
/// objects.
pub(crate) struct CleanupDuty(());

impl CleanupDuty {
    pub(crate) fn begin() -> Self {
        CLEANUP_DUTIES.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for CleanupDuty {
    fn drop(&mut self) {
        CLEANUP_DUTIES.fetch_sub(1, Ordering::SeqCst);
    }
}
