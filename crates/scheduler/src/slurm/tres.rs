//! Lists of trackable resources (TRES), such as `cpu=8,gres/gpu=2,mem=64G`.

use model::{Job, MIB, State, Step};

use crate::values;

/// Larger amounts derive from Slurm's NO_VAL64 or INFINITE64.
const MAX_VALID_AMOUNT: u64 = 1 << 60;

/// Slurm writes 0, or nearly 2^64, for an absent amount of memory or energy.
pub(super) fn is_valid_amount(amount: u64) -> bool {
    (1..MAX_VALID_AMOUNT).contains(&amount)
}

fn split_pairs(list: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut rest = list;
    // Keys and values are too short for a vectorized search to be faster.
    std::iter::from_fn(move || {
        let equals = rest.bytes().position(|byte| byte == b'=')?;
        let key = &rest[..equals];
        let after_key = &rest[equals + 1..];
        let comma = after_key.bytes().position(|byte| byte == b',').unwrap_or(after_key.len());
        rest = after_key.get(comma + 1..).unwrap_or("");
        Some((key, &after_key[..comma]))
    })
}

/// The content of AllocTRES or ReqTRES.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct TresAllocation {
    pub cpu_count: Option<u32>,
    node_count: Option<u32>,
    pub memory_bytes: Option<u64>,
    untyped_gpu_count: Option<u32>,
    typed_gpu_count: u32,
    has_entries: bool,
}

impl TresAllocation {
    pub fn parse(list: &str) -> Self {
        let mut allocation = Self::default();
        for (key, value) in split_pairs(list) {
            let amount = if key == "mem" { values::parse_size(value, MIB) } else { values::parse_integer(value) };
            allocation.add_entry(key, amount);
        }
        allocation
    }

    /// An `amount` of memory is in bytes.
    pub fn add_entry(&mut self, key: &str, amount: Option<u64>) {
        let count = amount.and_then(|amount| u32::try_from(amount).ok());
        self.has_entries = true;
        match key {
            "cpu" => self.cpu_count = count,
            "node" => self.node_count = count,
            "mem" => self.memory_bytes = amount.filter(|&bytes| is_valid_amount(bytes)),
            "gres/gpu" => self.untyped_gpu_count = count,
            _ if key.starts_with("gres/gpu:") => {
                self.typed_gpu_count = self.typed_gpu_count.saturating_add(count.unwrap_or(0));
            }
            _ => {}
        }
    }

    /// The same GPUs may be listed both with and without their type.
    fn count_gpus(&self) -> Option<u32> {
        self.has_entries.then(|| self.untyped_gpu_count.unwrap_or(self.typed_gpu_count))
    }
}

/// Sets the job's GPUs and memory, and the counts that its own columns left unknown.
pub(super) fn set_job_resources(job: &mut Job, allocated: TresAllocation, requested: TresAllocation) {
    // A started job may have more CPUs than it requested.
    let pending_cpu_count = if job.has_started() { None } else { requested.cpu_count };
    job.cpu_count = job.cpu_count.or(allocated.cpu_count).or(pending_cpu_count).filter(|&count| count > 0);
    job.node_count = job.node_count.or(allocated.node_count).or(requested.node_count);
    job.gpu_count = allocated.count_gpus().or(requested.count_gpus());
    job.memory_requested_bytes = allocated.memory_bytes;
    // On cores with two threads, Slurm rounds a request for one CPU per node up to a whole core.
    if requested.cpu_count.is_some_and(|count| job.cpu_count == count.checked_mul(2))
        && job.node_count == requested.cpu_count
    {
        job.threads_per_core = Some(2);
    }
}

/// The content of a TRESUsage column: the sum, maximum or minimum over a step's tasks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TresUsage {
    pub cpu_seconds: Option<f64>,
    pub memory_bytes: Option<u64>,
    pub virtual_memory_bytes: Option<u64>,
    /// Read in TRESUsageIn, and written in TRESUsageOut.
    pub disk_bytes: Option<u64>,
    gpu_percent: Option<u32>,
    gpu_memory_bytes: Option<u64>,
}

impl TresUsage {
    #[inline]
    pub fn parse(list: &str) -> Self {
        if list.is_empty() { Self::default() } else { Self::parse_entries(list) }
    }

    fn parse_entries(list: &str) -> Self {
        let mut usage = Self::default();
        for (key, value) in split_pairs(list) {
            match key {
                "cpu" => usage.cpu_seconds = values::parse_seconds(value),
                "energy" | "pages" => {}
                _ => usage.add_entry(key, values::parse_size(value, 1)),
            }
        }
        usage
    }

    /// Ignores `cpu`, whose unit depends on the format.
    pub fn add_entry(&mut self, key: &str, amount: Option<u64>) {
        match key {
            "mem" => self.memory_bytes = amount,
            "vmem" => self.virtual_memory_bytes = amount,
            "fs/disk" => self.disk_bytes = amount,
            "gres/gpuutil" => self.gpu_percent = amount.and_then(|percent| percent.try_into().ok()),
            "gres/gpumem" => self.gpu_memory_bytes = amount,
            _ => {}
        }
    }
}

/// Merges TRESUsageInTot into `step`.
pub(super) fn set_step_totals(step: &mut Step, total: TresUsage) {
    // Some releases leave TotalCPU at zero, and a running step has none yet.
    let reported_seconds = if step.state.is_none_or(State::has_ended) { step.cpu_seconds } else { None };
    step.cpu_seconds = if reported_seconds > total.cpu_seconds { reported_seconds } else { total.cpu_seconds };
    step.total_memory_bytes = total.memory_bytes.filter(|&bytes| bytes > 0);
    step.total_virtual_memory_bytes = total.virtual_memory_bytes;
    step.disk_read_bytes = total.disk_bytes.or(step.disk_read_bytes);
    step.gpu_percent = total.gpu_percent;
    step.gpu_memory_bytes = total.gpu_memory_bytes;
}
