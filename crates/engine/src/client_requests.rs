//! A site's responses to the command line, which gets jobs and builds its reports itself.

use std::io::Write;

use jiff::Timestamp;
use model::{Filter, Recording};
use protocol::{Request, ResponseItem, ResponseWriter};

use crate::engine::Engine;
use crate::error::{QueryError, Result};
use crate::lookup::Qos;
use crate::service::Service;
use crate::source::HistoryOptions;

/// More runs are an array's tasks, whose report has no charts.
const MAX_RUNS_WITH_SAMPLES: usize = 16;
/// A run with more samples is downsampled.
const MAX_SAMPLE_COUNT: usize = 500_000;

/// A request may come from any program, so its times may lie outside the calendar.
fn validate_filter(engine: &Engine, filter: Filter) -> Result<Filter> {
    let clamp = |time: i64| time.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    engine.authorize(Filter { since: filter.since.map(clamp), until: filter.until.map(clamp), ..filter })
}

fn send_runs(engine: &Engine, filter: &Filter, writer: &mut ResponseWriter<impl Write>) -> Result<()> {
    if filter.ids.is_empty() {
        return Err(QueryError::MissingJobId.into());
    }
    let mut found = engine.get_source().find_runs(&engine.context, filter, Qos::Optional)?;
    let runs = std::mem::take(&mut found.runs);
    let sends_samples = runs.len() <= MAX_RUNS_WITH_SAMPLES;
    for mut run in runs {
        if !sends_samples {
            found.measure(&mut run);
        } else if let Some(measurements) = engine.measure_in_detail(&mut found, &mut run) {
            // Only this run's samples are sent: its id may have been another user's before.
            let mut recording = Recording { nodes: measurements.nodes, metadata: Vec::new() };
            if recording.nodes.iter().map(|node| node.samples.len()).sum::<usize>() > MAX_SAMPLE_COUNT {
                analysis::segments::downsample(&mut recording);
            }
            recording.nodes.into_iter().try_for_each(|node| writer.write_item(&ResponseItem::NodeSamples(node)))?;
        }
        writer.write_run(&run)?;
    }
    Ok(())
}

fn send_history(engine: &Engine, filter: Filter, writer: &mut ResponseWriter<impl Write>) -> Result<()> {
    let history = engine.open_history(filter, HistoryOptions { required_fields: Vec::new(), fetch_depth: None })?;
    for &span in history.coverage.as_slice() {
        writer.write_item(&ResponseItem::Coverage(span))?;
    }
    for notice in &history.notices {
        writer.write_item(&ResponseItem::Notice(notice.to_string()))?;
    }
    history.for_each(|job| writer.write_run(job))
}

impl Service {
    /// Writes the items that answer `request`, with the rights of `engine`. The caller ends the response.
    pub fn handle_request(
        &self,
        engine: &Engine,
        request: Request,
        writer: &mut ResponseWriter<impl Write>,
    ) -> Result<()> {
        match request {
            Request::JobsById(filter) => send_runs(engine, &validate_filter(engine, filter)?, writer),
            Request::History(filter) => {
                self.wait_for_sync();
                send_history(engine, validate_filter(engine, filter)?, writer)
            }
            Request::Running(filter) => {
                self.wait_for_sync();
                let page = self.select_running_jobs(engine, &validate_filter(engine, filter)?, 0..usize::MAX)?;
                Ok(page.jobs.into_iter().try_for_each(|job| writer.write_item(&ResponseItem::Running(job.into())))?)
            }
        }
    }
}
