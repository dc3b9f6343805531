//! Time series, as the HTTP API returns them.

use std::collections::BTreeMap;

use model::hostlist::strip_domain;
use serde::Deserialize;

/// Values by Unix time in milliseconds.
pub(super) type Points = BTreeMap<i64, f64>;

/// One metric on one node or GPU.
#[derive(Deserialize)]
pub(super) struct Series {
    #[serde(rename = "metric")]
    labels: BTreeMap<String, String>,
    /// Pairs of Unix seconds and a number as text.
    values: Vec<(f64, String)>,
}

impl Series {
    /// An absent label is empty, as in PromQL.
    pub fn get_label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    pub fn get_host(&self) -> &str {
        strip_domain(match self.get_label("hostname") {
            "" => self.get_label("instance").split(':').next().unwrap_or(""),
            hostname => hostname,
        })
    }

    /// The finite values, by Unix time in milliseconds.
    pub fn parse_points(&self) -> impl Iterator<Item = (i64, f64)> {
        self.values.iter().filter_map(|(seconds, text)| {
            let value = text.parse().ok().filter(|value: &f64| value.is_finite())?;
            Some(((seconds * 1000.0).round() as i64, value))
        })
    }
}

/// The latest value at or before `time_ms`, since exporters are scraped at different times.
pub(super) fn find_latest_value(points: &Points, time_ms: i64) -> Option<f64> {
    points.range(..=time_ms).next_back().map(|(_, value)| *value)
}
