//! The part of `jobmeter doctor` for PBS and Torque.

use model::{SchedulerDiagnosis, SchedulerProperty, SetupIssue};

use super::dialect::Dialect;
use super::log_files::find_log_directory;
use super::server::{ServerStatus, query_version};
use crate::error::Error;

/// `server_status` is `None` if the server is unreachable.
pub(super) fn diagnose(dialect: Dialect, server_status: Option<&ServerStatus>) -> (SchedulerDiagnosis, Vec<Error>) {
    let keeps_history = server_status.is_some_and(ServerStatus::keeps_history);
    let log_directory = find_log_directory();
    let version_line = query_version().unwrap_or_default();
    let product = match dialect {
        Dialect::Pbs => "PBS",
        Dialect::Torque => "Torque",
    };
    let version = version_line.rsplit([' ', '=']).next().unwrap_or("");
    let history_status = if keeps_history { "kept" } else { "not kept" };
    let log_status = log_directory.as_ref().map_or("can't be read".into(), |directory| directory.display().to_string());
    let properties = vec![
        SchedulerProperty { key: "scheduler", label: "Scheduler", value: format!("{product} {version}") },
        SchedulerProperty { key: "history", label: "History", value: history_status.into() },
        SchedulerProperty { key: "accounting_logs", label: "Logs", value: log_status },
    ];
    let mut issues = Vec::new();
    if !keeps_history && log_directory.is_none() {
        issues.push(SetupIssue::NoJobHistory);
    }
    issues.push(SetupIssue::SessionPolling);
    if log_directory.is_none() {
        issues.push(SetupIssue::AccountingLogsUnreadable);
    }
    let errors = if server_status.is_some() { Vec::new() } else { vec![Error::ServerUnreachable] };
    (SchedulerDiagnosis { properties, issues }, errors)
}
