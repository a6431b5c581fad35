//! What differs between the three kinds of manager.

use crate::allocator::default::batches::Batches;
use crate::allocator::default::books::{Books, Release};
use crate::allocator::default::ledger::{ContainerKey, State};
use crate::allocator::default::matching::Matching;
use crate::allocator::default::outbox::Outbox;
use crate::allocator::default::profiles::ProfileKey;
use crate::model::message::{BatchBody, Request, StopReason};
use crate::model::{HostId, ProfileId, Time, WorkerId};

/// How a view gets containers and ends them. The defaults suit a view in which we name the
/// containers ourselves.
pub(in crate::allocator::default) trait Conversation {
    /// The manager has placed a container. `new` is its entry if we did not know it.
    fn granted(
        &mut self,
        books: &mut Books,
        _profile: ProfileId,
        _host: HostId,
        new: Option<ContainerKey>,
    ) {
        if let Some(key) = new {
            books.give_back(key, StopReason::Unrecognised);
        }
    }

    /// The manager has had a container whose grant never reached us.
    fn missed_grant(&mut self) {}

    /// Nobody knows whether the order to start a pending worker arrived.
    fn create_in_doubt(&mut self, _now: Time, _worker: WorkerId) {}

    /// A profile's asks have been planned again.
    fn replanned(&mut self, _books: &mut Books, _profile: ProfileKey, _rose: bool) {}

    /// A profile's pending workers may no longer be what is wanted, though its asks are the same.
    fn reconsider(&mut self, _profile: ProfileKey) {}

    /// The set of avoided hosts has changed, and some host has left it if `lifted`.
    fn avoidance_changed(&mut self, _lifted: bool) {}

    /// The manager may have forgotten all that it was told.
    fn start_afresh(&mut self);

    /// Starts workers in what the manager has handed over, and gives back the rest.
    fn use_room(&mut self, books: &mut Books, _matching: &mut Matching, _outbox: &mut Outbox) {
        while let Some(key) = books.ledger().first(State::Granted) {
            books.give_back(key, StopReason::Unrecognised);
        }
    }

    /// Tells the manager what is still wanted.
    fn seek_room(&mut self, books: &mut Books, batches: &mut Batches, outbox: &mut Outbox);

    /// Adds the view's part to a new batch.
    fn fill_batch(&mut self, _books: &mut Books, _body: &mut BatchBody) {}

    /// Has the manager end the containers that the books have given up.
    fn send_releases(&mut self, books: &mut Books, _batches: &mut Batches, outbox: &mut Outbox) {
        for Release { key, stop, .. } in books.take_releases() {
            books.history_mut(key).deleted = true;
            outbox.request(Request::Delete(stop));
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        None
    }

    /// How many containers the manager is looking for, for one profile or for all.
    fn pending(&self, books: &Books, profile: Option<ProfileKey>) -> u64 {
        profile.map_or(books.profiles.total_asked(), |profile| books.profiles[profile].asked.into())
    }

    /// Whether a limit of the view's own keeps a profile from growing.
    fn is_capped(&self, _books: &Books, _profile: ProfileKey) -> bool {
        false
    }

    /// Until when the view itself holds out for a profile's preferred hosts.
    fn local_until(&self, _books: &Books, _profile: ProfileKey) -> Option<Time> {
        None
    }
}
