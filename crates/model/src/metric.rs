//! The registry of sampled metrics. One entry defines a metric for frames, the protocol, JSON, Parquet, Prometheus and
//! charts; a collector supplies its values.

/// What a metric's value describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A job's part of one node.
    Node,
    /// One GPU.
    Gpu,
}

/// The unit of a metric's integer values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A number of events or objects.
    Count,
    /// Bytes.
    Bytes,
    /// Bytes in each second.
    BytesPerSecond,
    /// Output as seconds.
    Milliseconds,
    /// Hundredths of a percent; output as a ratio from 0 to 1.
    BasisPoints,
    /// Output as watts.
    Milliwatts,
    /// Output as joules.
    Millijoules,
}

impl Unit {
    /// How many of this unit make one output unit, which is the unit that the metric's name states.
    pub const fn scale(self) -> u64 {
        match self {
            Self::Count | Self::Bytes | Self::BytesPerSecond => 1,
            Self::Milliseconds | Self::Milliwatts | Self::Millijoules => 1000,
            Self::BasisPoints => 10_000,
        }
    }

    /// Converts a sampled `value` to the output unit.
    #[inline]
    pub fn to_output(self, value: u64) -> f64 {
        value as f64 / self.scale() as f64
    }

    /// Converts `amount` from the output unit to a sampled value.
    pub fn to_sampled(self, amount: f64) -> u64 {
        (amount * self.scale() as f64).round() as u64
    }
}

/// How a metric's samples combine over time. Over nodes and GPUs they add up, except that ratios are averaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregation {
    /// A total since the start, which never decreases. The last sample is the total, and charts show the rate.
    Counter,
    /// An instantaneous value. The last sample represents an interval.
    Gauge,
    /// The mean since the previous sample, so samples are weighted by time.
    Mean,
    /// The maximum since the previous sample.
    Peak,
    /// The maximum since the start, which never decreases.
    HighWaterMark,
}

/// Everything that the formats need to know of a metric.
#[derive(Clone, Copy, Debug)]
pub struct MetricDefinition {
    /// Identifies the metric in frames and on the wire. A released tag is never changed or reused.
    pub tag: u32,
    /// The field name in JSON and the column name in Parquet.
    pub name: &'static str,
    /// The heading of its chart and its table column.
    pub title: &'static str,
    /// What a value describes.
    pub scope: Scope,
    /// The unit of the sampled values.
    pub unit: Unit,
    /// How samples combine over time.
    pub aggregation: Aggregation,
    /// Whether each job has a total of it in [`crate::JobTotals`], and so in JSON and Parquet.
    pub has_job_total: bool,
    /// Whether a job's report has a chart of it, unless all of its values are zero or unknown.
    pub has_chart: bool,
    /// Its name at the agent's Prometheus endpoint, in the output unit. Jobstats' series are not listed here.
    pub prometheus_name: Option<&'static str>,
}

impl MetricDefinition {
    const fn new(tag: u32, name: &'static str, title: &'static str, unit: Unit, aggregation: Aggregation) -> Self {
        let scope = Scope::Node;
        Self {
            tag,
            name,
            title,
            scope,
            unit,
            aggregation,
            has_job_total: false,
            has_chart: false,
            prometheus_name: None,
        }
    }

    const fn per_gpu(self) -> Self {
        Self { scope: Scope::Gpu, ..self }
    }

    const fn with_job_total(self) -> Self {
        Self { has_job_total: true, ..self }
    }

    const fn with_chart(self) -> Self {
        Self { has_chart: true, ..self }
    }

    const fn with_prometheus_name(self, name: &'static str) -> Self {
        Self { prometheus_name: Some(name), ..self }
    }
}

macro_rules! metrics {
    ($($(#[$doc:meta])* $variant:ident = ($tag:literal, $name:literal, $title:literal, $unit:ident, $aggregation:ident)
        $(.$option:ident($($argument:expr)?))*;)+) => {
        /// A quantity that collectors sample.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Metric { $($(#[$doc])* $variant),+ }

        const DEFINITIONS: &[MetricDefinition] = &[$(
            MetricDefinition::new($tag, $name, $title, Unit::$unit, Aggregation::$aggregation)$(.$option($($argument)?))*
        ),+];

        impl Metric {
            /// Every metric, in output order.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Returns `None` for a `tag` that only a later release knows.
            #[inline]
            pub const fn from_tag(tag: u32) -> Option<Self> {
                match tag { $($tag => Some(Self::$variant),)+ _ => None }
            }
        }
    };
}

metrics! {
    /// User and system time of all processes.
    CpuTime = (0, "cpu_seconds", "Cores", Milliseconds, Counter).with_chart();
    /// Memory that cannot be reclaimed: anonymous, shared and swapped pages.
    Memory = (1, "memory_bytes", "Current memory", Bytes, Gauge);
    /// A lower bound on the peak of [`Metric::Memory`] since the previous sample.
    MemoryPeak = (2, "memory_peak_bytes", "Memory", Bytes, Peak).with_chart();
    /// An upper bound on the peak of [`Metric::Memory`] since the start.
    MemoryUpperBound = (3, "memory_peak_at_most_bytes", "Memory upper bound", Bytes, HighWaterMark);
    /// Bytes read by all processes.
    DiskRead = (4, "disk_read_bytes", "Read", Bytes, Counter).with_job_total();
    /// Bytes written by all processes.
    DiskWritten = (5, "disk_written_bytes", "Written", Bytes, Counter).with_job_total();
    /// Live processes.
    ProcessCount = (6, "processes", "Processes", Count, Gauge);
    /// Threads of the live processes.
    ThreadCount = (7, "threads", "Threads", Count, Gauge);
    /// Time for which the cgroup's CPU quota throttled the job.
    ThrottledTime = (8, "throttled_seconds", "Throttled", Milliseconds, Counter);
    /// Processes that the kernel killed at a memory limit.
    OomKills = (9, "oom_kills", "OOM kills", Count, Counter).with_prometheus_name("jobmeter_oom_kills");
    /// Page faults that had to wait for a disk or for swap.
    MajorPageFaults = (13, "major_page_faults", "Major page faults", Count, Counter)
        .with_job_total().with_chart().with_prometheus_name("jobmeter_major_page_faults");
    /// The share of time in which any kernel ran.
    GpuUtilization = (10, "gpu_utilization", "GPUs", BasisPoints, Mean).per_gpu().with_chart();
    /// Device memory in use.
    GpuMemory = (11, "gpu_memory_bytes", "GPU memory", Bytes, Peak).per_gpu().with_chart();
    /// The board's power draw.
    GpuPower = (12, "gpu_power_watts", "GPU power", Milliwatts, Mean).per_gpu();
}

impl Metric {
    /// The metric's registry entry.
    #[inline]
    pub const fn definition(self) -> &'static MetricDefinition {
        &DEFINITIONS[self as usize]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn tags_and_names_are_unique() {
        assert!(Metric::ALL.iter().all(|&metric| Metric::from_tag(metric.definition().tag) == Some(metric)));
        let names: BTreeSet<_> = Metric::ALL.iter().map(|metric| metric.definition().name).collect();
        assert_eq!(names.len(), Metric::ALL.len());
    }
}
