//! The groups, and how they share slots.
//!
//! Invariant: each group is a leaf of the queue tree, in which a core stands for a slot. The tasks
//! of no group are one more leaf, whose count is brought up to date only when slots are shared out.

use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;

use super::keys::{GroupKey, TaskKey};
use super::{Group, GroupId, Outcome, Progress};
use crate::model::{Error, Map, Resources, Set, Time, Timers, WorkerId};
use crate::share::{Amounts, Ledger, Limit, QueueKey, QueueSpec, QueueTree, Ranking, Turns};
use crate::support::Slab;

/// A group, to read. Only [`Groups`] changes it.
#[derive(Debug)]
pub(super) struct GroupEntry {
    pub(super) spec: Group,
    /// Its tasks that have not ended.
    pub(super) live: Set<TaskKey>,
    /// Only its counts of ended tasks are used.
    pub(super) ended: Progress,
    pub(super) is_closed: bool,
    /// The failure or the cancellation that it will end with.
    pub(super) fate: Option<Outcome>,
    pub(super) outcome: Option<Outcome>,
    pub(super) attempts: u32,
    /// The keys that its tasks have held, and the workers that have had any of its data.
    pub(super) keys: BTreeSet<Arc<str>>,
    pub(super) workers: BTreeSet<WorkerId>,
    pub(super) arrival: u64,
    slots: u64,
    leaf: QueueKey,
}

/// Whose slots are meant: a group's, or those of the tasks that have none.
pub(super) type Sharer = Option<GroupKey>;

#[derive(Debug)]
pub(super) struct Groups {
    entries: Slab<GroupKey, GroupEntry>,
    by_id: Map<GroupId, GroupKey>,
    is_fair: bool,
    queues: Vec<QueueSpec>,
    tree: QueueTree,
    loose_leaf: QueueKey,
    loose_slots: u64,
    opened: u64,
    /// Groups that may have ended.
    to_conclude: Vec<GroupKey>,
    releases: Timers<GroupKey>,
}

fn slots(count: u64) -> Amounts {
    Amounts::of_millicores(count.saturating_mul(1000))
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
        for (key, leaf) in leaves.collect::<Result<Vec<_>, Error>>()? {
            self.entries[key].leaf = leaf;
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
            slots: 0,
            leaf: leaf?,
        });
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
        self.entries[key].live.insert(task);
    }

    pub(super) fn end_task(&mut self, key: GroupKey, task: TaskKey, outcome: &Outcome) {
        let group = &mut self.entries[key];
        group.live.remove(&task);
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
        match is_in {
            true => self.tree.add(group.leaf, &slots(count.into()), Ledger::Both),
            false => self.tree.subtract(group.leaf, &slots(count.into()), Ledger::Both),
        }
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

    /// How many slots the limits would allow if nothing ran.
    pub(super) fn limit(&self, sharer: Sharer) -> u64 {
        self.tree.headroom(self.leaf(sharer), &slots(1), None).times.into()
    }

    /// Shares `free` slots out among those who want so many each. They are in the order of their first slots.
    pub(super) fn share_out(&mut self, wanted: &[(Sharer, u64)], free: u64) -> Vec<(Sharer, u64)> {
        if let [(sharer, wanted)] = *wanted {
            return Vec::from_iter(
                Some((sharer, wanted.min(free).min(self.headroom(sharer)))).filter(|it| it.1 > 0),
            );
        }
        let by_leaf = Map::<_, _>::from_iter(
            wanted.iter().map(|&(sharer, wanted)| (self.leaf(sharer), (sharer, wanted))),
        );
        let (mut turns, one) = (Turns::new(Ranking::GuaranteesFirst), slots(1));
        wanted.iter().for_each(|&(sharer, _)| turns.refresh(&self.tree, self.leaf(sharer)));
        let (mut shares, mut left) = (crate::model::OrderedMap::<QueueKey, u64>::default(), free);
        while let Some(leaf) = turns.first().filter(|_| left > 0) {
            let (sharer, wanted) = by_leaf[&leaf];
            if shares.get(&leaf).is_some_and(|&share| share >= wanted) || self.headroom(sharer) == 0
            {
                turns.remove(&self.tree, leaf);
                continue;
            }
            *shares.entry(leaf).or_default() += 1;
            left -= 1;
            self.tree.add(leaf, &one, Ledger::Settled);
            turns.refresh(&self.tree, leaf);
        }
        shares
            .iter()
            .for_each(|(&leaf, &share)| self.tree.subtract(leaf, &slots(share), Ledger::Settled));
        shares.into_iter().map(|(leaf, share)| (by_leaf[&leaf].0, share)).collect()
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
