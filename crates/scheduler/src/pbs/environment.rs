//! The environment variables that describe a PBS or Torque job.

use std::env;

use model::{Job, State, hostlist};

use super::attributes::split_full_id;
use super::dialect::Dialect;
use crate::backend::EnclosingJob;
use crate::job_ref::parse_job_ref;

/// The job that this process runs in, if it is of `dialect`.
pub(super) fn get_enclosing_job(dialect: Dialect) -> Option<EnclosingJob> {
    let is_torque = env::var_os("PBS_VERSION").is_some_and(|version| version.to_string_lossy().contains("TORQUE"));
    if is_torque != (dialect == Dialect::Torque) {
        return None;
    }
    let full_id = env::var("PBS_JOBID").ok().filter(|id| parse_job_ref(id).is_some())?;
    let (id, server) = split_full_id(&full_id);
    let node_file = env::var_os("PBS_NODEFILE").and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
    let mut seen_hosts = foldhash::HashSet::default();
    let hosts: Vec<&str> = node_file.lines().filter(|&host| seen_hosts.insert(host)).collect();
    let mut job = Job {
        scheduler: Some(dialect.kind()),
        id: id.into(),
        raw_id: id.into(),
        cluster: server.into(),
        name: env::var("PBS_JOBNAME").unwrap_or_default().into(),
        partition: env::var("PBS_QUEUE").unwrap_or_default().into(),
        state: Some(State::Running),
        node_list: hostlist::compress(&hosts),
        node_count: Some(hosts.len() as u32).filter(|&count| count > 0),
        ..Job::default()
    };
    job.details_mut().full_id = full_id.into();
    // The environment lacks the resource request.
    Some(EnclosingJob { job, is_complete: false })
}
