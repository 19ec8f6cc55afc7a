//! One report from those of several shards.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::json::Variant;
use super::json::{Entry, Pairs, Report};

/// Merges the reports in `parts`, each of which is paired with the name of its folder.
pub(crate) fn merge(parts: &[(String, Report)]) -> Report {
    let seeds = parts.iter().map(|(_, part)| part.seed).counts();
    let seed = parts
        .iter()
        .map(|(_, part)| part.seed)
        .rev()
        .max_by_key(|seed| seeds[seed])
        .unwrap_or_default();
    let date = parts.iter().map(|(_, part)| &part.date).filter(|date| !date.is_empty()).min();
    let mut whole = Report { seed, ..Report::begin() };
    date.into_iter().for_each(|date| whole.date.clone_from(date));
    let mut counted: Vec<&Report> = Vec::new();
    // Reports with fewer shards come first, so that an unsharded run is counted in place of any
    // shards that repeat it.
    for (name, part) in parts.iter().sorted_by_key(|(_, part)| part.shard.map(|shard| shard.of)) {
        let is_repeat = counted.iter().any(|other| overlap(part, other));
        let gaps = [
            (is_repeat, "repeats another, so its counts are left out".to_owned()),
            (part.seed != seed, format!("has seed {}, and not {seed}", part.seed)),
            (!part.complete && part.gaps.is_empty(), "was cut short".to_owned()),
        ];
        whole.gaps.extend(
            gaps.into_iter().filter(|(holds, _)| *holds).map(|(_, gap)| format!("{name} {gap}")),
        );
        whole.gaps.extend(part.gaps.clone());
        if !is_repeat {
            whole.add_counts(part);
            counted.push(part);
        }
        whole.add_findings(part, is_repeat);
        whole.sort_findings();
    }
    whole.gaps.extend(missing_shards(parts));
    whole.complete = whole.gaps.is_empty();
    whole.pairs = pairs(&parts.iter().map(|(_, part)| part).collect_vec(), &whole);
    whole.budget = parts.iter().map(|(_, part)| part.budget.as_str()).unique().join(" and ");
    whole
}

/// What a run was asked to do. Shards belong together if they agree on it.
fn job(report: &Report) -> String {
    format!(
        "{} on {}",
        report.budget,
        report.subjects.iter().map(|counts| &counts.subject).join("; ")
    )
}

/// Whether two runs may have checked the same scenarios: they have the same seed and job, and are
/// not different shards of one split.
fn overlap(one: &Report, other: &Report) -> bool {
    let are_disjoint =
        one.shard.zip(other.shard).is_some_and(|(a, b)| a.of == b.of && a.index != b.index);
    (one.seed, job(one)) == (other.seed, job(other)) && !are_disjoint
}

fn missing_shards(parts: &[(String, Report)]) -> Vec<String> {
    let sharded = parts
        .iter()
        .filter_map(|(_, part)| part.shard.map(|shard| ((job(part), shard.of), shard.index)));
    let jobs = sharded.into_group_map().into_iter().sorted().collect_vec();
    let missing = |((job, of), present): &((String, u64), Vec<u64>)| {
        let absent = (1..=(*of).min(10_000))
            .filter(|index| !present.contains(index))
            .map(|index| format!("{index}/{of}"))
            .join(", ");
        let which = if jobs.len() > 1 { format!(" of {job}") } else { String::new() };
        (!absent.is_empty()).then(|| format!("shard {absent}{which} is missing"))
    };
    jobs.iter().filter_map(missing).collect()
}

/// A pair of features is unmet if it is unmet in every report whose subjects support both.
fn pairs(parts: &[&Report], whole: &Report) -> Pairs {
    let lists = |part: &Report, a: &String, b: &String| {
        part.pairs.unmet.get(a).is_some_and(|others| others.contains(b))
    };
    let mut pairs = Pairs::default();
    for [a, b] in whole.features.keys().array_combinations() {
        let able = parts
            .iter()
            .filter(|part| part.features.contains_key(a) && part.features.contains_key(b))
            .collect_vec();
        pairs.possible += u64::from(!able.is_empty());
        if !able.is_empty() && able.iter().all(|part| lists(part, a, b) || lists(part, b, a)) {
            let (first, second) = if lists(able[0], a, b) { (a, b) } else { (b, a) };
            pairs.unmet.entry(first.clone()).or_default().push(second.clone());
        }
    }
    pairs
}

pub(super) fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

fn add_each(totals: &mut BTreeMap<String, u64>, more: &BTreeMap<String, u64>) {
    more.iter().for_each(|(name, count)| add(totals.entry(name.clone()).or_default(), *count));
}

impl Report {
    fn add_counts(&mut self, part: &Self) {
        self.seconds = self.seconds.max(part.seconds);
        self.digest = self.digest.with(part.digest);
        self.baseline = self.baseline.take().or(part.baseline.clone());
        part.comparison
            .iter()
            .for_each(|more| self.comparison.get_or_insert_default().absorb(more));
        self.usage.absorb(part.usage);
        // A report has only counts of statements, which cannot be added up, so take the highest.
        for (file, counts) in &part.code {
            let own = self.code.entry(file.clone()).or_insert(*counts);
            own.reached = own.reached.max(counts.reached);
        }
        for (file, lines) in &part.changed_lines {
            self.changed_lines.entry(file.clone()).or_default().absorb(lines);
        }
        add(&mut self.disagreements.decision, part.disagreements.decision);
        add(&mut self.disagreements.presentation, part.disagreements.presentation);
        self.flags.absorb(&part.flags);
        add(&mut self.sdk_violations, part.sdk_violations);
        self.job_seconds.searching += part.job_seconds.searching;
        self.job_seconds.investigating += part.job_seconds.investigating;
        add(&mut self.scenarios, part.scenarios);
        add(&mut self.steps, part.steps);
        add(&mut self.unconfirmed, part.unconfirmed);
        add(&mut self.unexamined, part.unexamined);
        self.violations.extend(part.violations.clone());
        add_each(&mut self.features, &part.features);
        add_each(&mut self.transitions, &part.transitions);
        for (kind, reach) in &part.resources {
            self.resources
                .entry(kind.clone())
                .and_modify(|own| own.absorb(reach))
                .or_insert_with(|| reach.clone());
        }
        for counts in &part.subjects {
            match self.subjects.iter_mut().find(|own| own.subject == counts.subject) {
                Some(own) => {
                    add(&mut own.scenarios, counts.scenarios);
                    add(&mut own.skipped, counts.skipped);
                    own.lacks.extend(counts.lacks.clone());
                    add_each(&mut own.violated, &counts.violated);
                }
                None => self.subjects.push(counts.clone()),
            }
        }
        for (name, counts) in &part.oracles {
            let own = self.oracles.entry(name.clone()).or_default();
            add(&mut own.checked, counts.checked);
            add(&mut own.violated, counts.violated);
            add_each(&mut own.exemptions, &counts.exemptions);
        }
    }

    fn add_findings(&mut self, part: &Self, is_repeat: bool) {
        for entry in &part.findings {
            match self.findings.iter_mut().find(|own| own.id == entry.id) {
                Some(own) => own.absorb(entry, is_repeat),
                None => self.findings.push(entry.clone()),
            }
        }
        for replayed in &part.regressions {
            match self
                .regressions
                .iter_mut()
                .find(|own| (&own.id, &own.subject) == (&replayed.id, &replayed.subject))
            {
                Some(own) => own.absorb(replayed),
                None => self.regressions.push(replayed.clone()),
            }
        }
    }
}

impl Entry {
    fn absorb(&mut self, other: &Self, is_repeat: bool) {
        if !is_repeat {
            add(&mut self.repeats, other.repeats.saturating_add(u64::from(!other.replayed)));
        }
        self.status = self.status.min(other.status);
        self.returned |= other.returned;
        self.fails_run |= other.fails_run;
        self.found_after_s = self.found_after_s.min(other.found_after_s);
        self.shows_on.extend(other.shows_on.clone());
        self.variants =
            self.variants.iter().chain(&other.variants).unique_by(|one| &one.id).cloned().collect();
        other
            .grid
            .iter()
            .for_each(|(subject, shows)| *self.grid.entry(subject.clone()).or_default() |= shows);
        self.also_violates =
            self.also_violates.iter().chain(&other.also_violates).unique().cloned().collect();
    }
}

impl Report {
    /// Lists the finding `id` as a variant of the finding `head`.
    pub(crate) fn group(&mut self, id: &str, head: &str) {
        let has_head = self.findings.iter().any(|entry| entry.id == head);
        let Some(mut entry) =
            self.findings.extract_if(.., |entry| has_head && entry.id == id).next()
        else {
            return;
        };
        entry.variants.push(Variant { id: entry.id.clone(), summary: entry.summary.clone() });
        self.findings
            .iter_mut()
            .filter(|own| own.id == head)
            .for_each(|own| own.absorb(&entry, false));
    }
}
