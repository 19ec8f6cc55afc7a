//! All terminal output: notices, and the progress line, which becomes periodic plain lines where
//! there is no terminal.

use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

use crate::error::{Context, Result};
use std::sync::Once;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default().bold();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default().bold();

const PLAIN_INTERVAL: Duration = Duration::from_secs(8);

static LINE: LazyLock<Option<ProgressBar>> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3}  {wide_msg}").ok()?;
    let is_live = std::io::stderr().is_terminal() && std::env::var_os("CI").is_none();
    is_live.then(|| ProgressBar::new_spinner().with_style(style))
});

/// Where there is no terminal: when the work began, and what to say of it.
static PLAIN_LINE: Mutex<Option<(Instant, String)>> = Mutex::new(None);

static STDOUT_FAILURE: OnceLock<std::io::Error> = OnceLock::new();

fn above_the_line(write: impl FnOnce()) {
    match &*LINE {
        Some(line) => line.suspend(write),
        None => write(),
    }
}

/// A result, on standard output. A failure is kept for [`check_stdout`], so that the run goes on.
pub(crate) fn print(text: &str) {
    above_the_line(|| note_write(writeln!(anstream::stdout(), "{text}")));
}

/// Remembers a failed write to standard output. A broken pipe, as from `| head`, is not a failure.
pub(crate) fn note_write(outcome: std::io::Result<()>) {
    let failure = outcome.err().filter(|cause| cause.kind() != std::io::ErrorKind::BrokenPipe);
    failure.into_iter().for_each(|cause| drop(STDOUT_FAILURE.set(cause)));
}

pub(crate) fn check_stdout() -> Result<()> {
    STDOUT_FAILURE.get().map_or(Ok(()), Err).while_trying_to("write to standard output")
}

/// A remark, on standard error.
pub(crate) fn notice(text: &str) {
    above_the_line(|| drop(writeln!(anstream::stderr(), "{text}")));
}

/// A remark that may hold text from a file or a provider.
pub(crate) fn warn(text: &str) {
    notice(&inert(text));
}

/// Announces something slow, and shows that time passes.
pub(crate) fn task(text: &str) {
    notice(text);
    progress(Duration::ZERO, "working");
}

pub(crate) fn progress(elapsed: Duration, text: &str) {
    if let Some(line) = &*LINE {
        line.set_elapsed(elapsed);
        line.enable_steady_tick(Duration::from_millis(120));
        return line.set_message(text.to_owned());
    }
    *crate::locked(&PLAIN_LINE) = Some((Instant::now() - elapsed, text.to_owned()));
    // A thread of its own, so that the lines go on while every job waits for an engine.
    static TICKER: Once = Once::new();
    TICKER.call_once(|| {
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(PLAIN_INTERVAL);
                if let Some((started, text)) = &*crate::locked(&PLAIN_LINE) {
                    notice(&format!("{:>4}s  {text}", started.elapsed().as_secs()));
                }
            }
        });
    });
}

pub(crate) fn end_progress() {
    *crate::locked(&PLAIN_LINE) = None;
    for line in LINE.iter() {
        line.disable_steady_tick();
        line.finish_and_clear();
    }
}

/// Makes untrusted text safe to print on one line: it cannot move the cursor, start a new line, or
/// contain `##[`, which CI runners read as a command even in mid-line.
pub(crate) fn inert(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ").replace("##[", "## [")
}

/// Lines of text without the characters that a terminal obeys, or that XML cannot hold.
pub(crate) fn printable(text: &str) -> String {
    let is_control = |letter: char| letter.is_control() && !['\n', '\t'].contains(&letter);
    text.replace(is_control, " ").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
