//! The parameters that each tab accepts. No parameter names a file, a server or a cluster to query.

use render::Tab;

const FILTER_PARAMETERS: [&str; 12] = [
    "user",
    "all-users",
    "account",
    "partition",
    "state",
    "not-state",
    "name",
    "cluster",
    "since",
    "until",
    "tz",
    "search",
];
pub(super) const PAGING_PARAMETERS: [&str; 2] = ["before", "page"];

/// The equivalent command, which is also the tab's name under /api.
pub(super) fn get_command_name(tab: Tab) -> &'static str {
    match tab {
        Tab::Running => "top",
        Tab::Jobs => "jobs",
        Tab::Usage => "usage",
        Tab::Waste => "waste",
        Tab::Advice => "advise",
    }
}

/// Finds a tab by the name of its page or of its command.
pub(super) fn find_tab(name: &str) -> Option<Tab> {
    Tab::ALL.iter().copied().find(|&tab| get_command_name(tab) == name || tab.name()[1..] == *name)
}

/// Whether the tab also exists for a single job.
pub(super) fn accepts_job_id(tab: Tab) -> bool {
    !matches!(tab, Tab::Usage | Tab::Waste)
}

pub(super) fn accepts_parameter(tab: Tab, name: &str) -> bool {
    let own_parameters: &[&str] = match tab {
        Tab::Running => &[],
        Tab::Jobs => &["columns", "sort"],
        Tab::Usage => &["by", "per", "rollup"],
        Tab::Waste => &["by", "sort", "limit", "min-idle", "max-efficiency"],
        Tab::Advice => &["limit"],
    };
    [own_parameters, &FILTER_PARAMETERS, &PAGING_PARAMETERS].iter().any(|names| names.contains(&name))
}
