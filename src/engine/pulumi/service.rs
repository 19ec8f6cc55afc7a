//! As much of the Pulumi service as an update needs, on loopback.
//!
//! The file backend keeps no journal. With a service that asks for checkpoints, the engine writes
//! both, replays the journal at the end, and sends an error event if the two differ.

use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_ENCODING};
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::{Value as Json, json};

use super::state::ORGANIZATION;
use crate::error::Result;
use crate::plugin::pulumi::{PROJECT, STACK};
use crate::plugin::server::Server;
use crate::{files, locked};

pub(super) struct Service {
    pub url: String,
    /// Random, so that other local users cannot guess it.
    pub token: String,
    stack: Arc<Mutex<Stack>>,
    _server: Server,
}

#[derive(Default)]
struct Stack {
    /// The file backend's file, so that a history can go from one backend to the other.
    checkpoint: PathBuf,
    errors: Vec<String>,
}

impl Service {
    pub(super) fn start() -> Result<Self> {
        let stack = Arc::<Mutex<Stack>>::default();
        let token = format!("{:x}", RandomState::new().hash_one(0));
        let (shared, secret) = (Arc::clone(&stack), token.clone());
        let server = Server::start(move |request: Request<Incoming>| {
            let (stack, token) = (Arc::clone(&shared), secret.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.map(|all| all.to_bytes()).unwrap_or_default();
                let is_allowed = head
                    .headers
                    .get(AUTHORIZATION)
                    .is_some_and(|own| own.as_bytes().ends_with(token.as_bytes()));
                let answer = is_allowed
                    .then(|| locked(&stack).answer(&head, &read(&head, &body), &token))
                    .flatten();
                let mut response = Response::new(Full::new(Bytes::from(
                    answer.as_ref().unwrap_or(&json!({"code": 404})).to_string(),
                )));
                *response.status_mut() =
                    if answer.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
                response
            }
        })?;
        Ok(Self { url: format!("http://{}", server.address), token, stack, _server: server })
    }

    pub(super) fn keep_state_in(&self, checkpoint: &Path) {
        *locked(&self.stack) = Stack { checkpoint: checkpoint.to_owned(), errors: Vec::new() };
    }

    /// The error events that it has been sent since the last call.
    pub(super) fn take_errors(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.stack).errors)
    }
}

fn read(head: &Parts, body: &[u8]) -> Json {
    let reader: Box<dyn Read> = match head.headers.contains_key(CONTENT_ENCODING) {
        true => Box::new(flate2::read::GzDecoder::new(body)),
        false => Box::new(body),
    };
    serde_json::from_reader(std::io::BufReader::new(reader)).unwrap_or_default()
}

impl Stack {
    fn stored(&self) -> Option<Json> {
        serde_json::from_slice(&std::fs::read(&self.checkpoint).ok()?).ok()
    }

    fn answer(&mut self, head: &Parts, body: &Json, token: &str) -> Option<Json> {
        let path: Vec<&str> = head.uri.path().split('/').skip(2).collect();
        Some(match (&head.method, path.as_slice()) {
            (_, ["user"]) => json!({"githubLogin": ORGANIZATION, "organizations": []}),
            (_, ["capabilities"] | ["stacks", _, _]) => json!({}),
            (_, ["stacks", _, _, _]) => {
                json!({"orgName": ORGANIZATION, "projectName": PROJECT, "stackName": STACK, "version": 1})
            }
            (_, [.., "export"]) => {
                json!({"version": 3, "deployment": self.stored()?["checkpoint"]["latest"]})
            }
            (_, [.., "checkpoint"]) => {
                let mut stored = self.stored()?;
                stored["checkpoint"]["latest"] = body["deployment"].clone();
                files::write(&self.checkpoint, stored.to_string()).ok().map(|()| json!({}))?
            }
            (_, [.., "events", "batch"]) => {
                let events = body["events"].as_array().into_iter().flatten();
                self.errors.extend(
                    events.filter_map(|one| one["errorEvent"]["error"].as_str()).map(str::to_owned),
                );
                json!({})
            }
            (&Method::POST, ["stacks", _, _, _, _]) => json!({"updateID": "1"}),
            (&Method::POST, ["stacks", ..]) => {
                json!({"version": 1, "token": token, "tokenExpiration": u32::MAX})
            }
            (_, ["stacks", ..]) => json!({}),
            _ => return None,
        })
    }
}
