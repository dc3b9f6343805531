//! The dashboard's pages and the HTTP API, which are the same queries in different formats.

mod handler;
mod navigation;
mod parameters;
mod request;
mod responder;
mod results;
mod tabs;

pub(crate) use handler::{serve_data, serve_page};
