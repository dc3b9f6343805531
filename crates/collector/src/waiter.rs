//! Blocks until a poll is due, a process exits, or the probe is asked to stop.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::signals;
use crate::system::WatchedProcess;

/// Why [`Waiter::wait`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WakeReason {
    /// The timeout expired.
    Timeout,
    /// A watched process exited.
    ProcessExited,
    /// This process received SIGTERM.
    Terminated,
    /// Standard input is readable or closed.
    Input,
}

/// The events that a probe waits for.
pub struct Waiter {
    sigterm_fd: Option<OwnedFd>,
    is_watching_stdin: bool,
    processes: Vec<WatchedProcess>,
}

impl Waiter {
    /// Calls [`crate::block_signals`], and reports SIGTERM as an event.
    pub fn trap_signals() -> Self {
        signals::block_signals();
        Self { sigterm_fd: signals::open_sigterm_fd(), is_watching_stdin: false, processes: Vec::new() }
    }

    /// Adds [`WakeReason::Input`] to the events.
    pub fn watch_stdin(&mut self) {
        self.is_watching_stdin = true;
    }

    /// Replaces the watched processes. Of a long list, only the first are watched.
    pub fn watch_processes(&mut self, pids: impl Iterator<Item = u32> + Clone) {
        let pids = pids.take(WatchedProcess::MAX_PER_JOB);
        self.processes.retain(|process| pids.clone().any(|pid| pid == process.pid));
        for pid in pids {
            if self.processes.iter().all(|process| process.pid != pid) {
                self.processes.extend(WatchedProcess::open(pid));
            }
        }
    }

    /// Of several pending events, SIGTERM is reported first, and then input.
    pub fn wait(&mut self, timeout: Duration) -> WakeReason {
        let stdin = std::io::stdin();
        let sources = (self.sigterm_fd.iter().map(|fd| (WakeReason::Terminated, fd.as_fd())))
            .chain(self.is_watching_stdin.then(|| (WakeReason::Input, stdin.as_fd())))
            .chain(self.processes.iter().map(|process| (WakeReason::ProcessExited, process.pidfd.as_fd())));
        let mut poll_fds: Vec<_> = sources.clone().map(|(_, fd)| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let _ = poll(&mut poll_fds, Timespec::try_from(timeout).ok().as_ref());
        let ready_source = sources.zip(&poll_fds).find(|(_, poll_fd)| !poll_fd.revents().is_empty());
        let Some(((reason, fd), _)) = ready_source else { return WakeReason::Timeout };
        if reason == WakeReason::Terminated {
            // Consumes the pending signals.
            let _ = rustix::io::read(fd, &mut [0; 4 * size_of::<libc::signalfd_siginfo>()]);
        }
        reason
    }
}
