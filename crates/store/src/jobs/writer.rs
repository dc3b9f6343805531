//! Adds jobs to the store, in bounded memory.

use std::collections::HashMap;
use std::path::PathBuf;
use std::thread::JoinHandle;

use model::Job;

use super::part::{self, EncodedPart, JOBS_PER_PART, Month, Part, get_submit_time};
use super::{merge, steps};
use crate::error::Result;
use crate::files::{self, StagedFile};
use crate::store::Store;

/// This many of the latest jobs stay for the next part, so that nearly sorted input gives parts that don't overlap.
const REORDER_WINDOW_JOBS: usize = JOBS_PER_PART / 8;
/// Frequent syncs each add a few jobs, so adjacent parts below this size are merged.
const SMALL_PART_BYTES: u64 = 200_000;

/// What a [`JobWriter`] has committed.
#[derive(Clone, Copy, Debug, Default)]
pub struct WriteSummary {
    /// The records that were written, including those that the store already had.
    pub record_count: u64,
    /// The records that were skipped, since without a submit time a run cannot be told from others with its id.
    pub missing_submit_count: u64,
    /// Whether the content of any file changed.
    pub has_changed: bool,
}

struct StagedPart {
    part: Part,
    file: StagedFile,
}

struct EncoderOutput {
    parts: Vec<StagedPart>,
    /// The thread's input, emptied for reuse.
    buffer: Vec<Job>,
}

/// A transaction that adds jobs. Readers see none of them before [`JobWriter::commit`].
pub struct JobWriter {
    store: Store,
    buffer: Vec<Job>,
    flush_threshold: usize,
    encoder_threads: Vec<JoinHandle<Result<EncoderOutput>>>,
    staged_parts: Vec<StagedPart>,
    summary: WriteSummary,
}

impl Store {
    /// Begins a write. Any number of writers may be open at once, in any processes.
    pub fn create_writer(&self) -> JobWriter {
        JobWriter {
            store: self.clone(),
            buffer: Vec::new(),
            flush_threshold: JOBS_PER_PART,
            encoder_threads: Vec::new(),
            staged_parts: Vec::new(),
            summary: WriteSummary::default(),
        }
    }

    /// Adds and commits `jobs`.
    pub fn write_jobs(&self, jobs: Vec<Job>) -> Result<()> {
        let mut writer = self.create_writer();
        writer.add(jobs)?;
        writer.commit().map(drop)
    }

    fn stage_part(&self, EncodedPart { mut part, bytes }: EncodedPart) -> Result<StagedPart> {
        let directory = self.create_directory(Month::from_submit_time(part.first_submit).directory)?;
        let file = StagedFile::write(&directory, &bytes)?;
        part.path = file.path().to_owned();
        Ok(StagedPart { part, file })
    }

    /// Replaces `group` by parts that don't overlap, and removes its staged parts from `staged_parts`.
    /// Returns whether any content changed.
    fn publish_group(&self, group: &[Part], staged_parts: &mut HashMap<PathBuf, StagedPart>) -> Result<bool> {
        let directory = group[0].path.parent().expect("a part's path includes its directory");
        let (new_parts, old_parts): (Vec<&Part>, Vec<&Part>) =
            group.iter().partition(|part| staged_parts.contains_key(&part.path));
        let mut outputs = Vec::new();
        if let [part] = group {
            outputs.extend(staged_parts.remove(&part.path));
        } else {
            let readers = old_parts.iter().chain(&new_parts).map(|part| self.load_part(part));
            merge::merge_parts(&readers.collect::<Result<Vec<_>>>()?, i64::MIN, &mut |encoded| {
                outputs.push(self.stage_part(encoded)?);
                Ok(())
            })?;
        }
        let has_changed =
            outputs.iter().map(|output| output.part.checksum).ne(old_parts.iter().map(|part| part.checksum));
        if has_changed {
            for StagedPart { part, file } in outputs {
                file.publish(&directory.join(part.generate_file_name()))?;
            }
            files::remove_replaced(directory, old_parts.iter().map(|part| &part.path));
        }
        for part in new_parts {
            staged_parts.remove(&part.path);
        }
        files::remove_abandoned(directory);
        Ok(has_changed)
    }
}

impl JobWriter {
    /// Adds `jobs` with their steps, in any order. A record of a stored run is merged into it.
    pub fn add(&mut self, mut jobs: Vec<Job>) -> Result<()> {
        let input_count = jobs.len();
        jobs.retain(|job| job.submit.is_some());
        self.summary.missing_submit_count += (input_count - jobs.len()) as u64;
        self.summary.record_count += jobs.len() as u64;
        steps::pack_steps(&mut jobs);
        let mut jobs = jobs.into_iter();
        while jobs.len() > 0 {
            self.buffer.extend(jobs.by_ref().take(self.flush_threshold - self.buffer.len()));
            if self.buffer.len() >= self.flush_threshold {
                let mut times: Vec<i64> = self.buffer.iter().map(get_submit_time).collect();
                let cutoff = *times.select_nth_unstable(self.buffer.len() - REORDER_WINDOW_JOBS).1;
                // An array may fill the whole buffer with one submit time.
                let earlier_count = times.iter().filter(|&&time| time < cutoff).count();
                self.flush(if earlier_count < REORDER_WINDOW_JOBS { i64::MAX } else { cutoff })?;
            }
        }
        Ok(())
    }

    /// Waits until at most `max_running` encoder threads remain, and returns an empty buffer.
    fn join_encoders(&mut self, max_running: usize) -> Result<Vec<Job>> {
        let mut buffer = Vec::new();
        for thread in self.encoder_threads.drain(..self.encoder_threads.len().saturating_sub(max_running)) {
            let output = thread.join().expect("an encoder thread panicked")?;
            self.staged_parts.extend(output.parts);
            buffer = output.buffer;
        }
        Ok(buffer)
    }

    /// Starts a thread that encodes and stages the jobs that were submitted before `cutoff`.
    fn flush(&mut self, cutoff: i64) -> Result<()> {
        // One thread encodes while the other waits for the disk.
        let mut next_buffer = self.join_encoders(1)?;
        next_buffer.reserve(JOBS_PER_PART);
        next_buffer.extend(self.buffer.extract_if(.., |job| get_submit_time(job) >= cutoff));
        self.flush_threshold = JOBS_PER_PART.max(next_buffer.len() + REORDER_WINDOW_JOBS);
        let mut buffer = std::mem::replace(&mut self.buffer, next_buffer);
        let store = self.store.clone();
        self.encoder_threads.push(std::thread::spawn(move || {
            let encoded_parts = merge::encode_parts(&mut buffer).into_iter();
            let parts = encoded_parts.map(|encoded| store.stage_part(encoded)).collect::<Result<_>>()?;
            buffer.clear();
            Ok(EncoderOutput { parts, buffer })
        }));
        Ok(())
    }

    /// Publishes the jobs, merged with the stored parts that they overlap.
    pub fn commit(mut self) -> Result<WriteSummary> {
        self.flush(i64::MAX)?;
        self.join_encoders(0)?;
        let mut staged_parts: HashMap<PathBuf, StagedPart> =
            self.staged_parts.into_iter().map(|staged| (staged.part.path.clone(), staged)).collect();
        let new_parts: Vec<Part> = staged_parts.values().map(|staged| staged.part.clone()).collect();
        files::retry_if_stale(|| {
            let mut parts = self.store.list_parts()?;
            parts.extend(new_parts.iter().filter(|part| staged_parts.contains_key(&part.path)).cloned());
            let mut groups = combine_small_groups(part::group_overlapping(parts));
            groups.retain(|group| {
                group.iter().any(|part| staged_parts.contains_key(&part.path))
                    || part::group_overlapping(group.clone()).len() < group.len()
            });
            for group in groups {
                self.summary.has_changed |= self.store.publish_group(&group, &mut staged_parts)?;
            }
            Ok(())
        })?;
        self.store.update_inventory()?;
        Ok(self.summary)
    }
}

fn combine_small_groups(groups: Vec<Vec<Part>>) -> Vec<Vec<Part>> {
    let is_small =
        |group: &[Part]| group.iter().map(|part| files::get_size(&part.path)).sum::<u64>() < SMALL_PART_BYTES;
    let mut combined: Vec<Vec<Part>> = Vec::new();
    for group in groups {
        match combined.last_mut() {
            Some(last) if last[0].path.parent() == group[0].path.parent() && is_small(last) && is_small(&group) => {
                last.extend(group);
            }
            _ => combined.push(group),
        }
    }
    combined
}
