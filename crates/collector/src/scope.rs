//! What a meter measures, and whether a process outside any job's cgroup belongs to it.

use std::time::{Duration, SystemTime};

use model::{SchedulerKind, Text};
use scheduler::locator::{JobLocator, ProcessTracking};
use serde::{Deserialize, Serialize};

use crate::procfs::{self, ProcessEnvironment, ProcessStat};
use crate::system;

/// Open MPI forwards every `OMPI_` variable, whatever its options.
const OPEN_MPI_TAG_VARIABLE: &str = "OMPI_JOBMETER_RUN";
/// Allows for the clock difference between nodes, and for the resolution of process start times.
const START_TIME_TOLERANCE: Duration = Duration::from_millis(500);

/// Identifies a job on one node.
#[derive(Clone, Debug)]
pub struct JobKey {
    /// The scheduler that runs the job.
    pub scheduler: SchedulerKind,
    /// As in [`model::Job::raw_id`].
    pub raw_id: Text,
    /// The scheduler's name for this node.
    pub node: Text,
    /// The session of the job's script, on its first node.
    pub session_id: Option<u32>,
    /// Without a cgroup, only processes with this real uid belong to the job: root can read every user's variables,
    /// and any user can set one that names another's job. For the job's user, see [`crate::NodeJob::get_owner_uid`].
    pub process_uid: Option<u32>,
}

impl JobKey {
    pub(crate) fn get_locator(&self) -> &'static dyn JobLocator {
        scheduler::get_locator(self.scheduler)
    }

    fn contains_process(&self, pid: u32, stat: &ProcessStat) -> bool {
        if self.process_uid.is_some() && procfs::read_real_uid(pid) != self.process_uid {
            return false;
        }
        let locator = self.get_locator();
        let is_in_script_session =
            locator.get_process_tracking() == ProcessTracking::Sessions && self.session_id == Some(stat.session_id);
        is_in_script_session || has_job_id(ProcessEnvironment::read(pid), locator, &self.raw_id)
    }
}

/// Identifies the processes that one `jobmeter run` has started through a launcher, on any node of its job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunTag {
    /// The value of each of [`RunTag::list_variables`] in those processes.
    pub value: Text,
    /// The scheduler of the enclosing job.
    pub scheduler: SchedulerKind,
    /// The enclosing job's [`model::Job::raw_id`].
    pub raw_id: Text,
    /// When the command started.
    pub started_at: SystemTime,
}

impl RunTag {
    /// The environment variables that carry a tag, each with a prefix that some launcher always forwards.
    pub fn list_variables() -> impl Iterator<Item = &'static str> {
        let launchers = scheduler::KINDS.iter().map(|&kind| scheduler::get_launcher(kind));
        launchers.filter_map(|launcher| launcher.get_tag_variable()).chain([OPEN_MPI_TAG_VARIABLE])
    }

    fn contains_process(&self, pid: u32, stat: &ProcessStat) -> bool {
        let environment = ProcessEnvironment::read(pid);
        if let Some(value) = Self::list_variables().find_map(|name| environment.get(name)) {
            return value == self.value;
        }
        // A launcher that forwards no variable starts each task in a new session of the job.
        scheduler::get_launcher(self.scheduler).get_tag_variable().is_none()
            && self.is_new_session_leader(pid, stat)
            && has_job_id(environment, scheduler::get_locator(self.scheduler), &self.raw_id)
    }

    fn is_new_session_leader(&self, pid: u32, stat: &ProcessStat) -> bool {
        stat.session_id == pid
            && system::get_own_session_id() != Some(pid)
            && SystemTime::now() - Duration::from_millis(stat.get_age_ms()) + START_TIME_TOLERANCE >= self.started_at
    }
}

fn has_job_id(environment: ProcessEnvironment, locator: &dyn JobLocator, raw_id: &str) -> bool {
    locator.parse_job_id(&environment.into_lookup()).is_some_and(|id| id == raw_id)
}

/// The set of processes that a meter measures.
#[derive(Clone, Debug)]
pub enum Scope {
    /// A job's processes on this node.
    Job(JobKey),
    /// This process's descendants, and the processes with the tag.
    ProcessTree(Option<RunTag>),
}

impl Scope {
    pub(crate) fn as_job(&self) -> Option<&JobKey> {
        match self {
            Self::Job(job) => Some(job),
            Self::ProcessTree(_) => None,
        }
    }

    /// Tests the process itself; the descendants of a member are members too.
    pub(crate) fn contains_process(&self, pid: u32, stat: &ProcessStat) -> bool {
        match self {
            Self::Job(job) => job.contains_process(pid, stat),
            Self::ProcessTree(tag) => {
                stat.parent_pid == std::process::id() || tag.as_ref().is_some_and(|tag| tag.contains_process(pid, stat))
            }
        }
    }
}
