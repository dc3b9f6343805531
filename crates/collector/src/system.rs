//! The attributes and resources of jobmeter's own process.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, getrlimit, pidfd_open, setrlimit};
use rustix::time::{ClockId, clock_gettime};

/// A process with a descriptor that becomes readable when it exits.
pub(crate) struct WatchedProcess {
    pub pid: u32,
    pub pidfd: OwnedFd,
}

impl WatchedProcess {
    pub const MAX_PER_JOB: usize = 32;

    /// Returns `None` on kernels before 5.3, where only the next poll detects the exit.
    pub fn open(pid: u32) -> Option<Self> {
        Some(Self { pid, pidfd: pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()? })
    }
}

pub(crate) fn get_thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Makes glibc keep freed buffers: getting them from the kernel again costs a page fault for each page.
pub fn retain_freed_memory() {
    #[cfg(target_env = "gnu")]
    {
        const MMAP_THRESHOLD_BYTES: i32 = 4 << 20;
        const TRIM_THRESHOLD_BYTES: i32 = 32 << 20;
        // SAFETY: these calls only set thresholds.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
            libc::mallopt(libc::M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES);
        }
    }
}

/// This process's session id, or `None` in a container whose session leader is outside its pid namespace.
pub fn get_own_session_id() -> Option<u32> {
    // The kernel returns 0 in that case, which rustix's `getsid` doesn't allow for.
    // SAFETY: the call has no side effects.
    u32::try_from(unsafe { libc::getsid(0) }).ok().filter(|&session_id| session_id > 0)
}

/// Evicts the code that has run so far from this process's RSS. What runs again is faulted in from the page cache.
pub(crate) fn release_startup_pages() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let parse_hex = |text| usize::from_str_radix(text, 16).ok();
    for line in maps.lines().filter(|line| line.contains(" /")) {
        let [range, permissions, offset, ..] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        // The later read-only mappings of a file contain relocated pointers, which the file lacks.
        let is_unmodified = permissions == "r-xp" || (permissions == "r--p" && parse_hex(offset) == Some(0));
        if is_unmodified
            && let Some((start, end)) = range.split_once('-')
            && let Some(start) = parse_hex(start)
            && let Some(end) = parse_hex(end)
        {
            // SAFETY: these pages were never written, so they are read back unchanged.
            unsafe { libc::madvise(start as *mut libc::c_void, end - start, libc::MADV_DONTNEED) };
        }
    }
}

/// Raises the soft limit on open files to the hard limit: an agent keeps files open for every job, and a server a
/// socket for every client.
pub fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Sets the process name by which every meter excludes this process and its children from a job's usage.
pub fn set_probe_name() {
    let _ = rustix::thread::set_name(&CString::new(model::Step::PROBE_NAME).expect("PROBE_NAME has no NUL byte"));
}
