//! The bundled tracker.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::backoff::Backoff;
use super::blacklist::Blacklist;
use super::config::check_hosts;
use super::offenders::Offenders;
use super::peers::Peers;
use super::rows::{Row, deadline};
use super::window::Window;
use super::{
    BlacklistChange, BlacklistReason, ExitContext, FailureConfig, FailureTracker, Scale,
    TaskContext, Verdict,
};
use crate::model::{Error, ExitCause, HostName, PolicyState, ProfileId, Time};

const NAME: &str = "wharfinger.failure";
const VERSION: u32 = 1;
const LEAST_BUDGET: u32 = 3;

/// A failure budget, a back-off for each profile, and a blacklist that expires and has a cap.
///
/// | Cause | Against the application | Against the node |
/// |---|---|---|
/// | `Failed`, `LaunchFailed`, `Unresponsive` | yes | yes |
/// | `LimitExceeded`, `BadLaunchSpec` | yes | no |
/// | `NodeFault`; `NodeLost`, once for each loss | no | yes |
/// | `Succeeded`, `Preempted`, `Released`, `Aborted`, `Vanished` | no | no |
///
/// [`with_verdict`](Self::with_verdict) changes this table.
///
/// An exit for which [a task is to blame](ExitContext::is_task_to_blame) counts against neither.
/// A container that vanishes or is aborted early, or succeeds without having started, counts
/// toward the back-off alone.
///
/// Once a host is blacklisted for its failures, further failures of the containers that were
/// already there count against the host alone, and not against the budget.
///
/// ```
/// use wharfinger::failure::{BlacklistChange, DefaultFailureTracker, ExitContext, FailureTracker};
/// use wharfinger::{Exit, HostName, Time};
///
/// let mut tracker = DefaultFailureTracker::default();
/// let (host, crash) = (HostName::from("node7"), Exit::from_code(1));
/// for _ in 0..2 {
///     tracker.record_exit(Time::ZERO, &ExitContext::new(&crash).with_host(&host));
/// }
/// assert_eq!(tracker.poll_change(Time::ZERO), Some(BlacklistChange::Added(host.clone())));
///
/// let later = tracker.poll_timeout().unwrap();
/// assert_eq!(later, Time::from_secs(3600));
/// assert_eq!(tracker.poll_change(later), Some(BlacklistChange::Removed(host)));
/// ```
#[derive(Clone, Debug, Default)]
pub struct DefaultFailureTracker {
    config: FailureConfig,
    now: Time,
    /// Its target is the highest so far.
    scale: Scale,
    failures: Window<4096>,
    spent: bool,
    backoff: Backoff,
    offenders: Offenders,
    peers: Peers,
    list: Blacklist,
    rule: Option<Rule>,
}

type Judge = dyn Fn(&ExitContext<'_>, Verdict) -> Verdict + Send + Sync;

/// The caller's rule for verdicts. It runs before an exit is counted, so a panic in it leaves the
/// tracker whole.
struct Rule(AssertUnwindSafe<Arc<Judge>>);

impl Clone for Rule {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(Arc::clone(&self.0.0)))
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rule").finish_non_exhaustive()
    }
}

impl DefaultFailureTracker {
    /// A tracker that has seen nothing yet.
    ///
    /// # Errors
    /// A setting is out of range, or a static host's name is malformed.
    pub fn new(config: FailureConfig) -> Result<Self, Error> {
        config.check()?;
        Ok(Self { list: Blacklist::new(&config), config, ..Self::default() })
    }

    /// Lets `rule` judge each exit, given the verdict that it would otherwise get. The budget and
    /// the blacklist follow its answer. It replaces any earlier rule.
    ///
    /// A forgiven failure within ten seconds of the start still counts toward the back-off, so that
    /// a worker cannot restart in a busy loop. A [lost host](FailureTracker::record_host_lost) is no
    /// exit, and still counts against itself.
    ///
    /// Clones share the rule. It is not saved, so give it also to the tracker that restores.
    ///
    /// ```
    /// use wharfinger::failure::{DefaultFailureTracker, ExitContext, FailureTracker, Verdict};
    /// use wharfinger::{Exit, Time};
    ///
    /// let mut tracker = DefaultFailureTracker::default().with_verdict(|context, verdict| {
    ///     if context.exit().code() == Some(75) { Verdict::BLAMELESS } else { verdict }
    /// });
    /// for code in [75, 1] {
    ///     tracker.record_exit(Time::ZERO, &ExitContext::new(&Exit::from_code(code)));
    /// }
    /// assert_eq!(tracker.failures(Time::ZERO), 1);
    /// ```
    #[must_use]
    pub fn with_verdict(
        self,
        rule: impl Fn(&ExitContext<'_>, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self { rule: Some(Rule(AssertUnwindSafe(Arc::new(rule)))), ..self }
    }

    /// The count of failures at which the budget is spent, unless it is off.
    pub fn budget(&self) -> Option<u32> {
        let twice_the_target = self.scale.target().saturating_mul(2).try_into().unwrap_or(u32::MAX);
        let budget = self.config.max_failures.unwrap_or(twice_the_target.max(LEAST_BUDGET));
        self.config.budget.then_some(budget)
    }

    /// How many failures count against `host` at `now`. With the blacklist off, only its losses do.
    pub fn failures_on(&self, now: Time, host: &HostName) -> u32 {
        self.offenders.get(host).map_or(0, |record| record.strikes(now.max(self.now)))
    }

    #[inline]
    fn advance(&mut self, now: Time) -> Time {
        let now = self.now.advance(now);
        self.list.expire(now);
        now
    }

    /// Counts a failure against `host`. Returns true if the host is already blacklisted and the
    /// failure should not count against the application.
    #[inline]
    fn blame_host(&mut self, now: Time, host: &HostName) -> bool {
        let record = self.offenders.open(now, host);
        let too_often = record.strike(now, &self.config);
        if self.list.has_stay(host) {
            return record.take_pardon();
        }
        if too_often {
            self.sentence(now, host);
        }
        false
    }

    fn blame_loss(&mut self, now: Time, host: &HostName) {
        let record = self.offenders.open(now, host);
        record.lose(now);
        // A loss can lengthen the stay of a host that is already blacklisted, which a container's
        // failure cannot.
        if record.strike(now, &self.config) {
            self.sentence(now, host);
        }
    }

    fn sentence(&mut self, now: Time, host: &HostName) {
        // Excuse at most as many later failures there as the target, since the host cannot hold
        // more containers than that. Without this bound, a manager that ignores the blacklist could
        // fail containers for ever at no cost.
        let pardons = self.scale.target();
        let until = self.offenders.open(now, host).sentence(now, &self.config, pardons);
        self.list.begin_stay(host, until);
        self.enforce_cap();
    }

    fn enforce_cap(&mut self) {
        while let Some(oldest) = self.list.over_cap(self.config.cap, &self.scale) {
            self.reprieve(&oldest);
        }
    }

    fn reprieve(&mut self, host: &HostName) {
        if self.list.end_stay(host)
            && let Some(record) = self.offenders.get_mut(host)
        {
            record.reprieve();
        }
    }

    fn restore_row(&mut self, now: Time, row: &Row<'_>) -> Result<(), Error> {
        let config = &self.config;
        match (row.kind(), row.values) {
            ("spent", []) => self.spent = config.budget,
            ("scale", &[target, hosts, strangers]) => {
                let scale = Scale::new().with_target(target).with_hosts(row.narrow(hosts)?);
                self.scale = scale.with_strangers(row.narrow(strangers)?);
            }
            ("failures", _) => self.failures = Window::restore(now, config.window, row)?,
            ("excluded", []) => self.list.add_manual(&row.host()?, BlacklistReason::Excluded),
            ("stay", &[left]) if config.blacklist => {
                self.list.begin_stay(&row.host()?, deadline(now, left));
            }
            ("backoff", _) if config.backoff => self.backoff.restore(now, row)?,
            // What has been switched off since the state was saved no longer applies.
            ("stay", [_]) | ("backoff", _) => {}
            ("offender" | "strikes" | "loss", _) => self.offenders.restore(now, config, row)?,
            ("peer" | "odds" | "appeal", _) => self.peers.restore(now, row)?,
            _ => return Err(row.damaged()),
        }
        Ok(())
    }
}

fn verdict_on(cause: ExitCause) -> Verdict {
    use ExitCause::*;
    match cause {
        Failed | LaunchFailed | Unresponsive => Verdict::BOTH,
        LimitExceeded | BadLaunchSpec => Verdict::APPLICATION,
        NodeLost | NodeFault => Verdict::NODE,
        Succeeded | Preempted | Released | Aborted | Vanished => Verdict::BLAMELESS,
    }
}

/// A malformed name could not go into a blacklist or a snapshot, so it is taken as unknown.
#[inline]
fn is_named(host: &HostName) -> bool {
    host.check().is_ok()
}

impl FailureTracker for DefaultFailureTracker {
    fn record_exit(&mut self, now: Time, exit: &ExitContext<'_>) -> Verdict {
        let now = self.advance(now);
        let cause = exit.exit().cause();
        let usual = if exit.is_task_to_blame() { Verdict::BLAMELESS } else { verdict_on(cause) };
        let verdict = self.rule.as_ref().map_or(usual, |rule| (rule.0.0)(exit, usual));
        if verdict == Verdict::BLAMELESS {
            // Nobody is to blame, but replacing such containers at once would be a busy loop.
            let fizzled = match cause {
                ExitCause::Succeeded => exit.ran_for().is_none() && !exit.is_task_to_blame(),
                ExitCause::Aborted | ExitCause::Vanished => exit.ended_early(),
                ExitCause::NodeLost => false,
                _ => usual != Verdict::BLAMELESS && exit.ended_early(),
            };
            if fizzled && self.config.backoff {
                self.backoff.failed_start(now, &self.config, exit);
            } else if cause == ExitCause::Succeeded {
                self.backoff.good_start(exit.profile());
            }
            return verdict;
        }
        let host = exit.host().filter(|host| verdict.against_node() && is_named(host));
        if cause == ExitCause::NodeLost {
            let is_news = |host: &&HostName| {
                let record = self.offenders.get(host);
                !record.is_some_and(|record| record.loss_explains(now, exit.ran_for()))
            };
            if let Some(host) = host.filter(is_news) {
                self.blame_loss(now, host);
            }
        } else if self.config.blacklist && host.is_some_and(|host| self.blame_host(now, host)) {
            return Verdict::NODE;
        }
        if verdict.against_application() {
            let failures = self.failures.add(now, self.config.window);
            self.spent |= self.budget().is_some_and(|budget| failures >= budget);
        }
        if self.config.backoff && exit.ended_early() && cause != ExitCause::NodeLost {
            self.backoff.failed_start(now, &self.config, exit);
        }
        verdict
    }

    fn is_budget_spent(&self) -> bool {
        self.spent
    }

    fn failures(&self, now: Time) -> u32 {
        self.failures.count(now.max(self.now))
    }

    fn record_start(&mut self, now: Time, profile: ProfileId) {
        self.advance(now);
        self.backoff.good_start(profile);
    }

    fn record_task(&mut self, now: Time, task: &TaskContext<'_>) {
        let now = self.advance(now);
        let host = task.host();
        if !self.config.blacklist || !is_named(host) || self.list.has_stay(host) {
            return;
        }
        if task.succeeded() {
            return self.peers.success(host);
        }
        if self.peers.failure(now, host) {
            self.sentence(now, host);
        }
        while let Some(host) = self.peers.poll_acquitted(now) {
            if self.failures_on(now, &host) < self.config.host_failures {
                self.reprieve(&host);
            }
        }
    }

    fn record_host_lost(&mut self, now: Time, host: &HostName) {
        let now = self.advance(now);
        if is_named(host) && !self.offenders.get(host).is_some_and(|record| record.is_down(now)) {
            self.blame_loss(now, host);
        }
    }

    fn record_host_back(&mut self, now: Time, host: &HostName) {
        let now = self.advance(now);
        let record = self.offenders.get_mut(host);
        if let Some(until) = record.and_then(|record| record.come_back(now, &self.config)) {
            self.list.begin_stay(host, until);
            self.enforce_cap();
        }
    }

    fn set_scale(&mut self, now: Time, scale: &Scale) {
        self.advance(now);
        self.scale = scale.clone().with_target(scale.target().max(self.scale.target()));
        self.enforce_cap();
    }

    fn set_excluded(&mut self, now: Time, hosts: &[HostName]) -> Result<(), Error> {
        check_hosts(hosts)?;
        self.advance(now);
        self.list.set_excluded(hosts);
        self.enforce_cap();
        Ok(())
    }

    fn backoff_until(&self, profile: ProfileId) -> Option<Time> {
        self.backoff.until(profile)
    }

    fn blacklisted(&self, host: &HostName) -> Option<BlacklistReason> {
        self.list.reason(host)
    }

    fn blacklist(&self) -> Vec<HostName> {
        self.list.all().into_iter().map(|(host, _)| host).collect()
    }

    fn poll_change(&mut self, now: Time) -> Option<BlacklistChange> {
        self.advance(now);
        self.list.poll_change()
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.list.poll_timeout(self.now)
    }

    fn save(&self, now: Time) -> PolicyState {
        let now = { self.now }.advance(now);
        let mut state = PolicyState::new(NAME, VERSION);
        let (hosts, strangers) = (self.scale.hosts().unwrap_or(0), self.scale.strangers());
        state.push("scale", [self.scale.target(), hosts.into(), strangers.into()]);
        state.push("failures", self.failures.save(now));
        if self.spent {
            state.push("spent", []);
        }
        self.backoff.save(now, &mut state);
        self.list.save(now, &mut state);
        self.offenders.save(now, &mut state);
        self.peers.save(now, &mut state);
        state
    }

    fn restore(&mut self, now: Time, state: &PolicyState) -> Result<(), Error> {
        state.check(NAME, VERSION)?;
        let mut restored = Self::new(self.config.clone())?;
        let now = restored.advance(now);
        state.rows().try_for_each(|row| restored.restore_row(now, &Row::new(row)))?;
        restored.enforce_cap();
        *self = Self { rule: self.rule.take(), ..restored };
        Ok(())
    }
}
