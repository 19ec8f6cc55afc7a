//! Finds out what a provider's resource types accept, supplies scenarios for them, and keeps count
//! of how much of each the run has reached.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::declaration::coerce;
use super::hints::with_hints;
use super::provider_process::{About, CallError, ProviderProcess};
use super::real_provider::Build;
use super::substitutions::Substitutions;
use super::{ProviderOptions, RealProvider, examples, trial};
use crate::engine::ProviderSpec;
use crate::engine::install::Installer;
use crate::error::{Error, Result};
use crate::locked;
use crate::process::check_interrupt;
use crate::scenario::{Feature, Features, Scenario, Value};
use crate::strategies::real_provider::{self, Judge, Stage, TESTED, ValuePool};
use crate::strategies::{Dice, PackSeed, Steering};
use crate::target::{Reach, ScenarioSource, Scope};
use crate::trace::{Complaint, FailureKind, Trace};

/// With more resource types, each would get too few scenarios to say anything.
const MAX_TYPES: usize = 60;
/// The least time between two creates of one config, so that timestamps in seconds differ.
const TICK: Duration = Duration::from_millis(1100);

pub(crate) struct Survey {
    provider: Arc<RealProvider>,
    validator: ProviderProcess,
    types: Mutex<Vec<Explored>>,
    /// Whether it goes on learning from the run, which then cannot be repeated.
    adapts: bool,
}

struct Explored {
    pool: ValuePool,
    /// Configs that passed validation, and how many were drawn.
    valid: (Vec<Value>, usize),
    reach: Reach,
    exercised: BTreeSet<String>,
}

/// The types to test if the user names none. For a provider that makes real objects, these are the
/// types with a name attribute, which can carry our prefix.
fn self_named_types(provider: &RealProvider, warn: fn(&str)) -> Result<Vec<String>> {
    let (mut taken, mut left_out) = (Vec::new(), Vec::new());
    for kind in provider.current.offer.resources.keys() {
        let is_safe = provider.is_local()
            || !provider.is_live
            || !provider.markers(kind, Build::Current)?.names.is_empty();
        if is_safe { &mut taken } else { &mut left_out }.push(kind.clone());
    }
    if !left_out.is_empty() && taken.len() <= MAX_TYPES {
        warn(&format!(
            "Leaving out the types whose objects have no name that could be ours: {}. To test one, name \
             it with --resource, and give it `needs` if it belongs to another object.",
            left_out.join(", ")
        ));
    }
    Ok(taken)
}

impl Survey {
    /// Learns valid values for each type by validating generated configs. Without `--resource`, it
    /// takes the types that have hints in the settings, or else every type that is safe to test.
    pub(crate) fn explore(provider: &Arc<RealProvider>, scope: &Scope<'_>) -> Result<Self> {
        let Scope { resources: named, examples: example_paths, seed, warn, .. } = *scope;
        let hinted = provider.settings.resources.keys().cloned().collect_vec();
        provider
            .named_types
            .get_or_init(|| provider.settings.named_types().chain(named).cloned().collect());
        let unasked = if named.is_empty() && hinted.is_empty() {
            self_named_types(provider, warn)?
        } else {
            Vec::new()
        };
        let kinds = [named, &hinted, &unasked]
            .into_iter()
            .find(|kinds| !kinds.is_empty())
            .unwrap_or_default();
        if kinds.is_empty() || kinds.len() > MAX_TYPES {
            let (spec, count) = (provider.spec(), provider.current.offer.resources.len());
            return Err(Error::Input(format!(
                "{spec} has {count} resource types; name from 1 to {MAX_TYPES} with --resource"
            )));
        }
        let examples = examples::read(&provider.settings, example_paths, warn)?;
        let pools: Vec<ValuePool> =
            kinds.iter().unique().map(|kind| provider.pool(kind)).try_collect()?;
        let survey = Self {
            provider: Arc::clone(provider),
            validator: ProviderProcess::open(provider)?,
            types: Mutex::default(),
            adapts: scope.may_adapt,
        };
        for (mut pool, stream) in pools.into_iter().zip(0..) {
            let rounds = (24 + 6 * pool.settable().len()).min(240);
            let (dice, kind) = (&mut Dice::seeded(seed, u64::MAX - stream), pool.kind.clone());
            let valid = survey.with_judge(&kind, |judge| {
                for example in examples.get(&kind).into_iter().flatten() {
                    pool.take_example(&coerce(&pool.schema.block(), example), judge);
                }
                pool.explore(dice, rounds, judge)
            })?;
            let explored = Explored {
                pool,
                valid: (valid, rounds),
                reach: Reach::default(),
                exercised: BTreeSet::new(),
            };
            locked(&survey.types).push(explored);
        }
        Ok(survey)
    }

    /// Gives `work` a function that validates a config with the provider. A config that crashes the
    /// provider counts as valid, so that a scenario reproduces the crash and it is reported.
    fn with_judge<T>(&self, kind: &str, work: impl FnOnce(Judge<'_>) -> T) -> Result<T> {
        let (substitutions, mut fatal) = (Substitutions::of(&self.provider, None), None);
        let about = About { owner: &substitutions.owner, kind, build: Build::Current };
        let result = work(&mut |config| {
            let config = config
                .replace(&mut |part| matches!(part, Value::Reference(_)).then_some(Value::Unknown));
            let verdict = fatal
                .is_none()
                .then(|| self.validator.validate(about, &substitutions.outward(&config)));
            match verdict {
                Some(Err(CallError::Refused(all))) => all
                    .into_iter()
                    .map(|one| Complaint { text: substitutions.text_inward(&one.text), ..one })
                    .sorted_by_key(|one| one.text.clone())
                    .collect(),
                Some(Err(CallError::Fatal(error))) => {
                    fatal.replace(error).map(|_| Vec::new()).unwrap_or_default()
                }
                _ => Vec::new(),
            }
        });
        check_interrupt()?;
        fatal.map_or(Ok(result), Err)
    }

    /// Makes a few real objects of each type.
    pub(crate) fn try_out(&mut self) -> Result<()> {
        let (process, types) = (&mut self.validator, &mut *locked(&self.types));
        let samples: Vec<_> = types
            .iter_mut()
            .map(|one| {
                Ok::<_, Error>((
                    trial::sample(process, &mut one.pool, &one.valid.0)?,
                    Instant::now(),
                ))
            })
            .try_collect()?;
        for (one, (samples, made)) in types.iter_mut().zip(samples) {
            std::thread::sleep(TICK.saturating_sub(made.elapsed()));
            trial::conclude(process, &mut one.pool, &samples)?;
        }
        Ok(())
    }

    fn validated(&self) -> Vec<(String, Reach, Option<Scenario>)> {
        let summarise = |one: &Explored| {
            let (pool, (valid, drawn)) = (&one.pool, &one.valid);
            let exercised = valid.iter().flat_map(|config| pool.set_in(config)).collect();
            let counts = Reach {
                scenarios: *drawn as u64,
                created: valid.len() as u64,
                discarded: (drawn - valid.len()) as u64,
                ..Reach::default()
            };
            let fullest =
                valid.iter().max_by_key(|config| config.entries().count()).map(|values| {
                    let mut scenario = real_provider::scenario(
                        &mut Dice::seeded(0, 0),
                        pool,
                        &[real_provider::StepKind::Write],
                        false,
                        &mut |_| Vec::new(),
                    );
                    scenario
                        .resources_mut()
                        .filter(|own| own.name == TESTED)
                        .for_each(|own| own.values = values.clone());
                    scenario
                });
            (pool.kind.clone(), with_hints(&self.provider, pool, counts, &exercised), fullest)
        };
        locked(&self.types).iter().map(summarise).collect()
    }
}

impl ScenarioSource for Survey {
    fn generate(&self, seed: PackSeed, offers: &[Features], _: &Steering) -> Result<Vec<Scenario>> {
        let offer = |feature| offers.iter().all(|features| features.contains(&feature));
        let pools = locked(&self.types).iter().map(|one| one.pool.clone()).collect_vec();
        let dice = &mut seed.dice(0);
        let upgrades = offer(Feature::Upgrade) && dice.percent(60);
        let step_kinds = real_provider::step_kinds(dice, upgrades);
        let each = |(part, turn): (u64, u64)| {
            let pool = &pools[usize::try_from(turn).unwrap_or_default() % pools.len()];
            self.with_judge(&pool.kind, |judge| {
                real_provider::scenario(
                    &mut seed.dice(part),
                    pool,
                    &step_kinds,
                    offer(Feature::ImportBlock),
                    judge,
                )
            })
        };
        seed.parts().map(each).collect()
    }

    fn learn(&self, scenarios: &[Scenario], traces: &[Option<&Trace>]) {
        let types = &mut *locked(&self.types);
        for (scenario, trace) in scenarios.iter().zip(traces) {
            let kind = scenario.kind_of(TESTED).unwrap_or_default();
            let (Some(trace), Some(one)) =
                (trace, types.iter_mut().find(|one| one.pool.kind == kind))
            else {
                continue;
            };
            let (mut is_created, mut is_discarded) = (false, false);
            for (step, record) in
                scenario.steps.iter().zip(*trace).filter(|(step, _)| step.command.applies())
            {
                let Some(config) = step.resource(TESTED).map(|own| &own.values) else {
                    continue;
                };
                match &record.said.failure {
                    None => {
                        is_created = true;
                        one.exercised.extend(one.pool.set_in(config));
                        self.adapts.then(|| one.pool.learn_success(Stage::Apply, config));
                    }
                    Some(failure) if failure.kind == FailureKind::Refusal => {
                        is_discarded = true;
                        let complaint =
                            Complaint { text: failure.summary.clone(), ..Complaint::default() };
                        self.adapts
                            .then(|| one.pool.learn_refusal(Stage::Apply, config, &complaint));
                        one.pool.last_refusal = Some(complaint.text);
                    }
                    Some(_) => {}
                }
            }
            one.reach.scenarios += 1;
            one.reach.created += u64::from(is_created);
            one.reach.discarded += u64::from(is_discarded);
        }
    }

    fn reach(&self) -> BTreeMap<String, Reach> {
        let each = |one: &Explored| {
            (
                one.pool.kind.clone(),
                with_hints(&self.provider, &one.pool, one.reach.clone(), &one.exercised),
            )
        };
        locked(&self.types).iter().map(each).collect()
    }
}

/// Returns each type with its validation counts and its valid config with the most attributes. The
/// provider is never configured.
pub(crate) fn dry_run(
    spec: &ProviderSpec,
    options: &ProviderOptions,
    installer: &Installer,
    scope: &Scope<'_>,
) -> Result<Vec<(String, Reach, Option<Scenario>)>> {
    let provider = RealProvider::open(spec, None, options, installer, false)?;
    Ok(Survey::explore(&Arc::new(provider), scope)?.validated())
}
