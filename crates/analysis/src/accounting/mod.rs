//! Computes what a whole job used from the scheduler's step records.

mod memory;
mod overlap;
mod totals;

pub use memory::get_step_peak;
pub use totals::compute_usage;
