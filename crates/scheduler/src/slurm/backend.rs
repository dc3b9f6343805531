//! Slurm's entry in the registry.

use std::sync::Arc;

use super::client::SlurmClient;
use super::environment::get_enclosing_job;
use super::formats::FORMATS;
use super::kind::SLURM;
use super::launcher::SlurmLauncher;
use super::locator::SlurmLocator;
use super::syntax::SbatchSyntax;
use crate::backend::Backend;

pub(crate) const SLURM_BACKEND: Backend = Backend {
    kind: SLURM,
    commands: &["sacct", "scontrol"],
    verify_installation: || true,
    create_client: |clusters| Arc::new(SlurmClient::new(clusters)),
    get_enclosing_job,
    formats: FORMATS,
    syntax: &SbatchSyntax,
    locator: &SlurmLocator,
    launcher: &SlurmLauncher,
};
