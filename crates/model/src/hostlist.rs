//! Host lists in range notation: `n[01-03,7],gpu2`.

use crate::{Text, text};

/// The limit on the hosts in one list. The largest clusters have about 160,000.
pub const MAX_HOSTS: u64 = 200_000;
const MAX_NAME_BYTES: usize = 255;
/// Of `u64::MAX`.
const MAX_DIGITS: usize = 20;

/// A host list exceeds [`MAX_HOSTS`] or the limit on the length of a name.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a host list is past the limit of {MAX_HOSTS} hosts, of {MAX_NAME_BYTES} bytes each")]
pub struct HostListTooLarge;

/// Splits at the commas outside brackets.
fn split_patterns(list: &str) -> impl Iterator<Item = &str> {
    let mut is_in_brackets = false;
    list.split(move |c| {
        is_in_brackets = c == '[' || (is_in_brackets && c != ']');
        c == ',' && !is_in_brackets
    })
    .filter(|pattern| !pattern.is_empty())
}

/// `(first, last, width)` of `01-03` or `7`.
fn parse_range(text: &str) -> Option<(u64, u64, usize)> {
    let parse_bound = |digits: &str| {
        (!digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit())).then(|| crate::parse_leading_number(digits))
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let start = parse_bound(first)?;
    let end = parse_bound(last)?;
    (start <= end && first.len() <= MAX_DIGITS).then_some((start, end, first.len()))
}

/// Splits a pattern around its first bracket. One that holds no numbers is part of a name.
fn split_bracket(pattern: &str) -> Option<(&str, &str, &str)> {
    let (head, rest) = pattern.split_once('[')?;
    let (ranges, tail) = rest.split_once(']')?;
    ranges.split(',').all(|part| parse_range(part).is_some()).then_some((head, ranges, tail))
}

/// The number of hosts in `list`, without expanding it.
#[inline]
pub fn count_hosts(list: &str) -> Result<u32, HostListTooLarge> {
    let is_one_name = list.len() <= MAX_NAME_BYTES && !list.bytes().any(|b| b == b'[' || b == b',');
    if is_one_name { Ok(u32::from(!list.is_empty())) } else { count_ranges(list) }
}

fn count_ranges(list: &str) -> Result<u32, HostListTooLarge> {
    let mut total = 0;
    for mut pattern in split_patterns(list) {
        let mut hosts = 1u64;
        let mut name_bytes = 0;
        while let Some((head, ranges, tail)) = split_bracket(pattern) {
            let sizes =
                ranges.split(',').filter_map(parse_range).map(|(first, last, _)| (last - first).saturating_add(1));
            let size = sizes.fold(0, u64::saturating_add);
            hosts = hosts.saturating_mul(size);
            name_bytes += head.len() + 1;
            pattern = tail;
        }
        total = hosts.saturating_add(total);
        if total > MAX_HOSTS || name_bytes + pattern.len() > MAX_NAME_BYTES {
            return Err(HostListTooLarge);
        }
    }
    Ok(total as u32)
}

/// The hosts in order. A list that [`count_hosts`] rejects expands to none; parsers reject such lists.
pub fn expand(list: &str) -> Vec<Text> {
    let Ok(total) = count_hosts(list) else { return Vec::new() };
    let mut hosts = Vec::with_capacity(total as usize);
    for pattern in split_patterns(list) {
        expand_pattern("", pattern, &mut hosts);
    }
    hosts
}

fn expand_pattern(prefix: &str, pattern: &str, hosts: &mut Vec<Text>) {
    let Some((head, ranges, tail)) = split_bracket(pattern) else {
        return hosts.push(text!("{prefix}{pattern}"));
    };
    for (first, last, width) in ranges.split(',').filter_map(parse_range) {
        for number in first..=last {
            expand_pattern(&text!("{prefix}{head}{number:0width$}"), tail, hosts);
        }
    }
}

/// Joins hosts into a list, keeping their order.
pub fn compress<S: AsRef<str>>(hosts: &[S]) -> Text {
    fn split_number(host: &str) -> (&str, &str) {
        let stem = host.trim_end_matches(|c: char| c.is_ascii_digit());
        if host.len() - stem.len() > 9 || host.contains('[') { (host, "") } else { host.split_at(stem.len()) }
    }
    if let [only] = hosts {
        return only.as_ref().into();
    }
    let hosts: Vec<_> = hosts.iter().map(|host| split_number(host.as_ref())).collect();
    let is_consecutive = |a: &(&str, &str), b: &(&str, &str)| {
        a.1.len() == b.1.len() && a.1.parse::<u64>().ok().map(|n| n + 1) == b.1.parse().ok()
    };
    let groups = hosts.chunk_by(|a, b| a.0 == b.0 && !a.1.is_empty() && !b.1.is_empty()).map(|group| {
        if let [(stem, digits)] = group {
            return format!("{stem}{digits}");
        }
        let ranges = group.chunk_by(is_consecutive).map(|run| match run {
            [first, .., last] => format!("{}-{}", first.1, last.1),
            _ => run[0].1.to_owned(),
        });
        format!("{}[{}]", group[0].0, ranges.collect::<Vec<_>>().join(","))
    });
    groups.collect::<Vec<_>>().join(",").into()
}

/// A host's name without its domain.
pub fn strip_domain(host: &str) -> &str {
    host.split('.').next().unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn padding_and_several_brackets_are_kept() {
        assert_eq!(expand("n[08-10,7],gpu2"), ["n08", "n09", "n10", "n7", "gpu2"]);
        assert_eq!(expand("r[1-2]n[1,3]x"), ["r1n1x", "r1n3x", "r2n1x", "r2n3x"]);
        assert_eq!(expand("[host]"), ["[host]"]);
    }

    #[test]
    fn huge_range_is_rejected_without_expansion() {
        assert_eq!(count_hosts("n[1-999999999]"), Err(HostListTooLarge));
        assert_eq!(count_hosts("a[1-1000]b[1-1000]"), Err(HostListTooLarge));
        assert_eq!(count_hosts(&"a[1]".repeat(10_000)), Err(HostListTooLarge));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn expand_inverts_compress(hosts in prop::collection::vec("(a|b-)[01]?[0-9]?", 0..20)) {
            prop_assert_eq!(expand(&compress(&hosts)), hosts);
        }
    }
}
