//! Why a query failed.

use std::io;
use std::path::{Path, PathBuf};

use model::{JobRef, State, Text};

/// The result of an engine call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`], which decides the exit code and the HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The query is invalid, and would fail again.
    InvalidQuery,
    /// No job has the id, or the caller may not see it.
    NotFound,
    /// A source failed.
    Failure,
}

/// A failed query. Each message is one line, with the cause and where possible the next step.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    InvalidQuery(#[from] QueryError),
    #[error(transparent)]
    JobNotFound(#[from] JobNotFound),
    #[error("job {id} is not running but {}; `jobmeter {id}` reports on it", state.map_or("over", State::name))]
    NotRunning { id: JobRef, state: Option<State> },
    #[error("job {0} is not running; to record a job from its start, put `jobmeter record` into its script")]
    NothingToRecord(JobRef),
    #[error("job {id} is not recorded on {node_list}: {reason}")]
    RecordingFailed { id: Text, node_list: Text, reason: String },
    #[error("found no recent job of {} or named {job_name}; give its jobs' ids, or --name or --since", path.display())]
    NoJobsOfScript { path: PathBuf, job_name: String },
    #[error("--rollup asks Slurm's sacctmgr for the hierarchy, so it needs a live Slurm; --groups FILE works anywhere")]
    NoAccountHierarchy,
    #[error("there is no home directory for the store; name a directory with --store")]
    NoStoreDirectory,
    #[error("this site names no server; give --server, or run `jobmeter serve` for a dashboard of your own")]
    NoServer,
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    Groups { path: PathBuf, cause: Box<GroupsError> },
    /// The consumer of a streamed result failed.
    #[error(transparent)]
    Output(#[from] io::Error),
    /// The error of the watcher that a dashboard's requests share.
    #[error(transparent)]
    Shared(std::sync::Arc<Error>),
    #[error(transparent)]
    Scheduler(#[from] scheduler::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Remote(#[from] remote::Error),
    #[error(transparent)]
    Config(#[from] config::ConfigError),
    #[error(transparent)]
    Client(#[from] client::ClientError),
}

impl Error {
    /// The error's class.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::InvalidQuery(_) => ErrorKind::InvalidQuery,
            Self::JobNotFound(_) => ErrorKind::NotFound,
            _ => ErrorKind::Failure,
        }
    }

    pub(crate) fn with_path(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}

/// An invalid query. For one invalid value, the caller adds the parameter's name and the value to the message.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum QueryError {
    #[error("expected a date with the year first (2025-03-09), a time (2025-03-09T10:00), or a duration (7d, 12h)")]
    InvalidTime,
    #[error("expected a name such as Europe/Berlin or UTC, or an offset such as +05:30")]
    InvalidZone,
    #[error("expected one of {}", State::ALL.iter().map(|state| state.name()).collect::<Vec<_>>().join(", "))]
    InvalidState,
    #[error("--since or --until is out of range: {0}")]
    TimeOutOfRange(jiff::Error),
    #[error("--since must lie before --until")]
    EmptyTimeRange,
    #[error("the request names no job id")]
    MissingJobId,
    #[error("this command needs the scheduler, so it can't take --offline or --from")]
    SchedulerDisabled,
    #[error("--groups goes with --by group, and --rollup with --by account")]
    GroupingConflict,
    #[error(transparent)]
    Periods(#[from] analysis::usage::PeriodsError),
    #[error("a server gives {max_count} periods at most, not {count}; choose longer periods, or fewer days")]
    TooManyPeriods { count: usize, max_count: usize },
    #[error("sync stores all jobs of a time range, so it takes only --user, --cluster, --since and --until")]
    UnsupportedSyncFilter,
    #[error("this is no part of a job; put `jobmeter record` into a job script, or give a running job's id")]
    OutsideJob,
    #[error("the chunk of job {raw_id:?} on node {node:?} has an invalid name or incomplete frames")]
    MalformedChunk { raw_id: Text, node: Text },
}

/// An id that matches no job that the caller may see.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum JobNotFound {
    #[error("job {0} was not found, or is not yours to see here; --server none asks the scheduler")]
    NotVisible(JobRef),
    #[error("job {0} was not found: its id names the server {server:?}, and jobmeter's server asks only its own scheduler; --server none asks that server", server = .0.server.as_deref().unwrap_or_default())]
    ForeignServer(JobRef),
    #[error("job {0} is not in the input; `jobmeter jobs --from` lists those that are")]
    NotInInput(JobRef),
    #[error("job {0} is not in the store; fill it with `jobmeter sync` or `jobmeter import`")]
    NotInStore(JobRef),
    #[error("job {0} is not in the store, and jobmeter {cause}", cause = scheduler::Error::NoScheduler)]
    NoScheduler(JobRef),
    /// The scheduler's or the site server's explanation.
    #[error("{0}")]
    Explained(String),
    #[error("{first} (and {other_count} more)")]
    Several { first: Box<JobNotFound>, other_count: usize },
}

/// Why a groups file cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum GroupsError {
    #[error("found no columns named user and group; name them so in a header row")]
    MissingColumns,
    #[error("{user} is in both {} and {}; add an account column that says which jobs count for which", groups[0], groups[1])]
    AmbiguousUser { user: Text, groups: [Text; 2] },
    #[error(transparent)]
    Workbook(#[from] calamine::Error),
}
