//! The functions that an engine says it has.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::engine::launcher::{Launcher, PROBE_LIMIT};
use crate::error::{Error, Result};
use crate::files;
use crate::scenario::{Signature, Type, library};

#[derive(Deserialize)]
struct Listing {
    function_signatures: BTreeMap<String, Listed>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(default)]
    parameters: Vec<Parameter>,
    variadic_parameter: Option<Parameter>,
    return_type: Json,
}

#[derive(Deserialize)]
struct Parameter {
    #[serde(default)]
    name: String,
    #[serde(rename = "type")]
    kind: Json,
}

/// The pure ones, each under one name.
pub(super) fn list(launcher: &Launcher) -> Result<Vec<Signature>> {
    let home = files::scratch()?;
    let output = launcher
        .process(home.path(), &[])
        .args(["metadata", "functions", "-json"])
        .run(PROBE_LIMIT)?;
    let listing: Listing = serde_json::from_str(&output.stdout).map_err(|_| {
        Error::Unavailable(format!(
            "{} does not list its functions ({}); run it --without expression",
            launcher.identity,
            output.complaint().lines().next().unwrap_or("it says nothing")
        ))
    })?;
    let all = listing.function_signatures.into_iter();
    let signature = |(name, listed): (String, Listed)| Signature {
        name,
        is_variadic: listed.variadic_parameter.is_some(),
        parameters: (listed.parameters.into_iter().chain(listed.variadic_parameter))
            .map(|one| (one.name, kind(&one.kind)))
            .collect(),
        result: kind(&listed.return_type),
    };
    Ok(all
        .filter(|(name, _)| !name.contains("::") && !library::is_impure(name))
        .map(signature)
        .collect())
}

fn kind(constraint: &Json) -> Type {
    match constraint.as_str().or(constraint[0].as_str()) {
        Some("string") => Type::String,
        Some("number") => Type::Number,
        Some("bool") => Type::Bool,
        Some("list") => Type::List(kind(&constraint[1]).into()),
        Some("set") => Type::Set(kind(&constraint[1]).into()),
        Some("map") => Type::Map(kind(&constraint[1]).into()),
        _ => Type::Dynamic,
    }
}
