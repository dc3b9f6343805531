//! The routes of agents and the command line. Each request carries a credential that covers its content.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request, State};
use axum::http::{StatusCode, header};
use axum::response::Response;
use protocol::{
    Claim, Identity, MAX_MESSAGE_BYTES, Report, RequestDigest, ResponseItem, ResponseWriter, get_header_text,
};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::error::HttpError;
use crate::notices::NoticeLog;
use crate::state::AppState;

/// A request whose sender is known. Its body is read only after the credential has been verified.
pub(crate) struct SignedRequest {
    user: String,
    body: Bytes,
    _reserved_bytes: OwnedSemaphorePermit,
}

/// Returns the claim and its signer's name. May block on MUNGE's daemon and on the name service.
fn verify_credential(state: &AppState, credential: &str) -> Result<(Claim, String), HttpError> {
    let claim =
        state.authenticator.require_site()?.verifier.verify_header(credential).map_err(HttpError::unauthorized)?;
    let user = match &claim.identity {
        Identity::Uid(uid) => collector::get_user_name(*uid),
        Identity::Name(name) => name.clone(),
    };
    Ok((claim, user))
}

impl FromRequest<Arc<AppState>> for SignedRequest {
    type Rejection = HttpError;

    async fn from_request(request: Request, state: &Arc<AppState>) -> Result<Self, HttpError> {
        let (head, body) = request.into_parts();
        let credential = get_header_text(&head.headers, header::AUTHORIZATION).unwrap_or_default().to_owned();
        let length = get_header_text(&head.headers, header::CONTENT_LENGTH)
            .and_then(|text| text.parse().ok())
            .unwrap_or(MAX_MESSAGE_BYTES);
        let verifying_state = state.clone();
        let verified = tokio::task::spawn_blocking(move || verify_credential(&verifying_state, &credential));
        let (claim, user) = verified.await.map_err(HttpError::internal)??;
        let is_root = claim.identity.is_root();
        if head.uri.path() == protocol::SAMPLES_PATH && !is_root {
            return Err(HttpError::new(StatusCode::FORBIDDEN, format_args!("only root may report, not {user}")));
        }
        if length > MAX_MESSAGE_BYTES {
            let message = format!("a request may have {} MiB at most, not {length} bytes", MAX_MESSAGE_BYTES >> 20);
            return Err(HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        let reserved_bytes = state.limits.reserve_bytes(is_root, length).await?;
        let body = axum::body::to_bytes(body, length).await.map_err(|error| {
            HttpError::new(StatusCode::REQUEST_TIMEOUT, format_args!("cannot read the request body: {error}"))
        })?;
        let target = head.uri.path_and_query().map_or("", |target| target.as_str());
        if RequestDigest::new(head.method.as_str(), target, &body) != claim.digest {
            return Err(HttpError::unauthorized("the credential is for another request"));
        }
        // Checked after the body is read, or closing the connection could discard the response.
        if head.uri.path() != protocol::LOGIN_PATH {
            protocol::check_protocol_version(&head.headers)
                .map_err(|error| HttpError::new(StatusCode::CONFLICT, error))?;
        }
        Ok(Self { user, body, _reserved_bytes: reserved_bytes })
    }
}

/// Responds once the report's chunks are on disk.
pub(crate) async fn store_report(
    State(state): State<Arc<AppState>>,
    request: SignedRequest,
) -> Result<Vec<u8>, HttpError> {
    let site = state.service.site().expect("only a site verifies signed requests");
    let report = Report::decode(&request.body).map_err(HttpError::bad_request)?;
    let (sender, receiver) = oneshot::channel();
    site.submit_report(report, move |result| drop(sender.send(result))).map_err(HttpError::bad_request)?;
    let receipt = receiver.await.map_err(HttpError::internal)?;
    Ok(receipt.map_err(|error| HttpError::new(StatusCode::INSUFFICIENT_STORAGE, error))?.encode())
}

/// The extractor rejects protocol 1 with a message that tells how to upgrade. Only a forged header gets further.
pub(crate) async fn reject_protocol_1(_: SignedRequest) -> StatusCode {
    StatusCode::CONFLICT
}

/// Responds with the path of a one-time login link.
pub(crate) async fn issue_login_code(
    State(state): State<Arc<AppState>>,
    request: SignedRequest,
) -> Result<String, HttpError> {
    Ok(format!("/login?code={}", state.authenticator.require_site()?.logins.issue_code(request.user)))
}

pub(crate) async fn answer_query(
    State(state): State<Arc<AppState>>,
    request: SignedRequest,
) -> Result<Response, HttpError> {
    let query = protocol::Request::decode(&request.body).map_err(HttpError::bad_request)?;
    let response = state.run_query(request.user, move |state, body, user| {
        let notices = Arc::new(NoticeLog::default());
        let engine = state.service.create_engine(&user, state.service.zone().clone(), notices.clone());
        let mut writer = ResponseWriter::new(body);
        state.service.handle_request(&engine, query, &mut writer)?;
        if notices.has_failure() {
            notices
                .get_messages()
                .into_iter()
                .try_for_each(|message| writer.write_item(&ResponseItem::Problem(message)))?;
        }
        Ok(writer.write_item(&ResponseItem::End)?)
    });
    response.await
}
