//! Finds the new processes of a scope: in its cgroup, or else among all processes.

use foldhash::HashSet;
use model::Text;
use scheduler::locator::{JobLocator, ProcessTracking};

use crate::cgroup::{Cgroup, CgroupMember};
use crate::kernel_file::ReadBuffer;
use crate::process_table::ProcessTable;
use crate::procfs::{self, LastPidFile, ProcessStat};
use crate::scope::Scope;

/// The longest that a launcher is expected to take to give a new process its cgroup and its environment.
pub(crate) const PROCESS_SETUP_MS: u64 = 3000;

pub(crate) struct ProcessDiscovery {
    pub scope: Scope,
    last_pid_file: LastPidFile,
    last_pid: Option<u32>,
    /// Until this uptime, a recently created process may still join the scope.
    search_deadline_ms: Option<u64>,
    unrelated_pids: HashSet<u32>,
    /// Empty between polls; kept for its capacity.
    members: Vec<CgroupMember>,
}

impl ProcessDiscovery {
    pub fn new(scope: Scope) -> Self {
        Self {
            scope,
            last_pid_file: LastPidFile::open(),
            last_pid: None,
            search_deadline_ms: None,
            unrelated_pids: HashSet::default(),
            members: Vec::new(),
        }
    }

    /// Inserts the scope's new processes into `table`, parents first.
    pub fn insert_new_processes(
        &mut self,
        cgroup: Option<&mut Cgroup>,
        table: &mut ProcessTable,
        buffer: &mut ReadBuffer,
    ) {
        if !self.is_search_due(buffer) {
            return;
        }
        match cgroup.zip(self.scope.as_job()) {
            Some((cgroup, job)) => self.search_cgroup(cgroup, job.get_locator(), table, buffer),
            None => self.search_all_processes(table, buffer),
        }
    }

    fn is_search_due(&mut self, buffer: &mut ReadBuffer) -> bool {
        let last_pid = self.last_pid_file.read(buffer);
        let now_ms = procfs::get_uptime_ms();
        if last_pid.is_none() || last_pid != self.last_pid {
            self.last_pid = last_pid;
            self.search_deadline_ms = Some(now_ms + PROCESS_SETUP_MS);
        }
        // One search follows the deadline, however long the poll interval is.
        let is_due = self.search_deadline_ms.is_some();
        self.search_deadline_ms.take_if(|deadline_ms| now_ms > *deadline_ms);
        is_due
    }

    fn search_cgroup(
        &mut self,
        cgroup: &mut Cgroup,
        locator: &dyn JobLocator,
        table: &mut ProcessTable,
        buffer: &mut ReadBuffer,
    ) {
        cgroup.list_members(locator, &mut self.members, buffer);
        let unknown_members = self.members.drain(..).filter(|member| !table.contains(member.pid));
        let mut candidates: Vec<_> =
            unknown_members.filter_map(|member| Some((ProcessStat::read(member.pid, buffer)?, member))).collect();
        candidates.sort_by_key(|(stat, member)| (stat.start_ms, member.pid));
        for (stat, CgroupMember { pid, step_id }) in candidates {
            let is_placeholder = locator.is_placeholder(&step_id, &stat.name) && !table.contains(stat.parent_pid);
            let is_step_daemon = locator.get_process_tracking() == ProcessTracking::StepDaemons
                && stat.name == locator.get_daemon_name();
            if !is_step_daemon && !is_placeholder && !table.contains(pid) {
                table.insert(pid, &stat, step_id);
            }
        }
    }

    fn search_all_processes(&mut self, table: &mut ProcessTable, buffer: &mut ReadBuffer) {
        let now_ms = procfs::get_uptime_ms();
        let pids = procfs::list_pids();
        self.unrelated_pids.retain(|pid| pids.contains(pid));
        let unknown_pids = pids.into_iter().filter(|&pid| !table.contains(pid) && !self.unrelated_pids.contains(&pid));
        let mut candidates: Vec<_> =
            unknown_pids.filter_map(|pid| Some((ProcessStat::read(pid, buffer)?, pid))).collect();
        candidates.sort_by_key(|(stat, pid)| (stat.start_ms, *pid));
        for (stat, pid) in candidates {
            let is_tree_root = pid == std::process::id() && matches!(self.scope, Scope::ProcessTree(_));
            if !is_tree_root && (table.contains(stat.parent_pid) || self.scope.contains_process(pid, &stat)) {
                table.insert(pid, &stat, Text::default());
            } else if stat.start_ms + PROCESS_SETUP_MS < now_ms {
                self.unrelated_pids.insert(pid);
            }
        }
    }
}
