//! The agent's errors.

use std::io;
use std::path::PathBuf;

/// Why the agent cannot start. Later failures are logged and retried.
#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    /// Neither a server nor a metrics endpoint is configured.
    #[error(
        "there is nobody to report to; give --server, or set `server` or `[agent.metrics]` in /etc/jobmeter/config.toml"
    )]
    NoDestination,
    /// The process has this effective uid.
    #[error("the agent must run as root to see and report every user's jobs, but its uid is {0}")]
    NotRoot(u32),
    /// The spool directory at this path cannot be created or read.
    #[error("cannot open agent.spool {0}: {1}")]
    Spool(PathBuf, io::Error),
    /// Another process holds the lock on the spool directory at this path.
    #[error("cannot lock agent.spool {0}: another agent uses it")]
    SpoolLocked(PathBuf),
    /// The epoll instance for process exits cannot be created.
    #[error("cannot monitor the node's processes: {0}")]
    Monitor(io::Error),
    /// The server's URL, its certificate or the key is unusable.
    #[error(transparent)]
    Client(#[from] client::ClientError),
    /// The metrics endpoint's token is unusable.
    #[error(transparent)]
    Token(#[from] protocol::SecretError),
    /// The metrics endpoint's certificate is unusable.
    #[error(transparent)]
    Tls(#[from] protocol::TlsError),
    /// The metrics endpoint cannot listen.
    #[error(transparent)]
    Listener(#[from] protocol::ListenerError),
}
