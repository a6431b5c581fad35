//! Reads what a batch is about to use out of order.
//!
//! Launches are interleaved across hosts, so each one is far from the last in every table.
//! Independent reads overlap, where the same cache misses one by one would be most of the cost.

use super::DefaultAllocator;
use super::ledger::Slot;

/// How many entries to warm at a time.
pub(super) const WARM_RUN: usize = 32;

impl DefaultAllocator {
    /// Brings entries, and what is kept of their hosts, into the cache.
    pub(super) fn warm(&self, slots: impl Iterator<Item = Slot> + Clone) {
        let entries = slots.clone().fold(0, |seen, slot| seen ^ self.ledger[slot].sample());
        let hosts = slots.filter_map(|slot| {
            let (host, class) = (self.ledger[slot].host()?, self.class_of(slot));
            let held = self.hosts.held_on(host) ^ self.demand.at(class).held_on(host);
            Some(self.demand.topology().name(host).hash_code() ^ u64::from(held))
        });
        std::hint::black_box(hosts.fold(entries, |seen, host| seen ^ host));
    }
}
