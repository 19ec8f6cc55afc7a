//! Finds out what each of a run's types accepts. Each type learns on a thread of its own, as soon as
//! the types that it needs have.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use itertools::Itertools;

use super::call_error::CallError;
use super::examples::Examples;
use super::hints::with_hints;
use super::lease::Lease;
use super::lessons::{Lesson, Lessons};
use super::links::{Link, Planner, VARIANT};
use super::provider_process::About;
use super::real_provider::Build;
use super::substitutions::Substitutions;
use super::{ProviderOptions, RealProvider, selection, trial};
use crate::engine::ProviderSpec;
use crate::engine::install::Installer;
use crate::error::{Error, Result};
use crate::locked;
use crate::scenario::{Origin, Resource, Scenario, Step, Value};
use crate::strategies::Dice;
use crate::strategies::real_provider::{Judge, Need, TESTED, ValuePool, with_needs, with_prefix};
use crate::target::{Reach, Scope};
use crate::trace::Complaint;

/// The weight of a reference among an attribute's candidates, whose own are 1 to 6.
const REFERENCE_WEIGHT: usize = 24;

pub(super) struct Learning {
    pub lease: Arc<Lease>,
    /// The types that get scenarios. The others are only needed.
    pub tested: Vec<String>,
    types: Mutex<BTreeMap<String, Studied>>,
    has_progressed: Condvar,
    /// The first error of a thread, other than the end of the run.
    pub failure: Mutex<Option<Error>>,
    examples: Examples,
    /// Where a timed run keeps what it learns, and whether it may start from there.
    lessons: Option<(Lessons, bool)>,
    seed: u64,
}

pub(super) struct Studied {
    pub pool: ValuePool,
    links: Vec<Link>,
    pub is_learnt: bool,
    /// Configs that passed validation, and how many were drawn.
    valid: (Vec<Value>, usize),
    pub reach: Reach,
    /// How many scenarios have been generated for it.
    pub served: usize,
}

impl Learning {
    pub(super) fn plan(provider: &Arc<RealProvider>, scope: &Scope<'_>) -> Result<Self> {
        let tested = selection::types(provider, scope)?;
        let examples = Examples::read(provider, scope.examples, &tested, scope.warn)?;
        let mut plan = Planner { provider, tested: &tested, examples: &examples }.plan()?;
        let links = plan.values().flat_map(|one| one.links.clone()).collect_vec();
        for (kind, variant) in links.into_iter().filter_map(|link| Some((link.kind, link.variant?)))
        {
            plan.entry(kind).and_modify(|one| one.pool.offer(VARIANT, 6, Value::String(variant)));
        }
        let types = plan.into_iter().map(|(kind, one)| {
            let (is_learnt, valid, reach, served) = Default::default();
            (kind, Studied { pool: one.pool, links: one.links, is_learnt, valid, reach, served })
        });
        Ok(Self {
            lease: Lease::of(provider)?,
            tested,
            types: Mutex::new(types.collect()),
            has_progressed: Condvar::new(),
            failure: Mutex::default(),
            examples,
            lessons: scope
                .deadline
                .map(|_| (Lessons::of(provider, scope.examples), !scope.is_fresh)),
            seed: scope.seed,
        })
    }

    pub(super) fn types(&self) -> MutexGuard<'_, BTreeMap<String, Studied>> {
        locked(&self.types)
    }

    pub(super) fn learn_all(&self) {
        let kinds = self.types().keys().cloned().collect_vec();
        crate::map_in_parallel(kinds.iter().zip(0..), |(kind, stream)| {
            let outcome = self.learn(kind, &mut Dice::seeded(self.seed, u64::MAX - stream));
            if let Some(error) = outcome.err().filter(|_| self.lease.process.check_open().is_ok()) {
                locked(&self.failure).get_or_insert(error);
            }
            self.types().entry(kind.clone()).and_modify(|one| one.is_learnt = true);
            self.has_progressed.notify_all();
        });
    }

    fn learn(&self, kind: &str, dice: &mut Dice<'_>) -> Result<()> {
        let needed =
            self.types()[kind].links.iter().filter(|link| link.is_needed).cloned().collect_vec();
        let is_waiting = |types: &mut BTreeMap<String, Studied>| {
            needed.iter().any(|link| !types[&link.kind].is_learnt)
        };
        let types = self
            .has_progressed
            .wait_while(self.types(), is_waiting)
            .unwrap_or_else(PoisonError::into_inner);
        let mut pool = types[kind].pool.clone();
        needed.iter().for_each(|link| self.connect(&types, &mut pool, link));
        drop(types);
        let is_recalled = self.recall(&mut pool);
        let rounds = if is_recalled { 8 } else { self.rounds(&pool) };
        let valid = self.with_judge(kind, |judge| {
            for example in self.examples.of(kind, &pool.schema.block()) {
                pool.take_example(&example, judge);
            }
            pool.explore(dice, rounds, judge)
        })?;
        if self.lease.process.provider.is_live && !is_recalled {
            self.with_judge(kind, |judge| {
                trial::learn(&self.lease, &mut pool, &valid, dice, judge)
            })??;
        }
        self.types()
            .entry(kind.to_owned())
            .and_modify(|one| (one.pool, one.valid) = (pool, (valid, rounds)));
        Ok(())
    }

    /// How many configs to validate first. A timed run goes on learning from its scenarios.
    fn rounds(&self, pool: &ValuePool) -> usize {
        let attributes = pool.settable().len();
        if self.lessons.is_some() {
            (12 + attributes).min(40)
        } else {
            (24 + 6 * attributes).min(240)
        }
    }

    /// Lets each type refer to the learnt types that it can do without.
    pub(super) fn connect_optional_links(&self) {
        let types = &mut *self.types();
        for kind in self.tested.iter().filter(|kind| types[*kind].is_learnt).collect_vec() {
            let (ready, later): (Vec<_>, Vec<_>) =
                types[kind].links.iter().cloned().partition(|link| types[&link.kind].is_learnt);
            if !ready.is_empty() {
                let mut pool = types[kind].pool.clone();
                ready
                    .iter()
                    .filter(|link| !link.is_needed)
                    .for_each(|link| self.connect(types, &mut pool, link));
                types.entry(kind.clone()).and_modify(|one| (one.pool, one.links) = (pool, later));
            }
        }
    }

    /// Offers a reference to the smallest config of the link's type, if one could be created.
    fn connect(&self, types: &BTreeMap<String, Studied>, pool: &mut ValuePool, link: &Link) {
        let (provider, other) = (&self.lease.process.provider, &types[&link.kind]);
        let valid = other
            .valid
            .0
            .iter()
            .filter(|_| !provider.is_live)
            .min_by_key(|config| config.parts().len());
        let Some(config) = other.pool.proven().next().or(valid) else { return };
        let short =
            link.kind.strip_prefix(&format!("{}_", provider.spec().name())).unwrap_or(&link.kind);
        let variant = link
            .variant
            .iter()
            .map(|variant| variant.replace(|it: char| !it.is_ascii_alphanumeric(), "_"));
        let name = variant.chain([short.to_owned()]).join("_");
        // Two types may share one space of names, as mounts do.
        let initials = name.split('_').filter_map(|word| word.chars().next()).join("");
        let mut values = with_prefix(config, &initials);
        link.variant.iter().for_each(|variant| values.insert(VARIANT, variant.as_str().into()));
        let mut schema = other.pool.schema.clone();
        schema.origin =
            schema.origin.map(|origin| Origin { provider: origin.provider, ..Origin::default() });
        let resource = Resource { values, ..Resource::new(&name, &link.kind) };
        let chain = other.pool.needs_of([config]).into_iter().cloned();
        let chain = chain.chain([Need { resource, schema, is_hinted: false }]).collect_vec();
        if chain.len() >= provider.room_of_job()
            || chain.iter().any(|need| need.resource.kind == pool.kind)
        {
            return;
        }
        let Some(reference) = pool.add_needs(&chain, &link.attribute) else { return };
        if link.is_needed {
            pool.imitate(config);
        }
        match link.is_certain {
            true => pool.insist_on(&link.at, reference),
            false => pool.offer(&link.at, REFERENCE_WEIGHT, reference),
        }
    }

    fn recall(&self, pool: &mut ValuePool) -> bool {
        let lessons = self.lessons.as_ref().filter(|(_, may_recall)| *may_recall);
        let Some(lesson) = lessons.and_then(|(lessons, _)| lessons.recall(&pool.kind)) else {
            return false;
        };
        let (process, mut recalled) = (&self.lease.process, pool.clone());
        recalled.recall(lesson.learnt);
        recalled.schema.origin = lesson.origin;
        if recalled.proven().next().is_none() {
            return false;
        }
        locked(&process.timing).usual.insert(pool.kind.clone(), lesson.durations);
        locked(&process.id_templates)
            .extend(lesson.id_template.map(|own| (pool.kind.clone(), own)));
        *pool = recalled;
        true
    }

    pub(super) fn keep_lessons(&self) -> Result<()> {
        let (Some((lessons, _)), process) = (&self.lessons, &self.lease.process) else {
            return Ok(());
        };
        let types = self.types();
        types.iter().filter(|(_, one)| one.pool.proven().next().is_some()).try_for_each(
            |(kind, one)| {
                let durations =
                    locked(&process.timing).usual.get(kind).cloned().unwrap_or_default();
                let id_template = locked(&process.id_templates).get(kind).cloned();
                let (learnt, origin) = (one.pool.learnt.clone(), one.pool.schema.origin.clone());
                lessons.keep(kind, &Lesson::new(learnt, origin, durations, id_template))
            },
        )
    }

    /// Gives `work` a function that validates a config with the provider. A config that crashes the
    /// provider counts as valid, so that a scenario reproduces the crash and it is reported.
    pub(super) fn with_judge<T>(&self, kind: &str, work: impl FnOnce(Judge<'_>) -> T) -> Result<T> {
        let process = &self.lease.process;
        let (substitutions, mut fatal) = (Substitutions::of(&process.provider, None), None);
        let direct =
            process.direct(About { owner: &substitutions.owner, kind, build: Build::Current });
        let mut known = BTreeMap::new();
        let mut validate = |config: &Value| {
            let config = config.replace(&mut |part| part.is_derived().then_some(Value::Unknown));
            match fatal.is_none().then(|| direct.validate(&substitutions.outward(&config))) {
                Some(Err(CallError::Refused(all))) => all
                    .into_iter()
                    .map(|one| Complaint { text: substitutions.text_inward(&one.text), ..one })
                    .sorted_by_key(|one| one.text.clone())
                    .collect(),
                Some(Err(CallError::Fatal(error))) => {
                    fatal = Some(error);
                    Vec::new()
                }
                _ => Vec::new(),
            }
        };
        let result = work(&mut |config| {
            known.entry(config.clone()).or_insert_with(|| validate(config)).clone()
        });
        process.check_open()?;
        fatal.map_or(Ok(result), Err)
    }

    /// Learns every type, and waits for that.
    pub(super) fn finish(&self) -> Result<()> {
        self.learn_all();
        self.lease.process.check_open()?;
        locked(&self.failure).clone().map_or(Ok(()), Err)?;
        self.connect_optional_links();
        Ok(())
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
    let provider = Arc::new(RealProvider::open(spec, None, options, installer, false)?);
    let learning = Learning::plan(&provider, scope)?;
    learning.finish()?;
    let types = learning.types();
    let summarise = |kind: &String| {
        let (mut pool, (valid, drawn)) = (types[kind].pool.clone(), &types[kind].valid);
        pool.exercised = valid.iter().flat_map(|config| pool.set_in(config)).collect();
        let counts = Reach {
            scenarios: *drawn as u64,
            created: valid.len() as u64,
            discarded: (drawn - valid.len()) as u64,
            ..Reach::default()
        };
        let fullest = valid.iter().max_by_key(|config| config.entries().count()).map(|values| {
            let own = Resource { values: values.clone(), ..Resource::new(TESTED, kind) };
            with_needs(&pool.needs_of([values]), &pool.schema, vec![Step::apply(vec![own])])
        });
        (kind.clone(), with_hints(&provider, &pool, counts), fullest)
    };
    Ok(learning.tested.iter().map(summarise).collect())
}
