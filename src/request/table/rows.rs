//! One set of asks: a total, host rows and the rack rows that follow from them.

use super::column::Column;
use super::mark;
use crate::model::message::Location;
use crate::model::{HostId, RackId, Topology, grown};

/// The asks of one profile at one relax limit.
///
/// Host counts may add up to more than the total, which leaves the manager a choice. No row that
/// is sent exceeds the total.
#[derive(Clone, Debug, Default)]
pub struct AskRows {
    total: u32,
    settled_total: u32,
    /// The total as it was last sent, and in which round.
    sent: Option<(u32, u32)>,
    total_is_stale: bool,
    hosts: Column,
    racks: Column,
    /// By host row.
    counted: Vec<Counted>,
    uncounted: Vec<u32>,
    wished: u64,
    hosts_named: u64,
}

/// What a host row has added to a rack row.
#[derive(Clone, Copy, Debug, Default)]
struct Counted {
    rack: Option<(RackId, u32)>,
    wish: u32,
    outdated: bool,
}

impl AskRows {
    /// Sets how many containers are wanted in all.
    pub fn set_total(&mut self, total: u32) {
        self.total = total;
    }

    /// Sets how many of them may be on `host`. Zero withdraws the wish.
    #[inline]
    pub fn set_host(&mut self, host: HostId, count: u32) {
        let row = self.hosts.find_or_add(host.0);
        let before = self.hosts.rows[row as usize].wish;
        if before != u64::from(count) {
            self.wished = self.wished - before + u64::from(count);

            self.hosts.set(row, count.into());
            mark(&mut grown(&mut self.counted, row as usize).outdated, &mut self.uncounted, row);
        }
    }

    /// How many containers are wanted in all.
    pub fn total(&self) -> u32 {
        self.total
    }

    /// Each host that is wished for, with its count.
    pub fn hosts(&self) -> impl Iterator<Item = (HostId, u32)> {
        self.hosts.wishing().map(|(_, row)| (HostId(row.key), row.wish as u32))
    }

    #[inline]
    pub(crate) fn on_host(&self, host: HostId) -> u32 {
        self.hosts.count(host.0, self.total)
    }

    #[inline]
    pub(crate) fn in_rack(&self, rack: RackId) -> u32 {
        self.racks.count(rack.0, self.total)
    }

    /// How many of the wanted containers have a host that is wished for.
    #[inline]
    pub(crate) fn located(&self) -> u32 {
        self.wished.min(self.total.into()) as u32
    }

    /// Rises whenever a host is wished for that was not.
    pub(crate) fn hosts_named(&self) -> u64 {
        self.hosts_named
    }

    pub(super) fn hosts_in_use(&self, last_round: u32) -> impl Iterator<Item = HostId> {
        self.hosts.in_use(last_round).map(HostId)
    }

    /// Whether the manager has ever heard of these rows.
    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        self.sent.is_some()
    }

    /// Brings the rack rows up to date. Says whether every host was of this topology.
    pub(super) fn settle(&mut self, topology: &Topology) -> bool {
        let mut all_known = true;
        for row in self.uncounted.drain(..) {
            let (host, mut wish) =
                (HostId(self.hosts.rows[row as usize].key), self.hosts.rows[row as usize].wish);
            if topology.host_name(host).is_none() {
                all_known = false;
                self.wished -= std::mem::take(&mut wish);
                self.hosts.set(row, 0);
            }
            let counted = &mut self.counted[row as usize];
            if let Some((_, rack)) = counted.rack {
                self.racks.set(rack, self.racks.rows[rack as usize].wish - u64::from(counted.wish));
            }
            if counted.rack.map(|(id, _)| id) != topology.rack_of(host) {
                counted.rack = topology.rack_of(host).map(|id| (id, self.racks.find_or_add(id.0)));
            }
            if let Some((_, rack)) = counted.rack {
                self.racks.set(rack, self.racks.rows[rack as usize].wish + wish);
            }
            self.hosts_named += u64::from(counted.wish == 0 && wish > 0);
            (counted.wish, counted.outdated) = (wish as u32, false);
        }
        let before = std::mem::replace(&mut self.settled_total, self.total);
        if before != self.total {
            self.hosts.total_changed(before.min(self.total));
            self.racks.total_changed(before.min(self.total));
        }
        all_known
    }

    pub(super) fn recount_racks(&mut self) {
        for (row, _) in self.hosts.wishing() {
            mark(&mut self.counted[row as usize].outdated, &mut self.uncounted, row);
        }
    }

    #[inline]
    pub(super) fn resend_served(&mut self, host: HostId, rack: Option<RackId>) {
        self.total_is_stale = true;
        self.hosts.resend(host.0);
        if let Some(rack) = rack {
            self.racks.resend(rack.0);
        }
    }

    pub(super) fn resend_host(&mut self, host: HostId) -> bool {
        self.hosts.resend(host.0)
    }

    pub(super) fn resend_all(&mut self, last_round: u32) {
        self.total_is_stale |=
            self.sent.is_some_and(|(total, round)| total > 0 || round == last_round);
        self.hosts.resend_all(last_round);
        self.racks.resend_all(last_round);
    }

    pub(super) fn unsent(&self) -> usize {
        self.hosts.unsent() + self.racks.unsent() + usize::from(self.total_is_unsent())
    }

    pub(super) fn take_unsent(
        &mut self,
        round: u32,
        topology: &Topology,
        mut send: impl FnMut(Location, u32),
    ) {
        self.hosts.take_unsent(round, self.total, |host, count| {
            send(Location::Host(topology.name(HostId(host)).clone()), count);
        });
        self.racks.take_unsent(round, self.total, |rack, count| {
            if let Some(name) = topology.rack_name(RackId(rack)) {
                send(Location::Rack(name.clone()), count);
            }
        });
        if self.total_is_unsent() {
            (self.sent, self.total_is_stale) = (Some((self.total, round)), false);
            send(Location::Anywhere, self.total);
        }
    }

    fn total_is_unsent(&self) -> bool {
        self.total_is_stale || self.total != self.sent.map_or(0, |(total, _)| total)
    }
}
