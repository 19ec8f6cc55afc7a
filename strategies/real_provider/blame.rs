//! Learns from the provider's verdicts which candidates to keep, and which to add.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::guess;
use super::value_pool::{ValuePool, mentioned, names, scalar_of};
use crate::scenario::origin::STEM;
use crate::scenario::{Type, Value};
use crate::trace::{CUT_OFF, Complaint, STUCK};

/// The blame points for one rejection, divided among the values that may have caused it.
const BLAME: u32 = 12;
/// A value that has never been accepted is dropped once it has this many blame points.
const MAX_BLAME: u32 = 24;
const SMALLEST_KEPT: usize = 8;
/// A shorter name may occur in an error by chance.
const MIN_NAME: usize = 4;

/// Words of a flag's name that say nothing of what it is for.
const FILLERS: [&str; 7] = ["is", "enable", "enabled", "set", "use", "allow", "id"];

/// The stage at which a provider can reject a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Validation,
    Apply,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Choice {
    pub value: Value,
    weight: usize,
    /// Whether the value has been accepted, and its blame points, both indexed by `Stage`.
    has_passed: [bool; 2],
    blame: [u32; 2],
}

impl Choice {
    pub(super) fn new(value: Value, weight: usize) -> Self {
        Self { value, weight, has_passed: [false; 2], blame: [0; 2] }
    }

    /// A candidate that is never dropped.
    pub(super) fn vouched(value: Value) -> Self {
        Self { has_passed: [true; 2], ..Self::new(value, 1) }
    }

    pub(super) fn weight(&self) -> usize {
        let doubt =
            (0..2).filter(|stage| !self.has_passed[*stage]).map(|stage| self.blame[stage]).max();
        // A valid value that has not been applied yet has more to teach.
        let novelty = if self.has_passed == [true, false] && doubt == Some(0) { 3 } else { 1 };
        novelty * self.weight * MAX_BLAME.saturating_sub(doubt.unwrap_or(0)) as usize
    }
}

/// Whether an API's error names an attribute, as `CidrBlock` or `cidr_block`.
fn names_attribute(text: &str, at: &str) -> bool {
    let bare = |text: &str| text.to_lowercase().replace('_', "");
    let name = bare(at.rsplit('.').next().unwrap_or(at));
    let words = guess::words(text).map(bare).collect_vec();
    let pairs = words.iter().tuple_windows().map(|(one, next)| format!("{one}{next}"));
    name.len() >= MIN_NAME && pairs.chain(words.iter().cloned()).any(|word| word == name)
}

/// An error without its names, ids and numbers.
fn gist(text: &str) -> String {
    let is_word = |word: &&str| word.chars().all(char::is_alphabetic) && !word.contains(STEM);
    guess::words(text).filter(is_word).take(32).join(" ")
}

impl ValuePool {
    fn choice(&mut self, (at, value): &(String, Value)) -> Option<&mut Choice> {
        self.learnt.choices.get_mut(at)?.iter_mut().find(|choice| choice.value == *value)
    }

    pub(crate) fn learn_success(&mut self, stage: Stage, config: &Value) {
        if stage == Stage::Apply {
            self.forget_clashes_in(config);
        }
        for leaf in self.leaves(config) {
            self.choice(&leaf)
                .into_iter()
                .for_each(|choice| choice.has_passed[stage as usize] = true);
        }
    }

    /// Keeps a config that was created as a start for others.
    pub(crate) fn learn_create(&mut self, config: &Value) {
        self.learn_success(Stage::Apply, config);
        let mut proven = std::mem::take(&mut self.learnt.proven);
        // A made-up id that one server happens to accept makes a poor start.
        let made_up_ids = |config: &Value| {
            let is_made_up = |value: &Value| value.as_str().is_some_and(|text| text.contains(STEM));
            config
                .entries()
                .filter(|(name, value)| name.ends_with("_id") && is_made_up(value))
                .count()
        };
        if !proven.contains(config) {
            proven.push(config.clone());
            proven.sort_by_key(|config| (made_up_ids(config), config.parts().len()));
            // A larger one stays if it is the first to set some attribute.
            let (mut set, mut count) = (BTreeSet::new(), 0);
            proven.retain(|config| {
                let before = set.len();
                set.extend(self.filled_in(config));
                count += 1;
                count <= SMALLEST_KEPT || set.len() > before
            });
        }
        self.learnt.proven = proven;
    }

    /// Learns from a rejection: which attributes exclude or need each other, or else which values
    /// are at fault.
    pub(crate) fn learn_refusal(&mut self, stage: Stage, config: &Value, complaint: &Complaint) {
        let (at, text) = (names(&self.schema.block(), &complaint.at), &complaint.text);
        let others = mentioned(text, &self.schema.attributes, complaint.at.root());
        if stage == Stage::Validation && (at.is_empty() || !others.is_empty()) {
            let involved = others.into_iter().map(String::as_str).chain(complaint.at.root());
            let set = involved.filter(|name| !config.field(name).is_null()).map(str::to_owned);
            let pairs = set.collect_vec().into_iter().permutations(2);
            self.rivals.extend(pairs.filter_map(|pair| pair.into_iter().collect_tuple::<(_, _)>()));
            return;
        }
        if text == CUT_OFF {
            return;
        }
        if stage == Stage::Validation && self.fixed.contains(&at) {
            self.bad_hints.insert(at.clone(), text.clone());
        }
        let mut suspects = self.leaves(config);
        suspects.retain(|leaf| {
            (at.is_empty() || leaf.0 == at)
                && self.choice(leaf).is_some_and(|choice| !choice.has_passed[stage as usize])
        });
        let missed = if stage == Stage::Apply { self.missed_by(config, text) } else { Vec::new() };
        if stage == Stage::Validation || !self.learn_relation(config, text, &suspects, &missed) {
            // What is missing is not the fault of what is there.
            self.blame(stage, suspects, text, !at.is_empty(), missed.is_empty());
        }
    }

    /// Notes what an API's error says of two attributes. Returns whether that explains it.
    fn learn_relation(
        &mut self,
        config: &Value,
        text: &str,
        suspects: &[(String, Value)],
        missed: &[String],
    ) -> bool {
        let only_missed = missed.iter().exactly_one().ok().cloned();
        if let Some(other) = self.flag_asked_for(config, text).or(only_missed) {
            let known = self.enablers.len();
            self.enablers.extend(suspects.iter().map(|(name, _)| (name.clone(), other.clone())));
            let asks_for_more =
                ["only", "must contain", "required", "must be set", "must be specified"];
            if self.enablers.len() > known
                || asks_for_more.iter().any(|cue| text.to_lowercase().contains(cue))
            {
                return true;
            }
        }
        let set = config.entries().map(|(name, _)| name).filter(|name| !self.is_identity(name));
        let pair = set.filter(|name| names_attribute(text, name)).collect_array();
        pair.map(|pair| self.note_clash(config, pair, text)).is_some()
    }

    /// Blames the `suspects` that the error quotes or names, or else all of them. It `is_located` if
    /// the provider has said which attribute it is about.
    fn blame(
        &mut self,
        stage: Stage,
        suspects: Vec<(String, Value)>,
        text: &str,
        is_located: bool,
        may_single_out: bool,
    ) {
        // An error about a create quotes the object's name, whatever is wrong.
        let is_quoted = |(name, value): &&(String, Value)| {
            value.as_str().is_some_and(|own| own.len() > 2 && text.contains(own))
                && (stage == Stage::Validation || !self.is_identity(name))
        };
        let is_named =
            |(name, _): &&(String, Value)| stage == Stage::Apply && names_attribute(text, name);
        let singled_out = [
            suspects.iter().filter(is_quoted).collect_vec(),
            suspects.iter().filter(is_named).collect_vec(),
        ];
        let singled_out = singled_out.into_iter().find(|some| may_single_out && !some.is_empty());
        let points = if singled_out.is_some() || text == STUCK { MAX_BLAME } else { BLAME };
        let suspects =
            singled_out.map_or(suspects.clone(), |some| some.into_iter().cloned().collect());
        let share = points / u32::try_from(suspects.len().max(1)).unwrap_or(BLAME);
        for leaf in &suspects {
            self.choice(leaf).into_iter().for_each(|choice| choice.blame[stage as usize] += share);
        }
        if let Ok(only) = suspects.iter().map(|(name, _)| name).unique().exactly_one()
            && (points == MAX_BLAME || is_located)
        {
            self.take_suggestions(only, &suspects[0].1, text);
        }
    }

    /// False for a flag that would open an object to the public, or block its destroy.
    pub(super) fn can_be_on(&self, flag: &str) -> bool {
        let mut choices = self.learnt.choices.get(flag).into_iter().flatten();
        !self.pins.contains_key(flag) && choices.any(|one| one.value == Value::Bool(true))
    }

    /// A flag that is off, and that has a word of the error: "only CAs may…" asks for `is_ca`.
    fn flag_asked_for(&self, config: &Value, text: &str) -> Option<String> {
        let lower = text.to_lowercase();
        let said: BTreeSet<&str> =
            guess::words(&lower).flat_map(|word| [word, word.trim_end_matches('s')]).collect();
        let is_telling = |word: &&str| !FILLERS.contains(word) && !self.kind.contains(word);
        let flags = self.schema.attributes.iter().filter(|(name, own)| {
            self.is_optional(name, own)
                && own.kind == Type::Bool
                && self.can_be_on(name)
                && *config.field(name) != Value::Bool(true)
        });
        let is_named =
            |name: &&String| name.split('_').filter(is_telling).any(|word| said.contains(word));
        flags.map(|(name, _)| name).find(is_named).filter(|_| said.contains("only")).cloned()
    }

    /// Offers the values that an error about one attribute lists or describes.
    fn take_suggestions(&mut self, at: &str, rejected: &Value, text: &str) {
        let Some(scalar) = self.attribute(at).map(|own| scalar_of(&own.kind).clone()) else {
            return;
        };
        // A block's `name` may be a keyword.
        let takes_keywords = self.is_open(at)
            || (at.contains('.') && self.is_identity(at) && text.contains("one of"));
        let mut suggested = if takes_keywords { guess::harvest(text, &scalar) } else { Vec::new() };
        if let Some(rejected) =
            rejected.as_str().filter(|own| !own.is_empty() && scalar == Type::String)
        {
            let is_ours = |value: &Value| value.as_str().is_some_and(|own| own.contains(STEM));
            let asked = guess::asked_for(text, rejected).into_iter();
            suggested.extend(asked.filter(|value| !self.is_identity(at) || is_ours(value)));
        }
        suggested.into_iter().for_each(|value| self.offer(at, 3, value));
    }

    /// The attributes that an error names and `config` lacks, which the API may require.
    pub(crate) fn missed_by(&self, config: &Value, text: &str) -> Vec<String> {
        let set = self.set_in(config);
        let is_in_reach =
            |at: &str| at.rsplit_once('.').is_none_or(|(outer, _)| set.contains(outer));
        let unset = self.settable().into_iter().filter(|at| !set.contains(at) && is_in_reach(at));
        unset.filter(|at| names_attribute(text, at)).collect()
    }

    /// Counts an error that made a config be discarded.
    pub(crate) fn note_discard(&mut self, text: &str) {
        let (count, latest) = self.refusals.entry(gist(text)).or_default();
        (*count, *latest) = (*count + 1, text.to_owned());
    }

    /// How many configs an error like this one has discarded.
    pub(crate) fn count_of(&self, text: &str) -> usize {
        self.refusals.get(&gist(text)).map_or(0, |(count, _)| *count)
    }

    pub(crate) fn commonest_refusal(&self) -> Option<&String> {
        self.refusals.values().max_by_key(|(count, _)| count).map(|(_, text)| text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pool() -> ValuePool {
        let attributes = json!({"name": {"type": "string"}, "volume_type": {"type": "string"}, "note": {"type": "string"}});
        let schema = json!({"attributes": attributes, "origin": {"provider": "p"}});
        ValuePool::new("disk", serde_json::from_value(schema).unwrap(), Default::default())
    }

    #[test]
    fn an_error_about_a_pair_of_attributes_drops_no_value_but_keeps_them_apart() {
        let mut pool = pool();
        let config = json!({"volume_type": "samestate_x", "note": "samestate_y"});
        let text = "cannot set volume_type and note together";
        let complaint = Complaint { text: text.into(), ..Complaint::default() };
        (0..4).for_each(|_| {
            pool.learn_refusal(Stage::Apply, &Value::from_plain(&config), &complaint)
        });
        assert!(pool.choice(&("note".into(), "samestate_y".into())).unwrap().weight() > 0);
        let both = Value::from_plain(&json!({"volume_type": "samestate_y", "note": "x"}));
        assert_eq!(pool.clashes_in(&both).len(), 1);
        assert_eq!(pool.clashes_in(&Value::from_plain(&json!({"note": "x"}))).len(), 0);
        pool.learn_success(Stage::Apply, &both);
        assert_eq!(pool.clashes_in(&both).len(), 0);
    }

    #[test]
    fn an_api_error_is_blamed_on_the_attribute_that_it_names_and_its_list_is_taken() {
        let mut pool = pool();
        let config =
            json!({"name": "samestate_a", "volume_type": "samestate_x", "note": "samestate_y"});
        let text =
            "creating disk (samestate_a): VolumeType must satisfy enum value set: [fast, public]";
        let complaint = Complaint { text: text.into(), ..Complaint::default() };
        pool.learn_refusal(Stage::Apply, &Value::from_plain(&config), &complaint);
        let mut weight = |at: &str, text: &str| {
            pool.choice(&(at.into(), text.into())).map(|one| one.weight() > 0)
        };
        assert_eq!(weight("volume_type", "samestate_x"), Some(false));
        assert_eq!([weight("name", "samestate_a"), weight("note", "samestate_y")], [Some(true); 2]);
        assert_eq!(
            [weight("volume_type", "fast"), weight("volume_type", "public")],
            [Some(true), None]
        );
        assert_eq!(pool.missed_by(&Value::empty_map(), text), ["volume_type"]);
    }
}
