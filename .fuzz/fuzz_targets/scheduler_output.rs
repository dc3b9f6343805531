//! Passes arbitrary bytes through the reader that `--from` uses, and the resulting jobs through the analysis.
//! The seeds determine which formats are reached.

#![no_main]

use std::ops::ControlFlow;

use analysis::Aggregator;
use analysis::groups::JobGroups;
use scheduler::input::{self, InputOptions, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let sources = vec![Source::from_bytes("input", bytes.to_vec())];
    let mut jobs = Vec::new();
    // Rejecting the input is valid, and the jobs before the error are still analyzed.
    let _ = input::read(sources, &InputOptions::new(jiff::tz::TimeZone::UTC), &|_| {}, &mut |batch| {
        jobs.extend(batch);
        ControlFlow::Continue(())
    });
    model::runs::merge_duplicates(&mut jobs);
    let mut groups = JobGroups::default();
    for job in &mut jobs {
        analysis::accounting::compute_usage(job, None);
        analysis::findings::evaluate_rules(job, None);
        assert!(analysis::layout::get_node_allocations(job).len() <= model::hostlist::MAX_HOSTS as usize);
        groups.add(job);
    }
    if !jobs.is_empty() {
        analysis::array::ArraySummary::from_runs(&jobs);
    }
    for advice in groups.finish().iter().map(analysis::advice::compute_advice) {
        scheduler::script::format_options(&advice.requested, &advice.advised, None);
    }
});
