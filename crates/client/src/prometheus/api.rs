//! Calls to Prometheus's HTTP API.

use std::time::Duration;

use config::Config;
use protocol::{SecretError, TlsError};
use serde::Deserialize;
use ureq::http::StatusCode;

use super::series::Series;
use crate::url::may_send_credentials;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RESPONSE_BYTES: u64 = 256 << 20;

/// Why a job's series cannot be fetched.
#[derive(Debug, thiserror::Error)]
pub enum PrometheusError {
    /// This text is not a URL.
    #[error("invalid Prometheus URL {0:?}: expected one such as https://monitor:9090")]
    InvalidUrl(String),
    /// This URL is plain HTTP beyond loopback, there is a token, and `allow_unencrypted` is not set.
    #[error(
        "the token of prometheus.token_file would cross the network to {0} in clear text; \
         use https, or set allow_unencrypted"
    )]
    UnencryptedToken(String),
    /// The token file is unusable.
    #[error(transparent)]
    Token(#[from] SecretError),
    /// TLS cannot be set up.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// The connection failed or timed out, or the response is too large.
    #[error(transparent)]
    Transport(#[from] ureq::Error),
    /// The body of a response with this status is not that of Prometheus's API.
    #[error("the response (status {0}) is not a Prometheus query result: {1}")]
    InvalidResponse(StatusCode, serde_json::Error),
    /// Some of a VictoriaMetrics cluster's storage nodes are unavailable.
    #[error("the response has only a part of the data (isPartial is true)")]
    PartialResponse,
    /// Prometheus rejected the query with this message.
    #[error("the query failed: {0}")]
    Query(String),
}

#[derive(Deserialize)]
struct Response {
    data: Option<ResponseData>,
    error: Option<String>,
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct ResponseData {
    result: Vec<Series>,
}

pub(super) struct Api {
    url: String,
    /// The value of the `Authorization` header.
    authorization: Option<Vec<u8>>,
    http: ureq::Agent,
}

impl Api {
    pub fn new(config: &Config, url: &str) -> Result<Self, PrometheusError> {
        let uri = url.parse().map_err(|_| PrometheusError::InvalidUrl(url.into()))?;
        let authorization = match &config.prometheus.token_file {
            // A URL from the command line or the environment must not receive the site's token.
            Some(token_path) if config.prometheus.url.as_deref() == Some(url) => {
                if !may_send_credentials(&uri, config) {
                    return Err(PrometheusError::UnencryptedToken(url.into()));
                }
                Some([b"Bearer ".as_slice(), &protocol::read_secret(token_path)?].concat())
            }
            _ => None,
        };
        let http = protocol::build_http_client(None, REQUEST_TIMEOUT)?;
        Ok(Self { url: url.trim_end_matches('/').into(), authorization, http })
    }

    /// Evaluates `query` at the Unix time `time`.
    pub fn query_instant(&self, query: String, time: i64) -> Result<Vec<Series>, PrometheusError> {
        self.post_form("query", &[("query", query), ("time", time.to_string())])
    }

    /// Evaluates `query` every `step_seconds`, from `start` up to and including `end`.
    pub fn query_range(
        &self,
        query: String,
        start: i64,
        end: i64,
        step_seconds: i64,
    ) -> Result<Vec<Series>, PrometheusError> {
        let [start, end, step] = [start, end, step_seconds].map(|seconds| seconds.to_string());
        self.post_form("query_range", &[("query", query), ("start", start), ("end", end), ("step", step)])
    }

    fn post_form(&self, endpoint: &str, parameters: &[(&str, String)]) -> Result<Vec<Series>, PrometheusError> {
        let mut request = self.http.post(format!("{}/api/v1/{endpoint}", self.url));
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization.as_slice());
        }
        // Without `nocache`, VictoriaMetrics aligns the range to its cache.
        let form = parameters.iter().map(|(name, value)| (*name, value.as_str())).chain([("nocache", "1")]);
        let (head, body) = request.send_form(form)?.into_parts();
        let bytes = body.into_with_config().limit(MAX_RESPONSE_BYTES).read_to_vec()?;
        match serde_json::from_slice(&bytes).map_err(|cause| PrometheusError::InvalidResponse(head.status, cause))? {
            Response { is_partial: true, .. } => Err(PrometheusError::PartialResponse),
            Response { data: Some(data), .. } => Ok(data.result),
            Response { error, .. } => Err(PrometheusError::Query(error.unwrap_or_else(|| head.status.to_string()))),
        }
    }
}
