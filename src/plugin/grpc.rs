//! Unary gRPC by method name, with messages declared in Rust and no generated code.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::Channel;

use super::server::{self, Connection, Server};
use crate::error::Result;

/// The schemas of the largest providers come to tens of megabytes.
const MAX_MESSAGE: usize = 256 << 20;

pub(crate) type Reply = Result<Bytes, Status>;
pub(crate) type PendingReply = Pin<Box<dyn Future<Output = Reply> + Send>>;

/// Serves `handler`, which is given each call's bare method name and its message.
pub(crate) fn serve(
    handler: impl Fn(&str, Bytes) -> Reply + Send + Sync + 'static,
) -> Result<Server> {
    serve_async(Arc::new(move |method, message| {
        Box::pin(std::future::ready(handler(method, message)))
    }))
}

/// As `serve`, for a handler that tells connections apart.
pub(crate) fn serve_connections(
    handler: impl Fn(&Connection, &str, Bytes) -> Reply + Send + Sync + 'static,
) -> Result<Server> {
    let handler = Arc::new(handler);
    Server::start(move |request: http::Request<hyper::body::Incoming>| {
        let (handler, connection) = (Arc::clone(&handler), request.extensions().get().cloned());
        let connection: Connection = connection.unwrap_or_default();
        respond(request, move |method, message| {
            Box::pin(std::future::ready(handler(&connection, method, message)))
        })
    })
}

type Handler = dyn Fn(&str, Bytes) -> PendingReply + Send + Sync;

pub(crate) fn serve_async(handler: Arc<Handler>) -> Result<Server> {
    Server::start(over_http(handler))
}

/// Serves on a Unix socket, so that only users with access to its folder can connect.
pub(crate) fn serve_privately(socket: PathBuf, handler: Arc<Handler>) -> Result<Server<PathBuf>> {
    Server::start_at(socket, over_http(handler))
}

fn over_http(handler: Arc<Handler>) -> impl server::Handler {
    move |request| {
        let handler = Arc::clone(&handler);
        respond(request, move |method, message| handler(method, message))
    }
}

async fn respond(
    request: http::Request<hyper::body::Incoming>,
    handler: impl Fn(&str, Bytes) -> PendingReply + Send + 'static,
) -> http::Response<tonic::body::Body> {
    let method = request.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
    let service = tower::service_fn(move |call: tonic::Request<Bytes>| {
        let reply = handler(&method, call.into_inner());
        async { reply.await.map(tonic::Response::new) }
    });
    let mut server = tonic::server::Grpc::new(Raw).max_decoding_message_size(MAX_MESSAGE);
    server.unary(service, request).await
}

/// Decodes a request, and encodes what `method` makes of it.
pub(crate) fn answer<In: Message + Default, Out: Message>(
    message: Bytes,
    method: impl FnOnce(In) -> Result<Out, Status>,
) -> Reply {
    method(decode(message)?).map(|response| response.encode_to_vec().into())
}

pub(crate) fn decode<In: Message + Default>(message: Bytes) -> Result<In, Status> {
    In::decode(message).map_err(|cause| Status::invalid_argument(cause.to_string()))
}

#[derive(Clone)]
pub(crate) struct Client(tonic::client::Grpc<Channel>);

impl Client {
    pub(crate) async fn connect(address: &str) -> Result<Self, Status> {
        Self::dial(format!("http://{address}")).await
    }

    /// `url` starts with `http://` or `unix://`.
    pub(crate) async fn dial(url: String) -> Result<Self, Status> {
        let unreachable = |cause: tonic::transport::Error| Status::unavailable(cause.to_string());
        let endpoint = tonic::transport::Endpoint::from_shared(url).map_err(unreachable)?;
        let channel = endpoint.connect().await.map_err(unreachable)?;
        Ok(Self(tonic::client::Grpc::new(channel).max_decoding_message_size(MAX_MESSAGE)))
    }

    pub(crate) async fn call<Out: Message + Default>(
        &mut self,
        path: &str,
        request: &impl Message,
    ) -> Result<Out, Status> {
        decode(self.raw(path, request.encode_to_vec().into()).await?)
    }

    async fn ready_for(&mut self, path: &str) -> Result<http::uri::PathAndQuery, Status> {
        self.0.ready().await.map_err(|cause| Status::unavailable(cause.to_string()))?;
        path.parse().map_err(|_| Status::unimplemented(path))
    }

    pub(crate) async fn raw(&mut self, path: &str, message: Bytes) -> Reply {
        let path = self.ready_for(path).await?;
        self.0.unary(tonic::Request::new(message), path, Raw).await.map(tonic::Response::into_inner)
    }

    /// Reads a stream to its end. The result is one message, with each of the stream's in field 1.
    pub(crate) async fn collect(&mut self, path: &str, message: Bytes) -> Reply {
        let (path, mut all) = (self.ready_for(path).await?, Vec::new());
        let mut stream =
            self.0.server_streaming(tonic::Request::new(message), path, Raw).await?.into_inner();
        while let Some(one) = stream.message().await? {
            prost::encoding::bytes::encode(1, &one, &mut all);
        }
        Ok(all.into())
    }

    /// Reads a stream to its end, and keeps none of it.
    pub(crate) async fn drain(mut self, path: &str) -> Result<(), Status> {
        let path = self.ready_for(path).await?;
        let mut stream = self
            .0
            .server_streaming(tonic::Request::new(Bytes::new()), path, Raw)
            .await?
            .into_inner();
        while stream.message().await?.is_some() {}
        Ok(())
    }
}

/// Leaves messages as bytes, so that one service can have every method.
#[derive(Clone, Copy)]
struct Raw;

impl Codec for Raw {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put(message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}

/// Declares protobuf messages, a field to a line: `number name: Type [encoding]`.
macro_rules! messages {
    ($($message:ident { $($tag:literal $field:ident: $type:ty [$($encoding:tt)*]),* $(,)? })*) => {
        $(
            #[derive(Clone, PartialEq, prost::Message)]
            pub(crate) struct $message {
                $(#[prost($($encoding)*, tag = $tag)] pub $field: $type,)*
            }
        )*
    };
}
pub(crate) use messages;
