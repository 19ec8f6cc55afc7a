//! The worked example, against moto on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::Signal;

use crate::support::{Sandbox, ended, project, signal, wait_for};

const TYPES: &str =
    "--resource aws_ssm_parameter --resource aws_security_group --resource aws_iam_role_policy";

pub struct Moto {
    process: Child,
    port: u16,
}

impl Moto {
    pub fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new("moto_server");
        command
            .args(["-H", "127.0.0.1", "-p", &port.to_string()])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut process = command.spawn().expect("this test needs moto_server");
        wait_for(&mut process, || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { process, port }
    }

    /// How often our prefix occurs in the server's lists of the objects that `TYPES` need.
    fn ours(&self) -> usize {
        let form = "Content-Type: application/x-www-form-urlencoded";
        let json = "Content-Type: application/x-amz-json-1.1\r\nX-Amz-Target: AmazonSSM.DescribeParameters";
        let lists = [
            ("ec2", form, "Action=DescribeSecurityGroups&Version=2016-11-15"),
            ("iam", form, "Action=ListRoles&Version=2010-05-08"),
            ("ssm", json, "{}"),
        ];
        let count = |(service, headers, body): (&str, &str, &str)| {
            let (mut stream, mut response) =
                (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), String::new());
            let credential = format!("Credential=fake/20990101/us-east-1/{service}/aws4_request");
            let head = format!(
                "POST / HTTP/1.0\r\nHost: 127.0.0.1\r\nAuthorization: AWS4-HMAC-SHA256 {credential}, Signature=0"
            );
            write!(stream, "{head}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .unwrap();
            stream.read_to_string(&mut response).unwrap();
            assert!(response.contains(" 200 OK"), "{response}");
            response.matches("samestate").count()
        };
        lists.into_iter().map(count).sum()
    }

    fn test(&self, sandbox: &Sandbox, flags: &str) -> Child {
        let settings = project("examples/aws/samestate.toml");
        let mut command = sandbox.command(&format!(
            "provider --config '{}' --allow-real-objects {flags}",
            settings.display()
        ));
        command.envs(self.env()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn env(&self) -> [(&'static str, String); 2] {
        let url = format!("http://127.0.0.1:{}", self.port);
        [("AWS_ENDPOINT_URL", url), ("AWS_EC2_METADATA_DISABLED", "true".to_owned())]
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs moto"]
fn types_and_what_they_need_are_created_unaided_and_nothing_is_left() {
    let (moto, sandbox) = (Moto::start(), Sandbox::new());
    let flags = format!(
        "{TYPES} --fresh --seed 1 --cases 18 --call-timeout 60s --oracle deletion --oracle outside-edit --oracle no-leak"
    );
    ended(moto.test(&sandbox, &flags)).says("Created 3 of 3").never_says("may exist");
    assert!(sandbox.report()["oracles"]["no-leak"]["checked"].as_u64().unwrap() > 0);
    assert_eq!(moto.ours(), 0);
    sandbox.assert_tidy();
}

#[test]
#[ignore = "needs moto"]
fn nothing_is_left_after_ctrl_c_or_after_a_kill_and_a_cleanup() {
    let (moto, sandbox) = (Moto::start(), Sandbox::new());
    let stop_in_mid_run = |how| {
        let mut run = moto.test(&sandbox, &format!("{TYPES} --fresh --seed 1 --time 1h"));
        wait_for(&mut run, || moto.ours() > 10);
        signal(&run, how);
        ended(run)
    };
    stop_in_mid_run(Signal::SIGINT).says("interrupted");
    assert_eq!(moto.ours(), 0);
    stop_in_mid_run(Signal::SIGKILL);
    assert!(moto.ours() > 0);
    ended(moto.test(&sandbox, "--cleanup")).says("Cleared");
    assert_eq!(moto.ours(), 0);
}
