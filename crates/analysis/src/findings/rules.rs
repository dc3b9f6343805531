//! The list of rules.

use model::Job;

use super::finding::Finding;
use super::rule::Rule;
use super::{cpu, gpu, memory, outcome, recording, time};
use crate::measurements::Measurements;

/// Findings of equal severity keep this order.
const RULES: &[&dyn Rule] = &[
    &outcome::Outcome,
    &cpu::IdleNodes,
    &cpu::CpuUsage,
    &memory::MemoryUsage,
    &gpu::GpuUsage,
    &time::TimeUsage,
    &cpu::SerialPhase,
    &memory::MemoryGrowth,
    &recording::KernelEvents,
    &recording::RecordingGaps,
];

/// The findings of one run, the most severe first.
pub fn evaluate_rules(job: &Job, measurements: Option<&Measurements>) -> Vec<Finding> {
    let rules = RULES.iter().filter(|rule| job.has_started() || rule.applies_before_start());
    let mut findings: Vec<_> = rules.filter_map(|rule| rule.evaluate(job, measurements)).collect();
    findings.sort_by_key(Finding::severity);
    findings
}
