//! The site protocol against a real server, for the requests that no command of this release sends.

use std::os::unix::fs::PermissionsExt;

use client::SiteClient;
use config::Config;
use engine::{EngineOptions, Service};
use jobmeter_server::{Server, ServerOptions};
use model::{EndReason, Filter, Frame, Job, JobRef, MIB, Metric, NodeHeader, Sample, State};
use protocol::{Chunk, Report, Request, RequestDigest, ResponseItem, Signer};
use store::{FrameEncoder, Store};
use tempfile::TempDir;

const START: i64 = 1_741_478_400;
const RUN_SECONDS: i64 = 60;
const PEAK_BYTES: u64 = 300 * MIB;

struct TestSite {
    config: Config,
    url: String,
    client: SiteClient,
    _directory: TempDir,
}

/// A site without a scheduler, whose store has job 1 of root and job 2 of ann.
fn start_site() -> TestSite {
    let directory = tempfile::tempdir().unwrap();
    let key_path = directory.path().join("key");
    std::fs::write(&key_path, "a-site-key-of-at-least-32-characters").unwrap();
    std::fs::set_permissions(&key_path, PermissionsExt::from_mode(0o600)).unwrap();
    let config = Config { key_file: Some(key_path), directory: directory.path().into(), ..Config::default() };
    let store_directory = directory.path().join("store");
    let jobs = [("1", "root"), ("2", "ann")].map(|(id, user)| Job {
        id: id.into(),
        user: user.into(),
        state: Some(State::Completed),
        submit: Some(START),
        start: Some(START),
        end: Some(START + RUN_SECONDS),
        node_list: "n1".into(),
        ..Job::default()
    });
    Store::open(&store_directory, scheduler::KINDS).unwrap().write_jobs(jobs.into()).unwrap();
    let options = EngineOptions {
        input_paths: Vec::new(),
        sacct_format: None,
        delimiter: None,
        date_order: None,
        store_directory: Some(store_directory),
        is_offline: true,
        server_url: None,
        prometheus_url: None,
        scheduler: None,
        clusters: Vec::new(),
        zone: jiff::tz::TimeZone::UTC,
    };
    let service = Service::start_site(options, &config.serve).unwrap();
    let address = Some("127.0.0.1:0".parse().unwrap());
    let server = Server::bind(&config, service, ServerOptions { address, groups_path: None }).unwrap();
    let url = server.url().trim_end_matches('/').to_owned();
    std::thread::spawn(move || server.run());
    TestSite { client: SiteClient::new(&config, &url).unwrap(), config, url, _directory: directory }
}

/// A whole recording of the job `raw_id`, which an agent attributes to root.
fn make_chunk(raw_id: &str) -> Chunk {
    let header = NodeHeader { raw_id: raw_id.into(), node: "n1".into(), owner_uid: Some(0), ..NodeHeader::default() };
    let samples = [START, START + RUN_SECONDS].map(|second| {
        let values = [(Metric::MemoryPeak, PEAK_BYTES)].into_iter().collect();
        Frame::Sample(Sample { time_ms: second * 1000, values, ..Sample::default() })
    });
    let mut encoder = FrameEncoder::default();
    let mut frames = Vec::new();
    for frame in [Frame::Node(header)].into_iter().chain(samples).chain([Frame::End(EndReason::JobEnded)]) {
        encoder.encode(&frame, &mut frames);
    }
    Chunk { raw_id: raw_id.into(), node: "n1".into(), stream_id: 7, offset: 0, frames }
}

fn make_report(chunks: Vec<Chunk>) -> Report {
    Report { node: "n1".into(), chunks, jobs: Vec::new() }
}

fn query_items(site: &TestSite, request: Request) -> Vec<ResponseItem> {
    let mut items = Vec::new();
    site.client.send_request(&request, |item| items.push(item)).unwrap();
    items
}

#[test]
fn recording_is_sent_only_for_its_owners_job() {
    let site = start_site();
    site.client.send_report(&make_report(vec![make_chunk("1"), make_chunk("2")])).unwrap();
    let query_job =
        |number| query_items(&site, Request::JobsById(Filter::default().with_ids(vec![JobRef::from_number(number)])));
    let [ResponseItem::NodeSamples(_), ResponseItem::Run(own)] = &query_job(1)[..] else {
        panic!("expected samples and a run")
    };
    let [ResponseItem::Run(other)] = &query_job(2)[..] else { panic!("expected only a run") };
    assert_eq!([own.usage.memory_peak_bytes, other.usage.memory_peak_bytes], [Some(PEAK_BYTES), None]);
}

#[test]
fn receipt_names_a_stream_whose_start_is_missing() {
    let report = make_report(vec![Chunk { offset: 100, ..make_chunk("1") }]);
    assert_eq!(start_site().client.send_report(&report).unwrap().broken_stream_ids, [7]);
}

#[test]
fn chunk_with_a_path_as_its_name_is_rejected() {
    let error = start_site().client.send_report(&make_report(vec![make_chunk("../1")])).unwrap_err();
    assert!(matches!(error, client::ClientError::InvalidRequest { .. }), "{error}");
}

#[test]
fn times_outside_the_calendar_are_clamped() {
    let site = start_site();
    for (since, until, expected_count) in [(i64::MIN, i64::MAX, 2), (i64::MAX, i64::MIN, 0)] {
        let items = query_items(
            &site,
            Request::History(Filter { since: Some(since), until: Some(until), ..Filter::default() }),
        );
        assert_eq!(items.iter().filter(|item| matches!(item, ResponseItem::Run(_))).count(), expected_count);
    }
}

/// Release 0.1.0 drops a report on status 400 or 413, and keeps it in its spool on any other.
#[test]
fn request_of_protocol_1_gets_status_409_and_the_upgrade_step() {
    let site = start_site();
    let http = protocol::build_http_client(None, std::time::Duration::from_mins(1)).unwrap();
    let body = vec![0; 500_000];
    for path in protocol::PROTOCOL_1_PATHS {
        let credential =
            Signer::new(&site.config).unwrap().sign_request(&RequestDigest::new("POST", path, &body)).unwrap();
        let request = http.post(format!("{}{path}", site.url)).header("authorization", credential);
        let mut response = request.header("jobmeter-version", "0.1.0").send(&body).unwrap();
        assert_eq!(response.status(), 409);
        assert!(response.body_mut().read_to_string().unwrap().contains("upgrade jobmeter"));
    }
}
