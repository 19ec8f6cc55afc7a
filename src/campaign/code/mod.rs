//! Under `--cover`, finds the scenarios that reach new code, so that the search can go on from them.
//! Counters cover a whole engine call, so a pack is halved until one scenario is left.

mod changed;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use itertools::Itertools;

pub(crate) use self::changed::{ChangedCode, ChangedLines};
use super::Corpus;
use super::executor::{Executor, Outcomes, Trial};
use crate::engine::{Profile, Tuning};
use crate::error::{Context, Result};
use crate::scenario::Scenario;
use crate::target::Subject;
use crate::{files, locked};

/// Tracing may take this share of the time spent on new scenarios: one for changed code, and one
/// for the rest.
const CHANGED_SHARE: f32 = 0.5;
const OTHER_SHARE: f32 = 0.15;

/// The spans of some blocks of code, each with whether it has changed.
pub(super) type Reached = BTreeMap<String, bool>;

pub(crate) struct CodeGuide<'a> {
    subjects: &'a [Subject],
    /// The folder that has the counters of the whole run.
    counters: &'a Path,
    changed: &'a ChangedCode,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The spans that some pack has reached.
    seen: BTreeSet<String>,
    /// The changed spans that have been looked for in a pack.
    sought: BTreeSet<String>,
    searching: Duration,
    tracing: Duration,
}

impl<'a> CodeGuide<'a> {
    pub(crate) fn new(
        subjects: &'a [Subject],
        counters: &'a Path,
        changed: &'a ChangedCode,
    ) -> Self {
        Self { subjects, counters, changed, progress: Mutex::default() }
    }

    /// Judges a pack of new scenarios, and says what it has reached.
    pub(super) fn judge(
        &self,
        trials: &[Trial<'_>],
        tuning: Tuning,
    ) -> Result<(Vec<Outcomes>, Reached)> {
        let started = Instant::now();
        let judged = self.count(trials, tuning);
        locked(&self.progress).searching += started.elapsed();
        judged
    }

    /// Adds to the corpus one of `scenarios` that reaches what is new in `reached`.
    pub(super) fn trace(
        &self,
        mut scenarios: &[&Scenario],
        reached: &Reached,
        corpus: &Mutex<Corpus>,
    ) -> Result<()> {
        let (started, mut wanted) = (Instant::now(), self.news(reached));
        let mut is_shown = false;
        while !(wanted.is_empty() || scenarios.is_empty() || is_shown && scenarios.len() == 1) {
            let (first, rest) = scenarios.split_at(scenarios.len().div_ceil(2));
            let trials =
                first.iter().map(|scenario| Trial { scenario, oracles: &[] }).collect_vec();
            let (_, reached) = self.count(&trials, Tuning::Fast)?;
            let (hit, missed): (Reached, Reached) =
                wanted.into_iter().partition(|(span, _)| reached.contains_key(span));
            is_shown = hit.len() >= missed.len() || rest.is_empty();
            let (kept, left) = if is_shown { (hit, missed) } else { (missed, hit) };
            // A later pack may be asked for what this scenario will not reach.
            locked(&self.progress)
                .sought
                .retain(|span| rest.is_empty() || !left.contains_key(span));
            (scenarios, wanted) = (if is_shown { first } else { rest }, kept);
        }
        locked(&self.progress).tracing += started.elapsed();
        if let [scenario] = scenarios
            && !wanted.is_empty()
        {
            let spans = wanted.keys().unique_by(|span| span.rsplit_once(':').map(|(file, _)| file));
            let is_changed = wanted.values().any(|is_changed| *is_changed);
            locked(corpus).learn_code(scenario, spans.cloned(), is_changed);
        }
        Ok(())
    }

    /// The part of `reached` that is worth tracing now. Changed code comes first.
    fn news(&self, reached: &Reached) -> Reached {
        let progress = &mut *locked(&self.progress);
        let has_time = |share| progress.tracing <= progress.searching.mul_f32(share);
        let those = |is_kept: &dyn Fn(&String, bool) -> bool| -> Reached {
            let kept = reached.iter().filter(|(span, is_changed)| is_kept(span, **is_changed));
            kept.map(|(span, is_changed)| (span.clone(), *is_changed)).collect()
        };
        let changed = those(&|span, is_changed| {
            is_changed && has_time(CHANGED_SHARE) && !progress.sought.contains(span)
        });
        // All is new to the first pack.
        let is_telling = !progress.seen.is_empty() && has_time(OTHER_SHARE);
        let other = those(&|span, _| is_telling && !progress.seen.contains(span));
        progress.seen.extend(reached.keys().cloned());
        progress.sought.extend(changed.keys().cloned());
        if changed.is_empty() { other } else { changed }
    }

    /// Runs the trials with counters of their own, which then join the run's.
    fn count(&self, trials: &[Trial<'_>], tuning: Tuning) -> Result<(Vec<Outcomes>, Reached)> {
        let folder = files::scratch()?;
        let own = folder.path();
        let outcomes = {
            // A provider writes its counters when the executor ends it.
            let mut executor = Executor::counting(self.subjects, own);
            executor.judge(&executor.all_subjects(), trials, tuning)?
        };
        if outcomes.iter().flatten().flatten().all(|judged| !judged.is_complete) {
            return Ok((outcomes, Reached::new()));
        }
        let profile = Profile::of(own)?;
        for file in own.read_dir().at(own)? {
            let file = file.at(own)?;
            fs::rename(file.path(), self.counters.join(file.file_name())).at(self.counters)?;
        }
        let reached = profile.blocks().filter(|block| block.is_reached);
        let reached = reached.map(|block| (block.span.to_owned(), self.changed.touches(&block)));
        Ok((outcomes, reached.collect()))
    }
}
