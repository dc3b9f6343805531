//! The time series of a recorded job: a chart for each metric that has one in the registry.

use analysis::layout::get_node_allocations;
use analysis::measurements::Measurements;
use analysis::series::{Grid, Series, compute_node_series};
use foldhash::HashMap;
use jiff::tz::TimeZone;
use model::{Aggregation, Job, Metric, SECONDS_PER_DAY, Unit};

use crate::document::{AxisUnit, Chart, ChartLine};
use crate::format::Format;
use crate::terminal::MAX_CHART_WIDTH;
use crate::text::format_local_time;

const MIN_SAMPLE_COUNT: usize = 5;
/// Over all nodes, so that a page stays small enough for an email.
const MAX_TOTAL_POINT_COUNT: usize = 120_000;
const MIN_POINT_COUNT: usize = 60;
const MAX_POINT_COUNT: usize = 2000;
/// Their charts are shown even if all values are zero, since that is an idle resource.
const ALLOCATED_METRICS: [Metric; 4] = [Metric::CpuTime, Metric::MemoryPeak, Metric::GpuUtilization, Metric::GpuMemory];

/// The allocation of a job or of one node.
struct Limits {
    cpu_count: Option<u32>,
    memory_bytes: Option<u64>,
    gpu_count: Option<u32>,
}

fn build_line(name: &str, metric: Metric, series: Series, limits: &Limits) -> ChartLine {
    let limit = match metric {
        Metric::CpuTime => limits.cpu_count.map(f64::from),
        Metric::MemoryPeak => limits.memory_bytes.map(|bytes| bytes as f64),
        Metric::GpuUtilization => limits.gpu_count.map(f64::from),
        _ => None,
    };
    // Two decimals keep the page's JSON short.
    let values = series.into_iter().map(|value| value.map(|value| ((value * 100.0).round() / 100.0) as f32)).collect();
    ChartLine { name: name.into(), values, limit }
}

fn format_title(metric: Metric) -> String {
    let definition = metric.definition();
    // The rate of CPU time is a number of cores, which is its title.
    let is_rate = definition.aggregation == Aggregation::Counter && metric != Metric::CpuTime;
    let suffix = if is_rate || definition.unit == Unit::BytesPerSecond { " per second" } else { "" };
    format!("{}{suffix}", definition.title)
}

/// The time at the middle of each interval.
fn format_time_labels(grid: Grid, zone: &TimeZone) -> Vec<String> {
    let duration_seconds = grid.step_ms * grid.point_count as f64 / 1000.0;
    let pattern = if duration_seconds > SECONDS_PER_DAY as f64 { "%m-%d %H:%M" } else { "%H:%M:%S" };
    let times_ms = (0..grid.point_count).map(|index| grid.start_ms + (grid.step_ms * (index as f64 + 0.5)) as i64);
    times_ms.map(|time_ms| format_local_time(time_ms / 1000, zone, pattern)).collect()
}

fn has_data(metric: Metric, line: &ChartLine) -> bool {
    line.values.iter().flatten().any(|&value| value > 0.0 || ALLOCATED_METRICS.contains(&metric))
}

fn add_node_lines(charts: &mut [(Metric, Chart)], job: &Job, measurements: &Measurements, grid: Grid) {
    let cpu_counts: HashMap<_, _> =
        get_node_allocations(job).into_iter().map(|node| (node.name, node.cpu_count)).collect();
    for node in &measurements.nodes {
        let header = &node.header;
        let limits = Limits {
            cpu_count: cpu_counts.get(&header.node).copied().flatten(),
            memory_bytes: header.memory_limit_bytes,
            gpu_count: Some(header.gpu_models.len() as u32),
        };
        for (metric, chart) in &mut *charts {
            chart.lines.push(build_line(&header.node, *metric, compute_node_series(node, *metric, grid), &limits));
        }
    }
}

/// Each chart's first line is the job's total. In HTML, a line for each of several nodes follows.
pub(super) fn build_charts(job: &Job, measurements: &Measurements, format: Format, zone: &TimeZone) -> Vec<Chart> {
    let sample_count = measurements.max_sample_count();
    if sample_count < MIN_SAMPLE_COUNT {
        return Vec::new();
    }
    let node_count = measurements.nodes.len();
    let grid = measurements.create_grid(match format {
        Format::Html => {
            (MAX_TOTAL_POINT_COUNT / node_count).clamp(MIN_POINT_COUNT, MAX_POINT_COUNT).min(2 * sample_count)
        }
        _ => MAX_CHART_WIDTH,
    });
    let labels = format_time_labels(grid, zone);
    let total_name = if let [only_node] = &measurements.nodes[..] { &only_node.header.node } else { "All nodes" };
    let limits =
        Limits { cpu_count: job.cpu_count, memory_bytes: job.memory_requested_bytes, gpu_count: job.gpu_count };
    let metrics: Vec<_> = Metric::ALL.iter().copied().filter(|metric| metric.definition().has_chart).collect();
    let mut charts = Vec::new();
    for (&metric, series) in metrics.iter().zip(measurements.compute_total_series(&metrics, grid)) {
        let line = build_line(total_name, metric, series, &limits);
        if has_data(metric, &line) {
            let is_bytes = matches!(metric.definition().unit, Unit::Bytes | Unit::BytesPerSecond);
            let unit = if is_bytes { AxisUnit::Bytes } else { AxisUnit::Count };
            let title = format_title(metric);
            charts.push((metric, Chart { title, unit, labels: labels.clone(), is_stacked: false, lines: vec![line] }));
        }
    }
    if format == Format::Html && node_count > 1 {
        add_node_lines(&mut charts, job, measurements, grid);
    }
    charts.into_iter().map(|(_, chart)| chart).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn title_of_a_counter_states_its_rate() {
        let titles = [Metric::CpuTime, Metric::MemoryPeak, Metric::DiskRead].map(format_title);
        assert_eq!(titles, ["Cores", "Memory", "Read per second"]);
    }

    #[test]
    fn only_allocated_resources_have_a_chart_of_zeros() {
        let line = ChartLine { name: String::new(), values: vec![None, Some(0.0)], limit: None };
        assert!(has_data(Metric::GpuUtilization, &line));
        assert!(!has_data(Metric::DiskRead, &line));
    }
}
