//! Workers for an engine that places its own tasks.

mod roster;

use std::collections::BTreeMap;
use std::time::Duration;

use self::roster::Roster;
use super::{ApplicationConfig, ApplicationMaster, MasterSnapshot};
use crate::allocator::{Allocator, DefaultAllocator, Input, Notice, WorkerState};
use crate::model::message::{Action, Event, FinalReport, FinalStatus};
use crate::model::{Error, Exit, ProfileId, Time, WorkerId, earliest};
use crate::request::Preferences;
use crate::support::Notices;
use crate::task::ScalingConfig;

/// Keeps as many workers as an engine's backlog needs, replaces those that fail, and releases those
/// that run nothing and hold no data. The engine decides which task runs where.
///
/// Report the backlog and each worker's use as often as you like: every report replaces the last,
/// and one about a worker that is not running is ignored. You must [read the
/// notices](Self::poll_notice) after each step, since they say which workers have ended.
///
/// ```
/// # #[cfg(feature = "sim")] {
/// use wharfinger::app::{ApplicationConfig, WorkerPool};
/// use wharfinger::message::View;
/// use wharfinger::sim::SimCluster;
/// use wharfinger::transport::Driver;
/// use wharfinger::{Bytes, ProfileId, Resources, Time};
///
/// let host = Resources::new().with_cores(8).with_memory(Bytes::gib(32));
/// let mut driver = Driver::new(SimCluster::new(View::Create).with_racks(1, 2, host)?.connect());
/// let mut pool = WorkerPool::new(ApplicationConfig::new())?;
///
/// pool.set_backlog(Time::ZERO, ProfileId::DEFAULT, 1)?;
/// driver.step(Time::ZERO, &mut pool);
/// let worker = pool.workers().next().expect("one has started");
///
/// // The engine has put its task there. When that has ended, the worker idles out.
/// pool.set_backlog(Time::ZERO, ProfileId::DEFAULT, 0)?;
/// pool.set_busy(Time::ZERO, worker, 1);
/// pool.set_busy(Time::from_secs(5), worker, 0);
/// driver.step(Time::from_secs(65), &mut pool);
/// assert_eq!(pool.workers().count(), 0);
/// # }
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Debug)]
pub struct WorkerPool {
    master: ApplicationMaster,
    rosters: BTreeMap<ProfileId, Roster>,
    notices: Notices<Notice>,
    now: Time,
    is_undecided: bool,
}

impl WorkerPool {
    /// A pool with the profiles and the scaling of `config`, whose settings for tasks it ignores. A
    /// profile's [slots](crate::Profile::with_slots) are the tasks that one worker runs at a time:
    /// one by default, whatever its cores.
    ///
    /// # Errors
    /// A setting is out of range, or two profiles have one id.
    pub fn new(config: ApplicationConfig) -> Result<Self, Error> {
        let allocator =
            DefaultAllocator::with_policies(config.allocator.clone(), config.policies()?)?;
        Self::with_master(
            &config,
            ApplicationMaster::new(config.master.clone(), allocator)?,
            Time::ZERO,
        )
    }

    /// Carries on from [`save`](Self::save), in the snapshot's next incarnation. The workers count as
    /// idle from `now`, so report their use and the backlog again.
    ///
    /// # Errors
    /// As for [`new`](Self::new), or the snapshot is damaged or has other profiles.
    pub fn restore(
        snapshot: MasterSnapshot,
        config: ApplicationConfig,
        now: Time,
    ) -> Result<Self, Error> {
        let (incarnation, policies) = (snapshot.next_incarnation(), config.policies()?);
        let master = ApplicationMaster::restore(snapshot, config.master.clone(), now, |saved| {
            DefaultAllocator::restore(saved, config.allocator.clone(), policies, now, incarnation)
        })?;
        Self::with_master(&config, master, now)
    }

    /// A pool around a master of your own making, such as one with other policies. Of `config` it
    /// uses only the profiles and their scaling.
    ///
    /// # Errors
    /// A profile or its scaling is unsound, or the master has a worker of another profile.
    pub fn with_master(
        config: &ApplicationConfig,
        mut master: ApplicationMaster,
        now: Time,
    ) -> Result<Self, Error> {
        let mut rosters = BTreeMap::new();
        for it in config.checked_workers()? {
            rosters.insert(it.profile.id(), Roster::new(it.scaling, it.profile.slots())?);
            master.define(now, it.profile)?;
        }
        // The caller's clock may have any origin, so the master's start-up waits must begin at its
        // first step and not here.
        master.restart_waits();
        for worker in master.workers().iter().filter(|it| it.state() == WorkerState::Running) {
            let roster = rosters.get_mut(&worker.profile());
            roster
                .ok_or_else(|| Error::unknown("profile", worker.profile()))?
                .add(now, worker.id());
        }
        Ok(Self { master, rosters, notices: Notices::default(), now, is_undecided: true })
    }

    /// The state to [`restore`](Self::restore) after a restart.
    ///
    /// # Errors
    /// The allocator cannot be saved.
    pub fn save(&self, now: Time) -> Result<MasterSnapshot, Error> {
        let mut snapshot = self.master.save(now)?;
        snapshot.allocator.add_unread(self.notices.iter());
        Ok(snapshot)
    }

    /// Says how many tasks wait for a slot on a worker of `profile`.
    ///
    /// # Errors
    /// The profile is unknown.
    pub fn set_backlog(
        &mut self,
        now: Time,
        profile: ProfileId,
        waiting: u64,
    ) -> Result<(), Error> {
        self.advance(now);
        self.roster(profile).map(|roster| roster.set_waiting(waiting))
    }

    /// Says on which hosts the waiting tasks of `profile` would like new workers.
    ///
    /// # Errors
    /// The profile is unknown, or a host's name is malformed.
    pub fn set_preferences(
        &mut self,
        now: Time,
        profile: ProfileId,
        preferences: Preferences,
    ) -> Result<(), Error> {
        self.input(now, Input::SetPreferences(profile, Box::new(preferences)))
    }

    /// Changes how `profile` is scaled. A lower maximum stops no worker that is in use.
    ///
    /// # Errors
    /// The profile is unknown, or the minimum is above the maximum.
    pub fn set_scaling(
        &mut self,
        now: Time,
        profile: ProfileId,
        scaling: ScalingConfig,
    ) -> Result<(), Error> {
        self.advance(now);
        self.roster(profile)?.set_config(scaling)
    }

    /// Says that a worker is ready, or still is. It matters only with
    /// [`await_ready`](crate::allocator::AllocatorConfig::with_await_ready) or a heartbeat timeout.
    pub fn worker_alive(&mut self, now: Time, worker: WorkerId) {
        self.tell(now, Input::WorkerAlive(worker));
    }

    /// Says how many tasks a worker runs.
    pub fn set_busy(&mut self, now: Time, worker: WorkerId, tasks: u32) {
        let now = self.advance(now);
        self.roster_of(worker).into_iter().for_each(|it| it.set_tasks(now, worker, tasks));
    }

    /// Says for how much longer a worker's data is needed: `Duration::MAX` until further notice, and
    /// `Duration::ZERO` no longer. It is not released in that time.
    pub fn hold(&mut self, now: Time, worker: WorkerId, needed_for: Duration) {
        let now = self.advance(now);
        self.roster_of(worker).into_iter().for_each(|it| it.hold(now, worker, now + needed_for));
    }

    /// Asks for a worker's replacement now, and stops the worker once it runs no task and holds no
    /// data. The pool does the same for one that the manager will take away. Start no more tasks on
    /// either.
    pub fn drain_worker(&mut self, now: Time, worker: WorkerId) {
        self.advance(now);
        self.set_draining(worker, true);
    }

    /// Gives up a worker that the engine has found dead, and has it replaced.
    pub fn worker_lost(&mut self, now: Time, worker: WorkerId, exit: Exit) {
        self.tell(now, Input::WorkerLost(worker, exit));
    }

    /// Stops all workers, and ends the application.
    pub fn finish(&mut self, now: Time, status: FinalStatus, diagnostics: impl Into<String>) {
        let now = self.advance(now);
        self.master.finish(now, status, diagnostics);
        self.hear_master();
    }

    /// Takes news from the transport. A [`Driver`](crate::transport::Driver) calls it.
    ///
    /// # Errors
    /// The event is malformed.
    pub fn handle_event(&mut self, now: Time, event: Event) -> Result<(), Error> {
        self.input(now, Input::Event(event))
    }

    /// The next thing for the transport. A [`Driver`](crate::transport::Driver) calls it.
    pub fn poll_action(&mut self, now: Time) -> Option<Action> {
        if now > self.now {
            self.advance(now);
        }
        loop {
            while std::mem::take(&mut self.is_undecided) {
                self.scale();
            }
            let action = self.master.poll_action(self.now);
            self.hear_master();
            if action.is_some() || !self.is_undecided {
                return action;
            }
        }
    }

    /// The next news of a worker or a host. An engine must act on [`Notice::Ended`], by running that
    /// worker's tasks again and forgetting its data, so read them all after each step.
    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_or(Notice::Missed)
    }

    /// When to poll again if nothing else happens.
    pub fn poll_timeout(&self) -> Option<Time> {
        let rosters = self.rosters.values().map(Roster::poll_timeout);
        let own = rosters.chain([self.is_undecided.then_some(self.now)]);
        earliest(own.chain([self.master.poll_timeout()]))
    }

    /// The workers that are running and take tasks.
    pub fn workers(&self) -> impl Iterator<Item = WorkerId> {
        self.rosters.values().flat_map(Roster::usable)
    }

    /// How the application ended, once it has.
    pub fn final_report(&self) -> Option<&FinalReport> {
        self.master.final_report()
    }

    /// The master, for its metrics, its workers' details and what each profile waits for.
    pub fn master(&self) -> &ApplicationMaster {
        &self.master
    }

    fn roster(&mut self, profile: ProfileId) -> Result<&mut Roster, Error> {
        self.rosters.get_mut(&profile).ok_or_else(|| Error::unknown("profile", profile))
    }

    fn roster_of(&mut self, worker: WorkerId) -> Option<&mut Roster> {
        self.rosters.values_mut().find(|roster| roster.contains(worker))
    }

    fn set_draining(&mut self, worker: WorkerId, is_draining: bool) {
        let now = self.now;
        self.roster_of(worker).into_iter().for_each(|it| it.set_draining(now, worker, is_draining));
    }

    fn scale(&mut self) {
        let mut inputs = Vec::new();
        for (&profile, roster) in &mut self.rosters {
            let (unwanted, target) = roster.decide(self.now);
            inputs.extend(unwanted.into_iter().map(Input::StopWorker));
            inputs.push(Input::SetTarget(profile, target));
        }
        for input in inputs {
            let result = self.master.handle(self.now, input);
            self.expect(result);
        }
        self.hear_master();
    }

    fn input(&mut self, now: Time, input: Input) -> Result<(), Error> {
        let now = self.advance(now);
        let result = self.master.handle(now, input);
        self.hear_master();
        result
    }

    fn tell(&mut self, now: Time, input: Input) {
        let result = self.input(now, input);
        self.expect(result);
    }

    /// Reports a refused input as a notice. Before the finish, only a caller's own allocator can
    /// refuse one.
    fn expect(&mut self, result: Result<(), Error>) {
        if let (Err(error), None) = (result, self.master.verdict()) {
            self.notices.push(Notice::PolicyFault(error.to_string()));
        }
    }

    fn hear_master(&mut self) {
        while let Some(notice) = self.master.poll_notice() {
            let now = self.now;
            match &notice {
                Notice::Started(it) => {
                    _ = self.roster(it.profile()).map(|roster| roster.add(now, it.id()))
                }
                Notice::Ended(it, ..) => {
                    _ = self.roster(it.profile()).map(|roster| roster.remove(now, it.id()))
                }
                Notice::Draining(worker, _) => self.set_draining(*worker, true),
                Notice::Resumed(worker) => self.set_draining(*worker, false),
                _ => {}
            }
            self.is_undecided = true;
            self.notices.push(notice);
        }
    }

    fn advance(&mut self, now: Time) -> Time {
        if now > self.now {
            self.notices.trim(0);
        }
        self.is_undecided = true;
        self.now.advance(now)
    }
}
