//! The candidate values for each attribute of one resource type, and which the provider accepts.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use serde::{Deserialize, Serialize};

use super::blame::Choice;
use super::clash::Clash;
use super::goal::Goal;
use super::{Judge, Need, Remarks, guess};
use crate::scenario::origin::STEM;
use crate::scenario::{Attribute, Fields, ID, Mode, Path, Schema, Type, Value};

const MAX_CHOICES: usize = 64;
const MAX_KEYWORD_WORDS: usize = 8;

/// The server assigns `id`, `arn` and `etag`, `timeouts` only says how long to wait, and `tags_all` is the
/// provider's own sum of tags.
const NEVER_WRITTEN: [&str; 5] = [ID, "arn", "etag", "timeouts", "tags_all"];

/// What the provider's answers have taught about one type.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Learnt {
    /// The candidates for each attribute. For a collection, they are candidates for its elements.
    pub(super) choices: BTreeMap<String, Vec<Choice>>,
    /// Configs that were created, the smallest first.
    pub proven: Vec<Value>,
}

/// The candidate values of one resource type. Attributes are keyed by dotted name: `rule.size`.
#[derive(Debug, Clone, Default)]
pub(crate) struct ValuePool {
    pub kind: String,
    pub schema: Schema,
    pub remarks: BTreeMap<String, Remarks>,
    /// The resources that a config may refer to, each after those that it refers to itself.
    pub needs: Vec<Need>,
    pub pins: BTreeMap<String, Value>,
    pub excluded: BTreeSet<String>,
    /// The optional attributes that mark an object as ours, and so are always set.
    pub always_set: BTreeSet<String>,
    pub learnt: Learnt,
    /// The attributes that an applied config has set.
    pub exercised: BTreeSet<String>,
    /// How often each goal has been given to a scenario.
    pub(super) attempts: BTreeMap<Goal, usize>,
    /// The pairs of attributes that validation does not allow together.
    pub(super) rivals: BTreeSet<(String, String)>,
    /// The pairs of values that the API has refused together.
    pub(super) clashes: BTreeSet<Clash>,
    /// Each attribute that the API has refused, with another that its error seems to ask for.
    pub(super) enablers: BTreeSet<(String, String)>,
    /// Whole configs to start from.
    pub(super) examples: Vec<Value>,
    /// The attributes that probably refer to another object. `None` for a local provider, which
    /// cannot reach the user's objects.
    pub(super) references: Option<BTreeSet<String>>,
    /// The attributes whose candidates come from the user's hints.
    pub(super) fixed: BTreeSet<String>,
    /// The latest validation error about each attribute whose candidates come from the
    /// user's hints.
    pub bad_hints: BTreeMap<String, String>,
    /// For each kind of error that made a config be discarded, its count and its latest text.
    pub(super) refusals: BTreeMap<String, (usize, String)>,
    /// Whether a trial create has crashed the provider.
    pub has_crashed: bool,
    /// The latest error about an import.
    pub import_refusal: Option<String>,
}

pub(super) fn scalar_of(kind: &Type) -> &Type {
    kind.element().map_or(kind, scalar_of)
}

pub(super) fn below(at: &str, name: &str) -> String {
    if at.is_empty() { name.to_owned() } else { format!("{at}.{name}") }
}

/// The attributes other than `own` that an error names. A bare word could be plain English, so it
/// counts only with an underscore, after punctuation such as a quote, or after "with".
pub(super) fn mentioned<'a>(text: &str, fields: &'a Fields, own: Option<&str>) -> Vec<&'a String> {
    let is_named = |name: &&String| {
        let marked = ["`", "\"", "'", "[", ",", "."]
            .iter()
            .any(|mark| text.contains(&format!("{mark}{name}")));
        (name.contains('_') || marked || text.contains(&format!("with {name}")))
            && guess::words(text).contains(name.as_str())
    };
    fields.keys().filter(|name| Some(name.as_str()) != own).filter(is_named).collect()
}

impl ValuePool {
    pub(crate) fn new(kind: &str, schema: Schema, remarks: BTreeMap<String, Remarks>) -> Self {
        let mut pool =
            Self { kind: kind.to_owned(), schema: schema.clone(), remarks, ..Self::default() };
        pool.excluded = NEVER_WRITTEN.map(str::to_owned).into();
        for (names, attribute) in schema.all_attributes() {
            let (at, name) = (names.join("."), &names[names.len() - 1]);
            let remarks = pool.remarks.get(&at).cloned().unwrap_or_default();
            let is_inner_dynamic = (names.len() > 1 || attribute.kind != Type::Dynamic)
                && *scalar_of(&attribute.kind) == Type::Dynamic;
            let has_labels = matches!(attribute.kind, Type::Map(_)) && attribute.kind.is_block();
            if is_inner_dynamic || guess::is_guard_setting(name, &attribute.kind) || has_labels {
                pool.excluded.insert(at);
            } else if attribute.kind.inner_fields().is_none() {
                let guesses = guess::values(kind, name, &remarks, scalar_of(&attribute.kind));
                // No plan sees a change of a write-only value, so it has only one.
                let most = if remarks.is_write_only { 1 } else { MAX_CHOICES };
                for (weight, value) in guesses.into_iter().take(most) {
                    pool.offer(&at, weight, value);
                }
            }
        }
        pool.excluded
            .retain(|at| schema.attributes.get(at).is_none_or(|own| own.mode != Mode::Required));
        pool
    }

    pub(crate) fn attribute(&self, at: &str) -> Option<&Attribute> {
        let (first, mut rest) =
            at.split_once('.').map_or((at, None), |(first, rest)| (first, Some(rest.split('.'))));
        let mut names = rest.iter_mut().flatten();
        names.try_fold(self.schema.attributes.get(first)?, |outer, name| {
            outer.kind.inner_fields()?.get(name)
        })
    }

    pub(super) fn is_identity(&self, at: &str) -> bool {
        let remarks = self.remarks.get(at).cloned().unwrap_or_default();
        guess::is_identity(&self.kind, at.rsplit('.').next().unwrap_or(at), &remarks)
    }

    pub(super) fn is_write_only(&self, at: &str) -> bool {
        self.remarks.get(at).is_some_and(|remarks| remarks.is_write_only)
    }

    pub(crate) fn is_hinted(&self, at: &str) -> bool {
        self.fixed.contains(at) || self.pins.contains_key(at)
    }

    /// Adds a candidate, unless the user has chosen the attribute's values.
    pub(crate) fn offer(&mut self, at: &str, weight: usize, value: Value) {
        let is_sibling = value
            .as_str()
            .is_some_and(|text| text.contains('_') && self.schema.attributes.contains_key(text));
        let is_barred = is_sibling || self.is_hinted(at) || guess::opens_to_public(at, &value);
        let choices = self.learnt.choices.entry(at.to_owned()).or_default();
        if !is_barred
            && choices.len() < MAX_CHOICES
            && choices.iter().all(|known| known.value != value)
        {
            choices.push(Choice::new(value, weight));
        }
    }

    /// Makes `value` the only candidate of an attribute that is always set.
    pub(crate) fn insist_on(&mut self, at: &str, value: Value) {
        self.confine(at, [value]);
        self.always_set.insert(at.to_owned());
    }

    /// Takes over what an earlier run has learnt.
    pub(crate) fn recall(&mut self, mut learnt: Learnt) {
        for (at, own) in &mut self.learnt.choices {
            let known = learnt.choices.remove(at).unwrap_or_default();
            let known = known.into_iter().filter(|one| !one.value.is_derived()).collect_vec();
            own.retain(|one| known.iter().all(|other| other.value != one.value));
            own.extend(known);
        }
        self.learnt.proven = learnt.proven;
    }

    /// Replaces the candidates with `values`, which are never dropped.
    pub(crate) fn confine(&mut self, at: &str, values: impl IntoIterator<Item = Value>) {
        let choices = values.into_iter().map(Choice::vouched).collect();
        self.learnt.choices.insert(at.to_owned(), choices);
    }

    /// Makes the values of a user's hint the only candidates.
    pub(crate) fn fix(&mut self, at: &str, values: impl IntoIterator<Item = Value>) {
        self.confine(at, values);
        self.fixed.insert(at.to_owned());
        self.excluded.remove(at);
    }

    /// Whether an attribute may take values found in examples and error messages.
    pub(super) fn is_open(&self, at: &str) -> bool {
        let is_plain = |own: &Attribute| !own.sensitive && own.kind != Type::Bool;
        let is_closed =
            self.is_hinted(at) || self.excluded.contains(at) || self.always_set.contains(at);
        !is_closed
            && !self.is_identity(at)
            && !guess::waits(&self.kind, at)
            && self.attribute(at).is_some_and(is_plain)
    }

    /// Drops the candidates for `references` that could name one of the user's real objects.
    pub(crate) fn drop_users_objects(&mut self, references: impl IntoIterator<Item = String>) {
        let references: BTreeSet<String> = references.into_iter().collect();
        for (_, choices) in
            self.learnt.choices.iter_mut().filter(|(at, _)| references.contains(*at))
        {
            choices.retain(|choice| match &choice.value {
                Value::String(text) => text.contains(STEM) || guess::is_placeholder(text),
                other => !matches!(other, Value::Number(_)),
            });
        }
        self.references = Some(references);
    }

    /// Whether a literal of `example` could be the name or id of an object that we did not create.
    fn may_name_an_object(&self, example: &Value, path: &Path, judge: Judge<'_>) -> bool {
        let (Some(references), Some(literal)) = (&self.references, example.get(path)) else {
            return false;
        };
        let at = names(&self.schema.block(), path);
        let is_reference = references.contains(&at);
        let text = match literal {
            Value::String(text) if !text.is_empty() => text,
            other => return is_reference && matches!(other, Value::Number(_)),
        };
        let misspelt = guess::misspellings(text);
        let description = self.remarks.get(&at).map_or("", |remarks| &remarks.description);
        // Text without a word, such as a date, a duration or a CIDR range, is not a name.
        let letters = [true].into_iter().chain(text.chars().map(char::is_alphabetic));
        let has_no_word = !letters.tuple_windows().any(|(one, next)| one && next);
        if !is_reference
            && (has_no_word || guess::harvest(description, &Type::String).contains(literal))
        {
            return false;
        }
        let objections = judge(example).len();
        let is_accepted = |other: &String| {
            let mut changed = example.clone();
            changed.get_mut(path).into_iter().for_each(|part| *part = other.as_str().into());
            judge(&changed).len() <= objections
        };
        misspelt.is_empty()
            || misspelt.len() > MAX_KEYWORD_WORDS
            || misspelt.iter().any(is_accepted)
    }

    /// Adds an example config, keeping each literal that cannot name one of the user's objects.
    pub(crate) fn take_example(&mut self, example: &Value, judge: Judge<'_>) {
        // Fill in required attributes first, since validation may stop at the first missing one.
        let mut complete = self.draw(&mut crate::strategies::Dice::seeded(0, 0), 0);
        let literals = example.replace(&mut |part| part.is_derived().then_some(Value::Unknown));
        literals.entries().for_each(|(name, value)| complete.insert(name, value.clone()));
        let mut config = example.clone();
        for path in example.paths() {
            let at = names(&self.schema.block(), &path);
            let is_barred = |part: &Value| part.is_derived() || guess::opens_to_public(&at, part);
            if example.get(&path).is_some_and(is_barred)
                || self.may_name_an_object(&complete, &path, judge)
            {
                // An unknown marks the place, so that `adopt` generates a value there instead.
                config.get_mut(&path).into_iter().for_each(|part| *part = Value::Unknown);
            }
        }
        for (at, value) in self.leaves(&config) {
            let fits = self
                .attribute(&at)
                .is_some_and(|own| scalar_of(&own.kind).check_literal(&value).is_ok());
            if fits && value.is_known() && self.is_open(&at) {
                self.offer(&at, 4, value);
            }
        }
        self.examples.push(config);
    }

    pub(crate) fn leaves(&self, config: &Value) -> Vec<(String, Value)> {
        self.schema.leaves(config)
    }

    /// The attributes that a config sets, at any depth.
    pub(crate) fn set_in(&self, config: &Value) -> BTreeSet<String> {
        let block = self.schema.block();
        config.paths().iter().map(|path| names(&block, path)).collect()
    }

    /// The attributes to which a config gives a value that does not mean "none", with their blocks.
    pub(super) fn filled_in(&self, config: &Value) -> BTreeSet<String> {
        let filled = self.leaves(config).into_iter().filter(|(_, value)| !value.means_none());
        let with_blocks = |(at, _): (String, Value)| {
            at.match_indices('.')
                .map(|(end, _)| at[..end].to_owned())
                .chain([at.clone()])
                .collect_vec()
        };
        filled.flat_map(with_blocks).collect()
    }

    /// The attributes that a generated config could set, at any depth.
    pub(crate) fn settable(&self) -> BTreeSet<String> {
        let is_out = |names: &[String]| {
            let way = (1..=names.len()).map(|length| names[..length].join("."));
            way.into_iter().any(|at| {
                self.excluded.contains(&at)
                    || self.attribute(&at).is_some_and(|own| own.mode == Mode::Computed)
            })
        };
        self.schema
            .all_attributes()
            .iter()
            .filter(|(names, _)| !is_out(names))
            .map(|(names, _)| names.join("."))
            .collect()
    }
}

/// The dotted attribute name for a path, without indexes or map keys: `rule[0].tags.k`
/// gives `rule.tags`.
pub(crate) fn names(block: &Type, path: &Path) -> String {
    let along = block.attributes_along(path);
    let last = along.iter().filter_map(|(to, _)| match to.split_last()?.1 {
        crate::scenario::Segment::Key(name) => Some(name.clone()),
        _ => None,
    });
    last.collect_vec().join(".")
}
