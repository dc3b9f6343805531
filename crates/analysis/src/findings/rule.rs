//! The interface of a rule.

use model::Job;

use super::finding::Finding;
use crate::measurements::Measurements;

/// Looks for one kind of finding in a run.
pub(super) trait Rule {
    /// `measurements` is the run's recording, if it has one.
    fn evaluate(&self, job: &Job, measurements: Option<&Measurements>) -> Option<Finding>;

    /// Whether the rule also applies to a job that has not started.
    fn applies_before_start(&self) -> bool {
        false
    }
}
