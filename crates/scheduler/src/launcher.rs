//! The interface for starting a program on a running job's nodes, without disturbing the job.

use std::io;
use std::process::Command;

use model::Text;
use serde::{Deserialize, Serialize};

/// A way to start a program on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    /// The node is this machine.
    Local,
    /// One connection for each node.
    Ssh,
    /// The scheduler's launcher, as one extra step for all nodes. It shifts the ids of the job's later steps, and its
    /// processes are killed when it ends.
    Step,
    /// The scheduler's launcher, as one task for each node. The program's output goes to the job's, so it must print
    /// nothing.
    Task,
}

/// Why a program is started, and by whom; this decides the order of the routes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchPurpose {
    /// The job's user watches it, and waits for the first output.
    WatchOwnJob,
    /// Another user watches it, who may not start anything in the job.
    WatchOtherJob,
    /// A process of the job starts a recorder whose output is not needed.
    RecordFromInside,
    /// Any other recording. Like [`LaunchPurpose::RecordFromInside`], it should add no step to the job.
    Record,
}

/// A program to start inside a job.
#[derive(Clone, Copy, Debug)]
pub struct LaunchRequest<'a> {
    /// As in [`model::Job::raw_id`].
    pub raw_id: &'a str,
    /// As in [`model::Job::gpu_count`].
    pub gpu_count: Option<u32>,
    /// Exactly one for [`Route::Task`].
    pub nodes: &'a [Text],
    /// The program and its arguments.
    pub command_line: &'a [String],
}

/// A scheduler's way to start a program on a running job's nodes. The defaults suit a scheduler without the feature.
pub trait Launcher: Sync {
    /// The scheduler's programs that start processes on other nodes. [`Launcher::build_command`] runs the first.
    fn get_program_names(&self) -> &'static [&'static str];

    /// The routes to another node, in the order in which to try them.
    fn select_routes(&self, purpose: LaunchPurpose) -> &'static [Route];

    /// The command for the scheduler's own route, which is either [`Route::Step`] or [`Route::Task`].
    fn build_command(&self, request: LaunchRequest) -> io::Result<Command>;

    /// Whether a recorder that arrives by ssh must find the job's cgroup, since the next route would create it.
    fn requires_cgroup_over_ssh(&self) -> bool {
        false
    }

    /// A variable for tagging processes, which the launcher forwards whatever its options. `None` if it forwards none.
    fn get_tag_variable(&self) -> Option<&'static str> {
        None
    }

    /// The variable with which the launcher tells each process its node's name.
    fn get_node_name_variable(&self) -> Option<&'static str> {
        None
    }

    /// Asks the scheduler for its name of the machine `host_name`. Returns `None` unless there is exactly one.
    fn query_node_name(&self, _host_name: &str) -> Option<Text> {
        None
    }
}
