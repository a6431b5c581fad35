//! The ask view: counts go out in batches, and each grant is launched or given back.
//!
//! Invariant: whenever the manager may have lowered its own copy of a row, that row goes out again.

use std::mem;

use super::conversation::Conversation;
use crate::allocator::default::batches::Batches;
use crate::allocator::default::books::{Books, Release};
use crate::allocator::default::ledger::{ContainerKey, State};
use crate::allocator::default::matching::{Choice, Matching, Wanted};
use crate::allocator::default::outbox::Outbox;
use crate::allocator::default::profiles::ProfileKey;
use crate::model::message::{BatchBody, StopReason};
use crate::model::{HostId, ProfileId};

/// Room for this many arrivals is kept between decisions.
const KEPT_ARRIVALS: usize = 1024;

/// A grant that waits for its match.
#[derive(Clone, Copy, Debug)]
struct Arrival {
    profile: ProfileKey,
    key: ContainerKey,
    host: HostId,
}

#[derive(Debug, Default)]
pub(in crate::allocator::default) struct AskView {
    /// Whether any row may be wrong at the manager, so that all must go again.
    rows_in_doubt: bool,
    /// The grants since the last decision. Their rows are marked together, so that the reads overlap.
    served: Vec<(ProfileId, HostId)>,
    /// Kept for its memory.
    arrivals: Vec<Arrival>,
}

impl Conversation for AskView {
    fn granted(
        &mut self,
        books: &mut Books,
        profile: ProfileId,
        host: HostId,
        new: Option<ContainerKey>,
    ) {
        self.served.push((profile, host));
        if let Some(key) = new.filter(|&key| books.ledger()[key].profile().is_none()) {
            books.give_back(key, StopReason::Unrecognised);
        }
    }

    fn missed_grant(&mut self) {
        self.rows_in_doubt = true;
    }

    fn replanned(&mut self, books: &mut Books, profile: ProfileKey, _rose: bool) {
        books.reserve(books.profiles[profile].asked);
    }

    fn start_afresh(&mut self) {
        self.rows_in_doubt = true;
    }

    fn use_room(&mut self, books: &mut Books, matching: &mut Matching, outbox: &mut Outbox) {
        self.served
            .drain(..)
            .for_each(|(profile, host)| books.profiles.record_grant(profile, host));
        self.served.shrink_to(KEPT_ARRIVALS);
        let mut next = books.ledger().first(State::Granted);
        if next.is_none() {
            return;
        }
        self.arrivals.reserve(books.ledger().count(State::Granted) as usize);
        while let Some(key) = next {
            next = books.ledger().after(key);
            match screen(books, key) {
                Ok(arrival) => self.arrivals.push(arrival),
                Err(reason) => books.give_back(key, reason),
            }
        }
        if books.profiles.keys().len() > 1 {
            self.arrivals.sort_by_key(|arrival| books.profiles.rank(arrival.profile));
        }
        for batch in self.arrivals.chunk_by(|a, b| a.profile == b.profile) {
            launch_or_give_back(books, batch, matching, outbox);
        }
        self.arrivals.clear();
        self.arrivals.shrink_to(KEPT_ARRIVALS);
    }

    fn seek_room(&mut self, books: &mut Books, batches: &mut Batches, _: &mut Outbox) {
        if self.rows_in_doubt || books.profiles.may_have_unsent_asks() {
            batches.note_changed_asks();
        }
    }

    fn fill_batch(&mut self, books: &mut Books, body: &mut BatchBody) {
        body.asks = books.profiles.take_asks(mem::take(&mut self.rows_in_doubt));
        let named = body.asks.chunk_by(|a, b| a.profile() == b.profile());
        let named = named.filter_map(|asks| books.profiles.find(asks[0].profile()));
        body.profiles.extend(named.map(|key| books.profiles.demand(key).shared_profile().clone()));
        body.profiles.sort_unstable_by_key(|profile| profile.id());
        body.profiles.dedup_by_key(|profile| profile.id());
    }

    fn send_releases(&mut self, books: &mut Books, batches: &mut Batches, outbox: &mut Outbox) {
        for Release { key, stop, stop_at_node } in books.take_releases() {
            if !mem::replace(&mut books.history_mut(key).release_in_batch, true) {
                batches.add_release(stop.container.clone());
            }
            if stop_at_node {
                outbox.stop(stop);
            }
        }
    }
}

/// Finds out whether a grant is of no use, whatever else has come.
#[inline]
fn screen(books: &mut Books, key: ContainerKey) -> Result<Arrival, StopReason> {
    let entry = &books.ledger()[key];
    if books.profiles.is_shut_down() {
        return Err(StopReason::ShuttingDown);
    }
    let (profile, host) = entry.profile().zip(entry.host()).ok_or(StopReason::Unrecognised)?;
    if books.hosts.refuses(host, entry.node()) {
        return Err(StopReason::AvoidedHost);
    }
    if let Some(size) = entry.resources().filter(|size| !books.profiles.fits(profile, size)) {
        books.complain(profile, format!("the manager granted only {size}"));
        return Err(StopReason::TooSmall);
    }
    Ok(Arrival { profile, key, host })
}

/// Gives each grant of one profile its fate.
fn launch_or_give_back(
    books: &mut Books,
    grants: &[Arrival],
    matching: &mut Matching,
    outbox: &mut Outbox,
) {
    let profile = grants[0].profile;
    let demand = books.profiles.demand(profile);
    let wanted = Wanted {
        profile,
        count: demand.target().saturating_sub(demand.held()),
        relax: demand.relax(),
    };
    let hosts = grants.iter().map(|grant| (grant.host, 0));
    let taken = matching.choose(
        books,
        wanted,
        hosts,
        |index| grants.get(index).map(|grant| grant.key),
        |books, Choice { index, level, command }| {
            let key = grants[index].key;
            let unused = books.ledger()[key].state() == State::Granted;
            if unused {
                let worker = books.ids.issue();
                if let Some(command) = command {
                    books
                        .use_grant_for(key, worker, level, command)
                        .into_iter()
                        .for_each(|key| outbox.launch(key));
                } else {
                    books.use_grant(key, worker, level);
                    outbox.launch(key);
                }
            }
            unused
        },
    );
    if taken as usize == grants.len() {
        return;
    }
    for &Arrival { key, host, .. } in grants {
        let reason = match books.ledger()[key].state() {
            State::Granted if taken == wanted.count => StopReason::Surplus,
            State::Granted if books.hosts.is_at_cap(host) || books.hosts.refuses(host, None) => {
                StopReason::AvoidedHost
            }
            State::Granted => StopReason::Misplaced,
            _ => continue,
        };
        books.give_back(key, reason);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::Policies;
    use crate::allocator::default::books::tests::wanting;

    #[test]
    fn a_grant_beyond_the_target_is_released_in_a_batch_and_not_stopped() {
        let ((mut books, profile), mut view) = (wanting(1), AskView::default());
        let (mut batches, mut outbox) = (Batches::default(), Outbox::default());
        let host = books.profiles.add_host(&"a".into()).ok();
        for id in [1, 2] {
            let key = books.enter(id.into(), Some(profile));
            books.place(key, host, None, None);
        }
        view.use_room(&mut books, &mut Matching::new(Policies::default().matcher), &mut outbox);
        view.send_releases(&mut books, &mut batches, &mut outbox);

        assert_eq!(outbox.next_launch(&mut books).map(|launch| launch.container), Some(1.into()));
        assert!(!outbox.has_orders_for_nodes());
        let body = batches.take_changes(books.hosts.avoided(), books.profiles.topology());
        assert_eq!(body.releases, [2.into()]);
    }
}
