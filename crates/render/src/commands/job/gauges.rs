//! The gauges of a job's report: the used share of each requested resource, and the source of the figure.

use std::fmt::Display;

use analysis::figures::{Figures, rate_cpu_usage, rate_utilization};
use model::units::{Count, HumanBytes, HumanDuration};
use model::{Job, MemorySource, Sampling, State};

use crate::columns::{get_memory_style, get_time_style};
use crate::document::Gauge;
use crate::style::Style;
use crate::text::format_number;

pub(super) fn build_gauges(job: &Job) -> Vec<Gauge> {
    let mut gauges = vec![build_cpu_gauge(job), build_memory_gauge(job)];
    gauges.extend(build_time_gauge(job));
    gauges.extend(build_gpu_gauge(job));
    gauges
}

fn format_usage(used: impl Display, requested: Option<impl Display>) -> String {
    requested.map_or_else(|| used.to_string(), |requested| format!("{used} of {requested}"))
}

fn format_unknown_usage(requested: Option<impl Display>) -> String {
    requested.map_or("unknown".into(), |requested| format!("unknown, of {requested}"))
}

fn build_cpu_gauge(job: &Job) -> Gauge {
    let requested = job.cpu_count.map(|count| Count(count.into(), "CPU"));
    let text = match (job.usage.cpu_seconds.map(HumanDuration), job.mean_cpus_used().map(format_number), requested) {
        (Some(time), Some(cores), Some(requested)) => format!("{cores} of {requested} busy, {time} CPU time"),
        (Some(time), Some(cores), None) => format!("{cores} cores busy, {time} CPU time"),
        (Some(time), None, _) => format!("{time} CPU time"),
        (None, _, requested) => format_unknown_usage(requested),
    };
    Gauge { label: "CPU", share: job.cpu_efficiency(), style: rate_cpu_usage(job).into(), text, source: "" }
}

fn describe_memory_source(job: &Job) -> &'static str {
    let usage = &job.usage;
    match (usage.memory_source, usage.sampling) {
        (Some(MemorySource::Measured), Some(Sampling::Sparse)) => "measured for a part of the job only",
        (Some(MemorySource::Measured), Some(Sampling::Sampled)) if job.has_ended() => {
            "measured, but a spike may have escaped"
        }
        (Some(MemorySource::Measured), _) => "measured, without file cache",
        (_, Some(Sampling::Sparse)) => "accounting sampled it too rarely",
        (_, Some(Sampling::Partial)) => "accounting leaves out shared memory",
        (None, _) => "",
        _ if usage.includes_page_cache == Some(true) => "from accounting, which counts file cache",
        _ if usage.memory_upper_bound_bytes.is_none() => "from accounting, the largest task only",
        (_, Some(Sampling::Sampled)) => "from accounting, whose samples miss spikes",
        _ => "from accounting",
    }
}

fn build_memory_gauge(job: &Job) -> Gauge {
    let requested = job.memory_requested_bytes.map(HumanBytes);
    let is_out_of_memory = job.state == Some(State::OutOfMemory);
    let text = match job.memory_range().map(|(peak, upper_bound)| (HumanBytes(peak), upper_bound.map(HumanBytes))) {
        None if is_out_of_memory => format_usage("more than all", requested),
        None => format_unknown_usage(requested),
        Some((peak, _)) if job.is_memory_lower_bound() => format_usage(format_args!("at least {peak}"), requested),
        Some((peak, Some(upper_bound))) => format_usage(format_args!("{peak} to {upper_bound}"), requested),
        Some((peak, None)) if job.usage.includes_page_cache == Some(true) => {
            format_usage(format_args!("up to {peak}"), requested)
        }
        Some((peak, None)) => format_usage(peak, requested) + " at its peak",
    };
    let share = job.memory_efficiency();
    let style = match share {
        _ if is_out_of_memory => Style::Poor,
        Some(share) => get_memory_style(job, share),
        None => Style::Plain,
    };
    Gauge { label: "Memory", share, style, text, source: describe_memory_source(job) }
}

fn build_time_gauge(job: &Job) -> Option<Gauge> {
    let limit = job.time_limit_seconds.map(|seconds| HumanDuration(seconds.into()));
    let text = format_usage(HumanDuration(job.exact_elapsed_seconds()?), limit);
    let share = job.time_efficiency();
    let style = share.map_or(Style::Plain, |share| get_time_style(job, share));
    Some(Gauge { label: "Time", share, style, text, source: "" })
}

fn build_gpu_gauge(job: &Job) -> Option<Gauge> {
    let gpu_count = job.gpu_count.filter(|&count| count > 0)?;
    let requested = Count(gpu_count.into(), "GPU");
    let share = job.usage.gpu_utilization;
    let memory = job.usage.gpu_memory_peak_bytes.map(|bytes| format!(", {} at its peak", HumanBytes(bytes)));
    let text = match share.map(|share| format_number(share * f64::from(gpu_count))) {
        Some(busy_count) => format!("{busy_count} of {requested} busy{}", memory.unwrap_or_default()),
        None => format_unknown_usage(Some(requested)),
    };
    Some(Gauge { label: "GPU", share, style: share.map(rate_utilization).into(), text, source: "" })
}
