//! Chooses the resource types of a run.

use itertools::Itertools;

use super::RealProvider;
use super::real_provider::Build;
use crate::error::{Error, Result};
use crate::target::Scope;

/// With more types, each would get too few scenarios to say anything, so runs take turns.
const MAX_TYPES: usize = 60;
const TYPES_PER_TURN: usize = 40;
/// More would fill the screen.
const MAX_LISTED: usize = 20;

/// Those of `--resource`, or else those with hints, or else all that are safe to test.
pub(super) fn types(provider: &RealProvider, scope: &Scope<'_>) -> Result<Vec<String>> {
    let (settings, named) = (&provider.settings, scope.resources);
    named.iter().try_for_each(|kind| provider.current.resource(kind).map(drop))?;
    provider.named_types.get_or_init(|| settings.named_types().chain(named).cloned().collect());
    let asked = if named.is_empty() {
        settings.hinted_types().collect_vec()
    } else {
        named.iter().collect()
    };
    let all = match asked.is_empty() {
        true => self_named_types(provider, scope.warn)?,
        false => asked.into_iter().unique().cloned().collect(),
    };
    if all.is_empty() {
        let (spec, count) = (provider.spec(), provider.current.offer.resources.len());
        return Err(Error::Input(format!(
            "{spec} has {count} resource types; name some with --resource"
        )));
    } else if all.len() <= MAX_TYPES {
        return Ok(all);
    }
    let (index, of) = scope.shard;
    let turn = turn(&all, u128::from(scope.seed) * u128::from(of) + u128::from(index));
    (scope.warn)(&format!(
        "Testing {} of {} types, from {} on. The next seed or shard takes the next {TYPES_PER_TURN}.",
        turn.len(),
        all.len(),
        turn[0]
    ));
    Ok(turn)
}

fn turn(all: &[String], number: u128) -> Vec<String> {
    let start = (number * TYPES_PER_TURN as u128 % all.len() as u128) as usize;
    all.iter().cycle().skip(start).take(TYPES_PER_TURN).cloned().collect()
}

/// For a provider that makes real objects, the types with a name attribute, which can carry our
/// prefix.
fn self_named_types(provider: &RealProvider, warn: fn(&str)) -> Result<Vec<String>> {
    let (mut taken, mut left_out) = (Vec::new(), Vec::new());
    for kind in provider.current.offer.resources.keys() {
        let is_safe = provider.is_local()
            || !provider.is_live
            || !provider.markers(kind, Build::Current)?.names.is_empty();
        if is_safe { &mut taken } else { &mut left_out }.push(kind.clone());
    }
    if !left_out.is_empty() {
        warn(&format!(
            "Leaving out the types whose objects have no name that could be ours: {}. To test one, name \
             it with --resource.",
            crate::listed(&left_out, MAX_LISTED)
        ));
    }
    Ok(taken)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_turns_go_through_every_type() {
        let all = (0..1500).map(|number| number.to_string()).collect_vec();
        let seen = (977..977 + 38).flat_map(|number| turn(&all, number));
        assert_eq!(seen.unique().count(), all.len());
    }
}
