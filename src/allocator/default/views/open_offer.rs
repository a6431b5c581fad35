//! What one node offers, while it is being shared out.
//!
//! Invariant: what is left and what its workers take add up to its parts.

use crate::allocator::default::books::Books;
use crate::allocator::default::ledger::ContainerKey;
use crate::allocator::default::profiles::ProfileKey;
use crate::model::message::{Details, Launch, Offer, StopReason};
use crate::model::{DeviceAddresses, HostId, Locality, NodeId, OfferId, Resources, WorkerId};

const MAX_WORKERS: u32 = 4096;

#[derive(Debug)]
pub(super) struct OpenOffer {
    /// The offers as they came. There is at least one.
    parts: Vec<Offer>,
    host: HostId,
    left: Resources,
    devices_left: Vec<DeviceAddresses>,
    workers: Vec<(WorkerId, ContainerKey)>,
    /// Whether some profile could use an offer from this node.
    of_interest: bool,
}

impl OpenOffer {
    pub(super) fn new(offer: Offer, host: HostId) -> Self {
        let (left, devices_left) = (offer.resources.clone(), offer.devices().to_vec());
        Self {
            parts: vec![offer],
            host,
            left,
            devices_left,
            workers: Vec::new(),
            of_interest: false,
        }
    }

    /// Takes in more of the same node.
    pub(super) fn add(&mut self, other: Self) {
        // A sum that overflows is more than any node has, so the first part alone will do.
        if let Some(sum) = self.left.checked_add(&other.left) {
            self.left = sum;
        }
        self.parts.extend(other.parts);
        self.devices_left.extend(other.devices_left);
        self.workers.extend(other.workers);
    }

    /// How many more workers of a profile it can take.
    pub(super) fn room_for(&mut self, books: &Books, key: ProfileKey) -> u32 {
        let (profile, offer) = (books.profiles.demand(key).profile(), &self.parts[0]);
        let labelled = match profile.label() {
            None => true,
            Some("") => offer.labels().is_empty(),
            Some(label) => offer.labels().iter().any(|own| own == label),
        };
        if !labelled || books.hosts.refuses(self.host, offer.node()) {
            return 0;
        }
        self.of_interest = true;
        let most = match profile.elastic_cores() {
            true => u32::from(self.workers().all(|worker| books.profile_of(worker) != key)),
            false => u32::MAX,
        };
        let most = most.min(MAX_WORKERS.saturating_sub(self.workers.len() as u32));
        books.profiles[key].size.times_within(&self.left).min(most.into()) as u32
    }

    pub(super) fn start_worker(
        &mut self,
        books: &mut Books,
        profile: ProfileKey,
        level: Locality,
        command: Option<u64>,
    ) {
        let size = &books.profiles[profile].size;
        self.left = self.left.checked_sub(size).unwrap_or_default();
        let details =
            Details::of(self.parts[0].node().cloned(), take_devices(&mut self.devices_left, size));
        let (worker, key) = books.issue_container(profile);
        books.place(key, Some(self.host), None, details);
        match command {
            Some(command) => _ = books.use_grant_for(key, worker, level, command),
            None => books.use_grant(key, worker, level),
        }
        self.workers.push((worker, key));
    }

    /// The offers' ids and the workers to launch. An offer takes one answer, so members of a gang
    /// that is still short go back in line.
    pub(super) fn close(self, books: &mut Books) -> (Vec<OfferId>, Vec<Launch>) {
        let mut launches = Vec::new();
        for key in self.workers() {
            match books.is_reserved(key) {
                true => books.dismiss(key, StopReason::Surplus),
                false => launches.extend(books.launch(key)),
            }
        }
        (self.parts.into_iter().map(|offer| offer.id).collect(), launches)
    }

    /// Gives up its workers, and returns the offers as they came.
    pub(super) fn take_apart(self, books: &mut Books) -> Vec<Self> {
        for &(worker, _) in &self.workers {
            if let Some(key) = books.ledger().find_worker(worker) {
                books.dismiss(key, StopReason::Surplus);
            }
        }
        self.parts.into_iter().map(|offer| Self::new(offer, self.host)).collect()
    }

    /// Whether all its workers wait for the rest of their gangs.
    pub(super) fn is_kept_for_a_gang(&self, books: &Books) -> bool {
        !self.workers.is_empty() && self.workers().all(|key| books.is_reserved(key))
    }

    pub(super) fn has_lost_a_worker(&self, books: &Books) -> bool {
        self.workers.iter().any(|&(worker, _)| books.ledger().find_worker(worker).is_none())
    }

    pub(super) fn has(&self, id: &OfferId) -> bool {
        self.parts.iter().any(|offer| offer.id == *id)
    }

    pub(super) fn workers(&self) -> impl Iterator<Item = ContainerKey> {
        self.workers.iter().map(|&(_, key)| key)
    }

    pub(super) fn host(&self) -> HostId {
        self.host
    }

    pub(super) fn node(&self) -> (HostId, Option<NodeId>) {
        (self.host, self.parts[0].node().cloned())
    }

    pub(super) fn spare_millicores(&self) -> u64 {
        self.left.millicores()
    }

    pub(super) fn is_of_interest(&self) -> bool {
        self.of_interest
    }
}

/// Takes from `offered` the addresses that a container of `size` needs.
fn take_devices(offered: &mut [DeviceAddresses], size: &Resources) -> Vec<DeviceAddresses> {
    let mut taken: Vec<DeviceAddresses> = Vec::new();
    for devices in offered {
        let same_kind = taken.iter().filter(|own| own.name() == devices.name());
        let have: usize = same_kind.map(|own| own.addresses().len()).sum();
        let count =
            (size.named(devices.name()) - have as u64).min(devices.addresses().len() as u64);
        let (own, rest) = devices.addresses().split_at(count as usize);
        taken.extend((count > 0).then(|| DeviceAddresses::new(devices.name(), own)));
        *devices = DeviceAddresses::new(devices.name(), rest);
    }
    taken
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::default::books::tests::wanting;
    use crate::model::Bytes;

    #[test]
    fn two_halves_hold_a_worker_that_neither_does() {
        let (mut books, profile) = wanting(1);
        let host = books.profiles.add_host(&"a".into()).unwrap();
        let half = |id| {
            OpenOffer::new(
                Offer::new(
                    id,
                    "a",
                    Resources::new().with_millicores(500).with_memory(Bytes::gib(1)),
                ),
                host,
            )
        };
        let mut open = half("one");
        assert_eq!(open.room_for(&books, profile), 0);
        open.add(half("two"));
        assert_eq!((open.room_for(&books, profile), open.take_apart(&mut books).len()), (1, 2));
    }
}
