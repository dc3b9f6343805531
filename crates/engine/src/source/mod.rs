//! The sources of jobs. An engine chooses one, and its commands never ask which.

mod files;
mod job_source;
mod local;
mod server;
mod site;

pub(crate) use files::FileSource;
pub(crate) use job_source::{HistoryOptions, JobSource};
pub(crate) use local::LocalSource;
pub(crate) use server::ServerSource;
pub(crate) use site::SiteSource;
