//! The arguments that several commands share.

mod error;
mod filters;
mod job_ids;
mod shared;
mod values;

pub use error::UsageError;
pub use filters::FilterArgs;
pub use job_ids::{parse_job_id, parse_job_ids};
pub use shared::SharedArgs;
pub use values::{create_choice_parser, parse_interval};
