//! What is known of each host: whether it is up, draining, blacklisted or full.
//!
//! Invariant: a host is [avoided](Hosts::avoided) exactly when it is blacklisted, at the cap,
//! shunned by a command, or draining in a way that the manager must be told of. Each change of that
//! is recorded.

use std::mem;

use crate::model::{HostId, NodeId, OrderedSet, Time, Timers, grown};

#[derive(Clone, Copy, Debug, Default)]
struct Host {
    /// Starting and running workers.
    held: u32,
    named_by_manager: bool,
    lost: bool,
    blacklisted: bool,
    /// How many of its nodes are draining.
    drains: u32,
    /// Whether the manager must be told to avoid it while it drains.
    shut_out: bool,
    /// Whether the manager has announced its end, and has not called that off.
    forewarned: bool,
    steered_off: bool,
}

/// A node of a host, or with `None` the whole host.
pub(super) type DrainedNode = (HostId, Option<NodeId>);

#[derive(Debug, Default)]
pub(super) struct Hosts {
    /// By host id.
    hosts: Vec<Host>,
    max_per_host: Option<u32>,
    cluster_size: u32,
    /// How many hosts the manager has named and has not lost.
    present: u32,
    blacklisted: OrderedSet<HostId>,
    drains: Timers<DrainedNode>,
    /// The hosts that the manager is steered off, each with the command that avoids it.
    steering: Vec<(HostId, u64)>,
    avoided: OrderedSet<HostId>,
    changes: AvoidanceChanges,
    /// Whether the cluster's size, or the number of blacklisted hosts outside it, may have changed.
    resized: bool,
}

/// How the set of avoided hosts has changed.
#[derive(Debug, Default)]
pub(super) struct AvoidanceChanges {
    pub(super) hosts: OrderedSet<HostId>,
    /// Whether any host left the set.
    pub(super) lifted: bool,
}

impl Hosts {
    pub(super) fn new(max_per_host: Option<u32>) -> Self {
        Self { max_per_host, ..Self::default() }
    }

    #[inline]
    fn get(&self, host: HostId) -> Host {
        self.hosts.get(host.index()).copied().unwrap_or_default()
    }

    #[inline]
    fn get_mut(&mut self, host: HostId) -> &mut Host {
        grown(&mut self.hosts, host.index())
    }

    pub(super) fn set_cluster_size(&mut self, size: u32) {
        self.resized |= mem::replace(&mut self.cluster_size, size) != size;
    }

    /// Notes that the manager has named `host`, and returns whether that is the first time.
    #[inline]
    pub(super) fn meet(&mut self, host: HostId) -> bool {
        let first = !mem::replace(&mut self.get_mut(host).named_by_manager, true);
        if first {
            self.present += 1;
            self.resized |= !self.blacklisted.is_empty();
        }
        first
    }

    /// Says whether a host that the manager has named is lost. Returns whether that is news.
    #[inline]
    pub(super) fn set_lost(&mut self, host: HostId, lost: bool) -> bool {
        let news = mem::replace(&mut self.get_mut(host).lost, lost) != lost;
        if news {
            self.present = if lost { self.present - 1 } else { self.present + 1 };
            self.resized = true;
        }
        news
    }

    /// Returns whether that is news.
    pub(super) fn set_blacklisted(&mut self, host: HostId, listed: bool) -> bool {
        self.get_mut(host).blacklisted = listed;
        let news = match listed {
            true => self.blacklisted.insert(host),
            false => self.blacklisted.swap_remove(&host),
        };
        self.resized |= news;
        self.review(host);
        news
    }

    pub(super) fn begin_drain(&mut self, (host, node): DrainedNode, until: Time) {
        let is_new = self.drains.get(&(host, node.clone())).is_none();
        let state = self.get_mut(host);
        // Other nodes of the host may be fine, so the manager is not told to avoid all of it.
        state.shut_out |= node.is_none();
        state.drains += u32::from(is_new);
        self.drains.set((host, node), Some(until));
        self.review(host);
    }

    /// Ends every drain that covers `node`, or with `None` every drain on the host.
    pub(super) fn end_drain(&mut self, host: HostId, node: Option<&NodeId>) {
        if self.get(host).drains == 0 {
            return;
        }
        let covers = |own: &Option<NodeId>| node.is_none() || own.is_none() || own.as_ref() == node;
        let drains = self.drains.iter().map(|(drained, _)| drained);
        let ended = Vec::from_iter(drains.filter(|(on, own)| *on == host && covers(own)).cloned());
        let state = self.get_mut(host);
        state.drains -= ended.len() as u32;
        state.shut_out &= state.drains > 0;
        ended.into_iter().for_each(|drained| self.drains.set(drained, None));
        self.review(host);
    }

    /// The manager has placed something on a draining host, and would do so again unless told.
    pub(super) fn shut_out(&mut self, host: HostId) {
        let state = self.get_mut(host);
        state.shut_out = state.drains > 0;
        self.review(host);
    }

    pub(super) fn set_forewarned(&mut self, host: HostId, forewarned: bool) {
        self.get_mut(host).forewarned = forewarned;
    }

    pub(super) fn is_forewarned(&self, host: HostId) -> bool {
        self.get(host).forewarned
    }

    /// Tells the manager to avoid `host`, which a command avoids. A host on which work fails fast
    /// always has room, so the manager might otherwise grant nothing else.
    pub(super) fn steer_off(&mut self, host: HostId, command: u64) {
        if !mem::replace(&mut self.get_mut(host).steered_off, true) {
            self.steering.push((host, command));
            self.review(host);
        }
    }

    /// Ends the steering that `is_over` for its host and command, and returns those hosts.
    pub(super) fn end_steering(&mut self, is_over: impl Fn(HostId, u64) -> bool) -> Vec<HostId> {
        let ended = self.steering.extract_if(.., |&mut (host, command)| is_over(host, command));
        let hosts = Vec::from_iter(ended.map(|(host, _)| host));
        for &host in &hosts {
            self.get_mut(host).steered_off = false;
            self.review(host);
        }
        hosts
    }

    pub(super) fn steered_off(&self) -> usize {
        self.steering.len()
    }

    /// Whether the cluster is known to have a host that is neither blacklisted nor among `hosts`.
    pub(super) fn has_others_than(&self, hosts: &[HostId]) -> bool {
        let known = if self.cluster_size > 0 { self.cluster_size } else { self.present };
        let counts = |host: &&HostId| !self.is_blacklisted(**host) && !self.is_lost(**host);
        hosts.is_empty()
            || known as usize
                > hosts.iter().filter(counts).count() + self.blacklisted_inside() as usize
    }

    /// Counts a worker that comes to a host or leaves it.
    #[inline]
    pub(super) fn change_held(&mut self, host: HostId, by: i32) {
        let state = self.get_mut(host);
        state.held = state.held.wrapping_add_signed(by);
        if self.max_per_host.is_some() {
            self.review(host);
        }
    }

    /// Has an avoided host named to the manager again, since its spelling has changed.
    pub(super) fn respell(&mut self, host: HostId) {
        self.changes.hosts.extend(self.avoided.get(&host));
    }

    fn review(&mut self, host: HostId) {
        let avoid = self.is_barred(host) || self.is_at_cap(host);
        let changed =
            if avoid { self.avoided.insert(host) } else { self.avoided.swap_remove(&host) };
        if changed {
            self.changes.hosts.insert(host);
            self.changes.lifted |= !avoid;
        }
    }

    #[inline]
    pub(super) fn take_changes(&mut self) -> Option<AvoidanceChanges> {
        (!self.changes.hosts.is_empty()).then(|| mem::take(&mut self.changes))
    }

    #[inline]
    pub(super) fn take_resized(&mut self) -> bool {
        mem::take(&mut self.resized)
    }

    #[inline]
    pub(super) fn held_on(&self, host: HostId) -> u32 {
        self.get(host).held
    }

    /// Whether `host` is avoided for more than being at the cap.
    pub(super) fn is_barred(&self, host: HostId) -> bool {
        let state = self.get(host);
        state.blacklisted || state.shut_out || state.steered_off
    }

    /// Whether a host has no worker and nothing keeps one off it, so that it would not be missed.
    /// The caller may have described one that `has_rack`, so that must be lost too.
    pub(super) fn is_dispensable(&self, host: HostId, has_rack: bool) -> bool {
        let state = self.get(host);
        state.held == 0 && state.drains == 0 && !self.is_barred(host) && (state.lost || !has_rack)
    }

    /// The hosts that the manager must be told of.
    pub(super) fn in_use(&self) -> impl Iterator<Item = HostId> {
        self.avoided.iter().chain(&self.changes.hosts).copied()
    }

    /// Clears the record of a host that is [dispensable](Self::is_dispensable).
    pub(super) fn forget(&mut self, host: HostId) {
        let state = mem::take(self.get_mut(host));
        self.present -= u32::from(state.named_by_manager && !state.lost);
        self.resized |= !self.blacklisted.is_empty();
    }

    pub(super) fn is_named_by_manager(&self, host: HostId) -> bool {
        self.get(host).named_by_manager
    }

    pub(super) fn is_lost(&self, host: HostId) -> bool {
        self.get(host).lost
    }

    pub(super) fn is_blacklisted(&self, host: HostId) -> bool {
        self.get(host).blacklisted
    }

    /// Whether it is no use to ask for a container on `host`.
    pub(super) fn is_unusable(&self, host: HostId) -> bool {
        let state = self.get(host);
        state.blacklisted || state.steered_off || state.lost || state.drains > 0
    }

    #[inline]
    pub(super) fn is_at_cap(&self, host: HostId) -> bool {
        self.max_per_host.is_some_and(|cap| self.held_on(host) >= cap)
    }

    /// Whether a new container on this node must not be used.
    #[inline]
    pub(super) fn refuses(&self, host: HostId, node: Option<&NodeId>) -> bool {
        let state = self.get(host);
        let drains = |node: Option<&NodeId>| self.drains.get(&(host, node.cloned())).is_some();
        state.blacklisted
            || state.steered_off
            || (state.drains > 0 && (node.is_none() || drains(None) || drains(node)))
    }

    /// The hosts that the manager should place nothing on.
    pub(super) fn avoided(&self) -> &OrderedSet<HostId> {
        &self.avoided
    }

    pub(super) fn drains(&self) -> &Timers<DrainedNode> {
        &self.drains
    }

    pub(super) fn cluster_size(&self) -> u32 {
        self.cluster_size
    }

    pub(super) fn blacklisted(&self) -> u32 {
        self.blacklisted.len() as u32
    }

    /// How many blacklisted names are known not to be among the cluster's usable hosts.
    pub(super) fn blacklisted_outside(&self) -> u32 {
        let all_named = self.cluster_size > 0 && self.present >= self.cluster_size;
        let outside = |host: Host| host.lost || (all_named && !host.named_by_manager);
        self.blacklisted.iter().filter(|host| outside(self.get(**host))).count() as u32
    }

    /// Whether the blacklist covers the cluster. A name that the manager has not used counts only
    /// if it `may_be_inside`, and no host is known to be fine.
    pub(super) fn all_blacklisted(&self, may_be_inside: impl Fn(HostId) -> bool) -> bool {
        let inside = self.blacklisted_inside();
        let unnamed = self
            .blacklisted
            .iter()
            .filter(|&&host| !self.is_named_by_manager(host) && may_be_inside(host));
        self.cluster_size > 0
            && inside == self.present
            && inside + unnamed.count() as u32 >= self.cluster_size
    }

    /// How many blacklisted hosts the manager has named and has not lost.
    fn blacklisted_inside(&self) -> u32 {
        let inside = |host: Host| host.named_by_manager && !host.lost;
        self.blacklisted.iter().filter(|host| inside(self.get(**host))).count() as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: HostId = HostId(0);

    #[test]
    fn a_host_is_avoided_until_its_last_reason_ends() {
        let mut hosts = Hosts::new(Some(1));
        hosts.change_held(HOST, 1);
        hosts.set_blacklisted(HOST, true);
        assert!(hosts.take_changes().is_some_and(|changes| !changes.lifted));
        hosts.change_held(HOST, -1);
        assert!(hosts.take_changes().is_none() && hosts.avoided().contains(&HOST));
        hosts.set_blacklisted(HOST, false);
        assert!(hosts.take_changes().is_some_and(|changes| changes.lifted));
    }

    #[test]
    fn one_draining_node_does_not_close_its_host() {
        let (mut hosts, [old, new]) = (Hosts::default(), ["old", "new"].map(NodeId::from));
        hosts.begin_drain((HOST, Some(old.clone())), Time::MAX);
        assert!(hosts.refuses(HOST, Some(&old)) && !hosts.refuses(HOST, Some(&new)));
        assert!(hosts.avoided().is_empty());
        hosts.shut_out(HOST);
        assert_eq!(hosts.avoided().len(), 1);
        hosts.end_drain(HOST, None);
        assert!(hosts.avoided().is_empty() && !hosts.is_unusable(HOST));
    }
}
