//! Pairwise covering arrays: a few rows that together contain every allowed pair of values.

use std::collections::BTreeSet;

use itertools::Itertools;

/// One value's index for each axis.
pub(super) type Row = Vec<usize>;

type Pair = [(usize, usize); 2];

fn pairs(row: &Row) -> impl Iterator<Item = Pair> + '_ {
    // A value pairs with itself too, so that a lone axis is covered.
    let values = row.iter().copied().enumerate();
    values.clone().cartesian_product(values).filter(|(a, b)| a <= b).map(|(a, b)| [a, b])
}

/// Starts from `required`, and greedily adds rows of `allowed`. Choosing among allowed rows only
/// means that an exclusion never costs a pair that some other row could cover.
pub(super) fn pairwise(allowed: &[Row], required: Vec<Row>) -> Vec<Row> {
    let mut rows = required;
    let mut missing = allowed.iter().flat_map(pairs).collect::<BTreeSet<Pair>>();
    loop {
        missing = &missing - &rows.iter().flat_map(pairs).collect();
        let gain = |row: &&Row| pairs(row).filter(|pair| missing.contains(pair)).count();
        let Some(best) = allowed.iter().rev().max_by_key(gain).filter(|best| gain(best) > 0) else {
            break;
        };
        rows.push(best.clone());
    }
    rows.into_iter().sorted().dedup().collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn product(sizes: &[usize]) -> impl Iterator<Item = Row> {
        sizes.iter().map(|size| 0..*size).multi_cartesian_product()
    }

    proptest! {
        #[test]
        fn every_pair_that_may_meet_does(sizes in prop::collection::vec(1..4_usize, 1..5), modulus in 2..6_usize) {
            let allowed = product(&sizes).filter(|row| row.iter().sum::<usize>() % modulus != 1).collect_vec();
            let cover = pairwise(&allowed, allowed.last().cloned().into_iter().collect());
            prop_assert!(cover.iter().all(|row| allowed.contains(row)) && cover.contains(allowed.last().unwrap()));
            let met = |rows: &[Row]| rows.iter().flat_map(pairs).collect::<BTreeSet<_>>();
            prop_assert_eq!(met(&cover), met(&allowed));
        }
    }

    #[test]
    fn ten_flags_take_a_few_rows() {
        assert!(pairwise(&product(&[2; 10]).collect_vec(), Vec::new()).len() <= 10);
    }
}
