//! The two families of PBS, and their identities in job records.

use model::{SchedulerKind, SchedulerTraits};

const TRAITS: SchedulerTraits = SchedulerTraits { requeue_changes_submit_time: false, polls_sessions: true };

/// The families differ in command options, attribute names and exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    /// OpenPBS and PBS Pro.
    Pbs,
    Torque,
}

impl Dialect {
    pub const fn kind(self) -> SchedulerKind {
        match self {
            Self::Pbs => const { SchedulerKind::new("pbs", TRAITS).unwrap() },
            Self::Torque => const { SchedulerKind::new("torque", TRAITS).unwrap() },
        }
    }

    /// The size of the `w` unit, as in `128mw`.
    pub const fn word_bytes(self) -> u64 {
        match self {
            Self::Pbs => 8,
            Self::Torque => 4,
        }
    }
}
