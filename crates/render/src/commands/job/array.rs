//! The report of an array: the distribution of usage over its tasks.

use std::io;

use analysis::array::{ArraySummary, Distribution};
use analysis::findings::Severity;
use analysis::report::ArrayReport;
use jiff::tz::TimeZone;
use model::State;
use model::units::{Count, HumanBytes, HumanDuration, Percent};

use super::properties::{build_time_property, format_owner, format_request};
use crate::columns::{PeakBound, build_job_record};
use crate::commands::advice::{add_advice_body, build_advice_record};
use crate::document::{AxisUnit, Block, Chart, ChartLine, Document, Message};
use crate::output::Output;
use crate::record::{Record, Value, record};
use crate::style::Style;
use crate::table::{Header, Table};
use crate::text::{format_hours, format_number, format_sparkline, truncate_text};

const MAX_INDEX_LIST_WIDTH: usize = 300;

type ValueFormatter = fn(f64) -> String;

/// Writes the states, the distributions, the failures and the advice of an array.
pub fn write_array_report(output: &mut Output, report: &ArrayReport) -> io::Result<()> {
    if output.format.is_human_readable() {
        output.write_document(&build_document(report, &output.zone))
    } else {
        output.write_record(&build_report_record(report))
    }
}

fn build_distribution_record(distribution: &Distribution) -> Record<'static> {
    record! {
        "tasks": distribution.task_count,
        "min": distribution.min,
        "median": distribution.median,
        "p95": distribution.p95,
        "max": distribution.max,
        "requested": distribution.requested,
        "histogram": Value::from_items(distribution.histogram),
        "histogram_top": distribution.histogram_top,
    }
}

fn build_report_record(report: &ArrayReport) -> Record<'_> {
    let summary = &report.summary;
    let state_counts: Record = summary
        .state_counts
        .iter()
        .map(|&(state, count)| (state.map_or("UNKNOWN", State::name), count.into()))
        .collect();
    build_job_record(&summary.combined_job).concat(record! {
        "tasks": summary.task_count(),
        "tasks_by_state": state_counts,
        "task_cpus_used": summary.cpus_used.as_ref().map(build_distribution_record),
        "task_memory_peak_bytes": summary.memory_peak_bytes.as_ref().map(build_distribution_record),
        "task_elapsed_seconds": summary.elapsed_seconds.as_ref().map(build_distribution_record),
        "failed_indexes": summary.resubmit_indexes.as_str(),
        "outlier_indexes": summary.outlier_indexes.as_str(),
        "advice": Value::from_items(report.advice.iter().map(build_advice_record)),
    })
}

fn add_distribution_cells(table: &mut Table, distribution: Option<&Distribution>, format_value: ValueFormatter) {
    let statistics = distribution.map(|&Distribution { min, median, p95, max, requested, .. }| {
        [Some(min), Some(median), Some(p95), Some(max), requested]
    });
    for value in statistics.unwrap_or_default() {
        table.add_optional(value.map(format_value));
    }
    match distribution.map(|distribution| distribution.histogram.map(f64::from)) {
        Some(counts) => {
            let sparkline = format_sparkline(counts.into_iter().map(Some), counts.into_iter().fold(1.0, f64::max));
            table.add_styled(sparkline.replace(' ', "·"), Style::Active)
        }
        None => table.add_plain(""),
    };
}

fn build_histogram_chart(label: &str, distribution: &Distribution, format_value: ValueFormatter) -> Chart {
    let bin_count = distribution.histogram.len();
    let format_bin =
        |bin: usize| format!("up to {}", format_value(distribution.histogram_top * bin as f64 / bin_count as f64));
    let values = distribution.histogram.map(|count| Some(count as f32)).into();
    Chart {
        title: format!("Tasks by {}", label.to_lowercase()),
        unit: AxisUnit::Count,
        labels: (1..=bin_count).map(format_bin).collect(),
        is_stacked: true,
        lines: vec![ChartLine { name: "Tasks".into(), values, limit: None }],
    }
}

/// A caveat on the memory figures, if they have one.
fn describe_memory_quality(summary: &ArraySummary) -> Option<String> {
    Some(match (&summary.memory_peak_bytes, &summary.elapsed_seconds, PeakBound::from_job(&summary.combined_job)) {
        (None, ..) => "Memory is unknown. Add `jobmeter record` to the job script to measure it.".into(),
        (Some(memory), Some(time), _) if memory.task_count < time.task_count => {
            format!("Memory is known for {} of {} tasks.", memory.task_count, time.task_count)
        }
        (.., PeakBound::Lower) => "The memory figures are only lower bounds.".into(),
        (.., PeakBound::Upper) => "The memory figures are from accounting, which counts file cache.".into(),
        (.., PeakBound::Exact) => return None,
    })
}

fn add_distributions(document: &mut Document, summary: &ArraySummary) {
    let mut headers = vec![Header::fixed("")];
    headers.extend(["MIN", "MEDIAN", "95%", "MAX", "ASKED"].map(Header::number));
    headers.push(Header::fixed("TASKS FROM 0 UP").with_drop_priority(1));
    let mut table = Table::new(headers);
    let mut charts = Vec::new();
    let mut add_row = |label: &str, distribution: Option<&Distribution>, format_value: ValueFormatter| {
        add_distribution_cells(table.add_styled(label, Style::Dim), distribution, format_value);
        charts.extend(distribution.map(|distribution| build_histogram_chart(label, distribution, format_value)));
    };
    add_row("Cores", summary.cpus_used.as_ref(), format_number);
    add_row("Memory", summary.memory_peak_bytes.as_ref(), |bytes| HumanBytes(bytes as u64).to_string());
    add_row("Time", summary.elapsed_seconds.as_ref(), |seconds| HumanDuration(seconds).to_string());
    document.add_table(table);
    document.blocks.extend(describe_memory_quality(summary).map(Block::Note));
    document.push(Block::Charts(charts));
}

/// Empty if the array had no allocation.
fn format_allocation(summary: &ArraySummary) -> String {
    let Some(seconds) = summary.totals.core_seconds.filter(|&seconds| seconds > 0.0) else { return String::new() };
    let efficiency = summary.totals.cpu_efficiency().map(|share| format!(", of which {} were used", Percent(share)));
    format!("{} core-hours{}", format_hours(seconds), efficiency.unwrap_or_default())
}

fn list_problem_tasks(summary: &ArraySummary) -> Vec<Message> {
    let create_message = |severity, label: &str, indexes: &str| Message {
        severity,
        text: format!("{label}: {}", truncate_text(indexes, MAX_INDEX_LIST_WIDTH)),
    };
    let mut messages: Vec<_> = summary
        .failed_indexes
        .iter()
        .map(|(state, indexes)| create_message(Severity::Error, state.name(), indexes))
        .collect();
    if !summary.outlier_indexes.is_empty() {
        messages.push(create_message(
            Severity::Warning,
            "Far above the rest in memory or time",
            &summary.outlier_indexes,
        ));
    }
    messages
}

fn build_document(report: &ArrayReport, zone: &TimeZone) -> Document {
    let summary = &report.summary;
    let array = &summary.combined_job;
    let title = format!("Array {}  {}", array.id, array.name);
    let mut document = Document::new(&title);
    let badge = Count(summary.task_count(), "task").to_string();
    document.push(Block::Title { text: title, badge, badge_style: array.state.into() });
    let state_counts: Vec<_> = summary
        .state_counts
        .iter()
        .map(|(state, count)| format!("{count} {}", state.map_or("ENDED", State::name)))
        .collect();
    document.add_properties([
        ("User", format_owner(array)),
        build_time_property(array, zone),
        ("Tasks", state_counts.join(", ")),
        ("Each asks", format_request(&summary.first_task)),
        ("Held", format_allocation(summary)),
    ]);
    if summary.elapsed_seconds.is_some() {
        add_distributions(&mut document, summary);
    }
    let messages = list_problem_tasks(summary);
    if !messages.is_empty() {
        document.push(Block::Messages(messages));
    }
    if !summary.resubmit_indexes.is_empty() {
        document.push(Block::Heading("To run the failed tasks again:".into()));
        document.push(Block::Code(report.resubmit_option.clone()));
    }
    for advice in report.advice.iter().filter(|advice| advice.job_count > 0) {
        document.push(Block::Heading(format!("Next time, from {}:", Count(advice.job_count as u64, "task"))));
        add_advice_body(&mut document, advice);
    }
    document
}
