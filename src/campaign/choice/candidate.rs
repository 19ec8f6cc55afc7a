//! A scenario that may be chosen: what it would meet, and what it would cost.

use super::rehearsal::rehearse;
use super::situation::{Counts, Situations};
use crate::scenario::{Command, Scenario};
use crate::target::Subject;

/// Costs are in instances: starting an engine takes as long as this many do in one step.
const CALL_COST: f32 = 18.0;

/// A crowd is there to provoke races, which no situation stands for, so each of its instances
/// counts for less.
const CROWD_EXPONENT: f32 = 0.75;

/// In a scenario that runs alone, how much the situations count that it would meet in a pack too.
const SHARE_WHEN_ALONE: f32 = 0.01;

pub(super) struct Candidate {
    pub scenario: Scenario,
    pub situations: Situations,
    pub of_calls: Situations,
    /// What it adds to the calls of a pack, and the calls that it cannot share.
    pub own_cost: f32,
    /// What the calls cost that it can share with scenarios that have the same commands.
    pub shared_cost: f32,
}

impl Candidate {
    /// `None` if no subject can run it, or the model cannot follow it.
    pub(super) fn of(mut scenario: Scenario, subjects: &[Subject]) -> Option<Self> {
        scenario.steps.retain(|step| !step.is_idle());
        let features = scenario.features();
        let subject =
            subjects.iter().find(|subject| features.is_subset(&subject.traits().features))?;
        let rehearsed = rehearse(&scenario, subject);
        if rehearsed.iter().any(|own| own.forecast.has_address_conflict) {
            return None;
        }
        let (mut own_cost, mut shared_cost) = (0.0, 0.0);
        for (step, own) in scenario.steps.iter().zip(&rehearsed) {
            let blocks = step
                .resources
                .iter()
                .map(|block| (step.instances_of(block).len().max(1) as f32).powf(CROWD_EXPONENT));
            let runs = engine_runs(step.command);
            own_cost += runs * (1.0 + blocks.sum::<f32>());
            let needs_own_call = step.command.edits_state() || own.forecast.obstacle.is_some();
            *if needs_own_call { &mut own_cost } else { &mut shared_cost } += runs * CALL_COST;
        }
        let situations = Situations::of(&scenario, &features, &rehearsed);
        let of_calls = Situations::of_calls(&scenario, &rehearsed);
        Some(Self { scenario, situations, of_calls, own_cost, shared_cost })
    }

    /// Its gain for its cost, in calls that are made anyway.
    pub(super) fn worth(&self, counts: &Counts) -> f32 {
        counts.gain(&self.situations) / self.own_cost
    }

    pub(super) fn worth_alone(&self, counts: &Counts) -> f32 {
        let gain = counts.gain(&self.of_calls) + SHARE_WHEN_ALONE * counts.gain(&self.situations);
        gain / self.cost_alone()
    }

    pub(super) fn cost_alone(&self) -> f32 {
        self.own_cost + self.shared_cost
    }
}

/// Roughly how much a command costs, against an apply.
fn engine_runs(command: Command) -> f32 {
    match command {
        Command::Plan => 1.5,
        command if command.saves_plan() => 2.5,
        _ => 1.0,
    }
}
