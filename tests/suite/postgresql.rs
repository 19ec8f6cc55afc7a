//! The worked example, against a real PostgreSQL on loopback.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::support::{Ran, Sandbox, project, signal, wait_for};

const PASSWORD: &str = "opensesame";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Server {
    process: Child,
    port: u16,
    _folder: TempDir,
}

fn program(name: &str) -> PathBuf {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let found =
        debian.map(|version| version.path().join("bin").join(name)).find(|path| path.exists());
    found.or(which::which(name).ok()).expect("this test needs PostgreSQL")
}

impl Server {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("password"), PASSWORD).unwrap();
        let owner =
            Some(folder.path().metadata().unwrap().uid()).filter(|own| *own != 0).unwrap_or(NOBODY);
        std::os::unix::fs::chown(folder.path(), Some(owner), None).unwrap();
        let command = |name, line: &str| {
            let mut command = Command::new(program(name));
            command.args(line.split(' ')).current_dir(folder.path()).uid(owner);
            command
        };
        let made =
            command("initdb", "-D data -U admin --pwfile password -A md5 -E UTF8 --no-locale -N")
                .output();
        Ran::from(made.unwrap()).exits(0);
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let line = format!("-D data -F -h 127.0.0.1 -p {port} --unix_socket_directories=");
        let mut process = command("postgres", &line).stderr(Stdio::null()).spawn().unwrap();
        let mut probe = Command::new(program("pg_isready"));
        probe.args(["-q", "-h", "127.0.0.1", "-p", &port.to_string()]);
        wait_for(&mut process, || probe.status().unwrap().success());
        Self { process, port, _folder: folder }
    }

    /// What leads a client here.
    pub fn env(&self) -> [(&'static str, String); 4] {
        [
            ("PGHOST", "127.0.0.1".into()),
            ("PGPORT", self.port.to_string()),
            ("PGUSER", "admin".into()),
            ("PGPASSWORD", PASSWORD.into()),
        ]
    }

    /// Every role, database and schema.
    fn contents(&self) -> String {
        let query = "select rolname from pg_roles union select datname from pg_database union select nspname from pg_namespace order by 1";
        let listed = Command::new(program("psql"))
            .args(["-XAtc", query, "postgres"])
            .envs(self.env())
            .output();
        Ran::from(listed.unwrap()).exits(0).stdout
    }

    fn test(&self, sandbox: &Sandbox, flags: &str) -> Child {
        let settings = project("examples/postgresql/samestate.toml");
        let mut command = sandbox.command(&format!(
            "provider --config '{}' --allow-real-objects {flags}",
            settings.display()
        ));
        command.envs(self.env()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        signal(&self.process, Signal::SIGINT);
        let _ = self.process.wait();
    }
}

fn ended(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_type_is_checked_and_nothing_is_left() {
    let (server, sandbox) = (Server::start(), Sandbox::new());
    let before = server.contents();
    ended(server.test(&sandbox, "--engine tofu@1.11.5 --seed 1 --cases 16 --pack 8"))
        .exits(0)
        .says("Created 4 of 4");
    for oracle in ["no-leak", "import"] {
        assert!(sandbox.report()["oracles"][oracle]["checked"].as_u64().unwrap() > 0, "{oracle}");
    }
    assert_eq!(server.contents(), before);
    sandbox.assert_nowhere(PASSWORD);
    sandbox.assert_tidy();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_is_left_after_ctrl_c_or_after_a_kill_and_a_cleanup() {
    let (server, sandbox) = (Server::start(), Sandbox::new());
    let before = server.contents();
    let stop_in_mid_run = |how| {
        let mut run = server
            .test(&sandbox, "--engine tofu@1.11.5 --resource postgresql_role --seed 1 --time 1h");
        wait_for(&mut run, || server.contents().lines().count() > before.lines().count() + 10);
        signal(&run, how);
        ended(run)
    };
    stop_in_mid_run(Signal::SIGINT).says("interrupted");
    assert_eq!(server.contents(), before);
    sandbox.assert_tidy();

    stop_in_mid_run(Signal::SIGKILL);
    assert_ne!(server.contents(), before);
    ended(server.test(&sandbox, "--cleanup")).exits(0).says("Cleared");
    assert_eq!(server.contents(), before);
}
