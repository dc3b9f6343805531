//! Reads saved scheduler output, in any format that a registered scheduler provides.

use std::ops::ControlFlow;

use model::Job;

use crate::error::Result;
use crate::reader::read_sources;
pub use crate::reader::{InputOptions, ReadSummary, RequiredField, Source};
use crate::registry::BACKENDS;

/// Streams the jobs of `sources` in batches, in input order. Each source's format and encoding are detected.
///
/// `prepare` may modify or remove the jobs of each batch, mostly on the parser threads. `consume` then receives the
/// batch on the calling thread, and can stop the read.
pub fn read(
    sources: Vec<Source>,
    options: &InputOptions,
    prepare: &(dyn Fn(&mut Vec<Job>) + Sync),
    consume: &mut dyn FnMut(Vec<Job>) -> ControlFlow<()>,
) -> Result<ReadSummary> {
    let formats: Vec<_> = BACKENDS.iter().flat_map(|backend| backend.formats).copied().collect();
    read_sources(sources, &formats, options, prepare, consume)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use jiff::tz::TimeZone;

    use super::*;

    fn create_table(job_count: usize) -> String {
        let rows =
            (1..=job_count).map(|id| format!("{id}|COMPLETED|1742565600|60\n{id}.batch|COMPLETED|1742565600|60\n"));
        "JobID|State|Start|Elapsed\n".to_owned() + &rows.collect::<String>()
    }

    fn read_bytes(bytes: Vec<u8>, consume: &mut dyn FnMut(Vec<Job>) -> ControlFlow<()>) -> ReadSummary {
        read(vec![Source::from_bytes("input", bytes)], &InputOptions::new(TimeZone::UTC), &|_| {}, consume).unwrap()
    }

    #[test]
    fn gzipped_input_of_many_chunks_keeps_its_order_and_line_numbers() {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all((create_table(30_000) + "30001|UNDEFINED|1742565600|60\n").as_bytes()).unwrap();
        let mut jobs = Vec::new();
        let summary = read_bytes(encoder.finish().unwrap(), &mut |batch| {
            jobs.extend(batch);
            ControlFlow::Continue(())
        });
        assert!(jobs.iter().map(Job::number).eq(1..=30_000));
        assert!(jobs.iter().all(|job| job.steps.len() == 1));
        assert_eq!(summary.problems, [r#"input, line 60002: invalid State "UNDEFINED": expected a job state"#]);
    }

    #[test]
    fn interrupted_read_covers_no_time() {
        let mut batch_count = 0;
        let summary = read_bytes(create_table(30_000).into_bytes(), &mut |_| {
            batch_count += 1;
            ControlFlow::Break(())
        });
        assert_eq!(batch_count, 1);
        assert!(summary.is_interrupted && summary.spans.is_empty());
    }
}
