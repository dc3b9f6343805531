//! Resource requests as qsub's `-l` options.

use std::ops::Range;

use model::{GIB, MIB, MemoryForm, ResourceRequest};

use super::chunks::{ChunkTotals, parse_size};
use super::dialect::Dialect;
use crate::syntax::{Directives, RequestChange, RequestSyntax, Setting};
use crate::values::parse_count;

/// The resources that request for the whole job. PBS rejects them in combination with chunks.
const JOB_WIDE_RESOURCES: [&str; 6] = ["ncpus", "mem", "pmem", "vmem", "procs", "ngpus"];
const SELECT: &str = "select";
const NODES: &str = "nodes";

pub(super) struct QsubSyntax(pub Dialect);

impl RequestSyntax for QsubSyntax {
    fn directive_prefix(&self) -> &'static str {
        "#PBS"
    }

    /// Each resource in `-l name=value,…` is a directive of its own.
    fn parse_option(&self, option: &str, script: &[u8], value_range: Range<usize>, directives: &mut Directives) {
        if option != "-l" {
            return directives.push(option, script, value_range);
        }
        let Range { mut start, end } = value_range;
        let find_byte = |byte, start: usize| memchr::memchr(byte, &script[start..end]).map(|offset| start + offset);
        while let Some(equals) = find_byte(b'=', start) {
            let value_end = find_byte(b',', equals).unwrap_or(end);
            directives.push(&String::from_utf8_lossy(&script[start..equals]), script, equals + 1..value_end);
            start = (value_end + 1).min(end);
        }
    }

    fn find_job_name<'a>(&self, directives: &'a Directives) -> Option<&'a str> {
        directives.get_value("-N")
    }

    fn find_memory_form(&self, directives: &Directives) -> Option<MemoryForm> {
        directives.contains("pmem").then_some(MemoryForm::PerCpu)
    }

    /// `nodes=…:ppn=…` puts one line for each CPU into the node file.
    fn count_default_ranks(&self, directives: &Directives, request: &ResourceRequest) -> Option<u32> {
        if directives.contains(NODES) { request.cpu_count } else { None }
    }

    fn compute_settings(&self, change: RequestChange) -> Vec<Setting> {
        let chunk_setting = compute_chunk_setting(change);
        let has_select = chunk_setting.as_ref().is_some_and(|setting| setting.name == SELECT);
        let mut settings = chunk_setting.map_or_else(|| compute_job_wide_settings(change), |setting| vec![setting]);
        if !has_select {
            settings.extend(self.compute_memory_setting(change));
        }
        if let Some(seconds) = change.advised.time_limit_seconds {
            let value = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds % 3600 / 60, seconds % 60);
            settings.push(Setting { name: "walltime", value, is_changed: change.changes_time_limit() });
        }
        settings
    }

    fn format_option(&self, name: &str, value: &str) -> String {
        format!("-l {name}={value}")
    }

    fn format_array_option(&self, indexes: &str) -> String {
        match self.0 {
            Dialect::Torque => format!("-t {indexes}"),
            // `-J` takes one range only, of at least two indexes.
            Dialect::Pbs if indexes.contains(',') || !indexes.contains('-') => {
                format!("-v PBS_ARRAY_INDEX=N, for each N of {indexes}")
            }
            Dialect::Pbs => format!("-J {indexes}"),
        }
    }
}

impl QsubSyntax {
    fn compute_memory_setting(&self, change: RequestChange) -> Option<Setting> {
        let RequestChange { advised, directives, .. } = change;
        let bytes = advised.memory_bytes?;
        // `vmem` limits the address space, which was not measured.
        if self.0 == Dialect::Torque && directives.contains("vmem") && !directives.contains("mem") {
            return None;
        }
        Some(match (advised.memory_form, advised.cpu_count) {
            (Some(MemoryForm::PerCpu), Some(cpu_count @ 1..)) => Setting {
                name: "pmem",
                value: format_size(bytes.div_ceil(cpu_count.into())),
                is_changed: change.changes_memory() || change.changes_cpus(),
            },
            _ => Setting { name: "mem", value: format_size(bytes), is_changed: change.changes_memory() },
        })
    }
}

fn format_size(bytes: u64) -> String {
    if bytes.is_multiple_of(GIB) { format!("{}gb", bytes / GIB) } else { format!("{}mb", bytes.div_ceil(MIB)) }
}

fn compute_job_wide_settings(change: RequestChange) -> Vec<Setting> {
    let mut settings = Vec::new();
    if let Some(cpu_count) = change.advised.cpu_count {
        let name = if change.directives.contains("procs") { "procs" } else { "ncpus" };
        settings.push(Setting { name, value: cpu_count.to_string(), is_changed: change.changes_cpus() });
    }
    if change.changes_gpus()
        && let Some(gpu_count) = change.advised.gpu_count
    {
        settings.push(Setting { name: "ngpus", value: gpu_count.to_string(), is_changed: true });
    }
    settings
}

/// The resized `select` or `nodes` of the script, or else of the job's record unless the script is job-wide.
fn compute_chunk_setting(change: RequestChange) -> Option<Setting> {
    let directives = change.directives;
    let (name, chunks) = match [SELECT, NODES].into_iter().find_map(|name| Some((name, directives.get_value(name)?))) {
        Some(directive) => directive,
        None if JOB_WIDE_RESOURCES.iter().any(|name| directives.contains(name)) => return None,
        None => match change.original.chunks.split_once('=')? {
            (SELECT, chunks) => (SELECT, chunks),
            (_, chunks) => (NODES, chunks),
        },
    };
    let resizer = ChunkResizer {
        change,
        chunk_count: ChunkTotals::from_select(chunks).chunk_count.max(1),
        // Only the chunks of `select` can request memory.
        total_memory_bytes: if name == SELECT && change.changes_memory() { change.advised.memory_bytes } else { None },
    };
    let value = chunks.split('+').map(|chunk| resizer.resize_chunk(chunk)).collect::<Vec<_>>().join("+");
    Some(Setting { name, is_changed: value != chunks, value })
}

struct ChunkResizer<'a> {
    change: RequestChange<'a>,
    chunk_count: u32,
    /// For the whole job. `None` leaves the chunks' memory unchanged.
    total_memory_bytes: Option<u64>,
}

impl ChunkResizer<'_> {
    /// Replaces the amounts in `2:ncpus=4:mem=1gb` or `2:ppn=4`, and keeps all other parts.
    fn resize_chunk(&self, chunk: &str) -> String {
        let RequestChange { original, advised, .. } = self.change;
        let parts = chunk.split(':').map(|part| {
            let (key, amount) = part.split_once('=').unwrap_or_default();
            let new_amount = match key {
                "ncpus" | "ppn" | "ompthreads" => scale_count(amount, original.cpu_count, advised.cpu_count),
                "ngpus" | "gpus" => scale_count(amount, original.gpu_count, advised.gpu_count),
                "mem" => self.compute_memory(parse_size(amount, Dialect::Pbs)),
                _ => None,
            };
            new_amount.map_or(part.into(), |amount| format!("{key}={amount}"))
        });
        let mut parts: Vec<String> = parts.collect();
        if !parts.iter().any(|part| part.starts_with("mem=")) {
            parts.extend(self.compute_memory(None).map(|amount| format!("mem={amount}")));
        }
        parts.join(":")
    }

    /// The new memory of a chunk that requested `chunk_bytes`.
    fn compute_memory(&self, chunk_bytes: Option<u64>) -> Option<String> {
        let total = self.total_memory_bytes?;
        let node_count = self.change.advised.node_count;
        Some(format_size(match chunk_bytes.zip(self.change.original.memory_bytes) {
            // Chunks may differ, and only the highest peak of any node is known.
            Some((bytes, old_total)) if node_count > 1 && total < old_total => bytes.min(total / u64::from(node_count)),
            Some((bytes, old_total)) => (bytes as f64 * total as f64 / old_total as f64) as u64,
            None => total.div_ceil(self.chunk_count.min(node_count).into()),
        }))
    }
}

/// Scales a chunk's `count` as the job's total changes, or returns `None` if that is unchanged or unknown.
fn scale_count(count: &str, old_total: Option<u32>, new_total: Option<u32>) -> Option<String> {
    if old_total == new_total {
        return None;
    }
    let product = u64::from(parse_count(count)?) * u64::from(new_total?);
    Some(product.div_ceil(old_total?.max(1).into()).to_string())
}
