//! What the ledger holds of one container.

use std::sync::Arc;

use super::list::Links;
use crate::model::message::{Details, StopReason};
use crate::model::{ContainerId, HostId, Locality, NodeId, Resources, Time, WorkerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// Created, and without a host.
    Pending,
    /// Granted, and not yet matched.
    Granted,
    Starting,
    Running,
    /// Given up, and its exit has not been reported.
    Releasing,
    /// Kept only so that late reports are recognised.
    Ended,
}

impl State {
    pub(crate) const ALL: [Self; 6] =
        [Self::Pending, Self::Granted, Self::Starting, Self::Running, Self::Releasing, Self::Ended];
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) container: ContainerId,
    pub(super) state: State,
    /// When the state times out.
    pub(super) deadline: Time,
    /// Meaningful while the entry is pending, starting or running.
    pub(super) worker: WorkerId,
    /// The index of its class. An id that was never granted has none.
    pub(crate) class: Option<u16>,
    pub(super) host: Option<HostId>,
    pub(crate) locality: Locality,
    /// When it began to run, in wrapping nanoseconds, since that may be before the clock's origin.
    pub(crate) started: u64,
    /// How many lists had been requested when it was entered.
    pub(crate) lists_before: u32,
    pub(crate) flags: Flags,
    pub(crate) reason: StopReason,
    pub(crate) releases_sent: u8,
    /// Its size if that is not its profile's, and what else the manager said of it.
    pub(crate) extra: Option<Box<Extra>>,
    pub(super) by_state: Links,
    pub(super) by_host: Links,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags {
    /// Whether the order to start it has gone out.
    pub(crate) launched: bool,
    /// Whether the manager has shown that it knows the container, or once left it off a list.
    pub(crate) accounted_for: bool,
    pub(crate) draining: bool,
    /// Whether its release is waiting to reach the manager.
    pub(crate) release_queued: bool,
    pub(crate) exit_reported: bool,
    /// Whether its exit is that of its one task, and not the container's own.
    pub(crate) task_to_blame: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Extra {
    pub(crate) resources: Option<Resources>,
    pub(crate) details: Option<Arc<Details>>,
}

impl Entry {
    #[inline]
    pub(crate) fn state(&self) -> State {
        self.state
    }

    /// A value that depends on all of the entry's cache lines.
    #[inline]
    pub(crate) fn sample(&self) -> u64 {
        self.container.as_number().unwrap_or(0)
            ^ self.state as u64
            ^ u64::from(self.by_state.next)
            ^ self.started
    }

    pub(crate) fn deadline(&self) -> Time {
        self.deadline
    }

    #[inline]
    pub(crate) fn worker(&self) -> Option<WorkerId> {
        matches!(self.state, State::Pending | State::Starting | State::Running)
            .then_some(self.worker)
    }

    #[inline]
    pub(crate) fn host(&self) -> Option<HostId> {
        self.host
    }

    #[inline]
    pub(crate) fn resources(&self) -> Option<&Resources> {
        self.extra.as_ref()?.resources.as_ref()
    }

    #[inline]
    pub(crate) fn details(&self) -> Option<&Arc<Details>> {
        self.extra.as_ref()?.details.as_ref()
    }

    pub(crate) fn node(&self) -> Option<&NodeId> {
        self.details()?.node.as_ref()
    }

    #[inline]
    pub(crate) fn describe(&mut self, resources: Option<Resources>, details: Option<Arc<Details>>) {
        self.extra = (resources.is_some() || details.is_some())
            .then(|| Box::new(Extra { resources, details }));
    }
}
