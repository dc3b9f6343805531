//! The report of one job: its request, its usage, its findings and its advice.

use std::io;

use analysis::accounting::get_step_peak;
use analysis::report::JobReport;
use model::{CommandUsage, Job, State, Step};

use super::charts::build_charts;
use super::detail::Detail;
use super::gauges::build_gauges;
use super::properties::{build_time_property, format_disk_io, format_energy, format_owner, format_request};
use super::tables::add_tables;
use crate::columns::build_job_record;
use crate::commands::advice::build_advice_record;
use crate::document::{Block, Document, Message};
use crate::format::Format;
use crate::output::Output;
use crate::record::{Record, Value, record};
use crate::wording::findings::describe_finding;

/// Writes `report`, followed by its components.
pub fn write_job_report(output: &mut Output, report: &JobReport, detail: Detail) -> io::Result<()> {
    if !output.format.is_human_readable() {
        return output.write_record(&build_report_record(report));
    }
    let mut document = Document::new(format_title(&report.job));
    add_report(&mut document, report, output, if output.format == Format::Html { Detail::Full } else { detail });
    output.write_document(&document)
}

fn build_step_record(step: &Step) -> Record<'_> {
    record! {
        "id": &step.id,
        "name": &step.name,
        "state": step.state.map(State::name),
        "start": step.start.map(Value::Timestamp),
        "end": step.end.map(Value::Timestamp),
        "elapsed_seconds": step.elapsed_seconds,
        "cpus": step.cpu_count,
        "tasks": step.task_count,
        "node_list": &step.node_list,
        "cpu_seconds": step.cpu_seconds,
        "memory_peak_bytes": get_step_peak(step),
    }
}

fn build_command_record(command: &CommandUsage) -> Record<'_> {
    record! {
        "command": &command.name,
        "processes": command.process_count,
        "cpu_seconds": command.cpu_ms as f64 / 1000.0,
        "memory_peak_bytes": command.memory_peak_bytes,
    }
}

fn build_report_record(report: &JobReport) -> Record<'_> {
    let commands = report.measurements.iter().flat_map(|measurements| &measurements.commands);
    build_job_record(&report.job).concat(record! {
        "pending_reason": report.job.details.as_ref().map(|details| &details.pending_reason),
        "steps": Value::from_items(report.job.steps.iter().map(build_step_record)),
        "commands": Value::from_items(commands.map(build_command_record)),
        "verdicts": Value::from_items(report.findings.iter().map(describe_finding)),
        "advice": report.advice.as_ref().map(build_advice_record),
        "other_runs": Value::from_items(report.other_runs.iter().map(build_job_record)),
        "components": Value::from_items(report.components.iter().map(build_report_record)),
    })
}

fn format_title(job: &Job) -> String {
    if job.id.is_empty() { job.name.to_string() } else { format!("Job {}  {}", job.id, job.name) }
}

fn format_state(job: &Job) -> String {
    let state = job.state.map_or(if job.has_ended() { "ENDED" } else { "" }, State::name);
    match (job.signal, job.exit_code) {
        (Some(signal @ 1..), _) => format!("{state} (signal {signal})"),
        (_, Some(exit_code @ 1..)) => format!("{state} (exit code {exit_code})"),
        _ => state.into(),
    }
}

fn add_report(document: &mut Document, report: &JobReport, output: &Output, detail: Detail) {
    let job = &report.job;
    document.push(Block::Title { text: format_title(job), badge: format_state(job), badge_style: job.state.into() });
    document.add_properties([
        ("User", format_owner(job)),
        build_time_property(job, &output.zone),
        ("Node", if job.node_count > Some(1) { String::new() } else { job.node_list.to_string() }),
        ("Asks for", if job.has_started() { String::new() } else { format_request(job) }),
    ]);
    if job.has_started() {
        document.push(Block::Gauges(build_gauges(job)));
        let totals = [("I/O", format_disk_io(job)), ("Energy", format_energy(job))];
        if totals.iter().any(|(_, value)| !value.is_empty()) {
            document.add_properties(totals);
        }
    }
    if let Some(measurements) = &report.measurements {
        document.push(Block::Charts(build_charts(job, measurements, output.format, &output.zone)));
    }
    add_tables(document, report, &output.zone, detail.get_max_row_count());
    if !report.findings.is_empty() {
        let to_message = |finding| Message { text: describe_finding(finding), severity: finding.severity() };
        document.push(Block::Messages(report.findings.iter().map(to_message).collect()));
    }
    if let Some(advice) = report.advice.as_ref().filter(|advice| advice.has_changes()) {
        document.push(Block::Heading(format!("Next time (`jobmeter advise {}` says why):", job.id)));
        document.push(Block::Code(advice.options.clone()));
    }
    for component in &report.components {
        add_report(document, component, output, detail);
    }
}
