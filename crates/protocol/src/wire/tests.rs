//! Round trips, forward compatibility and malformed input, through the public API.

use model::{
    CommandUsage, CpuLayout, CpuSource, EndReason, Filter, GpuValues, Job, JobDetails, JobRef, LiveJob, LiveNode,
    MemoryForm, MemorySource, Metric, MetricValues, NodeHeader, NodeRecording, NodeSummary, NodeUsage, NodeValues,
    ProcessUsage, ResourceUsage, Sample, Sampling, SchedulerKind, SchedulerTraits, Snapshot, Span, State, Step,
    StepKind, StepUsage, Text, Viewer,
};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{
    Chunk, DecodeError, JobStatus, MAX_MESSAGE_BYTES, Receipt, Report, Request, ResponseItem, ResponseReader,
    ResponseWriter, decode_snapshot, encode_snapshot,
};

/// A type whose arbitrary values a test can generate.
trait Generate: std::fmt::Debug + Sized + 'static {
    fn create_strategy() -> BoxedStrategy<Self>;
}

macro_rules! generate_with {
    ($($type:ty => $strategy:expr,)+) => {$(
        impl Generate for $type {
            fn create_strategy() -> BoxedStrategy<Self> {
                $strategy.boxed()
            }
        }
    )+};
}

/// Generates each of the listed fields, which must be all of them.
macro_rules! generate_fields {
    ($($type:ident { $($field:ident)+ })+) => {$(
        impl Generate for $type {
            fn create_strategy() -> BoxedStrategy<Self> {
                nest_pairs!(strategy $($field)+)
                    .prop_map(|nest_pairs!(pattern $($field)+)| $type { $($field),+ })
                    .boxed()
            }
        }
    )+};
}

/// Proptest's tuples have at most 12 elements, so the fields become `(a, (b, (c, ())))`.
macro_rules! nest_pairs {
    (strategy) => { Just(()) };
    (strategy $first:ident $($rest:ident)*) => { (Generate::create_strategy(), nest_pairs!(strategy $($rest)*)) };
    (pattern) => { () };
    (pattern $first:ident $($rest:ident)*) => { ($first, nest_pairs!(pattern $($rest)*)) };
}

impl<T: Generate> Generate for Option<T> {
    fn create_strategy() -> BoxedStrategy<Self> {
        option::of(T::create_strategy()).boxed()
    }
}

impl<T: Generate> Generate for Vec<T> {
    fn create_strategy() -> BoxedStrategy<Self> {
        vec(T::create_strategy(), 0..3).boxed()
    }
}

impl<T: Generate> Generate for Box<T> {
    fn create_strategy() -> BoxedStrategy<Self> {
        T::create_strategy().prop_map(Box::new).boxed()
    }
}

impl<const SET: u8, const N: usize> Generate for MetricValues<SET, N> {
    fn create_strategy() -> BoxedStrategy<Self> {
        vec((select(Metric::ALL), u64::create_strategy()), 0..Metric::ALL.len()).prop_map(Self::from_iter).boxed()
    }
}

// Zero is frequent, since the encoding omits default values and must still distinguish zero from unknown.
generate_with! {
    bool => any::<bool>(),
    u8 => any::<u8>(),
    u32 => prop_oneof![Just(0), any::<u32>()],
    u64 => prop_oneof![Just(0), any::<u64>()],
    i32 => prop_oneof![Just(0), any::<i32>()],
    i64 => prop_oneof![Just(0), any::<i64>()],
    f32 => any::<f32>(),
    f64 => any::<f64>(),
    String => vec(any::<char>(), 0..8).prop_map(String::from_iter),
    Text => String::create_strategy().prop_map(Text::from),
    State => select(State::ALL),
    MemoryForm => select(MemoryForm::ALL),
    MemorySource => select(MemorySource::ALL),
    Sampling => select(Sampling::ALL),
    CpuSource => select(CpuSource::ALL),
    StepKind => select(&[StepKind::Script, StepKind::Extern, StepKind::Numbered]),
    EndReason => select(&[EndReason::JobEnded, EndReason::LowMemory]),
    SchedulerKind => SchedulerTraits::create_strategy().prop_map(|traits| SchedulerKind::new("other", traits).unwrap()),
    // Only `Job::packed_steps` has this type, and it is not transmitted.
    Box<[u8]> => Just(Box::default()),
    Box<[GpuValues]> => Vec::create_strategy().prop_map(Vec::into_boxed_slice),
    ResponseItem => prop_oneof![
        4 => Generate::create_strategy().prop_map(ResponseItem::Run),
        1 => Generate::create_strategy().prop_map(ResponseItem::NodeSamples),
        1 => Generate::create_strategy().prop_map(ResponseItem::Running),
        1 => Generate::create_strategy().prop_map(ResponseItem::Coverage),
        1 => Generate::create_strategy().prop_map(ResponseItem::Notice),
        1 => Generate::create_strategy().prop_map(ResponseItem::Problem),
    ],
}

generate_fields! {
    Job {
        scheduler id raw_id cluster name user group account partition qos state exit_code signal submit start end
        elapsed_seconds time_limit_seconds cpu_count allocated_cpu_seconds threads_per_core node_count task_count
        gpu_count memory_requested_bytes memory_form chunks node_list cpu_layout script_path usage steps details
        packed_steps
    }
    ResourceUsage {
        cpu_seconds memory_peak_bytes memory_upper_bound_bytes node_memory_upper_bound_bytes memory_source
        includes_page_cache sampling energy_joules gpu_utilization gpu_memory_peak_bytes active_node_count
        active_gpu_count totals
    }
    Step {
        id kind name state start end elapsed_seconds cpu_count task_count node_count node_list cpu_seconds
        max_task_cpu_seconds total_memory_bytes total_virtual_memory_bytes max_task_memory_bytes min_task_memory_bytes
        disk_read_bytes disk_written_bytes energy_joules gpu_percent gpu_memory_bytes
    }
    JobDetails { pending_reason expected_start full_id session_id exact_elapsed_seconds node_usages node_summaries }
    NodeSummary { usage cpu_count gpu_utilizations gpu_memory_peaks }
    NodeUsage { name cpu_seconds memory_peak_bytes }
    CpuLayout { encoded_counts source }
    SchedulerTraits { requeue_changes_submit_time polls_sessions }
    NodeRecording { header samples commands end_reason may_miss_spikes }
    NodeHeader { cluster raw_id node owner_uid memory_limit_bytes threads_per_core gpu_models counts_from_start }
    CommandUsage { name process_count cpu_ms memory_peak_bytes }
    Sample { time_ms values gpus }
    LiveJob { job nodes is_from_accounting }
    LiveNode { name cpu_count snapshot error cpu_history }
    Snapshot { sample cpus_used memory_limit_bytes steps processes }
    StepUsage { id cpus_used memory_bytes }
    ProcessUsage {
        pid parent_pid command step_id cpus_used memory_bytes thread_count disk_read_bytes disk_written_bytes
        gpu_memory_bytes
    }
    Span { start end }
    Filter { viewer ids users accounts partitions clusters names states excluded_states since until }
    Viewer { user accounts }
    JobRef { number array_index component server }
    Report { node chunks jobs }
    Chunk { raw_id node stream_id offset frames }
    JobStatus { raw_id owner_uid time_ms cpu_ms cpus_used memory_peak_bytes snapshot }
    Receipt { broken_stream_ids min_interval_ms }
}

/// Field 100 with the integer 1, and field 101 with the string "x".
const UNKNOWN_FIELDS: &[u8] = b"\xa0\x06\x01\xaa\x06\x01x";
const RUN_KIND: u8 = 1;

fn encode_response(items: &[ResponseItem]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = ResponseWriter::new(&mut bytes);
    for item in items.iter().chain([&ResponseItem::End]) {
        writer.write_item(item).unwrap();
    }
    bytes
}

fn decode_response(bytes: &[u8]) -> Result<Vec<ResponseItem>, DecodeError> {
    let mut reader = ResponseReader::new(bytes);
    let mut items = Vec::new();
    loop {
        match reader.read_item()? {
            ResponseItem::End => return Ok(items),
            item => items.push(item),
        }
    }
}

fn frame_item(kind: u8, message: &[u8]) -> Vec<u8> {
    [&[kind][..], &(message.len() as u32).to_le_bytes(), message].concat()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn response_round_trips(items in vec(ResponseItem::create_strategy(), 0..6)) {
        prop_assert_eq!(decode_response(&encode_response(&items))?, items);
    }

    #[test]
    fn truncated_response_is_an_error(item in ResponseItem::create_strategy(), length: prop::sample::Index) {
        let bytes = encode_response(&[item]);
        let error = decode_response(&bytes[..length.index(bytes.len())]).unwrap_err();
        prop_assert!(error.to_string().ends_with("unexpected end of input"), "{error}");
    }

    #[test]
    fn request_round_trips_with_sorted_ids_and_no_viewer(filter in Filter::create_strategy()) {
        let expected = Filter { viewer: None, ..filter.clone() }.with_ids(filter.ids.clone());
        for variant in [Request::JobsById, Request::History, Request::Running] {
            prop_assert_eq!(Request::decode(&variant(filter.clone()).encode())?, variant(expected.clone()));
        }
    }

    #[test]
    fn agent_messages_round_trip_with_unknown_fields(
        report in Report::create_strategy(),
        receipt in Receipt::create_strategy(),
        chunk in Chunk::create_strategy(),
        snapshot in Snapshot::create_strategy(),
        suffix in select(&[b"", UNKNOWN_FIELDS]),
    ) {
        let append_suffix = |bytes: Vec<u8>| [&bytes, suffix].concat();
        prop_assert_eq!(Report::decode(&append_suffix(report.encode()))?, report);
        prop_assert_eq!(Receipt::decode(&append_suffix(receipt.encode()))?, receipt);
        prop_assert_eq!(Chunk::decode(&append_suffix(chunk.encode()))?, chunk);
        prop_assert_eq!(decode_snapshot(&append_suffix(encode_snapshot(&snapshot)))?, snapshot);
    }

    #[test]
    fn corrupted_input_does_not_panic(item in ResponseItem::create_strategy(), offset: prop::sample::Index, byte: u8) {
        let mut bytes = encode_response(&[item]);
        *offset.get_mut(&mut bytes) = byte;
        let _ = decode_response(&bytes);
        let _ = Request::decode(&bytes);
        let _ = Report::decode(&bytes);
    }
}

#[test]
fn unknown_items_fields_and_codes_are_skipped_and_absent_fields_are_unknown() {
    let id_field = b"\x12\x0212";
    let unknown_state_field = b"\x58\x63";
    let run = frame_item(RUN_KIND, &[id_field, UNKNOWN_FIELDS, unknown_state_field].concat());
    let bytes = [frame_item(200, b"unknown item"), run, encode_response(&[])].concat();
    let expected = Job { id: "12".into(), ..Job::default() };
    assert_eq!(decode_response(&bytes).unwrap(), [ResponseItem::Run(expected.into())]);
}

#[test]
fn unknown_metric_tag_is_skipped() {
    // A snapshot whose sample has the value 5 for tag 127, and 9 for tag 1.
    let snapshot = decode_snapshot(b"\x0a\x06\x12\x04\x7f\x05\x01\x09").unwrap();
    assert_eq!(snapshot.sample.values, NodeValues::from_iter([(Metric::Memory, 9)]));
}

#[test]
fn request_skips_unknown_fields_but_rejects_unknown_codes() {
    let request = Request::History(Filter::default());
    let decode_with_suffix = |suffix: &[u8]| Request::decode(&[&request.encode(), suffix].concat());
    assert_eq!(decode_with_suffix(UNKNOWN_FIELDS).unwrap(), request);
    let format_error = |suffix| decode_with_suffix(suffix).unwrap_err().to_string();
    assert_eq!(format_error(b"\x40\x63"), "cannot decode request body (4 bytes): unknown state 99");
    assert_eq!(format_error(b"\x08\x63"), "cannot decode request body (4 bytes): unknown request kind 99");
}

#[test]
fn size_limits_are_enforced() {
    let error = Report::decode(&vec![0; MAX_MESSAGE_BYTES + 1]).unwrap_err();
    assert_eq!(error.to_string(), "cannot decode report (4194305 bytes): the limit is 4194304 bytes");
    let error = decode_response(b"\x01\xff\xff\xff\xff").unwrap_err();
    assert_eq!(error.to_string(), "cannot decode response item (4294967295 bytes): the limit is 1073741824 bytes");
}
