use std::collections::BTreeSet;

use super::{About, Case, Moment, Oracle, Verdict, Violation, Witness};
use crate::cloud::Operation::{self, Create, Delete, Update};

rule! {
    /// Dependencies are written first, and dependents that are being deleted go first. Under
    /// `create_before_destroy`, dependents are updated before the old object's delete. After a
    /// successful apply, no surviving object refers to one that the apply deleted.
    ///
    /// Allowed: an ordinary replacement deletes the old object while its dependents still point
    /// at it, even a dependent that waits for its own replacement to be created first, or, where
    /// decisions are made as the program runs, one whose fate is not decided yet.
    /// An ignored
    /// or Optional+Computed value, and a resource outside the targets, keeps a stale id. A
    /// destroy or a refresh takes note of a dependency that the config has since withdrawn.
    DependencyOrder = "dependency-order"
}

impl Oracle for DependencyOrder {
    fn about(&self) -> About {
        ABOUT
    }

    fn check(&self, case: &Case<'_>, _: Option<&Case<'_>>, verdict: &mut Verdict) {
        for moment in case.successes() {
            let mut order = Order { case, moment, verdict };
            for (name, _) in moment.resources() {
                order.check_writes(name);
                order.check_deletes(name);
                order.check_references(name);
            }
        }
    }
}

struct Order<'a> {
    case: &'a Case<'a>,
    moment: &'a Moment<'a>,
    verdict: &'a mut Verdict,
}

impl<'a> Order<'a> {
    /// `first` must reach the cloud before `second`, if both do.
    fn expect(
        &mut self,
        first: (&str, Operation),
        second: (&str, Operation),
        symptom: &str,
        excuse: Option<&'static str>,
    ) {
        let position = |(name, operation)| self.moment.position(name, operation);
        let Some((early, late)) = position(first).zip(position(second)) else { return };
        self.verdict.applies();
        if early > late {
            let words = |[(a, one), (b, other)]: [(&str, Operation); 2]| {
                format!("{one} {a}, then {other} {b}")
            };
            let violation = Violation::new(self.moment.index, second.0, symptom)
                .seeing(words([first, second]), words([second, first]))
                .shown_by(Witness::Precedes(
                    [second, first].map(|(name, done)| (name.to_owned(), done)),
                ));
            self.verdict.violate_unless(excuse, violation);
        }
    }

    fn check_writes(&mut self, name: &str) {
        for needed in self.moment.step.needs(name) {
            for (first, second) in itertools::iproduct!([Create, Update], [Create, Update]) {
                self.expect(
                    (needed, first),
                    (name, second),
                    "a dependent is written before its dependency",
                    None,
                );
            }
        }
    }

    /// What the resource's old object needs: in the last full apply, and in any targeted one since.
    fn needed(&self, name: &str) -> BTreeSet<&'a str> {
        let applies = self.case.moments[..self.moment.index]
            .iter()
            .filter(|earlier| earlier.step.command.applies());
        let since = itertools::Itertools::take_while_inclusive(applies.rev(), |earlier| {
            !earlier.applies_in_full()
        });
        since.map(|earlier| earlier.step.needs(name)).reduce(|a, b| &a & &b).unwrap_or_default()
    }

    /// Whether the engine has seen a config without the dependency, and the object holds no id of it.
    fn is_withdrawn(&self, name: &str, needed: &str) -> bool {
        let earlier = self.case.moments[..self.moment.index].iter().rev();
        let since = earlier.take_while(|earlier| !earlier.applies_in_full()).chain([self.moment]);
        let mut noted = since.map(|moment| moment.step).filter(|step| !step.command.plans_config());
        let id = |name: &str| self.moment.prior.current(name).map(|instance| instance.id.as_str());
        let object = id(name).and_then(|id| self.moment.record.before.get(id));
        let holds_id = object.is_some_and(|object| {
            object.values.any(&mut |part| part.as_str().is_some() && part.as_str() == id(needed))
        });
        noted.any(|step| step.resource(name).is_some() && !step.needs(name).contains(needed))
            && !holds_id
    }

    fn check_deletes(&mut self, name: &str) {
        let goes = |name: &str, order: [Operation; 2]| self.moment.operations(name) == order;
        let names = || self.moment.resources().map(|(name, _)| name);
        let waits = names()
            .any(|o| goes(o, [Create, Delete]) && (o == name || self.needed(o).contains(name)));
        for needed in self.needed(name) {
            let beneath = self.needed(needed).into_iter().chain([needed]);
            let cannot_wait = (waits || !self.case.traits.binding_plan)
                && beneath
                    .into_iter()
                    .any(|other| self.moment.operations(other) == [Delete, Create]);
            let excuse = cannot_wait.then_some("a dependency deletes first");
            let excuse = excuse.or(self
                .is_withdrawn(name, needed)
                .then_some("the config has withdrawn the dependency"));
            self.expect(
                (name, Delete),
                (needed, Delete),
                "a dependency is deleted before its dependent",
                excuse,
            );
            let still_needed = self.moment.step.needs(name).contains(needed);
            if still_needed && self.moment.operations(needed) == [Create, Delete] {
                self.expect(
                    (name, Update),
                    (needed, Delete),
                    "an old object is deleted before its dependent is updated",
                    None,
                );
            }
        }
    }

    fn check_references(&mut self, name: &str) {
        let (record, live) = (self.moment.record, self.moment.live(name));
        let Some(expected) = self.moment.settled.resources.get(name) else { return };
        for path in live.paths() {
            let Some(id) = live.get(&path).and_then(|part| part.as_str()) else { continue };
            if record.before.contains_key(id) && !record.after.contains_key(id) {
                let kept = expected.kept.get(&path) == live.get(&path) || !expected.certain;
                let violation = Violation::new(
                    self.moment.index,
                    name,
                    "a surviving object refers to a deleted one",
                );
                let violation = violation.at(&path).seeing("the id of a live object", id).echo();
                self.verdict
                    .violate_unless(kept.then_some("the config lets the stale id stay"), violation);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::oracle::fixture::Fixture;

    fn pair(ignored: &[&str]) -> Json {
        json!([
            {"name": "a", "type": "thing", "create_before_destroy": true},
            {"name": "b", "type": "thing", "values": {"note": {"$ref": "a.id"}}, "ignore_changes": ignored},
        ])
    }

    #[test]
    fn each_kind_of_order_is_held() {
        let steps = json!([
            {"resources": pair(&[])},
            {"replace": ["a"], "refresh": false, "resources": pair(&[])},
            {"command": "destroy", "refresh": false, "resources": pair(&[])},
        ]);
        let symptoms = [
            "a dependent is written before its dependency",
            "an old object is deleted before its dependent is updated",
            "a dependency is deleted before its dependent",
        ];
        for (step, symptom) in symptoms.into_iter().enumerate() {
            let mut run = Fixture::run(steps.clone());
            run.assert_passes(&DependencyOrder);
            let last = run.trace[step].calls.len() - 1;
            run.trace[step].calls.swap(last - 1, last);
            run.assert_fails(&DependencyOrder, symptom);
        }
    }

    #[test]
    fn a_withdrawn_dependency_may_go_first_unless_the_object_still_refers_to_it() {
        for (link, is_exempt) in [
            (("depends_on", json!(["a"])), true),
            (("values", json!({"note": {"$ref": "a.id"}})), false),
        ] {
            let config = |(key, value): (&str, Json)| json!([{"name": "a", "type": "thing"}, {"name": "b", "type": "thing", key: value}]);
            let destroy = json!({"command": "destroy", "refresh": false, "resources": config(("values", json!({})))});
            let mut run = Fixture::run(json!([{"resources": config(link)}, destroy]));
            run.trace[1].calls.reverse();
            if is_exempt {
                run.assert_exempts(&DependencyOrder, "the config has withdrawn the dependency");
            } else {
                run.assert_fails(&DependencyOrder, "a dependency is deleted before its dependent");
            }
        }
    }

    #[test]
    fn a_dependency_may_delete_first_only_where_its_dependents_fate_is_still_open() {
        let config = json!([{"name": "a", "type": "thing"}, {"name": "b", "type": "thing", "depends_on": ["a"]}]);
        let mut run = Fixture::run(
            json!([{"resources": config}, {"replace": ["a", "b"], "refresh": false, "resources": config}]),
        );
        run.trace[1].calls.swap(0, 1);
        run.assert_fails(&DependencyOrder, "a dependency is deleted before its dependent");
        run.traits.binding_plan = false;
        run.assert_exempts(&DependencyOrder, "a dependency deletes first");
    }

    #[test]
    fn only_an_ignored_reference_may_go_stale() {
        let mut run = Fixture::run(
            json!([{"resources": pair(&[])}, {"replace": ["a"], "resources": pair(&["note"])}]),
        );
        run.assert_exempts(&DependencyOrder, "the config lets the stale id stay");
        run.scenario.steps[1].resources[1].ignore_changes.clear();
        run.assert_fails(&DependencyOrder, "a surviving object refers to a deleted one");
    }
}
