//! Whose turn it is during one binding: by rank, then nearest first, then by ticket.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::position::{Position, Rank, Ticket};
use super::queues::QueueKey;
use crate::model::Locality;
use crate::support::Key;
use crate::task::keys::{PoolKey, WorkerKey};
use crate::task::workers::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::task) enum Claimant {
    /// The tasks of a queue that would go to a scope.
    Tasks(QueueKey, Scope),
    /// All tasks of a queue, most of which are in no host's line yet.
    Newcomers(QueueKey),
    /// The lines of a queue's racks and wider scopes. Tasks near their data often take all the
    /// room, so these get turns of their own only when this one comes up.
    Wider(QueueKey),
    Gangs,
}

/// A line whose first task or gang might start. The least is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::task) struct Turn {
    pub(in crate::task) rank: Rank,
    level: Locality,
    ticket: Ticket,
    pub(in crate::task) pool: PoolKey,
    pub(in crate::task) claimant: Claimant,
    /// No earlier worker of the scope has room.
    pub(in crate::task) from_worker: WorkerKey,
}

impl Turn {
    pub(in crate::task) fn new<K: Copy>(
        first: Position<K>,
        pool: PoolKey,
        claimant: Claimant,
    ) -> Self {
        let level = match claimant {
            Claimant::Tasks(_, scope) => scope.level(),
            Claimant::Newcomers(_) => Locality::Host,
            Claimant::Wider(_) => Locality::Rack,
            Claimant::Gangs => Locality::Anywhere,
        };
        Self {
            rank: first.rank(),
            level,
            ticket: first.ticket(),
            pool,
            claimant,
            from_worker: WorkerKey::new(0),
        }
    }

    /// Gives it another's ticket. A queue's host lines share one, so that they come up together.
    pub(super) fn alongside(self, ticket: Ticket) -> Self {
        Self { ticket, ..self }
    }

    pub(in crate::task) fn is_for<K: Copy>(self, first: Position<K>) -> bool {
        self.ticket == first.ticket()
    }

    /// The same line's turn, now that `first` leads it.
    pub(in crate::task) fn led_by<K: Copy>(self, first: Position<K>) -> Self {
        Self { rank: first.rank(), ticket: first.ticket(), ..self }
    }

    pub(in crate::task) fn at_rank(self, rank: Rank) -> Self {
        Self { rank, ..self }
    }

    /// The turn of a line within this one's scope, no later than any of its tasks could be.
    pub(super) fn narrowed(self, queue: QueueKey, scope: Scope) -> Self {
        Self { level: scope.level(), claimant: Claimant::Tasks(queue, scope), ..self }
    }

    /// What the host lines that are matched together have in common.
    fn batch(&self) -> Option<(PoolKey, QueueKey, Rank)> {
        match self.claimant {
            Claimant::Tasks(queue, Scope::Host(_)) => Some((self.pool, queue, self.rank)),
            _ => None,
        }
    }

    pub(in crate::task) fn from(self, from_worker: WorkerKey) -> Self {
        Self { from_worker, ..self }
    }
}

#[derive(Debug, Default)]
pub(in crate::task) struct Turns(BinaryHeap<Reverse<Turn>>);

impl Turns {
    #[inline]
    pub(in crate::task) fn add(&mut self, turns: impl IntoIterator<Item = Turn>) {
        turns.into_iter().for_each(|turn| self.0.push(Reverse(turn)));
    }

    pub(in crate::task) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(in crate::task) fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub(in crate::task) fn pop(&mut self) -> Option<Turn> {
        self.0.pop().map(|turn| turn.0)
    }

    /// Whether the next turn is of another host line with the queue and rank of `first`.
    pub(in crate::task) fn has_host_line_like(&self, first: &Turn) -> bool {
        self.0.peek().is_some_and(|next| next.0.batch() == first.batch())
    }

    /// Takes the host lines that have the queue and rank of `first`, which has just been popped.
    /// Returns each line's turn and scope, those of `first` included.
    pub(in crate::task) fn take_host_lines(&mut self, first: Turn) -> (Vec<Turn>, Vec<Scope>) {
        let mut turns = vec![first];
        while self.has_host_line_like(&first) {
            turns.extend(self.pop());
        }
        let scope = |turn: &Turn| match turn.claimant {
            Claimant::Tasks(_, scope) => Some(scope),
            _ => None,
        };
        let scopes = turns.iter().filter_map(scope).collect();
        (turns, scopes)
    }
}
