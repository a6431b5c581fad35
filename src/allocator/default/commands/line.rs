//! One profile's commands that have no container, in the order of service.
//!
//! Invariant: each is in the line, and in the line of every host that it prefers.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Bound;

use crate::model::{HostId, Map};

/// Where a command stands. Less goes first. The members of a gang differ only in their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::allocator::default) struct Position {
    pub(in crate::allocator::default) priority: Reverse<i32>,
    pub(super) first_try: bool,
    pub(super) ticket: u64,
    pub(in crate::allocator::default) id: u64,
}

/// Commands that may pass each other for the sake of locality.
pub(super) type Run = (Bound<Position>, Bound<Position>);

#[derive(Clone, Debug, Default)]
pub(in crate::allocator::default) struct Line {
    all: BTreeSet<Position>,
    by_host: Map<HostId, BTreeSet<Position>>,
    in_gangs: BTreeSet<Position>,
    /// How many have ever joined or left.
    turnover: u64,
}

impl Line {
    pub(super) fn join(&mut self, position: Position, hosts: &[HostId], in_gang: bool) {
        self.turnover += 1;
        self.all.insert(position);
        self.in_gangs.extend(in_gang.then_some(position));
        for &host in hosts {
            self.by_host.entry(host).or_default().insert(position);
        }
    }

    pub(super) fn leave(&mut self, position: Position, hosts: &[HostId]) {
        self.turnover += 1;
        self.all.remove(&position);
        self.in_gangs.remove(&position);
        for host in hosts {
            if self
                .by_host
                .get_mut(host)
                .is_some_and(|line| line.remove(&position) && line.is_empty())
            {
                self.by_host.remove(host);
            }
        }
    }

    /// The runs in order. Each is one gang, or the commands of one priority between two gangs.
    pub(super) fn runs(&self) -> impl Iterator<Item = Run> {
        let run_from = |first: &Position| {
            let last = match self.in_gangs.range(first..).next() {
                Some(member) if member == first => {
                    Bound::Included(Position { id: u64::MAX, ..*first })
                }
                Some(member) if member.priority == first.priority => Bound::Excluded(*member),
                _ => Bound::Included(Position {
                    first_try: true,
                    ticket: u64::MAX,
                    id: u64::MAX,
                    ..*first
                }),
            };
            (Bound::Included(*first), last)
        };
        std::iter::successors(self.all.first().map(run_from), move |(_, last)| {
            let after = match *last {
                Bound::Included(last) => Bound::Excluded(last),
                Bound::Excluded(next) => Bound::Included(next),
                Bound::Unbounded => return None,
            };
            self.all.range((after, Bound::Unbounded)).next().map(run_from)
        })
    }

    pub(super) fn within(&self, run: Run) -> impl Iterator<Item = Position> {
        self.all.range(run).copied()
    }

    pub(super) fn preferring(&self, host: HostId, run: Run) -> impl Iterator<Item = Position> {
        self.by_host.get(&host).into_iter().flat_map(move |line| line.range(run)).copied()
    }

    pub(in crate::allocator::default) fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = Position> + Clone {
        self.all.iter().copied()
    }

    pub(in crate::allocator::default) fn len(&self) -> u32 {
        self.all.len() as u32
    }

    pub(in crate::allocator::default) fn has_preferences(&self) -> bool {
        !self.by_host.is_empty()
    }

    pub(in crate::allocator::default) fn turnover(&self) -> u64 {
        self.turnover
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_at_a_gang_and_at_a_lower_priority() {
        let mut line = Line::default();
        for (id, priority, ticket, in_gang) in [
            (1, 0, 1, false),
            (2, 0, 2, false),
            (3, 0, 3, true),
            (4, 0, 3, true),
            (5, 0, 4, false),
            (6, 9, 5, false),
        ] {
            line.join(
                Position { priority: Reverse(priority), first_try: true, ticket, id },
                &[],
                in_gang,
            );
        }
        let runs =
            Vec::from_iter(line.runs().map(|run| Vec::from_iter(line.within(run).map(|it| it.id))));
        assert_eq!(runs, [&[6][..], &[1, 2], &[3, 4], &[5]]);
    }
}
