//! Hosts that come, drain, fail and are blacklisted, and warnings of preemption.

use std::time::Duration;

use super::DefaultAllocator;
use super::ledger::Slot;
use crate::allocator::Notice;
use crate::failure::BlacklistChange;
use crate::model::message::{NodeState, NodeUpdate, Preemption, StopReason};
use crate::model::{Error, Exit, ExitCause, HostId, HostName, NodeId, Time};

/// How long a drain of unknown length lasts, in case the news of its end is lost.
const LONGEST_DRAIN: Duration = Duration::from_secs(3600);

impl DefaultAllocator {
    /// The id of a host on which the manager has placed or offered something, which shows that it is up.
    #[inline]
    pub(super) fn meet_host(&mut self, name: &HostName) -> Result<HostId, Error> {
        let host = self.demand.add_host(name)?;
        let state = self.hosts.get(host);
        if !state.named_by_manager {
            self.learn_spelling(host, name);
        }
        if state.lost {
            self.set_lost(host, false);
        }
        Ok(host)
    }

    fn learn_spelling(&mut self, host: HostId, name: &HostName) {
        self.hosts.get_mut(host).named_by_manager = true;
        self.hosts.present += 1;
        self.scale_changed |= !self.hosts.blacklisted.is_empty();
        if !self.demand.topology().name(host).is_spelt_like(name) {
            let old = self.demand.topology().name(host).clone();
            self.demand.topology.respell(host, name);
            self.table.respell(host, &old);
            if self.hosts.avoided.contains(&host) {
                self.hosts.avoided_names = None;
                self.batches.blacklist_changed(host);
            }
        }
    }

    pub(super) fn update_node(&mut self, update: &NodeUpdate) -> Result<(), Error> {
        update.rack().iter().try_for_each(|rack| rack.check())?;
        update.node().iter().try_for_each(|node| node.check())?;
        let host = self.demand.add_host(update.host())?;
        if update.rack().is_some() {
            self.demand.set_rack(host, update.rack())?;
        }
        if !self.hosts.get(host).named_by_manager {
            self.learn_spelling(host, update.host());
        }
        let node = update.node();
        let on_node = |this: &Self| -> Vec<Slot> {
            let here = |slot: &Slot| {
                node.is_none() || this.ledger[*slot].node().is_none_or(|own| Some(own) == node)
            };
            this.ledger.on_host(host).filter(here).collect()
        };
        match update.state() {
            NodeState::Usable => {
                self.end_drain(host, node);
                self.set_lost(host, false);
            }
            NodeState::Draining => {
                self.begin_drain(
                    host,
                    node.cloned(),
                    self.now + update.grace().unwrap_or(LONGEST_DRAIN),
                );
                for slot in on_node(self) {
                    self.warn(slot, update.grace());
                }
            }
            NodeState::Lost => {
                self.end_drain(host, node);
                self.set_lost(host, true);
                for slot in on_node(self) {
                    self.give_up(slot, Exit::new(ExitCause::NodeLost), StopReason::Failed);
                }
            }
        }
        Ok(())
    }

    fn set_lost(&mut self, host: HostId, lost: bool) {
        if std::mem::replace(&mut self.hosts.get_mut(host).lost, lost) == lost {
            return;
        }
        self.hosts.present = self.hosts.present + 1 - 2 * u32::from(lost);
        self.scale_changed = true;
        self.update_scale();
        let (tracker, name) = (&mut self.policies.tracker, self.demand.topology().name(host));
        match lost {
            true => tracker.record_host_lost(self.now, name),
            false => tracker.record_host_back(self.now, name),
        }
        self.update_avoidance(host);
    }

    pub(super) fn begin_drain(&mut self, host: HostId, node: Option<NodeId>, until: Time) {
        // Other nodes of the host may be fine, so the manager is not told to avoid all of it.
        self.hosts.get_mut(host).shut_out |= node.is_none();
        if self.hosts.drains.insert((host, node), until).is_none() {
            self.hosts.get_mut(host).drains += 1;
        }
        self.update_avoidance(host);
    }

    fn end_drain(&mut self, host: HostId, node: Option<&NodeId>) {
        if self.hosts.get(host).drains == 0 {
            return;
        }
        let before = self.hosts.drains.len();
        let ended = |own: &Option<NodeId>| node.is_none() || own.is_none() || own.as_ref() == node;
        self.hosts.drains.retain(|(on, own), _| *on != host || !ended(own));
        let removed = (before - self.hosts.drains.len()) as u32;
        let state = self.hosts.get_mut(host);
        state.drains -= removed;
        state.shut_out &= state.drains > 0;
        self.update_avoidance(host);
    }

    pub(super) fn expire_drains(&mut self) {
        while let Some((key, _)) = self.hosts.drains.iter().find(|(_, until)| **until <= self.now) {
            let (host, node) = key.clone();
            self.end_drain(host, node.as_ref());
        }
    }

    /// The manager has placed something on a host that is refused, and would do so again.
    pub(super) fn steer_away_from(&mut self, host: HostId) {
        let state = self.hosts.get_mut(host);
        state.shut_out = state.drains > 0;
        self.update_avoidance(host);
    }

    pub(super) fn warn_of_preemption(&mut self, warning: Preemption) {
        for container in warning.containers() {
            if let Some(slot) = self.ledger.find(container) {
                self.warn(slot, warning.grace());
            }
        }
        self.notices.push_back(Notice::Preemption(warning));
    }

    fn warn(&mut self, slot: Slot, grace: Option<Duration>) {
        let entry = &mut self.ledger[slot];
        if let Some(worker) = entry.worker()
            && !std::mem::replace(&mut entry.flags.draining, true)
        {
            self.notices.push_back(Notice::Draining(worker, grace.map(|grace| self.now + grace)));
        }
    }

    pub(super) fn follow_blacklist(&mut self) {
        while let Some(change) = self.policies.tracker.poll_change(self.now) {
            let (name, listed) = match change {
                BlacklistChange::Added(name) => (name, true),
                BlacklistChange::Removed(name) => (name, false),
            };
            let host = match self.demand.add_host(&name) {
                Ok(host) => host,
                Err(error) => {
                    self.notices
                        .push_back(Notice::PolicyFault(format!("the failure tracker's {error}")));
                    continue;
                }
            };
            if std::mem::replace(&mut self.hosts.get_mut(host).blacklisted, listed) == listed {
                continue;
            }
            let name = self.demand.topology().name(host).clone();
            if listed {
                self.hosts.blacklisted.insert(host);
                self.notices.push_back(Notice::Blacklisted(name));
            } else {
                self.hosts.blacklisted.swap_remove(&host);
                self.notices.push_back(Notice::Unblacklisted(name));
            }
            self.scale_changed = true;
            self.update_avoidance(host);
        }
    }

    #[inline]
    pub(super) fn change_held(&mut self, host: HostId, by: i32) {
        let state = self.hosts.get_mut(host);
        state.held = state.held.wrapping_add_signed(by);
        if self.config.max_per_host().is_some() {
            self.update_avoidance(host);
        }
    }

    #[inline]
    pub(super) fn is_at_cap(&self, host: HostId) -> bool {
        self.config.max_per_host().is_some_and(|cap| self.hosts.held_on(host) >= cap)
    }

    /// Brings what the builder and the manager avoid into line with the host's state.
    pub(super) fn update_avoidance(&mut self, host: HostId) {
        let state = self.hosts.get(host);
        self.demand.set_avoided(host, state.blacklisted || state.lost || state.drains > 0);
        let avoid = state.blacklisted || state.shut_out || self.is_at_cap(host);
        let changed = if avoid {
            self.hosts.avoided.insert(host)
        } else {
            self.hosts.avoided.swap_remove(&host)
        };
        if changed {
            self.hosts.avoided_names = None;
            self.batches.blacklist_changed(host);
            self.offers.revive_wanted |= !avoid;
            self.recheck_creates();
        }
    }
}
