//! The site-wide settings file. `packaging/config.toml` lists every setting, and `docs/site.md` explains them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;

const DEFAULT_PATH: &str = "/etc/jobmeter/config.toml";

/// Why the settings file cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// The file cannot be read.
    #[error("cannot read config file {path}: {cause}")]
    Read {
        /// The settings file.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// The file is not TOML, or has an unknown setting or a value of the wrong type.
    #[error("{path}: line {line_number}: {message}")]
    Parse {
        /// The settings file.
        path: PathBuf,
        /// Starts at 1.
        line_number: usize,
        /// The TOML parser's message.
        message: String,
    },
}

/// The whole file. Each field has the name of its setting.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The URL of the site's server.
    pub server: Option<String>,
    /// The server's certificate chain, which its clients trust; see [`Config::get_certificate_path`].
    pub certificate: Option<PathBuf>,
    /// The site key, which replaces MUNGE.
    pub key_file: Option<PathBuf>,
    /// Permits plain HTTP beyond the loopback interface.
    pub allow_unencrypted: bool,
    /// The `[serve]` table.
    pub serve: ServeConfig,
    /// The `[agent]` table.
    pub agent: AgentConfig,
    /// The `[prometheus]` table.
    pub prometheus: PrometheusConfig,
    /// The directory of the settings file.
    #[serde(skip)]
    pub directory: PathBuf,
}

/// The settings of a site's server.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServeConfig {
    /// By default every interface, at the port of [`Config::server`].
    pub listen: Option<SocketAddr>,
    /// The key of [`Config::certificate`], if the server did not generate it.
    pub private_key: Option<PathBuf>,
    /// The interval between fetches of accounting data.
    pub sync_seconds: u32,
    /// The age at which recordings are downsampled.
    pub keep_samples_days: u32,
    /// Users who may see every job, in addition to the scheduler's administrators.
    pub admins: Vec<String>,
    /// A Unix group whose members may see every job.
    pub support_group: Option<String>,
    /// The accounts that each user coordinates, in addition to those that the scheduler reports.
    pub coordinators: BTreeMap<String, Vec<String>>,
    /// A file as for `jobmeter usage --groups`.
    pub groups: Option<PathBuf>,
    /// The `[serve.proxy]` table.
    pub proxy: Option<ProxyConfig>,
}

impl Default for ServeConfig {
    fn default() -> Self {
        Self {
            listen: None,
            private_key: None,
            sync_seconds: 60,
            keep_samples_days: 30,
            admins: Vec::new(),
            support_group: None,
            coordinators: BTreeMap::new(),
            groups: None,
            proxy: None,
        }
    }
}

/// A single sign-on proxy in front of the server.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProxyConfig {
    /// The header in which the proxy sends the authenticated user.
    pub user_header: String,
    /// Holds the secret that authenticates the proxy itself.
    pub secret_file: PathBuf,
}

/// The settings of a node's agent.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    /// The directory for samples that the server has not acknowledged.
    pub spool: PathBuf,
    /// The size limit of that directory.
    pub spool_mib: u32,
    /// Reports whole command lines instead of process names.
    pub show_arguments: bool,
    /// The `[agent.metrics]` table.
    pub metrics: Option<MetricsConfig>,
}

impl Default for AgentConfig {
    fn default() -> Self {
        Self { spool: "/var/spool/jobmeter".into(), spool_mib: 64, show_arguments: false, metrics: None }
    }
}

/// The agent's Prometheus endpoint.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MetricsConfig {
    /// The address to bind.
    pub listen: SocketAddr,
    /// Holds the bearer token that a scrape must send.
    pub token_file: PathBuf,
    /// Enables TLS, together with `private_key`.
    pub certificate: Option<PathBuf>,
    /// The key of `certificate`.
    pub private_key: Option<PathBuf>,
}

/// The Prometheus or VictoriaMetrics that is queried for jobs without a recording.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrometheusConfig {
    /// The part of its URL before `/api/v1`.
    pub url: Option<String>,
    /// Holds a bearer token, which is sent only to `url`.
    pub token_file: Option<PathBuf>,
}

impl Config {
    /// Loads the file in `JOBMETER_CONFIG`, which must exist, or else `/etc/jobmeter/config.toml`, which need not.
    pub fn load() -> Result<Self, ConfigError> {
        let explicit_path = std::env::var_os("JOBMETER_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = explicit_path.as_deref().unwrap_or(Path::new(DEFAULT_PATH));
        let to_read_error = |cause| ConfigError::Read { path: path.into(), cause };
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && explicit_path.is_none() => String::new(),
            result => result.map_err(to_read_error)?,
        };
        let directory = std::path::absolute(path).map_err(to_read_error)?.with_file_name("");
        Ok(Self { directory, ..Self::parse_toml(&text, path)? })
    }

    fn parse_toml(text: &str, path: &Path) -> Result<Self, ConfigError> {
        toml::from_str(text).map_err(|error| {
            let preceding_text = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
            let line_number = preceding_text.matches('\n').count() + 1;
            ConfigError::Parse { path: path.into(), line_number, message: error.message().into() }
        })
    }

    /// [`Config::certificate`], or by default `server.pem` beside the settings file.
    pub fn get_certificate_path(&self) -> PathBuf {
        self.certificate.clone().unwrap_or_else(|| self.directory.join("server.pem"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_config(text: &str) -> Result<Config, ConfigError> {
        Config::parse_toml(text, Path::new("site.toml"))
    }

    #[test]
    fn unknown_setting_is_rejected_with_its_line_number() {
        let error = parse_config("server = 'https://a'\n[serve]\nadmin = ['x']\n").unwrap_err().to_string();
        assert!(error.starts_with("site.toml: line 3: unknown field `admin`"), "{error}");
    }

    #[test]
    fn byte_order_mark_and_crlf_are_accepted() {
        assert_eq!(parse_config("\u{feff}[agent]\r\nspool_mib = 8\r\n").unwrap().agent.spool_mib, 8);
    }

    #[test]
    fn packaged_example_has_only_known_settings() {
        let example = include_str!("../../../packaging/config.toml").replace("\n#", "\n").replace("\n ", "\n#");
        assert!(parse_config(&example).unwrap().agent.metrics.is_some());
    }
}
