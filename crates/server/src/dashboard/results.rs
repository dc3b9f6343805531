//! Turns a request into the engine's query, and gives its result to `render`.

use std::num::NonZeroUsize;

use analysis::usage::{PeriodLength, UsageKey};
use analysis::waste::{Resource, WasteGrouping};
use engine::{AdviceQuery, Engine, JobSelection, Notice, UsageQuery, UsageResult, WasteQuery};
use model::Job;
use render::{Detail, JobHistoryPage, JobListOptions, JobListWriter, RunningJobsPage, SortOrder, Tab};

use super::navigation::create_paging_link;
use super::request::DashboardRequest;
use super::responder::Responder;
use crate::error::HttpError;
use crate::state::AppState;

const PAGE_SIZE: usize = 100;
const MAX_PERIOD_COUNT: usize = 1500;
const MAX_PERCENT: u8 = 100;

/// What the functions here work with.
pub(super) struct Exchange<'a> {
    pub state: &'a AppState,
    pub engine: &'a Engine,
    pub request: &'a DashboardRequest,
    pub responder: Responder<'a>,
}

fn format_notes(notices: &[Notice]) -> Vec<String> {
    notices.iter().map(Notice::to_string).collect()
}

impl Exchange<'_> {
    pub fn respond(&mut self) -> Result<(), HttpError> {
        let selection = self.request.parse_selection()?;
        match (self.request.tab, &self.request.id) {
            (Tab::Running, _) => self.write_running_jobs(&selection),
            (Tab::Jobs, Some(id)) => {
                let result = self.engine.query_job(id)?;
                self.responder.write_result(|output| render::write_job_result(output, &result, Detail::Summary))
            }
            (Tab::Jobs, None) if self.request.is_page() => self.write_history_page(&selection),
            (Tab::Jobs, None) => self.write_job_list(&selection),
            (Tab::Usage, _) => self.write_usage(selection),
            (Tab::Waste, _) => self.write_waste(selection),
            (Tab::Advice, id) => {
                let limit = if id.is_none() { self.request.parameters.parse("limit")? } else { None };
                let advice = self.engine.query_advice(&AdviceQuery { selection, limit })?;
                self.responder.write_result(|output| render::write_advice(output, &advice))
            }
        }
    }

    fn write_running_jobs(&mut self, selection: &JobSelection) -> Result<(), HttpError> {
        let Self { state, engine, request, responder } = self;
        let page_number = request.parameters.parse("page")?.and_then(NonZeroUsize::new).map_or(1, NonZeroUsize::get);
        let end = page_number.saturating_mul(PAGE_SIZE);
        let range = if request.is_page() { end - PAGE_SIZE..end } else { 0..usize::MAX };
        let running = state.service.list_running_jobs(engine, selection, range)?;
        if !request.is_page() || (request.id.is_some() && running.total_count == 1) {
            return responder.write_result(|output| render::write_live_jobs(output, &running.jobs, engine.now()));
        }
        responder.prepend_link(
            (end < running.total_count).then(|| create_paging_link(request, "More jobs", "page", page_number + 1)),
        );
        let page = RunningJobsPage {
            jobs: &running.jobs,
            page_number,
            page_size: PAGE_SIZE,
            total_count: running.total_count,
        };
        responder.write_result(|output| render::write_running_jobs_page(output, &page))
    }

    fn write_history_page(&mut self, selection: &JobSelection) -> Result<(), HttpError> {
        let before = self.request.parameters.parse("before")?;
        let history = self.engine.query_jobs(selection)?;
        let page = history.get_page(before.unwrap_or(i64::MAX), PAGE_SIZE)?;
        self.responder
            .prepend_link(page.next_before.map(|time| create_paging_link(self.request, "Older jobs", "before", time)));
        let has_other_pages = before.is_some() || page.next_before.is_some();
        let page = JobHistoryPage { jobs: &page.jobs, has_other_pages, notes: &format_notes(&history.notices) };
        self.responder.write_result(|output| render::write_job_history_page(output, &page))
    }

    fn write_job_list(&mut self, selection: &JobSelection) -> Result<(), HttpError> {
        let options = JobListOptions {
            columns: self.request.parameters.parse("columns")?,
            collapses_arrays: false,
            default_day_count: None,
        };
        let order: Option<SortOrder> = self.request.parameters.parse("sort")?;
        let history = self.engine.query_jobs(selection)?;
        self.responder.write_result(|output| {
            let mut writer = JobListWriter::new(output, options)?;
            history.for_each_sorted(order.map(|order| move |job: &Job| order.get_key(job)), |job| writer.add(job))?;
            writer.finish().map_err(engine::Error::from)
        })
    }

    fn write_usage(&mut self, selection: JobSelection) -> Result<(), HttpError> {
        let parameters = &self.request.parameters;
        let key = parameters.parse_choice("by", UsageKey::ALL, UsageKey::name)?;
        let UsageResult { usage, notices } = self.engine.query_usage(&UsageQuery {
            selection,
            key,
            period_length: parameters
                .parse_choice("per", PeriodLength::ALL, PeriodLength::name)?
                .unwrap_or(PeriodLength::Day),
            groups_path: if key == Some(UsageKey::Group) { self.state.groups_path.clone() } else { None },
            rollup_level: parameters.parse("rollup")?,
            allocated_only: false,
            max_period_count: Some(MAX_PERIOD_COUNT),
        })?;
        self.responder.write_result(|output| render::write_usage(output, &usage, &format_notes(&notices)))
    }

    fn write_waste(&mut self, selection: JobSelection) -> Result<(), HttpError> {
        let parameters = &self.request.parameters;
        let grouping =
            parameters.parse_choice("by", WasteGrouping::ALL, WasteGrouping::name)?.unwrap_or(WasteGrouping::User);
        let parse_percent =
            |text: &str| text.parse().ok().filter(|&percent| percent <= MAX_PERCENT).ok_or("expected 0 to 100");
        let result = self.engine.query_waste(&WasteQuery {
            selection,
            grouping,
            resource: parameters.parse_choice("sort", Resource::ALL, Resource::name)?.unwrap_or(Resource::Cpu),
            min_idle_hours: parameters.parse("min-idle")?.unwrap_or(0.0),
            max_efficiency_percent: parameters.parse_with("max-efficiency", parse_percent)?.unwrap_or(MAX_PERCENT),
            limit: parameters.parse("limit")?,
            is_for_terminal: false,
        })?;
        self.responder.write_result(|output| render::write_waste(output, &result.rows, grouping))
    }
}
