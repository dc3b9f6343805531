//! The thread that sends the spool to the server, oldest file first, and removes only what is acknowledged.

use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::Thread;
use std::time::{Duration, Instant};

use client::{ClientError, SiteClient};
use config::Config;
use model::{MIB, Text};
use protocol::{Receipt, Report};

use crate::error::AgentError;
use crate::outbox::Outbox;
use crate::spool::Spool;

const MIN_REPORT_INTERVAL: Duration = Duration::from_secs(1);
const DEFAULT_REPORT_INTERVAL: Duration = Duration::from_secs(10);
/// A report's cost grows with its jobs, so a full node reports less often.
const REPORT_INTERVAL_PER_JOB: Duration = Duration::from_millis(450);
const MAX_REPORT_INTERVAL: Duration = Duration::from_secs(30);

fn lock_outbox(outbox: &Mutex<Outbox>) -> MutexGuard<'_, Outbox> {
    outbox.lock().expect("the lock is not poisoned")
}

/// The measuring thread's access to the sender.
pub(crate) struct SenderHandle {
    outbox: Arc<Mutex<Outbox>>,
    thread: Thread,
}

impl SenderHandle {
    /// Opens the spool, and starts the thread that reports to `server_url` as `node`.
    pub fn spawn(config: &Config, server_url: &str, node: Text) -> Result<Self, AgentError> {
        let client = SiteClient::new(config, server_url)?;
        let spool = Spool::open(&config.agent.spool, u64::from(config.agent.spool_mib) * MIB)?;
        let outbox = Arc::new(Mutex::new(Outbox::new(spool)));
        let sender = Sender { client, node, outbox: outbox.clone() };
        let thread = std::thread::spawn(move || sender.run_loop()).thread().clone();
        Ok(Self { outbox, thread })
    }

    /// Applies `update`, and then wakes the sender.
    pub fn update_outbox(&self, update: impl FnOnce(&mut Outbox)) {
        update(&mut lock_outbox(&self.outbox));
        self.thread.unpark();
    }
}

/// Returns `None` if there is nothing to report.
fn compute_report_interval(outbox: &Outbox) -> Option<Duration> {
    if outbox.is_urgent {
        Some(Duration::ZERO)
    } else if !outbox.spool.is_empty() {
        let interval = REPORT_INTERVAL_PER_JOB * outbox.statuses.len() as u32;
        Some(interval.clamp(DEFAULT_REPORT_INTERVAL, MAX_REPORT_INTERVAL))
    } else {
        (!outbox.statuses.is_empty()).then_some(MAX_REPORT_INTERVAL)
    }
}

/// Linear backoff, with jitter so that the nodes do not all retry at once.
fn compute_retry_delay(failure_count: u32) -> Duration {
    let [random_byte] = protocol::generate_random_bytes();
    let jitter = f64::midpoint(1.0, f64::from(random_byte) / f64::from(u8::MAX));
    (MIN_REPORT_INTERVAL * failure_count).min(MAX_REPORT_INTERVAL).mul_f64(jitter)
}

struct Sender {
    client: SiteClient,
    node: Text,
    outbox: Arc<Mutex<Outbox>>,
}

impl Sender {
    fn run_loop(&self) {
        let mut failure_count = 0;
        let mut last_warning = None;
        loop {
            let started_at = Instant::now();
            match self.drain_spool() {
                Ok(min_interval) => {
                    if last_warning.take().is_some() {
                        tracing::info!("the server has acknowledged all that was spooled");
                    }
                    failure_count = 0;
                    let min_interval = min_interval.clamp(MIN_REPORT_INTERVAL, MAX_REPORT_INTERVAL);
                    std::thread::sleep(min_interval.saturating_sub(started_at.elapsed()));
                    self.wait_until_due(started_at);
                }
                Err(error) => {
                    let warning = format!("spooling until the server accepts reports: {error}");
                    if last_warning.as_ref() != Some(&warning) {
                        tracing::warn!("{warning}");
                    }
                    last_warning = Some(warning);
                    failure_count += 1;
                    std::thread::sleep(compute_retry_delay(failure_count));
                }
            }
        }
    }

    fn wait_until_due(&self, last_report_at: Instant) {
        loop {
            let interval = compute_report_interval(&lock_outbox(&self.outbox));
            match interval.map(|interval| interval.saturating_sub(last_report_at.elapsed())) {
                Some(Duration::ZERO) => return,
                Some(remaining) => std::thread::park_timeout(remaining),
                None => std::thread::park(),
            }
        }
    }

    /// Sends one report for each spool file, and at least one. Returns the minimum interval that the server requests.
    fn drain_spool(&self) -> Result<Duration, ClientError> {
        loop {
            let mut outbox = lock_outbox(&self.outbox);
            let (file_id, chunks) = outbox.spool.read_oldest().map(|file| (file.id, file.chunks)).unzip();
            let has_more_files = outbox.spool.file_count() > 1;
            let report =
                Report { node: self.node.clone(), chunks: chunks.unwrap_or_default(), jobs: outbox.statuses.clone() };
            outbox.is_urgent = false;
            drop(outbox);

            let receipt = match self.client.send_report(&report) {
                // Retrying it would block every later report.
                Err(error @ ClientError::InvalidRequest { .. }) => {
                    tracing::warn!("dropped a report of {} chunks: {error}", report.chunks.len());
                    Receipt::default()
                }
                result => result?,
            };
            let mut outbox = lock_outbox(&self.outbox);
            if let Some(file_id) = file_id {
                outbox.spool.remove_file(file_id);
            }
            outbox.broken_stream_ids.extend(receipt.broken_stream_ids);
            if !has_more_files {
                return Ok(Duration::from_millis(receipt.min_interval_ms.into()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::path::Path;
    use std::sync::mpsc::{Receiver, channel};

    use axum::Router;
    use axum::body::Bytes;
    use axum::http::StatusCode;
    use model::{EndReason, Recording};
    use protocol::{Chunk, Listener};
    use store::FrameDecoder;

    use super::*;

    /// Written by the agent of commit ea7c364, for a job 12 that ran `sleep 5` on the node n1.
    const FORMAT_1_FILES: [&[u8]; 2] = [
        include_bytes!("../tests/data/spool-format-1/0.spool"),
        include_bytes!("../tests/data/spool-format-1/1.spool"),
    ];

    /// Creates a sender with [`FORMAT_1_FILES`] in its spool, and a mock server that always responds with `status`.
    fn create_sender(directory: &Path, status: StatusCode) -> (Sender, Receiver<Report>) {
        for (number, bytes) in FORMAT_1_FILES.into_iter().enumerate() {
            std::fs::write(directory.join(format!("{number}.spool")), bytes).unwrap();
        }
        let key_file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&key_file, protocol::generate_token()).unwrap();
        let config = Config { key_file: Some(key_file.path().into()), ..Config::default() };
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), None, &config).unwrap();
        let client = SiteClient::new(&config, &format!("http://{}", listener.address())).unwrap();
        let (report_sender, reports) = channel();
        let handle_report = async move |body: Bytes| {
            report_sender.send(Report::decode(&body).unwrap()).unwrap();
            (status, Receipt::default().encode())
        };
        std::thread::spawn(move || listener.serve(Router::new().fallback(handle_report)));
        let outbox = Mutex::new(Outbox::new(Spool::open(directory, MIB).unwrap())).into();
        (Sender { client, node: "n1".into(), outbox }, reports)
    }

    #[test]
    fn format_1_spool_is_sent_whole_before_later_chunks() {
        let directory = tempfile::tempdir().unwrap();
        let (sender, reports) = create_sender(directory.path(), StatusCode::OK);
        let later_chunk = Chunk { raw_id: "13".into(), ..Chunk::default() };
        assert!(lock_outbox(&sender.outbox).spool.try_append(&later_chunk));
        sender.drain_spool().unwrap();
        assert_eq!(directory.path().read_dir().unwrap().count(), 0);

        let chunks: Vec<_> = reports.try_iter().flat_map(|report| report.chunks).collect();
        let [first, second, third] = &chunks[..] else { panic!("{chunks:?}") };
        assert_eq!((first.raw_id.as_str(), first.node.as_str(), first.offset), ("12", "n1", 0));
        assert_eq!((second.stream_id, second.offset), (first.stream_id, first.frames.len() as u64));
        assert_eq!(*third, later_chunk);
        let mut recording = Recording::default();
        recording.extend(FrameDecoder::new(&[first.frames.as_slice(), &second.frames].concat(), &[]));
        let node = &recording.nodes[0];
        assert_eq!(node.samples.iter().map(|sample| sample.memory_peak_bytes()).collect::<Vec<_>>(), [114_688; 2]);
        assert_eq!((node.commands[0].name.as_str(), node.end_reason), ("sleep", Some(EndReason::JobEnded)));
    }

    #[test]
    fn spool_is_kept_unless_the_server_rejects_the_report_itself() {
        for (status, expected_file_count) in
            [(StatusCode::CONFLICT, 2), (StatusCode::NOT_FOUND, 2), (StatusCode::BAD_REQUEST, 0)]
        {
            let directory = tempfile::tempdir().unwrap();
            let (sender, _reports) = create_sender(directory.path(), status);
            assert_eq!(sender.drain_spool().is_ok(), expected_file_count == 0, "{status}");
            assert_eq!(directory.path().read_dir().unwrap().count(), expected_file_count, "{status}");
        }
    }
}
