//! The columns of a job, and the conversion between jobs and Arrow record batches.

use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, Float64Type, Int64Type, Utf8Type};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use model::{CpuLayout, CpuSource, Job, JobTotals, Metric, SchedulerKind};

use super::columns::{ColumnValue, build_bytes, build_numbers};
use super::node_usages;
use super::steps::PackedSteps;

const SCHEDULER: &str = "scheduler";
const NODE_CPUS: &str = "node_cpus";
const NODE_CPUS_SOURCE: &str = "node_cpus_source";
pub(super) const STEP_LAYOUT: &str = "step_layout";
pub(super) const STEP_LITERALS: &str = "step_literals";
pub(super) const NODE_USAGES: &str = "node_usages";
/// The columns that only the report of a single job needs.
pub(super) const DETAIL_COLUMNS: [&str; 3] = [STEP_LAYOUT, STEP_LITERALS, NODE_USAGES];

/// The schema that this release writes. An older file lacks some of its columns.
pub(super) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| build_batch(&[]).schema());

macro_rules! field_columns {
    ($($name:literal = $($field:ident).+),+ $(,)?) => {
        fn build_field_columns(jobs: &[&Job]) -> Vec<(&'static str, ArrayRef)> {
            vec![$(($name, ColumnValue::build_column(jobs.iter().map(|job| &job.$($field).+)))),+]
        }

        fn read_field_columns(batch: &RecordBatch, jobs: &mut [Job]) {
            $(if let Some(column) = batch.column_by_name($name) {
                ColumnValue::read_column(column, jobs.iter_mut().map(|job| &mut job.$($field).+));
            })+
        }
    };
}

field_columns! {
    "id" = id,
    "raw_id" = raw_id,
    "cluster" = cluster,
    "name" = name,
    "user" = user,
    "group" = group,
    "account" = account,
    "partition" = partition,
    "qos" = qos,
    "state" = state,
    "exit_code" = exit_code,
    "signal" = signal,
    "submit" = submit,
    "start" = start,
    "end" = end,
    "elapsed_seconds" = elapsed_seconds,
    "time_limit_seconds" = time_limit_seconds,
    "cpus" = cpu_count,
    "cpu_seconds_held" = allocated_cpu_seconds,
    "threads_per_core" = threads_per_core,
    "node_count" = node_count,
    "tasks" = task_count,
    "gpus" = gpu_count,
    "memory_requested_bytes" = memory_requested_bytes,
    "memory_form" = memory_form,
    "chunks" = chunks,
    "node_list" = node_list,
    "script" = script_path,
    "cpu_seconds" = usage.cpu_seconds,
    "memory_peak_bytes" = usage.memory_peak_bytes,
    "memory_ceiling_bytes" = usage.memory_upper_bound_bytes,
    "node_memory_ceiling_bytes" = usage.node_memory_upper_bound_bytes,
    "memory_peak_source" = usage.memory_source,
    "memory_peak_includes_cache" = usage.includes_page_cache,
    "memory_sampling" = usage.sampling,
    "energy_joules" = usage.energy_joules,
    "gpu_utilization" = usage.gpu_utilization,
    "gpu_memory_peak_bytes" = usage.gpu_memory_peak_bytes,
    "working_nodes" = usage.active_node_count,
    "working_gpus" = usage.active_gpu_count,
}

/// A job total is stored in its output unit: as an integer if that is the sampled unit, and otherwise as a float.
fn build_total_column(jobs: &[&Job], metric: Metric) -> ArrayRef {
    let totals = jobs.iter().map(|job| &job.usage.totals);
    if metric.definition().unit.scale() == 1 {
        Arc::new(build_numbers::<Int64Type>(totals.map(|totals| totals.get(metric).map(u64::cast_signed))))
    } else {
        Arc::new(build_numbers::<Float64Type>(totals.map(|totals| totals.get_output(metric))))
    }
}

fn read_total_column(column: &ArrayRef, jobs: &mut [Job], metric: Metric) {
    let unit = metric.definition().unit;
    if let Some(integers) = column.as_primitive_opt::<Int64Type>() {
        for (job, value) in jobs.iter_mut().zip(integers) {
            job.usage.totals.set(metric, value.map(i64::cast_unsigned));
        }
    } else {
        for (job, amount) in jobs.iter_mut().zip(column.as_primitive::<Float64Type>()) {
            job.usage.totals.set(metric, amount.map(|amount| unit.to_sampled(amount)));
        }
    }
}

/// Converts `jobs`, whose steps must be packed.
pub(super) fn build_batch(jobs: &[&Job]) -> RecordBatch {
    let mut columns = build_field_columns(jobs);
    columns.extend(JobTotals::METRICS.map(|metric| (metric.definition().name, build_total_column(jobs, metric))));
    let schedulers = jobs.iter().map(|job| job.scheduler.as_ref().map(SchedulerKind::name));
    let layouts = jobs.iter().map(|job| job.cpu_layout.as_ref());
    let steps: Vec<_> = jobs.iter().map(|job| PackedSteps::from_job(job)).collect();
    let literals = steps.iter().map(|steps| steps.map(|steps| steps.literals).filter(|bytes| !bytes.is_empty()));
    columns.extend([
        (SCHEDULER, build_bytes::<Utf8Type>(schedulers)),
        (NODE_CPUS, build_bytes::<Utf8Type>(layouts.clone().map(|layout| Some(layout?.encoded_counts.as_str())))),
        (NODE_CPUS_SOURCE, build_bytes::<Utf8Type>(layouts.map(|layout| Some(layout?.source.name())))),
        (STEP_LAYOUT, build_bytes::<BinaryType>(steps.iter().map(|steps| steps.map(|steps| steps.layout)))),
        (STEP_LITERALS, build_bytes::<BinaryType>(literals)),
        (NODE_USAGES, build_bytes::<BinaryType>(jobs.iter().map(|job| node_usages::encode(job)))),
    ]);
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, column)| (name, column, true)))
        .expect("all columns have one row for each job")
}

fn read_schedulers(batch: &RecordBatch, jobs: &mut [Job], scheduler_kinds: &[SchedulerKind]) {
    let Some(column) = batch.column_by_name(SCHEDULER) else { return };
    let named_kinds: Vec<_> = scheduler_kinds.iter().map(|kind| (Some(kind.name()), *kind)).collect();
    for (job, name) in jobs.iter_mut().zip(column.as_string::<i32>()) {
        job.scheduler = named_kinds.iter().find(|(kind_name, _)| *kind_name == name).map(|&(_, kind)| kind);
    }
}

fn read_cpu_layouts(batch: &RecordBatch, jobs: &mut [Job]) {
    let Some((counts, sources)) = batch.column_by_name(NODE_CPUS).zip(batch.column_by_name(NODE_CPUS_SOURCE)) else {
        return;
    };
    for (job, (counts, source)) in jobs.iter_mut().zip(counts.as_string::<i32>().iter().zip(sources.as_string::<i32>()))
    {
        let layout = counts.zip(source.and_then(CpuSource::from_name));
        job.cpu_layout = layout.map(|(counts, source)| CpuLayout { encoded_counts: counts.into(), source });
    }
}

fn read_details(batch: &RecordBatch, jobs: &mut [Job]) {
    let get_column = |name| batch.column_by_name(name).map(|column| column.as_binary::<i32>());
    if let Some((layouts, literals)) = get_column(STEP_LAYOUT).zip(get_column(STEP_LITERALS)) {
        for (job, (layout, literals)) in jobs.iter_mut().zip(layouts.iter().zip(literals)) {
            if let Some(layout) = layout {
                job.packed_steps = PackedSteps { layout, literals: literals.unwrap_or_default() }.to_bytes();
            }
        }
    }
    for (job, bytes) in jobs.iter_mut().zip(get_column(NODE_USAGES).into_iter().flatten()) {
        if let Some(bytes) = bytes {
            node_usages::decode_into(job, bytes);
        }
    }
}

/// Converts `batch`, leaving the steps packed. The fields of the columns that it lacks are unknown.
pub(super) fn read_batch(batch: &RecordBatch, scheduler_kinds: &[SchedulerKind]) -> Vec<Job> {
    let mut jobs: Vec<Job> = std::iter::repeat_with(Job::default).take(batch.num_rows()).collect();
    read_field_columns(batch, &mut jobs);
    for metric in JobTotals::METRICS {
        if let Some(column) = batch.column_by_name(metric.definition().name)
            && column.null_count() < column.len()
        {
            read_total_column(column, &mut jobs, metric);
        }
    }
    read_schedulers(batch, &mut jobs, scheduler_kinds);
    read_cpu_layouts(batch, &mut jobs);
    read_details(batch, &mut jobs);
    jobs
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn no_job_total_has_the_name_of_another_column() {
        let names: BTreeSet<_> = SCHEMA.fields().iter().map(|field| field.name()).collect();
        assert_eq!(names.len(), SCHEMA.fields().len());
    }
}
