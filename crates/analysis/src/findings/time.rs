//! The rule on a job's time limit.

use model::{Job, State};

use super::finding::Finding;
use super::rule::Rule;
use crate::figures::Figures;
use crate::measurements::Measurements;

const NEAR_LIMIT_RATIO: f64 = 0.9;
const OVERREQUESTED_RATIO: f64 = 0.25;
/// A smaller unused part of a limit hardly delays a job's start.
const MIN_UNUSED_SECONDS: u32 = 3600;

pub(super) struct TimeUsage;

impl Rule for TimeUsage {
    fn evaluate(&self, job: &Job, _: Option<&Measurements>) -> Option<Finding> {
        if job.state != Some(State::Completed) {
            return None;
        }
        let elapsed_seconds = job.elapsed_seconds?;
        let limit_seconds = job.time_limit_seconds?;
        match job.time_efficiency()? {
            NEAR_LIMIT_RATIO.. => Some(Finding::TimeNearLimit { elapsed_seconds, limit_seconds }),
            ..OVERREQUESTED_RATIO if limit_seconds - elapsed_seconds > MIN_UNUSED_SECONDS => {
                Some(Finding::TimeOverrequested { elapsed_seconds, limit_seconds })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::make_job;

    #[test]
    fn run_time_is_compared_with_the_limit() {
        let evaluate_limit =
            |seconds| TimeUsage.evaluate(&Job { time_limit_seconds: Some(seconds), ..make_job("1", "a", 1) }, None);
        assert_eq!(evaluate_limit(3700), Some(Finding::TimeNearLimit { elapsed_seconds: 3600, limit_seconds: 3700 }));
        assert_eq!(evaluate_limit(7200), None);
        assert_eq!(
            evaluate_limit(36_000),
            Some(Finding::TimeOverrequested { elapsed_seconds: 3600, limit_seconds: 36_000 })
        );
    }
}
