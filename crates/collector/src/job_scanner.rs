//! Detects the jobs on this node as they start: their first processes are children of a scheduler's daemon.

use std::cmp::Reverse;

use foldhash::HashSet;
use model::{SchedulerKind, Text};
use scheduler::locator::ProcessTracking;

use crate::discovery::PROCESS_SETUP_MS;
use crate::kernel_file::ReadBuffer;
use crate::procfs::{self, LastPidFile, ProcessEnvironment, ProcessStat};
use crate::scope::JobKey;

pub(crate) const ROOT_UID: u32 = 0;
/// Up to this many new pids, reading each costs less than listing all processes.
const MAX_PID_RANGE: u32 = 200;
const MAX_CACHED_PARENTS: usize = 4096;

/// A process that a scheduler's daemon has started for a job.
pub(crate) struct JobProcess {
    pub key: JobKey,
    pub pid: u32,
    /// The parent, if it exits with the step.
    pub step_daemon_pid: Option<u32>,
    pub age_ms: u64,
}

pub(crate) struct JobScanner {
    node: Text,
    last_pid_file: LastPidFile,
    /// At the previous scan.
    last_pid: Option<u32>,
    /// Children of a daemon that are still being set up.
    pending_pids: Vec<u32>,
    /// Parents that are known not to be a scheduler's daemon.
    non_daemon_pids: HashSet<u32>,
    buffer: ReadBuffer,
}

impl JobScanner {
    pub fn new(node: Text) -> Self {
        Self {
            node,
            last_pid_file: LastPidFile::open(),
            last_pid: None,
            pending_pids: Vec::new(),
            non_daemon_pids: HashSet::default(),
            buffer: ReadBuffer::new(),
        }
    }

    /// Returns the job processes that have started since the previous scan, oldest first.
    pub fn scan(&mut self) -> Vec<JobProcess> {
        let pids = [std::mem::take(&mut self.pending_pids), self.list_new_pids()].concat();
        // A daemon may have reused a cached pid.
        for pid in &pids {
            self.non_daemon_pids.remove(pid);
        }
        if self.non_daemon_pids.len() > MAX_CACHED_PARENTS {
            self.non_daemon_pids.clear();
        }
        let mut processes: Vec<_> = pids.into_iter().filter_map(|pid| self.identify_process(pid)).collect();
        processes.sort_by_key(|process| Reverse(process.age_ms));
        processes
    }

    /// The kernel allocates pids in ascending order, and wraps around.
    fn list_new_pids(&mut self) -> Vec<u32> {
        let last_pid = self.last_pid_file.read(&mut self.buffer);
        let Some((previous, current)) = std::mem::replace(&mut self.last_pid, last_pid).zip(last_pid) else {
            return procfs::list_pids().into_iter().collect();
        };
        match current.wrapping_sub(previous) {
            0 => Vec::new(),
            // `previous` may have been allocated just before its process appeared in /proc.
            1..=MAX_PID_RANGE => (previous..=current).collect(),
            distance => procfs::list_pids().into_iter().filter(|pid| pid.wrapping_sub(previous) <= distance).collect(),
        }
    }

    /// Returns the scheduler whose daemon `pid` is.
    fn identify_daemon(&mut self, pid: u32) -> Option<SchedulerKind> {
        if self.non_daemon_pids.contains(&pid) {
            return None;
        }
        let name = self.buffer.read(&*procfs::build_path(pid, "comm"))?.trim_ascii_end();
        let has_daemon_name = |kind: &SchedulerKind| scheduler::get_locator(*kind).get_daemon_name().as_bytes() == name;
        let Some(kind) = scheduler::KINDS.iter().copied().find(has_daemon_name) else {
            self.non_daemon_pids.insert(pid);
            return None;
        };
        // Any process can take a daemon's name, but not root's uid.
        (procfs::read_real_uid(pid) == Some(ROOT_UID)).then_some(kind)
    }

    fn identify_process(&mut self, pid: u32) -> Option<JobProcess> {
        let stat = ProcessStat::read(pid, &mut self.buffer)?;
        let kind = self.identify_daemon(stat.parent_pid)?;
        // Threads have pids too.
        if procfs::read_thread_group_id(pid)? != pid {
            return None;
        }
        // Until its `exec`, a process has neither the job's cgroup nor its environment.
        if stat.is_fork {
            self.pending_pids.push(pid);
            return None;
        }
        let process_uid = procfs::read_real_uid(pid);
        let age_ms = stat.get_age_ms();
        let locator = scheduler::get_locator(kind);
        let tracking = locator.get_process_tracking();
        let raw_id = match tracking {
            ProcessTracking::StepDaemons => procfs::read_command_line(stat.parent_pid, &mut self.buffer)
                .and_then(|title| locator.parse_daemon_title(&title).map(Text::from)),
            // Root's processes are hooks, prologues and epilogues.
            ProcessTracking::Sessions if process_uid == Some(ROOT_UID) => None,
            ProcessTracking::Sessions => locator.parse_job_id(&ProcessEnvironment::read(pid).into_lookup()),
        };
        if raw_id.is_none() && age_ms < PROCESS_SETUP_MS {
            self.pending_pids.push(pid);
        }
        let session_id = (tracking == ProcessTracking::Sessions && stat.session_id == pid).then_some(pid);
        Some(JobProcess {
            key: JobKey { scheduler: kind, raw_id: raw_id?, node: self.node.clone(), session_id, process_uid },
            pid,
            step_daemon_pid: (tracking == ProcessTracking::StepDaemons).then_some(stat.parent_pid),
            age_ms,
        })
    }
}
