//! Detaches processes from the terminal and from their parent.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::signals::{build_signal_set, replace_signal_mask};

/// Spawns `command` in a new session, where neither terminal signals nor a logout reach it.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    let prepare_child = || {
        replace_signal_mask(&build_signal_set(&[]));
        // The child must not keep a script's other descriptors open, such as the write end of a pipe.
        // SAFETY: this only sets descriptor flags. Kernels before 5.11 reject it, which is harmless.
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
        rustix::process::setsid()?;
        Ok(())
    };
    // SAFETY: `prepare_child` makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare_child) }.spawn()
}

/// The standard streams that a daemon has inherited, and keeps open until it has reported its status.
#[must_use]
pub struct StandardStreams {
    null_device: File,
}

impl StandardStreams {
    /// Redirects all three to /dev/null, so that the reader of the output gets EOF.
    pub fn close(self) {
        let _ = dup2_stdin(&self.null_device);
        let _ = dup2_stdout(&self.null_device);
        let _ = dup2_stderr(&self.null_device);
    }
}

/// Forks, and returns in the child, in a new session; the parent exits with status 0. There must be only one thread.
pub fn daemonize() -> io::Result<StandardStreams> {
    let null_device = File::options().read(true).write(true).open("/dev/null")?;
    // SAFETY: with one thread, the child inherits no lock that another thread holds.
    match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {}
        _ => std::process::exit(0),
    }
    let _ = rustix::process::setsid();
    let _ = std::env::set_current_dir("/");
    Ok(StandardStreams { null_device })
}
