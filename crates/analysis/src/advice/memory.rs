//! Advice on memory. All amounts here are for one node.

use model::{MIB, ResourceRequest, State};

use super::evidence::Evidence;
use super::headroom::round_memory;
use super::reason::{MemoryDecision, Reason};
use crate::run_summary::{Confidence, PageCache, RunSummary};

/// Runs with few samples count only if there are this many.
const MIN_FEW_SAMPLE_RUNS: usize = 5;
/// For the spikes between samples.
const SAMPLING_MARGIN: f64 = 1.1;
/// For a peak that is only a lower bound.
const UNRELIABLE_PEAK_MARGIN: f64 = 1.25;

/// The completed runs whose peaks may lower the request.
fn select_reliable_runs<'a>(evidence: &Evidence<'a>) -> Vec<&'a RunSummary> {
    let sampled_count = evidence.completed_runs.iter().filter(|run| run.confidence >= Confidence::FewSamples).count();
    let min_confidence =
        if sampled_count >= MIN_FEW_SAMPLE_RUNS { Confidence::FewSamples } else { Confidence::Sampled };
    evidence
        .completed_runs
        .iter()
        .copied()
        .filter(|run| run.confidence >= min_confidence && run.node_memory_bytes.is_some())
        .collect()
}

fn decide_memory(evidence: &Evidence, node_count: u64) -> MemoryDecision {
    let requested_bytes = evidence.group.request.memory_bytes.map(|bytes| bytes / node_count);
    let is_near_request = |bytes: u64| requested_bytes.is_some_and(|requested| bytes > requested / 10 * 9);
    let reliable_runs = select_reliable_runs(evidence);
    let is_sampled = reliable_runs.iter().any(|run| run.confidence < Confidence::UpperBound);
    let max_peak = evidence.runs.iter().filter_map(|run| run.node_memory_bytes).max();
    // Any run may raise the estimate.
    let higher_peak = max_peak.filter(|&peak| reliable_runs.iter().all(|run| run.node_memory_bytes < Some(peak)));
    let peaks = reliable_runs.iter().filter_map(|run| run.node_memory_bytes).chain(higher_peak);
    let margin = if is_sampled { SAMPLING_MARGIN } else { 1.0 };
    let estimate =
        evidence.estimate_limit(peaks.map(|bytes| bytes as f64).collect()).map(|bytes| round_memory(bytes * margin));

    let killed_runs = evidence.runs.iter().filter(|run| run.state == Some(State::OutOfMemory));
    let get_kill_limit =
        |run: &&RunSummary| run.memory_requested_bytes.map(|bytes| bytes / node_count).max(run.node_memory_bytes);
    // A run that had more memory, and needed more than the limit, shows the true need.
    let is_need_known = |limit: u64| {
        reliable_runs.iter().any(|run| {
            run.node_memory_bytes > Some(limit) && run.memory_requested_bytes > Some(limit.saturating_mul(node_count))
        })
    };
    if let Some(limit_bytes) =
        killed_runs.clone().filter_map(get_kill_limit).max().filter(|&limit| !is_need_known(limit))
    {
        let advised_bytes =
            (2 * limit_bytes).next_multiple_of(MIB).max(estimate.unwrap_or(0)).max(requested_bytes.unwrap_or(0));
        return MemoryDecision::RaiseAfterKill { limit_bytes, killed_count: killed_runs.count(), advised_bytes };
    }

    let page_cache = evidence.runs.iter().map(|run| run.page_cache).max().unwrap_or(PageCache::Excluded);
    match (max_peak, estimate) {
        (Some(peak_bytes), Some(advised_bytes)) if is_near_request(advised_bytes) => {
            if is_near_request(peak_bytes) && page_cache == PageCache::Excluded && node_count == 1 {
                MemoryDecision::RaiseNearLimit { peak_bytes, advised_bytes }
            } else {
                MemoryDecision::Keep { peak_bytes, page_cache }
            }
        }
        (Some(peak_bytes), Some(advised_bytes)) if evidence.is_representative(reliable_runs.len()) => {
            MemoryDecision::Reduce { peak_bytes, advised_bytes, is_sampled, page_cache }
        }
        (Some(peak_bytes), _) if requested_bytes.is_some_and(|requested| peak_bytes > requested) => {
            MemoryDecision::RaiseAboveRequest {
                peak_bytes,
                advised_bytes: round_memory(UNRELIABLE_PEAK_MARGIN * peak_bytes as f64),
            }
        }
        _ => MemoryDecision::KeepUnknown,
    }
}

pub(super) fn advise_memory(evidence: &Evidence, advised: &mut ResourceRequest) -> Option<Reason> {
    let node_count = u64::from(evidence.group.request.node_count);
    let decision = decide_memory(evidence, node_count);
    if let MemoryDecision::RaiseAfterKill { advised_bytes, .. }
    | MemoryDecision::RaiseNearLimit { advised_bytes, .. }
    | MemoryDecision::Reduce { advised_bytes, .. }
    | MemoryDecision::RaiseAboveRequest { advised_bytes, .. } = decision
    {
        advised.memory_bytes = Some(advised_bytes.saturating_mul(node_count));
    }
    Some(Reason::Memory { is_per_node: node_count > 1, decision })
}
