//! The queries: each module adds one command's methods to [`crate::Engine`].

pub mod advise;
mod doctor;
pub mod import;
mod job;
mod jobs;
mod login;
pub mod record;
pub mod run;
pub mod sync;
pub mod top;
pub mod usage;
pub mod waste;
