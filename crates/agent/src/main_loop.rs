//! Startup, and the loop of the measuring thread.

use std::convert::Infallible;
use std::sync::mpsc::channel;
use std::time::Duration;

use collector::{CommandDetail, NodeMonitor, SampleMode};
use config::Config;
use model::Text;

use crate::error::AgentError;
use crate::sender::SenderHandle;
use crate::stream::StreamState;
use crate::{exposition, metrics_endpoint};

/// The settings that the command line can override.
pub struct AgentOptions {
    /// The site's server. Without one the agent only exports to Prometheus.
    pub server_url: Option<String>,
    /// This node's name in the scheduler.
    pub node: Text,
    /// A fixed sample interval, instead of one that grows with a job's age.
    pub interval: Option<Duration>,
}

/// Runs the agent on the calling thread. It returns only if it cannot start.
pub fn run(config: &Config, options: AgentOptions) -> Result<Infallible, AgentError> {
    if options.server_url.is_none() && config.agent.metrics.is_none() {
        return Err(AgentError::NoDestination);
    }
    let uid = collector::get_effective_uid();
    if uid != 0 {
        return Err(AgentError::NotRoot(uid));
    }
    collector::raise_file_limit();
    let (scrape_sender, scrape_receiver) = channel();
    if let Some(settings) = &config.agent.metrics {
        metrics_endpoint::spawn_endpoint(config, settings, scrape_sender)?;
    }
    let sender = options.server_url.map(|url| SenderHandle::spawn(config, &url, options.node.clone())).transpose()?;
    let command_detail = if config.agent.show_arguments { CommandDetail::Arguments } else { CommandDetail::Name };
    let mut monitor =
        NodeMonitor::<StreamState>::new(options.node.clone(), options.interval).map_err(AgentError::Monitor)?;
    tracing::info!("measuring the jobs on {}", options.node);

    let mut is_spool_low = false;
    loop {
        monitor.poll(if is_spool_low { SampleMode::Suppressed } else { SampleMode::Scheduled });
        let scrapes: Vec<_> = scrape_receiver.try_iter().collect();
        if !scrapes.is_empty() {
            monitor.poll_all(if is_spool_low { SampleMode::Suppressed } else { SampleMode::Forced });
        }
        if let Some(sender) = &sender
            && (is_spool_low || monitor.jobs.iter().any(|job| job.has_ended || !job.frames.is_empty()))
        {
            sender.update_outbox(|outbox| {
                outbox.enqueue_jobs(&mut monitor.jobs, command_detail);
                is_spool_low = outbox.spool.is_low_on_space();
            });
        }
        for job in &mut monitor.jobs {
            job.frames.clear();
        }
        for scrape in scrapes {
            // It fails only if the scraper has disconnected.
            let _ = scrape.send(exposition::format_jobs(&mut monitor.jobs));
        }
    }
}
