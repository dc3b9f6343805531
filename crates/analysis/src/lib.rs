//! What the numbers mean. Pure functions with typed results: every figure that jobmeter shows is computed here, once,
//! and only `render` words it.

pub mod accounting;
pub mod advice;
mod aggregator;
pub mod array;
pub mod figures;
pub mod findings;
pub mod groups;
pub mod layout;
pub mod live;
pub mod measurements;
mod monitored;
pub mod recorded;
pub mod report;
pub mod run_summary;
pub mod segments;
pub mod series;
#[cfg(test)]
mod test_support;
mod timeline;
pub mod usage;
pub mod waste;

pub use aggregator::Aggregator;
