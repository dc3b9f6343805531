//! Starts a program inside a Slurm job, with srun.

use std::io;
use std::process::Command;

use model::{Step, Text, hostlist};

use super::environment::create_command;
use crate::command::{SHORT_TIMEOUT, run_command};
use crate::launcher::{LaunchPurpose, LaunchRequest, Launcher, Route};

const SRUN: &str = "srun";

pub(super) struct SlurmLauncher;

impl Launcher for SlurmLauncher {
    fn get_program_names(&self) -> &'static [&'static str] {
        &[SRUN]
    }

    fn select_routes(&self, purpose: LaunchPurpose) -> &'static [Route] {
        match purpose {
            LaunchPurpose::WatchOwnJob => &[Route::Step, Route::Ssh],
            LaunchPurpose::WatchOtherJob => &[Route::Ssh],
            LaunchPurpose::RecordFromInside | LaunchPurpose::Record => &[Route::Ssh, Route::Step],
        }
    }

    fn build_command(&self, request: LaunchRequest) -> io::Result<Command> {
        let node_count = request.nodes.len();
        let mut srun = create_command(SRUN);
        srun.args([format!("--jobid={}", request.raw_id), format!("-N{node_count}"), format!("-n{node_count}")]);
        srun.args(["-w", &hostlist::compress(request.nodes), "-J", Step::PROBE_NAME]);
        srun.args(["--overlap", "--ntasks-per-node=1", "-c1", "--mem=0", "--cpu-bind=none", "--mpi=none"]);
        srun.args(["--export=NONE", "--immediate=5", "--quiet", "--chdir=/", "--kill-on-bad-exit=0", "--wait=0"]);
        // The step can read the job's GPUs only if it shares them.
        if request.gpu_count == Some(0) {
            srun.arg("--gres=none");
        }
        srun.args(request.command_line);
        Ok(srun)
    }

    /// Without `PrologFlags=Contain`, a job has no cgroup on a node before its first step there.
    fn requires_cgroup_over_ssh(&self) -> bool {
        true
    }

    /// srun forwards every `SLURM_` variable.
    fn get_tag_variable(&self) -> Option<&'static str> {
        Some("SLURM_JOBMETER_RUN")
    }

    fn get_node_name_variable(&self) -> Option<&'static str> {
        Some("SLURMD_NODENAME")
    }

    fn query_node_name(&self, host_name: &str) -> Option<Text> {
        let mut scontrol = create_command("scontrol");
        scontrol.args(["show", "aliases", host_name]);
        let output = run_command(&mut scontrol, SHORT_TIMEOUT).ok()?;
        match output.split_whitespace().collect::<Vec<_>>()[..] {
            [name] => Some(name.into()),
            _ => None,
        }
    }
}
