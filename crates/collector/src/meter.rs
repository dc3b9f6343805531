//! Measures one scope on this node: polls its collectors, and combines their values into samples.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use model::{Aggregation, CommandUsage, KIB, MIB, Metric, NodeValues, Sample, Snapshot};

use crate::cgroup::{Cgroup, MemoryCharge};
use crate::cgroup_search::{CGROUP_ROOT, find_job_directories};
use crate::collectors::{MemoryCollector, create_collectors};
use crate::context::{Collector, PollContext};
use crate::counters::Counters;
use crate::discovery::ProcessDiscovery;
use crate::gpu::{GpuCollector, GpuInfo};
use crate::process_table::{Process, ProcessTable};
use crate::scope::Scope;
use crate::shared_pages::PssBudget;
use crate::snapshot::{self, CommandDetail};
use crate::topology;

/// With less headroom, the probe exits to release its memory to the job.
const MIN_HEADROOM_BYTES: u64 = 3 * MIB / 2;

/// The parts of a job's usage that only Jobstats' dashboards distinguish. All are unknown without a cgroup.
#[derive(Clone, Copy, Debug, Default)]
pub struct UsageBreakdown {
    /// System time as a fraction of the CPU time.
    pub system_time_ratio: Option<f64>,
    /// Shared memory and tmpfs files.
    pub shmem_bytes: Option<u64>,
    /// Page cache, without `shmem_bytes`.
    pub cache_bytes: Option<u64>,
}

/// Measures a job or a process tree on this node.
pub struct Meter {
    discovery: ProcessDiscovery,
    context: PollContext,
    collectors: Vec<Box<dyn Collector>>,
    memory: MemoryCollector,
    gpus: GpuCollector,
    /// Sample times are this plus monotonic time, so a step of the wall clock doesn't move them.
    start_time_ms: i64,
    last_poll_at: Option<Instant>,
    last_poll_time_ms: i64,
    /// Of the latest poll, with peaks since the latest sample.
    values: NodeValues,
    /// Mean cores used between the last two polls.
    cpus_used: Option<f64>,
}

/// Raises each counter, peak and high-water mark in `values` to at least its `previous` value.
fn apply_running_maxima(values: &mut NodeValues, previous: &NodeValues) {
    for (metric, previous_value) in previous.iter() {
        if let Aggregation::Counter | Aggregation::Peak | Aggregation::HighWaterMark = metric.definition().aggregation {
            values.set(metric, values.get(metric).max(Some(previous_value)));
        }
    }
}

impl Meter {
    /// Opens the job's cgroup, if it has one. Nothing is measured before the first [`Meter::poll`].
    pub fn new(scope: Scope) -> Self {
        let directories = scope.as_job().and_then(|job| find_job_directories(Path::new(CGROUP_ROOT), job));
        let mut context = PollContext::new(directories.map(Cgroup::open));
        Self {
            start_time_ms: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64),
            discovery: ProcessDiscovery::new(scope),
            collectors: create_collectors(),
            memory: MemoryCollector::new(&mut context.buffer),
            gpus: GpuCollector::default(),
            context,
            last_poll_at: None,
            last_poll_time_ms: 0,
            values: NodeValues::default(),
            cpus_used: None,
        }
    }

    /// Reads the processes and polls every collector.
    pub fn poll(&mut self) {
        let now = Instant::now();
        let context = &mut self.context;
        context.poll_interval = self.last_poll_at.replace(now).map(|previous| now - previous);
        context.previous_values = self.values;
        self.discovery.insert_new_processes(context.cgroup.as_mut(), &mut context.table, &mut context.buffer);
        context.table.refresh(&mut context.buffer);

        let mut values = self.values;
        self.for_each_collector(|collector, context| collector.poll(context, &mut values));
        apply_running_maxima(&mut values, &self.values);
        let previous_cpu_time = self.get_cpu_time();
        self.values = values;
        let cpu_delta = self.get_cpu_time() - previous_cpu_time;
        self.cpus_used = self.context.poll_interval.map(|interval| cpu_delta.div_duration_f64(interval));

        // Processes that exit together cause several polls within one millisecond.
        let time_ms = self.start_time_ms + (now - self.context.started_at).as_millis() as i64;
        self.last_poll_time_ms = time_ms.max(self.last_poll_time_ms + 1);
    }

    fn for_each_collector(&mut self, mut call: impl FnMut(&mut dyn Collector, &mut PollContext)) {
        for collector in &mut self.collectors {
            call(collector.as_mut(), &mut self.context);
        }
        call(&mut self.memory, &mut self.context);
        call(&mut self.gpus, &mut self.context);
    }

    /// Returns the latest poll's values, with the peaks since the previous call.
    pub(crate) fn take_sample(&mut self) -> Sample {
        let mut sample = Sample { time_ms: self.last_poll_time_ms, values: self.values, gpus: Box::default() };
        self.for_each_collector(|collector, context| collector.write_sample(context, &mut sample));
        apply_running_maxima(&mut sample.values, &self.values);
        self.values = sample.values;
        for (metric, _) in sample.values.iter() {
            if metric.definition().aggregation == Aggregation::Peak {
                self.values.set(metric, 0);
            }
        }
        sample
    }

    /// Takes a sample, and breaks the latest poll down by step and by process.
    pub fn take_snapshot(&mut self) -> Snapshot {
        let sample = self.take_sample();
        self.build_snapshot(sample, PssBudget::INTERACTIVE, CommandDetail::Arguments)
    }

    pub(crate) fn build_snapshot(&mut self, sample: Sample, budget: PssBudget, detail: CommandDetail) -> Snapshot {
        self.memory.shared_pages.update(&mut self.context, budget);
        Snapshot {
            sample,
            cpus_used: self.cpus_used,
            memory_limit_bytes: self.context.memory_limit_bytes,
            steps: snapshot::list_steps(&self.context),
            processes: snapshot::list_processes(&mut self.context, &self.gpus, detail),
        }
    }

    /// For a job that has just started, whose counters therefore explain all of its high-water mark.
    pub(crate) fn assume_zero_baseline(&mut self) {
        if self.cgroup().is_some_and(Cgroup::has_memory_accounting) {
            self.context.memory_charge = Some(MemoryCharge::default());
        }
    }

    /// See [`Cgroup::notify_new_step`].
    pub(crate) fn notify_new_step(&mut self) {
        if let Some(cgroup) = &mut self.context.cgroup {
            cgroup.notify_new_step();
        }
    }

    /// Leaves a child of this process, and its descendants, out of the measurements.
    pub fn exclude_child(&mut self, pid: u32) {
        self.context.table.excluded_children.insert(pid);
    }

    /// Applies what `wait4` reported for a child of this process.
    pub(crate) fn add_reaped(&mut self, pid: u32, usage: &libc::rusage) {
        let table = &mut self.context.table;
        if !table.excluded_children.contains(&pid) {
            table.add_reaped(Counters::read_reaped(usage));
            self.memory.add_reaped(usage.ru_maxrss as u64 * KIB, table, &mut self.values);
        }
    }

    pub(crate) fn table(&self) -> &ProcessTable {
        &self.context.table
    }

    pub(crate) fn cgroup(&self) -> Option<&Cgroup> {
        self.context.cgroup.as_ref()
    }

    /// The time since the meter was created.
    pub fn get_age(&self) -> Duration {
        self.context.started_at.elapsed()
    }

    /// Whether the job's cgroup was found when the meter was created.
    pub fn has_cgroup(&self) -> bool {
        self.cgroup().is_some()
    }

    /// Whether the kernel accounts for the whole job, so that nothing is missed between polls or before the first.
    pub(crate) fn has_cgroup_accounting(&self) -> bool {
        self.cgroup().is_some_and(|cgroup| cgroup.has_cpu_accounting() && cgroup.has_memory_accounting())
    }

    pub(crate) fn is_cgroup_removed(&self) -> bool {
        self.cgroup().is_some_and(|cgroup| !cgroup.exists())
    }

    /// A scheduler may fail to remove a job's cgroup, so only a populated one proves that the job still runs.
    pub(crate) fn is_cgroup_populated(&mut self) -> bool {
        self.context.cgroup.as_ref().is_some_and(|cgroup| cgroup.is_populated(&mut self.context.buffer))
    }

    /// Whether this process is charged to the job, and must exit to keep the job under its memory limit.
    pub fn is_memory_low(&self) -> bool {
        self.context.compute_headroom_bytes().is_some_and(|headroom_bytes| headroom_bytes < MIN_HEADROOM_BYTES)
    }

    /// The limit of the job's cgroup.
    pub fn memory_limit_bytes(&self) -> Option<u64> {
        self.context.memory_limit_bytes
    }

    /// A lower bound on the job's memory peak so far.
    pub fn memory_peak_bytes(&self) -> u64 {
        self.memory.peak_bytes
    }

    pub(crate) fn cpus_used(&self) -> Option<f64> {
        self.cpus_used
    }

    pub(crate) fn get_cpu_time(&self) -> Duration {
        Duration::from_millis(self.values.get(Metric::CpuTime).unwrap_or(0))
    }

    /// The measured processes that were alive at the latest poll.
    pub fn get_process_count(&self) -> u32 {
        self.values.get(Metric::ProcessCount).unwrap_or(0) as u32
    }

    /// Whether `pid` was in the scope and alive at the latest poll.
    pub fn is_process_alive(&self, pid: u32) -> bool {
        self.table().get(pid).is_some_and(Process::is_alive)
    }

    /// The name of each measured process.
    pub fn list_process_names(&self) -> impl Iterator<Item = &str> {
        self.table().iter_measured().map(|process| process.stat.name.as_str())
    }

    /// Finds the job's script, if it runs on this node.
    pub fn find_script_pid(&self) -> Option<u32> {
        let job = self.discovery.scope.as_job()?;
        let locator = job.get_locator();
        let is_script =
            |process: &&Process| locator.is_script_step(&process.step_id) || job.session_id == Some(process.pid);
        let script = self.table().iter_measured().find(is_script)?;
        self.table().is_root(script).then_some(script.pid)
    }

    /// Describes the job's GPUs, in the order of [`Sample::gpus`].
    pub fn list_gpus(&self) -> Vec<GpuInfo> {
        self.gpus.list_gpus()
    }

    /// Reads the split of the CPU time; the sizes are those of the latest poll.
    pub fn read_breakdown(&mut self) -> UsageBreakdown {
        let PollContext { cgroup, buffer, memory_charge, .. } = &mut self.context;
        UsageBreakdown {
            system_time_ratio: cgroup.as_ref().and_then(|cgroup| cgroup.read_system_time_ratio(buffer)),
            shmem_bytes: memory_charge.map(|charge| charge.shmem_bytes),
            cache_bytes: memory_charge.map(|charge| charge.cache_bytes),
        }
    }

    pub(crate) fn select_top_commands(&self) -> Vec<CommandUsage> {
        self.table().commands.select_top()
    }

    pub(crate) fn read_threads_per_core(&mut self) -> Option<u32> {
        let pid = self.table().iter_measured().next()?.pid;
        topology::read_threads_per_core(pid, &mut self.context.buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sample_times_strictly_increase() {
        let mut meter = Meter::new(Scope::ProcessTree(None));
        let mut times_ms = Vec::new();
        for _ in 0..200 {
            meter.poll();
            times_ms.push(meter.take_sample().time_ms);
        }
        assert!(times_ms.is_sorted_by(|a, b| a < b), "{times_ms:?}");
    }

    #[test]
    fn only_gauges_decrease() {
        let metrics = [Metric::CpuTime, Metric::Memory, Metric::MemoryPeak, Metric::MemoryUpperBound];
        let mut values = NodeValues::from_iter(metrics.map(|metric| (metric, 1)));
        apply_running_maxima(&mut values, &metrics.map(|metric| (metric, 2)).into_iter().collect());
        assert_eq!(metrics.map(|metric| values.get(metric)), [Some(2), Some(1), Some(2), Some(2)]);
    }
}
