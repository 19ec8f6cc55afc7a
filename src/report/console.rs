//! The only module that draws: notices, the progress line, and plain lines where there is no
//! terminal.

use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default().bold();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default().bold();

const PLAIN_INTERVAL: Duration = Duration::from_secs(15);

static LINE: LazyLock<Option<ProgressBar>> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3}  {wide_msg}").ok()?;
    let is_live = std::io::stderr().is_terminal() && std::env::var_os("CI").is_none();
    is_live.then(|| ProgressBar::new_spinner().with_style(style))
});

static LAST_PLAIN_LINE: Mutex<Option<Instant>> = Mutex::new(None);

fn above_the_line(write: impl FnOnce()) {
    match &*LINE {
        Some(line) => line.suspend(write),
        None => write(),
    }
}

/// A result, on standard output. A closed pipe is no reason to stop.
pub(crate) fn print(text: &str) {
    above_the_line(|| drop(writeln!(anstream::stdout(), "{text}")));
}

/// A remark, on standard error.
pub(crate) fn notice(text: &str) {
    above_the_line(|| drop(writeln!(anstream::stderr(), "{text}")));
}

/// Announces something slow, and shows that time passes.
pub(crate) fn task(text: &str) {
    notice(text);
    LINE.iter().for_each(|line| show(line, "working"));
}

fn show(line: &ProgressBar, text: &str) {
    line.enable_steady_tick(Duration::from_millis(120));
    line.set_message(text.to_owned());
}

pub(crate) fn progress(elapsed: Duration, text: &str) {
    if let Some(line) = &*LINE {
        line.set_elapsed(elapsed);
        return show(line, text);
    }
    let mut last = crate::locked(&LAST_PLAIN_LINE);
    if last.get_or_insert_with(Instant::now).elapsed() >= PLAIN_INTERVAL {
        *last = Some(Instant::now());
        notice(&format!("{:>4}s  {text}", elapsed.as_secs()));
    }
}

pub(crate) fn end_progress() {
    for line in LINE.iter() {
        line.disable_steady_tick();
        line.finish_and_clear();
    }
}

/// Text from an engine or a file, unable to move the cursor, start a line, or give a CI
/// runner the kind of command that it heeds in mid-line.
pub(crate) fn inert(text: &str) -> String {
    text.replace(char::is_control, " ").replace("##[", "## [")
}
