//! Computes what a whole job used from its recordings.

mod matching;
mod reconstruction;
mod totals;

pub use reconstruction::reconstruct_runs;
pub use totals::apply_recording;
