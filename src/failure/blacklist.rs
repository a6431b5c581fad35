//! The list itself: its three sources, its expiry, its cap and its changes.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::config::Cap;
use super::rows::{left, push_host};
use super::{BlacklistChange, BlacklistReason, FailureConfig, MAX_HOSTS, Scale};
use crate::model::{HostName, Map, PolicyState, Set, Time, Timers};

#[derive(Clone, Debug, Default)]
pub(super) struct Blacklist {
    /// The hosts that the settings or the caller exclude. Such an entry takes precedence over a
    /// [`Stay`] of the same host.
    manual: Map<HostName, BlacklistReason>,
    stays: Map<HostName, Stay>,
    /// The stays of hosts that are not in `manual`, oldest first. Only these count toward the cap.
    by_age: BTreeMap<u64, HostName>,
    expiries: Timers<HostName>,
    next_serial: u64,
    /// Whether each host joined or left since the last poll. Opposite changes cancel.
    changes: BTreeMap<HostName, bool>,
}

/// A host's time on the list for its failures.
#[derive(Clone, Copy, Debug)]
struct Stay {
    serial: u64,
    until: Time,
}

impl Blacklist {
    pub(super) fn new(config: &FailureConfig) -> Self {
        let mut list = Self::default();
        config.static_hosts.iter().for_each(|host| list.add_manual(host, BlacklistReason::Static));
        list
    }

    #[inline]
    pub(super) fn reason(&self, host: &HostName) -> Option<BlacklistReason> {
        let stay = || self.stays.get(host).map(|stay| BlacklistReason::Failures(stay.until));
        self.manual.get(host).copied().or_else(stay)
    }

    #[inline]
    pub(super) fn has_stay(&self, host: &HostName) -> bool {
        self.stays.contains_key(host)
    }

    pub(super) fn all(&self) -> Vec<(HostName, BlacklistReason)> {
        let hosts: BTreeSet<_> = self.manual.keys().chain(self.stays.keys()).collect();
        hosts.into_iter().filter_map(|host| Some((host.clone(), self.reason(host)?))).collect()
    }

    /// Lists `host` as the newest entry, until `until` or the end of its present stay.
    pub(super) fn begin_stay(&mut self, host: &HostName, until: Time) {
        let until = self.stays.get(host).map_or(until, |stay| stay.until.max(until));
        self.end_stay(host);
        let serial = self.next_serial;
        self.next_serial += 1;
        self.stays.insert(host.clone(), Stay { serial, until });
        self.expiries.set(host.clone(), Some(until));
        if !self.manual.contains_key(host) {
            self.by_age.insert(serial, host.clone());
            self.note(host.clone(), true);
        }
    }

    /// Returns whether there was a stay to end.
    pub(super) fn end_stay(&mut self, host: &HostName) -> bool {
        let Some(stay) = self.stays.remove(host) else {
            return false;
        };
        self.expiries.set(host.clone(), None);
        if let Some(host) = self.by_age.remove(&stay.serial) {
            self.note(host, false);
        }
        true
    }

    #[inline]
    pub(super) fn expire(&mut self, now: Time) {
        while let Some(host) = self.expiries.pop_due(now) {
            self.end_stay(&host);
        }
    }

    /// The host that has to leave the list, if failures have put too many on it.
    pub(super) fn over_cap(&self, cap: Cap, scale: &Scale) -> Option<HostName> {
        let room = match (cap, scale.hosts().map(u64::from)) {
            (Cap::Share(part, whole), Some(hosts)) => {
                let share = hosts * u64::from(part) / u64::from(whole);
                let all_but_one = hosts - 1 + u64::from(scale.strangers());
                share.max(1).min(all_but_one.saturating_sub(self.manual.len() as u64))
            }
            _ => u64::MAX,
        };
        let too_many = self.by_age.len() as u64 > room.min(MAX_HOSTS as u64);
        too_many.then(|| self.by_age.values().next().cloned())?
    }

    pub(super) fn set_excluded(&mut self, hosts: &[HostName]) {
        let wanted: Set<_> = hosts.iter().collect();
        let dropped = |host: &HostName, reason: &mut BlacklistReason| {
            *reason == BlacklistReason::Excluded && !wanted.contains(host)
        };
        for (host, _) in self.manual.extract_if(dropped).collect::<Vec<_>>() {
            match self.stays.get(&host) {
                Some(stay) => drop(self.by_age.insert(stay.serial, host)),
                None => self.note(host, false),
            }
        }
        hosts.iter().for_each(|host| self.add_manual(host, BlacklistReason::Excluded));
    }

    pub(super) fn add_manual(&mut self, host: &HostName, reason: BlacklistReason) {
        if self.manual.contains_key(host) {
            return;
        }
        self.manual.insert(host.clone(), reason);
        match self.stays.get(host) {
            Some(stay) => drop(self.by_age.remove(&stay.serial)),
            None => self.note(host.clone(), true),
        }
    }

    fn note(&mut self, host: HostName, joined: bool) {
        match self.changes.entry(host) {
            Entry::Occupied(opposite) => drop(opposite.remove()),
            Entry::Vacant(none) => drop(none.insert(joined)),
        }
    }

    #[inline]
    pub(super) fn poll_change(&mut self) -> Option<BlacklistChange> {
        let (host, joined) = self.changes.pop_first()?;
        Some(if joined { BlacklistChange::Added(host) } else { BlacklistChange::Removed(host) })
    }

    #[inline]
    pub(super) fn poll_timeout(&self, now: Time) -> Option<Time> {
        if self.changes.is_empty() { self.expiries.next() } else { Some(now) }
    }

    pub(super) fn save(&self, now: Time, state: &mut PolicyState) {
        for (host, reason) in self.all() {
            if reason == BlacklistReason::Excluded {
                push_host(state, "excluded", &host, []);
            }
        }
        let mut stays: Vec<_> = self.stays.iter().filter(|(_, stay)| stay.until > now).collect();
        stays.sort_unstable_by_key(|(_, stay)| stay.serial);
        for (host, stay) in stays {
            push_host(state, "stay", host, [left(now, stay.until)]);
        }
    }
}
