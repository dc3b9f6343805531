//! Another monitor's figures of a job. They take precedence over accounting's, but they are samples.

use model::hostlist::{self, strip_domain};
use model::{CpuLayout, CpuSource, Job, MemorySource, NodeSummary, ResourceUsage, Sampling};

/// A memory peak that a probe or a monitor measured.
pub(crate) struct MeasuredPeak {
    pub peak_bytes: u64,
    pub upper_bound_bytes: Option<u64>,
    pub node_upper_bound_bytes: Option<u64>,
    pub sampling: Sampling,
}

impl MeasuredPeak {
    /// Beside samples, accounting's upper bounds stay where they are higher: it may have seen a spike.
    pub fn apply_to(self, usage: &mut ResourceUsage) {
        let merge_bound = |measured: Option<u64>, accounted: Option<u64>| match (self.sampling, measured) {
            (Sampling::Sampled, Some(_)) => measured.max(accounted),
            _ => measured,
        };
        usage.memory_peak_bytes = Some(self.peak_bytes);
        usage.memory_upper_bound_bytes = merge_bound(self.upper_bound_bytes, usage.memory_upper_bound_bytes);
        usage.node_memory_upper_bound_bytes =
            merge_bound(self.node_upper_bound_bytes, usage.node_memory_upper_bound_bytes);
        usage.memory_source = Some(MemorySource::Measured);
        usage.includes_page_cache = Some(false);
        usage.sampling = Some(self.sampling);
    }
}

/// Puts Jobstats' summary into the job's figures. A total is used only if every node has its part.
pub(crate) fn apply_node_summaries(job: &mut Job) {
    let Some(details) = job.details.as_mut().filter(|details| !details.node_summaries.is_empty()) else { return };
    let nodes = std::mem::take(&mut details.node_summaries);
    details.node_usages = nodes.iter().map(|node| node.usage.clone()).collect();
    if job.node_count.is_some_and(|count| count as usize != nodes.len()) {
        return;
    }
    // Jobstats loses the CPU time after its last scrape.
    if let Some(seconds) = nodes.iter().map(|node| node.usage.cpu_seconds).sum::<Option<f64>>() {
        job.usage.cpu_seconds = Some(seconds.max(job.usage.cpu_seconds.unwrap_or(0.0)));
    }
    if let Some(peaks) = nodes.iter().map(|node| node.usage.memory_peak_bytes).collect::<Option<Vec<_>>>() {
        let peak_bytes = peaks.iter().copied().fold(0, u64::saturating_add);
        let node_upper_bound_bytes = if nodes.len() > 1 { peaks.into_iter().max() } else { None };
        MeasuredPeak {
            peak_bytes,
            upper_bound_bytes: Some(peak_bytes),
            node_upper_bound_bytes,
            sampling: Sampling::Sampled,
        }
        .apply_to(&mut job.usage);
    }
    apply_gpu_summaries(job, &nodes);
    apply_cpu_counts(job, &nodes);
}

fn apply_gpu_summaries(job: &mut Job, nodes: &[NodeSummary]) {
    // The MIG slices of one GPU overwrite each other's figures.
    let covers_all_gpus = |count: usize| count > 0 && job.gpu_count.is_none_or(|gpu_count| gpu_count as usize == count);
    let utilizations: Vec<f64> = nodes.iter().flat_map(|node| node.gpu_utilizations.iter().copied()).collect();
    let peaks: Vec<u64> = nodes.iter().flat_map(|node| node.gpu_memory_peaks.iter().copied()).collect();
    if covers_all_gpus(utilizations.len()) {
        job.usage.gpu_utilization = Some(utilizations.iter().sum::<f64>() / utilizations.len() as f64);
    }
    if covers_all_gpus(peaks.len()) {
        job.usage.gpu_memory_peak_bytes = peaks.into_iter().reduce(u64::saturating_add);
    }
}

/// A cpuset holds only the job's CPUs where Slurm confines jobs, which their sum shows.
fn apply_cpu_counts(job: &mut Job, nodes: &[NodeSummary]) {
    let count_by_host: foldhash::HashMap<_, _> =
        nodes.iter().map(|node| (strip_domain(&node.usage.name), node.cpu_count)).collect();
    let counts: Vec<_> =
        hostlist::expand(&job.node_list).iter().map(|host| *count_by_host.get(strip_domain(host))?).collect();
    let sum = counts.iter().map(|count| count.map(u64::from)).sum::<Option<u64>>();
    if counts.len() > 1 && sum.is_some() && sum == job.cpu_count.map(u64::from) {
        job.cpu_layout = Some(CpuLayout::new(&counts, CpuSource::Recorded));
    }
}
