//! Queries the usage of running steps with sstat.

use model::{Job, Step};

use super::environment::create_command;
use super::table::{Column, Columns, Row, split_step_id};
use crate::command::{RunningCommand, SHORT_TIMEOUT};
use crate::time_parser::TimeParser;

const COLUMNS: &str = "JobID,NTasks,MaxRSS,TRESUsageInTot,TRESUsageInMax,TRESUsageInMin,TRESUsageOutTot";
/// sstat contacts every node of every step.
const MAX_JOBS: usize = 200;
/// A step without tasks reports 2^64 milliseconds.
const MAX_VALID_CPU_SECONDS: f64 = 1e12;

/// Sets the usage of running steps. It stays unknown where sstat reports none, as for other users' jobs.
pub(super) fn update_running_steps(jobs: &mut [Job]) {
    let mut running_jobs: Vec<&mut Job> = jobs.iter_mut().filter(|job| job.is_running()).collect();
    if running_jobs.is_empty() || running_jobs.len() > MAX_JOBS {
        return;
    }
    let ids = running_jobs.iter().map(|job| job.effective_raw_id().as_str()).collect::<Vec<_>>().join(",");
    let arguments = ["-a", "-n", "-P", "--noconvert", "-o", COLUMNS, "-j", &ids];
    let sstat = RunningCommand::spawn(create_command("sstat").args(arguments), SHORT_TIMEOUT);
    let Ok(output) = sstat.and_then(|mut sstat| sstat.read_output()) else { return };
    let columns = Columns::from_names(COLUMNS.split(','));
    let time_parser = TimeParser::for_utc();
    let rows = output.stdout.lines().map(|line| line.split('|').collect::<Vec<_>>());
    for cells in rows.filter(|cells| cells.len() == columns.len()) {
        let row = Row { columns: &columns, cells: &cells, time_parser: &time_parser };
        let (job_id, Some(step_id)) = split_step_id(row.get_cell(Column::JobID)) else { continue };
        let step_id = step_id.split('+').next().unwrap_or(step_id);
        if let Some(job) = running_jobs.iter_mut().find(|job| job.raw_id == job_id || job.id == job_id)
            && let Some(step) = job.steps.iter_mut().find(|step| step.id == step_id)
            && let Ok(current) = row.parse_step(step_id)
        {
            copy_usage(&current, step);
        }
    }
}

fn copy_usage(current: &Step, step: &mut Step) {
    step.cpu_seconds = current.cpu_seconds.filter(|&seconds| seconds < MAX_VALID_CPU_SECONDS);
    step.max_task_cpu_seconds = current.max_task_cpu_seconds;
    // sstat's total is a current value, whereas its maximum over tasks is a peak.
    step.total_memory_bytes = current.total_memory_bytes.max(current.max_task_memory_bytes).filter(|&bytes| bytes > 0);
    step.total_virtual_memory_bytes = current.total_virtual_memory_bytes;
    step.max_task_memory_bytes = current.max_task_memory_bytes;
    step.min_task_memory_bytes = current.min_task_memory_bytes;
    step.disk_read_bytes = current.disk_read_bytes;
    step.disk_written_bytes = current.disk_written_bytes;
    step.gpu_percent = current.gpu_percent;
    step.gpu_memory_bytes = current.gpu_memory_bytes;
}
