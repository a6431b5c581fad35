//! Where the scheduler's workers are, and which of them must get no work.
//!
//! Invariant: it has the workers that the scheduler has been given and whose end has not been
//! heard of, each under its host once that is known.

use std::collections::BTreeSet;

use crate::model::{HostName, Map, Set, WorkerId};

#[derive(Debug, Default)]
pub(super) struct Placements {
    hosts: Map<WorkerId, Option<HostName>>,
    by_host: Map<HostName, BTreeSet<WorkerId>>,
    blacklist: Set<HostName>,
    /// Workers that the manager means to take away. Some may not have started yet.
    warned: Set<WorkerId>,
}

impl Placements {
    pub(super) fn insert(&mut self, worker: WorkerId, host: Option<&HostName>) {
        self.hosts.insert(worker, host.cloned());
        if let Some(host) = host {
            self.by_host.entry_ref(host).or_default().insert(worker);
        }
    }

    pub(super) fn remove(&mut self, worker: WorkerId) {
        self.warned.remove(&worker);
        let Some(host) = self.hosts.remove(&worker).flatten() else { return };
        let Some(neighbours) = self.by_host.get_mut(&host) else { return };
        neighbours.remove(&worker);
        if neighbours.is_empty() {
            self.by_host.remove(&host);
        }
    }

    /// Returns the workers on that host.
    pub(super) fn set_blacklisted(
        &mut self,
        host: &HostName,
        listed: bool,
    ) -> impl Iterator<Item = WorkerId> {
        _ = if listed { self.blacklist.insert(host.clone()) } else { self.blacklist.remove(host) };
        self.by_host.get(host).into_iter().flatten().copied()
    }

    pub(super) fn set_warned(&mut self, worker: WorkerId, warned: bool) {
        _ = if warned { self.warned.insert(worker) } else { self.warned.remove(&worker) };
    }

    pub(super) fn contains(&self, worker: WorkerId) -> bool {
        self.hosts.contains_key(&worker)
    }

    pub(super) fn lacks_host(&self, worker: WorkerId) -> bool {
        self.hosts.get(&worker) == Some(&None)
    }

    pub(super) fn is_blacklisted(&self, host: &HostName) -> bool {
        self.blacklist.contains(host)
    }

    pub(super) fn is_warned(&self, worker: WorkerId) -> bool {
        self.warned.contains(&worker)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blacklisting_concerns_the_workers_that_are_known_to_be_there() {
        let (mut placements, host) = (Placements::default(), HostName::from("a"));
        let [placed, gone, hostless] = [1, 2, 3].map(|number| WorkerId::new(0, number));
        [(placed, Some(&host)), (gone, Some(&host)), (hostless, None)]
            .into_iter()
            .for_each(|(id, host)| placements.insert(id, host));
        placements.remove(gone);
        assert_eq!(Vec::from_iter(placements.set_blacklisted(&host, true)), [placed]);
        assert!(placements.lacks_host(hostless) && !placements.lacks_host(gone));
    }
}
