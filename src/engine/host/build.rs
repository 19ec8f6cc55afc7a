//! Builds the embedded host on demand, and caches it by its source and its bridge.

use std::fs;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::engine::install::Installer;
use crate::engine::install::go::{self, BRIDGE};
use crate::engine::spec::parse_version;
use crate::error::{Context, Error, Result};
use crate::files;

static SOURCE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/hosts");

const SDK: &str = "github.com/hashicorp/terraform-plugin-sdk/v2";
const FRAMEWORK: &str = "github.com/hashicorp/terraform-plugin-framework";
/// The bridge unless the user names another.
pub(crate) const DEFAULT_BRIDGE: &str = "3.133.0";

fn digest(more: &str) -> String {
    fn feed(folder: &Dir<'_>, hasher: &mut Sha256) {
        folder
            .files()
            .sorted_by_key(|file| file.path())
            .for_each(|file| hasher.update(file.contents()));
        folder.dirs().sorted_by_key(|inner| inner.path()).for_each(|inner| feed(inner, hasher));
    }
    let mut hasher = Sha256::new_with_prefix(more);
    feed(&SOURCE, &mut hasher);
    format!("{:02x}", hasher.finalize()[..6].iter().format(""))
}

fn build(
    installer: &Installer,
    name: &str,
    what: &str,
    make: impl FnOnce(&Path) -> Result<PathBuf>,
) -> Result<PathBuf> {
    let offered = installer.cache.join(if installer.covers { "covered" } else { "hosts" });
    installer.cached(offered.join(name).join("host"), |build_folder| {
        (installer.announce)(&format!("Building {what} with Go; a first build takes minutes"));
        SOURCE.extract(build_folder).at(build_folder)?;
        make(build_folder)
    })
}

pub(crate) fn for_terraform(installer: &Installer) -> Result<PathBuf> {
    let covered = [format!("{SDK}/helper/schema"), format!("{FRAMEWORK}/internal/fwserver")];
    build(
        installer,
        &format!("terraform-{}", digest("")),
        "the provider host for Terraform and OpenTofu",
        |build_folder| go::build(installer, build_folder, "./cmd/terraform", &[], &covered),
    )
}

/// A version as it is spelt in identities, or the absolute path of a checkout.
pub(crate) fn normalise_bridge(bridge: &str) -> Result<String> {
    parse_version(bridge).map(|version| version.to_string()).or_else(|_| {
        let checkout = files::expand_home(bridge.as_ref()).canonicalize().ok().filter(|folder| folder.join("go.mod").is_file());
        checkout.map(|folder| folder.display().to_string()).ok_or_else(|| {
            Error::Input(format!("`{bridge}` is no bridge; give a version such as {DEFAULT_BRIDGE}, or a checkout with a go.mod"))
        })
    })
}

pub(crate) fn for_pulumi(installer: &Installer, bridge: &str) -> Result<PathBuf> {
    let name = format!("bridge-{}-{}", edition(bridge), digest(""));
    let covered = ["tfbridge", "tfshim/sdk-v2", "pf/tfbridge"]
        .map(|package| format!("{BRIDGE}/pkg/{package}"));
    build(installer, &name, &format!("the provider host for bridge {bridge}"), |build_folder| {
        let tags = format!("-tags={}", tags(&require(build_folder, bridge)?).join(","));
        go::build(installer, build_folder, "./cmd/bridge", &[&tags], &covered)
    })
}

/// The bridge's own command that bridges any provider's binary.
pub(crate) fn dynamic(installer: &Installer, bridge: &str) -> Result<PathBuf> {
    build(
        installer,
        &format!("dynamic-{}", edition(bridge)),
        &format!("the dynamic provider of bridge {bridge}"),
        |build_folder| {
            let source = require(build_folder, bridge)?.join("dynamic");
            if !source.is_dir() || source.join("go.mod").exists() {
                return Err(Error::Input(format!(
                    "bridge {bridge} has no dynamic provider in its main module; use a newer one"
                )));
            }
            go::build(
                installer,
                build_folder,
                &format!("{BRIDGE}/dynamic"),
                &[],
                &[format!("{BRIDGE}/pkg/pf/tfbridge")],
            )
        },
    )
}

fn checkout(bridge: &str) -> Option<&Path> {
    Some(Path::new(bridge)).filter(|path| path.is_absolute())
}

/// The bridge's part of a build's cache key: its version, or a digest of its checkout's file times.
fn edition(bridge: &str) -> String {
    checkout(bridge)
        .map_or(bridge.to_owned(), |folder| format!("checkout-{}", digest(&last_edit(folder))))
}

/// Makes `build_folder` a Go module that requires the bridge, and returns the bridge's
/// source folder.
fn require(build_folder: &Path, bridge: &str) -> Result<PathBuf> {
    let (version, source) = match checkout(bridge) {
        Some(checkout) => ("3.0.0", checkout.to_owned()),
        None => (bridge, download(build_folder, bridge)?),
    };
    // The bridge needs Pulumi's fork of the SDK, and a dependency's `replace` does not carry over.
    let theirs =
        go::run(build_folder, &["mod", "edit", "-json", &source.join("go.mod").to_string_lossy()])?;
    let theirs: serde_json::Value =
        serde_json::from_str(&theirs).while_trying_to("read the bridge's go.mod")?;
    let fork =
        theirs["Replace"].as_array().into_iter().flatten().find(|one| one["Old"]["Path"] == SDK);
    let fork =
        fork.and_then(|fork| fork["New"]["Path"].as_str().zip(fork["New"]["Version"].as_str()));
    let edits = [
        Some(format!("-require={BRIDGE}@v{version}")),
        checkout(bridge).map(|checkout| format!("-replace={BRIDGE}={}", checkout.display())),
        fork.map(|(path, version)| format!("-replace={SDK}={path}@{version}")),
    ];
    files::write(&build_folder.join("go.mod"), "module samestate.test/hosts\n\ngo 1.22\n")?;
    let args: Vec<&str> =
        ["mod", "edit"].into_iter().chain(edits.iter().flatten().map(String::as_str)).collect();
    go::run(build_folder, &args).map(|_| source)
}

fn download(build_folder: &Path, version: &str) -> Result<PathBuf> {
    let listing =
        go::run(build_folder, &["mod", "download", "-json", &format!("{BRIDGE}@v{version}")])
            .map_err(|error| {
                if go::is_unknown_version(&error) {
                    Error::Input(format!("found no bridge {version}; check the version"))
                } else {
                    error
                }
            })?;
    let listing: serde_json::Value =
        serde_json::from_str(&listing).while_trying_to("read what Go downloaded")?;
    Ok(listing["Dir"].as_str().unwrap_or_default().into())
}

/// The options that the host can switch on in this bridge, read from its source.
pub(crate) fn bridge_options(bridge: &str) -> Result<Vec<String>> {
    let build_folder = files::scratch()?;
    let source = require(build_folder.path(), bridge)?;
    let declaration = crate::regex(r"(?ms)^type Provider(?:Info)? struct \{$(.*?)^\}");
    let field = crate::regex(r"(?m)^\t(\w+) +bool\b");
    let mut options = Vec::new();
    for file in ["pkg/tfbridge/info/info.go", "pkg/tfbridge/info.go"] {
        let text = fs::read_to_string(source.join(file)).unwrap_or_default();
        for declared in declaration.captures_iter(&text) {
            options.extend(field.captures_iter(&declared[1]).map(|name| name[1].to_owned()));
        }
    }
    options.extend(
        tags(&source).contains(&"planresourcechange").then(|| "WithPlanResourceChange".to_owned()),
    );
    Ok(options)
}

/// The Go build tags for the optional parts of the host that this bridge supports.
fn tags(source: &Path) -> Vec<&'static str> {
    let shim = fs::read_dir(source.join("pkg/tfshim/sdk-v2")).into_iter().flatten().flatten();
    let mut texts = shim.filter_map(|file| fs::read_to_string(file.path()).ok());
    let parts = [
        ("bridge", true),
        ("framework", source.join("pkg/pf/tfbridge").is_dir()),
        ("planresourcechange", texts.any(|text| text.contains("func WithPlanResourceChange("))),
    ];
    parts.into_iter().filter_map(|(tag, has)| has.then_some(tag)).collect()
}

/// Changes whenever a Go file of the checkout does.
fn last_edit(checkout: &Path) -> String {
    let files = walkdir::WalkDir::new(checkout).sort_by_file_name().into_iter();
    let sources = files.filter_entry(|entry| entry.file_name() != ".git").flatten();
    let sources = sources
        .filter(|entry| entry.path().extension().is_some_and(|end| end == "go" || end == "mod"));
    sources
        .map(|entry| {
            format!(
                "{:?}{:?}",
                entry.path(),
                entry.metadata().ok().and_then(|data| data.modified().ok())
            )
        })
        .collect()
}
