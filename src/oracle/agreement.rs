use super::{Case, Comparison, Severity, StepRun, Symptom, Verdict, Violation, first_that_holds};
use crate::trace::{Action, Evidence, MayChange};
use itertools::Itertools;

use super::diff_presentation::list;
use crate::model::Expected;
use crate::scenario::{Command, Step, Value};
use crate::waiver::Waiver;

impl Violation {
    /// Whether two subjects differ only in how they show a diff. Such a violation is neither the
    /// cause nor the consequence of another.
    pub(crate) fn is_of_presentation(&self) -> bool {
        self.code.is(Symptom::FlagChangesDiff) || self.code.is(Symptom::PeerPresentsOtherwise)
    }
}

rule! {
    /// Two subjects make the same decisions, send the cloud the same inputs and leave the same
    /// world. One subject, asked twice, plans the same.
    ///
    /// A difference of presentation is a finding apart from one of decision. It is minor, unless
    /// the flag that causes it is declared to change nothing.
    ///
    /// On a real provider only the decisions are compared, since values may be random.
    ///
    /// Allowed, after which the two are compared no further: a difference where one plan binds
    /// and the other is decided afresh; where an ignored path is missing on one side; where only
    /// sensitivity changes; where engines are meant to differ, as in what a target takes along;
    /// and between layers, where one SDK cannot tell null from empty.
    "agreement", WithPeer(check, compare), needs: &[]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    for (first, second) in case.successes().tuple_windows() {
        let again = Step {
            command: second.step.command,
            drift: Vec::new(),
            schemas: Default::default(),
            faults: second.step.faults.clone(),
            interrupted: second.step.interrupted,
            ..first.step.clone()
        };
        let decides_late = !case.traits.binding_plan && second.step.command == Command::Apply;
        if first.step.command != Command::Plan
            || !again.command.plans_config()
            || second.index != first.index + 1
            || again != *second.step
        {
            continue;
        }
        for (name, expected) in &first.forecast.resources {
            verdict.applies();
            let told = |run: &StepRun<'_>| {
                let shown = run.change(name).and_then(|change| change.shown.as_deref());
                format!(
                    "{}{}",
                    run.action(name),
                    shown
                        .filter(|paths| !paths.is_empty())
                        .map(|paths| format!(", with {}", list(paths)))
                        .unwrap_or_default()
                )
            };
            if told(first) != told(second) {
                let violation = second.violation(name, Symptom::PlansDifferentlyTwice);
                let excuse =
                    (decides_late && expected.rests_on_unknown).then_some(Waiver::DecidedAfresh);
                verdict.violate_unless(
                    excuse,
                    violation.seeing(told(first), told(second)).consequence(),
                );
            }
        }
    }
}

fn compare(comparison: &Comparison<'_>, verdict: &mut Verdict) {
    for (own, theirs) in comparison.own.alongside(comparison.peer) {
        verdict.applies();
        let mut pair = Pair { comparison, own, theirs, verdict };
        // Once the two subjects have diverged, every later difference is a consequence, so stop.
        let is_predicted = comparison.own.traits.gives(Evidence::Prediction);
        let declared = own.layout.managed().map(|one| &*one.name).filter(|_| !is_predicted);
        let names = own.resources().map(|(name, _)| name).chain(declared);
        if names.filter(|name| !pair.agree_on(name)).count() > 0 {
            return;
        }
    }
}

struct Pair<'a> {
    comparison: &'a Comparison<'a>,
    own: &'a StepRun<'a>,
    theirs: &'a StepRun<'a>,
    verdict: &'a mut Verdict,
}

impl Pair<'_> {
    /// Reports a difference on the subject that disagrees with the model. If both or neither agree
    /// with it, the subject that was named later in the run is blamed.
    fn blame(&mut self, is_backed: [bool; 2], excuse: Option<Waiver>, violation: Violation) {
        let [we_are, they_are] = is_backed;
        if if we_are == they_are { self.comparison.is_later } else { they_are } {
            self.verdict.violate_unless(excuse, violation);
        }
    }

    fn excuse(&self, own: &Expected, theirs: &Expected) -> Option<Waiver> {
        let (our_traits, their_traits) = (self.comparison.own.traits, self.comparison.peer.traits);
        let either = |test: fn(&Expected) -> bool| test(own) || test(theirs);
        first_that_holds([
            (
                our_traits.binding_plan != their_traits.binding_plan
                    && either(|e| e.rests_on_unknown),
                Waiver::OnlyOnePlanBinds,
            ),
            (own.certain != theirs.certain, Waiver::IgnoredPathIsMissing),
            (
                !self.own.step.is_whole()
                    && (!own.certain || own.is_targeted != theirs.is_targeted),
                Waiver::TargetsReachDifferently,
            ),
            (self.comparison.is_same_layer && own.action != theirs.action, Waiver::EnginesDiffer),
            (either(|e| e.marks_may_change), Waiver::SensitivityChanges),
            (
                !self.comparison.is_same_layer
                    && either(|e| e.alternatives.iter().any(|other| *other != e.action)),
                Waiver::OneSdkHasNull,
            ),
        ])
    }

    fn agree_on(&mut self, name: &str) -> bool {
        let (own, theirs, index) = (self.own, self.theirs, self.own.index);
        let [ours, peers] = [own, theirs].map(|run| run.forecast.resources.get(name));
        if ours.is_some() != peers.is_some() {
            return false;
        }
        let excuse = ours.zip(peers).and_then(|(ours, peers)| self.excuse(ours, peers));
        let (action, their_action) = (own.action(name), theirs.action(name));
        if action != their_action {
            let symptom =
                Symptom::PeerDecidesOtherwise.of([action, their_action].map(Action::with_article));
            let violation = own
                .violation(name, symptom)
                .seeing(format!("as its peer decides: {their_action}"), action);
            // Without null in the SDK, the model allows both actions, so compare with the action
            // that an exact reading of the config gives.
            let is_backed = [(action, ours), (their_action, peers)]
                .map(|(action, expected)| expected.is_some_and(|it| it.literal_action == action));
            self.blame(is_backed, excuse, violation);
            return false;
        }
        // Without the model, nothing says which values are random.
        let Some(ours) = ours else { return true };
        let as_provider_sees = |run: &StepRun<'_>, values: &Value| {
            let traits = [self.comparison.own.traits, self.comparison.peer.traits];
            run.anonymous(&traits.iter().fold(values.clone(), |values, traits| {
                traits.as_provider_sees(&ours.block, &values)
            }))
        };
        let (live, their_live) =
            (as_provider_sees(own, own.live(name)), as_provider_sees(theirs, theirs.live(name)));
        if let Some(difference) = their_live.differences(&live).first() {
            let wanted = as_provider_sees(own, own.settled.resources[name].after(action));
            let violation =
                Violation::of_value(index, name, "the cloud, against its peer's,", difference);
            self.blame(
                [wanted.admits(&live), wanted.admits(&their_live)],
                excuse,
                violation.consequence(),
            );
            return false;
        }
        self.compare_presentation(name, action);
        own.operations(name).into_iter().sorted().eq(theirs.operations(name).into_iter().sorted())
    }

    fn compare_presentation(&mut self, name: &str, action: Action) {
        let shown = |run: &StepRun<'_>| run.change(name).and_then(|change| change.shown.clone());
        let Some((ours, theirs)) = shown(self.own).zip(shown(self.theirs)) else { return };
        if ours != theirs && action != Action::Same && self.comparison.is_same_layer {
            let (severity, symptom) = match self.comparison.may_change {
                MayChange::Nothing => (Severity::Major, Symptom::FlagChangesDiff),
                _ => (Severity::Minor, Symptom::PeerPresentsOtherwise),
            };
            let violation = self.own.violation(name, symptom);
            let violation =
                violation.seeing(format!("as its peer shows: {}", list(&theirs)), list(&ours));
            self.blame([true, true], None, Violation { severity, ..violation });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oracle::fixture::{Fixture, note};

    fn update() -> Fixture {
        let edited = json!([note("a", "y")]);
        Fixture::run(
            json!([{"resources": [note("a", "x")]}, {"command": "plan", "resources": edited}, {"resources": edited}]),
        )
    }

    fn compare(own: &Fixture, peer: &Fixture, is_later: bool, may_change: MayChange) -> Verdict {
        let mut verdict = Verdict::default();
        let (own, peer) = (&own.case(), &peer.case());
        super::compare(
            &Comparison { own, peer, is_later, is_same_layer: true, may_change },
            &mut verdict,
        );
        verdict
    }

    #[test]
    fn a_second_asking_must_get_the_same_answer() {
        let mut run = update();
        run.assert_passes(&RULE);
        run.trace[2].said.plan[0].action = Action::Replace;
        run.assert_fails(&RULE, "asked twice, it plans differently");
    }

    #[test]
    fn a_decision_is_blamed_on_the_side_that_the_model_does_not_back() {
        let (right, mut wrong) = (update(), update());
        assert_eq!(compare(&wrong, &right, true, MayChange::Nothing).violations, []);
        wrong.trace[1].said.plan[0].action = Action::Same;
        assert_eq!(compare(&right, &wrong, true, MayChange::Nothing).violations, []);
        let found = compare(&wrong, &right, false, MayChange::Nothing).violations;
        assert_eq!(found[0].symptom, "it decides on no change where its peer decides on an update");
    }

    #[test]
    fn presentation_is_minor_unless_nothing_was_to_change() {
        let (plain, mut other) = (update(), update());
        other.trace[1].said.plan[0].shown = Some(Vec::new());
        for (may_change, severity) in
            [(MayChange::Presentation, Severity::Minor), (MayChange::Nothing, Severity::Major)]
        {
            assert_eq!(compare(&other, &plain, true, may_change).violations[0].severity, severity);
        }
    }

    #[test]
    fn an_unknown_excuses_a_difference_only_between_a_binding_plan_and_another() {
        let config = json!([note("a", "x"), {"name": "b", "type": "thing", "values": {"size": {"$ref": "a.serial"}}}]);
        let run = || {
            Fixture::run(json!([{"resources": config}, {"replace": ["a"], "resources": config}]))
        };
        let mut late = run();
        late.trace[1].said.plan[1].action = Action::Same;
        assert_eq!(compare(&late, &run(), true, MayChange::Nothing).violations.len(), 1);
        late.traits.binding_plan = false;
        assert_eq!(
            compare(&late, &run(), true, MayChange::Nothing).reasons(),
            ["only one plan binds"].into()
        );
    }

    #[test]
    fn another_decision_is_laid_at_the_later_engine() {
        let run = || {
            Fixture::run(json!([{"resources": [note("a", "x")]}, {"resources": [note("a", "y")]}]))
                .on_real_provider()
        };
        let (peer, mut own) = (run(), run());
        let violations = |own: &Fixture, is_later| {
            let (mut verdict, may_change) = (Verdict::default(), Default::default());
            super::compare(
                &Comparison {
                    own: &own.case(),
                    peer: &peer.case(),
                    is_later,
                    is_same_layer: true,
                    may_change,
                },
                &mut verdict,
            );
            verdict.violations.len()
        };
        assert_eq!(violations(&own, true), 0);
        own.trace[1].said.plan[0].action = Action::Replace;
        assert_eq!((violations(&own, true), violations(&own, false)), (1, 0));
    }
}
