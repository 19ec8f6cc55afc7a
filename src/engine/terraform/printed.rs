//! Reads the plan that `show` prints for people.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::hcl::address;
use crate::engine::Batch;
use crate::plugin::Catalogue;
use crate::scenario::Value;
use crate::scenario::value::parse_number;
use crate::trace::{Action, PrintedChange, PrintedPlan, PrintedValue};

/// How many objects a plan imports, adds, changes and destroys.
pub(super) type Totals = [usize; 4];
const VERBS: [&str; 4] = ["import", "add", "change", "destroy"];

/// The words after an address, and the action that they announce.
const ANNOUNCEMENTS: [(&str, Action); 10] = [
    ("will be created", Action::Create),
    ("will be updated in-place", Action::Update),
    ("must be replaced", Action::Replace),
    ("will be replaced", Action::Replace),
    ("is tainted", Action::Replace),
    ("will be destroyed", Action::Delete),
    ("will no longer be managed", Action::Forget),
    ("will be removed from", Action::Forget),
    ("will be imported", Action::Import),
    ("has moved to ", Action::Same),
];

static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let words = ANNOUNCEMENTS.iter().map(|(words, _)| words).join("|");
    crate::regex(&format!(r"^ ? # ([^(].*?)( \(deposed object \w+\))? ({words})(.*)"))
});
static ENTRY: LazyLock<Regex> = LazyLock::new(|| crate::regex(r"^([-+~ ]) ([a-z_][\w-]*)( .*)"));
/// A value may follow the comment `# forces replacement`.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    crate::regex(
        r#""(?:[^"\\]|\\.)*"|\(known after apply\)|\(sensitive|<<-|# forces replacement|#.*|-?\d[\d.]*(?:e[-+]?\d+)?|[A-Za-z_][\w-]*"#,
    )
});

/// `totals` are those of the JSON plan.
pub(super) fn read(text: &str, totals: Totals, catalogue: &Catalogue, batch: &mut Batch<'_>) {
    let summary = text.lines().rfind(|line| line.starts_with("Plan: ")).unwrap_or("no summary");
    let says = |(verb, count): (&str, usize)| {
        summary.contains(&format!(" {count} to {verb}")) || (count == 0 && !summary.contains(verb))
    };
    let expected =
        VERBS.iter().zip(totals).map(|(verb, count)| format!("{count} to {verb}")).join(", ");
    let wrong_summary =
        (!VERBS.into_iter().zip(totals).all(says)).then(|| [expected, summary.to_owned()]);
    let mut plans =
        vec![PrintedPlan { wrong_summary, ..PrintedPlan::default() }; batch.members.len()];
    let (resources, outputs) = text.split_once("\nChanges to Outputs:\n").unwrap_or((text, ""));
    let lines = resources.lines().collect_vec();
    for (at, line) in lines.iter().enumerate() {
        let Some(heading) = HEADING.captures(line) else { continue };
        let action = ANNOUNCEMENTS.iter().find(|(words, _)| *words == &heading[3]);
        let action = action.map_or(Action::Same, |(_, action)| *action);
        let parsed = address::parse(&heading[if action == Action::Same { 4 } else { 1 }]);
        let Some(parsed) = parsed.filter(|parsed| !parsed.is_data) else { continue };
        let Some(served) = catalogue.get(parsed.type_name) else { continue };
        let body = lines[at + 1..]
            .iter()
            .copied()
            .take_while(|line| *line != "    }" && !HEADING.is_match(line));
        plans[served.member].changes.push(PrintedChange {
            name: parsed.ours(&served.tag),
            deposed: heading.get(2).is_some(),
            action,
            attributes: entries(body, 6).into_iter().collect(),
        });
    }
    for (name, value) in
        entries(outputs.lines().take_while(|line| !line.starts_with(char::is_alphabetic)), 2)
    {
        let owners = batch.members.iter().zip(&mut plans);
        for (own, plan) in
            owners.filter_map(|(member, plan)| Some((name.strip_prefix(&member.tag())?, plan)))
        {
            plan.outputs.insert(own.to_owned(), value.clone());
        }
    }
    for (member, plan) in batch.members.iter_mut().zip(plans) {
        member.said.printed_plan = Some(plan);
    }
}

/// The attributes, blocks or outputs whose sign stands in column `indent`. Blocks of one name are one.
fn entries<'t>(lines: impl Iterator<Item = &'t str>, indent: usize) -> Vec<(String, PrintedValue)> {
    let mut all: Vec<(String, PrintedValue)> = Vec::new();
    let mut current = None;
    for line in lines {
        let outdented =
            line.strip_prefix(&" ".repeat(indent)).and_then(|rest| ENTRY.captures(rest));
        let mut rest = line;
        if let Some(entry) = &outdented {
            let at = all.iter().position(|(name, _)| *name == entry[2]).unwrap_or(all.len());
            all.extend((at == all.len()).then(|| (entry[2].to_owned(), PrintedValue::default())));
            all[at].1.is_changed |= &entry[1] != " ";
            (current, rest) = (Some(at), &entry[3]);
        }
        current.into_iter().for_each(|at| note_scalars(rest, &mut all[at].1));
    }
    all
}

fn note_scalars(line: &str, printed: &mut PrintedValue) {
    for token in TOKEN.find_iter(line).map(|found| found.as_str()) {
        let scalar = match token {
            "(known after apply)" => Some(Value::Unknown),
            "true" | "false" => Some(Value::Bool(token == "true")),
            // Go has escapes that JSON lacks.
            _ if token.starts_with('"') => serde_json::from_str(token).ok().map(Value::String),
            "(sensitive" | "<<-" | "jsonencode" => None,
            _ if token.starts_with('#') && token.contains("sensitive") => None,
            _ if token.starts_with(|first: char| first.is_ascii_digit() || first == '-') => {
                parse_number(token).map(Value::Number)
            }
            _ => continue,
        };
        printed.is_incomplete |= scalar.is_none();
        printed.scalars.extend(scalar);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::observe;

    const TEXT: &str = r#"
  # sim_thing.a must be replaced
  # (moved from sim_thing.b)
-/+ resource "sim_thing" "a" {
        id   = "a@1"
      ~ tags = [ # forces replacement
          - "x # 1",
          + (known after apply),
            # (2 unchanged elements hidden)
        ]
      + note = (sensitive value)
    }

Plan: 1 to add, 0 to change, 1 to destroy.

Changes to Outputs:
  ~ o = -1.5 -> true
"#;

    #[test]
    fn each_attribute_has_its_sign_and_its_scalars() {
        let plan = |totals| {
            observe(|catalogue, batch| read(TEXT, totals, catalogue, batch)).printed_plan.unwrap()
        };
        let PrintedPlan { changes, outputs, wrong_summary } = plan([0, 1, 0, 1]);
        let shown = |value: &PrintedValue| {
            (value.is_changed, value.is_incomplete, value.scalars.iter().join(" "))
        };
        assert_eq!((changes.len(), changes[0].action, wrong_summary), (1, Action::Replace, None));
        assert_eq!(
            changes[0].attributes.values().chain(outputs.values()).map(shown).collect_vec(),
            [
                (false, false, r#""a@1""#.into()),
                (true, true, String::new()),
                (true, false, r#"(unknown) "x # 1""#.into()),
                (true, false, "true -1.5".into()),
            ]
        );
        assert!(plan([1, 1, 0, 1]).wrong_summary.is_some());
    }
}
