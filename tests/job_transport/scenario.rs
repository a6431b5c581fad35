//! An application, its cluster, and a connection between them that can break.

use std::ops::Range;
use std::time::Duration;

use wharfinger::allocator::{Allocator, Metrics, Notice};
use wharfinger::app::{Application, ApplicationConfig, ApplicationNotice, Work};
use wharfinger::cluster::{Executor, JobEnd, JobStatus};
use wharfinger::launch::LaunchSpec;
use wharfinger::message::FinalStatus;
use wharfinger::task::{Assignment, ScalingConfig, Task};
use wharfinger::transport::{Driver, JobTransport};
use wharfinger::{Bytes, Profile, Resources, WorkerId};

use crate::cluster::*;

pub(crate) fn profile(size: Resources) -> Profile {
    Profile::new(size).with_overhead(Bytes::ZERO).with_launch(LaunchSpec::new("worker"))
}

pub(crate) fn workers(count: u32) -> ApplicationConfig {
    ApplicationConfig::new().with_workers(profile(cores(1)), ScalingConfig::fixed(count))
}

pub(crate) fn commands() -> ApplicationConfig {
    let scaling = ScalingConfig::new().with_max(8).with_ramp_up(Duration::ZERO);
    ApplicationConfig::new().with_workers(profile(cores(1)), scaling).with_commands(true)
}

pub(crate) struct Scenario {
    pub(crate) cluster: Cluster,
    pub(crate) app: Application,
    pub(crate) driver: Driver<JobTransport>,
    /// Whether the driver's messages arrive.
    pub(crate) is_heard: bool,
    /// Whether the master's do.
    pub(crate) hears: bool,
    pub(crate) notices: Vec<Notice>,
    pub(crate) starts: Vec<Assignment>,
    config: ApplicationConfig,
}

impl Scenario {
    pub(crate) fn new(cluster: Cluster, config: ApplicationConfig) -> Self {
        let (app, driver) =
            (Application::new(config.clone()).unwrap(), Driver::new(JobTransport::new()));
        let (notices, starts) = Default::default();
        Self { cluster, app, driver, is_heard: true, hears: true, notices, starts, config }
    }

    /// So many workers run, on two nodes of two cores.
    pub(crate) fn running(count: u32) -> Self {
        let mut it = Self::new(Cluster::new([node("a", 2), node("b", 2)]), workers(count));
        assert_eq!(it.pass(1).metrics().counts().running(), u64::from(count));
        it
    }

    pub(crate) fn submit(&mut self, task: Task) -> &mut Self {
        self.app.submit(self.cluster.now, task).unwrap();
        self
    }

    /// Submits commands that succeed after `seconds`.
    pub(crate) fn submit_commands(&mut self, ids: Range<u64>, seconds: u32) -> &mut Self {
        for id in ids {
            let spec = exits(0, seconds).with_arg(id.to_string());
            self.app.submit_command(self.cluster.now, Task::new(id), spec).unwrap();
        }
        self
    }

    pub(crate) fn cut(&mut self) -> &mut Self {
        (self.is_heard, self.hears) = (false, false);
        self
    }

    pub(crate) fn reconnect(&mut self) -> &mut Self {
        (self.is_heard, self.hears) = (true, true);
        self.cluster.updates.clear();
        self.driver.transport_mut().reconnected();
        self
    }

    /// Replaces the driver by one that is restored from its snapshot, and returns the old one.
    pub(crate) fn restart_driver(&mut self) -> (Application, Driver<JobTransport>) {
        let now = self.cluster.now;
        let saved = self.cluster.wire.carry(self.app.save(now).unwrap());
        let life = saved.next_incarnation();
        self.replace_driver(Application::restore(saved, self.config.clone(), now, life).unwrap())
    }

    pub(crate) fn replace_driver(
        &mut self,
        app: Application,
    ) -> (Application, Driver<JobTransport>) {
        (self.is_heard, self.hears) = (true, true);
        self.cluster.updates.clear();
        let driver = std::mem::replace(&mut self.driver, Driver::new(JobTransport::new()));
        (std::mem::replace(&mut self.app, app), driver)
    }

    pub(crate) fn restart_master(&mut self) -> &mut Self {
        self.cluster.restore(self.cluster.save());
        self.reconnect()
    }

    /// One step of the application, and one of the cluster. The answers are then on their way.
    pub(crate) fn step(&mut self) -> &mut Self {
        for update in self.cluster.updates.drain(..).filter(|_| self.hears) {
            self.driver.transport_mut().handle_update(update);
        }
        self.driver.step(self.cluster.now, &mut self.app);
        assert_eq!(self.driver.take_error(), None);
        while let Some(work) = self.app.poll_work() {
            match work {
                Work::Start(start) => self.starts.push(start),
                Work::Stop { attempt, .. } => self.app.stopped(self.cluster.now, attempt),
                _ => {}
            }
        }
        while let Some(notice) = self.app.poll_notice() {
            match notice {
                ApplicationNotice::Allocator(notice) => self.notices.push(notice),
                ApplicationNotice::CommandLaunched(start) => self.starts.push(start),
                _ => {}
            }
        }
        while let Some(message) = self.driver.transport_mut().poll_message() {
            if self.is_heard {
                self.cluster.take(message).unwrap();
            }
        }
        self.cluster.step();
        self
    }

    /// Lets time pass, from one wake-up to the next.
    pub(crate) fn pass(&mut self, seconds: u32) -> &mut Self {
        let until = self.cluster.now + seconds * SECOND;
        for _ in 0..100_000 {
            if !self.step().cluster.updates.is_empty() {
                continue;
            }
            let wake_ups = [self.driver.poll_timeout(&self.app), self.cluster.poll_timeout()];
            match wake_ups.into_iter().flatten().min().filter(|&at| at <= until) {
                Some(at) => self.cluster.now = at.max(self.cluster.now),
                None => {
                    self.cluster.now = until;
                    return self;
                }
            }
        }
        panic!("it never comes to rest: {}", self.app.explain());
    }

    /// Runs the tasks to their ends. The application and its job succeed, and leave nothing behind.
    #[track_caller]
    pub(crate) fn succeeds(&mut self) -> &mut Self {
        self.app.finish_when_done();
        let status = self.pass(3600).app.final_report().map(|report| report.status());
        let (report, state) = (self.app.final_report(), self.app.explain());
        assert_eq!(status, Some(FinalStatus::Succeeded), "{report:?}\n{state}");
        assert_eq!(self.job_end(), Some(JobEnd::Succeeded));
        assert!(self.cluster.running.values().all(|it| it.id().job() != self.cluster.job));
        self
    }

    pub(crate) fn job_end(&mut self) -> Option<JobEnd> {
        match self.cluster.master.explain(self.cluster.job) {
            Some(JobStatus::Ended(end)) => Some(end),
            _ => None,
        }
    }

    pub(crate) fn metrics(&self) -> Metrics {
        self.app.master().metrics()
    }

    /// The job's executors that run.
    pub(crate) fn executors(&self) -> Vec<Executor> {
        let all = self.cluster.running.values();
        all.filter(|it| it.id().job() == self.cluster.job).cloned().collect()
    }

    /// Their nodes, in order.
    pub(crate) fn nodes(&self) -> Vec<String> {
        let mut nodes = Vec::from_iter(self.executors().iter().map(|it| it.node().to_string()));
        nodes.sort();
        nodes
    }

    /// The application has exactly the workers that run on the nodes, and there are `count`.
    #[track_caller]
    pub(crate) fn agrees_on(&mut self, count: usize) -> &mut Self {
        let mut own = Vec::from_iter(self.app.master().workers().iter().map(|it| it.id()));
        let mut real = Vec::from_iter(self.executors().iter().filter_map(Executor::worker));
        own.sort();
        real.sort();
        assert_eq!(own, real);
        assert_eq!((own.len(), self.metrics().counts().running()), (count, count as u64));
        self
    }

    /// The workers that have been warned, and not spared since.
    pub(crate) fn warned(&self) -> Vec<WorkerId> {
        let mut warned = Vec::new();
        for notice in &self.notices {
            match notice {
                Notice::Draining(worker, _) => warned.push(*worker),
                Notice::Resumed(worker) => warned.retain(|it| it != worker),
                _ => {}
            }
        }
        warned
    }

    /// How often the nodes have started this one of the [commands](Self::submit_commands).
    pub(crate) fn runs_of(&self, id: u64) -> usize {
        self.cluster.launched.iter().filter(|it| args(it).get(3) == Some(&id.to_string())).count()
    }
}
