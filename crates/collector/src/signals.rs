//! Signal masks.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};

/// The signals of job control and of this process's own faults.
const UNBLOCKED_SIGNALS: [i32; 6] =
    [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT, libc::SIGSEGV, libc::SIGBUS];

/// Async-signal-safe.
pub(crate) fn build_signal_set(signals: &[i32]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initializes the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// All signals but [`UNBLOCKED_SIGNALS`].
pub(crate) fn build_blocked_set() -> libc::sigset_t {
    let mut set = build_signal_set(&[]);
    // SAFETY: the set is initialized.
    unsafe {
        libc::sigfillset(&mut set);
        for signal in UNBLOCKED_SIGNALS {
            libc::sigdelset(&mut set, signal);
        }
    }
    set
}

/// Returns the previous mask. Async-signal-safe.
pub(crate) fn replace_signal_mask(mask: &libc::sigset_t) -> libc::sigset_t {
    let mut previous = build_signal_set(&[]);
    // SAFETY: both sets are initialized.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, &mut previous) };
    previous
}

/// After this call only SIGKILL terminates this process: a scheduler would count a signaled probe against its job.
pub fn block_signals() {
    replace_signal_mask(&build_blocked_set());
}

/// Returns a descriptor that is readable while a blocked SIGTERM is pending.
pub(crate) fn open_sigterm_fd() -> Option<OwnedFd> {
    // SAFETY: the set is initialized, and nothing else owns the descriptor that `signalfd` creates.
    unsafe {
        let fd = libc::signalfd(-1, &build_signal_set(&[libc::SIGTERM]), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
        (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))
    }
}
