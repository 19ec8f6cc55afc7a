//! One mistake in a history that is valid.

use strum::IntoEnumIterator;

use super::Dice;
use crate::scenario::{Command, Feature, Flaw, Mistake, Place, Scenario, Step};

/// Puts a step before step `index`: the same config with a mistake, which that step then mends.
/// If an engine may apply the mistake, the history ends there.
pub(super) fn insert(dice: &mut Dice<'_>, scenario: &mut Scenario, index: usize) -> Option<()> {
    let mended = scenario.steps.get_mut(index).filter(|step| step.command.plans_config())?;
    // An import would now be in two steps.
    (dice.has(Feature::ImportBlock) || mended.resources.iter().all(|one| !one.import))
        .then_some(())?;
    let host = dice.pick(&mended.resources)?;
    let is_offered = |place: &Place| *place != Place::Enabled || dice.has(Feature::Disabled);
    let places: Vec<_> = Place::iter()
        .filter(|place| place.is_in(host.role, &host.name))
        .filter(is_offered)
        .collect();
    // An engine needs these before it can plan, and so evaluates them apart from the rest.
    let weight = |place: Place| match place {
        Place::Count | Place::ForEach | Place::Enabled | Place::ImportId => 12,
        _ if !place.takes_flaw() => 1,
        _ => 5,
    };
    let place = dice.weighted(places.into_iter().map(|place| (weight(place), place)))?;
    let has_ephemeral = dice.has(Feature::EphemeralValue);
    let flaws = Flaw::iter().filter(|flaw| *flaw != Flaw::Ephemeral || has_ephemeral);
    let flaw = dice.weighted(flaws.map(|flaw| (if flaw.is_convertible() { 2 } else { 1 }, flaw)));
    let flaw = flaw.filter(|_| place.takes_flaw());
    let bare = flaw.is_some_and(|flaw| place.converts(flaw)) && dice.percent(35);
    let mistake = Mistake { block: host.name.clone(), place, flaw, bare };
    let is_forbidden = mistake.must_be_refused(mended);
    let applies = dice.percent(match place {
        _ if is_forbidden => 25,
        // A plan does not evaluate it.
        Place::ProvisionerCommand => 90,
        Place::ProvisionerSource => 0,
        _ => 20,
    });
    let command = match place {
        Place::ChangedVariable => Command::SavedPlan,
        _ if applies => Command::Apply,
        _ => Command::Plan,
    };
    let inspects = !applies && mistake.is_static(mended) && dice.uses(Feature::Inspect, 50);
    let before_upgrade = mended.before_upgrade;
    let mut step = Step { command, inspects, before_upgrade, ..mended.config() };
    step.admits_mistake(&mistake).then_some(())?;
    (step.mistake, step.schemas) = (Some(mistake), std::mem::take(&mut mended.schemas));
    scenario.steps.insert(index, step);
    if applies && !is_forbidden {
        scenario.steps.truncate(index + 1);
    }
    Some(())
}
