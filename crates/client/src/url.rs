//! Validation of URLs.

use std::net::IpAddr;

use config::Config;
use ureq::http::Uri;

/// The text is not the URL of a site's server.
#[derive(Debug, thiserror::Error)]
#[error("invalid server URL {0:?}: expected a scheme, a host and a port, such as https://head:9443")]
pub struct InvalidServerUrl(String);

/// Parses an `http` or `https` URL that has neither a path nor a query.
pub fn parse_server_url(url: &str) -> Result<Uri, InvalidServerUrl> {
    let is_origin =
        |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.path() == "/" && uri.query().is_none();
    url.parse().ok().filter(is_origin).ok_or_else(|| InvalidServerUrl(url.into()))
}

/// Whether a credential may be sent to `uri`: over TLS, to loopback, or if `config` sets `allow_unencrypted`.
pub(crate) fn may_send_credentials(uri: &Uri, config: &Config) -> bool {
    let host = uri.host().unwrap_or("").trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    uri.scheme_str() == Some("https") || is_loopback || config.allow_unencrypted
}
