//! The metrics that the kernel counts for each process, and adds to a parent's counters when it reaps a child.
//!
//! One entry in [`DEFINITIONS`] is enough: the process table carries each count over from exited processes, and the
//! process collector writes the totals into samples.

use std::ops::AddAssign;

use model::Metric;

use crate::procfs::{ProcessIo, ProcessStat};

struct CounterDefinition {
    metric: Metric,
    /// The count that excludes children; 0 if the kernel reports only the sum.
    read_own: fn(&ProcessStat) -> u64,
    /// The count to which the kernel adds a child's total when the process reaps it.
    read_inherited: fn(&ProcessStat, &ProcessIo) -> u64,
    /// The total of a child that jobmeter itself has reaped; 0 if `wait4` doesn't report it.
    read_reaped: fn(&libc::rusage) -> u64,
}

const DEFINITIONS: &[CounterDefinition] = &[
    CounterDefinition {
        metric: Metric::CpuTime,
        read_own: |stat| stat.cpu_ms,
        read_inherited: |stat, _| stat.children_cpu_ms,
        read_reaped: get_cpu_ms,
    },
    CounterDefinition {
        metric: Metric::DiskRead,
        read_own: |_| 0,
        read_inherited: |_, io| io.read_bytes,
        read_reaped: |_| 0,
    },
    CounterDefinition {
        metric: Metric::DiskWritten,
        read_own: |_| 0,
        read_inherited: |_, io| io.written_bytes,
        read_reaped: |_| 0,
    },
    CounterDefinition {
        metric: Metric::MajorPageFaults,
        read_own: |stat| stat.major_fault_count,
        read_inherited: |stat, _| stat.children_major_fault_count,
        read_reaped: |usage| usage.ru_majflt as u64,
    },
];

fn get_cpu_ms(usage: &libc::rusage) -> u64 {
    let times = [usage.ru_utime, usage.ru_stime];
    let microseconds: i64 = times.iter().map(|time| time.tv_sec * 1_000_000 + time.tv_usec).sum();
    (microseconds as u64 + 500) / 1000
}

/// One count for each entry of [`DEFINITIONS`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counters([u64; DEFINITIONS.len()]);

impl Counters {
    fn from_fn(read: impl Fn(&CounterDefinition) -> u64) -> Self {
        Self(std::array::from_fn(|index| read(&DEFINITIONS[index])))
    }

    pub fn read_own(stat: &ProcessStat) -> Self {
        Self::from_fn(|definition| (definition.read_own)(stat))
    }

    pub fn read_inherited(stat: &ProcessStat, io: &ProcessIo) -> Self {
        Self::from_fn(|definition| (definition.read_inherited)(stat, io))
    }

    pub fn read_reaped(usage: &libc::rusage) -> Self {
        Self::from_fn(|definition| (definition.read_reaped)(usage))
    }

    /// Raises each count to at least that of `other`.
    pub fn raise_to(&mut self, other: Self) {
        for (count, other_count) in self.0.iter_mut().zip(other.0) {
            *count = other_count.max(*count);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Metric, u64)> {
        DEFINITIONS.iter().map(|definition| definition.metric).zip(self.0)
    }

    /// Returns 0 for a `metric` that is not counted per process.
    pub fn get(&self, metric: Metric) -> u64 {
        self.iter().find(|&(counted, _)| counted == metric).map_or(0, |(_, count)| count)
    }
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        for (count, other_count) in self.0.iter_mut().zip(other.0) {
            *count += other_count;
        }
    }
}
