//! From the books to their snapshot, and back. A restore derives every count again, and trusts none.

use std::time::Duration;

use super::books::Books;
use super::commands::Queued;
use super::dispatch::Dispatch;
use super::ledger::{ContainerKey, Entry, State};
use super::nodes;
use super::past_hosts;
use super::profiles::ProfileKey;
use crate::allocator::snapshot::{
    StoredCommand, StoredContainer, StoredCounters, StoredDrain, StoredHost, StoredProfile,
    StoredState,
};
use crate::allocator::{AllocatorSnapshot, Metrics, Notice};
use crate::failure::Verdict;
use crate::locality::LocalityMatcher;
use crate::model::message::{Details, StopReason, View};
use crate::model::{
    Command, Error, Exit, ExitCause, HostId, Locality, Map, Resources, Set, Time, WorkerId,
};
use crate::request::Preferences;
use crate::support::Notices;

/// With a time `since`, it leaves out what `Allocator::save_recent` may.
pub(super) fn save(
    books: &Books,
    (now, since): (Time, Option<Time>),
    view: View,
    matcher: &dyn LocalityMatcher,
) -> AllocatorSnapshot {
    let now = now.max(books.now());
    let (topology, hosts) = (books.profiles.topology(), &books.hosts);
    let (old, recent) = topology.old_and_recent(hosts.cluster_size());
    let needed = old.iter().filter(|&&id| !past_hosts::is_dispensable(books, id));
    let stored_hosts = needed.chain(recent).map(|&id| StoredHost {
        name: topology.name(id).clone(),
        rack: topology.rack_of(id).and_then(|rack| topology.rack_name(rack)).cloned(),
        named_by_manager: hosts.is_named_by_manager(id),
        lost: hosts.is_lost(id),
    });
    let drains = hosts.drains().iter().map(|((host, node), until)| StoredDrain {
        host: topology.name(*host).clone(),
        node: node.clone(),
        nanos_left: until.nanos().saturating_sub(now.nanos()),
    });
    let kept_until = since.map_or(Time::ZERO, |since| since + books.config().remember_ended());
    let live = State::ALL.into_iter().filter(|&state| state != State::Ended);
    let containers = live
        .flat_map(|state| books.ledger().in_state(state))
        .chain(books.ledger().ended_from(kept_until));
    let Metrics {
        placed: [host_local, rack_local, anywhere],
        returned,
        ended,
        failed,
        preempted,
        ..
    } = books.counters;
    let is_kept = |key: &ContainerKey| books.ledger()[*key].history.launched;
    let bindings = books
        .ledger()
        .workers()
        .filter(is_kept)
        .filter_map(|key| Some((books.ledger()[key].worker()?, books.commands.id_in(key)?)));
    let limits = books
        .profiles
        .keys()
        .filter_map(|key| Some((books.profiles[key].id, books.profiles[key].commands.limit?)));
    let unconstrained =
        books.profiles.keys().flat_map(|key| books.pending.of(key)).filter(|(_, pending)| {
            match &pending.order {
                Some(order) => {
                    order.create.avoid.is_empty()
                        && (order.create.relax == Locality::Anywhere || pending.is_for_command)
                }
                None => pending.stale_at.is_none(),
            }
        });
    let preempting =
        books.ledger().workers().map(|key| &books.ledger()[key]).filter(|it| it.history.preempting);
    let mut snapshot = AllocatorSnapshot {
        version: AllocatorSnapshot::VERSION,
        incarnation: books.ids.incarnation(),
        view,
        shut_down: books.profiles.is_shut_down(),
        cluster_size: hosts.cluster_size(),
        hosts: stored_hosts.collect(),
        drains: drains.collect(),
        profiles: books.profiles.keys().map(|key| save_profile(books, key)).collect(),
        containers: containers.map(|key| save_container(books, key, now)).collect(),
        counters: StoredCounters {
            host_local,
            rack_local,
            anywhere,
            returned,
            ended,
            failed,
            preempted,
        },
        request_builder: books.profiles.builder().save(now),
        locality_matcher: matcher.save(now),
        failure_tracker: books.health.tracker().save(now),
        commands: match since {
            None => save_commands(books, books.commands.iter().collect()),
            Some(_) => save_commands(books, with_pending_workers(books)),
        },
        bindings: bindings.collect(),
        command_limits: limits.collect(),
        unconstrained: unconstrained.map(|(&worker, _)| worker).collect(),
        preempting: preempting.filter_map(Entry::worker).collect(),
        unread: Vec::new(),
    };
    // A command whose launch was announced and not yet polled loses its container with the secret.
    let unlaunched =
        books.ledger().workers().filter(|key| !is_kept(key) && !books.is_reserved(*key));
    let ends =
        unlaunched.filter_map(|key| books.worker(key)).filter(|worker| worker.command().is_some());
    let ends =
        Vec::from_iter(ends.map(|worker| {
            Notice::Ended(worker, Exit::new(ExitCause::Released), Verdict::BLAMELESS)
        }));
    snapshot.add_unread(books.notices.iter().chain(&ends));
    snapshot
}

/// The commands for which a worker is pending, and the rest of their gangs.
fn with_pending_workers(books: &Books) -> Vec<&Queued> {
    let (mut all, mut gangs) = (Vec::new(), Set::default());
    for queued in
        books.ledger().in_state(State::Pending).filter_map(|key| books.commands.waiting_in(key))
    {
        match queued.gang {
            Some(gang) if gangs.insert(gang) => all.extend(books.commands.members(gang)),
            Some(_) => {}
            None => all.push(queued),
        }
    }
    all
}

fn save_commands(books: &Books, mut all: Vec<&Queued>) -> Vec<Vec<StoredCommand>> {
    // A member that was crowded out of a gang stands apart from the rest.
    let first_of = |queued: &Queued| {
        queued
            .gang
            .and_then(|gang| books.commands.members(gang).next())
            .map_or(queued.position, |it| it.position)
    };
    all.sort_unstable_by_key(|queued| (first_of(queued), queued.command.id));
    let stored = |queued: &&Queued| {
        let Command { id, spec, profile, priority, retry, hosts, avoided, patience, share } =
            queued.command.clone();
        let entry = queued
            .container
            .map(|key| &books.ledger()[key])
            .filter(|entry| entry.state() == State::Pending);
        let patience_nanos =
            if queued.avoided.is_empty() { 0 } else { Time::from(patience).nanos() };
        StoredCommand {
            id,
            spec,
            profile,
            priority,
            retry,
            hosts,
            avoided,
            patience_nanos,
            share,
            worker: entry.and_then(Entry::worker),
        }
    };
    all.chunk_by(|a, b| a.gang.is_some() && a.gang == b.gang)
        .map(|gang| gang.iter().map(stored).collect())
        .collect()
}

fn save_profile(books: &Books, key: ProfileKey) -> StoredProfile {
    let (demand, wishes) = (books.profiles.demand(key), books.profiles.own_wishes(key));
    let name = |host: &HostId| books.host_name(*host).clone();
    let named =
        |pairs: &[(HostId, u32)]| pairs.iter().map(|(host, count)| (name(host), *count)).collect();
    StoredProfile {
        profile: demand.profile().clone(),
        target: books.profiles[key].worker_target,
        pending: books.profiles[key].asked,
        weights: named(&wishes.weights),
        tasks: wishes.tasks,
        replicas: wishes.tasks().map(|hosts| hosts.iter().map(name).collect()).collect(),
        free_slots: named(&wishes.free_slots),
        unplaced: wishes.unplaced,
    }
}

fn save_container(books: &Books, key: ContainerKey, now: Time) -> StoredContainer {
    let entry = &books.ledger()[key];
    let state = match entry.state() {
        State::Pending => StoredState::Pending,
        State::Starting if entry.history.launched => StoredState::Starting,
        State::Running => {
            StoredState::Running { nanos_run: now.nanos().wrapping_sub(entry.history.started) }
        }
        // A grant cannot be launched later, since its secret is not saved.
        State::Granted | State::Starting | State::Releasing => StoredState::Releasing,
        State::Ended => StoredState::Ended { confirmed: entry.history.exit_reported },
    };
    StoredContainer {
        id: entry.container().clone(),
        state,
        nanos_left: entry.deadline().nanos().saturating_sub(now.nanos()),
        profile: entry.profile().map(|profile| books.profiles[profile].id),
        worker: entry.worker().filter(|_| state != StoredState::Releasing),
        host: entry.host().map(|host| books.host_name(host).clone()),
        node: entry.node().cloned(),
        locality: entry.history.locality,
        resources: entry.resources().cloned(),
        devices: entry.details().map(|details| details.devices.clone()).unwrap_or_default(),
        draining: entry.history.draining,
    }
}

/// Fills empty books, whose policies have been restored already.
pub(super) fn load(
    books: &mut Books,
    dispatch: &mut Dispatch,
    mut snapshot: AllocatorSnapshot,
) -> Result<(), Error> {
    books.hosts.set_cluster_size(snapshot.cluster_size);
    snapshot.hosts.iter().try_for_each(|stored| load_host(books, stored))?;
    for StoredDrain { host, node, nanos_left } in snapshot.drains {
        let host = books.profiles.add_host(&host)?;
        books.hosts.begin_drain((host, node), books.now() + Duration::from_nanos(nanos_left));
        books.hosts.set_forewarned(host, true);
        nodes::tell_builder(books, host);
    }
    snapshot.profiles.iter().try_for_each(|stored| load_profile(books, stored))?;
    if snapshot.shut_down {
        books.shut_down();
    }
    // Each state's list must be in the order of its deadlines.
    snapshot.containers.sort_by_key(|stored| stored.nanos_left);
    let mut bindings = load_commands(books, dispatch, snapshot.commands, snapshot.bindings)?;
    for stored in snapshot.containers {
        let binding = stored.worker.and_then(|worker| bindings.remove(&worker));
        let key = load_container(books, stored, binding)?;
        binding.into_iter().for_each(|_| dispatch.watch(books.profile_of(key)));
    }
    for (profile, limit) in snapshot.command_limits {
        books.profiles.set_command_limit(books.profiles.key_of(profile)?, limit);
    }
    for worker in snapshot.preempting {
        if let Some(key) = books.ledger().find_worker(worker) {
            books.history_mut(key).preempting = true;
        }
    }
    for worker in snapshot.unconstrained {
        if let Some(key) = books.ledger().find_worker(worker) {
            books.pending.trust(books.profile_of(key), worker);
        }
    }
    // Unplaced preferences are measured against the running workers, so they come after them.
    snapshot.profiles.into_iter().try_for_each(|stored| load_preferences(books, stored))?;

    let StoredCounters { host_local, rack_local, anywhere, returned, ended, failed, preempted } =
        snapshot.counters;
    let placed = [host_local, rack_local, anywhere];
    if let Some(count) = placed
        .into_iter()
        .chain([returned, ended, failed, preempted])
        .find(|count| *count > u64::MAX / 2)
    {
        return Err(Error::too_large("counter", count, "63 bits"));
    }
    books.counters = Metrics { placed, returned, ended, failed, preempted, ..Metrics::default() };

    books.notices = Notices::default();
    snapshot.unread.into_iter().for_each(|stored| books.notices.push(stored.into()));
    nodes::follow_blacklist(books);
    for key in Vec::from_iter(books.ledger().workers()) {
        let entry = &books.ledger()[key];
        if let Some(worker) = entry.worker().filter(|_| entry.history.has_notice()) {
            books.notices.push(Notice::Draining(worker, None));
        }
    }
    Ok(())
}

fn load_host(books: &mut Books, stored: &StoredHost) -> Result<(), Error> {
    if books.profiles.topology().host_id(&stored.name).is_some() {
        return Err(Error::conflict("host", &stored.name, "is listed twice"));
    }
    let host = books.profiles.set_rack(&stored.name, stored.rack.as_ref())?;
    if stored.named_by_manager || stored.lost {
        books.hosts.meet(host);
        books.hosts.set_lost(host, stored.lost);
        nodes::tell_builder(books, host);
    }
    Ok(())
}

fn load_profile(books: &mut Books, stored: &StoredProfile) -> Result<(), Error> {
    let id = stored.profile.id();
    if books.profiles.find(id).is_some() {
        return Err(Error::conflict("profile", id, "is listed twice"));
    }
    let key = books.profiles.define(stored.profile.clone(), &mut books.notices)?;
    books.profiles.set_target(id, stored.target)?;
    books.profiles.set_asked(key, stored.pending);
    books.health.assume_failing(books.now(), key, &mut books.profiles);
    Ok(())
}

fn load_preferences(books: &mut Books, stored: StoredProfile) -> Result<(), Error> {
    let mut preferences = match stored.replicas.is_empty() {
        true => Preferences::weights(stored.weights),
        false => Preferences::replicas(stored.replicas),
    }
    .with_free_slots(stored.free_slots);
    (preferences.0.tasks, preferences.0.unplaced) = (stored.tasks, stored.unplaced);
    books.profiles.set_preferences(stored.profile.id(), &preferences)
}

/// The command that a worker is for, and whether that still waits for its launch.
#[derive(Clone, Copy)]
struct Binding {
    command: u64,
    is_queued: bool,
}

fn load_commands(
    books: &mut Books,
    dispatch: &mut Dispatch,
    gangs: Vec<Vec<StoredCommand>>,
    bindings: Vec<(WorkerId, u64)>,
) -> Result<Map<WorkerId, Binding>, Error> {
    let mut bindings = Map::from_iter(
        bindings
            .into_iter()
            .map(|(worker, command)| (worker, Binding { command, is_queued: false })),
    );
    for gang in gangs {
        let command = |StoredCommand {
                           id,
                           spec,
                           profile,
                           priority,
                           retry,
                           hosts,
                           avoided,
                           patience_nanos,
                           share,
                           worker,
                       }| {
            bindings
                .extend(worker.map(|worker| (worker, Binding { command: id, is_queued: true })));
            Command {
                id,
                spec,
                profile,
                priority,
                retry,
                hosts,
                avoided,
                patience: Duration::from_nanos(patience_nanos),
                share,
            }
        };
        dispatch.run(books, gang.into_iter().map(command).collect())?;
    }
    Ok(bindings)
}

fn load_container(
    books: &mut Books,
    stored: StoredContainer,
    binding: Option<Binding>,
) -> Result<ContainerKey, Error> {
    stored.id.check()?;
    stored.resources.iter().try_for_each(Resources::check)?;
    stored.node.iter().try_for_each(|node| node.check())?;
    let broken = |rule: &str| Error::conflict("container", &stored.id, rule);
    if books.ledger().find(&stored.id).is_some() {
        return Err(broken("is listed twice"));
    }
    let profile = stored.profile.map(|profile| books.profiles.key_of(profile)).transpose()?;
    let host = stored.host.map(|host| books.profiles.add_host(&host)).transpose()?;
    let key = books.enter(stored.id.clone(), profile);
    books.place(key, host, stored.resources, Details::of(stored.node, stored.devices));
    let has_worker = !matches!(stored.state, StoredState::Releasing | StoredState::Ended { .. });
    match binding {
        Some(_) if !has_worker => return Err(broken("has ended, and is for a command")),
        Some(Binding { command, is_queued: true }) => {
            let fits = |it: &Queued| {
                Some(it.profile) == profile
                    && it.container.is_none()
                    && stored.state == StoredState::Pending
            };
            books
                .commands
                .get(command)
                .filter(|it| fits(it))
                .ok_or_else(|| broken("does not match its command"))?;
            books.reserve_for(key, command);
        }
        Some(Binding { command, .. }) => books.commands.bind(key, command),
        None => {}
    }
    let history = books.history_mut(key);
    (history.locality, history.has_command) = (stored.locality, binding.is_some());
    (history.draining, history.launch_in_doubt) = (stored.draining, true);
    (history.launched, history.accounted_for) = (true, true);

    let time_left = Duration::from_nanos(stored.nanos_left);
    let may_have_worker = profile.is_some() && !books.profiles.is_shut_down();
    let worker = stored
        .worker
        .filter(|worker| may_have_worker && books.ledger().find_worker(*worker).is_none());
    let worker = worker.inspect(|worker| books.ids.reserve(*worker));
    let worker = || worker.ok_or_else(|| broken("has no profile or worker of its own"));
    match stored.state {
        StoredState::Pending if host.is_some() => return Err(broken("cannot be pending")),
        // Pending workers are adopted before the session names its view, so any view will do.
        StoredState::Pending => books.make_pending(key, worker()?, None, time_left),
        StoredState::Starting => books.make_starting(key, worker()?, time_left),
        // Workers need time to find the restarted caller, so their silence starts anew.
        StoredState::Running { nanos_run } => {
            books.make_starting(key, worker()?, Duration::MAX);
            books.make_running(key, nanos_run);
        }
        StoredState::Releasing => books.release(key, StopReason::Surplus),
        StoredState::Ended { confirmed } => {
            books.history_mut(key).exit_reported = confirmed;
            books.close(key, time_left);
        }
    }
    Ok(key)
}
