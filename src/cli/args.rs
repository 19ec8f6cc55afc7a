//! The command line.

use std::num::{NonZeroU16, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, Args, Parser, Subcommand};
use regex::{Regex, RegexBuilder};

use crate::campaign::schedule::Shard;
use crate::engine::{Layer, ProviderSpec, Recipe, Spec, parse_version};
use crate::finding::{Harm, Status, Upstream};
use crate::scenario::Feature;

const EXAMPLES: &str = "\
Examples:
  samestate run --engine terraform@1.8.5 --fresh     find bugs in a release
  samestate run --engine ./bin/tofu --time 10m       test your own build
  samestate provider hashicorp/random@3.9.0          test a provider
  samestate replay --engine tofu@1.11.5              run the stored regressions
  samestate explain ignore-changes                   read a rule

Exit codes: 0 nothing new, 1 a finding that fails the run, 2 bad input, 3 inconclusive, 70 our own bug.";

const PROVIDER_EXAMPLES: &str = "\
Examples:
  samestate provider hashicorp/random@3.9.0
  samestate provider ./terraform-provider-mine --dry-run
  samestate provider ./terraform-provider-mine --resource mine_user --allow-real-objects
  samestate provider --cleanup";

/// Property-based differential tests for Terraform, OpenTofu, Pulumi and their providers
#[derive(Debug, Parser)]
#[command(name = "samestate", version, after_help = EXAMPLES)]
pub(super) struct Cli {
    /// Settings file [default: samestate.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Action,
}

#[derive(Debug, Subcommand)]
pub(super) enum Action {
    /// Check random scenarios; shrink and file what fails
    #[command(
        after_help = "Examples:\n  samestate run --engine tofu@1.11.5 --time 10m\n  samestate run --engine ./bin/new --baseline ./bin/old\n  samestate run --engine pulumi@3.246.0 --layer sdkv2 --bridge ../pulumi-terraform-bridge"
    )]
    Run {
        #[command(flatten)]
        search: SearchArgs,
        #[command(flatten)]
        comparison: BaselineArgs,
        /// Report which of the subjects' own code is reached; a path must be built with `go build -cover`
        #[arg(long, help_heading = "Subjects")]
        cover: bool,
        /// As --cover; favour the Go code that has changed since this git revision, and list what is not reached
        #[arg(long, value_name = "REV", help_heading = "Subjects")]
        changed: Option<String>,
    },
    /// Test a real provider's resources, with no test code written
    #[command(after_help = PROVIDER_EXAMPLES, mut_args = hide_for_a_provider)]
    Provider(ProviderArgs),
    /// Run the same scenarios on every cell of the settings' matrix, and compare the cells
    #[command(
        after_help = "Examples:\n  samestate matrix --list\n  samestate matrix --config flags.toml --time 30m"
    )]
    Matrix {
        /// Scenario files to run, in place of generated ones
        #[arg(value_name = "FILE", conflicts_with_all = ["time", "cases"])]
        scenarios: Vec<PathBuf>,
        /// Print the cells, each as the flags that would run it, and stop
        #[arg(long)]
        list: bool,
        #[command(flatten)]
        budget: BudgetArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Run stored scenarios again
    #[command(
        after_help = "Examples:\n  samestate replay --engine tofu@1.11.5\n  samestate replay --fresh my-scenario.json --engine ./bin/tofu"
    )]
    Replay {
        /// Regressions, findings' folders or scenario files [default: your regressions; with --engine, the shipped ones too]
        #[arg(value_name = "ID | PATH")]
        scenarios: Vec<String>,
        /// As --fresh, but exit 125 when inconclusive, for `git bisect run`
        #[arg(long)]
        bisect: bool,
        /// Write each regression's issue.md, repro.sh and debug.log anew, under --out
        #[arg(long, conflicts_with_all = ["bisect", "fresh"])]
        rewrite: bool,
        /// How many subjects to check at once before the replay [default: the number of cores]
        #[arg(long, value_name = "N")]
        jobs: Option<NonZeroU16>,
        #[command(flatten)]
        subjects: SubjectArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Shrink a failing scenario and write it up
    Shrink {
        /// A regression, a finding's folder or a scenario file
        #[arg(value_name = "ID | PATH")]
        scenario: String,
        #[command(flatten)]
        subjects: SubjectArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Make one report of the shards' reports
    #[command(after_help = "Examples:\n  samestate merge shard-1 shard-2 --out samestate-out")]
    Merge {
        /// The --out folder of each shard
        #[arg(value_name = "DIR", required = true)]
        shards: Vec<PathBuf>,
        /// Where the merged report and the findings go
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Also file here what the shards found, and what they saw fixed
        #[arg(long, value_name = "DIR")]
        regressions: Option<PathBuf>,
        /// Also join the shards' corpora here
        #[arg(long, value_name = "DIR")]
        corpus: Option<PathBuf>,
    },
    /// Find the releases in which a finding begins and ends, and record them
    #[command(
        after_help = "Examples:\n  samestate bisect create-before-destroy-e705\n  samestate bisect agreement-1edf --over bridge --versions 3.60.0,3.101.0,3.133.0"
    )]
    Bisect(BisectArgs),
    /// List your regressions, or record a verdict on one
    #[command(
        after_help = "Examples:\n  samestate triage ID known --link URL\n  samestate triage ID fixed --engine tofu@1.11.5\n  samestate triage ID --same-as OTHER"
    )]
    Triage(TriageArgs),
    /// Print an oracle's rule, a regression's story, the `features` or the `waivers`; with no name, list the oracles
    Explain {
        /// An oracle, a regression, `features` or `waivers`
        name: Option<String>,
        /// Where regressions are filed [default: regressions]
        #[arg(long, value_name = "DIR")]
        regressions: Option<PathBuf>,
    },
    /// List the engines that are at hand, or install some and print their paths
    Engines {
        /// Releases to install, such as tofu@1.11.5
        #[arg(value_name = "SPEC")]
        install: Vec<Spec>,
        /// A provider's release to install, such as hashicorp/random@3.9.0
        #[arg(long, value_name = "SOURCE@VERSION")]
        provider: Option<ProviderSpec>,
    },
    /// Write a commented samestate.toml and a nightly workflow
    Init {
        /// The action that the workflow uses
        #[arg(long, value_name = "OWNER/REPO@REF")]
        action: Option<String>,
    },
    /// Say what is installed and what is missing
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Run one engine command beside our provider, as repro.sh does
    #[command(hide = true)]
    Provide {
        #[command(flatten)]
        subjects: SubjectArgs,
        #[arg(long)]
        step: usize,
        scenario: PathBuf,
        #[arg(last = true, id = "command")]
        args: Vec<String>,
    },
}

impl Action {
    pub(super) fn subjects(&self) -> Option<&SubjectArgs> {
        match self {
            Self::Run { search, .. } | Self::Provider(ProviderArgs { search, .. }) => {
                Some(&search.subjects)
            }
            Self::Replay { subjects, .. }
            | Self::Shrink { subjects, .. }
            | Self::Bisect(BisectArgs { subjects, .. })
            | Self::Triage(TriageArgs { subjects, .. }) => Some(subjects),
            _ => None,
        }
    }
}

#[derive(Debug, Args)]
pub(super) struct ProviderArgs {
    /// A release, such as hashicorp/random@3.9.0, or the path of a binary [default: the settings']
    #[arg(value_name = "SOURCE@VERSION | PATH")]
    pub source: Option<ProviderSpec>,
    /// Only generate and validate configs; the provider is never configured
    #[arg(long)]
    pub dry_run: bool,
    /// Destroy what a killed run left, and stop
    #[arg(long, conflicts_with = "dry_run")]
    pub cleanup: bool,
    #[command(flatten)]
    pub search: SearchArgs,
}

#[derive(Debug, Clone, Default, Args)]
pub(super) struct SearchArgs {
    #[command(flatten)]
    pub subjects: SubjectArgs,
    #[command(flatten)]
    pub budget: BudgetArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub scope: ScopeArgs,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Baseline")]
pub(super) struct BaselineArgs {
    /// Fail only on what the engine does and this one does not, and list where they differ
    #[arg(long, value_name = "SPEC")]
    pub baseline: Option<Spec>,
    /// A variable for the baseline alone; an empty value unsets it; may repeat
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, requires = "baseline")]
    pub baseline_env: Vec<(String, String)>,
    /// An argument for the baseline, in place of the engine's; an empty one leaves none; may repeat
    #[arg(
        long = "baseline-arg",
        value_name = "ARG",
        allow_hyphen_values = true,
        requires = "baseline"
    )]
    pub baseline_args: Vec<String>,
    /// Let a change of behaviour fail the run too
    #[arg(long, requires = "baseline")]
    pub fail_on_change: bool,
    /// An earlier run's --out folder; show which features have changed their parity since
    #[arg(long, value_name = "DIR", requires = "baseline")]
    pub since: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Resource types")]
pub(super) struct ScopeArgs {
    /// Test only this type, of a provider or of --schema; may repeat
    #[arg(long = "resource", value_name = "TYPE")]
    pub resources: Vec<String>,
    /// A provider's example .tf files, to take values from; may repeat [default: examples]
    #[arg(long, value_name = "PATH")]
    pub examples: Vec<PathBuf>,
    /// Simulate the types in what `terraform providers schema -json` printed
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Subjects")]
pub(super) struct SubjectArgs {
    /// terraform@1.8.5, tofu@1.11.5, pulumi@3.246.0, a name on PATH, a path, or builtin; may repeat
    /// [default: those on PATH, or else OpenTofu]
    #[arg(long = "engine", value_name = "SPEC")]
    pub engines: Vec<Spec>,
    /// What sits between engine and cloud; may repeat [default: native]
    #[arg(long = "layer", value_name = "LAYER")]
    pub layers: Vec<Layer>,
    /// The bridge for Pulumi's SDK layers: a version, or the path of a checkout [default: 3.133.0]
    #[arg(long, value_name = "VERSION")]
    pub bridge: Option<String>,
    /// A real provider in place of a layer: a release, or the path of a binary
    #[arg(long, value_name = "SOURCE@VERSION | PATH")]
    pub provider: Option<ProviderSpec>,
    /// Let a provider that is not known to be local create and destroy real objects
    #[arg(long)]
    pub allow_real_objects: bool,
    /// An older engine, or release of the provider, that runs the first steps of some histories
    #[arg(long, value_name = "SPEC")]
    pub upgrade_from: Option<Spec>,
    /// A variable for that older engine alone; an empty value unsets it; may repeat
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub upgrade_from_env: Vec<(String, String)>,
    /// An argument for that older engine, in place of the others; an empty one leaves none; may repeat
    #[arg(long = "upgrade-from-arg", value_name = "ARG", allow_hyphen_values = true)]
    pub upgrade_from_args: Vec<String>,
    /// A variable for the engine and the provider; a NAME alone passes yours on, and is never stored; may repeat
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    pub env: Vec<(String, Option<String>)>,
    /// An argument for the engine's planning commands, in place of the settings' `args`; may repeat
    #[arg(long = "arg", value_name = "ARG", allow_hyphen_values = true)]
    pub args: Vec<String>,
    /// How long one engine call, or one of a real provider's, may take [default: 2m for an engine]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub call_timeout: Option<Duration>,
    /// An error that matches this means a missing feature, and is no finding; may repeat
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    pub not_implemented: Vec<Regex>,
    /// The folder that `run --cover` has made.
    #[arg(skip)]
    pub counters: Option<PathBuf>,
}

impl SubjectArgs {
    /// Each `--env NAME=VALUE`.
    pub(super) fn assigned_env(&self) -> impl Iterator<Item = (String, String)> {
        self.env.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)))
    }

    /// Each `--env NAME`.
    pub(super) fn inherited_env(&self) -> impl Iterator<Item = &String> {
        self.env.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name)
    }

    /// `recipe`, with whatever these flags say besides the engine.
    pub(super) fn vary(&self, recipe: &Recipe) -> Vec<Recipe> {
        let mut varied =
            Recipe { bridge: self.bridge.clone().or(recipe.bridge.clone()), ..recipe.clone() };
        varied.upgrade_from = self.upgrade_from.clone().or(varied.upgrade_from);
        varied.provider = self.provider.clone().or(varied.provider);
        varied.env.extend(self.assigned_env());
        varied.args.extend(self.args.clone());
        varied.earlier.env.extend(self.upgrade_from_env.clone());
        varied.earlier.args.extend(self.upgrade_from_args.clone());
        let layers =
            if self.layers.is_empty() { std::slice::from_ref(&recipe.layer) } else { &self.layers };
        layers.iter().map(|layer| Recipe { layer: *layer, ..varied.clone() }).collect()
    }
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Budget")]
pub(super) struct BudgetArgs {
    /// Which scenarios to generate; `today` is the date in UTC [default: random]
    #[arg(long, value_name = "N", value_parser = seed)]
    pub seed: Option<u64>,
    /// How long the run may take once its engines are installed, such as 90s or 10m [default: 1m]
    #[arg(long, value_parser = duration, conflicts_with = "cases")]
    pub time: Option<Duration>,
    /// How many scenarios to check; with a seed, always the same ones
    #[arg(long, value_name = "N")]
    pub cases: Option<NonZeroU64>,
    /// How many engine calls to make at once [default: the number of cores]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroU16>,
    /// Run only part K of N, counting from 1; give every part the same --seed
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
    /// Stop at the first finding that fails the run
    #[arg(long)]
    pub fail_fast: bool,
    /// Make every scenario use one of these features, which `explain features` lists; may repeat
    #[arg(long = "feature", value_name = "NAME", value_delimiter = ',', value_parser = Feature::named)]
    pub features: Vec<Feature>,
    /// Leave this feature out of every scenario; may repeat
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Feature::named)]
    pub without: Vec<Feature>,
    /// Start from the scenarios that earlier runs kept here, and add those that show new behaviour
    #[arg(long, value_name = "DIR")]
    pub corpus: Option<PathBuf>,
    /// Put exactly this many scenarios in each engine call
    #[arg(long, value_name = "N", value_parser = pack_size)]
    pub pack: Option<NonZeroUsize>,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Checks and output")]
pub(super) struct OutputArgs {
    /// Check only this oracle; may repeat
    #[arg(long = "oracle", value_name = "NAME")]
    pub oracles: Vec<String>,
    /// Where the report and the findings go [default: samestate-out]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Where regressions are filed [default: regressions]
    #[arg(long, value_name = "DIR")]
    pub regressions: Option<PathBuf>,
    /// Treat nothing as known, and write only under --out; a replay then fails on a minor finding too
    #[arg(long)]
    pub fresh: bool,
    /// Let a new minor finding fail the run too
    #[arg(long)]
    pub fail_on_minor: bool,
    /// Show known findings in full too; in a replay, also each step's plan, diff, state and warnings
    #[arg(long)]
    pub verbose: bool,
}

#[derive(Debug, Args)]
pub(super) struct TriageArgs {
    /// The regression
    pub id: Option<String>,
    /// List the regressions that samestate ships with too
    #[arg(long, conflicts_with = "id")]
    pub shipped: bool,
    /// List them as Markdown tables: open, reported, fixed and doubtful
    #[arg(long, conflicts_with = "id")]
    pub markdown: bool,
    /// What it is, on the subjects given, or else wherever it has been seen
    #[arg(conflicts_with = "same_as")]
    pub status: Option<Status>,
    /// The upstream report or documentation
    #[arg(long, value_name = "URL", requires = "id")]
    pub link: Option<String>,
    /// The evidence, in words
    #[arg(long, value_name = "TEXT", requires = "id")]
    pub note: Option<String>,
    /// The state of the report that --link names
    #[arg(long, value_name = "STATE", requires = "id")]
    pub upstream: Option<Upstream>,
    /// What it does to its user; reports are ordered by this
    #[arg(long, requires = "id")]
    pub harm: Option<Harm>,
    /// Why a maintainer may not take it for a bug; "" takes that back
    #[arg(long, value_name = "TEXT", requires = "id")]
    pub doubt: Option<String>,
    /// Say in its report that a language model has triaged it
    #[arg(long, requires = "id")]
    pub model_labelled: bool,
    /// A better one-line summary
    #[arg(long, value_name = "TEXT", requires = "id")]
    pub summary: Option<String>,
    /// Let it stand for failures with its symptom that need these of its features, whatever else they need
    #[arg(long, value_name = "FEATURE,...", value_delimiter = ',', num_args = 0..=1, requires = "id")]
    pub needs: Option<Vec<String>>,

    /// Merge it into another regression that is the same bug
    #[arg(long, value_name = "ID", requires = "id")]
    pub same_as: Option<String>,
    /// Where regressions are filed [default: regressions]
    #[arg(long, value_name = "DIR")]
    pub regressions: Option<PathBuf>,
    #[command(flatten)]
    pub subjects: SubjectArgs,
}

#[derive(Debug, Args)]
pub(super) struct BisectArgs {
    /// A regression, a finding's folder or a scenario file
    #[arg(value_name = "ID | PATH")]
    pub scenario: String,
    /// Whose releases to search
    #[arg(long, default_value = "engine")]
    pub over: Over,
    /// The releases to search [default: all that can be installed]
    #[arg(long, value_name = "VERSION,...", value_delimiter = ',', value_parser = parse_version)]
    pub versions: Vec<semver::Version>,
    /// Where regressions are filed [default: regressions]
    #[arg(long, value_name = "DIR")]
    pub regressions: Option<PathBuf>,
    #[command(flatten)]
    pub subjects: SubjectArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Over {
    /// The engine's
    Engine,
    /// The Pulumi Terraform bridge's
    Bridge,
}

/// `provider` shares `run`'s flags, and a real provider stands in for what these ask for.
fn hide_for_a_provider(arg: Arg) -> Arg {
    let is_moot = [
        "layers",
        "provider",
        "schema",
        "features",
        "without",
        "upgrade_from_env",
        "upgrade_from_args",
    ]
    .contains(&arg.get_id().as_str());
    arg.hide(is_moot)
}

pub(super) fn seed(text: &str) -> Result<u64, String> {
    let today = || {
        humantime::format_rfc3339(std::time::SystemTime::now())
            .to_string()
            .chars()
            .filter(char::is_ascii_digit)
            .take(8)
            .collect()
    };
    if text == "today" { today() } else { text.to_owned() }
        .parse()
        .map_err(|_| "give a whole number, or `today`".to_owned())
}

fn variable(text: &str) -> Result<(String, Option<String>), String> {
    let (name, value) =
        text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    if name.is_empty() || name.contains(char::is_whitespace) {
        return Err("write NAME=VALUE, or NAME to pass your own variable on".to_owned());
    }
    Ok((name.to_owned(), value.map(str::to_owned)))
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let assigned = variable(text).ok().and_then(|(name, value)| Some((name, value?)));
    assigned.ok_or_else(|| "write NAME=VALUE, or NAME= to unset it".to_owned())
}

pub(super) fn pattern(text: &str) -> Result<Regex, String> {
    let pattern = RegexBuilder::new(text).case_insensitive(true).build().map_err(|cause| {
        let cause = cause.to_string();
        let problem = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!(
            "`{text}` is no regular expression ({problem}); put `\\` before a bracket that is text"
        )
    })?;
    match pattern.is_match("") {
        true => Err(format!("`{text}` would match every error; give some of the error's words")),
        false => Ok(pattern),
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    // Lowercase first, since humantime reads `1M` as a month.
    let text = &text.to_lowercase();
    let parsed = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    let sane = parsed.ok().filter(|time| !time.is_zero() && time.as_secs() < 1 << 32);
    sane.ok_or_else(|| "write a length of time, such as 90s, 10m or 2h".to_owned())
}

fn pack_size(text: &str) -> Result<NonZeroUsize, String> {
    text.parse()
        .ok()
        .filter(|size: &NonZeroUsize| size.get() <= 1000)
        .ok_or_else(|| "give from 1 to 1000".to_owned())
}
