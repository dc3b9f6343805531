//! Detects the scheduler of this machine, and the job that this process runs in.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use model::SchedulerKind;

use crate::backend::{Backend, EnclosingJob};
use crate::client::SchedulerClient;
use crate::command::find_on_path;
use crate::error::{Error, Result};
use crate::registry::{BACKENDS, get_backend};

/// A scheduler whose command is on `PATH`.
struct Candidate {
    backend: &'static Backend,
    command_path: PathBuf,
    client: Arc<dyn SchedulerClient>,
}

impl Candidate {
    /// With two schedulers on `PATH`, one's commands are wrapper scripts around the other's, or remain from a
    /// migration. The conditions are ordered to run as few commands as possible.
    fn supersedes(&self, selected: &Candidate) -> bool {
        if self.command_path == selected.command_path {
            return false;
        }
        if is_script(&selected.command_path) {
            return (self.backend.verify_installation)();
        }
        let wraps_selected = is_script(&self.command_path) && selected.client.is_reachable();
        !wraps_selected && (self.backend.verify_installation)() && self.client.is_reachable()
    }
}

fn is_script(path: &Path) -> bool {
    let mut magic = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && &magic == b"#!"
}

/// A client for `kind`, or without one for the scheduler on `PATH`. `clusters` are queried in place of the local one.
pub fn detect_client(kind: Option<SchedulerKind>, clusters: &[String]) -> Result<Arc<dyn SchedulerClient>> {
    if kind.is_some() {
        return Ok((get_backend(kind).create_client)(clusters));
    }
    let mut selected: Option<Candidate> = None;
    for backend in BACKENDS {
        let Some(command_path) = backend.commands.iter().copied().find_map(find_on_path) else { continue };
        let candidate = Candidate { backend, command_path, client: (backend.create_client)(clusters) };
        if selected.as_ref().map_or_else(backend.verify_installation, |selected| candidate.supersedes(selected)) {
            selected = Some(candidate);
        }
    }
    selected.map(|candidate| candidate.client).ok_or(Error::NoScheduler)
}

/// The job that this process runs in, from its environment alone.
pub fn get_enclosing_job() -> Option<EnclosingJob> {
    BACKENDS.iter().find_map(|backend| (backend.get_enclosing_job)())
}
