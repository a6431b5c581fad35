//! The create view's pending workers that are for commands.
//!
//! A create carries its spec, so it is bound before it is placed, and managers place the oldest
//! first. Invariant: creates go out in the order of service, and those that a more urgent command
//! would wait behind are withdrawn and made again after it.

use std::sync::Arc;
use std::time::Duration;

use super::avoid_list::AvoidList;
use crate::allocator::default::books::Books;
use crate::allocator::default::commands::Queued;
use crate::allocator::default::outbox::Outbox;
use crate::allocator::default::pending::{Order, PendingWorker};
use crate::allocator::default::profiles::ProfileKey;
use crate::model::message::{Create, Request, StopReason};
use crate::model::{HostId, HostName, Locality, Map, OrderedSet, Time, Timers, WorkerId};

/// The least time between two changes of order, since each one replaces many pending workers.
const REORDER_PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct CommandCreates {
    /// Until when each profile's order stands.
    reordered: Timers<ProfileKey>,
    /// The profiles whose next command is of a gang that waits for another profile.
    blocked: OrderedSet<ProfileKey>,
}

impl CommandCreates {
    /// Deletes the pending workers of commands that are beyond `room`, outdated or in the way.
    pub(super) fn withdraw_unwanted(
        &mut self,
        books: &mut Books,
        profile: ProfileKey,
        room: u32,
        avoided: &mut AvoidList,
    ) {
        if books.pending.commands(profile) == 0 {
            return;
        }
        let (now, mut unwanted, mut kept) = (books.now(), Vec::new(), Vec::new());
        let may_reorder = self.reordered.get(&profile).is_none();
        let mut most_urgent_later =
            books.commands.line(profile).and_then(|line| line.iter().next()).map(|it| it.priority);
        for (pending, queued) in pending_commands(books, profile).rev() {
            let is_stuck = pending.is_stuck || pending.order.is_none();
            let priority = queued.position.priority;
            let is_in_the_way = may_reorder
                && is_stuck
                && queued.gang.is_none()
                && most_urgent_later.is_some_and(|later| later < priority);
            most_urgent_later = most_urgent_later.into_iter().chain([priority]).min();
            if is_in_the_way {
                self.reordered.set(profile, Some(now + REORDER_PAUSE));
            }
            match is_in_the_way {
                true => unwanted.push((pending.key, StopReason::Misplaced)),
                false => kept.push((queued.gang.is_none(), queued, pending)),
            }
        }
        // A gang stays whole, even beyond a cap on what is pending.
        kept.sort_unstable_by_key(|(is_single, queued, _)| (*is_single, queued.position));
        kept.retain(|(_, queued, pending)| {
            let is_outdated = match &pending.order {
                Some(order) => {
                    pending.is_stuck && avoided.outdates(books, profile, order, &queued.avoided)
                }
                None => pending.stale_at.is_some_and(|at| at <= now),
            };
            unwanted.extend(is_outdated.then_some((pending.key, StopReason::Misplaced)));
            !is_outdated
        });
        let surplus = kept.into_iter().skip(room as usize).filter(|&(is_single, ..)| is_single);
        unwanted.extend(surplus.map(|(.., pending)| (pending.key, StopReason::Surplus)));
        unwanted.into_iter().for_each(|(key, reason)| books.dismiss(key, reason));
    }

    /// Creates workers for the next commands, until `room` are pending.
    pub(super) fn create(
        &mut self,
        books: &mut Books,
        profile: ProfileKey,
        room: u32,
        avoided: &AvoidList,
        outbox: &mut Outbox,
    ) {
        while books.pending.commands(profile) < room
            && let Some(next) = books
                .commands
                .line(profile)
                .and_then(|line| books.commands.get(line.iter().next()?.id))
        {
            // The rest of a gang that has begun goes one by one: others may have taken its places.
            let Some(gang) = next.gang.filter(|&gang| !books.commands.has_begun(gang)) else {
                create_for(books, next.command.id, avoided, outbox);
                continue;
            };
            let members = Vec::from_iter(
                books.commands.members(gang).filter(|member| member.container.is_none()),
            );
            if !may_begin(books, &members) {
                self.blocked.insert(profile);
                return;
            }
            for id in Vec::from_iter(members.into_iter().map(|member| member.command.id)) {
                create_for(books, id, avoided, outbox);
            }
        }
    }

    /// The profiles to look at again, whether or not they have changed.
    pub(super) fn take_due(&mut self, now: Time) -> impl Iterator<Item = ProfileKey> {
        let reordered = &mut self.reordered;
        self.blocked.drain(..).chain(std::iter::from_fn(move || reordered.pop_due(now)))
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.reordered.next()
    }
}

/// Oldest first.
fn pending_commands(
    books: &Books,
    profile: ProfileKey,
) -> impl DoubleEndedIterator<Item = (&PendingWorker, &Queued)> {
    books
        .pending
        .of(profile)
        .values()
        .filter_map(|pending| Some((pending, books.commands.waiting_in(pending.key)?)))
}

/// Whether the limits have room for a whole gang, and no other gang is short of room. Two that were
/// each placed in part could wait for each other for ever.
fn may_begin(books: &Books, members: &[&Queued]) -> bool {
    let mut parts = Map::<ProfileKey, u32>::default();
    members.iter().for_each(|member| *parts.entry(member.profile).or_default() += 1);
    parts.into_iter().all(|(profile, count)| {
        let is_assembling =
            |(_, other): (_, &Queued)| other.gang.is_some() && other.relax == Locality::Anywhere;
        books.profiles[profile].impossible.is_none()
            && books.profiles.room_for_commands(profile) >= count + books.pending.commands(profile)
            && !pending_commands(books, profile).any(is_assembling)
    })
}

fn create_for(books: &mut Books, id: u64, avoided: &AvoidList, outbox: &mut Outbox) {
    let Some(profile) = books.commands.get(id).map(|queued| queued.profile) else { return };
    let (worker, key) = books.issue_container(profile);
    books.reserve_for(key, id);
    books.commands.begin_patience(books.now(), id);
    let Some(queued) = books.commands.get(id) else { return };
    let is_worth_naming =
        |host: &HostId| queued.relax < Locality::Anywhere || !books.hosts.avoided().contains(host);
    let hosts = Vec::from_iter(queued.hosts.iter().copied().filter(is_worth_naming));
    let (avoided, barred) = avoided.with(books, &queued.avoided);
    let create = describe(books, worker, profile, &hosts, queued.relax, avoided);
    let create = Create {
        share: queued.command.share.clone(),
        ..create.with_spec(queued.command.spec.clone())
    };
    outbox.request(Request::Create(create.clone()));
    books.make_pending(
        key,
        worker,
        Some(Order { create, barred, first_choice: None, hosts_named: 0 }),
        Duration::MAX,
    );
}

/// The create of a worker, whether it is for a command or not.
pub(super) fn describe(
    books: &Books,
    worker: WorkerId,
    profile: ProfileKey,
    hosts: &[HostId],
    relax: Locality,
    avoid: Arc<[HostName]>,
) -> Create {
    let topology = books.profiles.topology();
    let racks = OrderedSet::from_iter(hosts.iter().filter_map(|host| topology.rack_of(*host)));
    Create {
        worker,
        profile: books.profiles.demand(profile).shared_profile().clone(),
        hosts: hosts.iter().map(|host| topology.name(*host).clone()).collect(),
        racks: racks.into_iter().filter_map(|rack| topology.rack_name(rack).cloned()).collect(),
        relax,
        avoid,
        share: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::default::books::tests::wanting;
    use crate::allocator::default::dispatch::Dispatch;
    use crate::model::Command;
    use crate::model::launch::LaunchSpec;

    #[test]
    fn an_urgent_command_is_created_before_those_that_were_stuck() {
        let ((mut books, profile), mut creates) = (wanting(0), CommandCreates::default());
        for (id, priority) in [(1, 0), (2, 0), (3, 9)] {
            let command = Command::new(id, LaunchSpec::new("x")).with_priority(priority);
            Dispatch::default().run(&mut books, vec![command]).unwrap();
            for worker in Vec::from_iter(books.pending.of(profile).keys().copied()) {
                books.pending.set_waiting(profile, worker, "full".into());
            }
            creates.withdraw_unwanted(&mut books, profile, 9, &mut AvoidList::default());
            creates.create(&mut books, profile, 9, &AvoidList::default(), &mut Outbox::default());
        }
        assert_eq!(
            Vec::from_iter(pending_commands(&books, profile).map(|(_, it)| it.command.id)),
            [3, 1, 2]
        );
    }
}
