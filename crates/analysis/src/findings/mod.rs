//! What a job's figures mean. Each rule yields at most one typed finding, which `render` words.

mod cpu;
mod finding;
mod gpu;
mod memory;
mod outcome;
mod recording;
mod rule;
mod rules;
mod time;

pub use finding::{CpuPattern, Finding, Severity};
pub use rules::evaluate_rules;
