//! A real provider's process, started and called as an engine would.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tempfile::TempDir;
use tonic::{Code, Status};

use super::Method;
use crate::error::{Error, Result};
use crate::plugin::NO_LOGS;
use crate::plugin::grpc::Client;
use crate::process::{Daemon, Process, QUIET, RUNTIME};
use crate::{files, locked};

const HANDSHAKE: [(&str, &str); 2] = [
    ("TF_PLUGIN_MAGIC_COOKIE", "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2"),
    ("PLUGIN_PROTOCOL_VERSIONS", "5,6"),
];

/// Limits the provider to 4 GiB of memory, in case a generated value makes it allocate more.
const LAUNCH: &str = r#"ulimit -d 4194304 2>/dev/null; exec "$0" </dev/null"#;

const START_LIMIT: Duration = Duration::from_secs(60);
/// How long to wait for the process to exit after a call fails, to tell a crash from an error.
const EXIT_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Plugin {
    pub protocol: u8,
    client: Client,
    process: Mutex<Daemon>,
    /// What it wrote as it died, for every call that was under way.
    last_log: OnceLock<String>,
    _socket: TempDir,
}

/// Why a call has no response.
#[derive(Debug)]
pub(crate) enum NoResponse {
    /// The process exited. This holds what it last wrote to standard error.
    Died(String),
    /// It ran past this limit.
    TimedOut(Duration),
    /// The caller stopped waiting.
    Abandoned(Error),
    Declined(Status),
}

impl Plugin {
    /// Starts the provider in `folder`. It gets `env` instead of the user's environment.
    pub(crate) fn start(
        binary: &Path,
        folder: &Path,
        env: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let socket = files::socket_scratch()?;
        let (mut process, handshake) = Process::isolated("sh", folder)
            .args(["-c", LAUNCH])
            .args([binary])
            .env(itertools::chain!(HANDSHAKE, QUIET, NO_LOGS))
            .env([("PLUGIN_UNIX_SOCKET_DIR", socket.path()), ("TMPDIR", socket.path())])
            .env(env)
            .start(START_LIMIT)?;
        let (protocol, address) = match handshake.trim().split('|').collect::<Vec<_>>()[..] {
            [_, protocol @ ("5" | "6"), network, place, "grpc", ..] => (
                if protocol == "5" { 5 } else { 6 },
                format!("{}://{place}", if network == "unix" { network } else { "http" }),
            ),
            _ => {
                let said = format!("{handshake} {}", process.take_stderr());
                return Err(Error::Unavailable(format!(
                    "{} is no provider of protocol 5 or 6: it said {:?}; name the binary that `go build` makes",
                    binary.display(),
                    said.trim().chars().take(200).collect::<String>()
                )));
            }
        };
        let client = RUNTIME.block_on(Client::dial(address)).map_err(|status| {
            Error::Unavailable(format!("cannot reach {}: {}", binary.display(), status.message()))
        })?;
        // The provider's output goes into this stream, and the provider blocks if nobody reads it.
        RUNTIME.spawn(client.clone().drain("/plugin.GRPCStdio/StreamStdio"));
        Ok(Self {
            protocol,
            client,
            process: process.into(),
            last_log: OnceLock::new(),
            _socket: socket,
        })
    }

    /// Calls a method. The call is cancelled as soon as `may_go_on` fails.
    pub(crate) fn call(
        &self,
        method: Method,
        message: Bytes,
        limit: Duration,
        may_go_on: &dyn Fn() -> Result<()>,
    ) -> Result<Bytes, NoResponse> {
        let path = format!("/tfplugin{}.Provider/{}", self.protocol, method.name(self.protocol));
        let mut client = self.client.clone();
        let response = async {
            match method {
                Method::List => client.collect(&path, message).await,
                _ => client.raw(&path, message).await,
            }
        };
        let call = async {
            tokio::select! {
                outcome = tokio::time::timeout(limit, response) => outcome.map_err(|_| NoResponse::TimedOut(limit)),
                error = crate::process::failure_of(may_go_on) => Err(NoResponse::Abandoned(error)),
            }
        };
        let status = match RUNTIME.block_on(call)? {
            Ok(response) => return Ok(response),
            Err(status) => status,
        };
        let failed = Instant::now();
        while status.code() != Code::Unimplemented && failed.elapsed() < EXIT_WAIT {
            if locked(&self.process).has_ended() {
                let log = self.last_log.get_or_init(|| locked(&self.process).take_stderr());
                return Err(NoResponse::Died(log.clone()));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Err(NoResponse::Declined(status))
    }
}
