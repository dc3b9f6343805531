//! The measured processes, and the counters of those that have exited.
//!
//! The kernel adds a child's counters to its parent's when the parent reaps it. So a process that disappears is
//! credited to its nearest live ancestor, whose own counters replace that credit once they exceed it. Nothing is
//! counted twice.

use std::fs::File;

use foldhash::{HashMap, HashSet};
use model::{Step, Text};

use crate::command_totals::CommandTotals;
use crate::counters::Counters;
use crate::kernel_file::ReadBuffer;
use crate::procfs::{self, ProcessIo, ProcessMemory, ProcessStat};

/// Each open descriptor costs the job a page of kernel memory.
const MAX_OPEN_STAT_FILES: usize = 96;

/// Whose usage a process counts as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ProcessRole {
    #[default]
    Job,
    /// jobmeter itself, and the launchers that it has started.
    Probe,
}

#[derive(Default)]
pub(crate) struct Process {
    pub pid: u32,
    pub step_id: Text,
    pub stat: ProcessStat,
    stat_file: Option<File>,
    pub role: ProcessRole,
    /// The polls that have read this process.
    pub poll_count: u32,
    /// Whether the latest poll read `memory` again.
    pub has_memory_changed: bool,
    pub memory: ProcessMemory,
    pub previous_memory: ProcessMemory,
    max_file_bytes: u64,
    /// The peak of its unreclaimable memory: its high-water mark minus its file mappings.
    pub peak_bytes: u64,
    /// The part of its anonymous memory that is attributed to other processes.
    pub shared_anonymous_bytes: u64,
    pub shmem_pss_bytes: u64,
    pub io: Option<ProcessIo>,
    /// [`Counters::read_inherited`], or more while an exited descendant is missing from that.
    inherited: Counters,
    /// CPU time between the last two polls.
    pub cpu_delta_ms: u64,
    has_disappeared: bool,
}

impl Process {
    fn sum_counters(&self) -> Counters {
        let mut total = Counters::read_own(&self.stat);
        total += self.inherited;
        total
    }

    /// Whether the latest poll was the first to read this process.
    pub fn is_new(&self) -> bool {
        self.poll_count == 1
    }

    pub fn is_alive(&self) -> bool {
        !self.stat.is_zombie
    }

    pub fn is_measured(&self) -> bool {
        self.role == ProcessRole::Job && self.is_alive()
    }

    /// Returns `None` if the process has disappeared, even if its pid was reused.
    fn read_stat(&self, buffer: &mut ReadBuffer) -> Option<ProcessStat> {
        let stat = match &self.stat_file {
            Some(file) => buffer.reread(file).and_then(ProcessStat::parse),
            None => ProcessStat::read(self.pid, buffer),
        };
        stat.filter(|stat| stat.start_ms == self.stat.start_ms)
    }

    /// Reads the other files only if `stat` shows that they may have changed.
    fn update(&mut self, stat: ProcessStat, commands: &mut CommandTotals, buffer: &mut ReadBuffer) {
        let is_new_program = stat.name != self.stat.name;
        self.poll_count = self.poll_count.saturating_add(1);
        self.cpu_delta_ms = stat.cpu_ms.saturating_sub(self.stat.cpu_ms);
        self.previous_memory = self.memory;
        // Memory cannot grow without a page fault.
        self.has_memory_changed = is_new_program
            || stat.page_fault_count != self.stat.page_fault_count
            || stat.resident_pages != self.stat.resident_pages;
        if self.has_memory_changed {
            self.memory = ProcessMemory::read(self.pid, buffer);
            self.max_file_bytes = self.memory.file_bytes.max(if is_new_program { 0 } else { self.max_file_bytes });
            self.peak_bytes =
                self.memory.high_water_bytes.saturating_sub(self.max_file_bytes).max(self.memory.unreclaimable_bytes());
        }
        let was_active = self.has_memory_changed || self.cpu_delta_ms > 0;
        if was_active || stat.children_cpu_ms != self.stat.children_cpu_ms {
            self.io = ProcessIo::read(self.pid, buffer).or(self.io);
        }
        self.stat = stat;
        if was_active && self.role == ProcessRole::Job {
            let command = commands.get_entry(&self.stat.name);
            command.process_count += u32::from(is_new_program);
            command.cpu_ms += self.cpu_delta_ms;
            command.memory_peak_bytes = command.memory_peak_bytes.max(self.peak_bytes);
        }
    }
}

#[derive(Default)]
pub(crate) struct ProcessTable {
    /// Parents precede their children.
    pub processes: Vec<Process>,
    index_by_pid: HashMap<u32, usize>,
    /// Of the job's exited processes that had no ancestor in the table, other than this process's children.
    exited_job_counters: Counters,
    exited_probe_counters: Counters,
    /// Of this process's exited children: the maximum of what polls have read and `reaped_counters`.
    exited_child_counters: Counters,
    reaped_counters: Counters,
    /// This process's children that have [`ProcessRole::Probe`].
    pub excluded_children: HashSet<u32>,
    pub commands: CommandTotals,
    /// The largest file mappings of any one process so far.
    pub max_file_bytes: u64,
    /// The largest [`Process::peak_bytes`] so far.
    pub max_process_peak_bytes: u64,
    /// Whether the latest poll removed a process.
    pub has_removed_process: bool,
}

impl ProcessTable {
    pub fn contains(&self, pid: u32) -> bool {
        self.index_by_pid.contains_key(&pid)
    }

    pub fn get(&self, pid: u32) -> Option<&Process> {
        Some(&self.processes[*self.index_by_pid.get(&pid)?])
    }

    /// The job's live processes.
    pub fn iter_measured(&self) -> impl Iterator<Item = &Process> + Clone {
        self.processes.iter().filter(|process| process.is_measured())
    }

    /// Whether the table lacks the parent of `process`.
    pub fn is_root(&self, process: &Process) -> bool {
        !self.contains(process.stat.parent_pid)
    }

    pub fn insert(&mut self, pid: u32, stat: &ProcessStat, step_id: Text) {
        let stat_file = if self.processes.len() < MAX_OPEN_STAT_FILES {
            File::open(&*procfs::build_path(pid, "stat")).ok()
        } else {
            None
        };
        self.index_by_pid.insert(pid, self.processes.len());
        self.processes.push(Process {
            pid,
            step_id,
            stat: ProcessStat { start_ms: stat.start_ms, parent_pid: stat.parent_pid, ..ProcessStat::default() },
            stat_file,
            role: if self.excluded_children.contains(&pid) { ProcessRole::Probe } else { ProcessRole::Job },
            ..Process::default()
        });
    }

    /// Adds the exact totals of a child that this process has reaped.
    pub fn add_reaped(&mut self, counters: Counters) {
        self.reaped_counters += counters;
    }

    /// Reads every process again, and removes those that have disappeared.
    pub fn refresh(&mut self, buffer: &mut ReadBuffer) {
        for index in 0..self.processes.len() {
            let parent_role = self.get(self.processes[index].stat.parent_pid).map(|parent| parent.role);
            let process = &mut self.processes[index];
            let Some(stat) = process.read_stat(buffer) else {
                process.has_disappeared = true;
                continue;
            };
            if parent_role == Some(ProcessRole::Probe) || stat.name == Step::PROBE_NAME {
                process.role = ProcessRole::Probe;
            }
            process.update(stat, &mut self.commands, buffer);
            self.max_file_bytes = self.max_file_bytes.max(process.max_file_bytes);
            self.max_process_peak_bytes = self.max_process_peak_bytes.max(process.peak_bytes);
        }
        self.has_removed_process = self.processes.iter().any(|process| process.has_disappeared);
        if self.has_removed_process {
            self.remove_disappeared();
        }
        for process in &mut self.processes {
            process.inherited.raise_to(Counters::read_inherited(&process.stat, &process.io.unwrap_or_default()));
        }
        self.exited_child_counters.raise_to(self.reaped_counters);
    }

    fn remove_disappeared(&mut self) {
        // Children first, so that the counts of a whole subtree reach its live root.
        for index in (0..self.processes.len()).rev() {
            let process = &self.processes[index];
            if !process.has_disappeared {
                continue;
            }
            let total = process.sum_counters();
            let parent_index = self.index_by_pid.get(&process.stat.parent_pid).copied().filter(|&parent_index| {
                let parent = &self.processes[parent_index];
                parent.role == process.role && (parent_index < index || !parent.has_disappeared)
            });
            match parent_index {
                Some(parent_index) => self.processes[parent_index].inherited += total,
                None if process.role == ProcessRole::Probe => self.exited_probe_counters += total,
                None if process.stat.parent_pid == std::process::id() => self.exited_child_counters += total,
                None => self.exited_job_counters += total,
            }
        }
        self.processes.retain(|process| !process.has_disappeared);
        self.index_by_pid.clear();
        self.index_by_pid.extend(self.processes.iter().map(|process| process.pid).zip(0..));
    }

    /// The totals of all processes with this `role`, live or exited.
    pub fn sum_counters(&self, role: ProcessRole) -> Counters {
        let mut totals = Counters::default();
        match role {
            ProcessRole::Job => {
                totals += self.exited_job_counters;
                totals += self.exited_child_counters;
            }
            ProcessRole::Probe => totals += self.exited_probe_counters,
        }
        for process in self.processes.iter().filter(|process| process.role == role) {
            totals += process.sum_counters();
        }
        totals
    }

    pub fn sum_probe_memory_bytes(&self) -> u64 {
        let probes = self.processes.iter().filter(|process| process.role == ProcessRole::Probe);
        probes.map(|process| process.memory.unreclaimable_bytes()).sum()
    }
}

#[cfg(test)]
mod tests {
    use model::Metric;

    use super::*;

    /// Above the kernel's maximum, so that no such process exists.
    const PARENT_PID: u32 = 1 << 30;

    fn insert_process(table: &mut ProcessTable, pid: u32, parent_pid: u32, cpu_ms: u64, read_bytes: u64) {
        let stat = ProcessStat { parent_pid, cpu_ms, ..ProcessStat::default() };
        table.insert(pid, &stat, Text::default());
        let process = table.processes.last_mut().unwrap();
        process.inherited = Counters::read_inherited(&stat, &ProcessIo { read_bytes, written_bytes: 0 });
        process.stat = stat;
    }

    fn get_totals(table: &ProcessTable) -> [u64; 2] {
        [Metric::CpuTime, Metric::DiskRead].map(|metric| table.sum_counters(ProcessRole::Job).get(metric))
    }

    #[test]
    fn exited_child_is_counted_once_before_and_after_its_parent_reaps_it() {
        let mut table = ProcessTable::default();
        insert_process(&mut table, PARENT_PID, 0, 100, 5);
        insert_process(&mut table, PARENT_PID + 1, PARENT_PID, 30, 20);
        table.processes[1].has_disappeared = true;
        table.remove_disappeared();
        assert_eq!(get_totals(&table), [130, 25]);

        let stat = ProcessStat { children_cpu_ms: 40, ..ProcessStat::default() };
        let io = ProcessIo { read_bytes: 27, written_bytes: 0 };
        table.processes[0].inherited.raise_to(Counters::read_inherited(&stat, &io));
        assert_eq!(get_totals(&table), [140, 27]);
    }

    #[test]
    fn reaped_totals_replace_the_polled_ones() {
        let mut table = ProcessTable::default();
        insert_process(&mut table, PARENT_PID, std::process::id(), 100, 5);
        table.add_reaped(Counters::read_own(&ProcessStat { cpu_ms: 112, ..ProcessStat::default() }));
        table.refresh(&mut ReadBuffer::new());
        assert!(!table.contains(PARENT_PID));
        assert_eq!(get_totals(&table), [112, 5]);
    }
}
