//! Tests of the encoder and the decoder together.

use model::{
    CommandUsage, EndReason, Frame, GIB, GpuValues, JobMetadata, MIB, MemoryForm, Metric, NodeHeader, NodeValues,
    Sample, SchedulerKind, SchedulerTraits,
};
use proptest::prelude::*;
use prost::Message;

use super::decoder::FrameDecoder;
use super::encoder::FrameEncoder;
use super::messages::{Content, FrameBody, KeySample, TaggedValues};
use crate::framing;

fn get_scheduler_kinds() -> [SchedulerKind; 1] {
    [SchedulerKind::new("slurm", SchedulerTraits::default()).unwrap()]
}

/// Returns the bytes of each frame.
fn encode_frames(frames: &[Frame]) -> Vec<Vec<u8>> {
    let mut encoder = FrameEncoder::default();
    let mut encoded = vec![Vec::new(); frames.len()];
    for (frame, bytes) in frames.iter().zip(&mut encoded) {
        encoder.encode(frame, bytes);
    }
    encoded
}

/// Returns the frames and the lost frame count.
fn decode_frames(bytes: &[u8]) -> (Vec<Frame>, u64) {
    let scheduler_kinds = get_scheduler_kinds();
    let mut decoder = FrameDecoder::new(bytes, &scheduler_kinds);
    (decoder.by_ref().collect(), decoder.lost_frame_count())
}

fn frame_bodies(bodies: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for body in bodies {
        framing::append_frame(&mut bytes, body);
    }
    bytes
}

/// One sample a minute of a busy job, with every node metric.
fn make_samples(count: u64) -> Vec<Frame> {
    let make_sample = |minute: u64| {
        let mut values: NodeValues = NodeValues::METRICS.into_iter().map(|metric| (metric, 64)).collect();
        values.set(Metric::CpuTime, minute * 3_500_000);
        for metric in [Metric::Memory, Metric::MemoryPeak] {
            values.set(metric, 50 * GIB + minute * 7919 % 9000 * MIB);
        }
        for metric in [Metric::DiskRead, Metric::DiskWritten] {
            values.set(metric, minute * 50 * MIB);
        }
        Frame::Sample(Sample { time_ms: 1_800_000_000_000 + minute as i64 * 60_000, values, gpus: Box::default() })
    };
    (0..count).map(make_sample).collect()
}

#[test]
fn every_kind_of_frame_round_trips() {
    let metadata = JobMetadata {
        captured_at: 3,
        scheduler: Some(get_scheduler_kinds()[0]),
        id: "7_1".into(),
        submit: Some(0),
        gpu_count: Some(0),
        memory_form: Some(MemoryForm::PerNode),
        node_cpu_counts: "4(x2)".into(),
        ..JobMetadata::default()
    };
    let header = NodeHeader { owner_uid: Some(0), gpu_models: vec!["H100".into()], ..NodeHeader::default() };
    let frames = [
        Frame::Job(metadata.into()),
        Frame::Node(header),
        Frame::Node(NodeHeader::default()),
        Frame::Sample(Sample::default()),
        Frame::GpuModels(vec!["A100".into(), "".into()]),
        Frame::Commands(Vec::new()),
        Frame::Commands(vec![CommandUsage { name: "vasp".into(), process_count: 2, cpu_ms: 3, memory_peak_bytes: 4 }]),
        Frame::End(EndReason::JobEnded),
        Frame::End(EndReason::LowMemory),
    ];
    assert_eq!(decode_frames(&encode_frames(&frames).concat()), (frames.to_vec(), 0));
}

#[test]
fn sample_of_busy_job_takes_at_most_48_bytes() {
    assert!(encode_frames(&make_samples(1000)).concat().len() <= 48 * 1000);
}

#[test]
fn unknown_fields_frame_kinds_and_metrics_are_skipped() {
    const UNKNOWN_FIELD: [u8; 2] = [15 << 3, 1];
    let node = TaggedValues { tags: vec![9999, Metric::Memory.definition().tag], values: vec![5, 100] };
    let content = Content::KeySample(KeySample { time_ms: 10, node, gpus: Vec::new() });
    let key_sample = FrameBody { sample_deltas: Vec::new(), content: Some(content) }.encode_to_vec();
    let delta_sample = FrameBody { sample_deltas: vec![1, 10, 7, -30], content: None }.encode_to_vec();
    let bytes = frame_bodies(&[[key_sample, UNKNOWN_FIELD.into()].concat(), UNKNOWN_FIELD.into(), delta_sample]);
    let expected = [(10, 100), (20, 70)].map(|(time_ms, bytes)| {
        Frame::Sample(Sample { time_ms, values: [(Metric::Memory, bytes)].into_iter().collect(), ..Sample::default() })
    });
    assert_eq!(decode_frames(&bytes), (expected.to_vec(), 0));
}

#[test]
fn undecodable_bodies_of_both_formats_are_counted() {
    let end = encode_frames(&[Frame::End(EndReason::JobEnded)]).concat();
    let bytes = [frame_bodies(&[vec![2, 0x80], vec![0x12, 0x7f]]), end].concat();
    assert_eq!(decode_frames(&bytes), (vec![Frame::End(EndReason::JobEnded)], 2));
}

#[test]
fn torn_tail_is_not_counted() {
    let frames = make_samples(3);
    let encoded = encode_frames(&frames);
    for length in 0..encoded[2].len() {
        let bytes = [&encoded[0], &encoded[1], &encoded[2][..length]].concat();
        assert_eq!(decode_frames(&bytes), (frames[..2].to_vec(), 0));
    }
}

#[test]
fn damage_is_counted_and_decoding_resumes_at_next_key_sample() {
    let frames = make_samples(40);
    let encoded = encode_frames(&frames);
    for offset in 0..encoded[5].len() {
        let mut damaged = encoded.clone();
        damaged[5][offset] ^= 0x40;
        assert_eq!(decode_frames(&damaged.concat()), ([&frames[..5], &frames[32..]].concat(), 27));
    }
}

#[test]
fn delta_sample_is_not_applied_after_a_missing_frame() {
    let frames = make_samples(4);
    let mut encoded = encode_frames(&frames);
    encoded.remove(1);
    assert_eq!(decode_frames(&encoded.concat()), (frames[..1].to_vec(), 2));
}

#[test]
fn format_1_sample_converts_to_registry_units_and_mixes_with_format_2() {
    let gpus = vec![(Some(37u8), Some(2u32), Some(250u16)), (None, None, None)];
    let old_sample = (2u8, 1000i64, [1u64, 2, 3, 4, 5, 6, 7, 8, 9, 10], gpus);
    let new_frames = make_samples(2);
    let bytes = [frame_bodies(&[postcard::to_vec(&old_sample).unwrap()]), encode_frames(&new_frames).concat()].concat();
    let gpu = [(Metric::GpuUtilization, 3700), (Metric::GpuMemory, 2 * MIB), (Metric::GpuPower, 250_000)];
    let expected = Frame::Sample(Sample {
        time_ms: 1000,
        values: (0..10).map(|tag| (Metric::from_tag(tag).unwrap(), u64::from(tag) + 1)).collect(),
        gpus: [gpu.into_iter().collect(), GpuValues::default()].into(),
    });
    assert_eq!(decode_frames(&bytes), ([vec![expected], new_frames].concat(), 0));
}

/// Consecutive samples often have the same metrics, so that some are written as deltas.
fn generate_sample() -> impl Strategy<Value = Frame> {
    let values = prop::collection::vec(prop::option::weighted(0.97, any::<u64>()), Metric::ALL.len());
    (any::<i64>(), values, prop_oneof![8 => Just(1), 1 => 0..40usize]).prop_map(|(time_ms, values, gpu_count)| {
        let entries = Metric::ALL.iter().zip(values).filter_map(|(&metric, value)| Some((metric, value?)));
        let mut gpus = vec![GpuValues::default(); gpu_count];
        if let Some(first) = gpus.first_mut() {
            *first = entries.clone().collect();
        }
        Frame::Sample(Sample { time_ms, values: entries.collect(), gpus: gpus.into() })
    })
}

proptest! {
    #[test]
    fn any_samples_round_trip(frames in prop::collection::vec(generate_sample(), 0..20)) {
        prop_assert_eq!(decode_frames(&encode_frames(&frames).concat()), (frames, 0));
    }

    #[test]
    fn any_bodies_decode_without_panic(bodies in prop::collection::vec(prop::collection::vec(0..40u8, 1..30), 0..9)) {
        let (frames, lost_frame_count) = decode_frames(&frame_bodies(&bodies));
        prop_assert!(frames.len() + lost_frame_count as usize <= bodies.len());
    }
}
