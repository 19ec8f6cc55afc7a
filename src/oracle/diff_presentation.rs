use itertools::Itertools;

use super::{Case, StepRun, Symptom, Verdict, Violation};
use crate::model::Expected;
use crate::scenario::{
    Attribute, Command, Declared, NULL, Path, Quirk, Resource, Segment, Type, Value,
};
use crate::trace::{Action, Change};
use crate::waiver::Waiver;

rule! {
    /// The decision (same, update, replace) agrees with the detailed diff. A change shows a path;
    /// no path shown is ignored, or equal on both sides; every changed path is shown; a
    /// replacement names its cause. The exit code and the plan agree on whether there are changes,
    /// which for a refresh are the drift that it reports. No change is shown twice. Where the bridge
    /// goes into a set of plain values, it adds just the new elements, at their places in the
    /// program. A printed preview has each new text.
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
                let violation =
                    run.violation("", symptom).seeing(words(has_changes), words(signal));
                let witness = signal.then_some(super::Witness::ExitsWithChanges);
                verdict.violate(super::Violation { witness, ..violation });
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
            self.check_repeats(&shown);
            self.check_sets();
            self.check_printed();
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
            // Pulumi does not show the planned values, and a new object's state does not keep them.
            let would_be_emptied = self.change.action == Action::Replace
                && self.change.after.is_none()
                && block.at(&outer).is_some_and(|kind| kind.element().is_some());
            let is_emptied = self.case.traits.has_no_null
                && at(prior).is_null()
                && (at(after).is_zero() || would_be_emptied);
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

    fn check_repeats(&mut self, shown: &[Path]) {
        let is_inside = |(outer, inner): &(&Path, &Path)| outer != inner && outer.covers(inner);
        // In a set, one index can stand for an old element and for a new one.
        let mut pairs = shown.iter().cartesian_product(shown).filter(is_inside);
        if let Some((outer, _)) = pairs.find(|(outer, _)| self.up_to_set(outer) == **outer) {
            let violation = self.violation(Symptom::ShownTwice).at(outer);
            self.verdict.violate(
                violation.seeing(format!("{outer}, or what is in it"), list(shown)).minor(),
            );
        }
    }

    /// Elements can be told apart only if the provider keeps them as the program wrote them.
    fn check_sets(&mut self) {
        let Expected { block, prior, .. } = self.expected;
        let is_changed = |own: &Attribute| {
            own.is_filled_in() || own.quirk.is_some_and(|it| it != Quirk::Reorders)
        };
        for (name, own) in block.fields().into_iter().flatten() {
            let (Type::Set(of), path) = (&own.kind, Path::attribute(name)) else { continue };
            let written = self.resource.values.field(name);
            let is_plain = !written
                .any(&mut |part| part.is_derived() || part.is_zero() || part.is_null())
                && self.case.traits.sees_quirks
                && !is_changed(own)
                && !own.kind.holds(&is_changed)
                && !self.resource.ignore_changes.iter().any(|ignored| ignored.overlaps(&path));
            let index_in = |inner: &Path| match inner.segments() {
                [_, Segment::Index(at), ..] if path.covers(inner) => Some(*at),
                _ => None,
            };
            let shown = self.change.shown.iter().flatten();
            if !is_plain || shown.filter_map(index_in).next().is_none() {
                continue;
            }
            let seen = |element: &Value| self.case.traits.as_provider_sees(of, element);
            let old = prior.field(name).items().iter().map(seen).collect_vec();
            let new = written
                .items()
                .iter()
                .positions(|element| !old.contains(&seen(element)))
                .collect_vec();
            let added = self.change.written.iter().filter_map(index_in).collect_vec();
            let is_shown =
                |at: &usize| self.change.shown.iter().flatten().filter_map(index_in).contains(at);
            if !added.iter().all(|at| new.contains(at)) || !new.iter().all(is_shown) {
                let places = new.iter().map(|at| path.join(Segment::Index(*at))).collect_vec();
                let violation = self.violation(Symptom::WrongSetIndex).at(&path);
                self.verdict
                    .violate(violation.seeing(list(&places), list(&self.change.written)).minor());
            }
        }
    }

    /// Only Pulumi's previews, since `printed-plan` judges Terraform's.
    fn check_printed(&mut self) {
        let (printed, Expected { block, prior, kept, .. }) =
            (&self.run.record.said.printed, self.expected);
        if self.case.traits.binding_plan
            || self.run.step.command != Command::Plan
            || printed.is_empty()
        {
            return;
        }
        let may_hide = self.case.scenario.resources().any(|one| !one.secrets.is_empty())
            || block.holds(&|own| own.sensitive || own.quirk.is_some() || own.is(Declared::Asset));
        for (name, written) in self.resource.values.entries().filter(|_| !may_hide) {
            let is_word = |text: &&str| {
                !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_lowercase())
            };
            let words = |value: &'_ Value| -> Vec<String> {
                value
                    .parts()
                    .into_iter()
                    .filter_map(Value::as_str)
                    .filter(is_word)
                    .map(str::to_owned)
                    .collect()
            };
            let (old, planned) = (words(prior.field(name)), words(kept.field(name)));
            let mut new = words(written)
                .into_iter()
                .filter(|word| planned.contains(word) && !old.contains(word));
            // A text of several lines gets a diff of lines, which has no quotes.
            let had_lines = prior
                .field(name)
                .any(&mut |part| part.as_str().is_some_and(|it| it.contains('\n')));
            let quote = if had_lines { "" } else { "\"" };
            let lost = new.find(|word| !printed.contains(&format!("{quote}{word}{quote}")));
            if let Some(word) = lost.filter(|_| !written.any(&mut |part| part.is_derived())) {
                let violation = self.run.violation(
                    &self.resource.name,
                    Symptom::ChangeIsNotPrinted.of(["a new value"]),
                );
                self.verdict.violate(
                    violation
                        .at(&Path::attribute(name))
                        .seeing(format!("\"{word}\""), "no such text")
                        .consequence()
                        .minor(),
                );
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
    fn a_replacement_may_show_a_null_collection_that_its_plan_empties() {
        let replacing = |shown: &str| {
            let config = |text| json!([{"name": "a", "type": "thing", "values": {"note": text}, "replace_on_changes": ["note"]}]);
            let mut run =
                Fixture::run(json!([{"resources": config("x")}, {"resources": config("y")}]));
            (run.traits.has_no_null, run.trace[1].said.plan[0].after) = (true, None);
            run.trace[1].said.plan[0].causes = None;
            run.trace[1].said.plan[0].shown =
                Some(["note", shown].map(|path| path.parse().unwrap()).into());
            run
        };
        replacing("tags").assert_exempts(&RULE, Waiver::SdkEmptiesNull);
        replacing("size").assert_fails(&RULE, "a path that is equal on both sides is shown");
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

    #[test]
    fn a_change_is_shown_once() {
        showing(&["note", "tags", "tags.k"]).assert_fails(&RULE, "a change is shown twice");
    }

    #[test]
    fn the_diff_of_a_set_has_the_programs_index() {
        let config = |members: &[&str]| json!([{"name": "a", "type": "thing", "values": {"members": members}}]);
        let showing = |path: &str| {
            let mut run = Fixture::run(
                json!([{"resources": [note("a", "x")]}, {"resources": [note("a", "y")]}]),
            );
            let members = Attribute::of(Type::Set(Type::String.into()));
            run.scenario
                .schemas
                .get_mut("thing")
                .unwrap()
                .attributes
                .insert("members".into(), members);
            run.scenario.steps[1].resources = serde_json::from_value(config(&["z", "x"])).unwrap();
            run.scenario.steps[1].resources[0].values.insert("note", "x".into());
            (run.scenario.steps[1].refresh, run.traits.sees_quirks) = (false, true);
            run.trace[0].said.state.0[0].values.insert("members", Value::set(vec!["x".into()]));
            let change = &mut run.trace[1].said.plan[0];
            change.written = vec![path.parse().unwrap()];
            change.shown = Some(change.written.clone());
            run
        };
        showing("members[0]").assert_passes(&RULE);
        showing("members[1]").assert_fails(&RULE, "the diff of a set names the wrong element");
    }

    #[test]
    fn a_printed_preview_has_the_new_text() {
        let printing = |text: &str| {
            let mut run = Fixture::run(
                json!([{"resources": [note("a", "x")]}, {"command": "plan", "resources": [note("a", "y")]}]),
            );
            let attributes = &mut run.scenario.schemas.get_mut("thing").unwrap().attributes;
            attributes.values_mut().for_each(|own| (own.sensitive, own.quirk) = (false, None));
            run.trace[1].said.plan[0].shown = Some(vec![Path::attribute("note")]);
            (run.traits.binding_plan, run.trace[1].said.printed) = (false, text.to_owned());
            run
        };
        printing(r#"~ note: "x" => "y""#).assert_passes(&RULE);
        printing(r#"~ note: "x" => <null>"#)
            .assert_fails(&RULE, "the printed plan lacks a new value");
    }
}
