//! Terraform and OpenTofu from conda-forge.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use semver::Version;

use super::Miss;
use crate::engine::Family;
use crate::error::{Context, Error};
use crate::process::Process;

pub(super) fn install(family: Family, version: &Version, workshop: &Path) -> Result<PathBuf, Miss> {
    let client =
        ["micromamba", "mamba", "conda"].into_iter().find_map(|name| which::which(name).ok());
    let client =
        client.ok_or(Error::Unavailable("no micromamba, mamba or conda on PATH".into()))?;
    let package = if family == Family::Tofu { "opentofu" } else { "terraform" };
    let prefix = workshop.join("conda");
    let output = Process::tool(client)
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge"])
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
    // A copy, since what conda installs may be a link into a cache that it cleans.
    let (installed, copy) = (prefix.join("bin").join(family.to_string()), workshop.join("binary"));
    fs::copy(&installed, &copy).at(&installed)?;
    Ok(copy)
}
