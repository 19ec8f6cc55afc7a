//! A stack's secrets, so that we can make a stack and read its state without a call of the CLI.
//!
//! A passphrase would cost every call a million rounds of hashing, so the key comes from a fake
//! Vault server on loopback. The secrets are only generated test data, so the key can be public.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use serde_json::{Value as Json, json};

use crate::error::Result;
use crate::plugin::server::Endpoint;

const KEY: [u8; 32] = [7; 32];
const PROVIDER: &str = "hashivault://samestate";
/// The encrypted key in the stack's settings. Any Base64 will do, since the fake Vault ignores it.
const SEALED_KEY: &str = "a2V5";

/// Starts the fake Vault server, which answers every request with `KEY`.
pub(super) fn serve_key() -> Result<Endpoint> {
    Endpoint::start(|_, _| json!({"data": {"plaintext": BASE64.encode(KEY)}}).to_string().into())
}

/// The text of the stack's settings.
pub(super) fn settings() -> String {
    format!("secretsprovider: {PROVIDER}\nencryptedkey: {SEALED_KEY}\n")
}

/// The secrets provider, in the form that a checkpoint records it.
pub(super) fn manager() -> Json {
    json!({"type": "cloud", "state": {"url": PROVIDER, "encryptedkey": SEALED_KEY}})
}

pub(super) fn decrypt(ciphertext: &str) -> Option<Json> {
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &KEY).ok()?);
    let (nonce, sealed) = ciphertext.strip_prefix("v1:")?.split_once(':')?;
    let nonce = Nonce::try_assume_unique_for_key(&BASE64.decode(nonce).ok()?).ok()?;
    let mut sealed = BASE64.decode(sealed).ok()?;
    serde_json::from_slice(key.open_in_place(nonce, Aad::empty(), &mut sealed).ok()?).ok()
}
