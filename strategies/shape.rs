//! What the scenarios of a pack share: their features and their sequence of commands.

use super::Dice;
use crate::scenario::{Command, Feature, Features, Invocation};

#[derive(Debug, Clone)]
pub(crate) struct Shape {
    pub features: Features,
    pub beats: Vec<Beat>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Beat {
    pub invocation: Invocation,
    pub mood: Mood,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mood {
    Busy,
    /// No scenario changes anything, so what the call says as a whole can be judged.
    Quiet,
    /// The same config and options as the step before.
    Again,
}

impl Shape {
    /// Switches on a random part of `offered`, so that rare combinations come up and a shallow
    /// bug cannot mask a deep one.
    pub(crate) fn generate(dice: &mut Dice<'_>, offered: &Features) -> Self {
        let density = 58 + dice.below(38);
        dice.features = offered.iter().copied().filter(|_| dice.percent(density)).collect();
        let opening = match dice.feature(&[(1, Feature::Plan), (1, Feature::RefreshOnly)]) {
            Some(feature) if dice.percent(5) => Some(command(feature)),
            _ => None,
        };
        let first =
            if dice.uses(Feature::SavedPlan, 15) { Command::SavedPlan } else { Command::Apply };
        let mut beats: Vec<Beat> =
            opening.into_iter().chain([first]).map(|c| plain(c, Mood::Busy)).collect();
        for _ in 0..dice.count(&[0, 9, 8, 3]) {
            let beat = beat(dice);
            beats.push(beat);
            // People apply what they have just planned.
            if beat.invocation.command == Command::Plan && dice.percent(75) {
                beats.push(Beat {
                    invocation: Invocation { command: Command::Apply, ..beat.invocation },
                    mood: Mood::Again,
                });
            }
        }
        if beats.last().is_some_and(|last| last.invocation.command.applies()) && dice.percent(60) {
            let checks = [(3, Feature::Plan), (1, Feature::RefreshOnly)];
            let check =
                dice.weighted(checks.into_iter().filter(|(_, check)| offered.contains(check)));
            beats.extend(check.map(|check| plain(command(check), Mood::Quiet)));
        }
        Self { features: dice.features.clone(), beats }
    }
}

fn plain(command: Command, mood: Mood) -> Beat {
    Beat { invocation: Invocation { command, refresh: true, targeted: false }, mood }
}

fn command(feature: Feature) -> Command {
    match feature {
        Feature::Plan => Command::Plan,
        Feature::SavedPlan => Command::SavedPlan,
        Feature::RefreshOnly => Command::RefreshOnly,
        _ => Command::Destroy,
    }
}

fn beat(dice: &mut Dice<'_>) -> Beat {
    let others = [
        (5, Feature::SavedPlan),
        (5, Feature::Plan),
        (5, Feature::RefreshOnly),
        (2, Feature::Destroy),
    ];
    let command =
        dice.feature(&others).filter(|_| dice.percent(45)).map_or(Command::Apply, command);
    let refresh = command == Command::RefreshOnly || !dice.uses(Feature::NoRefresh, 45);
    let quiet = dice.percent(8);
    let targeted = command.plans_config() && !quiet && dice.uses(Feature::Target, 7);
    Beat {
        invocation: Invocation { command, refresh, targeted },
        mood: if quiet { Mood::Quiet } else { Mood::Busy },
    }
}
