//! The same syntax tree in HCL's JSON syntax.

use serde_json::{Value as Json, json};

use super::syntax::{Block, Expr, Section};

/// Meta-arguments that hold addresses, keywords or types. They are written without `${}`.
const STATIC: [&str; 14] = [
    "actions",
    "configuration_aliases",
    "depends_on",
    "events",
    "from",
    "ignore_changes",
    "iterator",
    "keys",
    "method",
    "provider",
    "providers",
    "replace_triggered_by",
    "to",
    "when",
];

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Template,
    /// A string is itself, as in a variable's default.
    Literal,
    Static,
}

pub(super) fn file<'a>(blocks: impl Iterator<Item = &'a Block>) -> String {
    let mut file = json!({});
    blocks.for_each(|block| add(&mut file, block, true));
    format!("{file:#}\n")
}

/// `has_meta` says whether the block's arguments are the language's, or may be, and not a schema's.
fn add(parent: &mut Json, block: &Block, has_meta: bool) {
    let mut body = json!({});
    let is_resource = ["resource", "data"].contains(&block.keyword.as_str());
    for section in &block.body {
        match section {
            Section::Block(inner) => {
                let is_meta = ["dynamic", "lifecycle", "provisioner"].contains(&&*inner.keyword);
                add(
                    &mut body,
                    inner,
                    is_meta || (has_meta && !is_resource && block.keyword != "dynamic"),
                );
            }
            Section::Arguments(group) => {
                for (name, expression) in group {
                    let reading = match (block.keyword.as_str(), name.as_str()) {
                        _ if !has_meta => Reading::Template,
                        ("variable", "default") => Reading::Literal,
                        ("variable" | "output", "type") | ("required_providers", _) => {
                            Reading::Static
                        }
                        (_, "depends_on" | "provider") => Reading::Static,
                        (_, name) if STATIC.contains(&name) && !is_resource => Reading::Static,
                        _ => Reading::Template,
                    };
                    body[name] = value(expression, reading);
                }
            }
        }
    }
    let labelled = block.labels.iter().rev().fold(body, |inner, label| json!({ label: inner }));
    match &mut parent[&block.keyword] {
        Json::Array(others) => others.push(labelled),
        none => *none = json!([labelled]),
    }
}

fn value(expression: &Expr, reading: Reading) -> Json {
    let text = |text: &str| match reading == Reading::Template && text.contains(['$', '%']) {
        true => format!("${{{}}}", Expr::Text(text.to_owned())),
        false => text.to_owned(),
    };
    match expression {
        Expr::Text(literal) => text(literal).into(),
        Expr::Tuple(items) => items.iter().map(|item| value(item, reading)).collect(),
        Expr::Object(entries) => {
            entries.iter().map(|(key, entry)| (text(key), value(entry, reading))).collect()
        }
        Expr::Pairs(pairs) => pairs.iter().map(|(key, entry)| (key, json!(entry))).collect(),
        other => {
            let hcl = other.to_string();
            let scalar = serde_json::from_str(&hcl).ok().filter(|_| matches!(other, Expr::Word(_)));
            scalar.unwrap_or_else(|| match reading {
                Reading::Static => hcl.into(),
                _ => format!("${{{hcl}}}").into(),
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::syntax::{text, word};
    use super::*;

    #[test]
    fn only_an_expression_is_interpolated() {
        let default = Block::new("variable", &["v"]).arguments([("default", text("${x}"))]);
        let resource = Block::new("resource", &["t", "a"]).arguments([
            ("to", word("var.v")),
            ("note", text("${x}")),
            ("size", word(2)),
            ("depends_on", Expr::Tuple(vec![word("t.b")])),
        ]);
        let written: Json = file([&default, &resource].into_iter()).parse().unwrap();
        assert_eq!(written["variable"][0]["v"]["default"], "${x}");
        assert_eq!(
            written["resource"][0]["t"]["a"],
            json!({"to": "${var.v}", "note": "${\"$${x}\"}", "size": 2, "depends_on": ["t.b"]})
        );
    }
}
