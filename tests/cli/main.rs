//! Black-box tests of the binary that need neither root nor a scheduler. They use no workspace crate as a library.

mod access;
mod advice;
mod faults;
mod harness;
mod inputs;
mod outputs;
mod pbs_captures;
mod replay;
mod run;
mod serve;
mod site;
mod snapshots;
mod store;
#[path = "../support/mod.rs"]
mod support;
mod usage;

use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(5);
const WAIT_TIMEOUT: Duration = Duration::from_secs(120);
