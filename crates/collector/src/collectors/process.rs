//! The metrics that are sums over the job's processes.

use model::{Metric, NodeValues};

use crate::context::{Collector, PollContext};
use crate::process_table::ProcessRole;

pub(super) struct ProcessCollector;

impl Collector for ProcessCollector {
    fn poll(&mut self, context: &mut PollContext, values: &mut NodeValues) {
        for (metric, total) in context.table.sum_counters(ProcessRole::Job).iter() {
            values.set(metric, total);
        }
        let thread_counts = context.table.iter_measured().map(|process| u64::from(process.stat.thread_count));
        values.set(Metric::ProcessCount, thread_counts.clone().count() as u64);
        values.set(Metric::ThreadCount, thread_counts.sum::<u64>());
    }
}
