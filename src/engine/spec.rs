//! How users name an engine.

use std::path::PathBuf;
use std::str::FromStr;

use semver::Version;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use strum::VariantNames;

use crate::error::suggest;
use derive_more::Display;

/// What is installed when an engine is needed and none is named.
pub(crate) const DEFAULT_TOFU: Version = Version::new(1, 11, 5);

/// The engines that we know how to drive.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Family {
    Terraform,
    Tofu,
    Pulumi,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, SerializeDisplay, DeserializeFromStr, Display)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub(crate) enum Spec {
    #[default]
    #[display("builtin")]
    Builtin,
    /// Installed on demand.
    #[display("{_0}@{_1}")]
    Release(Family, Version),
    /// A path, or a name on `PATH`.
    #[display("{}", _0.display())]
    Binary(PathBuf),
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('@') {
            _ if text == "builtin" => Ok(Self::Builtin),
            _ if text.is_empty() => Err("name an engine, such as tofu@1.11.5".into()),
            Some((name, version)) if !text.contains('/') => {
                let family = name.replace("opentofu", "tofu").parse().map_err(|_| {
                    format!(
                        "`{name}` is no engine; {}",
                        suggest(name, Family::VARIANTS.iter().copied())
                    )
                })?;
                Ok(Self::Release(family, parse_version(version)?))
            }
            _ => Ok(Self::Binary(crate::files::expand_home(text.as_ref()))),
        }
    }
}

pub(crate) fn parse_version(text: &str) -> Result<Version, String> {
    let version = text.strip_prefix('v').unwrap_or(text).parse();
    version.map_err(|_| format!("`{text}` is no version; give all three numbers, such as 1.8.5"))
}
