//! The simulated nodes: what really runs, and the messages on their way.
//!
//! Orders reach a node in the order of sending. Its reports may overtake each other. Either may be
//! repeated. A node starts whatever it is told to, whether or not it has room.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::fit::{Load, Machine, Room};
use super::plan::node_index;
use crate::cluster::{Executor, ExecutorId};
use crate::model::{Exit, ExitCause, Time};
use crate::sim::rng::Rng;

/// Where an executor was told to run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seat {
    pub(super) id: ExecutorId,
    pub(super) node: usize,
    pub(super) kind: usize,
    pub(super) rank: Option<u32>,
    pub(super) size: Load,
    /// A bit for each address.
    pub(super) gpus: u8,
}

impl Seat {
    pub(super) fn new(executor: &Executor, kinds: &[(Load, u32)]) -> Self {
        let addresses = executor.devices().iter().flat_map(|it| it.addresses());
        let gpus =
            addresses.filter_map(|it| it.parse::<u8>().ok()).fold(0, |all, at| all | 1 << at);
        let (node, kind) = (node_index(executor.node()), executor.profile().get() as usize);
        Self { id: executor.id(), node, kind, rank: executor.rank(), size: kinds[kind].0, gpus }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Order {
    /// With the length of its work, if that ends.
    Launch(Seat, Option<Duration>),
    Kill(ExecutorId),
    Query,
}

#[derive(Clone, Debug)]
pub(super) enum Report {
    Started(ExecutorId),
    Exited(ExecutorId, Exit),
    Running(usize, Vec<ExecutorId>),
}

#[derive(Clone, Debug)]
enum Pending {
    Order(usize, Order),
    End(usize, ExecutorId, Exit),
    Report(Report),
}

#[derive(Debug)]
pub(super) struct Host {
    pub(super) machine: Machine,
    pub(super) is_up: bool,
    pub(super) running: BTreeMap<ExecutorId, Seat>,
    seen: BTreeSet<ExecutorId>,
    last_order: Time,
}

impl Host {
    pub(super) fn is_overfilled(&self) -> bool {
        let seats = self.running.values();
        seats
            .fold(Room::idle(&self.machine), |room, it| room.less(it.size, it.gpus))
            .is_overfilled()
    }
}

#[derive(Debug)]
pub(super) struct Nodes {
    pub(super) hosts: Vec<Host>,
    rng: Rng,
    /// The most seconds that a message or a stop takes. With 0, nothing is repeated either.
    lag: u32,
    pending: BTreeMap<(Time, u64), Pending>,
    arranged: u64,
}

impl Nodes {
    pub(super) fn new(machines: &[Machine], rng: Rng, lag: u32) -> Self {
        let host = |&machine| {
            let (running, seen) = Default::default();
            Host { machine, is_up: true, running, seen, last_order: Time::ZERO }
        };
        let hosts = machines.iter().map(host).collect();
        Self { hosts, rng, lag, pending: BTreeMap::new(), arranged: 0 }
    }

    pub(super) fn runs(&self, seat: &Seat) -> bool {
        self.hosts[seat.node].running.contains_key(&seat.id)
    }

    pub(super) fn send(&mut self, now: Time, node: usize, order: Order) {
        for _ in 0..if self.hosts[node].is_up { self.copies() } else { 0 } {
            let at = self.hosts[node].last_order.max(now + self.rng.delay(self.lag));
            self.hosts[node].last_order = at;
            self.arrange(at, Pending::Order(node, order.clone()));
        }
    }

    /// Has a process end, unless it has by then.
    pub(super) fn end(&mut self, at: Time, seat: &Seat, exit: Exit) {
        self.arrange(at, Pending::End(seat.node, seat.id, exit));
    }

    /// Stops a node with all that it runs. The orders on their way to it are lost.
    pub(super) fn crash(&mut self, node: usize) {
        self.hosts[node].is_up = false;
        self.hosts[node].running.clear();
        self.pending.retain(
            |_, it| !matches!(it, Pending::Order(to, _) | Pending::End(to, ..) if *to == node),
        );
    }

    /// Reports what a node runs now, to arrive at `at`.
    pub(super) fn list(&mut self, at: Time, node: usize) {
        let running = self.hosts[node].running.keys().copied().collect();
        self.report(at, Report::Running(node, running));
    }

    /// Moves the nodes on, as far as the next report that has reached the master.
    pub(super) fn poll(&mut self, now: Time) -> Option<Report> {
        loop {
            match self.pending.first_entry().filter(|first| first.key().0 <= now)?.remove() {
                Pending::Report(report) => return Some(report),
                Pending::Order(node, order) => self.obey(now, node, order),
                Pending::End(node, id, exit) => {
                    if self.hosts[node].running.remove(&id).is_some() {
                        self.report(now, Report::Exited(id, exit));
                    }
                }
            }
        }
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.pending.first_key_value().map(|((at, _), _)| *at)
    }

    fn obey(&mut self, now: Time, node: usize, order: Order) {
        let (host, killed) = (&mut self.hosts[node], || Exit::from_code(137));
        match order {
            Order::Launch(seat, work) if host.seen.insert(seat.id) => {
                host.running.insert(seat.id, seat);
                self.report(now, Report::Started(seat.id));
                work.iter()
                    .for_each(|&it| self.end(now + it, &seat, Exit::new(ExitCause::Succeeded)));
            }
            Order::Launch(..) => {}
            Order::Kill(id) if host.running.contains_key(&id) => {
                let at = now + self.rng.delay(self.lag);
                self.arrange(at, Pending::End(node, id, killed()));
            }
            Order::Kill(id) => self.report(now, Report::Exited(id, killed())),
            Order::Query => self.list(now, node),
        }
    }

    fn report(&mut self, now: Time, report: Report) {
        for copy in 0..self.copies() {
            let at = now + self.rng.delay(self.lag * (1 + 5 * copy));
            self.arrange(at, Pending::Report(report.clone()));
        }
    }

    fn copies(&mut self) -> u32 {
        1 + u32::from(self.lag > 0 && self.rng.chance(8))
    }

    fn arrange(&mut self, at: Time, pending: Pending) {
        self.arranged += 1;
        self.pending.insert((at, self.arranged), pending);
    }
}
