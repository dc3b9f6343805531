//! The labeled lines of the reports of jobs and arrays.

use jiff::tz::TimeZone;
use model::units::{Count, HumanBytes, HumanDuration};
use model::{Job, MIB, Metric};

use crate::text::{format_hours, format_local_time, join_present};

const MIN_REPORTED_QUEUE_SECONDS: i64 = 5;
const MIN_REPORTED_IO_BYTES: u64 = MIB;

/// The user, the account, the partition and the cluster.
pub(super) fn format_owner(job: &Job) -> String {
    let parts =
        [("", &job.user), ("account ", &job.account), ("partition ", &job.partition), ("cluster ", &job.cluster)];
    join_present(parts.map(|(label, value)| (!value.is_empty()).then(|| format!("{label}{value}"))), ", ")
}

/// A label and a value for the latest stage that `job` has reached.
pub(super) fn build_time_property(job: &Job, zone: &TimeZone) -> (&'static str, String) {
    let format_date = |timestamp| format_local_time(timestamp, zone, "%Y-%m-%d");
    let format_datetime = |timestamp| format_local_time(timestamp, zone, "%Y-%m-%d %H:%M:%S");
    let Some(start) = job.start else {
        let Some(submit) = job.submit else { return ("Submitted", String::new()) };
        let expected_start = job.details.as_ref().and_then(|details| details.expected_start);
        let estimate = expected_start.map(|start| format!(", and expected to start {}", format_datetime(start)));
        return ("Submitted", format_datetime(submit) + &estimate.unwrap_or_default());
    };
    let queue_time = match job.submit.map(|submit| start - submit) {
        Some(seconds @ MIN_REPORTED_QUEUE_SECONDS..) => format!(", after waiting {}", HumanDuration(seconds as f64)),
        _ => String::new(),
    };
    let Some(end) = job.end else { return ("Started", format_datetime(start) + &queue_time) };
    let is_same_day = format_date(start) == format_date(end);
    let end_text = if is_same_day { format_local_time(end, zone, "%H:%M:%S") } else { format_datetime(end) };
    ("Ran", format!("{} to {end_text}{queue_time}", format_datetime(start)))
}

pub(super) fn format_request(job: &Job) -> String {
    let parts = [
        job.cpu_count.map(|count| Count(count.into(), "CPU").to_string()),
        job.gpu_count.filter(|&count| count > 0).map(|count| Count(count.into(), "GPU").to_string()),
        job.memory_requested_bytes.map(|bytes| HumanBytes(bytes).to_string()),
        job.time_limit_seconds.map(|seconds| HumanDuration(seconds.into()).to_string()),
    ];
    join_present(parts, ", ")
}

/// Empty if the I/O is unknown or negligible.
pub(super) fn format_disk_io(job: &Job) -> String {
    let read_bytes = job.usage.totals.get(Metric::DiskRead);
    let written_bytes = job.usage.totals.get(Metric::DiskWritten);
    if read_bytes.max(written_bytes) < Some(MIN_REPORTED_IO_BYTES) {
        return String::new();
    }
    let parts = [(read_bytes, "read"), (written_bytes, "written")];
    join_present(parts.map(|(bytes, verb)| Some(format!("{} {verb}", HumanBytes(bytes?)))), ", ")
}

/// Empty if the energy is unknown.
pub(super) fn format_energy(job: &Job) -> String {
    // A joule is a watt-second.
    let watt_hours = job.usage.energy_joules.map(|joules| format_hours(joules as f64));
    watt_hours.map(|watt_hours| format!("{watt_hours} Wh, for the whole of its nodes")).unwrap_or_default()
}
