//! What the recordings of one run contain.

use std::collections::BTreeMap;

use model::{CommandUsage, Metric, NodeRecording, Text};

use crate::timeline::reduce_recording;

/// Below this utilization a GPU is idle.
pub(crate) const IDLE_GPU_UTILIZATION: f64 = 0.01;
/// Commands within this much CPU time of each other are ordered by memory.
const COMMAND_CPU_RESOLUTION_MS: u64 = 100;

/// The recordings of one run.
#[derive(Clone, Debug, Default)]
pub struct Measurements {
    /// One for each node that has samples, in the order of the node list.
    pub nodes: Vec<NodeRecording>,
    /// Summed over the nodes, the busiest first.
    pub commands: Vec<CommandUsage>,
    /// In the order of the nodes.
    pub gpus: Vec<GpuUsage>,
    /// The job's nodes without samples.
    pub unrecorded_nodes: Vec<Text>,
    /// Some of the job's time has no samples.
    pub has_gaps: bool,
}

/// One GPU over a whole run.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuUsage {
    /// The node's name.
    pub node: Text,
    /// Among the job's GPUs on that node.
    pub index: usize,
    /// The product name.
    pub model: Text,
    /// The mean, 0 to 1.
    pub utilization: Option<f64>,
    /// The peak of device memory.
    pub memory_peak_bytes: Option<u64>,
    /// The mean power draw.
    pub power_watts: Option<f64>,
}

impl GpuUsage {
    /// Whether the GPU is known to have run almost no kernels.
    pub fn is_idle(&self) -> bool {
        self.utilization.is_some_and(|utilization| utilization < IDLE_GPU_UTILIZATION)
    }
}

pub(crate) fn summarize_gpus(node: &NodeRecording) -> impl Iterator<Item = GpuUsage> {
    node.header.gpu_models.iter().enumerate().map(move |(index, model)| {
        let reduce = |metric| reduce_recording(node, metric, Some(index));
        GpuUsage {
            node: node.header.node.clone(),
            index,
            model: model.clone(),
            utilization: reduce(Metric::GpuUtilization),
            memory_peak_bytes: reduce(Metric::GpuMemory).map(|bytes| bytes as u64),
            power_watts: reduce(Metric::GpuPower),
        }
    })
}

pub(crate) fn summarize_commands(nodes: &[NodeRecording]) -> Vec<CommandUsage> {
    let mut sums_by_name: BTreeMap<&Text, CommandUsage> = BTreeMap::new();
    for command in nodes.iter().flat_map(|node| &node.commands) {
        let sum = sums_by_name
            .entry(&command.name)
            .or_insert_with(|| CommandUsage { name: command.name.clone(), ..CommandUsage::default() });
        sum.process_count += command.process_count;
        sum.cpu_ms += command.cpu_ms;
        sum.memory_peak_bytes = sum.memory_peak_bytes.max(command.memory_peak_bytes);
    }
    let mut commands: Vec<_> = sums_by_name.into_values().collect();
    commands.sort_by_key(|command| {
        std::cmp::Reverse((command.cpu_ms / COMMAND_CPU_RESOLUTION_MS, command.memory_peak_bytes))
    });
    commands
}
