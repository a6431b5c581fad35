//! The rules of the offer view.

use std::time::Duration;

use super::Rule;
use super::probe::{Probe, Step};
use crate::model::message::{Event, Grant, Launch, Offer, Request};
use crate::model::{ContainerId, DeviceAddresses, OfferId, Profile, Set};

const LONG: Duration = Duration::from_secs(3600);

pub(super) fn check(probe: &mut Probe<'_>) -> Step {
    // A registration voids the offers that came before it.
    let start = probe.log.iter().rposition(|event| matches!(event, Event::Registered(_)));
    let mut desk = Desk { probe, start: start.unwrap_or(0), used: Set::default() };

    let offer = desk.take("no offer came that fits a worker")?;
    let lasting = desk.accept(&offer, desk.probe.lasting());
    desk.probe.expect_start(&lasting)?;

    let twin = desk.accept(&offer, desk.probe.lasting());
    let start = desk.probe.start_of(&twin)?;
    let seen = "a second accept of one offer was not refused";
    desk.probe.judge(Rule::OfferUsedOnce, matches!(start, Some(Err(_))), seen);
    if start == Some(Ok(())) {
        desk.probe.delete(&twin);
    }

    let offer = desk.take("no second offer came")?;
    let exiting = desk.accept(&offer, desk.probe.exiting());
    desk.probe.check_fates(&lasting, &exiting)?;
    desk.probe.check_deletes(&lasting)?;

    desk.check_suppress()?;
    desk.check_decline()
}

/// Keeps track of which offers are still open.
struct Desk<'p, 'a> {
    probe: &'p mut Probe<'a>,
    start: usize,
    used: Set<OfferId>,
}

impl Desk<'_, '_> {
    fn open(&mut self) -> Vec<Offer> {
        let mut open = Vec::new();
        for event in self.probe.log[self.start..].iter().rev() {
            match event {
                Event::Rescinded(id) => self.used.extend([id.clone()]),
                Event::Offered(offer) if !self.used.contains(offer.id()) => {
                    open.push(offer.clone())
                }
                _ => {}
            }
        }
        open
    }

    /// Waits for an open offer that fits a worker.
    fn take(&mut self, otherwise: &str) -> Step<Offer> {
        let size = self.probe.kit.profile.container_size();
        self.open();
        let used = &self.used;
        let offer = self.probe.event(self.start, |event| match event {
            Event::Offered(offer) if !used.contains(offer.id()) => {
                size.fits_within(offer.resources()).then(|| offer.clone())
            }
            _ => None,
        })?;
        self.probe.need(Rule::Offers, offer, otherwise)
    }

    fn accept(&mut self, offer: &Offer, profile: Profile) -> ContainerId {
        let (worker, size) = (self.probe.next_worker(), profile.container_size());
        let devices = offer.devices().iter().filter_map(|offered| {
            let count = usize::try_from(size.named(offered.name())).ok().filter(|n| *n > 0)?;
            Some(DeviceAddresses::new(offered.name(), offered.addresses().iter().take(count)))
        });
        let mut grant = Grant::new(worker, profile.id(), offer.host()).with_devices(devices);
        if let Some(node) = offer.node() {
            grant = grant.with_node(node);
        }
        self.used.insert(offer.id().clone());
        let launches = vec![Launch::new(worker, profile, grant)];
        self.probe.submit(Request::accept(offer.id().clone(), launches));
        worker.into()
    }

    fn decline(&mut self, offer: &Offer, duration: Duration) {
        self.used.insert(offer.id().clone());
        self.probe.submit(Request::decline(offer.id().clone(), duration));
    }

    fn check_suppress(&mut self) -> Step {
        self.probe.submit(Request::Suppress);
        // Offers that were already on their way are no fault.
        self.probe.keep_quiet()?;
        for offer in self.open() {
            self.decline(&offer, Duration::ZERO);
        }
        self.probe.keep_quiet()?;
        let count = self.open().len();
        self.probe.judge(Rule::Suppresses, count == 0, format_args!("{count} came"));
        self.probe.submit(Request::Revive);
        Ok(())
    }

    fn check_decline(&mut self) -> Step {
        let declined = self.take("no offer came after a suppress and a revive")?;
        let (mark, host) = (self.probe.log.len(), declined.host());
        self.decline(&declined, LONG);
        self.probe.keep_quiet()?;
        let (id, resources) = (declined.id(), declined.resources());
        let again = |event: &Event| match event {
            Event::Offered(offer) if offer.host() == host && offer.id() != id => {
                Some(offer.resources().fits_within(resources))
            }
            _ => None,
        };
        let early = self.probe.log[mark..].iter().any(|event| again(event) == Some(true));
        self.probe.judge(Rule::Declines, !early, format_args!("{host} was offered again at once"));

        self.probe.submit(Request::Revive);
        let revived = self.probe.event(mark, again)?.is_some();
        self.probe.judge(Rule::Offers, revived, format_args!("a revive did not bring {host} back"));
        Ok(())
    }
}
