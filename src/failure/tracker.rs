//! The [`FailureTracker`] trait, and the values that pass through it.

use std::fmt;
use std::time::Duration;

use crate::model::{Error, Exit, HostName, PolicyState, ProfileId, Time};

/// Judges exits, and keeps the failure budget, the back-off and the blacklist.
///
/// Only the first three methods are required: a tracker without the rest never backs off and never
/// blacklists. To change some verdicts and keep the rest of the default behaviour, use
/// [`DefaultFailureTracker::with_verdict`](super::DefaultFailureTracker::with_verdict) instead.
///
/// ```
/// use wharfinger::allocator::{AllocatorConfig, DefaultAllocator, Policies};
/// use wharfinger::failure::{ExitContext, FailureTracker, Verdict};
/// use wharfinger::{Exit, ExitCause, Time};
///
/// /// Gives up at the first worker that crashes or passes its memory limit.
/// #[derive(Debug, Default)]
/// struct Strict {
///     failures: u32,
/// }
///
/// impl FailureTracker for Strict {
///     fn record_exit(&mut self, _now: Time, context: &ExitContext<'_>) -> Verdict {
///         match context.exit().cause() {
///             ExitCause::Failed | ExitCause::LimitExceeded if !context.is_task_to_blame() => {
///                 self.failures += 1;
///                 Verdict::APPLICATION
///             }
///             _ => Verdict::BLAMELESS,
///         }
///     }
///
///     fn is_budget_spent(&self) -> bool {
///         self.failures > 0
///     }
///
///     fn failures(&self, _now: Time) -> u32 {
///         self.failures
///     }
/// }
///
/// // Test it alone.
/// let mut tracker = Strict::default();
/// tracker.record_exit(Time::ZERO, &ExitContext::new(&Exit::new(ExitCause::Preempted)));
/// assert!(!tracker.is_budget_spent());
/// tracker.record_exit(Time::ZERO, &ExitContext::new(&Exit::from_code(1)));
/// assert!(tracker.is_budget_spent());
///
/// // Give it to an allocator.
/// let policies = Policies::new().with_failure_tracker(Strict::default());
/// let allocator = DefaultAllocator::with_policies(AllocatorConfig::default(), policies)?;
/// # Ok::<(), wharfinger::Error>(())
/// ```
pub trait FailureTracker: fmt::Debug {
    /// Judges and records one container's end. It is called once for each container.
    fn record_exit(&mut self, now: Time, exit: &ExitContext<'_>) -> Verdict;

    /// Whether so many containers failed that the application should give up. Once true, it must
    /// stay true.
    fn is_budget_spent(&self) -> bool;

    /// How many failures count against the budget at `now`.
    fn failures(&self, now: Time) -> u32;

    /// Records that a worker of `profile` proved itself: it became ready or stayed up.
    /// A mere acknowledgement of its launch is not enough.
    fn record_start(&mut self, _now: Time, _profile: ProfileId) {}

    /// Records one task attempt's success or failure. It never costs budget.
    fn record_task(&mut self, _now: Time, _task: &TaskContext<'_>) {}

    /// Records that the manager lost `host`, whether or not containers ran there.
    fn record_host_lost(&mut self, _now: Time, _host: &HostName) {}

    /// Records that a lost `host` is back.
    fn record_host_back(&mut self, _now: Time, _host: &HostName) {}

    /// Takes note of the application's and the cluster's size.
    fn set_scale(&mut self, _now: Time, _scale: &Scale) {}

    /// Replaces the hosts that the caller excludes, which are part of the blacklist.
    ///
    /// # Errors
    /// A name is malformed, or the tracker keeps no blacklist.
    fn set_excluded(&mut self, _now: Time, _hosts: &[HostName]) -> Result<(), Error> {
        Err(Error::new(crate::ErrorKind::Unsupported, "this failure tracker keeps no blacklist"))
    }

    /// Until when no new container of `profile` should be asked for. It may be in the past.
    fn backoff_until(&self, _profile: ProfileId) -> Option<Time> {
        None
    }

    /// Why `host` is blacklisted, if it is.
    fn blacklisted(&self, _host: &HostName) -> Option<BlacklistReason> {
        None
    }

    /// The whole blacklist, in name order. [`blacklisted`](Self::blacklisted) gives each reason.
    fn blacklist(&self) -> Vec<HostName> {
        Vec::new()
    }

    /// Lets entries expire, and returns the next change to the blacklist. Applying every change
    /// to an empty set gives the whole list, also after a [`restore`](Self::restore).
    fn poll_change(&mut self, _now: Time) -> Option<BlacklistChange> {
        None
    }

    /// When [`poll_change`](Self::poll_change) will next have something to do.
    fn poll_timeout(&self) -> Option<Time> {
        None
    }

    /// The state to keep across a restart. By default there is none.
    fn save(&self, _now: Time) -> PolicyState {
        PolicyState::default()
    }

    /// Restores what [`save`](Self::save) returned.
    ///
    /// # Errors
    /// The state is damaged, or is another policy's.
    fn restore(&mut self, _now: Time, state: &PolicyState) -> Result<(), Error> {
        state.check("", 0)
    }
}

/// The two independent judgements of an exit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Verdict {
    #[cfg_attr(feature = "serde", serde(rename = "against_application"))]
    application: bool,
    #[cfg_attr(feature = "serde", serde(rename = "against_node"))]
    node: bool,
}

impl Verdict {
    /// Nobody's fault.
    pub const BLAMELESS: Self = Self { application: false, node: false };
    /// The application's fault alone.
    pub const APPLICATION: Self = Self { application: true, node: false };
    /// The node's fault alone.
    pub const NODE: Self = Self { application: false, node: true };
    /// It could be either's fault, so it counts against both.
    pub const BOTH: Self = Self { application: true, node: true };

    /// Whether the exit counts against the application.
    pub fn against_application(self) -> bool {
        self.application
    }

    /// Whether the exit counts against the node.
    pub fn against_node(self) -> bool {
        self.node
    }
}

/// The facts of one container's end.
#[derive(Clone, Debug)]
pub struct ExitContext<'a> {
    exit: &'a Exit,
    host: Option<&'a HostName>,
    profile: ProfileId,
    ran_for: Option<Duration>,
    task_to_blame: bool,
}

impl<'a> ExitContext<'a> {
    /// The end of a container of the default profile that never started, on an unknown host.
    /// A container that the application gave up has the cause [`Released`](crate::ExitCause::Released),
    /// whatever code it then ended with.
    pub fn new(exit: &'a Exit) -> Self {
        Self { exit, host: None, profile: ProfileId::DEFAULT, ran_for: None, task_to_blame: false }
    }

    /// Says where the container was.
    #[must_use]
    pub fn with_host(self, host: &'a HostName) -> Self {
        Self { host: Some(host), ..self }
    }

    /// Says which profile it had.
    #[must_use]
    pub fn with_profile(self, profile: ProfileId) -> Self {
        Self { profile, ..self }
    }

    /// Says that it started, and how long it ran.
    #[must_use]
    pub fn with_ran_for(self, ran_for: Duration) -> Self {
        Self { ran_for: Some(ran_for), ..self }
    }

    /// Says that one task caused the exit, and pays for it with an attempt. That is so if the
    /// container ran a command, or a task that was on an earlier worker when that crashed too.
    #[must_use]
    pub fn with_task_to_blame(self, task_to_blame: bool) -> Self {
        Self { task_to_blame, ..self }
    }

    /// Whether the exit is the doing of one task, and says nothing of the application's health.
    pub fn is_task_to_blame(&self) -> bool {
        self.task_to_blame
    }

    /// How it ended.
    pub fn exit(&self) -> &'a Exit {
        self.exit
    }

    /// Where it was, if that is known.
    pub fn host(&self) -> Option<&'a HostName> {
        self.host
    }

    /// Its profile.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// How long it ran, or `None` if it never started.
    pub fn ran_for(&self) -> Option<Duration> {
        self.ran_for
    }

    /// Whether it ended before it had run for ten seconds. Such a failure is a failed start.
    pub fn ended_early(&self) -> bool {
        self.ran_for.is_none_or(|ran_for| ran_for < Self::PROVING_TIME)
    }

    /// How long a worker must stay up for its start to count as a success.
    pub(crate) const PROVING_TIME: Duration = Duration::from_secs(10);
}

/// The facts of one task attempt's end.
#[derive(Clone, Debug)]
pub struct TaskContext<'a> {
    host: &'a HostName,
    succeeded: bool,
}

impl<'a> TaskContext<'a> {
    /// An attempt that succeeded on `host`.
    pub fn success(host: &'a HostName) -> Self {
        Self { host, succeeded: true }
    }

    /// An attempt that failed on `host`.
    pub fn failure(host: &'a HostName) -> Self {
        Self { host, succeeded: false }
    }

    /// Where it ran.
    pub fn host(&self) -> &'a HostName {
        self.host
    }

    /// Whether it succeeded.
    pub fn succeeded(&self) -> bool {
        self.succeeded
    }
}

/// The sizes that the budget and the blacklist's cap follow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scale {
    target: u64,
    hosts: Option<u32>,
    strangers: u32,
}

impl Scale {
    /// No target, on a cluster of unknown size.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of containers that the application wants, over all profiles.
    #[must_use]
    pub fn with_target(self, target: u64) -> Self {
        Self { target, ..self }
    }

    /// Sets the number of hosts in the cluster. Zero means that it is not known.
    #[must_use]
    pub fn with_hosts(self, hosts: u32) -> Self {
        Self { hosts: (hosts > 0).then_some(hosts), ..self }
    }

    /// Says how many blacklisted names are known not to be among those hosts.
    #[must_use]
    pub fn with_strangers(self, strangers: u32) -> Self {
        Self { strangers, ..self }
    }

    /// The number of containers that the application wants.
    pub fn target(&self) -> u64 {
        self.target
    }

    /// The number of hosts in the cluster, if it is known.
    pub fn hosts(&self) -> Option<u32> {
        self.hosts
    }

    /// How many blacklisted names are known not to be in the cluster.
    pub fn strangers(&self) -> u32 {
        self.strangers
    }
}

/// Why a host is blacklisted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BlacklistReason {
    /// It failed too often, and stays on the list until the given time.
    Failures(Time),
    /// The caller excluded it.
    Excluded,
    /// It is on the configured list.
    Static,
}

/// One change to the blacklist.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BlacklistChange {
    /// A host joined the list.
    Added(HostName),
    /// A host left the list.
    Removed(HostName),
}

impl fmt::Display for BlacklistChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Added(host) => write!(f, "{host} is blacklisted"),
            Self::Removed(host) => write!(f, "{host} is no longer blacklisted"),
        }
    }
}
