//! The names that Slurm gives to a job's cgroups, daemons and variables.

use std::path::Path;

use model::hostlist::{self, strip_domain};
use model::{Job, Text};

use super::environment::parse_job_environment;
use crate::locator::{CgroupMatch, GetVariable, JobLocator, NodeAllocation, ProcessTracking};

const SLUID_LENGTH: usize = 14;

pub(super) struct SlurmLocator;

/// From 26.05 on, a job's cgroup is named by its SLUID, such as `s8FXKTA79XAR00`, and not by its id.
fn is_sluid(name: &str) -> bool {
    let is_base32 = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    name.len() == SLUID_LENGTH && name.strip_prefix('s').is_some_and(is_base32)
}

impl JobLocator for SlurmLocator {
    fn get_daemon_name(&self) -> &'static str {
        "slurmstepd"
    }

    fn get_process_tracking(&self) -> ProcessTracking {
        ProcessTracking::StepDaemons
    }

    /// A title has the form `slurmstepd: [12.batch]`.
    fn parse_daemon_title<'a>(&self, title: &'a str) -> Option<&'a str> {
        let (raw_id, _) = title.split_once('[')?.1.split_once('.')?;
        raw_id.parse::<u32>().is_ok().then_some(raw_id)
    }

    fn parse_job_id(&self, get_variable: GetVariable) -> Option<Text> {
        Some(get_variable("SLURM_JOB_ID")).filter(|raw_id| !raw_id.is_empty())
    }

    fn parse_allocation(&self, get_variable: GetVariable, raw_id: &str, node: &str) -> Option<NodeAllocation> {
        let job = parse_job_environment(get_variable).filter(|job| job.raw_id == raw_id)?;
        let index =
            hostlist::expand(&job.node_list).iter().position(|host| strip_domain(host) == strip_domain(node))?;
        let node_cpu_count = (*job.cpu_layout.as_ref()?.decode_counts().get(index)?)?;
        // A user can set any variable, so only what accounting lacks is taken from them.
        let Job { raw_id, cpu_count, node_list, cpu_layout, memory_form, .. } = job;
        let job = Job { raw_id, cpu_count, node_list, cpu_layout, memory_form, ..Job::default() };
        Some(NodeAllocation { cpu_count: node_cpu_count, job: Some(job) })
    }

    fn get_gpu_variables(&self) -> &'static [&'static str] {
        &["SLURM_JOB_GPUS", "SLURM_STEP_GPUS"]
    }

    fn match_cgroup(&self, _parent: &Path, name: &str, raw_id: &str) -> CgroupMatch {
        match name.strip_prefix("job_") {
            Some(id) if id == raw_id => CgroupMatch::Job,
            Some(_) => CgroupMatch::OtherJob,
            None if is_sluid(name) => CgroupMatch::AnonymousJob { daemon_cgroup: "slurm" },
            None => CgroupMatch::Unrelated,
        }
    }

    /// Only cgroup v1 has a level for the user: `slurm/uid_7/job_12`.
    fn parse_cgroup_uid(&self, path: &Path) -> Option<u32> {
        path.parent()?.file_name()?.to_str()?.strip_prefix("uid_")?.parse().ok()
    }

    fn parse_step_cgroup<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix("step_")
    }

    fn is_script_step(&self, step_id: &str) -> bool {
        step_id == "batch"
    }

    fn is_placeholder(&self, step_id: &str, process_name: &str) -> bool {
        step_id == "extern" && process_name == "sleep"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_step_title_has_a_job_id() {
        let parse_title = |title| SlurmLocator.parse_daemon_title(title);
        assert_eq!(["slurmstepd: [12.batch]", "slurmstepd: [7.0 stepmgr]"].map(parse_title), [Some("12"), Some("7")]);
        assert_eq!(["/usr/sbin/slurmstepd infinity", "slurmstepd: [../x.0]"].map(parse_title), [None, None]);
    }

    #[test]
    fn only_a_v1_cgroup_path_has_a_uid() {
        let paths = ["freezer/slurm/uid_7/job_12", "system.slice/slurmstepd.scope/job_12"];
        assert_eq!(paths.map(|path| SlurmLocator.parse_cgroup_uid(Path::new(path))), [Some(7), None]);
    }

    #[test]
    fn allocation_is_that_of_the_given_job_and_node() {
        let get_variable = |name: &str| match name {
            "SLURM_JOB_ID" => "12".into(),
            "SLURM_JOB_NODELIST" => "n[1-3]".into(),
            "SLURM_JOB_CPUS_PER_NODE" => "4(x2),2".into(),
            "SLURM_JOB_USER" => "alice".into(),
            _ => Text::default(),
        };
        let allocation = SlurmLocator.parse_allocation(&get_variable, "12", "n3.example").unwrap();
        let job = allocation.job.unwrap();
        assert_eq!((allocation.cpu_count, job.cpu_count, job.user.as_str()), (2, Some(10), ""));
        assert!(SlurmLocator.parse_allocation(&get_variable, "13", "n3").is_none());
        assert!(SlurmLocator.parse_allocation(&get_variable, "12", "n4").is_none());
    }
}
