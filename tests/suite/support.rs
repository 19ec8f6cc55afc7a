//! Runs the `samestate` binary in a folder of its own.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use itertools::Itertools;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value as Json, json};
use tempfile::TempDir;

/// The binary under test. CI names a release build for the long tests.
pub fn samestate() -> String {
    std::env::var("SAMESTATE_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_samestate").into())
}

pub fn wait_for(child: &mut Child, mut is_ready: impl FnMut() -> bool) {
    while !is_ready() {
        assert!(child.try_wait().unwrap().is_none(), "it ended first");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

/// A file of this repository.
pub fn ended(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The folders of the regressions that ship.
pub fn shipped() -> impl Iterator<Item = PathBuf> {
    let entries = project("regressions").read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir()).sorted()
}

pub struct Sandbox(TempDir);

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let printed = format!("{}\n{}", self.stdout, self.stderr);
        assert!(!printed.contains(text), "{text:?} is in\n{printed}");
        self
    }
}

impl Sandbox {
    /// Its name has a space, so that every test checks that such paths work.
    pub fn new() -> Self {
        let sandbox = Self(tempfile::Builder::new().prefix("same state").tempdir().unwrap());
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Puts a copy of a shipped regression among its own.
    pub fn copy_regression(&self, id: &str) {
        for file in ["scenario.json", "regression.json"] {
            let path = format!("regressions/{id}/{file}");
            self.write(&path, self.read(project(&path)));
        }
    }

    pub fn script(&self, name: &str, body: &str) {
        self.write(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(samestate());
        command
            .args(shlex::split(line).unwrap())
            .current_dir(self.path(""))
            .env("TMPDIR", self.path("tmp"))
            .env("XDG_STATE_HOME", self.path("state"))
            .env_remove("GITHUB_ACTIONS");
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Ran {
        let ran = self.command(line).output().unwrap().into();
        self.assert_tidy();
        ran
    }

    /// As `run`, with more in its environment.
    #[track_caller]
    pub fn run_with<V: AsRef<OsStr>>(
        &self,
        line: &str,
        env: impl IntoIterator<Item = (&'static str, V)>,
    ) -> Ran {
        let ran = self.command(line).envs(env).output().unwrap().into();
        self.assert_tidy();
        ran
    }

    /// Runs a shell script, in which `samestate` is the binary under test.
    pub fn shell(&self, script: &str) -> Ran {
        let (model, mut shell) = (self.command(""), Command::new("sh"));
        shell.args(["-c", &format!("samestate() {{ '{}' \"$@\"; }}\n{script}", samestate())]);
        shell.envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.current_dir(self.path("")).env_remove("GITHUB_ACTIONS").output().unwrap().into()
    }

    pub fn start(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// The names in a folder, in order.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).sorted().collect()
    }

    #[track_caller]
    pub fn assert_tidy(&self) {
        let left: Vec<_> =
            fs::read_dir(self.path("tmp")).unwrap().flatten().map(|entry| entry.path()).collect();
        assert!(left.is_empty(), "left behind: {left:?}");
    }

    #[track_caller]
    pub fn assert_nowhere(&self, secret: &str) {
        for file in walkdir::WalkDir::new(self.path(""))
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file())
        {
            let text = String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned();
            assert!(!text.contains(secret), "{}:\n{text}", file.path().display());
        }
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: impl AsRef<Path>) -> Json {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn report(&self) -> Json {
        self.json("samestate-out/report.json")
    }

    pub fn findings(&self) -> Vec<Json> {
        self.report()["findings"].as_array().unwrap().clone()
    }

    /// The folder of the one finding of `oracle`.
    #[track_caller]
    pub fn only_finding(&self, oracle: &str) -> PathBuf {
        let found: Vec<_> =
            self.findings().into_iter().filter(|finding| finding["oracle"] == oracle).collect();
        assert_eq!(found.len(), 1, "{:#}", self.report());
        self.folder_of(&found[0])
    }

    pub fn folder_of(&self, finding: &Json) -> PathBuf {
        self.path("samestate-out").join(finding["dir"].as_str().unwrap())
    }

    /// Runs a finding's `repro.sh`, with samestate at hand or not.
    pub fn reproduce(&self, folder: &Path, engine: &str, has_samestate: bool) -> Ran {
        let mut script = Command::new(folder.join("repro.sh"));
        script.arg(self.binary(engine)).env("TMPDIR", self.path("tmp"));
        script
            .env("SAMESTATE", if has_samestate { samestate() } else { "/nonexistent".into() })
            .output()
            .unwrap()
            .into()
    }

    pub fn binary(&self, engine: &str) -> String {
        self.run(&format!("engines {engine}")).exits(0).stdout.trim().to_owned()
    }
}

/// A history in which one resource is created, then updated.
pub fn small_scenario() -> Json {
    let step =
        |note| json!({"resources": [{"name": "a", "type": "thing", "values": {"note": note}}]});
    json!({"format": 1, "schemas": {"thing": {"attributes": {"note": {"type": "string"}}}}, "steps": [step("x"), step("y")]})
}

/// One in which Terraform 1.8.5 loses an object, as the resource moves to `zone`.
pub fn leaking_scenario(zone: &str) -> String {
    let first = json!({"name": "a", "type": "thing", "values": {"zone": "x"}, "create_before_destroy": true});
    let second = json!({"name": "a", "type": "thing", "values": {"zone": zone}});
    let schemas = json!({"thing": {"attributes": {"zone": {"type": "string", "force_new": true}}}});
    let steps = json!([{"resources": [first]}, {"refresh": false, "resources": [second]}]);
    json!({"format": 1, "schemas": schemas, "steps": steps}).to_string()
}
