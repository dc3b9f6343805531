//! Resource requests as sbatch options.

use std::ops::Range;

use model::units::ClockDuration;
use model::{GIB, MIB, MemoryForm, ResourceRequest};

use crate::syntax::{Directives, RequestChange, RequestSyntax, Setting};
use crate::values::parse_count;

pub(super) struct SbatchSyntax;

impl RequestSyntax for SbatchSyntax {
    fn directive_prefix(&self) -> &'static str {
        "#SBATCH"
    }

    fn parse_option(&self, option: &str, script: &[u8], value_range: Range<usize>, directives: &mut Directives) {
        let canonical_name = match option {
            "-c" => "--cpus-per-task",
            "-n" => "--ntasks",
            "-N" => "--nodes",
            "-t" => "--time",
            "-J" => "--job-name",
            "-G" => "--gpus",
            "--tasks-per-node" => "--ntasks-per-node",
            _ => option,
        };
        directives.push(canonical_name, script, value_range);
    }

    fn find_job_name<'a>(&self, directives: &'a Directives) -> Option<&'a str> {
        directives.get_value("--job-name")
    }

    fn find_memory_form(&self, directives: &Directives) -> Option<MemoryForm> {
        if directives.contains("--mem-per-cpu") {
            Some(MemoryForm::PerCpu)
        } else {
            directives.contains("--mem").then_some(MemoryForm::PerNode)
        }
    }

    fn count_default_ranks(&self, directives: &Directives, request: &ResourceRequest) -> Option<u32> {
        let get_count = |name| parse_count(directives.get_value(name)?);
        get_count("--ntasks").or_else(|| Some(get_count("--ntasks-per-node")?.saturating_mul(request.node_count)))
    }

    fn compute_settings(&self, change: RequestChange) -> Vec<Setting> {
        let mut settings = compute_cpu_settings(change);
        settings.extend(compute_memory_setting(change));
        if let Some(seconds) = change.advised.time_limit_seconds {
            let value = ClockDuration(seconds.into()).to_string();
            settings.push(Setting { name: "--time", value, is_changed: change.changes_time_limit() });
        }
        if change.changes_gpus() {
            settings.extend(compute_gpu_setting(change));
        }
        settings
    }

    fn format_option(&self, name: &str, value: &str) -> String {
        format!("{name}={value}")
    }

    fn format_array_option(&self, indexes: &str) -> String {
        format!("--array={indexes}")
    }
}

fn count_ranks(request: &ResourceRequest) -> u32 {
    request.task_count.unwrap_or(1).max(request.node_count)
}

fn compute_cpu_settings(change: RequestChange) -> Vec<Setting> {
    let RequestChange { advised, directives, .. } = change;
    let Some(cpu_count) = advised.cpu_count else { return Vec::new() };
    let changes_cpus = change.changes_cpus();
    let rank_count = count_ranks(advised);
    // CPUs that no step used may be for threads or for mpirun's ranks, which are requested differently.
    let is_rank_count_known = cpu_count.is_multiple_of(rank_count)
        && (cpu_count == 1 || advised.task_count >= Some(advised.node_count.max(2)));
    if !changes_cpus && !is_rank_count_known {
        return Vec::new();
    }
    let must_become_one =
        |name| changes_cpus && rank_count == 1 && directives.get_value(name).is_some_and(|count| count != "1");
    let mut settings =
        vec![Setting { name: "--ntasks", value: rank_count.to_string(), is_changed: must_become_one("--ntasks") }];
    if must_become_one("--ntasks-per-node") {
        settings.push(Setting { name: "--ntasks-per-node", value: "1".into(), is_changed: true });
    }
    settings.push(Setting {
        name: "--cpus-per-task",
        value: (cpu_count / rank_count).to_string(),
        is_changed: changes_cpus && (directives.contains("--cpus-per-task") || cpu_count > rank_count),
    });
    settings
}

fn compute_memory_setting(change: RequestChange) -> Option<Setting> {
    let RequestChange { original, advised, directives } = change;
    // Memory that was allocated per CPU, also by default, must not shrink with the CPU count.
    let changes_memory = change.changes_memory() || (change.changes_cpus() && !directives.contains("--mem"));
    let (name, divisor, is_changed) = match (advised.memory_form, advised.cpu_count, advised.gpu_count) {
        (_, _, Some(gpu_count @ 1..)) if directives.contains("--mem-per-gpu") => {
            ("--mem-per-gpu", gpu_count, original != advised)
        }
        (Some(MemoryForm::PerCpu), Some(cpu_count @ 1..), _) => ("--mem-per-cpu", cpu_count, changes_memory),
        _ => ("--mem", advised.node_count, changes_memory),
    };
    Some(Setting { name, value: format_size(advised.memory_bytes?.div_ceil(divisor.into())), is_changed })
}

fn format_size(bytes: u64) -> String {
    if bytes.is_multiple_of(GIB) { format!("{}G", bytes / GIB) } else { format!("{}M", bytes.div_ceil(MIB)) }
}

fn compute_gpu_setting(RequestChange { advised, directives, .. }: RequestChange) -> Option<Setting> {
    let gpu_count = advised.gpu_count?;
    let gpus_per_node = gpu_count / advised.node_count;
    let gpus_per_task = gpu_count.div_ceil(count_ranks(advised));
    for (name, count) in [("--gpus", gpu_count), ("--gpus-per-node", gpus_per_node), ("--gpus-per-task", gpus_per_task)]
    {
        if let Some(value) = directives.get_value(name) {
            return Some(Setting { name, value: replace_gpu_count(value, count), is_changed: true });
        }
    }
    let resources = directives.get_value("--gres").unwrap_or("gpu").split(',');
    let resources = resources
        .map(|gres| if gres.starts_with("gpu") { replace_gpu_count(gres, gpus_per_node) } else { gres.into() });
    Some(Setting { name: "--gres", value: resources.collect::<Vec<_>>().join(","), is_changed: true })
}

/// Keeps the GPU type: `gpu:a100:2` becomes `gpu:a100:1`.
fn replace_gpu_count(value: &str, count: u32) -> String {
    match value.rsplit_once(':') {
        Some((gpu_type, old_count)) if parse_count(old_count).is_some() => format!("{gpu_type}:{count}"),
        _ if parse_count(value).is_some() => count.to_string(),
        _ => format!("{value}:{count}"),
    }
}
