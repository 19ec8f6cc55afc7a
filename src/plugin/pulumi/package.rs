//! The package schema of our provider, which `pulumi import` reads to choose a resource's inputs.

use serde_json::{Value as Json, json};

use super::SECOND_PACKAGE;
use crate::plugin::{Catalogue, PROVIDER, Served};
use crate::scenario::Mode;

/// `is_bridged` says whether attributes go by the bridge's names.
pub(crate) fn schema(catalogue: &Catalogue, is_bridged: bool) -> String {
    let resource = |served: &Served| {
        let fields = served.block.fields().into_iter().flatten();
        let inputs = fields.filter(|(_, own)| own.mode != Mode::Computed).map(|(name, own)| {
            let name = if is_bridged { own.pulumi_name(name) } else { name.clone() };
            (name, json!({"$ref": "pulumi.json#/Any"}))
        });
        json!({"inputProperties": inputs.collect::<Json>()})
    };
    let resources = itertools::iproduct!([PROVIDER, SECOND_PACKAGE], catalogue)
        .map(|(package, (name, served))| (format!("{package}:index:{name}"), resource(served)));
    let resources: Json = resources.collect();
    json!({"name": PROVIDER, "allowedPackageNames": [SECOND_PACKAGE], "resources": resources})
        .to_string()
}
