//! Encodes a job's usage on each node, which for a Jobstats summary cannot be derived from anything else stored.

use model::{Job, NodeUsage};
use prost::Message;

#[derive(Message)]
struct StoredNodeUsages {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<StoredNodeUsage>,
}

#[derive(Message)]
struct StoredNodeUsage {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(double, optional, tag = "2")]
    cpu_seconds: Option<f64>,
    #[prost(uint64, optional, tag = "3")]
    memory_peak_bytes: Option<u64>,
}

/// Returns `None` if there is nothing to store. A running job's values are left out, since a merge would copy them
/// into the record of its end.
#[inline]
pub(super) fn encode(job: &Job) -> Option<Vec<u8>> {
    let usages = &job.details.as_ref()?.node_usages;
    if usages.is_empty() || !job.has_ended() {
        return None;
    }
    let nodes = usages.iter().map(|usage| StoredNodeUsage {
        name: usage.name.to_string(),
        cpu_seconds: usage.cpu_seconds,
        memory_peak_bytes: usage.memory_peak_bytes,
    });
    Some(StoredNodeUsages { nodes: nodes.collect() }.encode_to_vec())
}

pub(super) fn decode_into(job: &mut Job, bytes: &[u8]) {
    match StoredNodeUsages::decode(bytes) {
        Ok(stored) => {
            let usages = stored.nodes.into_iter().map(|StoredNodeUsage { name, cpu_seconds, memory_peak_bytes }| {
                NodeUsage { name: name.into(), cpu_seconds, memory_peak_bytes }
            });
            job.details_mut().node_usages = usages.collect();
        }
        Err(error) => tracing::warn!("cannot decode the stored node usage of job {}: {error}", job.id),
    }
}
