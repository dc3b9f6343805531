//! Runs a command, and records it on this node and on the other nodes of the enclosing job.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant, SystemTime};

use collector::{Meter, Recorder, RunTag, SampleMode, SamplingSchedule, Scope, Subreaper};
use jiff::Timestamp;
use model::{EndReason, Frame, Job, NodeHeader, Recording, State, Text, hostlist, text};

use crate::error::SpawnError;
use crate::target::JobTarget;
use crate::tracer::RemoteTracer;

/// The programs other than the schedulers' own that start processes on other nodes.
const MPI_LAUNCHERS: [&str; 6] = ["mpirun", "mpiexec", "mpiexec.hydra", "orterun", "prterun", "aprun"];

/// A command that has exited.
#[derive(Debug)]
pub struct CommandRun {
    /// The command as a job, with the request of the enclosing job if there is one, and without usage.
    pub job: Job,
    /// The samples of each node.
    pub recording: Recording,
    /// How the command exited.
    pub status: ExitStatus,
    /// This machine is not among the nodes of an enclosing job.
    pub is_outside_allocation: bool,
    /// The command's descendants on this node that were still alive when it exited.
    pub remaining_process_count: u32,
}

fn is_launcher(program_name: &str) -> bool {
    let is_launcher_of = |&kind| scheduler::get_launcher(kind).get_program_names().contains(&program_name);
    MPI_LAUNCHERS.contains(&program_name) || scheduler::KINDS.iter().any(is_launcher_of)
}

/// Runs `command`, which must not be empty, until it exits. Call it before any thread starts: from then on this process
/// blocks signals, and reaps all of its children.
pub fn run_command(command: &[OsString], interval: Option<Duration>) -> Result<CommandRun, SpawnError> {
    let subreaper = Subreaper::install();
    let enclosing_job = scheduler::get_enclosing_job().map(|enclosing| enclosing.job);
    let allocated_nodes = enclosing_job.as_ref().map_or_default(|job| hostlist::expand(&job.node_list));
    let local_node = collector::find_local_node(&allocated_nodes).cloned().unwrap_or_else(collector::get_node_name);
    let is_outside_allocation = !allocated_nodes.contains(&local_node);

    let program = &command[0];
    let mut child_command = Command::new(program);
    child_command.args(&command[1..]);
    let mut header = NodeHeader { node: local_node.clone(), counts_from_start: true, ..NodeHeader::default() };
    let mut run_tag = None;
    let mut tracer = None;
    if let Some(target) = enclosing_job.as_ref().map(JobTarget::from_job) {
        let tag = run_tag.insert(RunTag {
            value: text!("{local_node}-{}", std::process::id()),
            scheduler: target.scheduler,
            raw_id: target.raw_id.clone(),
            started_at: SystemTime::now(),
        });
        child_command.envs(RunTag::list_variables().map(|name| (name, tag.value.as_str())));
        header.raw_id = target.raw_id.clone();
        tracer = Some(RemoteTracer::new(target, &local_node, tag.clone(), interval));
    }
    let mut meter = Meter::new(Scope::ProcessTree(run_tag));
    if let Some(tracer) = &mut tracer
        && Path::new(program).file_name().and_then(OsStr::to_str).is_some_and(is_launcher)
    {
        tracer.start_probes();
        tracer.wait_until_connected(&mut meter);
    }

    let mut recorder = Recorder::new(meter, SamplingSchedule::for_command(interval), header);
    let mut recording = Recording::default();
    recording.extend(recorder.poll(SampleMode::Forced));
    let start = Timestamp::now().as_second();
    let started_at = Instant::now();
    let child = subreaper.spawn(&mut child_command).map_err(|cause| SpawnError { program: program.clone(), cause })?;
    let status = loop {
        recording.extend(recorder.poll(SampleMode::Scheduled));
        if let Some(tracer) = &mut tracer {
            // A command that runs no launcher stays on this node, and needs no probes.
            if recorder.meter.list_process_names().any(is_launcher) {
                tracer.start_probes();
            }
            tracer.update(&mut recorder.meter);
        }
        if let Some(status) = child.wait(recorder.compute_poll_interval(), &mut recorder.meter) {
            break status;
        }
    };
    let elapsed = started_at.elapsed();
    recording.extend(recorder.poll(SampleMode::Forced));
    recording.push(Frame::End(EndReason::JobEnded));

    let nodes = match tracer.and_then(RemoteTracer::finish) {
        Some(remote_recording) => {
            recording.append(remote_recording);
            allocated_nodes.into_iter().chain(is_outside_allocation.then_some(local_node)).collect()
        }
        None => vec![local_node],
    };
    let job = build_job(enclosing_job.unwrap_or_default(), command, &nodes, start, elapsed, status);
    let remaining_process_count = recorder.meter.get_process_count();
    Ok(CommandRun { job, recording, status, is_outside_allocation, remaining_process_count })
}

fn build_job(
    enclosing_job: Job,
    command: &[OsString],
    nodes: &[Text],
    start: i64,
    elapsed: Duration,
    status: ExitStatus,
) -> Job {
    let mut job = Job {
        name: command.join(OsStr::new(" ")).to_string_lossy().into(),
        user: collector::get_current_user_name().into(),
        state: Some(if status.success() { State::Completed } else { State::Failed }),
        exit_code: status.code(),
        signal: status.signal(),
        start: Some(start),
        end: Some(Timestamp::now().as_second().max(start + elapsed.as_secs() as i64)),
        elapsed_seconds: Some(elapsed.as_secs_f64().round() as u32),
        node_list: hostlist::compress(nodes),
        node_count: Some(nodes.len() as u32),
        ..enclosing_job
    };
    job.details_mut().exact_elapsed_seconds = Some(elapsed.as_millis().max(1) as f64 / 1000.0);
    job
}
