//! OpenPBS, PBS Pro and Torque.

mod attributes;
mod backend;
mod chunks;
mod client;
mod diagnosis;
mod dialect;
mod environment;
mod exit_status;
mod formats;
mod launcher;
mod locator;
mod log_files;
mod placement;
mod qstat;
mod server;
mod syntax;

pub(crate) use backend::{PBS_BACKEND, TORQUE_BACKEND};
