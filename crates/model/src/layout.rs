//! A job's CPU count on each of its nodes.

use serde::{Deserialize, Serialize};

use crate::{Text, hostlist, text};

crate::named_enum! {
    /// Where a node's CPU count comes from, least reliable first.
    #[derive(Serialize, Deserialize)]
    CpuSource {
        /// The job's CPUs, spread evenly.
        Estimated = "estimated",
        /// Inferred from the job's steps.
        Derived = "derived",
        /// Reported by the scheduler while it knew.
        Recorded = "recorded",
    }
}

/// The CPU counts of a job's nodes, run-length encoded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CpuLayout {
    /// In the order of the node list: `72(x2),36`. A `?` is an unknown count.
    pub encoded_counts: Text,
    /// Where the counts come from.
    pub source: CpuSource,
}

impl CpuLayout {
    /// Encodes one count for each node.
    pub fn new(counts: &[Option<u32>], source: CpuSource) -> Self {
        let mut encoded_counts = Text::default();
        for run in counts.chunk_by(|a, b| a == b) {
            if !encoded_counts.is_empty() {
                encoded_counts.push(',');
            }
            encoded_counts += &run[0].map_or(Text::const_new("?"), |count| text!("{count}"));
            if run.len() > 1 {
                encoded_counts += &text!("(x{})", run.len());
            }
        }
        Self { encoded_counts, source }
    }

    /// One count for each node.
    pub fn decode_counts(&self) -> Vec<Option<u32>> {
        let counts = self.encoded_counts.split_terminator(',').flat_map(|run| {
            let (count, repetitions) = run.split_once("(x").unwrap_or((run, "1"));
            std::iter::repeat_n(count.parse().ok(), repetitions.trim_end_matches(')').parse().unwrap_or(1))
        });
        counts.take(hostlist::MAX_HOSTS as usize).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_round_trip() {
        let counts = [Some(72), Some(72), Some(36), None, None];
        let layout = CpuLayout::new(&counts, CpuSource::Derived);
        assert_eq!(layout.encoded_counts, "72(x2),36,?(x2)");
        assert_eq!(layout.decode_counts(), counts);
    }
}
