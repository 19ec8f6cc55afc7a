//! A corpus on disk: one line of JSON for each scenario, so that a damaged line costs no other.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Corpus;
use crate::error::{Context, Error, Result};
use crate::scenario::Scenario;
use crate::{files, parsing};

pub(crate) const CORPUS_FILE: &str = "corpus.jsonl";
const FORMAT: u32 = 1;
const MAX_BYTES: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
struct Line<S> {
    format: u32,
    /// Those that it is the smallest scenario for.
    behaviours: BTreeSet<String>,
    scenario: S,
}

impl Corpus {
    /// Adds the corpus in `folder`, if there is one. Returns a warning for each line that is skipped.
    pub(crate) fn add_stored(&mut self, folder: &Path) -> Result<Vec<String>> {
        let path = folder.join(CORPUS_FILE);
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
            Err(cause) => {
                let place = path.display();
                return Err(Error::Input(format!("{place}: {cause}; give --corpus a folder")));
            }
        };
        let (text, mut warnings) = (encoding_rs::UTF_8.decode(&bytes).0, Vec::new());
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            let origin = format!("{}:{number}", path.display());
            let json: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
            // Skipping a newer release's lines would lose them when the corpus is saved.
            if let Some(format) = json["format"].as_u64().filter(|format| *format > 0) {
                parsing::check_format(&origin, Some(format), FORMAT)?;
            }
            match read(json) {
                Some(Line { scenario, behaviours, .. }) => self.offer(&scenario, behaviours),
                None => warnings.push(format!("{origin}: this entry is damaged, and is dropped")),
            }
        }
        Ok(warnings)
    }

    /// Joins the corpus in `folder` as it is by now, replaces it, and returns the text.
    pub(crate) fn save(&mut self, folder: &Path) -> Result<String> {
        self.add_stored(folder)?;
        let text = self.to_text(MAX_BYTES).at(folder)?;
        files::write(&folder.join(CORPUS_FILE), &text).map(|()| text)
    }

    /// What does not fit is left out, the longest lines first.
    fn to_text(&self, max_bytes: usize) -> serde_json::Result<String> {
        let held =
            self.smallest.iter().map(|(behaviour, entry)| (&entry.compact, behaviour.clone()));
        let lines = held.into_grouping_map().collect().into_iter().map(|(compact, behaviours)| {
            serde_json::to_string(&Line {
                format: FORMAT,
                behaviours,
                scenario: compact.scenario(),
            })
        });
        let mut lines: Vec<String> = lines.try_collect()?;
        lines.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        let mut text = String::new();
        for line in lines {
            if text.len() + line.len() < max_bytes {
                text.extend([&line, "\n"]);
            }
        }
        Ok(text)
    }
}

fn read(json: serde_json::Value) -> Option<Line<Scenario>> {
    let Line { format, behaviours, scenario } =
        serde_json::from_value::<Line<serde_json::Value>>(json).ok()?;
    let scenario = Scenario::parse("", &scenario.to_string()).ok()?;
    scenario.provider().is_none().then_some(Line { format, behaviours, scenario })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// For each entry, the number of steps of its scenario, and its behaviours.
    fn corpus(entries: &[(usize, &[&str])]) -> Corpus {
        let mut corpus = Corpus::default();
        for (steps, behaviours) in entries {
            let steps = vec![json!({"resources": [{"name": "a", "type": "thing"}]}); *steps];
            let whole = json!({"format": 1, "schemas": {"thing": {}}, "steps": steps});
            let scenario = Scenario::parse("", &whole.to_string()).unwrap();
            corpus.offer(&scenario, behaviours.iter().map(ToString::to_string).collect());
        }
        corpus
    }

    #[test]
    fn saving_joins_the_stored_corpus_and_keeps_the_smallest_scenario_of_each_behaviour() {
        let folder = tempfile::tempdir().unwrap();
        corpus(&[(3, &["x"]), (2, &["y"])]).save(folder.path()).unwrap();
        let joined = corpus(&[(1, &["x"]), (4, &["y", "z"])]).save(folder.path()).unwrap();
        let expected = corpus(&[(1, &["x"]), (2, &["y"]), (4, &["z"])]);
        assert_eq!(joined, expected.to_text(MAX_BYTES).unwrap());
        assert_eq!(joined.lines().count(), 3);
    }

    #[test]
    fn the_largest_scenarios_give_way_to_the_size_limit() {
        let small = corpus(&[(1, &["y"])]).to_text(MAX_BYTES).unwrap();
        assert_eq!(corpus(&[(2, &["x"]), (1, &["y"])]).to_text(2 * small.len()).unwrap(), small);
    }
}
