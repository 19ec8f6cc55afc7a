//! What a subject is, and how to ask for one.

use crate::scenario::{Exclusion, Step, is_default};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use semver::Version;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Family, Overrides, ProviderSpec, Spec};
use crate::credentials::{self, is_credential};
use crate::error::{Error, Result};
use crate::trace::{MayChange, Traits};

/// What sits between the engine and the cloud.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Layer {
    /// Our own provider, so that a finding is the engine's
    #[default]
    Native,
    /// HashiCorp's SDKv2; under Pulumi, through the bridge
    Sdkv2,
    /// HashiCorp's Plugin Framework; under Pulumi, through the bridge
    Framework,
}

impl Layer {
    /// Restricts an engine's traits to what this layer supports.
    pub(crate) fn limit(self, mut traits: Traits) -> Traits {
        traits.sees_quirks = self != Self::Native;
        traits.has_no_null |= self == Self::Sdkv2;
        // Most structural features, such as modules, would only dilute an SDK's tests.
        traits.features.retain(|one| match self {
            Self::Native => !one.is_of_sdk(),
            Self::Sdkv2 => !one.is_beyond_sdk() && !one.is_excluded_from(Exclusion::Sdkv2),
            Self::Framework => !one.is_beyond_sdk() && !one.is_excluded_from(Exclusion::Framework),
        });
        traits
    }
}

/// What a subject is, in terms that mean the same on any machine.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Identity {
    /// `terraform`, `tofu`, `pulumi`, `builtin`, or the name of your own.
    pub engine: String,
    /// The engine's version.
    pub version: Version,
    /// The provider layer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub layer: Layer,
    /// The bridge's version, or the path of its checkout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bridge: Option<String>,
    /// The real provider that stands in the layer's place, as `--provider` names it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: Option<String>,
    /// Variables set for the engine and the provider, other than credentials.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "stored_env")]
    pub env: BTreeMap<String, String>,
    /// Arguments added to the engine's planning commands, with any credential in them hidden.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "stored_args")]
    pub args: Vec<String>,
    /// What the history starts on before an upgrade: an older engine, or an older provider release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upgrade_from: Option<String>,
    /// Where that engine's variables and arguments differ.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) earlier: Overrides,
    /// The engine is a binary of the user's, which may differ from the release that it claims to be.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) local_build: bool,
}

/// The variables that may be shown. The others are registered as credentials, to be redacted.
pub(super) fn public_env(env: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let (secret, public): (BTreeMap<_, _>, _) =
        env.clone().into_iter().partition(|(name, value)| is_credential(name, value));
    for value in secret.values() {
        credentials::remember(value);
        credentials::remember_embedded(value);
    }
    public
}

/// The arguments as they may be shown. What is hidden in them is remembered as a credential.
pub(super) fn public_args(args: &[String]) -> Vec<String> {
    args.iter().for_each(|arg| credentials::remember_embedded(arg));
    args.iter().map(|arg| credentials::redact(arg)).collect()
}

/// Drops credentials from a stored identity, so that it matches a subject with other credentials.
fn stored_env<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    Ok(public_env(&BTreeMap::deserialize(from)?))
}

fn stored_args<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(public_args(&Vec::deserialize(from)?))
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.engine)?;
        if self.engine != Spec::Builtin.to_string() {
            write!(f, "@{}", self.version)?;
        }
        if self.layer != Layer::Native {
            write!(f, " {}", self.layer)?;
        }
        self.bridge.iter().try_for_each(|bridge| write!(f, " bridge@{bridge}"))?;
        self.provider.iter().try_for_each(|provider| write!(f, " {provider}"))?;
        self.upgrade_from.iter().try_for_each(|earlier| write!(f, " after {earlier}"))?;
        self.earlier.upgrade_flags().iter().try_for_each(|flag| write!(f, " {flag}"))?;
        self.env.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))?;
        self.args.iter().try_for_each(|arg| write!(f, " {arg}"))
    }
}

/// How to get a subject.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Recipe {
    pub engine: Spec,
    pub layer: Layer,
    pub bridge: Option<String>,
    pub provider: Option<ProviderSpec>,
    /// The variables as the user gave them, including credentials.
    pub env: BTreeMap<String, String>,
    /// The names of variables that it gets from our own environment.
    pub inherited: BTreeSet<String>,
    pub args: Vec<String>,
    pub upgrade_from: Option<Spec>,
    /// For the engine of `upgrade_from`.
    pub earlier: Overrides,
    /// Its place in a matrix, by axis.
    pub cell: BTreeMap<String, Setting>,
    /// Under `--cover`, the folder where its processes write Go coverage counters.
    pub counters: Option<PathBuf>,
}

/// A value on one axis of a matrix.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Setting {
    pub value: String,
    pub may_change: MayChange,
    /// The axis is a flag, which the empty value leaves out.
    pub is_flag: bool,
}

impl Recipe {
    pub(crate) fn of(engine: Spec) -> Self {
        Self { engine, ..Self::default() }
    }

    /// Every variable that its processes get.
    pub(crate) fn variables(&self) -> Result<BTreeMap<String, String>> {
        let mut variables = self.env.clone();
        for name in self.inherited.iter().filter(|name| !self.env.contains_key(*name)) {
            let value = std::env::var(name).map_err(|_| {
                Error::Input(format!(
                    "the variable {name} is to be passed on, and is not set; set it, or write --env {name}=VALUE"
                ))
            })?;
            credentials::remember(&value);
            variables.insert(name.clone(), value);
        }
        Ok(variables)
    }

    /// The names of the variables whose values are never shown or stored.
    pub(crate) fn private_names(&self) -> BTreeSet<&str> {
        let marked = self.env.iter().filter(|(name, value)| is_credential(name, value));
        marked.map(|(name, _)| name).chain(&self.inherited).map(String::as_str).collect()
    }

    /// The command-line flags that select this subject. A private variable is given by name only.
    pub(crate) fn flags(&self) -> Vec<String> {
        let private = self.private_names().into_iter().flat_map(|name| ["--env", name]);
        self.public_flags().into_iter().chain(private.map(str::to_owned)).collect()
    }

    /// Like `flags`, without the private variables.
    pub(crate) fn public_flags(&self) -> Vec<String> {
        let flag = |name: &str, value: &dyn ToString| [name.to_owned(), value.to_string()];
        let mut flags = flag("--engine", &self.engine).to_vec();
        if self.layer != Layer::Native {
            flags.extend(flag("--layer", &self.layer));
        }
        flags.extend(self.bridge.iter().flat_map(|bridge| flag("--bridge", bridge)));
        if let Some(spec) = &self.provider {
            flags.extend(flag("--provider", spec));
            flags.extend((!spec.is_local()).then(|| "--allow-real-objects".to_owned()));
        }
        flags.extend(self.upgrade_from.iter().flat_map(|spec| flag("--upgrade-from", spec)));
        flags.extend(self.earlier.upgrade_flags());
        for (name, value) in public_env(&self.env) {
            flags.extend(flag("--env", &format!("{name}={value}")));
        }
        flags.extend(public_args(&self.args).iter().map(|arg| format!("--arg={arg}")));
        flags
    }
}

impl Identity {
    /// Whether this is a control for `subject`, which helps to locate a bug: the same engine on the
    /// native layer or, for a Pulumi subject, another engine on the same layer.
    pub(crate) fn is_control_for(&self, subject: &Self) -> bool {
        let is_sibling = (&self.engine, &self.version, &self.env)
            == (&subject.engine, &subject.version, &subject.env);
        (is_sibling && self.layer == Layer::Native)
            || (subject.is_pulumi() && !self.is_pulumi() && self.layer == subject.layer)
    }

    /// Whether this is a released engine that differs from `subject` in nothing else.
    pub(crate) fn is_release_of(&self, subject: &Self) -> bool {
        self != subject
            && *self
                == Self { version: self.version.clone(), local_build: false, ..subject.clone() }
    }

    /// The newest of `releases` that is not newer than this engine, or else the oldest.
    pub(crate) fn nearest<'v>(
        &self,
        releases: impl Iterator<Item = &'v Version> + Clone,
    ) -> Option<&'v Version> {
        releases
            .clone()
            .filter(|release| release.cmp_precedence(&self.version).is_le())
            .max()
            .or(releases.min())
    }

    /// Its settings by name, such as `engine`, `layer` and each variable. Unset ones have no entry.
    pub(crate) fn settings(&self) -> BTreeMap<String, String> {
        let own = [
            ("engine", Some(self.engine.clone())),
            ("version", Some(self.version.to_string())),
            ("layer", Some(self.layer.to_string())),
            ("bridge", self.bridge.clone()),
            ("provider", self.provider.clone()),
            ("upgrade-from", self.upgrade_from.clone()),
            (
                "upgrade-from flags",
                Some(self.earlier.upgrade_flags().join(" ")).filter(|all| !all.is_empty()),
            ),
            ("args", Some(self.args.join(" ")).filter(|args| !args.is_empty())),
        ];
        own.into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .chain(self.env.clone())
            .collect()
    }

    /// The arguments of the engine that runs `step`.
    pub(crate) fn args_at(&self, step: &Step) -> Vec<String> {
        if step.before_upgrade { self.earlier.args_for(&self.args) } else { self.args.clone() }
    }

    pub(crate) fn is_pulumi(&self) -> bool {
        self.engine.parse() == Ok(Family::Pulumi)
    }

    /// A recipe for the released engine that this identity names.
    pub(crate) fn recipe(&self) -> Recipe {
        let release = |family| Spec::Release(family, self.version.clone());
        let Self { layer, bridge, env, args, earlier, .. } = self.clone();
        Recipe {
            earlier,
            layer,
            bridge,
            env,
            args,
            upgrade_from: self.upgrade_from.as_ref().and_then(|spec| spec.parse().ok()),
            provider: self.provider.as_ref().and_then(|spec| spec.parse().ok()),
            ..Recipe::of(self.engine.parse().map_or(Spec::Builtin, release))
        }
    }
}
