//! Chooses the address and the encryption, and starts serving.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use axum::http::Uri;
use config::Config;
use engine::{Service, Site};
use protocol::{Fingerprint, Listener, ServerTls};

use crate::authenticator::Authenticator;
use crate::error::Error;
use crate::router::create_router;
use crate::state::{AppState, Limits};

const DEFAULT_SITE_PORT: u16 = 9443;
const GENERATED_KEY_NAME: &str = "server.key";

/// The settings of `serve` that override the config file's.
pub struct ServerOptions {
    /// By default any free port on loopback, or for a site the configured address.
    pub address: Option<SocketAddr>,
    /// The groups file for usage by group.
    pub groups_path: Option<PathBuf>,
}

/// A server that listens, and answers once [`Server::run`] is called.
pub struct Server {
    listener: Listener,
    state: AppState,
    url: String,
}

/// This machine's name.
pub fn get_host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

fn format_origin(listener: &Listener) -> String {
    let address = listener.address();
    let scheme = if listener.is_encrypted() { "https" } else { "http" };
    if address.ip().is_unspecified() {
        format!("{scheme}://{}:{}", get_host_name(), address.port())
    } else {
        format!("{scheme}://{address}")
    }
}

/// Loads the site's certificate, after generating a self-signed one if none is configured or present.
fn load_tls(
    config: &Config,
    store_directory: &Path,
    public_url: Option<&Uri>,
    address: SocketAddr,
) -> Result<ServerTls, Error> {
    let certificate_path = config.get_certificate_path();
    let key_path = config.serve.private_key.clone().unwrap_or_else(|| store_directory.join(GENERATED_KEY_NAME));
    if !certificate_path.exists() && config.serve.private_key.is_none() {
        let public_host = public_url.and_then(Uri::host).map(|host| host.trim_matches(['[', ']']).to_owned());
        let names = public_host.into_iter().chain([get_host_name(), "localhost".into(), address.ip().to_string()]);
        protocol::generate_certificate(names.collect(), &certificate_path, &key_path)?;
        tracing::info!("made {}; copy it to every node, with the config file", certificate_path.display());
    }
    Ok(ServerTls::load(&certificate_path, &key_path)?)
}

fn bind_site_listener(config: &Config, site: &Site, address: Option<SocketAddr>) -> Result<Listener, Error> {
    let public_url = config.server.as_deref().map(client::parse_server_url).transpose()?;
    let public_port = public_url.as_ref().and_then(Uri::port_u16).unwrap_or(DEFAULT_SITE_PORT);
    let address = address.or(config.serve.listen).unwrap_or((Ipv4Addr::UNSPECIFIED, public_port).into());
    let uses_tls = match public_url.as_ref().and_then(Uri::scheme_str) {
        _ if config.serve.private_key.is_some() => true,
        Some("http") => false,
        // On another port of loopback, a proxy terminates TLS.
        Some(_) => !address.ip().is_loopback() || address.port() == public_port,
        None => !address.ip().is_loopback() && !config.allow_unencrypted,
    };
    let tls =
        if uses_tls { Some(load_tls(config, &site.store_directory, public_url.as_ref(), address)?) } else { None };
    Ok(Listener::bind(address, tls, config)?)
}

impl Server {
    /// Binds the address for `service`: a site's for all users, or a personal one for whoever has its token.
    pub fn bind(config: &Config, service: Service, options: ServerOptions) -> Result<Self, Error> {
        let (authenticator, listener, query) = match service.site() {
            Some(site) => {
                (Authenticator::for_site(config)?, bind_site_listener(config, site, options.address)?, String::new())
            }
            None => {
                let token = protocol::generate_token();
                let listener =
                    Listener::bind(options.address.unwrap_or((Ipv4Addr::LOCALHOST, 0).into()), None, config)?;
                (Authenticator::Personal(Fingerprint::new(&token)), listener, format!("?token={token}"))
            }
        };
        let state = AppState {
            service,
            authenticator,
            groups_path: options.groups_path.or_else(|| config.serve.groups.clone()),
            // A browser sends a host's cookies to all of its ports.
            cookie_name: format!("jobmeter-{}", listener.address().port()),
            is_encrypted: listener.is_encrypted(),
            limits: Limits::default(),
        };
        Ok(Self { url: format!("{}/{query}", format_origin(&listener)), listener, state })
    }

    /// The address to open, with the token for a personal server.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The bound address.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Returns only on a failure.
    pub fn run(self) -> Result<(), Error> {
        collector::raise_file_limit();
        Ok(self.listener.serve(create_router(self.state.into()))?)
    }
}
