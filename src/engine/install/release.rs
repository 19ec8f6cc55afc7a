//! The makers' own releases, checked against their published checksums.

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use itertools::Itertools;
use reqwest::StatusCode;
use semver::Version;
use sha2::{Digest, Sha256};

use super::Miss;
use crate::engine::Family;
use crate::error::{Context, Error, Result};
use crate::process::{RUNTIME, interrupt};
use crate::{credentials, files};

const MAX_BYTES: u64 = 1 << 30;

struct Layout {
    site: &'static str,
    folder: String,
    archive: String,
    checksums: String,
}

fn layout(family: Family, version: &Version) -> Layout {
    let os = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let zipped = |site, folder| Layout {
        site,
        folder,
        archive: format!("{family}_{version}_{os}_{arch}.zip"),
        checksums: format!("{family}_{version}_SHA256SUMS"),
    };
    match family {
        Family::Terraform => {
            zipped("https://releases.hashicorp.com", format!("terraform/{version}"))
        }
        Family::Tofu => {
            zipped("https://github.com", format!("opentofu/opentofu/releases/download/v{version}"))
        }
        Family::Pulumi => Layout {
            site: "https://github.com",
            folder: format!("pulumi/pulumi/releases/download/v{version}"),
            archive: format!("pulumi-v{version}-{os}-{}.tar.gz", arch.replace("amd64", "x64")),
            checksums: format!("pulumi-{version}-checksums.txt"),
        },
    }
}

pub(super) fn download(
    family: Family,
    version: &Version,
    mirror: Option<&str>,
    build_folder: &Path,
) -> Result<PathBuf, Miss> {
    let Layout { site, folder, archive, checksums } = layout(family, version);
    let url =
        |file: &str| format!("{}/{folder}/{file}", mirror.unwrap_or(site).trim_end_matches('/'));
    let listed = get(&url(&checksums))?;
    let packed = get(&url(&archive))?;
    let digest = format!("{:02x}", Sha256::digest(&packed).iter().format(""));
    let vouches = |line: &str| line.split_whitespace().eq([digest.as_str(), archive.as_str()]);
    if !String::from_utf8_lossy(&listed).lines().any(vouches) {
        return Err(Error::Unavailable(format!("{archive} does not match its checksum")).into());
    }
    let binary = build_folder.join("binary");
    let content = unpack(family, &packed).while_trying_to(&format!("unpack {archive}"))?;
    files::write_executable(&binary, content)?;
    Ok(binary)
}

/// It heeds the system's certificates, `SSL_CERT_FILE`, and the proxy variables that curl does.
fn get(url: &str) -> Result<Bytes, Miss> {
    #[allow(deprecated, reason = "the alternative adds minutes of C to every build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let attempt = || async {
        let client = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(15))
            .read_timeout(Duration::from_secs(60))
            .build()?;
        client.get(url).send().await?.error_for_status()?.bytes().await
    };
    let may_pass = |error: &reqwest::Error| match error.status() {
        Some(status) => status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
        None => !error.is_builder(),
    };
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500));
    let outcome = RUNTIME.block_on(async {
        tokio::select! {
            outcome = attempt.retry(pauses).when(may_pass) => Ok(outcome),
            error = interrupt() => Err(error),
        }
    })?;
    outcome.map_err(|error| {
        if error.status() == Some(StatusCode::NOT_FOUND) {
            return Miss::NoSuchVersion;
        }
        let error: &dyn std::error::Error = &error.without_url();
        let causes = std::iter::successors(Some(error), |error| error.source()).join(": ");
        Error::Unavailable(format!("cannot get {}: {causes}", credentials::redact(url))).into()
    })
}

fn unpack(family: Family, packed: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut content = Vec::new();
    if family != Family::Pulumi {
        let mut archive = zip::ZipArchive::new(Cursor::new(packed))?;
        archive.by_name(&family.to_string())?.take(MAX_BYTES).read_to_end(&mut content)?;
        return Ok(content);
    }
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(packed)).entries()? {
        let entry = entry?;
        if entry.path()? == Path::new("pulumi/pulumi") {
            entry.take(MAX_BYTES).read_to_end(&mut content)?;
            return Ok(content);
        }
    }
    Err(std::io::Error::other("it holds no pulumi/pulumi"))
}
