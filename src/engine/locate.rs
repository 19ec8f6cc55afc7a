//! Finds the engine that a path or a name on `PATH` stands for.
//!
//! An engine runs in a scratch folder, with none of the user's environment. A version manager's
//! shim would find no version there, and a CI wrapper changes the output and the exit code. So we
//! run the binary behind them.

use std::path::{Path, PathBuf};

use super::Family;
use super::launcher::{PROBE_LIMIT, read_version};
use crate::error::{Context, Error, Result};
use crate::process::{Process, QUIET};

pub(crate) fn locate(path: &Path) -> Result<PathBuf> {
    let found = which::which(path).map_err(|_| {
        let cure = match path.is_file() {
            true => "write a path with a slash, and let it run with `chmod +x`",
            false => "check it, or name a release to install, such as --engine tofu@1.11.5",
        };
        Error::Unavailable(format!(
            "there is no executable `{}`, as a path or on PATH; {cure}",
            path.display()
        ))
    })?;
    let found = std::path::absolute(&found).at(&found)?;
    let finders = [behind_setup_action, behind_asdf_or_mise, behind_tenv];
    Ok(finders.iter().find_map(|find| which::which(find(&found)?).ok()).unwrap_or(found))
}

/// setup-terraform and setup-opentofu rename the binary to `NAME-bin`, and export its folder.
fn behind_setup_action(wrapper: &Path) -> Option<PathBuf> {
    let name = wrapper.file_name()?.to_str()?;
    std::env::var_os(format!("{}_CLI_PATH", name.to_uppercase()))?;
    Some(wrapper.with_file_name(format!("{name}-bin")))
}

/// asdf and mise both keep their shims in a folder named `shims`, and have a `which` command.
fn behind_asdf_or_mise(shim: &Path) -> Option<PathBuf> {
    let folder = shim.parent().filter(|folder| folder.ends_with("shims"))?;
    let manager = if folder.ends_with("mise/shims") { "mise" } else { "asdf" };
    let output =
        Process::tool(manager).args(["which"]).args(shim.file_name()).run(PROBE_LIMIT).ok()?;
    output.succeeded().then(|| output.stdout.trim().into())
}

/// tenv's proxies are in the same folder as `tenv`, and each release has a folder under its root.
fn behind_tenv(proxy: &Path) -> Option<PathBuf> {
    proxy.with_file_name("tenv").exists().then_some(())?;
    let probe = Process::tool(proxy).env(QUIET).args(["version"]).run(PROBE_LIMIT).ok()?;
    let (family, version) = read_version(&probe)?;
    let root = ["TENV_ROOT", "TOFUENV_ROOT", "TFENV_ROOT"].into_iter().find_map(std::env::var_os);
    let root = root.map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".tenv")))?;
    let product = if family == Family::Tofu { "OpenTofu" } else { "Terraform" };
    Some(root.join(product).join(version.to_string()).join(family.to_string()))
}
