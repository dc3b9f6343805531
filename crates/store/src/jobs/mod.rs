//! Jobs, stored as Parquet files that are partitioned and sorted by submit time.

mod allocations;
mod columns;
mod field_codec;
mod inventory;
mod merge;
mod node_usages;
mod part;
mod reader;
mod scan;
mod schema;
mod selection;
mod steps;
mod writer;

pub use allocations::{ALLOCATION_COLUMNS, AllocationBatch};
pub use scan::StepSelection;
pub use steps::pack_steps;
pub use writer::{JobWriter, WriteSummary};
