//! Job states.

crate::named_enum! {
    /// A job's state, by Slurm's names.
    #[derive(serde::Serialize, serde::Deserialize)]
    State {
        /// Waits in the queue.
        Pending = "PENDING",
        /// Holds an allocation and runs.
        Running = "RUNNING",
        /// Holds an allocation, with its processes stopped.
        Suspended = "SUSPENDED",
        /// Exited with 0.
        Completed = "COMPLETED",
        /// Exited with another code, or by a signal.
        Failed = "FAILED",
        /// Cancelled by its owner or an admin.
        Cancelled = "CANCELLED",
        /// Killed at its time limit.
        Timeout = "TIMEOUT",
        /// Killed at its memory limit.
        OutOfMemory = "OUT_OF_MEMORY",
        /// Lost a node.
        NodeFail = "NODE_FAIL",
        /// Ended for a job of higher priority.
        Preempted = "PREEMPTED",
        /// Returned to the queue, where a later run continues it.
        Requeued = "REQUEUED",
        /// Changed its size; a later run continues it.
        Resizing = "RESIZING",
        /// Started on another cluster of a federation.
        Revoked = "REVOKED",
        /// Its nodes failed to boot.
        BootFail = "BOOT_FAIL",
        /// Could not start before its deadline.
        Deadline = "DEADLINE",
    }
}

impl State {
    /// Parses a name or a short code, in any case. A transient state maps to the stable one that it is part of.
    pub fn parse(text: &str) -> Option<Self> {
        Self::from_name(text).or_else(|| {
            Some(match text.to_ascii_uppercase().as_str() {
                "PD" | "REQUEUE_HOLD" | "REQUEUE_FED" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" | "EXPEDITING" => {
                    Self::Pending
                }
                "R" | "CG" | "CF" | "COMPLETING" | "CONFIGURING" | "SIGNALING" | "STAGE_OUT" => Self::Running,
                "S" | "ST" | "STOPPED" => Self::Suspended,
                "CD" => Self::Completed,
                "F" | "LAUNCH_FAILED" => Self::Failed,
                "CA" | "CANCELED" => Self::Cancelled,
                "TO" => Self::Timeout,
                "OOM" => Self::OutOfMemory,
                "NF" => Self::NodeFail,
                "PR" => Self::Preempted,
                "RQ" => Self::Requeued,
                "RS" => Self::Resizing,
                "RV" => Self::Revoked,
                "BF" => Self::BootFail,
                "DL" => Self::Deadline,
                upper => return Self::from_name(upper),
            })
        })
    }

    /// Whether this is a final state of a run.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Suspended)
    }

    /// Whether the run ended unsuccessfully, other than by cancellation or preemption.
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Self::Failed | Self::Timeout | Self::OutOfMemory | Self::NodeFail | Self::BootFail | Self::Deadline
        )
    }
}
