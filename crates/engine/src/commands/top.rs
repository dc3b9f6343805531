//! `top`: what running jobs use now.

use std::time::{Duration, Instant};

use model::{Filter, LiveJob, LiveNode};

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::live_feed::LiveFeed;
use crate::selection::JobSelection;

/// Agents report no more often.
const MIN_SERVER_POLL_INTERVAL: Duration = Duration::from_secs(1);
const COMPLETION_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The query of `top`.
pub struct TopQuery {
    /// The jobs to watch, while they run.
    pub selection: JobSelection,
    /// The time between snapshots.
    pub interval: Duration,
}

/// Running jobs with their latest snapshots. Dropping it ends its probes.
pub struct LiveView<'a> {
    engine: &'a Engine,
    filter: Filter,
    interval: Duration,
    feed: LiveFeed,
}

impl<'a> LiveView<'a> {
    pub(crate) fn open(engine: &'a Engine, filter: Filter, interval: Duration) -> Result<Self> {
        let feed = engine.get_source().open_live_feed(&engine.context, &filter, interval)?;
        Ok(Self { engine, filter, interval, feed })
    }

    /// The jobs, as of the latest update.
    pub fn jobs(&self) -> &[LiveJob] {
        match &self.feed {
            LiveFeed::Polled { jobs, .. } => jobs,
            LiveFeed::Probes(watcher) => watcher.jobs(),
        }
    }

    /// Applies the data that arrives within `timeout`, and returns whether anything changed.
    pub fn update(&mut self, timeout: Duration) -> bool {
        let (jobs, polled_at) = match &mut self.feed {
            LiveFeed::Probes(watcher) => return watcher.update(timeout),
            LiveFeed::Polled { jobs, polled_at } => (jobs, polled_at),
        };
        let until_next_poll = self.interval.max(MIN_SERVER_POLL_INTERVAL).saturating_sub(polled_at.elapsed());
        std::thread::sleep(until_next_poll.min(timeout));
        if until_next_poll > timeout {
            return false;
        }
        match self.engine.get_source().open_live_feed(&self.engine.context, &self.filter, self.interval) {
            Ok(feed) => self.feed = feed,
            Err(error) => {
                *polled_at = Instant::now();
                for node in jobs.iter_mut().flat_map(|job| &mut job.nodes) {
                    node.snapshot = None;
                    node.error = Some(error.to_string());
                }
            }
        }
        true
    }

    fn is_complete(&self) -> bool {
        let is_known = |node: &LiveNode| node.error.is_some() || analysis::live::get_node_cpus_used(node).is_some();
        match &self.feed {
            LiveFeed::Polled { jobs, .. } => jobs.iter().flat_map(|job| &job.nodes).all(is_known),
            LiveFeed::Probes(watcher) => watcher.is_complete(),
        }
    }

    /// Updates until each node has a CPU rate or an error, or `timeout` has passed.
    pub fn wait_until_complete(&mut self, timeout: Duration) {
        let started_at = Instant::now();
        while !self.is_complete() && started_at.elapsed() < timeout {
            self.update(COMPLETION_POLL_INTERVAL);
        }
    }
}

impl Engine {
    /// Starts watching running jobs. It is an error if the query names ids and none of them runs.
    pub fn watch_jobs(&self, query: &TopQuery) -> Result<LiveView<'_>> {
        let view = LiveView::open(self, self.resolve_selection(&query.selection)?, query.interval)?;
        if let Some(id) = view.filter.ids.first()
            && view.jobs().is_empty()
        {
            let state = self.find_job(id)?.runs.last().and_then(|run| run.state);
            return Err(Error::NotRunning { id: id.clone(), state });
        }
        Ok(view)
    }
}
