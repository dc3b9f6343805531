//! What an address asks for, with the dashboard's defaults filled in.

use axum::http::StatusCode;
use engine::{Engine, JobSelection};
use model::JobRef;
use render::{Format, Tab};
use serde::Deserialize;

use super::parameters::Parameters;
use super::tabs::{accepts_job_id, accepts_parameter, find_tab};
use crate::error::HttpError;

/// Of the waste and advice pages.
const PAGE_ROW_COUNT: usize = 50;
const DEFAULT_HISTORY_RANGE: &str = "7d";

/// The segments of `/{tab}/{id}`.
#[derive(Deserialize)]
pub(crate) struct PathSegments {
    tab: Option<String>,
    id: Option<String>,
}

pub(super) struct DashboardRequest {
    pub tab: Tab,
    pub id: Option<JobRef>,
    pub format: Format,
    pub parameters: Parameters,
}

/// What the defaults depend on.
pub(super) struct RequestContext<'a> {
    pub engine: &'a Engine,
    pub user: &'a str,
    pub is_site: bool,
}

fn create_not_found_error(message: impl std::fmt::Display) -> HttpError {
    HttpError::new(StatusCode::NOT_FOUND, message)
}

impl DashboardRequest {
    pub fn new(
        path: PathSegments,
        parameters: Parameters,
        format: Format,
        context: &RequestContext,
    ) -> Result<Self, HttpError> {
        let tab = match &path.tab {
            Some(name) => {
                find_tab(name).ok_or_else(|| create_not_found_error(format_args!("there is no page {name:?}")))?
            }
            None if context.is_site || context.engine.has_scheduler() => Tab::Running,
            None => Tab::Jobs,
        };
        let parse_path_id = |text: String| match scheduler::parse_job_ref(&text) {
            Some(id) if accepts_job_id(tab) => Ok(id),
            Some(_) => Err(HttpError::bad_request(format_args!("{} takes no job id, such as {text:?}", tab.name()))),
            None => Err(create_not_found_error(format_args!(
                "invalid job id {text:?}: expected a number such as 12 or 12_3"
            ))),
        };
        let path_id = path.id.map(parse_path_id).transpose()?;
        let search_id =
            if accepts_job_id(tab) { parameters.get("search").and_then(scheduler::parse_job_ref) } else { None };
        let mut request = Self { tab, id: search_id.or(path_id), format, parameters };
        if request.id.is_none() {
            request.apply_defaults(context);
        }
        Ok(request)
    }

    pub fn is_page(&self) -> bool {
        self.format == Format::Html
    }

    fn apply_defaults(&mut self, context: &RequestContext) {
        // Here a query of all jobs would fetch all of them from the scheduler.
        let fetches_on_demand = !context.is_site && context.engine.has_scheduler();
        let defaults_to_own_jobs = match self.tab {
            Tab::Advice => fetches_on_demand || context.is_site,
            Tab::Jobs => fetches_on_demand,
            _ => false,
        };
        // An empty `user` selects all users.
        if defaults_to_own_jobs && !self.parameters.contains("user") && !self.parameters.contains("all-users") {
            self.parameters.set_default("user", context.user);
        }
        let since = match self.tab {
            Tab::Jobs if fetches_on_demand => Some(DEFAULT_HISTORY_RANGE.to_owned()),
            Tab::Jobs | Tab::Running => None,
            Tab::Usage | Tab::Waste if !self.is_page() => None,
            _ => context.engine.find_default_start_date().map(|date| date.to_string()),
        };
        if let Some(since) = since
            && (fetches_on_demand || self.parameters.get("until").is_none())
        {
            self.parameters.set_default("since", since);
        }
        if self.is_page() && accepts_parameter(self.tab, "limit") {
            self.parameters.set_default("limit", PAGE_ROW_COUNT);
        }
    }

    /// The job of the id, whatever the parameters are, or else the jobs that those select.
    pub fn parse_selection(&self) -> Result<JobSelection, HttpError> {
        if let Some(id) = &self.id {
            return Ok(JobSelection { ids: vec![id.clone()], ..JobSelection::default() });
        }
        match self.parameters.iter().find(|&(name, value)| !value.is_empty() && !accepts_parameter(self.tab, name)) {
            Some((name, _)) => Err(HttpError::bad_request(format_args!("there is no parameter {name:?} here"))),
            None => self.parameters.parse_selection(),
        }
    }
}
