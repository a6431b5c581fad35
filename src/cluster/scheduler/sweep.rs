//! One pass over the waiting asks, in the order in which they are served.
//!
//! Asks may come and go during a sweep. One that comes may be missed, so another sweep must follow.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::lines::{AskKey, Entry, LineKey, Lines, Place, Sequence};
use crate::model::OrderedMap;
use crate::share::{QueueKey, QueueTree, Ranking, Turns};

/// The rounds of a sweep, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Round {
    /// Asks that a guarantee covers.
    Guaranteed,
    /// The head of each queue that other queues have long been passing.
    Starving,
    /// All asks, the queue that borrows least first.
    Surplus,
}

/// The next ask of each line of a queue that is still open in this round.
#[derive(Debug)]
struct Heads {
    sequence: Sequence,
    heap: BinaryHeap<Reverse<(Place, AskKey, LineKey)>>,
}

impl Heads {
    fn open(&mut self, lines: &Lines, line: LineKey) {
        let first = lines.after(line, self.sequence, None).next();
        self.heap.extend(first.map(|(place, ask)| Reverse((place, ask, line))));
    }

    fn first(&mut self, lines: &Lines) -> Option<AskKey> {
        loop {
            let &Reverse((place, ask, line)) = self.heap.peek()?;
            if lines.is_at(ask, line, self.sequence, place) {
                return Some(ask);
            }
            self.skip_to(lines, |_| true);
        }
    }

    fn skip_to(&mut self, lines: &Lines, mut is_wanted: impl FnMut(AskKey) -> bool) {
        if let Some(Reverse((place, ask, line))) = self.heap.pop() {
            let next =
                lines.after(line, self.sequence, Some((place, ask))).find(|&(_, it)| is_wanted(it));
            self.heap.extend(next.map(|(place, ask)| Reverse((place, ask, line))));
        }
    }
}

#[derive(Debug)]
pub(super) struct Sweep {
    round: Round,
    heads: OrderedMap<QueueKey, Heads>,
    /// `None` while only one queue waits.
    turns: Option<Turns>,
    /// The queues that are left in the starving round, the last first.
    starving: Vec<QueueKey>,
    /// The queue of the ask that was handed out last.
    current: Option<QueueKey>,
}

impl Sweep {
    /// A round of a sweep. Of the starving round, `is_starved` says which heads belong in it.
    pub(super) fn new(
        round: Round,
        lines: &Lines,
        tree: &QueueTree,
        is_starved: impl Fn(&Entry) -> bool,
    ) -> Self {
        let mut heads = OrderedMap::<_, Heads>::default();
        for (queue, line) in lines.lines() {
            let fresh = || Heads { sequence: Sequence::Service, heap: BinaryHeap::new() };
            heads.entry(queue).or_insert_with(fresh).open(lines, line);
        }
        let mut sweep = Self { round, heads, turns: None, starving: Vec::new(), current: None };
        if round == Round::Starving {
            let heads = sweep.heads.values_mut().filter_map(|heads| heads.first(lines));
            let mut starved: Vec<_> =
                heads.map(|key| lines.get(key)).filter(|it| is_starved(it)).collect();
            starved.sort_by_key(|entry| Reverse(entry.unserved_since));
            sweep.starving = starved.into_iter().map(|entry| entry.queue).collect();
        } else if sweep.heads.len() > 1 {
            let ranking = if round == Round::Guaranteed {
                Ranking::GuaranteesFirst
            } else {
                Ranking::Borrowing
            };
            let turns = sweep.turns.insert(Turns::new(ranking));
            sweep.heads.keys().for_each(|&queue| turns.refresh(tree, queue));
        }
        sweep
    }

    pub(super) fn round(&self) -> Round {
        self.round
    }

    /// Whether other queues wait for their turn too.
    pub(super) fn is_contested(&self) -> bool {
        self.heads.len() > 1
    }

    /// The ask whose turn it is. It stays so until one of the other methods moves on.
    pub(super) fn peek(&mut self, lines: &Lines, tree: &QueueTree) -> Option<AskKey> {
        loop {
            let queue = match (self.round, &self.turns) {
                (Round::Starving, _) => self.starving.pop()?,
                (_, Some(turns)) => turns.first()?,
                (_, None) => *self.heads.keys().next()?,
            };
            self.current = Some(queue);
            match self.heads.get_mut(&queue).and_then(|heads| heads.first(lines)) {
                None => self.close_queue(tree),
                found => return found,
            }
        }
    }

    /// Whether it is still the turn of `ask`.
    pub(super) fn is_at(&self, ask: AskKey) -> bool {
        let heads = self.current.and_then(|queue| self.heads.get(&queue));
        heads
            .and_then(|heads| heads.heap.peek())
            .is_some_and(|Reverse((_, first, _))| *first == ask)
    }

    /// Notes that the present ask's queue holds more.
    pub(super) fn served(&mut self, tree: &QueueTree) {
        if let Some((turns, queue)) = self.turns.as_mut().zip(self.current) {
            turns.refresh(tree, queue);
        }
    }

    /// Moves on to the next ask of the same line that `is_wanted`.
    pub(super) fn skip_to(&mut self, lines: &Lines, is_wanted: impl FnMut(AskKey) -> bool) {
        if let Some(heads) = self.current_heads() {
            heads.skip_to(lines, is_wanted);
        }
    }

    /// Gives up on the present ask's line for this round.
    pub(super) fn close_line(&mut self) {
        self.current_heads().map(|heads| heads.heap.pop());
    }

    /// Gives up on the present ask's queue for this round.
    pub(super) fn close_queue(&mut self, tree: &QueueTree) {
        if let Some(queue) = self.current.take() {
            self.heads.swap_remove(&queue);
            self.turns.iter_mut().for_each(|turns| turns.remove(tree, queue));
        }
    }

    /// Takes the rest of `queue` shortest first, and says whether that is a change.
    pub(super) fn backfill(&mut self, lines: &Lines, queue: QueueKey) -> bool {
        let in_order = |heads: &&mut Heads| heads.sequence == Sequence::Service;
        let Some(heads) =
            self.heads.get_mut(&queue).filter(in_order).filter(|_| self.round != Round::Starving)
        else {
            return false;
        };
        heads.sequence = Sequence::Backfill;
        for Reverse((.., line)) in std::mem::take(&mut heads.heap) {
            heads.open(lines, line);
        }
        true
    }

    fn current_heads(&mut self) -> Option<&mut Heads> {
        self.heads.get_mut(&self.current?)
    }
}
