//! Allocated and used cores, by name and period.

mod grouping;
mod periods;
mod result;
mod sums;
mod tally;

pub use grouping::{Grouping, Membership, UsageKey};
pub use periods::{PeriodLength, Periods, PeriodsError, extend_to_whole_days};
pub use result::{Usage, UsageCell};
pub use tally::UsageTally;
