//! The list of supported schedulers, and lookups in it.

use model::SchedulerKind;

use crate::backend::Backend;
use crate::launcher::Launcher;
use crate::locator::JobLocator;
use crate::{pbs, slurm};

/// In order of precedence. The first is the default for a job whose scheduler is unknown.
#[rustfmt::skip]
pub(crate) const BACKENDS: &[Backend] = &[
    slurm::SLURM_BACKEND,
    pbs::PBS_BACKEND,
    pbs::TORQUE_BACKEND,
];

/// Every supported scheduler. The first is the default for a job whose scheduler is unknown.
pub const KINDS: &[SchedulerKind] = &{
    let mut kinds = [BACKENDS[0].kind; BACKENDS.len()];
    let mut index = 1;
    while index < kinds.len() {
        kinds[index] = BACKENDS[index].kind;
        index += 1;
    }
    kinds
};

/// The supported scheduler with exactly this `name`.
pub fn find_kind(name: &str) -> Option<SchedulerKind> {
    KINDS.iter().copied().find(|kind| kind.name() == name)
}

/// The backend of `kind`, or the default one if `kind` is absent or unsupported.
pub(crate) fn get_backend(kind: Option<SchedulerKind>) -> &'static Backend {
    let backend = kind.and_then(|kind| BACKENDS.iter().find(|backend| backend.kind.name() == kind.name()));
    backend.unwrap_or(&BACKENDS[0])
}

/// How to find the cgroups and processes of a job of `kind` on a node.
pub fn get_locator(kind: SchedulerKind) -> &'static dyn JobLocator {
    get_backend(Some(kind)).locator
}

/// How to start a program on the nodes of a job of `kind`.
pub fn get_launcher(kind: SchedulerKind) -> &'static dyn Launcher {
    get_backend(Some(kind)).launcher
}
