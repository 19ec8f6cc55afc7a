use itertools::Itertools;

use super::{Case, StepRun, Symptom, Verdict, Violation};
use crate::model::Expected;
use crate::scenario::{Command, NULL, Path, Resource, Segment, Type, Value};
use crate::trace::{Action, Change};
use crate::waiver::Waiver;

rule! {
    /// The decision (same, update, replace) agrees with the detailed diff. A change shows a path;
    /// no path shown is ignored, or equal on both sides; every changed path is shown; a
    /// replacement names its cause. The exit code and the plan agree on whether there are changes,
    /// which for a refresh are the drift that it reports.
    ///
    /// Allowed: a change of sensitivity alone is an update, and a replacement on request has no
    /// cause. A set's elements have no fixed positions, so a path into a set stands for the set,
    /// and so does one into a list where an SDK shows the fewest edits. An unfinished
    /// write is an update with nothing to show. An import stores the API's spelling of a value, since
    /// the provider has no other, and may show that as a change. An SDK that has no null may show
    /// that it does turn one into an empty value.
    "diff-presentation", Alone(check), judges_whole_calls: true
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for run in case.successes() {
        let said = &run.record.said;
        let has_changes = said.reports_changes(run.step.command);
        if let Some(signal) = said.signals_changes {
            verdict.applies();
            if signal != has_changes {
                let words = |changes| if changes { "changes" } else { "no changes" };
                let symptom = Symptom::WrongExitCode.of([words(signal)]);
                verdict
                    .violate(run.violation("", symptom).seeing(words(has_changes), words(signal)));
            }
        }
        // An apply without a binding plan (Pulumi) shows values that became known during the apply.
        let decides_late = !case.traits.binding_plan && run.step.command == Command::Apply;
        let forecast = if decides_late { &run.settled } else { &run.forecast };
        for resource in run.layout.managed().filter(|_| run.step.command.plans_config()) {
            let expected =
                Some(&forecast.resources[&resource.name]).filter(|expected| expected.certain);
            let kept = |change: &&Change| change.action <= Action::Replace;
            if let Some((change, expected)) = run.change(&resource.name).filter(kept).zip(expected)
            {
                Diff { case, run, resource, change, expected, verdict }.check();
            }
        }
    }
}

struct Diff<'a> {
    case: &'a Case<'a>,
    run: &'a StepRun<'a>,
    resource: &'a Resource,
    change: &'a Change,
    expected: &'a Expected,
    verdict: &'a mut Verdict,
}

impl Diff<'_> {
    fn violation(&self, symptom: Symptom) -> Violation {
        // A wrong action also makes the diff wrong, so other oracles describe the bug better.
        self.run.violation(&self.resource.name, symptom).consequence()
    }

    fn check(&mut self) {
        let (change, name) = (self.change, &self.resource.name);
        let sides = change.before.as_ref().zip(change.after.as_ref());
        let implied = sides.map(|(before, after)| {
            before.differences(after).into_iter().map(|found| found.path).collect()
        });
        let Some(shown): Option<Vec<Path>> = change.shown.clone().or(implied) else { return };
        self.verdict.applies();
        let is_forced = self.run.forecast.resources[name].is_forced
            || (!self.case.traits.binding_plan
                && self.run.forecast.resources[name].rests_on_unknown);
        let excuse = match change.action {
            Action::Update if self.expected.marks_may_change => Some(Waiver::SensitivityChanges),
            Action::Update if self.expected.instance.as_ref().is_some_and(|old| old.unfinished) => {
                Some(Waiver::WriteIsFinished)
            }
            Action::Replace if is_forced => Some(Waiver::ReplacedOnRequest),
            _ => None,
        };
        if (change.action == Action::Same) != shown.is_empty() {
            let symptom =
                if shown.is_empty() { Symptom::ChangeNotShown } else { Symptom::NoChangeShowsPath };
            let violation = self
                .violation(symptom)
                .seeing(format!("a diff that says {}", change.action), list(&shown));
            return self.verdict.violate_unless(excuse, violation);
        }
        if change.action == Action::Replace && change.causes.as_ref().is_some_and(Vec::is_empty) {
            let violation = self.violation(Symptom::NoCauseShown).seeing("a cause", "none");
            self.verdict.violate_unless(excuse, violation);
        }
        if change.shown.is_some() && change.action != Action::Same && !is_forced {
            self.check_paths(&shown);
        }
    }

    fn check_paths(&mut self, shown: &[Path]) {
        let Expected { block, prior, config, kept, .. } = self.expected;
        for path in shown {
            let outer = self.up_to_set(path);
            let at = |side: &'_ Value| side.get(&outer).unwrap_or(&NULL).clone();
            let is_on_both_sides = [prior, config].iter().all(|side| side.get(&outer).is_some());
            let is_ignored = self
                .resource
                .ignore_changes
                .iter()
                .any(|ignored| ignored.covers(path) && !ignored.has_wildcard());
            let symptom = match at(prior) == at(kept) {
                true if is_ignored && is_on_both_sides && at(prior) != at(config) => {
                    Symptom::IgnoredIsShown
                }
                true => Symptom::EqualIsShown,
                false => continue,
            };
            // A replacement takes the configured values, so it may show those.
            let is_remade =
                self.change.action == Action::Replace && at(prior) != at(&self.expected.made);
            let excuse = is_remade.then_some(Waiver::ReplacementStartsAfresh);
            let is_respelt = self.expected.imports
                && self.case.traits.sees_quirks
                && block.attributes_along(&outer).last().is_some_and(|(_, own)| {
                    own.quirk.is_some() || own.kind.holds(&|inner| inner.quirk.is_some())
                });
            let after = self.change.after.as_ref().unwrap_or(self.run.stored(&self.resource.name));
            let is_emptied = self.case.traits.has_no_null
                && at(prior).is_null()
                && !at(after).is_null()
                && at(after).is_zero();
            let excuse = excuse
                .or(is_emptied.then_some(Waiver::SdkEmptiesNull))
                .or(self.expected.marks_may_change.then_some(Waiver::SensitivityChanges))
                .or(is_respelt.then_some(Waiver::ImportStoresSpelling));
            let violation = self
                .violation(symptom)
                .at(path)
                .seeing(format!("no diff, since it stays {}", at(prior)), list(shown));
            self.verdict.violate_unless(excuse, violation);
        }
        let prior = self.case.traits.as_provider_sees(block, prior);
        let kept = self.case.traits.as_provider_sees(block, kept);
        for changed in prior.differences(&kept) {
            let outer = self.up_to_set(&changed.path);
            if !shown.iter().any(|path| path.overlaps(&outer)) {
                let violation = self.violation(Symptom::ChangeNotShown).at(&changed.path);
                let [old, new] = [&self.expected.prior, &self.expected.kept]
                    .map(|side| side.get(&changed.path).unwrap_or(&NULL));
                self.verdict
                    .violate(violation.seeing(format!("a diff from {old} to {new}"), list(shown)));
            }
        }
    }

    /// Whether the diff shows a list as insertions and removals: some whole elements are shown, and
    /// all the others appear on both sides in the same order.
    fn shows_edits(&self, list: &Path) -> bool {
        let is_shown =
            |at: usize| self.change.shown.iter().flatten().contains(&list.join(Segment::Index(at)));
        let [old, new] = [&self.expected.prior, &self.expected.kept]
            .map(|side| side.get(list).unwrap_or(&NULL).items());
        let survives = |side: &[Value], other: &[Value]| {
            let mut rest = other.iter();
            side.iter().enumerate().all(|(at, item)| is_shown(at) || rest.contains(item))
        };
        (0..old.len().max(new.len())).any(is_shown) && survives(old, new) && survives(new, old)
    }

    fn up_to_set(&self, path: &Path) -> Path {
        let is_shifty = |prefix: &Path| match self.expected.block.at(prefix) {
            Some(Type::List(of)) => {
                self.case.traits.sees_quirks && (of.is_scalar() || self.shows_edits(prefix))
            }
            kind => matches!(kind, Some(Type::Set(_))),
        };
        (1..path.segments().len())
            .map(|length| path.prefix(length))
            .find(is_shifty)
            .unwrap_or_else(|| path.clone())
    }
}

pub(super) fn list(paths: &[Path]) -> String {
    if paths.is_empty() {
        "an empty diff".to_owned()
    } else {
        format!("a diff of {}", paths.iter().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    fn showing(paths: &[&str]) -> Fixture {
        let config = |text| json!([{"name": "a", "type": "thing", "values": {"note": text, "zone": text, "tags": {"k": text}}, "ignore_changes": ["zone"]}]);
        let mut run = Fixture::run(json!([{"resources": config("x")}, {"resources": config("y")}]));
        run.trace[1].said.plan[0].shown =
            Some(paths.iter().map(|path| path.parse().unwrap()).collect());
        run
    }

    #[test]
    fn the_diff_shows_what_changes_and_nothing_else() {
        showing(&["note", "tags"]).assert_passes(&RULE);
        showing(&[]).assert_fails(&RULE, "a change is not shown");
        showing(&["note"]).assert_fails(&RULE, "a change is not shown");
        showing(&["note", "tags.k", "zone"]).assert_fails(&RULE, "an ignored path is shown");
        showing(&["note", "tags.k", "size"])
            .assert_fails(&RULE, "a path that is equal on both sides is shown");
    }

    #[test]
    fn an_import_may_show_only_what_the_api_respells() {
        let importing = |shown: &str| {
            let mut run = showing(&[]);
            run.scenario.steps.remove(0);
            run.trace.remove(0);
            run.scenario.steps[0].resources[0].import = true;
            run.scenario.steps[0].resources[0].values.insert("size", 1.into());
            let object = run.trace[0].after["a@1"].clone();
            run.trace[0].before.insert("a@0".into(), object);
            run.trace[0].said.plan[0].shown =
                Some(vec![shown.parse().unwrap(), "size".parse().unwrap()]);
            let note =
                run.scenario.schemas.get_mut("thing").unwrap().attributes.get_mut("note").unwrap();
            (note.quirk, run.traits.sees_quirks) = (Some(crate::scenario::Quirk::UpperCases), true);
            run
        };
        importing("note").assert_exempts(&RULE, Waiver::ImportStoresSpelling);
        importing("tags").assert_fails(&RULE, "a path that is equal on both sides is shown");
    }

    #[test]
    fn an_sdk_with_no_null_may_show_only_a_null_that_it_does_empty() {
        let mut run = showing(&["note", "tags", "size"]);
        run.traits.has_no_null = true;
        run.assert_fails(&RULE, "a path that is equal on both sides is shown");
        run.trace[1].said.state.0[0].values.insert("size", 0.into());
        run.assert_exempts(&RULE, Waiver::SdkEmptiesNull);
    }

    #[test]
    fn an_sdk_may_show_the_fewest_edits_of_a_list_but_must_show_them_all() {
        let config = |notes: [&str; 3]| json!([{"name": "a", "type": "thing", "values": {"route": notes.map(|note| json!({"note": note}))}}]);
        let mut run = Fixture::run(
            json!([{"resources": config(["x", "y", "z"])}, {"resources": config(["y", "z", "w"])}]),
        );
        run.traits.sees_quirks = true;
        let mut showing = |paths: &[&str]| {
            run.trace[1].said.plan[0].shown =
                Some(paths.iter().map(|path| path.parse().unwrap()).collect());
            run.verdict(&RULE).violations.is_empty()
        };
        assert!(showing(&["route[0]", "route[2]"]));
        assert!(!showing(&["route[0]"]));
    }

    #[test]
    fn only_a_requested_replacement_needs_no_cause() {
        let mut run = Fixture::run(
            json!([{"resources": [note("a", "x")]}, {"replace": ["a"], "resources": [note("a", "y")]}]),
        );
        run.assert_exempts(&RULE, Waiver::ReplacedOnRequest);
        run.scenario.steps[1].replace.clear();
        run.assert_fails(&RULE, "a replacement names no cause");
    }

    #[test]
    fn the_exit_code_must_agree_with_the_plan() {
        let mut run = showing(&["note", "tags"]);
        run.trace[1].said.signals_changes = Some(false);
        run.assert_fails(&RULE, "the exit code says no changes, unlike the plan");
    }

    #[test]
    fn only_a_replacement_may_show_an_ignored_path() {
        let mut run = showing(&["note", "tags", "zone"]);
        run.assert_fails(&RULE, "an ignored path is shown");
        let change = &mut run.trace[1].said.plan[0];
        (change.action, change.causes) = (Action::Replace, None);
        run.assert_exempts(&RULE, Waiver::ReplacementStartsAfresh);
    }
}
