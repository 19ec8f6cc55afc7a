//! For each rule of an engine's, a few small scenarios that put it in force. Variations start from
//! these, so a rule that random histories seldom reach gets as many as any other.

use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;

use super::candidate::Candidate;
use super::counts::Counts;
use crate::campaign::compact::Compact;
use crate::strategies::{Dice, Place};

/// How many are kept for a rule, and how many of those each batch of candidates replaces.
const KEPT: usize = 6;
const RENEWED: usize = 2;

/// A rule that has been chosen this often gets half as many variations as a new one.
const HALF_LIFE: usize = 12;

#[derive(Clone)]
pub(super) struct Example {
    pub compact: Compact,
    pub place: Place,
    pub favour: f32,
}

#[derive(Default)]
pub(super) struct Examples(BTreeMap<u32, VecDeque<Example>>);

impl Examples {
    /// Takes the cheapest of `candidates` for each rule, and favoured ones before any other.
    pub(super) fn renew(&mut self, candidates: &[Candidate]) {
        let all = candidates.iter().flat_map(|one| one.rules.keys().map(move |rule| (*rule, one)));
        for (rule, showing) in all.into_group_map() {
            let price = |one: &Candidate| one.cost_alone / one.favour;
            let kept = self.0.entry(rule).or_default();
            for one in
                showing.into_iter().k_smallest_by(RENEWED, |a, b| price(a).total_cmp(&price(b)))
            {
                let (compact, place) = (one.compact.clone(), one.rules[&rule].clone());
                kept.push_front(Example { compact, place, favour: one.favour });
            }
            kept.truncate(KEPT);
        }
    }

    pub(super) fn by_rule(&self) -> impl Iterator<Item = (u32, &VecDeque<Example>)> {
        self.0.iter().map(|(rule, kept)| (*rule, kept))
    }

    /// The latest example of each rule in one of so many `parts` of them.
    pub(super) fn latest(&self, part: usize, parts: usize) -> Vec<Example> {
        let rules = self.by_rule().filter(|(rule, _)| *rule as usize % parts == part % parts);
        rules.filter_map(|(_, kept)| kept.front().cloned()).collect()
    }

    pub(super) fn draw(&self, dice: &mut Dice<'_>, counts: &Counts) -> Option<Example> {
        let weight = |rule: u32| 1000 / (HALF_LIFE + usize::from(counts.chosen(rule)));
        let kept = dice.weighted(self.0.iter().map(|(rule, kept)| (weight(*rule), kept)))?;
        dice.pick(kept).cloned()
    }
}
