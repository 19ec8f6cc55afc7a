//! How users name a provider.

use std::path::PathBuf;
use std::str::FromStr;

use semver::Version;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::engine::parse_version;
use derive_more::Display;

/// Providers that create nothing remote: their objects exist only in state, or in files
/// that we name.
const LOCAL: [&str; 5] =
    ["hashicorp/local", "hashicorp/null", "hashicorp/random", "hashicorp/time", "hashicorp/tls"];
const PUBLIC_REGISTRIES: [&str; 2] = ["registry.terraform.io/", "registry.opentofu.org/"];

#[derive(Debug, Clone, PartialEq, Eq, SerializeDisplay, DeserializeFromStr, Display)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub(crate) enum ProviderSpec {
    /// Installed on demand. The source is `NAMESPACE/NAME`, after a host if it has its own.
    #[display("{_0}@{_1}")]
    Release(String, Version),
    #[display("{}", _0.display())]
    Binary(PathBuf),
}

impl ProviderSpec {
    pub(crate) fn is_local(&self) -> bool {
        matches!(self, Self::Release(source, _) if LOCAL.contains(&source.as_str()))
    }

    /// The short name: `random` for `hashicorp/random@3.9.0` or for `terraform-provider-random_v3`.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Release(source, _) => source.rsplit('/').next().unwrap_or_default().to_owned(),
            Self::Binary(path) => {
                let file = path.file_name().unwrap_or_default().to_string_lossy();
                let name = file.trim_start_matches("terraform-provider-").split('_').next();
                name.unwrap_or_default().to_owned()
            }
        }
    }
}

impl FromStr for ProviderSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_word = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        };
        let release = text.rsplit_once('@').filter(|(source, version)| {
            source.split('/').all(is_word)
                && source.split('/').count() <= 3
                && !version.contains('/')
        });
        let Some((source, version)) = release else {
            return match text {
                "" => Err("name a provider, such as hashicorp/random@3.9.0".into()),
                path => Ok(Self::Binary(crate::files::expand_home(path.as_ref()))),
            };
        };
        let source = source.to_lowercase();
        let public = PUBLIC_REGISTRIES.iter().find_map(|host| source.strip_prefix(host));
        let source = public.unwrap_or(&source);
        let namespace = if source.contains('/') { "" } else { "hashicorp/" };
        Ok(Self::Release(format!("{namespace}{source}"), parse_version(version)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_makers_own_releases_are_local() {
        let is_local = |text: &str| text.parse::<ProviderSpec>().unwrap().is_local();
        assert!(is_local("random@3.9.0") && is_local("registry.terraform.io/hashicorp/tls@4.3.0"));
        for other in ["someone/random@3.9.0", "example.test/hashicorp/random@3.9.0", "./random"] {
            assert!(!is_local(other), "{other}");
        }
    }
}
