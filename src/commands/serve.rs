//! `jobmeter serve`.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::Result;
use config::Config;
use engine::Service;
use server::{Server, ServerOptions};

use crate::args::UsageError;
use crate::console::install_logger;
use crate::invocation::Invocation;

#[derive(clap::Args)]
pub struct ServeArgs {
    /// An address and a port [default: 127.0.0.1 and any free port, or with --site 0.0.0.0:9443]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Serve everyone: take the agents' data, keep the store up to date, and show each user their own jobs
    #[arg(long)]
    site: bool,
    /// A table of user and group, as for `usage`
    #[arg(long, value_name = "FILE")]
    groups: Option<PathBuf>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let loopback = text.trim_start_matches(':').parse().ok().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    loopback
        .or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or("expected a port, or a host and a port such as 127.0.0.1:8080")
}

impl ServeArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        let options = invocation.engine.options().clone();
        // Each request reads the input again, which a pipe cannot serve.
        if let Some(path) = options.input_paths.iter().find(|path| self.site || !(path.is_file() || path.is_dir())) {
            return Err(UsageError::UnservableInput(path.clone()).into());
        }
        install_logger();
        let config = Config::load()?;
        if let Some(path) = &self.groups {
            engine::read_groups(path)?;
        }
        let service =
            if self.site { Service::start_site(options, &config.serve)? } else { Service::new_personal(options) };
        let server = Server::bind(&config, service, ServerOptions { address: self.listen, groups_path: self.groups })?;
        writeln!(std::io::stdout(), "{}", server.url())?;
        if !self.site {
            let address = server.address();
            let login = format!("{}@{}", collector::get_current_user_name(), server::get_host_name());
            let tunnel = format!("ssh -L {}:{address} {login}", address.port());
            // A script may have read the first line and closed the pipe.
            let _ = writeln!(std::io::stdout(), "To open that on your own computer, first run there: {tunnel}");
        }
        Ok(server.run()?)
    }
}
