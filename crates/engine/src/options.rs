//! The settings that all commands share.

use std::path::PathBuf;

use jiff::tz::TimeZone;
use model::SchedulerKind;
use scheduler::DateOrder;

/// Where an engine gets its data, and how it reads it.
#[derive(Clone, Debug)]
pub struct EngineOptions {
    /// Saved scheduler output to read in place of the scheduler and the store.
    pub input_paths: Vec<PathBuf>,
    /// The columns of saved output that has no header.
    pub sacct_format: Option<String>,
    /// The delimiter of saved output whose header doesn't show it.
    pub delimiter: Option<String>,
    /// How to read an ambiguous date in saved output.
    pub date_order: Option<DateOrder>,
    /// By default `jobmeter` in the user's data directory.
    pub store_directory: Option<PathBuf>,
    /// Use only the store.
    pub is_offline: bool,
    /// Overrides the configured site server; `none` disables it.
    pub server_url: Option<String>,
    /// Overrides the configured Prometheus; `none` disables it.
    pub prometheus_url: Option<String>,
    /// Overrides the detection of the scheduler.
    pub scheduler: Option<SchedulerKind>,
    /// The clusters to query in place of the local one. A server never takes these from a request.
    pub clusters: Vec<String>,
    /// The zone of days, and of input times that carry none.
    pub zone: TimeZone,
}

impl EngineOptions {
    /// Whether jobs come from saved output.
    pub fn has_input_paths(&self) -> bool {
        !self.input_paths.is_empty()
    }

    /// The URL of the site's server: the option's, or else the `configured` one.
    pub fn resolve_server_url<'a>(&'a self, configured: Option<&'a str>) -> Option<&'a str> {
        resolve_url(self.server_url.as_deref(), configured)
    }

    pub(crate) fn resolve_prometheus_url<'a>(&'a self, configured: Option<&'a str>) -> Option<&'a str> {
        resolve_url(self.prometheus_url.as_deref(), configured)
    }
}

fn resolve_url<'a>(option: Option<&'a str>, configured: Option<&'a str>) -> Option<&'a str> {
    option.or(configured).filter(|url| !matches!(*url, "" | "none"))
}
