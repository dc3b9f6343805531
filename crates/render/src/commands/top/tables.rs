//! The tables of running jobs and of their nodes.

use analysis::figures::{Figures, rate_utilization};
use analysis::live::{self, Alert};
use model::units::{ClockDuration, HumanBytes, Percent};
use model::{LiveJob, Metric, hostlist};

use super::sorting::{SortColumn, SortValues, sort_indexes};
use crate::style::Style;
use crate::table::{Header, Table};
use crate::text::{format_optional, format_sparkline};

pub(super) const ACCOUNTING_NOTE: &str =
    "No node could be reached, so these are the scheduler's figures (sstat or qstat): average cores, and peak memory.";
const MAX_HISTORY_LENGTH: usize = 12;
/// Zero cores are drawn as this many, so that an idle sample is visible in the history.
const MIN_HISTORY_CORES: f64 = 0.001;
const HIGH_MEMORY_SHARE: f64 = 0.9;

pub(super) struct SortedTable {
    pub table: Table,
    /// For each row, the index of the item that it shows.
    pub item_indexes: Vec<usize>,
}

/// The columns that jobs and nodes have in common.
struct UsageCells<'a> {
    cpus_used: Option<f64>,
    cpu_count: Option<u32>,
    memory_bytes: Option<u64>,
    memory_limit_bytes: Option<u64>,
    gpu_utilization: Option<f64>,
    cpu_history: &'a [f64],
}

/// A table of `leading_headers`, the columns of [`UsageCells`], and a note.
fn create_usage_table(leading_headers: impl IntoIterator<Item = Header>) -> Table {
    Table::new(leading_headers.into_iter().chain([
        Header::number("CORES"),
        Header::fixed("").with_drop_priority(2),
        Header::number("MEMORY"),
        Header::fixed("").with_drop_priority(3),
        Header::number("GPU").with_drop_priority(1),
        Header::fixed("HISTORY").with_drop_priority(5),
        Header::text("NOTE").with_drop_priority(1),
    ]))
}

fn add_usage_cells(table: &mut Table, usage: UsageCells) {
    let cpu_share = usage.cpus_used.zip(usage.cpu_count).map(|(used, count)| used / f64::from(count.max(1)));
    let cpus_used = format_optional(usage.cpus_used.map(|cores| format!("{cores:.1}")));
    table.add_plain(format_args!("{cpus_used}/{}", format_optional(usage.cpu_count)));
    table.add_bar(cpu_share, cpu_share.map(rate_utilization));

    let memory_share = usage.memory_bytes.zip(usage.memory_limit_bytes).map(|(used, limit)| used as f64 / limit as f64);
    let format_bytes = |bytes: Option<u64>| format_optional(bytes.map(HumanBytes));
    table.add_plain(format_args!("{}/{}", format_bytes(usage.memory_bytes), format_bytes(usage.memory_limit_bytes)));
    table.add_bar(memory_share, if memory_share > Some(HIGH_MEMORY_SHARE) { Style::Poor } else { Style::Active });

    table.add_optional_styled(usage.gpu_utilization.map(Percent), usage.gpu_utilization.map(rate_utilization));

    let history = &usage.cpu_history[usage.cpu_history.len().saturating_sub(MAX_HISTORY_LENGTH)..];
    let max_cores = history.iter().copied().fold(usage.cpu_count.map_or(1.0, f64::from), f64::max);
    let values = history.iter().map(|cores| Some(cores.max(MIN_HISTORY_CORES)));
    let sparkline = if history.len() > 1 { format_sparkline(values, max_cores) } else { String::new() };
    table.add_styled(sparkline, Style::Active);
}

fn describe_alert(alert: Alert) -> (&'static str, Style) {
    match alert {
        Alert::Unreachable => ("unreachable", Style::Poor),
        Alert::NearMemoryLimit => ("near limit", Style::Poor),
        Alert::Idle => ("idle", Style::Fair),
        Alert::Lagging => ("lagging", Style::Fair),
    }
}

/// The most severe alert of `job`, and the number of nodes that have it.
fn find_top_alert(job: &LiveJob) -> Option<(Alert, usize)> {
    let alerts = live::get_alerts(job);
    let top_alert = alerts.iter().flatten().min().copied()?;
    Some((top_alert, alerts.iter().filter(|&&alert| alert == Some(top_alert)).count()))
}

/// The nodes that have an error, and the first one's message.
pub(super) fn describe_node_errors(job: &LiveJob) -> Option<String> {
    let message = job.nodes.iter().find_map(|node| node.error.as_ref())?;
    let names: Vec<_> = job.nodes.iter().filter(|node| node.error.is_some()).map(|node| &node.name).collect();
    Some(format!("{}: {message}", hostlist::compress(&names)))
}

fn add_job_row(table: &mut Table, live_job: &LiveJob) {
    let job = &live_job.job;
    table.add_plain(&job.id).add_plain(&job.name).add_plain(&job.user);
    table
        .add_optional(job.elapsed_seconds.map(|seconds| ClockDuration(seconds.into())))
        .add_plain(live_job.nodes.len());
    let gpu_utilizations: Vec<f64> = live_job.nodes.iter().filter_map(live::get_node_gpu_utilization).collect();
    let usage = UsageCells {
        cpus_used: if live_job.is_from_accounting { job.mean_cpus_used() } else { live::get_cpus_used(live_job) },
        cpu_count: job.cpu_count,
        memory_bytes: if live_job.is_from_accounting {
            job.usage.memory_peak_bytes
        } else {
            live::get_memory(live_job)
        },
        memory_limit_bytes: job.memory_requested_bytes,
        gpu_utilization: (!gpu_utilizations.is_empty())
            .then(|| gpu_utilizations.iter().sum::<f64>() / gpu_utilizations.len() as f64),
        cpu_history: &live::get_cpu_history(live_job),
    };
    add_usage_cells(table, usage);
    match find_top_alert(live_job).map(|(alert, node_count)| (describe_alert(alert), node_count)) {
        _ if live_job.is_from_accounting => table.add_styled("averages", Style::Fair),
        Some(((label, style), _)) if live_job.nodes.len() == 1 => table.add_styled(label, style),
        Some(((label, style), node_count)) => table.add_styled(format_args!("{node_count} {label}"), style),
        None => table.add_plain(""),
    };
}

pub(super) fn build_job_table(jobs: &[LiveJob], sort_column: SortColumn) -> SortedTable {
    let item_indexes = sort_indexes(jobs.len(), sort_column, |index| SortValues {
        cpus_used: live::get_cpus_used(&jobs[index]),
        memory_bytes: live::get_memory(&jobs[index]),
        alert: find_top_alert(&jobs[index]).map(|(alert, _)| alert),
    });
    let mut table = create_usage_table([
        Header::fixed("JOB"),
        Header::text("NAME").with_drop_priority(1),
        Header::text("USER").with_drop_priority(2),
        Header::number("ELAPSED").with_drop_priority(6),
        Header::number("NODES").with_drop_priority(4),
    ]);
    for &index in &item_indexes {
        add_job_row(&mut table, &jobs[index]);
    }
    table.hide_redundant_columns(&["USER"]);
    SortedTable { table, item_indexes }
}

pub(super) fn build_node_table(job: &LiveJob, sort_column: SortColumn) -> SortedTable {
    let alerts = live::get_alerts(job);
    let item_indexes = sort_indexes(job.nodes.len(), sort_column, |index| SortValues {
        cpus_used: live::get_node_cpus_used(&job.nodes[index]),
        memory_bytes: live::get_node_memory(&job.nodes[index]),
        alert: alerts[index],
    });
    let mut table = create_usage_table([Header::fixed("NODE"), Header::number("PROCS").with_drop_priority(6)]);
    for &index in &item_indexes {
        let node = &job.nodes[index];
        let process_count =
            node.snapshot.as_ref().and_then(|snapshot| snapshot.sample.values.get(Metric::ProcessCount));
        table.add_plain(&node.name).add_optional(process_count);
        let usage = UsageCells {
            cpus_used: live::get_node_cpus_used(node),
            cpu_count: node.cpu_count,
            memory_bytes: live::get_node_memory(node),
            memory_limit_bytes: live::get_node_memory_limit(job, node),
            gpu_utilization: live::get_node_gpu_utilization(node),
            cpu_history: &node.cpu_history,
        };
        add_usage_cells(&mut table, usage);
        let status = if node.snapshot.is_none() { "connecting" } else { "" };
        let (label, style) = alerts[index].map_or((status, Style::Dim), describe_alert);
        table.add_styled(label, style);
    }
    table.hide_empty_columns();
    SortedTable { table, item_indexes }
}
