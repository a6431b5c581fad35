//! Who holds each claim.
//!
//! Every claim in the inventory has one holding, and is listed once under its tenant.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use crate::cluster::ClaimId;
use crate::model::{Map, Moment, OrderedMap, grown};
use crate::share::{Amounts, QueueKey};
use crate::support::{Slab, keys};

keys! {
    /// A job or an application, for as long as it is with the scheduler.
    pub(crate) struct TenantKey;
}

/// What the scheduler needs to know of a job or an application.
#[derive(Clone, Debug)]
pub(crate) struct Tenancy {
    pub(crate) queue: QueueKey,
    pub(crate) priority: i32,
    /// Lower came earlier.
    pub(crate) arrival: u64,
    /// No claim of its is held for longer.
    pub(crate) time_limit: Option<Duration>,
    /// How long its claims will probably be held.
    pub(crate) expected: Option<Duration>,
    /// How long a claim of its is safe from eviction, if not for the usual time.
    pub(crate) protected_for: Option<Duration>,
    /// Whether its claims are of use only together.
    pub(crate) is_gang: bool,
}

/// What preemption has done to a tenant.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evictions {
    pub(crate) count: u32,
    /// Whether another queue has taken from it. It then preempts only within a guarantee, or two
    /// queues could go on displacing and reclaiming for ever.
    pub(crate) was_reclaimed: bool,
}

impl Evictions {
    pub(super) fn has_been_victim(self) -> bool {
        self.count > 0 || self.was_reclaimed
    }
}

#[derive(Debug)]
pub(super) struct Tenant {
    pub(super) terms: Tenancy,
    pub(super) evictions: Evictions,
    /// Those that stay, roughly the newest last, and those that are on their way out.
    claims: [Vec<ClaimId>; 2],
    held: Amounts,
}

impl Tenant {
    pub(super) fn claims(&self) -> impl Iterator<Item = ClaimId> {
        self.claims.iter().flatten().copied()
    }

    pub(super) fn staying(&self) -> &[ClaimId] {
        &self.claims[Tenure::Staying.list()]
    }

    fn count(&self) -> usize {
        self.claims.iter().map(Vec::len).sum()
    }

    pub(super) fn held(&self) -> &Amounts {
        &self.held
    }
}

/// Whether a claim is on its way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tenure {
    Staying,
    /// It is a victim in its grace time, and may yet be spared.
    Warned,
    Stopping,
}

impl Tenure {
    /// Which of a tenant's lists has such claims.
    fn list(self) -> usize {
        usize::from(self != Self::Staying)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Holding {
    pub(super) tenant: TenantKey,
    pub(super) started: Moment,
    pub(super) tenure: Tenure,
    /// If the claim was won by preemption within a guarantee, the queue that has that guarantee.
    /// Work outside that queue that has itself been evicted may not take the claim back, so
    /// evictions cannot go round for ever.
    pub(super) anchor: Option<QueueKey>,
    /// Its place in its tenant's list.
    position: u32,
}

/// The first is the likeliest victim.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Holder {
    priority: i32,
    evictions: u32,
    arrival: Reverse<u64>,
    tenant: TenantKey,
}

#[derive(Debug, Default)]
pub(super) struct Tenants {
    tenants: Slab<TenantKey, Tenant>,
    /// By the claim's index.
    holdings: Vec<Option<Holding>>,
    claims: usize,
    /// How many claims are not staying.
    leaving: usize,
    /// The latest time at which claims were made, and what stays of them, by tenant.
    latest: (Moment, OrderedMap<TenantKey, Amounts>),
    /// For each queue, the tenants that hold something.
    holders: Map<QueueKey, BTreeSet<Holder>>,
}

impl Tenants {
    pub(super) fn admit(&mut self, terms: Tenancy, evictions: Evictions) -> TenantKey {
        self.tenants.insert(Tenant {
            terms,
            evictions,
            claims: Default::default(),
            held: Amounts::default(),
        })
    }

    /// Forgets a tenant that holds nothing.
    pub(super) fn retire(&mut self, key: TenantKey) {
        self.tenants.remove(key);
        self.latest.1.swap_remove(&key);
    }

    #[inline]
    pub(super) fn get(&self, key: TenantKey) -> &Tenant {
        &self.tenants[key]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (TenantKey, &Tenant)> {
        self.tenants.iter()
    }

    pub(super) fn count_eviction(&mut self, key: TenantKey) {
        self.count(key, false);
        let count = &mut self.tenants[key].evictions.count;
        *count = count.saturating_add(1);
        self.count(key, true);
    }

    pub(super) fn note_reclaimed(&mut self, key: TenantKey) {
        self.tenants[key].evictions.was_reclaimed = true;
    }

    /// What preemption decided under the old terms no longer binds: anchors go, and the tenant may
    /// displace others again.
    pub(super) fn set_terms(&mut self, key: TenantKey, terms: Tenancy) {
        self.count(key, false);
        self.tenants[key].terms = terms;
        self.tenants[key].evictions.was_reclaimed = false;
        self.count(key, true);
        for claim in self.tenants[key].claims() {
            self.holdings[claim.index as usize].iter_mut().for_each(|it| it.anchor = None);
        }
    }

    /// The holding of a claim that has not been released.
    #[inline]
    pub(super) fn holding(&self, claim: ClaimId) -> &Holding {
        self.holdings[claim.index as usize].as_ref().expect("every claim has a holding")
    }

    /// How many claims there are.
    pub(super) fn claims(&self) -> usize {
        self.claims
    }

    /// Each tenant that got claims at `now`, and how much of that is staying.
    pub(super) fn placed_at(&self, now: Moment) -> impl Iterator<Item = (&Tenant, &Amounts)> {
        let placed = self.latest.1.iter().take_while(move |_| self.latest.0 == now);
        placed
            .filter(|(_, amounts)| !amounts.is_empty())
            .map(|(&key, amounts)| (self.get(key), amounts))
    }

    pub(super) fn is_any_leaving(&self) -> bool {
        self.leaving > 0
    }

    pub(super) fn lowest_priority(&self, queue: QueueKey) -> Option<i32> {
        Some(self.holders.get(&queue)?.first()?.priority)
    }

    /// A queue's claims that are staying: by priority, then those whose tenant was evicted least,
    /// and then roughly the newest first.
    pub(super) fn claims_in(&self, queue: QueueKey) -> impl Iterator<Item = ClaimId> {
        let holders = self.holders.get(&queue).into_iter().flatten();
        holders.flat_map(|holder| self.get(holder.tenant).staying().iter().rev().copied())
    }

    /// Enters new `claims`, which hold `amounts` in all.
    #[inline]
    pub(super) fn hold(
        &mut self,
        key: TenantKey,
        claims: &[ClaimId],
        amounts: &Amounts,
        started: Moment,
        anchor: Option<QueueKey>,
    ) {
        let tenant = &mut self.tenants[key];
        let (is_first, staying) = (tenant.count() == 0, &mut tenant.claims[Tenure::Staying.list()]);
        for (position, claim) in (staying.len() as u32..).zip(claims) {
            let holding =
                Holding { tenant: key, started, tenure: Tenure::Staying, anchor, position };
            *grown(&mut self.holdings, claim.index as usize) = Some(holding);
        }
        staying.extend_from_slice(claims);
        tenant.held.add(amounts);
        self.claims += claims.len();
        if started > self.latest.0 {
            self.latest.0 = started;
            self.latest.1.clear();
        }
        if started == self.latest.0 {
            self.latest.1.entry(key).or_default().add(amounts);
        }
        if is_first {
            self.count(key, true);
        }
    }

    /// `amounts` are what the claim holds.
    pub(super) fn set_tenure(&mut self, claim: ClaimId, amounts: &Amounts, tenure: Tenure) {
        let mut holding = *self.holding(claim);
        if holding.tenure.list() != tenure.list() {
            self.unlist(holding, amounts);
            let list = &mut self.tenants[holding.tenant].claims[tenure.list()];
            holding.position = list.len() as u32;
            list.push(claim);
            match tenure {
                Tenure::Staying if holding.started == self.latest.0 => {
                    self.latest.1.entry(holding.tenant).or_default().add(amounts)
                }
                Tenure::Staying => {}
                Tenure::Warned | Tenure::Stopping => self.leaving += 1,
            }
        }
        self.holdings[claim.index as usize] = Some(Holding { tenure, ..holding });
    }

    pub(super) fn release(&mut self, claim: ClaimId, amounts: &Amounts) {
        let Some(holding) = self.holdings[claim.index as usize].take() else { return };
        if self.tenants[holding.tenant].count() == 1 {
            self.count(holding.tenant, false);
        }
        self.unlist(holding, amounts);
        self.tenants[holding.tenant].held.subtract(amounts);
        self.claims -= 1;
    }

    /// Takes a claim off its tenant's list, and out of the count that goes with its tenure.
    fn unlist(
        &mut self,
        Holding { tenant, started, tenure, position, .. }: Holding,
        amounts: &Amounts,
    ) {
        let list = &mut self.tenants[tenant].claims[tenure.list()];
        list.swap_remove(position as usize);
        if let Some(moved) = list.get(position as usize) {
            self.holdings[moved.index as usize].iter_mut().for_each(|it| it.position = position);
        }
        match tenure {
            Tenure::Staying if started == self.latest.0 => self.latest.1[&tenant].subtract(amounts),
            Tenure::Staying => {}
            Tenure::Warned | Tenure::Stopping => self.leaving -= 1,
        }
    }

    /// Counts a tenant that holds something in or out of `holders`.
    fn count(&mut self, key: TenantKey, is_in: bool) {
        let tenant @ Tenant { terms, evictions, .. } = &self.tenants[key];
        if tenant.count() == 0 {
            return;
        }
        let holders = self.holders.entry(terms.queue).or_default();
        let entry = Holder {
            priority: terms.priority,
            evictions: evictions.count,
            arrival: Reverse(terms.arrival),
            tenant: key,
        };
        match is_in {
            true => holders.insert(entry),
            false => holders.remove(&entry),
        };
    }
}
