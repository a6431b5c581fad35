//! One profile's asks, and how they loosen while they wait.

use std::time::Duration;

use super::goals::{Goals, Room};
use super::shortlist::Shortlist;
use crate::locality::ReplicaMatching;
use crate::model::{HostId, Locality, Map, Set, Time};
use crate::request::{AskTable, Demand, ProfileDemand};

/// After this many moves to another replica, every wish relaxes.
const MAX_MOVES: u32 = 3;
const HOSTS_PER_CONTAINER: usize = 3;
const FEWEST_HOSTS: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Plan {
    /// Wishes for one replica each, asked for on that host alone.
    firm: Shortlist,
    /// The other wishes, asked for at the profile's own relax limit.
    soft: Shortlist,
    /// The relax limit at which `soft` is written.
    soft_relax: Option<Locality>,
    stated_room: Map<HostId, u32>,
    /// How many containers the weights were shared out over.
    weighted: u64,
    outdated: bool,
    /// Whether a strict profile has outgrown its shares.
    overflowing: bool,
    shortage: Shortage,
}

/// What has been learnt since the last moment at which nothing was missing.
#[derive(Clone, Debug, Default)]
struct Shortage {
    deadline: Option<Time>,
    /// The hosts that were asked for when the deadline was set.
    on_trial: Vec<HostId>,
    full: Set<HostId>,
    moves: u32,
    widened: bool,
}

impl Plan {
    pub(super) fn deadline(&self) -> Option<Time> {
        self.shortage.deadline
    }

    /// Every host that it has anything on.
    pub(super) fn hosts(&self) -> impl Iterator<Item = HostId> {
        let Shortage { on_trial, full, .. } = &self.shortage;
        let noted = self.stated_room.keys().chain(on_trial).chain(full).copied();
        self.firm.hosts().chain(self.soft.hosts()).chain(noted)
    }

    /// Takes in what changed. The goals are worked out again only when something is missing.
    pub(super) fn absorb(&mut self, part: &ProfileDemand, table: &mut AskTable) {
        let id = part.profile().id();
        if part.preferences_changed() {
            let slots = part.slots();
            let most = |&(host, free): &(HostId, u32)| {
                (host, part.held_on(host).saturating_add(free / slots))
            };
            self.stated_room = part.free_slots().iter().map(most).collect();
            self.overflowing = false;
        }
        self.outdated |= part.preferences_changed()
            || part.avoidance_changed()
            || self.weighted != weighted(part);
        if self.outdated {
            return;
        }
        for (shortlist, relax) in
            [(&mut self.firm, Some(Locality::Host)), (&mut self.soft, self.soft_relax)]
        {
            if let Some(relax) = relax.filter(|_| !shortlist.is_empty()) {
                let rows = table.rows_mut(id, relax);
                part.changed_hosts().iter().for_each(|host| shortlist.update(*host, part, rows));
            }
        }
    }

    /// Asks for `share` containers.
    pub(super) fn write(
        &mut self,
        now: Time,
        patience: Duration,
        (demand, part): (&Demand, &ProfileDemand),
        share: u32,
        matching: &mut ReplicaMatching,
        table: &mut AskTable,
    ) {
        let by_replica = part.replicas().len() > 0;
        if share == 0 {
            self.outdated |= self.shortage.moves > 0 || self.overflowing;
            (self.shortage, self.overflowing) = (Shortage::default(), false);
        } else {
            if self.shortage.deadline.take_if(|deadline| *deadline <= now).is_some() {
                self.lose_patience(part.relax(), by_replica);
            }
            let firm = !patience.is_zero() && self.shortage.moves < MAX_MOVES;
            if self.outdated {
                self.set_goals(demand, part, firm, matching, table);
            }
            let beyond_shares = u64::from(share) > self.firm.need() + self.soft.need();
            if part.relax() < Locality::Anywhere && beyond_shares && !self.overflowing {
                self.overflowing = true;
                self.set_goals(demand, part, firm, matching, table);
            }
        }

        let id = part.profile().id();
        let firm_total = self.firm.need().min(share.into()) as u32;
        if !self.firm.is_empty() {
            // With several slots, some hosts would only partly fill a container. They are last in
            // the list, and naming spare hosts would let the manager pick them over better ones.
            let spare_names = part.slots() == 1;
            let rows = table.rows_mut(id, Locality::Host);
            rows.set_total(firm_total);
            self.firm
                .name(if spare_names { breadth(firm_total) } else { firm_total as usize }, rows);
        }
        let soft_total = share - firm_total;
        let rows = table.rows_mut(id, *self.soft_relax.get_or_insert(Locality::Anywhere));
        rows.set_total(soft_total);
        let widened = soft_total > 0 && (self.shortage.widened || patience.is_zero());
        self.soft.name(if widened { usize::MAX } else { breadth(soft_total) }, rows);

        let strict_replicas = by_replica && part.relax() == Locality::Host;
        let may_move = firm_total > 0
            || (strict_replicas && soft_total > 0 && self.shortage.moves < MAX_MOVES);
        let may_widen = soft_total > 0 && !self.soft.names_all();
        if self.shortage.deadline.is_none() && (may_move || may_widen) && !patience.is_zero() {
            self.shortage.deadline = Some(now + patience);
            self.shortage.on_trial = match may_move {
                true => if strict_replicas { &self.soft } else { &self.firm }.named().collect(),
                false => Vec::new(),
            };
        }
    }

    fn lose_patience(&mut self, relax: Locality, by_replica: bool) {
        self.shortage.widened = true;
        let asked = if relax == Locality::Host { &self.soft } else { &self.firm };
        let mut unserved =
            self.shortage.on_trial.drain(..).filter(|host| asked.is_needy(*host)).peekable();
        if by_replica && unserved.peek().is_some() {
            self.shortage.full.extend(unserved);
            self.shortage.moves += 1;
            self.outdated = true;
        }
    }

    fn set_goals(
        &mut self,
        demand: &Demand,
        part: &ProfileDemand,
        may_be_firm: bool,
        matching: &mut ReplicaMatching,
        table: &mut AskTable,
    ) {
        (self.weighted, self.outdated) = (weighted(part), false);
        let room = Room::new(demand, part, &self.stated_room);
        let (mut firm, mut soft) = match part.replicas().len() {
            0 => (Goals::new(), room.by_weight(self.weighted)),
            _ => {
                room.by_replica(matching, |host| !may_be_firm || self.shortage.full.contains(&host))
            }
        };
        if self.overflowing {
            soft.extend(room.without_limit());
        }
        if part.relax() == Locality::Host || !may_be_firm {
            soft.append(&mut firm);
        }

        let id = part.profile().id();
        for (shortlist, relax) in
            [(&mut self.firm, Some(Locality::Host)), (&mut self.soft, self.soft_relax)]
        {
            if let Some(relax) = relax {
                let rows = table.rows_mut(id, relax);
                rows.set_total(0);
                shortlist.reset(Goals::new(), part, rows);
            }
        }
        self.soft_relax = Some(part.relax());
        self.firm.reset(firm, part, table.rows_mut(id, Locality::Host));
        self.soft.reset(soft, part, table.rows_mut(id, part.relax()));
    }
}

/// How many containers follow the weights.
fn weighted(part: &ProfileDemand) -> u64 {
    match part.tasks() {
        _ if part.weights().is_empty() => 0,
        Some(tasks) => tasks.div_ceil(part.slots().into()),
        None => part.target().into(),
    }
}

/// How many hosts to name for `containers`.
fn breadth(containers: u32) -> usize {
    match containers {
        0 => 0,
        _ => (containers as usize).saturating_mul(HOSTS_PER_CONTAINER).max(FEWEST_HOSTS),
    }
}
