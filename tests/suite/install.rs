//! Installing from the makers' releases, against a mirror on loopback in their layout.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Cursor, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::support::{Ran, Sandbox};

type Files = BTreeMap<String, Vec<u8>>;

/// Answers one request. `status` may give a failure in place of the file.
fn answer(mut stream: impl Read + Write, files: &Files, status: impl FnOnce(&str) -> Option<u16>) {
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect_vec();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
    // A proxy is asked for the whole URL.
    let file = files.iter().find(|(path, _)| target.ends_with(*path)).map(|(_, body)| &body[..]);
    let (status, body) =
        (status(target).unwrap_or(file.map_or(404, |_| 200)), file.unwrap_or_default());
    let head = format!(
        "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let _ = stream.write_all(&[head.as_bytes(), body].concat()).and_then(|()| stream.flush());
}

/// Serves on loopback until the tests end, and returns the port.
fn serve(handle: impl Fn(TcpStream) + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        std::thread::scope(|scope| {
            listener.incoming().flatten().for_each(|stream| drop(scope.spawn(|| handle(stream))))
        })
    });
    port
}

/// A sandbox that installs from nowhere else.
fn with_mirror(url: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("samestate.toml", format!("[install]\nsources = [\"release\"]\nmirror = \"{url}\""));
    sandbox
}

fn mirrored(files: Files) -> Sandbox {
    with_mirror(&format!(
        "http://127.0.0.1:{}",
        serve(move |stream| answer(stream, &files, |_| None))
    ))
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
    install_with(sandbox, spec, &[])
}

fn install_with(sandbox: &Sandbox, spec: &str, env: &[(&str, &str)]) -> Ran {
    let mut command = sandbox.command(&format!("engines {spec}"));
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command
        .env("SAMESTATE_CACHE", sandbox.path("cache"))
        .envs(env.iter().copied())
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
fn a_pulumi_on_path_is_used_only_if_it_is_the_named_release() {
    let sandbox = mirrored(release("pulumi", "3.2.1"));
    sandbox.script("bin/pulumi", "echo v3.2.0");
    let path = sandbox.path("bin").display().to_string();
    install_with(&sandbox, "pulumi@3.2.0", &[("PATH", &path)]).exits(0).says("bin/pulumi");
    install_with(&sandbox, "pulumi@3.2.1", &[("PATH", &path)]).exits(0).says("cache/engines");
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

#[test]
fn one_install_does_not_wait_for_another() {
    // Neither archive is served until both have been asked for.
    let files = release("tofu", "1.2.3").into_iter().chain(release("terraform", "1.2.3")).collect();
    let both = Barrier::new(2);
    let port = serve(move |stream| {
        answer(stream, &files, |target| target.ends_with(".zip").then(|| both.wait()).and(None))
    });
    let sandbox = &with_mirror(&format!("http://127.0.0.1:{port}"));
    std::thread::scope(|scope| {
        for spec in ["tofu@1.2.3", "terraform@1.2.3"] {
            scope.spawn(move || {
                assert!(!install(sandbox, spec).exits(0).stderr.contains("Waiting"))
            });
        }
    });
}

#[test]
fn a_download_is_tried_again_and_a_lasting_failure_blames_no_version() {
    for (failures, code) in [(2, 0), (usize::MAX, 3)] {
        let (files, requests) = (release("tofu", "1.2.3"), AtomicUsize::new(0));
        let port = serve(move |stream| {
            answer(stream, &files, |_| {
                (requests.fetch_add(1, Ordering::SeqCst) < failures).then_some(503)
            })
        });
        let sandbox = with_mirror(&format!("http://127.0.0.1:{port}"));
        sandbox.write(
            "samestate.toml",
            sandbox.read("samestate.toml").replace("[\"release", "[\"conda\", \"release"),
        );
        sandbox.script("bin/micromamba", "echo 'opentofu does not exist'; exit 1");
        let path = sandbox.path("bin").display().to_string();
        install_with(&sandbox, "tofu@1.2.3", &[("PATH", &path)])
            .exits(code)
            .never_says("check the version");
    }
}

#[test]
fn downloads_heed_the_proxy_variables() {
    let server = |is_down: bool| {
        let files = release("tofu", "1.2.3");
        serve(move |stream| answer(stream, &files, |_| is_down.then_some(403)))
    };
    let [up, down] = [false, true].map(|is_down| format!("http://127.0.0.1:{}", server(is_down)));
    install_with(&with_mirror(&down), "tofu@1.2.3", &[("ALL_PROXY", &up)]).exits(0);
    install_with(&with_mirror(&down), "tofu@1.2.3", &[("ALL_PROXY", &down), ("HTTP_PROXY", &up)])
        .exits(0);
    install_with(
        &with_mirror(&up),
        "tofu@1.2.3",
        &[("ALL_PROXY", &down), ("NO_PROXY", "127.0.0.0/8")],
    )
    .exits(0);
    // A name under `localhost` is loopback if it resolves at all, and nothing listens at that port.
    let subdomain = with_mirror("http://mirror.localhost:1");
    install_with(&subdomain, "tofu@1.2.3", &[("ALL_PROXY", &up), ("NO_PROXY", "localhost")])
        .exits(3);
    install_with(&subdomain, "tofu@1.2.3", &[("ALL_PROXY", &up)]).exits(0);
}

#[test]
#[cfg(target_os = "linux")]
fn downloads_trust_the_certificates_of_ssl_cert_file() {
    use base64::Engine;
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "it takes the only provider that is built")]
    let config = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key);
    let (config, files) = (Arc::new(config.unwrap()), release("tofu", "1.2.3"));
    let port = serve(move |stream| {
        let connection = rustls::ServerConnection::new(Arc::clone(&config)).unwrap();
        answer(rustls::StreamOwned::new(connection, stream), &files, |_| None);
    });
    let sandbox = with_mirror(&format!("https://127.0.0.1:{port}"));
    let encoded = base64::engine::general_purpose::STANDARD.encode(own.cert.der());
    sandbox.write(
        "ca.pem",
        format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n"),
    );
    install(&sandbox, "tofu@1.2.3").exits(3).says("certificate");
    install_with(&sandbox, "tofu@1.2.3", &[("SSL_CERT_FILE", "ca.pem")]).exits(0);
}

#[test]
fn doctor_sees_an_emptied_binary_and_the_next_use_replaces_it() {
    let sandbox = mirrored(release("tofu", "1.2.3"));
    let doctor = || sandbox.run_with("doctor", [("SAMESTATE_CACHE", sandbox.path("cache"))]);
    install(&sandbox, "tofu@1.2.3").exits(0);
    sandbox.write("cache/engines/tofu@1.2.3/tofu", "");
    doctor().exits(3).says("does not run");
    install(&sandbox, "tofu@1.2.3").exits(0).says("Installing");
    doctor().exits(0);
}
