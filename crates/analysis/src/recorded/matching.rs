//! Which parts of a recording belong to a run, and how much of it they cover.

use model::{CpuSource, EndReason, Job, JobMetadata, NodeRecording, Recording, Sampling, Span, hostlist, runs};

use crate::timeline::MAX_SAMPLE_GAP_SECONDS;

/// The clocks of the nodes and the scheduler differ a little, and the scheduler's counts whole seconds.
const CLOCK_TOLERANCE_SECONDS: i64 = 5;
/// The sampling interval at a recording's end is estimated from this many gaps.
const RECENT_GAP_COUNT: usize = 5;

/// From the second of the first sample to that of the last.
pub(super) fn get_sampled_span(node: &NodeRecording) -> Option<Span> {
    Some(Span { start: node.samples.first()?.time_ms / 1000, end: node.samples.last()?.time_ms / 1000 })
}

pub(super) fn is_recording_of(node: &NodeRecording, job: &Job) -> bool {
    let Some(sampled) = get_sampled_span(node) else { return false };
    node.header.raw_id == *job.effective_raw_id()
        && runs::is_same_cluster(&node.header.cluster, &job.cluster)
        && job.start.is_some_and(|start| sampled.start >= start - CLOCK_TOLERANCE_SECONDS)
        && job.end.is_none_or(|end| sampled.start <= end + 1)
}

/// How completely the recording of one node covers `job`.
pub(super) fn classify_coverage(node: &NodeRecording, job: &Job) -> Sampling {
    let Some(sampled) = get_sampled_span(node) else { return Sampling::Sparse };
    let has_missed_start = !node.header.counts_from_start
        && job.start.is_some_and(|start| sampled.start > start + 2 * CLOCK_TOLERANCE_SECONDS);
    let missed_seconds = job.last_seen().map_or(0, |end| end - sampled.end);
    let recent_gaps =
        node.samples.array_windows().rev().take(RECENT_GAP_COUNT).map(|[a, b]| (b.time_ms - a.time_ms) / 1000 + 1);
    let next_sample_timeout = 2 * recent_gaps.max().unwrap_or(1) + CLOCK_TOLERANCE_SECONDS;
    let coverage = match node.end_reason {
        _ if has_missed_start => Sampling::Sparse,
        Some(EndReason::LowMemory) => Sampling::Sparse,
        // A scheduler ends a job some time after its script.
        Some(EndReason::JobEnded) if missed_seconds <= MAX_SAMPLE_GAP_SECONDS => Sampling::Complete,
        _ if missed_seconds <= 1 => Sampling::Complete,
        _ if missed_seconds <= next_sample_timeout => Sampling::Sampled,
        _ => Sampling::Sparse,
    };
    if node.may_miss_spikes { coverage.max(Sampling::Sampled) } else { coverage }
}

/// A probe outside the job may detect its end late, or continue into its next run.
pub(super) fn truncate_at_end(node: &mut NodeRecording, job: &Job) {
    let sample_count =
        node.samples.partition_point(|sample| job.end.is_none_or(|end| sample.time_ms / 1000 <= end + 1));
    node.samples.truncate(sample_count + 1);
}

fn is_during_run(job: &Job, time: i64) -> bool {
    job.start.is_some_and(|start| time >= start - CLOCK_TOLERANCE_SECONDS)
        && job.end.is_none_or(|end| time <= end + CLOCK_TOLERANCE_SECONDS)
}

/// Whether metadata from the time of this run names another user. That of other runs is ignored, since ids are reused.
pub(super) fn has_other_owner(job: &Job, recording: &Recording) -> bool {
    recording.metadata.iter().any(|metadata| {
        let is_of_run = runs::is_same_cluster(&metadata.cluster, &job.cluster)
            && (is_during_run(job, metadata.captured_at)
                || metadata.start.is_some_and(|start| is_during_run(job, start)));
        is_of_run && !metadata.user.is_empty() && !job.user.is_empty() && metadata.user != job.user
    })
}

/// Fills in what the scheduler reported while `job` ran, and has discarded since.
pub(super) fn apply_metadata(job: &mut Job, recording: &Recording) {
    let is_of_run = |metadata: &&JobMetadata| {
        metadata.raw_id == *job.effective_raw_id()
            && runs::is_same_cluster(&metadata.cluster, &job.cluster)
            && is_during_run(job, metadata.start.unwrap_or(metadata.captured_at))
    };
    let earlier_records: Vec<Job> = recording.metadata.iter().filter(is_of_run).map(JobMetadata::to_job).collect();
    for earlier in earlier_records {
        job.memory_form = job.memory_form.or(earlier.memory_form);
        if job.cpu_layout.as_ref().is_none_or(|layout| layout.source < CpuSource::Recorded)
            && earlier.cpu_count == job.cpu_count
            && hostlist::expand(&earlier.node_list) == hostlist::expand(&job.node_list)
        {
            job.cpu_layout = earlier.cpu_layout.or(job.cpu_layout.take());
        }
    }
}
