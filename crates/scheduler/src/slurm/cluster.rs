//! The state that all queries of one client share: the selected clusters, and the local one's configuration.

use std::sync::OnceLock;

use model::{Job, hostlist};

use super::accounting::Version;
use super::config::Config;
use super::sacct::Sacct;

const FIRST_WITH_SUBMIT_LINE: Version = (21, 8, 0);
/// The controller purges jobs periodically, so it may keep one this much longer than `MinJobAge`.
const PURGE_DELAY_SECONDS: i64 = 120;

pub(super) fn get_current_time() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub(super) struct ClusterContext {
    /// Empty for the local cluster.
    pub selected_clusters: Vec<String>,
    config: OnceLock<Option<Config>>,
}

impl ClusterContext {
    pub fn new(selected_clusters: &[String]) -> Self {
        Self { selected_clusters: selected_clusters.to_vec(), config: OnceLock::new() }
    }

    /// Loaded on first use. `None` if the controller is unreachable.
    pub fn get_config(&self) -> Option<&Config> {
        self.config.get_or_init(Config::load).as_ref()
    }

    pub fn get_sacct(&self) -> Sacct<'_> {
        let has_submit_line =
            self.get_config().is_some_and(|config| config.accounting.version >= FIRST_WITH_SUBMIT_LINE);
        Sacct { clusters: &self.selected_clusters, has_submit_line }
    }

    pub fn includes_local_cluster(&self) -> bool {
        let is_selected =
            |config: &Config| self.selected_clusters.iter().any(|name| *name == config.cluster || name == "all");
        self.selected_clusters.is_empty() || self.get_config().is_some_and(is_selected)
    }

    /// Whether the controller may still have a record of `job`.
    pub fn is_recent(&self, job: &Job) -> bool {
        let retention_seconds =
            self.get_config().map_or(0, |config| i64::from(config.min_job_age_seconds) + PURGE_DELAY_SECONDS);
        job.end.is_none_or(|end| end + retention_seconds > get_current_time())
    }

    /// Sets each local job's threads per core to that of its first node.
    pub fn set_threads_per_core(&self, jobs: &mut [Job]) {
        let Some(config) = self.get_config() else { return };
        let threads_by_node = config.list_multithreaded_nodes();
        for job in jobs.iter_mut().filter(|job| job.cluster == config.cluster) {
            job.threads_per_core = if threads_by_node.is_empty() {
                None
            } else {
                hostlist::expand(&job.node_list).first().and_then(|node| threads_by_node.get(node).copied())
            };
        }
    }
}
