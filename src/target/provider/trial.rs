//! Creates a few configs twice, with no engine, to learn how a resource type behaves: what is
//! random, which id imports it, and whether it has an object that can go missing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::disguise::Disguise;
use super::keeper::{About, Keeper, Mishap};
use super::site::Era;
use crate::error::Result;
use crate::process::check_interrupt;
use crate::scenario::origin::{STEM, fill, names_in};
use crate::scenario::{ID, Mode, Type, Value};
use crate::strategies::foreign::{Palette, Stage};
use crate::trace::Complaint;

/// Configs that are created twice. Two creates can agree by chance, so where they cost nothing there
/// are more.
const SAMPLES: usize = 6;
const LOCAL_SAMPLES: usize = 20;
const IMPORT_GUESSES: usize = 8;

/// What one create showed, out of disguise.
pub(super) struct Sample {
    config: Value,
    /// Its attributes, then what `observe` printed.
    seen: [Value; 2],
    /// For each id that imported this very object, how many attributes came out right.
    imports: BTreeMap<String, usize>,
    /// What the provider had against its own id.
    import_refusal: Option<String>,
    is_legacy: bool,
    is_missed: bool,
}

/// The first creates. The plainest configs are the likeliest to work, and the fullest show the most.
pub(super) fn sample(
    keeper: &mut Keeper,
    palette: &mut Palette,
    valid: &[Value],
) -> Result<Vec<Sample>> {
    let wanted = if keeper.site.is_local() { LOCAL_SAMPLES } else { SAMPLES };
    let by_size = valid.iter().unique().sorted_by_key(|config| config.parts().len()).collect_vec();
    let (mut samples, spread) =
        (Vec::new(), by_size.iter().step_by(by_size.len().div_ceil(3 * wanted).max(1)));
    for config in spread.clone().interleave(spread.rev()).unique() {
        match create(keeper, palette, config, true)? {
            Ok(sample) => {
                palette.learn_success(Stage::Apply, config);
                samples.push(sample);
            }
            // A crash is for an engine to show, so its values stay on offer.
            Err(None) => {}
            Err(Some(text)) => {
                palette.learn_refusal(
                    Stage::Apply,
                    config,
                    &Complaint { text: text.clone(), ..Complaint::default() },
                );
                palette.last_refusal = Some(text);
            }
        }
        if samples.len() == wanted {
            break;
        }
    }
    let is_observed = palette.schema.origin.as_ref().is_some_and(|origin| origin.is_observed);
    if is_observed && !samples.is_empty() && samples.iter().all(|one| one.seen[1].is_null()) {
        return Err(keeper.site.bad_observe(
            &palette.kind,
            "printed nothing for any new object; check what it looks at",
        ));
    }
    Ok(samples)
}

/// The second creates, and what the two together say.
pub(super) fn conclude(
    keeper: &mut Keeper,
    palette: &mut Palette,
    samples: &[Sample],
) -> Result<()> {
    let mut random = BTreeSet::new();
    for first in samples {
        let Ok(second) = create(keeper, palette, &first.config, false)? else { continue };
        let differences =
            first.seen.iter().zip(&second.seen).flat_map(|(one, other)| one.differences(other));
        random.extend(differences.filter_map(|one| one.path.root().map(str::to_owned)));
    }
    // An id that two objects share says nothing of which is meant.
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
    palette.import_refusal = samples.iter().find_map(|sample| sample.import_refusal.clone());
    let origin = palette.schema.origin.get_or_insert_default();
    origin.import_id = origin.import_id.take().or(best);
    origin.has_no_null = samples.iter().any(|sample| sample.is_legacy);
    origin.is_tangible |= samples.iter().any(|sample| sample.is_missed);
    origin.random = random;
    Ok(())
}

/// The sample, or what the provider said against it. Nothing is left of it afterwards.
fn create(
    keeper: &mut Keeper,
    palette: &Palette,
    config: &Value,
    probes: bool,
) -> Result<Result<Sample, Option<String>>> {
    check_interrupt()?;
    let site = Arc::clone(&keeper.site);
    let mut disguise = Disguise::of(&site, None);
    let outcome = live(keeper, palette, config, probes, &mut disguise);
    keeper.sweep()?;
    match outcome {
        Err(Mishap::Fatal(error)) => Err(error),
        Err(Mishap::Crashed(_)) => Ok(Err(None)),
        other => Ok(other.map_err(|mishap| Some(disguise.text_inward(&mishap.to_string())))),
    }
}

fn live(
    keeper: &mut Keeper,
    palette: &Palette,
    config: &Value,
    probes: bool,
    disguise: &mut Disguise<'_>,
) -> Result<Sample, Mishap> {
    let (owner, mut made) = (disguise.owner.clone(), BTreeMap::<&str, Value>::new());
    let about = |kind| About { owner: &owner, kind, era: Era::Current };
    let resolve = |values: Value, made: &BTreeMap<&str, Value>| {
        values.replace(&mut |part| match part {
            Value::Reference(to) => {
                made.get(to.resource.as_str()).map(|all| all.field(&to.attribute).clone())
            }
            _ => None,
        })
    };
    for (need, schema) in &palette.needs {
        let (object, _) =
            keeper.create(about(&need.kind), &resolve(disguise.outward(&need.values), &made))?;
        made.insert(&need.name, keeper.values(about(&need.kind), &object.state)?);
        disguise.beware_of(&schema.block(), &made[need.name.as_str()]);
    }
    let (about, block) = (about(&palette.kind), palette.schema.block());
    let (object, is_legacy) = keeper.create(about, &resolve(disguise.outward(config), &made))?;
    let values = keeper.values(about, &object.state)?;
    disguise.beware_of(&block, &values);
    let observed = observe(keeper, palette, &values, "a new object", disguise)?;
    let seen = [
        disguise.inward(&block, &values),
        disguise.inward(&Type::Dynamic, &observed.unwrap_or_default()),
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
    for template in import_guesses(palette, &values) {
        let outcome = fill(&template, &values).map(|id| keeper.import(about, id));
        if let Some(Err(mishap)) = &outcome {
            sample.import_refusal.get_or_insert_with(|| disguise.text_inward(&mishap.to_string()));
        }
        let imported = outcome.and_then(Result::ok).flatten();
        let Some(imported) = imported else { continue };
        let imported = keeper.values(about, &imported.state)?;
        if names_in(&template).chain([ID]).all(|name| imported.field(name) == values.field(name)) {
            sample.imports.insert(
                template,
                values.entries().filter(|(name, own)| imported.field(name) == *own).count(),
            );
        }
    }
    let refreshed = keeper.read(about, &object).ok().flatten();
    if let Some(refreshed) = refreshed.filter(|_| keeper.delete_by_values(about, &values).is_ok()) {
        sample.is_missed = keeper.read(about, &refreshed).is_ok_and(|found| found.is_none());
        observe(keeper, palette, &values, "an object that is gone", disguise)?;
    }
    Ok(sample)
}

fn observe(
    keeper: &Keeper,
    palette: &Palette,
    values: &Value,
    object: &str,
    disguise: &Disguise<'_>,
) -> Result<Option<Value>> {
    let sight = keeper.site.observe(&palette.kind, values, keeper.folder())?;
    sight.unwrap_or(Ok(None)).map_err(|said| {
        let cure = "have it exit 0, and print nothing for one that is gone";
        keeper.site.bad_observe(
            &palette.kind,
            &format!("failed on {object}; {cure}\n{}", disguise.text_inward(&said)),
        )
    })
}

/// An import only reads, so a wrong guess does no harm.
fn import_guesses(palette: &Palette, values: &Value) -> Vec<String> {
    let is_given = palette.schema.origin.as_ref().is_some_and(|origin| origin.import_id.is_some());
    let texts = palette.schema.attributes.iter().filter(|(name, own)| {
        own.mode != Mode::Optional
            && values
                .field(name)
                .as_str()
                .is_some_and(|text| !text.is_empty() && !text.contains('\n'))
    });
    // A secret that the config gave is nobody's id.
    let texts =
        texts.filter(|(_, own)| !is_given && (!own.sensitive || own.mode == Mode::Computed));
    texts
        .sorted_by_key(|(name, _)| (*name != ID, *name != "name"))
        .take(IMPORT_GUESSES)
        .map(|(name, _)| format!("${{{name}}}"))
        .collect()
}
