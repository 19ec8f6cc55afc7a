//! The sequence of packs that a seed generates. It does not depend on jobs, shards or findings.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::engine::Tuning;
use crate::strategies::PackSeed;

/// Larger packs gain little speed, and a run would see fewer distinct command sequences.
const PACK_SIZE: usize = 32;

/// The scenarios of a chosen pack have many command sequences, so it takes more to fill its calls.
/// The first is half as large, so that the search soon has results to learn from.
const CHOSEN_PACK_SIZE: usize = 480;

/// Chosen packs come in rounds: one large, one small, and the rest with a single scenario.
const CHOSEN_ROUND: u64 = 12;

/// A run that chooses its scenarios opens with packs of these sizes, which no seed changes. Only a run
/// against a baseline can afford the last: the baseline's part of it is cached, and the many bugs that
/// both sides have in it cost nothing to recognise.
const COVERING_PACKS: &[usize] = &[48, 120, 300];

/// The one of those that uses every feature. The others keep to the lifecycle, and the one after it
/// counts the finer situations too.
pub(super) const PACK_OF_FEATURES: usize = 1;

/// One of several runs that split a seed's packs between them. `index` counts from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub index: u64,
    pub of: u64,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(index, of): (&str, &str)| {
            Some(Self { index: index.parse().ok()?, of: of.parse().ok()? })
        };
        let shard = text
            .split_once('/')
            .and_then(parse)
            .filter(|shard| (1..=shard.of).contains(&shard.index) && shard.of <= 10_000);
        shard.ok_or_else(|| {
            "write K/N with K from 1 to N and N at most 10000, such as 1/4".to_owned()
        })
    }
}

pub(crate) struct Schedule {
    seed: u64,
    remaining: u64,
    shard: Option<Shard>,
    pack_size: Option<usize>,
    /// The sizes of the covering set's packs. `None` if scenarios run as they are drawn.
    covering: Option<&'static [usize]>,
    /// An SDK has no part in what is true of a whole call, so its rounds have three large packs.
    is_of_sdk: bool,
    next: u64,
    planned: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct PackPlan {
    pub seed: PackSeed,
    pub tuning: Tuning,
}

impl Schedule {
    pub(crate) fn new(
        seed: u64,
        cases: Option<u64>,
        shard: Option<Shard>,
        pack_size: Option<usize>,
    ) -> Self {
        Self {
            seed,
            remaining: cases.unwrap_or(u64::MAX),
            shard,
            pack_size,
            covering: None,
            is_of_sdk: false,
            next: 0,
            planned: 0,
        }
    }

    /// The same, with the sizes of pack that suit scenarios that are chosen.
    pub(super) fn of_chosen(self, has_baseline: bool) -> Self {
        let sizes =
            if has_baseline { COVERING_PACKS } else { &COVERING_PACKS[..=PACK_OF_FEATURES] };
        Self { covering: Some(sizes), ..self }
    }

    pub(super) fn of_sdk(self, is_of_sdk: bool) -> Self {
        Self { is_of_sdk, ..self }
    }

    /// The packs of the covering set, whichever shard runs them.
    pub(super) fn opening(&self) -> impl Iterator<Item = PackSeed> + use<> {
        Self { shard: None, ..*self }
            .take(self.covering.map_or(0, <[_]>::len))
            .map(|plan| plan.seed)
    }

    /// For a chosen pack after the covering set, its round and its place in that.
    fn in_round(&self, index: u64) -> Option<(u64, u64)> {
        let later = index.checked_sub(self.covering?.len() as u64)?;
        Some((later / CHOSEN_ROUND, later % CHOSEN_ROUND))
    }

    /// Some results, such as the exit code, cover a whole call, so another scenario's changes can
    /// mask a wrong one. Some packs therefore hold a single scenario.
    fn kind_of_pack(&self, index: u64) -> (usize, Tuning) {
        let shards = self.shard.map_or(1, |shard| shard.of);
        match (self.pack_size, self.in_round(index), self.covering) {
            (Some(size), ..) => (size, Tuning::Fast),
            (_, Some((round, 4)), _) if round < shards => (CHOSEN_PACK_SIZE / 2, Tuning::Fast),
            (_, Some((_, 4)), _) => (CHOSEN_PACK_SIZE, Tuning::Fast),
            (_, Some((_, 6 | 8)), _) if self.is_of_sdk => (CHOSEN_PACK_SIZE, Tuning::Fast),
            (_, Some((_, 9)), _) => (PACK_SIZE / 2, Tuning::Plain),
            (_, Some(_), _) => (1, Tuning::Plain),
            (.., Some(sizes)) => (sizes[index as usize], Tuning::Fast),
            _ => match index % 8 {
                3 | 7 => (1, Tuning::Plain),
                5 => (PACK_SIZE / 2, Tuning::Plain),
                _ => (PACK_SIZE, Tuning::Fast),
            },
        }
    }

    /// Which of `shards` runs a pack, counting from 0. They take whole rounds, or else rotate, so
    /// that none gets packs of one size only.
    fn turn(&self, index: u64, shards: u64) -> u64 {
        self.in_round(index).map_or(index + index / shards, |(round, _)| round) % shards
    }
}

impl Iterator for Schedule {
    type Item = PackPlan;

    fn next(&mut self) -> Option<PackPlan> {
        while self.remaining > 0 {
            let index = self.next;
            let (size, tuning) = self.kind_of_pack(index);
            let size = size.min(self.remaining.try_into().unwrap_or(usize::MAX));
            self.remaining -= size as u64;
            self.next += 1;
            self.planned += size as u64;
            if self.shard.is_none_or(|shard| self.turn(index, shard.of) + 1 == shard.index) {
                let seed =
                    PackSeed { run: self.seed, index, first: self.planned - size as u64, size };
                return Some(PackPlan { seed, tuning });
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::scenario::Feature;
    use crate::strategies::Steering;

    fn scenarios(shard: Option<Shard>) -> Vec<String> {
        let packs = Schedule::new(7, Some(500), shard, None);
        packs
            .flat_map(|pack| pack.seed.generate(&[Feature::core()], &Steering::default()))
            .map(|s| s.to_json())
            .sorted()
            .collect()
    }

    #[test]
    fn each_shard_of_a_timed_run_gets_large_packs() {
        for shard in (2..=6).flat_map(|of| (1..=of).map(move |index| Shard { index, of })) {
            let packs = Schedule::new(7, None, Some(shard), None).of_chosen(false).take(30);
            assert!(packs.map(|plan| plan.seed.size).contains(&CHOSEN_PACK_SIZE), "{shard:?}");
        }
    }

    #[test]
    fn a_baseline_adds_one_pack_to_the_covering_set_and_changes_none() {
        let [plain, gate] = [false, true].map(|has_baseline| {
            let opening = Schedule::new(7, None, None, None).of_chosen(has_baseline).opening();
            opening.map(|seed| (seed.first, seed.size)).collect_vec()
        });
        assert!(gate.starts_with(&plain) && gate.len() == plain.len() + 1);
    }

    #[test]
    fn shards_add_up_to_the_whole() {
        let sharded = (1..=3)
            .flat_map(|index| scenarios(Some(Shard { index, of: 3 })))
            .sorted()
            .collect_vec();
        assert_eq!(sharded.len(), 500);
        assert_eq!(sharded, scenarios(None));
    }
}
