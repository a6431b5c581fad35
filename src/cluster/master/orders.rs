//! The workers that a driver has ordered for its job.
//!
//! A worker is queued, or has one executor, or has ended. It never starts twice.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ids::Serial;
use super::wire::WorkerOrder;
use crate::cluster::ClaimRequest;
use crate::cluster::scheduler::{Lane, lane_by_priority};
use crate::model::{Exit, Map, WorkerId};

/// How many ended workers are remembered, for a driver that was away or repeats an order.
const MAX_ENDED: usize = 4096;

#[derive(Debug)]
pub(super) struct Ordered {
    pub(super) order: WorkerOrder,
    pub(super) request: Arc<ClaimRequest>,
    pub(super) lane: Lane,
    pub(super) executor: Option<Serial>,
}

#[derive(Debug, Default)]
pub(super) struct Orders {
    live: Map<WorkerId, Ordered>,
    by_lane: BTreeMap<Lane, WorkerId>,
    by_executor: Map<Serial, WorkerId>,
    /// Each with a number that counts up as workers end.
    ended: Map<WorkerId, (Exit, u32)>,
    counted: u32,
    /// The queued workers that the driver has not been told the reason for.
    unexplained: Vec<WorkerId>,
}

impl Orders {
    pub(super) fn get(&self, worker: WorkerId) -> Option<&Ordered> {
        self.live.get(&worker)
    }

    /// The workers that have not ended, in the order in which they are served.
    pub(super) fn all(&self) -> impl Iterator<Item = &Ordered> {
        self.by_lane.values().map(|worker| &self.live[worker])
    }

    pub(super) fn of_executor(&self, serial: Serial) -> Option<&Ordered> {
        self.live.get(self.by_executor.get(&serial)?)
    }

    pub(super) fn exit(&self, worker: WorkerId) -> Option<&Exit> {
        self.ended.get(&worker).map(|(exit, _)| exit)
    }

    /// The ended workers that are remembered, the oldest first.
    pub(super) fn exits(&self) -> Vec<(WorkerId, Exit)> {
        let mut ended = Vec::from_iter(&self.ended);
        ended.sort_unstable_by_key(|(_, (_, at))| *at);
        ended.into_iter().map(|(&worker, (exit, _))| (worker, exit.clone())).collect()
    }

    /// Queues a worker that is new. Its lane follows its priority, and then its arrival.
    pub(super) fn add(&mut self, order: WorkerOrder) -> &Ordered {
        self.counted = self.counted.wrapping_add(1);
        let lane = lane_by_priority(order.priority, self.counted);
        let worker = order.worker;
        self.by_lane.insert(lane, worker);
        self.unexplained.push(worker);
        self.live.entry(worker).or_insert(Ordered {
            request: order.claim_request().into(),
            order,
            lane,
            executor: None,
        })
    }

    pub(super) fn place(&mut self, lane: Lane, serial: Serial) {
        if let Some(ordered) = self.by_lane.get(&lane).and_then(|worker| self.live.get_mut(worker))
        {
            ordered.executor = Some(serial);
            self.by_executor.insert(serial, ordered.order.worker);
        }
    }

    /// Queues a worker again whose executor ended before anyone had heard of it.
    pub(super) fn requeue(&mut self, serial: Serial) -> Option<&Ordered> {
        let ordered = self.live.get_mut(&self.by_executor.remove(&serial)?)?;
        ordered.executor = None;
        self.unexplained.push(ordered.order.worker);
        Some(ordered)
    }

    pub(super) fn end(&mut self, worker: WorkerId, exit: Exit) {
        if let Some(ordered) = self.live.remove(&worker) {
            self.by_lane.remove(&ordered.lane);
            ordered.executor.map(|serial| self.by_executor.remove(&serial));
        }
        self.counted = self.counted.wrapping_add(1);
        self.ended.entry(worker).or_insert((exit, self.counted));
        if self.ended.len() >= 2 * MAX_ENDED {
            let oldest_kept = self.ended[&self.exits()[MAX_ENDED].0].1;
            self.ended.retain(|_, (_, at)| *at >= oldest_kept);
        }
    }

    /// Arranges to tell the driver why a worker is queued, if it still is after the next decisions.
    pub(super) fn explain_later(&mut self, worker: WorkerId) {
        self.unexplained.push(worker);
    }

    pub(super) fn take_unexplained(&mut self) -> Vec<WorkerId> {
        std::mem::take(&mut self.unexplained)
    }
}
