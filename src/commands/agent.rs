//! `jobmeter agent`.

use std::time::Duration;

use agent::AgentOptions;
use anyhow::Result;
use config::Config;

use crate::args::parse_interval;
use crate::console::install_logger;
use crate::invocation::Invocation;

#[derive(clap::Args)]
pub struct AgentArgs {
    /// Seconds between samples [default: from 1, growing to 30 with the job's age, and to 60 on a full node]
    #[arg(long, value_name = "S", value_parser = parse_interval)]
    interval: Option<Duration>,
    /// This node's name in the scheduler, where it is detected wrongly
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

impl AgentArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        install_logger();
        let config = Config::load()?;
        let options = AgentOptions {
            server_url: invocation.engine.options().resolve_server_url(config.server.as_deref()).map(str::to_owned),
            node: self.node.map_or_else(collector::query_configured_node_name, Into::into),
            interval: self.interval,
        };
        match agent::run(&config, options)? {}
    }
}
