//! A container's life, from its grant to its end. It is the same in every view.
//!
//! Invariant: a container changes its state only here, and every count follows at once: those of
//! its profile, of its host and of the metrics. Each worker ends exactly once, in `end_worker`.

use std::sync::Arc;
use std::time::Duration;

use super::commands::Commands;
use super::health::Health;
use super::hosts::Hosts;
use super::ledger::{ContainerKey, History, Ledger, State};
use super::pending::{Order, PendingWorker, PendingWorkers};
use super::profiles::{ProfileKey, Profiles};
use super::worker_ids::WorkerIds;
use crate::allocator::{AllocatorConfig, Metrics, Notice, Worker, WorkerState};
use crate::failure::{ExitContext, FailureTracker, Scale};
use crate::model::message::{Details, Launch, Stop, StopReason};
use crate::model::{
    ContainerId, Exit, ExitCause, HostId, HostName, Locality, Resources, Time, WorkerId,
};
use crate::support::{Key, Notices};

/// How many entries to [prefetch](Books::prefetch) at a time.
pub(super) const PREFETCH: usize = 32;
/// How often a release is sent before its container is presumed gone.
const RELEASE_TRIES: u8 = 10;
/// How long a pending worker is kept when nobody knows which hosts it was told to avoid.
const UNKNOWN_ORDER_KEPT: Duration = Duration::from_secs(600);

/// A container that the manager must be told to end. The view decides how.
#[derive(Debug)]
pub(super) struct Release {
    pub(super) key: ContainerKey,
    pub(super) stop: Stop,
    /// Whether its node may be running a worker in it, and has not been told to stop that.
    pub(super) stop_at_node: bool,
}

/// The components that guard their own state are public to the allocator. The ledger is private,
/// since only this file may change a container's state.
#[derive(Debug)]
pub(super) struct Books {
    config: AllocatorConfig,
    now: Time,
    ledger: Ledger,
    releases: Vec<Release>,
    pub(super) profiles: Profiles,
    pub(super) hosts: Hosts,
    pub(super) health: Health,
    pub(super) pending: PendingWorkers,
    pub(super) commands: Commands,
    pub(super) ids: WorkerIds,
    pub(super) counters: Metrics,
    pub(super) notices: Notices<Notice>,
}

impl Books {
    pub(super) fn new(config: AllocatorConfig, profiles: Profiles, health: Health) -> Self {
        Self {
            now: Time::ZERO,
            ledger: Ledger::default(),
            releases: Vec::new(),
            profiles,
            hosts: Hosts::new(config.max_per_host()),
            health,
            pending: PendingWorkers::default(),
            commands: Commands::default(),
            ids: WorkerIds::new(config.incarnation()),
            counters: Metrics::default(),
            notices: Notices::default(),
            config,
        }
    }

    #[inline]
    pub(super) fn advance(&mut self, now: Time) {
        self.now.advance(now);
    }

    /// Enters a container that is not in the ledger, as granted.
    #[inline]
    pub(super) fn enter(
        &mut self,
        container: ContainerId,
        profile: Option<ProfileKey>,
    ) -> ContainerKey {
        self.ledger.insert(container, profile)
    }

    /// Enters a container under a new worker id, for the views in which we name the containers.
    pub(super) fn issue_container(&mut self, profile: ProfileKey) -> (WorkerId, ContainerKey) {
        let mut worker = self.ids.issue();
        while self.ledger.find(&worker.into()).is_some() {
            worker = self.ids.issue();
        }
        (worker, self.enter(worker.into(), Some(profile)))
    }

    /// Records where a live container is, and what else the manager said of it.
    #[inline]
    pub(super) fn place(
        &mut self,
        key: ContainerKey,
        host: Option<HostId>,
        size: Option<Resources>,
        details: Option<Arc<Details>>,
    ) {
        let (state, profile) = (self.ledger[key].state(), self.ledger[key].profile());
        let counted = matches!(state, State::Starting | State::Running);
        if counted {
            self.count_out(key);
        }
        if let Some(host) = host {
            self.ledger.place(key, host);
        }
        let unusual =
            size.filter(|size| profile.is_none_or(|profile| *size != self.profiles[profile].size));
        self.ledger[key].describe(unusual, details);
        if counted {
            self.count_in(key);
        }
        if state == State::Running {
            self.profiles.start_worker(self.profile_of(key), host);
        }
    }

    /// Adds cores to a starting worker.
    pub(super) fn grow(&mut self, key: ContainerKey, millicores: u64) {
        let size =
            self.size_of(key).clone().with_millicores(self.size_of(key).millicores() + millicores);
        let details = self.ledger[key].details().cloned();
        self.ledger[key].describe(Some(size), details);
        self.profiles.add_millicores(millicores);
    }

    /// Makes a granted container a pending worker, which may be so for `time_left` at most.
    pub(super) fn make_pending(
        &mut self,
        key: ContainerKey,
        worker: WorkerId,
        order: Option<Order>,
        time_left: Duration,
    ) {
        let deadline = self.now + time_left.min(self.config.create_timeout());
        self.ledger.assign(key, worker, State::Pending, deadline);
        self.ledger[key].history.launched = true;
        let (stale_at, is_for_command) = (
            order.is_none().then(|| self.now + UNKNOWN_ORDER_KEPT),
            self.ledger[key].history.has_command,
        );
        self.pending.insert(
            self.profile_of(key),
            worker,
            PendingWorker { key, order, waiting: None, is_stuck: false, stale_at, is_for_command },
        );
    }

    /// Keeps a granted container for a command that is in line.
    pub(super) fn reserve_for(&mut self, key: ContainerKey, command: u64) {
        self.ledger[key].history.has_command = true;
        self.commands.reserve(command, key);
    }

    /// Gives a granted container to a command, and returns those that are to be launched now.
    pub(super) fn use_grant_for(
        &mut self,
        key: ContainerKey,
        worker: WorkerId,
        level: Locality,
        command: u64,
    ) -> Vec<ContainerKey> {
        self.reserve_for(key, command);
        self.use_grant(key, worker, level);
        self.ledger[key].history.untimed = true;
        let complete = self.commands.complete(self.now, key);
        for &key in &complete {
            self.restart_launch_timeout(key);
            self.launch_command(key);
        }
        complete
    }

    fn launch_command(&mut self, key: ContainerKey) {
        if self.ledger[key].history.has_command
            && self.commands.launch(key)
            && let Some(worker) = self.worker(key)
        {
            self.notices.push(Notice::Launching(worker));
        }
    }

    /// Whether a container is only kept for a command that has not been launched.
    pub(super) fn is_reserved(&self, key: ContainerKey) -> bool {
        self.ledger[key].history.has_command && self.commands.waiting_in(key).is_some()
    }

    pub(super) fn restart_launch_timeout(&mut self, key: ContainerKey) {
        self.ledger[key].history.untimed = false;
        self.ledger.advance(key, State::Starting, self.now + self.config.launch_timeout());
    }

    /// Makes a granted container a starting worker, which may be so for `time_left` at most.
    #[inline]
    pub(super) fn make_starting(
        &mut self,
        key: ContainerKey,
        worker: WorkerId,
        time_left: Duration,
    ) {
        let deadline = self.now + time_left.min(self.config.launch_timeout());
        self.ledger.assign(key, worker, State::Starting, deadline);
        self.count_in(key);
    }

    /// As [`Self::make_starting`], for a container that answers one of our asks.
    #[inline]
    pub(super) fn use_grant(&mut self, key: ContainerKey, worker: WorkerId, level: Locality) {
        self.count_arrival(key, level);
        self.make_starting(key, worker, Duration::MAX);
    }

    /// Makes a pending worker a starting one, with or without a host.
    pub(super) fn start_pending(&mut self, key: ContainerKey) {
        let (order, topology) = (self.remove_pending(key), self.profiles.topology());
        let level =
            order.zip(self.ledger[key].host()).map_or(Locality::Anywhere, |(order, host)| {
                match topology.rack_of(host).and_then(|rack| topology.rack_name(rack)) {
                    _ if order.create.hosts.contains(topology.name(host)) => Locality::Host,
                    Some(rack) if order.create.racks.contains(rack) => Locality::Rack,
                    _ => Locality::Anywhere,
                }
            });
        self.count_arrival(key, level);
        self.restart_launch_timeout(key);
        self.count_in(key);
        self.launch_command(key);
    }

    /// The order to launch a starting worker, which from now on counts as sent.
    #[inline]
    pub(super) fn launch(&mut self, key: ContainerKey) -> Option<Launch> {
        let entry = &mut self.ledger[key];
        let (worker, profile, host) = (entry.worker()?, entry.profile()?, entry.host()?);
        let (details, has_command) = (entry.details().cloned(), entry.history.has_command);
        entry.history.launched = true;
        if let Some(details) = details.as_ref().filter(|details| details.secret.is_some()) {
            let without_secret = Arc::new(Details { secret: None, ..(**details).clone() });
            entry.describe(entry.resources().cloned(), Some(without_secret));
        }
        let spec = has_command.then(|| self.commands.take_spec(key)).flatten();
        let launch = || Launch {
            worker,
            container: self.ledger[key].container().clone(),
            profile: self.profiles.demand(profile).shared_profile().clone(),
            host: self.host_name(host).clone(),
            locality: self.ledger[key].history.locality,
            resources: self.size_of(key).clone(),
            details,
        };
        match spec {
            None => Some(launch()),
            Some(spec) => Some(launch().with_spec(spec)),
        }
    }

    /// Makes a starting worker a running one, which began `nanos_run` ago.
    #[inline]
    pub(super) fn make_running(&mut self, key: ContainerKey, nanos_run: u64) {
        self.renew_heartbeat(key);
        let history = &mut self.ledger[key].history;
        (history.started, history.untimed) =
            (self.now.nanos().wrapping_sub(nanos_run), history.has_command);
        self.profiles.start_worker(self.profile_of(key), self.ledger[key].host());
    }

    /// Announces that a starting worker runs. `proven` says that it has been heard from.
    #[inline]
    pub(super) fn announce_running(&mut self, key: ContainerKey, proven: bool) {
        self.make_running(key, 0);
        self.ledger[key].history.untimed &= !proven;
        let Some(worker) = self.worker(key) else { return };
        let profile = self.profile_of(key);
        match (self.health.is_failing(profile), proven) {
            (true, true) => self.health.recover(self.now, profile, &mut self.profiles),
            (true, false) => self.health.put_on_trial(self.now, profile, worker.id()),
            (false, _) => {}
        }
        self.profiles.set_complaint(profile, None);
        self.notices.push(Notice::Started(worker));
    }

    #[inline]
    pub(super) fn renew_heartbeat(&mut self, key: ContainerKey) {
        let deadline = self.config.heartbeat_timeout().map_or(Time::MAX, |wait| self.now + wait);
        self.ledger.advance(key, State::Running, deadline);
    }

    /// Records why a container could not be used. Its ask counts as served, and the profile pauses
    /// briefly before it asks again.
    pub(super) fn complain(&mut self, profile: ProfileKey, complaint: String) {
        self.profiles.consume_ask(profile);
        self.profiles.set_complaint(profile, Some(complaint));
        self.health.pause(self.now, profile, &mut self.profiles);
    }

    /// The manager has reported a container's end.
    #[inline]
    pub(super) fn record_exit(&mut self, key: ContainerKey, exit: Exit) {
        self.end_worker(key, exit);
        self.close(key, Duration::MAX);
        self.ledger[key].history.exit_reported = true;
        self.ledger.forget_ended(self.now);
    }

    /// Ends a container on our side, and has the manager end it too.
    pub(super) fn give_up(&mut self, key: ContainerKey, exit: Exit, reason: StopReason) {
        match self.ledger[key].state() {
            State::Releasing | State::Ended => {}
            State::Granted => self.give_back(key, reason),
            State::Pending | State::Starting | State::Running => {
                let stop_at_node =
                    self.ledger[key].history.launched && exit.cause() != ExitCause::NodeLost;
                self.end_worker(key, exit);
                self.begin_release(key, reason, stop_at_node);
            }
        }
    }

    /// Ends a container at our own wish, which is nobody's fault.
    pub(super) fn dismiss(&mut self, key: ContainerKey, reason: StopReason) {
        self.give_up(key, Exit::new(ExitCause::Released), reason);
    }

    /// Releases a container that never had a worker.
    pub(super) fn give_back(&mut self, key: ContainerKey, reason: StopReason) {
        self.counters.returned += 1;
        self.notices.push(Notice::Returned(self.ledger[key].container().clone(), reason));
        if let Some(host) = self.ledger[key].host().filter(|_| reason == StopReason::AvoidedHost) {
            self.hosts.shut_out(host);
        }
        self.release(key, reason);
    }

    /// Releases a container that has no worker.
    pub(super) fn release(&mut self, key: ContainerKey, reason: StopReason) {
        self.begin_release(key, reason, false);
    }

    fn begin_release(&mut self, key: ContainerKey, reason: StopReason, stop_at_node: bool) {
        if let Some(profile) = self.ledger[key].profile() {
            self.profiles.change_releasing(profile, 1);
        }
        let history = &mut self.ledger[key].history;
        (history.stop_reason, history.releases_sent) = (reason, 0);
        self.send_release(key, stop_at_node);
    }

    /// Begins every release anew, for a manager that may have forgotten them.
    pub(super) fn release_again(&mut self) {
        for key in Vec::from_iter(self.ledger.in_state(State::Releasing)) {
            let history = &mut self.ledger[key].history;
            (history.release_in_batch, history.releases_sent) = (false, 0);
            self.send_release(key, false);
        }
    }

    fn send_release(&mut self, key: ContainerKey, stop_at_node: bool) {
        self.await_exit(key);
        self.ledger[key].history.releases_sent += 1;
        let entry = &self.ledger[key];
        let stop = Stop {
            container: entry.container().clone(),
            reason: entry.history.stop_reason,
            host: entry.host().map(|host| self.host_name(host).clone()),
            node: entry.node().cloned(),
        };
        self.releases.push(Release { key, stop, stop_at_node });
    }

    fn await_exit(&mut self, key: ContainerKey) {
        let pause = self.config.release_timeout() / RELEASE_TRIES.into();
        self.ledger.advance(key, State::Releasing, self.now + pause.max(Duration::from_nanos(1)));
    }

    /// Stops waiting for a container that has no worker, and remembers it for `time_left` at most.
    #[inline]
    pub(super) fn close(&mut self, key: ContainerKey, time_left: Duration) {
        let entry = &mut self.ledger[key];
        match (entry.state(), entry.profile()) {
            (State::Ended, _) => return,
            (State::Releasing, Some(profile)) => self.profiles.change_releasing(profile, -1),
            _ => {}
        }
        entry.describe(None, None);
        entry.history.release_in_batch = false;
        self.ledger.advance(
            key,
            State::Ended,
            self.now + time_left.min(self.config.remember_ended()),
        );
    }

    /// Acts on every container whose state has timed out. Releases wait while we are `out_of_touch`
    /// with the manager, since their silence then means nothing.
    pub(super) fn expire(&mut self, out_of_touch: bool) {
        for state in [State::Pending, State::Starting, State::Running] {
            while let Some(key) = self.ledger.first_due(state, self.now) {
                match (state, self.ledger[key].history.untimed) {
                    // It does not time out, but it needs a new deadline to move off the front of
                    // the list.
                    (State::Starting, true) => {
                        self.ledger.advance(key, state, self.now + self.config.launch_timeout())
                    }
                    (State::Running, true) => self.renew_heartbeat(key),
                    _ => self.give_up(key, self.timeout_of(key), StopReason::Failed),
                }
            }
        }
        while let Some(key) = self.ledger.first_due(State::Releasing, self.now) {
            let history = &self.ledger[key].history;
            if out_of_touch || history.release_in_batch {
                self.await_exit(key);
            } else if history.releases_sent < RELEASE_TRIES {
                self.send_release(key, false);
            } else {
                self.close(key, Duration::MAX);
            }
        }
        self.ledger.forget_ended(self.now);
    }

    fn timeout_of(&self, key: ContainerKey) -> Exit {
        let config = &self.config;
        let (cause, what, after) = match self.ledger[key].state() {
            State::Starting if self.ledger[key].history.launch_in_doubt => (
                ExitCause::Aborted,
                "was not heard of after a restart within",
                config.launch_timeout(),
            ),
            State::Pending => {
                (ExitCause::Aborted, "was not placed within", config.create_timeout())
            }
            State::Starting => {
                (ExitCause::LaunchFailed, "did not start within", config.launch_timeout())
            }
            _ => (
                ExitCause::Unresponsive,
                "was silent for",
                config.heartbeat_timeout().unwrap_or_default(),
            ),
        };
        Exit::new(cause).with_diagnostics(format!("it {what} {after:?}"))
    }

    /// Ends the back-offs that are due, and shuts down if the failure budget is spent.
    pub(super) fn review_health(&mut self) {
        self.update_scale();
        let ledger = &self.ledger;
        let is_running = |worker| {
            ledger.find_worker(worker).is_some_and(|key| ledger[key].state() == State::Running)
        };
        self.health.review(self.now, &mut self.profiles, is_running);
        if self.profiles.is_shut_down() || !self.health.tracker().is_budget_spent() {
            return;
        }
        let failures = self.health.tracker().failures(self.now);
        let last = self.profiles.keys().filter_map(|key| self.profiles[key].last_exit.as_ref());
        let causes: String = last.take(3).map(|exit| format!("; a worker {exit}")).collect();
        let plural = if failures == 1 { "" } else { "s" };
        let how = format!("{failures} container failure{plural} spent the budget{causes}");
        self.notices.push(Notice::BudgetSpent(how));
        self.shut_down();
    }

    pub(super) fn shut_down(&mut self) {
        for state in [State::Pending, State::Granted, State::Starting, State::Running] {
            while let Some(key) = self.ledger.first(state) {
                self.dismiss(key, StopReason::ShuttingDown);
            }
        }
        for id in Vec::from_iter(self.commands.iter().map(|queued| queued.command.id)) {
            self.commands.remove(id);
        }
        self.profiles.shut_down();
    }

    /// The manager has confirmed the end of the session, which ends every container.
    pub(super) fn finish(&mut self) {
        self.shut_down();
        while let Some(key) = self.ledger.first(State::Releasing) {
            self.close(key, Duration::MAX);
        }
        self.releases.clear();
    }

    /// If the container has a worker, takes that off the books and has its exit judged.
    #[inline]
    fn end_worker(&mut self, key: ContainerKey, mut exit: Exit) {
        let Some(worker) = self.worker(key) else { return };
        let (profile, history) = (self.profile_of(key), self.ledger[key].history);
        if history.has_notice()
            && !matches!(exit.cause(), ExitCause::Succeeded | ExitCause::Released)
        {
            exit = exit.with_cause(ExitCause::Preempted);
        }
        if history.has_command {
            // A created command may run to its end before the news that it was placed has come.
            if history.launched && exit.cause().is_the_programs() {
                self.launch_command(key);
            }
            self.commands.unbind(key);
        }
        if worker.state() != WorkerState::Pending {
            self.count_out(key);
        } else {
            self.remove_pending(key);
            // A worker that we withdraw leaves its ask standing. Any other end uses the ask up.
            if exit.cause() != ExitCause::Released {
                self.profiles.consume_ask(profile);
            }
        }

        let task_to_blame = match exit.cause() {
            ExitCause::Failed | ExitCause::LimitExceeded | ExitCause::Unresponsive
                if history.suspect =>
            {
                true
            }
            ExitCause::NodeLost | ExitCause::NodeFault => false,
            cause => history.is_one_task || (history.has_command && cause.is_the_programs()),
        };
        let mut context = ExitContext::new(&exit)
            .with_profile(worker.profile())
            .with_task_to_blame(task_to_blame);
        if let Some(host) = worker.host() {
            context = context.with_host(host);
        }
        if worker.state() == WorkerState::Running {
            context = context
                .with_ran_for(Duration::from_nanos(self.now.nanos().wrapping_sub(history.started)));
        } else if exit.cause() == ExitCause::Succeeded && !self.config.await_ready() {
            // It has run, and the news of its end has overtaken that of its start.
            context = context.with_ran_for(Duration::ZERO);
        }
        self.update_scale();
        let verdict = self.health.judge(self.now, profile, &context, &mut self.profiles);

        self.counters.ended += 1;
        self.counters.failed += u64::from(verdict.against_application());
        self.counters.preempted += u64::from(exit.cause() == ExitCause::Preempted);
        if !matches!(exit.cause(), ExitCause::Succeeded | ExitCause::Released) {
            self.profiles.set_last_exit(profile, exit.clone());
        }
        self.notices.push(Notice::Ended(worker, exit, verdict));
    }

    fn remove_pending(&mut self, key: ContainerKey) -> Option<Order> {
        self.pending.remove(self.profile_of(key), self.ledger[key].worker()?)
    }

    #[inline]
    fn count_arrival(&mut self, key: ContainerKey, level: Locality) {
        self.ledger[key].history.locality = level;
        self.counters.placed[level as usize] += 1;
        self.profiles.consume_ask(self.profile_of(key));
    }

    #[inline]
    fn count_in(&mut self, key: ContainerKey) {
        let host = self.ledger[key].host();
        self.profiles.add_worker(self.profile_of(key), host, self.size_of(key).millicores());
        if let Some(host) = host {
            self.hosts.change_held(host, 1);
        }
        if self.ledger[key].history.has_command {
            self.profiles.change_commands_held(self.profile_of(key), 1);
        }
    }

    #[inline]
    fn count_out(&mut self, key: ContainerKey) {
        let (host, running) = (self.ledger[key].host(), self.ledger[key].state() == State::Running);
        self.profiles.remove_worker(
            self.profile_of(key),
            host,
            self.size_of(key).millicores(),
            running,
        );
        if let Some(host) = host {
            self.hosts.change_held(host, -1);
        }
        if self.ledger[key].history.has_command {
            self.profiles.change_commands_held(self.profile_of(key), -1);
        }
    }

    /// The tracker, after it has been told the sizes that its budget and its cap follow.
    #[inline]
    pub(super) fn tracker(&mut self) -> &mut dyn FailureTracker {
        self.update_scale();
        self.health.tracker_mut()
    }

    #[inline]
    pub(super) fn update_scale(&mut self) {
        if self.profiles.take_retargeted() | self.hosts.take_resized() {
            let scale = Scale::new()
                .with_target(self.profiles.total_target())
                .with_hosts(self.hosts.cluster_size())
                .with_strangers(self.hosts.blacklisted_outside());
            self.health.tracker_mut().set_scale(self.now, &scale);
        }
    }

    /// Brings entries, and what is kept of their hosts, into the cache. Launches are interleaved
    /// across hosts, so each is far from the last in every table, and only independent reads overlap.
    /// Without this, filling a million containers takes about 1.7 times as long.
    pub(super) fn prefetch(&self, keys: impl Iterator<Item = ContainerKey> + Clone) {
        let seen = keys.clone().fold(0, |seen, key| seen ^ self.ledger.sample(key));
        let entries = keys.filter_map(|key| self.ledger.get(key));
        let hosts = entries.filter_map(|entry| {
            let (host, profile) = (entry.host()?, entry.profile()?);
            let held = self.hosts.held_on(host) ^ self.profiles.demand(profile).held_on(host);
            Some(self.host_name(host).hash_code() ^ u64::from(held))
        });
        std::hint::black_box(hosts.fold(seen, |seen, host| seen ^ host));
    }

    pub(super) fn reserve(&mut self, containers: u32) {
        self.ledger.reserve(containers);
    }

    pub(super) fn count_list_request(&mut self) {
        self.ledger.count_list_request();
    }

    #[inline]
    pub(super) fn has_releases(&self) -> bool {
        !self.releases.is_empty()
    }

    pub(super) fn take_releases(&mut self) -> Vec<Release> {
        std::mem::take(&mut self.releases)
    }

    #[inline]
    pub(super) fn history_mut(&mut self, key: ContainerKey) -> &mut History {
        &mut self.ledger[key].history
    }

    #[inline]
    pub(super) fn now(&self) -> Time {
        self.now
    }

    #[inline]
    pub(super) fn config(&self) -> &AllocatorConfig {
        &self.config
    }

    #[inline]
    pub(super) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    #[inline]
    pub(super) fn host_name(&self, host: HostId) -> &HostName {
        self.profiles.topology().name(host)
    }

    /// The profile of a container that has a worker or is about to get one. All such have one.
    #[inline]
    pub(super) fn profile_of(&self, key: ContainerKey) -> ProfileKey {
        self.ledger[key].profile().unwrap_or(ProfileKey::new(0))
    }

    #[inline]
    pub(super) fn size_of(&self, key: ContainerKey) -> &Resources {
        self.ledger[key].resources().unwrap_or_else(|| &self.profiles[self.profile_of(key)].size)
    }

    #[inline]
    pub(super) fn worker(&self, key: ContainerKey) -> Option<Worker> {
        let entry = &self.ledger[key];
        Some(Worker {
            id: entry.worker()?,
            container: entry.container().clone(),
            profile: self.profiles[entry.profile()?].id,
            state: match entry.state() {
                State::Pending => WorkerState::Pending,
                State::Running => WorkerState::Running,
                _ => WorkerState::Starting,
            },
            host: entry.host().map(|host| self.host_name(host).clone()),
            locality: entry.history.locality,
            resources: self.size_of(key).clone(),
            details: entry.details().cloned(),
            command: entry.history.has_command.then(|| self.commands.id_in(key)).flatten(),
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::allocator::Policies;
    use crate::model::{Profile, ProfileId};

    /// Books in which the default profile has asked for `target` containers.
    pub(in super::super) fn wanting(target: u32) -> (Books, ProfileKey) {
        let Policies { builder, tracker, .. } = Policies::default();
        let mut books =
            Books::new(AllocatorConfig::new(), Profiles::new(builder, None), Health::new(tracker));
        let profile = books.profiles.define(Profile::default(), &mut books.notices).unwrap();
        books.profiles.set_target(ProfileId::DEFAULT, target).unwrap();
        books.profiles.plan(Time::ZERO, &mut books.notices);
        (books, profile)
    }

    /// Enters a worker that runs on the host `a`.
    pub(in super::super) fn running(books: &mut Books, profile: ProfileKey) -> ContainerKey {
        let ((worker, key), host) =
            (books.issue_container(profile), books.profiles.add_host(&"a".into()));
        books.place(key, host.ok(), None, None);
        books.use_grant(key, worker, Locality::Anywhere);
        books.launch(key);
        books.make_running(key, 0);
        key
    }

    #[test]
    fn a_worker_that_is_given_up_and_then_exits_ends_once() {
        let (mut books, profile) = wanting(1);
        let key = running(&mut books, profile);
        books.dismiss(key, StopReason::Requested);
        assert_eq!((books.profiles[profile].running, books.profiles[profile].releasing), (0, 1));
        books.record_exit(key, Exit::from_code(137));
        assert_eq!((books.profiles[profile].releasing, books.hosts.held_on(HostId(0))), (0, 0));
        assert_eq!((books.counters.ended(), books.counters.failed()), (1, 0));
    }

    #[test]
    fn a_release_goes_ten_times_and_time_out_of_touch_does_not_count() {
        let (mut books, profile) = wanting(1);
        let key = running(&mut books, profile);
        books.dismiss(key, StopReason::Requested);
        for round in 1..=30 {
            books.advance(Time::from_secs(30 * round));
            books.expire(round <= 15);
        }
        let at_node =
            Vec::from_iter(books.take_releases().iter().map(|release| release.stop_at_node));
        assert_eq!((at_node.len(), &at_node[..2]), (10, &[true, false][..]));
        assert_eq!(books.ledger().live(), 0);
    }
}
