//! The part of a job that is needed to reach its nodes and to find it there.

use collector::JobKey;
use model::{Job, SchedulerKind, Text, hostlist};
use scheduler::launcher::Launcher;
use serde::{Deserialize, Serialize};

/// Each field is that of [`Job`] or [`model::JobDetails`] with the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobTarget {
    pub scheduler: SchedulerKind,
    pub raw_id: Text,
    pub cluster: Text,
    pub node_list: Text,
    pub gpu_count: Option<u32>,
    pub session_id: Option<u32>,
}

impl JobTarget {
    pub fn from_job(job: &Job) -> Self {
        Self {
            scheduler: job.scheduler.unwrap_or(scheduler::KINDS[0]),
            raw_id: job.effective_raw_id().clone(),
            cluster: job.cluster.clone(),
            node_list: job.node_list.clone(),
            gpu_count: job.gpu_count,
            session_id: job.details.as_ref().and_then(|details| details.session_id),
        }
    }

    pub fn get_launcher(&self) -> &'static dyn Launcher {
        scheduler::get_launcher(self.scheduler)
    }

    pub fn list_nodes(&self) -> Vec<Text> {
        hostlist::expand(&self.node_list)
    }

    /// Returns `None` if the job doesn't run on `node`.
    pub fn to_job_key(&self, node: &Text) -> Option<JobKey> {
        let index = self.list_nodes().iter().position(|name| name == node)?;
        Some(JobKey {
            scheduler: self.scheduler,
            raw_id: self.raw_id.clone(),
            node: node.clone(),
            // The script runs on the first node.
            session_id: if index == 0 { self.session_id } else { None },
            process_uid: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_node_has_the_session() {
        let mut job = Job { id: "12".into(), node_list: "n[1-2]".into(), ..Job::default() };
        job.details_mut().session_id = Some(77);
        let target = JobTarget::from_job(&job);
        let session_ids = ["n1", "n2", "n3"].map(|node| target.to_job_key(&node.into()).map(|key| key.session_id));
        assert_eq!(session_ids, [Some(Some(77)), Some(None), None]);
    }
}
