//! The times for which a store holds all jobs of some users.

use jiff::tz::TimeZone;
use model::{Filter, Span, SpanSet};
use store::{Coverage, CoverageDepth};

use crate::notice::Notice;

const ALL_TIME: Span = Span { start: 0, end: i64::MAX };

/// The times that `entries` cover for every one of `users`, or for all users if that is empty.
pub(crate) fn find_covered_times(entries: &[Coverage], users: &[String]) -> SpanSet {
    let find_for_user = |user: Option<&String>| -> SpanSet {
        let applies = |entry: &&Coverage| entry.user.is_none() || entry.user.as_ref() == user;
        entries.iter().filter(applies).map(|entry| entry.span).collect()
    };
    if users.is_empty() {
        return find_for_user(None);
    }
    let gaps: SpanSet = users.iter().flat_map(|user| find_for_user(Some(user)).find_gaps(ALL_TIME)).collect();
    gaps.find_gaps(ALL_TIME).into_iter().collect()
}

/// A file covers the whole days from its first record to its last.
pub(crate) fn extend_imports_to_days(mut entries: Vec<Coverage>, zone: &TimeZone) -> Vec<Coverage> {
    for entry in entries.iter_mut().filter(|entry| entry.depth == CoverageDepth::Imported) {
        entry.span = analysis::usage::extend_to_whole_days(entry.span, zone).unwrap_or(entry.span);
    }
    entries
}

/// As [`find_covered_times`]. Where all users are requested but only some are stored for `range`, it returns the
/// coverage of those, and a notice that names them.
pub(crate) fn find_best_coverage(entries: &[Coverage], users: &[String], range: Span) -> (SpanSet, Option<Notice>) {
    let covered = find_covered_times(entries, users);
    if !users.is_empty() || covered.overlaps(range) {
        return (covered, None);
    }
    let mut stored_users: Vec<String> = entries.iter().filter_map(|entry| entry.user.clone()).collect();
    stored_users.sort();
    stored_users.dedup();
    let covered = find_covered_times(entries, &stored_users);
    (covered, (!stored_users.is_empty()).then_some(Notice::StoreHasSomeUsers(stored_users)))
}

/// The time range of `filter`, up to `now`.
pub(crate) fn get_time_range(filter: &Filter, now: i64) -> Span {
    Span { start: filter.since.unwrap_or(0), end: filter.until.unwrap_or(i64::MAX).min(now + 1) }
}
