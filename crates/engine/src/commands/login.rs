//! `login`: access to a site's dashboard.

use client::SiteClient;
use config::Config;

use crate::engine::Engine;
use crate::error::{Error, Result};

impl Engine {
    /// A link that signs one browser in, once.
    pub fn create_login_link(&self) -> Result<String> {
        let config = Config::load()?;
        let url = self.context.options.resolve_server_url(config.server.as_deref()).ok_or(Error::NoServer)?;
        Ok(SiteClient::new(&config, url)?.create_login_link()?)
    }
}
