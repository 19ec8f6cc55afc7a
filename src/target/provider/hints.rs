//! Tells the user which settings would let a run reach more of a resource type.

use super::RealProvider;
use crate::strategies::real_provider::ValuePool;
use crate::target::Reach;

/// `counts`, with what has not been reached and the hints that would help.
pub(super) fn with_hints(provider: &RealProvider, pool: &ValuePool, counts: Reach) -> Reach {
    let shortened = |text: &String| crate::unwrapped(text).chars().take(240).collect::<String>();
    let said = |text: Option<&String>| {
        text.map(shortened).map(|text| format!(" The provider said: {text}")).unwrap_or_default()
    };
    // These are the messages of SDKv2 and the Plugin Framework for a type with no import.
    let has_no_import = pool.import_refusal.as_ref().is_some_and(|text| {
        ["not support import", "doesn't support import"].iter().any(|phrase| text.contains(phrase))
    });
    let origin = pool.schema.origin.clone().unwrap_or_default();
    let settable = pool.settable();
    let missed = settable.iter().filter(|at| !pool.exercised.contains(*at));
    let (refusal, was_created) = (said(pool.commonest_refusal()), pool.proven().next().is_some());
    let is_tried = provider.is_live && counts.created > 0;
    let hints = [
        (
            counts.created > 0 && 2 * counts.discarded > counts.scenarios,
            "Most configs were refused. Narrow them with `list`, `bound` or `exclude`.".to_owned(),
        ),
        (
            counts.created == 0 && (counts.is_learning || (was_created && counts.scenarios == 0)),
            "Time was up before it had a scenario. Give more --time.".to_owned(),
        ),
        (
            counts.created == 0 && !counts.is_learning && (!was_created || counts.scenarios > 0),
            format!(
                "No config got through. Give it an example, or `list`, `pin` or `needs` in \
                 [provider.resources.{}].{refusal}",
                pool.kind,
            ),
        ),
        (
            is_tried && origin.import_id.is_none() && !has_no_import,
            format!(
                "We found no id that imports it. Give `import_id`.{}",
                said(pool.import_refusal.as_ref())
            ),
        ),
        (
            is_tried && !origin.is_tangible && !provider.is_local(),
            "A deletion went unnoticed. If it has a real object, give `observe`.".to_owned(),
        ),
    ];
    let bad_hints = pool.bad_hints.iter().map(|(at, text)| {
        format!("A value that you gave `{at}` is invalid; correct its hint.{}", said(Some(text)))
    });
    let hints = hints.into_iter().filter_map(|(holds, hint)| holds.then_some(hint));
    let hints = bad_hints.chain(hints).collect();
    let unexercised = missed.map(|at| {
        (at.clone(), "Give it values with `list`, or an object with `needs` and `pin`.".to_owned())
    });
    Reach {
        attributes: settable.len() as u64,
        unexercised: unexercised.collect(),
        commonest_refusal: pool.commonest_refusal().map(shortened),
        hints,
        ..counts
    }
}
