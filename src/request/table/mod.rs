//! The table of asks: what is wanted, and what the manager has been told.

mod column;
mod rows;

pub use rows::AskRows;

use super::Demand;
use crate::model::message::{Ask, Location};
use crate::model::{HostId, HostName, Locality, OrderedMap, ProfileId, Topology};

/// What is asked for, per profile and relax limit, and which rows the manager has yet to hear.
#[derive(Clone, Debug, Default)]
pub struct AskTable {
    profiles: OrderedMap<ProfileId, ProfileAsks>,
    /// Profiles that were written since the last settling.
    edited: Vec<usize>,
    /// Profiles that may have rows to send.
    unsent: Vec<usize>,
    /// Zeros that cancel the rows which were sent with a host's name spelt differently from the
    /// manager's.
    withdrawals: Vec<Ask>,
    moves_seen: u64,
    round: u32,
}

#[derive(Clone, Debug, Default)]
struct ProfileAsks {
    by_relax: [AskRows; 3],
    edited: bool,
    unsent: bool,
}

impl AskTable {
    /// An empty table.
    pub fn new() -> Self {
        Self::default()
    }

    /// The rows of `profile` that may be served no farther away than `relax`.
    pub fn rows_mut(&mut self, profile: ProfileId, relax: Locality) -> &mut AskRows {
        let index = self.edit(profile);
        &mut self.profiles[index].by_relax[relax as usize]
    }

    /// How many containers of `profile` are asked for.
    pub fn pending(&self, profile: ProfileId) -> u32 {
        self.lanes(profile).iter().fold(0, |sum, rows| sum.saturating_add(rows.total()))
    }

    /// Notes that the manager lowered its own copy of some rows when it granted a container on
    /// `host`, so that they are sent again. Call it for every grant, used or not.
    #[inline]
    pub fn record_grant(&mut self, demand: &Demand, profile: ProfileId, host: HostId) {
        let Some((index, _, asks)) = self.profiles.get_full_mut(&profile) else { return };
        for rows in asks.by_relax.iter_mut().filter(|rows| rows.is_in_use()) {
            rows.resend_served(host, demand.topology().rack_of(host));
        }
        mark(&mut asks.unsent, &mut self.unsent, index);
    }

    /// Makes every row go out again, for a manager that has lost them.
    pub fn resend_all(&mut self) {
        for (index, asks) in self.profiles.values_mut().enumerate() {
            asks.by_relax.iter_mut().for_each(|rows| rows.resend_all(self.round));
            mark(&mut asks.unsent, &mut self.unsent, index);
        }
    }

    /// The rows that differ from what was last taken, zeros included. The counts are capped at the
    /// shortfall in `demand`. This also clears `demand`'s record of changes.
    pub fn take_changes(&mut self, demand: &mut Demand) -> Vec<Ask> {
        self.settle(demand, |_, _| {});
        self.take_unsent(demand.topology())
    }

    /// Checks what a builder wrote, and derives the rack rows. `settled` is told of each profile
    /// that may have changed, with the rule that the builder broke, if any.
    pub(crate) fn settle(
        &mut self,
        demand: &mut Demand,
        mut settled: impl FnMut(ProfileId, Option<&'static str>),
    ) {
        for changed in demand.changed() {
            self.edit(changed.profile().id());
        }
        demand.forget_changes();
        let topology = demand.topology();
        if std::mem::replace(&mut self.moves_seen, topology.moves()) != topology.moves() {
            for (index, asks) in self.profiles.values_mut().enumerate() {
                asks.by_relax.iter_mut().for_each(AskRows::recount_racks);
                mark(&mut asks.edited, &mut self.edited, index);
            }
        }
        for index in self.edited.drain(..) {
            let Some((&id, asks)) = self.profiles.get_index_mut(index) else { continue };
            let limits = demand.profile(id).map(|part| (part.shortfall(), part.relax()));
            let (mut room, farthest) = limits.unwrap_or((0, Locality::Anywhere));
            let mut broken = None;
            for (rows, relax) in asks.by_relax.iter_mut().zip(Locality::ALL) {
                if relax > farthest && rows.total() > 0 {
                    broken = Some("asked farther away than the profile may relax");
                    rows.set_total(0);
                } else if rows.total() > room {
                    broken = Some("asked for more containers than are missing");
                    rows.set_total(room);
                }
                room -= rows.total();
                if !rows.settle(topology) {
                    broken = Some("named a host of another topology");
                }
            }
            asks.edited = false;
            mark(&mut asks.unsent, &mut self.unsent, index);
            settled(id, broken);
        }
    }

    pub(crate) fn needs_settling(&self, demand: &Demand) -> bool {
        demand.changed().len() > 0 || self.moves_seen != demand.topology().moves()
    }

    #[inline]
    pub(crate) fn may_have_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub(crate) fn take_unsent(&mut self, topology: &Topology) -> Vec<Ask> {
        let mut asks = std::mem::take(&mut self.withdrawals);
        self.round = self.round.wrapping_add(1);
        for index in self.unsent.drain(..) {
            let Some((&id, profile)) = self.profiles.get_index_mut(index) else { continue };
            profile.unsent = false;
            for (rows, relax) in profile.by_relax.iter_mut().zip(Locality::ALL) {
                asks.reserve(rows.unsent());
                rows.take_unsent(self.round, topology, |at, count| {
                    asks.push(Ask::new(id, relax, at, count))
                });
            }
        }
        asks
    }

    /// The rows of `profile`, nearest relax limit first.
    #[inline]
    pub(crate) fn lanes(&self, profile: ProfileId) -> &[AskRows] {
        self.profiles.get(&profile).map_or(&[], |asks| &asks.by_relax)
    }

    /// The hosts whose rows are not blank, both here and at the manager.
    pub(crate) fn hosts_in_use(&self) -> impl Iterator<Item = HostId> {
        self.profiles
            .values()
            .flat_map(|asks| &asks.by_relax)
            .flat_map(|rows| rows.hosts_in_use(self.round))
    }

    /// Moves the rows of `host` from the name `old` to the topology's present spelling.
    pub(crate) fn respell(&mut self, host: HostId, old: &HostName) {
        for (index, (&id, asks)) in self.profiles.iter_mut().enumerate() {
            for (rows, relax) in asks.by_relax.iter_mut().zip(Locality::ALL) {
                if rows.resend_host(host) {
                    self.withdrawals.push(Ask::new(id, relax, Location::Host(old.clone()), 0));
                    mark(&mut asks.unsent, &mut self.unsent, index);
                }
            }
        }
    }

    fn edit(&mut self, profile: ProfileId) -> usize {
        let index = self.profiles.get_index_of(&profile);
        let index =
            index.unwrap_or_else(|| self.profiles.insert_full(profile, ProfileAsks::default()).0);
        mark(&mut self.profiles[index].edited, &mut self.edited, index);
        index
    }
}

/// Puts `item` on `list`, unless `listed` says that it is there.
#[inline]
fn mark<T>(listed: &mut bool, list: &mut Vec<T>, item: T) {
    if !std::mem::replace(listed, true) {
        list.push(item);
    }
}
