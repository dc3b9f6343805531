//! A part: one Parquet file of jobs, sorted by submit time. Its name carries its ranges and its checksum.

use std::path::PathBuf;

use bytes::Bytes;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use model::{Job, JobTotals, Span, parse_leading_number};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::schema::{self, DETAIL_COLUMNS, NODE_USAGES, SCHEMA, STEP_LITERALS};
use crate::files;

pub(super) const ROOT_DIRECTORY: &str = "jobs";
pub(super) const SUFFIX: &str = ".parquet";
/// A part has about this many jobs, or more if they have one submit time.
pub(super) const JOBS_PER_PART: usize = 40_000;
/// This many jobs fit in the CPU cache, and converting rows to columns passes over them once for each column.
pub(super) const BATCH_ROWS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Part {
    pub first_submit: i64,
    pub last_submit: i64,
    /// `None` if some job had not ended.
    pub last_end: Option<i64>,
    pub min_id: u64,
    pub max_id: u64,
    pub checksum: u32,
    pub path: PathBuf,
}

/// A part in memory, which has no path yet.
pub(super) struct EncodedPart {
    pub part: Part,
    pub bytes: Bytes,
}

/// Every stored job has a submit time.
#[inline]
pub(super) fn get_submit_time(job: &Job) -> i64 {
    job.submit.unwrap_or(0)
}

/// The partition of the jobs of one UTC month.
pub(super) struct Month {
    /// Relative to the store's root.
    pub directory: String,
    /// The first second of the next month.
    pub end: i64,
}

impl Month {
    pub fn from_submit_time(time: i64) -> Self {
        let date = Timestamp::from_second(time).unwrap_or_default().to_zoned_datetime(TimeZone::UTC).date();
        let next_month = date.last_of_month().tomorrow().and_then(|date| date.to_zoned_datetime(TimeZone::UTC));
        Self {
            directory: format!("{ROOT_DIRECTORY}/month={}", date.strftime("%Y-%m")),
            end: next_month.map_or(i64::MAX, |start| start.timestamp().as_second()).max(time + 1),
        }
    }
}

fn build_writer_properties() -> WriterProperties {
    let timestamps = ["submit", "start", "end"];
    let measurements = [
        "elapsed_seconds",
        "cpu_seconds",
        "memory_peak_bytes",
        "memory_ceiling_bytes",
        "node_memory_ceiling_bytes",
        "energy_joules",
    ];
    let measurements = [measurements.as_slice(), &JobTotals::METRICS.map(|metric| metric.definition().name)].concat();
    let encodings = [
        (timestamps.as_slice(), Encoding::DELTA_BINARY_PACKED),
        (&["id", "raw_id"], Encoding::DELTA_BYTE_ARRAY),
        (&[STEP_LITERALS, NODE_USAGES], Encoding::DELTA_LENGTH_BYTE_ARRAY),
        (&measurements, Encoding::BYTE_STREAM_SPLIT),
    ];
    let mut builder =
        WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None).set_offset_index_disabled(true);
    for (names, encoding) in encodings {
        for &name in names {
            builder =
                builder.set_column_dictionary_enabled(name.into(), false).set_column_encoding(name.into(), encoding);
        }
    }
    // The other columns have few values or are bit-packed: compressing them gains little, and slows every read.
    let compressible = ["id", "raw_id", "submit", "name", "script", "chunks", "node_list"];
    for name in compressible.into_iter().chain(DETAIL_COLUMNS).chain(measurements) {
        builder = builder.set_column_compression(name.into(), Compression::ZSTD(ZstdLevel::default()));
    }
    // Other query engines skip files by these statistics.
    for name in timestamps {
        builder = builder.set_column_statistics_enabled(name.into(), EnabledStatistics::Chunk);
    }
    builder.build()
}

impl Part {
    /// `jobs` must be sorted by submit time and not empty, and their steps packed.
    pub(super) fn encode(jobs: &[&Job]) -> EncodedPart {
        let mut part = Self {
            first_submit: get_submit_time(jobs[0]),
            last_submit: get_submit_time(jobs[jobs.len() - 1]),
            last_end: Some(0),
            min_id: u64::MAX,
            max_id: 0,
            checksum: 0,
            path: PathBuf::new(),
        };
        let mut write_parquet = || {
            let options = ArrowWriterOptions::new().with_properties(build_writer_properties());
            let mut writer =
                ArrowWriter::try_new_with_options(Vec::new(), SCHEMA.clone(), options.with_skip_arrow_metadata(true))?;
            for batch in jobs.chunks(BATCH_ROWS) {
                for job in batch {
                    part.extend_ranges(job);
                }
                writer.write(&schema::build_batch(batch))?;
            }
            writer.into_inner()
        };
        let bytes = Bytes::from(write_parquet().expect("writing the store's schema to memory cannot fail"));
        part.checksum = crc32fast::hash(&bytes);
        EncodedPart { part, bytes }
    }

    fn extend_ranges(&mut self, job: &Job) {
        let end = if job.has_ended() { job.last_seen() } else { None };
        self.last_end = self.last_end.zip(end).map(|(last_end, end)| last_end.max(end));
        for number in [job.number(), parse_leading_number(job.effective_raw_id())] {
            self.min_id = self.min_id.min(number);
            self.max_id = self.max_id.max(number);
        }
    }

    /// The name is unique, so that no writer removes a file that another has just published.
    pub(super) fn generate_file_name(&self) -> String {
        let Self { first_submit, last_submit, min_id, max_id, checksum, .. } = self;
        let last_end = self.last_end.map_or("open".into(), |end| end.to_string());
        let unique_id = files::generate_unique_id();
        format!("{first_submit}_{last_submit}_{last_end}_{min_id}_{max_id}_{checksum:08x}_{unique_id}{SUFFIX}")
    }

    /// Returns `None` if the file name is not one that [`Part::generate_file_name`] gives.
    pub(super) fn from_path(path: PathBuf) -> Option<Self> {
        let fields: Vec<_> = path.file_name()?.to_str()?.split('_').collect();
        let [first_submit, last_submit, last_end, min_id, max_id, checksum, _] = fields[..] else { return None };
        Some(Self {
            first_submit: first_submit.parse().ok()?,
            last_submit: last_submit.parse().ok()?,
            last_end: last_end.parse().ok(),
            min_id: min_id.parse().ok()?,
            max_id: max_id.parse().ok()?,
            checksum: u32::from_str_radix(checksum, 16).ok()?,
            path,
        })
    }

    /// The time in which the part's jobs were pending or running.
    pub fn get_active_span(&self) -> Span {
        Span { start: self.first_submit, end: self.last_end.map_or(i64::MAX, |end| end.max(self.last_submit) + 1) }
    }
}

/// Groups the parts whose submit times overlap, and which may therefore hold the same run. In order of time.
pub(super) fn group_overlapping(mut parts: Vec<Part>) -> Vec<Vec<Part>> {
    parts.sort();
    let mut groups: Vec<Vec<Part>> = Vec::new();
    let mut max_submit = i64::MIN;
    for part in parts {
        let overlaps = part.first_submit <= max_submit;
        max_submit = max_submit.max(part.last_submit);
        match groups.last_mut() {
            Some(group) if overlaps => group.push(part),
            _ => groups.push(vec![part]),
        }
    }
    groups
}
