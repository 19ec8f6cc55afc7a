//! Tells the user which settings would let a run reach more of a resource type.

use std::collections::BTreeSet;

use super::RealProvider;
use crate::strategies::real_provider::ValuePool;
use crate::target::Reach;

/// `counts`, with what has not been reached and the hints that would help.
pub(super) fn with_hints(
    provider: &RealProvider,
    pool: &ValuePool,
    counts: Reach,
    exercised: &BTreeSet<String>,
) -> Reach {
    let said = |text: Option<&String>| {
        let text = text.map(|text| crate::unwrapped(text).chars().take(200).collect::<String>());
        text.map(|text| format!(" The provider said: {text}")).unwrap_or_default()
    };
    // These are the messages of SDKv2 and the Plugin Framework for a type with no import.
    let has_no_import = pool.import_refusal.as_ref().is_some_and(|text| {
        ["not support import", "doesn't support import"].iter().any(|phrase| text.contains(phrase))
    });
    let origin = pool.schema.origin.clone().unwrap_or_default();
    let missed = pool.settable().into_iter().filter(|at| !exercised.contains(at));
    let hint = |at: String| match said(pool.objections.get(&at)) {
        none if none.is_empty() => (at, "Run for longer, or `pin` it.".to_owned()),
        said => {
            (at, format!("Give it values with `list`, or an object with `needs` and `pin`.{said}"))
        }
    };
    let is_tried = provider.is_live && counts.created > 0;
    let hints = [
        (
            counts.created > 0 && 2 * counts.discarded > counts.scenarios,
            format!(
                "Most configs were refused. Narrow them with `list`, `bound` or `exclude`.{}",
                said(pool.last_refusal.as_ref())
            ),
        ),
        (
            counts.created == 0,
            format!(
                "No config got through. Give it an example, or `list`, `pin` or `needs` in \
                     [provider.resources.{}].{}",
                pool.kind,
                said(pool.last_refusal.as_ref())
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
    Reach { unexercised: missed.map(hint).collect(), hints, ..counts }
}
