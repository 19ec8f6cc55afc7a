//! The worked example, against a real PostgreSQL on loopback.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use itertools::Itertools;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::support::{Ran, Sandbox, ended, project, signal, wait_for};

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

    fn sql(&self, database: &str, statement: &str) -> String {
        let mut psql = Command::new(program("psql"));
        Ran::from(psql.args(["-XAtc", statement, database]).envs(self.env()).output().unwrap())
            .exits(0)
            .stdout
    }

    /// Every role, database and schema.
    fn contents(&self) -> String {
        self.sql("postgres", "select rolname from pg_roles union select datname from pg_database union select nspname from pg_namespace order by 1")
    }

    fn dump(&self) -> String {
        let dump =
            Ran::from(Command::new(program("pg_dumpall")).envs(self.env()).output().unwrap());
        // That line has a new key in each dump.
        dump.exits(0).stdout.lines().filter(|line| !line.contains("restrict ")).join("\n")
    }

    fn test(&self, sandbox: &Sandbox, flags: &str) -> Child {
        self.command(sandbox, flags).spawn().unwrap()
    }

    fn command(&self, sandbox: &Sandbox, flags: &str) -> Command {
        let settings = project("examples/postgresql/samestate.toml");
        let mut command = sandbox.command(&format!(
            "provider --config '{}' --allow-real-objects {flags}",
            settings.display()
        ));
        command.envs(self.env()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        signal(&self.process, Signal::SIGINT);
        let _ = self.process.wait();
    }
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
    stop_in_mid_run(Signal::SIGINT).says("cleaning up").says("interrupted");
    assert_eq!(server.contents(), before);
    sandbox.assert_tidy();

    stop_in_mid_run(Signal::SIGKILL);
    assert_ne!(server.contents(), before);
    let (left, other) = (server.contents(), Server::start());
    ended(other.test(&sandbox, "--cleanup")).exits(3).says("with another PGPORT");
    let unset = server.command(&sandbox, "--cleanup").env_remove("PGPORT").spawn();
    ended(unset.unwrap()).exits(2).says("PGPORT, which is not set");
    // Journals of format 1 do not know their variables.
    for name in sandbox.list("state/samestate/journals") {
        let path = format!("state/samestate/journals/{name}");
        let text = sandbox.read(&path);
        let (header, entries) = text.split_once('\n').unwrap();
        assert!(!header.contains(PASSWORD));
        let mut header: serde_json::Map<_, _> = serde_json::from_str(header).unwrap();
        header.retain(|key, _| key != "variables" && key != "credentials");
        header["format"] = 1.into();
        sandbox.write(
            &format!("old/samestate/journals/{name}"),
            format!("{}\n{entries}", serde_json::Value::from(header)),
        );
    }
    let old =
        other.command(&sandbox, "--cleanup").env("XDG_STATE_HOME", sandbox.path("old")).spawn();
    ended(old.unwrap()).exits(3).says("none of them is here");
    assert_eq!(server.contents(), left);

    server.sql("postgres", "alter role admin password 'rotated'");
    let rotated = server.command(&sandbox, "--cleanup").env("PGPASSWORD", "rotated").output();
    let mut restore = Command::new(program("psql"));
    restore.args(["-Xc", &format!("alter role admin password '{PASSWORD}'"), "postgres"]);
    Ran::from(restore.envs(server.env()).env("PGPASSWORD", "rotated").output().unwrap()).exits(0);
    // A journal with only an unanswered create in it has nothing to prove the server by.
    assert!([0, 3].contains(&Ran::from(rotated.unwrap()).never_says("Cleared 0").code));
    ended(server.test(&sandbox, "--cleanup")).exits(0).says("Cleared");
    assert_eq!(server.contents(), before);
}

const USERS_OBJECTS: &str = "
    create schema sales authorization app_owner; create table orders (id int); create sequence numbers;
    grant select, insert on orders to app_user; grant usage on schema sales to app_user; grant create on database app to app_user;
    alter default privileges for role app_owner in schema sales grant select on tables to app_user;
    create extension postgres_fdw; create server remote foreign data wrapper postgres_fdw;
    create user mapping for app_user server remote options (user 'bob');
    create function total() returns int as 'select 1' language sql; create publication changes for table orders";

const USERS_EXAMPLES: [(&str, &str); 14] = [
    (
        "role",
        r#"name = "app_user"; roles = ["app_owner"]; assume_role = "app_owner"; login = true"#,
    ),
    ("database", r#"name = "app"; owner = "app_owner"; template = "app""#),
    (
        "schema",
        r#"name = "sales"; database = "app"; owner = "app_owner"; if_not_exists = true; drop_cascade = true"#,
    ),
    (
        "grant",
        r#"database = "app"; role = "app_user"; schema = "public"; object_type = "table"; objects = ["orders"]; privileges = ["SELECT", "INSERT"]"#,
    ),
    ("grant_role", r#"role = "app_user"; grant_role = "app_owner""#),
    (
        "default_privileges",
        r#"database = "app"; role = "app_user"; owner = "app_owner"; schema = "sales"; object_type = "table"; privileges = ["SELECT"]"#,
    ),
    ("extension", r#"name = "postgres_fdw"; database = "app"; drop_cascade = true"#),
    ("server", r#"server_name = "remote"; fdw_name = "postgres_fdw"; drop_cascade = true"#),
    ("user_mapping", r#"server_name = "remote"; user_name = "app_user""#),
    (
        "function",
        r#"name = "total"; database = "app"; schema = "public"; returns = "int"; language = "sql"; body = "select 2""#,
    ),
    ("publication", r#"name = "changes"; database = "app"; tables = ["public.orders"]"#),
    ("subscription", r#"name = "feed"; conninfo = "dbname=app"; publications = ["changes"]"#),
    ("replication_slot", r#"name = "slot"; plugin = "test_decoding""#),
    (
        "security_label",
        r#"object_type = "role"; object_name = "app_user"; label_provider = "none"; label = "x""#,
    ),
];

#[test]
#[ignore = "needs PostgreSQL"]
fn no_type_touches_what_the_examples_name() {
    let (server, sandbox) = (Server::start(), Sandbox::new());
    server.sql("postgres", "create role app_owner; create role app_user login in role app_owner");
    server.sql("postgres", "create database app owner app_owner");
    ["app", "postgres"].iter().for_each(|database| drop(server.sql(database, USERS_OBJECTS)));
    let examples = USERS_EXAMPLES.map(|(kind, body)| {
        format!("resource \"postgresql_{kind}\" \"mine\" {{\n{}\n}}\n", body.replace("; ", "\n"))
    });
    sandbox.write("examples/main.tf", examples.concat());
    let settings = sandbox.read(project("examples/postgresql/samestate.toml"));
    let bare = settings.split("[provider.resources").next().unwrap();
    let before = server.dump();
    let run = |hints: &str, flags: &str| {
        sandbox.write("samestate.toml", format!("{bare}{hints}"));
        let line =
            format!("provider --allow-real-objects --engine tofu@1.11.5 --fresh --seed 1 {flags}");
        let ran = sandbox
            .run_with(&line, server.env())
            .never_says("Passing over")
            .never_says("not destroyed");
        let after = server.dump();
        let news = after.lines().filter(|line| !before.contains(line)).join("\n");
        assert!(after == before, "{news}\n{}\n{}", ran.stdout, ran.stderr);
        ran
    };
    run("", "--cases 16").says("Leaving out").says("postgresql_grant,");
    let listed = run("", "--dry-run").stdout;
    let kinds = listed.split_whitespace().filter(|word| word.starts_with("postgresql_"));
    let kinds = kinds
        .map(|kind| kind.trim_end_matches(':'))
        .filter(|kind| !kind.contains('.'))
        .unique()
        .collect_vec();
    assert!(kinds.len() >= USERS_EXAMPLES.len(), "{kinds:?}");
    run("", &format!("--cases 60 --resource {}", kinds.join(" --resource ")))
        .says("postgresql_user_mapping");
    assert!(sandbox.report()["resources"]["postgresql_role"]["created"].as_u64().unwrap() > 0);

    let pinned = "[provider.resources.postgresql_grant.pin]\ndatabase = 'app'\nrole = 'app_user'\nschema = 'public'\n\
        object_type = 'table'\nprivileges = ['SELECT']";
    run(pinned, "--cases 8").exits(3).says("would not be one of its own");
    ended(server.test(&sandbox, "--examples examples --engine tofu@1.11.5 --seed 2 --cases 16"))
        .says("Created 4 of 4");
    assert!(server.dump() == before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_object_that_may_exist_stays_in_the_journal() {
    let (server, sandbox) = (Server::start(), Sandbox::new());
    // No schema is ever made, so nothing shows that one could be found by its name.
    let hold = "create function hold() returns event_trigger as 'begin perform pg_sleep(2); end' language plpgsql;
        create event trigger slow on ddl_command_start when tag in ('CREATE SCHEMA') execute function hold()";
    server.sql("postgres", hold);
    let settings = sandbox.read(project("examples/postgresql/samestate.toml"));
    let bare = settings.split("[provider.resources").next().unwrap();
    sandbox.write("samestate.toml", format!("{bare}[provider.resources.postgresql_schema]\nexclude = ['database', 'owner', 'policy']"));
    let line = "provider --allow-real-objects --engine tofu@1.11.5 --seed 1 --cases 1 --call-timeout 1500ms";
    sandbox.run_with(line, server.env()).exits(1).says("hang").says("may exist: postgresql_schema");
    sandbox
        .run_with("provider --cleanup", server.env())
        .exits(3)
        .says("may exist: postgresql_schema");
    assert!(!sandbox.list("state/samestate/journals").is_empty());
}
