//! The bundled allocator. It passes each input to the component that it concerns, and decides when
//! it is polled. `docs/architecture.md` has the map.

mod audit;
mod batches;
mod books;
mod commands;
mod dispatch;
mod explain;
mod health;
mod hosts;
mod ledger;
mod list;
mod matching;
mod nodes;
mod outbox;
mod past_hosts;
mod pending;
mod profiles;
mod reconciler;
mod reminders;
mod reports;
mod snapshot;
mod views;
mod worker_ids;

use std::sync::Arc;
use std::time::Duration;

use batches::Batches;
use books::Books;
use dispatch::Dispatch;
use health::Health;
use ledger::{ContainerKey, State};
use matching::Matching;
use outbox::Outbox;
use profiles::Profiles;
use reconciler::Reconciler;
use reminders::Reminders;
use views::Views;

use super::{
    Allocator, AllocatorConfig, AllocatorSnapshot, Counts, Explanation, Input, Metrics, Notice,
    Policies, Wait, Worker,
};
use crate::failure::{FailureTracker, TaskContext};
use crate::model::message::{
    Action, Batch, BatchBody, BatchId, BatchItem, BatchOutcome, Event, Grant, LaunchResult,
    Request, Session, StopReason, View,
};
use crate::model::{
    ContainerId, Error, ErrorKind, Exit, HostName, ProfileId, Time, clip, earliest,
};

/// The bundled [`Allocator`]. It keeps one state for each container, and every count follows from
/// those states.
#[derive(Debug)]
pub struct DefaultAllocator {
    books: Books,
    views: Views,
    matching: Matching,
    batches: Batches,
    outbox: Outbox,
    reconciler: Reconciler,
    reminders: Reminders,
    dispatch: Dispatch,
    /// Whether there is no session, so that the manager can be told nothing.
    paused: bool,
    /// When to decide again. It is the origin if an input has come since the last decision.
    next_decision: Time,
}

impl Default for DefaultAllocator {
    fn default() -> Self {
        Self::unchecked(AllocatorConfig::default(), Policies::default())
    }
}

impl DefaultAllocator {
    /// An allocator with the bundled policies.
    ///
    /// # Errors
    /// A setting is out of range.
    pub fn new(config: AllocatorConfig) -> Result<Self, Error> {
        Self::with_policies(config, Policies::default())
    }

    /// An allocator with these policies.
    ///
    /// # Errors
    /// A setting is out of range.
    pub fn with_policies(config: AllocatorConfig, policies: Policies) -> Result<Self, Error> {
        config.check()?;
        Ok(Self::unchecked(config, policies))
    }

    /// The allocator that `snapshot` saved, with fresh `policies` of the same kinds, at `now` on a
    /// clock that may have another origin. The time between saving and restoring does not count.
    ///
    /// Grants that had not been launched are released. Everything goes to the manager again, and
    /// it is asked for its list of containers. The notices of blacklisted hosts and draining
    /// workers come again, as do the unread ones of ended workers and refused commands.
    ///
    /// # Errors
    /// `incarnation` is not above the saved one, a policy does not match its saved state, or the
    /// snapshot is damaged.
    pub fn restore(
        snapshot: AllocatorSnapshot,
        config: AllocatorConfig,
        mut policies: Policies,
        now: Time,
        incarnation: u32,
    ) -> Result<Self, Error> {
        if incarnation <= snapshot.incarnation {
            let rule = format_args!("must be above the saved one, {}", snapshot.incarnation);
            return Err(Error::invalid("incarnation", incarnation, rule));
        }
        config.check()?;
        let now = { Time::ZERO }.advance(now);
        policies.builder.restore(now, &snapshot.request_builder)?;
        policies.matcher.restore(now, &snapshot.locality_matcher)?;
        policies.tracker.restore(now, &snapshot.failure_tracker)?;
        let mut this = Self::unchecked(
            config.with_incarnation(incarnation).with_view(snapshot.view),
            policies,
        );
        this.books.advance(now);
        snapshot::load(&mut this.books, &mut this.dispatch, snapshot).map_err(
            |error| match error.kind() {
                ErrorKind::Stored => error,
                _ => Error::damaged(error),
            },
        )?;
        this.views.offers().assume_filtered();
        this.start_afresh();
        Ok(this)
    }

    /// The failure tracker, to read the blacklist and the failure counts.
    pub fn failure_tracker(&self) -> &dyn FailureTracker {
        self.books.health.tracker()
    }

    /// Checks every count against the state of each container. It takes time in proportion to
    /// their number, and is meant for tests.
    ///
    /// # Errors
    /// The books disagree, which is a bug in this library.
    pub fn audit(&self) -> Result<(), Error> {
        audit::audit(&self.books)
    }

    fn unchecked(
        config: AllocatorConfig,
        Policies { builder, matcher, tracker }: Policies,
    ) -> Self {
        let (profiles, view) = (Profiles::new(builder, config.max_per_host()), config.view());
        let mut this = Self {
            books: Books::new(config, profiles, Health::new(tracker)),
            views: Views::default(),
            matching: Matching::new(matcher),
            batches: Batches::default(),
            outbox: Outbox::default(),
            reconciler: Reconciler::default(),
            reminders: Reminders::default(),
            dispatch: Dispatch::default(),
            paused: false,
            next_decision: Time::ZERO,
        };
        this.select(view);
        this
    }

    fn select(&mut self, view: View) {
        self.views.select(view);
        let cap = self.books.config().max_millicores().filter(|_| view == View::Offer);
        self.books.profiles.set_max_millicores(cap, &mut self.books.notices);
    }

    /// Starts a call. Notices are dropped only here, so those of one call are never lost.
    #[inline]
    fn begin(&mut self, now: Time) {
        self.books.advance(now);
        self.books.notices.trim(0);
    }

    #[inline]
    fn decide_soon(&mut self) {
        self.next_decision = Time::ZERO;
    }

    /// Takes the inputs that do not come by the thousand.
    #[inline(never)]
    fn take_input(&mut self, input: Input) -> Result<(), Error> {
        self.decide_soon();
        let (now, books) = (self.books.now(), &mut self.books);
        match input {
            Input::Event(event) => self.take_event(event)?,
            Input::Define(profile) => _ = books.profiles.define(*profile, &mut books.notices)?,
            Input::SetTarget(profile, target) => books.profiles.set_target(profile, target)?,
            Input::SetPreferences(profile, wishes) => {
                books.profiles.set_preferences(profile, &wishes)?
            }
            Input::SetRack(host, rack) => _ = books.profiles.set_rack(&host, rack.as_ref())?,
            Input::SetExcluded(hosts) => books.health.tracker_mut().set_excluded(now, &hosts)?,
            Input::StopWorker(worker) => self.stop(self.books.ledger().find_worker(worker)),
            Input::StopContainer(container) => self.stop(self.books.ledger().find(&container)),
            Input::WorkerAlive(worker) => reports::alive(books, worker),
            Input::WorkerLost(worker, exit) => {
                if let Some(key) = books.ledger().find_worker(worker) {
                    books.give_up(key, exit, StopReason::Failed);
                }
            }
            Input::TaskExited(container, exit) => match books.ledger().find(&container) {
                Some(key) => reports::task_exited(books, key, exit),
                None => self.exited(container, exit)?,
            },
            Input::TaskSucceeded(host) => self.task_succeeded(&host)?,
            Input::TaskFailed(host) => self.record_task(&TaskContext::failure(&host))?,
            Input::Heartbeat(progress) => self.batches.request_heartbeat(progress),
            Input::Reconcile => self.reconciler.ask_at(now),
            Input::Pause => self.paused = true,
            Input::ShutDown => books.shut_down(),
            Input::Run(commands) => self.dispatch.run(books, commands)?,
            Input::Withdraw(command) => dispatch::withdraw(books, command),
            Input::SetCommandLimit(profile, limit) => {
                books.profiles.set_command_limit(books.profiles.key_of(profile)?, limit)
            }
            Input::SetSuspect(worker, suspect) => {
                if let Some(key) = books.ledger().find_worker(worker) {
                    books.history_mut(key).suspect = suspect;
                }
            }
        }
        Ok(())
    }

    fn take_event(&mut self, event: Event) -> Result<(), Error> {
        let books = &mut self.books;
        match event {
            Event::Registered(session) => self.registered(&session)?,
            Event::Answered(id, outcome) => self.answered(id, outcome),
            Event::Granted(grant) => self.granted(grant)?,
            Event::Launched(container, result) => self.launched(container, result),
            Event::Exited(container, exit) => self.exited(container, exit)?,
            Event::Adopted(grant) => reports::adopted(books, grant)?,
            Event::AdoptedPending(container, profile) => {
                reports::adopted_pending(books, container, profile)?
            }
            Event::Waiting(container, why) => reports::waiting(books, &container, &why),
            Event::Node(update) => nodes::updated(books, &update)?,
            Event::Preemption(warning) => nodes::preempting(books, warning),
            Event::PreemptionWithdrawn(containers) => nodes::not_preempting(books, &containers),
            Event::Offered(offer) => self.views.offers().offered(books, offer)?,
            Event::Rescinded(offer) => self.views.offers().rescinded(books, &offer)?,
            Event::Listed(id, containers) => {
                if self.reconciler.listed(books, id, &containers)? {
                    self.views.get_mut().missed_grant();
                }
            }
            Event::Limits(limits) => books.profiles.set_limits(limits, &mut books.notices),
            Event::ClusterSize(size) => books.hosts.set_cluster_size(size),
            Event::ShutDown(_) => books.shut_down(),
            Event::Finished => {
                books.finish();
                (self.outbox, self.paused) = (Outbox::default(), true);
            }
            // Registering and finishing are the application master's to retry.
            Event::Failed(_) => {}
        }
        Ok(())
    }

    fn stop(&mut self, key: Option<ContainerKey>) {
        if let Some(key) = key {
            self.books.dismiss(key, StopReason::Requested);
        }
    }

    fn record_task(&mut self, task: &TaskContext<'_>) -> Result<(), Error> {
        task.host().check()?;
        let now = self.books.now();
        self.books.tracker().record_task(now, task);
        Ok(())
    }

    /// Successes come by the million and hardly ever change the tracker's mind, so one calls for a
    /// decision only if it has.
    fn task_succeeded(&mut self, host: &HostName) -> Result<(), Error> {
        self.record_task(&TaskContext::success(host))?;
        if nodes::follow_blacklist(&mut self.books) || self.books.health.tracker().is_budget_spent()
        {
            self.decide_soon();
        } else if let Some(at) = self.books.health.tracker().poll_timeout() {
            self.next_decision = self.next_decision.min(at.max(self.books.now()));
        }
        Ok(())
    }

    #[inline]
    fn granted(&mut self, grant: Grant) -> Result<(), Error> {
        let (host, profile) = (reports::check_grant(&mut self.books, &grant)?, grant.profile);
        self.decide_soon();
        let new = reports::granted(&mut self.books, grant, host);
        self.views.get_mut().granted(&mut self.books, profile, host, new);
        Ok(())
    }

    #[inline]
    fn launched(&mut self, container: ContainerId, result: LaunchResult) {
        let books = &mut self.books;
        let Some(key) = reports::awaited_start(books, &container, &result) else {
            if let Some(worker) = reports::not_started(books, container, result) {
                self.views.get_mut().create_in_doubt(books.now(), worker);
            }
            return self.decide_soon();
        };
        let was_pending = books.ledger()[key].state() == State::Pending;
        reports::started(books, key);
        // One start of many changes no plan, and most often brings no deadline nearer.
        if was_pending
            || books.ledger().count(State::Starting) == 0
            || books.config().heartbeat_timeout().is_some()
            || books.health.is_failing(books.profile_of(key))
        {
            self.decide_soon();
        }
    }

    #[inline]
    fn exited(&mut self, container: ContainerId, exit: Exit) -> Result<(), Error> {
        let key = match self.books.ledger().find(&container) {
            Some(key) => key,
            None => {
                container.check()?;
                self.views.get_mut().missed_grant();
                self.books.enter(container, None)
            }
        };
        self.books.record_exit(key, exit);
        self.decide_soon();
        Ok(())
    }

    #[inline(always)]
    fn answered(&mut self, id: BatchId, outcome: BatchOutcome) {
        match outcome {
            _ if !self.batches.is_out(id) => {}
            BatchOutcome::Applied => {
                let Some(batch) = self.batches.thaw() else { return };
                for container in batch.releases() {
                    if let Some(key) = self.books.ledger().find(container) {
                        self.books.history_mut(key).release_in_batch = false;
                    }
                }
            }
            BatchOutcome::Unknown(why) => self.batches.retry(self.books.now(), &why),
            BatchOutcome::Rejected(item, why) => self.rejected(&item, &why),
            BatchOutcome::RegistrationLost => self.start_afresh(),
        }
    }

    fn rejected(&mut self, item: &BatchItem, why: &str) {
        let books = &mut self.books;
        if !self.batches.reject(books.now(), item, why, books.ids.incarnation()) {
            return;
        }
        if let BatchItem::Profile(id) = item
            && let Some(key) = books.profiles.find(*id)
        {
            books.profiles.set_impossible(
                key,
                Some(clip(why, 1024).to_owned()),
                &mut books.notices,
            );
        } else if let BatchItem::Release(container) = item
            && let Some(key) = books.ledger().find(container)
        {
            books.close(key, Duration::MAX);
        }
        self.decide_soon();
    }

    fn registered(&mut self, session: &Session) -> Result<(), Error> {
        if session.view() != self.views.selected()
            && self.batches.has_begun()
            && self.books.ledger().live() > 0
        {
            let view = format!("{:?}", session.view());
            return Err(Error::conflict(
                "view",
                view,
                "is not the one under which containers are held",
            ));
        }
        self.select(session.view());
        self.views.offers().set_combines(session.combines_offers());
        self.dispatch.set_shares(session.has_shares() && session.view() == View::Create);
        self.books.ids.raise_incarnation(session.attempt());
        self.paused = false;
        self.start_afresh();
        Ok(())
    }

    /// Sends everything again, for a manager that may have forgotten any of it.
    fn start_afresh(&mut self) {
        self.batches.start_afresh(self.books.hosts.avoided(), self.books.profiles.topology());
        self.outbox.drop_deletes();
        self.books.take_releases();
        self.books.release_again();
        self.send_releases();
        self.views.get_mut().start_afresh();
        self.reconciler.ask_at(self.books.now());
        self.decide_soon();
    }

    #[inline]
    fn send_releases(&mut self) {
        if self.books.has_releases() {
            self.views.get_mut().send_releases(
                &mut self.books,
                &mut self.batches,
                &mut self.outbox,
            );
        }
    }

    /// One decision: deadlines first, then what has come, then what is still wanted.
    #[inline(never)]
    fn decide(&mut self) {
        self.books.expire(self.outage().is_some());
        nodes::review(&mut self.books);
        self.books.review_health();
        self.send_releases();
        // Wait for a session. Until it names the view, a grant may be a created worker that needs
        // no launch. The builder's waits would also run out before the manager had seen the asks.
        if !self.paused {
            for profile in self.dispatch.expire(&mut self.books) {
                self.views.get_mut().reconsider(profile);
            }
            if self.reconciler.poll_timeout().is_some_and(|at| at <= self.books.now()) {
                self.review_waits();
            }
            // What has come is matched against the asks, and then changes them.
            self.plan();
            self.views.get_mut().use_room(&mut self.books, &mut self.matching, &mut self.outbox);
            self.send_releases();
            self.plan();
            let view = self.views.get_mut();
            if let Some(changes) = self.books.hosts.take_changes() {
                view.avoidance_changed(changes.lifted);
                self.batches.note_changed_hosts(changes.hosts);
            }
            view.seek_room(&mut self.books, &mut self.batches, &mut self.outbox);
            if let Some(request) = self.reconciler.poll_request(&mut self.books) {
                self.outbox.request(request);
            }
        } else if self.books.profiles.is_shut_down() {
            self.plan();
        }

        if past_hosts::are_many(&self.books) {
            past_hosts::forget(
                &mut self.books,
                &self.batches,
                &mut self.views,
                self.matching.matcher(),
            );
        }
        // A policy that names a time in the past must not make the caller spin.
        let (now, deadline) = (self.books.now(), self.first_deadline());
        self.next_decision = if deadline > now { deadline } else { now + Duration::from_millis(1) };
    }

    fn plan(&mut self) {
        let books = &mut self.books;
        self.dispatch.review(books, self.views.selected());
        for (profile, rose) in books.profiles.plan(books.now(), &mut books.notices) {
            self.views.get_mut().replanned(books, profile, rose);
        }
    }

    /// What goes with each reconciliation: a look at every profile that still waits.
    fn review_waits(&mut self) {
        for profile in self.books.profiles.keys() {
            let explanation =
                explain::explain(&self.books, self.views.get(), profile, self.outage());
            self.books.pending.assume_stuck(profile);
            let is_short = !matches!(explanation.wait(), Wait::Nothing | Wait::Stopped);
            if self.reminders.is_due(profile, is_short) {
                self.books.notices.push(Notice::Waiting(Box::new(explanation)));
            }
            self.views.get_mut().reconsider(profile);
        }
    }

    fn first_deadline(&self) -> Time {
        let Books { profiles, hosts, health, .. } = &self.books;
        let mut first = earliest([health.poll_timeout(profiles), hosts.drains().next()]);
        if !self.paused {
            let view = self.views.get().poll_timeout();
            first = earliest([
                first,
                profiles.builder().poll_timeout(),
                view,
                self.books.commands.poll_timeout(),
                self.reconciler.poll_timeout(),
            ]);
        }
        first.unwrap_or(Time::MAX).min(self.books.ledger().next_deadline())
    }

    #[inline]
    fn next_batch(&mut self) -> Option<Batch> {
        let body = if self.batches.may_have_changes() { self.collect_changes() } else { None };
        let resend_at = self.books.now() + self.books.config().reply_timeout();
        self.batches.send(body, self.books.ids.incarnation(), resend_at)
    }

    #[inline(never)]
    fn collect_changes(&mut self) -> Option<Arc<BatchBody>> {
        let mut body =
            self.batches.take_changes(self.books.hosts.avoided(), self.books.profiles.topology());
        self.views.get_mut().fill_batch(&mut self.books, &mut body);
        let ledger = self.books.ledger();
        body.releases.retain(|id| {
            ledger.find(id).is_some_and(|key| ledger[key].state() == State::Releasing)
        });
        (body != BatchBody::default()).then(|| Arc::new(body))
    }

    /// Why the manager cannot be reached, if it cannot. The reason may be empty.
    fn outage(&self) -> Option<&str> {
        self.batches.last_error().or(self.paused.then_some(""))
    }
}

impl Allocator for DefaultAllocator {
    fn handle(&mut self, now: Time, input: Input) -> Result<(), Error> {
        self.begin(now);
        match input {
            Input::Heartbeat(progress) => self.batches.request_heartbeat(progress),
            Input::Event(Event::Answered(id, outcome)) => self.answered(id, outcome),
            Input::Event(Event::Launched(container, result)) => self.launched(container, result),
            Input::Event(Event::Granted(grant)) => self.granted(grant)?,
            Input::Event(Event::Exited(container, exit)) => self.exited(container, exit)?,
            Input::TaskSucceeded(host) => self.task_succeeded(&host)?,
            other => self.take_input(other)?,
        }
        self.send_releases();
        Ok(())
    }

    fn poll_action(&mut self, now: Time) -> Option<Action> {
        self.begin(now);
        if self.next_decision <= self.books.now() {
            self.decide();
        }
        if let Some(stop) = self.outbox.next_stop() {
            return Some(Action::Stop(stop));
        }
        if !self.paused {
            // The batch goes first: a create must not overtake the blacklist, nor a launch delay the asks.
            if self.batches.is_due(self.books.now())
                && let Some(batch) = self.next_batch()
            {
                return Some(Action::Request(Request::Update(batch)));
            }
            if self.outbox.has_requests()
                && let Some(request) = self.outbox.next_request(self.books.ledger())
            {
                return Some(Action::Request(request));
            }
        }
        self.outbox.next_launch(&mut self.books).map(Action::Launch)
    }

    #[inline]
    fn poll_notice(&mut self) -> Option<Notice> {
        self.books.notices.pop_or(Notice::Missed)
    }

    fn poll_timeout(&self) -> Option<Time> {
        let now = self.books.now();
        let for_manager = !self.paused && (self.batches.is_due(now) || self.outbox.has_requests());
        if self.next_decision == Time::ZERO || for_manager || self.outbox.has_orders_for_nodes() {
            return Some(now);
        }
        let decision = Some(self.next_decision).filter(|at| *at < Time::MAX);
        earliest([decision, self.batches.resend_at().filter(|_| !self.paused)])
    }

    fn explain(&self, profile: ProfileId) -> Explanation {
        match self.books.profiles.find(profile) {
            Some(key) => explain::explain(&self.books, self.views.get(), key, self.outage()),
            None => Explanation::new(profile, Counts::default(), Wait::Impossible)
                .with_detail("it is not defined"),
        }
    }

    fn metrics(&self) -> Metrics {
        let (books, count) = (&self.books, |state| self.books.ledger().count(state).into());
        let counts = Counts {
            target: books.profiles.total_target(),
            pending: self.views.get().pending(books, None),
            starting: count(State::Starting),
            running: count(State::Running),
            releasing: count(State::Releasing),
        };
        Metrics { counts, blacklisted: books.hosts.blacklisted().into(), ..books.counters }
    }

    fn workers(&self) -> Vec<Worker> {
        let mut workers =
            Vec::from_iter(self.books.ledger().workers().filter_map(|key| self.books.worker(key)));
        workers.sort_by_key(Worker::id);
        workers
    }

    fn save(&self, now: Time) -> Result<AllocatorSnapshot, Error> {
        Ok(snapshot::save(&self.books, (now, None), self.views.selected(), self.matching.matcher()))
    }

    fn save_recent(&self, now: Time, since: Time) -> Result<AllocatorSnapshot, Error> {
        Ok(snapshot::save(
            &self.books,
            (now, Some(since)),
            self.views.selected(),
            self.matching.matcher(),
        ))
    }
}
