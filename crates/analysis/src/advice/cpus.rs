//! Advice on the CPU count.

use model::ResourceRequest;

use super::evidence::Evidence;
use super::reason::{CpuCause, CpuDecision, Reason};
use crate::figures::{GOOD_UTILIZATION, MIN_MEANINGFUL_SECONDS, POOR_UTILIZATION, SERIAL_CPUS_USED};
use crate::run_summary::RunSummary;

/// Usage this little above a whole number of cores is that of helper threads.
const CORE_TOLERANCE: f64 = 0.15;

fn get_mean_cpus_used(run: &&RunSummary) -> Option<f64> {
    (run.elapsed_seconds >= MIN_MEANINGFUL_SECONDS)
        .then_some(f64::from(run.cpu_seconds?) / f64::from(run.elapsed_seconds))
}

fn get_rank_count(request: &ResourceRequest) -> u32 {
    request.task_count.unwrap_or(1).max(request.node_count)
}

fn find_cause(evidence: &Evidence, cpus_used: f64) -> Option<CpuCause> {
    let request = &evidence.group.request;
    let holds_for_most = |predicate: fn(&RunSummary) -> bool| {
        evidence.completed_runs.iter().filter(|run| predicate(run)).count() * 2 > evidence.completed_runs.len()
    };
    if holds_for_most(|run| run.gpu_utilization >= Some(POOR_UTILIZATION as f32)) {
        Some(CpuCause::WaitsForGpu)
    } else if cpus_used < *SERIAL_CPUS_USED.start() && holds_for_most(|run| run.has_heavy_io) {
        Some(CpuCause::WaitsForIo)
    } else if get_rank_count(request) > 1 {
        Some(CpuCause::IdleThreads)
    } else {
        (SERIAL_CPUS_USED.contains(&cpus_used) && request.gpu_count <= Some(0)).then_some(CpuCause::Serial)
    }
}

fn decide_cpus(evidence: &Evidence, cpus_used: f64, requested_count: u32) -> CpuDecision {
    let request = &evidence.group.request;
    let threads_per_core = evidence.group.threads_per_core;
    if cpus_used / f64::from(requested_count.div_ceil(threads_per_core)) >= GOOD_UTILIZATION {
        return CpuDecision::Keep;
    }
    let rank_count = get_rank_count(request);
    let gpu_count = request.gpu_count.unwrap_or(0);
    // One spare core feeds the GPUs, since a mean hides the bursts of loading data.
    let core_count = ((cpus_used - CORE_TOLERANCE).ceil().max(1.0) + f64::from(gpu_count > 0)) as u32;
    let advised_count =
        core_count.saturating_mul(threads_per_core).div_ceil(rank_count).saturating_mul(rank_count).max(gpu_count);
    let has_unknown_ranks = request.node_count > 1 && request.task_count.is_none_or(|count| count < request.node_count);
    if has_unknown_ranks
        || (rank_count > 1 && (advised_count >= requested_count || !requested_count.is_multiple_of(rank_count)))
    {
        CpuDecision::KeepRanks
    } else if advised_count >= requested_count {
        CpuDecision::Keep
    } else {
        CpuDecision::Reduce { advised_count, cause: find_cause(evidence, cpus_used) }
    }
}

pub(super) fn advise_cpus(evidence: &Evidence, advised: &mut ResourceRequest) -> Option<Reason> {
    let requested_count = evidence.group.request.cpu_count.filter(|&count| count > 1)?;
    if !evidence.is_representative(evidence.completed_runs.iter().filter_map(get_mean_cpus_used).count()) {
        return Some(Reason::CpuTimeUnknown);
    }
    let max_cpus_used = evidence.runs.iter().filter_map(get_mean_cpus_used).reduce(f64::max)?;
    let decision = decide_cpus(evidence, max_cpus_used, requested_count);
    if let CpuDecision::Reduce { advised_count, .. } = decision {
        advised.cpu_count = Some(advised_count);
    }
    Some(Reason::Cpus { max_cpus_used, requested_count, decision })
}
