//! The bridge starts its provider itself, and speaks only TLS to it. So its "provider" is a script
//! whose plugin handshake names this proxy's socket. The proxy terminates TLS and forwards to the
//! relay.

use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::error::{Context, Result};
use crate::files;
use crate::plugin::server::next_connection;
use crate::process::RUNTIME;
use crate::shell::quote;

pub(super) struct TlsProxy {
    task: JoinHandle<()>,
    folder: TempDir,
}

impl TlsProxy {
    pub(super) fn open(relay: &Path, protocol: u8, script: &Path) -> Result<Self> {
        let task = "make a certificate for the bridge";
        let own =
            rcgen::generate_simple_self_signed(["localhost".to_owned()]).while_trying_to(task)?;
        let certificate = own.cert.der();
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        #[allow(deprecated, reason = "the alternative adds minutes of C to every build")]
        let crypto = rustls::crypto::ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(crypto.into())
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config.with_no_client_auth().with_single_cert(vec![certificate.clone()], key.into())
            })
            .while_trying_to(task)?;
        config.alpn_protocols = vec![b"h2".to_vec()];

        let folder = files::socket_scratch()?;
        let socket = folder.path().join("tls");
        let listener = RUNTIME.block_on(async { UnixListener::bind(&socket) }).at(&socket)?;
        let handshake = format!(
            "1|{protocol}|unix|{}|grpc|{}",
            socket.display(),
            BASE64_STANDARD_NO_PAD.encode(certificate)
        );
        files::write_executable(
            script,
            format!("#!/bin/sh\nprintf '%s\\n' {}\nexec cat\n", quote(&handshake)),
        )?;

        let (acceptor, relay) = (TlsAcceptor::from(Arc::new(config)), relay.to_owned());
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (stream, _) = next_connection(|| listener.accept()).await;
                while connections.try_join_next().is_some() {}
                let outside = acceptor.accept(stream);
                let inside = UnixStream::connect(relay.clone());
                connections.spawn(async {
                    tokio::io::copy_bidirectional(&mut outside.await?, &mut inside.await?).await
                });
            }
        });
        Ok(Self { task, folder })
    }

    /// A private folder with a short path.
    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for TlsProxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}
