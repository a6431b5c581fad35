//! A count of recent events, in bounded memory.

use std::collections::VecDeque;
use std::time::Duration;

use super::rows::{Row, deadline, left};
use crate::model::{Error, Time};

/// Counts events for a span of time each. An event whose age is exactly the span still counts.
///
/// The count is exact up to `EXACT` distinct moments. Past that, an event may lapse with the one
/// before it, early by at most one part in `EXACT` of the span.
#[derive(Clone, Debug, Default)]
pub(super) struct Window<const EXACT: u32> {
    groups: VecDeque<Group>,
    total: u64,
}

/// Events that lapse together.
#[derive(Clone, Copy, Debug)]
struct Group {
    counts_until: Time,
    /// The total before this group, so that a count needs no sum.
    earlier: u64,
}

impl<const EXACT: u32> Window<EXACT> {
    /// Adds an event and returns the count.
    #[inline]
    pub(super) fn add(&mut self, now: Time, span: Duration) -> u32 {
        while self.groups.front().is_some_and(|group| group.counts_until < now) {
            self.groups.pop_front();
        }
        let counts_until = now + span;
        let crowded = self.groups.len() >= EXACT as usize;
        let slack = if crowded { span / EXACT } else { Duration::ZERO };
        if self.groups.back().is_none_or(|last| last.counts_until + slack < counts_until) {
            self.groups.push_back(Group { counts_until, earlier: self.total });
        }
        self.total += 1;
        self.count_from(0)
    }

    /// Moves the latest event to `now`, also if it has lapsed.
    pub(super) fn renew_latest(&mut self, now: Time, span: Duration) {
        if let Some(last) = self.groups.back() {
            self.total -= 1;
            if last.earlier == self.total {
                self.groups.pop_back();
            }
        }
        self.add(now, span);
    }

    #[inline]
    pub(super) fn count(&self, now: Time) -> u32 {
        let none_lapsed = self.groups.front().is_none_or(|group| group.counts_until >= now);
        let lapsed = || self.groups.partition_point(|group| group.counts_until < now);
        self.count_from(if none_lapsed { 0 } else { lapsed() })
    }

    #[inline]
    fn count_from(&self, group: usize) -> u32 {
        let count = self.groups.get(group).map_or(0, |group| self.total - group.earlier);
        count.try_into().unwrap_or(u32::MAX)
    }

    /// The time left and the size of each group that still counts.
    pub(super) fn save(&self, now: Time) -> impl Iterator<Item = u64> {
        let ends = self.groups.iter().skip(1).map(|next| next.earlier).chain([self.total]);
        let live = self.groups.iter().zip(ends).filter(move |(group, _)| group.counts_until >= now);
        live.flat_map(move |(group, end)| {
            [left(now, group.counts_until), (end - group.earlier).min(u32::MAX.into())]
        })
    }

    pub(super) fn restore(now: Time, span: Duration, row: &Row<'_>) -> Result<Self, Error> {
        let (pairs, odd) = row.values.as_chunks::<2>();
        if !odd.is_empty() || !pairs.is_sorted_by_key(|[left, _]| left) {
            return Err(row.damaged());
        }
        let mut window = Self::default();
        for &[left, size] in pairs {
            if !(1..=u32::MAX.into()).contains(&size) {
                return Err(row.damaged());
            }
            // The span may have been shortened since, and the groups must stay in order.
            let counts_until = deadline(now, left).min(now + span);
            window.groups.push_back(Group { counts_until, earlier: window.total });
            window.total += size;
        }
        Ok(window)
    }
}
