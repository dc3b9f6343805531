//! Time intervals, and sets of them.

/// The half-open interval from `start` to `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// Inclusive.
    pub start: i64,
    /// Exclusive.
    pub end: i64,
}

impl Span {
    /// The length, or 0 if `end` is before `start`.
    #[inline]
    pub fn duration_seconds(self) -> i64 {
        (self.end - self.start).max(0)
    }

    /// The time in both spans, which is empty if they are disjoint.
    #[inline]
    pub fn intersect(self, other: Span) -> Span {
        Span { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// The smallest span that contains both.
    #[inline]
    pub fn hull(self, other: Span) -> Span {
        Span { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// Whether the intersection is not empty.
    pub fn overlaps(self, other: Span) -> bool {
        self.intersect(other).duration_seconds() > 0
    }
}

/// A set of times, as sorted spans that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpanSet(Vec<Span>);

impl SpanSet {
    /// The spans, in order.
    pub fn as_slice(&self) -> &[Span] {
        &self.0
    }

    /// The smallest span that contains the set, unless that is empty.
    pub fn hull(&self) -> Option<Span> {
        Some(self.0.first()?.hull(*self.0.last()?))
    }

    /// Whether the set contains any time of `span`.
    pub fn overlaps(&self, span: Span) -> bool {
        self.0
            .get(self.0.partition_point(|member| member.end <= span.start))
            .is_some_and(|member| member.overlaps(span))
    }

    /// The parts of `range` that are not in the set.
    pub fn find_gaps(&self, range: Span) -> Vec<Span> {
        let mut gaps = Vec::new();
        let mut start = range.start;
        for member in self.0.iter().filter(|member| member.overlaps(range)) {
            gaps.push(Span { start, end: member.start });
            start = member.end;
        }
        gaps.push(Span { start, end: range.end });
        gaps.retain(|gap| gap.duration_seconds() > 0);
        gaps
    }
}

impl FromIterator<Span> for SpanSet {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut spans: Vec<Span> = spans.into_iter().filter(|span| span.duration_seconds() > 0).collect();
        spans.sort_unstable();
        spans.dedup_by(|next, previous| {
            let is_contiguous = next.start <= previous.end;
            if is_contiguous {
                *previous = previous.hull(*next);
            }
            is_contiguous
        });
        Self(spans)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_the_complement_of_the_merged_spans() {
        let span = |start, end| Span { start, end };
        let set: SpanSet = [span(20, 30), span(0, 5), span(5, 10), span(22, 25)].into_iter().collect();
        assert_eq!(set.as_slice(), [span(0, 10), span(20, 30)]);
        assert_eq!(set.find_gaps(span(3, 40)), [span(10, 20), span(30, 40)]);
        assert!(set.overlaps(span(9, 12)) && !set.overlaps(span(10, 20)));
    }
}
