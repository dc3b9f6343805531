//! The handlers of pages and of data.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderValue, header};
use axum::response::Response;
use render::{Format, Page, Tab};

use super::navigation::create_page;
use super::parameters::Parameters;
use super::request::{DashboardRequest, PathSegments, RequestContext};
use super::responder::Responder;
use super::results::Exchange;
use super::tabs::get_command_name;
use crate::browser_auth::User;
use crate::error::HttpError;
use crate::notices::NoticeLog;
use crate::state::AppState;
use crate::streaming::BodyWriter;

const DATA_FORMATS: [Format; 4] = [Format::Json, Format::Jsonl, Format::Csv, Format::Xlsx];

fn set_content_headers(body: &mut BodyWriter, request: &DashboardRequest) {
    body.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(request.format.content_type()));
    if request.format.is_spreadsheet() {
        let stem = if request.tab == Tab::Jobs && request.id.is_some() { "job" } else { get_command_name(request.tab) };
        let disposition = format!("attachment; filename=\"{stem}.{}\"", request.format.name());
        body.headers.insert(header::CONTENT_DISPOSITION, disposition.try_into().expect("the names are ASCII"));
    }
}

fn answer_request(
    state: &AppState,
    body: &mut BodyWriter,
    user: String,
    path: PathSegments,
    parameters: Parameters,
    format: Format,
) -> Result<(), HttpError> {
    let requested_zone = parameters.parse_with("tz", engine::parse_zone);
    let zone = requested_zone.as_ref().ok().cloned().flatten().unwrap_or_else(|| state.service.zone().clone());
    let notices = Arc::new(NoticeLog::default());
    let engine = state.service.create_engine(&user, zone.clone(), notices.clone());
    let is_site = state.service.site().is_some();
    let request =
        DashboardRequest::new(path, parameters, format, &RequestContext { engine: &engine, user: &user, is_site })?;
    // A script gets the current state; a page should appear at once.
    match (&request.id, request.is_page()) {
        (Some(_), _) => {}
        (None, true) => state.service.request_sync(),
        (None, false) => state.service.wait_for_sync(),
    }
    set_content_headers(body, &request);
    let page = Page { user, can_sign_out: is_site, ..create_page(&request) };
    let responder = Responder { body, notices: &notices, format, zone, page };
    let mut exchange = Exchange { state, engine: &engine, request: &request, responder };
    match requested_zone.and_then(|_| exchange.respond()) {
        // The page keeps its form, so that the user can correct it.
        Err(error) if request.is_page() => {
            exchange.responder.body.status = error.status;
            exchange.responder.write_result(|output| render::write_error_page(output, &error.message))
        }
        result => result,
    }
}

pub(crate) async fn serve_page(
    State(state): State<Arc<AppState>>,
    Extension(User(user)): Extension<User>,
    Path(path): Path<PathSegments>,
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Response, HttpError> {
    state
        .run_query(user, move |state, body, user| {
            answer_request(state, body, user, path, Parameters::new(query), Format::Html)
        })
        .await
}

pub(crate) async fn serve_data(
    State(state): State<Arc<AppState>>,
    Extension(User(user)): Extension<User>,
    Path(path): Path<PathSegments>,
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Response, HttpError> {
    let mut parameters = Parameters::new(query);
    let format = parameters.parse_choice("format", &DATA_FORMATS, Format::name)?.unwrap_or(Format::Json);
    parameters.remove("format");
    state.run_query(user, move |state, body, user| answer_request(state, body, user, path, parameters, format)).await
}
