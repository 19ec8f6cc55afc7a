//! What state records about an object besides its values. That decides whether, and in what order,
//! the object is deleted once it has left the config.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::oracle::{Case, StepRun, Symptom, Verdict, Violation, Witness};
use crate::scenario::{Resource, Role, address};
use crate::trace::{Evidence, Instance, ServedBy};

pub(super) fn against_fresh(
    last: &StepRun<'_>,
    fresh: &StepRun<'_>,
    name: &str,
    verdict: &mut Verdict,
) {
    let Some((kept, anew)) = last.instance(name).zip(fresh.instance(name)) else { return };
    if anew.create_before_destroy > kept.create_before_destroy {
        verdict.violate(lost_flag(last, name));
    }
    if let Some(lost) = anew.needs.difference(&kept.needs).next() {
        verdict.violate(lost_dependency(last, kept, lost));
    }
}

/// This needs no twin, but knows nothing of what a resource inherits.
pub(super) fn against_config(
    case: &Case<'_>,
    run: &StepRun<'_>,
    own: &Resource,
    verdict: &mut Verdict,
) {
    let Some(held) = run.instance(&own.name).filter(|_| case.traits.gives(Evidence::Prediction))
    else {
        return;
    };
    if own.create_before_destroy && held.create_before_destroy == Some(false) {
        verdict.violate(lost_flag(run, &own.name));
    }
    let settings = [
        ("protect", own.protect, held.protect),
        ("retainOnDelete", own.retain_on_delete, held.retain_on_delete),
    ];
    for (setting, configured, stored) in settings.into_iter().filter(|(_, a, b)| a != b) {
        let violation = run.violation(&own.name, Symptom::StateMisrecords.of([setting]));
        verdict.violate(violation.seeing(configured, stored));
    }
    if own.deleted_with != held.deleted_with {
        let violation = run.violation(&own.name, Symptom::StateMisrecords.of(["deletedWith"]));
        let [configured, stored] =
            [&own.deleted_with, &held.deleted_with].map(|one| one.as_deref().unwrap_or("none"));
        verdict.violate(violation.seeing(configured, stored));
    }
    let provider = |it: Option<ServedBy>| it.map_or("the default one".to_owned(), |it| it.name);
    let places = [
        ("the parent", own.parent_or_module().to_owned(), held.parent.clone()),
        (
            "the provider",
            provider(ServedBy::of(&run.layout, own)),
            Some(provider(held.provider.clone())),
        ),
    ];
    for (setting, configured, stored) in places {
        if let Some(stored) = stored.filter(|stored| *stored != configured) {
            let violation = run.violation(&own.name, Symptom::StateMisrecords.of([setting]));
            verdict.violate(violation.seeing(configured, stored));
        }
    }
    // A program records only the references that it meets as it runs.
    let referred = own.dependencies().into_iter().filter(|_| case.traits.depends_by_block);
    let mut declared = referred.chain(own.depends_on.iter().map(String::as_str));
    let is_lost = |needed: &&str| {
        run.layout.instance(needed).is_some_and(Resource::is_managed)
            && !held.needs.iter().any(|stored| address::covers(stored, needed))
    };
    if let Some(lost) = declared.find(is_lost) {
        verdict.violate(lost_dependency(run, held, lost));
    }
}

/// After a full apply state has the data sources of the config, and after a full destroy none.
pub(super) fn check_reads(run: &StepRun<'_>, verdict: &mut Verdict) {
    let Some(stored) = &run.record.said.stored_reads else { return };
    let declared = run.layout.instances.iter().filter(|one| one.role == Role::Data);
    let declared: BTreeSet<String> =
        declared.filter(|_| run.step.command.applies()).map(|one| one.name.clone()).collect();
    for name in stored.symmetric_difference(&declared) {
        let (symptom, expected, actual) = match stored.contains(name) {
            true => (Symptom::StateKeepsRead, "no entry", "an entry"),
            false => (Symptom::StateLacksRead, "an entry", "no entry"),
        };
        verdict.violate(run.violation(name, symptom).seeing(expected, actual));
    }
}

fn lost_flag(run: &StepRun<'_>, name: &str) -> Violation {
    run.violation(name, Symptom::StateLosesFlag).seeing(true, false).shown_by(Witness::StoresNoFlag)
}

fn lost_dependency(run: &StepRun<'_>, held: &Instance, lost: &str) -> Violation {
    let stored = format!("[{}]", held.needs.iter().join(", "));
    run.violation(&held.name, Symptom::StateLosesDependency)
        .seeing(lost, stored)
        .shown_by(Witness::StoresNoDependency(lost.to_owned()))
}
