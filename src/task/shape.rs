//! What decides whether a task fits a worker.

use std::sync::Arc;

use crate::device::{DeviceClaim, DevicePool, DeviceRequest};
use crate::model::{HostId, WorkerId};

/// Tasks of one shape fit the same workers, so they share a queue and a verdict.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub(super) slots: u32,
    pub(super) devices: Option<Arc<DeviceRequest>>,
    /// Where it failed, oldest first. Never empty.
    shunned: Option<Arc<[Place]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub(super) worker: WorkerId,
    pub(super) host: Option<HostId>,
}

/// How far a retry keeps from the places where it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Avoid {
    Hosts,
    Workers,
    Nothing,
}

impl Shape {
    const MAX_SHUNNED: usize = 8;

    pub(super) fn new(slots: u32, devices: Option<Arc<DeviceRequest>>) -> Self {
        Self { slots, devices, shunned: None }
    }

    /// The same needs, with no history.
    pub(super) fn bare(&self) -> Self {
        Self::new(self.slots, self.devices.clone())
    }

    /// Whether smaller tasks could take its room piece by piece.
    pub(super) fn is_large(&self) -> bool {
        self.slots > 1 || self.devices.is_some()
    }

    pub(super) fn shunned(&self) -> &[Place] {
        self.shunned.as_deref().unwrap_or_default()
    }

    pub(super) fn shun(&mut self, place: Place) {
        let forgotten = (self.shunned().len() + 1).saturating_sub(Self::MAX_SHUNNED);
        self.shunned = Some(self.shunned()[forgotten..].iter().copied().chain([place]).collect());
    }

    pub(super) fn shuns_host(&self, host: HostId) -> bool {
        self.shunned().iter().any(|place| place.host == Some(host))
    }

    pub(super) fn shuns(&self, place: Place, avoid: Avoid) -> bool {
        let worker = || self.shunned().iter().any(|failed| failed.worker == place.worker);
        match avoid {
            Avoid::Hosts => worker() || place.host.is_some_and(|host| self.shuns_host(host)),
            Avoid::Workers => worker(),
            Avoid::Nothing => false,
        }
    }
}

/// What is free on one worker.
#[derive(Clone, Debug)]
pub(super) struct Room {
    pub(super) slots: u32,
    pub(super) devices: DevicePool,
}

impl Room {
    /// How many tasks of `shape` fit, if `kept` slots stay free.
    pub(super) fn times(&self, shape: &Shape, kept: u32) -> u32 {
        let by_slots = self.slots.saturating_sub(kept) / shape.slots;
        u64::from(by_slots).min(self.device_times(shape)) as u32
    }

    pub(super) fn device_times(&self, shape: &Shape) -> u64 {
        shape.devices.as_ref().map_or(u64::MAX, |request| self.devices.room_for(request))
    }

    pub(super) fn claim_devices(&mut self, shape: &Shape) -> Option<DeviceClaim> {
        self.devices.claim(shape.devices.as_ref()?)
    }
}
