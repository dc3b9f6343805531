//! What a site's server, agents and clients share: messages and their encoding, credentials, TLS and the HTTP listener.
//!
//! Messages are encoded as Protocol Buffers. Readers skip unknown fields, response items and metric tags, and an absent
//! field is unknown, so adding one needs no new [`PROTOCOL_VERSION`].

mod credentials;
mod endpoints;
mod listener;
mod messages;
mod munge;
mod secrets;
mod tls;
mod wire;

pub use credentials::{Claim, CredentialError, Identity, RequestDigest, Signer, Verifier, issue_key};
pub use endpoints::{
    JOB_NOT_FOUND_HEADER, LOGIN_PATH, PROTOCOL_1_PATHS, PROTOCOL_HEADER, PROTOCOL_VERSION, QUERY_PATH, RELEASE,
    RELEASE_HEADER, SAMPLES_PATH, VersionMismatch, check_protocol_version, get_bearer_token, get_header_text,
};
pub use listener::{Listener, ListenerError};
pub use messages::{Chunk, JobStatus, Receipt, Report, Request, ResponseItem};
pub use munge::MungeError;
pub use secrets::{Fingerprint, SecretError, generate_random_bytes, generate_token, read_secret};
pub use tls::{ServerTls, TlsError, build_http_client, generate_certificate};
pub use wire::{
    DecodeError, MAX_ITEM_BYTES, MAX_MESSAGE_BYTES, ResponseReader, ResponseWriter, decode_snapshot, encode_snapshot,
};
