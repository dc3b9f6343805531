//! Breaks the latest poll down by step and by process.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use model::{ProcessUsage, StepUsage};

use crate::context::PollContext;
use crate::gpu::GpuCollector;
use crate::process_table::Process;
use crate::procfs;
use crate::shared_pages::get_attributed_bytes;

const MAX_LISTED_PROCESSES: usize = 500;

/// What [`ProcessUsage::command`] contains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandDetail {
    /// Only the process name, since arguments may contain secrets.
    Name,
    /// The command line.
    Arguments,
}

fn compute_cpus_used(process: &Process, poll_interval: Option<Duration>) -> Option<f64> {
    let cpus_used = process.cpu_delta_ms as f64 / 1000.0 / poll_interval?.as_secs_f64();
    Some(cpus_used.min(process.stat.thread_count.into()))
}

/// In order of id.
pub(crate) fn list_steps(context: &PollContext) -> Vec<StepUsage> {
    let mut steps = BTreeMap::new();
    for process in context.table.iter_measured().filter(|process| !process.step_id.is_empty()) {
        let step = steps
            .entry(&process.step_id)
            .or_insert_with(|| StepUsage { id: process.step_id.clone(), ..StepUsage::default() });
        if let Some(cpus_used) = compute_cpus_used(process, context.poll_interval) {
            *step.cpus_used.get_or_insert(0.0) += cpus_used;
        }
        *step.memory_bytes.get_or_insert(0) += get_attributed_bytes(process);
    }
    steps.into_values().collect()
}

/// In descending order of CPU usage, and then of memory.
pub(crate) fn list_processes(
    context: &mut PollContext,
    gpus: &GpuCollector,
    detail: CommandDetail,
) -> Vec<ProcessUsage> {
    let mut processes: Vec<&Process> = context.table.iter_measured().collect();
    processes.sort_by_key(|process| Reverse((process.cpu_delta_ms, process.memory.unreclaimable_bytes())));
    let usages = processes.into_iter().take(MAX_LISTED_PROCESSES).map(|process| {
        let command_line = match detail {
            CommandDetail::Name => None,
            CommandDetail::Arguments => procfs::read_command_line(process.pid, &mut context.buffer),
        };
        ProcessUsage {
            pid: process.pid,
            parent_pid: process.stat.parent_pid,
            command: command_line.unwrap_or_else(|| process.stat.name.to_string()),
            step_id: process.step_id.clone(),
            cpus_used: compute_cpus_used(process, context.poll_interval),
            memory_bytes: get_attributed_bytes(process),
            thread_count: process.stat.thread_count,
            disk_read_bytes: process.io.map(|io| io.read_bytes),
            disk_written_bytes: process.io.map(|io| io.written_bytes),
            gpu_memory_bytes: gpus.get_process_memory_bytes(process.pid),
        }
    });
    usages.collect()
}
