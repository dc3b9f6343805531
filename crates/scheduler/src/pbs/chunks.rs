//! Sums the resources in a list of chunks: `select`, `nodes` or `exec_vnode`.

use super::dialect::Dialect;
use crate::values::{parse_count, split_size};

/// Parses `4gb`, `128mw` or a number of bytes.
pub(super) fn parse_size(text: &str, dialect: Dialect) -> Option<u64> {
    match split_size(text, 1)? {
        (bytes, "" | "b" | "B") => Some(bytes),
        (words, "w" | "W") => words.checked_mul(dialect.word_bytes()),
        _ => None,
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct ChunkTotals {
    pub chunk_count: u32,
    pub cpu_count: Option<u32>,
    pub gpu_count: u32,
    pub memory_bytes: Option<u64>,
}

impl ChunkTotals {
    /// From `2:ncpus=4:mem=1gb+ncpus=1`.
    pub fn from_select(select: &str) -> Self {
        Self::parse(select, "ncpus", 1)
    }

    /// From `2:ppn=4:gpus=1+name:property`.
    pub fn from_nodes(nodes: &str) -> Self {
        Self::parse(nodes, "ppn", 1)
    }

    /// From `a[0]:ncpus=1:mem=1kb+a[1]:ncpus=1`, the vnodes of one allocated chunk.
    pub fn from_vnodes(vnodes: &str) -> Self {
        Self::parse(vnodes, "ncpus", 0)
    }

    fn parse(chunks: &str, cpu_key: &str, default_cpu_count: u32) -> Self {
        let mut totals = Self::default();
        for chunk in chunks.split_terminator('+') {
            let mut multiplier = 1;
            let mut cpu_count = default_cpu_count;
            let mut gpu_count = 0;
            let mut memory_bytes = None;
            for (index, part) in chunk.split(':').enumerate() {
                match part.split_once('=') {
                    None if index == 0 => multiplier = parse_count(part).unwrap_or(1),
                    Some((key, amount)) if key == cpu_key => cpu_count = parse_count(amount).unwrap_or(cpu_count),
                    Some(("ngpus" | "gpus", amount)) => gpu_count = parse_count(amount).unwrap_or(0),
                    Some(("mem", amount)) => memory_bytes = parse_size(amount, Dialect::Pbs),
                    _ => {}
                }
            }
            totals.chunk_count = totals.chunk_count.saturating_add(multiplier);
            totals.cpu_count = Some(totals.cpu_count.unwrap_or(0).saturating_add(multiplier.saturating_mul(cpu_count)));
            totals.gpu_count = totals.gpu_count.saturating_add(multiplier.saturating_mul(gpu_count));
            if let Some(bytes) = memory_bytes {
                let added_bytes = bytes.saturating_mul(multiplier.into());
                totals.memory_bytes = Some(totals.memory_bytes.unwrap_or(0).saturating_add(added_bytes));
            }
        }
        totals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resources_are_multiplied_by_the_chunk_count() {
        assert_eq!(
            ChunkTotals::from_select("2:ncpus=4:mem=1gb+ngpus=1"),
            ChunkTotals { chunk_count: 3, cpu_count: Some(9), gpu_count: 1, memory_bytes: Some(2 << 30) }
        );
        assert_eq!(
            ChunkTotals::from_nodes("2:ppn=4:gpus=2:fast+n7"),
            ChunkTotals { chunk_count: 3, cpu_count: Some(9), gpu_count: 4, memory_bytes: None }
        );
    }
}
