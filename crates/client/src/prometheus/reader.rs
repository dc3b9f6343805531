//! The client that returns a job's series as a recording.

use config::Config;
use model::{Job, NodeHeader, Recording, Span, hostlist};

use super::api::{Api, PrometheusError};
use super::exporters::JobQuery;

/// Reads jobs' series from one Prometheus or VictoriaMetrics.
pub struct PrometheusClient {
    api: Api,
}

impl PrometheusClient {
    /// Does not connect yet. The token of `config` is sent only if `url` is the configured one, and then over plain
    /// HTTP only to loopback or if `allow_unencrypted` is set.
    pub fn new(config: &Config, url: &str) -> Result<Self, PrometheusError> {
        Ok(Self { api: Api::new(config, url)? })
    }

    /// Returns an empty recording if the monitor has no series of `job`. `now` is the end of a running job's range.
    /// `find_cgroup_id` is called only if the job's id finds nothing, and returns the id that its cgroup has instead.
    pub fn fetch_recording(
        &self,
        job: &Job,
        now: i64,
        find_cgroup_id: impl FnOnce() -> Option<String>,
    ) -> Result<Recording, PrometheusError> {
        let node_names = hostlist::expand(&job.node_list);
        let mut recording = Recording::default();
        if let Some(start) = job.start
            && let span = (Span { start, end: job.end.unwrap_or(now) })
            && let Some(query) = JobQuery::new(&self.api, job, span, node_names.len())
            && let Some(series) = query.fetch_series(find_cgroup_id)?
        {
            for node in &node_names {
                let host = match series.find_single_host() {
                    // The only series is that of the only node, even if its label is an IP address.
                    Some(host) if node_names.len() == 1 => host,
                    _ => hostlist::strip_domain(node),
                };
                let header = NodeHeader {
                    raw_id: job.effective_raw_id().clone(),
                    node: node.clone(),
                    counts_from_start: true,
                    ..NodeHeader::default()
                };
                recording.nodes.extend(series.build_recording(header, host, start * 1000));
            }
        }
        Ok(recording)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::mpsc::{Receiver, channel};

    use axum::Router;
    use axum::http::HeaderMap;
    use config::PrometheusConfig;
    use model::{MIB, Metric};
    use serde_json::json;

    use super::*;
    use crate::mock_server::{SECRET, create_secret_file, start_mock_server};

    struct ReceivedQuery {
        token: Option<String>,
        form: String,
    }

    /// Each of `metrics` is a name, and its values at 130 s and 160 s on the node `n1`.
    fn start_mock_prometheus(metrics: &'static [(&str, [f64; 2])]) -> (String, Receiver<ReceivedQuery>) {
        let (sender, queries) = channel();
        let handle_query = async move |headers: HeaderMap, form: String| {
            let matching = metrics.iter().filter(|(name, _)| form.contains(name));
            let series = matching.map(|(_, [first, second])| {
                json!({"metric": {"hostname": "n1"}, "values": [[130, first.to_string()], [160, second.to_string()]]})
            });
            let body = json!({"data": {"result": series.collect::<Vec<_>>()}}).to_string();
            sender.send(ReceivedQuery { token: protocol::get_bearer_token(&headers).map(Into::into), form }).unwrap();
            body
        };
        (start_mock_server(Router::new().fallback(handle_query)), queries)
    }

    fn create_job(id: &str) -> Job {
        Job { id: id.into(), node_list: "n1".into(), start: Some(100), end: Some(170), ..Job::default() }
    }

    fn create_config(url: &str, token_path: &Path) -> Config {
        let prometheus = PrometheusConfig { url: Some(url.into()), token_file: Some(token_path.into()) };
        Config { prometheus, ..Config::default() }
    }

    #[test]
    fn token_requires_tls_loopback_or_allow_unencrypted() {
        let token_file = create_secret_file();
        let plain_url = "http://monitor.invalid:9090";
        let config = create_config(plain_url, token_file.path());
        assert!(matches!(PrometheusClient::new(&config, plain_url), Err(PrometheusError::UnencryptedToken(_))));
        assert!(PrometheusClient::new(&Config { allow_unencrypted: true, ..config }, plain_url).is_ok());
        assert!(PrometheusClient::new(&Config::default(), plain_url).is_ok());
        for url in ["https://monitor.invalid:9090", "http://localhost:9090", "http://[::1]:9090"] {
            assert!(PrometheusClient::new(&create_config(url, token_file.path()), url).is_ok(), "{url}");
        }
    }

    #[test]
    fn token_is_sent_only_to_the_configured_url() {
        let token_file = create_secret_file();
        let (url, queries) = start_mock_prometheus(&[]);
        for (configured_url, expected_token) in [(url.as_str(), Some(SECRET)), ("https://monitor.invalid", None)] {
            let client = PrometheusClient::new(&create_config(configured_url, token_file.path()), &url).unwrap();
            client.fetch_recording(&create_job("12"), 200, || None).unwrap();
            assert_eq!(queries.try_iter().last().unwrap().token.as_deref(), expected_token);
        }
    }

    #[test]
    fn id_with_query_syntax_is_not_sent() {
        let (url, queries) = start_mock_prometheus(&[]);
        let client = PrometheusClient::new(&Config::default(), &url).unwrap();
        assert_eq!(client.fetch_recording(&create_job("12'}"), 200, || None).unwrap(), Recording::default());
        assert_eq!(queries.try_iter().count(), 0);
        for (cgroup_id, is_expected) in [("sABC", true), ("sABC'}", false)] {
            client.fetch_recording(&create_job("12"), 200, || Some(cgroup_id.into())).unwrap();
            let forms: String = queries.try_iter().map(|query| query.form).collect();
            assert_eq!(forms.contains("sABC"), is_expected);
        }
    }

    #[test]
    fn metrics_that_the_monitor_lacks_are_unknown() {
        let (url, _queries) = start_mock_prometheus(&[
            ("cgroup_cpu_total_seconds", [1.5, 4.0]),
            ("cgroup_memory_rss_bytes", [700.0, 300.0]),
            ("nvidia_gpu_memory_used_bytes", [0.0, 2.0 * MIB as f64]),
        ]);
        let client = PrometheusClient::new(&Config::default(), &url).unwrap();
        let recording = client.fetch_recording(&create_job("12"), 200, || None).unwrap();
        let [_, _, last_sample] = &recording.nodes[0].samples[..] else { panic!("{recording:?}") };
        let expected_values = [
            (Metric::CpuTime, 4000),
            (Metric::Memory, 300),
            (Metric::MemoryPeak, 300),
            (Metric::MemoryUpperBound, 700),
        ];
        assert_eq!(last_sample.values, expected_values.into_iter().collect());
        assert_eq!(*last_sample.gpus, [[(Metric::GpuMemory, 2 * MIB)].into_iter().collect()]);
    }
}
