//! Advice on the GPU count.

use model::ResourceRequest;

use super::evidence::Evidence;
use super::reason::{GpuDecision, Reason};

pub(super) fn advise_gpus(evidence: &Evidence, advised: &mut ResourceRequest) -> Option<Reason> {
    let request = &evidence.group.request;
    let requested_count = request.gpu_count.filter(|&count| count > 0)?;
    if evidence.completed_runs.is_empty() || evidence.completed_runs.iter().any(|run| run.gpu_utilization.is_none()) {
        return Some(Reason::Gpus(GpuDecision::KeepUnknown));
    }
    let measured_runs = evidence.runs.iter().filter(|run| run.gpu_utilization.is_some());
    let active_count = measured_runs.map(|run| run.active_gpu_count.unwrap_or(requested_count)).max()?;
    if active_count >= requested_count {
        return Some(Reason::Gpus(GpuDecision::KeepAllUsed));
    }
    let advised_count =
        active_count.checked_next_multiple_of(request.node_count).unwrap_or(requested_count).min(requested_count);
    advised.gpu_count = Some(advised_count);
    Some(Reason::Gpus(GpuDecision::Reduce { active_count, requested_count, advised_count }))
}
