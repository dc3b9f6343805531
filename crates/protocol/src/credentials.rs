//! Authentication of requests, by MUNGE or by keys. A credential contains a digest of its request, and is valid once.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use config::Config;
use ring::{digest, hmac};

use crate::munge::{self, MungeError};
use crate::secrets::{SecretError, decode_base64, encode_base64, generate_random_bytes, read_secret};

/// The same as MUNGE's default.
const CREDENTIAL_TTL_MS: u64 = 300_000;
const NONCE_BYTES: usize = 12;
const ROOT_USER: &str = "root";
/// Relative to the home directory.
const USER_KEY_PATH: &str = ".config/jobmeter/key";

/// Why a credential cannot be created, or is rejected.
#[derive(Debug, thiserror::Error)]
pub enum CredentialError {
    /// MUNGE is unavailable, or rejects the credential.
    #[error(transparent)]
    Munge(#[from] MungeError),
    /// A key file is unusable.
    #[error(transparent)]
    Secret(#[from] SecretError),
    /// A key cannot be issued without a site key.
    #[error("key_file is not set: this site uses MUNGE, which needs no keys")]
    NoSiteKey,
    /// The user has no key at this path, and cannot use the site key.
    #[error("{0} does not exist; an admin creates it with `jobmeter login --issue-key USER` ({1})")]
    NoUserKey(PathBuf, SecretError),
    /// The user's key file at this path has the wrong format.
    #[error("invalid key file {0}: expected the output of `jobmeter login --issue-key`")]
    InvalidUserKey(PathBuf),
    /// The credential is malformed, or its signature is wrong.
    #[error("invalid signature: the key was not issued by this site")]
    InvalidSignature,
    /// The credential is too old, from the future, or from before the server's start.
    #[error("the credential's timestamp is out of range; check that the clocks agree within 5 minutes")]
    TimestampOutOfRange,
    /// The credential was accepted before.
    #[error("the credential has already been used")]
    Replayed,
    /// The request has no MUNGE credential.
    #[error("this site requires a MUNGE credential")]
    ExpectedMunge,
    /// The request has no key credential.
    #[error("this site requires a key credential; set key_file")]
    ExpectedKey,
}

/// A hash that binds a credential to one request.
#[derive(Debug, PartialEq, Eq)]
pub struct RequestDigest(Vec<u8>);

impl RequestDigest {
    /// `target` is the request's path and query.
    pub fn new(method: &str, target: &str, body: &[u8]) -> Self {
        let mut context = digest::Context::new(&digest::SHA256);
        context.update(format!("jobmeter\n{method}\n{target}\n").as_bytes());
        context.update(body);
        Self(context.finish().as_ref().into())
    }
}

fn get_unix_time_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

fn create_hmac_key(secret: &[u8]) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret)
}

/// Derivation spares the server a list of the users' secrets.
fn derive_user_secret(site_secret: &[u8], user: &str) -> Vec<u8> {
    hmac::sign(&create_hmac_key(site_secret), user.as_bytes()).as_ref().into()
}

/// Returns the content of the key file for `user`.
pub fn issue_key(config: &Config, user: &str) -> Result<String, CredentialError> {
    let site_secret = read_secret(config.key_file.as_ref().ok_or(CredentialError::NoSiteKey)?)?;
    Ok(format!("{user}:{}", encode_base64(&derive_user_secret(&site_secret, user))))
}

struct UserKey {
    user: String,
    secret: Vec<u8>,
}

impl UserKey {
    fn load(path: &Path) -> Result<Self, CredentialError> {
        let content = String::from_utf8(read_secret(path)?).unwrap_or_default();
        if let Some((user, secret)) = content.rsplit_once(':')
            && let Some(secret) = decode_base64(secret)
        {
            Ok(Self { user: user.into(), secret })
        } else {
            Err(CredentialError::InvalidUserKey(path.into()))
        }
    }

    /// Returns `USER.TIME.NONCE.DIGEST.SIGNATURE`.
    fn sign_digest(&self, digest: &RequestDigest) -> String {
        let user = encode_base64(self.user.as_bytes());
        let nonce = encode_base64(&generate_random_bytes::<NONCE_BYTES>());
        let payload = format!("{user}.{}.{nonce}.{}", get_unix_time_ms(), encode_base64(&digest.0));
        let signature = hmac::sign(&create_hmac_key(&self.secret), payload.as_bytes());
        format!("{payload}.{}", encode_base64(signature.as_ref()))
    }
}

/// Creates credentials for the current user.
pub struct Signer {
    /// `None` selects MUNGE.
    key: Option<UserKey>,
}

impl Signer {
    /// Uses MUNGE unless `key_file` is set; then the user's own key, or else the site key, which signs as root.
    pub fn new(config: &Config) -> Result<Self, CredentialError> {
        let Some(site_key_path) = &config.key_file else { return Ok(Self { key: None }) };
        let user_key_path = std::env::home_dir().unwrap_or_default().join(USER_KEY_PATH);
        if user_key_path.exists() {
            return Ok(Self { key: Some(UserKey::load(&user_key_path)?) });
        }
        let site_secret =
            read_secret(site_key_path).map_err(|cause| CredentialError::NoUserKey(user_key_path, cause))?;
        Ok(Self { key: Some(UserKey { user: ROOT_USER.into(), secret: derive_user_secret(&site_secret, ROOT_USER) }) })
    }

    /// Returns the value of the `Authorization` header for the request with this `digest`.
    pub fn sign_request(&self, digest: &RequestDigest) -> Result<String, CredentialError> {
        Ok(match &self.key {
            Some(key) => format!("Key {}", key.sign_digest(digest)),
            None => format!("Munge {}", munge::encode_credential(&digest.0)?),
        })
    }
}

/// The user who signed a credential.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    /// From MUNGE. The server resolves the name.
    Uid(u32),
    /// From a key.
    Name(String),
}

impl Identity {
    /// Whether this is the superuser, or a holder of the site key.
    pub fn is_root(&self) -> bool {
        match self {
            Self::Uid(uid) => *uid == 0,
            Self::Name(name) => name == ROOT_USER,
        }
    }
}

/// The content of a verified credential.
#[derive(Debug, PartialEq)]
pub struct Claim {
    /// The signer.
    pub identity: Identity,
    /// The server must compare this with the digest of the request that it received.
    pub digest: RequestDigest,
}

/// Ordered by time first, so that expired entries can be removed from the front of a set.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CredentialId {
    time_ms: u64,
    signature: Vec<u8>,
}

struct KeyVerifier {
    site_secret: Vec<u8>,
    /// The replay cache does not survive a restart, so older credentials are rejected.
    start_time_ms: u64,
    replay_cache: Mutex<BTreeSet<CredentialId>>,
}

impl KeyVerifier {
    fn verify_signature(&self, credential: &str) -> Option<(Claim, CredentialId)> {
        let (payload, signature) = credential.rsplit_once('.')?;
        let [user, time_ms, _nonce, digest] = payload.split('.').collect::<Vec<_>>()[..] else { return None };
        let user = String::from_utf8(decode_base64(user)?).ok()?;
        let signature = decode_base64(signature)?;
        let key = create_hmac_key(&derive_user_secret(&self.site_secret, &user));
        hmac::verify(&key, payload.as_bytes(), &signature).ok()?;
        let claim = Claim { identity: Identity::Name(user), digest: RequestDigest(decode_base64(digest)?) };
        Some((claim, CredentialId { time_ms: time_ms.parse().ok()?, signature }))
    }

    fn verify_credential(&self, credential: &str) -> Result<Claim, CredentialError> {
        let (claim, id) = self.verify_signature(credential).ok_or(CredentialError::InvalidSignature)?;
        let mut replay_cache = self.replay_cache.lock().expect("the lock is not poisoned");
        let now_ms = get_unix_time_ms();
        if id.time_ms < self.start_time_ms || now_ms.abs_diff(id.time_ms) >= CREDENTIAL_TTL_MS {
            return Err(CredentialError::TimestampOutOfRange);
        }
        while replay_cache.first().is_some_and(|oldest| oldest.time_ms + CREDENTIAL_TTL_MS < now_ms) {
            replay_cache.pop_first();
        }
        if replay_cache.insert(id) { Ok(claim) } else { Err(CredentialError::Replayed) }
    }
}

/// Verifies credentials on the server.
pub struct Verifier {
    /// `None` selects MUNGE.
    keys: Option<KeyVerifier>,
}

impl Verifier {
    /// Loads the site key if `key_file` is set, and otherwise checks that MUNGE works.
    pub fn new(config: &Config) -> Result<Self, CredentialError> {
        let Some(path) = &config.key_file else {
            munge::encode_credential(&[])?;
            return Ok(Self { keys: None });
        };
        let site_secret = read_secret(path)?;
        let keys = KeyVerifier { site_secret, start_time_ms: get_unix_time_ms(), replay_cache: Mutex::default() };
        Ok(Self { keys: Some(keys) })
    }

    /// Verifies the value of an `Authorization` header. It blocks while MUNGE's daemon responds.
    pub fn verify_header(&self, header: &str) -> Result<Claim, CredentialError> {
        match (&self.keys, header.split_once(' ')) {
            (Some(keys), Some(("Key", credential))) => keys.verify_credential(credential),
            (Some(_), _) => Err(CredentialError::ExpectedKey),
            (None, Some(("Munge", credential))) => {
                let decoded = munge::decode_credential(credential)?;
                Ok(Claim { identity: Identity::Uid(decoded.uid), digest: RequestDigest(decoded.payload) })
            }
            (None, _) => Err(CredentialError::ExpectedMunge),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_verifier(start_time_ms: u64) -> Verifier {
        let keys = KeyVerifier { site_secret: b"site".into(), start_time_ms, replay_cache: Mutex::default() };
        Verifier { keys: Some(keys) }
    }

    fn create_header(user: &str, key_owner: &str, site_secret: &[u8]) -> String {
        let key = UserKey { user: user.into(), secret: derive_user_secret(site_secret, key_owner) };
        Signer { key: Some(key) }.sign_request(&RequestDigest(b"digest".into())).unwrap()
    }

    #[test]
    fn credential_is_valid_once_and_not_after_a_restart() {
        let verifier = create_verifier(0);
        let header = create_header("ann", "ann", b"site");
        let claim = verifier.verify_header(&header).unwrap();
        assert_eq!(claim, Claim { identity: Identity::Name("ann".into()), digest: RequestDigest(b"digest".into()) });
        assert!(!claim.identity.is_root());
        assert!(matches!(verifier.verify_header(&header), Err(CredentialError::Replayed)));
        let restarted = create_verifier(get_unix_time_ms() + 1);
        assert!(matches!(restarted.verify_header(&header), Err(CredentialError::TimestampOutOfRange)));
    }

    #[test]
    fn key_is_valid_only_for_its_user_and_its_site() {
        let other_user = create_header("root", "ann", b"site");
        let other_site = create_header("ann", "ann", b"other");
        for header in [&other_user, &other_site, "Key ....", "Munge x"] {
            assert!(create_verifier(0).verify_header(header).is_err(), "{header}");
        }
    }
}
