//! Slurm's environment variables: those that describe a job, and those that would change a command's output.

use std::env;
use std::process::Command;

use model::{CpuLayout, CpuSource, Job, MIB, MemoryForm, State, Text, text};

use super::fields;
use super::kind::SLURM;
use crate::backend::EnclosingJob;
use crate::values;

const VARIABLE_PREFIXES: [&str; 8] =
    ["SLURM_", "SACCT_", "SQUEUE_", "SINFO_", "SSTAT_", "SCONTROL_", "SRUN_", "SACCTMGR_"];

/// A Slurm command that ignores the user's settings, other than those that locate the cluster and authenticate.
pub(super) fn create_command(program: &str) -> Command {
    let mut command = Command::new(program);
    for (variable, _) in env::vars_os() {
        let name = variable.to_string_lossy();
        let is_connection_setting =
            name.starts_with("SLURM_CONF") || name == "SLURM_JWT" || name == "SLURM_SACK_SOCKET";
        if !is_connection_setting && VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            command.env_remove(&variable);
        }
    }
    command.env("SLURM_TIME_FORMAT", "%s").env("SLURM_BITSTR_LEN", "0");
    command
}

/// The job that this process runs in.
pub(super) fn get_enclosing_job() -> Option<EnclosingJob> {
    let job = parse_job_environment(&|name| env::var(name).unwrap_or_default().into())?;
    // The environment of a heterogeneous job lists the nodes of one component only.
    let has_other_components = env::var("SLURM_HET_SIZE").is_ok_and(|size| size != "1");
    let is_complete = !has_other_components && !job.node_list.is_empty();
    Some(EnclosingJob { job, is_complete })
}

/// The job that a process's environment describes. `get_variable` returns the empty string for an unset variable.
pub(super) fn parse_job_environment(get_variable: &dyn Fn(&str) -> Text) -> Option<Job> {
    let raw_id = Some(get_variable("SLURM_JOB_ID")).filter(|id| values::parse_integer(id).is_some())?;
    let array_id = get_variable("SLURM_ARRAY_JOB_ID");
    let array_index = get_variable("SLURM_ARRAY_TASK_ID");
    let (node_list, node_count) = fields::parse_node_list(&get_variable("SLURM_JOB_NODELIST")).ok()?;
    let mut job = Job {
        scheduler: Some(SLURM),
        id: if array_index.is_empty() { raw_id.clone() } else { text!("{array_id}_{array_index}") },
        raw_id,
        cluster: get_variable("SLURM_CLUSTER_NAME"),
        name: get_variable("SLURM_JOB_NAME"),
        user: get_variable("SLURM_JOB_USER"),
        account: get_variable("SLURM_JOB_ACCOUNT"),
        partition: get_variable("SLURM_JOB_PARTITION"),
        state: Some(State::Running),
        start: get_variable("SLURM_JOB_START_TIME").parse().ok(),
        node_list,
        node_count,
        ..Job::default()
    };
    let layout = CpuLayout { encoded_counts: get_variable("SLURM_JOB_CPUS_PER_NODE"), source: CpuSource::Recorded };
    if let Some(cpu_counts) = layout.decode_counts().into_iter().collect::<Option<Vec<u32>>>()
        && Some(cpu_counts.len() as u32) == node_count
    {
        job.cpu_count = Some(cpu_counts.iter().sum());
        job.cpu_layout = Some(layout);
    }
    for (name, form) in [("SLURM_MEM_PER_NODE", MemoryForm::PerNode), ("SLURM_MEM_PER_CPU", MemoryForm::PerCpu)] {
        if let Some(bytes) = values::parse_size(&get_variable(name), MIB) {
            fields::set_requested_memory(&mut job, bytes, Some(form));
        }
    }
    Some(job)
}
