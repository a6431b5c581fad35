//! From the books to their snapshot, and back. A restore derives every count again, and trusts none.

use std::time::Duration;

use super::books::Books;
use super::ledger::{ContainerKey, State};
use super::nodes;
use super::profiles::ProfileKey;
use crate::allocator::snapshot::{
    StoredContainer, StoredCounters, StoredDrain, StoredHost, StoredProfile, StoredState,
};
use crate::allocator::{AllocatorSnapshot, Metrics, Notice};
use crate::model::message::{Details, StopReason, View};
use crate::model::{Error, HostId, PolicyState, Resources, Time};
use crate::request::Preferences;
use crate::support::Notices;

pub(super) fn save(
    books: &Books,
    now: Time,
    view: View,
    locality_matcher: PolicyState,
) -> AllocatorSnapshot {
    let (topology, hosts) = (books.profiles.topology(), &books.hosts);
    let stored_hosts = topology.hosts().map(|(id, name)| StoredHost {
        name: name.clone(),
        rack: topology.rack_of(id).and_then(|rack| topology.rack_name(rack)).cloned(),
        named_by_manager: hosts.is_named_by_manager(id),
        lost: hosts.is_lost(id),
    });
    let drains = hosts.drains().iter().map(|((host, node), until)| StoredDrain {
        host: topology.name(*host).clone(),
        node: node.clone(),
        nanos_left: until.nanos().saturating_sub(now.nanos()),
    });
    let containers = State::ALL.into_iter().flat_map(|state| books.ledger().in_state(state));
    let Metrics {
        placed: [host_local, rack_local, anywhere],
        returned,
        ended,
        failed,
        preempted,
        ..
    } = books.counters;
    AllocatorSnapshot {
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
        locality_matcher,
        failure_tracker: books.health.tracker().save(now),
    }
}

fn save_profile(books: &Books, key: ProfileKey) -> StoredProfile {
    let demand = books.profiles.demand(key);
    let name = |host: &HostId| books.host_name(*host).clone();
    let named =
        |pairs: &[(HostId, u32)]| pairs.iter().map(|(host, count)| (name(host), *count)).collect();
    StoredProfile {
        profile: demand.profile().clone(),
        target: demand.target(),
        pending: books.profiles[key].asked,
        weights: named(demand.weights()),
        tasks: demand.tasks(),
        replicas: demand.replicas().map(|hosts| hosts.iter().map(name).collect()).collect(),
        free_slots: named(demand.free_slots()),
        unplaced: demand.wishes().unplaced,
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
pub(super) fn load(books: &mut Books, mut snapshot: AllocatorSnapshot) -> Result<(), Error> {
    books.hosts.set_cluster_size(snapshot.cluster_size);
    snapshot.hosts.iter().try_for_each(|stored| load_host(books, stored))?;
    for StoredDrain { host, node, nanos_left } in snapshot.drains {
        let host = books.profiles.add_host(&host)?;
        books.hosts.begin_drain((host, node), books.now() + Duration::from_nanos(nanos_left));
        nodes::tell_builder(books, host);
    }
    snapshot.profiles.iter().try_for_each(|stored| load_profile(books, stored))?;
    if snapshot.shut_down {
        books.shut_down();
    }
    // Each state's list must be in the order of its deadlines.
    snapshot.containers.sort_by_key(|stored| stored.nanos_left);
    snapshot.containers.into_iter().try_for_each(|stored| load_container(books, stored))?;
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
    nodes::follow_blacklist(books);
    for key in Vec::from_iter(books.ledger().workers()) {
        let entry = &books.ledger()[key];
        if let Some(worker) = entry.worker().filter(|_| entry.history.draining) {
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

fn load_container(books: &mut Books, stored: StoredContainer) -> Result<(), Error> {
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
    let history = books.history_mut(key);
    (history.locality, history.draining) = (stored.locality, stored.draining);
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
    Ok(())
}
