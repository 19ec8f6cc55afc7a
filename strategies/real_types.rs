//! A real provider's resource types, reduced to what the simulated cloud and the pack support.

use super::Dice;
use crate::scenario::{
    Attribute, Feature, Fields, KEY, Mode, Scenario, Schema, Type, is_identifier,
};

/// Roughly how many attributes of one block to keep. A large type is tested a subset at a time.
const MAX_ATTRIBUTES: usize = 10;
const MAX_DEPTH: usize = 4;
/// Leaves room for the prefix that a pack adds.
const MAX_NAME: usize = 48;

pub(super) fn schema(dice: &mut Dice<'_>, kind: &str, real: &Fields) -> (String, Schema) {
    let plain = |letter: char| {
        if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '_' }
    };
    let kind: String = kind.chars().map(plain).take(MAX_NAME).collect();
    let schema = Schema { attributes: fields(dice, real, 0), ..Schema::default() };
    (if is_identifier(&kind) { kind } else { format!("t{kind}") }, schema)
}

fn fields(dice: &mut Dice<'_>, real: &Fields, depth: usize) -> Fields {
    let chance = 100 * MAX_ATTRIBUTES / (real.len().max(1) * (depth + 1));
    let mut kept = Fields::new();
    for (name, attribute) in real.iter().filter(|(name, _)| *name != "id" && *name != "timeouts") {
        if attribute.mode != Mode::Required && !dice.percent(chance.max(1)) {
            continue;
        }
        let attribute = adapt(dice, attribute, depth);
        // Scenarios reserve a few attribute names, such as `count`. Those get a suffix.
        let names = [name.clone(), format!("{name}_value")].into_iter().filter(|name| name != KEY);
        let fitting = names.into_iter().find(|name| fits(dice, name, &attribute));
        kept.extend(fitting.map(|name| (name, attribute)));
    }
    kept
}

/// Adapts one attribute. A schema does not say what forces a replacement, so that is random.
fn adapt(dice: &mut Dice<'_>, real: &Attribute, depth: usize) -> Attribute {
    let mut attribute = real.clone();
    let (is_block, is_set) = (real.kind.is_block(), matches!(real.kind, Type::Set(_)));
    if let Some(inner) = attribute.kind.inner_fields_mut() {
        *inner = if depth < MAX_DEPTH { fields(dice, inner, depth + 1) } else { Fields::new() };
        if !is_block {
            inner.values_mut().for_each(|field| *field = Attribute::of(field.kind.clone()));
        } else if is_set {
            leave_to_config(inner);
        }
    }
    attribute.force_new =
        depth == 0 && !is_block && real.mode != Mode::Computed && dice.uses(Feature::ForceNew, 25);
    attribute
}

/// Makes computed attributes plain optional ones. The model can match up the elements of a set only
/// if the config determines them fully.
fn leave_to_config(fields: &mut Fields) {
    for field in fields.values_mut() {
        field.mode = if field.is_computed() { Mode::Optional } else { field.mode };
        field.kind.inner_fields_mut().into_iter().for_each(leave_to_config);
    }
}

fn fits(dice: &Dice<'_>, name: &str, attribute: &Attribute) -> bool {
    let alone =
        Schema { attributes: [(name.to_owned(), attribute.clone())].into(), ..Schema::default() };
    alone.is_declarable()
        && Scenario::new([(String::new(), alone)].into(), Vec::new())
            .features()
            .is_subset(&dice.features)
}
