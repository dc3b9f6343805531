//! The cluster's configuration, from `scontrol show config` and sinfo.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use model::{CgroupVersion, Text, hostlist};
use serde::{Deserialize, Serialize};

use super::accounting::{AccountingSettings, Gatherer};
use super::config_cache;
use super::environment::create_command;
use crate::command::{RunningCommand, SHORT_TIMEOUT, run_command};
use crate::error::{Error, Result};

/// Slurm's default for `JobAcctGatherFrequency`.
const DEFAULT_SAMPLE_INTERVAL_SECONDS: u32 = 30;
/// Slurm's default for `MinJobAge`.
const DEFAULT_MIN_JOB_AGE_SECONDS: u32 = 300;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Config {
    pub cluster: String,
    pub accounting: AccountingSettings,
    pub has_database: bool,
    /// The controller's `PrivateData` includes jobs.
    pub has_private_jobs: bool,
    /// How long the controller keeps a job that has ended.
    pub min_job_age_seconds: u32,
    pub tracks_with_cgroups: bool,
    node_groups: Vec<NodeGroup>,
}

/// Nodes with the same hardware.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct NodeGroup {
    node_list: String,
    threads_per_core: u32,
    has_gpus: bool,
}

/// Parses the `Key = value` lines of `scontrol show config` and `sacctmgr show config`.
pub(super) fn parse_settings(text: &str) -> BTreeMap<&str, &str> {
    text.lines().filter_map(|line| line.split_once('=')).map(|(key, value)| (key.trim(), value.trim())).collect()
}

fn parse_leading_count(text: &str) -> Option<u32> {
    text.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

impl NodeGroup {
    /// Parses a line of `sinfo -o "%Z %G %N"`.
    fn parse(line: &str) -> Option<Self> {
        let [threads, gres, node_list] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let threads_per_core = parse_leading_count(threads)?;
        Some(Self { node_list: node_list.into(), threads_per_core, has_gpus: gres.contains("gpu") })
    }
}

impl Config {
    /// Returns `None` if `config_text` has no version.
    fn parse(config_text: &str, sinfo_text: &str) -> Option<Self> {
        let settings = parse_settings(config_text);
        let get_lowercase = |key: &str| settings.get(key).map_or(String::new(), |value| value.to_ascii_lowercase());
        let mut version = settings.get("SLURM_VERSION")?.split('.').map(|part| parse_leading_count(part).unwrap_or(0));
        let gather_parameters = get_lowercase("JobAcctGatherParams");
        let gather_frequency = get_lowercase("JobAcctGatherFrequency");
        let mut intervals = gather_frequency.split(',').map(|part| part.strip_prefix("task=").unwrap_or(part));
        Some(Self {
            cluster: settings.get("ClusterName").copied().unwrap_or("").into(),
            accounting: AccountingSettings {
                version: (version.next()?, version.next()?, version.next().unwrap_or(0)),
                gatherer: match get_lowercase("JobAcctGatherType").rsplit('/').next() {
                    Some("cgroup") => Gatherer::Cgroup,
                    Some("linux") => Gatherer::Linux,
                    _ => Gatherer::None,
                },
                interval_seconds: intervals.find_map(parse_leading_count).unwrap_or(DEFAULT_SAMPLE_INTERVAL_SECONDS),
                cgroup_version: get_lowercase("CgroupPlugin")
                    .strip_prefix("cgroup/")
                    .and_then(CgroupVersion::from_name),
                counts_shared_once: gather_parameters.contains("usepss") || gather_parameters.contains("noshare"),
                no_file_cache: gather_parameters.contains("no_file_cache"),
            },
            has_database: get_lowercase("AccountingStorageType").contains("slurmdbd"),
            has_private_jobs: get_lowercase("PrivateData").contains("jobs"),
            min_job_age_seconds: parse_leading_count(&get_lowercase("MinJobAge"))
                .unwrap_or(DEFAULT_MIN_JOB_AGE_SECONDS),
            tracks_with_cgroups: get_lowercase("ProctrackType").contains("cgroup"),
            node_groups: sinfo_text.lines().filter_map(NodeGroup::parse).collect(),
        })
    }

    /// Queries the controller, and updates the cache.
    pub fn fetch() -> Result<Self> {
        let sinfo = RunningCommand::spawn(create_command("sinfo").args(["-h", "-e", "-o", "%Z %G %N"]), SHORT_TIMEOUT);
        let config_text = run_command(create_command("scontrol").args(["show", "config"]), SHORT_TIMEOUT)?;
        let config = Self::parse(&config_text, &sinfo.and_then(RunningCommand::read_stdout).unwrap_or_default());
        let config = config.ok_or_else(|| Error::from_stderr("scontrol", "its configuration has no SLURM_VERSION"))?;
        // An unwritable cache only makes later commands slower.
        let _ = config_cache::write_config(&config);
        Ok(config)
    }

    /// From the cache if possible. Returns `None` if the controller is unreachable.
    pub fn load() -> Option<Self> {
        config_cache::read_config().or_else(|| Self::fetch().ok())
    }

    pub fn list_nodes_without_gpus(&self) -> HashSet<Text> {
        let groups = self.node_groups.iter().filter(|group| !group.has_gpus);
        groups.flat_map(|group| hostlist::expand(&group.node_list)).collect()
    }

    /// The threads per core of each node that has more than one.
    pub fn list_multithreaded_nodes(&self) -> HashMap<Text, u32> {
        let mut threads_by_node = HashMap::default();
        for group in self.node_groups.iter().filter(|group| group.threads_per_core > 1) {
            let nodes = hostlist::expand(&group.node_list);
            threads_by_node.extend(nodes.into_iter().map(|node| (node, group.threads_per_core)));
        }
        threads_by_node
    }
}
