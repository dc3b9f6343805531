//! `jobmeter login`.

use anyhow::Result;
use config::Config;

use crate::invocation::Invocation;

#[derive(clap::Args)]
pub struct LoginArgs {
    /// For an admin at a site without MUNGE: print this user's ~/.config/jobmeter/key
    #[arg(long, value_name = "USER")]
    issue_key: Option<String>,
}

impl LoginArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        let line = match &self.issue_key {
            Some(user) => protocol::issue_key(&Config::load()?, user)?,
            None => invocation.engine.create_login_link()?,
        };
        invocation.write_output(|output| writeln!(output.sink, "{}", render::sanitize(&line)))
    }
}
