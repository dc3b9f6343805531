//! Jobs that only their recordings describe, since the scheduler has discarded them.

use model::{EndReason, Job, Recording, State, hostlist, runs};

use super::matching::{get_sampled_span, is_recording_of};
use crate::timeline::MAX_SAMPLE_GAP_SECONDS;

/// Keeps the first sample of a later run out of the earlier one.
const RUN_SEPARATION_SECONDS: i64 = 2;

/// The runs in `recording`, oldest first. Their final states are unknown.
pub fn reconstruct_runs(recording: &Recording, now: i64) -> Vec<Job> {
    let mut descriptions: Vec<_> = recording.metadata.iter().collect();
    descriptions.sort_by_key(|metadata| metadata.captured_at);
    let mut jobs: Vec<Job> = Vec::new();
    for metadata in descriptions.into_iter().rev() {
        let mut job = metadata.to_job();
        job.start = job.start.or(Some(metadata.captured_at));
        job.node_count = hostlist::count_hosts(&job.node_list).ok();
        job.end = jobs.last().and_then(|later| later.start).map(|start| start - RUN_SEPARATION_SECONDS);
        let nodes = recording.nodes.iter().filter(|node| is_recording_of(node, &job));
        let Some(last_sample) = nodes.clone().filter_map(get_sampled_span).map(|span| span.end).max() else { continue };
        // The probe that saw the script end stops first; others may stop a minute later.
        let ended_nodes = nodes.filter(|node| node.end_reason == Some(EndReason::JobEnded));
        let end = ended_nodes.filter_map(get_sampled_span).map(|span| span.end).min();
        let last_seen = end.unwrap_or(last_sample);
        let has_ended = end.is_some() || last_sample + MAX_SAMPLE_GAP_SECONDS < now;
        job.state = (!has_ended).then_some(State::Running);
        job.end = has_ended.then_some(last_seen);
        job.elapsed_seconds = job.start.and_then(|start| u32::try_from(last_seen - start).ok());
        jobs.push(job);
    }
    jobs.reverse();
    runs::merge_duplicates(&mut jobs);
    jobs
}

#[cfg(test)]
mod tests {
    use model::{JobMetadata, NodeRecording};

    use super::*;
    use crate::test_support::make_node;

    #[test]
    fn run_ends_with_its_script_and_not_with_a_later_probe() {
        let metadata = JobMetadata { raw_id: "7".into(), id: "7".into(), captured_at: 1000, ..JobMetadata::default() };
        let nodes =
            vec![make_node("a", &[(1.0, 5)]), NodeRecording { end_reason: None, ..make_node("b", &[(0.0, 0); 6]) }];
        assert_eq!(reconstruct_runs(&Recording { metadata: vec![metadata], nodes }, 1070)[0].elapsed_seconds, Some(10));
    }
}
