//! Reads the symptom of a regression in any format: format 1 stores a sentence, and later ones a
//! code.

use serde::{Deserialize, Deserializer};

use crate::oracle::SymptomCode;

/// Each line has a code, then its wording in format 1, with `{}` for each parameter. The first line
/// that fits counts. The file is frozen: a new symptom or a new wording does not go in it.
const WORDINGS: &str = include_str!("format1-symptoms.txt");

/// The prefixes of crashes, as in `error: Cycle`. Any other text before `: ` is a location, such as
/// `random_id.prefix`.
const FAILURES: [&str; 5] = ["error", "refusal", "panic", "hang", "garbage"];

pub(super) fn symptom<'de, D: Deserializer<'de>>(from: D) -> Result<SymptomCode, D::Error> {
    match serde_json::Value::deserialize(from)? {
        serde_json::Value::String(words) => Ok(from_wording(&words)),
        code => SymptomCode::deserialize(code).map_err(serde::de::Error::custom),
    }
}

/// A wording that fits no line, such as `*`, becomes a code as it is.
fn from_wording(words: &str) -> SymptomCode {
    let located = words.split_once(": ").filter(|(start, _)| !FAILURES.contains(start));
    let (at, words) = located.map_or((None, words), |(at, rest)| (Some(at.to_owned()), rest));
    let mut lines = WORDINGS.lines().filter_map(|line| line.split_once(' '));
    let known = lines.find_map(|(code, wording)| Some((code, parameters(wording, words)?)));
    let (code, parameters) = known.unwrap_or((words, Vec::new()));
    SymptomCode { at, ..SymptomCode::new(code, &parameters) }
}

fn parameters<'a>(wording: &str, words: &'a str) -> Option<Vec<&'a str>> {
    let mut literals = wording.split("{}");
    let (mut rest, mut found) = (words.strip_prefix(literals.next()?)?, Vec::new());
    for literal in literals {
        let (parameter, after) =
            if literal.is_empty() { (rest, "") } else { rest.split_once(literal)? };
        found.push(parameter);
        rest = after;
    }
    rest.is_empty().then_some(found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oracle::Symptom;

    #[test]
    fn every_wording_of_format_1_leads_to_the_code_that_its_oracle_gives_today() {
        for (code, wording) in WORDINGS.lines().map(|line| line.split_once(' ').unwrap()) {
            let given = &["error", "an update", "null"][..wording.matches("{}").count()];
            let words =
                given.iter().fold(wording.to_owned(), |words, one| words.replacen("{}", one, 1));
            let today = code.parse::<Symptom>().unwrap().of(given).0;
            assert_eq!(from_wording(&words), today);
            let at = Some("random_id.prefix".to_owned());
            assert_eq!(
                from_wording(&format!("random_id.prefix: {words}")),
                SymptomCode { at, ..today }
            );
        }
    }

    #[test]
    fn wordings_that_differ_stay_apart() {
        let [cycle, index] = ["error: Cycle", "error: Invalid index"].map(from_wording);
        assert_eq!(cycle.to_string(), "failure error cycle");
        assert_eq!(index.to_string(), "failure error invalid-index");
        assert_eq!(from_wording("written by hand").code, "written by hand");
    }
}
