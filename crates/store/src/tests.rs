//! Tests of whole stores: the format 1 fixtures, their upgrade, and stores with files of both formats.

use std::path::{Path, PathBuf};
use std::time::Duration;

use model::{
    Filter, Frame, Job, JobTotals, Metric, NodeHeader, NodeUsage, Sample, SchedulerKind, SchedulerTraits, Span, State,
    Step,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Error, FrameLoss, StepSelection, Store, StoredRecording};

const FIXTURES: [&str; 2] = ["store-format-1", "store-format-1-site"];
const SLURM: SchedulerKind =
    SchedulerKind::new("slurm", SchedulerTraits { requeue_changes_submit_time: true, polls_sessions: false }).unwrap();

fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data").join(name)
}

fn copy_directory(source: &Path, target: &Path) {
    std::fs::create_dir_all(target).unwrap();
    for entry in source.read_dir().unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_directory(&entry.path(), &target.join(entry.file_name()));
        } else {
            std::fs::copy(entry.path(), target.join(entry.file_name())).unwrap();
        }
    }
}

fn create_empty_store() -> (TempDir, Store) {
    let root = tempfile::tempdir().unwrap();
    let store = Store::open(root.path(), &[SLURM]).unwrap();
    (root, store)
}

fn copy_fixture(name: &str) -> (TempDir, Store) {
    let (root, store) = create_empty_store();
    copy_directory(&get_fixture_path(name), root.path());
    (root, store)
}

fn read_format(store: &Store) -> String {
    std::fs::read_to_string(store.root().join("FORMAT")).unwrap()
}

fn read_jobs(store: &Store, filter: &Filter, steps: StepSelection) -> Vec<Job> {
    let mut jobs = Vec::new();
    let append_batch = |batch| {
        jobs.extend(batch);
        Ok::<_, Error>(())
    };
    store.scan_jobs(filter, steps, append_batch).unwrap();
    jobs
}

fn read_all_jobs(store: &Store) -> Vec<Job> {
    read_jobs(store, &Filter::default(), StepSelection::Include)
}

fn read_recording(store: &Store, raw_id: &str) -> Option<StoredRecording> {
    store.open_recordings().unwrap().read_recording(raw_id).unwrap()
}

fn make_job(id: &str, submit: i64) -> Job {
    let mut job = Job {
        scheduler: Some(SLURM),
        id: id.into(),
        user: "alice".into(),
        state: Some(State::Completed),
        submit: Some(submit),
        start: Some(submit + 1),
        end: Some(submit + 9),
        cpu_count: Some(2),
        ..Job::default()
    };
    job.usage.memory_peak_bytes = Some(5000);
    job.usage.totals = JobTotals::METRICS.into_iter().zip(1001..).collect();
    job.steps = vec![Step { id: "batch".into(), start: job.start, total_memory_bytes: Some(5000), ..Step::default() }];
    job.details_mut().node_usages =
        vec![NodeUsage { name: "n1".into(), cpu_seconds: Some(1.5), memory_peak_bytes: None }];
    job
}

#[test]
fn format_1_fixtures_have_their_expected_jobs_and_recordings() {
    for name in FIXTURES {
        let (_root, store) = copy_fixture(name);
        let expected_json = std::fs::read(get_fixture_path(&format!("{name}.json"))).unwrap();
        let expected_jobs: Vec<Value> = serde_json::from_slice(&expected_json).unwrap();
        let jobs = read_all_jobs(&store);
        assert_eq!(jobs.len(), expected_jobs.len());
        for expected in expected_jobs {
            let job = jobs.iter().find(|job| expected["id"] == job.id.as_str()).unwrap();
            assert_eq!(job.scheduler, Some(SLURM));
            let fields = json!({"user": job.user, "cpus": job.cpu_count, "elapsed_seconds": job.elapsed_seconds});
            assert!(fields.as_object().unwrap().iter().all(|(key, value)| expected[key] == *value), "{fields}");
            if expected["memory_peak_source"] != "measured" {
                assert_eq!(expected["memory_peak_bytes"], json!(job.usage.memory_peak_bytes));
                assert_eq!(expected["disk_read_bytes"], json!(job.usage.totals.get(Metric::DiskRead)));
                continue;
            }
            let StoredRecording { recording, losses } = read_recording(&store, &job.raw_id).unwrap();
            assert_eq!(losses, []);
            assert!(recording.metadata.iter().all(|metadata| metadata.raw_id == job.raw_id));
            // The reported peak of such a job is its limit, which no sample need have reached.
            if job.state == Some(State::OutOfMemory) {
                continue;
            }
            for expected_node in expected["nodes"].as_array().unwrap() {
                let node = recording.nodes.iter().find(|node| expected_node["name"] == node.header.node.as_str());
                let peak_bytes = node.unwrap().samples.iter().map(Sample::memory_peak_bytes).max();
                assert_eq!(expected_node["memory_peak_bytes"], json!(peak_bytes), "{name}: job {}", job.id);
            }
        }
        assert!(!store.read_coverage().unwrap().is_empty());
        store.check_writable().unwrap();
        assert_eq!(read_format(&store), "1\n");
    }
}

#[test]
fn compaction_and_downsampling_keep_format_1_recordings() {
    let (_root, store) = copy_fixture(FIXTURES[0]);
    let mut expected = read_recording(&store, "2").unwrap();
    assert!(expected.recording.metadata.iter().any(|metadata| metadata.scheduler == Some(SLURM)));
    let frames = [Frame::Node(NodeHeader::default()), Frame::Sample(Sample::default())];
    store.create_recording("2", "zz").unwrap().append(&frames).unwrap();
    expected.recording.extend(frames);
    assert_eq!(read_format(&store), "2\n");
    store.compact_recordings(&|_| true).unwrap();
    assert_eq!(store.open_recordings().unwrap().list_unpacked_raw_ids().unwrap(), [""; 0]);
    assert_eq!(read_recording(&store, "2").as_ref(), Some(&expected));
    std::thread::sleep(Duration::from_millis(20));
    store.downsample_recordings(Duration::ZERO, &|_| {}).unwrap();
    assert_eq!(read_recording(&store, "2"), Some(expected));
}

#[test]
fn parts_of_both_formats_are_queried_merged_and_repaired_together() {
    let (_root, store) = copy_fixture(FIXTURES[0]);
    let mut expected = read_all_jobs(&store);
    expected.insert(0, make_job("100", 1_700_000_000));
    store.write_jobs(vec![expected[0].clone()]).unwrap();
    assert_eq!(read_format(&store), "2\n");
    assert_eq!(read_all_jobs(&store), expected);

    let filter = Filter { users: vec!["alice".into()], ..Filter::default() };
    let expected_count = expected.iter().filter(|job| filter.matches(job)).count();
    assert_eq!(store.find_latest_jobs(&filter, i64::MAX, || |_: &Job| true).unwrap().len(), expected_count);
    let counts = store.fold_jobs(&filter, Some(&["step_layout"]), || 0, |count, _| *count += 1).unwrap();
    assert_eq!(counts.iter().sum::<usize>(), expected_count);
    let span = Span { start: 0, end: i64::MAX };
    let counts = store.fold_allocations(span, "user", || 0, |count, batch| batch.for_each(|_, _| *count += 1)).unwrap();
    assert_eq!(counts.iter().sum::<usize>(), expected.len());

    expected[1].steps = expected[0].steps.clone();
    store.write_jobs(vec![expected[1].clone()]).unwrap();
    assert!(store.repair().unwrap().is_empty());
    assert_eq!(read_all_jobs(&store), expected);
}

#[test]
fn steps_and_node_usages_are_read_only_on_request() {
    let (_root, store) = create_empty_store();
    let job = make_job("1", 1000);
    store.write_jobs(vec![job.clone()]).unwrap();
    let expected = Job { steps: Vec::new(), details: None, ..job };
    assert_eq!(read_jobs(&store, &Filter::default(), StepSelection::Omit), [expected]);
}

#[test]
fn steps_survive_a_merge_that_changes_the_fields_that_predict_them() {
    let (_root, store) = create_empty_store();
    let mut expected = make_job("1", 1000);
    store.write_jobs(vec![expected.clone()]).unwrap();
    expected.usage.memory_peak_bytes = Some(9000);
    store.write_jobs(vec![Job { steps: Vec::new(), details: None, ..expected.clone() }]).unwrap();
    assert_eq!(read_all_jobs(&store), [expected.clone()]);
    let mut writer = store.create_writer();
    writer.add(vec![expected]).unwrap();
    assert!(!writer.commit().unwrap().has_changed);
}

#[test]
fn lost_frames_are_reported_with_their_file() {
    let (_root, store) = create_empty_store();
    let frames = [Frame::Node(NodeHeader::default()), Frame::Commands(Vec::new()), Frame::Sample(Sample::default())];
    store.create_recording("7", "n1").unwrap().append(&frames).unwrap();
    let path = store.root().join("recordings/0").read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&path).unwrap();
    let second_frame_offset = crate::framing::HEADER_BYTES + crate::framing::read_body_length(&bytes).unwrap();
    bytes[second_frame_offset] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    let StoredRecording { recording, losses } = read_recording(&store, "7").unwrap();
    assert_eq!(losses, [FrameLoss { path, frame_count: 1 }]);
    assert!(recording.nodes[0].may_miss_spikes && recording.nodes[0].samples.len() == 1);

    store.compact_recordings(&|_| true).unwrap();
    std::thread::sleep(Duration::from_millis(20));
    store.downsample_recordings(Duration::ZERO, &|_| {}).unwrap();
    assert_eq!(read_recording(&store, "7").unwrap().losses.len(), 1);
}

#[test]
fn later_format_is_refused_also_by_an_open_handle() {
    let (root, store) = create_empty_store();
    std::fs::write(root.path().join("FORMAT"), "3\n").unwrap();
    assert!(matches!(Store::open(root.path(), &[]), Err(Error::UnsupportedFormat { .. })));
    assert!(matches!(store.write_jobs(vec![make_job("1", 1000)]), Err(Error::UnsupportedFormat { .. })));
    assert_eq!(read_format(&store), "3\n");
}
