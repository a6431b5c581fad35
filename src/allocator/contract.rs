//! The trait.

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
    /// Takes in one wish or report. The named methods below all lead here.
    ///
    /// # Errors
    /// The input is malformed or names a profile that is not defined. Nothing has changed then.
    /// A repeated or late report, or one about an unknown worker, is no error.
    fn handle(&mut self, now: Time, input: Input) -> Result<(), Error>;

    /// The next thing that the host must carry out.
    fn poll_action(&mut self, now: Time) -> Option<Action>;

    /// The next thing that the host may want to know. Unread notices are bounded, but a host that
    /// reads them all after each other call misses none.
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
