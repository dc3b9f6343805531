//! The agent: it measures every job on its node, reports to a site's server, and exports to Prometheus.
//!
//! The measuring thread never waits for the network. It writes to a spool on disk, which a second thread sends.

mod error;
mod exposition;
mod main_loop;
mod metrics_endpoint;
mod outbox;
mod sender;
mod spool;
mod spool_format;
mod stream;

pub use error::AgentError;
pub use main_loop::{AgentOptions, run};
pub use spool_format::read_spool_file;
