//! One set of ask rows, which the manager lowers as it allocates.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::hash::Hash;
use std::time::Duration;

use super::nodes::Footprint;
use crate::model::message::{Ask, Location};
use crate::model::{HostId, HostName, Locality, OrderedMap, ProfileId, RackName, Time};

/// The rows of one profile and relax limit. No row holds a zero.
pub(super) struct Table {
    pub(super) profile: ProfileId,
    pub(super) relax: Locality,
    pub(super) priority: i32,
    pub(super) footprint: Footprint,
    pub(super) hosts: OrderedMap<HostName, u32>,
    pub(super) racks: OrderedMap<RackName, u32>,
    pub(super) total: u32,
    /// For the host rows and the rack rows, the hosts that may have room, in the order of a lap.
    /// `None` stands for all that the rows cover.
    pub(super) to_try: [Option<VecDeque<HostId>>; 2],
    /// When the wait for locality began.
    since: Time,
}

impl Table {
    pub(super) fn new(profile: ProfileId, relax: Locality, footprint: Footprint) -> Self {
        let (hosts, racks, to_try, since) = Default::default();
        Self { profile, relax, priority: 0, footprint, hosts, racks, total: 0, to_try, since }
    }

    /// Tables with lower ranks are served first.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (Reverse(self.priority), self.profile, self.relax)
    }

    pub(super) fn set(&mut self, now: Time, location: &Location, count: u32) {
        self.to_try = Default::default();
        match location {
            Location::Host(host) => set_row(&mut self.hosts, host, |_| count),
            Location::Rack(rack) => set_row(&mut self.racks, rack, |_| count),
            Location::Anywhere => {
                if self.total == 0 {
                    self.since = now;
                }
                self.total = count;
            }
        }
    }

    /// Notes that `freed` have gained room, in a cluster of so many `hosts`.
    pub(super) fn note_freed(&mut self, freed: &[HostId], hosts: usize) {
        for to_try in &mut self.to_try {
            to_try.iter_mut().for_each(|to_try| to_try.extend(freed));
            to_try.take_if(|to_try| to_try.len() > hosts);
        }
    }

    /// Whether every row that a grant at `level` would lower is above zero.
    pub(super) fn wants(&self, level: Locality, host: &HostName, rack: Option<&RackName>) -> bool {
        let rack_row = || rack.map(|rack| self.racks.contains_key(rack));
        self.total > 0
            && match level {
                Locality::Host => self.hosts.contains_key(host) && rack_row() != Some(false),
                Locality::Rack => rack_row() == Some(true),
                Locality::Anywhere => true,
            }
    }

    /// Lowers the rows for one grant. If the same container was also asked for on other hosts, the
    /// application must lower those rows itself.
    pub(super) fn take(
        &mut self,
        now: Time,
        level: Locality,
        host: &HostName,
        rack: Option<&RackName>,
    ) {
        if level == Locality::Host {
            self.since = now;
        }
        self.adjust(level, host, rack, |count| count.saturating_sub(1));
    }

    /// Undoes a [`take`](Self::take).
    pub(super) fn give_back(
        &mut self,
        now: Time,
        level: Locality,
        host: &HostName,
        rack: Option<&RackName>,
    ) {
        self.set(now, &Location::Anywhere, self.total);
        self.adjust(level, host, rack, |count| count.saturating_add(1));
    }

    fn adjust(
        &mut self,
        level: Locality,
        host: &HostName,
        rack: Option<&RackName>,
        change: fn(u32) -> u32,
    ) {
        if level == Locality::Host {
            set_row(&mut self.hosts, host, change);
        }
        if let Some(rack) = rack.filter(|_| level <= Locality::Rack) {
            set_row(&mut self.racks, rack, change);
        }
        self.total = change(self.total);
    }

    /// When grants at `level` may begin, if ever. Each nearer level that has rows costs one `delay`.
    pub(super) fn opens(&self, level: Locality, delay: Duration) -> Option<Time> {
        let nearer = [(Locality::Host, self.hosts.len()), (Locality::Rack, self.racks.len())];
        let waits = nearer.into_iter().filter(|(nearer, rows)| *nearer < level && *rows > 0);
        (self.total > 0 && level <= self.relax).then(|| waits.fold(self.since, |at, _| at + delay))
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Ask> {
        let hosts = self.hosts.iter().map(|(host, count)| (Location::Host(host.clone()), *count));
        let racks = self.racks.iter().map(|(rack, count)| (Location::Rack(rack.clone()), *count));
        let total = (self.total > 0).then_some((Location::Anywhere, self.total));
        let rows = hosts.chain(racks).chain(total);
        rows.map(|(location, count)| Ask::new(self.profile, self.relax, location, count))
    }
}

fn set_row<K: Clone + Eq + Hash>(rows: &mut OrderedMap<K, u32>, key: &K, new: impl Fn(u32) -> u32) {
    match new(rows.get(key).copied().unwrap_or(0)) {
        0 => rows.swap_remove(key),
        count => rows.insert(key.clone(), count),
    };
}
