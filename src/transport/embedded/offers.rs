//! The offer view, as Mesos has it: each node's free resources go to one application at a time.

use std::mem;
use std::time::Duration;

use super::ApplicationId;
use super::application::Phase;
use super::engine::{Engine, Timer};
use super::open_offers::Open;
use super::record::ContainerStage as Stage;
use crate::cluster::{ClaimId, Inventory};
use crate::model::message::{Event, Launch};
use crate::model::{HostId, OfferId, Resources, Share};

impl Engine {
    pub(super) fn plan_offers(&mut self, hosts: Vec<HostId>) {
        self.offers.due.extend(hosts.into_iter().chain(self.offers.withheld.drain(..)));
        self.timers.set(Timer::OfferRound, Some(self.offers.next_round.max(self.now)));
    }

    pub(super) fn make_offers(&mut self) {
        let mut takers: Vec<_> = self.active.iter().copied().collect();
        takers.retain(|id| self.app(*id).phase == Phase::Registered && !self.app(*id).suppressed);
        // Within a queue and a priority, whoever holds least is asked first.
        takers.sort_by_key(|id| self.applications[id.0].held.len());
        let mut takers = Vec::from_iter(
            takers.into_iter().filter_map(|id| Some((id, self.applications[id.0].tenant?))),
        );
        self.scheduler.sort_by_turn(&mut takers, |&(_, tenant)| tenant);
        for host in mem::take(&mut self.offers.due) {
            let open = self.offers.open.get(&host);
            let free = open
                .into_iter()
                .fold(self.nodes.free(self.scheduler.inventory(), host), |free, open| {
                    open.unoffered(free)
                });
            if free == Resources::new() {
                continue;
            }
            let mut is_withheld = false;
            let taken = takers.iter().enumerate().find_map(|(turn, &(id, tenant))| {
                let allowed = self.scheduler.within_limits(tenant, &free);
                // Offers claim nothing, so under a limit only one may be out at a time.
                let is_waiting =
                    allowed.is_some() && self.offers.open.values().any(|open| open.holder == id);
                let allowed = allowed.unwrap_or_else(|| free.clone());
                is_withheld |= is_waiting || allowed != free;
                let declined = self.applications[id.0].declined.get(&host);
                let wants = open.is_none_or(|open| open.holder == id)
                    && declined.is_none_or(|it| !allowed.fits_within(it));
                (wants && !is_waiting && allowed != Resources::new()).then_some((turn, id, allowed))
            });
            self.offers.withheld.extend(is_withheld.then_some(host));
            if let Some((turn, id, allowed)) = taken {
                self.offer(id, host, allowed);
                takers[turn..].rotate_left(1);
            }
        }
    }

    fn offer(&mut self, holder: ApplicationId, host: HostId, resources: Resources) {
        self.offers.next_round = self.now + self.config.offer_interval;
        self.offers.count += 1;
        let id = OfferId::from(self.offers.count.to_string());
        let open = self.offers.open.entry(host).or_insert(Open { holder, offers: Vec::new() });
        let offer =
            self.nodes.offer(self.scheduler.inventory(), id.clone(), host, resources, &open.offers);
        open.offers.push(offer.clone());
        self.offers.hosts.insert(id, host);
        self.answer(holder, Event::Offered(offer));
        if let Some(expiry) = self.config.offer_expiry {
            self.timers.start(Timer::OfferExpiry(host), self.now + expiry);
        }
    }

    /// Closes an offer of `app`, if it is out.
    fn close_offer(&mut self, app: ApplicationId, id: &OfferId) -> Option<(HostId, Resources)> {
        let host = *self.offers.hosts.get(id)?;
        let open = self.offers.open.get_mut(&host).filter(|open| open.holder == app)?;
        let offer = open.offers.remove(open.offers.iter().position(|offer| offer.id() == id)?);
        if open.offers.is_empty() {
            self.offers.open.remove(&host);
            self.timers.set(Timer::OfferExpiry(host), None);
        }
        self.offers.hosts.remove(id);
        self.freed.insert(host);
        Some((host, offer.resources))
    }

    pub(super) fn rescind(&mut self, host: HostId) {
        while let Some(open) = self.offers.open.get(&host) {
            let (holder, id) = (open.holder, open.offers[0].id().clone());
            self.close_offer(holder, &id);
            self.tell(holder, Event::Rescinded(id));
        }
    }

    /// Rescinds the offers that `app` holds and forgets its declines, since neither outlives a
    /// session.
    pub(super) fn withdraw_offers(&mut self, app: ApplicationId) {
        let held = self.offers.open.iter().filter(|(_, open)| open.holder == app);
        for host in held.map(|(host, _)| *host).collect::<Vec<_>>() {
            self.rescind(host);
        }
        self.forget_declines(app);
    }

    fn forget_declines(&mut self, app: ApplicationId) {
        for (host, _) in mem::take(&mut self.app(app).declined) {
            self.timers.set(Timer::DeclineEnd(app, host), None);
        }
    }

    pub(super) fn revive(&mut self, app: ApplicationId) {
        self.app(app).suppressed = false;
        self.forget_declines(app);
        self.freed.extend(self.nodes.all());
    }

    pub(super) fn decline(&mut self, app: ApplicationId, id: &OfferId, duration: Duration) {
        if let Some((host, resources)) = self.close_offer(app, id) {
            self.filter(app, host, resources, duration);
        }
    }

    /// Keeps what fits within `resources` on a host from being offered to `app` for a while.
    fn filter(
        &mut self,
        app: ApplicationId,
        host: HostId,
        resources: Resources,
        duration: Duration,
    ) {
        self.app(app).declined.insert(host, resources);
        self.timers.set(Timer::DeclineEnd(app, host), Some(self.now + duration));
    }

    /// Claims what `launch` takes of an offer: the devices that it names, or else any.
    fn claim_for(&mut self, app: ApplicationId, host: HostId, launch: &Launch) -> Option<ClaimId> {
        let (tenant, node, size) =
            (self.applications[app.0].tenant?, self.nodes.id(host), launch.resources());
        if self.scheduler.within_limits(tenant, size).is_some_and(|allowed| allowed != *size) {
            return None;
        }
        let whole =
            Vec::from_iter(launch.devices().iter().map(|kind| (kind.clone(), Share::WHOLE)));
        let claim = |inventory: &mut Inventory| match whole.is_empty() {
            true => inventory.claim_on(node, &size.clone().into(), 1).pop().ok_or(()),
            false => inventory.claim_exact(node, size, &whole).map_err(drop),
        };
        self.scheduler.adopt(tenant, claim, (self.now.into(), None)).ok()
    }

    /// Launches workers on offers. Naming an offer uses it up even if the launches fail. The offers
    /// are valid only if all are open and on the same host.
    pub(super) fn accept(
        &mut self,
        app: ApplicationId,
        ids: &[OfferId],
        launches: Vec<Launch>,
        filter: Duration,
    ) {
        let closed = Vec::from_iter(ids.iter().map(|id| self.close_offer(app, id)));
        let add = |sum: Option<(HostId, Resources)>, part: Option<(HostId, Resources)>| {
            let ((host, sum), (other, part)) = sum.zip(part)?;
            Some((host, sum.checked_add(&part).filter(|_| host == other)?))
        };
        let mut offer = closed.into_iter().reduce(add).flatten();
        for launch in launches {
            if self.find(app, launch.container()).is_some() {
                self.launch(app, launch);
                continue;
            }
            let Some((host, left)) = &mut offer else {
                self.refuse(app, launch.container(), "the offer is void");
                continue;
            };
            let rest = left.checked_sub(launch.resources());
            let Some((rest, claim)) =
                rest.and_then(|rest| Some((rest, self.claim_for(app, *host, &launch)?)))
            else {
                self.refuse(app, launch.container(), "the worker does not fit the offer");
                continue;
            };
            *left = rest;
            let (container, size) = (launch.container().clone(), launch.resources().clone());
            let (serial, record) =
                self.open_record(app, Some(container), launch.profile().id(), size);
            record.stage = Stage::Granted;
            self.lease(serial, claim);
            self.launch(app, launch);
        }
        if let Some((host, left)) = offer.filter(|_| !filter.is_zero()) {
            self.filter(app, host, left, filter);
        }
    }
}
