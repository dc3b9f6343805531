//! `advise`: what to request next time.

use std::io;
use std::path::Path;

use analysis::Aggregator;
use analysis::advice::{Advice, compute_advice};
use analysis::groups::{JobGroup, JobGroups, get_name_stem};
use model::{Job, MIB};
use scheduler::input::RequiredField;
use scheduler::script::{self, Script};

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::groups::read_bounded;
use crate::history::JobHistory;
use crate::notice::Notice;
use crate::selection::JobSelection;
use crate::source::HistoryOptions;

/// Slurm's own limit is 4 MiB by default.
const MAX_SCRIPT_BYTES: u64 = 64 * MIB;

/// The query of `advise`.
pub struct AdviceQuery {
    /// The jobs to learn from.
    pub selection: JobSelection,
    /// Only this many groups of similar jobs, the latest first.
    pub limit: Option<usize>,
}

/// Advice for one job script.
pub struct ScriptAdvice {
    /// For the script's latest size.
    pub advice: Advice,
    /// The script as it is.
    pub original: Vec<u8>,
    /// The script with the advice applied to its directives.
    pub edited: Vec<u8>,
}

/// Fills in the options of `advice`, in its scheduler's syntax.
pub(super) fn format_options(advice: &mut Advice, script: Option<&Script>) {
    advice.options = script::format_options(&advice.requested, &advice.advised, script);
    for part in &mut advice.split {
        format_options(&mut part.advice, script);
        let array_option = script::format_array_option(part.advice.requested.scheduler, &part.indexes);
        part.advice.options = format!("{array_option} {}", part.advice.options);
    }
}

fn read_script(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a FIFO would block.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    read_bounded(path, MAX_SCRIPT_BYTES)
}

fn advise_with_script(mut group: JobGroup, script: Option<&Script>) -> Advice {
    if let Some(script) = script {
        script.complete_request(&mut group.request);
    }
    let mut advice = compute_advice(&group);
    format_options(&mut advice, script);
    advice
}

impl Engine {
    /// A job's record lacks the form of its memory request, which its script has, if that still exists.
    fn advise_group(&self, group: JobGroup) -> Advice {
        let path = Path::new(&group.script_path);
        let bytes =
            if path.is_absolute() && self.get_source().may_read_scripts() { read_script(path).ok() } else { None };
        let script = bytes.map(|bytes| Script::parse(bytes, group.request.scheduler));
        advise_with_script(group, script.as_ref())
    }

    pub(super) fn advise_jobs(&self, jobs: &[Job]) -> Vec<Advice> {
        let mut groups = JobGroups::default();
        jobs.iter().for_each(|job| groups.add(job));
        groups.finish().into_iter().map(|group| self.advise_group(group)).collect()
    }

    fn open_advice_history(&self, selection: &JobSelection) -> Result<JobHistory<'_>> {
        let options = HistoryOptions::with_steps(vec![RequiredField::Duration, RequiredField::Cpus]);
        let history = self.open_history(self.resolve_selection(selection)?, options)?;
        self.report_notices(&history);
        Ok(history)
    }

    /// Advice for each group of similar jobs, the latest first.
    pub fn query_advice(&self, query: &AdviceQuery) -> Result<Vec<Advice>> {
        let history = self.open_advice_history(&query.selection)?;
        let mut groups = history.aggregate(JobGroups::default, |_| true)?.finish();
        if let Some(limit) = query.limit.filter(|&limit| limit < groups.len()) {
            self.context.notify(Notice::AdviceTruncated { shown_count: limit, total_count: groups.len() });
            groups.truncate(limit);
        }
        Ok(groups.into_iter().map(|group| self.advise_group(group)).collect())
    }

    /// Advice for the script at `path`, from its jobs among `selection`. It does not write the file.
    pub fn query_script_advice(&self, selection: &JobSelection, path: &Path) -> Result<ScriptAdvice> {
        let history = self.open_advice_history(selection)?;
        let original = read_script(path).map_err(Error::with_path(path))?;
        let canonical_path = path.canonicalize().map_err(Error::with_path(path))?;
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let name_stem = get_name_stem(Script::parse(original.clone(), None).job_name().unwrap_or(&file_name));
        let is_explicit = !selection.ids.is_empty() || !selection.names.is_empty();
        let is_of_script = |job: &Job| {
            is_explicit || Path::new(&job.script_path) == canonical_path || get_name_stem(&job.name) == name_stem
        };
        let mut groups = history.aggregate(JobGroups::default, is_of_script)?.finish().into_iter();
        let latest = groups
            .next()
            .ok_or_else(|| Error::NoJobsOfScript { path: path.into(), job_name: name_stem.to_string() })?;
        if groups.next().is_some() {
            self.context.notify(Notice::ScriptHasSeveralSizes);
        }
        let script = Script::parse(original.clone(), latest.request.scheduler);
        let advice = advise_with_script(latest, Some(&script));
        Ok(ScriptAdvice { edited: script.apply_advice(&advice.requested, &advice.advised), advice, original })
    }
}
