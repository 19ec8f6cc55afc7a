use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Case, StepRun, Symptom, Verdict, Witness, first_that_holds};
use crate::cloud::Operation::{self, Create, Delete, Read, Update};
use crate::cloud::{Call, Outcome, label_of};
use crate::scenario::{
    Attribute, Command, ID, Layout, Mode, Path, Reference, Resource, Value, address,
};
use crate::trace::Action;
use crate::waiver::Waiver;

rule! {
    /// Dependencies are written first, and dependents that are being deleted go first. Nothing is
    /// written after what it needs has failed. Under `create_before_destroy`, dependents are updated
    /// before the old object's delete. Without it, and where a plan binds, a removed dependent is
    /// deleted before its dependency is updated. After a successful apply, no surviving object refers to one
    /// that the apply deleted, and a targeted one deletes nothing that what it leaves out needs.
    /// A command that does not reach an object, or fails to delete it, leaves its dependencies in state.
    /// One that applies no config also leaves those of each attribute, where state has them.
    ///
    /// Allowed: an ordinary replacement deletes the old object while its dependents still point
    /// at it, even a dependent that waits for its own replacement to be created first, or, where
    /// decisions are made as the program runs, one that no force-new attribute ties to it. An ignored or
    /// Optional+Computed value keeps a stale id, and so does a resource outside the targets. An
    /// apply may delete what it names. A destroy or a refresh takes note of a
    /// dependency that the config has since withdrawn, and a move by hand erases dependencies. Where
    /// state names only direct dependencies, a chain of them ends at an object that is gone. In an
    /// apply, an object whose provider configuration refers to a resource may outlive that.
    "dependency-order", Alone(check)
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    case.steps.iter().for_each(|run| check_stored(run, verdict));
    for run in case.steps.iter().filter(|run| run.step.command.writes()) {
        let needed = run.resources().map(|(name, _)| (name, needed(case, run, name))).collect();
        let mut order = Order { case, run, needed, verdict };
        run.record.said.deferred.iter().for_each(|name| order.check_writes(name, &[Read]));
        for (name, _) in run.resources() {
            order.check_writes(name, &[Create, Update]);
            if run.succeeded() {
                order.check_deletes(name);
                order.check_removal(name);
                order.check_references(name);
                order.check_survival(name);
            }
        }
    }
}

/// Stored dependencies order the deletes of a later step, so they last as long as both objects do.
fn check_stored(run: &StepRun<'_>, verdict: &mut Verdict) {
    if !run.step.moved.is_empty() || run.applies_in_full() || run.step.command == Command::StackMove
    {
        return;
    }
    let stays = |needed: &&String| {
        let mut held =
            run.prior.0.iter().filter(|one| address::covers(needed, &one.name)).peekable();
        held.peek().is_some()
            && held.all(|one| run.holder(&one.id).is_some_and(|now| now.name == one.name))
    };
    for old in &run.prior.0 {
        let Some(new) = run.holder(&old.id).filter(|new| new.name == old.name) else { continue };
        // Where the config declares the resource, an engine may store the dependencies that it has now.
        let is_declared = |needed: &&String| match run.layout.instance(&old.name) {
            Some(own) => own.depends_on.iter().any(|one| address::covers(needed, one)),
            None => true,
        };
        if let Some(lost) = old.needs.difference(&new.needs).filter(stays).find(is_declared) {
            let violation = run
                .violation(&old.name, Symptom::DependencyForgotten)
                .shown_by(Witness::StoresNoDependency(lost.clone()));
            verdict.violate(violation.seeing(lost, format!("[{}]", new.needs.iter().join(", "))));
        }
        // These decide which dependents a delete-first replacement takes with it.
        let still_holds = |(attribute, needed): &&(String, String)| {
            let refers = |own: &Resource| {
                own.values.field(attribute).references().any(|to| to.resource == *needed)
            };
            stays(&needed) && run.layout.instance(&old.name).is_none_or(refers)
        };
        let mut lost = old.attribute_needs.difference(&new.attribute_needs).filter(still_holds);
        if let Some((attribute, needed)) = lost.next().filter(|_| !run.step.command.applies()) {
            let violation = run.violation(&old.name, Symptom::DependencyForgotten);
            verdict.violate(violation.seeing(format!("{attribute} on {needed}"), "no such entry"));
        }
    }
}

/// The instances that the existing object of `name` depends on. A dependency counts only if the
/// last full apply and every apply since had it.
fn needed<'a>(case: &'a Case<'_>, run: &'a StepRun<'_>, name: &str) -> BTreeSet<&'a str> {
    let since = case.steps[..run.index]
        .iter()
        .rev()
        .take_while_inclusive(|earlier| !earlier.applies_in_full());
    let ids = |earlier: &'a StepRun<'_>| {
        let state = &earlier.record.said.state;
        let holder = earlier.holder(&run.old(name)?.id)?;
        // A failed apply may have imported the object without recording its dependencies.
        let is_only_adopted = !earlier.succeeded()
            && !earlier.prior.tracks(&holder.id)
            && earlier.operations(&holder.name).is_empty();
        let needs = earlier
            .layout
            .needs(&holder.name)
            .iter()
            .filter(|_| earlier.step.command.applies() && !is_only_adopted);
        Some(
            needs
                .filter_map(|other| state.current(other))
                .map(|other| other.id.as_str())
                .collect::<BTreeSet<_>>(),
        )
    };
    let counts = |earlier: &&StepRun<'_>| {
        earlier.step.command.applies()
            || [Command::StateMove, Command::StackMove].contains(&earlier.step.command)
    };
    let ids = since.filter(counts).filter_map(ids).reduce(|a, b| &a & &b).unwrap_or_default();
    let is_current = |id: &&str| run.old(run.owner(id)).is_some_and(|old| old.id == *id);
    ids.into_iter().filter(is_current).map(|id| run.owner(id)).collect()
}

struct Order<'a> {
    case: &'a Case<'a>,
    run: &'a StepRun<'a>,
    needed: BTreeMap<&'a str, BTreeSet<&'a str>>,
    verdict: &'a mut Verdict,
}

impl<'a> Order<'a> {
    fn needed(&self, name: &str) -> impl Iterator<Item = &'a str> {
        self.needed.get(name).into_iter().flatten().copied()
    }

    /// `first` must end before `second` begins, if both reach the cloud.
    fn expect(
        &mut self,
        first: (&str, Operation),
        second: (&str, Operation),
        symptom: Symptom,
        excuse: Option<Waiver>,
    ) {
        let position = |(name, operation)| self.run.position(name, operation);
        let Some((early, late)) = position(first).zip(position(second)) else { return };
        self.verdict.applies();
        let calls = &self.run.record.calls;
        if early + calls[late].overlaps >= late {
            let words = |[(a, one), (b, other)]: [(&str, Operation); 2], link| {
                format!("{one} {a}, {link} {other} {b}")
            };
            let link = if early > late { "then" } else { "at the same time as" };
            let violation = self
                .run
                .violation(second.0, symptom)
                .seeing(words([first, second], "then"), words([second, first], link))
                .shown_by_slow(label_of(&calls[early].id))
                .shown_by(Witness::Precedes(
                    [second, first].map(|(name, done)| (name.to_owned(), done)),
                ));
            let is_of_delete = [first.1, second.1].contains(&Delete);
            let is_provided = is_of_delete && self.has_dependent_provider(first.0);
            self.verdict.violate_unless(
                excuse.or(is_provided.then_some(Waiver::ProviderNeedsIt)),
                violation,
            );
        }
    }

    /// Whether `name`, or something that it needs, has had a provider configuration that refers to a
    /// resource. Only a destroy can then always delete in order.
    fn has_dependent_provider(&self, name: &str) -> bool {
        let so_far =
            self.case.scenario.steps[..=self.run.index].iter().flat_map(|step| &step.resources);
        let mut users = so_far.filter(|one| one.provider_token.references().next().is_some());
        let old = self.run.old(name).map_or(name, |old| &old.name);
        !self.run.step.command.destroys()
            && users.any(|user| {
                self.needed(name).chain([name, old]).any(|one| address::covers(&user.name, one))
            })
    }

    fn check_writes(&mut self, name: &str, operations: &[Operation]) {
        let run = self.run;
        for second in
            operations.iter().copied().filter(|second| run.position(name, *second).is_some())
        {
            for needed in run.layout.needs(name) {
                for first in [Create, Update] {
                    self.expect(
                        (needed, first),
                        (name, second),
                        Symptom::WrittenBeforeDependency,
                        None,
                    );
                }
                let has_failed = |(_, call): &(usize, &Call)| {
                    matches!(call.operation, Create | Update) && call.outcome != Outcome::Done
                };
                if let Some((_, call)) = run.calls(needed).find(has_failed) {
                    let violation = run.violation(name, Symptom::WrittenAfterFailure);
                    self.verdict.violate(violation.seeing(
                        format!("nothing, since {} {needed} failed", call.operation),
                        format!("{second} {name}"),
                    ));
                }
            }
        }
    }

    /// Whether the dependency of `name` on `needed` is no longer binding: a destroy, a
    /// refresh or a state command has run on a config without it, and the object does
    /// not hold the id of `needed`.
    fn is_withdrawn(&self, name: &str, needed: &str) -> bool {
        let earlier = self.case.steps[..self.run.index].iter().rev();
        let since = earlier.take_while(|earlier| !earlier.applies_in_full()).chain([self.run]);
        let mut noted = since
            .filter(|run| !run.step.command.plans_config() || run.step.flags.run_program)
            .map(|run| &run.layout);
        let id = |name: &str| self.run.old(name).map(|instance| instance.id.as_str());
        let object = id(name).and_then(|id| self.run.record.before.get(id));
        // An id at an ignored or Optional+Computed path does not count. It plans no change, and
        // state then takes its dependencies from the config.
        let lets_stay =
            |path: &Path| {
                let is_open =
                    |(_, attribute): &(Path, &Attribute)| attribute.mode == Mode::OptionalComputed;
                self.run.layout.instance(name).is_some_and(|own| {
                    own.ignore_changes.iter().any(|ignored| ignored.overlaps(path))
                }) || self.run.forecast.resources[name]
                    .block
                    .attributes_along(path)
                    .iter()
                    .any(is_open)
            };
        let holds_id = object.zip(id(needed)).is_some_and(|(object, id)| {
            let is_id =
                |part: &Value| part.as_str() == Some(id) || part.items().contains(&id.into());
            object
                .values
                .paths()
                .iter()
                .any(|path| object.values.get(path).is_some_and(is_id) && !lets_stay(path))
        });
        noted.any(|layout| layout.instance(name).is_some() && !layout.needs(name).contains(needed))
            && !holds_id
    }

    /// Whether `name` depended on `needed` only through an object that no longer exists. That
    /// breaks the chain where state records only direct dependencies (Pulumi).
    fn is_cut_off(&self, name: &str, needed: &str) -> bool {
        let is_gone = |link: &str| {
            self.run.old(link).is_none_or(|old| !self.run.record.before.contains_key(&old.id))
        };
        let is_cut = |layout: &Layout| {
            let is_link = |one: &&Resource| {
                layout.needs(name).contains(&one.name) && layout.needs(&one.name).contains(needed)
            };
            layout.instance(name).is_some_and(|own| !own.dependencies().contains(needed))
                && layout.managed().filter(is_link).any(|link| is_gone(&link.name))
        };
        let mut earlier = self.case.steps[..self.run.index].iter();
        !self.case.traits.depends_by_block && earlier.any(|earlier| is_cut(&earlier.layout))
    }

    /// Whether state and config agree that deleting `needed` first forces `name` to be replaced:
    /// a force-new attribute of it is the id of `needed`.
    fn must_go_with(&self, name: &str, needed: &str) -> bool {
        let run = self.run;
        let Some((old, own)) = run.old(name).zip(run.layout.instance(name)) else { return false };
        let forces = |(key, source): &(String, String)| {
            let fields = run.forecast.resources[name].block.fields();
            source == needed
                && fields.and_then(|all| all.get(key)).is_some_and(|one| one.force_new)
                && *own.values.field(key) == Value::Reference(Reference::to(needed, ID))
        };
        run.step.is_whole()
            && run.operations(needed) == [Delete, Create]
            && own.ignore_changes.is_empty()
            && old.attribute_needs.iter().any(forces)
    }

    fn check_deletes(&mut self, name: &str) {
        let run = self.run;
        let goes = |name: &str, order: [Operation; 2]| run.operations(name) == order;
        let deleted =
            self.needed(name).filter(|needed| run.position(needed, Delete).is_some()).collect_vec();
        let waits = !deleted.is_empty()
            && run.resources().any(|(other, _)| {
                goes(other, [Create, Delete])
                    && (other == name || self.needed(other).contains(&name))
            });
        for needed in deleted {
            let deletes_first =
                self.needed(needed).chain([needed]).any(|other| goes(other, [Delete, Create]));
            let may_wait = if self.case.traits.binding_plan {
                waits
            } else {
                !self.must_go_with(name, needed)
            };
            let excuse = first_that_holds([
                (may_wait && deletes_first, Waiver::DependencyDeletesFirst),
                (self.is_withdrawn(name, needed), Waiver::DependencyWithdrawn),
                (self.is_cut_off(name, needed), Waiver::LinkIsGone),
            ]);
            self.expect((name, Delete), (needed, Delete), Symptom::DeletedBeforeDependent, excuse);
            if run.layout.needs(name).contains(needed) && goes(needed, [Create, Delete]) {
                self.expect((name, Update), (needed, Delete), Symptom::DeletedBeforeUpdate, None);
            }
        }
    }

    fn check_removal(&mut self, name: &str) {
        let (case, run) = (self.case, self.run);
        // The flag reverses this order, for its resource and for all that this depends on.
        let has_flag = || {
            case.scenario.steps[..=run.index]
                .iter()
                .flat_map(|step| &step.resources)
                .any(|one| one.create_before_destroy)
        };
        if !case.traits.binding_plan || run.operations(name) != [Delete] || has_flag() {
            return;
        }
        for needed in
            self.needed(name).filter(|needed| run.operations(needed) == [Update]).collect_vec()
        {
            let excuse = self.is_withdrawn(name, needed).then_some(Waiver::DependencyWithdrawn);
            self.expect((name, Delete), (needed, Update), Symptom::DeletedAfterUpdate, excuse);
        }
    }

    fn check_references(&mut self, name: &str) {
        let (run, live) = (self.run, self.run.live(name));
        let Some(expected) = run.settled.resources.get(name) else { return };
        for path in live.paths() {
            let Some(id) = live.get(&path).and_then(|part| part.as_str()) else { continue };
            if !run.record.before.contains_key(id) || run.record.after.contains_key(id) {
                continue;
            }
            let [kept, held] = [&expected.kept, live]
                .map(|values| self.case.traits.as_api_shows(&expected.block, values));
            let may_stay = expected.kept.get(&path) == live.get(&path)
                || kept.get(&path).is_some_and(|kept| held.get(&path) == Some(kept))
                || !expected.certain;
            let violation = run.violation(name, Symptom::RefersToDeleted);
            let violation = violation.at(&path).seeing("the id of a live object", id).consequence();
            self.verdict.violate_unless(may_stay.then_some(Waiver::StaleIdStays), violation);
        }
    }

    /// A targeted command must not delete a dependency of a resource that it leaves out, unless an
    /// apply names that dependency as a target.
    fn check_survival(&mut self, name: &str) {
        let (run, step) = (self.run, self.run.step);
        let is_left_out =
            !step.is_whole() && run.action(name) == Action::Same && !run.live(name).is_null();
        // If the dependent is still declared, its current config decides what it depends on.
        let is_released = |needed: &str| {
            run.layout.instance(name).is_some() && !run.layout.needs(name).contains(needed)
        };
        for needed in self
            .needed(name)
            .filter(|needed| is_left_out && run.operations(needed) == [Delete])
            .collect_vec()
        {
            self.verdict.applies();
            let is_named = step.command.applies()
                && step.targets.iter().any(|target| address::covers(target, needed));
            let violation = run.violation(name, Symptom::DependentSurvives);
            let violation = violation
                .seeing(
                    format!("{needed} stays, or {name} goes first"),
                    format!("only {needed} is deleted"),
                )
                .shown_by(Witness::Deletes(needed.to_string(), Some(name.to_string())));
            let excuse = first_that_holds([
                (is_named, Waiver::ApplyNamesDependency),
                (is_released(needed), Waiver::DependencyWithdrawn),
                (self.is_cut_off(name, needed), Waiver::LinkIsGone),
            ]);
            self.verdict.violate_unless(excuse, violation);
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
            run.assert_passes(&RULE);
            let last = run.trace[step].calls.len() - 1;
            run.trace[step].calls.swap(last - 1, last);
            run.assert_fails(&RULE, symptom);
        }
    }

    #[test]
    fn a_refresh_keeps_what_each_attribute_depends_on() {
        let steps =
            json!([{"resources": pair(&[])}, {"command": "refresh-only", "resources": pair(&[])}]);
        let mut run = Fixture::run(steps);
        let store = |run: &mut Fixture, step: usize| {
            let held = run.trace[step].said.state.0.iter_mut().find(|one| one.name == "b");
            held.unwrap().attribute_needs.insert(("note".into(), "a".into()));
        };
        store(&mut run, 0);
        run.assert_fails(&RULE, "state forgets a dependency that still holds");
        store(&mut run, 1);
        run.assert_passes(&RULE);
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
                run.assert_exempts(&RULE, Waiver::DependencyWithdrawn);
            } else {
                run.assert_fails(&RULE, "a dependency is deleted before its dependent");
            }
        }
    }

    #[test]
    fn only_a_destroy_keeps_the_order_of_what_a_provider_configuration_needs() {
        let b = json!({"name": "b", "type": "thing", "provider_token": {"$ref": "a.id"}});
        let config = json!([{"name": "a", "type": "thing"}, b]);
        let reversed = |last: Json| {
            let mut run = Fixture::run(json!([{"resources": config}, last]));
            run.trace[1].calls.swap(0, 1);
            run
        };
        reversed(json!({"replace": ["a", "b"], "refresh": false, "resources": config}))
            .assert_exempts(&RULE, Waiver::ProviderNeedsIt);
        reversed(json!({"command": "destroy", "refresh": false, "resources": config}))
            .assert_fails(&RULE, "a dependency is deleted before its dependent");
    }

    #[test]
    fn a_chain_ends_at_a_lost_object_only_where_state_has_just_the_links() {
        let after = |name: &str, needs: &[&str]| json!({"name": name, "type": "thing", "depends_on": needs});
        let config = [after("a", &[]), after("b", &["a"]), after("c", &["b"])];
        let mut run = Fixture::run(
            json!([{"resources": config}, {"drift": [{"delete": {"resource": "b"}}], "resources": []}]),
        );
        run.trace[1].calls.sort_by_key(|call| call.id.clone());
        run.assert_fails(&RULE, "a dependency is deleted before its dependent");
        run.traits.depends_by_block = false;
        run.assert_exempts(&RULE, Waiver::LinkIsGone);
        run.scenario.steps[0].resources[2].depends_on.insert("a".into());
        run.assert_fails(&RULE, "a dependency is deleted before its dependent");
    }

    #[test]
    fn a_survivor_keeps_what_it_needed_through_a_lost_object_unless_state_has_just_the_links() {
        let after = |name: &str, needs: &[&str]| json!({"name": name, "type": "thing", "depends_on": needs});
        let config = [after("a", &[]), after("b", &["a"]), after("c", &["b"])];
        let last =
            json!({"drift": [{"delete": {"resource": "b"}}], "resources": [after("c", &[])]});
        let mut run = Fixture::run(json!([{"resources": config}, last]));
        run.scenario.steps[1].resources.clear();
        run.scenario.steps[1].excludes.insert("c".into());
        run.assert_fails(&RULE, "a dependency is deleted while its dependent survives");
        run.traits.depends_by_block = false;
        run.assert_exempts(&RULE, Waiver::LinkIsGone);
        run.scenario.steps[0].resources[2].depends_on.insert("a".into());
        run.assert_fails(&RULE, "a dependency is deleted while its dependent survives");
    }

    #[test]
    fn a_dependency_may_delete_first_only_where_its_dependents_fate_is_still_open() {
        let config = json!([{"name": "a", "type": "thing"}, {"name": "b", "type": "thing", "depends_on": ["a"]}]);
        let mut run = Fixture::run(
            json!([{"resources": config}, {"replace": ["a", "b"], "refresh": false, "resources": config}]),
        );
        run.trace[1].calls.swap(0, 1);
        run.assert_fails(&RULE, "a dependency is deleted before its dependent");
        run.traits.binding_plan = false;
        run.assert_exempts(&RULE, Waiver::DependencyDeletesFirst);
    }

    #[test]
    fn a_dependent_whose_force_new_attribute_holds_the_id_goes_before_a_delete_first_replacement() {
        let config = json!([{"name": "a", "type": "thing"}, {"name": "b", "type": "thing", "values": {"zone": {"$ref": "a.id"}}}]);
        let mut run = Fixture::run(
            json!([{"resources": config}, {"replace": ["a", "b"], "refresh": false, "resources": config}]),
        );
        let attributes = &mut run.scenario.schemas.get_mut("thing").unwrap().attributes;
        attributes.get_mut("zone").unwrap().force_new = true;
        run.traits.binding_plan = false;
        run.trace[1].calls.swap(0, 1);
        run.assert_exempts(&RULE, Waiver::DependencyDeletesFirst);
        let held = run.trace[0].said.state.0.iter_mut().find(|one| one.name == "b");
        held.unwrap().attribute_needs.insert(("zone".into(), "a".into()));
        run.assert_fails(&RULE, "a dependency is deleted before its dependent");
    }

    #[test]
    fn a_targeted_apply_deletes_a_dependency_of_what_it_leaves_out_only_if_it_names_it() {
        let [a, c] = ["a", "c"].map(|name| json!({"name": name, "type": "thing"}));
        let b = json!({"name": "b", "type": "thing", "depends_on": ["a"]});
        let mut run = Fixture::run(
            json!([{"resources": [a, b, c]}, {"resources": [c, {"name": "b", "type": "thing"}]}]),
        );
        run.scenario.steps[1].resources.pop();
        run.scenario.steps[1].targets.insert("a".into());
        run.assert_exempts(&RULE, Waiver::ApplyNamesDependency);
        run.scenario.steps[1].targets = ["c".to_owned()].into();
        run.assert_fails(&RULE, "a dependency is deleted while its dependent survives");
    }

    #[test]
    fn a_removed_dependent_goes_before_its_dependency_is_updated() {
        let a = |note| crate::oracle::fixture::note("a", note);
        let b = json!({"name": "b", "type": "thing", "depends_on": ["a"]});
        let mut run = Fixture::run(
            json!([{"resources": [a("x"), b]}, {"refresh": false, "resources": [a("y")]}]),
        );
        run.assert_passes(&RULE);
        run.trace[1].calls.reverse();
        run.assert_fails(&RULE, "a removed dependent is deleted after its dependency is updated");
    }

    #[test]
    fn nothing_is_written_after_its_dependency_has_failed() {
        let mut run = Fixture::run(json!([{"resources": pair(&[])}]));
        run.trace[0].calls[0].outcome = Outcome::FailedAfter;
        run.assert_fails(&RULE, "a dependent is written although its dependency failed");
    }

    #[test]
    fn only_an_ignored_reference_may_go_stale() {
        let mut run = Fixture::run(
            json!([{"resources": pair(&[])}, {"replace": ["a"], "resources": pair(&["note"])}]),
        );
        run.assert_exempts(&RULE, Waiver::StaleIdStays);
        run.scenario.steps[1].resources[1].ignore_changes.clear();
        run.assert_fails(&RULE, "a surviving object refers to a deleted one");
    }

    #[test]
    fn a_write_must_not_even_begin_before_its_dependency_has_ended() {
        let mut run = Fixture::run(json!([{"resources": pair(&[])}]));
        run.trace[0].calls[1].overlaps = 1;
        let found = run.verdict(&RULE).violations.remove(0);
        assert_eq!(found.actual, "create b, at the same time as create a");
        assert_eq!(found.slow_block.as_deref(), Some("a"));
    }

    #[test]
    fn a_refresh_keeps_the_dependencies_that_the_config_has_not_withdrawn() {
        let a = json!({"name": "a", "type": "thing"});
        let b = |needs: &[&str]| json!({"name": "b", "type": "thing", "depends_on": needs});
        for (later, fails) in
            [(json!([a, b(&["a"])]), true), (json!([a]), true), (json!([a, b(&[])]), false)]
        {
            let mut run = Fixture::run(
                json!([{"resources": [a, b(&["a"])]}, {"command": "refresh-only", "resources": later}]),
            );
            run.assert_passes(&RULE);
            run.trace[1].said.state.0.iter_mut().for_each(|held| held.needs.clear());
            let symptoms = run.verdict(&RULE).violations.into_iter().map(|found| found.symptom);
            assert_eq!(symptoms.eq(["state forgets a dependency that still holds"]), fails);
        }
    }
}
