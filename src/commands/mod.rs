//! One module for each command: its arguments, and the calls to the engine and to `render`.

pub mod advise;
pub mod agent;
pub mod import;
pub mod job;
pub mod jobs;
pub mod login;
pub mod record;
pub mod run;
pub mod seff;
pub mod serve;
pub mod sync;
pub mod top;
pub mod usage;
pub mod waste;
