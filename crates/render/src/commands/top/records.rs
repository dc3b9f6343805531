//! The records of running jobs, their nodes and their processes.

use analysis::live;
use model::{GpuValues, LiveJob, LiveNode, Metric, ProcessUsage};

use crate::record::{Record, Value, record};

fn round_cores(cores: f64) -> f64 {
    (cores * 1000.0).round() / 1000.0
}

pub(super) fn build_process_record(process: &ProcessUsage) -> Record<'_> {
    record! {
        "pid": process.pid,
        "parent_pid": process.parent_pid,
        "command": process.command.as_str(),
        "step": &process.step_id,
        "cpus_used": process.cpus_used.map(round_cores),
        "memory_bytes": process.memory_bytes,
        "threads": process.thread_count,
        "disk_read_bytes": process.disk_read_bytes,
        "disk_written_bytes": process.disk_written_bytes,
        "gpu_memory_bytes": process.gpu_memory_bytes,
    }
}

fn build_gpu_record(gpu: &GpuValues) -> Record<'static> {
    record! {
        "utilization": gpu.get_output(Metric::GpuUtilization),
        "memory_bytes": gpu.get(Metric::GpuMemory),
        "watts": gpu.get_output(Metric::GpuPower).map(|watts| watts.round() as u64),
    }
}

fn build_node_record<'a>(job: &LiveJob, node: &'a LiveNode) -> Record<'a> {
    let values = node.snapshot.as_ref().map(|snapshot| snapshot.sample.values).unwrap_or_default();
    let gpus = node.snapshot.iter().flat_map(|snapshot| &snapshot.sample.gpus).map(build_gpu_record);
    let steps = node.snapshot.iter().flat_map(|snapshot| &snapshot.steps).map(|step| {
        record! { "id": &step.id, "cpus_used": step.cpus_used, "memory_bytes": step.memory_bytes }
    });
    let processes = node.snapshot.iter().flat_map(|snapshot| &snapshot.processes).map(build_process_record);
    record! {
        "name": &node.name,
        "cpus": node.cpu_count,
        "cpus_used": live::get_node_cpus_used(node).map(round_cores),
        "memory_bytes": live::get_node_memory(node),
        "memory_limit_bytes": live::get_node_memory_limit(job, node),
        "cpu_seconds": values.get_output(Metric::CpuTime),
        "throttled_seconds": values.get_output(Metric::ThrottledTime),
        "oom_kills": values.get(Metric::OomKills),
        "error": node.error.as_deref(),
        "gpus": Value::from_items(gpus),
        "steps": Value::from_items(steps),
        "processes": Value::from_items(processes),
    }
}

pub(super) fn build_live_job_record(live_job: &LiveJob) -> Record<'_> {
    let job = &live_job.job;
    let accounting = live_job.is_from_accounting.then(|| {
        record! { "cpu_seconds": job.usage.cpu_seconds, "memory_peak_bytes": job.usage.memory_peak_bytes }
    });
    record! {
        "id": &job.id,
        "name": &job.name,
        "user": &job.user,
        "cpus": job.cpu_count,
        "cpus_used": live::get_cpus_used(live_job),
        "memory_bytes": live::get_memory(live_job),
        "source": if live_job.is_from_accounting { "accounting" } else { "measured" },
        "accounting": accounting,
        "nodes": Value::from_items(live_job.nodes.iter().map(|node| build_node_record(live_job, node))),
    }
}
