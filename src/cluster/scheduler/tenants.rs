//! Who holds each claim.
//!
//! Every claim in the inventory has one holding, and is listed once under its tenant.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use crate::cluster::ClaimId;
use crate::model::{Map, Moment, OrderedSet, grown};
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
    claims: Vec<ClaimId>,
    held: Amounts,
}

impl Tenant {
    pub(super) fn claims(&self) -> &[ClaimId] {
        &self.claims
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

#[derive(Debug, Default)]
pub(super) struct Tenants {
    tenants: Slab<TenantKey, Tenant>,
    /// By the claim's index.
    holdings: Vec<Option<Holding>>,
    claims: usize,
    /// How many claims are not staying.
    leaving: usize,
    /// The latest time at which claims were made, and the tenants that got them.
    latest: (Moment, OrderedSet<TenantKey>),
    /// For each queue, the tenants that hold something, by priority and then the latest first.
    holders: Map<QueueKey, BTreeSet<(i32, Reverse<u64>, TenantKey)>>,
}

impl Tenants {
    pub(super) fn admit(&mut self, terms: Tenancy, evictions: Evictions) -> TenantKey {
        self.tenants.insert(Tenant {
            terms,
            evictions,
            claims: Vec::new(),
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

    pub(super) fn evictions_mut(&mut self, key: TenantKey) -> &mut Evictions {
        &mut self.tenants[key].evictions
    }

    /// What preemption decided under the old terms no longer binds: anchors go, and the tenant may
    /// displace others again.
    pub(super) fn set_terms(&mut self, key: TenantKey, terms: Tenancy) {
        self.count(key, false);
        self.tenants[key].terms = terms;
        self.tenants[key].evictions.was_reclaimed = false;
        self.count(key, true);
        for claim in &self.tenants[key].claims {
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

    /// The claims that were made at `now` and are staying, each with its tenant.
    pub(super) fn placed_at(&self, now: Moment) -> impl Iterator<Item = (&Tenant, ClaimId)> {
        let tenants = self.latest.1.iter().filter(move |_| self.latest.0 == now);
        let claims = tenants
            .map(|&key| self.get(key))
            .flat_map(|it| it.claims.iter().map(move |&claim| (it, claim)));
        claims.filter(move |&(_, it)| {
            (self.holding(it).started, self.holding(it).tenure) == (now, Tenure::Staying)
        })
    }

    pub(super) fn is_any_leaving(&self) -> bool {
        self.leaving > 0
    }

    pub(super) fn lowest_priority(&self, queue: QueueKey) -> Option<i32> {
        Some(self.holders.get(&queue)?.first()?.0)
    }

    /// A queue's claims: those of the lowest priority first, and among them roughly the newest.
    pub(super) fn claims_in(&self, queue: QueueKey) -> impl Iterator<Item = ClaimId> {
        let holders = self.holders.get(&queue).into_iter().flatten();
        holders.flat_map(|&(.., key)| self.get(key).claims.iter().rev().copied())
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
        let first = tenant.claims.len() as u32;
        for (position, claim) in (first..).zip(claims) {
            let holding =
                Holding { tenant: key, started, tenure: Tenure::Staying, anchor, position };
            *grown(&mut self.holdings, claim.index as usize) = Some(holding);
        }
        tenant.claims.extend_from_slice(claims);
        tenant.held.add(amounts);
        self.claims += claims.len();
        if std::mem::replace(&mut self.latest.0, started) != started {
            self.latest.1.clear();
        }
        self.latest.1.insert(key);
        if first == 0 {
            self.count(key, true);
        }
    }

    pub(super) fn set_tenure(&mut self, claim: ClaimId, tenure: Tenure) {
        if let Some(holding) = &mut self.holdings[claim.index as usize] {
            self.leaving += usize::from(tenure != Tenure::Staying);
            self.leaving -= usize::from(holding.tenure != Tenure::Staying);
            holding.tenure = tenure;
        }
    }

    pub(super) fn release(&mut self, claim: ClaimId, amounts: &Amounts) {
        let Some(holding) = self.holdings[claim.index as usize].take() else { return };
        if self.tenants[holding.tenant].claims.len() == 1 {
            self.count(holding.tenant, false);
        }
        let tenant = &mut self.tenants[holding.tenant];
        tenant.held.subtract(amounts);
        tenant.claims.swap_remove(holding.position as usize);
        if let Some(moved) = tenant.claims.get(holding.position as usize) {
            self.holdings[moved.index as usize]
                .iter_mut()
                .for_each(|it| it.position = holding.position);
        }
        self.claims -= 1;
        self.leaving -= usize::from(holding.tenure != Tenure::Staying);
    }

    /// Counts a tenant that holds something in or out of `holders`.
    fn count(&mut self, key: TenantKey, is_in: bool) {
        let Tenant { terms, claims, .. } = &self.tenants[key];
        if claims.is_empty() {
            return;
        }
        let holders = self.holders.entry(terms.queue).or_default();
        let entry = (terms.priority, Reverse(terms.arrival), key);
        match is_in {
            true => holders.insert(entry),
            false => holders.remove(&entry),
        };
    }
}
