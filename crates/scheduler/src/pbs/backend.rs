//! The entries of PBS and Torque in the registry.

use std::sync::Arc;

use super::client::PbsClient;
use super::dialect::Dialect;
use super::environment::get_enclosing_job;
use super::formats::FORMATS;
use super::launcher::PbsLauncher;
use super::locator::PbsLocator;
use super::server::detect_dialect;
use super::syntax::QsubSyntax;
use crate::backend::Backend;

pub(crate) const PBS_BACKEND: Backend = Backend {
    kind: Dialect::Pbs.kind(),
    commands: &["qstat"],
    verify_installation: || detect_dialect() == Some(Dialect::Pbs),
    create_client: |_| Arc::new(PbsClient::new(Dialect::Pbs)),
    get_enclosing_job: || get_enclosing_job(Dialect::Pbs),
    formats: FORMATS,
    syntax: &QsubSyntax(Dialect::Pbs),
    locator: &PbsLocator,
    launcher: &PbsLauncher(Dialect::Pbs),
};

pub(crate) const TORQUE_BACKEND: Backend = Backend {
    kind: Dialect::Torque.kind(),
    commands: &["qstat"],
    verify_installation: || detect_dialect() == Some(Dialect::Torque),
    create_client: |_| Arc::new(PbsClient::new(Dialect::Torque)),
    get_enclosing_job: || get_enclosing_job(Dialect::Torque),
    // The formats of PBS_BACKEND detect the dialect of each record.
    formats: &[],
    syntax: &QsubSyntax(Dialect::Torque),
    locator: &PbsLocator,
    launcher: &PbsLauncher(Dialect::Torque),
};
