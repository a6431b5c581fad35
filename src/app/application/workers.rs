//! Keeps the scheduler's workers in line with the allocator's.

use std::collections::BTreeSet;

use super::Application;
use crate::allocator::Worker;
use crate::device::Device;
use crate::model::{DeviceAddresses, Exit, HostName, Map, Set, WorkerId};
use crate::task;

/// A named resource of which a container has more than this is an amount, not a set of devices.
const MAX_NUMBERED_DEVICES: u64 = 64;

/// Where the scheduler's workers are, and which of them must get no work.
#[derive(Debug, Default)]
pub(super) struct Placements {
    hosts: Map<WorkerId, Option<HostName>>,
    by_host: Map<HostName, BTreeSet<WorkerId>>,
    blacklist: Set<HostName>,
    /// Workers that were given notice before they had started.
    doomed: Set<WorkerId>,
}

impl Placements {
    pub(super) fn insert(&mut self, worker: WorkerId, host: Option<&HostName>) {
        self.hosts.insert(worker, host.cloned());
        if let Some(host) = host {
            self.by_host.entry_ref(host).or_default().insert(worker);
        }
    }

    pub(super) fn contains(&self, worker: WorkerId) -> bool {
        self.hosts.contains_key(&worker)
    }

    fn remove(&mut self, worker: WorkerId) {
        self.doomed.remove(&worker);
        let Some(host) = self.hosts.remove(&worker).flatten() else { return };
        let Some(neighbours) = self.by_host.get_mut(&host) else { return };
        neighbours.remove(&worker);
        if neighbours.is_empty() {
            self.by_host.remove(&host);
        }
    }

    pub(super) fn allow(&mut self, host: &HostName) {
        self.blacklist.remove(host);
    }

    pub(super) fn blacklisted(&self) -> usize {
        self.blacklist.len()
    }
}

impl Application {
    pub(super) fn worker_started(&mut self, worker: &Worker) {
        match worker.host() {
            _ if self.commands.is_none() && !self.placements.contains(worker.id()) => {
                self.add_worker(worker);
            }
            Some(host) => self.learn_host(worker.id(), host.clone()),
            None => {}
        }
        if let Some(commands) = &mut self.commands {
            commands.detours.settle(worker.id());
        }
    }

    pub(super) fn add_worker(&mut self, worker: &Worker) {
        // The allocator has waited for locality already, and an unused grant does not keep.
        let eager = self.commands.is_some();
        let added = self.tasks.add_worker(self.now, self.describe(worker).with_eager(eager));
        self.expect(added);
        self.placements.insert(worker.id(), worker.host());
        let avoided = worker.host().is_some_and(|host| self.placements.blacklist.contains(host));
        if self.placements.doomed.remove(&worker.id()) || avoided {
            self.tasks.drain_worker(self.now, worker.id());
        }
    }

    fn describe(&self, worker: &Worker) -> task::WorkerSpec {
        let mut described = task::WorkerSpec::new(worker.id()).with_profile(worker.profile());
        if let Some(host) = worker.host() {
            described = described.with_host(host.clone());
        }
        described = described.with_devices(worker.devices().iter().flat_map(Device::discovered));
        let Some(profile) = self.profiles.get(&worker.profile()) else { return described };

        // A manager that names no addresses shows each container its own devices, from zero.
        for (name, count) in profile.resources().all_named() {
            let named = worker.devices().iter().any(|devices| devices.name() == name);
            if !named && count <= MAX_NUMBERED_DEVICES {
                let addresses = (0..count).map(|index| index.to_string());
                let found = DeviceAddresses::new(name, addresses);
                described = described.with_devices(Device::discovered(&found));
            }
        }
        // Only an offer's size can be trusted: other managers round, or always report one core.
        let least = profile.resources().millicores();
        let cores = if profile.elastic_cores() { worker.resources().millicores() } else { least };
        let slots = u64::from(profile.slots()).saturating_mul(cores) / least.max(1);
        let slots = u32::try_from(slots).unwrap_or(u32::MAX).max(profile.slots());
        described.with_slots(slots).with_millicores(cores.max(least))
    }

    /// In the create view a worker may be in use before its host is known.
    pub(super) fn learn_host(&mut self, worker: WorkerId, host: HostName) {
        if self.placements.hosts.get(&worker) != Some(&None) {
            return;
        }
        let placed = self.tasks.set_worker_host(self.now, worker, &host);
        self.expect(placed);
        self.placements.insert(worker, Some(&host));
        match &mut self.commands {
            Some(commands) => commands.detours.settle(worker),
            None if self.placements.blacklist.contains(&host) => {
                self.tasks.drain_worker(self.now, worker);
            }
            None => {}
        }
    }

    pub(super) fn worker_ended(&mut self, worker: &Worker, exit: &Exit) {
        self.command_ended(worker, exit);
        self.forget_worker(worker.id(), exit);
    }

    pub(super) fn forget_worker(&mut self, worker: WorkerId, exit: &Exit) {
        self.tasks.remove_worker(self.now, worker, exit);
        self.placements.remove(worker);
    }

    pub(super) fn worker_doomed(&mut self, worker: WorkerId) {
        if self.placements.contains(worker) {
            self.tasks.drain_worker(self.now, worker);
        } else {
            self.placements.doomed.insert(worker);
        }
    }

    pub(super) fn host_blacklisted(&mut self, host: &HostName) {
        self.placements.blacklist.insert(host.clone());
        for &worker in self.placements.by_host.get(host).into_iter().flatten() {
            self.tasks.drain_worker(self.now, worker);
        }
    }
}
