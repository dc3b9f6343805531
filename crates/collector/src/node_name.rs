//! The scheduler's name for this machine, which may differ from its host name.

use model::Text;
use model::hostlist::strip_domain;
use scheduler::launcher::Launcher;

fn list_launchers() -> impl Iterator<Item = &'static dyn Launcher> {
    scheduler::KINDS.iter().copied().map(scheduler::get_launcher)
}

/// The name that a scheduler has put into the environment, or else the host name, as after ssh or on a login node.
pub fn get_node_name() -> Text {
    let name = list_launchers().find_map(|launcher| std::env::var(launcher.get_node_name_variable()?).ok());
    name.map_or_else(|| rustix::system::uname().nodename().to_string_lossy().into(), Text::from)
}

/// As [`get_node_name`], for a process outside any job: it asks the scheduler, and may take seconds.
pub fn query_configured_node_name() -> Text {
    let name = get_node_name();
    list_launchers().find_map(|launcher| launcher.query_node_name(strip_domain(&name))).unwrap_or(name)
}

/// The entry of `nodes` that is this machine.
pub fn find_local_node(nodes: &[Text]) -> Option<&Text> {
    let local_name = get_node_name();
    nodes.iter().find(|node| strip_domain(node) == strip_domain(&local_name))
}
