//! The groups, and how they share slots.
//!
//! Invariant: each group is a leaf of the queue tree, in which a core stands for a slot. The tasks
//! of no group are one more leaf, whose count is brought up to date only when slots are shared out.

use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;

use super::keys::{GroupKey, TaskKey};
use super::rota::{Rota, slots};
use super::{Group, GroupId, Outcome, Progress};
use crate::model::{Error, Map, Resources, Time, Timers, WorkerId, grown};
use crate::share::{Ledger, Limit, QueueKey, QueueSpec, QueueTree};
use crate::support::{Key, Slab};

/// A group, to read. Only [`Groups`] changes it.
#[derive(Debug)]
pub(super) struct GroupEntry {
    pub(super) spec: Group,
    /// Its tasks that have not ended, in no order.
    pub(super) live: Vec<TaskKey>,
    /// Only its counts of ended tasks are used.
    pub(super) ended: Progress,
    pub(super) is_closed: bool,
    /// The failure or the cancellation that it will end with.
    pub(super) fate: Option<Outcome>,
    pub(super) outcome: Option<Outcome>,
    pub(super) attempts: u32,
    /// How many of its tasks and gangs are in line.
    pub(super) waiting: u64,
    /// The keys that its tasks have held, and the workers that have had any of its data.
    pub(super) keys: BTreeSet<Arc<str>>,
    pub(super) workers: BTreeSet<WorkerId>,
    pub(super) arrival: u64,
    slots: u64,
    leaf: QueueKey,
}

/// Whose slots are meant: a group's, or those of the tasks that have none.
pub(super) type Sharer = Option<GroupKey>;

/// The maximum of a group or of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SlotLimit {
    queue: QueueKey,
    /// Whether it is a queue's, so that other groups count against it too.
    pub(super) is_shared: bool,
}

#[derive(Debug)]
pub(super) struct Groups {
    entries: Slab<GroupKey, GroupEntry>,
    by_id: Map<GroupId, GroupKey>,
    is_fair: bool,
    queues: Vec<QueueSpec>,
    tree: QueueTree,
    loose_leaf: QueueKey,
    loose_slots: u64,
    loose_waiting: u64,
    by_leaf: Map<QueueKey, GroupKey>,
    /// By task: where it is in its group's live ones.
    positions: Vec<u32>,
    rota: Rota,
    opened: u64,
    /// Groups that may have ended.
    to_conclude: Vec<GroupKey>,
    releases: Timers<GroupKey>,
}

impl Groups {
    pub(super) fn new(is_fair: bool) -> Self {
        let (tree, loose_leaf) = Self::plant(&[], is_fair).expect("no queues are sound");
        let (entries, by_id, queues, to_conclude, releases) = Default::default();
        Self {
            entries,
            by_id,
            is_fair,
            queues,
            tree,
            loose_leaf,
            loose_slots: 0,
            loose_waiting: 0,
            by_leaf: Map::default(),
            positions: Vec::new(),
            rota: Rota::default(),
            opened: 0,
            to_conclude,
            releases,
        }
    }

    /// A tree with no groups, and its leaf for the tasks that have none. Those count as having come first.
    fn plant(queues: &[QueueSpec], is_fair: bool) -> Result<(QueueTree, QueueKey), Error> {
        let mut tree = QueueTree::default().configured(queues)?;
        let leaf =
            tree.add_member(QueueSpec::DEFAULT, QueueSpec::new(""), (!is_fair).then_some(0))?;
        Ok((tree, leaf))
    }

    fn graft(&self, tree: &mut QueueTree, spec: &Group, arrival: u64) -> Result<QueueKey, Error> {
        let limit = spec.max_slots.into_iter().fold(Limit::new(), Limit::with_cores);
        let member = QueueSpec::new("")
            .with_weight(spec.weight)
            .with_limit(limit)
            .with_guarantee(Resources::new().with_cores(spec.min_slots));
        tree.add_member(
            spec.queue.as_deref().unwrap_or(QueueSpec::DEFAULT),
            member,
            (!self.is_fair).then_some(arrival),
        )
    }

    pub(super) fn set_queues(&mut self, queues: Vec<QueueSpec>) -> Result<(), Error> {
        for queue in &queues {
            let (guarantee, limit) = (queue.guarantee(), queue.limit());
            let is_of_cores =
                *guarantee == Resources::new().with_millicores(guarantee.millicores());
            if !is_of_cores || limit.memory().is_some() || limit.all_named().next().is_some() {
                return Err(Error::invalid(
                    "queue",
                    queue.name(),
                    "may count only cores, which stand for slots",
                ));
            }
        }
        let (mut tree, loose_leaf) = Self::plant(&queues, self.is_fair)?;
        let leaves = self.entries.iter().map(|(key, group)| {
            let leaf = self.graft(&mut tree, &group.spec, group.arrival)?;
            tree.add(leaf, &slots(group.slots), Ledger::Both);
            Ok((key, leaf))
        });
        let leaves = leaves.collect::<Result<Vec<_>, Error>>()?;
        (self.by_leaf, self.rota) = Default::default();
        for (key, leaf) in leaves {
            self.entries[key].leaf = leaf;
            self.by_leaf.insert(leaf, key);
            self.rota.note_change(leaf);
        }
        (self.queues, self.tree, self.loose_leaf) = (queues, tree, loose_leaf);
        Ok(())
    }

    pub(super) fn queues(&self) -> &[QueueSpec] {
        &self.queues
    }

    /// Whether slots must be shared out at all.
    #[inline]
    pub(super) fn are_in_use(&self) -> bool {
        !self.by_id.is_empty() || !self.queues.is_empty()
    }

    pub(super) fn open(&mut self, spec: Group) -> Result<GroupKey, Error> {
        spec.check()?;
        if self.by_id.contains_key(&spec.id) {
            return Err(Error::conflict("group", spec.id, "has been opened, and not released"));
        }
        let (mut tree, arrival) = (std::mem::take(&mut self.tree), self.opened + 1);
        let leaf = self.graft(&mut tree, &spec, arrival);
        self.tree = tree;
        let (id, (live, ended, is_closed, fate, outcome, attempts, keys, workers)) =
            (spec.id, Default::default());
        let key = self.entries.insert(GroupEntry {
            spec,
            live,
            ended,
            is_closed,
            fate,
            outcome,
            attempts,
            keys,
            workers,
            arrival,
            waiting: 0,
            slots: 0,
            leaf: leaf?,
        });
        self.by_leaf.insert(self.entries[key].leaf, key);
        self.by_id.insert(id, key);
        self.opened = arrival;
        Ok(key)
    }

    pub(super) fn find(&self, id: GroupId) -> Option<GroupKey> {
        self.by_id.get(&id).copied()
    }

    /// The group with this id, if it takes more tasks.
    pub(super) fn find_open(&self, id: GroupId) -> Result<GroupKey, Error> {
        match self.find(id).ok_or_else(|| Error::unknown("group", id))? {
            key if self[key].is_closed => {
                Err(Error::conflict("group", id, "is closed, cancelled or failed"))
            }
            key => Ok(key),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (GroupKey, &GroupEntry)> {
        self.entries.iter()
    }

    pub(super) fn close(&mut self, key: GroupKey) {
        self.entries[key].is_closed = true;
        self.to_conclude.push(key);
    }

    /// The first failure counts, and a cancellation only if there is none.
    pub(super) fn set_fate(&mut self, key: GroupKey, fate: Outcome) {
        let known = &mut self.entries[key].fate;
        if !matches!(known, Some(Outcome::Failed(_))) {
            *known = Some(fate);
        }
    }

    pub(super) fn add_task(&mut self, key: GroupKey, task: TaskKey) {
        let live = &mut self.entries[key].live;
        *grown(&mut self.positions, task.index()) = live.len() as u32;
        live.push(task);
    }

    pub(super) fn end_task(&mut self, key: GroupKey, task: TaskKey, outcome: &Outcome) {
        let group = &mut self.entries[key];
        let position = self.positions[task.index()];
        group.live.swap_remove(position as usize);
        if let Some(moved) = group.live.get(position as usize) {
            self.positions[moved.index()] = position;
        }
        group.ended.count(outcome);
        self.to_conclude.extend(group.live.is_empty().then_some(key));
    }

    /// A task that had succeeded must run again.
    pub(super) fn revive_task(&mut self, key: GroupKey, task: TaskKey) {
        self.entries[key].ended.succeeded = self[key].ended.succeeded.saturating_sub(1);
        self.add_task(key, task);
    }

    /// Takes up the counts of a snapshot, and the end of a group that had ended.
    pub(super) fn resume(
        &mut self,
        key: GroupKey,
        ended: Progress,
        outcome: Option<(Outcome, Time)>,
    ) {
        self.entries[key].ended = ended;
        if let Some((outcome, release_at)) = outcome {
            (self.entries[key].outcome, self.entries[key].is_closed) = (Some(outcome), true);
            self.releases.set(key, Some(release_at));
        }
    }

    pub(super) fn note_data(&mut self, key: GroupKey, worker: WorkerId, hold: Option<&str>) {
        let group = &mut self.entries[key];
        group.workers.insert(worker);
        group.keys.extend(hold.filter(|hold| !group.keys.contains(*hold)).map(Arc::from));
    }

    /// A group that has just ended, and how.
    pub(super) fn pop_ended(&mut self, now: Time) -> Option<(GroupKey, Outcome)> {
        let is_over = |it: &GroupEntry| it.is_closed && it.live.is_empty() && it.outcome.is_none();
        let key = std::iter::from_fn(|| self.to_conclude.pop())
            .find(|&key| self.entries.get(key).is_some_and(is_over))?;
        let group = &mut self.entries[key];
        let outcome = group.outcome.insert(group.fate.clone().unwrap_or(Outcome::Succeeded));
        self.releases.set(key, Some(now + group.spec.linger));
        Some((key, outcome.clone()))
    }

    pub(super) fn release_at(&self, key: GroupKey) -> Option<Time> {
        self.releases.get(&key)
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<GroupKey> {
        self.releases.pop_due(now)
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.releases.next()
    }

    /// Forgets a group that has ended. Its attempts that are still stopping must be
    /// [counted anew](Self::count_slots) as those of no group.
    pub(super) fn remove(&mut self, key: GroupKey) -> GroupEntry {
        let group = self.entries.remove(key);
        self.by_id.remove(&group.spec.id);
        self.releases.set(key, None);
        self.by_leaf.remove(&group.leaf);
        self.tree.subtract(group.leaf, &slots(group.slots), Ledger::Both);
        self.rota.forget(&self.tree, group.leaf);
        self.tree.remove_member(group.leaf);
        group
    }

    /// Counts an attempt of so many slots in or out.
    #[inline]
    pub(super) fn count_slots(&mut self, sharer: Sharer, count: u32, is_in: bool) {
        let change = if is_in { i64::from(count) } else { -i64::from(count) };
        let Some(group) = sharer.map(|key| &mut self.entries[key]) else {
            return self.loose_slots = self.loose_slots.wrapping_add_signed(change);
        };
        group.slots = group.slots.wrapping_add_signed(change);
        group.attempts = group.attempts.wrapping_add_signed(change.signum() as i32);
        self.rota.note_change(group.leaf);
        match is_in {
            true => self.tree.add(group.leaf, &slots(count.into()), Ledger::Both),
            false => self.tree.subtract(group.leaf, &slots(count.into()), Ledger::Both),
        }
    }

    /// Counts a task or a gang into the line, or out of it.
    #[inline]
    pub(super) fn count_waiting(&mut self, sharer: Sharer, change: i64) {
        let Some(group) = sharer.map(|key| &mut self.entries[key]) else {
            return self.loose_waiting = self.loose_waiting.wrapping_add_signed(change);
        };
        group.waiting = group.waiting.wrapping_add_signed(change);
        if group.waiting <= 1 {
            self.rota.note_change(group.leaf);
        }
    }

    pub(super) fn have_limits(&self) -> bool {
        self.tree.has_limits()
    }

    /// Brings the count of the tasks of no group up to date. Call it before the queries below.
    #[inline]
    pub(super) fn count_loose(&mut self) {
        if !self.are_in_use() {
            return;
        }
        let (counted, held) =
            (self.tree.held(self.loose_leaf, Ledger::Used).clone(), slots(self.loose_slots));
        if counted != held {
            self.tree.subtract(self.loose_leaf, &counted, Ledger::Both);
            self.tree.add(self.loose_leaf, &held, Ledger::Both);
        }
    }

    /// How many more slots the limits allow.
    pub(super) fn headroom(&self, sharer: Sharer) -> u64 {
        self.tree.headroom(self.leaf(sharer), &slots(1), Some(Ledger::Both)).times.into()
    }

    /// The limit that keeps so many more slots from a group now, if any does.
    pub(super) fn limit_in_the_way(&self, sharer: Sharer, count: u64) -> Option<SlotLimit> {
        let headroom = self.tree.headroom(self.leaf(sharer), &slots(count), Some(Ledger::Both));
        let (queue, _) = headroom.bound.filter(|_| headroom.times == 0)?;
        Some(SlotLimit { queue, is_shared: queue != self.leaf(sharer) })
    }

    pub(super) fn counts_against(&self, sharer: Sharer, limit: SlotLimit) -> bool {
        self.tree.is_under(self.leaf(sharer), limit.queue)
    }

    /// How many slots the limits would allow if nothing ran.
    pub(super) fn limit(&self, sharer: Sharer) -> u64 {
        self.tree.headroom(self.leaf(sharer), &slots(1), None).times.into()
    }

    /// Shares `free` slots out among those with work in line, in the order of their first slots.
    /// `wanted` says how many one could use. One that could use none is not asked again before
    /// [`ask_all_again`](Self::ask_all_again).
    pub(super) fn share_out(
        &mut self,
        free: u64,
        mut wanted: impl FnMut(Sharer) -> u64,
    ) -> Vec<(Sharer, u64)> {
        let sharer = |leaf| self.by_leaf.get(&leaf).copied();
        let waiting = |leaf| sharer(leaf).map_or(self.loose_waiting, |it| self.entries[it].waiting);
        self.rota.note_change(self.loose_leaf);
        self.rota.catch_up(&self.tree, |leaf| waiting(leaf) > 0);
        let shares = self.rota.share_out(&mut self.tree, free, |leaf| wanted(sharer(leaf)));
        shares.into_iter().map(|(leaf, share)| (sharer(leaf), share)).collect()
    }

    /// Call it at the end of each binding.
    pub(super) fn ask_all_again(&mut self) {
        self.rota.ask_all_again();
    }

    fn leaf(&self, sharer: Sharer) -> QueueKey {
        sharer.map_or(self.loose_leaf, |key| self[key].leaf)
    }
}

impl Index<GroupKey> for Groups {
    type Output = GroupEntry;

    fn index(&self, key: GroupKey) -> &GroupEntry {
        &self.entries[key]
    }
}
