//! How often to poll, and how often to record a sample.

use std::time::Duration;

use crate::meter::Meter;

const MIN_SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_SAMPLE_INTERVAL: Duration = Duration::from_mins(1);
const MAX_AGENT_SAMPLE_INTERVAL: Duration = Duration::from_secs(30);
/// The sample interval is the meter's age divided by this.
const SAMPLE_AGE_DIVISOR: u32 = 60;

const MIN_CGROUP_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MIN_JOB_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MIN_COMMAND_POLL_INTERVAL: Duration = Duration::from_millis(15);
/// The poll interval grows with the meter's age up to this; expensive polls may lengthen it further.
const MAX_AGE_BASED_POLL_INTERVAL: Duration = Duration::from_secs(10);
const CGROUP_POLL_AGE_DIVISOR: u32 = 100;
const PROCESS_POLL_AGE_DIVISOR: u32 = 300;

/// The ratio of the poll interval to a poll's CPU time, which limits the overhead to 0.04% of a core.
const IDLE_RATIO: f64 = 2500.0;
/// Without a cgroup, the ratio starts at this value and grows with the meter's age.
const INITIAL_IDLE_RATIO: f64 = 20.0;
const IDLE_RATIO_GROWTH_PER_SECOND: f64 = 10.0;
/// Without a cgroup, a process's CPU time since the previous poll is lost when it exits. Polls are frequent enough to
/// keep that below this fraction of the job's CPU time, but not beyond [`LOSS_LIMIT_IDLE_RATIO`].
const MAX_LOST_CPU_FRACTION: f64 = 0.02;
const LOSS_LIMIT_IDLE_RATIO: u32 = 50;
/// Avoids a division by zero for an idle job.
const MIN_CPUS_USED: f64 = 0.001;

/// The intervals between polls and between samples. Unless the user sets an interval, both grow with the job's age.
#[derive(Clone, Copy, Debug)]
pub struct SamplingSchedule {
    fixed_sample_interval: Option<Duration>,
    /// Applies without cgroup accounting, where only polling finds a process.
    min_poll_interval: Duration,
    max_sample_interval: Duration,
    /// The jobs that share the CPU budget for polling.
    pub(crate) job_count: u32,
}

impl SamplingSchedule {
    /// For a probe that records one job. `interval` is the sample interval that the user has set.
    pub fn for_job(interval: Option<Duration>) -> Self {
        Self {
            fixed_sample_interval: interval,
            min_poll_interval: MIN_JOB_POLL_INTERVAL,
            max_sample_interval: MAX_SAMPLE_INTERVAL,
            job_count: 1,
        }
    }

    /// For `jobmeter run`, whose command may last only milliseconds.
    pub fn for_command(interval: Option<Duration>) -> Self {
        Self { min_poll_interval: MIN_COMMAND_POLL_INTERVAL, ..Self::for_job(interval) }
    }

    pub(crate) fn for_node(interval: Option<Duration>) -> Self {
        Self { max_sample_interval: MAX_AGENT_SAMPLE_INTERVAL, ..Self::for_job(interval) }
    }

    pub(crate) fn compute_sample_interval(self, age: Duration) -> Duration {
        let by_age = (age / SAMPLE_AGE_DIVISOR).clamp(MIN_SAMPLE_INTERVAL, self.max_sample_interval);
        self.fixed_sample_interval.unwrap_or(by_age)
    }

    /// `poll_cost` is the CPU time of a typical poll.
    pub(crate) fn compute_poll_interval(self, meter: &Meter, poll_cost: Duration) -> Duration {
        let age = meter.get_age();
        let idle_ratio = IDLE_RATIO * f64::from(self.job_count);
        let interval = if meter.has_cgroup_accounting() {
            let by_age = (age / CGROUP_POLL_AGE_DIVISOR).clamp(MIN_CGROUP_POLL_INTERVAL, MAX_AGE_BASED_POLL_INTERVAL);
            by_age.max(poll_cost.mul_f64(idle_ratio))
        } else {
            let by_age = (age / PROCESS_POLL_AGE_DIVISOR).min(MAX_AGE_BASED_POLL_INTERVAL);
            let idle_ratio = (age.as_secs_f64() * IDLE_RATIO_GROWTH_PER_SECOND).clamp(INITIAL_IDLE_RATIO, idle_ratio);
            let cpus_used = meter.cpus_used().unwrap_or(0.0).max(MIN_CPUS_USED);
            let by_loss = meter.get_cpu_time().mul_f64(MAX_LOST_CPU_FRACTION / cpus_used);
            let upper_limit = by_loss.max(poll_cost * LOSS_LIMIT_IDLE_RATIO);
            by_age.max(poll_cost.mul_f64(idle_ratio)).min(upper_limit).max(self.min_poll_interval)
        };
        interval.min(self.fixed_sample_interval.unwrap_or(MAX_SAMPLE_INTERVAL))
    }
}
