//! The interface for finding a job's cgroups and processes on a node.
//!
//! Every method is a pure function of names, paths and variables; the `collector` crate reads them from /proc and /sys.

use std::path::{Path, PathBuf};

use model::{Job, Text};

/// Returns the value of one of a process's environment variables, or the empty string if it is unset.
pub type GetVariable<'a> = &'a dyn Fn(&str) -> Text;

/// How a scheduler's daemon relates to the processes that it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessTracking {
    /// Each step has a daemon of its own, which is in the job's cgroup, has the job's id in its title, and exits with
    /// the step.
    StepDaemons,
    /// One daemon serves all jobs. It starts each task in a new session, with the job's id in the environment.
    Sessions,
}

/// How a cgroup relates to the job that is searched for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CgroupMatch {
    /// It is the job's.
    Job,
    /// It is another job's, so the job is not below it.
    OtherJob,
    /// It is some job's, but only the titles of its step daemons tell which.
    AnonymousJob {
        /// The name of the daemon's cgroup within each step's.
        daemon_cgroup: &'static str,
    },
    /// It is no job's, but the job may be below it.
    Unrelated,
}

/// A job's allocation on one node.
#[derive(Clone, Debug)]
pub struct NodeAllocation {
    /// The CPUs on that node.
    pub cpu_count: u32,
    /// The fields that are worth recording, because the scheduler discards them soon after the job's end.
    pub job: Option<Job>,
}

/// A scheduler's conventions for naming a job's cgroups and marking its processes. The defaults suit a scheduler
/// without the feature.
pub trait JobLocator: Sync {
    /// The process name of the daemon that is the parent of a job's first processes.
    fn get_daemon_name(&self) -> &'static str;

    /// How that daemon's children are attributed to jobs.
    fn get_process_tracking(&self) -> ProcessTracking;

    /// The raw id in the command line of a step daemon.
    fn parse_daemon_title<'a>(&self, _title: &'a str) -> Option<&'a str> {
        None
    }

    /// The raw id in a process's environment.
    fn parse_job_id(&self, get_variable: GetVariable) -> Option<Text>;

    /// What a process's environment states of the allocation of job `raw_id` on `node`.
    fn parse_allocation(&self, get_variable: GetVariable, raw_id: &str, node: &str) -> Option<NodeAllocation>;

    /// A directory that the scheduler removes from a node when job `raw_id` ends, from a process's environment.
    fn parse_job_directory(&self, _get_variable: GetVariable, _raw_id: &str) -> Option<PathBuf> {
        None
    }

    /// The variables that list a job's GPUs by their numbers on the node, in order of precedence.
    fn get_gpu_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Compares the cgroup `name` in the directory `parent` with job `raw_id`.
    fn match_cgroup(&self, parent: &Path, name: &str, raw_id: &str) -> CgroupMatch;

    /// The uid of the job's user, if the `path` of the job's cgroup contains it.
    fn parse_cgroup_uid(&self, _path: &Path) -> Option<u32> {
        None
    }

    /// The step id in the `name` of a cgroup below a job's.
    fn parse_step_cgroup<'a>(&self, _name: &'a str) -> Option<&'a str> {
        None
    }

    /// Whether the first process of the step is the job's script.
    fn is_script_step(&self, _step_id: &str) -> bool {
        false
    }

    /// Whether a process without a parent in the job is one that the scheduler runs only to keep the step alive.
    fn is_placeholder(&self, _step_id: &str, _process_name: &str) -> bool {
        false
    }
}
