//! Logins of browsers and scripts: by a link, a cookie, a bearer token or a proxy's header.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::HeaderMap;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use serde::Deserialize;

use crate::error::HttpError;
use crate::state::AppState;

/// The authenticated user of a request.
#[derive(Clone)]
pub(crate) struct User(pub String);

#[derive(Deserialize)]
pub(crate) struct LoginParameters {
    /// From `jobmeter login`.
    code: Option<String>,
    /// From the link that `jobmeter serve` prints.
    token: Option<String>,
}

fn create_session_cookie(state: &AppState, headers: &HeaderMap, token: String) -> CookieJar {
    let is_secure = state.is_encrypted || headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let cookie = Cookie::build((state.cookie_name.clone(), token));
    CookieJar::new().add(cookie.path("/").http_only(true).same_site(SameSite::Lax).secure(is_secure))
}

fn get_tokens(state: &AppState, headers: &HeaderMap) -> Vec<String> {
    let cookie = CookieJar::from_headers(headers).get(&state.cookie_name).map(|cookie| cookie.value().to_owned());
    cookie.into_iter().chain(protocol::get_bearer_token(headers).map(str::to_owned)).collect()
}

/// Passes on only the requests of a known [`User`]. A token in the address is also set as a cookie.
pub(crate) async fn require_user(
    State(state): State<Arc<AppState>>,
    Query(parameters): Query<LoginParameters>,
    mut request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let authenticator = &state.authenticator;
    let headers = request.headers();
    let link_user = parameters.token.as_ref().and_then(|token| authenticator.find_token_user(token));
    let cookie = link_user.as_ref().and(parameters.token).map(|token| create_session_cookie(&state, headers, token));
    let user = link_user
        .or_else(|| authenticator.find_proxied_user(headers))
        .or_else(|| get_tokens(&state, headers).iter().find_map(|token| authenticator.find_token_user(token)))
        .ok_or_else(|| authenticator.explain_login())?;
    request.extensions_mut().insert(User(user));
    Ok((cookie, next.run(request).await).into_response())
}

pub(crate) async fn log_in(
    State(state): State<Arc<AppState>>,
    Query(parameters): Query<LoginParameters>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, HttpError> {
    let logins = &state.authenticator.require_site()?.logins;
    let token = parameters.code.and_then(|code| logins.redeem_code(&code));
    let token =
        token.ok_or_else(|| HttpError::unauthorized("This link is used up. `jobmeter login` prints a new one."))?;
    Ok((create_session_cookie(&state, &headers, token), Redirect::to("/")))
}

pub(crate) async fn log_out(
    State(state): State<Arc<AppState>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, HttpError> {
    let logins = &state.authenticator.require_site()?.logins;
    // A request from another site carries no cookie, and must not clear it.
    let tokens = get_tokens(&state, &headers);
    if tokens.is_empty() {
        return Err(state.authenticator.explain_login());
    }
    tokens.iter().for_each(|token| logins.end_session(token));
    Ok((create_session_cookie(&state, &headers, String::new()), Redirect::to("/")))
}
