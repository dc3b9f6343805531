//! Running jobs with their current usage, from a site's agents or from probes.

use std::time::{Duration, Instant};

use model::{Filter, Job, JobRef, LiveJob, LiveNode};
use remote::JobWatcher;
use scheduler::SchedulerClient;

use crate::context::Context;
use crate::error::Result;

pub(crate) enum LiveFeed {
    /// One response of a site's server.
    Polled {
        jobs: Vec<LiveJob>,
        polled_at: Instant,
    },
    Probes(Box<JobWatcher>),
}

impl LiveFeed {
    pub fn start_probes(context: &Context, filter: &Filter, interval: Duration) -> Result<Self> {
        let scheduler = context.require_scheduler()?.clone();
        let filter = filter.clone();
        let list_jobs = move |unreachable: &[JobRef]| list_running_jobs(&*scheduler, &filter, unreachable);
        Ok(Self::Probes(JobWatcher::start(list_jobs, interval)?.into()))
    }
}

/// `job` with its nodes, none of which has a snapshot yet.
pub(crate) fn to_live_job(job: Job) -> LiveJob {
    let nodes = analysis::layout::get_node_allocations(&job)
        .into_iter()
        .map(|node| LiveNode { name: node.name, cpu_count: node.cpu_count, ..LiveNode::default() })
        .collect();
    LiveJob { job, nodes, is_from_accounting: false }
}

/// The `unreachable` jobs get accounting's figures, which cost the scheduler one more call.
fn list_running_jobs(
    scheduler: &dyn SchedulerClient,
    filter: &Filter,
    unreachable: &[JobRef],
) -> scheduler::Result<Vec<LiveJob>> {
    let mut jobs = scheduler.list_running_jobs(&filter.ids, &filter.users)?;
    jobs.retain(|job| filter.matches(job));
    jobs.sort_by_key(Job::id_sort_key);
    if !unreachable.is_empty() {
        for mut accounted in scheduler.query_jobs(unreachable, true)?.into_iter().filter(Job::is_running) {
            let profile = scheduler.get_accounting_profile(&accounted);
            analysis::accounting::compute_usage(&mut accounted, profile.as_ref());
            for job in jobs.iter_mut().filter(|job| job.raw_id == accounted.raw_id) {
                job.usage = accounted.usage.clone();
            }
        }
    }
    Ok(jobs.into_iter().map(to_live_job).collect())
}
