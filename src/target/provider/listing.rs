//! The resource types in what `terraform providers schema -json` prints.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value as Json;

use super::declaration::{constraint, mode, nest};
use crate::error::{Error, Result};
use crate::files;
use crate::scenario::{Attribute, Fields, Type};

/// Ten times the size of the largest provider's schema.
const MAX_MEBIBYTES: u64 = 256;

#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    provider_schemas: BTreeMap<String, Provider>,
}

#[derive(Deserialize)]
struct Provider {
    #[serde(default)]
    resource_schemas: BTreeMap<String, Nested>,
}

/// A resource type, a nested block or a nested type.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Nested {
    nesting_mode: String,
    block: Block,
    attributes: BTreeMap<String, Listed>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    attributes: BTreeMap<String, Listed>,
    block_types: BTreeMap<String, Nested>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    #[serde(rename = "type")]
    kind: Json,
    nested_type: Option<Nested>,
    required: bool,
    optional: bool,
    computed: bool,
    sensitive: bool,
}

pub(crate) fn read(path: &Path) -> Result<BTreeMap<String, Fields>> {
    let refuse = |problem: String| {
        Error::Input(format!(
            "{}{problem}; save what `terraform providers schema -json` prints",
            path.display()
        ))
    };
    let listing: Listing = serde_json::from_str(&files::read_text_up_to(path, MAX_MEBIBYTES)?)
        .map_err(|cause| refuse(format!(": {cause}")))?;
    let types = listing.provider_schemas.into_values().flat_map(|one| one.resource_schemas);
    let types: BTreeMap<_, _> = types.map(|(name, own)| (name, fields(own.block))).collect();
    if types.is_empty() { Err(refuse(" has no resource types".into())) } else { Ok(types) }
}

fn fields(block: Block) -> Fields {
    let blocks = block.block_types.into_iter().map(|(name, nested)| {
        (name, Attribute::of(nest(&nested.nesting_mode, Type::Block(fields(nested.block)))))
    });
    attributes(block.attributes).into_iter().chain(blocks).collect()
}

fn attributes(all: BTreeMap<String, Listed>) -> Fields {
    let attribute = |(name, own): (String, Listed)| {
        let kind = match own.nested_type {
            Some(nested) => nest(&nested.nesting_mode, Type::Object(attributes(nested.attributes))),
            None => constraint(&own.kind),
        };
        let mode = mode(own.required, own.optional, own.computed);
        (name, Attribute { mode, sensitive: own.sensitive, ..Attribute::of(kind) })
    };
    all.into_iter().map(attribute).collect()
}
