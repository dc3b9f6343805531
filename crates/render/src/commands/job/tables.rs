//! The tables of a job's report: steps, nodes, GPUs, commands and other runs.

use analysis::accounting::get_step_peak;
use analysis::figures::rate_utilization;
use analysis::layout::{NodeAllocation, get_node_allocations};
use analysis::measurements::{GpuUsage, Measurements};
use analysis::report::JobReport;
use jiff::tz::TimeZone;
use model::units::{HumanBytes, HumanDuration, Percent};
use model::{CommandUsage, CpuSource, Job, MIB, MemorySource, State, Step, StepKind, hostlist};

use crate::columns::{PeakBound, find_column};
use crate::document::Document;
use crate::style::Style;
use crate::table::{Header, Table};
use crate::text::format_number;

/// The extern step is listed only if it exceeds one of these.
const MAX_IDLE_EXTERN_CPU_SECONDS: f64 = 1.0;
const MAX_IDLE_EXTERN_MEMORY_BYTES: u64 = 32 * MIB;
/// Ranks a failed step above any amount of CPU time.
const FAILED_STEP_WEIGHT: f64 = 1e12;
/// A command is listed only if it reaches one of these.
const MIN_COMMAND_CPU_MS: u64 = 100;
const MIN_COMMAND_MEMORY_BYTES: u64 = 10 * MIB;
const OTHER_RUN_COLUMNS: [&str; 7] = ["start", "state", "elapsed", "cpus", "cpu_efficiency", "memory_peak", "cluster"];

/// A table that may have only some of its rows.
struct LimitedTable {
    table: Table,
    omitted_count: usize,
}

pub(super) fn add_tables(document: &mut Document, report: &JobReport, zone: &TimeZone, max_row_count: usize) {
    let mut add_table = |LimitedTable { mut table, omitted_count }, plural_noun: &str| {
        table.hide_empty_columns();
        document.add_table(table);
        if omitted_count > 0 {
            document.add_note(format!("{omitted_count} more {plural_noun}; --all shows them."));
        }
    };
    add_table(build_step_table(&report.job, max_row_count), "steps");
    if report.job.node_count > Some(1) {
        add_table(build_node_table(&report.job, max_row_count), "nodes");
    }
    if let Some(Measurements { gpus, commands, .. }) = &report.measurements {
        add_table(build_gpu_table(gpus, max_row_count), "GPUs");
        add_table(build_command_table(commands, max_row_count), "commands");
    }
    add_table(build_other_run_table(&report.other_runs, zone, max_row_count), "runs");
}

/// Keeps `max_count` of `rows`, in their order: the `lowest_count` with the lowest weight, and the rest with the
/// highest. Returns the number of removed rows.
fn retain_extremes<T>(
    rows: &mut Vec<T>,
    max_count: usize,
    lowest_count: usize,
    get_weight: impl Fn(&T) -> f64,
) -> usize {
    let removed_count = rows.len().saturating_sub(max_count);
    if removed_count > 0 {
        let mut ranked: Vec<_> = rows.drain(..).enumerate().collect();
        ranked.sort_by(|(_, a), (_, b)| get_weight(b).total_cmp(&get_weight(a)));
        ranked.drain(max_count - lowest_count..ranked.len() - lowest_count);
        ranked.sort_by_key(|(index, _)| *index);
        rows.extend(ranked.into_iter().map(|(_, row)| row));
    }
    removed_count
}

fn build_step_table(job: &Job, max_row_count: usize) -> LimitedTable {
    let is_significant = |step: &&Step| {
        step.kind != StepKind::Extern
            || step.cpu_seconds > Some(MAX_IDLE_EXTERN_CPU_SECONDS)
            || get_step_peak(step) > Some(MAX_IDLE_EXTERN_MEMORY_BYTES)
    };
    let mut steps: Vec<&Step> = job.steps.iter().filter(is_significant).collect();
    let omitted_count = retain_extremes(&mut steps, max_row_count, 0, |step| {
        step.cpu_seconds.unwrap_or(0.0)
            + if step.state.is_some_and(State::is_failure) { FAILED_STEP_WEIGHT } else { 0.0 }
    });
    let mut table = Table::new([
        Header::fixed("STEP"),
        Header::text("NAME").with_drop_priority(2),
        Header::fixed("STATE").with_drop_priority(1),
        Header::number("NODES").with_drop_priority(4),
        Header::number("TASKS").with_drop_priority(3),
        Header::number("ELAPSED"),
        Header::number("CPU TIME"),
        Header::number("PEAK").with_drop_priority(1),
    ]);
    // A step's peak comes from accounting, and could contradict a measured peak of the job.
    let shows_peaks = job.usage.memory_source == Some(MemorySource::Accounting);
    let bound_symbol = PeakBound::from_job(job).get_symbol();
    for step in steps {
        let peak_bytes = if shows_peaks { get_step_peak(step) } else { None };
        table
            .add_plain(&step.id)
            .add_plain(&step.name)
            .add_optional_styled(step.state.map(State::name), step.state)
            .add_optional(step.node_count)
            .add_optional(step.task_count)
            .add_optional(step.elapsed_seconds.map(|seconds| HumanDuration(seconds.into())))
            .add_optional(step.cpu_seconds.map(HumanDuration))
            .add_optional(peak_bytes.map(|bytes| format!("{bound_symbol}{}", HumanBytes(bytes))));
    }
    LimitedTable { table, omitted_count }
}

fn build_node_table(job: &Job, max_row_count: usize) -> LimitedTable {
    let nodes = get_node_allocations(job);
    let can_share_row = |a: &NodeAllocation, b: &NodeAllocation| {
        let lacks_usage = a.cpu_seconds.is_none() && b.cpu_seconds.is_none();
        nodes.len() > max_row_count && lacks_usage && a.cpu_count == b.cpu_count && a.cpu_source == b.cpu_source
    };
    let mut groups: Vec<_> = nodes.chunk_by(can_share_row).collect();
    let omitted_count =
        retain_extremes(&mut groups, max_row_count, max_row_count / 2, |group| group[0].cpu_seconds.unwrap_or(0.0));
    let mut table = Table::new([
        Header::text("NODE"),
        Header::number("CPUS").with_drop_priority(1),
        Header::fixed("COUNT IS").with_drop_priority(2),
        Header::number("BUSY").with_drop_priority(1),
        Header::number("CPU TIME").with_drop_priority(1),
        Header::number("PEAK").with_drop_priority(1),
    ]);
    let elapsed_seconds = job.exact_elapsed_seconds().filter(|&seconds| seconds > 0.0);
    for group in groups {
        let node = &group[0];
        let names: Vec<_> = group.iter().map(|node| &node.name).collect();
        let (count_prefix, source_style) =
            if node.cpu_source == Some(CpuSource::Estimated) { ("~", Style::Fair) } else { ("", Style::Dim) };
        let cpus_used = node.cpu_seconds.zip(elapsed_seconds).map(|(cpu_seconds, elapsed)| cpu_seconds / elapsed);
        let rating = cpus_used.zip(node.cpu_count).map(|(used, count)| rate_utilization(used / f64::from(count)));
        table
            .add_plain(hostlist::compress(&names))
            .add_optional(node.cpu_count.map(|count| format!("{count_prefix}{count}")))
            .add_optional_styled(node.cpu_source.map(CpuSource::name), source_style)
            .add_optional_styled(cpus_used.map(format_number), rating)
            .add_optional(node.cpu_seconds.map(HumanDuration))
            .add_optional(node.memory_peak_bytes.map(HumanBytes));
    }
    LimitedTable { table, omitted_count }
}

fn build_gpu_table(gpus: &[GpuUsage], max_row_count: usize) -> LimitedTable {
    let mut gpus: Vec<_> = gpus.iter().collect();
    let omitted_count =
        retain_extremes(&mut gpus, max_row_count, max_row_count / 2, |gpu| gpu.utilization.unwrap_or(0.0));
    let mut table = Table::new([
        Header::fixed("GPU"),
        Header::text("MODEL").with_drop_priority(1),
        Header::number("BUSY"),
        Header::number("PEAK"),
        Header::number("WATTS").with_drop_priority(1),
    ]);
    for gpu in gpus {
        table
            .add_plain(format_args!("{}:{}", gpu.node, gpu.index))
            .add_plain(&gpu.model)
            .add_optional_styled(gpu.utilization.map(Percent), gpu.utilization.map(rate_utilization))
            .add_optional(gpu.memory_peak_bytes.map(HumanBytes))
            .add_optional(gpu.power_watts.map(f64::round));
    }
    LimitedTable { table, omitted_count }
}

/// A recording has only the busiest commands, so the table states no count of the others.
fn build_command_table(commands: &[CommandUsage], max_row_count: usize) -> LimitedTable {
    let mut table = Table::new([
        Header::text("COMMAND"),
        Header::number("PROCESSES SEEN"),
        Header::number("CPU TIME SEEN"),
        Header::number("LARGEST SEEN"),
    ]);
    let is_significant = |command: &&CommandUsage| {
        command.cpu_ms >= MIN_COMMAND_CPU_MS || command.memory_peak_bytes >= MIN_COMMAND_MEMORY_BYTES
    };
    for command in commands.iter().filter(is_significant).take(max_row_count) {
        table
            .add_plain(&command.name)
            .add_plain(command.process_count)
            .add_plain(HumanDuration(command.cpu_ms as f64 / 1000.0))
            .add_plain(HumanBytes(command.memory_peak_bytes));
    }
    LimitedTable { table, omitted_count: 0 }
}

fn build_other_run_table(runs: &[Job], zone: &TimeZone, max_row_count: usize) -> LimitedTable {
    let columns: Vec<_> = OTHER_RUN_COLUMNS.into_iter().filter_map(find_column).collect();
    let mut table = Table::new(columns.iter().map(|column| {
        let header = if column.name == "start" { Header::fixed("EARLIER RUN") } else { column.build_header() };
        header.with_drop_priority(1)
    }));
    let omitted_count = runs.len().saturating_sub(max_row_count);
    for run in &runs[omitted_count..] {
        for column in &columns {
            column.add_cell(&mut table, run, zone);
        }
    }
    LimitedTable { table, omitted_count }
}
