//! Measures every job on this node from outside the jobs.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use model::Text;
use rustix::event::{Timespec, epoll};

use crate::job_scanner::JobScanner;
use crate::node_job::NodeJob;
use crate::recorder::SampleMode;
use crate::schedule::SamplingSchedule;
use crate::system;

const MIN_SCAN_INTERVAL: Duration = Duration::from_millis(500);
const MAX_SCAN_INTERVAL: Duration = Duration::from_secs(5);
/// The ratio of the scan interval to a scan's CPU time.
const SCAN_IDLE_RATIO: u32 = 8000;
/// Consecutive polls cost less, because the CPU's caches are warm. So when one job is due, others are polled up to
/// this fraction of their interval early.
const EARLY_POLL_FRACTION: f64 = 0.3;
const MAX_EVENTS_PER_WAIT: usize = 64;

/// Detects and polls the jobs on this node. `T` is the caller's state for each job.
pub struct NodeMonitor<T> {
    /// In order of detection.
    pub jobs: Vec<NodeJob<T>>,
    scanner: JobScanner,
    next_scan_at: Instant,
    schedule: SamplingSchedule,
    /// Reports the exits of all jobs' watched processes.
    exit_epoll: OwnedFd,
}

impl<T: Default> NodeMonitor<T> {
    /// `node` is the scheduler's name for this machine, and `interval` the sample interval that the user has set.
    pub fn new(node: Text, interval: Option<Duration>) -> std::io::Result<Self> {
        system::release_startup_pages();
        Ok(Self {
            jobs: Vec::new(),
            scanner: JobScanner::new(node),
            next_scan_at: Instant::now(),
            schedule: SamplingSchedule::for_node(interval),
            exit_epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
        })
    }

    /// Drops the jobs that have ended, blocks for up to 5 s, and polls the jobs that are due with `mode`. Whatever the
    /// `mode`, a job yields a sample when it starts or ends, and when one of its steps ends.
    pub fn poll(&mut self, mode: SampleMode) {
        self.jobs.retain(|job| !job.has_ended);
        let exited_pids = self.wait_for_exits();
        let job_count = self.jobs.len() as u32;
        for job in &mut self.jobs {
            job.recorder.schedule.job_count = job_count;
            if job.remove_exited(&exited_pids) {
                job.poll(SampleMode::Forced);
            }
        }
        if Instant::now() >= self.next_scan_at {
            self.scan_jobs();
        }
        if self.jobs.iter().any(|job| job.next_poll_at <= Instant::now()) {
            for job in self.jobs.iter_mut().filter(|job| !job.has_ended) {
                if job.next_poll_at
                    <= Instant::now() + job.recorder.compute_poll_interval().mul_f64(EARLY_POLL_FRACTION)
                {
                    job.poll(mode);
                }
            }
        }
    }

    /// Polls every running job at once with `mode`, whether it is due or not.
    pub fn poll_all(&mut self, mode: SampleMode) {
        for job in self.jobs.iter_mut().filter(|job| !job.has_ended) {
            job.poll(mode);
        }
    }

    /// Blocks until a scan or a poll is due or a watched process exits, and returns the pids that have exited.
    fn wait_for_exits(&self) -> Vec<u32> {
        let deadline = self.jobs.iter().map(|job| job.next_poll_at).fold(self.next_scan_at, Instant::min);
        let timeout = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
        let mut events = Vec::with_capacity(MAX_EVENTS_PER_WAIT);
        let _ = epoll::wait(&self.exit_epoll, rustix::buffer::spare_capacity(&mut events), timeout.as_ref());
        events.iter().map(|event| event.data.u64() as u32).collect()
    }

    fn scan_jobs(&mut self) {
        let initial_cpu_time = system::get_thread_cpu_time();
        let processes = self.scanner.scan();
        let scan_interval = (system::get_thread_cpu_time() - initial_cpu_time) * SCAN_IDLE_RATIO;
        self.next_scan_at = Instant::now() + scan_interval.clamp(MIN_SCAN_INTERVAL, MAX_SCAN_INTERVAL);
        for process in processes {
            let job = match self.jobs.iter().position(|job| job.matches_key(&process.key)) {
                Some(index) => &mut self.jobs[index],
                None => self.jobs.push_mut(NodeJob::new(&process, self.schedule)),
            };
            job.add_process(&process, &self.exit_epoll);
        }
    }
}
