//! Reads the kernel's counters for a whole job, in cgroup v1 or v2.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use model::{CgroupVersion, MIB, Text};
use scheduler::locator::JobLocator;

use crate::kernel_file::{ReadBuffer, list_subdirectories, parse_number, parse_values};
use crate::procfs::PAGE_BYTES;

const HUGE_PAGE_BYTES: u64 = 2 * MIB;
/// Cgroup v1 reports "no limit" as a number near 2^63.
const MIN_UNLIMITED_BYTES: u64 = 1 << 60;
/// One read of `cgroup.procs` returns at most a page, so a longer result may be incomplete.
const MAX_SINGLE_READ_BYTES: usize = 4000;
/// A container may create cgroups of its own, which only a full listing finds.
const PARTIAL_LISTINGS_PER_FULL_LISTING: u32 = 9;

/// Whether `directory` is part of the unified hierarchy.
pub(crate) fn is_unified(directory: &Path) -> bool {
    directory.join("cgroup.controllers").exists()
}

/// A job's directory in each hierarchy. In v2 they are all the same.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CgroupDirectories {
    pub memory: Option<PathBuf>,
    pub cpu: Option<PathBuf>,
    pub processes: PathBuf,
}

impl CgroupDirectories {
    /// A scheduler may remove a job's directory in one hierarchy, and fail to in another.
    fn read_inodes(&self) -> [Option<u64>; 2] {
        let memory = self.memory.as_ref().filter(|directory| **directory != self.processes);
        [Some(&self.processes), memory].map(|directory| Some(directory?.metadata().ok()?.ino()))
    }
}

/// The memory that is charged to a cgroup.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct MemoryCharge {
    /// Anonymous, shared and swapped pages.
    pub unreclaimable_bytes: u64,
    pub shmem_bytes: u64,
    /// Without `shmem_bytes`.
    pub cache_bytes: u64,
    pub kernel_bytes: u64,
    /// Of the whole charge. RHEL 8's v2 has none.
    pub high_water_bytes: Option<u64>,
    /// All memory that page faults have allocated so far, as far as this version counts it.
    pub faulted_bytes: u64,
    pub counts_huge_page_faults: bool,
}

/// A process that is listed in a job's cgroup.
pub(crate) struct CgroupMember {
    pub pid: u32,
    pub step_id: Text,
}

/// A `cgroup.procs` file that listed a process.
struct PopulatedFile {
    path: PathBuf,
    step_id: Text,
}

/// A job's cgroup, with the files that are read at every poll kept open.
pub(crate) struct Cgroup {
    pub directories: CgroupDirectories,
    /// A job's next step may get a new cgroup with the same path.
    inodes: [Option<u64>; 2],
    populated_files: Vec<PopulatedFile>,
    /// `None` if every listing is a full one.
    remaining_partial_listings: Option<u32>,
    version: CgroupVersion,
    memory_stat: Option<File>,
    memory_current: Option<File>,
    memory_peak: Option<File>,
    swap_current: Option<File>,
    memory_events: Option<File>,
    cpu_usage: Option<File>,
    cpu_stat: Option<File>,
}

impl Cgroup {
    pub fn open(directories: CgroupDirectories) -> Self {
        let is_v2 = is_unified(&directories.processes);
        let open_file = |directory: &Option<PathBuf>, v1_name: &str, v2_name: &str| {
            File::open(directory.as_ref()?.join(if is_v2 { v2_name } else { v1_name })).ok()
        };
        let CgroupDirectories { memory, cpu, .. } = &directories;
        Self {
            version: if is_v2 { CgroupVersion::V2 } else { CgroupVersion::V1 },
            populated_files: Vec::new(),
            remaining_partial_listings: None,
            inodes: directories.read_inodes(),
            memory_stat: open_file(memory, "memory.stat", "memory.stat"),
            memory_current: open_file(memory, "memory.usage_in_bytes", "memory.current"),
            memory_peak: open_file(memory, "memory.max_usage_in_bytes", "memory.peak"),
            // v1 lacks this file, and reports swap in memory.stat.
            swap_current: open_file(memory, "memory.swap.current", "memory.swap.current"),
            memory_events: open_file(memory, "memory.oom_control", "memory.events"),
            cpu_usage: open_file(cpu, "cpuacct.usage", "cpu.stat"),
            cpu_stat: open_file(cpu, "cpu.stat", "cpu.stat"),
            directories,
        }
    }

    pub fn has_cpu_accounting(&self) -> bool {
        self.cpu_usage.is_some()
    }

    pub fn has_memory_accounting(&self) -> bool {
        self.memory_stat.is_some()
    }

    pub fn exists(&self) -> bool {
        self.inodes[0].is_some() && self.directories.read_inodes() == self.inodes
    }

    /// Whether it contains any process, including the scheduler's own.
    pub fn is_populated(&self, buffer: &mut ReadBuffer) -> bool {
        let mut is_populated = false;
        walk_directories(&self.directories.processes, &mut |directory| {
            is_populated =
                is_populated || buffer.read(directory.join("cgroup.procs")).is_some_and(|pids| !pids.is_empty());
        });
        is_populated
    }

    /// System time as a fraction of the CPU time.
    pub fn read_system_time_ratio(&self, buffer: &mut ReadBuffer) -> Option<f64> {
        let (file_name, keys) = match self.version {
            CgroupVersion::V1 => ("cpuacct.stat", ["user", "system"]),
            CgroupVersion::V2 => ("cpu.stat", ["user_usec", "system_usec"]),
        };
        let [user_time, system_time] = parse_values(buffer.read(self.directories.cpu.as_ref()?.join(file_name))?, keys);
        Some(system_time? as f64 / (user_time? + system_time?).max(1) as f64)
    }

    pub fn read_cpu_ms(&self, buffer: &mut ReadBuffer) -> Option<u64> {
        let text = buffer.reread(self.cpu_usage.as_ref()?)?;
        match self.version {
            CgroupVersion::V1 => Some(parse_number(text)? / 1_000_000),
            CgroupVersion::V2 => Some(parse_values(text, ["usage_usec"])[0]? / 1000),
        }
    }

    pub fn read_throttled_ms(&self, buffer: &mut ReadBuffer) -> Option<u64> {
        let [microseconds, nanoseconds] =
            parse_values(buffer.reread(self.cpu_stat.as_ref()?)?, ["throttled_usec", "throttled_time"]);
        microseconds.map(|time| time / 1000).or(nanoseconds.map(|time| time / 1_000_000))
    }

    pub fn read_oom_kills(&self, buffer: &mut ReadBuffer) -> Option<u64> {
        parse_values(buffer.reread(self.memory_events.as_ref()?)?, ["oom_kill"])[0]
    }

    /// As [`Cgroup::read_oom_kills`], but slower and complete in v1, which counts a kill only in the killed process's
    /// own cgroup.
    pub fn read_subtree_oom_kills(&self, buffer: &mut ReadBuffer) -> Option<u64> {
        let own_count = self.read_oom_kills(buffer)?;
        let mut subtree_count = 0;
        if self.version == CgroupVersion::V1 {
            walk_directories(self.directories.memory.as_ref()?, &mut |directory| {
                let text = buffer.read(directory.join("memory.oom_control")).unwrap_or_default();
                subtree_count += parse_values(text, ["oom_kill"])[0].unwrap_or(0);
            });
        }
        Some(own_count.max(subtree_count))
    }

    pub fn read_memory_charge(&self, buffer: &mut ReadBuffer) -> Option<MemoryCharge> {
        let mut read_number = |file: &Option<File>| parse_number(buffer.reread(file.as_ref()?)?);
        let high_water_bytes = read_number(&self.memory_peak);
        let charged_bytes = read_number(&self.memory_current)?;
        let v2_swap_bytes = read_number(&self.swap_current);
        let keys = match self.version {
            CgroupVersion::V1 => ["total_rss", "total_shmem", "total_cache", "total_pgfault", "", "total_swap"],
            CgroupVersion::V2 => ["anon", "shmem", "file", "pgfault", "thp_fault_alloc", ""],
        };
        let [anonymous_bytes, shmem_bytes, file_bytes, fault_count, huge_fault_count, v1_swap_bytes] =
            parse_values(buffer.reread(self.memory_stat.as_ref()?)?, keys);
        let anonymous_bytes = anonymous_bytes?;
        let shmem_bytes = shmem_bytes.unwrap_or(0);
        let file_bytes = file_bytes.unwrap_or(0);
        Some(MemoryCharge {
            unreclaimable_bytes: anonymous_bytes + shmem_bytes + v2_swap_bytes.or(v1_swap_bytes).unwrap_or(0),
            shmem_bytes,
            cache_bytes: file_bytes.saturating_sub(shmem_bytes),
            kernel_bytes: charged_bytes.saturating_sub(anonymous_bytes + file_bytes),
            high_water_bytes,
            faulted_bytes: fault_count.unwrap_or(0) * *PAGE_BYTES + huge_fault_count.unwrap_or(0) * HUGE_PAGE_BYTES,
            counts_huge_page_faults: huge_fault_count.is_some(),
        })
    }

    pub fn read_memory_limit(&self, buffer: &mut ReadBuffer) -> Option<u64> {
        let limit_bytes = match self.version {
            CgroupVersion::V1 => {
                parse_values(buffer.reread(self.memory_stat.as_ref()?)?, ["hierarchical_memory_limit"])[0]
            }
            CgroupVersion::V2 => parse_number(buffer.read(self.directories.memory.as_ref()?.join("memory.max"))?),
        };
        limit_bytes.filter(|&bytes| bytes < MIN_UNLIMITED_BYTES)
    }

    /// Makes the next listing a full one. A caller that detects new steps calls this for each; from the first call on,
    /// most listings read only the directories that contained processes.
    pub fn notify_new_step(&mut self) {
        self.remaining_partial_listings = Some(0);
    }

    /// Appends the processes of the cgroup and its descendants to `members`.
    pub fn list_members(&mut self, locator: &dyn JobLocator, members: &mut Vec<CgroupMember>, buffer: &mut ReadBuffer) {
        if let Some(remaining @ 1..) = &mut self.remaining_partial_listings {
            *remaining -= 1;
            self.populated_files.retain(|file| append_members(&file.path, &file.step_id, members, buffer));
            return;
        }
        self.populated_files.clear();
        let root = &self.directories.processes;
        walk_directories(root, &mut |directory| {
            let names = directory.strip_prefix(root).into_iter().flat_map(|relative| relative.iter().rev());
            let step_id = names.filter_map(|name| locator.parse_step_cgroup(name.to_str()?)).next().unwrap_or_default();
            let path = directory.join("cgroup.procs");
            if append_members(&path, step_id, members, buffer) {
                self.populated_files.push(PopulatedFile { path, step_id: step_id.into() });
            }
        });
        if let Some(remaining) = &mut self.remaining_partial_listings {
            *remaining = PARTIAL_LISTINGS_PER_FULL_LISTING;
        }
    }
}

/// Returns whether the `cgroup.procs` file at `path` listed any process.
fn append_members(path: &Path, step_id: &str, members: &mut Vec<CgroupMember>, buffer: &mut ReadBuffer) -> bool {
    let previous_length = members.len();
    let text = match buffer.read(path) {
        Some(text) if text.len() < MAX_SINGLE_READ_BYTES => text,
        _ => &std::fs::read(path).unwrap_or_default(),
    };
    let pids = text.split(|&byte| byte == b'\n').filter_map(parse_number);
    members.extend(pids.map(|pid| CgroupMember { pid: pid as u32, step_id: step_id.into() }));
    members.len() > previous_length
}

fn walk_directories(directory: &Path, visit: &mut dyn FnMut(&Path)) {
    visit(directory);
    for (_, subdirectory) in list_subdirectories(directory) {
        walk_directories(&subdirectory, visit);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Returns the charge, the CPU time and the memory limit of a cgroup with these `files`.
    fn read_cgroup(files: &[(&str, &str)]) -> (MemoryCharge, Option<u64>, Option<u64>) {
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(directory.path().join(name), text).unwrap();
        }
        let path = directory.path().to_owned();
        let cgroup =
            Cgroup::open(CgroupDirectories { memory: Some(path.clone()), cpu: Some(path.clone()), processes: path });
        let buffer = &mut ReadBuffer::new();
        (cgroup.read_memory_charge(buffer).unwrap(), cgroup.read_cpu_ms(buffer), cgroup.read_memory_limit(buffer))
    }

    #[test]
    fn removing_either_directory_removes_the_cgroup() {
        for removed in ["memory", "freezer"] {
            let root = tempfile::tempdir().unwrap();
            let [memory, processes] = ["memory", "freezer"].map(|name| root.path().join(name));
            fs::create_dir(&memory).unwrap();
            fs::create_dir(&processes).unwrap();
            let cgroup = Cgroup::open(CgroupDirectories { memory: Some(memory), cpu: None, processes });
            assert!(cgroup.exists());
            fs::remove_dir(root.path().join(removed)).unwrap();
            assert!(!cgroup.exists(), "{removed}");
        }
    }

    #[test]
    fn process_in_any_step_populates_the_cgroup() {
        let root = tempfile::tempdir().unwrap();
        let cgroup = Cgroup::open(CgroupDirectories { processes: root.path().into(), ..CgroupDirectories::default() });
        let step_directory = root.path().join("step_extern");
        fs::create_dir(&step_directory).unwrap();
        for (pids, is_populated) in [("12\n", true), ("", false)] {
            fs::write(step_directory.join("cgroup.procs"), pids).unwrap();
            assert_eq!(cgroup.is_populated(&mut ReadBuffer::new()), is_populated);
        }
    }

    #[test]
    fn both_versions_count_shmem_as_unreclaimable_and_not_as_cache() {
        let v1_stat = "rss 1\ntotal_cache 700\ntotal_rss 100\ntotal_shmem 200\ntotal_swap 5\n\
                       hierarchical_memory_limit 9223372036854771712\n";
        let v1 = read_cgroup(&[
            ("memory.stat", v1_stat),
            ("memory.usage_in_bytes", "810\n"),
            ("cpuacct.usage", "3000000000\n"),
        ]);
        let v2 = read_cgroup(&[
            ("cgroup.controllers", ""),
            ("memory.stat", "anon 100\nfile 700\nshmem 200\nanon_thp 50\n"),
            ("memory.current", "810\n"),
            ("memory.swap.current", "5\n"),
            ("memory.max", "max\n"),
            ("cpu.stat", "usage_usec 3000000\n"),
        ]);
        assert_eq!(v1, v2);
        let (charge, cpu_ms, limit_bytes) = v1;
        assert_eq!((charge.unreclaimable_bytes, charge.cache_bytes, charge.kernel_bytes), (305, 500, 10));
        assert_eq!((cpu_ms, limit_bytes), (Some(3000), None));
    }
}
