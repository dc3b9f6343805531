//! Relates a process's CPU affinity to physical cores.

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::kernel_file::ReadBuffer;

/// Parses a list such as `0-3,8`.
fn parse_cpu_list(text: &[u8]) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in str::from_utf8(text).ok()?.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

/// The hardware threads that `pid` may use in its first core. Returns `None` for a process that may run on every CPU,
/// whose allocation is not a set of cores.
pub(crate) fn read_threads_per_core(pid: u32, buffer: &mut ReadBuffer) -> Option<u32> {
    let affinity = sched_getaffinity(Pid::from_raw(pid as i32)).ok()?;
    let online_cpus = parse_cpu_list(buffer.read("/sys/devices/system/cpu/online")?)?;
    if affinity.count() as usize >= online_cpus.len() {
        return None;
    }
    let first_cpu = (0..CpuSet::MAX_CPU).find(|&cpu| affinity.is_set(cpu))?;
    let path = format!("/sys/devices/system/cpu/cpu{first_cpu}/topology/thread_siblings_list");
    let siblings = parse_cpu_list(buffer.read(path)?)?;
    Some(siblings.into_iter().filter(|&cpu| affinity.is_set(cpu)).count() as u32)
}
