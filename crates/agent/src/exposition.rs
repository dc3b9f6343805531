//! The running jobs in Prometheus's text format: the series of Jobstats' exporters, and those of the metric registry.

use std::collections::BTreeMap;
use std::fmt::Write;

use collector::{GpuInfo, NodeJob, UsageBreakdown};
use model::{Metric, MetricValues, Sample, Text};

const BASIS_POINTS_PER_PERCENT: f64 = 100.0;

/// What is exported of one job.
#[derive(Default)]
struct JobReading {
    raw_id: Text,
    node: Text,
    uid: Option<u32>,
    cpu_count: Option<u32>,
    sample: Sample,
    breakdown: UsageBreakdown,
    memory_limit_bytes: Option<u64>,
    /// Since the job's start.
    memory_peak_bytes: u64,
    /// In the order of [`Sample::gpus`].
    gpus: Vec<GpuInfo>,
}

impl JobReading {
    fn from_job<T>(job: &mut NodeJob<T>) -> Self {
        Self {
            raw_id: job.key.raw_id.clone(),
            node: job.key.node.clone(),
            uid: job.key.process_uid,
            cpu_count: job.cpu_count(),
            sample: job.sample().clone(),
            breakdown: job.meter_mut().read_breakdown(),
            memory_limit_bytes: job.meter().memory_limit_bytes(),
            memory_peak_bytes: job.meter().memory_peak_bytes(),
            gpus: job.meter().list_gpus(),
        }
    }
}

fn format_labels(labels: &[(&str, &str)]) -> String {
    let escape_value = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escape_value(value))).collect::<Vec<_>>().join(",")
}

fn convert_to_float(value: Option<u64>) -> Option<f64> {
    value.map(|value| value as f64)
}

#[derive(Default)]
struct Exposition {
    /// The format requires each metric's lines to be adjacent.
    lines_by_metric: BTreeMap<&'static str, String>,
}

impl Exposition {
    /// An unknown `value` adds no line.
    fn add_series(&mut self, name: &'static str, labels: &str, value: Option<f64>) {
        if let Some(value) = value {
            let _ = writeln!(self.lines_by_metric.entry(name).or_default(), "{name}{{{labels}}} {value}");
        }
    }

    fn add_registry_series<const SET: u8, const N: usize>(&mut self, labels: &str, values: &MetricValues<SET, N>) {
        for metric in MetricValues::<SET, N>::METRICS {
            if let Some(name) = metric.definition().prometheus_name {
                self.add_series(name, labels, values.get_output(metric));
            }
        }
    }

    fn add_node_series(&mut self, job: &JobReading) {
        let labels = format_labels(&[("jobid", &job.raw_id), ("step", ""), ("task", ""), ("hostname", &job.node)]);
        let UsageBreakdown { system_time_ratio, shmem_bytes, cache_bytes } = job.breakdown;
        let cpu_seconds = Metric::CpuTime.definition().unit.to_output(job.sample.cpu_ms());
        let memory_bytes = job.sample.memory_bytes();
        let shmem_bytes = shmem_bytes.map(|bytes| bytes.min(memory_bytes));
        for (name, value) in [
            ("cgroup_cpus", job.cpu_count.map(f64::from)),
            ("cgroup_cpu_total_seconds", Some(cpu_seconds)),
            ("cgroup_cpu_user_seconds", system_time_ratio.map(|ratio| cpu_seconds * (1.0 - ratio))),
            ("cgroup_cpu_system_seconds", system_time_ratio.map(|ratio| cpu_seconds * ratio)),
            ("cgroup_memory_rss_bytes", Some((memory_bytes - shmem_bytes.unwrap_or(0)) as f64)),
            ("cgroup_memory_shmem_bytes", convert_to_float(shmem_bytes)),
            ("cgroup_memory_cache_bytes", convert_to_float(cache_bytes)),
            ("cgroup_memory_used_bytes", cache_bytes.map(|bytes| (bytes + memory_bytes) as f64)),
            ("cgroup_memory_total_bytes", convert_to_float(job.memory_limit_bytes)),
            ("cgroup_uid", job.uid.map(f64::from)),
            ("jobmeter_memory_peak_bytes", Some(job.memory_peak_bytes as f64)),
        ] {
            self.add_series(name, &labels, value);
        }
        self.add_registry_series(&labels, &job.sample.values);
    }

    fn add_gpu_series(&mut self, job: &JobReading) {
        for (index, (gpu, values)) in job.gpus.iter().zip(&job.sample.gpus).enumerate() {
            let labels = format_labels(&[
                ("jobid", &job.raw_id),
                ("userid", &job.uid.unwrap_or(0).to_string()),
                ("minor_number", &gpu.minor_number.unwrap_or(index as u32).to_string()),
                ("uuid", &gpu.uuid),
                ("name", &gpu.model),
                ("hostname", &job.node),
            ]);
            let get_value = |metric| convert_to_float(values.get(metric));
            let percent = get_value(Metric::GpuUtilization).map(|basis_points| basis_points / BASIS_POINTS_PER_PERCENT);
            for (name, value) in [
                ("nvidia_gpu_duty_cycle", percent),
                ("nvidia_gpu_memory_used_bytes", get_value(Metric::GpuMemory)),
                ("nvidia_gpu_memory_total_bytes", convert_to_float(gpu.total_memory_bytes)),
                ("nvidia_gpu_power_usage_milliwatts", get_value(Metric::GpuPower)),
                ("nvidia_gpu_jobId", job.raw_id.parse().ok()),
                ("nvidia_gpu_jobUid", job.uid.map(f64::from)),
            ] {
                self.add_series(name, &labels, value);
            }
            self.add_registry_series(&labels, values);
        }
    }
}

fn format_readings(readings: impl IntoIterator<Item = JobReading>) -> String {
    let mut exposition = Exposition::default();
    for reading in readings {
        exposition.add_node_series(&reading);
        exposition.add_gpu_series(&reading);
    }
    exposition.lines_by_metric.into_iter().map(|(name, lines)| format!("# TYPE {name} gauge\n{lines}")).collect()
}

/// Formats the running `jobs`. Of several with one id only the last is exported, since a series must be unique.
pub(crate) fn format_jobs<T>(jobs: &mut [NodeJob<T>]) -> String {
    let mut seen_ids = foldhash::HashSet::default();
    let latest_jobs = jobs.iter_mut().rev().filter(|job| !job.has_ended && seen_ids.insert(job.key.raw_id.clone()));
    format_readings(latest_jobs.map(JobReading::from_job))
}

#[cfg(test)]
mod tests {
    use model::{GpuValues, NodeValues};

    use super::*;

    const NODE_LABELS: &str = r#"{jobid="12",step="",task="",hostname="n1"}"#;
    const GPU_LABELS: &str = r#"{jobid="12",userid="7",minor_number="0",uuid="",name="A \"B\"",hostname="n1"}"#;

    /// Formats a job with one GPU, for which every metric has the sampled value 1500.
    fn format_example_job() -> String {
        let entries = || Metric::ALL.iter().map(|&metric| (metric, 1500));
        format_readings([JobReading {
            raw_id: "12".into(),
            node: "n1".into(),
            uid: Some(7),
            sample: Sample {
                time_ms: 0,
                values: NodeValues::from_iter(entries()),
                gpus: [GpuValues::from_iter(entries())].into(),
            },
            breakdown: UsageBreakdown { shmem_bytes: Some(500), ..UsageBreakdown::default() },
            gpus: vec![GpuInfo { model: "A \"B\"".into(), ..GpuInfo::default() }],
            ..JobReading::default()
        }])
    }

    #[test]
    fn jobstats_series_have_their_labels_and_units() {
        let text = format_example_job();
        for expected_line in [
            format!("cgroup_cpu_total_seconds{NODE_LABELS} 1.5"),
            format!("cgroup_memory_rss_bytes{NODE_LABELS} 1000"),
            format!("nvidia_gpu_duty_cycle{GPU_LABELS} 15"),
            format!("nvidia_gpu_power_usage_milliwatts{GPU_LABELS} 1500"),
        ] {
            assert!(text.lines().any(|line| line == expected_line), "{expected_line} in {text}");
        }
        assert!(!text.contains("cgroup_cpus"), "an unknown value has no series");
    }

    #[test]
    fn every_registry_metric_with_a_prometheus_name_is_exported_once() {
        let text = format_example_job();
        for definition in Metric::ALL.iter().map(|metric| metric.definition()) {
            let Some(name) = definition.prometheus_name else { continue };
            let labels = if definition.scope == model::Scope::Gpu { GPU_LABELS } else { NODE_LABELS };
            let lines: Vec<_> = text.lines().filter(|line| line.starts_with(&format!("{name}{{"))).collect();
            assert_eq!(lines, [format!("{name}{labels} {}", definition.unit.to_output(1500))]);
        }
    }
}
