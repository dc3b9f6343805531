//! What a caller should know beside a result, and the progress of long operations.

use std::path::PathBuf;

use model::units::{Count, HumanDuration};

use crate::error::Error;

/// A remark on a result. [`Notice::is_failure`] tells whether the result lacks something.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Notice {
    /// A source failed, and the result lacks its part.
    #[error(transparent)]
    PartialFailure(Error),
    /// The input reader's or the site server's description of what the result lacks.
    #[error("{0}")]
    SourceProblem(String),
    /// The input reader's or the site server's remark.
    #[error("{0}")]
    SourceRemark(String),
    #[error("{0} more records are malformed, and left out too")]
    MoreMalformedRecords(usize),
    #[error("left out {} without a submit time, which tells a job from others of its id; --from reads them", Count(*.0, "record"))]
    RecordsWithoutSubmitTime(u64),
    #[error("left out {} without a start, an end or a CPU count", Count(*.0, "job"))]
    JobsWithoutAllocation(u64),
    #[error("{}: cannot decode at least {}, so the recording is incomplete", .0.path.display(), Count(.0.frame_count, "frame"))]
    FramesLost(store::FrameLoss),
    #[error(transparent)]
    InvalidConfig(config::ConfigError),
    #[error("asking the scheduler in place of the site's server: {0}")]
    ServerUnavailable(client::ClientError),
    #[error("this is without Prometheus: {0}")]
    PrometheusUnavailable(client::PrometheusError),
    #[error("this is from the store, since {0}")]
    SchedulerUnavailable(scheduler::Error),
    #[error("moved a damaged file to {}; its days are unknown until they are fetched again", .0.display())]
    FileQuarantined(PathBuf),
    #[error("Only the jobs of {user}{} are yours to see here.", accounts.iter().map(|account| format!(" and of {account}")).collect::<String>())]
    RestrictedByRights { user: String, accounts: Vec<String> },
    #[error("The scheduler shows {0} only their own jobs, so other people's are missing.")]
    RestrictedByScheduler(String),
    #[error("The store holds only the jobs of {}.", .0.join(", "))]
    StoreHasSomeUsers(Vec<String>),
    #[error("The scheduler keeps no history, so only running, recorded and imported jobs are known.")]
    NoJobHistory,
    #[error("The server lacks the last {} of accounting.", HumanDuration(*.0 as f64))]
    AccountingLag(i64),
    #[error("No scheduler is asked here, so running jobs can't be watched.")]
    NoLiveSource,
    #[error("these are the latest {shown_count} of {total_count} kinds of job")]
    AdviceTruncated { shown_count: usize, total_count: usize },
    #[error("these are the first {0}; --limit gives more")]
    WasteTruncated(usize),
    #[error("the script has run at several sizes; this is for the latest, and job ids choose another")]
    ScriptHasSeveralSizes,
}

impl Notice {
    /// Whether the result is incomplete, so that the command must not exit with 0.
    pub fn is_failure(&self) -> bool {
        matches!(
            self,
            Self::PartialFailure(_)
                | Self::SourceProblem(_)
                | Self::FramesLost(_)
                | Self::MoreMalformedRecords(_)
                | Self::RecordsWithoutSubmitTime(_)
                | Self::JobsWithoutAllocation(_)
        )
    }
}

/// The state of a long operation.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// `import` reads its input.
    Reading {
        /// So far.
        bytes_read: u64,
        /// Unknown for a pipe.
        total_bytes: Option<u64>,
    },
    /// The scheduler's history is fetched, one time window after another.
    Fetching {
        /// Whether the steps are fetched too.
        with_steps: bool,
        /// So far.
        fetched_windows: usize,
        /// Of this pass.
        total_windows: usize,
    },
    /// The operation has ended.
    Finished,
}

/// Receives notices and progress while a query runs, from any thread.
pub trait Observer: Send + Sync {
    /// Called once for each notice.
    fn notify(&self, notice: &Notice);

    /// Called repeatedly during a long operation, and last with [`Progress::Finished`].
    fn report_progress(&self, _progress: Progress) {}
}

/// The observer of background work.
pub(crate) struct LogObserver;

impl Observer for LogObserver {
    fn notify(&self, notice: &Notice) {
        tracing::warn!("{notice}");
    }
}
