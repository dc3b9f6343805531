//! Writes frames in format 2.

use model::{Frame, MetricValues, Sample};
use prost::Message;

use super::messages::{Commands, Content, EndReason, FrameBody, GpuModels, JobMetadata, KeySample, NodeHeader};
use crate::framing;

/// Bounds the samples that are lost with one damaged frame.
const KEY_SAMPLE_INTERVAL: i64 = 32;

/// Encodes the frames of one stream. Most samples are written as differences from the previous one, so if any output
/// is discarded, continue with a [`Frame::Node`] or with a new encoder.
#[derive(Default)]
pub struct FrameEncoder {
    previous_sample: Option<Sample>,
    /// How many samples after the last key sample `previous_sample` came.
    sequence_number: i64,
    /// Reused, so that a delta sample allocates nothing.
    message: FrameBody,
    body: Vec<u8>,
}

/// Returns false if `current` and `previous` don't have the same metrics.
fn append_deltas<const SET: u8, const N: usize>(
    deltas: &mut Vec<i64>,
    current: &MetricValues<SET, N>,
    previous: &MetricValues<SET, N>,
) -> bool {
    for metric in MetricValues::<SET, N>::METRICS {
        match (current.get(metric), previous.get(metric)) {
            (Some(current), Some(previous)) => deltas.push(current.wrapping_sub(previous).cast_signed()),
            (None, None) => {}
            _ => return false,
        }
    }
    true
}

impl FrameEncoder {
    /// Appends `frame` to `output`, with its length and checksum.
    pub fn encode(&mut self, frame: &Frame, output: &mut Vec<u8>) {
        self.message.clear();
        self.message.content = match frame {
            Frame::Sample(sample) => self.encode_sample(sample).map(Content::KeySample),
            Frame::Job(metadata) => Some(Content::Job(JobMetadata::from_model(metadata).into())),
            Frame::Node(header) => {
                self.previous_sample = None;
                Some(Content::Node(NodeHeader::from_model(header).into()))
            }
            Frame::Commands(commands) => Some(Content::Commands(Commands::from_model(commands))),
            Frame::End(reason) => Some(Content::End(EndReason::from_model(*reason).into())),
            Frame::GpuModels(models) => Some(Content::GpuModels(GpuModels::from_model(models))),
        };
        self.body.clear();
        self.message.encode(&mut self.body).expect("a Vec has no capacity limit");
        framing::append_frame(output, &self.body);
    }

    /// Fills in the message's deltas, or else returns a key sample.
    fn encode_sample(&mut self, sample: &Sample) -> Option<KeySample> {
        self.sequence_number += 1;
        let is_delta = self.sequence_number < KEY_SAMPLE_INTERVAL && self.compute_deltas(sample);
        let previous = self.previous_sample.get_or_insert_default();
        previous.time_ms = sample.time_ms;
        previous.values = sample.values;
        previous.gpus.clone_from(&sample.gpus);
        if is_delta {
            return None;
        }
        self.sequence_number = 0;
        self.message.sample_deltas.clear();
        let gpus = sample.gpus.iter().map(Into::into).collect();
        Some(KeySample { time_ms: sample.time_ms, node: (&sample.values).into(), gpus })
    }

    /// Returns false if `sample` cannot be a delta sample.
    fn compute_deltas(&mut self, sample: &Sample) -> bool {
        let Some(previous) = &self.previous_sample else { return false };
        let deltas = &mut self.message.sample_deltas;
        deltas.extend([self.sequence_number, sample.time_ms.wrapping_sub(previous.time_ms)]);
        sample.gpus.len() == previous.gpus.len()
            && append_deltas(deltas, &sample.values, &previous.values)
            && sample.gpus.iter().zip(&previous.gpus).all(|(gpu, previous)| append_deltas(deltas, gpu, previous))
            // The decoder requires this, to bound its allocations by the size of its input.
            && sample.gpus.len() <= deltas.len()
    }
}
