//! Blocking HTTP clients: for a site's server, and for job series in Prometheus or VictoriaMetrics.

#[cfg(test)]
mod mock_server;
mod prometheus;
mod site;
mod url;

pub use prometheus::{PrometheusClient, PrometheusError};
pub use site::{ClientError, SiteClient};
pub use url::{InvalidServerUrl, parse_server_url};
