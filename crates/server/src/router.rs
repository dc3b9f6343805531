//! The routes, and the layers that apply to all of them.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::routing::{get, post};
use axum::{Router, middleware};
use tower_http::normalize_path::NormalizePath;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::RequestBodyDeadlineLayer;

use crate::error::HttpError;
use crate::state::AppState;
use crate::{browser_auth, dashboard, signed_routes};

/// From a request's head to the end of its body, which includes the wait for a buffer.
const REQUEST_BODY_TIMEOUT: Duration = Duration::from_secs(30);
const SECURITY_HEADERS: [(HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

/// Everything here needs a user, so an unknown path or method is 401 without one.
fn create_dashboard_routes(state: &Arc<AppState>) -> Router<Arc<AppState>> {
    let mut router = Router::new().route("/", get(dashboard::serve_page)).route("/api", get(dashboard::serve_data));
    for path in ["/{tab}", "/{tab}/{*id}"] {
        router =
            router.route(path, get(dashboard::serve_page)).route(&format!("/api{path}"), get(dashboard::serve_data));
    }
    router
        .method_not_allowed_fallback(async || HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "only GET is served here"))
        .fallback(async || HttpError::new(StatusCode::NOT_FOUND, "there is no such page"))
        .layer(middleware::from_fn_with_state(state.clone(), browser_auth::require_user))
}

pub(crate) fn create_router(state: Arc<AppState>) -> Router {
    let mut router = create_dashboard_routes(&state)
        .route("/login", get(browser_auth::log_in))
        .route("/logout", post(browser_auth::log_out))
        .route(protocol::LOGIN_PATH, post(signed_routes::issue_login_code))
        .route(protocol::QUERY_PATH, post(signed_routes::answer_query))
        .route(protocol::SAMPLES_PATH, post(signed_routes::store_report));
    for path in protocol::PROTOCOL_1_PATHS {
        router = router.route(path, post(signed_routes::reject_protocol_1));
    }
    // Layers on the outer router are built once, not for each route.
    let mut router = Router::new()
        .fallback_service(NormalizePath::trim_trailing_slash(router.with_state(state)))
        .layer(RequestBodyDeadlineLayer::new(REQUEST_BODY_TIMEOUT));
    for (name, value) in SECURITY_HEADERS {
        router = router.layer(SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value)));
    }
    router
}
