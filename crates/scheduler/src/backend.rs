//! What a scheduler's directory provides to the registry.

use std::sync::Arc;

use model::{Job, SchedulerKind};

use crate::client::SchedulerClient;
use crate::launcher::Launcher;
use crate::locator::JobLocator;
use crate::reader::InputFormat;
use crate::syntax::RequestSyntax;

/// The job that this process runs in, according to its environment.
#[derive(Clone, Debug)]
pub struct EnclosingJob {
    /// The fields that the environment provides.
    pub job: Job,
    /// The environment has the request and all nodes, so recording the job needs no query to the scheduler.
    pub is_complete: bool,
}

/// One scheduler's implementation of each interface.
pub(crate) struct Backend {
    pub kind: SchedulerKind,
    /// The first of these that is on `PATH` indicates an installation.
    pub commands: &'static [&'static str],
    /// Whether the installed command is this scheduler's, where other schedulers have one of the same name.
    pub verify_installation: fn() -> bool,
    /// Takes the clusters to query in place of the local one.
    pub create_client: fn(&[String]) -> Arc<dyn SchedulerClient>,
    /// Must not contact a daemon, since thousands of array tasks may start at once.
    pub get_enclosing_job: fn() -> Option<EnclosingJob>,
    /// The saved formats, in order of precedence.
    pub formats: &'static [&'static dyn InputFormat],
    pub syntax: &'static dyn RequestSyntax,
    pub locator: &'static dyn JobLocator,
    pub launcher: &'static dyn Launcher,
}
