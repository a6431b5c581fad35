//! A tracker and a clock, with verbs that let a test read as a script.

use std::time::Duration;

use wharfinger::failure::{
    BlacklistChange, BlacklistReason, DefaultFailureTracker, ExitContext, FailureConfig,
    FailureTracker, Scale, TaskContext, Verdict,
};
use wharfinger::{Exit, ExitCause, HostName, ProfileId, Time};

pub(crate) const MILLI: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);
pub(crate) const NOTHING: [&str; 0] = [];

#[derive(Clone, Default)]
pub(crate) struct Script {
    pub(crate) tracker: DefaultFailureTracker,
    pub(crate) now: Time,
}

impl Script {
    pub(crate) fn new(config: FailureConfig) -> Self {
        Self { tracker: DefaultFailureTracker::new(config).unwrap(), now: Time::ZERO }
    }

    /// The defaults, on a cluster of `hosts`.
    pub(crate) fn on_hosts(hosts: u32) -> Self {
        let mut script = Self::default();
        script.scale(0, hosts);
        script
    }

    pub(crate) fn waits(&mut self, span: Duration) -> &mut Self {
        self.now += span;
        self
    }

    pub(crate) fn scale(&mut self, target: u64, hosts: u32) -> &mut Self {
        self.tracker.set_scale(self.now, &Scale::new().with_target(target).with_hosts(hosts));
        self
    }

    pub(crate) fn excludes(&mut self, hosts: &[&str]) -> &mut Self {
        let hosts: Vec<_> = hosts.iter().copied().map(HostName::from).collect();
        self.tracker.set_excluded(self.now, &hosts).unwrap();
        self
    }

    /// A container that ran for `ran_for` on `host` ends.
    pub(crate) fn ends(&mut self, host: &str, cause: ExitCause, ran_for: Duration) -> Verdict {
        let (exit, host) = (Exit::new(cause), host.into());
        let context = ExitContext::new(&exit).with_host(&host).with_ran_for(ran_for);
        self.tracker.record_exit(self.now, &context)
    }

    /// Containers that had started well fail on `host`.
    pub(crate) fn fails(&mut self, host: &str, times: u32) -> &mut Self {
        for _ in 0..times {
            self.ends(host, ExitCause::Failed, MINUTE);
        }
        self
    }

    /// Containers fail before they start, on no known host.
    pub(crate) fn starts_fail(&mut self, times: u32) -> &mut Self {
        for _ in 0..times {
            let exit = Exit::new(ExitCause::LaunchFailed);
            self.tracker.record_exit(self.now, &ExitContext::new(&exit));
        }
        self
    }

    pub(crate) fn loses(&mut self, host: &str) -> &mut Self {
        self.tracker.record_host_lost(self.now, &host.into());
        self
    }

    pub(crate) fn regains(&mut self, host: &str) -> &mut Self {
        self.tracker.record_host_back(self.now, &host.into());
        self
    }

    pub(crate) fn task(&mut self, host: &str, succeeded: bool) -> &mut Self {
        let host = host.into();
        let task = if succeeded { TaskContext::success } else { TaskContext::failure };
        self.tracker.record_task(self.now, &task(&host));
        self
    }

    pub(crate) fn failures(&self) -> u32 {
        self.tracker.failures(self.now)
    }

    pub(crate) fn failures_on(&self, host: &str) -> u32 {
        self.tracker.failures_on(self.now, &host.into())
    }

    pub(crate) fn gave_up(&self) -> bool {
        self.tracker.is_budget_spent()
    }

    /// What is left of the default profile's back-off.
    pub(crate) fn pause(&self) -> Duration {
        self.tracker.backoff_until(ProfileId::DEFAULT).unwrap_or_default().since(self.now)
    }

    /// What is left of the stay of `host` on the blacklist.
    pub(crate) fn stay(&self, host: &str) -> Duration {
        match self.tracker.blacklisted(&host.into()) {
            Some(BlacklistReason::Failures(until)) => until.since(self.now),
            _ => Duration::ZERO,
        }
    }

    /// The changes since the last look, as `+host` and `-host`.
    pub(crate) fn changes(&mut self) -> Vec<String> {
        let describe = |change| match change {
            BlacklistChange::Added(host) => format!("+{host}"),
            BlacklistChange::Removed(host) => format!("-{host}"),
            other => panic!("unexpected change {other:?}"),
        };
        std::iter::from_fn(|| self.tracker.poll_change(self.now)).map(describe).collect()
    }

    pub(crate) fn listed(&mut self) -> Vec<String> {
        self.changes();
        self.tracker.blacklist().iter().map(ToString::to_string).collect()
    }

    /// The script after a restart with `config`, on a clock that reads `now`.
    pub(crate) fn restarted(&self, config: FailureConfig, now: Time) -> Self {
        let mut restarted = Self { now, ..Self::new(config) };
        restarted.tracker.restore(now, &self.tracker.save(self.now)).unwrap();
        restarted
    }
}
