//! Errors of starting the server, and of single requests.

use std::fmt::Display;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use engine::ErrorKind;

/// Why the server cannot start or continue.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The setting `server` is invalid.
    #[error(transparent)]
    InvalidUrl(#[from] client::InvalidServerUrl),
    /// The address is unusable.
    #[error(transparent)]
    Listener(#[from] protocol::ListenerError),
    /// The certificate or its key is unusable.
    #[error(transparent)]
    Tls(#[from] protocol::TlsError),
    /// MUNGE or the site's key is unusable.
    #[error(transparent)]
    Credential(#[from] protocol::CredentialError),
    /// The proxy's secret is unusable.
    #[error(transparent)]
    Secret(#[from] protocol::SecretError),
    /// The setting `user_header` is invalid.
    #[error("invalid user_header {0:?} in [serve.proxy]: expected the name of an HTTP header")]
    InvalidUserHeader(String),
}

/// A failed request: its status, and one line for the caller.
#[derive(Debug)]
pub(crate) struct HttpError {
    pub status: StatusCode,
    pub message: String,
    /// Tells the client this 404 from that of a proxy or an unknown route.
    is_job_not_found: bool,
}

impl HttpError {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string(), is_job_not_found: false }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unauthorized(message: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl From<engine::Error> for HttpError {
    fn from(error: engine::Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidQuery => Self::bad_request(error),
            ErrorKind::NotFound => Self { is_job_not_found: true, ..Self::new(StatusCode::NOT_FOUND, error) },
            ErrorKind::Failure => Self::internal(error),
        }
    }
}

impl From<std::io::Error> for HttpError {
    fn from(error: std::io::Error) -> Self {
        Self::internal(error)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let header = self.is_job_not_found.then_some([(protocol::JOB_NOT_FOUND_HEADER, "true")]);
        (self.status, header, self.message + "\n").into_response()
    }
}
