//! `[provider]` in `samestate.toml`: how to configure a real provider, and hints about its
//! resources.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer};

use crate::engine::ProviderSpec;
use crate::error::{Error, Result};
use crate::parsing::nfc;
use crate::scenario::origin::{Piece, names_in, pieces};
use crate::scenario::{Reference, Value, is_identifier};

const ENV: &str = "env.";
/// The name of the table whose hints are for every type.
const ALL_TYPES: &str = "*";

#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// The file that they are in.
    #[serde(skip)]
    pub file: PathBuf,
    pub source: Option<ProviderSpec>,
    /// The variables of the user's that the provider and `observe` get to see.
    pub env: BTreeSet<String>,
    pub config: BTreeMap<String, Written>,
    pub examples: Option<Vec<PathBuf>>,
    #[serde(deserialize_with = "prefix")]
    pub prefix: Option<String>,
    pub max_objects: Option<NonZeroUsize>,
    /// How many calls the provider may have under way. By default there is no limit.
    pub parallelism: Option<std::num::NonZeroU8>,
    pub resources: BTreeMap<String, Hints>,
}

/// Attributes go by their names, with a dot after each block's.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Hints {
    pub needs: BTreeMap<String, Need>,
    pub pin: BTreeMap<String, Written>,
    pub list: BTreeMap<String, Vec<Written>>,
    pub bound: BTreeMap<String, [i64; 2]>,
    pub exclude: BTreeSet<String>,
    pub volatile: BTreeSet<String>,
    pub invisible_to_import: BTreeSet<String>,
    pub import_id: Option<String>,
    pub observe: Option<String>,
    pub edit: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Need {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub values: BTreeMap<String, Written>,
}

/// A value in TOML. A text that is all `${name.attribute}` refers to a resource that is needed;
/// `${env.NAME}` stays as it is until the value is sent.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(from = "toml::Value")]
#[cfg_attr(test, schemars(!from, with = "serde_json::Value"))]
pub(crate) struct Written(pub Value);

impl From<toml::Value> for Written {
    fn from(written: toml::Value) -> Self {
        let inner = |value| Self::from(value).0;
        Self(match written {
            toml::Value::String(text) => {
                reference(&text).unwrap_or_else(|| Value::String(nfc(&text)))
            }
            toml::Value::Integer(number) => number.into(),
            toml::Value::Float(number) => Value::from_plain(&number.into()),
            toml::Value::Boolean(flag) => Value::Bool(flag),
            toml::Value::Datetime(time) => Value::String(time.to_string()),
            toml::Value::Array(items) => Value::List(items.into_iter().map(inner).collect()),
            toml::Value::Table(table) => {
                Value::map(table.into_iter().map(|(k, v)| (nfc(&k), inner(v))))
            }
        })
    }
}

fn reference(text: &str) -> Option<Value> {
    let [Piece::Name(name)] = pieces(text)[..] else { return None };
    let (resource, attribute) = name.split_once('.').filter(|_| !name.starts_with(ENV))?;
    let (resource, attribute) = (resource.to_owned(), attribute.to_owned());
    Some(Value::Reference(Reference { resource, attribute, ..Reference::default() }))
}

pub(super) fn table(entries: &BTreeMap<String, Written>) -> Value {
    Value::map(entries.iter().map(|(name, written)| (name, written.0.clone())))
}

/// The `NAME` of each `${env.NAME}` in a value.
fn variables(value: &Value) -> impl Iterator<Item = &str> {
    let texts = value.parts().into_iter().filter_map(Value::as_str);
    texts.flat_map(names_in).filter_map(|name| name.strip_prefix(ENV))
}

pub(super) fn placeholder(variable: &str) -> String {
    format!("${{{ENV}{variable}}}")
}

fn prefix<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(from)?;
    match is_identifier(&text.replace('-', "_")) && text.len() <= 32 {
        true => Ok(Some(text)),
        false => {
            Err(serde::de::Error::custom("write a letter, then up to 31 letters, digits, _ or -"))
        }
    }
}

impl Settings {
    /// The folder of the settings file. Relative paths start there, and `observe` runs there.
    pub(super) fn folder(&self) -> PathBuf {
        let parent = self.file.parent().filter(|parent| !parent.as_os_str().is_empty());
        parent.map_or_else(|| ".".into(), PathBuf::from)
    }

    /// The prefix of an error about a table, such as `samestate.toml: [provider.config]`.
    pub(super) fn place(&self, table: &str) -> String {
        let file = Some(self.file.as_path()).filter(|file| !file.as_os_str().is_empty());
        format!("{}: [provider{table}]", file.unwrap_or("samestate.toml".as_ref()).display())
    }

    /// The types that have a `[provider.resources.TYPE]` table, and the types in their `needs`.
    pub(super) fn named_types(&self) -> impl Iterator<Item = &String> {
        let needs = self.resources.values().flat_map(|hints| hints.needs.values());
        self.hinted_types().chain(needs.map(|need| &need.kind))
    }

    pub(super) fn hinted_types(&self) -> impl Iterator<Item = &String> {
        self.resources.keys().filter(|kind| *kind != ALL_TYPES)
    }

    /// A type's own hints, and those for all types that concern an attribute that it `has`.
    pub(crate) fn hints(&self, kind: &str, has: impl Fn(&str) -> bool) -> Hints {
        let mut own = self.resources.get(kind).cloned().unwrap_or_default();
        let Some(all) = self.resources.get(ALL_TYPES).cloned() else { return own };
        let given =
            own.pin.keys().chain(own.list.keys()).chain(own.bound.keys()).chain(&own.exclude);
        let given: BTreeSet<String> = given.cloned().collect();
        let applies = |at: &String| has(at) && !given.contains(at);
        own.pin.extend(all.pin.into_iter().filter(|(at, _)| applies(at)));
        own.list.extend(all.list.into_iter().filter(|(at, _)| applies(at)));
        own.bound.extend(all.bound.into_iter().filter(|(at, _)| applies(at)));
        own.exclude.extend(all.exclude.into_iter().filter(applies));
        own.volatile.extend(all.volatile.into_iter().filter(|at| has(at)));
        own.invisible_to_import.extend(all.invisible_to_import.into_iter().filter(|at| has(at)));
        own
    }

    /// Refuses a hint for all types that can only suit one.
    pub(super) fn check(&self) -> Result<()> {
        let is_specific = |all: &Hints| {
            !all.needs.is_empty()
                || [&all.import_id, &all.observe, &all.edit].iter().any(|one| one.is_some())
        };
        match self.resources.get(ALL_TYPES).is_some_and(is_specific) {
            true => Err(Error::Input(format!(
                "{}: `needs`, `import_id`, `observe` and `edit` suit one type only; move them to its table",
                self.place(".resources.\"*\"")
            ))),
            false => Ok(()),
        }
    }

    /// Whether the provider's config and variables give an address on loopback, and no other URL.
    pub(super) fn names_only_loopback(&self, variables: &BTreeMap<String, String>) -> bool {
        let config = table(&self.config);
        let texts = config.parts().into_iter().filter_map(Value::as_str);
        let loopback = crate::regex(r"^(\w+://)?(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/|$)");
        let (near, far): (Vec<&str>, Vec<&str>) = texts
            .chain(variables.values().map(String::as_str))
            .partition(|text| loopback.is_match(text));
        !near.is_empty() && !far.iter().any(|text| text.contains("://"))
    }

    /// The value of each `${env.NAME}` in the settings, from `given` or else from our environment.
    pub(super) fn variables(
        &self,
        given: &BTreeMap<String, String>,
        are_needed: bool,
    ) -> Result<BTreeMap<String, String>> {
        let (config, mut values) = (table(&self.config), BTreeMap::new());
        for name in self.hinted_values().chain([&config]).flat_map(variables) {
            match given.get(name).cloned().or_else(|| std::env::var(name).ok()) {
                Some(value) => drop(values.insert(name.to_owned(), value)),
                None if are_needed => {
                    let place = self.place("");
                    return Err(Error::Input(format!(
                        "{place}: it uses the variable {name}; set that"
                    )));
                }
                None => {}
            }
        }
        Ok(values)
    }

    /// Every value in the `pin`, `list` and `needs` hints.
    fn hinted_values(&self) -> impl Iterator<Item = &Value> {
        self.resources.values().flat_map(|hints| {
            let needed = hints.needs.values().flat_map(|need| need.values.values());
            hints.pin.values().chain(hints.list.values().flatten()).chain(needed).map(|one| &one.0)
        })
    }
}
