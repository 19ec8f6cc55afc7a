//! The candidate values for each attribute of one resource type, and which the provider accepts.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Judge, Remarks, guess};
use crate::scenario::origin::STEM;
use crate::scenario::{Attribute, Fields, ID, Mode, Path, Resource, Schema, Type, Value};
use crate::trace::Complaint;

/// The blame points for one rejection, divided among the values that may have caused it.
const BLAME: u32 = 12;
/// A value that has never been accepted is dropped once it has this many blame points.
const MAX_BLAME: u32 = 24;
const MAX_CHOICES: usize = 64;
const MAX_KEYWORD_WORDS: usize = 8;

/// The stage at which a provider can reject a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Validation,
    Apply,
}

#[derive(Debug, Clone)]
pub(super) struct Choice {
    pub value: Value,
    weight: usize,
    /// Whether the value has been accepted, and its blame points, both indexed by `Stage`.
    has_passed: [bool; 2],
    blame: [u32; 2],
}

impl Choice {
    pub(super) fn weight(&self) -> usize {
        let doubt =
            (0..2).filter(|stage| !self.has_passed[*stage]).map(|stage| self.blame[stage]).max();
        self.weight * MAX_BLAME.saturating_sub(doubt.unwrap_or(0)) as usize
    }
}

/// The candidate values of one resource type. Attributes are keyed by dotted name: `rule.size`.
#[derive(Debug, Clone, Default)]
pub(crate) struct ValuePool {
    pub kind: String,
    pub schema: Schema,
    pub remarks: BTreeMap<String, Remarks>,
    /// The prerequisite resources that precede it in every config, with their schemas.
    pub needs: Vec<(Resource, Schema)>,
    pub pins: BTreeMap<String, Value>,
    pub excluded: BTreeSet<String>,
    /// The attribute that carries our name prefix. It is always set.
    pub own_name: Option<String>,
    /// Whole configs to start from.
    pub(super) examples: Vec<Value>,
    /// The attributes that probably refer to another object. `None` for a local provider, which
    /// cannot reach the user's objects.
    references: Option<BTreeSet<String>>,
    /// The candidates for each attribute. For a collection, they are candidates for its elements.
    pub(super) choices: BTreeMap<String, Vec<Choice>>,
    /// The attributes whose candidates come from the user's hints.
    fixed: BTreeSet<String>,
    /// The provider's latest error about each attribute.
    pub objections: BTreeMap<String, String>,
    /// The latest validation error about each attribute whose candidates come from the
    /// user's hints.
    pub bad_hints: BTreeMap<String, String>,
    /// The latest error about a config as a whole, and the latest about an import.
    pub last_refusal: Option<String>,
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
        // The provider assigns `id`, and `timeouts` only sets how long to wait for an operation.
        pool.excluded = [ID, "timeouts"].into_iter().map(str::to_owned).collect();
        for (names, attribute) in schema.all_attributes() {
            let (at, name) = (names.join("."), &names[names.len() - 1]);
            let remarks = pool.remarks.get(&at).cloned().unwrap_or_default();
            let is_inner_dynamic = (names.len() > 1 || attribute.kind != Type::Dynamic)
                && *scalar_of(&attribute.kind) == Type::Dynamic;
            let has_labels = matches!(attribute.kind, Type::Map(_)) && attribute.kind.is_block();
            if remarks.is_write_only || is_inner_dynamic || has_labels {
                pool.excluded.insert(at);
            } else if attribute.kind.inner_fields().is_none() {
                for (weight, value) in
                    guess::values(kind, name, &remarks.description, scalar_of(&attribute.kind))
                {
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

    /// The prerequisites that no value refers to, which the resource must list in `depends_on`.
    pub(super) fn unmentioned_needs(&self) -> BTreeSet<String> {
        let offered = self.choices.values().flatten().map(|choice| &choice.value);
        let written = offered
            .chain(self.pins.values())
            .chain(self.needs.iter().map(|(need, _)| &need.values));
        let mentioned = written.flat_map(Value::references).map(|to| &to.resource).collect_vec();
        self.needs
            .iter()
            .map(|(need, _)| need.name.clone())
            .filter(|name| !mentioned.contains(&name))
            .collect()
    }

    fn is_identity(&self, at: &str) -> bool {
        let description = self.remarks.get(at).map_or("", |remarks| &remarks.description);
        guess::is_identity(&self.kind, at.rsplit('.').next().unwrap_or(at), description)
    }

    fn offer(&mut self, at: &str, weight: usize, value: Value) {
        let is_sibling = value
            .as_str()
            .is_some_and(|text| text.contains('_') && self.schema.attributes.contains_key(text));
        let choices = self.choices.entry(at.to_owned()).or_default();
        if !is_sibling
            && choices.len() < MAX_CHOICES
            && choices.iter().all(|known| known.value != value)
        {
            choices.push(Choice { value, weight, has_passed: [false; 2], blame: [0; 2] });
        }
    }

    /// Makes `values` the only candidates. They are never dropped, since the user vouches for them.
    pub(crate) fn fix(&mut self, at: &str, values: impl IntoIterator<Item = Value>) {
        let vouched = |value| Choice { value, weight: 1, has_passed: [true; 2], blame: [0; 2] };
        self.choices.insert(at.to_owned(), values.into_iter().map(vouched).collect());
        self.fixed.insert(at.to_owned());
        self.excluded.remove(at);
    }

    /// Whether an attribute may take values found in examples and error messages.
    pub(super) fn is_open(&self, at: &str) -> bool {
        let is_plain = |own: &Attribute| !own.sensitive && own.kind != Type::Bool;
        let is_closed =
            self.fixed.contains(at) || self.pins.contains_key(at) || self.excluded.contains(at);
        !is_closed
            && !self.is_identity(at)
            && !guess::waits(&self.kind, at)
            && self.attribute(at).is_some_and(is_plain)
    }

    /// Drops the candidates for `references` that could name one of the user's real objects.
    pub(crate) fn drop_users_objects(&mut self, references: impl IntoIterator<Item = String>) {
        let references: BTreeSet<String> = references.into_iter().collect();
        for (_, choices) in self.choices.iter_mut().filter(|(at, _)| references.contains(*at)) {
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
        let has_no_word = !crate::regex(r"\p{L}{2}|^\p{L}").is_match(text);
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
        example.entries().for_each(|(name, value)| complete.insert(name, value.clone()));
        let mut config = example.clone();
        for path in example.paths() {
            if self.may_name_an_object(&complete, &path, judge) {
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

    /// Every scalar of a config, with its attribute.
    pub(crate) fn leaves(&self, config: &Value) -> Vec<(String, Value)> {
        let block = self.schema.block();
        let scalars = config.paths().into_iter().filter_map(|path| {
            let value = config
                .get(&path)
                .filter(|value| !matches!(value, Value::List(_) | Value::Map(_) | Value::Null))?;
            Some((names(&block, &path), value.clone()))
        });
        scalars.unique().collect()
    }

    /// The attributes that a config sets, at any depth.
    pub(crate) fn set_in(&self, config: &Value) -> BTreeSet<String> {
        let block = self.schema.block();
        config.paths().iter().map(|path| names(&block, path)).collect()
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

    fn choice(&mut self, (at, value): &(String, Value)) -> Option<&mut Choice> {
        self.choices.get_mut(at)?.iter_mut().find(|choice| choice.value == *value)
    }

    pub(crate) fn learn_success(&mut self, stage: Stage, config: &Value) {
        for leaf in self.leaves(config) {
            self.choice(&leaf)
                .into_iter()
                .for_each(|choice| choice.has_passed[stage as usize] = true);
        }
    }

    /// Blames a rejection on the values in `config` that have not yet passed this stage: on those
    /// that the error points to or quotes, or else on all of them.
    pub(crate) fn learn_refusal(&mut self, stage: Stage, config: &Value, complaint: &Complaint) {
        let (at, text) = (names(&self.schema.block(), &complaint.at), &complaint.text);
        let is_of_others =
            !mentioned(text, &self.schema.attributes, complaint.at.root()).is_empty();
        if stage == Stage::Validation && (at.is_empty() || is_of_others) {
            return;
        }
        if stage == Stage::Validation && self.fixed.contains(&at) {
            self.bad_hints.insert(at.clone(), text.clone());
        }
        if let Some(scalar) = self
            .attribute(&at)
            .map(|own| scalar_of(&own.kind).clone())
            .filter(|_| self.is_open(&at))
        {
            guess::harvest(text, &scalar).into_iter().for_each(|value| self.offer(&at, 3, value));
        }
        let mut suspects = self.leaves(config);
        suspects.retain(|leaf| {
            (at.is_empty() || leaf.0 == at)
                && self.choice(leaf).is_some_and(|choice| !choice.has_passed[stage as usize])
        });
        let is_quoted = |(_, value): &&(String, Value)| {
            value.as_str().is_some_and(|own| own.len() > 2 && text.contains(own))
        };
        let quoted = suspects.iter().filter(is_quoted).cloned().collect_vec();
        let is_named = !quoted.is_empty();
        let suspects = if quoted.is_empty() { suspects } else { quoted };
        for leaf in &suspects {
            let share = if is_named { MAX_BLAME } else { BLAME }
                / u32::try_from(suspects.len()).unwrap_or(BLAME);
            self.choice(leaf).into_iter().for_each(|choice| choice.blame[stage as usize] += share);
            if is_named || suspects.len() == 1 {
                self.objections.insert(leaf.0.clone(), text.clone());
            }
        }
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
