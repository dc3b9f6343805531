//! `seff`: the output format of Slurm's seff, for the scripts that parse it.

use std::io;

use analysis::figures::Figures;
use model::units::ClockDuration;
use model::{Job, MemoryForm, State};

use crate::output::Output;
use crate::text::sanitize;

const SIZE_PREFIXES: [&str; 5] = ["K", "M", "G", "T", "P"];

fn format_size(bytes: u64) -> String {
    if bytes == 0 {
        return "0.00 MB".into();
    }
    let exponent = (bytes.ilog2() as usize / 10).clamp(1, SIZE_PREFIXES.len());
    format!("{:.2} {}B", bytes as f64 / (1u64 << (10 * exponent)) as f64, SIZE_PREFIXES[exponent - 1])
}

fn format_or_unknown(value: Option<impl ToString>) -> String {
    value.map_or("unknown".into(), |value| value.to_string())
}

fn format_percent(ratio: Option<f64>) -> String {
    format_or_unknown(ratio.map(|ratio| format!("{:.2}%", ratio * 100.0)))
}

fn format_duration(seconds: Option<f64>) -> String {
    format_or_unknown(seconds.map(|seconds| ClockDuration(seconds.round() as u64)))
}

/// Writes seff's lines, whatever the format of `output`. A figure that seff would give as 0 for lack of data is
/// `unknown`.
pub fn write_seff(output: &mut Output, job: &Job) -> io::Result<()> {
    let sink = &mut *output.sink;
    let state = job.state.map_or("UNKNOWN", State::name);
    let node_count = job.node_count.unwrap_or(1).max(1);
    let cpu_count = job.cpu_count.unwrap_or(1).max(1);
    writeln!(sink, "Job ID: {}", sanitize(job.effective_raw_id()))?;
    if job.split_array_id().is_some() {
        writeln!(sink, "Array Job ID: {}", sanitize(&job.id))?;
    }
    writeln!(sink, "Cluster: {}", sanitize(&job.cluster))?;
    writeln!(sink, "User/Group: {}/{}", sanitize(&job.user), sanitize(&job.group))?;
    match job.exit_code.or(job.signal.and(Some(0))) {
        Some(exit_code) if job.has_ended() => writeln!(sink, "State: {state} (exit code {exit_code})")?,
        _ => writeln!(sink, "State: {state}")?,
    }
    if cpu_count > 1 {
        writeln!(sink, "Nodes: {node_count}\nCores per node: {}", cpu_count / node_count)?;
    } else {
        writeln!(sink, "Cores: {}", format_or_unknown(job.cpu_count))?;
    }
    if job.state == Some(State::Pending) {
        return writeln!(sink, "Efficiency not available for jobs in the PENDING state.");
    }
    let zero_if_never_ran = (job.elapsed_seconds == Some(0)).then_some(0.0);
    writeln!(sink, "CPU Utilized: {}", format_duration(job.usage.cpu_seconds.or(zero_if_never_ran)))?;
    let cpu_efficiency = format_percent(job.cpu_efficiency().or(zero_if_never_ran));
    writeln!(sink, "CPU Efficiency: {cpu_efficiency} of {} core-walltime", format_duration(job.core_seconds()))?;
    writeln!(sink, "Job Wall-clock time: {}", format_duration(job.elapsed_seconds.map(f64::from)))?;
    writeln!(sink, "Memory Utilized: {}", format_or_unknown(job.usage.memory_peak_bytes.map(format_size)))?;
    let (divisor, unit) =
        if job.memory_form == Some(MemoryForm::PerCpu) { (cpu_count, "core") } else { (node_count, "node") };
    let format_request = |bytes| format!("{} ({}/{unit})", format_size(bytes), format_size(bytes / u64::from(divisor)));
    let request = format_or_unknown(job.memory_requested_bytes.map(format_request));
    writeln!(sink, "Memory Efficiency: {} of {request}", format_percent(job.memory_efficiency()))?;
    if job.is_running() {
        writeln!(sink, "WARNING: Efficiency statistics may be misleading for {state} jobs.")?;
    }
    Ok(())
}
