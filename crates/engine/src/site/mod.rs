//! The state and the background work of a site's server.

mod access;
mod ingester;
mod maintenance;
mod running_jobs;
mod state;
mod sync_worker;

pub use running_jobs::RunningPage;
pub use state::Site;
