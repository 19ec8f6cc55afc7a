//! The `[matrix]` of the settings: axes, exclusions and required rows, turned into subjects.

mod cover;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;

use self::cover::Row;
use crate::engine::{Family, Layer, Recipe, Setting, Spec};
use crate::error::suggest;
use crate::trace::MayChange;

const MAX_PRODUCT: usize = 100_000;
const MAX_CELLS: usize = 256;
/// The environment variable that passes bridge options to the Go provider host.
pub(crate) const BRIDGE_OPTIONS: &str = "SAMESTATE_BRIDGE_OPTIONS";

/// Values by axis name. A selector matches every cell that has all of these values.
type Selector = BTreeMap<String, String>;

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Matrix {
    cover: Cover,
    engine: Vec<String>,
    version: Vec<String>,
    layer: Vec<Layer>,
    bridge: Vec<String>,
    env: BTreeMap<String, Flag>,
    args: BTreeMap<String, Flag>,
    bridge_options: BTreeMap<String, Flag>,
    exclude: Vec<Selector>,
    require: Vec<Selector>,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Cover {
    #[default]
    Full,
    Pairwise,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct Flag {
    /// An empty one leaves the flag out.
    values: Vec<String>,
    changes: MayChange,
    /// Elsewhere the flag is left out. With none, it applies everywhere.
    only: Selector,
}

impl Default for Flag {
    fn default() -> Self {
        Self {
            values: vec![String::new(), "true".into()],
            changes: MayChange::default(),
            only: Selector::new(),
        }
    }
}

/// Puts an axis's name and value into a recipe.
type Apply = fn(&mut Recipe, &str, &str) -> Result<(), String>;

struct Axis<'a> {
    name: &'a str,
    values: Vec<String>,
    flag: Option<&'a Flag>,
    apply: Apply,
}

impl Matrix {
    fn axes(&self) -> Vec<Axis<'_>> {
        let plain = |name, values: &[String], apply: Apply| Axis {
            name,
            values: values.to_vec(),
            flag: None,
            apply,
        };
        let mut axes = vec![
            plain("engine", &self.engine, |recipe, _, engine| {
                engine.parse().map(|engine| recipe.engine = engine)
            }),
            plain("version", &self.version, |recipe, _, version| {
                let engine = recipe.engine.to_string();
                format!("{}@{version}", engine.split('@').next().unwrap_or_default())
                    .parse()
                    .map(|engine| recipe.engine = engine)
            }),
            plain(
                "layer",
                &self.layer.iter().map(Layer::to_string).collect_vec(),
                |recipe, _, layer| {
                    clap::ValueEnum::from_str(layer, false).map(|layer| recipe.layer = layer)
                },
            ),
            plain("bridge", &self.bridge, |recipe, _, bridge| {
                let is_other = matches!(
                    recipe.engine,
                    Spec::Builtin | Spec::Release(Family::Terraform | Family::Tofu, _)
                );
                recipe.bridge =
                    (recipe.layer != Layer::Native && !is_other).then(|| bridge.to_owned());
                Ok(())
            }),
        ];
        axes.retain(|axis| !axis.values.is_empty());
        let flags: [(_, Apply); 3] = [
            (&self.env, |recipe, name, value| {
                recipe.env.insert(name.to_owned(), value.to_owned());
                Ok(())
            }),
            (&self.args, |recipe, _, args| {
                recipe.args.extend(args.split_whitespace().map(str::to_owned));
                Ok(())
            }),
            (&self.bridge_options, |recipe, name, value| {
                let options = recipe
                    .env
                    .remove(BRIDGE_OPTIONS)
                    .into_iter()
                    .chain([name.to_owned()])
                    .join(",");
                recipe.env.insert(BRIDGE_OPTIONS.to_owned(), options);
                if value == "true" {
                    Ok(())
                } else {
                    Err(format!("`{name}` is on or off; give it the values \"\" and \"true\""))
                }
            }),
        ];
        for (flags, apply) in flags {
            axes.extend(flags.iter().map(|(name, flag)| Axis {
                name,
                values: flag.values.clone(),
                flag: Some(flag),
                apply,
            }));
        }
        axes
    }

    /// One recipe for each cell of the matrix. Settings that no axis varies come from `base`.
    pub(crate) fn cells(&self, base: &Recipe) -> Result<Vec<Recipe>, String> {
        let axes = self.axes();
        self.check(&axes)?;
        let value = |row: &Row, name: &str| {
            axes.iter()
                .zip(row)
                .find(|(axis, _)| axis.name == name)
                .map(|(axis, at)| axis.values[*at].clone())
        };
        let matches = |row: &Row, selector: &Selector| {
            selector.iter().all(|(name, wanted)| value(row, name).as_ref() == Some(wanted))
        };
        let is_allowed = |row: &Row| {
            let is_in_place = |(axis, at): (&Axis<'_>, &usize)| {
                axis.values[*at].is_empty() || axis.flag.is_none_or(|flag| matches(row, &flag.only))
            };
            axes.iter().zip(row).all(is_in_place)
                && !self.exclude.iter().any(|selector| matches(row, selector))
        };
        let allowed = axes
            .iter()
            .map(|axis| 0..axis.values.len())
            .multi_cartesian_product()
            .filter(is_allowed)
            .collect_vec();
        let first = |selector: &Selector| {
            allowed.iter().find(|row| matches(row, selector)).cloned().ok_or_else(|| {
                format!("the required row {selector:?} is excluded; drop one of the two")
            })
        };
        let required = self.require.iter().map(first).try_collect()?;
        let rows = match self.cover {
            Cover::Full => allowed,
            Cover::Pairwise => cover::pairwise(&allowed, required),
        };
        let cells: Vec<Recipe> = rows.iter().map(|row| cell(&axes, row, base)).try_collect()?;
        let is_of_bridge = !self.bridge.is_empty() || !self.bridge_options.is_empty();
        if is_of_bridge && cells.iter().all(|cell| cell.layer == Layer::Native) {
            return Err("no cell goes through the bridge; add layer = [\"sdkv2\"]".into());
        }
        let cells = cells.into_iter().unique_by(Recipe::flags).collect_vec();
        match cells.len() {
            0 => Err("every cell is excluded; drop an exclusion".into()),
            1..=MAX_CELLS => Ok(cells),
            count => Err(format!(
                "it has {count} cells, and the limit is {MAX_CELLS}; set cover = \"pairwise\""
            )),
        }
    }

    fn check(&self, axes: &[Axis<'_>]) -> Result<(), String> {
        if let Some(name) = axes.iter().map(|axis| axis.name).duplicates().next() {
            return Err(format!("two axes are called `{name}`; rename one"));
        }
        if axes
            .iter()
            .try_fold(1_usize, |size, axis| size.checked_mul(axis.values.len()))
            .is_none_or(|size| !(1..=MAX_PRODUCT).contains(&size))
        {
            return Err(format!(
                "its axes must each have a value, and multiply to at most {MAX_PRODUCT}; change them"
            ));
        }
        let limits = axes.iter().filter_map(|axis| axis.flag).map(|flag| &flag.only);
        for (name, value) in self.exclude.iter().chain(&self.require).chain(limits).flatten() {
            let axis = axes.iter().find(|axis| axis.name == name);
            let axis = axis.ok_or_else(|| {
                format!(
                    "there is no axis `{name}`; {}",
                    suggest(name, axes.iter().map(|axis| axis.name))
                )
            })?;
            if !axis.values.contains(value) {
                return Err(format!(
                    "`{name}` has no value `{value}`; {}",
                    suggest(value, axis.values.iter().map(String::as_str))
                ));
            }
        }
        Ok(())
    }
}

fn cell(axes: &[Axis<'_>], row: &Row, base: &Recipe) -> Result<Recipe, String> {
    let mut recipe = base.clone();
    for (axis, at) in axes.iter().zip(row) {
        let value = axis.values[*at].clone();
        if !value.is_empty() {
            (axis.apply)(&mut recipe, axis.name, &value)?;
        }
        let may_change = axis.flag.map_or_else(MayChange::default, |flag| flag.changes);
        recipe.cell.insert(
            axis.name.to_owned(),
            Setting { value, may_change, is_flag: axis.flag.is_some() },
        );
    }
    Ok(recipe)
}
