//! Black-box tests on a real Slurm cluster, as ordinary users. `.ci/cluster` starts the labs and runs them.
//!
//! `JOBMETER_BINARY` must name a release build, since the tests hold the probe to its memory budget. Several labs share
//! the machine's cores, so a job blocks in `work pause` until its test has observed what it needs.

mod accounting;
mod cgroup_v2;
mod faults;
mod harm;
mod history;
mod prometheus;
mod recording;
mod site;
mod top;

mod harness {
    pub mod frames;
    pub mod lab;
    pub mod site;
}
#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const WAIT_TIMEOUT: Duration = Duration::from_mins(5);
