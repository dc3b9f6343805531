//! `usage`: cores by name and period, as a pivot table with totals, or as one record for each cell.

use std::io;

use analysis::usage::{Usage, UsageCell, UsageKey};
use model::units::Percent;

use crate::document::{AxisUnit, Block, Chart, ChartLine, Document};
use crate::format::Format;
use crate::output::Output;
use crate::record::{Record, record};
use crate::style::Style;
use crate::table::{COLUMN_GAP, Header, Table};
use crate::text::{format_number, format_sparkline, measure_width, truncate_text};

const MAX_CHART_NAME_COUNT: usize = 11;
const MAX_PIVOT_NAME_COUNT: usize = 40;
const MIN_NAME_WIDTH: usize = 6;
const MAX_NAME_WIDTH: usize = 16;
/// Reserved for the pivot table's columns OTHERS, TOTAL and USED.
const SUMMARY_COLUMNS_WIDTH: usize = 27;
const AVERAGE_LABEL: &str = "Average";
const MAX_TREND_WIDTH: usize = 24;

/// Writes `usage`. Only the human-readable formats include `notes`.
pub fn write_usage(output: &mut Output, usage: &Usage, notes: &[String]) -> io::Result<()> {
    if output.format.is_human_readable() {
        let mut document = build_document(usage, output);
        document.add_notes(notes);
        return output.write_document(&document);
    }
    let mut writer = output.start_records(&build_record("", "", None))?;
    for (period, label) in usage.periods.labels.iter().enumerate() {
        for (name_index, name) in usage.names.iter().enumerate() {
            writer.write_record(&build_record(label, name, usage.get_cell(name_index, period)))?;
        }
    }
    writer.finish()
}

fn build_record<'a>(period: &'a str, name: &'a str, cell: Option<UsageCell>) -> Record<'a> {
    record! {
        "period": period,
        "name": name,
        "avg_cpus_allocated": cell.map(get_average_cpus),
        "avg_cpus_used": cell.and_then(|cell| Some(cell.to_mean_cores(cell.cpu_hours_used()?))),
        "cpu_hours_allocated": cell.map(|cell| cell.cpu_hours_allocated()),
        "cpu_hours_used": cell.and_then(|cell| cell.cpu_hours_used()),
        "gpu_hours_allocated": cell.and_then(|cell| cell.gpu_hours_allocated()),
        "jobs": cell.map(|cell| cell.job_count()),
        "cpu_hours_used_at_least": cell.map(|cell| cell.cpu_hours_used_at_least()),
        "cpu_hours_estimated": cell.map(|cell| cell.cpu_hours_estimated()),
    }
}

/// The mean number of allocated CPUs.
fn get_average_cpus(cell: UsageCell) -> f64 {
    cell.to_mean_cores(cell.cpu_hours_allocated())
}

fn is_estimated(cell: UsageCell) -> bool {
    cell.cpu_hours_estimated() > 0.0
}

/// The sum over `name_indexes` in one `period`, or with `None` in the whole range.
fn sum_cells(usage: &Usage, name_indexes: &[usize], period: Option<usize>) -> Option<UsageCell> {
    UsageCell::sum(name_indexes.iter().map(|&index| match period {
        Some(period) => usage.get_cell(index, period),
        None => usage.sum_name(index),
    }))
}

fn format_allocated_cpus(cell: UsageCell) -> String {
    format!("{}{}", if is_estimated(cell) { "~" } else { "" }, format_number(get_average_cpus(cell)))
}

/// Applies `format_hours` to the used CPU hours, or to their lower bound if some jobs have no CPU time.
fn format_used(cell: UsageCell, format_hours: impl Fn(f64) -> String) -> Option<String> {
    let lower_bound = cell.cpu_hours_used_at_least();
    match cell.cpu_hours_used() {
        Some(hours) => Some(format_hours(hours)),
        None => (lower_bound > 0.0).then(|| format!("≥{}", format_hours(lower_bound))),
    }
}

fn format_used_cpus(cell: UsageCell) -> Option<String> {
    format_used(cell, |hours| format_number(cell.to_mean_cores(hours)))
}

/// How many of the first names of `ranking` get a column of the pivot table.
fn count_fitting_names(usage: &Usage, ranking: &[usize], max_width: Option<usize>) -> usize {
    let mut width = usage.periods.labels[0].len().max(AVERAGE_LABEL.len()) + SUMMARY_COLUMNS_WIDTH;
    for (count, &index) in ranking.iter().enumerate() {
        width += measure_width(&usage.names[index]).clamp(MIN_NAME_WIDTH, MAX_NAME_WIDTH) + COLUMN_GAP;
        if count == MAX_PIVOT_NAME_COUNT || max_width.is_some_and(|max_width| width > max_width) {
            return count;
        }
    }
    ranking.len()
}

/// A row for each period and a column for each name. The names that exceed `max_width` share one column.
fn build_pivot_table(usage: &Usage, ranking: &[usize], max_width: Option<usize>) -> Table {
    let (listed, others) = ranking.split_at(count_fitting_names(usage, ranking, max_width));
    let mut headers = vec![Header::fixed("PERIOD")];
    headers.extend(listed.iter().map(|&index| Header::number(&truncate_text(&usage.names[index], MAX_NAME_WIDTH))));
    let mut column_names: Vec<&[usize]> = listed.chunks(1).collect();
    if !others.is_empty() {
        headers.push(Header::number("OTHERS"));
        column_names.push(others);
    }
    headers.extend(["TOTAL", "USED"].map(Header::number));
    let mut table = Table::new(headers);
    let mut add_row = |label: &str, period: Option<usize>, style: Style| {
        table.add_styled(label, style);
        for name_indexes in &column_names {
            let cell = sum_cells(usage, name_indexes, period);
            let is_zero = cell.map(get_average_cpus) == Some(0.0);
            table.add_optional_styled(cell.map(format_allocated_cpus), if is_zero { Style::Dim } else { style });
        }
        let total = sum_cells(usage, ranking, period);
        table.add_optional_styled(total.map(get_average_cpus).map(format_number), Style::Strong);
        table.add_optional_styled(total.and_then(format_used_cpus), style);
    };
    for (period, label) in usage.periods.labels.iter().enumerate() {
        add_row(label, Some(period), Style::Plain);
    }
    add_row(AVERAGE_LABEL, None, Style::Strong);
    table
}

/// A sparkline of the allocated CPUs. Empty for a single period.
fn format_trend(usage: &Usage, name_indexes: &[usize]) -> String {
    let period_count = usage.periods.labels.len();
    if period_count <= 1 {
        return String::new();
    }
    let bucket_size = period_count.div_ceil(MAX_TREND_WIDTH);
    let compute_bucket_mean = |first_period: usize| {
        let periods = first_period..period_count.min(first_period + bucket_size);
        let values: Vec<f64> =
            periods.filter_map(|period| sum_cells(usage, name_indexes, Some(period))).map(get_average_cpus).collect();
        (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
    };
    let means: Vec<_> = (0..period_count).step_by(bucket_size).map(compute_bucket_mean).collect();
    format_sparkline(means.iter().copied(), means.iter().flatten().copied().fold(0.0, f64::max))
}

fn build_totals_table(usage: &Usage, ranking: &[usize]) -> Table {
    let mut table = Table::new([
        Header::text(&usage.key.name().to_uppercase()),
        Header::number("CORES"),
        Header::number("USED"),
        Header::number("USED%").with_drop_priority(4),
        Header::number("CORE-HOURS"),
        Header::number("GPU-HOURS").with_drop_priority(2),
        Header::number("JOBS").with_drop_priority(1),
        Header::fixed("TREND").with_drop_priority(3),
    ]);
    let mut add_row = |label: &str, name_indexes: &[usize], style: Style| {
        let total = sum_cells(usage, name_indexes, None);
        let used_percent = total
            .filter(|cell| cell.cpu_hours_allocated() > 0.0)
            .and_then(|cell| format_used(cell, |hours| Percent(hours / cell.cpu_hours_allocated()).to_string()));
        let gpu_hours = total.and_then(|cell| cell.gpu_hours_allocated()).filter(|&hours| hours > 0.0);
        // A job counts on each of its nodes, so a sum over nodes would count it several times.
        let is_sum_over_nodes = usage.key == UsageKey::Node && name_indexes.len() > 1;
        let job_count = if is_sum_over_nodes { None } else { total.map(|cell| cell.job_count()) };
        table
            .add_styled(label, style)
            .add_optional_styled(total.map(format_allocated_cpus), style)
            .add_optional_styled(total.and_then(format_used_cpus), style)
            .add_optional_styled(used_percent, style)
            .add_optional_styled(total.map(|cell| format_number(cell.cpu_hours_allocated())), style)
            .add_optional_styled(gpu_hours.map(format_number), style)
            .add_optional_styled(job_count, style)
            .add_styled(format_trend(usage, name_indexes), Style::Active);
    };
    for &index in ranking {
        add_row(&usage.names[index], &[index], Style::Plain);
    }
    add_row("Total", ranking, Style::Strong);
    table.hide_empty_columns();
    table
}

/// A stacked chart of the mean of `get_hours`, or `None` if it is never positive.
fn build_chart(
    usage: &Usage,
    ranking: &[usize],
    title: &str,
    get_hours: fn(&UsageCell) -> Option<f64>,
) -> Option<Chart> {
    let build_line = |name: &str, name_indexes: &[usize]| {
        let get_value = |period| {
            let cell = sum_cells(usage, name_indexes, Some(period))?;
            Some(((cell.to_mean_cores(get_hours(&cell)?) * 1000.0).round() / 1000.0) as f32)
        };
        ChartLine { name: name.into(), values: (0..usage.periods.labels.len()).map(get_value).collect(), limit: None }
    };
    let (listed, others) = ranking.split_at(ranking.len().min(MAX_CHART_NAME_COUNT));
    let mut lines: Vec<_> = listed.iter().map(|&index| build_line(&usage.names[index], &[index])).collect();
    if !others.is_empty() {
        lines.push(build_line("Others", others));
    }
    if lines.iter().flat_map(|line| &line.values).all(|&value| value <= Some(0.0)) {
        return None;
    }
    let labels = usage.periods.labels.clone();
    Some(Chart { title: title.into(), unit: AxisUnit::Count, labels, is_stacked: true, lines })
}

fn build_document(usage: &Usage, output: &Output) -> Document {
    let title = format!("Average cores allocated, by {}", usage.key.name());
    let mut document = Document::new_wide(&title);
    document.add_title(title);
    let ranking = &usage.rank_names();
    if ranking.is_empty() {
        document.add_note("No job ran in this time.");
        return document;
    }
    let is_html = output.format == Format::Html;
    if is_html {
        let charts = [
            build_chart(usage, ranking, "Cores allocated", |cell| Some(cell.cpu_hours_allocated())),
            build_chart(usage, ranking, "Cores used", |cell| cell.cpu_hours_used()),
            build_chart(usage, ranking, "GPUs allocated", |cell| cell.gpu_hours_allocated()),
        ];
        document.push(Block::Charts(charts.into_iter().flatten().collect()));
    }
    if usage.periods.labels.len() > 1 {
        document.add_table(build_pivot_table(usage, ranking, if is_html { None } else { output.width }));
    }
    document.add_table(build_totals_table(usage, ranking));
    if sum_cells(usage, ranking, None).is_some_and(is_estimated) {
        document.add_note("~ partly estimated: the scheduler didn't keep some jobs' CPUs on each node.");
    }
    if ranking.iter().filter_map(|&index| usage.sum_name(index)).any(|cell| cell.cpu_hours_used().is_none()) {
        document.add_note("≥ or -: the CPU time of some jobs is unknown, as for other people's running ones.");
    }
    document
}
