//! Pulumi's passphrase encryption, so that we can make a stack and read its state without a call
//! of the CLI. The secrets are generated ones, so the passphrase need be none.

use std::num::NonZeroU32;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::pbkdf2;

pub(super) const PASSPHRASE: &str = "samestate";
const SALT: &[u8; 8] = b"any salt";
const ITERATIONS: NonZeroU32 = NonZeroU32::new(1_000_000).unwrap();

static KEY: LazyLock<LessSafeKey> = LazyLock::new(|| {
    let mut key = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, SALT, PASSPHRASE.as_bytes(), &mut key);
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).expect("the key has 256 bits"))
});

/// The salt, and a known word encrypted, by which Pulumi checks the passphrase.
pub(super) fn salt() -> String {
    let (nonce, mut sealed) = ([0; NONCE_LEN], b"pulumi".to_vec());
    KEY.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed)
        .expect("the word is short");
    format!("v1:{}:v1:{}:{}", BASE64.encode(SALT), BASE64.encode(nonce), BASE64.encode(sealed))
}

pub(super) fn decrypt(ciphertext: &str) -> Option<serde_json::Value> {
    let (nonce, sealed) = ciphertext.strip_prefix("v1:")?.split_once(':')?;
    let nonce = Nonce::try_assume_unique_for_key(&BASE64.decode(nonce).ok()?).ok()?;
    serde_json::from_slice(
        KEY.open_in_place(nonce, Aad::empty(), &mut BASE64.decode(sealed).ok()?).ok()?,
    )
    .ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn rubbish_does_not_decrypt() {
        for rubbish in
            ["", "[secret]", "v1:AAAA:AAAA", "v1:AAAAAAAAAAAAAAAA:AAAAAAAAAAAAAAAAAAAAAAAA"]
        {
            assert_eq!(super::decrypt(rubbish), None);
        }
    }
}
