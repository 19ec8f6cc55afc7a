//! Builds with the user's Go toolchain.

use std::path::{Path, PathBuf};
use std::time::Duration;

use semver::Version;

use super::{Installer, Miss};
use crate::error::{Error, Result};
use crate::files;
use crate::process::Process;

pub(super) const PULUMI: &str = "github.com/pulumi/pulumi/pkg/v3";
pub(crate) const BRIDGE: &str = "github.com/pulumi/pulumi-terraform-bridge/v3";

/// Runs `go` in `folder` and returns what it printed.
pub(crate) fn run(folder: &Path, args: &[&str]) -> Result<String> {
    let go = which::which("go").map_err(|_| {
        Error::Unavailable(
            "this needs Go, which is not on PATH; install it from https://go.dev/dl".into(),
        )
    })?;
    let process = Process::tool(go).in_folder(folder).args(args).env([("GOWORK", "off")]);
    let output = process.env([("GOTMPDIR", folder)]).run(Duration::from_secs(3600))?;
    if output.succeeded() {
        return Ok(output.stdout);
    }
    let complaint = output.complaint();
    let is_refused = ["401 Unauthorized", "403 Forbidden"].iter().any(|it| complaint.contains(it));
    let cure = "\nThe module proxy refuses this; try another version, or another GOPROXY.";
    let cure = if is_refused { cure } else { "" };
    Err(Error::Unavailable(format!("go {}: {complaint}{cure}", args.join(" "))))
}

pub(super) fn versions(module: &str) -> Result<Vec<String>> {
    let listed = run(files::scratch()?.path(), &["list", "-m", "-versions", module])?;
    Ok(listed
        .split_whitespace()
        .filter_map(|word| word.strip_prefix('v'))
        .map(str::to_owned)
        .collect())
}

/// Whether `error` is the module proxy saying that it has no such version.
pub(crate) fn is_unknown_version(error: &Error) -> bool {
    let said = error.to_string();
    ["unknown revision", "invalid version", "404 Not Found", "410 Gone"]
        .iter()
        .any(|sign| said.contains(sign))
}

/// `go install` refuses Pulumi's module, but builds it as the dependency of another.
pub(super) fn build_pulumi(
    version: &Version,
    build_folder: &Path,
    installer: &Installer,
) -> Result<PathBuf, Miss> {
    which::which("go").map_err(|_| Miss::NoTool("Go"))?;
    let mut manifest = format!("module cli\n\ngo 1.22\n\nrequire {PULUMI} v{version}\n");
    if version.minor < 130 {
        // The version that these releases ask for does not build with a current Go.
        manifest += "require github.com/pgavlin/text v0.0.0-20240821195002-b51d0990e284\n";
    }
    files::write(&build_folder.join("go.mod"), manifest)?;
    let downloaded = run(build_folder, &["mod", "download", &format!("{PULUMI}@v{version}")]);
    if downloaded.as_ref().is_err_and(is_unknown_version) {
        return Err(Miss::NoSuchVersion);
    }
    downloaded?;
    (installer.announce)(
        "Building Pulumi from its Go module; the first build takes about ten CPU-minutes",
    );
    compile_in_parts(installer, build_folder, &format!("{PULUMI}/cmd/pulumi"))?;
    let stamp = format!(
        "-ldflags=-s -w -X {PULUMI}/version.Version=v{version} \
         -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v{version}"
    );
    let covered = ["engine", "resource/deploy", "resource/graph"]
        .map(|package| format!("{PULUMI}/{package}"));
    Ok(build(installer, build_folder, &format!("{PULUMI}/cmd/pulumi"), &[&stamp], &covered)?)
}

/// Compiles what `command` imports into Go's cache, a part at a time, so as to show progress.
fn compile_in_parts(installer: &Installer, build_folder: &Path, command: &str) -> Result<()> {
    const PARTS: usize = 8;
    let listed = run(
        build_folder,
        &[
            "list",
            "-mod=mod",
            "-deps",
            "-f={{if and .DepOnly .Module}}{{.ImportPath}}{{end}}",
            command,
        ],
    )?;
    let packages: Vec<&str> = listed.split_whitespace().collect();
    let size = packages.len().div_ceil(PARTS).max(1);
    for (done, part) in (0..).step_by(size).zip(packages.chunks(size)) {
        (installer.announce)(&format!("Compiled {done} of Pulumi's {} packages", packages.len()));
        run(build_folder, &[&["build", "-mod=mod"], part].concat())?;
    }
    Ok(())
}

/// Builds a Go command. Under `--cover`, the `covered` packages are instrumented for coverage.
pub(crate) fn build(
    installer: &Installer,
    build_folder: &Path,
    command: &str,
    flags: &[&str],
    covered: &[String],
) -> Result<PathBuf> {
    let packages = format!("-coverpkg={command},{}", covered.join(","));
    let cover = if installer.covers { vec!["-cover", &packages] } else { Vec::new() };
    let args =
        [&["build", "-mod=mod", "-ldflags=-s -w", "-o", "binary"], flags, &cover, &[command]];
    run(build_folder, &args.concat()).map(|_| build_folder.join("binary"))
}
