//! `waste`: the ranking by idle resources, and the letters to users.

use std::fmt::Write as _;
use std::io;

use analysis::figures::rate_utilization;
use analysis::waste::{WasteGrouping, WasteRow};
use jiff::tz::TimeZone;
use model::units::{Count, Percent};

use super::advice::{build_advice_record, format_advice_reasons};
use crate::document::Document;
use crate::output::Output;
use crate::record::{Record, Value, record};
use crate::style::Style;
use crate::table::{Header, Table};
use crate::text::{format_local_time, format_number, join_present, sanitize, wrap_text};

const LETTER_WIDTH: usize = 72;

/// Writes `rows`, which were aggregated by `grouping`.
pub fn write_waste(output: &mut Output, rows: &[WasteRow], grouping: WasteGrouping) -> io::Result<()> {
    if output.format.is_human_readable() {
        output.write_document(&build_document(rows, grouping))
    } else {
        output.write_records(&build_record(&WasteRow::default()), rows.iter().map(build_record))
    }
}

fn build_record(row: &WasteRow) -> Record<'_> {
    record! {
        "name": &row.name,
        "user": &row.user,
        "account": &row.account,
        "jobs": row.job_count,
        "cpu_hours_allocated": row.core_hours,
        "cpu_hours_idle": row.cpu.idle_hours(),
        "cpu_efficiency": row.cpu.efficiency(),
        "memory_gib_hours_idle": row.memory.idle_hours(),
        "memory_efficiency": row.memory.efficiency(),
        "gpu_hours_idle": row.gpu.idle_hours(),
        "gpu_utilization": row.gpu.efficiency(),
        "options": row.advice.first().map(|advice| advice.options.as_str()),
        "advice": Value::from_items(row.advice.iter().map(build_advice_record)),
    }
}

fn build_ranking_table(rows: &[WasteRow], grouping: WasteGrouping) -> Table {
    let mut table = Table::new([
        Header::text(match grouping {
            WasteGrouping::User => "USER",
            WasteGrouping::Account => "ACCOUNT",
            WasteGrouping::JobGroup => "KIND OF JOB",
        }),
        Header::text("USER").with_drop_priority(1),
        Header::number("JOBS").with_drop_priority(3),
        Header::number("IDLE CORE-H"),
        Header::number("CPU%"),
        Header::number("IDLE GIB-H"),
        Header::number("MEM%").with_drop_priority(4),
        Header::number("IDLE GPU-H").with_drop_priority(2),
        Header::number("GPU%").with_drop_priority(5),
    ]);
    for row in rows {
        let user = if grouping == WasteGrouping::JobGroup { &row.user } else { "" };
        table.add_plain(&row.name).add_plain(user).add_plain(row.job_count);
        for resource in [row.cpu, row.memory, row.gpu] {
            table.add_optional(resource.idle_hours().map(format_number));
            table.add_optional_styled(resource.efficiency().map(Percent), resource.efficiency().map(rate_utilization));
        }
    }
    table.hide_empty_columns();
    table
}

/// The first advice of each row.
fn build_advice_table(rows: &[WasteRow]) -> Table {
    let mut table =
        Table::new([Header::text("USER").with_drop_priority(1), Header::text("KIND OF JOB"), Header::fixed("ASK FOR")]);
    for advice in rows.iter().filter_map(|row| row.advice.first()) {
        table.add_plain(&advice.user).add_plain(&advice.name).add_styled(&advice.options, Style::Active);
    }
    table
}

fn build_document(rows: &[WasteRow], grouping: WasteGrouping) -> Document {
    let mut document = Document::new_wide("Idle resources");
    if rows.is_empty() {
        document.add_note("Nothing was idle beyond the thresholds, among the jobs whose use is known.");
        return document;
    }
    document.add_table(build_ranking_table(rows, grouping));
    document.add_note("Only jobs whose use is known count as idle.");
    document.add_table(build_advice_table(rows));
    document
}

fn append_paragraph(letter: &mut String, text: &str, indent: &str) {
    for line in wrap_text(&sanitize(text), LETTER_WIDTH) {
        let _ = writeln!(letter, "{indent}{line}");
    }
}

/// An email to the user of `row`, with the headers that `sendmail -t` reads. `since` is the Unix time at which the
/// ranking's range starts, if it has a start.
pub fn format_waste_letter(row: &WasteRow, since: Option<i64>, zone: &TimeZone) -> String {
    // Other characters could add a recipient or a header.
    let recipient = row.user.replace(|character: char| !character.is_alphanumeric() && !"._-@".contains(character), "");
    let mut letter = format!(
        "To: {recipient}\nSubject: Your jobs asked for more than they used\nContent-Type: text/plain; charset=utf-8\n\n"
    );
    let period =
        since.map_or("on record".into(), |since| format!("since {}", format_local_time(since, zone, "%Y-%m-%d")));
    let idle_amounts = [(row.cpu, "core-hours"), (row.memory, "GiB-hours of memory"), (row.gpu, "GPU-hours")]
        .map(|(resource, unit)| Some(format!("{} {unit}", format_number(resource.idle_hours()?))));
    let summary = format!(
        "Your {} {period} left {} idle. Jobs that ask for less start sooner.",
        Count(row.job_count, "job"),
        join_present(idle_amounts, " and ")
    );
    append_paragraph(&mut letter, &summary, "");
    for advice in &row.advice {
        let job_count = Count(advice.job_count as u64, "job");
        let _ = writeln!(letter, "\nFor {} ({job_count}), ask for:\n", sanitize(&advice.name));
        let _ = writeln!(letter, "    {}\n", sanitize(&advice.options));
        for reason in format_advice_reasons(advice) {
            append_paragraph(&mut letter, &reason, "  ");
        }
    }
    letter + "\n`jobmeter advise` gives the same for all of your recent jobs.\n"
}
