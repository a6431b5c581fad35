//! From the allocator to its snapshot.

use super::DefaultAllocator;
use super::ledger::{Slot, State};
use crate::allocator::AllocatorSnapshot;
use crate::allocator::snapshot::{
    StoredContainer, StoredCounters, StoredDrain, StoredHost, StoredProfile, StoredState,
};
use crate::model::stored::Version;
use crate::model::{HostId, Time};

impl DefaultAllocator {
    pub(super) fn snapshot(&self, now: Time) -> AllocatorSnapshot {
        let topology = self.demand.topology();
        let host = |(id, name): (HostId, &crate::HostName)| StoredHost {
            name: name.clone(),
            rack: topology.rack_of(id).and_then(|rack| topology.rack_name(rack)).cloned(),
            named_by_manager: self.hosts.get(id).named_by_manager,
            lost: self.hosts.get(id).lost,
        };
        let drains = self.hosts.drains.iter().map(|((host, node), until)| StoredDrain {
            host: topology.name(*host).clone(),
            node: node.clone(),
            nanos_left: until.nanos().saturating_sub(now.nanos()),
        });
        let slots = State::ALL.into_iter().flat_map(|state| self.ledger.in_state(state));
        let [host_local, rack_local, anywhere] = self.metrics.placed;
        let crate::allocator::Metrics { returned, ended, failed, preempted, .. } = self.metrics;
        AllocatorSnapshot {
            version: Version,
            incarnation: self.incarnation,
            view: self.view,
            shut_down: self.shut_down,
            cluster_size: self.hosts.cluster_size,
            hosts: topology.hosts().map(host).collect(),
            drains: drains.collect(),
            profiles: (0..self.classes.len()).map(|class| self.stored_profile(class)).collect(),
            containers: slots.map(|slot| self.stored_container(slot, now)).collect(),
            counters: StoredCounters {
                host_local,
                rack_local,
                anywhere,
                returned,
                ended,
                failed,
                preempted,
            },
            request_builder: self.policies.builder.save(now),
            locality_matcher: self.policies.matcher.save(now),
            failure_tracker: self.policies.tracker.save(now),
        }
    }

    fn stored_profile(&self, class: usize) -> StoredProfile {
        let part = self.demand.at(class);
        let name = |host: &HostId| self.demand.topology().name(*host).clone();
        let named = |pairs: &[(HostId, u32)]| {
            pairs.iter().map(|(host, count)| (name(host), *count)).collect()
        };
        StoredProfile {
            profile: part.profile().clone(),
            target: part.target(),
            pending: self.classes[class].asked,
            weights: named(part.weights()),
            tasks: part.tasks(),
            replicas: part.replicas().map(|hosts| hosts.iter().map(name).collect()).collect(),
            free_slots: named(part.free_slots()),
            unplaced: part.wishes().unplaced,
        }
    }

    fn stored_container(&self, slot: Slot, now: Time) -> StoredContainer {
        let entry = &self.ledger[slot];
        let state = match entry.state() {
            State::Pending => StoredState::Pending,
            State::Starting if entry.flags.launched => StoredState::Starting,
            State::Running => {
                StoredState::Running { nanos_run: now.nanos().wrapping_sub(entry.started) }
            }
            // A grant cannot be launched later, since its secret is not saved.
            State::Granted | State::Starting | State::Releasing => StoredState::Releasing,
            State::Ended => StoredState::Ended { confirmed: entry.flags.exit_reported },
        };
        StoredContainer {
            id: entry.container.clone(),
            state,
            nanos_left: entry.deadline().nanos().saturating_sub(now.nanos()),
            profile: entry.class.map(|class| self.classes[usize::from(class)].id),
            worker: entry.worker().filter(|_| state != StoredState::Releasing),
            host: entry.host().map(|host| self.demand.topology().name(host).clone()),
            node: entry.node().cloned(),
            locality: entry.locality,
            resources: entry.resources().cloned(),
            devices: entry.details().map(|details| details.devices.clone()).unwrap_or_default(),
            draining: entry.flags.draining,
        }
    }
}
