//! Conversion of a job's series to recordings. A metric that the monitor lacks stays unknown.

use std::collections::BTreeMap;

use model::{GpuValues, MIB, Metric, NodeHeader, NodeRecording, NodeValues, Sample, Text};

use super::series::{Points, Series, find_latest_value};

/// A single scrape is too little to describe a job.
const MIN_SCRAPE_COUNT: usize = 2;

/// The series of one job on all of its nodes.
pub(super) struct JobSeries {
    /// Metrics whose sum is the CPU time. The first is not empty, and determines the times of the samples.
    pub cpu_seconds_terms: Vec<Vec<Series>>,
    /// Metrics whose sum is the memory in use.
    pub memory_bytes_terms: Vec<Vec<Series>>,
    /// The peak since the start, including spikes between scrapes, which only jobmeter's agent exports.
    pub memory_peak_bytes: Vec<Series>,
    pub memory_limit_bytes: Vec<Series>,
    pub gpu_percent: Vec<Series>,
    pub gpu_memory: Vec<Series>,
    pub gpu_memory_unit_bytes: u64,
    /// The label that distinguishes the GPUs of a node.
    pub gpu_label: &'static str,
}

struct GpuPoints {
    model: Text,
    percent: Points,
    memory_bytes: Points,
}

impl GpuPoints {
    fn new(series: &Series) -> Self {
        Self { model: series.get_label("name").into(), percent: Points::new(), memory_bytes: Points::new() }
    }

    /// The values for the interval from `start_ms` to `end_ms`, in whole percents and mebibytes like a driver's.
    fn compute_values(&self, start_ms: i64, end_ms: i64) -> GpuValues {
        let utilization = find_latest_value(&self.percent, end_ms).map(|percent| percent.round() / 100.0);
        let interval_peak = self.memory_bytes.range(start_ms..=end_ms).map(|(_, bytes)| *bytes).reduce(f64::max);
        let memory_bytes = interval_peak.or_else(|| find_latest_value(&self.memory_bytes, end_ms));
        let utilization_unit = Metric::GpuUtilization.definition().unit;
        let mut values = GpuValues::default();
        values.set(Metric::GpuUtilization, utilization.map(|ratio| utilization_unit.to_sampled(ratio)));
        values.set(Metric::GpuMemory, memory_bytes.map(|bytes| bytes as u64 / MIB * MIB));
        values
    }
}

fn select_host<'a>(series: &'a [Series], host: &str) -> impl Iterator<Item = &'a Series> {
    series.iter().filter(move |series| series.get_host() == host)
}

fn collect_points(series: &[Series], host: &str) -> Points {
    select_host(series, host).flat_map(Series::parse_points).collect()
}

/// Returns `None` if no term has a value at or before `time_ms`.
fn sum_latest_values(terms: &[Points], time_ms: i64) -> Option<f64> {
    terms.iter().filter_map(|points| find_latest_value(points, time_ms)).reduce(|sum, value| sum + value)
}

impl JobSeries {
    /// The host of the only CPU series, if there is only one.
    pub fn find_single_host(&self) -> Option<&str> {
        if let [series] = &self.cpu_seconds_terms[0][..] { Some(series.get_host()) } else { None }
    }

    fn collect_gpus(&self, host: &str) -> Vec<GpuPoints> {
        let mut gpus = BTreeMap::new();
        for series in select_host(&self.gpu_percent, host) {
            let gpu = gpus.entry(series.get_label(self.gpu_label)).or_insert_with(|| GpuPoints::new(series));
            gpu.percent.extend(series.parse_points());
        }
        let unit_bytes = self.gpu_memory_unit_bytes as f64;
        for series in select_host(&self.gpu_memory, host) {
            let gpu = gpus.entry(series.get_label(self.gpu_label)).or_insert_with(|| GpuPoints::new(series));
            gpu.memory_bytes.extend(series.parse_points().map(|(time_ms, amount)| (time_ms, amount * unit_bytes)));
        }
        gpus.into_values().collect()
    }

    /// Builds the recording of the node that the series call `host`, for a job that started at `start_ms`.
    pub fn build_recording(&self, mut header: NodeHeader, host: &str, start_ms: i64) -> Option<NodeRecording> {
        let [cpu_terms, memory_terms] = [&self.cpu_seconds_terms, &self.memory_bytes_terms]
            .map(|terms| terms.iter().map(|term| collect_points(term, host)).collect::<Vec<_>>());
        let peaks = collect_points(&self.memory_peak_bytes, host);
        let gpus = self.collect_gpus(host);

        let initial_values = NodeValues::from_iter([(Metric::CpuTime, 0)]);
        let mut samples = vec![Sample { time_ms: start_ms, values: initial_values, ..Sample::default() }];
        for &time_ms in cpu_terms[0].keys().filter(|&&time_ms| time_ms > start_ms) {
            let previous = &samples[samples.len() - 1];
            let cpu_ms = sum_latest_values(&cpu_terms, time_ms).map(|seconds| (seconds * 1000.0) as u64);
            let memory = sum_latest_values(&memory_terms, time_ms).map(|bytes| bytes as u64);
            let previous_upper_bound = previous.values.get(Metric::MemoryUpperBound);
            // The exported peak belongs to this interval only if it exceeds every earlier one.
            let exported_peak = find_latest_value(&peaks, time_ms).map(|bytes| bytes as u64);
            let memory_peak = if exported_peak > previous_upper_bound { exported_peak.max(memory) } else { memory };
            let mut values = NodeValues::default();
            values.set(Metric::CpuTime, previous.values.get(Metric::CpuTime).max(cpu_ms));
            values.set(Metric::Memory, memory);
            values.set(Metric::MemoryPeak, memory_peak);
            values.set(Metric::MemoryUpperBound, previous_upper_bound.max(memory_peak));
            let gpus = gpus.iter().map(|gpu| gpu.compute_values(previous.time_ms, time_ms)).collect();
            samples.push(Sample { time_ms, values, gpus });
        }
        let scrape_count = samples.len() - 1;
        if scrape_count < MIN_SCRAPE_COUNT {
            return None;
        }
        let limits = collect_points(&self.memory_limit_bytes, host);
        header.memory_limit_bytes = limits.last_key_value().map(|(_, &bytes)| bytes as u64);
        header.gpu_models = gpus.into_iter().map(|gpu| gpu.model).collect();
        Some(NodeRecording { header, samples, may_miss_spikes: true, ..NodeRecording::default() })
    }
}
