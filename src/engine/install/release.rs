//! The makers' own releases, checked against their published checksums.

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use semver::Version;
use sha2::{Digest, Sha256};
use ureq::tls::TlsConfig;

use super::Miss;
use crate::engine::Family;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::process::check_interrupt;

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
    workshop: &Path,
) -> Result<PathBuf, Miss> {
    let Layout { site, folder, archive, checksums } = layout(family, version);
    let url =
        |file: &str| format!("{}/{folder}/{file}", mirror.unwrap_or(site).trim_end_matches('/'));
    let listed = get(url(&checksums))?;
    let packed = get(url(&archive))?;
    let digest = format!("{:02x}", Sha256::digest(&packed).iter().format(""));
    let vouches = |line: &str| line.split_whitespace().eq([digest.as_str(), archive.as_str()]);
    if !String::from_utf8_lossy(&listed).lines().any(vouches) {
        return Err(Error::Unavailable(format!("{archive} does not match its checksum")).into());
    }
    let binary = workshop.join("binary");
    let content = unpack(family, &packed).while_trying_to(&format!("unpack {archive}"))?;
    files::write_executable(&binary, content)?;
    Ok(binary)
}

/// Downloads on a thread of its own, so that Ctrl-C need not wait for the network.
fn get(url: String) -> Result<Vec<u8>, Miss> {
    let download = std::thread::spawn(move || {
        #[allow(deprecated, reason = "the alternative adds minutes of C to every build")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let agent = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).build())
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_global(Some(Duration::from_secs(900)))
            .build()
            .new_agent();
        let body = agent
            .get(&url)
            .call()
            .and_then(|response| response.into_body().with_config().limit(MAX_BYTES).read_to_vec());
        match body {
            Err(ureq::Error::StatusCode(404)) => Err(Miss::NoSuchVersion),
            other => Ok(other.while_trying_to(&format!("get {url}"))?),
        }
    });
    while !download.is_finished() {
        check_interrupt()?;
        std::thread::sleep(Duration::from_millis(20));
    }
    download.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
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
