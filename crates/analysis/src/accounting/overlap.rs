//! Sums over the steps that ran at the same time.

use model::{Job, Step, StepKind};

/// The order of events within one second: steps end before others start, and a step of no length overlaps neither.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    End,
    Instant,
    Start,
}

pub(super) fn get_numbered_steps(job: &Job) -> impl Iterator<Item = &Step> + Clone {
    job.steps.iter().filter(|step| step.kind == StepKind::Numbered)
}

/// The highest sum of `get_amount` over the numbered steps that ran concurrently. Steps without times are merged in by
/// `combine_untimed`: `u64::max` gives a lower bound, and addition an upper bound.
pub(super) fn find_max_concurrent_sum(
    job: &Job,
    get_amount: impl Fn(&Step) -> u64,
    combine_untimed: fn(u64, u64) -> u64,
) -> u64 {
    let steps = get_numbered_steps(job);
    if steps.clone().nth(1).is_none() {
        return steps.map(get_amount).sum();
    }
    let mut events: Vec<(i64, Event, u64)> = Vec::new();
    let mut untimed_amount = 0;
    let mut max_amount = 0;
    for step in steps {
        let amount = get_amount(step);
        max_amount = amount.max(max_amount);
        let Some(start) = step.start else {
            untimed_amount = combine_untimed(untimed_amount, amount);
            continue;
        };
        let is_running = step.state.is_some_and(|state| !state.has_ended());
        let computed_end =
            if is_running { None } else { step.elapsed_seconds.map(|seconds| start + i64::from(seconds)) };
        match step.end.or(computed_end).unwrap_or(i64::MAX) {
            end if end <= start => events.push((start, Event::Instant, amount)),
            end => events.extend([(start, Event::Start, amount), (end, Event::End, amount)]),
        }
    }
    events.sort_unstable();
    let mut sum = 0u128;
    let mut max_sum = 0;
    for (_, event, amount) in events {
        let amount = u128::from(amount);
        match event {
            Event::End => sum -= amount,
            Event::Instant => max_sum = max_sum.max(sum + amount),
            Event::Start => {
                sum += amount;
                max_sum = max_sum.max(sum);
            }
        }
    }
    combine_untimed(u64::try_from(max_sum).unwrap_or(u64::MAX), untimed_amount).max(max_amount)
}
