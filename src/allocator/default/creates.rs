//! The create view: one pending worker for each container that the table asks for.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::DefaultAllocator;
use super::ledger::{Slot, State};
use crate::model::message::{Create, Grant, Request, StopReason, View};
use crate::model::{
    ContainerId, Error, Exit, ExitCause, HostId, HostName, Locality, Map, OrderedSet, ProfileId,
    clip,
};

const RETRY: Duration = Duration::from_secs(1);
/// How many hosts a create names when it may land elsewhere, and when it may not.
const PREFERRED_HOSTS: usize = 3;
const REQUIRED_HOSTS: usize = 256;

#[derive(Debug)]
pub(super) struct PendingWorker {
    slot: Slot,
    /// `None` for a worker that an earlier incarnation created.
    order: Option<Order>,
    /// The manager's word on why it has not started.
    pub(super) waiting: Option<String>,
    retry_queued: bool,
}

#[derive(Debug)]
struct Order {
    create: Create,
    first_choice: Option<HostId>,
    /// How far the table had come in naming hosts.
    hosts_named: u64,
}

impl DefaultAllocator {
    /// Makes the next decision compare every pending worker with the table.
    pub(super) fn recheck_creates(&mut self) {
        if self.view == View::Create {
            self.unsynced.clear();
            self.unsynced.extend(0..self.classes.len() as u32);
        }
    }

    pub(super) fn sync_creates(&mut self) {
        if self.paused || self.view != View::Create {
            return;
        }
        let mut classes = std::mem::take(&mut self.unsynced);
        classes.sort_by_key(|&class| {
            (Reverse(self.demand.at(class as usize).profile().priority()), class)
        });
        classes.dedup();
        // All deletes go before any create, so that the live workers never pass the target.
        let room: Vec<_> =
            classes.iter().map(|&class| self.withdraw_unwanted(class as usize)).collect();
        for (&class, room) in classes.iter().zip(room) {
            for relax in Locality::ALL {
                self.create_workers(class as usize, relax, room[relax as usize]);
            }
        }
        self.unsynced.clear();
        self.resend_due_creates();
    }

    /// Deletes the pending workers that the table has no place for, and returns how many more it
    /// has a place for at each relax limit.
    fn withdraw_unwanted(&mut self, class: usize) -> [u32; 3] {
        let avoid = self.avoided_names();
        let lanes = self.table.lanes(self.classes[class].id);
        let (mut room, mut window) = ([0; 3], self.config.max_pending_creates());
        for (room, rows) in room.iter_mut().zip(lanes) {
            *room = rows.total().min(window);
            window -= *room;
        }
        // Older workers, and those that the manager is not known to be stuck on, are kept first.
        let mut pending: Vec<_> = self.classes[class].pending_workers.values().collect();
        pending.sort_by_key(|worker| (worker.order.is_none(), worker.waiting.is_some()));
        let mut claims = Map::<(Locality, HostId), u32>::default();
        let mut unwanted = Vec::new();
        for worker in pending {
            let stuck = worker.waiting.is_some();
            let (lane, stale) = match &worker.order {
                None => (room.iter().rposition(|room| *room > 0).unwrap_or(0), false),
                Some(order) => {
                    let (relax, rows) = (order.create.relax, &lanes[order.create.relax as usize]);
                    let strict = relax < Locality::Anywhere;
                    let outdated = order.create.avoid != avoid
                        || (self.has_choice(class, relax)
                            && strict
                            && order.hosts_named != rows.hosts_named());
                    let unclaimed = order.first_choice.filter(|_| strict).is_some_and(|host| {
                        let claims = claims.entry((relax, host)).or_default();
                        *claims += 1;
                        *claims > rows.on_host(host)
                    });
                    (relax as usize, unclaimed || (stuck && outdated))
                }
            };
            match room[lane] {
                0 => unwanted.push((worker.slot, StopReason::Surplus)),
                _ if stale => unwanted.push((worker.slot, StopReason::Misplaced)),
                _ => room[lane] -= 1,
            }
        }

        for (slot, reason) in unwanted {
            self.give_up(slot, Exit::new(ExitCause::Released), reason);
        }

        room
    }

    /// Whether a worker at `relax` may be on any of the table's hosts, and not just on its own.
    fn has_choice(&self, class: usize, relax: Locality) -> bool {
        relax == self.demand.at(class).relax()
    }

    fn create_workers(&mut self, class: usize, relax: Locality, count: u32) {
        if count == 0 {
            return;
        }
        let rows = &self.table.lanes(self.classes[class].id)[relax as usize];
        let (hosts, hosts_named): (Vec<_>, _) = (rows.hosts().collect(), rows.hosts_named());
        let mut claims = Map::<HostId, u32>::default();
        let orders =
            self.classes[class].pending_workers.values().filter_map(|worker| worker.order.as_ref());
        for host in orders
            .filter(|order| order.create.relax == relax)
            .filter_map(|order| order.first_choice)
        {
            *claims.entry(host).or_default() += 1;
        }
        // Hosts take turns, each for as many workers as it is wished for.
        let unclaimed =
            |at: usize| hosts[at].1.saturating_sub(claims.get(&hosts[at].0).copied().unwrap_or(0));
        let mut turns: std::collections::VecDeque<_> =
            (0..hosts.len()).map(|at| (at, unclaimed(at))).filter(|(_, left)| *left > 0).collect();
        let breadth = match relax {
            Locality::Anywhere => PREFERRED_HOSTS,
            _ if self.has_choice(class, relax) => REQUIRED_HOSTS,
            _ => 1,
        };
        for _ in 0..count {
            let turn = turns.pop_front();
            if turn.is_none() && relax < Locality::Anywhere {
                return;
            }
            turns.extend(turn.filter(|(_, left)| *left > 1).map(|(at, left)| (at, left - 1)));
            let named = turn.map(|(at, _)| {
                hosts[at..].iter().chain(&hosts[..at]).take(breadth).map(|(host, _)| *host)
            });
            self.create_worker(
                class,
                relax,
                &named.into_iter().flatten().collect::<Vec<_>>(),
                hosts_named,
            );
        }
    }

    fn create_worker(&mut self, class: usize, relax: Locality, hosts: &[HostId], hosts_named: u64) {
        let (worker, slot) = self.issue_container(class);
        let avoid = self.avoided_names();
        let topology = self.demand.topology();
        let racks: OrderedSet<_> =
            hosts.iter().filter_map(|host| topology.rack_of(*host)).collect();
        let create = Create {
            worker,
            profile: self.demand.at(class).shared_profile().clone(),
            hosts: hosts.iter().map(|host| topology.name(*host).clone()).collect(),
            racks: racks.into_iter().filter_map(|rack| topology.rack_name(rack).cloned()).collect(),
            relax,
            avoid,
        };
        self.requests.push_back(Request::Create(create.clone()));
        self.ledger.assign(slot, worker, State::Pending, self.now + self.config.create_timeout());
        self.note_pending(slot);
        if let Some(pending) = self.pending_mut(slot) {
            pending.order =
                Some(Order { create, first_choice: hosts.first().copied(), hosts_named });
        }
    }

    /// Enters a pending entry among its class's pending workers.
    pub(super) fn note_pending(&mut self, slot: Slot) {
        let class = self.class_of(slot);
        self.ledger[slot].flags.launched = true;
        let pending = PendingWorker { slot, order: None, waiting: None, retry_queued: false };
        self.classes[class]
            .pending_workers
            .extend(self.ledger[slot].worker().map(|worker| (worker, pending)));
        self.unsynced.push(class as u32);
    }

    fn avoided_names(&mut self) -> Arc<[HostName]> {
        let names = self.hosts.avoided_names.get_or_insert_with(|| {
            let mut names: Vec<_> = self
                .hosts
                .avoided
                .iter()
                .map(|host| self.demand.topology().name(*host).clone())
                .collect();
            names.sort();
            names.into()
        });
        names.clone()
    }

    fn pending_mut(&mut self, slot: Slot) -> Option<&mut PendingWorker> {
        let (class, worker) = (self.class_of(slot), self.ledger[slot].worker()?);
        self.classes[class].pending_workers.get_mut(&worker)
    }

    /// Takes a worker out of the pending ones, and returns the order that created it.
    pub(super) fn take_pending(&mut self, slot: Slot) -> Option<Create> {
        let (class, worker) = (self.class_of(slot), self.ledger[slot].worker()?);
        self.unsynced.push(class as u32);
        Some(self.classes[class].pending_workers.remove(&worker)?.order?.create)
    }

    /// The manager has said where a known worker is.
    pub(super) fn bound(&mut self, slot: Slot, host: HostId, grant: Grant) {
        self.ledger[slot].flags.accounted_for = true;
        if self.ledger[slot].host().is_some() {
            return;
        }
        let (class, state) = (self.class_of(slot), self.ledger[slot].state());
        if state != State::Pending {
            self.count_out(slot);
        }
        let refused = self.hosts.refuses(host, grant.node()) || self.is_at_cap(host);
        self.ledger.place(slot, host);
        self.ledger[slot].describe(
            grant.resources.filter(|size| *size != self.classes[class].size),
            grant.details,
        );
        if state != State::Pending {
            self.count_in(slot);
            if state == State::Running {
                self.count_running(slot);
            }
        } else if refused {
            self.give_up(slot, Exit::new(ExitCause::Released), StopReason::AvoidedHost);
            self.consume_ask(class);
            self.steer_away_from(host);
            self.pause_class(
                class,
                format!("the manager placed a worker on {}, which is avoided", grant.host),
            );
        } else {
            self.start_pending(slot);
        }
    }

    /// For a manager that says that a worker has started and not, or not yet, where.
    #[inline]
    pub(super) fn start_without_host(&mut self, slot: Slot) {
        if self.ledger[slot].state() == State::Pending {
            self.start_pending(slot);
        }
    }

    fn start_pending(&mut self, slot: Slot) {
        let create = self.take_pending(slot);
        self.consume_ask(self.class_of(slot));
        let topology = self.demand.topology();
        let level =
            create.zip(self.ledger[slot].host()).map_or(Locality::Anywhere, |(create, host)| {
                match topology.rack_of(host).and_then(|rack| topology.rack_name(rack)) {
                    _ if create.hosts.contains(topology.name(host)) => Locality::Host,
                    Some(rack) if create.racks.contains(rack) => Locality::Rack,
                    _ => Locality::Anywhere,
                }
            });
        self.ledger[slot].locality = level;
        self.metrics.placed[level as usize] += 1;
        self.ledger.advance(slot, State::Starting, self.now + self.config.launch_timeout());
        self.count_in(slot);
    }

    pub(super) fn adopt_pending(
        &mut self,
        container: ContainerId,
        profile: ProfileId,
    ) -> Result<(), Error> {
        container.check()?;
        if let Some(slot) = self.ledger.find(&container) {
            self.seen_again(slot);
            return Ok(());
        }
        let Some(class) = self.demand.find(profile).filter(|_| !self.shut_down) else {
            self.release_stranger(container);
            return Ok(());
        };
        let known =
            container.as_worker().filter(|worker| self.ledger.find_worker(*worker).is_none());
        let worker = known.unwrap_or_else(|| self.issue_worker());
        self.reserve_worker(worker);
        let slot = self.ledger.insert(container, Some(class), self.lists_requested);
        self.ledger.assign(slot, worker, State::Pending, self.now + self.config.create_timeout());
        self.ledger[slot].flags.accounted_for = true;
        self.note_pending(slot);
        Ok(())
    }

    pub(super) fn waiting(&mut self, container: &ContainerId, why: &str) {
        let Some(slot) = self.ledger.find(container) else { return };
        let (class, why) = (self.class_of(slot), clip(why, 1024).to_owned());
        match self.ledger[slot].state() {
            State::Pending => {
                self.unsynced.push(class as u32);
                if let Some(pending) = self.pending_mut(slot) {
                    pending.waiting = Some(why);
                }
            }
            State::Starting => self.classes[class].complaint = Some(why),
            _ => self.seen_again(slot),
        }
    }

    pub(super) fn retry_create(&mut self, slot: Slot) {
        if self
            .pending_mut(slot)
            .is_some_and(|pending| !std::mem::replace(&mut pending.retry_queued, true))
        {
            self.create_retries
                .extend(self.ledger[slot].worker().map(|worker| (self.now + RETRY, worker)));
        }
    }

    fn resend_due_creates(&mut self) {
        while let Some(&(at, worker)) = self.create_retries.front()
            && at <= self.now
        {
            self.create_retries.pop_front();
            if let Some(pending) =
                self.ledger.find_worker(worker).and_then(|slot| self.pending_mut(slot))
            {
                pending.retry_queued = false;
                let create = pending.order.as_ref().map(|order| order.create.clone());
                self.requests.extend(create.map(Request::Create));
            }
        }
    }
}
