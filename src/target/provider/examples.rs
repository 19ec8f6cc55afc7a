//! Reads the literal values of the resources in a provider's example `.tf` files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hcl::Expression;
use hcl::template::Element;

use super::Settings;
use crate::error::{Error, Result};
use crate::files;
use crate::parsing::nfc;
use crate::scenario::Value;
use crate::scenario::value::parse_number;

/// Deeper nesting is rejected before parsing, since it could overflow the parser's stack.
const MAX_NESTING: usize = 40;

/// The example configs, by resource type. A file that does not parse is skipped with a warning.
pub(super) fn read(
    settings: &Settings,
    named: &[PathBuf],
    warn: fn(&str),
) -> Result<BTreeMap<String, Vec<Value>>> {
    let listed = settings
        .examples
        .iter()
        .flatten()
        .map(|path| settings.folder().join(files::expand_home(path)));
    let mut roots: Vec<PathBuf> = if named.is_empty() { listed.collect() } else { named.to_vec() };
    if let Some(missing) = roots.iter().find(|root| !root.exists()) {
        return Err(Error::Input(format!(
            "{}: there are no such examples; check the path",
            missing.display()
        )));
    }
    roots.extend(
        (roots.is_empty() && settings.examples.is_none())
            .then(|| settings.folder().join("examples")),
    );
    let files =
        roots.iter().flat_map(|root| walkdir::WalkDir::new(root).sort_by_file_name()).flatten();
    let mut configs = BTreeMap::<String, Vec<Value>>::new();
    // A file that is named itself is read whatever its extension.
    let is_example = |file: &walkdir::DirEntry| {
        !file.path().is_dir()
            && (file.depth() == 0 || file.path().extension() == Some("tf".as_ref()))
    };
    for file in files.filter(is_example) {
        match parse(file.path()) {
            Ok(body) => {
                for block in body.blocks().filter(|block| block.identifier() == "resource") {
                    let kind = block.labels().first().map(|label| label.as_str().to_owned());
                    configs
                        .entry(kind.unwrap_or_default())
                        .or_default()
                        .push(literal_body(block.body()));
                }
            }
            Err(error) => warn(&format!("Passing over an example: {error}")),
        }
    }
    Ok(configs)
}

fn parse(path: &Path) -> Result<hcl::Body> {
    let text = files::read_text(path)?;
    let refuse = |why: String| Error::Input(format!("{}{why}", path.display()));
    let depths = text.chars().scan(0_usize, |depth, letter| {
        *depth = (*depth + usize::from("([{".contains(letter)))
            .saturating_sub(usize::from(")]}".contains(letter)));
        Some(*depth)
    });
    if depths.max().unwrap_or(0) > MAX_NESTING {
        return Err(refuse(format!(" has brackets over {MAX_NESTING} deep")));
    }
    hcl::parse(&text.replace("\r\n", "\n")).map_err(|cause| match cause {
        hcl::Error::Parse(cause) => {
            refuse(format!(":{}: {}", cause.location().line(), cause.message()))
        }
        other => refuse(format!(": {other}")),
    })
}

fn literal_body(body: &hcl::Body) -> Value {
    let arguments =
        body.attributes().filter_map(|one| Some((one.key().to_owned(), literal(one.expr())?)));
    let mut blocks = BTreeMap::<String, Vec<Value>>::new();
    for block in body.blocks() {
        blocks.entry(block.identifier().to_owned()).or_default().push(literal_body(block.body()));
    }
    Value::map(arguments.chain(blocks.into_iter().map(|(name, all)| (name, Value::List(all)))))
}

fn literal(expression: &Expression) -> Option<Value> {
    Some(match expression {
        Expression::Bool(flag) => Value::Bool(*flag),
        Expression::Number(number) => Value::Number(parse_number(&number.to_string())?),
        Expression::String(text) => Value::String(nfc(text)),
        Expression::TemplateExpr(template) => {
            match hcl::Template::from_expr(template).ok()?.elements() {
                [Element::Literal(text)] => Value::String(nfc(text)),
                _ => return None,
            }
        }
        Expression::Array(items) => Value::List(items.iter().map(literal).collect::<Option<_>>()?),
        Expression::Object(entries) => {
            let entry = |(key, entry): (&hcl::ObjectKey, _)| match key {
                hcl::ObjectKey::Expression(key) => {
                    Some((literal(key)?.as_str()?.to_owned(), literal(entry)?))
                }
                bare => Some((bare.to_string(), literal(entry)?)),
            };
            Value::map(entries.iter().filter_map(entry))
        }
        _ => return None,
    })
}
