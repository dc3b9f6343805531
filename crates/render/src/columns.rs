//! The fields of a job, as record values and as table cells.

use std::sync::LazyLock;

use analysis::figures::{Figures, rate_cpu_usage, rate_limit_usage, rate_utilization};
use analysis::layout::get_node_allocations;
use jiff::tz::TimeZone;
use model::units::{ClockDuration, HumanBytes, Percent};
use model::{CpuSource, Job, JobTotals, MemorySource, Metric, State, Unit};

use crate::record::{Record, Value, record};
use crate::style::Style;
use crate::table::{ColumnKind, Header, Table};
use crate::text::{SECONDS_PER_HOUR, format_local_time, format_number};

pub(crate) struct Column {
    /// The field name in records.
    pub name: &'static str,
    title: String,
    kind: ColumnKind,
    format: CellFormat,
    source: ValueSource,
}

enum ValueSource {
    Field(for<'a> fn(&'a Job) -> Value<'a>),
    Total(Metric),
}

#[derive(Clone, Copy)]
enum CellFormat {
    Plain,
    State,
    Duration,
    Bytes,
    BytesPerSecond,
    /// Bytes, with the symbol of a [`PeakBound`].
    MemoryPeak,
    /// A percentage, styled by this function of the job and the ratio.
    Ratio(fn(&Job, f64) -> Style),
}

const CPU_RATIO: CellFormat = CellFormat::Ratio(|job, _| rate_cpu_usage(job).into());
const MEMORY_RATIO: CellFormat = CellFormat::Ratio(get_memory_style);
const TIME_RATIO: CellFormat = CellFormat::Ratio(get_time_style);
const GPU_RATIO: CellFormat = CellFormat::Ratio(|_, ratio| Some(rate_utilization(ratio)).into());

/// A lower bound on the memory `efficiency` is not rated.
pub(crate) fn get_memory_style(job: &Job, efficiency: f64) -> Style {
    (!job.is_memory_lower_bound()).then(|| rate_limit_usage(efficiency)).into()
}

/// The time `efficiency` is rated only once the job has ended.
pub(crate) fn get_time_style(job: &Job, efficiency: f64) -> Style {
    job.has_ended().then(|| rate_limit_usage(efficiency)).into()
}

macro_rules! columns {
    ($($name:literal $title:literal $kind:ident $format:expr, |$job:ident| $value:expr;)+) => {
        [$(Column {
            name: $name,
            title: $title.into(),
            kind: ColumnKind::$kind,
            format: $format,
            source: ValueSource::Field(|$job| $value.into()),
        }),+]
    };
}

/// Every column, in output order.
pub(crate) static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
    use CellFormat::{Bytes, Duration, MemoryPeak, Plain};
    let leading = columns! {
        "id" "JOB" Fixed Plain, |job| &job.id;
        "raw_id" "RAW ID" Fixed Plain, |job| &job.raw_id;
        "cluster" "CLUSTER" Text Plain, |job| &job.cluster;
        "name" "NAME" Text Plain, |job| &job.name;
        "user" "USER" Text Plain, |job| &job.user;
        "group" "GROUP" Text Plain, |job| &job.group;
        "account" "ACCOUNT" Text Plain, |job| &job.account;
        "partition" "PARTITION" Text Plain, |job| &job.partition;
        "qos" "QOS" Text Plain, |job| &job.qos;
        "state" "STATE" Fixed CellFormat::State, |job| job.state.map(State::name);
        "exit_code" "EXIT" Number Plain, |job| job.exit_code;
        "signal" "SIGNAL" Number Plain, |job| job.signal;
        "submit" "SUBMIT" Fixed Plain, |job| job.submit.map(Value::Timestamp);
        "start" "START" Fixed Plain, |job| job.start.map(Value::Timestamp);
        "end" "END" Fixed Plain, |job| job.end.map(Value::Timestamp);
        "elapsed_seconds" "ELAPSED" Number Duration, |job| get_elapsed_value(job);
        "time_limit_seconds" "LIMIT" Number Duration, |job| job.time_limit_seconds;
        "time_efficiency" "TIME%" Number TIME_RATIO, |job| job.time_efficiency();
        "cpus" "CPUS" Number Plain, |job| job.cpu_count;
        "gpus" "GPUS" Number Plain, |job| job.gpu_count;
        "memory_requested_bytes" "MEMORY" Number Bytes, |job| job.memory_requested_bytes;
        "cpu_seconds" "CPU TIME" Number Duration, |job| job.usage.cpu_seconds;
        "cpu_efficiency" "CPU%" Number CPU_RATIO, |job| job.cpu_efficiency();
        "cpu_hours_allocated" "CORE-H" Number Plain, |job| job.core_seconds().map(|seconds| seconds / SECONDS_PER_HOUR);
        "memory_peak_bytes" "PEAK" Number MemoryPeak, |job| job.usage.memory_peak_bytes;
        "memory_peak_at_most_bytes" "AT MOST" Number Bytes, |job| job.memory_upper_bound();
        "memory_peak_source" "SOURCE" Fixed Plain, |job| job.usage.memory_source.map(MemorySource::name);
        "memory_peak_includes_cache" "CACHE" Fixed Plain, |job| job.usage.includes_page_cache;
        "memory_efficiency" "MEM%" Number MEMORY_RATIO, |job| job.memory_efficiency();
        "gpu_utilization" "GPU%" Number GPU_RATIO, |job| job.usage.gpu_utilization;
        "gpu_memory_peak_bytes" "GPU MEM" Number Bytes, |job| job.usage.gpu_memory_peak_bytes;
    };
    let trailing = columns! {
        "energy_joules" "JOULES" Number Plain, |job| job.usage.energy_joules;
        "node_count" "NODES" Number Plain, |job| job.node_count;
        "node_list" "NODE LIST" Text Plain, |job| &job.node_list;
    };
    // Other totals come last, so that a new metric shifts no CSV column.
    let (disk_totals, other_totals): (Vec<_>, Vec<_>) =
        JobTotals::METRICS.into_iter().partition(|metric| matches!(metric, Metric::DiskRead | Metric::DiskWritten));
    let to_columns = |metrics: Vec<Metric>| metrics.into_iter().map(Column::from_total);
    leading.into_iter().chain(to_columns(disk_totals)).chain(trailing).chain(to_columns(other_totals)).collect()
});

/// An integer, unless fractions of a second are known.
fn get_elapsed_value(job: &Job) -> Value<'_> {
    let exact_seconds = job.details.as_ref().and_then(|details| details.exact_elapsed_seconds);
    exact_seconds.map_or(job.elapsed_seconds.into(), Value::from)
}

/// Finds a column by its field name, with or without the unit suffix, by an alias, or by its title.
pub(crate) fn find_column(name: &str) -> Option<&'static Column> {
    let name = name.trim().to_ascii_lowercase().replace('-', "_");
    let name = match name.as_str() {
        "jobid" => "id",
        "jobname" => "name",
        "cpueff" | "cpu" => "cpu_efficiency",
        "memeff" | "mem" => "memory_efficiency",
        "timeeff" => "time_efficiency",
        "nodelist" => "node_list",
        other => other,
    };
    let matches_name = |column: &&Column| matches!(column.name.strip_prefix(name), Some("" | "_seconds" | "_bytes"));
    COLUMNS.iter().find(matches_name).or_else(|| COLUMNS.iter().find(|column| column.title.eq_ignore_ascii_case(name)))
}

/// The record of every column, and of the job's nodes.
pub(crate) fn build_job_record(job: &Job) -> Record<'_> {
    let nodes = get_node_allocations(job).into_iter().map(|node| {
        record! {
            "name": node.name.to_string(),
            "cpus": node.cpu_count,
            "cpus_source": node.cpu_source.map(CpuSource::name),
            "cpu_seconds": node.cpu_seconds,
            "memory_peak_bytes": node.memory_peak_bytes,
        }
    });
    COLUMNS.iter().map(|column| column.get_field(job)).chain([("nodes", Value::from_items(nodes))]).collect()
}

/// How a job's memory figure relates to its true peak.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PeakBound {
    Exact,
    Lower,
    /// The figure includes the page cache.
    Upper,
}

impl PeakBound {
    pub fn from_job(job: &Job) -> Self {
        if job.is_memory_lower_bound() {
            Self::Lower
        } else if job.usage.includes_page_cache == Some(true) {
            Self::Upper
        } else {
            Self::Exact
        }
    }

    pub fn get_symbol(self) -> &'static str {
        match self {
            Self::Exact => "",
            Self::Lower => "≥",
            Self::Upper => "≤",
        }
    }
}

impl Column {
    fn from_total(metric: Metric) -> Self {
        let definition = metric.definition();
        let format = match definition.unit {
            Unit::Bytes => CellFormat::Bytes,
            Unit::BytesPerSecond => CellFormat::BytesPerSecond,
            Unit::Milliseconds => CellFormat::Duration,
            Unit::BasisPoints => CellFormat::Ratio(|_, _| Style::Plain),
            Unit::Count | Unit::Milliwatts | Unit::Millijoules => CellFormat::Plain,
        };
        let title = definition.title.to_uppercase();
        Self { name: definition.name, title, kind: ColumnKind::Number, format, source: ValueSource::Total(metric) }
    }

    pub fn build_header(&self) -> Header {
        Header::new(&self.title, self.kind)
    }

    #[inline]
    pub fn get_value<'a>(&self, job: &'a Job) -> Value<'a> {
        match self.source {
            ValueSource::Field(get_value) => get_value(job),
            ValueSource::Total(metric) if metric.definition().unit.scale() == 1 => job.usage.totals.get(metric).into(),
            ValueSource::Total(metric) => job.usage.totals.get_output(metric).into(),
        }
    }

    #[inline]
    pub fn get_field<'a>(&self, job: &'a Job) -> (&'static str, Value<'a>) {
        (self.name, self.get_value(job))
    }

    pub fn add_cell<'t>(&self, table: &'t mut Table, job: &Job, zone: &TimeZone) -> &'t mut Table {
        match (self.get_value(job), self.format) {
            (Value::Text(state), CellFormat::State) => table.add_styled(state, job.state),
            (Value::Text(text), _) => table.add_plain(text),
            (Value::Bool(flag), _) => table.add_plain(if flag { "yes" } else { "no" }),
            (Value::Timestamp(seconds), _) => table.add_plain(format_local_time(seconds, zone, "%Y-%m-%d %H:%M")),
            (Value::Integer(seconds), CellFormat::Duration) => table.add_plain(ClockDuration(seconds as u64)),
            (Value::Float(seconds), CellFormat::Duration) => table.add_plain(ClockDuration(seconds.round() as u64)),
            (Value::Integer(bytes), CellFormat::Bytes) => table.add_plain(HumanBytes(bytes as u64)),
            (Value::Integer(rate), CellFormat::BytesPerSecond) => {
                table.add_plain(format_args!("{}/s", HumanBytes(rate as u64)))
            }
            (Value::Integer(bytes), CellFormat::MemoryPeak) => {
                table.add_plain(format_args!("{}{}", PeakBound::from_job(job).get_symbol(), HumanBytes(bytes as u64)))
            }
            (Value::Integer(number), _) => table.add_plain(number),
            (Value::Float(ratio), CellFormat::Ratio(get_style)) => {
                table.add_styled(Percent(ratio), get_style(job, ratio))
            }
            (Value::Float(number), _) => table.add_plain(format_number(number)),
            (Value::Null | Value::List(_) | Value::Record(_), _) => table.add_unknown(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_job_total_is_a_field_that_is_null_when_unknown() {
        for metric in JobTotals::METRICS {
            let definition = metric.definition();
            let column = find_column(definition.name).unwrap();
            let mut job = Job::default();
            assert_eq!(column.get_value(&job), Value::Null);
            job.usage.totals.set(metric, 3 * definition.unit.scale());
            assert!(matches!(column.get_value(&job), Value::Integer(3) | Value::Float(3.0)), "{}", definition.name);
        }
    }
}
