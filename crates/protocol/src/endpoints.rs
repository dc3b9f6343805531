//! The protocol's paths, headers and version. Every path is under `/v1/`, the prefix that sites' proxies forward.

use axum::http::{HeaderMap, header};

/// Takes a [`crate::Report`] from root, and returns a [`crate::Receipt`].
pub const SAMPLES_PATH: &str = "/v1/samples";
/// Takes a [`crate::Request`], and returns a stream of [`crate::ResponseItem`]s.
pub const QUERY_PATH: &str = "/v1/query";
/// Takes an empty body, and returns the path of a single-use login link. It is the same in every protocol version.
pub const LOGIN_PATH: &str = "/v1/login";
/// The report and query paths of protocol 1. On status 409 its agents keep their spool, and its clients fall back.
pub const PROTOCOL_1_PATHS: [&str; 2] = ["/v1/report", "/v1/ask"];

/// Releases with the same number interoperate. Only a change that an older reader would misinterpret increments it.
pub const PROTOCOL_VERSION: u32 = 2;
/// The request header with [`PROTOCOL_VERSION`]. Protocol 1 does not send it.
pub const PROTOCOL_HEADER: &str = "jobmeter-protocol";
/// The request header with [`RELEASE`]. A server of protocol 1 responds with status 409, since its own differs.
pub const RELEASE_HEADER: &str = "jobmeter-version";
/// A response header, of any value. With status 404 it means that a job does not exist, as opposed to a path.
pub const JOB_NOT_FOUND_HEADER: &str = "jobmeter-job-not-found";

/// The version of jobmeter itself.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The caller uses another protocol version. A server sends the message with status 409.
#[derive(Debug, thiserror::Error)]
#[error(
    "the server is jobmeter {RELEASE} with protocol {PROTOCOL_VERSION}, but the request has protocol {requested}; \
     upgrade jobmeter on the host with the lower protocol version"
)]
pub struct VersionMismatch {
    requested: String,
}

/// Checks that the `headers` of a request name [`PROTOCOL_VERSION`].
pub fn check_protocol_version(headers: &HeaderMap) -> Result<(), VersionMismatch> {
    let requested = get_header_text(headers, PROTOCOL_HEADER).unwrap_or("1");
    if requested.parse() == Ok(PROTOCOL_VERSION) {
        Ok(())
    } else {
        Err(VersionMismatch { requested: requested.into() })
    }
}

/// The first value of the header `name`, unless it has other than visible ASCII characters.
pub fn get_header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The token of an `Authorization: Bearer` header.
pub fn get_bearer_token(headers: &HeaderMap) -> Option<&str> {
    get_header_text(headers, header::AUTHORIZATION)?.strip_prefix("Bearer ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_protocol_version_is_accepted() {
        let mut headers = HeaderMap::new();
        assert!(check_protocol_version(&headers).unwrap_err().to_string().contains("the request has protocol 1"));
        headers.insert(PROTOCOL_HEADER, (PROTOCOL_VERSION + 1).into());
        assert!(check_protocol_version(&headers).is_err());
        headers.insert(PROTOCOL_HEADER, PROTOCOL_VERSION.into());
        assert!(check_protocol_version(&headers).is_ok());
    }
}
