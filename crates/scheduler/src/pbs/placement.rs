//! A job's allocated hosts and their resources, from `exec_host` and `exec_vnode`.

use model::{CpuLayout, CpuSource, Job, hostlist};

use super::chunks::ChunkTotals;
use crate::reader::RecordError;
use crate::values;

#[derive(Debug, Default)]
pub(super) struct Placement<'a> {
    /// Each host with its CPU count, in order of first occurrence.
    hosts: Vec<(&'a str, u32)>,
    /// Into `hosts`. Created at the second host, since most jobs have one.
    index_by_host: Option<foldhash::HashMap<&'a str, usize>>,
    pub gpu_count: u32,
    pub memory_bytes: Option<u64>,
}

impl<'a> Placement<'a> {
    /// For each chunk, `exec_host` names the host, and `exec_vnode`, if present, lists its resources.
    pub fn parse(exec_host: &'a str, exec_vnode: &'a str) -> Result<Self, RecordError> {
        let mut placement = Self::default();
        let mut host_entries = exec_host.split_terminator('+');
        let mut vnode_chunks = exec_vnode.split_terminator(')').map(|chunk| chunk.trim_start_matches(['+', '(']));
        loop {
            let vnodes = vnode_chunks.next();
            let Some(entry) = host_entries.next().or(vnodes) else { return Ok(placement) };
            let host = entry.split(['/', ':']).next().unwrap_or(entry);
            let cpu_count = match vnodes {
                Some(vnodes) => {
                    let totals = ChunkTotals::from_vnodes(vnodes);
                    placement.gpu_count = placement.gpu_count.saturating_add(totals.gpu_count);
                    if let Some(bytes) = totals.memory_bytes {
                        placement.memory_bytes = Some(bytes.saturating_add(placement.memory_bytes.unwrap_or(0)));
                    }
                    totals.cpu_count
                }
                None => count_entry_cpus(entry),
            };
            match cpu_count {
                Some(cpu_count) if !host.is_empty() && !host.contains(',') => placement.add_cpus(host, cpu_count),
                _ => {
                    return Err(RecordError::for_invalid_value(
                        "exec_host",
                        entry,
                        "a host and its CPUs, as in n1/0*4",
                    ));
                }
            }
        }
    }

    fn add_cpus(&mut self, host: &'a str, cpu_count: u32) {
        let host_count = self.hosts.len();
        let index = match self.hosts[..] {
            [] => 0,
            [.., (last_host, _)] if last_host == host => host_count - 1,
            [(first_host, _), ..] => {
                let index_by_host = self.index_by_host.get_or_insert_with(|| [(first_host, 0)].into_iter().collect());
                *index_by_host.entry(host).or_insert(host_count)
            }
        };
        match self.hosts.get_mut(index) {
            Some((_, total)) => *total = total.saturating_add(cpu_count),
            None => self.hosts.push((host, cpu_count)),
        }
    }

    pub fn count_cpus(&self) -> Option<u32> {
        self.hosts.iter().map(|&(_, cpu_count)| cpu_count).reduce(u32::saturating_add)
    }

    /// Sets the job's node count, node list and CPU layout, if it has an allocation.
    pub fn set_job_nodes(&self, job: &mut Job) {
        if self.hosts.is_empty() {
            return;
        }
        let (names, cpu_counts): (Vec<_>, Vec<_>) = self.hosts.iter().map(|&(host, count)| (host, Some(count))).unzip();
        job.node_count = Some(names.len() as u32);
        job.node_list = hostlist::compress(&names);
        job.cpu_layout = Some(CpuLayout::new(&cpu_counts, CpuSource::Recorded));
    }
}

/// OpenPBS writes `host/slot*cpus`, and Torque `host/core` or `host/0-3,8`.
fn count_entry_cpus(entry: &str) -> Option<u32> {
    let Some((_, slots)) = entry.rsplit_once('/') else { return Some(1) };
    match slots.split_once('*') {
        Some((_, cpu_count)) => values::parse_count(cpu_count),
        None => values::count_ids_in_ranges(slots),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_on_one_host_are_summed() {
        let exec_vnode = "(a[0]:ncpus=1:mem=1kb+a[1]:ncpus=1)+(b:ncpus=1:ngpus=2)+(a:ncpus=1)";
        let placement = Placement::parse("a/0*2+b/1+a/2", exec_vnode).unwrap();
        assert_eq!(placement.hosts, [("a", 3), ("b", 1)]);
        assert_eq!(placement.gpu_count, 2);
        assert_eq!(placement.memory_bytes, Some(1024));
    }
}
