//! The domain types that all crates share. This crate does no I/O.
//!
//! Sizes are bytes, durations seconds and timestamps Unix seconds, unless a name states another unit.
//! An unknown value is `None`, or for [`Text`] the empty string.
//!
//! The serde implementations are for data that one build writes and reads: compact in-memory buffers, and messages
//! between a command and its probes. Stored and wire formats have their own tagged types in `store` and `protocol`.

mod allocation;
mod filter;
pub mod hostlist;
mod job;
mod job_ref;
mod layout;
mod live;
mod metric;
mod metric_values;
mod recording;
mod request;
pub mod runs;
mod scheduler;
mod span;
mod state;
mod step;
pub mod units;
mod usage;

pub use allocation::AllocationInterval;
pub use compact_str::{CompactString as Text, format_compact as text};
pub use filter::{Filter, Viewer};
pub use job::{Job, JobDetails, MemoryForm, NodeSummary, NodeUsage, parse_leading_number};
pub use job_ref::JobRef;
pub use layout::{CpuLayout, CpuSource};
pub use live::{LiveJob, LiveNode, ProcessUsage, Snapshot, StepUsage};
pub use metric::{Aggregation, Metric, MetricDefinition, Scope, Unit};
pub use metric_values::{GpuValues, JobTotals, MetricValues, NodeValues};
pub use recording::{CommandUsage, EndReason, Frame, JobMetadata, NodeHeader, NodeRecording, Recording, Sample};
pub use request::ResourceRequest;
pub use scheduler::{
    AccountingProfile, CgroupVersion, SchedulerDiagnosis, SchedulerKind, SchedulerProperty, SchedulerTraits, SetupIssue,
};
pub use span::{Span, SpanSet};
pub use state::State;
pub use step::{Step, StepKind};
pub use usage::{MemorySource, ResourceUsage, Sampling};

/// Bytes in a kibibyte.
pub const KIB: u64 = 1 << 10;
/// Bytes in a mebibyte.
pub const MIB: u64 = 1 << 20;
/// Bytes in a gibibyte.
pub const GIB: u64 = 1 << 30;
/// Seconds in a day of 24 hours.
pub const SECONDS_PER_DAY: i64 = 86_400;

/// Declares an enum whose variants have fixed names, as used in files, options and reports.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$attribute:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $(#[$meta])*
        pub enum $name { $($(#[$attribute])* $variant),+ }

        impl $name {
            /// Every variant, in declaration order.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The variant's fixed name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text),+ }
            }

            /// The variant with exactly this `name`.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($text => Some(Self::$variant),)+ _ => None }
            }
        }
    };
}
