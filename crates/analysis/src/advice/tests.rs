//! Tests of the advice as a whole, on variations of one job.

use model::{GIB, Job, MIB, MemorySource, ResourceRequest, Sampling, SchedulerKind, SchedulerTraits, State};

use super::compute::{Advice, compute_advice};
use super::reason::{MemoryDecision, Reason};
use crate::run_summary::PageCache;
use crate::test_support::{group_jobs, make_job};

fn advise_modified_job(modify: impl Fn(&mut Job)) -> Advice {
    let mut job = make_job("1", "a", 1000);
    modify(&mut job);
    compute_advice(&group_jobs(&[job])[0])
}

fn get_advised_request(modify: impl Fn(&mut Job)) -> ResourceRequest {
    advise_modified_job(modify).advised
}

#[test]
fn serial_job_gets_one_cpu_and_time_to_run_on_it() {
    let request = get_advised_request(|_| {});
    assert_eq!(request.cpu_count, Some(1));
    assert!((1200 * MIB..1800 * MIB).contains(&request.memory_bytes.unwrap()), "{request:?}");
    assert!((6300..12_000).contains(&request.time_limit_seconds.unwrap()), "{request:?}");
    assert!(get_advised_request(|job| job.time_limit_seconds = Some(3700)).time_limit_seconds > Some(6300));
}

#[test]
fn kill_raises_its_limit_and_lowers_nothing() {
    let request = get_advised_request(|job| job.state = Some(State::OutOfMemory));
    assert_eq!(
        (request.memory_bytes, request.time_limit_seconds, request.cpu_count),
        (Some(16 * GIB), Some(36_000), Some(4))
    );
    let request = get_advised_request(|job| {
        job.state = Some(State::Timeout);
        job.time_limit_seconds = Some(3600);
    });
    assert_eq!((request.memory_bytes, request.time_limit_seconds), (Some(8 * GIB), Some(7200)));
}

#[test]
fn unreliable_figure_lowers_nothing() {
    assert_eq!(get_advised_request(|job| job.usage.sampling = Some(Sampling::Sparse)).memory_bytes, Some(8 * GIB));
    assert_eq!(get_advised_request(|job| job.usage.memory_upper_bound_bytes = None).memory_bytes, Some(8 * GIB));
    assert_eq!(
        get_advised_request(|job| job.usage.memory_upper_bound_bytes = Some(u64::MAX)).memory_bytes,
        Some(8 * GIB)
    );
    assert_eq!(get_advised_request(|job| job.usage.cpu_seconds = None).cpu_count, Some(4));
}

#[test]
fn polled_peak_lowers_memory_only_after_an_hour() {
    let get_advised_memory = |seconds| {
        let request = get_advised_request(|job| {
            job.scheduler =
                SchedulerKind::new("polling", SchedulerTraits { polls_sessions: true, ..SchedulerTraits::default() });
            job.usage.sampling = Some(Sampling::Sampled);
            job.usage.memory_source = Some(MemorySource::Accounting);
            job.elapsed_seconds = Some(seconds);
        });
        request.memory_bytes.unwrap()
    };
    assert_eq!(get_advised_memory(3599), 8 * GIB);
    assert!(get_advised_memory(3600) < 2 * GIB);
}

#[test]
fn early_failure_changes_nothing() {
    let advice = advise_modified_job(|job| {
        job.state = Some(State::Failed);
        job.elapsed_seconds = Some(2);
    });
    assert_eq!((advice.has_changes(), advice.reasons), (false, vec![Reason::NoInformativeRun]));
}

#[test]
fn possible_shared_memory_is_kept_and_possible_cache_raises_nothing() {
    for (source, sampling) in
        [(MemorySource::Accounting, Sampling::Partial), (MemorySource::Measured, Sampling::Sampled)]
    {
        let get_advised_memory = |upper_bound| {
            let request = get_advised_request(|job| {
                job.usage.memory_peak_bytes = Some(100 * MIB);
                job.usage.memory_upper_bound_bytes = Some(upper_bound);
                job.usage.memory_source = Some(source);
                job.usage.sampling = Some(sampling);
            });
            request.memory_bytes.unwrap()
        };
        assert!((2 * GIB..4 * GIB).contains(&get_advised_memory(2 * GIB)));
        assert_eq!(get_advised_memory(8 * GIB), 8 * GIB);
    }
}

#[test]
fn page_cache_is_stated_as_a_fact_only_where_it_is_known() {
    for (includes_page_cache, page_cache) in [(true, PageCache::Included), (false, PageCache::Possible)] {
        let advice = advise_modified_job(|job| {
            job.usage.memory_upper_bound_bytes = Some(8 * GIB);
            job.usage.includes_page_cache = Some(includes_page_cache);
            job.usage.memory_source = Some(MemorySource::Measured);
            job.usage.sampling = Some(Sampling::Sampled);
        });
        let expected =
            Reason::Memory { is_per_node: false, decision: MemoryDecision::Keep { peak_bytes: 8 * GIB, page_cache } };
        assert!(advice.reasons.contains(&expected), "{:?}", advice.reasons);
    }
}

#[test]
fn ranks_are_not_cut_but_their_idle_threads_are() {
    for cpu_count in [4, 16] {
        let request = get_advised_request(|job| {
            job.task_count = Some(4);
            job.cpu_count = Some(cpu_count);
        });
        assert_eq!(request.cpu_count, Some(4));
    }
    assert_eq!(get_advised_request(|job| job.node_count = Some(2)).cpu_count, Some(4));
}

#[test]
fn array_with_few_large_tasks_is_split() {
    let tasks: Vec<Job> =
        (1..=20).map(|index| make_job(&format!("9_{index}"), "a", if index == 7 { 5000 } else { 300 })).collect();
    let advice = compute_advice(&group_jobs(&tasks)[0]);
    assert!(advice.advised.memory_bytes > Some(5000 * MIB));
    assert_eq!(advice.split.iter().map(|part| part.indexes.as_str()).collect::<Vec<_>>(), ["1-6,8-20", "7"]);
    assert!(advice.split[0].advice.advised.memory_bytes < Some(500 * MIB));
}
