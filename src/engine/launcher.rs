//! Starts an engine's binary.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use semver::Version;

use super::{Family, Identity, Recipe, spec};
use crate::error::{Error, Result};
use crate::files;
use crate::process::{Output, Process, QUIET};

pub(super) const PROBE_LIMIT: Duration = Duration::from_secs(30);

/// What to do about a script that stands in for an engine.
pub(crate) const WRAPPER_CURE: &str = "If it is a wrapper or a shim, give --engine the real binary \
    or a release. It sees only PATH of your environment; pass on more with --env NAME";

/// An engine's binary, with what every call of it is given.
#[derive(Clone)]
pub(crate) struct Launcher {
    pub binary: PathBuf,
    pub identity: Identity,
    /// The full variables and arguments, with the credentials that `identity` leaves out.
    pub env: BTreeMap<String, String>,
    pub args: Vec<String>,
    pub time_limit: Duration,
    /// The folder where a build with `-cover` writes its coverage counters.
    pub counters: Option<PathBuf>,
}

impl Launcher {
    pub(crate) fn new(
        binary: &Path,
        identity: &Identity,
        recipe: &Recipe,
        time_limit: Duration,
    ) -> Result<Self> {
        Ok(Self {
            binary: binary.to_owned(),
            identity: identity.clone(),
            env: recipe.variables()?,
            args: recipe.args.clone(),
            time_limit,
            counters: recipe.counters.clone(),
        })
    }

    pub(super) fn counting_in(&self, counters: &Path) -> Self {
        Self { counters: Some(counters.to_owned()), ..self.clone() }
    }

    /// The subject's own variables come last, so that they win.
    pub(crate) fn process(&self, home: &Path, env: &[(&str, &str)]) -> Process {
        Process::isolated(&self.binary, home)
            .env(QUIET)
            .env(self.counters.iter().map(|folder| ("GOCOVERDIR", folder)))
            .env(env.iter().copied())
            .env(&self.env)
    }
}

/// What the output of `version` says.
pub(super) fn read_version(output: &Output) -> Option<(Family, Version)> {
    let recognise = |line: &str| {
        let (family, version) = match line.split_once(' ') {
            Some(("Terraform", version)) => (Family::Terraform, version),
            Some(("OpenTofu", version)) => (Family::Tofu, version),
            _ => (Family::Pulumi, line),
        };
        let version = spec::parse_version(version.trim()).ok()?;
        (family != Family::Pulumi || version.major == 3).then_some((family, version))
    };
    output.stdout.lines().find_map(recognise).filter(|_| output.succeeded())
}

/// Asks a binary what it is.
pub(crate) fn identify(binary: &Path, env: &BTreeMap<String, String>) -> Result<(Family, Version)> {
    let home = files::scratch()?;
    // `TF_CLI_ARGS` is meant for the other commands, and may change what `version` prints.
    let env = env.iter().filter(|(name, _)| *name != "TF_CLI_ARGS");
    let process = Process::isolated(binary, home.path()).env(QUIET).env(env).args(["version"]);
    let output = process.run(PROBE_LIMIT)?;
    if output.succeeded() && output.stdout == "\n" {
        return Err(Error::Unavailable(format!(
            "{} has no version; build Pulumi with `make build`, or with \
             -ldflags '-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.N.0-dev'",
            binary.display()
        )));
    }
    read_version(&output).ok_or_else(|| {
        let said: String = output.complaint().lines().take(1).flat_map(str::chars).take(100).collect();
        Error::Unavailable(format!(
            "{} is not Terraform, OpenTofu or Pulumi: asked for its `version`, it said {said:?}\n{WRAPPER_CURE}",
            binary.display()
        ))
    })
}

/// What the binary says of its version and its platform, for a bug report.
pub(crate) fn describe(binary: &Path, is_pulumi: bool) -> Option<String> {
    let home = files::scratch().ok()?;
    let process =
        Process::isolated(binary, home.path()).env(QUIET).env([("PULUMI_BACKEND_URL", "file://.")]);
    let output =
        process.args([if is_pulumi { "about" } else { "version" }]).run(PROBE_LIMIT).ok()?;
    // Pulumi's other paragraphs name the user and the machine.
    let is_public = |part: &&str| !is_pulumi || part.starts_with("CLI") || part.starts_with("Host");
    let parts = output.stdout.split("\n\n").filter(is_public).take(if is_pulumi { 2 } else { 1 });
    let lines = parts.flat_map(str::lines).map(str::trim_end).collect::<Vec<_>>();
    (output.succeeded() && !lines.is_empty()).then(|| lines.join("\n"))
}
