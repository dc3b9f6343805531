//! Advice on the time limit.

use model::{ResourceRequest, State};

use super::evidence::Evidence;
use super::headroom::{TIME_OVERHEAD_SECONDS, round_time};
use super::reason::{Reason, TimeDecision};
use crate::run_summary::RunSummary;

/// A run that needs more of its limit is too near it.
const NEAR_LIMIT_RATIO: f64 = 0.9;

/// Call this after the advice on CPUs, which it allows for.
pub(super) fn advise_time(evidence: &Evidence, advised: &mut ResourceRequest) -> Option<Reason> {
    let request = &evidence.group.request;
    // At worst, all of the work that ran in parallel runs on the fewer CPUs.
    let delay_per_cpu_second = request
        .cpu_count
        .zip(advised.cpu_count)
        .map_or(0.0, |(old_count, new_count)| 1.0 / f64::from(new_count) - 1.0 / f64::from(old_count));
    let predict_seconds = |run: &&RunSummary| {
        f64::from(run.elapsed_seconds.max(1)) + delay_per_cpu_second * f64::from(run.cpu_seconds.unwrap_or(0.0))
    };
    let max_elapsed_seconds = evidence.runs.iter().map(|run| run.elapsed_seconds).max().unwrap_or(0);
    let max_completed_seconds = evidence.completed_runs.iter().map(|run| run.elapsed_seconds).max();
    let outlasts_completed = |run: &RunSummary| Some(run.elapsed_seconds) > max_completed_seconds;
    let timeouts = evidence.runs.iter().filter(|run| run.state == Some(State::Timeout) && outlasts_completed(run));
    let predictions =
        evidence.runs.iter().filter(|run| run.is_completed() || outlasts_completed(run)).map(predict_seconds);
    let estimate = evidence.estimate_limit(predictions.collect()).map_or(0, round_time);
    let max_prediction = evidence.runs.iter().map(predict_seconds).fold(0.0, f64::max);
    let limit = request.time_limit_seconds;

    let decision = if let Some(seconds) = timeouts.clone().map(predict_seconds).reduce(f64::max) {
        let advised_seconds = round_time(2.0 * seconds - TIME_OVERHEAD_SECONDS).max(limit.unwrap_or(0));
        TimeDecision::RaiseAfterTimeout { timeout_count: timeouts.count(), advised_seconds }
    } else if max_completed_seconds.is_some()
        && limit.is_some_and(|limit| max_prediction > NEAR_LIMIT_RATIO * f64::from(limit))
    {
        TimeDecision::RaiseNearLimit { advised_seconds: estimate }
    } else if evidence.runs.iter().any(|run| outlasts_completed(run) || run.state == Some(State::OutOfMemory)) {
        TimeDecision::KeepUnfinished
    } else if limit.is_some_and(|limit| estimate > limit / 10 * 9) {
        TimeDecision::Keep
    } else {
        TimeDecision::Reduce { advised_seconds: estimate }
    };
    if let TimeDecision::RaiseAfterTimeout { advised_seconds, .. }
    | TimeDecision::RaiseNearLimit { advised_seconds }
    | TimeDecision::Reduce { advised_seconds } = decision
    {
        advised.time_limit_seconds = Some(advised_seconds);
    }
    Some(Reason::Time { max_elapsed_seconds, allows_for_fewer_cpus: delay_per_cpu_second > 0.0, decision })
}
