//! An HTTP server, on loopback or a socket, that stops when it is dropped.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::task::{JoinHandle, JoinSet};

use crate::error::{Context, Result};
use crate::process::RUNTIME;

#[derive(Debug)]
pub(crate) struct Server<Address = SocketAddr> {
    pub address: Address,
    task: JoinHandle<()>,
}

/// A message that a handler keeps for later requests on the same connection. Each request has it as
/// an extension.
#[derive(Debug, Clone, Default)]
pub(crate) struct Connection(pub Arc<Mutex<Bytes>>);

/// What answers a server's requests.
pub(crate) trait Handler: Clone + Send + 'static {
    type Content: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static;
    type Reply: Future<Output = Response<Self::Content>> + Send + 'static;

    fn handle(&self, request: Request<Incoming>) -> Self::Reply;
}

impl<Function, Reply, Content> Handler for Function
where
    Function: Fn(Request<Incoming>) -> Reply + Clone + Send + 'static,
    Reply: Future<Output = Response<Content>> + Send + 'static,
    Content: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    type Content = Content;
    type Reply = Reply;

    fn handle(&self, request: Request<Incoming>) -> Reply {
        self(request)
    }
}

impl Server {
    pub(crate) fn start(handler: impl Handler) -> Result<Self> {
        let task = "listen on loopback";
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).while_trying_to(task)?;
        let address = listener.local_addr().while_trying_to(task)?;
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (stream, _) = next_connection(|| listener.accept()).await;
                let _ = stream.set_nodelay(true);
                serve(&mut connections, stream, handler.clone());
            }
        });
        Ok(Self { address, task })
    }
}

impl Server<PathBuf> {
    pub(crate) fn start_at(socket: PathBuf, handler: impl Handler) -> Result<Self> {
        let listener = RUNTIME.block_on(async { UnixListener::bind(&socket) }).at(&socket)?;
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (stream, _) = next_connection(|| listener.accept()).await;
                serve(&mut connections, stream, handler.clone());
            }
        });
        Ok(Self { address: socket, task })
    }
}

/// Retries `accept` until it succeeds. Its errors are transient, such as a connection reset or a
/// shortage of file descriptors.
pub(crate) async fn next_connection<T, Accepting: Future<Output = std::io::Result<T>>>(
    mut accept: impl FnMut() -> Accepting,
) -> T {
    loop {
        match accept().await {
            Ok(connection) => return connection,
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
        }
    }
}

fn serve(
    connections: &mut JoinSet<()>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handler: impl Handler,
) {
    while connections.try_join_next().is_some() {}
    let connection = Connection::default();
    let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(connection.clone());
        let reply = handler.handle(request);
        async { Ok::<_, Infallible>(reply.await) }
    });
    connections.spawn(async move {
        let builder = auto::Builder::new(TokioExecutor::new());
        let _ = builder.serve_connection(TokioIo::new(stream), service).await;
    });
}

impl<Address> Drop for Server<Address> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A loopback HTTP endpoint that maps a request body to a response body. Its URL has a random path,
/// so that other local users cannot guess it.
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
        let server = Server::start(move |request: Request<Incoming>| {
            let respond = respond.clone();
            let is_allowed = request.uri().path().starts_with(&secret);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_accept_is_tried_again() {
        let mut outcomes =
            vec![Ok("connection"), Err(std::io::ErrorKind::ConnectionAborted.into())];
        let accept = || std::future::ready(outcomes.pop().unwrap());
        assert_eq!(RUNTIME.block_on(next_connection(accept)), "connection");
    }
}
