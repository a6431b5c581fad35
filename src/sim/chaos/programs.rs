//! What becomes of each container that is launched with a command.

use std::time::Duration;

use crate::model::launch::LaunchSpec;
use crate::model::message::Launch;
use crate::model::{Exit, Set};
use crate::sim::rng::Rng;
use crate::sim::{Fault, FaultCounts, LaunchFate};

pub(super) const FAILURE_PERCENT: u32 = 3;

#[derive(Debug)]
pub(super) struct Programs {
    rng: Rng,
    may_fail: bool,
    faults: FaultCounts,
    /// The commands that were started and would succeed.
    started: Set<u64>,
}

/// The command of a task. That of another application has no number, and never fails.
pub(super) fn spec(task: Option<u64>, duration: Duration) -> LaunchSpec {
    LaunchSpec::new(format!(
        "{}:{}",
        duration.as_millis(),
        task.map(|task| task.to_string()).unwrap_or_default()
    ))
}

impl Programs {
    pub(super) fn new(rng: Rng, may_fail: bool) -> Self {
        Self { rng, may_fail, faults: FaultCounts::default(), started: Set::default() }
    }

    pub(super) fn fate(&mut self, launch: &Launch) -> LaunchFate {
        let program = launch.spec().argv().first().map(ToString::to_string).unwrap_or_default();
        let Some((millis, task)) = program.split_once(':') else { return LaunchFate::Runs };
        let task = task.parse::<u64>().ok();
        let fails = task.is_some() && self.may_fail && self.rng.chance(FAILURE_PERCENT);
        match fails {
            true => self.faults.count(Fault::TaskFailed),
            false => self.started.extend(task),
        }
        LaunchFate::Exits(
            Duration::from_millis(millis.parse().unwrap_or(0)),
            Exit::from_code(fails.into()),
        )
    }

    pub(super) fn calm_down(&mut self) {
        self.may_fail = false;
    }

    pub(super) fn has_run(&self, task: u64) -> bool {
        self.started.contains(&task)
    }

    pub(super) fn faults(&self) -> &FaultCounts {
        &self.faults
    }
}
