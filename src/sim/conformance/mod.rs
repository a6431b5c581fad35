//! Checks a transport against the contract of the [`message`](crate::message) module.

mod ask;
mod create;
mod offer;
mod probe;
mod report;
mod session;
mod workers;

use std::time::Duration;

use self::probe::Probe;
pub use self::report::{ConformanceReport, Rule};
use crate::model::launch::LaunchSpec;
use crate::model::{Bytes, Profile, Resources, Time};
use crate::transport::{NodeManager, ResourceManager};

/// Checks a transport against the contract, in whichever view it has, and names each broken rule.
///
/// It plays one whole application: it registers, starts and ends a few workers, and finishes. Give
/// it a fresh transport to a quiet cluster with room for three workers.
#[derive(Clone, Debug)]
pub struct Conformance {
    lasting: LaunchSpec,
    exiting: LaunchSpec,
    exit_code: i32,
    profile: Profile,
    patience: Duration,
    quiet_time: Duration,
    call_limit: Duration,
}

impl Conformance {
    /// A check with two kinds of worker: `lasting` runs until it is stopped, and `exiting` soon
    /// ends by itself with `exit_code`. A code other than 0 proves more.
    pub fn new(lasting: LaunchSpec, exiting: LaunchSpec, exit_code: i32) -> Self {
        let small = Resources::new().with_cores(1).with_memory(Bytes::mib(128));
        Self {
            lasting,
            exiting,
            exit_code,
            profile: Profile::new(small).with_overhead(Bytes::ZERO),
            patience: Duration::from_secs(60),
            quiet_time: Duration::from_secs(2),
            call_limit: Duration::from_secs(2),
        }
    }

    /// Sets the workers' size and label. Default: one core and 128 MiB. The id and the launch spec
    /// are replaced.
    #[must_use]
    pub fn with_profile(self, profile: Profile) -> Self {
        Self { profile, ..self }
    }

    /// Sets how long to wait for what must happen. Default: 60 s. Only a broken rule, or a list
    /// that never comes, costs this long.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Sets how long to watch for what must not happen. Default: 2 s. It is spent several times in
    /// each check, and faults go unseen if it is shorter than the manager takes to place a worker.
    #[must_use]
    pub fn with_quiet_time(self, quiet_time: Duration) -> Self {
        Self { quiet_time, ..self }
    }

    /// Sets how long a call may take before it counts as blocking. Default: 2 s, which a busy
    /// machine does not reach by accident.
    #[must_use]
    pub fn with_call_limit(self, call_limit: Duration) -> Self {
        Self { call_limit, ..self }
    }

    /// Checks `manager`, and the node manager that comes with it.
    ///
    /// The caller supplies the clock: `wait` lets the given time pass, which may be none, and
    /// returns the time after that.
    pub fn check(
        &self,
        manager: &mut dyn ResourceManager,
        mut wait: impl FnMut(Duration) -> Time,
    ) -> ConformanceReport {
        session::check(Probe::new(self, manager, None, &mut wait))
    }

    /// Like [`check`](Self::check), for a node manager that is apart from the resource manager.
    pub fn check_pair(
        &self,
        manager: &mut dyn ResourceManager,
        nodes: &mut dyn NodeManager,
        mut wait: impl FnMut(Duration) -> Time,
    ) -> ConformanceReport {
        session::check(Probe::new(self, manager, Some(nodes), &mut wait))
    }
}
