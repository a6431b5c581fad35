//! The waiting tasks that have equal needs, in a line for each scope that they would go to.
//!
//! Invariant: a task can start only in a dirty scope, which is one that has gained a task or some
//! room since the last binding, or in one whose line it has yet to join.

use std::mem;

use super::line::Line;
use super::position::{Position, Rank, Tickets};
use crate::model::{Locality, Map, Topology};
use crate::task::keys::TaskKey;
use crate::task::outlook::Outlook;
use crate::task::tasks::Tasks;
use crate::task::workers::{Fleet, Scope, WorkerSet};

#[derive(Debug, Default)]
struct ScopeLine {
    line: Line<Position<TaskKey>>,
    dirty: bool,
}

#[derive(Debug, Default)]
pub(in crate::task) struct Queue {
    len: u64,
    lines: Map<Scope, ScopeLine>,
    /// The tasks that have yet to join the lines of their hosts, and those of their racks. That is
    /// put off, since a task that finds room at once never needs them.
    unfiled: [Line<Position<TaskKey>>; 2],
    dirty: Vec<Scope>,
    /// Whether no open worker fitted at the last try, so that only freed ones need a look.
    exhausted: bool,
    pub(in crate::task) outlook: Outlook,
}

impl Queue {
    /// The scope whose line has every task of the queue.
    pub(in crate::task) const ALL: Scope = Scope::Eager;

    pub(in crate::task) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn join(&mut self, position: Position<TaskKey>, tickets: &Tickets) {
        self.len += 1;
        self.file(Self::ALL, position, tickets);
    }

    /// Counts a task out whose ticket was revoked. The lines drop it when they come across it.
    pub(super) fn leave(&mut self) {
        self.len -= 1;
    }

    /// Lets a task of the queue go to the workers of `scope`.
    pub(super) fn file(&mut self, scope: Scope, position: Position<TaskKey>, tickets: &Tickets) {
        let entry = self.lines.entry(scope).or_default();
        entry.line.push(position, tickets.live());
        if !mem::replace(&mut entry.dirty, true) {
            self.dirty.push(scope);
        }
    }

    /// Notes that a task may go to its hosts, or to their racks.
    pub(super) fn file_later(
        &mut self,
        level: Locality,
        position: Position<TaskKey>,
        tickets: &Tickets,
    ) {
        self.unfiled[level as usize].push(position, tickets.live());
    }

    /// Whether at least half of its tasks have yet to join their hosts' lines.
    pub(super) fn is_mostly_new(&self) -> bool {
        2 * self.unfiled[Locality::Host as usize].len() as u64 >= self.len
    }

    /// Does all the filing that was put off.
    pub(super) fn file_all(&mut self, tickets: &Tickets, tasks: &Tasks, topology: &Topology) {
        let next = |line: &mut Line<_>| line.pop_if(tickets.live(), |_| true);
        while let Some(position) = next(&mut self.unfiled[Locality::Host as usize]) {
            for host in tasks[position.who()].wanted_hosts() {
                self.file(Scope::Host(host), position, tickets);
            }
        }
        while let Some(position) = next(&mut self.unfiled[Locality::Rack as usize]) {
            let racks =
                || tasks[position.who()].wanted_hosts().filter_map(|it| topology.rack_of(it));
            for (index, rack) in racks().enumerate() {
                if !racks().take(index).any(|earlier| earlier == rack) {
                    self.file(Scope::Rack(rack), position, tickets);
                }
            }
        }
    }

    pub(super) fn first(&mut self, scope: Scope, tickets: &Tickets) -> Option<Position<TaskKey>> {
        let first = self.lines.get_mut(&scope).and_then(|entry| entry.line.first(tickets.live()));
        self.exhausted &= first.is_some() || scope != Scope::Everywhere;
        first
    }

    /// Takes the first task out of its line, although it keeps its ticket and is still counted.
    pub(super) fn pop(&mut self, tickets: &Tickets) -> Option<Position<TaskKey>> {
        self.lines.get_mut(&Self::ALL)?.line.pop_if(tickets.live(), |_| true)
    }

    /// Appends the first `count` tasks of a line to `out`, down to the rank `last` if one is given.
    pub(super) fn copy_first(
        &mut self,
        scope: Scope,
        count: usize,
        last: Option<Rank>,
        tickets: &Tickets,
        out: &mut Vec<Position<TaskKey>>,
    ) {
        if let Some(entry) = self.lines.get_mut(&scope) {
            entry.line.copy_first(
                count,
                tickets.live(),
                |it| last.is_none_or(|last| it.rank() <= last),
                out,
            );
        }
    }

    /// Every task of the queue, in order.
    pub(super) fn all(&self, tickets: &Tickets) -> Vec<TaskKey> {
        let lined = self.lines.get(&Self::ALL).into_iter().flat_map(|entry| entry.line.iter());
        let mut all = Vec::from_iter(lined.filter(|&position| tickets.live()(position)));
        all.sort_unstable();
        all.into_iter().map(Position::who).collect()
    }

    pub(in crate::task) fn is_exhausted(&self) -> bool {
        self.exhausted
    }

    /// No worker anywhere has room for the queue's tasks.
    pub(in crate::task) fn exhaust(&mut self) {
        self.exhausted = true;
    }

    /// Has the next binding try every scope and every worker.
    pub(in crate::task) fn try_everywhere(&mut self) {
        self.exhausted = false;
        for (&scope, entry) in &mut self.lines {
            if !mem::replace(&mut entry.dirty, true) {
                self.dirty.push(scope);
            }
        }
    }

    /// Takes and visits the scopes in which a task might start now, given the workers that were `freed`.
    pub(super) fn take_dirty(
        &mut self,
        fleet: &Fleet,
        freed: &WorkerSet,
        mut visit: impl FnMut(&mut Self, Scope),
    ) {
        if freed.len() > self.lines.len() {
            self.try_everywhere();
        } else {
            for scope in freed.iter().flat_map(|worker| fleet[worker].scopes()) {
                if self.lines.get_mut(&scope).is_some_and(|it| !mem::replace(&mut it.dirty, true)) {
                    self.dirty.push(scope);
                }
            }
        }
        while let Some(scope) = self.dirty.pop() {
            self.lines.entry(scope).or_default().dirty = false;
            if !fleet.open(scope).is_empty() {
                visit(self, scope);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::HostId;
    use crate::support::Key;
    use crate::task::keys::WorkerKey;
    use crate::task::workers::fleet_of;

    #[test]
    fn a_scope_is_tried_again_only_when_it_gains_room() {
        let (mut queue, mut tickets, fleet) =
            (Queue::default(), Tickets::default(), fleet_of(&[1, 1]));
        let (position, near) = (tickets.give(TaskKey::new(0), 0, false), Scope::Host(HostId(1)));
        queue.join(position, &tickets);
        queue.file(near, position, &tickets);
        let mut dirty_after_freeing = |worker| {
            let mut freed = WorkerSet::default();
            freed.extend([WorkerKey::new(worker)]);
            let mut dirty = Vec::new();
            queue.take_dirty(&fleet, &freed, |_, scope| dirty.push(scope));
            dirty
        };
        assert_eq!([0, 0, 1].map(&mut dirty_after_freeing), [vec![near], vec![], vec![near]]);
    }
}
