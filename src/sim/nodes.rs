//! Nodes on virtual time, whose workers run nothing.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::model::message::{Event, Launch, LaunchResult, Stop};
use crate::model::{ContainerId, Exit, ExitCause, HostName, Map, Time};
use crate::support::lock;
use crate::transport::NodeManager;

/// What becomes of a launch on a [`SimCluster`](super::SimCluster).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LaunchFate {
    /// The worker starts, and runs until it is ended.
    #[default]
    Runs,
    /// The worker starts, and ends by itself after this long.
    Exits(Duration, Exit),
    /// The node refuses to start the worker.
    Refused(Exit),
    /// The worker never starts, and the node says nothing.
    Stalls,
}

pub(super) type Workload = Box<dyn FnMut(&Launch) -> LaunchFate + Send>;

/// How the nodes behave. The cluster's handle changes it while the nodes read it.
#[derive(Default)]
pub(super) struct Behaviour {
    pub(super) workload: Option<Workload>,
    pub(super) faults: Map<HostName, LaunchFate>,
    pub(super) launch_delay: Duration,
    pub(super) stop_delay: Duration,
}

/// When a report is due, and its place among those of the same moment.
type Due = (Time, u64);

#[derive(Default)]
pub(super) struct VirtualNodes {
    pub(super) behaviour: Arc<Mutex<Behaviour>>,
    reports: BTreeMap<Due, Event>,
    /// The reports that a stop would cancel.
    planned: Map<ContainerId, [Option<Due>; 2]>,
    count: u64,
}

impl VirtualNodes {
    fn plan(&mut self, at: Time, report: Event) -> Due {
        self.count += 1;
        self.reports.insert((at, self.count), report);
        (at, self.count)
    }
}

impl NodeManager for VirtualNodes {
    fn launch(&mut self, now: Time, launch: Launch) {
        let mut behaviour = lock(&self.behaviour);
        let fault = behaviour.faults.get(launch.host()).cloned();
        let fate = fault.or_else(|| Some(behaviour.workload.as_mut()?(&launch)));
        let (start, id) = (now + behaviour.launch_delay, launch.container());
        drop(behaviour);

        let (result, end) = match fate.unwrap_or_default() {
            LaunchFate::Runs => (Some(LaunchResult::Accepted), None),
            LaunchFate::Exits(after, exit) => (Some(LaunchResult::Accepted), Some((after, exit))),
            LaunchFate::Refused(exit) => (Some(LaunchResult::Refused(exit)), None),
            LaunchFate::Stalls => (None, None),
        };
        let planned = [
            result.map(|result| self.plan(start, Event::Launched(id.clone(), result))),
            end.map(|(after, exit)| self.plan(start + after, Event::Exited(id.clone(), exit))),
        ];
        self.planned.insert(id.clone(), planned);
    }

    fn stop(&mut self, now: Time, stop: Stop) {
        let Some(planned) = self.planned.remove(stop.container()) else { return };
        for due in planned.iter().flatten() {
            self.reports.remove(due);
        }
        let end = now + lock(&self.behaviour).stop_delay;
        self.plan(end, Event::Exited(stop.container, Exit::new(ExitCause::Released)));
    }

    fn poll_result(&mut self, now: Time) -> Option<Event> {
        let report = self.reports.first_entry().filter(|first| first.key().0 <= now)?.remove();
        if let Event::Exited(id, _) | Event::Launched(id, LaunchResult::Refused(_)) = &report {
            self.planned.remove(id);
        }
        Some(report)
    }

    fn poll_result_timeout(&self) -> Option<Time> {
        self.reports.first_key_value().map(|((at, _), _)| *at)
    }
}
