//! The create view: one pending worker for each container that the table asks for.
//!
//! Invariant: after [`seek_room`](Conversation::seek_room), no profile has more pending workers than
//! its asks, and those that the table has no place for have been deleted.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use super::avoid_list::AvoidList;
use super::conversation::Conversation;
use super::create_commands::{CommandCreates, describe};
use crate::allocator::default::batches::Batches;
use crate::allocator::default::books::Books;
use crate::allocator::default::ledger::State;
use crate::allocator::default::outbox::Outbox;
use crate::allocator::default::pending::Order;
use crate::allocator::default::profiles::ProfileKey;
use crate::model::message::{Request, StopReason};
use crate::model::{HostId, Locality, Map, Time, Timers, WorkerId, earliest};

const RETRY: Duration = Duration::from_secs(1);
/// How many hosts a create names when it may land elsewhere, and when it may not.
const PREFERRED_HOSTS: usize = 3;
const REQUIRED_HOSTS: usize = 256;

#[derive(Debug, Default)]
pub(in crate::allocator::default) struct CreateView {
    /// Profiles whose asks have changed.
    dirty: Vec<ProfileKey>,
    /// Whether the avoided hosts have changed, which concerns every profile.
    all_dirty: bool,
    avoided: AvoidList,
    /// When each create of unknown fate goes again.
    retries: Timers<WorkerId>,
    commands: CommandCreates,
}

impl Conversation for CreateView {
    fn create_in_doubt(&mut self, now: Time, worker: WorkerId) {
        self.retries.start(worker, now + RETRY);
    }

    fn replanned(&mut self, _: &mut Books, profile: ProfileKey, _rose: bool) {
        self.dirty.push(profile);
    }

    fn reconsider(&mut self, profile: ProfileKey) {
        // Those that were replaced may have had no use for the room.
        self.avoided.allow(profile, 1);
        self.dirty.push(profile);
    }

    fn avoidance_changed(&mut self, _lifted: bool) {
        self.all_dirty = true;
    }

    fn start_afresh(&mut self) {
        self.all_dirty = true;
    }

    fn seek_room(&mut self, books: &mut Books, batches: &mut Batches, outbox: &mut Outbox) {
        let mut profiles = mem::take(&mut self.dirty);
        profiles.extend(books.pending.take_dirty());
        profiles.extend(self.commands.take_due(books.now()));
        if mem::take(&mut self.all_dirty) {
            profiles.extend(books.profiles.keys());
            self.avoided.refresh(books);
        }
        profiles.sort_by_key(|&profile| books.profiles.rank(profile));
        profiles.dedup();

        // All deletes go before any create, so that the live workers never pass the target.
        let room =
            Vec::from_iter(profiles.iter().map(|&profile| self.withdraw_unwanted(books, profile)));
        self.send_releases(books, batches, outbox);
        for (profile, (for_commands, room)) in profiles.into_iter().zip(room) {
            self.commands.create(books, profile, for_commands, &self.avoided, outbox);
            for (relax, count) in
                Locality::ALL.into_iter().zip(room).filter(|(_, count)| *count > 0)
            {
                self.create_workers(books, profile, relax, count, outbox);
            }
        }
        books.pending.take_dirty();

        while let Some(worker) = self.retries.pop_due(books.now()) {
            let profile = books.ledger().find_worker(worker).map(|key| books.profile_of(key));
            let pending = profile.and_then(|profile| books.pending.of(profile).get(&worker));
            if let Some(order) = pending.and_then(|pending| pending.order.as_ref()) {
                outbox.request(Request::Create(order.create.clone()));
            }
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        earliest([self.retries.next(), self.commands.poll_timeout()])
    }

    fn pending(&self, books: &Books, profile: Option<ProfileKey>) -> u64 {
        let all = books.ledger().count(State::Pending).into();
        profile.map_or(all, |profile| books.pending.of(profile).len() as u64)
    }
}

impl CreateView {
    /// Deletes the pending workers that the table has no place for, and returns how many it has
    /// a place for: commands in all, and more workers at each relax limit.
    fn withdraw_unwanted(&mut self, books: &mut Books, profile: ProfileKey) -> (u32, [u32; 3]) {
        let (mut room, mut window) = ([0; 3], books.config().max_pending_creates());
        for (room, rows) in room.iter_mut().zip(books.profiles.rows(profile)) {
            *room = rows.total().min(window);
            window -= *room;
        }
        let for_commands = books.profiles.part_for_commands(profile, room.iter().sum());
        let mut owed = for_commands;
        for room in room.iter_mut().rev() {
            (*room, owed) = (room.saturating_sub(owed), owed.saturating_sub(*room));
        }
        self.commands.withdraw_unwanted(books, profile, for_commands, &mut self.avoided);

        let lanes = books.profiles.rows(profile);
        // Older workers, and those that the manager is not known to be stuck on, are kept first.
        let mut pending = Vec::from_iter(
            books.pending.of(profile).values().filter(|worker| !worker.is_for_command),
        );
        pending.sort_by_key(|worker| (worker.order.is_none(), worker.is_stuck));
        let (mut claims, mut unwanted) = (Map::<(Locality, HostId), u32>::default(), Vec::new());
        for worker in pending {
            let (lane, misplaced) = match &worker.order {
                None => (
                    room.iter().rposition(|room| *room > 0).unwrap_or(0),
                    worker.stale_at.is_some_and(|at| at <= books.now()),
                ),
                Some(order @ Order { create, first_choice, hosts_named, .. }) => {
                    let (relax, rows) = (create.relax, &lanes[create.relax as usize]);
                    let strict = relax < Locality::Anywhere;
                    let has_new_choice = strict
                        && has_choice(books, profile, relax)
                        && *hosts_named != rows.hosts_named();
                    let outdated = worker.is_stuck
                        && (has_new_choice || self.avoided.outdates(books, profile, order, &[]));
                    let one_too_many = first_choice.filter(|_| strict).is_some_and(|host| {
                        let claims = claims.entry((relax, host)).or_default();
                        *claims += 1;
                        *claims > rows.on_host(host)
                    });
                    (relax as usize, one_too_many || outdated)
                }
            };
            match room[lane] {
                0 => unwanted.push((worker.key, StopReason::Surplus)),
                _ if misplaced => unwanted.push((worker.key, StopReason::Misplaced)),
                _ => room[lane] -= 1,
            }
        }
        unwanted.into_iter().for_each(|(key, reason)| books.dismiss(key, reason));
        (for_commands, room)
    }

    fn create_workers(
        &self,
        books: &mut Books,
        profile: ProfileKey,
        relax: Locality,
        count: u32,
        outbox: &mut Outbox,
    ) {
        let rows = &books.profiles.rows(profile)[relax as usize];
        let (hosts, hosts_named) = (Vec::from_iter(rows.hosts()), rows.hosts_named());
        let mut claims = Map::<HostId, u32>::default();
        let orders = books.pending.of(profile).values().filter_map(|worker| worker.order.as_ref());
        for host in orders
            .filter(|order| order.create.relax == relax)
            .filter_map(|order| order.first_choice)
        {
            *claims.entry(host).or_default() += 1;
        }
        // Hosts take turns, each for as many workers as it is wished for.
        let unclaimed =
            hosts.iter().map(|(host, wish)| wish.saturating_sub(*claims.get(host).unwrap_or(&0)));
        let mut turns = VecDeque::from_iter(unclaimed.enumerate().filter(|(_, left)| *left > 0));
        let breadth = match relax {
            Locality::Anywhere => PREFERRED_HOSTS,
            _ if has_choice(books, profile, relax) => REQUIRED_HOSTS,
            _ => 1,
        };
        for _ in 0..count {
            let named = match turns.pop_front() {
                Some((at, left)) => {
                    turns.extend((left > 1).then_some((at, left - 1)));
                    hosts[at..]
                        .iter()
                        .chain(&hosts[..at])
                        .take(breadth)
                        .map(|(host, _)| *host)
                        .collect()
                }
                None if relax < Locality::Anywhere => return,
                None => Vec::new(),
            };
            let (worker, key) = books.issue_container(profile);
            let (avoided, barred) = self.avoided.with(books, &[]);
            let create = describe(books, worker, profile, &named, relax, avoided);
            outbox.request(Request::Create(create.clone()));
            let order = Order { create, barred, first_choice: named.first().copied(), hosts_named };
            books.make_pending(key, worker, Some(order), Duration::MAX);
        }
    }
}

/// Whether a worker at `relax` may be on any of the table's hosts, and not just on its own.
fn has_choice(books: &Books, profile: ProfileKey, relax: Locality) -> bool {
    relax == books.profiles.demand(profile).relax()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::default::books::tests::wanting;
    use crate::model::ProfileId;

    #[test]
    fn a_lower_target_withdraws_the_newest_pending_worker() {
        let ((mut books, profile), mut view, mut outbox) =
            (wanting(0), CreateView::default(), Outbox::default());
        let mut requests_for = |target| {
            books.profiles.set_target(ProfileId::DEFAULT, target).unwrap();
            books.profiles.plan(Time::ZERO, &mut books.notices);
            view.replanned(&mut books, profile, false);
            view.seek_room(&mut books, &mut Batches::default(), &mut outbox);
            Vec::from_iter(std::iter::from_fn(|| outbox.next_request(books.ledger())))
        };
        let [Request::Create(_), Request::Create(newest)] = &requests_for(2)[..] else { panic!() };
        assert!(
            matches!(&requests_for(1)[..], [Request::Delete(stop)] if *stop.container() == newest.container())
        );
    }
}
