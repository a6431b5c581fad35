//! The timing of calls to the manager: heartbeats, retries and the limit on an outage.

use std::time::Duration;

use super::MasterConfig;
use crate::model::message::{Batch, BatchId, Session};
use crate::model::{Time, clip, doubled, earliest};

/// The longest wait between two tries of a register or finish call.
const MAX_RETRY_WAIT: Duration = Duration::from_secs(10);
/// Keeps a manager that reports a tiny expiry from making the caller spin.
const MIN_HEARTBEAT: Duration = Duration::from_millis(1);
const MAX_ERROR_LEN: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Link {
    /// The last session, which may have been lost since.
    pub(super) session: Option<Session>,
    pub(super) registered: bool,
    pub(super) batch_out: Option<BatchId>,
    /// When the next register or finish call may go.
    call_at: Time,
    heartbeat_at: Time,
    /// Batches since the last one that changed anything.
    quiet_batches: u32,
    /// Failures since the manager last applied a batch.
    failures: u32,
    give_up_at: Option<Time>,
    last_error: Option<String>,
}

impl Link {
    pub(super) fn on_registered(&mut self, now: Time, session: Session) {
        self.session = Some(session);
        self.registered = true;
        self.call_at = now;
        self.heartbeat_at = now;
    }

    pub(super) fn on_registration_lost(&mut self, now: Time, config: &MasterConfig) {
        if std::mem::take(&mut self.registered) {
            self.batch_out = None;
            let first = self.failures == 0;
            self.on_call_failed(now, config, "the manager has forgotten the application");
            if first {
                self.call_at = now;
            }
        }
    }

    pub(super) fn on_call_failed(&mut self, now: Time, config: &MasterConfig, why: &str) {
        let longest = MAX_RETRY_WAIT.min(self.half_expiry());
        self.call_at = now + doubled(config.quick_heartbeat, self.failures, longest);
        self.failures = self.failures.saturating_add(1);
        self.note_error(why);
    }

    pub(super) fn note_error(&mut self, why: &str) {
        self.last_error = Some(clip(why, MAX_ERROR_LEN).to_owned());
    }

    /// Only an answered batch ends an outage: a manager that registers the application and
    /// forgets it again is of no use.
    pub(super) fn on_batch_answered(&mut self) {
        self.batch_out = None;
        self.failures = 0;
        self.give_up_at = None;
        self.last_error = None;
    }

    pub(super) fn on_batch_sent(
        &mut self,
        now: Time,
        config: &MasterConfig,
        batch: &Batch,
        awaiting: bool,
    ) {
        let quiet = batch.asks().is_empty() && batch.releases().is_empty();
        self.quiet_batches = if quiet { self.quiet_batches.saturating_add(1) } else { 0 };
        let slow = self.slow_heartbeat(config);
        let quick = doubled(config.quick_heartbeat, self.quiet_batches, slow);
        self.heartbeat_at = now + if awaiting { quick } else { slow };
        self.batch_out = Some(batch.id());
        self.expect_answer(now, config);
    }

    /// Whether a heartbeat is due. Saying yes sets the time of the next.
    pub(super) fn take_heartbeat(&mut self, now: Time, config: &MasterConfig) -> bool {
        let due = now >= self.heartbeat_at;
        if due {
            self.heartbeat_at = now + self.slow_heartbeat(config);
        }
        due
    }

    /// Whether a register or finish call is due. Saying yes sets the time at which it is repeated
    /// if nothing answers it.
    pub(super) fn take_call(&mut self, now: Time, config: &MasterConfig) -> bool {
        let due = now >= self.call_at;
        if due {
            self.call_at = now + MAX_RETRY_WAIT;
            self.expect_answer(now, config);
        }
        due
    }

    /// Allows one more call, and waits for it until `deadline`.
    pub(super) fn last_chance(&mut self, now: Time, deadline: Time) {
        self.call_at = now;
        self.give_up_at = Some(deadline);
    }

    /// Why the manager is given up, once it is.
    pub(super) fn outage(&self, now: Time, config: &MasterConfig) -> Option<String> {
        self.give_up_at.filter(|&at| now >= at)?;
        let why = self.last_error.as_deref().unwrap_or("it does not answer");
        Some(format!("the manager was out of reach for {:?}: {why}", config.manager_timeout))
    }

    pub(super) fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// `calling` says that a register or finish call is wanted, in place of heartbeats.
    pub(super) fn poll_timeout(&self, calling: bool) -> Option<Time> {
        earliest([Some(if calling { self.call_at } else { self.heartbeat_at }), self.give_up_at])
    }

    fn expect_answer(&mut self, now: Time, config: &MasterConfig) {
        self.give_up_at.get_or_insert(now + config.manager_timeout);
    }

    fn slow_heartbeat(&self, config: &MasterConfig) -> Duration {
        config.heartbeat.min(self.half_expiry())
    }

    fn half_expiry(&self) -> Duration {
        let expiry = self.session.as_ref().and_then(Session::expiry);
        expiry.map_or(Duration::MAX, |expiry| (expiry / 2).max(MIN_HEARTBEAT))
    }
}
