//! The corpus: for each behaviour that an engine has shown, the smallest scenario that showed it.
//! A search mutates these, which takes it to states that few random histories reach.

mod behaviour;
mod file;

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use self::behaviour::behaviours;
pub(crate) use self::file::CORPUS_FILE;
use super::compact::Compact;
use crate::scenario::{Features, Scenario};
use crate::strategies::Dice;
use crate::strategies::shrink::bulk;
use crate::trace::Trace;

/// A parent is the one with the rarest behaviour among this many that are drawn.
const PARENTS_DRAWN: usize = 6;

#[derive(Default)]
pub(crate) struct Corpus {
    smallest: BTreeMap<String, Arc<Entry>>,
    /// How many of this run's scenarios have shown each behaviour.
    seen: BTreeMap<String, u32>,
    /// Under `--changed`, scenarios that reach the changed code.
    favourites: Vec<Scenario>,
}

struct Entry {
    compact: Compact,
    features: Features,
    bulk: usize,
}

impl Corpus {
    /// Takes note of a scenario that has passed.
    pub(super) fn learn(&mut self, scenario: &Scenario, trace: &Trace) {
        let shown = behaviours(scenario, trace);
        shown.iter().for_each(|one| *self.seen.entry(one.clone()).or_default() += 1);
        self.offer(scenario, shown);
    }

    /// Takes note of a scenario that was the first to reach these spans of code.
    pub(super) fn learn_code(
        &mut self,
        scenario: &Scenario,
        spans: impl Iterator<Item = String>,
        is_changed: bool,
    ) {
        self.favourites
            .extend((is_changed && !scenario.schemas.is_empty()).then(|| scenario.clone()));
        self.offer(scenario, spans.map(|span| format!("reaches {span}")).collect());
    }

    /// A scenario that reaches the changed code, if there is one.
    pub(super) fn favourite(&self, dice: &mut Dice<'_>) -> Option<&Scenario> {
        dice.pick(&self.favourites)
    }

    fn offer(&mut self, scenario: &Scenario, behaviours: BTreeSet<String>) {
        // With no resource type, there is nothing to go on with.
        if scenario.schemas.is_empty() {
            return;
        }
        let entry = Entry {
            features: scenario.features(),
            bulk: bulk(scenario),
            compact: Compact::of(scenario),
        };
        let entry = Arc::new(entry);
        for behaviour in behaviours {
            let held = self.smallest.entry(behaviour).or_insert_with(|| Arc::clone(&entry));
            if entry.bulk < held.bulk {
                *held = Arc::clone(&entry);
            }
        }
    }

    /// Two scenarios that have only the `offered` features, the rarer first. `None` if too few were
    /// drawn.
    pub(super) fn parents(&self, dice: &mut Dice<'_>, offered: &Features) -> Option<[Scenario; 2]> {
        let drawn = (0..PARENTS_DRAWN)
            .filter_map(|_| self.smallest.iter().nth(dice.below(self.smallest.len())));
        let usable = drawn.filter(|(_, entry)| entry.features.is_subset(offered));
        let by_rarity = usable.sorted_by_key(|(behaviour, _)| self.seen.get(*behaviour));
        by_rarity.map(|(_, entry)| entry.compact.scenario()).next_array()
    }
}
