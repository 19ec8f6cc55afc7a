//! Unary gRPC by method name, with messages declared in Rust and no generated code.

use std::pin::Pin;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::Channel;

use super::server::Server;
use crate::error::Result;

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

type Handler = dyn Fn(&str, Bytes) -> PendingReply + Send + Sync;

pub(crate) fn serve_async(handler: Arc<Handler>) -> Result<Server> {
    Server::start(move |request| {
        let handler = Arc::clone(&handler);
        let method = request.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
        let service = tower::service_fn(move |call: tonic::Request<Bytes>| {
            let reply = handler(&method, call.into_inner());
            async { reply.await.map(tonic::Response::new) }
        });
        async { tonic::server::Grpc::new(Raw).unary(service, request).await }
    })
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
        let unreachable = |cause: tonic::transport::Error| Status::unavailable(cause.to_string());
        let endpoint = tonic::transport::Endpoint::from_shared(format!("http://{address}"))
            .map_err(unreachable)?;
        endpoint
            .connect()
            .await
            .map(|channel| Self(tonic::client::Grpc::new(channel)))
            .map_err(unreachable)
    }

    pub(crate) async fn call<Out: Message + Default>(
        &mut self,
        path: &'static str,
        request: &impl Message,
    ) -> Result<Out, Status> {
        self.0.ready().await.map_err(|cause| Status::unavailable(cause.to_string()))?;
        let request = tonic::Request::new(request.encode_to_vec().into());
        decode(
            self.0
                .unary(request, http::uri::PathAndQuery::from_static(path), Raw)
                .await?
                .into_inner(),
        )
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
