//! Runs many scenarios in few engine calls.
//!
//! Each scenario keeps its own state and cloud. So any scenarios whose next steps run the same
//! command can share a call, and if one scenario breaks the call, it can be repeated without that
//! one. Scenarios that begin alike run those steps once, and each goes on from a copy.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use crate::cloud::Cloud;
use crate::engine::{Batch, Member, Tuning, Workspace};
use crate::error::{Error, Result};
use crate::model::Situation;
use crate::plugin::tag;
use crate::process::check_interrupt;
use crate::scenario::{Command, Feature, Invocation, Layout, Scenario};
use crate::target::Target;
use crate::trace::{Failure, Record, State, Trace, Traits};
use crate::waiver::Waiver;

/// A failure that names no scenario is traced by bisecting the pack. Once this many scenarios have
/// been traced to the same failure in one step, any further group with that failure is abandoned:
/// most of the pack may have it, and tracing each scenario costs several calls.
const ENOUGH_CULPRITS: usize = 2;

/// Limits the reruns of one call. An engine that reports one failure per call could otherwise need
/// a call for each scenario.
const MAX_RERUNS: usize = 6;
/// The most resource instances in one engine call. A call's cost grows faster than the size of its
/// graph, so a larger group is split over several calls.
const MAX_BATCH: usize = 220;

/// A scenario part of the way through.
struct Runner<'a> {
    scenario: &'a Scenario,
    layouts: &'a [Layout],
    /// For each step, a hash of the history up to it.
    histories: Vec<u64>,
    cloud: Cloud,
    saved: serde_json::Value,
    trace: Trace,
    is_given_up: bool,
}

impl<'a> Runner<'a> {
    fn failure(&self) -> Option<&Failure> {
        self.trace.last()?.said.failure.as_ref()
    }

    fn next(&self) -> Option<Invocation> {
        let is_over = self.is_given_up || has_crashed(&self.trace);
        self.scenario.steps.get(self.trace.len()).filter(|_| !is_over).map(|step| step.invocation())
    }

    fn may_spoil_a_call(&self, traits: &Traits) -> bool {
        let (Self { scenario, layouts, .. }, state) = (self, &self.state());
        let situation = Situation {
            scenario,
            layouts,
            index: self.trace.len(),
            state,
            world: self.cloud.world(),
            traits,
        };
        // Once an engine with a binding plan is applying, an error does not stop other scenarios.
        let is_harmless = |(waiver, _): &(Waiver, _)| {
            *waiver == Waiver::Interrupted
                || ((traits.binding_plan
                    || scenario.steps[situation.index].flags.continue_on_error)
                    && [Waiver::InjectedFault, Waiver::UpdateOfDeleted].contains(waiver))
        };
        scenario.steps[situation.index].fails_reads()
            || !situation.forecast(None).refusals.iter().all(is_harmless)
    }

    fn has_state(&self) -> bool {
        self.trace
            .last()
            .is_some_and(|last| !last.said.state.0.is_empty() || !last.said.outputs.is_empty())
    }

    /// Records a step that does nothing, such as `state rm` with no address, without an engine
    /// call.
    fn idle(&mut self) {
        let mut member = self.member(String::new());
        if let Some(Record { said, .. }) = self.trace.last() {
            member.said.state = said.state.clone();
            member.said.outputs = said.outputs.clone();
            member.said.stored_marks = said.stored_marks.clone();
            member.said.input_marks = said.input_marks.clone();
            member.said.urns = said.urns.clone();
            member.said.stored_reads = said.stored_reads.clone();
        }
        self.commit(member);
    }

    fn state(&self) -> State {
        self.trace.last().map(|record| record.said.state.clone()).unwrap_or_default()
    }

    /// This scenario's part in a batch. It has copies of the state and the cloud, so that the step
    /// can be retried.
    fn member(&self, prefix: String) -> Member<'a> {
        let member = Member::new(self.scenario, self.trace.len(), self.layouts, self.cloud.clone());
        Member { prefix, prior: self.state(), saved: self.saved.clone(), ..member }
    }

    fn commit(&mut self, member: Member<'_>) {
        let before = self.cloud.world().clone();
        self.cloud = std::mem::take(&mut member.cloud.lock());
        let (calls, after) = (self.cloud.take_calls(), self.cloud.world().clone());
        let requests = std::mem::take(&mut self.cloud.requests);
        self.saved = member.saved;
        self.trace.push(Record { before, said: member.said, calls, after, requests });
    }
}

/// Whether the last step crashed. A scenario continues after an error, but ends at a crash.
pub(super) fn has_crashed(trace: &Trace) -> bool {
    trace.last().and_then(|record| record.said.failure.as_ref()).is_some_and(Failure::ends_history)
}

pub(crate) fn run(
    workspace: &mut dyn Workspace,
    target: &dyn Target,
    traits: &Traits,
    scenarios: &[&Scenario],
    tuning: Tuning,
    is_patient: bool,
) -> Result<Vec<Trace>> {
    let layouts: Vec<Vec<Layout>> =
        scenarios.iter().map(|scenario| traits.layouts(scenario)).collect();
    let runners = scenarios.iter().zip(&layouts).map(|(scenario, layouts)| Runner {
        scenario,
        layouts,
        histories: scenario.history_hashes(),
        cloud: Cloud::default(),
        saved: serde_json::Value::Null,
        trace: Trace::new(),
        is_given_up: false,
    });
    let is_fast = tuning == Tuning::Fast;
    let shares_steps = is_fast && workspace.can_copy_state() && !target.packing().is_isolated;
    let mut pack = Pack {
        workspace,
        runners: runners.collect(),
        tuning,
        is_patient,
        holds_writes: is_fast && traits.features.contains(&Feature::Slow),
        culprits: Vec::new(),
        reruns: 0,
    };
    while let Some((invocation, mut group)) = pack.next_group() {
        group.retain(|&slot| {
            let runner = &mut pack.runners[slot];
            let (index, state) = (runner.trace.len(), runner.state());
            target.prepare_step(
                &mut runner.cloud,
                runner.scenario,
                index,
                &runner.layouts[index],
                &state,
            );
            let is_idle = runner.scenario.steps[index].is_idle();
            is_idle.then(|| runner.idle()).is_none()
        });
        let followers = if shares_steps && !invocation.is_encrypted {
            pack.take_followers(&mut group)
        } else {
            Vec::new()
        };
        pack.culprits.clear();
        let step_of = |slot: &usize| {
            let runner = &pack.runners[*slot];
            &runner.scenario.steps[runner.trace.len()]
        };
        let flags: usize = group.iter().map(|slot| step_of(slot).replace.len()).sum();
        let kind_of_call = |slot: &usize| {
            let runner = &pack.runners[*slot];
            // One error can fail a whole call, so the scenarios for which the model predicts an
            // error get a separate call.
            let is_suspect = group.len() > 2 && runner.may_spoil_a_call(traits);
            // A destroy plans the config only if there is state, and another scenario's would count.
            let is_empty_destroy = invocation.command.destroys() && !runner.has_state();
            // Forced replacements are one list for the whole call, so other scenarios' flags could
            // bear on a trigger. Plain packs still try that.
            let meets_flags = is_fast
                && !traits.stores_triggers
                && runner.has_state()
                && flags > step_of(slot).replace.len()
                && step_of(slot).resources.iter().any(|one| !one.replace_triggered_by.is_empty());
            let own_call = (meets_flags && !step_of(slot).replace.is_empty()).then_some(*slot);
            (is_suspect, is_empty_destroy, meets_flags, own_call, step_of(slot).mistake.is_some())
        };
        let names_one =
            invocation.command.edits_state() && invocation.command != Command::ExportImport;
        let room = if names_one || invocation.is_encrypted { 0 } else { MAX_BATCH };
        let calls = group.iter().copied().into_group_map_by(kind_of_call).into_iter().sorted();
        let batches = calls.map(|(_, group)| pack.share_out(&group, room)).collect_vec();
        for batch in batches.iter().flatten() {
            pack.reruns = 0;
            pack.step(invocation, batch)?;
        }
        followers.into_iter().for_each(|(follower, leader)| pack.copy_step(leader, follower));
    }
    Ok(pack.runners.into_iter().map(|runner| runner.trace).collect())
}

struct Pack<'a, 'w> {
    workspace: &'w mut dyn Workspace,
    runners: Vec<Runner<'a>>,
    tuning: Tuning,
    is_patient: bool,
    holds_writes: bool,
    /// The summary of each failure in this step that named no scenario and was traced to one.
    culprits: Vec<String>,
    reruns: usize,
}

impl Pack<'_, '_> {
    /// Picks a command, and returns it with every scenario whose next command it is. The fewer
    /// scenarios will want a command later, the less likely it is to need another call.
    fn next_group(&self) -> Option<(Invocation, Vec<usize>)> {
        let (mut groups, mut later) = (BTreeMap::<_, Vec<usize>>::new(), Vec::new());
        for (slot, runner) in self.runners.iter().enumerate() {
            let Some(next) = runner.next() else { continue };
            groups.entry(next).or_default().push(slot);
            let rest =
                runner.scenario.steps[runner.trace.len()..].iter().map(|one| one.invocation());
            later.extend(rest.unique().skip(1));
        }
        let later = later.into_iter().counts();
        groups.into_iter().max_by_key(|(invocation, group)| {
            let wanting = group.len() + later.get(invocation).unwrap_or(&0);
            (100 * group.len() / wanting, group.len())
        })
    }

    /// Takes out of `group` each scenario that has the same history as an earlier one, through the
    /// next step. Returns each with that earlier one.
    fn take_followers(&self, group: &mut Vec<usize>) -> Vec<(usize, usize)> {
        let (mut leaders, mut followers) = (HashMap::new(), Vec::new());
        group.retain(|&slot| {
            let runner = &self.runners[slot];
            let leader = *leaders.entry(runner.histories[runner.trace.len()]).or_insert(slot);
            followers.extend((leader != slot).then_some((slot, leader)));
            leader == slot
        });
        followers
    }

    fn copy_step(&mut self, from: usize, to: usize) {
        let [old, new] = [from, to].map(|slot| tag(&self.prefix(slot)));
        let Ok([leader, follower]) = self.runners.get_disjoint_mut([from, to]) else { return };
        let saved = serde_json::from_str(&leader.saved.to_string().replace(&old, &new));
        follower.is_given_up = leader.is_given_up || saved.is_err();
        follower.saved = saved.unwrap_or_default();
        follower.cloud = leader.cloud.clone();
        follower.trace.extend(leader.trace.get(follower.trace.len()).cloned());
    }

    fn prefix(&self, slot: usize) -> String {
        if self.runners.len() == 1 { String::new() } else { format!("s{slot}_") }
    }

    /// Splits `group` into batches of similar size, each of at most about `room` instances.
    fn share_out(&self, group: &[usize], room: usize) -> Vec<Vec<usize>> {
        let size = |slot: &usize| {
            let Runner { scenario, layouts, trace, .. } = &self.runners[*slot];
            layouts[trace.len()].instances.len()
                + 1
                + scenario.steps[trace.len()].expressions.len() / 2
        };
        let count = group.iter().map(size).sum::<usize>().div_ceil(room.max(1)).min(group.len());
        let mut batches = vec![(0, Vec::new()); count];
        for slot in group.iter().sorted_by_key(|slot| std::cmp::Reverse(size(slot))) {
            if let Some((load, batch)) = batches.iter_mut().min_by_key(|(load, _)| *load) {
                *load += size(slot);
                batch.push(*slot);
            }
        }
        batches.into_iter().map(|(_, batch)| batch.into_iter().sorted().collect()).collect()
    }

    fn step(&mut self, invocation: Invocation, group: &[usize]) -> Result<()> {
        if group.is_empty() {
            return Ok(());
        }
        check_interrupt()?;
        let members =
            group.iter().map(|&slot| self.runners[slot].member(self.prefix(slot))).collect();
        let mut batch = Batch {
            invocation,
            tuning: self.tuning,
            members,
            spared: false,
            is_patient: self.is_patient,
        };
        if self.holds_writes {
            batch.hold_writes();
        }
        let stray = self.workspace.run(&mut batch)?;
        let mut failures =
            batch.members.iter().filter_map(|member| member.said.failure.as_ref()).chain(&stray);
        if let Some(failure) = failures.find(|failure| failure.is_out_of_room()) {
            return Err(Error::Unavailable(format!(
                "the disk is full; make room, or set TMPDIR ({})",
                failure.summary
            )));
        }
        if stray.is_none() && batch.has_unexplained_result() {
            let (left, right) = group.split_at(group.len() / 2);
            return self.step(invocation, left).and_then(|()| self.step(invocation, right));
        }
        let spoils = batch.has_failures() && !batch.spared;
        match (stray, batch.members.as_mut_slice()) {
            (Some(failure), [only]) => {
                self.culprits.push(failure.summary.clone());
                only.said.note_failure(failure);
            }
            (Some(failure), _) => return self.bisect(invocation, group, failure),
            (None, _) => {}
        }
        let mut again = Vec::new();
        for (&slot, member) in group.iter().zip(batch.members) {
            if spoils && member.said.failure.is_none() {
                again.push(slot);
            } else {
                self.runners[slot].commit(member);
            }
        }
        self.reruns += usize::from(!again.is_empty());
        if self.reruns > MAX_RERUNS {
            again.drain(..).for_each(|slot| self.runners[slot].is_given_up = true);
        }
        self.step(invocation, &again)
    }

    fn bisect(&mut self, invocation: Invocation, group: &[usize], failure: Failure) -> Result<()> {
        if self.culprits.iter().filter(|summary| **summary == failure.summary).count()
            >= ENOUGH_CULPRITS
        {
            group.iter().for_each(|slot| self.runners[*slot].is_given_up = true);
            return Ok(());
        }
        let (left, right) = group.split_at(group.len() / 2);
        self.step(invocation, left)?;
        self.step(invocation, right)?;
        // If neither half fails, the failure needs several scenarios together. Assign it to one of
        // them, or it would go unreported.
        let ended = |slot: &usize| self.runners[*slot].failure();
        let is_explained = group.iter().filter_map(ended).any(|own| own.kind == failure.kind);
        let carrier = group.iter().find(|slot| {
            !is_explained && ended(slot).is_none() && !self.runners[**slot].is_given_up
        });
        if let Some(record) = carrier.and_then(|slot| self.runners[*slot].trace.last_mut()) {
            record.said.failure = Some(failure);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::campaign::schedule::Schedule;
    use crate::engine::builtin::Builtin;
    use crate::scenario::Feature;
    use crate::strategies::Steering;
    use crate::target::simulated::SimulatedCloud;
    use crate::trace::FailureKind;

    /// Runs `builtin`, but one scenario's second step wrecks the call after it has taken effect.
    struct Saboteur {
        names_it: bool,
    }

    impl Workspace for Saboteur {
        fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
            Builtin::default().run(batch)?;
            let strikes =
                batch.members.iter().any(|member| member.prefix == "s5_" && member.index == 1);
            let failure = Failure::new(FailureKind::Panic, "sabotage", "");
            Ok(strikes
                .then(|| batch.blame(failure, if self.names_it { "sim_s5_thing" } else { "" }))
                .flatten())
        }
    }

    /// Runs `builtin`, and notes how many scenarios share each call that forces a replacement.
    struct ReplacingCalls(Vec<usize>);

    impl Workspace for ReplacingCalls {
        fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
            if batch.members.iter().any(|member| !member.step().replace.is_empty()) {
                self.0.push(batch.members.len());
            }
            Builtin::default().run(batch)
        }
    }

    #[test]
    fn a_trigger_beside_a_forced_replacement_shares_no_fast_call_with_another() {
        let scenarios = ["b", "c"].map(|name| {
            let config = json!([
                {"name": "a", "type": "thing"},
                {"name": name, "type": "thing", "replace_triggered_by": [{"$ref": "a.id"}]},
            ]);
            let steps = json!([{"resources": config}, {"replace": ["a"], "resources": config}]);
            let whole = json!({"format": 1, "schemas": {"thing": {}}, "steps": steps});
            Scenario::parse("", &whole.to_string()).unwrap()
        });
        let calls = |tuning| {
            let (mut calls, all) = (ReplacingCalls(Vec::new()), scenarios.each_ref());
            run(&mut calls, &SimulatedCloud, &Traits::default(), &all, tuning, false).unwrap();
            calls.0
        };
        assert_eq!([Tuning::Fast, Tuning::Plain].map(calls), [vec![1, 1], vec![2]]);
    }

    #[test]
    fn a_scenario_that_breaks_a_call_costs_the_others_nothing() {
        let mut schedule = Schedule::new(1, None, None, Some(20));
        let scenarios =
            schedule.next().unwrap().seed.generate(&[Feature::core()], &Steering::default());
        let scenarios: Vec<&Scenario> = scenarios.iter().collect();
        let calm = run(
            &mut Builtin::default(),
            &SimulatedCloud,
            &Traits::default(),
            &scenarios,
            Tuning::Fast,
            false,
        )
        .unwrap();
        for names_it in [true, false] {
            let traces = run(
                &mut Saboteur { names_it },
                &SimulatedCloud,
                &Traits::default(),
                &scenarios,
                Tuning::Fast,
                false,
            )
            .unwrap();
            assert_eq!(
                traces[5].last().unwrap().said.failure.as_ref().unwrap().summary,
                "sabotage"
            );
            assert_eq!((&traces[..5], &traces[6..]), (&calm[..5], &calm[6..]));
        }
    }

    /// A real engine's workspace, with the number of members of each call.
    struct Counting(Box<dyn Workspace>, Vec<usize>);

    impl Workspace for Counting {
        fn run(&mut self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
            self.1.push(batch.members.len());
            self.0.run(batch)
        }

        fn can_copy_state(&self) -> bool {
            self.0.can_copy_state()
        }
    }

    #[test]
    fn scenarios_that_begin_alike_share_those_steps_and_their_failed_deletes_share_a_call() {
        let subject = crate::target::Subject::new("tofu@1.11.5").unwrap();
        let config = json!([{"name": "m", "role": "module"}, {"name": "m.a", "type": "thing"}, {"name": "b", "type": "thing", "depends_on": ["m"]}]);
        let scenarios = ["b", "m.a"].map(|name| {
            let faults = json!([{"resource": name, "operation": "delete"}]);
            let steps = json!([{"resources": config}, {"faults": faults, "resources": []}]);
            Scenario::parse(
                "",
                &json!({"format": 1, "schemas": {"thing": {}}, "steps": steps}).to_string(),
            )
            .unwrap()
        });
        let [shared, apart] = [Tuning::Fast, Tuning::Plain].map(|tuning| {
            let mut counting = Counting(subject.engine.open().unwrap(), Vec::new());
            let traces = run(
                &mut counting,
                &SimulatedCloud,
                subject.traits(),
                &scenarios.each_ref(),
                tuning,
                false,
            );
            let left = |trace: &Trace| {
                trace[1].said.state.0.iter().map(|held| held.id.clone()).sorted().join(" ")
            };
            assert_eq!(traces.unwrap().iter().map(left).collect_vec(), ["b@1 m.a@1", "m.a@1"]);
            counting.1
        });
        assert_eq!((shared, apart), (vec![1, 2], vec![2, 2]));
    }
}
