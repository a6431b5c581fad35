//! The offer view: what to start on each offer, and when to want offers at all.
//!
//! Invariant: each offer is answered once, unless it is rescinded first, and at once unless it is
//! kept for a gang. Offers are suppressed while nothing is wanted, and revived whenever one that was
//! declined might now do.

use std::mem;
use std::time::Duration;

use super::conversation::Conversation;
use super::open_offer::OpenOffer;
use crate::allocator::default::batches::Batches;
use crate::allocator::default::books::{Books, Release};
use crate::allocator::default::ledger::{ContainerKey, State};
use crate::allocator::default::matching::{Choice, Matching, Wanted};
use crate::allocator::default::nodes;
use crate::allocator::default::outbox::Outbox;
use crate::allocator::default::profiles::ProfileKey;
use crate::model::message::{Offer, Request, StopReason};
use crate::model::{Error, HostId, Locality, Map, OfferId, OrderedMap, RackName, Time, earliest};
use crate::support::Recent;

/// How often to revive while short, in case a revive was lost.
const REVIVE_AGAIN: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(in crate::allocator::default) struct OfferView {
    unanswered: Vec<OpenOffer>,
    /// So that a repeated offer is not used twice.
    seen: Recent<OfferId>,
    /// The profiles that ask for something, and until when only their preferred hosts will do.
    short: OrderedMap<ProfileKey, Time>,
    /// How many hosts each profile's asks had ever named. It tells whether there are new ones.
    hosts_named: Map<ProfileKey, u64>,
    /// Whether offers of one node may be accepted together.
    combines: bool,
    suppressed: bool,
    /// Whether the manager may be keeping offers back because of a decline or a suppress.
    filtered: bool,
    revive_wanted: bool,
    revive_at: Option<Time>,
    next_relaxation: Option<Time>,
}

impl Conversation for OfferView {
    fn replanned(&mut self, books: &mut Books, profile: ProfileKey, rose: bool) {
        let named = books.profiles.rows(profile).iter().map(|rows| rows.hosts_named()).sum();
        self.revive_wanted |= rose || self.hosts_named.insert(profile, named).unwrap_or(0) != named;
        if books.profiles[profile].asked == 0 {
            self.short.swap_remove(&profile);
        } else {
            self.short.entry(profile).or_insert(books.now() + books.config().offer_locality_wait());
        }
    }

    fn avoidance_changed(&mut self, lifted: bool) {
        self.revive_wanted |= lifted;
    }

    /// A new session may have any filters, and numbers its offers anew.
    fn start_afresh(&mut self) {
        (self.suppressed, self.revive_wanted, self.seen) = (false, true, Recent::default());
    }

    fn use_room(&mut self, books: &mut Books, matching: &mut Matching, outbox: &mut Outbox) {
        while let Some(key) = books.ledger().first(State::Granted) {
            books.give_back(key, StopReason::Unrecognised);
        }
        self.answer(books, matching, outbox);
    }

    fn seek_room(&mut self, books: &mut Books, _: &mut Batches, outbox: &mut Outbox) {
        let is_due = |at: Option<Time>| at.is_some_and(|at| at <= books.now());
        let next_relaxation = earliest(self.short.keys().map(|&key| self.local_until(books, key)));
        let relaxed = is_due(mem::replace(&mut self.next_relaxation, next_relaxation));
        let wanted = mem::take(&mut self.revive_wanted) || relaxed || self.suppressed;
        if !self.is_short(books) {
            self.revive_at = None;
            if !mem::replace(&mut self.suppressed, true) {
                self.filtered = true;
                outbox.request(Request::Suppress);
            }
        } else if (wanted && self.filtered) || is_due(self.revive_at) {
            (self.suppressed, self.filtered) = (false, false);
            self.revive_at = Some(books.now() + REVIVE_AGAIN);
            outbox.request(Request::Revive);
        }
    }

    /// A worker on an offer that has not been accepted is not known to the manager.
    fn send_releases(&mut self, books: &mut Books, _: &mut Batches, outbox: &mut Outbox) {
        for Release { key, stop, .. } in books.take_releases() {
            let history = books.history_mut(key);
            if history.has_command && !history.launched {
                books.close(key, Duration::MAX);
            } else {
                history.deleted = true;
                outbox.request(Request::Delete(stop));
            }
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        earliest([self.revive_at, self.next_relaxation])
    }

    fn is_capped(&self, books: &Books, profile: ProfileKey) -> bool {
        room_under_cap(books, profile) == 0
    }

    fn local_until(&self, books: &Books, profile: ProfileKey) -> Option<Time> {
        let located = || books.profiles.rows(profile).iter().any(|rows| rows.located() > 0);
        self.short.get(&profile).copied().filter(|until| *until > books.now() && located())
    }
}

impl OfferView {
    pub(in crate::allocator::default) fn offered(
        &mut self,
        books: &mut Books,
        offer: Offer,
    ) -> Result<(), Error> {
        offer.id.check()?;
        offer.resources.check()?;
        offer.node().iter().try_for_each(|node| node.check())?;
        offer.rack().map_or(Ok(()), RackName::check)?;
        let host = nodes::meet_live_host(books, &offer.host)?;
        if let Some(rack) = offer.rack() {
            books.profiles.set_rack(&offer.host, Some(rack))?;
        }
        if self.is_new(&offer.id) {
            self.unanswered.push(OpenOffer::new(offer, host));
        }
        Ok(())
    }

    pub(in crate::allocator::default) fn rescinded(
        &mut self,
        books: &mut Books,
        id: &OfferId,
    ) -> Result<(), Error> {
        id.check()?;
        if !self.is_new(id)
            && let Some(at) = self.unanswered.iter().position(|open| open.has(id))
        {
            let parts = self.unanswered.remove(at).take_apart(books);
            self.unanswered.extend(parts.into_iter().filter(|part| !part.has(id)));
        }
        Ok(())
    }

    pub(in crate::allocator::default) fn set_combines(&mut self, combines: bool) {
        self.combines = combines;
    }

    /// The hosts of the offers that have not been answered.
    pub(in crate::allocator::default) fn hosts_in_use(&self) -> impl Iterator<Item = HostId> {
        self.unanswered.iter().map(OpenOffer::host)
    }

    /// An earlier incarnation may have declined or suppressed offers.
    pub(in crate::allocator::default) fn assume_filtered(&mut self) {
        self.filtered = true;
    }

    fn is_new(&mut self, id: &OfferId) -> bool {
        self.seen.insert(id.clone(), self.unanswered.len() + 1)
    }

    /// Accepts or declines every offer that has come.
    fn answer(&mut self, books: &mut Books, matching: &mut Matching, outbox: &mut Outbox) {
        if self.unanswered.is_empty() {
            return;
        }
        let mut offers = self.gather(books);
        let mut profiles = Vec::from_iter(self.short.keys().copied());
        profiles.sort_by_key(|&profile| books.profiles.rank(profile));
        for profile in profiles {
            // An offer that a command passes over is out of the running, so another may get its turn.
            let mut steered_off = None;
            while steered_off.replace(books.hosts.steered_off()) != Some(books.hosts.steered_off())
            {
                self.fill(books, profile, &mut offers, matching);
            }
        }
        stretch_elastic_workers(books, &offers);

        let short = self.is_short(books);
        for open in offers {
            if open.is_kept_for_a_gang(books) {
                self.unanswered.push(open);
                continue;
            }
            let soon = short && open.is_of_interest() && !books.hosts.is_at_cap(open.host());
            let (ids, launches) = open.close(books);
            let config = books.config();
            let mut ids = ids.into_iter();
            if launches.is_empty() {
                let duration = if soon { config.short_decline() } else { config.long_decline() };
                self.filtered = true;
                ids.for_each(|id| outbox.request(Request::decline(id, duration)));
            } else if let Some(first) = ids.next() {
                self.filtered |= !short;
                let filter = if short { Duration::ZERO } else { config.long_decline() };
                outbox.request(Request::accept_all(first, ids.collect(), launches, filter));
            }
        }
    }

    /// The offers to share out, with those of one node added up if the manager allows that.
    fn gather(&mut self, books: &mut Books) -> Vec<OpenOffer> {
        let (mut offers, mut by_node) = (Vec::<OpenOffer>::new(), Map::default());
        for open in mem::take(&mut self.unanswered) {
            for open in
                if open.has_lost_a_worker(books) { open.take_apart(books) } else { vec![open] }
            {
                match self.combines.then(|| *by_node.entry(open.node()).or_insert(offers.len())) {
                    Some(at) if at < offers.len() => offers[at].add(open),
                    _ => offers.push(open),
                }
            }
        }
        offers
    }

    /// Starts workers of one profile: on the preferred hosts, and then as far away as the wait allows.
    fn fill(
        &self,
        books: &mut Books,
        profile: ProfileKey,
        offers: &mut [OpenOffer],
        matching: &mut Matching,
    ) {
        let relax = books.profiles.demand(profile).relax();
        let rows = &books.profiles.rows(profile)[relax as usize];
        let may_stray =
            rows.total() - self.local_until(books, profile).map_or(0, |_| rows.located());
        let mut served = Map::<HostId, u32>::default();

        for (relax, most) in [(Locality::Host, u32::MAX), (relax, may_stray)] {
            let count = most.min(books.profiles[profile].asked).min(room_under_cap(books, profile));
            // One for each worker that would fit: its offer, and that offer's host.
            let mut places = Vec::new();
            for (index, open) in offers.iter_mut().enumerate() {
                let host = (open.host(), served.get(&open.host()).copied().unwrap_or(0));
                places.extend(std::iter::repeat_n(
                    (index, host),
                    open.room_for(books, profile).min(count) as usize,
                ));
            }
            let hosts = places.iter().map(|&(_, host)| host);
            matching.choose(
                books,
                Wanted { profile, count, relax },
                hosts,
                |_| None,
                |books, Choice { index, level, command }| {
                    let open = &mut offers[places[index].0];
                    let fits = open.room_for(books, profile) > 0;
                    if fits {
                        *served.entry(open.host()).or_default() += 1;
                        open.start_worker(books, profile, level, command);
                    }
                    fits
                },
            );
        }
    }

    fn is_short(&self, books: &Books) -> bool {
        self.short
            .keys()
            .any(|&key| books.profiles[key].asked > 0 && room_under_cap(books, key) > 0)
    }
}

/// Gives elastic workers the cores that are left in their offers, sharing the cap evenly.
fn stretch_elastic_workers(books: &mut Books, offers: &[OpenOffer]) {
    let elastic = |key: &ContainerKey| {
        books.profiles.demand(books.profile_of(*key)).profile().elastic_cores()
    };
    let with_spare_cores = |open: &OpenOffer| {
        let launched = |key: &ContainerKey| !books.is_reserved(*key);
        Some((open.spare_millicores(), open.workers().filter(launched).find(elastic)?))
    };
    let mut workers = Vec::from_iter(offers.iter().filter_map(with_spare_cores));
    workers.sort_unstable();
    for (done, &(spare, key)) in workers.iter().enumerate() {
        books.grow(key, spare.min(millicores_left(books) / (workers.len() - done) as u64));
    }
}

fn millicores_left(books: &Books) -> u64 {
    let used = u64::try_from(books.profiles.total_millicores()).unwrap_or(u64::MAX);
    books.config().max_millicores().map_or(u64::MAX, |cap| cap.saturating_sub(used))
}

/// How many more workers of a profile the cap on cores allows.
fn room_under_cap(books: &Books, profile: ProfileKey) -> u32 {
    let room = millicores_left(books).checked_div(books.profiles[profile].size.millicores());
    room.and_then(|room| room.try_into().ok()).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::Policies;
    use crate::allocator::default::books::tests::wanting;
    use crate::model::{Bytes, Resources};

    #[test]
    fn a_repeated_offer_is_answered_once_and_a_rescinded_one_never() {
        let ((mut books, profile), mut view, mut outbox) =
            (wanting(9), OfferView::default(), Outbox::default());
        view.replanned(&mut books, profile, true);
        view.rescinded(&mut books, &"void".into()).unwrap();
        for id in ["one", "one", "void"] {
            let size = Resources::new().with_cores(2).with_memory(Bytes::gib(8));
            view.offered(&mut books, Offer::new(id, "a", size)).unwrap();
        }
        view.use_room(&mut books, &mut Matching::new(Policies::default().matcher), &mut outbox);
        let answers = Vec::from_iter(std::iter::from_fn(|| outbox.next_request(books.ledger())));
        assert!(matches!(&answers[..], [Request::Accept { launches, .. }] if launches.len() == 2));
    }
}
