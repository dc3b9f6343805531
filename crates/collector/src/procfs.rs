//! The files of /proc that describe processes.

use std::fs::File;
use std::sync::LazyLock;

use foldhash::HashSet;
use model::{KIB, Text, text};

use crate::kernel_file::{ReadBuffer, parse_number, parse_values};

/// The process flag that is set from `fork` until `exec`.
const PF_FORKNOEXEC: u64 = 0x40;
const MAX_COMMAND_LINE_BYTES: usize = 300;

pub(crate) static PAGE_BYTES: LazyLock<u64> = LazyLock::new(|| rustix::param::page_size() as u64);
static TICKS_PER_SECOND: LazyLock<u64> = LazyLock::new(rustix::param::clock_ticks_per_second);

pub(crate) fn build_path(pid: u32, file_name: &str) -> Text {
    text!("/proc/{pid}/{file_name}")
}

/// The fields of /proc/PID/stat.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ProcessStat {
    pub name: Text,
    pub is_zombie: bool,
    pub parent_pid: u32,
    pub session_id: u32,
    /// The process has not called `exec` since its `fork`.
    pub is_fork: bool,
    /// Minor and major.
    pub page_fault_count: u64,
    pub major_fault_count: u64,
    /// Of the children that the process has reaped.
    pub children_major_fault_count: u64,
    pub cpu_ms: u64,
    /// Of the children that the process has reaped.
    pub children_cpu_ms: u64,
    pub thread_count: u32,
    /// Since boot.
    pub start_ms: u64,
    pub resident_pages: u64,
}

impl ProcessStat {
    pub fn parse(text: &[u8]) -> Option<Self> {
        // The name may contain any byte, including parentheses.
        let name_start = memchr::memchr(b'(', text)? + 1;
        let name_end = memchr::memrchr(b')', text)?;
        let after_name = text.get(name_end + 2..)?;
        // Indexed by the field numbers of proc(5).
        let mut fields = [0; 25];
        for (field, token) in fields[3..].iter_mut().zip(after_name.split(|&byte| byte == b' ')) {
            *field = parse_number(token).unwrap_or(0);
        }
        let ticks_to_ms = |ticks: u64| ticks * 1000 / *TICKS_PER_SECOND;
        let thread_count = fields[20] as u32;
        Some(Self {
            name: Text::from_utf8_lossy(text.get(name_start..name_end)?),
            // A process whose main thread has exited has state Z, but its other threads may still run.
            is_zombie: after_name.starts_with(b"Z") && thread_count <= 1,
            parent_pid: fields[4] as u32,
            session_id: fields[6] as u32,
            is_fork: fields[9] & PF_FORKNOEXEC != 0,
            page_fault_count: fields[10] + fields[12],
            major_fault_count: fields[12],
            children_major_fault_count: fields[13],
            cpu_ms: ticks_to_ms(fields[14] + fields[15]),
            children_cpu_ms: ticks_to_ms(fields[16] + fields[17]),
            thread_count,
            start_ms: ticks_to_ms(fields[22]),
            resident_pages: fields[24],
        })
    }

    pub fn read(pid: u32, buffer: &mut ReadBuffer) -> Option<Self> {
        Self::parse(buffer.read(&*build_path(pid, "stat"))?)
    }

    pub fn get_age_ms(&self) -> u64 {
        get_uptime_ms().saturating_sub(self.start_ms)
    }
}

/// The sizes in /proc/PID/status, which count shared pages in full.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ProcessMemory {
    /// Includes swapped pages.
    pub anonymous_bytes: u64,
    pub shmem_bytes: u64,
    pub file_bytes: u64,
    /// Of the sum of all three.
    pub high_water_bytes: u64,
}

/// A process's proportional set size (PSS), without file mappings.
pub(crate) struct ProportionalMemory {
    /// Includes swapped pages.
    pub anonymous_bytes: u64,
    pub shmem_bytes: u64,
}

impl ProcessMemory {
    pub fn read(pid: u32, buffer: &mut ReadBuffer) -> Self {
        let text = buffer.read(&*build_path(pid, "status")).unwrap_or_default();
        let sizes = parse_values(text, ["RssAnon", "VmSwap", "RssShmem", "RssFile", "VmHWM"]);
        let [anonymous_bytes, swap_bytes, shmem_bytes, file_bytes, high_water_bytes] =
            sizes.map(|kib| kib.unwrap_or(0) * KIB);
        Self { anonymous_bytes: anonymous_bytes + swap_bytes, shmem_bytes, file_bytes, high_water_bytes }
    }

    pub fn unreclaimable_bytes(self) -> u64 {
        self.anonymous_bytes + self.shmem_bytes
    }

    /// Costs 12 ms for each GiB of the process.
    pub fn read_pss(self, pid: u32, buffer: &mut ReadBuffer) -> Option<ProportionalMemory> {
        let text = buffer.read(&*build_path(pid, "smaps_rollup"))?;
        let sizes = parse_values(text, ["Pss", "Pss_Anon", "Pss_Shmem", "SwapPss"]);
        let [total_bytes, anonymous_bytes, shmem_bytes, swap_bytes] = sizes.map(|kib| kib.map(|kib| kib * KIB));
        // Kernels before 5.3 report only the total.
        let non_file_bytes = total_bytes?.saturating_sub(self.file_bytes);
        let anonymous_bytes = anonymous_bytes.unwrap_or(non_file_bytes.min(self.anonymous_bytes));
        Some(ProportionalMemory {
            anonymous_bytes: anonymous_bytes + swap_bytes.unwrap_or(0),
            shmem_bytes: shmem_bytes.unwrap_or(non_file_bytes.saturating_sub(anonymous_bytes)),
        })
    }
}

/// The counters of /proc/PID/io, which include the children that the process has reaped.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ProcessIo {
    pub read_bytes: u64,
    pub written_bytes: u64,
}

impl ProcessIo {
    pub fn read(pid: u32, buffer: &mut ReadBuffer) -> Option<Self> {
        let [read_bytes, written_bytes] = parse_values(buffer.read(&*build_path(pid, "io"))?, ["rchar", "wchar"]);
        Some(Self { read_bytes: read_bytes?, written_bytes: written_bytes? })
    }
}

/// A process's environment variables, which only its owner and root can read.
pub(crate) struct ProcessEnvironment(Vec<u8>);

impl ProcessEnvironment {
    pub fn read(pid: u32) -> Self {
        Self(std::fs::read(&*build_path(pid, "environ")).unwrap_or_default())
    }

    pub fn get(&self, name: &str) -> Option<Text> {
        let mut entries = self.0.split(|&byte| byte == 0);
        entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")).map(Text::from_utf8_lossy)
    }

    /// The form in which a [`scheduler::locator::JobLocator`] takes variables.
    pub fn into_lookup(self) -> impl Fn(&str) -> Text {
        move |name| self.get(name).unwrap_or_default()
    }
}

/// The last pid that the kernel has allocated. One read of it shows whether any process was created.
pub(crate) struct LastPidFile(Option<File>);

impl LastPidFile {
    pub fn open() -> Self {
        Self(File::open("/proc/loadavg").ok())
    }

    pub fn read(&self, buffer: &mut ReadBuffer) -> Option<u32> {
        let pid = parse_number(buffer.reread(self.0.as_ref()?)?.rsplit(|&byte| byte == b' ').next()?)?;
        u32::try_from(pid).ok().filter(|&pid| pid > 0)
    }
}

pub(crate) fn read_command_line(pid: u32, buffer: &mut ReadBuffer) -> Option<String> {
    let arguments = buffer.read(&*build_path(pid, "cmdline"))?;
    let line = String::from_utf8_lossy(&arguments[..arguments.len().min(MAX_COMMAND_LINE_BYTES)]).replace('\0', " ");
    Some(line.trim_end().to_owned()).filter(|line| !line.is_empty())
}

fn read_status_id(pid: u32, key: &str) -> Option<u32> {
    let [id] = parse_values(ReadBuffer::new().read(&*build_path(pid, "status"))?, [key]);
    id.map(|id| id as u32)
}

pub(crate) fn read_real_uid(pid: u32) -> Option<u32> {
    read_status_id(pid, "Uid")
}

/// Differs from `pid` for every thread but a process's main one.
pub(crate) fn read_thread_group_id(pid: u32) -> Option<u32> {
    read_status_id(pid, "Tgid")
}

pub(crate) fn list_pids() -> HashSet<u32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| parse_number(entry.file_name().as_encoded_bytes())).map(|pid| pid as u32).collect()
}

/// Reads the clock of [`ProcessStat::start_ms`].
pub(crate) fn get_uptime_ms() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_with_parentheses_and_invalid_utf8_shifts_no_field() {
        let text = b"7 (a) 1 (\xff) S 3 7 5 0 -1 4194368 90 0 2 0 100 50 20 10 20 0 4 0 600 1000 25 0\n";
        let stat = ProcessStat::parse(text).unwrap();
        assert_eq!(stat.name, "a) 1 (\u{fffd}");
        assert_eq!((stat.parent_pid, stat.session_id, stat.is_fork), (3, 5, true));
        assert_eq!((stat.cpu_ms, stat.children_cpu_ms), (1500, 300));
        assert_eq!((stat.thread_count, stat.resident_pages, stat.page_fault_count), (4, 25, 92));
    }
}
