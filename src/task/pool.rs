//! Everything about one profile: its workers, its waiting work and its scaling.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Scaler;
use super::fleet::Fleet;
use super::line::Line;
use super::queue::Queue;
use super::shape::Shape;
use super::table::Key;
use crate::device::Share;
use crate::model::{OrderedMap, ProfileId, Resources, Time, WorkerId};

#[derive(Debug, Default)]
pub(super) struct Pool {
    pub(super) profile: ProfileId,
    pub(super) fleet: Fleet,
    /// One that empties stays until the next review, so that positions hold during a binding.
    pub(super) queues: OrderedMap<Shape, Queue>,
    /// Tasks with preferred hosts whose locality clock has not started.
    pub(super) unclocked: Line<Key>,
    /// The waiting gangs that have members here, and how many members have each bare shape.
    pub(super) gangs: BTreeSet<Key>,
    pub(super) gang_members: OrderedMap<Shape, u64>,
    pub(super) wishes: Wishes,
    pub(super) scaling: Option<Scaling>,
    pub(super) unservable: Option<Arc<str>>,
    /// Whether the next step has to look at it, and when a step will have to anyway.
    pub(super) changed: bool,
    pub(super) wake: Option<Time>,
}

/// How far the preferences that the host last polled are out of date.
#[derive(Debug, Default)]
pub(super) struct Wishes {
    /// The waiting tasks that prefer some host.
    pub(super) tasks: u64,
    /// The tasks that joined or left the line since then.
    pub(super) changes: u64,
    /// How many tasks they were drawn from.
    pub(super) told: u64,
    /// When to tell them again, however little changed.
    pub(super) due: Option<Time>,
}

impl Wishes {
    pub(super) fn joined(&mut self, prefers: bool) {
        self.tasks += u64::from(prefers);
        self.changes += 1;
    }

    pub(super) fn left(&mut self, prefers: bool) {
        self.tasks -= u64::from(prefers);
        self.changes += 1;
    }
}

#[derive(Debug)]
pub(super) struct Scaling {
    pub(super) scaler: Scaler,
    /// The size of a new worker.
    pub(super) slots: u32,
    pub(super) resources: Resources,
    pub(super) told_target: Option<u32>,
    /// When each new worker counts as misplaced if it has run nothing.
    pub(super) newcomers: Line<(Time, WorkerId)>,
}

impl Scaling {
    /// How many tasks of `shape` one new worker would run at a time, going by the profile.
    pub(super) fn tasks_per_worker(&self, shape: &Shape, exclusive: bool) -> u64 {
        let by_devices = shape.devices.as_ref().and_then(|request| {
            let devices = self.resources.named(request.name());
            let shares = devices.saturating_mul(Share::PARTS / request.share().parts());
            (devices > 0).then(|| shares / u64::from(request.count()))
        });
        let most = if exclusive { 1 } else { u64::MAX };
        u64::from(self.slots / shape.slots).min(by_devices.unwrap_or(u64::MAX)).min(most)
    }
}

impl Pool {
    /// How many tasks the workers that are wanted and missing could take, if any task cares where.
    pub(super) fn wish_window(&self) -> u64 {
        let Some(scaling) = self.scaling.as_ref().filter(|_| self.wishes.tasks > 0) else {
            return 0;
        };
        let missing = scaling.scaler.target().saturating_sub(self.fleet.len());
        let each = if self.fleet.exclusive { 1 } else { scaling.slots };
        let queued = self.queues.values().map(|queue| queue.waiting);
        let waiting: u64 = queued.chain(self.gang_members.values().copied()).sum();
        waiting.min(u64::from(missing) * u64::from(each))
    }
}
