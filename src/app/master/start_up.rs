//! The waits of a master's early life: for its driver process, and for enough workers.

use std::collections::BTreeMap;

use super::MasterConfig;
use crate::allocator::Counts;
use crate::model::{ProfileId, Time, earliest};

#[derive(Debug, Default)]
pub(super) struct StartUp {
    begun: bool,
    /// The targets that wait for the driver, for as long as asks do.
    pub(super) held_targets: Option<BTreeMap<ProfileId, u32>>,
    /// The limits on commands that wait with them.
    pub(super) held_limits: BTreeMap<ProfileId, u32>,
    ask_at: Time,
    driver_lost_at: Option<Time>,
    ready_at: Option<Time>,
    pub(super) ready: bool,
}

impl StartUp {
    pub(super) fn new(config: &MasterConfig) -> Self {
        Self {
            held_targets: (!config.driver_wait.is_zero()).then(BTreeMap::new),
            ..Self::default()
        }
    }

    /// Starts the clocks, the first time that the master is told the time.
    pub(super) fn begin(&mut self, now: Time, config: &MasterConfig) {
        if !std::mem::replace(&mut self.begun, true) {
            self.ask_at = now + config.driver_wait;
            self.driver_lost_at = config.driver_timeout.map(|timeout| now + timeout);
        }
    }

    pub(super) fn on_driver_alive(&mut self, now: Time, config: &MasterConfig) {
        self.ask_at = now;
        self.driver_lost_at = config.driver_timeout.map(|timeout| now + timeout);
    }

    pub(super) fn is_driver_lost(&self, now: Time) -> bool {
        self.driver_lost_at.is_some_and(|at| now >= at)
    }

    /// The targets that were held, once the wait is over.
    pub(super) fn take_targets(&mut self, now: Time) -> Option<BTreeMap<ProfileId, u32>> {
        self.held_targets.take_if(|_| now >= self.ask_at)
    }

    pub(super) fn check_ready(&mut self, now: Time, config: &MasterConfig, counts: Counts) {
        self.ready_at.get_or_insert(now + config.ready_timeout);
        self.check_ready_deadline(now);
        let needed = counts.target().saturating_mul(config.ready_percent.into()).div_ceil(100);
        self.ready |= counts.target() > 0 && counts.running() >= needed;
    }

    /// Ends the wait for workers at its deadline, whatever the master is doing by then.
    pub(super) fn check_ready_deadline(&mut self, now: Time) {
        self.ready |= self.ready_at.is_some_and(|at| now >= at);
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        earliest([
            self.held_targets.as_ref().map(|_| self.ask_at),
            self.driver_lost_at,
            self.ready_at.filter(|_| !self.ready),
        ])
    }
}
