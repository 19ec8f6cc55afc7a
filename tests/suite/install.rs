//! Installing from the makers' releases, against a mirror on loopback in their layout.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::support::{Ran, Sandbox};

/// Serves `files` until the tests end, and returns a sandbox that installs from nowhere else.
fn mirrored(files: BTreeMap<String, Vec<u8>>) -> Sandbox {
    let (listener, sandbox) = (TcpListener::bind("127.0.0.1:0").unwrap(), Sandbox::new());
    let address = listener.local_addr().unwrap();
    sandbox.write(
        "samestate.toml",
        format!("[install]\nsources = [\"release\"]\nmirror = \"http://{address}\""),
    );
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect_vec();
            let file = files.get(head[0].split(' ').nth(1).unwrap());
            let (status, body) = file.map_or((404, &[][..]), |body| (200, body));
            write!(
                stream,
                "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            )
            .unwrap();
            stream.write_all(body).unwrap();
        }
    });
    sandbox
}

fn release(engine: &str, version: &str) -> BTreeMap<String, Vec<u8>> {
    let os = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let (greeting, folder) = match engine {
        "terraform" => ("Terraform ", format!("/terraform/{version}")),
        "tofu" => ("OpenTofu ", format!("/opentofu/opentofu/releases/download/v{version}")),
        _ => ("", format!("/pulumi/pulumi/releases/download/v{version}")),
    };
    let binary = format!("#!/bin/sh\necho '{greeting}v{version}'\n");
    let (name, listing, archive) = if engine == "pulumi" {
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(
            Vec::new(),
            flate2::Compression::fast(),
        ));
        let mut header = tar::Header::new_gnu();
        header.set_size(binary.len() as u64);
        tar.append_data(&mut header, "pulumi/pulumi", binary.as_bytes()).unwrap();
        let name = format!("pulumi-v{version}-{os}-{}.tar.gz", arch.replace("amd64", "x64"));
        (
            name,
            format!("pulumi-{version}-checksums.txt"),
            tar.into_inner().unwrap().finish().unwrap(),
        )
    } else {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file(engine, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(binary.as_bytes()).unwrap();
        let name = format!("{engine}_{version}_{os}_{arch}.zip");
        (name, format!("{engine}_{version}_SHA256SUMS"), zip.finish().unwrap().into_inner())
    };
    let sums = format!("{:02x}  {name}\n", Sha256::digest(&archive).iter().format(""));
    [(format!("{folder}/{listing}"), sums.into_bytes()), (format!("{folder}/{name}"), archive)]
        .into()
}

fn install(sandbox: &Sandbox, spec: &str) -> Ran {
    let mut command = sandbox.command(&format!("engines {spec}"));
    command
        .env("SAMESTATE_CACHE", sandbox.path("cache"))
        .env("NO_PROXY", "127.0.0.1")
        .output()
        .unwrap()
        .into()
}

#[test]
fn each_makers_layout_installs() {
    for (engine, version) in [("terraform", "1.2.3"), ("tofu", "1.2.3"), ("pulumi", "3.2.1")] {
        let (sandbox, spec) = (mirrored(release(engine, version)), format!("{engine}@{version}"));
        install(&sandbox, &spec).exits(0).says(&format!("cache/engines/{spec}/{engine}"));
        install(&sandbox, "").exits(0).says(&spec);
    }
}

#[test]
fn runs_at_once_install_once() {
    let sandbox = mirrored(release("tofu", "1.2.3"));
    let runs: Vec<Ran> = std::thread::scope(|scope| {
        let runs =
            (0..4).map(|_| scope.spawn(|| install(&sandbox, "tofu@1.2.3").exits(0))).collect_vec();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });
    assert_eq!(runs.iter().filter(|ran| ran.stderr.contains("Installing")).count(), 1);
}

#[test]
fn a_tampered_archive_is_not_installed() {
    let mut files = release("tofu", "1.2.3");
    files
        .iter_mut()
        .filter(|(path, _)| path.ends_with(".zip"))
        .for_each(|(_, archive)| archive.push(0));
    let sandbox = mirrored(files);
    install(&sandbox, "tofu@1.2.3").exits(3).says("does not match its checksum");
    assert!(!sandbox.path("cache/engines").exists());
}

#[test]
fn an_unknown_version_is_bad_input() {
    install(&mirrored(BTreeMap::new()), "terraform@1.99.0")
        .exits(2)
        .says("found no terraform 1.99.0");
}
