//! Test fixtures: an HTTP server on loopback, and a secret file.

use std::net::Ipv4Addr;

use axum::Router;
use config::Config;
use protocol::Listener;
use tempfile::NamedTempFile;

pub const SECRET: &str = "a-secret-of-at-least-32-characters";

/// Serves `router` until the test process exits, and returns its URL.
pub fn start_mock_server(router: Router) -> String {
    let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), None, &Config::default()).unwrap();
    let url = format!("http://{}", listener.address());
    std::thread::spawn(move || listener.serve(router));
    url
}

/// Creates a file with [`SECRET`] and mode 600.
pub fn create_secret_file() -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, SECRET).unwrap();
    file
}
