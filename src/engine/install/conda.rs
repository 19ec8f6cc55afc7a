//! Terraform, OpenTofu and providers from conda-forge.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use semver::Version;

use super::Miss;
use crate::engine::Family;
use crate::error::{Context, Error};
use crate::process::Process;

const CHANNEL: [&str; 3] = ["--override-channels", "--channel", "conda-forge"];

pub(crate) fn client() -> Result<PathBuf, Error> {
    let found =
        ["micromamba", "mamba", "conda"].into_iter().find_map(|name| which::which(name).ok());
    found.ok_or(Error::Unavailable("no micromamba, mamba or conda on PATH".into()))
}

fn package(family: Family) -> &'static str {
    if family == Family::Tofu { "opentofu" } else { "terraform" }
}

pub(super) fn versions(family: Family) -> Result<Vec<String>, Error> {
    let search =
        Process::tool(client()?).args(["search", "--json"]).args(CHANNEL).args([package(family)]);
    let output = search.run(Duration::from_secs(900))?;
    let listing: serde_json::Value =
        serde_json::from_str(&output.stdout).map_err(|_| Error::Unavailable(output.complaint()))?;
    // The first is how mamba lists them, and the second how conda does.
    let builds = listing["result"]["pkgs"].as_array().or(listing[package(family)].as_array());
    Ok(builds
        .into_iter()
        .flatten()
        .filter_map(|build| build["version"].as_str())
        .map(str::to_owned)
        .collect())
}

pub(super) fn install(
    family: Family,
    version: &Version,
    build_folder: &Path,
) -> Result<PathBuf, Miss> {
    // A copy, since what conda installs may be a link into a cache that it cleans.
    let installed =
        create(package(family), version, build_folder)?.join("bin").join(family.to_string());
    let copy = build_folder.join("binary");
    fs::copy(&installed, &copy).at(&installed)?;
    Ok(copy)
}

/// Creates a conda environment that has the package, and returns its folder.
pub(super) fn create(
    package: &str,
    version: &Version,
    build_folder: &Path,
) -> Result<PathBuf, Miss> {
    let prefix = build_folder.join("conda");
    let output = Process::tool(client().map_err(|_| Miss::NoTool("micromamba, mamba or conda"))?)
        .args(["create", "--yes"])
        .args(CHANNEL)
        .args([format!("{package}=={version}"), "--prefix".into()])
        .args([&prefix])
        .run(Duration::from_secs(900))?;
    if !output.succeeded() {
        let said = format!("{}{}", output.stdout, output.stderr);
        let has_none = ["does not exist", "PackagesNotFound", "nothing provides"];
        let could_ask = !said.contains("Download error") && !said.contains("not loaded");
        if could_ask && has_none.iter().any(|phrase| said.contains(phrase)) {
            return Err(Miss::NoSuchVersion);
        }
        return Err(Error::Unavailable(output.complaint()).into());
    }
    Ok(prefix)
}

/// The registry namespaces that a provider's package may have been built from, going by the
/// repositories that its recipe names. conda-forge has one package for each name.
pub(super) fn namespaces(prefix: &Path, package: &str) -> Vec<String> {
    let records = fs::read_dir(prefix.join("conda-meta")).into_iter().flatten().flatten();
    let info = records.filter_map(|file| {
        let record: serde_json::Value =
            serde_json::from_slice(&fs::read(file.path()).ok()?).ok()?;
        let unpacked =
            record["extracted_package_dir"].as_str().filter(|_| record["name"] == package)?;
        Some(Path::new(unpacked).join("info"))
    });
    let sources = ["about.json", "recipe/meta.yaml", "recipe/rendered_recipe.yaml"];
    let texts = info
        .cartesian_product(sources)
        .filter_map(|(info, name)| fs::read_to_string(info.join(name)).ok());
    let repository =
        crate::regex(&format!(r"github\.com/([\w-]+)/{}(?:[^\w-]|$)", regex::escape(package)));
    let owners = texts.flat_map(|text| {
        repository.captures_iter(&text).map(|found| found[1].to_lowercase()).collect_vec()
    });
    // Older recipes name HashiCorp's providers under the `terraform-providers` organisation.
    owners.map(|owner| owner.replace("terraform-providers", "hashicorp")).unique().collect()
}
