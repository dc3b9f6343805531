//! The library API: one typed query and result for each command.
//!
//! An [`Engine`] serves one command or one HTTP request. It chooses its source of jobs once (saved files, the scheduler
//! and the store, or a site's server), and restricts every query to what its user may see in one place. A [`Service`]
//! holds the state that outlives a server's requests, and creates an engine for each.

mod client_requests;
mod commands;
mod context;
mod coverage;
mod engine;
mod error;
mod fetch;
mod groups;
mod history;
mod live_feed;
mod live_registry;
mod lookup;
mod measure;
mod notice;
mod options;
mod selection;
mod service;
mod shared_watcher;
mod site;
mod source;
mod time_spec;

pub use commands::advise::{AdviceQuery, ScriptAdvice};
pub use commands::import::{ImportRequest, ImportSummary};
pub use commands::record::{RecordOutcome, RecordRequest};
pub use commands::run::{RunRequest, RunResult};
pub use commands::sync::{SyncRequest, SyncSummary};
pub use commands::top::{LiveView, TopQuery};
pub use commands::usage::{UsageQuery, UsageResult};
pub use commands::waste::{WasteQuery, WasteResult};
pub use engine::Engine;
pub use error::{Error, ErrorKind, QueryError, Result};
pub use groups::read_groups;
pub use history::{JobHistory, JobPage};
pub use notice::{Notice, Observer, Progress};
pub use options::EngineOptions;
pub use selection::{JobSelection, parse_state};
pub use service::Service;
pub use site::{RunningPage, Site};
pub use time_spec::{TimeSpec, parse_zone};
