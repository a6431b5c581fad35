//! The scheduler's state, lent to the searches. They propose, and change nothing.

use super::ask::{Ask, Manner, Part};
use super::domains::Domains;
use super::sketch::Sketch;
use super::takeovers::Takeovers;
use super::tenants::{TenantKey, Tenants, Tenure};
use crate::cluster::books::{Books, Claim, Vacancy};
use crate::model::{Set, Time};
use crate::share::{Amounts, QueueTree};

#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub(super) books: &'a Books,
    pub(super) tenants: &'a Tenants,
    pub(super) takeovers: &'a Takeovers,
    pub(super) domains: &'a Domains,
    /// Nodes that take nothing for now, but are expected back.
    pub(super) paused: &'a Set<u32>,
    pub(super) now: Time,
}

impl<'a> Scene<'a> {
    /// The nodes that take claims, or are expected to.
    pub(super) fn usable(self) -> impl Iterator<Item = u32> {
        self.books.slots().filter(move |&slot| self.is_usable(slot))
    }

    pub(super) fn is_usable(self, slot: u32) -> bool {
        !self.books.live(slot).draining || self.paused.contains(&slot)
    }

    /// Splits `slots` into the sets of nodes within one of which `ask` must stay.
    pub(super) fn areas(
        self,
        ask: &Ask,
        tenant: Option<TenantKey>,
        slots: impl Iterator<Item = u32>,
    ) -> Vec<Vec<u32>> {
        let Some(level) = ask.span().required else { return vec![slots.collect()] };
        let home =
            tenant.filter(|_| ask.manner == Manner::Beside(level)).and_then(|it| self.home(it));
        let near = slots
            .filter(|&slot| home.is_none_or(|home| self.domains.are_together(level, home, slot)));
        self.domains.split(level, near, |&slot| slot)
    }

    /// A node on which a tenant is, or will be.
    fn home(self, tenant: TenantKey) -> Option<u32> {
        let claims = self.tenants.get(tenant).claims();
        let mut staying = claims.filter(|&it| self.tenants.holding(it).tenure != Tenure::Stopping);
        let held = staying.find_map(|claim| self.books.claim(claim)).map(|claim| claim.slot);
        held.or_else(|| self.takeovers.a_seat_of(tenant))
    }

    /// `slots` as they will be once the evictions and kills under way are over.
    pub(super) fn settled(
        self,
        parts: &'a [Part],
        slots: impl IntoIterator<Item = u32>,
    ) -> Sketch<'a> {
        Sketch::new(self.books, parts, slots, |slot| self.vacancy(slot))
    }

    /// What a node will have free by then.
    pub(super) fn vacancy(self, slot: u32) -> Vacancy {
        self.takeovers.settled(self.books, self.tenants, slot)
    }
}

/// What a claim counts as in its queue.
#[inline]
pub(super) fn measure(books: &Books, tree: &mut QueueTree, claim: &Claim) -> Amounts {
    let devices = claim.devices().iter().filter_map(|held| {
        let name = books.live(claim.slot).pool.devices()[held.positions().next()?].name();
        Some((name, u128::from(held.share().parts()) * held.positions().len() as u128))
    });
    tree.measure(&claim.resources, devices)
}
