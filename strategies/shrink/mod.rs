//! Edits that make a scenario smaller or plainer.
//!
//! They also steer scenarios that fail for one reason toward one form (a reference toward
//! `depends_on`, a number toward text), so that one bug gets one fingerprint.

mod resources;
mod schemas;
mod steps;
mod stock;
mod values;

use std::collections::BTreeSet;

use super::repair;
use crate::scenario::{Drift, Feature, Scenario, Schemas};

/// One way to shrink. It names what it edits, so that several can be applied in a row.
pub(crate) struct Edit {
    /// The same for the same edit of another scenario.
    pub label: String,
    /// Coarse edits are worth trying first.
    pub grain: Grain,
    change: Box<dyn Fn(&mut Scenario)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grain {
    Coarse,
    Medium,
    Fine,
    /// It rewrites the scenario, so it does not combine with others.
    Stock,
}

impl Edit {
    /// The edited scenario, if it is valid and lighter.
    pub(crate) fn apply(&self, scenario: &Scenario) -> Option<Scenario> {
        let mut edited = scenario.clone();
        (self.change)(&mut edited);
        if edited == *scenario {
            return None;
        }
        repair::scenario(&mut edited);
        (edited.validate().is_ok() && weight(&edited) < weight(scenario)).then_some(edited)
    }
}

#[derive(Default)]
struct Edits(Vec<Edit>);

impl Edits {
    fn add(&mut self, grain: Grain, label: String, change: impl Fn(&mut Scenario) + 'static) {
        self.0.push(Edit { label, grain, change: Box::new(change) });
    }
}

/// In an order in which they can be combined: those that renumber steps come last.
pub(crate) fn edits(scenario: &Scenario) -> Vec<Edit> {
    let mut edits = Edits::default();
    resources::propose(scenario, &mut edits);
    values::propose(scenario, &mut edits);
    schemas::propose(scenario, &mut edits);
    steps::propose(scenario, &mut edits);
    stock::propose(scenario, &mut edits);
    edits.0
}

/// Every edit lowers this, so shrinking ends.
pub(crate) fn weight(scenario: &Scenario) -> (usize, usize, usize, usize) {
    let features = scenario.features().into_iter().map(cost).sum();
    let size = serde_json::to_vec(scenario).map_or(0, |json| json.len());
    (scenario.steps.len(), resources::names(scenario).len(), features, size)
}

/// Where one feature can stand in for another, the cheaper one wins.
fn cost(feature: Feature) -> usize {
    match feature {
        Feature::Revert => 0,
        Feature::Replace
        | Feature::DependsOn
        | Feature::ChangeValue
        | Feature::IgnoreAttribute
        | Feature::RemoveResource
        | Feature::Zero => 1,
        Feature::UnsetValue
        | Feature::SingleBlock
        | Feature::List
        | Feature::IgnoreKey
        | Feature::IgnoreIndex
        | Feature::ToggleLifecycle
        | Feature::AddResource => 2,
        Feature::SetBlock | Feature::Drift | Feature::Deletion | Feature::ForceNew => 5,
        _ => 4,
    }
}

/// The scenario with each attribute named after the type that shrinking left it with.
pub(crate) fn with_fitting_names(scenario: &Scenario) -> Scenario {
    let mut renamed = scenario.clone();
    let attributes = scenario.all_schemas().flat_map(|(_, schema)| schema.all_attributes());
    for (path, attribute) in attributes {
        let (json, fitting) = (renamed.to_json(), super::schema::names(&attribute.kind));
        let is_generated = |name: &&String| {
            super::schema::is_stock_name(name) && !fitting.contains(&name.as_str())
        };
        let free = fitting.into_iter().find(|name| !json.contains(name));
        let Some((old, new)) = path.last().filter(is_generated).zip(free) else { continue };
        let words =
            json.split_inclusive(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let swap = |word: &str| {
            word.strip_prefix(old)
                .filter(|end| end.len() == 1 && !end.starts_with(char::is_alphanumeric))
                .map_or(word.to_owned(), |end| format!("{new}{end}"))
        };
        renamed = Scenario::parse("", &words.map(swap).collect::<String>()).unwrap_or(renamed);
    }
    renamed
}

/// The scenario with only `name` and the resources that are ever connected to it.
pub(crate) fn slice(scenario: &Scenario, name: &str) -> Scenario {
    let mut kept = BTreeSet::from([name]);
    for _ in 0..resources::names(scenario).len() {
        for resource in scenario.resources() {
            let mut tied = resource.dependencies();
            tied.extend(
                [resource.name.as_str(), resource.label()]
                    .into_iter()
                    .chain(resource.deleted_with.as_deref()),
            );
            if !tied.is_disjoint(&kept) {
                kept.extend(tied);
            }
        }
    }
    let mut sliced = scenario.clone();
    sliced
        .steps
        .iter_mut()
        .for_each(|step| step.resources.retain(|resource| kept.contains(resource.name.as_str())));
    repair::scenario(&mut sliced);
    if scenario.kind_of(name).is_some() && sliced.validate().is_ok() {
        sliced
    } else {
        scenario.clone()
    }
}

/// One scenario that does all that `scenario` and its `company` do, for as many steps as
/// `scenario` has. They must run the same commands.
pub(crate) fn join(scenario: &Scenario, company: &[Scenario]) -> Scenario {
    let mut joined = scenario.clone();
    for (number, other) in company.iter().enumerate() {
        let own = |name: &str| format!("{name}_{number}");
        let own_schemas = |schemas: &Schemas| {
            schemas.iter().map(|(kind, schema)| (own(kind), schema.clone())).collect::<Schemas>()
        };
        let names: BTreeSet<&String> = other.resources().map(|resource| &resource.name).collect();
        joined.schemas.extend(own_schemas(&other.schemas));
        for (into, mut step) in joined.steps.iter_mut().zip(other.steps.iter().cloned()) {
            names.iter().for_each(|name| repair::rename(&mut step, name, &own(name)));
            for resource in &mut step.resources {
                (resource.kind, resource.alias) =
                    (own(&resource.kind), resource.alias.as_deref().map(own));
            }
            into.schemas.extend(own_schemas(&step.schemas));
            into.resources.extend(step.resources);
            for Drift::Set { resource, .. } | Drift::Delete { resource } in &mut step.drift {
                *resource = own(resource);
            }
            into.drift.extend(step.drift);
            into.replace.extend(step.replace);
            into.targets.extend(step.targets);
        }
    }
    repair::scenario(&mut joined);
    joined
}
