//! How a job ended, or why it waits.

use model::{Job, State};

use super::finding::Finding;
use super::rule::Rule;
use crate::measurements::Measurements;

pub(super) struct Outcome;

impl Rule for Outcome {
    fn evaluate(&self, job: &Job, _: Option<&Measurements>) -> Option<Finding> {
        Some(match job.state? {
            State::Pending => Finding::Pending {
                reason: job.details.as_ref().map(|details| details.pending_reason.clone()).unwrap_or_default(),
            },
            State::OutOfMemory => Finding::OutOfMemory { limit_bytes: job.memory_requested_bytes },
            State::Timeout => Finding::Timeout { limit_seconds: job.time_limit_seconds },
            _ if job.steps.iter().any(|step| step.state == Some(State::OutOfMemory)) => Finding::StepOutOfMemory,
            State::NodeFail | State::BootFail => Finding::NodeFailure,
            State::Failed => Finding::Failed {
                signal: job.signal.filter(|&signal| signal > 0),
                exit_code: job.exit_code.filter(|&code| code > 0),
            },
            State::Cancelled if !job.has_started() => Finding::CancelledBeforeStart,
            _ => return None,
        })
    }

    fn applies_before_start(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use model::Step;

    use super::*;

    #[test]
    fn killed_step_explains_a_failure() {
        let mut job = Job { state: Some(State::Failed), exit_code: Some(1), signal: Some(0), ..Job::default() };
        assert_eq!(Outcome.evaluate(&job, None), Some(Finding::Failed { signal: None, exit_code: Some(1) }));
        job.steps.push(Step { state: Some(State::OutOfMemory), ..Step::default() });
        assert_eq!(Outcome.evaluate(&job, None), Some(Finding::StepOutOfMemory));
    }
}
