//! Builds sorted parts that have each run once, from jobs in any order or from overlapping parts.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use model::{Job, runs};

use super::part::{BATCH_ROWS, EncodedPart, JOBS_PER_PART, Month, Part, get_submit_time};
use super::reader::{PartReader, Projection};
use super::steps;
use crate::error::Result;

/// The rows in one batch of every input of a merge together.
const MERGE_BUFFER_ROWS: usize = 8 * BATCH_ROWS;
const MIN_MERGE_BATCH_ROWS: usize = 32;

/// Merges the records of each run among `records`, which have one submit time and are sorted by id.
fn merge_records(records: &mut Vec<Job>) {
    // Importing a file again gives identical records, whose steps need not be decoded.
    records.dedup();
    if records.len() > 1 {
        // Packed steps refer to fields that a merge may change.
        records.iter_mut().for_each(steps::unpack_steps);
        runs::merge_duplicates(records);
        records.sort_by_key(|job| (job.id_sort_key(), job.start));
        steps::pack_steps(records);
    }
}

/// Sorts by submit time and id, and merges the records of each run into one element of `jobs`.
fn sort_and_merge(jobs: &mut [Job]) -> Vec<&Job> {
    let mut sort_keys: Vec<(i64, (u64, u64), u32)> =
        jobs.iter().zip(0..).map(|(job, index)| (get_submit_time(job), job.id_sort_key(), index)).collect();
    sort_keys.sort();
    let mut run_indexes = Vec::with_capacity(sort_keys.len());
    let mut id_hashes = foldhash::HashSet::default();
    for group in sort_keys.chunk_by(|a, b| a.0 == b.0) {
        let indexes = group.iter().map(|&(.., index)| index as usize);
        id_hashes.clear();
        id_hashes.shrink_to(2 * group.len());
        // Records of one run share their id or their raw id, which is rare enough to test for first.
        let mut is_duplicate_id = |id: &str| !id_hashes.insert(FixedState::default().hash_one(id));
        let has_duplicate_id = |index: usize| {
            let job = &jobs[index];
            is_duplicate_id(&job.id) || (*job.effective_raw_id() != job.id && is_duplicate_id(&job.raw_id))
        };
        if group.len() == 1 || !indexes.clone().any(has_duplicate_id) {
            run_indexes.extend(indexes);
            continue;
        }
        let mut records: Vec<Job> = indexes.clone().map(|index| std::mem::take(&mut jobs[index])).collect();
        merge_records(&mut records);
        for (index, run) in indexes.zip(records) {
            jobs[index] = run;
            run_indexes.push(index);
        }
    }
    run_indexes.into_iter().map(|index| &jobs[index]).collect()
}

/// Encodes one part for each month. The steps of `jobs` must be packed.
pub(super) fn encode_parts(jobs: &mut [Job]) -> Vec<EncodedPart> {
    let sorted_jobs = sort_and_merge(jobs);
    let mut remaining = sorted_jobs.as_slice();
    let mut parts = Vec::new();
    while let Some(first) = remaining.first() {
        let month_end = Month::from_submit_time(get_submit_time(first)).end;
        let (in_month, later) = remaining.split_at(remaining.partition_point(|job| get_submit_time(job) < month_end));
        parts.push(Part::encode(in_month));
        remaining = later;
    }
    parts
}

struct MergeInput<I> {
    batches: I,
    /// The submit time of the last job that was read.
    position: i64,
}

/// Merges `readers` in bounded memory, and passes each new part to `emit`. Only the jobs that were submitted after
/// `after` are included.
pub(super) fn merge_parts(
    readers: &[PartReader],
    after: i64,
    emit: &mut dyn FnMut(EncodedPart) -> Result<()>,
) -> Result<()> {
    let batch_rows = (MERGE_BUFFER_ROWS / readers.len().max(1)).clamp(MIN_MERGE_BATCH_ROWS, BATCH_ROWS);
    let mut inputs = Vec::new();
    for reader in readers {
        inputs.push(MergeInput { batches: reader.read_jobs(Projection::All, None, batch_rows)?, position: i64::MIN });
    }
    let mut jobs: Vec<Job> = Vec::new();
    let mut flush_threshold = JOBS_PER_PART;
    loop {
        let next_index = (0..inputs.len()).min_by_key(|&index| inputs[index].position);
        // No input has more jobs from before this time.
        let watermark = next_index.map_or(i64::MAX, |index| inputs[index].position);
        if next_index.is_none() || jobs.len() >= flush_threshold {
            let mut complete_jobs: Vec<Job> = jobs.extract_if(.., |job| get_submit_time(job) < watermark).collect();
            encode_parts(&mut complete_jobs).into_iter().try_for_each(&mut *emit)?;
            flush_threshold = jobs.len() + JOBS_PER_PART.max(jobs.len());
        }
        let Some(index) = next_index else { return Ok(()) };
        match inputs[index].batches.next().transpose()? {
            Some(batch) => {
                inputs[index].position = batch.last().map_or(watermark, get_submit_time);
                jobs.extend(batch.into_iter().filter(|job| get_submit_time(job) > after));
            }
            None => drop(inputs.remove(index)),
        }
    }
}
