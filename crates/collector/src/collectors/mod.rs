//! The collectors of node metrics, one file for each group.

mod cgroup;
mod memory;
mod process;

pub(crate) use memory::MemoryCollector;

use crate::context::Collector;

/// Creates the collectors that a meter only polls, in order: a later one may replace an earlier one's value. The
/// memory and GPU collectors, which a meter also queries, run after these.
pub(crate) fn create_collectors() -> Vec<Box<dyn Collector>> {
    vec![Box::new(process::ProcessCollector), Box::new(cgroup::CgroupCollector)]
}
