//! One of the jobs that an agent measures.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant, SystemTime};

use model::{EndReason, Frame, JobMetadata, NodeHeader, Sample, Snapshot};
use rustix::event::epoll;

use crate::job_scanner::{JobProcess, ROOT_UID};
use crate::meter::Meter;
use crate::procfs::ProcessEnvironment;
use crate::recorder::{Recorder, SampleMode};
use crate::schedule::SamplingSchedule;
use crate::scope::{JobKey, Scope};
use crate::shared_pages::PssBudget;
use crate::snapshot::CommandDetail;
use crate::system::WatchedProcess;

/// A job whose first process is younger than this counts as measured from its start.
const MAX_START_DELAY_MS: u64 = 6000;
/// A job without processes is dropped after this long, since a scheduler may fail to remove its cgroup.
const EMPTY_JOB_TIMEOUT: Duration = Duration::from_hours(1);

/// The evidence of which user a job belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum OwnerEvidence {
    /// Only root's processes were seen, which may be the scheduler's own.
    None,
    /// The scheduler has put this uid into the cgroup's path.
    CgroupPath(u32),
    /// All processes that the daemon has started, other than root's, have this uid.
    Processes(u32),
    Conflicting,
}

impl OwnerEvidence {
    fn add_process(self, uid: u32) -> Self {
        match self {
            _ if uid == ROOT_UID => self,
            Self::None => Self::Processes(uid),
            Self::Processes(previous_uid) if previous_uid != uid => Self::Conflicting,
            _ => self,
        }
    }

    fn get_certain_uid(self) -> Option<u32> {
        match self {
            Self::CgroupPath(uid) | Self::Processes(uid) => Some(uid),
            Self::None | Self::Conflicting => None,
        }
    }
}

/// A job on this node, with the caller's own state of type `T`.
pub struct NodeJob<T> {
    /// Identifies the job.
    pub key: JobKey,
    /// The caller's state, initially the default.
    pub state: T,
    /// The frames that the caller has not removed yet.
    pub frames: Vec<Frame>,
    /// The next [`crate::NodeMonitor::poll`] drops the job.
    pub has_ended: bool,
    pub(crate) recorder: Recorder,
    pub(crate) next_poll_at: Instant,
    sample: Sample,
    cpu_count: Option<u32>,
    owner: OwnerEvidence,
    last_populated_at: Instant,
    /// A step's cgroup is removed with its last process, so the exit of one of these triggers a poll.
    watched_processes: Vec<WatchedProcess>,
}

impl<T> NodeJob<T> {
    pub(crate) fn new(first_process: &JobProcess, schedule: SamplingSchedule) -> Self
    where
        T: Default,
    {
        let key = first_process.key.clone();
        let mut meter = Meter::new(Scope::Job(key.clone()));
        let counts_from_start = first_process.age_ms < MAX_START_DELAY_MS;
        if counts_from_start {
            meter.assume_zero_baseline();
        }
        let cgroup_uid =
            meter.cgroup().and_then(|cgroup| key.get_locator().parse_cgroup_uid(&cgroup.directories.processes));
        let header = NodeHeader {
            raw_id: key.raw_id.clone(),
            node: key.node.clone(),
            counts_from_start,
            ..NodeHeader::default()
        };
        Self {
            key,
            state: T::default(),
            frames: Vec::new(),
            has_ended: false,
            recorder: Recorder::new(meter, schedule, header),
            next_poll_at: Instant::now(),
            sample: Sample::default(),
            cpu_count: None,
            owner: cgroup_uid.map_or(OwnerEvidence::None, OwnerEvidence::CgroupPath),
            last_populated_at: Instant::now(),
            watched_processes: Vec::new(),
        }
    }

    /// The job's meter.
    pub fn meter(&self) -> &Meter {
        &self.recorder.meter
    }

    /// The job's meter, for the methods that read a file.
    pub fn meter_mut(&mut self) -> &mut Meter {
        &mut self.recorder.meter
    }

    /// The latest sample.
    pub fn sample(&self) -> &Sample {
        &self.sample
    }

    /// The CPUs allocated on this node, once the environment of one of the job's processes has stated them.
    pub fn cpu_count(&self) -> Option<u32> {
        self.cpu_count
    }

    /// The uid of the job's user, if it is certain. A header has the value at the time when its recording starts.
    pub fn get_owner_uid(&self) -> Option<u32> {
        self.owner.get_certain_uid()
    }

    /// The latest sample, with the latest poll by step and by process.
    pub fn build_snapshot(&mut self, detail: CommandDetail) -> Snapshot {
        let budget = PssBudget::for_node(self.recorder.schedule.job_count);
        self.recorder.meter.build_snapshot(self.sample.clone(), budget, detail)
    }

    /// Makes the next frames start a separate recording, at the next poll of the node.
    pub fn reset_recording(&mut self) {
        self.recorder.reset();
        self.next_poll_at = Instant::now();
    }

    /// Whether a process with this `key` belongs to this job, and not to a later run or to another user.
    pub(crate) fn matches_key(&self, key: &JobKey) -> bool {
        self.key.raw_id == key.raw_id
            && !self.has_ended
            && self.meter().cgroup().map_or(self.key.process_uid == key.process_uid, |cgroup| cgroup.exists())
    }

    /// Registers a process that the scheduler has started, and adds it to `exit_epoll` with its pid as the data.
    pub(crate) fn add_process(&mut self, process: &JobProcess, exit_epoll: &OwnedFd) {
        self.recorder.meter.notify_new_step();
        // A scheduler's placeholder process is root's.
        self.key.process_uid = self.key.process_uid.filter(|&uid| uid != ROOT_UID).or(process.key.process_uid);
        if let Some(uid) = process.key.process_uid {
            self.owner = self.owner.add_process(uid);
            self.recorder.header.owner_uid = self.get_owner_uid();
        }
        for pid in std::iter::once(process.pid).chain(process.step_daemon_pid) {
            if self.watched_processes.len() < WatchedProcess::MAX_PER_JOB
                && self.watched_processes.iter().all(|watched| watched.pid != pid)
                && let Some(watched) = WatchedProcess::open(pid)
                && epoll::add(exit_epoll, &watched.pidfd, epoll::EventData::new_u64(pid.into()), epoll::EventFlags::IN)
                    .is_ok()
            {
                self.watched_processes.push(watched);
            }
        }
        if self.cpu_count.is_none() {
            self.read_allocation(process.pid);
        }
    }

    fn read_allocation(&mut self, pid: u32) {
        let get_variable = ProcessEnvironment::read(pid).into_lookup();
        let allocation = self.key.get_locator().parse_allocation(&get_variable, &self.key.raw_id, &self.key.node);
        let Some(allocation) = allocation else { return };
        self.cpu_count = Some(allocation.cpu_count);
        if let Some(job) = allocation.job {
            let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs() as i64);
            self.frames.push(Frame::Job(Box::new(JobMetadata::from_job(&job, now))));
        }
    }

    /// Returns whether any of `exited_pids` was watched.
    pub(crate) fn remove_exited(&mut self, exited_pids: &[u32]) -> bool {
        let previous_count = self.watched_processes.len();
        self.watched_processes.retain(|watched| !exited_pids.contains(&watched.pid));
        self.watched_processes.len() < previous_count
    }

    pub(crate) fn poll(&mut self, mode: SampleMode) {
        let mut frames = self.recorder.poll(mode);
        let is_empty = self.meter().get_process_count() == 0;
        if !is_empty || !self.watched_processes.is_empty() {
            self.last_populated_at = Instant::now();
        }
        let has_ended = self.meter().cgroup().map_or(is_empty, |cgroup| !cgroup.exists());
        if has_ended {
            self.recorder.append_end(&mut frames, EndReason::JobEnded);
        }
        self.has_ended = has_ended || self.last_populated_at.elapsed() > EMPTY_JOB_TIMEOUT;
        for frame in &frames {
            if let Frame::Sample(sample) = frame {
                self.sample.clone_from(sample);
            }
        }
        self.frames.append(&mut frames);
        self.next_poll_at = Instant::now() + self.recorder.compute_poll_interval();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn owner_is_certain_only_from_the_cgroup_or_a_single_non_root_uid() {
        let resolve_owner = |initial: OwnerEvidence, uids: &[u32]| {
            uids.iter().copied().fold(initial, OwnerEvidence::add_process).get_certain_uid()
        };
        assert_eq!(resolve_owner(OwnerEvidence::None, &[0, 0]), None);
        assert_eq!(resolve_owner(OwnerEvidence::None, &[0, 7, 0, 7]), Some(7));
        assert_eq!(resolve_owner(OwnerEvidence::None, &[7, 8, 7]), None);
        assert_eq!(resolve_owner(OwnerEvidence::CgroupPath(7), &[0, 8]), Some(7));
    }
}
