//! The Vault example, against a dev server on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use crate::support::{Sandbox, project, wait_for};

const TOKEN: &str = "fake-dev-root";

pub struct Vault {
    process: Child,
    port: u16,
}

impl Vault {
    pub fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new("vault");
        command.args(["server", "-dev", "-dev-no-store-token"]);
        command.args([
            format!("-dev-root-token-id={TOKEN}"),
            format!("-dev-listen-address=127.0.0.1:{port}"),
        ]);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let mut process = command.spawn().expect("this test needs vault");
        wait_for(&mut process, || mounts(port).contains("secret/"));
        Self { process, port }
    }

    pub fn env(&self) -> [(&'static str, String); 2] {
        [
            ("VAULT_ADDR", format!("http://127.0.0.1:{}", self.port)),
            ("VAULT_TOKEN", TOKEN.to_owned()),
        ]
    }
}

/// Empty until the server listens.
fn mounts(port: u16) -> String {
    let mut response = String::new();
    if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", port)) {
        write!(stream, "GET /v1/sys/mounts HTTP/1.0\r\nX-Vault-Token: {TOKEN}\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
    }
    response
}

impl Drop for Vault {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs Vault"]
fn a_key_is_created_in_a_mount_of_its_own_and_nothing_is_left() {
    let (vault, sandbox) = (Vault::start(), Sandbox::new());
    let line = format!(
        "provider --config '{}' --allow-real-objects --resource vault_transit_secret_backend_key \
         --fresh --seed 1 --cases 12 --oracle no-leak",
        project("examples/vault/samestate.toml").display()
    );
    sandbox.run_with(&line, vault.env()).says("Created 1 of 1").never_says("may exist");
    assert!(mounts(vault.port).contains("secret/") && !mounts(vault.port).contains("samestate"));
    sandbox.assert_tidy();
}
