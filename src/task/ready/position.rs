//! The order of service. Nothing else decides who is ahead of whom.
//!
//! Invariant: a ticket is issued once, so a position that was given up never becomes live again.

use std::cmp::Reverse;

use crate::model::grown;
use crate::support::Key;
use crate::task::keys::TaskKey;

/// Work of a lower rank is served before any of a higher one, however much nearer that is to its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::task) struct Rank(Reverse<i32>);

/// The place within a rank: retries first, and then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::task) struct Ticket(u64);

/// Where a task or a gang stands in line. Less goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::task) struct Position<K> {
    rank: Rank,
    ticket: Ticket,
    who: K,
}

impl<K: Copy> Position<K> {
    pub(in crate::task) fn who(self) -> K {
        self.who
    }

    pub(in crate::task) fn rank(self) -> Rank {
        self.rank
    }

    pub(in crate::task) fn ticket(self) -> Ticket {
        self.ticket
    }

    pub(in crate::task) fn is_ahead_of<Other>(self, other: Position<Other>) -> bool {
        (self.rank, self.ticket) < (other.rank, other.ticket)
    }

    /// The same place, taken by `who`, as a gang's members take their gang's.
    pub(in crate::task) fn for_member<Other>(self, who: Other) -> Position<Other> {
        Position { rank: self.rank, ticket: self.ticket, who }
    }
}

#[derive(Debug, Default)]
pub(super) struct Tickets {
    /// By task: its ticket while it is in line, or zero. It is small enough to stay in the cache.
    held: Vec<u64>,
    issued: u64,
}

impl Tickets {
    const FIRST_TRY: u64 = 1 << 63;

    /// A new position at the back of the line, or of the retries.
    pub(super) fn issue<K>(&mut self, who: K, priority: i32, retry: bool) -> Position<K> {
        self.issued += 1;
        let ticket = Ticket(self.issued + if retry { 0 } else { Self::FIRST_TRY });
        Position { rank: Rank(Reverse(priority)), ticket, who }
    }

    pub(super) fn give(&mut self, task: TaskKey, priority: i32, retry: bool) -> Position<TaskKey> {
        let position = self.issue(task, priority, retry);
        *grown(&mut self.held, task.index()) = position.ticket.0;
        position
    }

    pub(super) fn revoke(&mut self, task: TaskKey) {
        self.held[task.index()] = 0;
    }

    pub(super) fn position(&self, task: TaskKey, priority: i32) -> Option<Position<TaskKey>> {
        let ticket = Ticket(*self.held.get(task.index()).filter(|ticket| **ticket > 0)?);
        Some(Position { rank: Rank(Reverse(priority)), ticket, who: task })
    }

    /// The test of whether a task still stands at a position.
    pub(super) fn live(&self) -> impl Fn(Position<TaskKey>) -> bool + Copy {
        |position| self.held[position.who.index()] == position.ticket.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn priority_goes_first_then_retries_then_arrival() {
        let mut tickets = Tickets::default();
        let arrivals = [("a", 0, false), ("b", 0, false), ("retry", 0, true), ("urgent", 1, false)];
        let mut line = arrivals.map(|(who, priority, retry)| tickets.issue(who, priority, retry));
        line.sort();
        assert_eq!(line.map(Position::who), ["urgent", "retry", "a", "b"]);
    }

    #[test]
    fn a_task_that_comes_back_does_not_revive_its_old_position() {
        let (mut tickets, task) = (Tickets::default(), TaskKey::new(0));
        let old = tickets.give(task, 0, false);
        tickets.revoke(task);
        let new = tickets.give(task, 0, false);
        assert_eq!([old, new].map(tickets.live()), [false, true]);
    }
}
