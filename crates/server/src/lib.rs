//! The HTTP server. It authenticates a request, turns it into an engine's query, and gives the result to `render`.
//! It decides nothing about rights or sources.

mod authenticator;
mod browser_auth;
mod dashboard;
mod error;
mod login_store;
mod notices;
mod router;
mod server;
mod signed_routes;
mod state;
mod streaming;

pub use error::Error;
pub use server::{Server, ServerOptions, get_host_name};
