//! `advise`: the advised request, its reasons, and the change to a script.

use std::io;

use analysis::advice::Advice;
use analysis::findings::Severity;
use model::GIB;
use model::units::{Count, HumanBytes, HumanDuration};

use crate::document::{Block, Document, Message};
use crate::output::Output;
use crate::record::{Record, Value, record};
use crate::style::Style;
use crate::table::{Header, Table};
use crate::text::{format_number, sanitize};
use crate::wording::advice_reasons::describe_reason;

/// Core-hours and GiB-hours together.
const MIN_REPORTED_FREED_HOURS: f64 = 0.01;

/// Writes the advice for each job group.
pub fn write_advice(output: &mut Output, advice_list: &[Advice]) -> io::Result<()> {
    if !output.format.is_human_readable() {
        let records = advice_list.iter().map(build_advice_record);
        return output.write_records(&build_advice_record(&Advice::default()), records);
    }
    let mut document = Document::new("Advice");
    for advice in advice_list {
        let name = if advice.name.is_empty() { "Jobs" } else { &advice.name };
        let text = format!("{name}, from {}", Count(advice.job_count as u64, "job"));
        if advice.has_changes() {
            document.add_title(text);
        } else {
            document.push(Block::Title { text, badge: "no change".into(), badge_style: Style::Good });
        }
        document.add_table(build_request_table(advice));
        add_advice_body(&mut document, advice);
    }
    if advice_list.is_empty() {
        document.add_note("No job has run that advice could be built on.");
    }
    output.write_document(&document)
}

/// One sentence for each reason of `advice`.
pub fn format_advice_reasons(advice: &Advice) -> Vec<String> {
    advice.reasons.iter().map(describe_reason).collect()
}

/// A unified diff of the script at `path`, as input for `patch`. If it `is_for_terminal`, it is sanitized.
pub fn format_script_diff(path: &str, original: &[u8], edited: &[u8], is_for_terminal: bool) -> String {
    let original = String::from_utf8_lossy(original);
    let edited = String::from_utf8_lossy(edited);
    let diff = similar::TextDiff::from_lines(&original, &edited).unified_diff().header(path, path).to_string();
    if is_for_terminal { diff.lines().map(|line| sanitize(line).into_owned() + "\n").collect() } else { diff }
}

fn get_freed_gib_hours(advice: &Advice) -> f64 {
    advice.memory_byte_hours_freed / GIB as f64
}

pub(super) fn build_advice_record(advice: &Advice) -> Record<'_> {
    let Advice { requested, advised, .. } = advice;
    let parts = advice
        .split
        .iter()
        .map(|part| record! { "indexes": part.indexes.as_str() }.concat(build_advice_record(&part.advice)));
    record! {
        "name": &advice.name,
        "user": &advice.user,
        "cpus": advised.cpu_count,
        "memory_bytes": advised.memory_bytes,
        "time_limit_seconds": advised.time_limit_seconds,
        "gpus": advised.gpu_count,
        // Empty means "no change", so it must not become null.
        "options": Value::Text(advice.options.as_str().into()),
        "based_on_jobs": advice.job_count,
        "reasons": Value::from_items(format_advice_reasons(advice)),
        "requested_cpus": requested.cpu_count,
        "requested_memory_bytes": requested.memory_bytes,
        "requested_time_limit_seconds": requested.time_limit_seconds,
        "cpu_hours_freed": advice.core_hours_freed,
        "memory_gib_hours_freed": get_freed_gib_hours(advice),
        "split": Value::from_items(parts),
    }
}

fn build_request_table(advice: &Advice) -> Table {
    let mut table = Table::new([
        Header::fixed(""),
        Header::number("CPUS"),
        Header::number("MEMORY"),
        Header::number("TIME"),
        Header::number("GPUS").with_drop_priority(1),
    ]);
    let has_gpus = advice.requested.gpu_count > Some(0);
    for (label, request, style) in
        [("Asked", &advice.requested, Style::Plain), ("Advised", &advice.advised, Style::Strong)]
    {
        table
            .add_styled(label, Style::Dim)
            .add_optional_styled(request.cpu_count, style)
            .add_optional_styled(request.memory_bytes.map(HumanBytes), style)
            .add_optional_styled(request.time_limit_seconds.map(|seconds| HumanDuration(seconds.into())), style)
            .add_optional_styled(if has_gpus { request.gpu_count } else { None }, style);
    }
    table.hide_empty_columns();
    table
}

/// Adds the options, their reasons, and the options for a split array.
pub(super) fn add_advice_body(document: &mut Document, advice: &Advice) {
    if !advice.options.is_empty() {
        document.push(Block::Code(advice.options.clone()));
    }
    let mut reasons = format_advice_reasons(advice);
    if advice.core_hours_freed + get_freed_gib_hours(advice) >= MIN_REPORTED_FREED_HOURS {
        let core_hours = format_number(advice.core_hours_freed);
        let gib_hours = format_number(get_freed_gib_hours(advice));
        reasons.push(format!("That would have freed {core_hours} core-hours and {gib_hours} GiB-hours of memory."));
    }
    document
        .push(Block::Messages(reasons.into_iter().map(|text| Message { severity: Severity::Info, text }).collect()));
    if !advice.split.is_empty() {
        let heading = "A few tasks need far more than the rest. Split the array to ask for less:";
        let options: Vec<_> = advice.split.iter().map(|part| part.advice.options.as_str()).collect();
        document.push(Block::Heading(heading.into()));
        document.push(Block::Code(options.join("\n")));
    }
}
