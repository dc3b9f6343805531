//! Starts a program inside a PBS or Torque job, with pbsdsh.

use std::process::Command;
use std::{env, fs, io};

use model::hostlist::strip_domain;

use super::dialect::Dialect;
use crate::launcher::{LaunchPurpose, LaunchRequest, Launcher, Route};

const PBSDSH: &str = "pbsdsh";

pub(super) struct PbsLauncher(pub Dialect);

/// The index of the first line for `node` in the node file of the job that this process runs in.
fn find_node_index(node: &str) -> Option<usize> {
    let hosts = fs::read_to_string(env::var_os("PBS_NODEFILE")?).ok()?;
    hosts.lines().position(|host| strip_domain(host) == strip_domain(node))
}

impl Launcher for PbsLauncher {
    fn get_program_names(&self) -> &'static [&'static str] {
        &[PBSDSH, "pbs_tmrsh"]
    }

    /// pbsdsh works only inside the job, and returns no output.
    fn select_routes(&self, purpose: LaunchPurpose) -> &'static [Route] {
        if purpose == LaunchPurpose::RecordFromInside { &[Route::Task, Route::Ssh] } else { &[Route::Ssh] }
    }

    fn build_command(&self, request: LaunchRequest) -> io::Result<Command> {
        let node = &request.nodes[0];
        let mut pbsdsh = Command::new(PBSDSH);
        match self.0 {
            Dialect::Torque => pbsdsh.args(["-h", node]),
            Dialect::Pbs => {
                let index = find_node_index(node)
                    .ok_or_else(|| io::Error::other(format!("node {node} is not listed in $PBS_NODEFILE")))?;
                pbsdsh.args(["-n", &index.to_string(), "--"])
            }
        };
        pbsdsh.args(request.command_line);
        Ok(pbsdsh)
    }
}
