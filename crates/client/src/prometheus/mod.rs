//! A job's time series from Prometheus or VictoriaMetrics, under the metric names of Jobstats or CEEMS.

mod api;
mod exporters;
mod reader;
mod samples;
mod series;

pub use api::PrometheusError;
pub use reader::PrometheusClient;
