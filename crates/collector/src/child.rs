//! Runs a command transparently, with its signals and its exit status passed through, and reaps all of its orphans.

#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{DumpableBehavior, getpid, set_child_subreaper, set_dumpable_behavior};

use crate::meter::Meter;
use crate::signals::{build_blocked_set, build_signal_set, replace_signal_mask};
use crate::system;

/// A shell's exit code for a signaled command is this plus the signal's number.
const SIGNAL_EXIT_CODE_BASE: i32 = 128;

/// This process as the parent of a measured command, with the signal state that the command must inherit.
#[derive(Clone, Copy)]
pub struct Subreaper {
    original_mask: libc::sigset_t,
    original_sigchld_action: libc::sighandler_t,
}

impl Subreaper {
    /// Blocks signals and adopts orphans, so that their CPU time is counted. Call it before any thread starts, so that
    /// all threads leave the signals to [`ChildProcess::wait`].
    pub fn install() -> Self {
        let original_mask = replace_signal_mask(&build_blocked_set());
        // SAFETY: no handler is installed. With SIGCHLD ignored, no child could be waited for.
        let original_sigchld_action = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        let _ = set_child_subreaper(Some(getpid()));
        Self { original_mask, original_sigchld_action }
    }

    /// Spawns `command` with the signal state that this process started with.
    pub fn spawn(self, command: &mut Command) -> io::Result<ChildProcess> {
        let restore_signals = move || {
            replace_signal_mask(&self.original_mask);
            // SAFETY: a process starts with either SIG_DFL or SIG_IGN, so this installs no handler.
            unsafe { libc::signal(libc::SIGCHLD, self.original_sigchld_action) };
            Ok(())
        };
        // SAFETY: `restore_signals` makes only async-signal-safe calls.
        Ok(ChildProcess { pid: unsafe { command.pre_exec(restore_signals) }.spawn()?.id() as i32 })
    }
}

/// A command that a [`Subreaper`] has spawned.
pub struct ChildProcess {
    pid: i32,
}

impl ChildProcess {
    /// Returns the command's status if it exits within `timeout`. Meanwhile forwards the signals that other processes
    /// send to this one, and adds the usage of each reaped child to `meter`.
    pub fn wait(&self, timeout: Duration, meter: &mut Meter) -> Option<ExitStatus> {
        let deadline = Instant::now() + timeout;
        let signals = build_blocked_set();
        loop {
            let remaining = deadline.checked_duration_since(Instant::now())?;
            let remaining =
                libc::timespec { tv_sec: remaining.as_secs() as _, tv_nsec: remaining.subsec_nanos().into() };
            let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
            // SAFETY: all pointers are valid.
            let signal = unsafe { libc::sigtimedwait(&signals, info.as_mut_ptr(), &remaining) };
            if signal == libc::SIGCHLD {
                if let Some(status) = self.reap_children(meter) {
                    return Some(status);
                }
            } else if signal > 0 && signal != libc::SIGPIPE {
                // SAFETY: `sigtimedwait` has filled in `info`.
                self.forward_signal(signal, unsafe { info.assume_init_ref() }, meter);
            }
        }
    }

    fn forward_signal(&self, signal: i32, info: &libc::siginfo_t, meter: &Meter) {
        // The terminal signals the command directly, except that a hangup goes only to the session leader.
        let is_leader_hangup = signal == libc::SIGHUP && system::get_own_session_id() == Some(std::process::id());
        let is_from_process = info.si_code <= 0;
        if is_from_process || is_leader_hangup {
            // SAFETY: the kernel sets this field for a signal from a process, and zeroes it otherwise.
            let sender_pid = unsafe { info.si_pid() };
            // A signal that the command sent to its process group has reached it already.
            if sender_pid != self.pid && !meter.table().contains(sender_pid as u32) {
                // SAFETY: the command has not been reaped, so the pid is still its own.
                unsafe { libc::kill(self.pid, signal) };
            }
        }
    }

    /// Reaps every exited child, and returns the command's status if it is among them.
    fn reap_children(&self, meter: &mut Meter) -> Option<ExitStatus> {
        let mut command_status = None;
        loop {
            let mut raw_status = 0;
            let mut usage = MaybeUninit::<libc::rusage>::zeroed();
            // SAFETY: both pointers are valid.
            let pid = unsafe { libc::wait4(-1, &mut raw_status, libc::WNOHANG, usage.as_mut_ptr()) };
            if pid <= 0 {
                return command_status;
            }
            // SAFETY: `wait4` has filled in `usage`.
            meter.add_reaped(pid as u32, unsafe { usage.assume_init_ref() });
            if pid == self.pid {
                command_status = Some(ExitStatus::from_raw(raw_status));
            }
        }
    }
}

/// Terminates this process with `status`: by the same signal, or with the same exit code.
pub fn exit_with_status(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // A core dump of jobmeter would overwrite the command's.
        let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        // SAFETY: the set is initialized, and no handler is installed.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &build_signal_set(&[signal]), std::ptr::null_mut());
            libc::raise(signal);
        }
    }
    std::process::exit(status.code().or(status.signal().map(|signal| SIGNAL_EXIT_CODE_BASE + signal)).unwrap_or(1))
}
