//! What all requests share, and the limits on how many run at once.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::Response;
use engine::Service;
use foldhash::HashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::authenticator::Authenticator;
use crate::error::HttpError;
use crate::streaming::{self, BodyWriter};

const MAX_CONCURRENT_QUERIES: usize = 8;
/// So that one user's slow downloads delay nobody else.
const MAX_CONCURRENT_QUERIES_PER_USER: usize = 3;
/// Of the request bodies that are being read or wait for the disk.
const MAX_BUFFERED_BYTES: usize = 32 << 20;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct AppState {
    pub service: Service,
    pub authenticator: Authenticator,
    pub groups_path: Option<PathBuf>,
    pub cookie_name: String,
    pub is_encrypted: bool,
    pub limits: Limits,
}

pub(crate) struct Limits {
    queries: Arc<Semaphore>,
    queries_by_user: Mutex<HashMap<String, Arc<Semaphore>>>,
    // Separate budgets, so that users cannot delay the agents.
    user_bytes: Arc<Semaphore>,
    root_bytes: Arc<Semaphore>,
}

async fn acquire_permits(semaphore: Arc<Semaphore>, count: usize) -> Result<OwnedSemaphorePermit, HttpError> {
    match tokio::time::timeout(QUEUE_TIMEOUT, semaphore.acquire_many_owned(count as u32)).await {
        Ok(Ok(permit)) => Ok(permit),
        _ => Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the server is busy; try again")),
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            queries: Semaphore::new(MAX_CONCURRENT_QUERIES).into(),
            queries_by_user: Mutex::default(),
            user_bytes: Semaphore::new(MAX_BUFFERED_BYTES).into(),
            root_bytes: Semaphore::new(MAX_BUFFERED_BYTES).into(),
        }
    }
}

impl Limits {
    /// Waits until a body of `byte_count` bytes may be buffered.
    pub async fn reserve_bytes(&self, is_root: bool, byte_count: usize) -> Result<OwnedSemaphorePermit, HttpError> {
        acquire_permits(if is_root { &self.root_bytes } else { &self.user_bytes }.clone(), byte_count).await
    }

    fn get_user_semaphore(&self, user: &str) -> Arc<Semaphore> {
        let mut semaphores = self.queries_by_user.lock().expect("no thread panics with the lock");
        semaphores.entry(user.into()).or_insert_with(|| Semaphore::new(MAX_CONCURRENT_QUERIES_PER_USER).into()).clone()
    }
}

impl AppState {
    /// Runs `query` for `user` on a blocking thread once that user is within the limits, and streams what it writes.
    pub async fn run_query(
        self: &Arc<Self>,
        user: String,
        query: impl FnOnce(&Self, &mut BodyWriter, String) -> Result<(), HttpError> + Send + 'static,
    ) -> Result<Response, HttpError> {
        let user_permit = acquire_permits(self.limits.get_user_semaphore(&user), 1).await?;
        let permit = acquire_permits(self.limits.queries.clone(), 1).await?;
        let state = self.clone();
        streaming::stream_response(move |writer| {
            let _permits = (user_permit, permit);
            query(&state, writer, user)
        })
        .await
    }
}
