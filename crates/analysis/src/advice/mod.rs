//! What a group of jobs should request next time.
//!
//! Only completed runs with reliable figures can lower a request. Every run can raise one.

mod compute;
mod cpus;
mod evidence;
mod gpus;
mod headroom;
mod memory;
mod outliers;
mod reason;
#[cfg(test)]
mod tests;
mod time;

pub use compute::{Advice, AdvicePart, compute_advice};
pub(crate) use outliers::find_outlier_indexes;
pub use reason::{CpuCause, CpuDecision, GpuDecision, MemoryDecision, Reason, TimeDecision};
