//! OpenTofu's encryption of state and plans.

use super::syntax::{Block, text, word};
use crate::scenario::EncryptionKey;

/// The fewest that OpenTofu allows. Each key costs this many in every command.
const ITERATIONS: u32 = 200_000;
/// Most CPUs have instructions for it, and few for the default, SHA-512.
const HASH: &str = "sha256";

pub(super) fn settings(key: EncryptionKey) -> Block {
    let declare = |key: EncryptionKey| {
        let name = key.to_string();
        let passphrase = text(format!("the {key} passphrase of the state"));
        [
            Block::new("key_provider", &["pbkdf2", &name]).arguments([
                ("passphrase", passphrase),
                ("iterations", word(ITERATIONS)),
                ("hash_function", text(HASH)),
            ]),
            Block::new("method", &["aes_gcm", &name])
                .arguments([("keys", word(format!("key_provider.pbkdf2.{key}")))]),
        ]
    };
    let using = |keyword, key| {
        Block::new(keyword, &[]).arguments([("method", word(format!("method.aes_gcm.{key}")))])
    };
    let state = using("state", key).blocks([using("fallback", key.other())]);
    let encryption = Block::new("encryption", &[])
        .blocks([key, key.other()].into_iter().flat_map(declare))
        .blocks([state, using("plan", key)]);
    Block::new("terraform", &[]).blocks([encryption])
}
