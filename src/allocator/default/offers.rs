//! The offer view: what to start on each offer, and when to want offers at all.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::DefaultAllocator;
use super::ledger::Slot;
use crate::model::message::{Details, Offer, Request, View};
use crate::model::{
    DeviceAddresses, Error, HostId, Locality, OfferId, OrderedSet, Resources, Set, Time, earliest,
};

const MAX_WORKERS_PER_OFFER: u32 = 4096;
const REMEMBERED_OFFERS: usize = 4096;
/// How often to revive while short, in case a revive was lost.
const REVIVE_AGAIN: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Offers {
    unanswered: Vec<Held>,
    /// Recent ids, oldest first, so that a repeated offer is not used twice.
    recent: VecDeque<OfferId>,
    is_recent: Set<OfferId>,
    /// The classes that have asked for something.
    short: OrderedSet<u32>,
    /// The cores of all starting and running workers, in thousandths.
    pub(super) millicores: u128,
    suppressed: bool,
    /// Whether the manager may be keeping offers back because of a decline or a suppress.
    filtered: bool,
    pub(super) revive_wanted: bool,
    revive_at: Option<Time>,
    next_relaxation: Option<Time>,
}

/// An offer while it is being shared out. Its resources and devices are those that are left.
#[derive(Debug)]
struct Held {
    offer: Offer,
    host: HostId,
    workers: Vec<Slot>,
    /// Whether some profile could use an offer from this node.
    of_interest: bool,
}

impl Offers {
    pub(super) fn rescind(&mut self, id: OfferId) -> Result<(), Error> {
        id.check()?;
        if !self.remember(&id) {
            self.unanswered.retain(|held| held.offer.id != id);
        }
        Ok(())
    }

    /// Says whether the id is new.
    fn remember(&mut self, id: &OfferId) -> bool {
        let new = self.is_recent.insert(id.clone());
        self.recent.extend(new.then(|| id.clone()));
        while self.recent.len() > REMEMBERED_OFFERS.max(self.unanswered.len() + 1) {
            self.recent.pop_front().inspect(|old| _ = self.is_recent.remove(old));
        }
        new
    }

    /// A new session may have any filters, and numbers its offers anew.
    pub(super) fn start_afresh(&mut self) {
        (self.suppressed, self.revive_wanted) = (false, true);
        self.recent.clear();
        self.is_recent.clear();
    }

    pub(super) fn assume_filtered(&mut self) {
        self.filtered = true;
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        earliest([self.revive_at, self.next_relaxation])
    }
}

impl DefaultAllocator {
    pub(super) fn offered(&mut self, offer: Offer) -> Result<(), Error> {
        offer.id.check()?;
        offer.resources.check()?;
        offer.node().iter().try_for_each(|node| node.check())?;
        let host = self.meet_host(&offer.host)?;
        if self.offers.remember(&offer.id) {
            self.offers.unanswered.push(Held {
                offer,
                host,
                workers: Vec::new(),
                of_interest: false,
            });
        }
        Ok(())
    }

    pub(super) fn offer_demand_changed(&mut self, index: usize, asked: u32) {
        let hosts_named =
            self.table.lanes(self.classes[index].id).iter().map(|rows| rows.hosts_named()).sum();
        let class = &mut self.classes[index];
        self.offers.revive_wanted |= asked > class.asked
            || std::mem::replace(&mut class.hosts_named, hosts_named) != hosts_named;
        if asked == 0 {
            self.offers.short.swap_remove(&(index as u32));
            class.local_until = None;
        } else if self.offers.short.insert(index as u32) {
            class.local_until = Some(self.now + self.config.offer_locality_wait());
        }
    }

    pub(super) fn answer_offers(&mut self) {
        if self.offers.unanswered.is_empty() || self.paused {
            return;
        }
        let mut offers = std::mem::take(&mut self.offers.unanswered);
        let mut classes: Vec<_> = self.offers.short.iter().map(|&class| class as usize).collect();
        classes.sort_by_key(|&class| (Reverse(self.demand.at(class).profile().priority()), class));
        for class in classes {
            self.fill_offers(class, &mut offers);
        }
        self.stretch_elastic_workers(&mut offers);

        let short = self.is_short();
        for Held { offer, host, workers, of_interest } in offers {
            let launches: Vec<_> =
                workers.into_iter().filter_map(|slot| self.launch(slot)).collect();
            if launches.is_empty() {
                let soon = short && of_interest && !self.is_at_cap(host);
                let duration =
                    if soon { self.config.short_decline() } else { self.config.long_decline() };
                self.offers.filtered = true;
                self.requests.push_back(Request::decline(offer.id, duration));
            } else {
                self.requests.push_back(Request::accept(offer.id, launches));
            }
        }
    }

    /// Starts workers of one class: on the preferred hosts, and then as far away as the wait allows.
    fn fill_offers(&mut self, class: usize, offers: &mut [Held]) {
        let relax = self.demand.at(class).relax();
        let rows = &self.table.lanes(self.classes[class].id)[relax as usize];
        let may_stray = rows.total() - self.offer_wait(class).map_or(0, |_| rows.located());
        let mut served = crate::model::Map::<HostId, u32>::default();

        for (relax, most) in [(Locality::Host, u32::MAX), (relax, may_stray)] {
            let wanted = most.min(self.classes[class].asked).min(self.room_under_cap(class));
            let mut sources = Vec::new();
            for (index, held) in offers.iter_mut().enumerate() {
                sources.extend(std::iter::repeat_n(
                    index,
                    self.fits_in(class, held).min(wanted) as usize,
                ));
            }
            let mut candidates = Vec::with_capacity(sources.len());
            self.describe_candidates(
                class,
                sources.iter().map(|&index| offers[index].host),
                &mut candidates,
            );
            for candidate in &mut candidates {
                let served = served.get(&candidate.host()).copied().unwrap_or(0);
                *candidate =
                    candidate.with_host_wishes(candidate.host_wishes().saturating_sub(served));
            }
            let matches = self.consult_matcher(class, &candidates, wanted, relax);
            let mut taken = 0;
            for &(index, level) in matches.accepted() {
                if taken < wanted
                    && let Some(candidate) = candidates.get(index)
                    && self.may_use(candidate, level, relax)
                    && self.fits_in(class, &mut offers[sources[index]]) > 0
                {
                    let held = &mut offers[sources[index]];
                    *served.entry(held.host).or_default() += 1;
                    self.start_on_offer(class, held, level);
                    taken += 1;
                }
            }
            self.close_matching(matches, taken);
        }
    }

    /// Until when a class declines offers from other than its preferred hosts.
    pub(super) fn offer_wait(&self, class: usize) -> Option<Time> {
        let class = &self.classes[class];
        let located = || self.table.lanes(class.id).iter().any(|rows| rows.located() > 0);
        class.local_until.filter(|until| *until > self.now && located())
    }

    /// How many more workers of a class an offer can take.
    fn fits_in(&self, class: usize, held: &mut Held) -> u32 {
        let (profile, offer) = (self.demand.at(class).profile(), &held.offer);
        let labelled = match profile.label() {
            None => true,
            Some("") => offer.labels().is_empty(),
            Some(label) => offer.labels().iter().any(|own| own == label),
        };
        if !labelled || self.hosts.refuses(held.host, offer.node()) {
            return 0;
        }
        held.of_interest = true;
        let most = match profile.elastic_cores() {
            true => u32::from(held.workers.iter().all(|&slot| self.class_of(slot) != class)),
            false => u32::MAX,
        };
        let most = most.min(MAX_WORKERS_PER_OFFER - held.workers.len() as u32);
        self.classes[class].size.times_within(&offer.resources).min(most.into()) as u32
    }

    fn start_on_offer(&mut self, class: usize, held: &mut Held, level: Locality) {
        let (size, offer) = (&self.classes[class].size, &mut held.offer);
        offer.resources = offer.resources.checked_sub(size).unwrap_or_default();
        let devices = take_devices(&mut offer.extras.devices, size);
        let details = (offer.node().is_some() || !devices.is_empty()).then(|| {
            Arc::new(Details { node: offer.node().cloned(), devices, ..Details::default() })
        });
        let (worker, slot) = self.issue_container(class);
        self.ledger.place(slot, held.host);
        self.ledger[slot].describe(None, details);
        self.begin_worker(slot, worker, level);
        held.workers.push(slot);
    }

    /// Gives elastic workers the cores that are left in their offers, sharing the cap evenly.
    fn stretch_elastic_workers(&mut self, offers: &mut [Held]) {
        let elastic =
            |slot: &&Slot| self.demand.at(self.class_of(**slot)).profile().elastic_cores();
        let mut workers: Vec<_> = (offers.iter())
            .filter_map(|held| {
                Some((held.offer.resources.millicores(), *held.workers.iter().find(elastic)?))
            })
            .collect();
        workers.sort_unstable();
        for (done, &(offered, slot)) in workers.iter().enumerate() {
            let extra = offered.min(self.millicores_left() / (workers.len() - done) as u64);
            let size = self.size_of(slot).clone();
            let size = size.clone().with_millicores(size.millicores() + extra);
            let details = self.ledger[slot].details().cloned();
            self.ledger[slot].describe(Some(size), details);
            self.offers.millicores += u128::from(extra);
        }
    }

    fn millicores_left(&self) -> u64 {
        let used = u64::try_from(self.offers.millicores).unwrap_or(u64::MAX);
        self.config.max_millicores().map_or(u64::MAX, |cap| cap.saturating_sub(used))
    }

    /// How many more workers of a class the core cap allows.
    pub(super) fn room_under_cap(&self, class: usize) -> u32 {
        let room = self.millicores_left().checked_div(self.classes[class].size.millicores());
        room.and_then(|room| room.try_into().ok()).unwrap_or(u32::MAX)
    }

    fn is_short(&self) -> bool {
        let wants = |class: usize| self.classes[class].asked > 0 && self.room_under_cap(class) > 0;
        self.offers.short.iter().any(|&class| wants(class as usize))
    }

    /// Suppresses offers when nothing is wanted, and revives them when a declined one may now do.
    pub(super) fn steer_offers(&mut self) {
        if self.view != View::Offer || self.paused {
            return;
        }
        let short = self.is_short();
        let next_relaxation =
            earliest(self.offers.short.iter().map(|&class| self.offer_wait(class as usize)));
        let offers = &mut self.offers;
        let relaxed = std::mem::replace(&mut offers.next_relaxation, next_relaxation)
            .is_some_and(|at| at <= self.now);
        let wanted = std::mem::take(&mut offers.revive_wanted) || relaxed || offers.suppressed;
        if !short {
            offers.revive_at = None;
            if !std::mem::replace(&mut offers.suppressed, true) {
                offers.filtered = true;
                self.requests.push_back(Request::Suppress);
            }
        } else if (wanted && offers.filtered) || offers.revive_at.is_some_and(|at| at <= self.now) {
            (offers.suppressed, offers.filtered, offers.revive_at) =
                (false, false, Some(self.now + REVIVE_AGAIN));
            self.requests.push_back(Request::Revive);
        }
    }
}

/// Takes from `offered` the addresses that a container of `size` needs.
fn take_devices(offered: &mut [DeviceAddresses], size: &Resources) -> Vec<DeviceAddresses> {
    let mut taken: Vec<DeviceAddresses> = Vec::new();
    for devices in offered {
        let have: usize = taken
            .iter()
            .filter(|own| own.name() == devices.name())
            .map(|own| own.addresses().len())
            .sum();
        let count =
            (size.named(devices.name()) - have as u64).min(devices.addresses().len() as u64);
        let (own, rest) = devices.addresses().split_at(count as usize);
        taken.extend((count > 0).then(|| DeviceAddresses::new(devices.name(), own)));
        *devices = DeviceAddresses::new(devices.name(), rest);
    }
    taken
}
