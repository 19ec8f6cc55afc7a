//! Reports on a run: on the terminal as it goes, and in the files of its output folder.

mod changes;
mod code;
pub(crate) mod console;
mod coverage;
mod flags;
mod github;
mod html;
mod json;
mod junit;
mod markdown;
mod merge;
mod out_folder;
mod parity;
pub(crate) mod reach;
mod reporter;
mod summary;
mod tally;
mod usage;

use std::path::Path;

use itertools::Itertools;

use self::json::LooseViolation;
pub(crate) use self::json::Report;
pub(crate) use self::merge::merge;
pub(crate) use self::out_folder::OutFolder;
pub(crate) use self::parity::EarlierParity;
pub(crate) use self::reporter::Reporter;
pub(crate) use self::summary::counted;
pub(crate) use self::tally::RunSettings;
use crate::error::{Error, Result};
use crate::{files, parsing};

pub(crate) const REPORT_FILE: &str = "report.json";
const JUNIT_FILE: &str = "junit.xml";
const SUMMARY_FILE: &str = "summary.md";
const HTML_FILE: &str = "report.html";
const FINDINGS: &str = "findings";
const WAIVED: &str = "waived";
/// The folder for the scenario in which each of a real provider's findings was first seen.
const SIGHTED: &str = "seen";

/// Where a finding's files are, below a report.
pub(crate) fn folder_of(id: &str) -> String {
    format!("{FINDINGS}/{id}")
}

impl Report {
    pub(crate) fn load(out: &Path) -> Result<Self> {
        let path = out.join(REPORT_FILE);
        let origin = path.display().to_string();
        let report: Self = parsing::parse_json(&origin, &files::read_text(&path)?, json::FORMAT)?;
        // An id is used in a path, so it must not be able to escape the folder, as `../x` would.
        let is_plain = |id: &str| {
            !id.is_empty()
                && id.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
        };
        let is_own_file = |one: &LooseViolation| {
            one.file
                .strip_prefix(&format!("{}/", one.state))
                .and_then(|name| name.strip_suffix(".json"))
                .is_some_and(is_plain)
        };
        if let Some(odd) = report.violations.iter().find(|one| !is_own_file(one)) {
            return Err(Error::Input(format!(
                "{origin}: {:?} is a `file` that no run gives; run that shard again",
                odd.file
            )));
        }
        if let Some(odd) = report.changes().find(|one| !is_plain(&one.id)) {
            return Err(Error::Input(format!(
                "{origin}: {:?} is an id that no run gives; run that shard again",
                odd.id
            )));
        }
        match report
            .findings
            .iter()
            .find(|entry| !entry.ids().all(is_plain) || entry.dir != folder_of(&entry.id))
        {
            Some(odd) => Err(Error::Input(format!(
                "{origin}: the finding {:?} has an id or a `dir` that no run gives; run that shard again",
                odd.id
            ))),
            None => Ok(report),
        }
    }

    pub(crate) fn save(&self, out: &OutFolder) -> Result<()> {
        for effect in self.flags.effects() {
            out.add_file(effect.file().as_ref(), effect.example.to_json().as_bytes())?;
        }
        let out = out.path();
        files::write_json(&out.join(REPORT_FILE), self)?;
        files::write(&out.join(JUNIT_FILE), junit::render(self)?)?;
        files::write(&out.join(SUMMARY_FILE), markdown::render(self))?;
        files::write(&out.join(HTML_FILE), html::render(self))
    }

    /// Prints the end-of-run summary. A search, unlike a replay, also gets statistics. Unless it
    /// `is_verbose`, a finding that does not fail the run gets one line.
    pub(crate) fn announce(&self, out: &Path, is_search: bool, is_verbose: bool) {
        console::end_progress();
        if is_search {
            console::print(&summary::oracles(self));
        }
        if let Some(comparison) = self.comparison.as_ref().filter(|one| !one.changes.is_empty()) {
            console::print(&comparison.for_console(out, is_verbose));
        }
        let has_grid = is_search && self.subjects.len() > 1 && !self.findings.is_empty();
        // Findings that fail the run come last, so that they stay on the screen.
        let sorted = self
            .findings
            .iter()
            .sorted_by_key(|entry| (entry.fails_run, std::cmp::Reverse(entry.status)));
        let (brief, full): (Vec<_>, Vec<_>) =
            sorted.partition(|entry| !entry.fails_run && !is_verbose);
        if !brief.is_empty() {
            console::print(&format!("\n{}", brief.into_iter().map(summary::headline).join("\n")));
        }
        full.into_iter().for_each(|entry| console::print(&summary::finding(entry, out, has_grid)));
        if has_grid {
            console::print(&summary::grid(self));
        }
        if !self.resources.is_empty() {
            console::print(&format!(
                "\n{}",
                reach::table(&self.resources, ["scenarios", "created"]).join("\n")
            ));
        }
        if !self.code.is_empty() {
            console::print(&code::table(&self.code, out));
        }
        if !self.changed_lines.is_empty() {
            let lines = code::changed(&self.changed_lines);
            console::print(&format!(
                "\n{}",
                lines.iter().map(|line| console::inert(line)).join("\n")
            ));
        }
        console::print(&summary::totals(self, out, is_search));
        github::announce(self);
    }
}
