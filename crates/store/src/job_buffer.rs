//! Serialized jobs in memory, at a quarter of the size of a `Vec<Job>`.

use model::Job;
use model::runs::{self, RunIndex};

/// An in-memory list of jobs that has each run once.
#[derive(Default)]
pub struct JobBuffer {
    bytes: Vec<u8>,
    /// Where each run begins in `bytes`.
    offsets: Vec<usize>,
    run_index: RunIndex,
}

impl JobBuffer {
    fn serialize(&mut self, job: &Job) -> usize {
        let offset = self.bytes.len();
        postcard::to_extend(job, &mut self.bytes).expect("serializing a job to memory cannot fail");
        offset
    }

    fn deserialize(&self, offset: usize) -> Job {
        postcard::from_bytes(&self.bytes[offset..]).expect("this buffer serialized a job at the offset")
    }

    /// Appends a job that is known to be a distinct run. Don't mix this with [`JobBuffer::add`] in one buffer.
    pub fn push(&mut self, job: &Job) {
        let offset = self.serialize(job);
        self.offsets.push(offset);
    }

    /// Appends `job`, or merges it into an earlier record of the same run. Discards [`Job::packed_steps`], since a
    /// merge may change the fields that they refer to.
    pub fn add(&mut self, mut job: Job) {
        job.packed_steps = Box::default();
        let duplicate = self
            .run_index
            .find_candidates(&job)
            .map(|index| (index, self.get(index)))
            .find(|(_, existing)| runs::is_same_run(existing, &job));
        match duplicate {
            Some((index, existing)) => {
                let merged = runs::merge(existing, job);
                self.run_index.update(index, &merged);
                self.offsets[index] = self.serialize(&merged);
            }
            None => {
                self.run_index.insert(&job);
                self.push(&job);
            }
        }
    }

    /// The run at `index`, in the order of [`JobBuffer::iter`]. Panics if `index` is out of bounds.
    pub fn get(&self, index: usize) -> Job {
        self.deserialize(self.offsets[index])
    }

    /// The runs, in the order of their first records.
    pub fn iter(&self) -> impl Iterator<Item = Job> {
        self.offsets.iter().map(|&offset| self.deserialize(offset))
    }

    /// The runs, stably sorted by `get_key`.
    pub fn iter_sorted_by_key<K: Ord>(&self, get_key: impl Fn(&Job) -> K) -> impl Iterator<Item = Job> {
        let mut offsets = self.offsets.clone();
        offsets.sort_by_cached_key(|&offset| get_key(&self.deserialize(offset)));
        offsets.into_iter().map(|offset| self.deserialize(offset))
    }
}

/// As [`JobBuffer::add`] for each job.
impl Extend<Job> for JobBuffer {
    fn extend<I: IntoIterator<Item = Job>>(&mut self, jobs: I) {
        jobs.into_iter().for_each(|job| self.add(job));
    }
}
