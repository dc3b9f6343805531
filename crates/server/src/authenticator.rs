//! Establishes who sends a request.

use axum::http::{HeaderMap, HeaderName};
use config::Config;
use protocol::{Fingerprint, Verifier, read_secret};

use crate::error::{Error, HttpError};
use crate::login_store::LoginStore;

const PROXY_SECRET_HEADER: &str = "jobmeter-proxy-secret";

/// A sign-on proxy, which names the user in a header.
struct TrustedProxy {
    user_header: HeaderName,
    secret: Fingerprint,
}

impl TrustedProxy {
    fn new(settings: &config::ProxyConfig) -> Result<Self, Error> {
        Ok(Self {
            user_header: settings
                .user_header
                .parse()
                .map_err(|_| Error::InvalidUserHeader(settings.user_header.clone()))?,
            secret: Fingerprint::new(read_secret(&settings.secret_file)?),
        })
    }

    fn find_user(&self, headers: &HeaderMap) -> Option<String> {
        // A proxy that appends its header would leave the caller's own in first position.
        let [user] = headers.get_all(&self.user_header).iter().collect::<Vec<_>>()[..] else { return None };
        if Fingerprint::new(headers.get(PROXY_SECRET_HEADER)?) != self.secret || user.is_empty() {
            return None;
        }
        user.to_str().ok().map(str::to_owned)
    }
}

pub(crate) struct SiteAuthenticator {
    pub verifier: Verifier,
    pub logins: LoginStore,
    proxy: Option<TrustedProxy>,
}

pub(crate) enum Authenticator {
    /// Whoever has the token acts as the user who runs the server.
    Personal(Fingerprint),
    Site(Box<SiteAuthenticator>),
}

impl Authenticator {
    pub fn for_site(config: &Config) -> Result<Self, Error> {
        Ok(Self::Site(Box::new(SiteAuthenticator {
            verifier: Verifier::new(config)?,
            logins: LoginStore::default(),
            proxy: config.serve.proxy.as_ref().map(TrustedProxy::new).transpose()?,
        })))
    }

    pub fn require_site(&self) -> Result<&SiteAuthenticator, HttpError> {
        match self {
            Self::Site(site) => Ok(site),
            Self::Personal(_) => {
                Err(HttpError::unauthorized("this is someone's own dashboard; a site runs `jobmeter serve --site`"))
            }
        }
    }

    pub fn find_token_user(&self, token: &str) -> Option<String> {
        match self {
            Self::Personal(expected) => (Fingerprint::new(token) == *expected).then(collector::get_current_user_name),
            Self::Site(site) => site.logins.find_session_user(token),
        }
    }

    pub fn find_proxied_user(&self, headers: &HeaderMap) -> Option<String> {
        self.require_site().ok()?.proxy.as_ref()?.find_user(headers)
    }

    /// The response to a browser without a valid credential.
    pub fn explain_login(&self) -> HttpError {
        HttpError::unauthorized(match self {
            Self::Site(_) => "Run `jobmeter login` on a login node, and open the link that it prints.",
            Self::Personal(_) => "Open the link that `jobmeter serve` has printed, with its token.",
        })
    }
}
