//! Slurm's part of `jobmeter doctor`.

use model::{SchedulerDiagnosis, SchedulerProperty, SetupIssue};

use super::accounting::Gatherer;
use super::config::Config;
use crate::error::{Error, Result};

/// Bypasses the configuration cache. `check_database` returns whether the database hides other users' jobs.
pub(super) fn diagnose(check_database: impl FnOnce() -> Result<bool>) -> (SchedulerDiagnosis, Vec<Error>) {
    let config = match Config::fetch() {
        Ok(config) => config,
        Err(error) => return (SchedulerDiagnosis::default(), vec![error]),
    };
    let mut errors = Vec::new();
    let database_status = match config.has_database.then(check_database) {
        None => "none",
        Some(Ok(true)) => "answers, with your own jobs only",
        Some(Ok(false)) => "answers",
        Some(Err(error)) => {
            errors.push(error);
            "doesn't answer"
        }
    };
    let mut issues = Vec::new();
    if !config.has_database {
        issues.push(SetupIssue::NoAccountingDatabase);
    }
    issues.extend(config.accounting.find_issues());
    issues.push(SetupIssue::CpuLayoutDiscarded);
    (SchedulerDiagnosis { properties: list_properties(&config, database_status), issues }, errors)
}

fn list_properties(config: &Config, database_status: &str) -> Vec<SchedulerProperty> {
    let accounting = &config.accounting;
    let (year, month, patch) = accounting.version;
    let plugin = match accounting.gatherer {
        Gatherer::None => "none",
        Gatherer::Linux => "jobacct_gather/linux",
        Gatherer::Cgroup => "jobacct_gather/cgroup",
    };
    let tracking = if config.tracks_with_cgroups { "tracked by cgroups" } else { "not tracked by cgroups" };
    let create_property = |key, label, value| SchedulerProperty { key, label, value };
    let mut properties = vec![
        create_property("scheduler", "Scheduler", format!("Slurm {year}.{month:02}.{patch}")),
        create_property("cluster", "Cluster", config.cluster.clone()),
        create_property("database", "Database", database_status.into()),
        create_property("accounting_plugin", "Gatherer", plugin.into()),
        create_property("accounting_interval", "Interval", format!("{} s", accounting.interval_seconds)),
        create_property("job_cgroups", "Jobs", tracking.into()),
    ];
    if let Some(version) = accounting.cgroup_version {
        properties.push(create_property("node_cgroup", "Nodes", format!("cgroup {}", version.name())));
    }
    properties
}
