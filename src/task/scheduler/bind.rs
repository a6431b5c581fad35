//! Waiting tasks meet free slots: by priority, then nearest first, then in order of arrival.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::mem;

use super::TaskScheduler;
use crate::model::{Locality, Map};
use crate::task::fleet::{Need, Scope};
use crate::task::pool::Pool;
use crate::task::queue::Queue;
use crate::task::table::Key;

/// A line whose first task might start. The least is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    rank: Reverse<i32>,
    level: Locality,
    /// That of the first task. A queue's host lines share one, so that they come up together.
    ticket: u64,
    pool: u32,
    source: Source,
    /// No earlier worker of the scope has room.
    from_worker: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Line(usize, Scope),
    Gangs,
}

type Turns = BinaryHeap<Reverse<Turn>>;

impl Turn {
    fn new(first: Key, pool: u32, source: Source) -> Self {
        let level = match source {
            Source::Line(_, scope) => scope.level(),
            Source::Gangs => Locality::Anywhere,
        };
        Self { rank: first.rank, level, ticket: first.ticket, pool, source, from_worker: 0 }
    }

    /// The queue whose tasks it would match to hosts, and at which priority.
    fn batch(&self) -> Option<(u32, usize, Reverse<i32>)> {
        match self.source {
            Source::Line(queue, Scope::Host(_)) => Some((self.pool, queue, self.rank)),
            _ => None,
        }
    }
}

impl TaskScheduler {
    /// Starts all that can start in the pools that changed.
    pub(super) fn bind(&mut self, pools: &[u32]) {
        let (mut turns, mut freed) = (Turns::new(), Map::default());
        for &pool in pools {
            let workers = mem::take(&mut self.pools[pool].fleet.freed);
            if self.pools[pool].fleet.free_slots > 0 {
                self.gather_turns(pool, &workers, &mut turns);
            }
            freed.insert(pool, workers);
        }
        while let Some(Reverse(turn)) = turns.pop() {
            match turn.source {
                Source::Line(queue, Scope::Host(_)) => self.serve_hosts(turn, queue, &mut turns),
                Source::Line(queue, scope) => {
                    turns.extend(
                        self.serve_line(turn, queue, scope, &freed[&turn.pool]).map(Reverse),
                    );
                }
                Source::Gangs => turns.extend(self.serve_gangs(turn).map(Reverse)),
            }
        }
    }

    fn gather_turns(&mut self, pool: u32, freed: &BTreeSet<u32>, turns: &mut Turns) {
        turns
            .extend(self.next_gang(pool).map(|gang| Reverse(Turn::new(gang, pool, Source::Gangs))));
        let (Pool { queues, fleet, .. }, live) = (&mut self.pools[pool], self.table.live());
        for (index, queue) in queues.values_mut().enumerate() {
            let Some(head) = queue.first(Queue::ALL, live) else {
                continue;
            };
            turns.extend(queue.take_stirred(fleet, freed).into_iter().filter_map(|scope| {
                let turn = Turn::new(queue.first(scope, live)?, pool, Source::Line(index, scope));
                let ticket = if turn.level == Locality::Host { head.ticket } else { turn.ticket };
                Some(Reverse(Turn { ticket, ..turn }))
            }));
        }
    }

    /// Takes every host line of one queue and priority, and matches their tasks as a whole.
    fn serve_hosts(&mut self, first: Turn, queue: usize, turns: &mut Turns) {
        let mut batch = vec![first];
        while turns.peek().is_some_and(|next| next.0.batch() == first.batch()) {
            batch.extend(turns.pop().map(|turn| turn.0));
        }
        let scope_of = |turn: &Turn| match turn.source {
            Source::Line(_, scope) => Some(scope),
            Source::Gangs => None,
        };
        let scopes: Vec<_> = batch.iter().filter_map(scope_of).collect();
        // Tasks fill one worker of a host before the next, so most need no search.
        let mut filling = Map::default();
        for (task, host) in self.match_hosts(first.pool, queue, first.rank, &scopes) {
            let pool = &self.pools[first.pool];
            let (worker, room) = filling.entry(host).or_insert((0, 0));
            if *room == 0 {
                let open = pool.fleet.open(Scope::Host(host)).range(*worker..);
                (*worker, *room) = first_fit(pool, queue, open).unwrap_or_default();
            }
            if *room > 0 {
                *room -= 1;
                self.start_waiting(task, *worker);
            }
        }
        // What is left of this priority has no room, so only lower ones get another turn.
        let pool = &mut self.pools[first.pool];
        for (turn, scope) in batch.into_iter().zip(scopes) {
            if !pool.fleet.open(scope).is_empty()
                && let Some(next) = pool.queues[queue].first(scope, self.table.live())
                && next.rank > turn.rank
            {
                turns.push(Reverse(Turn { rank: next.rank, ..turn }));
            }
        }
    }

    /// Starts the first task of one line, and returns the line's next turn.
    fn serve_line(
        &mut self,
        turn: Turn,
        queue: usize,
        scope: Scope,
        freed: &BTreeSet<u32>,
    ) -> Option<Turn> {
        let pool = &mut self.pools[turn.pool];
        let first = pool.queues[queue].first(scope, self.table.live())?;
        if first.ticket != turn.ticket {
            return Some(Turn { rank: first.rank, ticket: first.ticket, ..turn });
        }
        let everywhere = scope == Scope::Everywhere;
        let open = pool.fleet.open(scope);
        let found = match everywhere && pool.queues[queue].exhausted {
            true => first_fit(
                pool,
                queue,
                freed.range(turn.from_worker..).filter(|at| open.contains(at)),
            ),
            false => first_fit(pool, queue, open.range(turn.from_worker..)),
        };
        let Some((worker, _)) = found else {
            pool.queues[queue].exhausted |= everywhere;
            return None;
        };
        self.start_waiting(first.index, worker);
        Some(Turn { from_worker: worker, ..turn })
    }

    fn start_waiting(&mut self, task: u32, worker: u32) {
        let entry = &self.table.entries[task];
        let key =
            Key { rank: Reverse(entry.priority), ticket: self.table.ticket(task), index: task };
        if let Some(gang) = self.leading_gang(entry.pool).filter(|&gang| gang < key) {
            self.gangs[gang.index].overtaken = true;
        }
        self.dequeue(task);
        self.start(task, worker);
    }

    /// Starts a pool's first gang. It overtakes none that only waits for room, in any of its pools.
    fn serve_gangs(&mut self, turn: Turn) -> Option<Turn> {
        let first = self.next_gang(turn.pool)?;
        if first.ticket != turn.ticket {
            return Some(Turn::new(first, turn.pool, Source::Gangs));
        }
        let pools: Vec<_> = self.gangs[first.index].parts.iter().map(|part| part.pool).collect();
        let leads_all = pools.into_iter().all(|pool| self.next_gang(pool) == Some(first));
        (leads_all && self.try_gang(first.index)).then_some(turn)
    }
}

/// The first of `workers` with room for a queue's tasks, and for how many.
fn first_fit<'a>(
    pool: &Pool,
    queue: usize,
    workers: impl Iterator<Item = &'a u32>,
) -> Option<(u32, u32)> {
    let need = Need::of_queue(pool.queues.get_index(queue)?);
    workers.map(|&worker| (worker, pool.fleet.room(worker, need))).find(|&(_, room)| room > 0)
}
