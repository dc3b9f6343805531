//! The only crate that knows a scheduler by name: its commands, saved formats, request syntax and launchers.
//!
//! Each scheduler is a private directory that defines a `Backend`, and one line in `registry.rs`.

mod backend;
mod client;
mod command;
mod detection;
mod error;
pub mod input;
mod job_ref;
pub mod launcher;
mod lines;
pub mod locator;
mod pbs;
mod reader;
mod registry;
pub mod script;
mod slurm;
mod syntax;
mod time_parser;
mod values;

pub use backend::EnclosingJob;
pub use client::{AccountParents, Coordinator, HistoryRequest, Roles, SchedulerClient};
pub use detection::{detect_client, get_enclosing_job};
pub use error::{Error, Result};
pub use job_ref::{is_raw_id, parse_job_ref, parse_output_file_name};
pub use registry::{KINDS, find_kind, get_launcher, get_locator};
pub use time_parser::DateOrder;
