//! Writes the agents' chunks. One thread appends them, and acknowledges all that one flush has made durable.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use store::{AppendOutcome, Chunk, Store};

const FLUSH_INTERVAL: Duration = Duration::from_millis(250);

/// The ids of the streams whose start the store lacks. One flush error goes to many agents, so it is shared.
pub(crate) type WriteResult = Result<Vec<u64>, Arc<store::Error>>;

struct WriteRequest {
    chunks: Vec<Chunk>,
    acknowledge: Box<dyn FnOnce(WriteResult) + Send>,
}

pub(crate) struct SampleIngester {
    requests: Sender<WriteRequest>,
    write_lock: Arc<Mutex<()>>,
}

fn append_chunks(store: &Store, chunks: &[Chunk]) -> WriteResult {
    let mut broken_streams = Vec::new();
    for chunk in chunks {
        if store.append_chunk(chunk)? == AppendOutcome::MissingPrefix {
            broken_streams.push(chunk.stream_id);
        }
    }
    Ok(broken_streams)
}

fn write_requests(store: &Store, requests: &Receiver<WriteRequest>, write_lock: &Mutex<()>) {
    let mut was_failing = false;
    while let Ok(first) = requests.recv() {
        let started_at = Instant::now();
        let batch: Vec<_> = [first].into_iter().chain(requests.try_iter()).collect();
        let guard = write_lock.lock().expect("no thread panics with the lock");
        let results: Vec<_> = batch.iter().map(|request| append_chunks(store, &request.chunks)).collect();
        drop(guard);
        let flushed = store.flush_to_disk().map_err(Arc::new);
        let error = flushed.as_ref().err().or_else(|| results.iter().find_map(|result| result.as_ref().err()));
        if let Some(error) = error
            && !was_failing
        {
            tracing::warn!("the agents keep their reports for now, since {error}");
        }
        was_failing = error.is_some();
        for (request, result) in batch.into_iter().zip(results) {
            (request.acknowledge)(flushed.clone().and(result));
        }
        std::thread::sleep(FLUSH_INTERVAL.saturating_sub(started_at.elapsed()));
    }
}

impl SampleIngester {
    pub fn start(store: Store) -> Self {
        let (requests, receiver) = channel();
        let ingester = Self { requests, write_lock: Arc::default() };
        let write_lock = ingester.write_lock.clone();
        std::thread::spawn(move || write_requests(&store, &receiver, &write_lock));
        ingester
    }

    /// Calls `acknowledge` from the writer's thread, once `chunks` are on disk or have failed.
    pub fn submit(&self, chunks: Vec<Chunk>, acknowledge: impl FnOnce(WriteResult) + Send + 'static) {
        // If the writer has panicked, `acknowledge` is dropped, and its caller reports that.
        let _ = self.requests.send(WriteRequest { chunks, acknowledge: Box::new(acknowledge) });
    }

    /// No chunk is written while the guard is held.
    pub fn pause(&self) -> MutexGuard<'_, ()> {
        self.write_lock.lock().expect("no thread panics with the lock")
    }
}
