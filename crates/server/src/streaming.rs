//! A response that a blocking thread writes while it is being sent.

use std::io::{self, Write};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::error::HttpError;

const CHUNK_BYTES: usize = 64 << 10;
const MAX_QUEUED_CHUNKS: usize = 4;
/// A client that stops reading must not hold a thread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

enum Event {
    Head(StatusCode, HeaderMap),
    Chunk(Bytes),
    End(Result<(), HttpError>),
}

/// Nothing is sent before the first flush or 64 KiB, so until then the status and the headers can change.
pub(crate) struct BodyWriter {
    pub status: StatusCode,
    pub headers: HeaderMap,
    events: mpsc::Sender<Event>,
    runtime: Handle,
    buffer: Vec<u8>,
    is_head_sent: bool,
}

impl BodyWriter {
    fn send_event(&self, event: Event) -> io::Result<()> {
        self.runtime
            .block_on(self.events.send_timeout(event, WRITE_TIMEOUT))
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= CHUNK_BYTES {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.is_head_sent {
            self.is_head_sent = true;
            let headers = std::mem::take(&mut self.headers);
            self.send_event(Event::Head(self.status, headers))?;
        }
        let chunk = std::mem::take(&mut self.buffer);
        self.send_event(Event::Chunk(chunk.into()))
    }
}

/// Runs `write` on a blocking thread. An error after the head was sent aborts the connection, so that no client takes
/// a part for the whole.
pub(crate) async fn stream_response(
    write: impl FnOnce(&mut BodyWriter) -> Result<(), HttpError> + Send + 'static,
) -> Result<Response, HttpError> {
    let (events, mut receiver) = mpsc::channel(MAX_QUEUED_CHUNKS);
    let mut writer = BodyWriter {
        status: StatusCode::OK,
        headers: HeaderMap::new(),
        events,
        runtime: Handle::current(),
        buffer: Vec::new(),
        is_head_sent: false,
    };
    tokio::task::spawn_blocking(move || {
        let result = write(&mut writer).and_then(|()| Ok(writer.flush()?));
        // It fails only if the client has gone.
        let _ = writer.send_event(Event::End(result));
    });
    let (status, headers) = match receiver.recv().await {
        Some(Event::Head(status, headers)) => (status, headers),
        Some(Event::End(Err(error))) => return Err(error),
        _ => return Err(HttpError::internal("the query's thread ended without a response")),
    };
    let body = futures_util::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|event| match event {
            Some(Event::Chunk(bytes)) => Some(Ok(bytes)),
            Some(Event::End(Ok(()))) => None,
            _ => Some(Err(io::Error::other("the query failed during its response"))),
        })
    });
    Ok((status, headers, Body::from_stream(body)).into_response())
}
