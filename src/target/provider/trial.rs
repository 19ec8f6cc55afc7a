//! Creates a few configs twice, with no engine, to learn how a resource type behaves: what its API
//! accepts, what is random, which id imports it, and how its object can be seen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::call_error::{CallError, CallResult, attempt};
use super::direct::Direct;
use super::journal::Object;
use super::lease::Lease;
use super::provider_process::About;
use super::real_provider::Build;
use super::substitutions::Substitutions;
use crate::error::Result;
use crate::scenario::origin::{STEM, View, fill, names_in};
use crate::scenario::{ID, Mode, Reference, Type, Value};
use crate::strategies::Dice;
use crate::strategies::real_provider::{Judge, Stage, ValuePool};
use crate::trace::Complaint;

/// How many configs are tried first, of which half must be created. Two creates can agree by chance, so a local provider, whose
/// objects cost nothing, gets more.
const SAMPLES: usize = 4;
const LOCAL_SAMPLES: usize = 20;
/// Configs are tried side by side in rounds, and each round learns from the errors of the last.
const ROUND: usize = 4;
const MAX_ROUNDS: usize = 16;
/// A type that has been created and has taken this long gets no further round.
const LONG_ENOUGH: Duration = Duration::from_secs(10);
/// A shorter id may occur in another attribute by chance.
const MIN_RANDOM_ID: usize = 8;
const IMPORT_GUESSES: usize = 8;
/// The least time between two creates of one config, so that timestamps in seconds differ.
const TICK: Duration = Duration::from_millis(1100);

/// What two creates of one config have shown, with the scenario's names and no secrets.
#[derive(Default)]
struct Sample {
    /// The attributes of the first, then what `observe` or its files show.
    seen: [Value; 2],
    random: BTreeSet<String>,
    defaults: BTreeMap<String, String>,
    /// For each id that imported this very object, how many attributes came out right.
    imports: BTreeMap<String, usize>,
    /// The provider's error for the first import that failed.
    import_refusal: Option<String>,
    has_files: bool,
    has_data_source: bool,
    is_legacy: bool,
    is_missed: bool,
    is_deleted: bool,
}

enum Outcome {
    Created(Sample),
    Refused(String),
    /// What it needs could not be created, so the config itself is not at fault.
    LacksNeed(String),
    /// Its values stay in the pool, so that a scenario reports the crash.
    Crashed,
}

pub(super) fn learn(
    lease: &Lease,
    pool: &mut ValuePool,
    valid: &[Value],
    dice: &mut Dice<'_>,
    judge: Judge<'_>,
) -> Result<()> {
    let (provider, started) = (&lease.process.provider, Instant::now());
    let is_local = provider.release_of(&pool.kind, Build::Current).spec.is_local();
    let (wanted, width) = if is_local { (LOCAL_SAMPLES, 2 * ROUND) } else { (SAMPLES, ROUND) };
    let by_size = valid.iter().unique().sorted_by_key(|config| config.parts().len()).collect_vec();
    // The smallest configs are likeliest to work. The largest reveal the most, if they cost nothing.
    let spread =
        by_size.iter().step_by(if is_local { by_size.len().div_ceil(wanted).max(1) } else { 1 });
    let mut configs = spread.take(wanted).map(|config| (*config).clone()).collect_vec();
    let (mut samples, mut tried) = (Vec::new(), BTreeSet::new());
    let mut refused = Vec::new();
    for round in 0..MAX_ROUNDS {
        configs.retain(|config| tried.insert(config.clone()));
        let outcomes = crate::map_in_parallel(&configs, |config| sample(lease, pool, config));
        for (config, outcome) in configs.iter().zip(outcomes) {
            match outcome? {
                // Other configs must not start from one whose object cannot be deleted.
                Outcome::Created(sample) if !sample.is_deleted && round + 1 < MAX_ROUNDS / 4 => {}
                Outcome::Created(sample) => {
                    pool.learn_create(config);
                    samples.push(sample);
                }
                Outcome::Refused(text) => {
                    pool.note_discard(&text);
                    refused.push((config.clone(), text.clone()));
                    let complaint = Complaint { text, ..Complaint::default() };
                    pool.learn_refusal(Stage::Apply, config, &complaint);
                }
                Outcome::LacksNeed(text) => pool.note_discard(&text),
                Outcome::Crashed => pool.has_crashed = true,
            }
        }
        let is_late = provider.budget.get().is_some() && started.elapsed() > LONG_ENOUGH;
        if 2 * samples.len() >= wanted || (is_late && !samples.is_empty()) {
            break;
        }
        // A config whose error is a rare one has probably come further than the others.
        let next = |_| {
            let rarity = |(_, text): &(Value, String)| 1000 / pool.count_of(text).pow(2).max(1) + 1;
            let start = dice.weighted(refused.iter().map(|one| (rarity(one), one)));
            next_config(pool, start, dice, judge)
        };
        configs = (0..if round < 2 { width } else { 2 * ROUND }).filter_map(next).collect();
        if let Some(smallest) = by_size.first().filter(|_| round == 0 && samples.is_empty()) {
            let likely =
                pool.settable().into_iter().filter(|at| is_often_required(at)).take(2 * ROUND);
            configs.extend(likely.filter_map(|at| pool.with_attribute(dice, smallest, &at, judge)));
        }
    }
    let is_observed = pool.schema.origin.as_ref().is_some_and(|origin| origin.is_observed);
    if is_observed && !samples.is_empty() && samples.iter().all(|one| one.seen[1].is_null()) {
        return Err(provider.bad_observe(
            &pool.kind,
            "printed nothing for any new object; check what it looks at",
        ));
    }
    conclude(pool, &samples, provider.release_of(&pool.kind, Build::Current).identity(&pool.kind));
    Ok(())
}

/// Keys and sizes are what an API most often requires, though the schema does not.
fn is_often_required(at: &str) -> bool {
    !at.contains('.') && ["key", "size", "type", "block"].iter().any(|end| at.ends_with(end))
}

/// A refused config with the attributes that its error asks for, or else a new one.
fn next_config(
    pool: &ValuePool,
    refused: Option<&(Value, String)>,
    dice: &mut Dice<'_>,
    judge: Judge<'_>,
) -> Option<Value> {
    let missed = refused.map(|(config, text)| pool.missed_by(config, text)).unwrap_or_default();
    let density = [0, 0, 0, 15, 30][dice.below(5)];
    let start = refused.filter(|_| !missed.is_empty() && dice.percent(80));
    let mut config = start.map_or_else(|| pool.draw(dice, density), |(config, _)| config.clone());
    pool.make_valid(dice, &mut config, judge, "").then_some(())?;
    for at in missed.iter().filter(|_| missed.len() == 1 || dice.percent(70)).collect_vec() {
        config = pool.with_attribute(dice, &config, at, judge).unwrap_or(config);
    }
    if missed.is_empty() && dice.percent(50) {
        let top = pool.settable().into_iter().filter(|at| !at.contains('.'));
        let weight = |at: &str| if is_often_required(at) { 5 } else { 1 };
        let at = dice.weighted(top.map(|at| (weight(&at), at)));
        config = at.and_then(|at| pool.with_attribute(dice, &config, &at, judge)).unwrap_or(config);
    }
    // One attribute often has to repeat another, as a table's key does the name of a column.
    let plain = Value::String(format!("{STEM}_a"));
    let is_made_up = |part: &Value| part.as_str().is_some_and(|text| text.starts_with(STEM));
    let uniform = config.replace(&mut |part| is_made_up(part).then(|| plain.clone()));
    Some(if dice.percent(60) && judge(&uniform).is_empty() { uniform } else { config })
}

fn conclude(pool: &mut ValuePool, samples: &[Sample], identity: Vec<String>) {
    let random: BTreeSet<String> = samples.iter().flat_map(|one| one.random.clone()).collect();
    // An import id must identify one object, so it needs a random attribute or a name of ours.
    let tells_apart = |template: &&String| {
        let is_ours = |name: &str| {
            let mut texts = samples.iter().filter_map(|one| one.seen[0].field(name).as_str());
            texts.any(|text| text.contains(STEM) || text.contains('('))
        };
        names_in(template).any(|name| random.contains(name) || is_ours(name))
    };
    let scores = samples
        .iter()
        .flat_map(|sample| &sample.imports)
        .into_grouping_map()
        .fold((0, 0), |(count, sum), _, score| (count + 1, sum + score));
    let best = scores
        .into_iter()
        .filter(|(template, (count, _))| tells_apart(template) && 2 * count > samples.len());
    let best = best
        .max_by_key(|(template, score)| (*score, names_in(template).contains(ID), *template))
        .map(|(template, _)| template.clone());
    pool.import_refusal = samples.iter().find_map(|sample| sample.import_refusal.clone());
    let smallest =
        pool.proven().next().into_iter().flat_map(Value::entries).map(|(name, _)| name.clone());
    let attributes = &pool.schema.attributes;
    let essential = smallest.filter(|name| attributes[name].mode != Mode::Required).collect();
    let identity = identity.into_iter().map(|name| attributes.contains_key(&name).then_some(name));
    let identity = identity.collect::<Option<_>>().unwrap_or_default();
    let any = |test: fn(&Sample) -> bool| samples.iter().any(test);
    let origin = pool.schema.origin.get_or_insert_default();
    // Shrinking must not take away what keeps an object ours, or lets it be destroyed.
    origin.pinned.extend(pool.always_set.iter().filter(|name| *name != "name").cloned());
    origin.import_id = origin.import_id.take().or(best);
    origin.defaults = samples.iter().flat_map(|one| one.defaults.clone()).collect();
    origin.has_no_null = any(|one| one.is_legacy);
    origin.is_tangible |= any(|one| one.is_missed);
    origin.view = Some(match () {
        () if any(|one| one.has_files) => View::Files,
        () if origin.is_tangible && origin.import_id.is_some() => View::Import,
        () if origin.is_tangible && any(|one| one.has_data_source) => View::DataSource,
        () => View::State,
    });
    (origin.random, origin.essential, origin.identity) = (random, essential, identity);
}

/// Creates one config twice, and has both objects destroyed.
fn sample(lease: &Lease, pool: &ValuePool, config: &Value) -> Result<Outcome> {
    let once = |probes| {
        let room = lease.reserve(pool.needs_of([config]).len() + 1)?;
        let substitutions = &mut Substitutions::of(&lease.process.provider, None);
        let resolved = create_needs(lease, pool, config, substitutions);
        let has_needs = resolved.is_ok();
        let outcome = resolved.and_then(|real| create(lease, pool, &real, probes, substitutions));
        lease.release([substitutions.owner.clone()], room);
        match outcome {
            Ok(sample) => Ok(Outcome::Created(sample)),
            Err(CallError::Fatal(error)) => Err(error),
            Err(error) if !has_needs => {
                Ok(Outcome::LacksNeed(substitutions.text_inward(&error.to_string())))
            }
            Err(CallError::Crashed(_)) => Ok(Outcome::Crashed),
            Err(error) => Ok(Outcome::Refused(substitutions.text_inward(&error.to_string()))),
        }
    };
    let mut first = match once(true)? {
        Outcome::Created(sample) => sample,
        other => return Ok(other),
    };
    std::thread::sleep(TICK);
    if let Outcome::Created(second) = once(false)? {
        let differences =
            first.seen.iter().zip(&second.seen).flat_map(|(one, other)| one.differences(other));
        let random = differences.filter_map(|one| one.path.root().map(str::to_owned)).collect_vec();
        first.random.extend(random);
    }
    Ok(Outcome::Created(first))
}

/// Returns `config` with real names, and with the values of the objects that it refers to.
fn create_needs(
    lease: &Lease,
    pool: &ValuePool,
    config: &Value,
    substitutions: &mut Substitutions<'_>,
) -> CallResult<Value> {
    let (owner, mut made) = (substitutions.owner.clone(), BTreeMap::<&str, Value>::new());
    let direct = |kind| lease.process.direct(About { owner: &owner, kind, build: Build::Current });
    let resolve = |values: Value, made: &BTreeMap<&str, Value>| {
        let look_up =
            |to: &Reference| made.get(&*to.resource).map(|all| all.field(&to.attribute).clone());
        values.evaluate(&|to| look_up(to).unwrap_or_default(), &mut true)
    };
    for need in pool.needs_of([config]) {
        let (own, direct) = (&need.resource, direct(&need.resource.kind));
        let (object, _) = direct.create(&resolve(substitutions.outward(&own.values), &made))?;
        let values = direct.values(&object)?;
        substitutions.note_sensitive(&need.schema.block(), &values);
        let referred = config.references().filter(|to| to.resource == own.name);
        substitutions.note_prerequisite(&own.name, &values, referred.map(|to| &*to.attribute));
        made.insert(&own.name, values);
    }
    Ok(resolve(substitutions.outward(config), &made))
}

fn create(
    lease: &Lease,
    pool: &ValuePool,
    config: &Value,
    probes: bool,
    substitutions: &mut Substitutions<'_>,
) -> CallResult<Sample> {
    let (owner, block) = (substitutions.owner.clone(), pool.schema.block());
    let direct =
        lease.process.direct(About { owner: &owner, kind: &pool.kind, build: Build::Current });
    let (object, is_legacy) = direct.create(config)?;
    let values = direct.values(&object)?;
    substitutions.note_sensitive(&block, &values);
    let observed = observe(direct, &values, "a new object", substitutions)?;
    let observed = observed.map(|seen| substitutions.inward(&Type::Dynamic, &seen));
    let is_observed = pool.schema.origin.as_ref().is_some_and(|origin| origin.is_observed);
    let files = direct.files(&values, substitutions).filter(|_| !is_observed);
    let state = substitutions.inward(&block, &values);
    let unset = |mode| {
        let all = pool.schema.attributes.iter().filter(move |(_, own)| own.mode == mode);
        all.map(|(name, _)| (name, state.field(name))).filter(|one| config.field(one.0).is_null())
    };
    // The second create may fail, and then nothing else shows that an ARN has a random id in it.
    let random_id = state.field(ID).as_str().filter(|id| {
        id.len() >= MIN_RANDOM_ID && !id.contains(STEM) && !config.to_string().contains(id)
    });
    let has_id =
        |value: &Value| value.as_str().zip(random_id).is_some_and(|(it, id)| it.contains(id));
    let is_tangible =
        !lease.process.provider.release_of(&pool.kind, Build::Current).spec.is_local();
    let random = unset(Mode::Computed).filter(|(_, value)| is_tangible && has_id(value));
    let defaults = unset(Mode::Optional).filter(|(_, it)| !it.without_zeros().is_null());
    let mut sample = Sample {
        random: random.map(|(name, _)| name.clone()).collect(),
        defaults: defaults.map(|(name, value)| (name.clone(), value.to_string())).collect(),
        has_files: files.is_some(),
        seen: [state.clone(), observed.or(files).unwrap_or_default()],
        is_legacy,
        ..Sample::default()
    };
    if probes {
        probe(direct, pool, &object, &mut sample, substitutions)?;
    }
    Ok(sample)
}

/// Tries to import the object, and then whether the provider misses it once it is deleted.
fn probe(
    direct: Direct<'_>,
    pool: &ValuePool,
    object: &Object,
    sample: &mut Sample,
    substitutions: &mut Substitutions<'_>,
) -> Result<()> {
    let values = direct.values(object)?;
    for template in import_guesses(pool, &values) {
        let Some(outcome) = fill(&template, &values).map(|id| direct.import(id)) else { continue };
        if let Err(error) = &outcome {
            sample
                .import_refusal
                .get_or_insert_with(|| substitutions.text_inward(&error.to_string()));
        }
        let Some(imported) = attempt(outcome)?.flatten() else { continue };
        let imported = direct.values(&imported)?;
        let is_right = |name: &str| imported.field(name) == values.field(name);
        // Some types make up an id at each create, and take several attributes for an import.
        if names_in(&template).all(is_right) && (is_right(ID) || names_in(&template).count() > 1) {
            sample
                .imports
                .insert(template, values.entries().filter(|(name, _)| is_right(name)).count());
            if !direct.process.provider.is_local() {
                break;
            }
        }
    }
    sample.has_data_source =
        sample.imports.is_empty() && direct.data(&values, substitutions)?.is_some();
    let Some(refreshed) = attempt(direct.read(object))?.flatten() else { return Ok(()) };
    if attempt(direct.process.destroy_by_values(direct.about, &values))?.is_some() {
        sample.is_deleted = true;
        sample.is_missed = attempt(direct.read(&refreshed))?.is_some_and(|found| found.is_none());
        observe(direct, &values, "an object that is gone", substitutions)?;
    }
    Ok(())
}

fn observe(
    direct: Direct<'_>,
    values: &Value,
    object: &str,
    substitutions: &Substitutions<'_>,
) -> Result<Option<Value>> {
    let (provider, kind) = (&direct.process.provider, direct.about.kind);
    let observed = provider.observe(kind, values, direct.process.plugins.folder())?;
    observed.unwrap_or(Ok(None)).map_err(|said| {
        let cure = "have it exit 0, and print nothing for one that is gone";
        provider.bad_observe(
            kind,
            &format!("failed on {object}; {cure}\n{}", substitutions.text_inward(&said)),
        )
    })
}

/// Templates to try as the import id, such as `${name}` or `${role}/${policy}`. An import only
/// reads, so a wrong guess does no harm.
fn import_guesses(pool: &ValuePool, values: &Value) -> Vec<String> {
    let is_given = pool.schema.origin.as_ref().is_some_and(|origin| origin.import_id.is_some());
    let texts = pool.schema.attributes.iter().filter(|(name, own)| {
        (own.mode != Mode::Optional || pool.always_set.contains(*name))
            && values
                .field(name)
                .as_str()
                .is_some_and(|text| !text.is_empty() && !text.contains(['\n', '{']))
    });
    // A sensitive value from the config is unlikely to be an import id.
    let texts =
        texts.filter(|(_, own)| !is_given && (!own.sensitive || own.mode == Mode::Computed));
    let texts = texts.sorted_by_key(|(name, _)| (*name != ID, *name != "name")).collect_vec();
    let required = texts
        .iter()
        .filter(|(name, own)| own.mode == Mode::Required || pool.always_set.contains(*name));
    let pairs = required.take(3).permutations(2).cartesian_product(["/", ":", ","]);
    let pairs =
        pairs.map(|(pair, between)| format!("${{{}}}{between}${{{}}}", pair[0].0, pair[1].0));
    texts.iter().take(IMPORT_GUESSES).map(|(name, _)| format!("${{{name}}}")).chain(pairs).collect()
}
