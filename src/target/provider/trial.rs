//! Creates a few configs twice, with no engine, to learn how a resource type behaves: what is
//! random, which id imports it, and whether it has an object that can go missing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::provider_process::{About, CallError, ProviderProcess};
use super::real_provider::Build;
use super::substitutions::Substitutions;
use crate::error::Result;
use crate::process::check_interrupt;
use crate::scenario::origin::{STEM, fill, names_in};
use crate::scenario::{ID, Mode, Type, Value};
use crate::strategies::real_provider::{Stage, ValuePool};
use crate::trace::Complaint;

/// How many configs are created twice. Two creates can agree by chance, so a local provider, whose
/// objects cost nothing, gets more.
const SAMPLES: usize = 6;
const LOCAL_SAMPLES: usize = 20;
const IMPORT_GUESSES: usize = 8;

/// The result of one create, with the scenario's names restored and secrets hidden.
pub(super) struct Sample {
    config: Value,
    /// Its attributes, then what `observe` printed.
    seen: [Value; 2],
    /// For each id that imported this very object, how many attributes came out right.
    imports: BTreeMap<String, usize>,
    /// The provider's error for the first import that failed.
    import_refusal: Option<String>,
    is_legacy: bool,
    is_missed: bool,
}

/// Creates each sample config for the first time. It alternates between the smallest configs, which
/// are likeliest to work, and the largest, which reveal the most.
pub(super) fn sample(
    process: &mut ProviderProcess,
    pool: &mut ValuePool,
    valid: &[Value],
) -> Result<Vec<Sample>> {
    let wanted = if process.provider.is_local() { LOCAL_SAMPLES } else { SAMPLES };
    let by_size = valid.iter().unique().sorted_by_key(|config| config.parts().len()).collect_vec();
    let mut samples = Vec::new();
    let spread = by_size.iter().step_by(by_size.len().div_ceil(3 * wanted).max(1));
    for config in spread.clone().interleave(spread.rev()).unique() {
        match create(process, pool, config, true)? {
            Ok(sample) => {
                pool.learn_success(Stage::Apply, config);
                samples.push(sample);
            }
            // Keep the values that crashed the provider in the pool, so that a scenario reports the
            // crash.
            Err(None) => {}
            Err(Some(text)) => {
                pool.learn_refusal(
                    Stage::Apply,
                    config,
                    &Complaint { text: text.clone(), ..Complaint::default() },
                );
                pool.last_refusal = Some(text);
            }
        }
        if samples.len() == wanted {
            break;
        }
    }
    let is_observed = pool.schema.origin.as_ref().is_some_and(|origin| origin.is_observed);
    if is_observed && !samples.is_empty() && samples.iter().all(|one| one.seen[1].is_null()) {
        return Err(process.provider.bad_observe(
            &pool.kind,
            "printed nothing for any new object; check what it looks at",
        ));
    }
    Ok(samples)
}

/// Creates each sample again, and records in the pool which attributes are random, which id imports
/// the type, and whether a refresh notices a deletion.
pub(super) fn conclude(
    process: &mut ProviderProcess,
    pool: &mut ValuePool,
    samples: &[Sample],
) -> Result<()> {
    let mut random = BTreeSet::new();
    for first in samples {
        let Ok(second) = create(process, pool, &first.config, false)? else { continue };
        let differences =
            first.seen.iter().zip(&second.seen).flat_map(|(one, other)| one.differences(other));
        random.extend(differences.filter_map(|one| one.path.root().map(str::to_owned)));
    }
    // An import id must identify one object, so it needs a random attribute or a name of ours.
    let tells_apart = |template: &&String| {
        let is_ours = |name: &str| {
            samples
                .iter()
                .any(|one| one.seen[0].field(name).as_str().is_some_and(|text| text.contains(STEM)))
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
    let origin = pool.schema.origin.get_or_insert_default();
    origin.import_id = origin.import_id.take().or(best);
    origin.has_no_null = samples.iter().any(|sample| sample.is_legacy);
    origin.is_tangible |= samples.iter().any(|sample| sample.is_missed);
    origin.random = random;
    Ok(())
}

/// Creates one config and destroys it again. The inner error is the provider's refusal, or `None`
/// for a crash.
fn create(
    process: &mut ProviderProcess,
    pool: &ValuePool,
    config: &Value,
    probes: bool,
) -> Result<Result<Sample, Option<String>>> {
    check_interrupt()?;
    let provider = Arc::clone(&process.provider);
    let mut substitutions = Substitutions::of(&provider, None);
    let outcome = create_and_probe(process, pool, config, probes, &mut substitutions);
    process.sweep()?;
    match outcome {
        Err(CallError::Fatal(error)) => Err(error),
        Err(CallError::Crashed(_)) => Ok(Err(None)),
        other => Ok(other.map_err(|error| Some(substitutions.text_inward(&error.to_string())))),
    }
}

fn create_and_probe(
    process: &mut ProviderProcess,
    pool: &ValuePool,
    config: &Value,
    probes: bool,
    substitutions: &mut Substitutions<'_>,
) -> Result<Sample, CallError> {
    let (owner, mut made) = (substitutions.owner.clone(), BTreeMap::<&str, Value>::new());
    let about = |kind| About { owner: &owner, kind, build: Build::Current };
    let resolve = |values: Value, made: &BTreeMap<&str, Value>| {
        values.replace(&mut |part| match part {
            Value::Reference(to) => {
                made.get(to.resource.as_str()).map(|all| all.field(&to.attribute).clone())
            }
            _ => None,
        })
    };
    for (need, schema) in &pool.needs {
        let (object, _) = process
            .create(about(&need.kind), &resolve(substitutions.outward(&need.values), &made))?;
        made.insert(&need.name, process.values(about(&need.kind), &object.state)?);
        substitutions.note_sensitive(&schema.block(), &made[need.name.as_str()]);
    }
    let (about, block) = (about(&pool.kind), pool.schema.block());
    let (object, is_legacy) =
        process.create(about, &resolve(substitutions.outward(config), &made))?;
    let values = process.values(about, &object.state)?;
    substitutions.note_sensitive(&block, &values);
    let observed = observe(process, pool, &values, "a new object", substitutions)?;
    let seen = [
        substitutions.inward(&block, &values),
        substitutions.inward(&Type::Dynamic, &observed.unwrap_or_default()),
    ];
    let mut sample = Sample {
        config: config.clone(),
        seen,
        imports: BTreeMap::new(),
        import_refusal: None,
        is_legacy,
        is_missed: false,
    };
    if !probes {
        return Ok(sample);
    }
    for template in import_guesses(pool, &values) {
        let outcome = fill(&template, &values).map(|id| process.import(about, id));
        if let Some(Err(error)) = &outcome {
            sample
                .import_refusal
                .get_or_insert_with(|| substitutions.text_inward(&error.to_string()));
        }
        let imported = outcome.and_then(Result::ok).flatten();
        let Some(imported) = imported else { continue };
        let imported = process.values(about, &imported.state)?;
        if names_in(&template).chain([ID]).all(|name| imported.field(name) == values.field(name)) {
            sample.imports.insert(
                template,
                values.entries().filter(|(name, own)| imported.field(name) == *own).count(),
            );
        }
    }
    let refreshed = process.read(about, &object).ok().flatten();
    if let Some(refreshed) = refreshed.filter(|_| process.delete_by_values(about, &values).is_ok())
    {
        sample.is_missed = process.read(about, &refreshed).is_ok_and(|found| found.is_none());
        observe(process, pool, &values, "an object that is gone", substitutions)?;
    }
    Ok(sample)
}

fn observe(
    process: &ProviderProcess,
    pool: &ValuePool,
    values: &Value,
    object: &str,
    substitutions: &Substitutions<'_>,
) -> Result<Option<Value>> {
    let observed = process.provider.observe(&pool.kind, values, process.folder())?;
    observed.unwrap_or(Ok(None)).map_err(|said| {
        let cure = "have it exit 0, and print nothing for one that is gone";
        process.provider.bad_observe(
            &pool.kind,
            &format!("failed on {object}; {cure}\n{}", substitutions.text_inward(&said)),
        )
    })
}

/// Templates to try as the import id, such as `${name}`. An import only reads, so a wrong guess
/// does no harm.
fn import_guesses(pool: &ValuePool, values: &Value) -> Vec<String> {
    let is_given = pool.schema.origin.as_ref().is_some_and(|origin| origin.import_id.is_some());
    let texts = pool.schema.attributes.iter().filter(|(name, own)| {
        own.mode != Mode::Optional
            && values
                .field(name)
                .as_str()
                .is_some_and(|text| !text.is_empty() && !text.contains('\n'))
    });
    // A sensitive value from the config is unlikely to be an import id.
    let texts =
        texts.filter(|(_, own)| !is_given && (!own.sensitive || own.mode == Mode::Computed));
    texts
        .sorted_by_key(|(name, _)| (*name != ID, *name != "name"))
        .take(IMPORT_GUESSES)
        .map(|(name, _)| format!("${{{name}}}"))
        .collect()
}
