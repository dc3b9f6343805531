//! The cgroup's CPU time, throttling and OOM kills. Unlike sums over processes, they miss no short-lived process.

use model::{Metric, NodeValues, Sample};

use crate::context::{Collector, PollContext};
use crate::process_table::ProcessRole;

/// Once the high-water mark reaches this many tenths of the limit, every descendant cgroup is checked for OOM kills.
const NEAR_LIMIT_TENTHS: u64 = 9;

pub(super) struct CgroupCollector;

impl Collector for CgroupCollector {
    fn poll(&mut self, context: &mut PollContext, values: &mut NodeValues) {
        if let Some(cgroup) = context.cgroup.as_ref().filter(|cgroup| cgroup.has_cpu_accounting()) {
            let total_ms = cgroup.read_cpu_ms(&mut context.buffer).unwrap_or(0);
            let probe_ms = context.table.sum_counters(ProcessRole::Probe).get(Metric::CpuTime);
            values.set(Metric::CpuTime, total_ms.saturating_sub(probe_ms));
        }
    }

    fn write_sample(&mut self, context: &mut PollContext, sample: &mut Sample) {
        let PollContext { cgroup, buffer, memory_charge, memory_limit_bytes, .. } = context;
        let high_water_bytes = memory_charge.and_then(|charge| charge.high_water_bytes);
        let is_near_limit =
            memory_limit_bytes.is_some_and(|limit| high_water_bytes >= Some(limit / 10 * NEAR_LIMIT_TENTHS));
        let throttled_ms = cgroup.as_ref().and_then(|cgroup| cgroup.read_throttled_ms(buffer));
        let oom_kill_count = cgroup.as_ref().and_then(|cgroup| {
            if is_near_limit { cgroup.read_subtree_oom_kills(buffer) } else { cgroup.read_oom_kills(buffer) }
        });
        sample.values.set(Metric::ThrottledTime, throttled_ms.unwrap_or(0));
        sample.values.set(Metric::OomKills, oom_kill_count.unwrap_or(0));
    }
}
