//! The HTTP endpoint that Prometheus scrapes.

use std::sync::mpsc::Sender;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use config::{Config, MetricsConfig};
use protocol::{Fingerprint, Listener, ServerTls};
use tokio::sync::oneshot;

use crate::error::AgentError;

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Starts the endpoint's thread. For each scrape it sends `scrapes` a channel, on which it awaits the response body.
pub(crate) fn spawn_endpoint(
    config: &Config,
    settings: &MetricsConfig,
    scrapes: Sender<oneshot::Sender<String>>,
) -> Result<(), AgentError> {
    let expected_token = Fingerprint::new(protocol::read_secret(&settings.token_file)?);
    let tls = match (&settings.certificate, &settings.private_key) {
        (Some(certificate), Some(private_key)) => Some(ServerTls::load(certificate, private_key)?),
        _ => None,
    };
    let listener = Listener::bind(settings.listen, tls, config)?;
    let handle_scrape = async move |headers: HeaderMap| {
        if protocol::get_bearer_token(&headers).map(Fingerprint::new) != Some(expected_token) {
            return Err((StatusCode::UNAUTHORIZED, "expected the bearer token of agent.metrics.token_file\n"));
        }
        let (body_sender, body_receiver) = oneshot::channel();
        // A failure drops `body_sender`, which the receiver reports.
        let _ = scrapes.send(body_sender);
        match body_receiver.await {
            Ok(body) => Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], body)),
            Err(_) => Err((StatusCode::INTERNAL_SERVER_ERROR, "the measuring thread has stopped\n")),
        }
    };
    std::thread::spawn(move || {
        if let Err(error) = listener.serve(Router::new().route("/metrics", get(handle_scrape))) {
            tracing::error!("the metrics endpoint has stopped: {error}");
        }
    });
    Ok(())
}
