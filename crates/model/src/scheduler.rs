//! What other crates may know of a scheduler: how it behaves, but not which one it is.

use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 12;

/// Identifies a scheduler. The `scheduler` crate defines the instances; other crates read only
/// [`SchedulerKind::traits`], and treat the name as opaque.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SchedulerKind {
    /// Padded with zeros, which keeps the type `Copy` and deserializable without a registry.
    name: [u8; MAX_NAME_BYTES],
    /// How to interpret the scheduler's job records.
    pub traits: SchedulerTraits,
}

/// The ways in which schedulers' job records differ in meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SchedulerTraits {
    /// A requeued job gets a new submit time. So two records with one submit time are one run, even if its start time
    /// moved while nodes booted.
    pub requeue_changes_submit_time: bool,
    /// Accounting polls the job's sessions, at intervals that grow to minutes. It misses short peaks, and the
    /// processes that were started outside the scheduler.
    pub polls_sessions: bool,
}

impl SchedulerKind {
    /// Returns `None` if `name` is longer than 12 bytes.
    pub const fn new(name: &str, traits: SchedulerTraits) -> Option<Self> {
        let mut padded = [0; MAX_NAME_BYTES];
        let Some((prefix, _)) = padded.split_at_mut_checked(name.len()) else { return None };
        prefix.copy_from_slice(name.as_bytes());
        Some(Self { name: padded, traits })
    }

    /// The name in `--scheduler` and in the store's `scheduler` column.
    pub fn name(&self) -> &str {
        let length = self.name.iter().position(|&byte| byte == 0).unwrap_or(MAX_NAME_BYTES);
        str::from_utf8(&self.name[..length]).unwrap_or_default()
    }
}

impl std::fmt::Debug for SchedulerKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// How a cluster's accounting measures memory, which decides how far its step records can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AccountingProfile {
    /// Seconds between samples; 0 means one sample at the end of each task.
    pub sample_interval_seconds: u32,
    /// Whether peaks include the page cache, or `None` if the configuration doesn't tell.
    pub includes_page_cache: Option<bool>,
    /// Peaks come from a high-water mark, so no spike between samples is missed.
    pub captures_spikes: bool,
    /// Shared pages are counted once for each process that maps them.
    pub double_counts_shared_memory: bool,
    /// Shared mappings and /dev/shm count only as virtual memory.
    pub omits_shared_memory: bool,
    /// Tasks beyond a step's first node may be counted as zero.
    pub omits_later_nodes: bool,
}

crate::named_enum! {
    /// The version of the kernel's cgroup interface.
    #[derive(Serialize, Deserialize)]
    CgroupVersion {
        /// One hierarchy for each controller.
        V1 = "v1",
        /// The unified hierarchy.
        V2 = "v2",
    }
}

/// One line of `jobmeter doctor`.
#[derive(Clone, Debug, PartialEq)]
pub struct SchedulerProperty {
    /// The field name in JSON.
    pub key: &'static str,
    /// The label in the terminal.
    pub label: &'static str,
    /// The setting's value.
    pub value: String,
}

/// A property of a cluster's configuration that makes figures wrong or unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetupIssue {
    /// There is no accounting database.
    NoAccountingDatabase,
    /// The scheduler gathers no usage.
    NoUsageGathering,
    /// Memory is sampled, so spikes are missed.
    SampledMemory {
        /// As in [`AccountingProfile::sample_interval_seconds`].
        interval_seconds: u32,
    },
    /// Memory peaks include the page cache.
    PageCacheIncluded {
        /// The scheduler's release has a setting that leaves it out.
        is_configurable: bool,
    },
    /// See [`AccountingProfile::omits_shared_memory`].
    SharedMemoryOmitted,
    /// See [`AccountingProfile::double_counts_shared_memory`].
    SharedMemoryDoubleCounted,
    /// The CPU time of processes that detach from their parent is lost.
    DetachedCpuTimeLost,
    /// See [`AccountingProfile::omits_later_nodes`].
    LaterNodesOmitted,
    /// The release records no total CPU time for launched steps.
    StepCpuTimeMissing,
    /// The CPU count on each node is discarded minutes after a job's end.
    CpuLayoutDiscarded,
    /// The server discards a job when it ends.
    NoJobHistory,
    /// See [`SchedulerTraits::polls_sessions`].
    SessionPolling,
    /// The caller cannot read the accounting logs.
    AccountingLogsUnreadable,
}

/// A scheduler's part of `jobmeter doctor`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SchedulerDiagnosis {
    /// The version and the settings that matter, in display order.
    pub properties: Vec<SchedulerProperty>,
    /// What those settings make wrong or unknown, in display order.
    pub issues: Vec<SetupIssue>,
}
