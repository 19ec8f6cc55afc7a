//! An HTTP server on loopback that stops when it is dropped.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use crate::error::{Context, Result};
use crate::process::RUNTIME;

#[derive(Debug)]
pub(crate) struct Server {
    pub address: SocketAddr,
    task: JoinHandle<()>,
}

impl Server {
    pub(crate) fn start<Handler, Reply, Content>(handler: Handler) -> Result<Self>
    where
        Handler: Fn(Request<Incoming>) -> Reply + Clone + Send + 'static,
        Reply: Future<Output = Response<Content>> + Send + 'static,
        Content: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        let task = "listen on loopback";
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).while_trying_to(task)?;
        let address = listener.local_addr().while_trying_to(task)?;
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let _ = stream.set_nodelay(true);
                let handler = handler.clone();
                let service = hyper::service::service_fn(move |request| {
                    let reply = handler(request);
                    async { Ok::<_, Infallible>(reply.await) }
                });
                connections.spawn(async move {
                    let builder = auto::Builder::new(TokioExecutor::new());
                    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
                });
            }
        });
        Ok(Self { address, task })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// One URL that takes a body and gives one. Other users of the machine cannot guess it.
#[derive(Debug)]
pub(crate) struct Endpoint {
    pub url: String,
    _server: Server,
}

impl Endpoint {
    pub(crate) fn start(
        respond: impl Fn(Method, Bytes) -> Bytes + Clone + Send + 'static,
    ) -> Result<Self> {
        let path = format!("/{:x}", RandomState::new().hash_one(0));
        let secret = path.clone();
        let server = Server::start(move |request| {
            let (respond, is_allowed) = (respond.clone(), request.uri().path() == secret);
            async move {
                let (head, body) = request.into_parts();
                let mut response = Response::new(Full::default());
                match body.collect().await {
                    Ok(body) if is_allowed => {
                        *response.body_mut() = respond(head.method, body.to_bytes()).into()
                    }
                    _ => *response.status_mut() = StatusCode::FORBIDDEN,
                }
                response
            }
        })?;
        Ok(Self { url: format!("http://{}{path}", server.address), _server: server })
    }
}
