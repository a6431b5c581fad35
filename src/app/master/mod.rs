//! An application's life with its manager.

mod config;
mod life_cycle;
mod link;
mod snapshot;
mod start_up;

use std::fmt;

pub use config::MasterConfig;
use link::Link;
pub use snapshot::MasterSnapshot;
use start_up::StartUp;

use crate::allocator::{
    Allocator, AllocatorSnapshot, Explanation, Input, Metrics, Notice, Wait, Worker,
};
use crate::model::message::{Action, FinalReport, FinalStatus, Session};
use crate::model::{Error, ProfileId, Time, earliest};
use crate::support::Notices;

/// Registers with a manager, keeps the session alive, and finishes it once.
///
/// It wraps an [`Allocator`] and is one, so profiles, targets and notices go through that trait.
/// It knows nothing of tasks: an [`Application`](super::Application) adds those.
///
/// ```
/// use wharfinger::allocator::{Allocator, DefaultAllocator};
/// use wharfinger::app::{ApplicationMaster, MasterConfig};
/// use wharfinger::message::{Action, Event, FinalStatus, Request, Session, View};
/// use wharfinger::Time;
///
/// let now = Time::ZERO;
/// let mut master = ApplicationMaster::new(MasterConfig::new(), DefaultAllocator::default())?;
/// assert!(matches!(master.poll_action(now), Some(Action::Request(Request::Register(_)))));
/// master.handle_event(now, Event::Registered(Session::new(View::Ask)))?;
///
/// master.finish(now, FinalStatus::Succeeded, "nothing to do");
/// while let Some(Action::Request(request)) = master.poll_action(now) {
///     let answer = match request {
///         Request::Update(batch) => Event::Answered(batch.id(), wharfinger::message::BatchOutcome::Applied),
///         Request::Finish(_) => Event::Finished,
///         _ => continue,
///     };
///     master.handle_event(now, answer)?;
/// }
/// assert_eq!(master.final_report().unwrap().to_string(), "succeeded: nothing to do");
/// assert!(master.should_clean_staging());
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Debug)]
pub struct ApplicationMaster {
    config: MasterConfig,
    allocator: Box<dyn Allocator + Send + Sync>,
    link: Link,
    /// The id that the manager last gave the application.
    application_id: Option<String>,
    start_up: StartUp,
    ending: Option<Ending>,
    progress: f32,
    notices: Notices<Notice>,
    now: Time,
    /// An input has come since the last poll that found nothing to do.
    undecided: bool,
}

/// The first reason to finish, which is the one that stands.
#[derive(Debug)]
struct Ending {
    report: FinalReport,
    stage: Stage,
    /// The manager has been given up, so the next setback is the last.
    last_chance: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Releasing { until: Time },
    Reporting,
    Over { confirmed: bool },
}

/// Where a master is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Phase {
    /// It has no session yet, or has lost it.
    Registering,
    /// It is registered, and its asks wait for the application's driver process.
    WaitingForDriver,
    /// It is registered and asks for what is wanted.
    Running,
    /// It is giving its containers back and reporting its end.
    Finishing,
    /// The manager confirmed the finish.
    Finished,
    /// This attempt is over with no confirmed finish: the manager ended it or was lost.
    /// A snapshot taken now has that end in it, so give the next attempt an earlier one.
    Disconnected,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Registering => "registering",
            Self::WaitingForDriver => "waiting for the driver",
            Self::Running => "running",
            Self::Finishing => "finishing",
            Self::Finished => "finished",
            Self::Disconnected => "disconnected",
        })
    }
}

impl ApplicationMaster {
    /// A master that registers when it is first polled.
    ///
    /// # Errors
    /// A setting is out of range.
    pub fn new(
        config: MasterConfig,
        mut allocator: impl Allocator + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        config.check()?;
        allocator.handle(Time::ZERO, Input::Pause)?;
        let mut master = Self {
            start_up: StartUp::new(&config),
            config,
            allocator: Box::new(allocator),
            link: Link::default(),
            application_id: None,
            ending: None,
            progress: 0.0,
            notices: Notices::default(),
            now: Time::ZERO,
            undecided: true,
        };
        master.collect_notices();
        Ok(master)
    }

    /// Says that the application's driver process, which directs its work, is there and has given
    /// its preferences. It ends the [wait](MasterConfig::with_driver_wait) and renews the
    /// [timeout](MasterConfig::with_driver_timeout).
    pub fn driver_alive(&mut self, now: Time) {
        let now = self.advance(now);
        self.start_up.on_driver_alive(now, &self.config);
    }

    /// Says that the driver process went away without a result, which fails the application.
    pub fn driver_lost(&mut self, now: Time, why: &str) {
        self.finish(now, FinalStatus::Failed, format!("the driver was lost: {why}"));
    }

    /// Sets the progress that heartbeats carry, as `done` of `total`. An empty job is complete.
    pub fn set_progress(&mut self, done: u64, total: u64) {
        self.progress = if done >= total { 1.0 } else { (done as f64 / total as f64) as f32 };
    }

    /// Cancels every ask, releases every container, and reports `status` until the manager
    /// confirms it. Only the first finish counts, be it this one or the master's own.
    pub fn finish(&mut self, now: Time, status: FinalStatus, diagnostics: impl Into<String>) {
        self.advance(now);
        self.begin_ending(FinalReport::new(status, diagnostics));
    }

    /// Where the master is in its life.
    pub fn phase(&self) -> Phase {
        match self.stage() {
            Some(Stage::Over { confirmed: true }) => Phase::Finished,
            Some(Stage::Over { confirmed: false }) => Phase::Disconnected,
            Some(_) => Phase::Finishing,
            None if !self.link.registered => Phase::Registering,
            None if self.start_up.held_targets.is_some() => Phase::WaitingForDriver,
            None => Phase::Running,
        }
    }

    /// Whether enough of the target has run, or the wait for that is over, or nothing is wanted.
    pub fn is_ready(&self) -> bool {
        self.start_up.ready
            || (self.phase() == Phase::Running && self.metrics().counts().target() == 0)
    }

    /// The progress, from 0 to 1.
    pub fn progress(&self) -> f32 {
        self.progress
    }

    /// The terms of the latest session.
    pub fn session(&self) -> Option<&Session> {
        self.link.session.as_ref()
    }

    /// How the attempt ended, once there is nothing left to do.
    pub fn final_report(&self) -> Option<&FinalReport> {
        self.ending.as_ref().filter(|_| self.is_over()).map(|ending| &ending.report)
    }

    /// Whether it is known that no attempt will follow this one. It never is under a manager that
    /// does not [count every attempt](Session::with_counts_every_attempt).
    pub fn is_last_attempt(&self) -> bool {
        self.attempts_left() == Some(0) && self.session().is_none_or(Session::counts_every_attempt)
    }

    /// Whether the caller should now delete the staging area: the attempt is over, no later one can
    /// need the files, and the settings do not keep them.
    pub fn should_clean_staging(&self) -> bool {
        let Some(Stage::Over { confirmed }) = self.stage() else { return false };
        (confirmed || self.is_last_attempt()) && !self.config.keep_staging
    }

    /// The report that the master is finishing with, or has finished with.
    pub(super) fn verdict(&self) -> Option<&FinalReport> {
        self.ending.as_ref().map(|ending| &ending.report)
    }

    #[inline]
    pub(super) fn has_notices(&self) -> bool {
        !self.notices.is_empty()
    }

    /// Makes the waits for the driver begin at the next call that takes the time.
    pub(super) fn restart_waits(&mut self) {
        self.start_up = StartUp::new(&self.config);
    }

    /// The most attempts that can follow if this one fails by its own fault.
    fn attempts_left(&self) -> Option<u32> {
        let session = self.session();
        let limits = [self.config.max_attempts, session.and_then(Session::max_attempts)];
        let most = limits.into_iter().flatten().min()?;
        let counted = session.filter(|session| session.counts_every_attempt());
        Some(most.saturating_sub(counted.map_or(1, Session::attempt)))
    }

    fn stage(&self) -> Option<Stage> {
        self.ending.as_ref().map(|ending| ending.stage)
    }

    fn is_over(&self) -> bool {
        matches!(self.stage(), Some(Stage::Over { .. }))
    }

    /// Begins each call that takes the time.
    fn advance(&mut self, now: Time) -> Time {
        let now = self.now.advance(now);
        self.start_up.begin(now, &self.config);
        self.notices.trim(0);
        self.undecided = true;
        now
    }
}

impl Allocator for ApplicationMaster {
    /// As for any allocator, except that [`Input::ShutDown`] finishes the application as killed,
    /// and [`Input::Pause`] makes the master register again.
    fn handle(&mut self, now: Time, input: Input) -> Result<(), Error> {
        self.advance(now);
        self.take_input(input)
    }

    fn poll_action(&mut self, now: Time) -> Option<Action> {
        self.advance(now);
        let action = self.decide();
        self.undecided = action.is_some();
        action
    }

    fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_or(Notice::Missed)
    }

    fn poll_timeout(&self) -> Option<Time> {
        let link = self.link.poll_timeout(!self.link.registered);
        match self.stage() {
            Some(Stage::Over { .. }) => None,
            _ if self.undecided => Some(self.now),
            Some(Stage::Reporting) => earliest([self.link.poll_timeout(true)]),
            Some(Stage::Releasing { until }) => {
                earliest([link, self.allocator.poll_timeout(), Some(until)])
            }
            None => earliest([link, self.allocator.poll_timeout(), self.start_up.poll_timeout()]),
        }
    }

    fn explain(&self, profile: ProfileId) -> Explanation {
        let explanation = self.allocator.explain(profile);
        let held = self.start_up.held_targets.as_ref().and_then(|held| held.get(&profile));
        let held = held.max(self.start_up.held_limits.get(&profile));
        match self.link.last_error() {
            _ if held.is_some_and(|&target| target > 0) => {
                Explanation::new(profile, explanation.counts(), Wait::Capped)
                    .with_detail("asks wait for the driver")
            }
            Some(error) if explanation.wait() == Wait::Manager => explanation.with_detail(error),
            _ => explanation,
        }
    }

    fn metrics(&self) -> Metrics {
        self.allocator.metrics()
    }

    fn workers(&self) -> Vec<Worker> {
        self.allocator.workers()
    }

    fn save(&self, now: Time) -> Result<AllocatorSnapshot, Error> {
        let mut snapshot = self.allocator.save(now)?;
        snapshot.add_unread(self.notices.iter());
        Ok(snapshot)
    }

    fn save_recent(&self, now: Time, since: Time) -> Result<AllocatorSnapshot, Error> {
        let mut snapshot = self.allocator.save_recent(now, since)?;
        snapshot.add_unread(self.notices.iter());
        Ok(snapshot)
    }
}
