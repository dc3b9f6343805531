//! Encodes one job's frames, and spools them as consecutive chunks of a stream.

use model::{Frame, Text};
use protocol::Chunk;
use store::FrameEncoder;

use crate::spool::Spool;

/// The most that a job keeps in memory while the spool is full.
const MAX_PENDING_BYTES: usize = 256 << 10;

/// The spool has been full for so long that frames were discarded. The stream cannot continue.
#[derive(Debug)]
pub(crate) struct BufferOverflow;

pub(crate) struct StreamState {
    pub id: u64,
    /// The number of bytes spooled so far.
    offset: u64,
    encoder: FrameEncoder,
    /// Encoded frames for which the spool had no space.
    pending: Vec<u8>,
}

/// Begins a stream with a random id.
impl Default for StreamState {
    fn default() -> Self {
        let id = u64::from_le_bytes(protocol::generate_random_bytes());
        Self { id, offset: 0, encoder: FrameEncoder::default(), pending: Vec::new() }
    }
}

impl StreamState {
    /// Spools the pending frames and then `frames`, or else keeps both for the next call.
    pub fn spool_frames(
        &mut self,
        raw_id: &Text,
        node: &Text,
        frames: &[Frame],
        spool: &mut Spool,
    ) -> Result<(), BufferOverflow> {
        for frame in frames {
            self.encoder.encode(frame, &mut self.pending);
        }
        if self.pending.is_empty() {
            return Ok(());
        }
        let chunk = Chunk {
            raw_id: raw_id.clone(),
            node: node.clone(),
            stream_id: self.id,
            offset: self.offset,
            frames: std::mem::take(&mut self.pending),
        };
        if spool.try_append(&chunk) {
            self.offset += chunk.frames.len() as u64;
        } else if chunk.frames.len() < MAX_PENDING_BYTES {
            self.pending = chunk.frames;
        } else {
            return Err(BufferOverflow);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use model::{Metric, NodeHeader, NodeValues, Sample};
    use store::FrameDecoder;

    use super::*;

    #[test]
    fn frames_that_found_no_space_are_spooled_later_in_order() {
        let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let mut spool = Spool::open(directories[0].path(), 1 << 20).unwrap();
        let mut full_spool = Spool::open(directories[1].path(), 0).unwrap();
        let create_sample = |cpu_ms| {
            Frame::Sample(Sample { values: NodeValues::from_iter([(Metric::CpuTime, cpu_ms)]), ..Sample::default() })
        };
        let frames = [Frame::Node(NodeHeader::default()), create_sample(1), create_sample(5), create_sample(9)];
        let mut stream = StreamState::default();
        let mut spool_frames = |frames, spool: &mut _| stream.spool_frames(&"12".into(), &"n1".into(), frames, spool);
        spool_frames(&frames[..2], &mut spool).unwrap();
        spool_frames(&frames[2..3], &mut full_spool).unwrap();
        spool_frames(&frames[3..], &mut spool).unwrap();

        let [first, second] = &spool.read_oldest().unwrap().chunks[..] else { panic!("expected 2 chunks") };
        assert_eq!((second.stream_id, second.offset), (first.stream_id, first.frames.len() as u64));
        assert!(FrameDecoder::new(&[first.frames.as_slice(), &second.frames].concat(), &[]).eq(frames));
    }
}
