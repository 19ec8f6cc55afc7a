//! Edits that make a scenario smaller or plainer.
//!
//! They also steer scenarios that fail for one reason toward one form (a reference toward
//! `depends_on`, a number toward text), so that one bug gets one fingerprint.

mod expressions;
mod guesses;
mod join;
mod real_provider;
mod resources;
mod schemas;
mod steps;
mod stock;
mod structure;
mod sweeps;
mod values;
mod without;

use std::collections::BTreeSet;

pub(crate) use self::join::{stand_ins_for_pack, with_flag_of_pack, with_flags_of_pack};
pub(crate) use self::real_provider::FixedTypes;
use super::repair;
use crate::scenario::Features;
use crate::scenario::{Path, Scenario, Step, address};

/// How the scenarios of one target get smaller.
pub(crate) trait Shrink: Sync {
    /// The edits to try, ordered so that they can be combined: those that renumber steps come last.
    fn edits(&self, scenario: &Scenario) -> Vec<Edit>;

    /// Likely minimal forms of a failure in the last step, at `path` of the resource at `address`.
    /// Trying these first takes fewer runs than shrinking edit by edit.
    fn guesses(&self, scenario: &Scenario, address: &str, path: &Path) -> Vec<Scenario>;

    /// Whether guesses reproduce so often that their edits are worth running in the same round.
    fn guesses_mostly_hold(&self) -> bool;

    /// Makes valid again what an edit has broken, such as a reference to a resource that is gone.
    fn mend(&self, _scenario: &mut Scenario) {}

    /// The scenario without the attributes that seem to have no part in a failure at `path`.
    fn narrowed(&self, scenario: &Scenario, _path: &Path) -> Scenario {
        scenario.clone()
    }

    /// The scenario with as few of `unwanted` as it can have, if features can be taken out of it.
    fn without(&self, _scenario: &Scenario, _unwanted: &Features) -> Option<Scenario> {
        None
    }

    /// The shrunk scenario as a report should show it.
    fn polished(&self, scenario: &Scenario) -> Scenario {
        scenario.clone()
    }

    /// The history up to and including step `last`.
    fn cut(&self, scenario: &Scenario, last: usize) -> Scenario {
        let mut shorter = scenario.through(last);
        self.mend(&mut shorter);
        shorter
    }
}

/// Shrinks scenarios with generated resource types, whose schemas and values may be changed freely.
pub(crate) struct GeneratedTypes;

impl Shrink for GeneratedTypes {
    fn edits(&self, scenario: &Scenario) -> Vec<Edit> {
        let mut edits = Edits::default();
        sweeps::propose(&mut edits);
        expressions::propose(scenario, &mut edits);
        resources::propose(scenario, &mut edits);
        structure::propose(scenario, &mut edits);
        values::propose(scenario, &mut edits);
        schemas::propose(scenario, &mut edits);
        steps::propose(scenario, &mut edits);
        stock::propose(scenario, &mut edits);
        edits.0
    }

    fn guesses(&self, scenario: &Scenario, address: &str, path: &Path) -> Vec<Scenario> {
        guesses::cores(&slice(self, scenario, address), address, path)
    }

    fn guesses_mostly_hold(&self) -> bool {
        false
    }

    fn mend(&self, scenario: &mut Scenario) {
        repair::scenario(scenario);
    }

    fn narrowed(&self, scenario: &Scenario, path: &Path) -> Scenario {
        guesses::narrowed(scenario, path)
    }

    fn without(&self, scenario: &Scenario, unwanted: &Features) -> Option<Scenario> {
        without::features(scenario, unwanted)
    }

    fn polished(&self, scenario: &Scenario) -> Scenario {
        with_fitting_names(scenario)
    }
}

/// One way to shrink. It names what it edits, so that several can be applied in a row.
pub(crate) struct Edit {
    /// Identifies the edit, so that it can be recognised among the edits of a smaller scenario.
    pub label: String,
    /// Coarse edits are worth trying first.
    pub grain: Grain,
    change: Box<dyn Fn(&mut Scenario)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grain {
    Sweeping,
    Coarse,
    Medium,
    Fine,
    /// The edit can make a reliable failure depend on a race, so it is skipped for ordering bugs.
    Timing,
    /// The edit replaces most of the scenario with a stock one, so it is not combined with others.
    Stock,
}

impl Edit {
    /// The edited scenario, if it is valid and has a lower [`weight`].
    pub(crate) fn apply(&self, strategy: &dyn Shrink, scenario: &Scenario) -> Option<Scenario> {
        let mut edited = scenario.clone();
        (self.change)(&mut edited);
        if edited == *scenario {
            return None;
        }
        strategy.mend(&mut edited);
        (edited.validate().is_ok() && weight(&edited) < weight(scenario)).then_some(edited)
    }
}

#[derive(Default)]
struct Edits(Vec<Edit>);

impl Edits {
    fn add(&mut self, grain: Grain, label: String, change: impl Fn(&mut Scenario) + 'static) {
        self.0.push(Edit { label, grain, change: Box::new(change) });
    }

    /// An edit of one step, or of all.
    fn of_steps(
        &mut self,
        grain: Grain,
        index: Option<usize>,
        what: &str,
        change: impl Fn(&mut Step) + 'static,
    ) {
        self.add(grain, format!("{what} in {index:?}"), move |scenario| {
            let steps = scenario.steps.iter_mut().enumerate();
            steps
                .filter(|(at, _)| index.is_none_or(|only| only == *at))
                .for_each(|(_, step)| change(step));
        });
    }
}

/// The size of a scenario: steps, blocks, feature cost, then bytes, compared in that order. Every
/// accepted edit lowers it, so shrinking terminates.
pub(crate) fn weight(scenario: &Scenario) -> (usize, usize, usize, usize) {
    let features = scenario.features().into_iter().map(|one| one.descriptor().cost).sum();
    let instances = |step: &Step| {
        step.resources
            .iter()
            .filter_map(|one| step.keys(&one.name))
            .map(|keys| keys.len())
            .sum::<usize>()
    };
    let size = serde_json::to_vec(scenario).map_or(0, |json| json.len())
        + scenario.steps.iter().map(instances).sum::<usize>();
    (scenario.steps.len(), resources::names(scenario).len(), features, size)
}

/// Roughly what the scenario costs to run: its steps plus the instances in each.
pub(crate) fn bulk(scenario: &Scenario) -> usize {
    let instances = |step: &Step| {
        step.resources.iter().map(|one| step.instances(&one.name).len().max(1)).sum::<usize>()
    };
    scenario.steps.iter().map(|step| 1 + instances(step)).sum()
}

/// The scenario without the settings that forbid a delete, if it has any.
pub(crate) fn unguarded(scenario: &Scenario) -> Option<Scenario> {
    let mut bare = scenario.clone();
    bare.resources_mut().for_each(|one| (one.protect, one.prevent_destroy) = (false, false));
    (bare != *scenario).then_some(bare)
}

/// The last step on an empty state, if there are others and that is valid.
pub(crate) fn last_step_alone(strategy: &dyn Shrink, scenario: &Scenario) -> Option<Scenario> {
    let mut short = scenario.clone();
    (1..scenario.steps.len()).for_each(|_| steps::remove(&mut short, 0, false));
    strategy.mend(&mut short);
    (short != *scenario && short.validate().is_ok()).then_some(short)
}

/// The scenario with only the block at `address` and those that are ever connected to it.
pub(crate) fn slice(strategy: &dyn Shrink, scenario: &Scenario, address: &str) -> Scenario {
    let mut ties: Vec<BTreeSet<String>> = Vec::new();
    for step in &scenario.steps {
        ties.extend(
            step.moved
                .iter()
                .map(|one| [&one.from, &one.to].map(|end| address::declared(end)).into()),
        );
        ties.extend(step.resources.iter().map(|one| {
            let own = [one.name.as_str()]
                .into_iter()
                .chain(one.deleted_with.as_deref())
                .chain(address::ancestors(&one.name));
            own.chain(one.dependencies()).map(str::to_owned).collect()
        }));
    }
    let mut kept = BTreeSet::from([address::declared(address)]);
    while let Some(at) = ties.iter().position(|tied| !tied.is_disjoint(&kept)) {
        kept.extend(ties.swap_remove(at));
    }
    let mut sliced = scenario.clone();
    for step in &mut sliced.steps {
        step.resources.retain(|resource| kept.contains(&resource.name));
        step.outputs.clear();
        step.expressions.clear();
    }
    strategy.mend(&mut sliced);
    if scenario.block_named(address).is_some() && sliced.validate().is_ok() {
        sliced
    } else {
        scenario.clone()
    }
}

/// Renames each generated attribute to suit the type that it has after shrinking, so that a string
/// is not left with the name `tags`.
fn with_fitting_names(scenario: &Scenario) -> Scenario {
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
