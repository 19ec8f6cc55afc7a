//! Reads the resources in a provider's examples: `.tf` files, fenced HCL in its docs, and the configs
//! in its acceptance tests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hcl::Expression;
use hcl::expr::TraversalOperator;
use hcl::template::Element;
use itertools::Itertools;

use super::RealProvider;
use super::declaration::coerce;
use super::links::VARIANT;
use crate::error::{Error, Result};
use crate::files;
use crate::parsing::nfc;
use crate::scenario::value::parse_number;
use crate::scenario::{Reference, Type, Value};

/// More examples of one type only repeat each other, and each takes calls to check.
const MAX_EXAMPLES: usize = 24;
/// Stands for a formatting verb, such as `%[1]q`, in the config of a test.
const VERB: &str = "formatting_verb";
/// Deeper nesting is rejected before parsing, since it could overflow the parser's stack.
const MAX_NESTING: usize = 40;

/// The example configs, by resource type. A reference in one names its resource as `TYPE.VARIANT`,
/// where the variant is that resource's `type`, or empty.
#[derive(Default)]
pub(super) struct Examples(BTreeMap<String, Vec<Value>>);

/// What an example's attribute refers to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Referent {
    pub kind: String,
    pub attribute: String,
    pub variant: Option<String>,
}

impl Examples {
    /// Only files that have one of the `wanted` types are parsed. A `.tf` file that does not parse is
    /// skipped with a warning.
    pub(super) fn read(
        provider: &RealProvider,
        named: &[PathBuf],
        wanted: &[String],
        warn: fn(&str),
    ) -> Result<Self> {
        let settings = &provider.settings;
        let listed = settings
            .examples
            .iter()
            .flatten()
            .map(|path| settings.folder().join(files::expand_home(path)));
        let mut roots: Vec<PathBuf> =
            if named.is_empty() { listed.collect() } else { named.to_vec() };
        if let Some(missing) = roots.iter().find(|root| !root.exists()) {
            return Err(Error::Input(format!(
                "{}: there are no such examples; check the path",
                missing.display()
            )));
        }
        if roots.is_empty() && settings.examples.is_none() {
            let usual = ["examples", "docs", "website", "internal", &provider.spec().name()]
                .map(|name| settings.folder().join(name));
            roots.extend(usual.into_iter().filter(|folder| folder.is_dir()));
        }
        let files =
            roots.iter().flat_map(|root| walkdir::WalkDir::new(root).sort_by_file_name()).flatten();
        let fence = crate::regex(r"(?ms)^\s*```(?:hcl|terraform|tf)\s*$(.*?)^\s*```");
        let (lone_verb, verb) =
            (crate::regex(r"(?m)^\s*%(\[\d+\])?s\s*$"), crate::regex(r"%(\[\d+\])?[sqdtvf]"));
        let has_wanted = crate::regex(&format!(
            r#"resource\s+"({})""#,
            wanted.iter().map(|kind| regex::escape(kind)).join("|")
        ));
        let mut examples = Self::default();
        for file in files.filter(|file| !file.path().is_dir()) {
            let (path, name) = (file.path(), file.file_name().to_string_lossy());
            let is_test = name.ends_with("_test.go");
            if is_test || name.ends_with(".md") || name.ends_with(".markdown") {
                let text = files::read_text(path).unwrap_or_default();
                let pieces = match is_test {
                    true => text.split('`').skip(1).step_by(2).collect_vec(),
                    false => fence
                        .captures_iter(&text)
                        .filter_map(|found| Some(found.get(1)?.as_str()))
                        .collect(),
                };
                // Docs and tests are full of fragments, so one that does not parse is no news.
                for piece in pieces.into_iter().filter(|piece| has_wanted.is_match(piece)) {
                    let piece = lone_verb.replace_all(piece, "");
                    parse(path, &verb.replace_all(&piece, VERB))
                        .into_iter()
                        .for_each(|body| examples.add(&body));
                }
            } else if file.depth() == 0 || name.ends_with(".tf") {
                // A file that is named itself is read whatever its extension.
                match files::read_text(path).and_then(|text| parse(path, &text)) {
                    Ok(body) => examples.add(&body),
                    Err(error) => warn(&format!("Passing over an example: {error}")),
                }
            }
        }
        Ok(examples)
    }

    fn add(&mut self, body: &hcl::Body) {
        let resources = body.blocks().filter(|block| block.identifier() == "resource");
        let resources = resources.filter_map(|block| {
            let [kind, name] = block.labels() else { return None };
            Some((
                format!("{}.{}", kind.as_str(), name.as_str()),
                kind.as_str(),
                literal_body(block.body()),
            ))
        });
        let resources = resources.collect_vec();
        for (_, kind, values) in &resources {
            let values = values.replace(&mut |part| {
                let Value::Reference(to) = part else { return None };
                let other = resources.iter().find(|(address, ..)| *address == to.resource);
                let variant = other
                    .and_then(|(.., values)| values.field(VARIANT).as_str())
                    .unwrap_or_default();
                let resource = format!("{}.{variant}", to.resource.split('.').next()?);
                Some(Value::Reference(Reference { resource, ..to.clone() }))
            });
            let known = self.0.entry((*kind).to_owned()).or_default();
            if !known.contains(&values) {
                known.push(values);
            }
        }
    }

    /// The examples of a type, with those first that set an attribute that no earlier one does.
    pub(super) fn of(&self, kind: &str, block: &Type) -> Vec<Value> {
        let mut seen = std::collections::BTreeSet::new();
        let (novel, rest): (Vec<_>, Vec<_>) =
            self.0.get(kind).into_iter().flatten().partition(|example| {
                example.entries().filter(|(name, _)| seen.insert(name.to_string())).count() > 0
            });
        novel
            .into_iter()
            .chain(rest)
            .take(MAX_EXAMPLES)
            .map(|example| coerce(block, example))
            .collect()
    }

    /// What most examples of a type refer to in an attribute.
    pub(super) fn reference(&self, kind: &str, at: &str) -> Option<Referent> {
        let values = at.split('.').fold(self.0.get(kind)?.iter().collect_vec(), |all, name| {
            let blocks = all.into_iter().flat_map(|one| one.items().iter().chain([one]));
            blocks.map(|block| block.field(name)).collect()
        });
        let referents = values.into_iter().flat_map(Value::references).filter_map(|to| {
            let (kind, variant) = to.resource.split_once('.')?;
            let variant = Some(variant.to_owned()).filter(|variant| !variant.is_empty());
            Some(Referent { kind: kind.to_owned(), attribute: to.attribute.clone(), variant })
        });
        referents
            .counts()
            .into_iter()
            .map(|(referent, count)| (count, referent))
            .max()
            .map(|(_, referent)| referent)
    }
}

fn parse(path: &Path, text: &str) -> Result<hcl::Body> {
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
        Expression::String(text) if !text.contains(VERB) => Value::String(nfc(text)),
        Expression::Traversal(traversal) => match (&traversal.expr, &traversal.operators[..]) {
            (
                Expression::Variable(kind),
                [TraversalOperator::GetAttr(name), TraversalOperator::GetAttr(attribute)],
            ) if kind.contains('_') => Value::Reference(Reference {
                resource: format!("{}.{name}", kind.as_str()),
                attribute: attribute.to_string(),
                ..Reference::default()
            }),
            _ => return None,
        },
        Expression::FuncCall(call) if call.name.name.as_str() == "jsonencode" => {
            let document =
                literal(call.args.first()?).filter(|it| it.references().next().is_none())?;
            Value::String(serde_json::Value::from(document).to_string())
        }
        Expression::TemplateExpr(template) => {
            match hcl::Template::from_expr(template).ok()?.elements() {
                [Element::Literal(text)] if !text.contains(VERB) => Value::String(nfc(text)),
                [Element::Interpolation(only)] => literal(&only.expr)?,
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
