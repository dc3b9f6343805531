//! Converts a meter's polls into the frames of a recording.

use std::time::{Duration, Instant};

use model::{EndReason, Frame, NodeHeader};

use crate::meter::Meter;
use crate::schedule::SamplingSchedule;
use crate::system;

/// A sample is due at this fraction of its interval, so that timer jitter doesn't delay it by a whole poll.
const SAMPLE_DUE_FRACTION: f64 = 0.95;
/// Jobs on one node are polled together, so some of them early.
const SHARED_SAMPLE_DUE_FRACTION: f64 = 0.7;
/// The top commands follow each of the first samples, and later only every [`COMMAND_FRAME_PERIOD`]th.
const INITIAL_COMMAND_FRAME_COUNT: u64 = 30;
const COMMAND_FRAME_PERIOD: u64 = 10;
/// With more jobs on the node, polls are too rare for a slow moving average of their cost.
const MAX_JOBS_FOR_SLOW_AVERAGE: u32 = 8;
/// The first poll reads every process, and costs about this many typical ones.
const FIRST_POLL_COST_RATIO: u32 = 8;
/// A poll that finds many new processes is an outlier, so its cost is capped at this multiple of the average plus a
/// margin.
const MAX_POLL_COST_RATIO: u32 = 4;
const POLL_COST_MARGIN: Duration = Duration::from_micros(200);

/// Whether a poll yields a sample. The first poll of a recording always does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleMode {
    /// If the sample interval has passed.
    Scheduled,
    /// Always.
    Forced,
    /// Never; the next sample has the peak of all the time since the previous one.
    Suppressed,
}

/// Polls a meter, and produces one node's frames.
pub struct Recorder {
    /// The source of the samples.
    pub meter: Meter,
    pub(crate) schedule: SamplingSchedule,
    pub(crate) header: NodeHeader,
    gpu_count: usize,
    last_sample_at: Option<Instant>,
    sample_count: u64,
    average_poll_cost: Option<Duration>,
}

impl Recorder {
    /// The recorder completes `header` with what `meter` finds.
    pub fn new(meter: Meter, schedule: SamplingSchedule, header: NodeHeader) -> Self {
        Self { meter, schedule, header, gpu_count: 0, last_sample_at: None, sample_count: 0, average_poll_cost: None }
    }

    /// Polls the meter, and returns the frames of a sample if `mode` calls for one.
    pub fn poll(&mut self, mode: SampleMode) -> Vec<Frame> {
        let initial_cpu_time = system::get_thread_cpu_time();
        self.meter.poll();
        let frames = if self.is_sample_due(mode) { self.build_frames(mode) } else { Vec::new() };
        self.update_poll_cost(system::get_thread_cpu_time() - initial_cpu_time);
        frames
    }

    /// The time to wait before the next poll.
    pub fn compute_poll_interval(&self) -> Duration {
        self.schedule.compute_poll_interval(&self.meter, self.average_poll_cost.unwrap_or_default())
    }

    /// Makes the next frames start a separate recording.
    pub(crate) fn reset(&mut self) {
        self.last_sample_at = None;
        self.gpu_count = 0;
        self.sample_count = 0;
    }

    /// Completes the last poll's `frames` with a sample, if they have none, and with the end frame.
    pub(crate) fn append_end(&mut self, frames: &mut Vec<Frame>, reason: EndReason) {
        if frames.is_empty() {
            *frames = self.build_frames(SampleMode::Forced);
        }
        frames.push(Frame::End(reason));
    }

    fn is_sample_due(&self, mode: SampleMode) -> bool {
        let Some(last_sample_at) = self.last_sample_at else { return true };
        let fraction = if self.schedule.job_count > 1 { SHARED_SAMPLE_DUE_FRACTION } else { SAMPLE_DUE_FRACTION };
        match mode {
            SampleMode::Scheduled => {
                last_sample_at.elapsed()
                    >= self.schedule.compute_sample_interval(self.meter.get_age()).mul_f64(fraction)
            }
            SampleMode::Forced => true,
            SampleMode::Suppressed => false,
        }
    }

    fn update_poll_cost(&mut self, cost: Duration) {
        self.average_poll_cost = Some(match self.average_poll_cost {
            average if self.schedule.job_count > MAX_JOBS_FOR_SLOW_AVERAGE => (average.unwrap_or_default() + cost) / 2,
            None => cost / FIRST_POLL_COST_RATIO,
            Some(average) => (average * 3 + cost.min(average * MAX_POLL_COST_RATIO + POLL_COST_MARGIN)) / 4,
        });
    }

    fn build_frames(&mut self, mode: SampleMode) -> Vec<Frame> {
        let mut frames = Vec::new();
        if self.last_sample_at.is_none() {
            frames.push(Frame::Node(NodeHeader {
                memory_limit_bytes: self.meter.memory_limit_bytes(),
                threads_per_core: self.meter.read_threads_per_core(),
                counts_from_start: self.header.counts_from_start || self.meter.has_cgroup_accounting(),
                ..self.header.clone()
            }));
        }
        let sample = self.meter.take_sample();
        if sample.gpus.len() != self.gpu_count {
            self.gpu_count = sample.gpus.len();
            frames.push(Frame::GpuModels(self.meter.list_gpus().into_iter().map(|gpu| gpu.model).collect()));
        }
        frames.push(Frame::Sample(sample));
        if mode == SampleMode::Forced
            || self.sample_count < INITIAL_COMMAND_FRAME_COUNT
            || self.sample_count.is_multiple_of(COMMAND_FRAME_PERIOD)
        {
            frames.push(Frame::Commands(self.meter.select_top_commands()));
        }
        self.last_sample_at = Some(Instant::now());
        self.sample_count += 1;
        frames
    }
}
