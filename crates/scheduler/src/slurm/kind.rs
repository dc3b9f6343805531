//! Slurm's identity in job records.

use model::{SchedulerKind, SchedulerTraits};

const TRAITS: SchedulerTraits = SchedulerTraits { requeue_changes_submit_time: true, polls_sessions: false };

pub(super) const SLURM: SchedulerKind = SchedulerKind::new("slurm", TRAITS).unwrap();
