//! What advice and waste need to know of one run. There is one for each job of a history, so it is small.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use model::{Job, MIB, MemorySource, ResourceUsage, Sampling, State, Text};

use crate::figures::{Figures, has_heavy_io, has_polled_accounting, is_far_above};

/// No job has had this much memory, so a larger figure is a faulty record.
const MAX_PLAUSIBLE_BYTES: u64 = 1 << 56;
/// Sessions are polled at least every two minutes, so a run of this length has 30 samples.
const MIN_WELL_POLLED_SECONDS: u32 = 3600;
/// A polled peak up to this size may be only that of the program's start-up.
const MAX_STARTUP_BYTES: u64 = 32 * MIB;
/// Saved output doesn't state the sampling interval; this is Slurm's default.
const ASSUMED_SAMPLE_INTERVAL_SECONDS: u32 = 30;
/// A run that fails sooner has not begun its work.
const EARLY_FAILURE_SECONDS: u32 = 30;

/// How far a run's memory figure can be relied on, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Confidence {
    LowerBound,
    /// A few polls, which are meaningful only where many runs agree.
    FewSamples,
    Sampled,
    UpperBound,
}

/// Whether a memory figure contains page cache, which grows to fill any limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PageCache {
    /// It contains none.
    Excluded,
    /// It may contain some.
    Possible,
    /// It does.
    Included,
}

#[derive(Clone, Debug)]
pub(crate) struct RunSummary {
    /// Equal for runs that are indistinguishable before they start: an array's tasks, or identical submissions.
    pub submission_key: u64,
    pub name: Text,
    pub array_index: Option<u64>,
    /// The submit time and the job number.
    pub sort_key: (i64, u64),
    pub state: Option<State>,
    pub start: Option<i64>,
    pub elapsed_seconds: u32,
    pub time_limit_seconds: Option<u32>,
    pub memory_requested_bytes: Option<u64>,
    pub cpu_seconds: Option<f32>,
    /// The highest figure for the job's fullest node.
    pub node_memory_bytes: Option<u64>,
    pub confidence: Confidence,
    pub page_cache: PageCache,
    pub has_heavy_io: bool,
    pub gpu_utilization: Option<f32>,
    pub active_gpu_count: Option<u32>,
}

fn classify_page_cache(usage: &ResourceUsage) -> PageCache {
    let has_distant_bound = usage
        .memory_upper_bound_bytes
        .zip(usage.memory_peak_bytes)
        .is_some_and(|(bound, peak)| is_far_above(bound, peak));
    match usage.sampling {
        _ if usage.includes_page_cache == Some(true) => PageCache::Included,
        Some(Sampling::Partial) => PageCache::Possible,
        // Beside a monitor's samples, accounting's upper bound stays where it is higher.
        Some(Sampling::Sampled) if usage.memory_source == Some(MemorySource::Measured) && has_distant_bound => {
            PageCache::Possible
        }
        _ => PageCache::Excluded,
    }
}

fn classify_confidence(job: &Job) -> Confidence {
    let is_polled = has_polled_accounting(job) && job.usage.memory_source == Some(MemorySource::Accounting);
    match job.usage.sampling {
        _ if job.usage.memory_upper_bound_bytes.is_none() => Confidence::LowerBound,
        Some(Sampling::Complete) => Confidence::UpperBound,
        None if job.elapsed_seconds <= Some(ASSUMED_SAMPLE_INTERVAL_SECONDS) => Confidence::LowerBound,
        Some(Sampling::Sampled) if is_polled && job.elapsed_seconds < Some(MIN_WELL_POLLED_SECONDS) => {
            Confidence::FewSamples
        }
        None | Some(Sampling::Sampled | Sampling::Partial) => Confidence::Sampled,
        Some(Sampling::Sparse) if is_polled && job.usage.memory_peak_bytes > Some(MAX_STARTUP_BYTES) => {
            Confidence::FewSamples
        }
        Some(Sampling::Sparse) => Confidence::LowerBound,
    }
}

impl RunSummary {
    pub fn from_job(job: &Job) -> Self {
        let usage = &job.usage;
        let array = job.split_array_id();
        let submission_key = match array {
            Some((array_id, _)) => FixedState::default().hash_one(array_id),
            None => FixedState::default().hash_one((&job.name, job.memory_requested_bytes, job.time_limit_seconds)),
        };
        let mean_node_peak = usage.memory_peak_bytes.map(|peak| peak / u64::from(job.node_count.unwrap_or(1).max(1)));
        let node_memory_bytes =
            usage.node_memory_upper_bound_bytes.or(usage.memory_upper_bound_bytes).or(mean_node_peak);
        Self {
            submission_key,
            name: job.name.clone(),
            array_index: array.and_then(|(_, index)| index.parse().ok()),
            sort_key: (job.submit.or(job.start).unwrap_or(0), job.number()),
            state: job.state,
            start: job.start,
            elapsed_seconds: job.elapsed_seconds.unwrap_or(0),
            time_limit_seconds: job.time_limit_seconds,
            memory_requested_bytes: job.memory_requested_bytes.filter(|&bytes| bytes < MAX_PLAUSIBLE_BYTES),
            cpu_seconds: if job.is_cpu_time_unreliable() {
                None
            } else {
                usage.cpu_seconds.map(|seconds| seconds as f32)
            },
            node_memory_bytes: node_memory_bytes.filter(|&bytes| bytes < MAX_PLAUSIBLE_BYTES),
            confidence: classify_confidence(job),
            page_cache: classify_page_cache(usage),
            has_heavy_io: has_heavy_io(job),
            gpu_utilization: usage.gpu_utilization.map(|utilization| utilization as f32),
            active_gpu_count: usage.active_gpu_count,
        }
    }

    /// Saved output may lack the state, and its runs then count as completed.
    pub fn is_completed(&self) -> bool {
        matches!(self.state, Some(State::Completed) | None)
    }

    /// Whether the run got far enough to show what it needs.
    pub fn is_informative(&self) -> bool {
        self.is_completed() || self.state == Some(State::OutOfMemory) || self.elapsed_seconds >= EARLY_FAILURE_SECONDS
    }
}
