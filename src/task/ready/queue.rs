//! The waiting tasks that have equal needs, in a line for each scope that they would go to.
//!
//! Invariant: a task can start only in a dirty scope, which is one that has gained a task or some
//! room since the last binding, or in one whose line it has yet to join.

use std::mem;

use super::line::Line;
use super::position::{Position, Rank, Tickets};
use crate::model::{HostId, Locality, Map, Topology};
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
struct ScopeLines {
    hosts_and_racks: Map<Scope, ScopeLine>,
    everywhere: ScopeLine,
    eager: ScopeLine,
}

impl ScopeLines {
    #[inline(always)]
    fn get_mut(&mut self, scope: Scope) -> Option<&mut ScopeLine> {
        match scope {
            Scope::Everywhere => Some(&mut self.everywhere),
            Scope::Eager => Some(&mut self.eager),
            _ => self.hosts_and_racks.get_mut(&scope),
        }
    }

    #[inline(always)]
    fn entry(&mut self, scope: Scope) -> &mut ScopeLine {
        match scope {
            Scope::Everywhere => &mut self.everywhere,
            Scope::Eager => &mut self.eager,
            _ => self.hosts_and_racks.entry(scope).or_default(),
        }
    }
}

/// The scopes whose lines are marked as dirty.
#[derive(Debug, Default)]
struct DirtyScopes {
    hosts: Vec<Scope>,
    wider: Vec<Scope>,
}

impl DirtyScopes {
    #[inline]
    fn add(&mut self, scope: Scope, entry: &mut ScopeLine) {
        if !mem::replace(&mut entry.dirty, true) {
            if scope.level() == Locality::Host { &mut self.hosts } else { &mut self.wider }
                .push(scope);
        }
    }
}

#[derive(Debug, Default)]
pub(in crate::task) struct Queue {
    len: u64,
    lines: ScopeLines,
    /// The tasks that have yet to join the lines of their hosts, and those of their racks. That is
    /// put off, since a task that finds room at once never needs them.
    unfiled: [Line<Position<TaskKey>>; 2],
    dirty: DirtyScopes,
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
    #[inline(always)]
    pub(super) fn file(&mut self, scope: Scope, position: Position<TaskKey>, tickets: &Tickets) {
        let entry = self.lines.entry(scope);
        entry.line.push(position, tickets.live());
        self.dirty.add(scope, entry);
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

    /// Does the filing in the lines of hosts that was put off.
    #[inline]
    pub(super) fn file_by_host(&mut self, tickets: &Tickets, tasks: &Tasks) {
        while let Some(position) = self.next_unfiled(Locality::Host, tickets) {
            for host in tasks[position.who()].wanted_hosts() {
                self.file(Scope::Host(host), position, tickets);
            }
        }
    }

    /// The same for the lines of racks.
    pub(super) fn file_by_rack(&mut self, tickets: &Tickets, tasks: &Tasks, topology: &Topology) {
        while let Some(position) = self.next_unfiled(Locality::Rack, tickets) {
            let racks =
                || tasks[position.who()].wanted_hosts().filter_map(|it| topology.rack_of(it));
            for (index, rack) in racks().enumerate() {
                if !racks().take(index).any(|earlier| earlier == rack) {
                    self.file(Scope::Rack(rack), position, tickets);
                }
            }
        }
    }

    #[inline]
    fn next_unfiled(&mut self, level: Locality, tickets: &Tickets) -> Option<Position<TaskKey>> {
        self.unfiled[level as usize].pop_if(tickets.live(), |_| true)
    }

    #[inline(always)]
    pub(super) fn first(&mut self, scope: Scope, tickets: &Tickets) -> Option<Position<TaskKey>> {
        let first = self.lines.get_mut(scope).and_then(|entry| entry.line.first(tickets.live()));
        self.exhausted &= first.is_some() || scope != Scope::Everywhere;
        first
    }

    /// A task near the front of a host's line that still waits.
    #[inline]
    pub(super) fn peek(&self, host: HostId, tickets: &Tickets) -> Option<Position<TaskKey>> {
        const DEPTH: usize = 4;
        let line = &self.lines.hosts_and_racks.get(&Scope::Host(host))?.line;
        line.iter().take(DEPTH).find(|&position| tickets.live()(position))
    }

    /// Takes the first task out of its line, although it keeps its ticket and is still counted.
    pub(super) fn pop(&mut self, tickets: &Tickets) -> Option<Position<TaskKey>> {
        self.lines.entry(Self::ALL).line.pop_if(tickets.live(), |_| true)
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
        if let Some(entry) = self.lines.get_mut(scope) {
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
        let lined = self.lines.eager.line.iter();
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
        for (&scope, entry) in &mut self.lines.hosts_and_racks {
            self.dirty.add(scope, entry);
        }
        for scope in [Scope::Everywhere, Scope::Eager] {
            self.dirty.add(scope, self.lines.entry(scope));
        }
    }

    /// Takes the hosts on which a task might start now, given the workers that were `freed`, and
    /// visits each with the first task of its line.
    #[inline]
    pub(super) fn take_dirty_hosts(
        &mut self,
        (fleet, freed): (&Fleet, &WorkerSet),
        tickets: &Tickets,
        mut visit: impl FnMut(Scope, Position<TaskKey>),
    ) {
        if self.has_fewer_lines_than(freed) {
            self.try_everywhere();
        } else {
            for host in freed.iter().filter_map(|worker| fleet[worker].host) {
                self.mark(Scope::Host(host));
            }
        }
        while let Some(scope) = self.dirty.hosts.pop() {
            let Some(entry) = self.lines.get_mut(scope) else { continue };
            entry.dirty = false;
            if !fleet.open(scope).is_empty()
                && let Some(first) = entry.line.first(tickets.live())
            {
                visit(scope, first);
            }
        }
    }

    /// Whether a task might start in a scope wider than a host although no worker was freed.
    pub(super) fn has_wider_news(&self) -> bool {
        !self.dirty.wider.is_empty() || self.unfiled[Locality::Rack as usize].len() > 0
    }

    /// Takes and visits the wider scopes in which a task might start now.
    pub(super) fn take_dirty_wider(
        &mut self,
        (fleet, freed): (&Fleet, &WorkerSet),
        mut visit: impl FnMut(Scope),
    ) {
        // Otherwise every line was marked along with those of the hosts.
        if !self.has_fewer_lines_than(freed) {
            let scopes = freed.iter().flat_map(|worker| fleet[worker].scopes());
            scopes
                .filter(|scope| scope.level() > Locality::Host)
                .for_each(|scope| self.mark(scope));
        }
        while let Some(scope) = self.dirty.wider.pop() {
            self.lines.entry(scope).dirty = false;
            if !fleet.open(scope).is_empty() {
                visit(scope);
            }
        }
    }

    /// Whether marking every line is quicker than finding those of the `freed` workers.
    fn has_fewer_lines_than(&self, freed: &WorkerSet) -> bool {
        self.lines.hosts_and_racks.len() + 2 < freed.len()
    }

    #[inline]
    fn mark(&mut self, scope: Scope) {
        if let Some(entry) = self.lines.get_mut(scope) {
            self.dirty.add(scope, entry);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            queue.take_dirty_hosts((&fleet, &freed), &tickets, |scope, _| dirty.push(scope));
            dirty
        };
        assert_eq!([0, 0, 1].map(&mut dirty_after_freeing), [vec![near], vec![], vec![near]]);
    }
}
