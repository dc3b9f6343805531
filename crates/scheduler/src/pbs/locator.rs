//! The names that PBS and Torque give to a job's cgroups, daemon and variables.

use std::path::{Path, PathBuf};

use model::Text;

use crate::job_ref::is_raw_id;
use crate::locator::{CgroupMatch, GetVariable, JobLocator, NodeAllocation, ProcessTracking};

/// Accepts the conventions of both dialects, since an agent cannot tell their daemons apart.
pub(super) struct PbsLocator;

/// The `12` of `12.server`.
fn strip_server(id: &str) -> &str {
    id.split_once('.').map_or(id, |(raw_id, _)| raw_id)
}

impl JobLocator for PbsLocator {
    fn get_daemon_name(&self) -> &'static str {
        "pbs_mom"
    }

    fn get_process_tracking(&self) -> ProcessTracking {
        ProcessTracking::Sessions
    }

    fn parse_job_id(&self, get_variable: GetVariable) -> Option<Text> {
        Some(strip_server(&get_variable("PBS_JOBID"))).filter(|raw_id| is_raw_id(raw_id)).map(Text::from)
    }

    fn parse_allocation(&self, get_variable: GetVariable, _raw_id: &str, _node: &str) -> Option<NodeAllocation> {
        let cpu_count = ["NCPUS", "PBS_NUM_PPN"].into_iter().find_map(|name| get_variable(name).parse().ok())?;
        Some(NodeAllocation { cpu_count, job: None })
    }

    fn parse_job_directory(&self, get_variable: GetVariable, raw_id: &str) -> Option<PathBuf> {
        let path = get_variable("TMPDIR");
        path.contains(&format!("pbs.{raw_id}.")).then(|| path.as_str().into())
    }

    fn match_cgroup(&self, parent: &Path, name: &str, raw_id: &str) -> CgroupMatch {
        // systemd escapes the brackets of an array index.
        let id = name.trim_start_matches("pbspro-").replace(r"\x5b", "[").replace(r"\x5d", "]");
        let is_below_pbs = ["pbs", "torque"].iter().any(|keyword| parent.to_string_lossy().contains(keyword));
        // The cgroups hook renames a cgroup that it has failed to remove.
        let is_orphan = id.ends_with(".orphan");
        if is_below_pbs && !is_orphan && strip_server(&id) == raw_id {
            CgroupMatch::Job
        } else {
            CgroupMatch::Unrelated
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn job_id_must_be_a_raw_id() {
        let parse_job_id = |value: &str| PbsLocator.parse_job_id(&|_| value.into());
        assert_eq!(
            ["12[3].head", "12", "../x", ""].map(parse_job_id),
            [Some("12[3]".into()), Some("12".into()), None, None]
        );
    }

    #[test]
    fn job_directory_must_be_named_after_the_job() {
        let parse_directory = |path: &str| PbsLocator.parse_job_directory(&|_| path.into(), "12");
        assert_eq!(parse_directory("/var/tmp/pbs.12.head"), Some("/var/tmp/pbs.12.head".into()));
        assert_eq!(["/var/tmp/pbs.123.head", "/tmp"].map(parse_directory), [None, None]);
    }
}
