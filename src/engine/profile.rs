//! Which code has run, from the counters of a Go build with `-cover`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use itertools::Itertools;

use super::install::go;
use crate::error::{Context, Error, Result};
use crate::files;

/// A coverage profile, in the format of `go tool cover`.
pub(crate) struct Profile(pub String);

/// Statements that run together, and so share a counter.
pub(crate) struct CodeBlock<'a> {
    /// `FILE:LINE.COLUMN,LINE.COLUMN`, which no other block has.
    pub span: &'a str,
    /// Its package's import path, and its file's name.
    pub file: &'a str,
    pub lines: RangeInclusive<u32>,
    pub statements: u64,
    pub is_reached: bool,
}

impl Profile {
    /// Of all the processes that have written their counters into the folder.
    pub(crate) fn of(counters: &Path) -> Result<Self> {
        if counters.read_dir().at(counters)?.next().is_none() {
            return Err(Error::Unavailable(
                "--cover: no subject wrote any counters; give --engine a binary built with `go build -cover`".into(),
            ));
        }
        let folder = files::scratch()?;
        let profile = folder.path().join("profile");
        let (from, to) =
            (format!("-i={}", counters.display()), format!("-o={}", profile.display()));
        go::run(folder.path(), &["tool", "covdata", "textfmt", &from, &to])?;
        files::read_text_up_to(&profile, 256).map(Self)
    }

    /// Two binaries may each list one block. It is reached if either reached it.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = CodeBlock<'_>> {
        let mut blocks = BTreeMap::new();
        for block in self.0.lines().filter_map(CodeBlock::parse) {
            let is_reached = block.is_reached;
            blocks.entry(block.span).or_insert(block).is_reached |= is_reached;
        }
        blocks.into_values()
    }
}

impl<'a> CodeBlock<'a> {
    /// A line of a profile is `SPAN STATEMENTS COUNT`.
    fn parse(line: &'a str) -> Option<Self> {
        let (count, statements, span) = line.rsplitn(3, ' ').collect_tuple()?;
        let (file, places) = span.rsplit_once(':')?;
        let (first, _, last, _) = places.split(['.', ',']).collect_tuple()?;
        let (lines, statements) =
            (first.parse().ok()?..=last.parse().ok()?, statements.parse().ok()?);
        Some(Self { span, file, lines, statements, is_reached: count != "0" })
    }
}
