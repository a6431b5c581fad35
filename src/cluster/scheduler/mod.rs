//! The one cluster scheduler: who gets room, in what order, and at whose expense.
//!
//! It knows tenants, their asks and their claims, and nothing of what runs in a claim. The job
//! master and the embedded cluster each own one, and turn its [`Decision`]s into their messages.
//!
//! When something has changed, a [`Sweep`] goes over the asks in the order of their queues. An ask
//! that has room is placed. One that has none may evict others, or else reserves once it is overdue.

mod ask;
mod domains;
mod fit;
mod forecast;
mod lines;
mod outcome;
mod reservations;
mod rules;
mod samples;
mod scene;
mod seating;
mod sketch;
mod sweep;
mod takeovers;
mod tenants;
mod victims;

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::Duration;

pub(crate) use self::ask::{Ask, Lane, Manner, Part, Span, lane_by_priority};
use self::domains::Domains;
pub(crate) use self::fit::Claims;
use self::fit::Kept;
use self::forecast::{Forecast, forecast};
use self::lines::{AskKey, Lines};
pub(crate) use self::outcome::{Decision, KeptSeat, Outlook, Wait, Waited, WarnedVictim};
use self::reservations::{Binding, Reservations, Standing};
pub use self::rules::PreemptionConfig;
pub(crate) use self::rules::Rules;
use self::samples::Samples;
use self::scene::{Scene, measure};
use self::seating::Seat;
use self::sketch::Sketch;
use self::sweep::{Round, Sweep};
use self::takeovers::{Promise, Takeovers, Victim};
pub(crate) use self::tenants::{Evictions, Tenancy, TenantKey};
use self::tenants::{Tenants, Tenure};
use self::victims::{Proposal, Search, Taker};
use super::books::Vacancy;
use super::{ClaimId, ClaimRequest, Inventory, Node, Placement};
use crate::device::Share;
use crate::model::{Error, Moment, NodeId, Resources, Set, Time, agree, earliest};
use crate::share::{Amounts, Ledger, Order, QueueKey, QueueMetrics, QueueTree, Ranking};

/// Work that is placed in a node's spare room can move a taker's device shares so that they no
/// longer fit. The taker evicts it before its launch, and it is placed again. So a taker that loses
/// its seats this often at one moment pauses, and that work is then launched and gets its grace.
const MOST_UNSEATINGS: u32 = 3;
const UNSEATED_PAUSE: Duration = Duration::from_secs(1);

/// Lends the searches the scheduler's state, and leaves its other fields free to be changed.
macro_rules! scene {
    ($it:expr) => {
        Scene {
            books: &$it.inventory.books,
            tenants: &$it.tenants,
            takeovers: &$it.takeovers,
            domains: &$it.domains,
            paused: &$it.paused,
            now: $it.now,
        }
    };
}

/// What is kept from an ask that these reservations bind.
macro_rules! kept {
    ($it:expr, $binding:expr) => {
        Kept { takeovers: &$it.takeovers, reservations: &$it.reservations, binding: $binding }
    };
}

/// Whether a node takes claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    Open,
    /// Not for now, but plans may count on it.
    Paused,
    Closed,
}

/// A turn that the owner is taking.
#[derive(Clone, Copy, Debug)]
struct Turn {
    standing: Standing,
    binding: Binding,
    left: u32,
}

#[derive(Debug)]
pub(crate) struct Scheduler {
    rules: Rules,
    now: Time,
    inventory: Inventory,
    paused: Set<u32>,
    domains: Domains,
    tree: QueueTree,
    tenants: Tenants,
    lines: Lines,
    takeovers: Takeovers,
    reservations: Reservations,
    decisions: VecDeque<Decision>,
    sweep: Option<Sweep>,
    turn: Option<Turn>,
    agenda: Agenda,
}

/// What has changed, and so what needs a look.
#[derive(Debug, Default)]
struct Agenda {
    /// Counts the changes that can have made room.
    openings: u64,
    /// Counts the changes that can have made victims.
    changes: u64,
    needs_sweep: bool,
    /// Asks that need a sweep only if they have room.
    new_asks: Vec<AskKey>,
    is_resized: bool,
    /// Whether some victim may no longer be needed.
    needs_review: bool,
    /// Whether the latest sweep kept room from an ask.
    has_held_back: bool,
    /// The asks that were found blocked since one was last placed: by this sweep or, if they are
    /// starving, by any.
    blocked: Vec<AskKey>,
    /// When time alone may change the outcome.
    retry_at: Option<Time>,
}

impl Scheduler {
    pub(crate) fn new(
        rules: Rules,
        placement: Box<dyn Placement + Send + Sync>,
    ) -> Result<Self, Error> {
        rules.check()?;
        Ok(Self {
            tree: QueueTree::default().configured(&rules.queues)?,
            rules,
            now: Time::ZERO,
            inventory: Inventory::placing_by(placement),
            paused: Set::default(),
            domains: Domains::default(),
            tenants: Tenants::default(),
            lines: Lines::default(),
            takeovers: Takeovers::default(),
            reservations: Reservations::default(),
            decisions: VecDeque::new(),
            sweep: None,
            turn: None,
            agenda: Agenda::default(),
        })
    }

    #[inline]
    pub(crate) fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// For queries that bring an index up to date, and for the policy. It must not claim or release.
    pub(crate) fn inventory_mut(&mut self) -> &mut Inventory {
        &mut self.inventory
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The queue of this name, if work may go in it.
    pub(crate) fn queue(&self, name: &str) -> Result<QueueKey, Error> {
        self.tree.leaf(name)
    }

    /// Moves the clock, which never runs back.
    #[inline]
    pub(crate) fn advance(&mut self, now: Time) -> Time {
        self.now.advance(now)
    }

    #[inline]
    pub(crate) fn now(&self) -> Time {
        self.now
    }

    /// Takes new rules. If the queues have changed, the evictions under way are decided anew.
    ///
    /// # Errors
    /// The rules are unsound, or take a tenant's queue away. Nothing has changed then.
    pub(crate) fn reconfigure(&mut self, rules: Rules) -> Result<(), Error> {
        rules.check()?;
        let mut tree = self.tree.configured(&rules.queues)?;
        let moves = self.tenants.iter().map(|(key, tenant)| {
            let name = self.tree.name(tenant.terms.queue);
            let queue = tree
                .leaf(name)
                .map_err(|_| Error::conflict("queue", name, "still has work in it"))?;
            Ok((key, Tenancy { queue, ..tenant.terms.clone() }))
        });
        let moves: Vec<_> = moves.collect::<Result<_, Error>>()?;
        let old = std::mem::replace(&mut self.rules, rules);
        if (&old.queues, &old.preemption, &old.topology)
            != (&self.rules.queues, &self.rules.preemption, &self.rules.topology)
        {
            self.takeovers.takers().into_iter().for_each(|ask| self.cancel_takeover(ask));
            self.spare_where(|_| true);
            for (key, terms) in moves {
                tree.add(terms.queue, self.tenants.get(key).held(), Ledger::Used);
                self.tenants.set_terms(key, terms);
            }
            self.tree = tree;
            for key in Vec::from_iter(self.tenants.iter().map(|(key, _)| key)) {
                let staying = self.staying(key);
                self.tree.add(self.tenants.get(key).terms.queue, &staying, Ledger::Settled);
            }
            self.refile(Vec::from_iter(self.lines.keys()));
        }
        self.domains.outdate();
        self.start_over();
        Ok(())
    }

    pub(crate) fn add_node(&mut self, node: Node, service: Service) -> Result<(), Error> {
        let id = node.id().clone();
        self.inventory.books.add(node)?;
        self.count_capacity(&id, Amounts::add);
        self.set_service(&id, service);
        Ok(())
    }

    /// # Errors
    /// The node is unknown or malformed, or its claims would no longer fit.
    pub(crate) fn resize_node(&mut self, node: Node) -> Result<(), Error> {
        let id = node.id().clone();
        self.count_capacity(&id, Amounts::subtract);
        let result = self.inventory.resize_node(node);
        self.count_capacity(&id, Amounts::add);
        self.cancel_takeovers_on(&id);
        result
    }

    /// Removes a node that has no claims.
    pub(crate) fn remove_node(&mut self, node: &NodeId) {
        self.set_service(node, Service::Closed);
        self.count_capacity(node, Amounts::subtract);
        self.inventory.remove_node(node);
    }

    pub(crate) fn set_service(&mut self, node: &NodeId, service: Service) {
        let Some(slot) = self.inventory.books.slot(node) else { return };
        self.inventory.books.set_draining(slot, service != Service::Open);
        match service {
            Service::Paused => self.paused.insert(slot),
            _ => self.paused.remove(&slot),
        };
        if service == Service::Closed {
            self.cancel_takeovers_on(node);
        }
        self.refresh(slot);
        self.start_over();
    }

    /// Takes a device out of service, or puts it back. Its claims stay.
    pub(crate) fn set_device_service(&mut self, node: &NodeId, device: usize, in_service: bool) {
        let Some(slot) = self.inventory.books.slot(node) else { return };
        self.inventory.books.set_in_service(slot, device, in_service);
        self.takeovers.note_may_clear(slot);
        self.refresh(slot);
        self.start_over();
    }

    pub(crate) fn admit(&mut self, terms: Tenancy, evictions: Evictions) -> TenantKey {
        self.tenants.admit(terms, evictions)
    }

    /// Forgets a tenant that holds nothing.
    pub(crate) fn retire(&mut self, tenant: TenantKey) {
        self.withdraw_all(tenant);
        self.spare_where(|victim| victim.tenant == tenant);
        self.decisions.retain(|decision| decision.tenant() != tenant);
        self.tenants.retire(tenant);
    }

    pub(crate) fn terms(&self, tenant: TenantKey) -> &Tenancy {
        &self.tenants.get(tenant).terms
    }

    pub(crate) fn evictions(&self, tenant: TenantKey) -> Evictions {
        self.tenants.get(tenant).evictions
    }

    /// Notes that work of a tenant was evicted, which makes it dearer to evict again.
    pub(crate) fn count_eviction(&mut self, tenant: TenantKey) {
        self.tenants.count_eviction(tenant);
    }

    /// Moves a tenant, with all that it holds, to another queue or priority.
    ///
    /// # Errors
    /// That would take a queue past its limit. Nothing has changed then.
    pub(crate) fn set_terms(&mut self, tenant: TenantKey, terms: Tenancy) -> Result<(), Error> {
        let (from, held) = (self.terms(tenant).queue, self.tenants.get(tenant).held().clone());
        let accounts = [(held.clone(), Ledger::Used), (self.staying(tenant), Ledger::Settled)];
        accounts.iter().for_each(|(amounts, ledger)| self.tree.subtract(from, amounts, *ledger));
        let headroom = self.tree.headroom(terms.queue, &held, Some(Ledger::Both));
        accounts.iter().for_each(|(amounts, ledger)| self.tree.add(from, amounts, *ledger));
        if let Some((queue, resource)) = headroom
            .bound
            .filter(|&(queue, _)| headroom.times == 0 && !self.tree.is_under(from, queue))
        {
            let rule = format!("would pass its limit of {}", self.tree.resource_name(resource));
            return Err(Error::conflict("queue", self.tree.name(queue), rule));
        }
        let asks = Vec::from_iter(self.lines.of(tenant));
        asks.iter().for_each(|&ask| self.cancel_takeover(ask));
        self.spare_where(|victim| victim.tenant == tenant);
        for (amounts, ledger) in [(held, Ledger::Used), (self.staying(tenant), Ledger::Settled)] {
            self.tree.subtract(from, &amounts, ledger);
            self.tree.add(terms.queue, &amounts, ledger);
        }
        self.tenants.set_terms(tenant, terms);
        self.refile(asks);
        self.takeovers.ease_limits();
        self.start_over();
        Ok(())
    }

    /// Sets what a tenant wants in one lane. If that is new, it counts as having `waited` already.
    pub(crate) fn ask(&mut self, tenant: TenantKey, lane: Lane, ask: Ask, waited: Waited) {
        let terms = &self.tenants.get(tenant).terms;
        let Some(key) = self.lines.find(tenant, lane) else {
            let since = [waited.in_all, waited.unserved].map(|it| Moment::before(self.now, it));
            let key = self.lines.insert((tenant, lane), ask, since, terms, &mut self.tree);
            self.agenda.needs_sweep |= self.sweep.take().is_some();
            self.agenda.new_asks.push(key);
            return;
        };
        if self.lines.get(key).ask == ask {
            return;
        }
        if self.lines.replace(key, ask, terms, &mut self.tree) {
            self.sweep = None;
            self.cancel_takeover(key);
        }
        self.trim_takeover(key);
        self.forget_reservation(key);
        self.agenda.changes += 1;
        self.agenda.needs_sweep = true;
    }

    pub(crate) fn withdraw(&mut self, tenant: TenantKey, lane: Lane) {
        self.lines.find(tenant, lane).into_iter().for_each(|key| self.remove_ask(key));
    }

    pub(crate) fn withdraw_all(&mut self, tenant: TenantKey) {
        Vec::from_iter(self.lines.of(tenant)).into_iter().for_each(|key| self.remove_ask(key));
    }

    /// Has the asks that the owner places itself get another turn.
    pub(crate) fn wake(&mut self) {
        self.agenda.needs_sweep = true;
    }

    /// How long the ask in a lane has waited, if there is one.
    pub(crate) fn waited(&self, tenant: TenantKey, lane: Lane, now: Time) -> Option<Waited> {
        let entry = self.lines.get(self.lines.find(tenant, lane)?);
        Some(Waited { in_all: entry.since.age(now), unserved: entry.unserved_since.age(now) })
    }

    /// Notes that the work in a claim is being stopped, so that nothing is evicted for its room.
    pub(crate) fn expect_release(&mut self, claim: ClaimId) {
        if self.inventory.books.claim(claim).is_none() {
            return;
        }
        match self.tenants.holding(claim).tenure {
            Tenure::Staying => {
                if let Some(slot) = self.set_tenure(claim, Tenure::Stopping) {
                    self.refresh(slot);
                }
            }
            // The node's spare has counted on this room already.
            Tenure::Warned => _ = self.set_tenure(claim, Tenure::Stopping),
            Tenure::Stopping => {}
        }
    }

    #[inline]
    pub(crate) fn release(&mut self, id: ClaimId) {
        let Some(claim) = self.inventory.books.claim(id) else { return };
        let (slot, holding) = (claim.slot, *self.tenants.holding(id));
        let amounts = measure(&self.inventory.books, &mut self.tree, claim);
        let ledger = if holding.tenure == Tenure::Staying { Ledger::Both } else { Ledger::Used };
        self.tree.subtract(self.tenants.get(holding.tenant).terms.queue, &amounts, ledger);
        self.tenants.release(id, &amounts);
        self.inventory.release(id);
        self.reservations.note_end();
        self.takeovers.ease_limits();
        match holding.tenure {
            Tenure::Staying => self.refresh(slot),
            // The node's spare has counted on this room already.
            Tenure::Warned | Tenure::Stopping => self.takeovers.wake(&self.inventory.books, slot),
        }
        self.note_opening();
    }

    /// When a claim was made, and the queue at which it is anchored.
    pub(crate) fn holding(&self, claim: ClaimId) -> (Moment, Option<&str>) {
        let holding = self.tenants.holding(claim);
        (holding.started, holding.anchor.map(|queue| self.tree.name(queue)))
    }

    /// Records a claim whose node and devices are decided, whatever the limits and reservations.
    ///
    /// # Errors
    /// The node or an address is unknown, or has no room.
    pub(crate) fn adopt<E>(
        &mut self,
        tenant: TenantKey,
        claim: impl FnOnce(&mut Inventory) -> Result<ClaimId, E>,
        (started, anchor): (Moment, Option<&str>),
    ) -> Result<ClaimId, E> {
        let claim = claim(&mut self.inventory)?;
        self.hold(
            tenant,
            &[vec![claim]],
            started,
            anchor.and_then(|name| self.tree.find(name).ok()),
        );
        self.reservations.outdate();
        Ok(claim)
    }

    /// The next decision. Asks and releases between two calls are taken into account.
    pub(crate) fn poll(&mut self) -> Option<Decision> {
        self.end_turn();
        loop {
            if let Some(decision) = self.decisions.pop_front() {
                return Some(decision);
            }
            if let Some((ask, slot)) = self.takeovers.pop_due() {
                self.take_over(ask, slot);
            } else if std::mem::take(&mut self.agenda.needs_review) {
                Vec::from_iter(self.takeovers.victims().map(|(key, _)| key))
                    .into_iter()
                    .rev()
                    .for_each(|key| self.spare_if_needless(key));
            } else if let Some(key) = self.next_kill().filter(|(at, _)| *at <= self.now) {
                self.spare_if_needless(key);
                self.evict(key);
            } else if let Some(sweep) = &mut self.sweep {
                match sweep.peek(&self.lines, &self.tree) {
                    Some(ask) => self.attempt(ask),
                    None => self.next_round(),
                }
            } else if !self.begin_sweep() {
                self.takeovers.forget_kills();
                return None;
            }
        }
    }

    /// When [`poll`](Self::poll) may next have a decision.
    pub(crate) fn poll_timeout(&self) -> Option<Time> {
        let Agenda { needs_sweep, new_asks, needs_review, retry_at, .. } = &self.agenda;
        let is_settled =
            !needs_sweep && !needs_review && new_asks.is_empty() && self.sweep.is_none();
        match is_settled && self.decisions.is_empty() && !self.takeovers.has_due() {
            true => earliest([*retry_at, self.next_kill().map(|(at, _)| at)]),
            false => Some(self.now),
        }
    }

    /// In a [turn](Decision::Turn), claims up to `units` on `node`, or else where the policy says.
    /// `request` is that of the ask, but for the nodes that it may use.
    pub(crate) fn claim(
        &mut self,
        request: &ClaimRequest,
        node: Option<&NodeId>,
        units: u32,
    ) -> Vec<ClaimId> {
        let mut claims = Vec::new();
        let Some(Turn { standing, binding, left }) = &mut self.turn else { return claims };
        let (kept, units) = (kept!(self, *binding), units.min(*left));
        *left -= match node.map(|node| self.inventory.books.slot(node)) {
            None => self.inventory.place(request, units, kept.terms(None), &mut claims),
            Some(Some(slot)) => {
                self.inventory.place_on(slot, request, units, kept.terms(None), &mut claims)
            }
            Some(None) => 0,
        };
        if !claims.is_empty() {
            let (standing, binding) = (*standing, *binding);
            self.commit(&standing, binding, std::slice::from_ref(&claims), claims.len() as u32);
        }
        claims
    }

    /// Sorts tenants as their queues and priorities would have them served. Equals keep their order.
    pub(crate) fn sort_by_turn<T>(&self, items: &mut [T], tenant: impl Fn(&T) -> TenantKey) {
        items.sort_by_cached_key(|item| {
            let Tenancy { queue, priority, .. } = *self.terms(tenant(item));
            let mut ranks = Vec::from_iter(
                self.tree.path(queue).map(|it| (self.tree.rank(it, Ranking::GuaranteesFirst), it)),
            );
            ranks.reverse();
            (ranks, Reverse(priority))
        });
    }

    /// As much of `resources` as the limits above a tenant allow it, or `None` if there are none.
    pub(crate) fn within_limits(
        &self,
        tenant: TenantKey,
        resources: &Resources,
    ) -> Option<Resources> {
        self.tree.within_limits(self.terms(tenant).queue, resources)
    }

    /// Why the ask in a lane waits, if there is one.
    pub(crate) fn explain(&mut self, tenant: TenantKey, lane: Lane) -> Option<Wait> {
        let key = self.lines.find(tenant, lane)?;
        if let Some(takeover) = self.takeovers.get(key) {
            return Some(Wait::Preempting(takeover.ready_at.max(self.now)));
        }
        let (entry, standing) = (self.lines.get(key), self.standing(key));
        for ledger in [None, Some(Ledger::Both)] {
            let (headroom, too_large) =
                (self.tree.headroom(entry.queue, &entry.least, ledger), ledger.is_none());
            let Some((queue, resource)) = headroom.bound.filter(|_| headroom.times == 0) else {
                continue;
            };
            let (queue, resource) =
                (self.tree.name(queue).into(), self.tree.resource_name(resource).into());
            return Some(Wait::AtLimit { queue, resource, too_large });
        }
        let holder = match (self.limit_holder(&standing), self.find_room(key, 0)) {
            (Some(holder), _) => Some(holder),
            (None, Some(_)) => self.reservations.holders(self.binding(&standing)).next(),
            (None, None) => self.taker_in_the_way(key),
        };
        if let Some(holder) = holder {
            return Some(Wait::Yielding(self.lines.get(holder).tenant));
        }
        // The first of a queue goes before those of its queue that reserved while it was not overdue.
        let others = match self.lines.is_first(key) {
            true => Some(self.reservations.outside(standing.queue)),
            false if self.reservations.holders(Binding::MAX).any(|it| it == key) => {
                Some(self.reservations.all_but(key))
            }
            false => None,
        };
        let outlook = others.and_then(|others| self.forecast(key, others)).and_then(|forecast| {
            let nodes = forecast
                .spare
                .keys()
                .map(|&slot| self.inventory.books.live(slot).node.id().clone());
            Some(Outlook {
                start: forecast.start()?,
                nodes: nodes.collect(),
                is_reserved: self.may_reserve(key),
            })
        });
        Some(Wait::NoRoom(outlook))
    }

    /// Whether a gang would fit if nothing were claimed.
    pub(crate) fn could_seat(&mut self, ask: &Ask) -> bool {
        self.update_domains(ask);
        let (scene, books) = (scene!(self), &self.inventory.books);
        fit::seats(scene, (None, ask), scene.usable().collect(), |slot| {
            Vacancy::idle(books.live(slot))
        })
        .is_some()
    }

    /// The most members of a gang that one domain of its required level, or else the cluster, has
    /// room for: now, and if nothing were claimed. Each kind of member is counted alone.
    pub(crate) fn most_members(&mut self, ask: &Ask) -> [u64; 2] {
        self.update_domains(ask);
        let (scene, books) = (scene!(self), &self.inventory.books);
        [Vacancy::of, Vacancy::idle].map(|of| {
            let sketch =
                Sketch::new(books, &ask.parts, scene.usable(), |slot| of(books.live(slot)));
            self.domains.most_members(&sketch, ask.span().required)
        })
    }

    /// What would be evicted for `ask` if both kinds of preemption were on. It is `None` if the ask
    /// could get nothing.
    pub(crate) fn victims_for(&mut self, terms: &Tenancy, ask: &Ask) -> Option<Vec<ClaimId>> {
        self.update_domains(ask);
        let config = self.rules.preemption.clone().with_reclaim(true).with_by_priority(true);
        let taker = Taker { tenant: None, terms, ask, units: u32::MAX, needs_guarantee: false };
        let Self { inventory, takeovers, tenants, paused, .. } = self;
        let samples = Samples::new(&mut inventory.books, takeovers, tenants, paused, ask);
        let scene = scene!(self);
        let proposal = Search::new(scene, &mut self.tree, &config, taker)
            .run(samples, |slot| scene.is_usable(slot))?;
        Some(proposal.victims.into_iter().flat_map(|victim| victim.claims).collect())
    }

    /// Whether a tenant's queue holds as much as it is guaranteed, for the ask in a lane.
    pub(crate) fn would_borrow(&self, tenant: TenantKey, lane: Lane) -> bool {
        self.lines.find(tenant, lane).is_some_and(|key| !self.standing(key).is_guaranteed)
    }

    pub(crate) fn metrics(&self) -> Vec<QueueMetrics> {
        let mut tree = self.tree.clone();
        let entries = self.lines.keys().map(|key| self.lines.get(key));
        let demands: Vec<_> =
            entries.map(|entry| (entry.queue, entry.ask.total(&mut tree))).collect();
        tree.metrics(demands)
    }

    /// The seats that are kept for the ask in a lane, and when its victims must have left.
    pub(crate) fn kept_seats(
        &self,
        tenant: TenantKey,
        lane: Lane,
    ) -> Option<(Vec<KeptSeat>, Time)> {
        let takeover = self.takeovers.get(self.lines.find(tenant, lane)?)?;
        let seats = takeover.promises.values().flatten().map(|Promise { seat, anchor }| KeptSeat {
            node: self.inventory.books.live(seat.slot).node.id().clone(),
            part: seat.part,
            units: seat.units,
            anchor: anchor.map(|queue| self.tree.name(queue).into()),
        });
        Some((seats.collect(), takeover.ready_at))
    }

    pub(crate) fn warned_victims(&self) -> impl Iterator<Item = WarnedVictim> {
        self.takeovers.victims().map(|((until, _), victim)| WarnedVictim {
            claims: self.still_warned(victim),
            until,
            frees_quota_for: victim
                .frees_quota_for
                .filter(|&it| self.takeovers.get(it).is_some())
                .map(|it| (self.lines.get(it).tenant, self.lines.get(it).lane)),
        })
    }

    /// Takes up one of [`warned_victims`](Self::warned_victims), whose claims are of one tenant.
    pub(crate) fn restore_victim(
        &mut self,
        WarnedVictim { mut claims, until, frees_quota_for }: WarnedVictim,
    ) {
        claims.retain(|&claim| self.tenants.holding(claim).tenure == Tenure::Staying);
        if let Some(&first) = claims.first() {
            let frees_quota_for =
                frees_quota_for.and_then(|(tenant, lane)| self.lines.find(tenant, lane));
            let tenant = self.tenants.holding(first).tenant;
            let slots = self.warn(Victim { tenant, claims, frees_quota_for }, until);
            slots.into_iter().for_each(|slot| self.refresh(slot));
            self.agenda.needs_review = true;
        }
    }

    /// Takes up [`kept_seats`](Self::kept_seats), after the victims. Seats that the ask no longer
    /// has a use or a right for are dropped, and it is decided anew.
    pub(crate) fn restore_seats(
        &mut self,
        tenant: TenantKey,
        lane: Lane,
        seats: &[KeptSeat],
        ready_at: Time,
    ) {
        let Some(key) =
            self.lines.find(tenant, lane).filter(|&key| self.takeovers.get(key).is_none())
        else {
            return;
        };
        let (entry, scene) = (self.lines.get(key), scene!(self));
        let mut parts = entry.ask.parts_to_plan(u32::MAX);
        let promises = seats.iter().map(|&KeptSeat { ref node, part, units, ref anchor }| {
            let slot =
                scene.books.slot(node).filter(|slot| scene.paused.contains(slot) && units > 0)?;
            let unseated = &mut parts.get_mut(part)?.units;
            *unseated = unseated.checked_sub(units)?;
            Some(Promise {
                seat: Seat { slot, part, units },
                anchor: anchor.as_ref().and_then(|it| self.tree.find(it).ok()),
            })
        });
        let promises = promises.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty());
        let is_whole = !entry.ask.is_gang() || parts.iter().all(|part| part.units == 0);
        let is_allowed =
            self.tree.headroom(entry.queue, &entry.least, Some(Ledger::Settled)).times > 0;
        if let Some(promises) =
            promises.filter(|_| is_whole && is_allowed && self.rules.preemption.is_on())
        {
            self.promise(key, promises, ready_at, Vec::new());
        }
    }

    /// Recounts what each tenant and queue holds.
    pub(crate) fn audit(&self) -> Result<(), Error> {
        self.inventory.audit()?;
        let (books, mut tree) = (&self.inventory.books, self.tree.configured(&self.rules.queues)?);
        let mut claims = 0;
        for (key, tenant) in self.tenants.iter() {
            let mut held = Amounts::default();
            for id in tenant.claims() {
                let claim = books.claim(id).ok_or_else(|| Error::unknown("claim", id))?;
                let (amounts, holding) =
                    (measure(books, &mut tree, claim), self.tenants.holding(id));
                agree("a claim's tenant", holding.tenant, key)?;
                let ledger =
                    if holding.tenure == Tenure::Staying { Ledger::Both } else { Ledger::Used };
                tree.add(tenant.terms.queue, &amounts, ledger);
                held.add(&amounts);
            }
            agree("what a tenant holds", tenant.held(), &held)?;
            claims += tenant.claims().count();
        }
        for ask in self.takeovers.takers() {
            let promised = self.takeovers.promised(ask, &mut tree);
            tree.add(self.lines.get(ask).queue, &promised, Ledger::Promised);
        }
        for (queue, ledger) in tree.keys().flat_map(|queue| {
            [Ledger::Used, Ledger::Settled, Ledger::Promised].map(|it| (queue, it))
        }) {
            agree("what a queue holds", self.tree.held(queue, ledger), tree.held(queue, ledger))?;
        }
        self.takeovers.audit(books, &self.tenants)?;
        agree("the claims", books.slots().map(|slot| books.claims_on(slot).count()).sum(), claims)
    }

    /// Starts a sweep if one is called for, and says whether it did.
    fn begin_sweep(&mut self) -> bool {
        if self.agenda.retry_at.take_if(|at| *at <= self.now).is_some() {
            self.agenda.changes += 1;
            self.agenda.needs_sweep = true;
        }
        for key in std::mem::take(&mut self.agenda.new_asks) {
            self.agenda.needs_sweep =
                self.agenda.needs_sweep || (self.lines.contains(key) && self.may_move(key));
        }
        if !std::mem::take(&mut self.agenda.needs_sweep) {
            return false;
        }
        if std::mem::take(&mut self.agenda.is_resized)
            && self.tree.keys().any(|it| self.tree.order(it) == Order::Shortest)
        {
            self.refile(Vec::from_iter(self.lines.keys()));
        }
        while let Some((_, key)) =
            self.lines.next_to_starve(self.rules.starving_after).filter(|(at, _)| *at <= self.now)
        {
            self.update_starving(key);
        }
        self.reservations.begin_sweep();
        self.agenda.blocked.retain(|&ask| self.lines.get(ask).is_starving);
        self.agenda.blocked.sort_unstable();
        self.agenda.blocked.dedup();
        self.agenda.has_held_back = false;
        self.agenda.retry_at.take_if(|_| self.lines.lines().next().is_none());
        self.begin_round(if self.tree.has_guarantees() {
            Round::Guaranteed
        } else {
            Round::Starving
        });
        true
    }

    /// Whether a new ask could start, evict, or change who reserves.
    fn may_move(&mut self, key: AskKey) -> bool {
        self.rules.preemption.is_on() || self.may_reserve(key) || self.has_room(key)
    }

    fn begin_round(&mut self, round: Round) {
        let round = if round == Round::Starving && !self.lines.is_any_starving() {
            Round::Surplus
        } else {
            round
        };
        let is_starved = |entry: &lines::Entry| {
            entry.is_starving
                && entry.passed_over_at.is_some_and(|at| at + self.rules.reserve_after <= self.now)
        };
        self.sweep = Some(Sweep::new(round, &self.lines, &self.tree, is_starved));
    }

    fn next_round(&mut self) {
        match self.sweep.take().map(|sweep| sweep.round()) {
            Some(Round::Guaranteed) => self.begin_round(Round::Starving),
            Some(Round::Starving) => self.begin_round(Round::Surplus),
            _ if self.agenda.has_held_back => {
                let asides =
                    self.reservations.all_holders().map(|ask| Some(self.next_aside(ask).0));
                let starves =
                    self.lines.next_to_starve(self.rules.starving_after).map(|(at, _)| at);
                let times = asides.chain([starves, self.agenda.retry_at]);
                self.agenda.retry_at = earliest(times.filter(|at| *at > Some(self.now)));
            }
            _ => {}
        }
    }

    /// Does what can be done for the ask whose turn it is, and moves the sweep on.
    fn attempt(&mut self, key: AskKey) {
        let Some(round) = self.sweep.as_ref().map(Sweep::round) else { return };
        let (standing, entry) = (self.standing(key), self.lines.get(key));
        let mut units = self.allowance(key);
        if round == Round::Guaranteed {
            if !standing.is_guaranteed {
                return self.look_past(&standing, units);
            }
            if self.reservations.is_behind_borrower(&standing) {
                return self.sweep.iter_mut().for_each(|sweep| sweep.close_queue(&self.tree));
            }
            // A contested turn is one claim, for which the guarantee has room.
            if !self.sweep.as_ref().is_some_and(Sweep::is_contested) {
                units = units.min(self.tree.guaranteed(entry.queue, &entry.least));
            }
        }
        if self.limit_holder(&standing).is_some() {
            self.agenda.has_held_back = true;
            return self.sweep.iter_mut().for_each(Sweep::close_line);
        }
        if units == 0 || !self.has_room(key) {
            return self.note_blocked(&standing, units);
        }
        if self.reserve_for_claimants() {
            return;
        }
        let binding = self.binding(&standing);
        if !self.place(&standing, binding, units) {
            self.hold_back(&standing, binding);
        }
    }

    /// In the round for guarantees, moves past an ask that would borrow. Those behind it in its
    /// queue may go on only if it cannot start itself.
    fn look_past(&mut self, standing: &Standing, units: u32) {
        let has_room = units > 0 && self.has_room(standing.ask);
        if !has_room && units > 0 && self.may_reserve(standing.ask) {
            self.reservations.note_blocked_borrower(*standing);
        }
        match &mut self.sweep {
            Some(sweep) if has_room => sweep.close_queue(&self.tree),
            Some(sweep) => sweep.close_line(),
            None => {}
        }
    }

    /// Deals with an ask that has no room, or whose queue has none under its limit.
    fn note_blocked(&mut self, standing: &Standing, units: u32) {
        let key = standing.ask;
        if self.preempt(standing) {
            return;
        }
        if self.takeovers.get(key).is_some() && self.unpromised(key) == 0 {
            return self.sweep.iter_mut().for_each(|sweep| sweep.skip_to(&self.lines, |_| true));
        }
        let entry = self.lines.get(key);
        if self.may_reserve(key) && units > 0 {
            self.reservations.note_blocked(*standing);
        } else if self.may_reserve(key) {
            let mut with_own = self.tenants.get(entry.tenant).held().clone();
            with_own.add(&entry.least);
            let could_ever = self.tree.headroom(entry.queue, &with_own, None).times > 0;
            let bound = self.tree.headroom(entry.queue, &entry.least, Some(Ledger::Both)).bound;
            bound
                .filter(|_| could_ever)
                .into_iter()
                .for_each(|it| self.reservations.note_under_limit(*standing, it));
        }
        self.agenda.blocked.push(key);
        self.sweep.iter_mut().for_each(Sweep::close_line);
    }

    /// Moves past an ask that found no room outside the reservations of `binding`, to the next in
    /// its line that fewer of them bind.
    fn hold_back(&mut self, standing: &Standing, binding: Binding) {
        self.agenda.has_held_back |= binding != 0;
        self.agenda.blocked.push(standing.ask);
        let Some(mut sweep) = self.sweep.take() else { return };
        match self.reservations.has_gaps(binding) {
            true => sweep.skip_to(&self.lines, |ask| {
                let priority = self.terms(self.lines.get(ask).tenant).priority;
                self.binding(&Standing { ask, priority, ..*standing }) & binding != binding
            }),
            false => sweep.close_line(),
        }
        self.sweep = Some(sweep);
    }

    /// Places up to `units` of an ask, or a whole gang, and says whether it placed any.
    fn place(&mut self, standing: &Standing, binding: Binding, units: u32) -> bool {
        let key = standing.ask;
        let entry = self.lines.get(key);
        let is_contested = self.sweep.as_ref().is_some_and(Sweep::is_contested);
        let (tenant, lane, part) = (entry.tenant, entry.lane, &entry.ask.parts[0]);
        // While other queues wait, a turn is one claim, so that the shares stay even.
        let claims = if is_contested { 1 } else { units };
        let (claims, units) = match entry.ask.manner {
            Manner::ByOwner { .. } => {
                let units = claims.min(part.units);
                self.turn = Some(Turn { standing: *standing, binding, left: units });
                self.decisions.push_back(Decision::Turn { tenant, lane, units });
                return true;
            }
            Manner::Singly => {
                let cores = || {
                    self.tree.headroom(
                        entry.queue,
                        &Amounts::of_millicores(part.step()),
                        Some(Ledger::Both),
                    )
                };
                let (units, merge) = match part.merge {
                    Some(most) => (part.units.min(cores().times), Some(most.min(claims))),
                    None => (part.units.min(claims), None),
                };
                let (kept, mut claims) = (kept!(self, binding), Vec::new());
                let units =
                    self.inventory.place(&part.request, units, kept.terms(merge), &mut claims);
                (Claims::from_elem(claims, 1), units)
            }
            Manner::Beside(_) | Manner::Gang(_) => {
                (self.claim_together(key, binding).unwrap_or_default(), 1)
            }
        };
        let is_placed = claims.iter().any(|claims| !claims.is_empty());
        if is_placed {
            self.commit(standing, binding, &claims, units);
            let wants_more = self.lines.contains(key);
            self.decisions.push_back(Decision::Placed { tenant, lane, claims, wants_more });
        }
        is_placed
    }

    /// Claims a whole gang, or one unit beside its tenant's others.
    fn claim_together(&mut self, key: AskKey, binding: Binding) -> Option<Claims> {
        let seats = self.find_room(key, binding)?;
        let (ask, kept) = (&self.lines.get(key).ask, kept!(self, binding));
        if ask.span().is_free() {
            match fit::claim_by_policy(&mut self.inventory, &ask.parts, kept) {
                Ok(claims) => return Some(claims),
                // Nothing was in its way, so the policy itself declined.
                Err(0) if ask.parts[0].merge.is_none() => return None,
                Err(_) => {}
            }
        }
        Some(fit::claim_seats(&mut self.inventory.books, &ask.parts, &seats, |slot, live| {
            kept.vacancy(slot, live)
        }))
    }

    /// Enters the new claims of an ask that was placed in the ordinary way.
    fn commit(
        &mut self,
        standing: &Standing,
        binding: Binding,
        claims: &[Vec<ClaimId>],
        units: u32,
    ) {
        let (key, tenant) = (standing.ask, self.lines.get(standing.ask).tenant);
        self.hold(tenant, claims, self.now.into(), None);
        let held = claims.iter().flatten().filter_map(|&claim| self.inventory.books.claim(claim));
        self.reservations.note_placed(held, standing, binding);
        for ask in self.agenda.blocked.drain(..).filter(|&ask| ask != key) {
            self.lines.pass_over(ask, self.now);
        }
        self.sweep.iter_mut().for_each(|sweep| sweep.served(&self.tree));
        self.serve(key, units, claims.iter().map(|claims| claims.len() as u32).sum());
    }

    /// Enters new claims, and works out what they leave to the takers on their nodes.
    #[inline]
    fn hold(
        &mut self,
        tenant: TenantKey,
        parts: &[Vec<ClaimId>],
        started: Moment,
        anchor: Option<QueueKey>,
    ) {
        self.enter(tenant, parts, started, anchor);
        if !self.takeovers.is_empty() {
            let slots =
                parts.iter().flatten().filter_map(|&it| Some(self.inventory.books.claim(it)?.slot));
            Vec::from_iter(slots).into_iter().for_each(|slot| self.refresh(slot));
        }
    }

    /// Enters new claims under their tenant and its queue.
    #[inline]
    fn enter(
        &mut self,
        tenant: TenantKey,
        parts: &[Vec<ClaimId>],
        started: Moment,
        anchor: Option<QueueKey>,
    ) {
        let books = &self.inventory.books;
        for claims in parts {
            let mut held = claims.iter().filter_map(|&claim| books.claim(claim)).peekable();
            let mut amounts = Amounts::default();
            while let Some(claim) = held.next() {
                let alike =
                    std::iter::from_fn(|| held.next_if(|next| next.is_plainly_like(claim))).count();
                amounts.add_times(&measure(books, &mut self.tree, claim), 1 + alike as u32);
            }
            self.tree.add(self.tenants.get(tenant).terms.queue, &amounts, Ledger::Both);
            self.tenants.hold(tenant, claims, &amounts, started, anchor);
        }
        self.agenda.changes += 1;
        // Its queue may now borrow, which gives a queue that was passed earlier a claim on it.
        self.agenda.needs_sweep |= self.rules.preemption.is_on();
    }

    /// Lowers an ask by what it got.
    fn serve(&mut self, key: AskKey, units: u32, claims: u32) {
        if self.lines.serve(key, (units, claims), self.now) {
            return self.remove_ask(key);
        }
        self.trim_takeover(key);
        self.reservations.outdate_for(key);
        if self.lines.get(key).is_starving {
            self.update_starving(key);
            self.agenda.needs_sweep = true;
        }
    }

    /// Moves on from an ask whose owner left some of its turn unused.
    fn end_turn(&mut self) {
        let Some(Turn { standing, binding, left: 1.. }) = self.turn.take() else { return };
        self.agenda.has_held_back |= binding != 0;
        if let Some(sweep) = self.sweep.as_mut().filter(|sweep| sweep.is_at(standing.ask)) {
            sweep.skip_to(&self.lines, |_| true);
        }
    }

    fn remove_ask(&mut self, key: AskKey) {
        self.cancel_takeover(key);
        self.forget_reservation(key);
        self.agenda.blocked.retain(|&ask| ask != key);
        self.turn.take_if(|turn| turn.standing.ask == key);
        self.lines.remove(key);
    }

    fn forget_reservation(&mut self, key: AskKey) {
        if self.reservations.forget(key) {
            (self.sweep, self.agenda.needs_sweep) = (None, true);
        }
    }

    fn standing(&self, ask: AskKey) -> Standing {
        let entry = self.lines.get(ask);
        let is_guaranteed =
            self.tree.has_guarantees() && self.tree.guarantor(entry.queue, &entry.least).is_some();
        let priority = self.terms(entry.tenant).priority;
        Standing {
            ask,
            queue: entry.queue,
            priority,
            is_guaranteed,
            is_starving: entry.is_starving,
        }
    }

    /// How many times the least of an ask fits under its queue's limits.
    fn allowance(&self, key: AskKey) -> u32 {
        let entry = self.lines.get(key);
        self.tree.headroom(entry.queue, &entry.least, Some(Ledger::Both)).times
    }

    fn limit_holder(&self, standing: &Standing) -> Option<AskKey> {
        let entry = self.lines.get(standing.ask);
        self.reservations.limit_holder(standing, |bound| {
            self.tree.counts_against(bound, entry.queue, &entry.least)
        })
    }

    fn binding(&self, standing: &Standing) -> Binding {
        if self.reservations.is_empty() {
            return 0;
        }
        let terms = self.terms(self.lines.get(standing.ask).tenant);
        let [ends_by, likely_by] =
            [terms.time_limit, terms.expected].map(|it| it.map(|time| self.now + time));
        self.reservations.binding(standing, ends_by, likely_by)
    }

    /// Whether an ask has room if reservations are left out of account.
    fn has_room(&mut self, key: AskKey) -> bool {
        let (line, openings) = (self.lines.get(key).line, Some(self.agenda.openings));
        let has_room =
            self.lines.findings(line).no_room != openings && self.find_room(key, 0).is_some();
        self.lines.findings(line).no_room = openings.filter(|_| !has_room);
        has_room
    }

    /// If an ask has room, its seats. There are none for an ask whose units need only be counted.
    fn find_room(&mut self, key: AskKey, binding: Binding) -> Option<Vec<Seat>> {
        let line = self.lines.get(key).line;
        let last_roomy = self.lines.findings(line).last_roomy;
        let (entry, kept) = (self.lines.get(key), kept!(self, binding));
        let books = &mut self.inventory.books;
        if last_roomy.is_some_and(|slot| fit::fits_on(books, &entry.ask, kept, slot)) {
            return Some(Vec::new());
        }
        let slots = fit::roomy_nodes(books, &entry.ask, kept)?;
        if fit::is_counted(&entry.ask) {
            self.lines.findings(line).last_roomy = slots.first().copied();
            return Some(Vec::new());
        }
        if !entry.ask.span().is_free() {
            self.domains.update(&self.inventory.books, &self.rules.topology);
        }
        let of = |slot| kept.vacancy(slot, self.inventory.books.live(slot));
        fit::seats(scene!(self), (Some(entry.tenant), &entry.ask), slots, of)
    }

    /// A taker whose seats are what keeps an ask from starting.
    fn taker_in_the_way(&mut self, key: AskKey) -> Option<AskKey> {
        let none_kept =
            Kept { takeovers: &Takeovers::default(), reservations: &self.reservations, binding: 0 };
        let slots =
            fit::roomy_nodes(&mut self.inventory.books, &self.lines.get(key).ask, none_kept)?;
        slots.into_iter().find_map(|slot| self.takeovers.takers_on(slot).first().copied())
    }

    fn may_reserve(&self, key: AskKey) -> bool {
        let entry = self.lines.get(key);
        let is_aside = || !self.reservations.is_bounded(key) && self.next_aside(key).1;
        entry.ask.reserves
            && entry.since.plus(self.rules.reserve_after) <= self.now
            && !(entry.is_starving && is_aside())
    }

    /// When a starving ask next lets others go first, and whether it is doing so now.
    ///
    /// It may be waiting for work that never ends. So that the asks behind it do not starve too, it
    /// gives up its reserved room for `reserve_after` each time that its wait has doubled.
    fn next_aside(&self, key: AskKey) -> (Time, bool) {
        let (since, pause) = (
            self.lines.get(key).unserved_since,
            self.rules.reserve_after.max(Duration::from_secs(1)),
        );
        let waits = std::iter::successors(self.rules.starving_after.checked_mul(2), |wait| {
            wait.checked_mul(2)
        });
        let at = waits
            .map(|wait| since.plus(wait))
            .find(|&at| at + pause > self.now)
            .unwrap_or(Time::MAX);
        (at, at <= self.now)
    }

    /// Finds nodes for the blocked asks that the sweep has met, and says whether the order of the
    /// remaining asks has changed.
    fn reserve_for_claimants(&mut self) -> bool {
        let mut is_reordered = false;
        loop {
            let (books, lines) = (&self.inventory.books, &self.lines);
            let could_use = |ask, slot| {
                let suits = |it: &Part| books.live(slot).idle_room(&it.request).is_ok();
                lines.get(ask).ask.parts.iter().any(suits)
            };
            let Some(claimant) = self.reservations.next_claimant(could_use) else {
                return is_reordered;
            };
            if !self.reservations.is_current(claimant.ask, self.tenants.claims(), self.now) {
                let (forecast, waited) = (
                    self.forecast(claimant.ask, self.reservations.all_but(claimant.ask)),
                    self.lines.get(claimant.ask).since.age(self.now),
                );
                self.reservations.keep(claimant.ask, forecast, waited, self.now);
            }
            if self.reservations.enforce(claimant) {
                is_reordered |=
                    self.sweep.as_mut().is_some_and(|it| it.backfill(&self.lines, claimant.queue));
            }
        }
    }

    /// Where and when an ask can start, on nodes that are in none of the reservations `others`.
    fn forecast(&mut self, key: AskKey, others: Binding) -> Option<Forecast> {
        self.update_domains(&self.lines.get(key).ask.clone());
        let (entry, scene) = (self.lines.get(key), scene!(self));
        let parts = entry.ask.parts_to_plan(self.unpromised(key).min(self.allowance(key)));
        let open = || scene.usable().filter(|&slot| !self.reservations.is_reserved(slot, others));
        let on_its_nodes = self.reservations.to_keep_to(key, self.now).and_then(|earlier| {
            let has_room =
                |slot| parts.iter().any(|part| scene.books.live(slot).room(&part.request).is_ok());
            let slots = open().filter(|slot| earlier.spare.contains_key(slot) || has_room(*slot));
            forecast(scene, (entry.tenant, &entry.ask), &parts, slots)
        });
        on_its_nodes.or_else(|| forecast(scene, (entry.tenant, &entry.ask), &parts, open()))
    }

    /// How many units of an ask have no seat kept for them. A gang counts as one.
    fn unpromised(&self, key: AskKey) -> u32 {
        let (ask, takeover) = (&self.lines.get(key).ask, self.takeovers.get(key));
        match ask.is_gang() {
            true => takeover.is_none().into(),
            false => ask.parts_to_plan(u32::MAX)[0]
                .units
                .saturating_sub(takeover.map_or(0, |it| it.parts[0].units)),
        }
    }

    /// Looks for victims for a blocked ask, and says whether the sweep must look at it again.
    fn preempt(&mut self, standing: &Standing) -> bool {
        let (key, config) = (standing.ask, &self.rules.preemption);
        let may_displace = config.by_priority
            && self
                .tenants
                .lowest_priority(standing.queue)
                .is_some_and(|it| it < standing.priority);
        let may_preempt = ((config.reclaim && standing.is_guaranteed) || may_displace)
            && self.lines.get(key).ask.manner != Manner::ByOwner { takes_any_node: false };
        let (line, changes) = (self.lines.get(key).line, Some(self.agenda.changes));
        if !may_preempt
            || self.lines.findings(line).no_victims == changes
            || self.unpromised(key) == 0
        {
            return false;
        }
        if self.lines.times_unseated(key, self.now) >= MOST_UNSEATINGS {
            self.agenda.retry_at =
                earliest([self.agenda.retry_at, Some(self.now + UNSEATED_PAUSE)]);
            return false;
        }
        if self.reserve_for_claimants() {
            return true;
        }
        let ask = self.lines.get(key).ask.clone();
        self.update_domains(&ask);
        let Self { inventory, takeovers, tenants, paused, .. } = self;
        let samples = Samples::new(&mut inventory.books, takeovers, tenants, paused, &ask);
        let (entry, scene, binding) = (self.lines.get(key), scene!(self), self.binding(standing));
        let tenant = self.tenants.get(entry.tenant);
        let (units, needs_guarantee) = (self.unpromised(key), tenant.evictions.was_reclaimed);
        let taker = Taker {
            tenant: Some(entry.tenant),
            terms: &tenant.terms,
            ask: &entry.ask,
            units,
            needs_guarantee,
        };
        let is_open = |slot| {
            !scene.books.live(slot).draining && !self.reservations.is_reserved(slot, binding)
        };
        let mut search = Search::new(scene, &mut self.tree, &self.rules.preemption, taker);
        let proposal =
            search.run(samples, is_open).filter(|Proposal { victims, seats, .. }| {
                let victims = victims.iter().flat_map(|victim| victim.claims.iter().copied());
                let more = (key, &ask.parts_to_plan(u32::MAX)[..], &seats[..]);
                self.takeovers.would_fit((scene.books, scene.tenants), victims, more)
            });
        self.agenda.retry_at = earliest([self.agenda.retry_at, search.protection_ends()]);
        self.agenda.has_held_back |= binding != 0;
        let Some(Proposal { victims, seats, anchor, .. }) = proposal else {
            if needs_guarantee && may_displace {
                // The next in its line may be free of that restriction.
                self.note_blocked_alone(standing);
                return true;
            }
            self.lines.findings(line).no_victims = changes;
            return false;
        };
        let (mut ready_at, grace_ends) = (self.now, self.now + self.rules.preemption.grace);
        let mut slots = Vec::new();
        for victim in victims {
            let (tenant, claims) = (victim.tenant, victim.claims);
            let former = self.takeovers.former_kill(&claims);
            let until = former.map_or(grace_ends, |at| at.clamp(self.now, grace_ends));
            ready_at = ready_at.max(until);
            if self.terms(tenant).queue != standing.queue {
                self.tenants.note_reclaimed(tenant);
            }
            self.decisions.push_back(Decision::Warned { tenant, claims: claims.clone(), until });
            let frees_quota_for = victim.is_for_quota.then_some(key);
            slots.extend(self.warn(Victim { tenant, claims, frees_quota_for }, until));
        }
        let promises = seats.into_iter().map(|seat| Promise { seat, anchor }).collect();
        self.promise(key, promises, ready_at, slots);
        self.reservations.outdate();
        self.forget_reservation(key);
        self.sweep.iter_mut().for_each(|sweep| sweep.served(&self.tree));
        self.agenda.needs_sweep = true;
        true
    }

    /// Moves past a blocked ask, but not past its line.
    fn note_blocked_alone(&mut self, standing: &Standing) {
        if self.may_reserve(standing.ask) && self.allowance(standing.ask) > 0 {
            self.reservations.note_blocked(*standing);
        }
        let is_free = |ask| !self.tenants.get(self.lines.get(ask).tenant).evictions.was_reclaimed;
        self.agenda.blocked.push(standing.ask);
        self.sweep.iter_mut().for_each(|sweep| sweep.skip_to(&self.lines, is_free));
    }

    /// Returns the victim's slots, which must be refreshed.
    fn warn(&mut self, victim: Victim, until: Time) -> Vec<u32> {
        let slots =
            victim.claims.iter().filter_map(|&it| self.set_tenure(it, Tenure::Warned)).collect();
        self.takeovers.warn(victim, until);
        slots
    }

    /// Keeps seats for an ask. They count as its queue's from now on. `slots` are those of its
    /// victims, which are refreshed only now: the takers fit with all of them gone, not with some.
    fn promise(
        &mut self,
        key: AskKey,
        promises: Vec<Promise>,
        ready_at: Time,
        mut slots: Vec<u32>,
    ) {
        let (tenant, parts) =
            (self.lines.get(key).tenant, self.lines.get(key).ask.parts_to_plan(u32::MAX));
        slots.extend(promises.iter().map(|promise| promise.seat.slot));
        slots.sort_unstable();
        slots.dedup();
        self.change_takeover(key, |takeovers| {
            takeovers.promise((tenant, key), &parts, promises, ready_at)
        });
        slots.into_iter().for_each(|slot| self.refresh(slot));
    }

    /// Changes the seats of an ask, and its queue's settled account with them.
    fn change_takeover(&mut self, key: AskKey, change: impl FnOnce(&mut Takeovers)) {
        let (queue, before) =
            (self.lines.get(key).queue, self.takeovers.promised(key, &mut self.tree));
        change(&mut self.takeovers);
        let after = self.takeovers.promised(key, &mut self.tree);
        self.tree.subtract(queue, &before, Ledger::Promised);
        self.tree.add(queue, &after, Ledger::Promised);
        self.agenda.changes += 1;
    }

    /// Gives a taker those of its seats on a node that are free. A gang takes all its seats or none.
    fn take_over(&mut self, key: AskKey, slot: u32) {
        let (entry, books) = (self.lines.get(key), &self.inventory.books);
        let Some(takeover) = self.takeovers.get(key) else { return };
        let (tenant, lane, Promise { mut seat, anchor }) =
            (entry.tenant, entry.lane, takeover.promises[&slot][0]);
        let allowed = self.tree.headroom(entry.queue, &entry.least, Some(Ledger::Used)).times;
        if allowed == 0 {
            return self.takeovers.await_limit(key, slot);
        }
        let seats: Vec<_> = match entry.ask.is_gang() {
            true => takeover.promises.values().flatten().map(|promise| promise.seat).collect(),
            false => {
                let room = takeover.parts[0].room(books.live(slot), &Vacancy::of(books.live(slot)));
                seat.units = seat.units.min(allowed).min(room).max(1);
                vec![seat]
            }
        };
        if !fit::are_free(books, &takeover.parts, &seats) {
            return;
        }
        // Such claims take exactly what their seats kept, whereas shares may move the other takers'.
        let keeps_spare =
            !entry.ask.is_gang() && books.live(slot).is_plain && takeover.parts[0].merge.is_none();
        let claims =
            fit::claim_seats(&mut self.inventory.books, &takeover.parts, &seats, |_, live| {
                Vacancy::of(live)
            });
        self.change_takeover(key, |takeovers| {
            seats.iter().for_each(|it| takeovers.withdraw(key, it.slot, it.units))
        });
        if keeps_spare {
            self.enter(tenant, &claims, self.now.into(), anchor);
            self.takeovers.keep_spare(&self.inventory.books, slot);
        } else {
            self.hold(tenant, &claims, self.now.into(), anchor);
        }
        self.reservations.outdate();
        self.serve(key, seat.units, seat.units);
        let wants_more = self.lines.contains(key);
        self.decisions.push_back(Decision::Placed { tenant, lane, claims, wants_more });
    }

    /// Gives up the seats that an ask no longer wants.
    fn trim_takeover(&mut self, key: AskKey) {
        let (ask, Some(takeover)) = (&self.lines.get(key).ask, self.takeovers.get(key)) else {
            return;
        };
        if !ask.is_gang() {
            let surplus =
                takeover.parts[0].units.saturating_sub(ask.parts_to_plan(u32::MAX)[0].units);
            self.give_up_seats(key, surplus);
        }
    }

    fn cancel_takeover(&mut self, key: AskKey) {
        self.give_up_seats(key, u32::MAX);
    }

    fn cancel_takeovers_on(&mut self, node: &NodeId) {
        let takers =
            self.inventory.books.slot(node).map(|slot| self.takeovers.takers_on(slot).to_vec());
        takers.into_iter().flatten().for_each(|ask| self.cancel_takeover(ask));
    }

    fn give_up_seats(&mut self, key: AskKey, mut units: u32) {
        let Some(takeover) = self.takeovers.get(key).filter(|_| units > 0) else { return };
        let mut seats = Vec::new();
        for Promise { seat, .. } in takeover.promises.values().flatten() {
            seats.extend((units > 0).then_some((seat.slot, seat.units.min(units))));
            units = units.saturating_sub(seat.units);
        }
        self.change_takeover(key, |takeovers| {
            seats.iter().for_each(|&(slot, units)| takeovers.withdraw(key, slot, units))
        });
        seats.into_iter().for_each(|(slot, _)| self.refresh(slot));
        self.agenda.needs_review = true;
        self.note_opening();
    }

    /// Works out what is spare on a node that has takers. One whose seats no longer fit loses them all.
    #[inline]
    fn refresh(&mut self, slot: u32) {
        while let Err(taker) = self.takeovers.refresh(&self.inventory.books, &self.tenants, slot) {
            self.lines.note_unseated(taker, self.now);
            self.cancel_takeover(taker);
        }
    }

    fn next_kill(&self) -> Option<(Time, u64)> {
        self.takeovers.victims().next().map(|(key, _)| key)
    }

    fn still_warned(&self, victim: &Victim) -> Vec<ClaimId> {
        let is_warned = |&claim: &ClaimId| {
            self.inventory.books.claim(claim).is_some()
                && self.tenants.holding(claim).tenure == Tenure::Warned
        };
        victim.claims.iter().copied().filter(is_warned).collect()
    }

    fn evict(&mut self, key: (Time, u64)) {
        let Some(victim) = self.takeovers.remove_victim(key) else { return };
        let (tenant, claims) = (victim.tenant, self.still_warned(&victim));
        if !claims.is_empty() {
            claims.iter().for_each(|&claim| _ = self.set_tenure(claim, Tenure::Stopping));
            self.decisions.push_back(Decision::Evicted { tenant, claims });
        }
    }

    /// Spares a victim if the takers on its nodes would fit beside it, and none needs its quota.
    fn spare_if_needless(&mut self, key: (Time, u64)) {
        let Some(victim) = self.takeovers.victim(key) else { return };
        let (books, claims) = (&self.inventory.books, self.still_warned(victim));
        let mut held: Vec<_> = claims.iter().filter_map(|&claim| books.claim(claim)).collect();
        held.sort_by_key(|claim| claim.slot);
        let has_room = held
            .chunk_by(|a, b| a.slot == b.slot)
            .all(|held| self.takeovers.fit_beside(books, &self.tenants, held));
        let mut amounts = Amounts::default();
        held.iter().for_each(|claim| amounts.add(&measure(books, &mut self.tree, claim)));
        let queue = self.tenants.get(victim.tenant).terms.queue;
        let limit = self.tree.headroom(queue, &amounts, Some(Ledger::Settled));
        let is_promised = |(limited, _)| {
            self.takeovers
                .takers()
                .into_iter()
                .any(|ask| self.tree.is_under(self.lines.get(ask).queue, limited))
        };
        let frees_quota =
            victim.frees_quota_for.is_some_and(|ask| self.takeovers.get(ask).is_some())
                || (limit.times == 0 && limit.bound.is_some_and(is_promised));
        if has_room && !frees_quota {
            self.spare(key);
        }
    }

    /// Spares victims although they may be needed. Their takers then look for others.
    fn spare_where(&mut self, is_spared: impl Fn(&Victim) -> bool) {
        let spared = self.takeovers.victims().filter(|(_, victim)| is_spared(victim));
        for (key, queue) in
            Vec::from_iter(spared.map(|(key, it)| (key, self.terms(it.tenant).queue)))
        {
            self.takeovers.remember_kill(key);
            if self.spare(key) {
                let shares_a_limit = |&ask: &AskKey| {
                    self.tree.path(queue).any(|it| {
                        self.tree.is_limited(it)
                            && self.tree.is_under(self.lines.get(ask).queue, it)
                    })
                };
                Vec::from_iter(self.takeovers.takers().into_iter().filter(shares_a_limit))
                    .into_iter()
                    .for_each(|ask| self.cancel_takeover(ask));
            }
        }
    }

    /// Says whether the victim still held anything.
    fn spare(&mut self, key: (Time, u64)) -> bool {
        let Some(victim) = self.takeovers.remove_victim(key) else { return false };
        let (tenant, claims) = (victim.tenant, self.still_warned(&victim));
        let slots: Vec<_> =
            claims.iter().filter_map(|&it| self.set_tenure(it, Tenure::Staying)).collect();
        slots.iter().for_each(|&slot| self.refresh(slot));
        self.decisions.extend((!claims.is_empty()).then_some(Decision::Spared { tenant, claims }));
        self.agenda.needs_sweep = true;
        !slots.is_empty()
    }

    /// Returns the claim's slot, which must be refreshed, unless the claim has ended.
    fn set_tenure(&mut self, id: ClaimId, tenure: Tenure) -> Option<u32> {
        let claim = self.inventory.books.claim(id)?;
        let holding = self.tenants.holding(id);
        let (queue, amounts) = (
            self.tenants.get(holding.tenant).terms.queue,
            measure(&self.inventory.books, &mut self.tree, claim),
        );
        match (holding.tenure == Tenure::Staying, tenure == Tenure::Staying) {
            (true, false) => self.tree.subtract(queue, &amounts, Ledger::Settled),
            (false, true) => self.tree.add(queue, &amounts, Ledger::Settled),
            _ => {}
        }
        self.tenants.set_tenure(id, &amounts, tenure);
        self.takeovers.note_may_clear(claim.slot);
        self.agenda.changes += 1;
        if self.takeovers.spare(claim.slot).is_some() {
            self.agenda.openings += 1;
        }
        self.agenda.needs_sweep |= self.rules.preemption.is_on();
        Some(claim.slot)
    }

    /// What a tenant holds that is not on its way out.
    fn staying(&mut self, tenant: TenantKey) -> Amounts {
        let (books, mut amounts) = (&self.inventory.books, Amounts::default());
        self.tenants
            .get(tenant)
            .staying()
            .iter()
            .filter_map(|&claim| books.claim(claim))
            .for_each(|claim| amounts.add(&measure(books, &mut self.tree, claim)));
        amounts
    }

    fn update_starving(&mut self, key: AskKey) {
        let entry = self.lines.get(key);
        let is_starving = entry.unserved_since.plus(self.rules.starving_after) <= self.now;
        self.lines.set_starving(
            key,
            is_starving,
            &self.tenants.get(entry.tenant).terms,
            &mut self.tree,
        );
    }

    fn refile(&mut self, asks: Vec<AskKey>) {
        for key in asks {
            self.lines.refile(
                key,
                &self.tenants.get(self.lines.get(key).tenant).terms,
                &mut self.tree,
            );
        }
    }

    fn update_domains(&mut self, ask: &Ask) {
        if !ask.span().is_free() {
            self.domains.update(&self.inventory.books, &self.rules.topology);
        }
    }

    fn count_capacity(&mut self, node: &NodeId, count: fn(&mut Amounts, &Amounts)) {
        let Some(node) = self.inventory.node(node).map(|it| it.node()) else { return };
        let devices = node.devices().iter().map(|device| (device.name(), Share::PARTS.into()));
        let amounts = self.tree.measure(node.resources(), devices);
        count(self.tree.capacity_mut(), &amounts);
        self.domains.outdate();
        self.agenda.is_resized = true;
        self.start_over();
    }

    /// Has all asks looked at again, from the first.
    #[inline]
    fn note_opening(&mut self) {
        self.agenda.openings += 1;
        self.agenda.changes += 1;
        (self.sweep, self.agenda.needs_sweep) = (None, true);
    }

    /// Drops all that was worked out from the nodes, the rules and the terms.
    fn start_over(&mut self) {
        self.reservations.outdate();
        self.reservations.begin_sweep();
        self.note_opening();
    }
}
