//! Generation, loading and comparison of secrets.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

const MIN_SECRET_BYTES: usize = 32;
const TOKEN_BYTES: usize = 32;
const OTHER_USERS_PERMISSIONS: u32 = 0o007;

/// Why a file cannot serve as a secret. Each variant has the file's path.
#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    /// The file cannot be read.
    #[error("cannot read secret file {0}: {1}")]
    Read(PathBuf, io::Error),
    /// The file's mode grants access to every user.
    #[error("secret file {0} is accessible to every user; run `chmod 600` on it")]
    WorldAccessible(PathBuf),
    /// The secret has only this many bytes.
    #[error(
        "secret file {0} has {1} characters, expected at least {MIN_SECRET_BYTES}; \
         fill it with `head -c 32 /dev/urandom | base64`"
    )]
    TooShort(PathBuf, usize),
}

/// Returns `N` bytes from the kernel's cryptographic random number generator.
pub fn generate_random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("getrandom does not fail after boot");
    bytes
}

/// Returns 256 random bits, as text that needs no escaping in a URL or a cookie.
pub fn generate_token() -> String {
    encode_base64(&generate_random_bytes::<TOKEN_BYTES>())
}

pub(crate) fn encode_base64(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()
}

/// The hash of a secret. The time that a comparison of two takes reveals nothing about the secrets.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(Vec<u8>);

impl Fingerprint {
    /// Hashes `secret` with SHA-256.
    pub fn new(secret: impl AsRef<[u8]>) -> Self {
        Self(digest(&SHA256, secret.as_ref()).as_ref().into())
    }
}

/// Reads the file at `path` without surrounding whitespace, and checks its mode and its length.
pub fn read_secret(path: &Path) -> Result<Vec<u8>, SecretError> {
    let to_read_error = |cause| SecretError::Read(path.into(), cause);
    let secret = std::fs::read(path).map_err(to_read_error)?.trim_ascii().to_vec();
    if path.metadata().map_err(to_read_error)?.permissions().mode() & OTHER_USERS_PERMISSIONS != 0 {
        return Err(SecretError::WorldAccessible(path.into()));
    }
    if secret.len() < MIN_SECRET_BYTES {
        return Err(SecretError::TooShort(path.into(), secret.len()));
    }
    Ok(secret)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_must_be_long_and_private() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "short\n").unwrap();
        assert!(matches!(read_secret(file.path()), Err(SecretError::TooShort(_, 5))));
        let token = generate_token();
        std::fs::write(&file, format!("{token}\n")).unwrap();
        assert_eq!(read_secret(file.path()).unwrap(), token.as_bytes());
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
        assert!(matches!(read_secret(file.path()), Err(SecretError::WorldAccessible(_))));
    }
}
