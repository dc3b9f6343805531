//! How many CPUs a job had on each node. Slurm's database holds only the total.

use foldhash::HashMap;
use model::hostlist::{self, strip_domain};
use model::{CpuLayout, CpuSource, Job, StepKind, Text};

/// A job's part of one node.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeAllocation {
    /// The node's name.
    pub name: Text,
    /// Allocated CPUs.
    pub cpu_count: Option<u32>,
    /// Where `cpu_count` comes from.
    pub cpu_source: Option<CpuSource>,
    /// CPU time on the node.
    pub cpu_seconds: Option<f64>,
    /// Peak memory on the node.
    pub memory_peak_bytes: Option<u64>,
}

/// Sets the CPU counts that the steps of a job on several nodes prove.
pub(crate) fn derive_layout(job: &mut Job) {
    let (Some(total_cpus), None, Some(2..)) = (job.cpu_count, &job.cpu_layout, job.node_count) else { return };
    let mut single_node_steps =
        job.steps.iter().filter(|step| step.kind != StepKind::Extern && step.node_count == Some(1)).peekable();
    if single_node_steps.peek().is_none() {
        return;
    }
    let hosts = hostlist::expand(&job.node_list);
    let host_indexes: HashMap<&Text, usize> = hosts.iter().zip(0..).collect();
    let mut exact_counts = vec![None; hosts.len()];
    let mut min_counts = vec![1; hosts.len()];
    for step in single_node_steps {
        let (Some(&index), Some(cpu_count)) = (host_indexes.get(&step.node_list), step.cpu_count) else { continue };
        if step.kind == StepKind::Script {
            exact_counts[index] = Some(cpu_count);
        }
        min_counts[index] = exact_counts[index].unwrap_or(cpu_count.max(min_counts[index]));
    }
    if min_counts.iter().copied().map(u64::from).sum::<u64>() == u64::from(total_cpus) {
        exact_counts = min_counts.into_iter().map(Some).collect();
    }
    let min_total: u64 = exact_counts.iter().map(|count| u64::from(count.unwrap_or(1))).sum();
    if min_total <= u64::from(total_cpus) && exact_counts.iter().any(Option::is_some) {
        job.cpu_layout = Some(CpuLayout::new(&exact_counts, CpuSource::Derived));
    }
}

/// Every node of `job`. The CPUs that no record assigns are spread evenly, and marked as estimated.
pub fn get_node_allocations(job: &Job) -> Vec<NodeAllocation> {
    let hosts = hostlist::expand(&job.node_list);
    let layout = job.cpu_layout.as_ref().map(|layout| (layout.decode_counts(), layout.source));
    let (counts, source) = layout
        .filter(|(counts, _)| counts.len() == hosts.len())
        .unwrap_or((vec![None; hosts.len()], CpuSource::Derived));
    let unknown_nodes = counts.iter().filter(|count| count.is_none()).count() as u32;
    let assigned_cpus = counts.iter().flatten().fold(0u32, |sum, &count| sum.saturating_add(count));
    let remaining_cpus =
        job.cpu_count.and_then(|total| total.checked_sub(assigned_cpus)).filter(|&cpus| cpus >= unknown_nodes);
    let remainder_source = if unknown_nodes == 1 || remaining_cpus == Some(unknown_nodes) {
        CpuSource::Derived
    } else {
        CpuSource::Estimated
    };
    let mut even_counts = (0..unknown_nodes)
        .map(|index| remaining_cpus.map(|cpus| cpus / unknown_nodes + u32::from(index < cpus % unknown_nodes)));
    let node_usages = job.details.iter().flat_map(|details| &details.node_usages);
    let usage_by_host: HashMap<_, _> =
        node_usages.map(|node| (strip_domain(&node.name), (node.cpu_seconds, node.memory_peak_bytes))).collect();
    let single_node_usage = (hosts.len() == 1).then_some((job.usage.cpu_seconds, job.usage.memory_peak_bytes));
    let allocations = hosts.into_iter().zip(counts).map(|(name, count)| {
        let (cpu_seconds, memory_peak_bytes) =
            single_node_usage.or_else(|| usage_by_host.get(strip_domain(&name)).copied()).unwrap_or_default();
        let (cpu_count, cpu_source) = match count {
            Some(_) => (count, Some(source)),
            None => (even_counts.next().flatten(), remaining_cpus.and(Some(remainder_source))),
        };
        NodeAllocation { name, cpu_count, cpu_source, cpu_seconds, memory_peak_bytes }
    });
    allocations.collect()
}

#[cfg(test)]
mod tests {
    use model::Step;

    use super::*;

    fn derive_counts(node_list: &str, total_cpus: u32, first_node_cpus: u32) -> Vec<(u32, &'static str)> {
        let script = Step {
            kind: StepKind::Script,
            node_list: "n1".into(),
            node_count: Some(1),
            cpu_count: Some(first_node_cpus),
            ..Step::default()
        };
        let mut job = Job {
            node_list: node_list.into(),
            node_count: hostlist::count_hosts(node_list).ok(),
            cpu_count: Some(total_cpus),
            steps: vec![script],
            ..Job::default()
        };
        derive_layout(&mut job);
        get_node_allocations(&job)
            .iter()
            .map(|node| (node.cpu_count.unwrap(), node.cpu_source.unwrap().name()))
            .collect()
    }

    #[test]
    fn count_is_derived_only_where_the_records_determine_it() {
        assert_eq!(derive_counts("n[1-3]", 6, 4), [(4, "derived"), (1, "derived"), (1, "derived")]);
        assert_eq!(derive_counts("n[1-2]", 7, 4), [(4, "derived"), (3, "derived")]);
        assert_eq!(derive_counts("n[1-3]", 9, 4), [(4, "derived"), (3, "estimated"), (2, "estimated")]);
    }
}
