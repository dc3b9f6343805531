//! Reads frames of format 1 and 2, and counts those that are lost.

use model::{Frame, GpuValues, Metric, NodeValues, Sample, SchedulerKind};

use super::messages::{Content, EndReason, FrameBody, KeySample};
use crate::{format1, framing};

/// After damage, decoding resumes only at a frame of at most this size, which keeps the search linear in time.
const MAX_RESYNC_BODY_BYTES: usize = 1024;

/// A frame has a valid checksum, but its body cannot be decoded.
struct InvalidBody;

/// One value of a key sample, which later delta samples update.
struct Series {
    /// `None` for a tag that only a later release knows.
    metric: Option<Metric>,
    /// `None` for a value of the node.
    gpu_index: Option<usize>,
    value: u64,
}

impl Series {
    #[inline(always)]
    fn write_to(&self, sample: &mut Sample) {
        match (self.metric, self.gpu_index) {
            (Some(metric), None) => sample.values.set(metric, self.value),
            (Some(metric), Some(index)) => sample.gpus[index].set(metric, self.value),
            (None, _) => {}
        }
    }
}

/// The previous sample, with its values also in the order of its key sample.
struct SampleState {
    sequence_number: i64,
    sample: Sample,
    series: Vec<Series>,
}

impl SampleState {
    fn from_key_sample(key_sample: &KeySample) -> Result<Self, InvalidBody> {
        let gpus = vec![GpuValues::default(); key_sample.gpus.len()].into();
        let mut sample = Sample { time_ms: key_sample.time_ms, values: NodeValues::default(), gpus };
        let mut all_series = Vec::with_capacity(key_sample.node.tags.len());
        let gpu_values = key_sample.gpus.iter().enumerate().map(|(index, values)| (Some(index), values));
        for (gpu_index, tagged) in [(None, &key_sample.node)].into_iter().chain(gpu_values) {
            if tagged.tags.len() != tagged.values.len() {
                return Err(InvalidBody);
            }
            for (&tag, &value) in tagged.tags.iter().zip(&tagged.values) {
                let series = Series { metric: Metric::from_tag(tag), gpu_index, value };
                series.write_to(&mut sample);
                all_series.push(series);
            }
        }
        Ok(Self { sequence_number: 0, sample, series: all_series })
    }

    #[inline]
    fn apply_deltas(&mut self, deltas: &[i64]) -> Result<(), InvalidBody> {
        let [sequence_number, time_delta, value_deltas @ ..] = deltas else { return Err(InvalidBody) };
        let is_successor = *sequence_number == self.sequence_number + 1 && value_deltas.len() == self.series.len();
        // Without the second condition, a small frame could allocate any number of GPUs.
        if !is_successor || self.sample.gpus.len() > deltas.len() {
            return Err(InvalidBody);
        }
        self.sequence_number += 1;
        self.sample.time_ms = self.sample.time_ms.wrapping_add(*time_delta);
        for (series, &delta) in self.series.iter_mut().zip(value_deltas).filter(|&(_, &delta)| delta != 0) {
            series.value = series.value.wrapping_add_signed(delta);
            series.write_to(&mut self.sample);
        }
        Ok(())
    }
}

/// Iterates over the frames of one stream. It skips the fields, metrics and frame kinds of later releases, and
/// ignores a torn tail. For any input, time and memory are linear in its length.
pub struct FrameDecoder<'a> {
    bytes: &'a [u8],
    scheduler_kinds: &'a [SchedulerKind],
    /// `None` while a delta sample would lack its predecessor.
    sample_state: Option<SampleState>,
    /// Reused, so that a delta sample allocates nothing.
    message: FrameBody,
    lost_frame_count: u64,
}

impl<'a> FrameDecoder<'a> {
    /// Decodes `bytes`, which begin at the start of a stream. `scheduler_kinds` resolves scheduler names.
    pub fn new(bytes: &'a [u8], scheduler_kinds: &'a [SchedulerKind]) -> Self {
        Self { bytes, scheduler_kinds, sample_state: None, message: FrameBody::default(), lost_frame_count: 0 }
    }

    /// The frames so far that could not be decoded. It is a lower bound, since a damaged byte range counts as one.
    pub fn lost_frame_count(&self) -> u64 {
        self.lost_frame_count
    }

    /// Advances to the next valid frame. Returns false if there is none, so that the invalid bytes are a torn tail.
    #[cold]
    fn skip_invalid_bytes(&mut self) -> bool {
        while self.bytes.split_off_first().is_some() {
            let is_small = framing::read_body_length(self.bytes).is_some_and(|length| length <= MAX_RESYNC_BODY_BYTES);
            if is_small && framing::read_bodies(self.bytes).next().is_some() {
                return true;
            }
        }
        false
    }

    /// Returns `None` for a frame that only a later release knows.
    #[inline]
    fn decode_body(&mut self, body: &[u8]) -> Result<Option<Frame>, InvalidBody> {
        if format1::is_frame_body(body) {
            return format1::decode_frame(body, self.scheduler_kinds).map(Some).ok_or(InvalidBody);
        }
        self.message.decode_from(body).map_err(|_| InvalidBody)?;
        Ok(match &self.message.content {
            None if self.message.sample_deltas.is_empty() => None,
            None => {
                let state = self.sample_state.as_mut().ok_or(InvalidBody)?;
                state.apply_deltas(&self.message.sample_deltas)?;
                Some(Frame::Sample(state.sample.clone()))
            }
            Some(Content::KeySample(sample)) => {
                Some(Frame::Sample(self.sample_state.insert(SampleState::from_key_sample(sample)?).sample.clone()))
            }
            Some(Content::Job(metadata)) => Some(Frame::Job(metadata.to_model(self.scheduler_kinds).into())),
            Some(Content::Node(header)) => Some(Frame::Node(header.to_model())),
            Some(Content::Commands(commands)) => Some(Frame::Commands(commands.to_model())),
            Some(Content::End(code)) => EndReason::try_from(*code).ok().map(|reason| Frame::End(reason.to_model())),
            Some(Content::GpuModels(models)) => Some(Frame::GpuModels(models.to_model())),
        })
    }
}

impl Iterator for FrameDecoder<'_> {
    type Item = Frame;

    #[inline]
    fn next(&mut self) -> Option<Frame> {
        loop {
            match framing::take_body(&mut self.bytes).map(|body| self.decode_body(body)) {
                Some(Ok(Some(frame))) => return Some(frame),
                Some(Ok(None)) => continue,
                None if !self.skip_invalid_bytes() => return None,
                Some(Err(InvalidBody)) | None => {
                    self.lost_frame_count += 1;
                    self.sample_state = None;
                }
            }
        }
    }
}
