//! Assembles a table's rows into jobs, attaching each step to its job regardless of row order.

use model::{Job, Step, Text, text};

use super::columns::Column;
use super::row::{Row, split_step_id};
use crate::reader::{ParsedChunk, RecordError};

/// Bounds the search among the runs of one job id for the one that contains a step.
const MAX_RUNS_SEARCHED: usize = 64;

#[derive(Default)]
pub(crate) struct JobAssembler {
    pub parsed: ParsedChunk,
    /// The steps that don't directly follow their job, each with its job id.
    detached_steps: Vec<(Text, Step)>,
    /// Set while the latest job row is malformed, so that its steps aren't attached to an earlier run.
    malformed_job_id: Option<Text>,
}

fn started_during(step: &Step, job: &Job) -> bool {
    step.start.is_none_or(|time| job.start.is_none_or(|start| start <= time) && job.end.is_none_or(|end| time <= end))
}

impl JobAssembler {
    /// Empty before the first job.
    pub fn last_job_id(&self) -> &str {
        self.parsed.jobs.last().map_or("", |job| &job.id)
    }

    pub fn add_row(&mut self, line_index: usize, row: Row) {
        if let Err(error) = self.try_add_row(row) {
            if split_step_id(row.get_id()).1.is_none() {
                self.malformed_job_id = Some(row.get_id().into());
            }
            self.parsed.add_error(line_index, error);
        }
    }

    fn try_add_row(&mut self, row: Row) -> Result<(), RecordError> {
        let (job_id, step_id) = match split_step_id(row.get_id()) {
            (job_id, Some(step_id)) => (job_id, step_id),
            // A spreadsheet rewrites `12.0` as `12`, and may write `12.1` as `12,1`. Only steps have NTasks, and only
            // jobs have a User.
            (id, None)
                if !row.get_cell(Column::NTasks).is_empty() && id.split(',').next() == Some(self.last_job_id()) =>
            {
                id.split_once(',').unwrap_or((id, "0"))
            }
            (id, None)
                if id == self.last_job_id()
                    && row.columns.contains(Column::User)
                    && row.get_cell(Column::User).is_empty() =>
            {
                (id, "0")
            }
            (_, None) => {
                self.parsed.jobs.push(row.parse_job()?);
                self.malformed_job_id = None;
                return Ok(());
            }
        };
        let (step_id, component_id) = match step_id.bytes().position(|byte| byte == b'+') {
            Some(plus) if plus + 1 < step_id.len() => (&step_id[..plus], Some(text!("{job_id}{}", &step_id[plus..]))),
            _ => (step_id, None),
        };
        let step = row.parse_step(step_id)?;
        match self.parsed.jobs.last_mut() {
            _ if self.malformed_job_id.as_deref() == Some(job_id) => {}
            Some(job) if job.id == job_id || Some(&job.id) == component_id.as_ref() => job.steps.push(step),
            _ if job_id.starts_with(|character: char| character.is_ascii_digit()) => {
                self.detached_steps.push((component_id.unwrap_or(job_id.into()), step));
            }
            _ => return Err(Column::JobID.reject_value(row.get_id())),
        }
        Ok(())
    }

    pub fn finish(mut self) -> ParsedChunk {
        if self.detached_steps.is_empty() {
            return self.parsed;
        }
        let jobs = &mut self.parsed.jobs;
        let mut indexes_by_id: foldhash::HashMap<Text, Vec<usize>> = Default::default();
        for (index, job) in jobs.iter().enumerate() {
            indexes_by_id.entry(job.id.clone()).or_default().push(index);
        }
        let mut missing_job_ids = Vec::new();
        for (job_id, step) in self.detached_steps {
            let indexes = indexes_by_id.get(&job_id).map_or(&[][..], Vec::as_slice);
            let containing_run =
                indexes.iter().take(MAX_RUNS_SEARCHED).find(|&&index| started_during(&step, &jobs[index]));
            match containing_run.or(indexes.last()) {
                Some(&index) => jobs[index].steps.push(step),
                None => missing_job_ids.push(job_id),
            }
        }
        if let Some(first_id) = missing_job_ids.first() {
            let step_count = missing_job_ids.len();
            let note = format!("skipped {step_count} steps without a nearby job row, the first of job {first_id}");
            self.parsed.notes.push(note);
        }
        self.parsed
    }
}
