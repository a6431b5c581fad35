//! Settings of the bundled allocator.

use std::time::Duration;

use crate::model::Error;
use crate::model::message::View;

/// Settings of a [`DefaultAllocator`](super::DefaultAllocator).
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct AllocatorConfig {
    view: View,
    incarnation: u32,
    await_ready: bool,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::optional_duration"))]
    heartbeat_timeout: Option<Duration>,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    launch_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    create_timeout: Duration,
    max_pending_creates: u32,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    release_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    reply_timeout: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    reconcile_interval: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    remember_ended: Duration,
    max_per_host: Option<u32>,
    max_millicores: Option<u64>,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    offer_locality_wait: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    short_decline: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    long_decline: Duration,
}

impl Default for AllocatorConfig {
    fn default() -> Self {
        Self {
            view: View::Ask,
            incarnation: 1,
            await_ready: false,
            heartbeat_timeout: None,
            launch_timeout: Duration::from_secs(300),
            create_timeout: Duration::MAX,
            max_pending_creates: 1000,
            release_timeout: Duration::from_secs(300),
            reply_timeout: Duration::from_secs(120),
            reconcile_interval: Duration::from_secs(300),
            remember_ended: Duration::from_secs(600),
            max_per_host: None,
            max_millicores: None,
            offer_locality_wait: Duration::from_secs(3),
            short_decline: Duration::from_secs(5),
            long_decline: Duration::from_secs(120),
        }
    }
}

impl AllocatorConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the view to use until a session names one. Default: ask.
    #[must_use]
    pub fn with_view(self, view: View) -> Self {
        Self { view, ..self }
    }

    /// Sets the incarnation, which numbers the runs of the caller's process. Give each restart a
    /// higher number, so that no worker id is used twice. A session with a higher attempt number
    /// raises it. Default: 1.
    #[must_use]
    pub fn with_incarnation(self, incarnation: u32) -> Self {
        Self { incarnation, ..self }
    }

    /// Makes a worker count as starting until the caller reports it alive, and not only until its
    /// launch is accepted. Commands are exempt. Default: off.
    #[must_use]
    pub fn with_await_ready(self, await_ready: bool) -> Self {
        Self { await_ready, ..self }
    }

    /// Gives a running worker up when the caller has not reported it alive for this long. Leave
    /// room for pauses, since a worker that is given up is stopped. A command is exempt until it is
    /// first reported. Default: never.
    #[must_use]
    pub fn with_heartbeat_timeout(self, heartbeat_timeout: Duration) -> Self {
        Self { heartbeat_timeout: Some(heartbeat_timeout), ..self }
    }

    /// Sets how long a worker may be starting before it counts as failed. It must cover downloads
    /// and image pulls, and should end before the manager lets a grant lapse. Default: 5 min.
    #[must_use]
    pub fn with_launch_timeout(self, launch_timeout: Duration) -> Self {
        Self { launch_timeout, ..self }
    }

    /// Create view: sets how long a worker may be pending before it is replaced, which is nobody's
    /// fault. The new one joins the back of the manager's queue. Default: never.
    #[must_use]
    pub fn with_create_timeout(self, create_timeout: Duration) -> Self {
        Self { create_timeout, ..self }
    }

    /// Create view: caps the pending workers of one profile, since each is an object at the
    /// manager. Default: 1,000.
    #[must_use]
    pub fn with_max_pending_creates(self, max_pending_creates: u32) -> Self {
        Self { max_pending_creates, ..self }
    }

    /// Sets how long to wait for the exit of a container that was given up. The release is sent ten
    /// times within it. Time during which the manager cannot be reached does not count. Default: 5
    /// min.
    #[must_use]
    pub fn with_release_timeout(self, release_timeout: Duration) -> Self {
        Self { release_timeout, ..self }
    }

    /// Sets how long a batch may go unanswered before it is sent again. Keep it above the
    /// transport's own timeouts. Default: 2 min.
    #[must_use]
    pub fn with_reply_timeout(self, reply_timeout: Duration) -> Self {
        Self { reply_timeout, ..self }
    }

    /// Sets how often to ask the manager for its list of containers. That bounds how long a lost
    /// exit report goes unnoticed, and costs a pass over all containers. Default: 5 min.
    #[must_use]
    pub fn with_reconcile_interval(self, reconcile_interval: Duration) -> Self {
        Self { reconcile_interval, ..self }
    }

    /// Sets how long an ended container is remembered, so that a late report is not mistaken for a
    /// new container. The limit is 8,192 containers, or the most that were ever live at once if
    /// that is more. Default: 10 min.
    #[must_use]
    pub fn with_remember_ended(self, remember_ended: Duration) -> Self {
        Self { remember_ended, ..self }
    }

    /// Caps the containers on one host, over all profiles. The manager is told to avoid a host that
    /// is at the cap. Default: no cap.
    #[must_use]
    pub fn with_max_per_host(self, max_per_host: u32) -> Self {
        Self { max_per_host: Some(max_per_host), ..self }
    }

    /// Offer view: caps the cores of all workers together, in thousandths. Default: no cap.
    #[must_use]
    pub fn with_max_millicores(self, max_millicores: u64) -> Self {
        Self { max_millicores: Some(max_millicores), ..self }
    }

    /// Offer view: sets how long to decline offers from hosts that are not preferred. Default: 3 s.
    #[must_use]
    pub fn with_offer_locality_wait(self, offer_locality_wait: Duration) -> Self {
        Self { offer_locality_wait, ..self }
    }

    /// Offer view: sets for how long to decline an offer that may soon be of use. Default: 5 s.
    #[must_use]
    pub fn with_short_decline(self, short_decline: Duration) -> Self {
        Self { short_decline, ..self }
    }

    /// Offer view: sets for how long to decline an offer when nothing is wanted from its host. A
    /// revive ends it early. Default: 2 min.
    #[must_use]
    pub fn with_long_decline(self, long_decline: Duration) -> Self {
        Self { long_decline, ..self }
    }

    /// The view to use until a session names one.
    pub(crate) fn view(&self) -> View {
        self.view
    }

    /// The incarnation: which run of the caller's process this is.
    pub(crate) fn incarnation(&self) -> u32 {
        self.incarnation
    }

    /// Whether a worker is starting until the caller reports it alive.
    pub(crate) fn await_ready(&self) -> bool {
        self.await_ready
    }

    /// After how much silence a worker is given up.
    pub(crate) fn heartbeat_timeout(&self) -> Option<Duration> {
        self.heartbeat_timeout
    }

    /// How long a worker may be starting.
    pub(crate) fn launch_timeout(&self) -> Duration {
        self.launch_timeout
    }

    /// How long a created worker may be pending.
    pub(crate) fn create_timeout(&self) -> Duration {
        self.create_timeout
    }

    /// The cap on pending workers of one profile, in the create view.
    pub(crate) fn max_pending_creates(&self) -> u32 {
        self.max_pending_creates
    }

    /// How long to wait for the exit of a container that was given up.
    pub(crate) fn release_timeout(&self) -> Duration {
        self.release_timeout
    }

    /// How long a batch may go unanswered.
    pub(crate) fn reply_timeout(&self) -> Duration {
        self.reply_timeout
    }

    /// How often the manager is asked for its list of containers.
    pub(crate) fn reconcile_interval(&self) -> Duration {
        self.reconcile_interval
    }

    /// How long an ended container is remembered.
    pub(crate) fn remember_ended(&self) -> Duration {
        self.remember_ended
    }

    /// The cap on containers on one host.
    pub(crate) fn max_per_host(&self) -> Option<u32> {
        self.max_per_host
    }

    /// The cap on all cores, in thousandths, in the offer view.
    pub(crate) fn max_millicores(&self) -> Option<u64> {
        self.max_millicores
    }

    /// How long offers from hosts that are not preferred are declined.
    pub(crate) fn offer_locality_wait(&self) -> Duration {
        self.offer_locality_wait
    }

    /// For how long an offer that may soon be of use is declined.
    pub(crate) fn short_decline(&self) -> Duration {
        self.short_decline
    }

    /// For how long an offer is declined when nothing is wanted from its host.
    pub(crate) fn long_decline(&self) -> Duration {
        self.long_decline
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let zeros = [
            ("heartbeat_timeout", self.heartbeat_timeout == Some(Duration::ZERO)),
            ("launch_timeout", self.launch_timeout.is_zero()),
            ("create_timeout", self.create_timeout.is_zero()),
            ("max_pending_creates", self.max_pending_creates == 0),
            ("release_timeout", self.release_timeout.is_zero()),
            ("reply_timeout", self.reply_timeout.is_zero()),
            ("reconcile_interval", self.reconcile_interval.is_zero()),
            ("remember_ended", self.remember_ended.is_zero()),
            ("max_per_host", self.max_per_host == Some(0)),
            ("short_decline", self.short_decline.is_zero()),
            ("long_decline", self.long_decline.is_zero()),
        ];
        match zeros.into_iter().find(|(_, is_zero)| *is_zero) {
            Some((name, _)) => Err(Error::invalid("setting", name, "must be above zero")),
            None => Ok(()),
        }
    }
}
