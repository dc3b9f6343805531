//! The reasons for which a probe exits early.

use std::io;

use model::Text;

/// Shown beside the name of the node.
#[derive(Debug, thiserror::Error)]
pub(super) enum ProbeError {
    #[error("job {raw_id} is too close to its memory limit for a probe")]
    LowMemory { raw_id: Text },
    #[error("this node is not in the job's node list {node_list}")]
    NodeNotAllocated { node_list: Text },
    #[error("job {raw_id} has no cgroup on this node yet")]
    MissingCgroup { raw_id: Text },
    #[error("cannot decode the list of jobs to watch: {0}")]
    InvalidTargets(#[from] serde_json::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}
