//! The client of a site's server.

use std::io::{BufReader, Read};
use std::time::Duration;

use config::Config;
use protocol::{
    CredentialError, DecodeError, PROTOCOL_VERSION, Receipt, Report, Request, RequestDigest, ResponseItem,
    ResponseReader, Signer, TlsError,
};
use ureq::Body;
use ureq::http::StatusCode;

use crate::url::{InvalidServerUrl, may_send_credentials, parse_server_url};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_ERROR_MESSAGE_BYTES: u64 = 2000;
const READ_BUFFER_BYTES: usize = 64 << 10;

/// Why a call to a site's server failed. Only [`ClientError::JobNotFound`] is a definitive result.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The URL is malformed.
    #[error(transparent)]
    InvalidUrl(#[from] InvalidServerUrl),
    /// This URL is plain HTTP beyond loopback, and `allow_unencrypted` is not set.
    #[error("requests to {0} would cross the network in clear text; use https, or set allow_unencrypted")]
    Unencrypted(String),
    /// The certificate to trust cannot be loaded.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// The request cannot be signed.
    #[error(transparent)]
    Credential(#[from] CredentialError),
    /// The connection failed or timed out.
    #[error("{url}: {cause}")]
    Transport {
        /// The server's URL.
        url: String,
        /// The HTTP library's error.
        cause: ureq::Error,
    },
    /// A requested job does not exist or is not visible to the user. The text is the server's message.
    #[error("{0}")]
    JobNotFound(String),
    /// The request is malformed or too large, so a retry would fail again.
    #[error("{url}: {message}")]
    InvalidRequest {
        /// The server's URL.
        url: String,
        /// The response body.
        message: String,
    },
    /// The server uses another protocol version.
    #[error("{url} does not support protocol {PROTOCOL_VERSION} ({message}); install the same jobmeter on both hosts")]
    IncompatibleServer {
        /// The server's URL.
        url: String,
        /// The response body.
        message: String,
    },
    /// Any other status than 200.
    #[error("{url}: {message} (status {status})")]
    Status {
        /// The server's URL.
        url: String,
        /// The HTTP status code.
        status: u16,
        /// The response body.
        message: String,
    },
    /// The response body is malformed or truncated.
    #[error("{url}: {cause}")]
    InvalidResponse {
        /// The server's URL.
        url: String,
        /// The decoder's error.
        cause: DecodeError,
    },
}

/// Sends signed requests to one server.
pub struct SiteClient {
    url: String,
    http: ureq::Agent,
    signer: Signer,
}

impl SiteClient {
    /// Loads the certificate and the key that `config` names, but does not connect to `url` yet.
    pub fn new(config: &Config, url: &str) -> Result<Self, ClientError> {
        if !may_send_credentials(&parse_server_url(url)?, config) {
            return Err(ClientError::Unencrypted(url.into()));
        }
        let certificate_path = config.get_certificate_path();
        let has_certificate = config.certificate.is_some() || certificate_path.exists();
        let http = protocol::build_http_client(has_certificate.then_some(&certificate_path), REQUEST_TIMEOUT)?;
        Ok(Self { url: url.trim_end_matches('/').into(), http, signer: Signer::new(config)? })
    }

    /// Returns once the chunks of `report` are on the server's disk. Only root may report.
    pub fn send_report(&self, report: &Report) -> Result<Receipt, ClientError> {
        let response = self.post_and_read(protocol::SAMPLES_PATH, &report.encode())?;
        Receipt::decode(&response).map_err(|cause| self.wrap_decode_error(cause))
    }

    /// Passes each item before [`ResponseItem::End`] to `handle_item`. After an error those items are incomplete.
    pub fn send_request(
        &self,
        request: &Request,
        mut handle_item: impl FnMut(ResponseItem),
    ) -> Result<(), ClientError> {
        let body = self.post_signed(protocol::QUERY_PATH, &request.encode())?;
        let mut reader = ResponseReader::new(BufReader::with_capacity(READ_BUFFER_BYTES, body.into_reader()));
        loop {
            match reader.read_item().map_err(|cause| self.wrap_decode_error(cause))? {
                ResponseItem::End => return Ok(()),
                item => handle_item(item),
            }
        }
    }

    /// Returns a single-use URL that logs a browser in as the current user.
    pub fn create_login_link(&self) -> Result<String, ClientError> {
        let path = self.post_and_read(protocol::LOGIN_PATH, &[])?;
        Ok(format!("{}{}", self.url, String::from_utf8_lossy(&path)))
    }

    fn wrap_transport_error(&self, cause: ureq::Error) -> ClientError {
        ClientError::Transport { url: self.url.clone(), cause }
    }

    fn wrap_decode_error(&self, cause: DecodeError) -> ClientError {
        ClientError::InvalidResponse { url: self.url.clone(), cause }
    }

    fn post_and_read(&self, path: &str, body: &[u8]) -> Result<Vec<u8>, ClientError> {
        let response = self.post_signed(path, body)?.into_with_config().limit(protocol::MAX_MESSAGE_BYTES as u64);
        response.read_to_vec().map_err(|cause| self.wrap_transport_error(cause))
    }

    fn post_signed(&self, path: &str, body: &[u8]) -> Result<Body, ClientError> {
        let response = self
            .http
            .post(format!("{}{path}", self.url))
            .header("authorization", self.signer.sign_request(&RequestDigest::new("POST", path, body))?)
            // An idle connection for each of ten thousand agents would exhaust the server's memory.
            .header("connection", "close")
            .header(protocol::PROTOCOL_HEADER, PROTOCOL_VERSION)
            .header(protocol::RELEASE_HEADER, protocol::RELEASE)
            .send(body)
            .map_err(|cause| self.wrap_transport_error(cause))?;
        let (head, response_body) = response.into_parts();
        if head.status == StatusCode::OK {
            return Ok(response_body);
        }
        // The status decides the error, even if the body cannot be read to its end.
        let mut message_bytes = Vec::new();
        let _ = response_body.into_reader().take(MAX_ERROR_MESSAGE_BYTES).read_to_end(&mut message_bytes);
        let message = String::from_utf8_lossy(&message_bytes).trim().to_owned();
        let url = self.url.clone();
        Err(match head.status {
            StatusCode::NOT_FOUND if head.headers.contains_key(protocol::JOB_NOT_FOUND_HEADER) => {
                ClientError::JobNotFound(message)
            }
            StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE => ClientError::InvalidRequest { url, message },
            StatusCode::CONFLICT => ClientError::IncompatibleServer { url, message },
            status => ClientError::Status { url, status: status.as_u16(), message },
        })
    }
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::http::HeaderMap;
    use axum::routing::post;
    use model::Filter;
    use protocol::ResponseWriter;

    use super::*;
    use crate::mock_server::{create_secret_file, start_mock_server};

    fn connect_to_mock(router: Router) -> SiteClient {
        let key_file = create_secret_file();
        let config = Config { key_file: Some(key_file.path().into()), ..Config::default() };
        SiteClient::new(&config, &start_mock_server(router)).unwrap()
    }

    fn query_mock(router: Router) -> Result<Vec<ResponseItem>, ClientError> {
        let mut items = Vec::new();
        connect_to_mock(router).send_request(&Request::History(Filter::default()), |item| items.push(item))?;
        Ok(items)
    }

    #[test]
    fn response_is_complete_only_with_its_end_item() {
        let notice = ResponseItem::Notice("text".into());
        let query_items = |items: &[ResponseItem]| {
            let mut body = Vec::new();
            let mut writer = ResponseWriter::new(&mut body);
            for item in items {
                writer.write_item(item).unwrap();
            }
            query_mock(Router::new().route(protocol::QUERY_PATH, post(body)))
        };
        let items = [notice, ResponseItem::End];
        assert_eq!(query_items(&items).unwrap(), items[..1]);
        assert!(matches!(query_items(&items[..1]), Err(ClientError::InvalidResponse { .. })));
    }

    #[test]
    fn only_the_header_marks_a_missing_job() {
        let with_header = (StatusCode::NOT_FOUND, [(protocol::JOB_NOT_FOUND_HEADER, "true")], "no such id\n");
        let result = query_mock(Router::new().fallback(with_header));
        assert!(matches!(result, Err(ClientError::JobNotFound(message)) if message == "no such id"));
        let result = query_mock(Router::new().fallback((StatusCode::NOT_FOUND, "job 1 was not found")));
        assert!(matches!(result, Err(ClientError::Status { status: 404, .. })));
    }

    #[test]
    fn request_names_its_versions_and_status_409_means_incompatible() {
        let reject_version = async |headers: HeaderMap| {
            protocol::check_protocol_version(&headers).unwrap();
            assert_eq!(headers[protocol::RELEASE_HEADER], protocol::RELEASE);
            StatusCode::CONFLICT
        };
        let result = connect_to_mock(Router::new().fallback(reject_version)).send_report(&Report::default());
        assert!(matches!(result, Err(ClientError::IncompatibleServer { .. })), "{result:?}");
    }

    #[test]
    fn url_must_be_an_encrypted_origin() {
        let create_client = |url| SiteClient::new(&Config::default(), url);
        assert!(matches!(create_client("http://head.invalid:9443"), Err(ClientError::Unencrypted(_))));
        assert!(matches!(create_client("https://head.invalid/jobs"), Err(ClientError::InvalidUrl(_))));
    }
}
