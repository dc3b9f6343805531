//! The summary that Jobstats stores in a job's AdminComment: `JS1:` followed by gzipped JSON in base64.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use model::{Job, NodeSummary, NodeUsage, Text};
use serde::Deserialize;

const MAX_JSON_BYTES: u64 = 16 << 20;
/// A summary belongs to another run if its duration differs from the run's by more than the sum of these.
const DURATION_TOLERANCE_SECONDS: f64 = 60.0;
const DURATION_TOLERANCE_RATIO: f64 = 0.01;

#[derive(Deserialize)]
struct Summary {
    /// Wall-clock seconds.
    total_time: Option<f64>,
    nodes: BTreeMap<Text, Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    /// CPU seconds.
    total_time: Option<f64>,
    cpus: Option<f64>,
    used_memory: Option<f64>,
    gpu_utilization: BTreeMap<Text, f64>,
    gpu_used_memory: BTreeMap<Text, f64>,
}

/// Sets the job's node summaries. Ignores any other comment, including `JS1:Short` and `JS1:None`.
#[inline]
pub(super) fn read_summary(job: &mut Job, admin_comment: &str) {
    if let Some(payload) = admin_comment.strip_prefix("JS1:")
        && let Some(node_summaries) = decode_summary(payload, job.elapsed_seconds)
    {
        job.details_mut().node_summaries = node_summaries;
    }
}

fn decode_summary(payload: &str, elapsed_seconds: Option<u32>) -> Option<Vec<NodeSummary>> {
    let compressed = BASE64_STANDARD.decode(payload.trim()).ok()?;
    let mut json = Vec::new();
    flate2::read::GzDecoder::new(&compressed[..]).take(MAX_JSON_BYTES).read_to_end(&mut json).ok()?;
    let summary: Summary = serde_json::from_slice(&json).ok()?;
    // A requeued job keeps the comment of its previous run.
    if let Some((duration, elapsed)) = summary.total_time.zip(elapsed_seconds)
        && (duration - f64::from(elapsed)).abs() > DURATION_TOLERANCE_SECONDS + duration * DURATION_TOLERANCE_RATIO
    {
        return None;
    }
    let node_summaries = summary.nodes.into_iter().map(|(name, node)| NodeSummary {
        usage: NodeUsage {
            name,
            cpu_seconds: node.total_time.filter(|&seconds| seconds >= 0.0),
            memory_peak_bytes: node.used_memory.map(|bytes| bytes as u64).filter(|&bytes| bytes > 0),
        },
        cpu_count: node.cpus.map(|count| count as u32),
        gpu_utilizations: node.gpu_utilization.values().map(|percent| (percent / 100.0).clamp(0.0, 1.0)).collect(),
        gpu_memory_peaks: node.gpu_used_memory.values().map(|&bytes| bytes as u64).collect(),
    });
    Some(node_summaries.collect())
}
