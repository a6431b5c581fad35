//! An application on the embedded cluster, with workers that the test plays.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use wharfinger::allocator::{Allocator, Counts, Notice};
use wharfinger::app::{Application, ApplicationConfig, ApplicationNotice, Work};
use wharfinger::cluster::Node;
use wharfinger::device::Device;
use wharfinger::message::{FinalReport, View};
use wharfinger::sim::SimCluster;
use wharfinger::task::{Assignment, AttemptId, Failure, Outcome, ScalingConfig, Task, TaskNotice};
use wharfinger::transport::{
    ApplicationId, ContainerRecord, Driver, EmbeddedConfig, EmbeddedManager,
};
use wharfinger::{Bytes, ContainerId, HostName, Profile, Resources, Time};

pub(crate) const VIEWS: [View; 3] = [View::Ask, View::Create, View::Offer];

pub(crate) fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// So many hosts of four cores, in one rack.
pub(crate) fn cluster(config: impl Into<EmbeddedConfig>, hosts: u32) -> SimCluster {
    let node = Resources::new().with_cores(4).with_memory(Bytes::gib(32));
    SimCluster::new(config).with_racks(1, hosts, node).unwrap()
}

/// A host of four cores and one GPU.
pub(crate) fn gpu_node(name: &str) -> Node {
    let size = Resources::new().with_cores(4).with_memory(Bytes::gib(32));
    Node::new(name, size).with_devices([Device::new("gpu", "0")])
}

/// Workers of the default size with so many slots.
pub(crate) fn pool(slots: u32, scaling: ScalingConfig) -> ApplicationConfig {
    ApplicationConfig::new().with_workers(Profile::default().with_slots(slots), scaling)
}

/// How long an attempt takes, and its failure if it has one.
type Workload = Box<dyn FnMut(&Assignment) -> (Duration, Option<Failure>)>;

pub(crate) struct Scenario {
    pub(crate) cluster: SimCluster,
    pub(crate) id: ApplicationId,
    pub(crate) app: Application,
    pub(crate) driver: Driver<EmbeddedManager>,
    pub(crate) now: Time,
    pub(crate) starts: Vec<Assignment>,
    pub(crate) notices: Vec<ApplicationNotice>,
    pub(crate) outcomes: BTreeMap<u64, Outcome>,
    workload: Workload,
    results: BTreeMap<(Time, AttemptId), Option<Failure>>,
}

impl Scenario {
    pub(crate) fn new(cluster: SimCluster, config: ApplicationConfig) -> Self {
        Self::of(cluster, Application::new(config).unwrap())
    }

    pub(crate) fn of(cluster: SimCluster, app: Application) -> Self {
        let transport = cluster.connect();
        Self {
            id: transport.application(),
            driver: Driver::new(transport),
            cluster,
            app,
            now: Time::ZERO,
            starts: Vec::new(),
            notices: Vec::new(),
            outcomes: BTreeMap::new(),
            workload: Box::new(|_| (secs(10), None)),
            results: BTreeMap::new(),
        }
    }

    pub(crate) fn with_workload(
        self,
        workload: impl FnMut(&Assignment) -> (Duration, Option<Failure>) + 'static,
    ) -> Self {
        Self { workload: Box::new(workload), ..self }
    }

    /// Has every attempt run until the test ends it.
    pub(crate) fn endless(self) -> Self {
        self.with_workload(|_| (Duration::MAX, None))
    }

    /// The latest start of a task.
    pub(crate) fn start_of(&self, task: u64) -> Assignment {
        let start = self.starts.iter().rfind(|start| start.task().get() == task);
        start.unwrap_or_else(|| panic!("task {task} never started: {}", self.app.explain())).clone()
    }

    pub(crate) fn host_of(&self, task: u64) -> HostName {
        self.start_of(task).host().unwrap().clone()
    }

    pub(crate) fn container_of(&self, task: u64) -> ContainerId {
        let worker = Some(self.start_of(task).worker());
        self.containers().iter().find(|it| it.worker() == worker).unwrap().id().clone()
    }

    pub(crate) fn succeed_holding(&mut self, task: u64, key: &str) -> &mut Self {
        self.app.succeeded_holding(self.now, self.start_of(task).attempt(), key).unwrap();
        self
    }

    pub(crate) fn fail(&mut self, task: u64, failure: Failure) -> &mut Self {
        self.app.failed(self.now, self.start_of(task).attempt(), failure);
        self
    }

    /// How many notices have had these words.
    pub(crate) fn told(&self, words: &str) -> usize {
        self.notices.iter().filter(|notice| notice.to_string().contains(words)).count()
    }

    pub(crate) fn submit(&mut self, ids: std::ops::Range<u64>) -> &mut Self {
        ids.for_each(|id| self.app.submit(self.now, Task::new(id)).unwrap());
        self
    }

    pub(crate) fn step(&mut self) {
        while let Some(entry) = self.results.first_entry().filter(|due| due.key().0 <= self.now) {
            match entry.remove_entry() {
                ((_, attempt), None) => self.app.succeeded(self.now, attempt),
                ((_, attempt), Some(failure)) => self.app.failed(self.now, attempt, failure),
            }
        }
        self.driver.step(self.now, &mut self.app);
        assert_eq!(self.driver.take_error(), None);
        while let Some(work) = self.app.poll_work() {
            match work {
                Work::Start(start) => {
                    let (time, failure) = (self.workload)(&start);
                    self.results.insert((self.now + time, start.attempt()), failure);
                    self.starts.push(start);
                }
                Work::Stop { attempt, .. } => self.app.stopped(self.now, attempt),
                other => panic!("unexpected {other:?}"),
            }
        }
        while let Some(notice) = self.app.poll_notice() {
            match &notice {
                ApplicationNotice::Task(TaskNotice::Ended { task, outcome, .. }) => {
                    let earlier = self.outcomes.insert(task.get(), outcome.clone());
                    assert_eq!(earlier, None, "task {task} ended twice");
                }
                ApplicationNotice::CommandLaunched(start) => self.starts.push(start.clone()),
                ApplicationNotice::Allocator(Notice::PolicyFault(_) | Notice::Missed(_))
                | ApplicationNotice::Missed(_) => panic!("{notice}"),
                _ => {}
            }
            self.notices.push(notice);
        }
    }

    /// Steps, and calls `check` after each step, until `time` has passed or the application is over.
    pub(crate) fn watch(&mut self, time: Duration, mut check: impl FnMut(&Self)) -> &mut Self {
        let (end, mut steps_now) = (self.now + time, 0);
        while self.app.final_report().is_none() {
            self.step();
            check(self);
            let result = self.results.keys().next().map(|(at, _)| *at);
            let next = self.driver.poll_timeout(&self.app).into_iter().chain(result).min();
            match next {
                Some(next) if next <= self.now => steps_now += 1,
                _ if self.now == end || self.app.final_report().is_some() => break,
                next => (self.now, steps_now) = (next.map_or(end, |next| next.min(end)), 0),
            }
            assert!(steps_now < 1000, "it spins: {}", self.app.explain());
        }
        self
    }

    pub(crate) fn wait(&mut self, time: Duration) -> &mut Self {
        self.watch(time, |_| {})
    }

    pub(crate) fn finish(&mut self) -> FinalReport {
        self.app.finish_when_done();
        self.wait(secs(86_400)).report()
    }

    /// The report of an application that is over, holds nothing, and agrees with its manager.
    pub(crate) fn report(&self) -> FinalReport {
        let report = self.app.final_report().unwrap_or_else(|| panic!("{}", self.app.explain()));
        assert_eq!(self.cluster.final_report(self.id).as_ref(), Some(report));
        assert!(self.containers().is_empty() && self.cluster.asks(self.id).is_empty());
        assert!(self.app.master().workers().is_empty() && self.app.progress().is_done());
        assert_eq!((self.app.tasks().workers().count(), self.app.poll_timeout()), (0, None));
        report.clone()
    }

    pub(crate) fn containers(&self) -> Vec<ContainerRecord> {
        self.cluster.containers(self.id)
    }

    pub(crate) fn counts(&self) -> Counts {
        self.app.master().metrics().counts()
    }

    /// The hosts that were ever reported as blacklisted.
    pub(crate) fn blacklisted(&self) -> Vec<&str> {
        let hosts = self.notices.iter().filter_map(|notice| match notice {
            ApplicationNotice::Allocator(Notice::Blacklisted(host)) => Some(host.as_str()),
            _ => None,
        });
        BTreeSet::from_iter(hosts).into_iter().collect()
    }
}
