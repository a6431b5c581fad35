//! The [`Allocator`] trait.

use std::fmt;

use super::{AllocatorSnapshot, Explanation, Input, Metrics, Notice, Worker};
use crate::model::message::{Action, Event};
use crate::model::{Error, ErrorKind, HostName, Profile, ProfileId, RackName, Time, WorkerId};
use crate::request::Preferences;

/// Keeps the wanted number of workers running, near their data and off bad hosts.
///
/// Report any number of inputs, then poll for actions until there are none. Decisions are made
/// when you poll, so a batch of grants is matched as a whole.
///
/// # Implementing it
///
/// Most implementations wrap a [`DefaultAllocator`](super::DefaultAllocator), and pass on every
/// [`Input`] that they do not change. To change only what is asked for, which grants are used or
/// how exits are judged, replace one of the [`Policies`](super::Policies) instead.
///
/// ```
/// use wharfinger::allocator::{
///     Allocator, AllocatorSnapshot, DefaultAllocator, Explanation, Input, Metrics, Notice, Worker,
/// };
/// use wharfinger::app::{ApplicationMaster, MasterConfig};
/// use wharfinger::message::Action;
/// use wharfinger::{Error, Profile, ProfileId, Time};
///
/// /// Allows no profile more than ten workers.
/// #[derive(Debug, Default)]
/// struct Capped(DefaultAllocator);
///
/// impl Allocator for Capped {
///     fn handle(&mut self, now: Time, input: Input) -> Result<(), Error> {
///         let input = match input {
///             Input::SetTarget(profile, target) => Input::SetTarget(profile, target.min(10)),
///             other => other,
///         };
///         self.0.handle(now, input)
///     }
///     fn poll_action(&mut self, now: Time) -> Option<Action> { self.0.poll_action(now) }
///     fn poll_notice(&mut self) -> Option<Notice> { self.0.poll_notice() }
///     fn poll_timeout(&self) -> Option<Time> { self.0.poll_timeout() }
///     fn explain(&self, profile: ProfileId) -> Explanation { self.0.explain(profile) }
///     fn metrics(&self) -> Metrics { self.0.metrics() }
///
///     // These two have defaults, but an application needs them to survive a restart.
///     fn workers(&self) -> Vec<Worker> { self.0.workers() }
///     fn save(&self, now: Time) -> Result<AllocatorSnapshot, Error> { self.0.save(now) }
/// }
///
/// let mut master = ApplicationMaster::new(MasterConfig::new(), Capped::default())?;
/// master.define(Time::ZERO, Profile::default())?;
/// master.set_target(Time::ZERO, ProfileId::DEFAULT, 500)?;
/// assert_eq!(master.metrics().counts().target(), 10);
/// # Ok::<(), Error>(())
/// ```
///
/// # Using one
///
/// ```
/// use wharfinger::allocator::{Allocator, DefaultAllocator};
/// use wharfinger::message::{Action, Event, Grant, Request};
/// use wharfinger::{Profile, ProfileId, Time};
///
/// let (now, profile) = (Time::ZERO, ProfileId::DEFAULT);
/// let mut allocator = DefaultAllocator::default();
/// allocator.define(now, Profile::default())?;
/// allocator.set_target(now, profile, 1)?;
/// let Some(Action::Request(Request::Update(batch))) = allocator.poll_action(now) else { panic!() };
/// assert_eq!(batch.asks()[0].count(), 1);
///
/// allocator.handle_event(now, Event::Granted(Grant::new("c1", profile, "node7")))?;
/// let Some(Action::Launch(launch)) = allocator.poll_action(now) else { panic!() };
/// assert_eq!(launch.host().as_str(), "node7");
/// # Ok::<(), wharfinger::Error>(())
/// ```
pub trait Allocator: fmt::Debug {
    /// Takes one instruction from the caller, or one report. The named methods below all call it.
    ///
    /// # Errors
    /// The input is malformed or names a profile that is not defined. Nothing has changed then.
    /// A repeated or late report, or one about an unknown worker, is no error.
    fn handle(&mut self, now: Time, input: Input) -> Result<(), Error>;

    /// The next thing that the caller must carry out.
    fn poll_action(&mut self, now: Time) -> Option<Action>;

    /// The next [`Notice`]. The oldest unread ones are dropped when thousands pile up. To miss
    /// none, read them all after every other call that you make.
    fn poll_notice(&mut self) -> Option<Notice>;

    /// When to call [`poll_action`](Self::poll_action) again if nothing else happens.
    fn poll_timeout(&self) -> Option<Time>;

    /// The counts of `profile` and what it waits for, as of the last poll.
    fn explain(&self, profile: ProfileId) -> Explanation;

    /// Counts and counters over all profiles. It is cheap.
    fn metrics(&self) -> Metrics;

    /// Every worker that is pending, starting or running, in the order of their ids.
    ///
    /// An allocator that saves [a state of its own](AllocatorSnapshot::new) must list them, or an
    /// application that has workers refuses to be restored with it.
    fn workers(&self) -> Vec<Worker> {
        Vec::new()
    }

    /// The state to restore after a restart: a wrapped allocator's, or [its own](AllocatorSnapshot::new).
    ///
    /// # Errors
    /// This allocator cannot be saved.
    fn save(&self, _now: Time) -> Result<AllocatorSnapshot, Error> {
        Err(Error::new(ErrorKind::Unsupported, "this allocator cannot be saved"))
    }

    /// As [`save`](Self::save), but it may leave out the commands that have no container, and the
    /// containers that ended before `since`. A wrapper that forwards this makes
    /// `Application::save_changes` faster.
    ///
    /// # Errors
    /// This allocator cannot be saved.
    fn save_recent(&self, now: Time, _since: Time) -> Result<AllocatorSnapshot, Error> {
        self.save(now)
    }

    /// See [`Input::Event`].
    fn handle_event(&mut self, now: Time, event: Event) -> Result<(), Error> {
        self.handle(now, Input::Event(event))
    }

    /// See [`Input::Define`].
    fn define(&mut self, now: Time, profile: Profile) -> Result<(), Error> {
        self.handle(now, Input::Define(Box::new(profile)))
    }

    /// See [`Input::SetTarget`].
    fn set_target(&mut self, now: Time, profile: ProfileId, target: u32) -> Result<(), Error> {
        self.handle(now, Input::SetTarget(profile, target))
    }

    /// See [`Input::SetPreferences`].
    fn set_preferences(
        &mut self,
        now: Time,
        profile: ProfileId,
        preferences: Preferences,
    ) -> Result<(), Error> {
        self.handle(now, Input::SetPreferences(profile, Box::new(preferences)))
    }

    /// See [`Input::SetRack`].
    fn set_rack(&mut self, now: Time, host: HostName, rack: Option<RackName>) -> Result<(), Error> {
        self.handle(now, Input::SetRack(host, rack))
    }

    /// See [`Input::SetExcluded`].
    fn set_excluded(&mut self, now: Time, hosts: Vec<HostName>) -> Result<(), Error> {
        self.handle(now, Input::SetExcluded(hosts))
    }

    /// See [`Input::StopWorker`].
    fn stop_worker(&mut self, now: Time, worker: WorkerId) -> Result<(), Error> {
        self.handle(now, Input::StopWorker(worker))
    }

    /// See [`Input::WorkerAlive`].
    fn worker_alive(&mut self, now: Time, worker: WorkerId) -> Result<(), Error> {
        self.handle(now, Input::WorkerAlive(worker))
    }
}
