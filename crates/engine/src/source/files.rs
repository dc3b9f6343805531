//! Jobs from saved scheduler output.

use model::{Filter, Job, Span, runs};
use scheduler::input::{self, ReadSummary, RequiredField, Source};
use store::JobBuffer;

use super::job_source::{HistoryOptions, JobSource};
use crate::context::{self, Context};
use crate::error::{JobNotFound, Result};
use crate::history::{JobHistory, JobSet};
use crate::lookup::{self, FoundRuns, Qos};
use crate::measure::Measurer;

pub(crate) struct FileSource;

/// The fields without which `filter` would silently match nothing.
fn get_filtered_fields(filter: &Filter) -> impl Iterator<Item = RequiredField> {
    let conditions = [
        (RequiredField::User, filter.users.len()),
        (RequiredField::Account, filter.accounts.len()),
        (RequiredField::Partition, filter.partitions.len()),
        (RequiredField::Cluster, filter.clusters.len()),
        (RequiredField::Name, filter.names.len()),
        (RequiredField::State, filter.states.len() + filter.excluded_states.len()),
    ];
    conditions.into_iter().filter(|&(_, value_count)| value_count > 0).map(|(field, _)| field)
}

/// Gives `consume` each record that may belong to a run that matches `filter`.
fn read_records(
    context: &Context,
    filter: &Filter,
    mut required_fields: Vec<RequiredField>,
    mut consume: impl FnMut(Job),
) -> Result<ReadSummary> {
    // A later record of a run may change its state and its times, so those are tested after merging.
    let immutable =
        Filter { states: Vec::new(), excluded_states: Vec::new(), since: None, until: None, ..filter.clone() };
    let prepare = |jobs: &mut Vec<Job>| {
        jobs.retain(|job| immutable.matches(job));
        for job in jobs {
            context.apply_accounting(job);
            if filter.ids.is_empty() {
                job.steps = Vec::new();
            }
        }
    };
    required_fields.extend(get_filtered_fields(filter));
    let sources = Source::from_paths(&context.options.input_paths)?;
    let summary = context::try_stream(
        |consume| input::read(sources, &context.get_input_options(required_fields), &prepare, consume),
        |jobs| {
            jobs.into_iter().for_each(&mut consume);
            Ok(())
        },
    )?;
    context.report_read_summary(&summary);
    Ok(summary)
}

impl JobSource for FileSource {
    fn find_runs<'a>(&'a self, context: &'a Context, filter: &Filter, _: Qos) -> Result<FoundRuns<'a>> {
        let mut runs = Vec::new();
        read_records(context, &lookup::select_ids(filter, filter.ids.clone()), Vec::new(), |job| runs.push(job))?;
        runs::merge_duplicates(&mut runs);
        let found = FoundRuns::new(runs, Measurer::without_recordings(context));
        found.restrict(context, filter, |id| JobNotFound::NotInInput(id.clone()))
    }

    fn open_history<'a>(
        &'a self,
        context: &'a Context,
        filter: Filter,
        options: HistoryOptions,
    ) -> Result<JobHistory<'a>> {
        let mut buffer = JobBuffer::default();
        let summary = read_records(context, &filter, options.required_fields, |job| buffer.add(job))?;
        let to_days = |span| analysis::usage::extend_to_whole_days(span, &context.options.zone).ok();
        Ok(JobHistory {
            coverage: summary.spans.into_iter().filter_map(to_days).collect(),
            ..JobHistory::new(filter, JobSet::Buffered(buffer), Measurer::without_recordings(context))
        })
    }

    fn has_recent_jobs(&self, _: &Context, _: Span) -> Result<bool> {
        Ok(false)
    }

    fn uses_configured_prometheus(&self) -> bool {
        false
    }
}
