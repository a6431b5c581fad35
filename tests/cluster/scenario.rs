//! A job master on a clock that jumps to the next wake-up, audited after every step.

use std::time::Duration;

use wharfinger::cluster::*;
use wharfinger::device::Device;
use wharfinger::{Bytes, Exit, Resources, Time};

pub(crate) fn cores(cores: u32) -> Resources {
    Resources::new().with_cores(cores)
}

pub(crate) fn size(count: u32, mib: u64) -> Resources {
    cores(count).with_memory(Bytes::mib(mib))
}

pub(crate) fn gpus(count: u32, model: &str) -> impl Iterator<Item = Device> {
    (0..count).map(move |at| Device::new("gpu", &at.to_string()).with_model(model))
}

pub(crate) fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

/// A job of `count` executors of `each` cores.
pub(crate) fn job(count: u32, each: u32) -> JobSpec {
    JobSpec::new("job", ExecutorSpec::new(cores(each)).with_limit(count))
}

pub(crate) fn gang(count: u32, each: u32) -> JobSpec {
    job(count, each).with_all_or_nothing(true)
}

/// Workers that never time out, and jobs that may be overtaken for a minute.
pub(crate) fn patient() -> JobMasterConfig {
    JobMasterConfig::new().with_node_timeout(Duration::MAX).with_reserve_after(secs(60))
}

pub(crate) struct Scenario {
    pub(crate) master: JobMaster,
    pub(crate) now: Time,
    /// Every action so far.
    pub(crate) log: Vec<JobAction>,
    /// Whether each launch is reported started at once.
    pub(crate) starts: bool,
}

impl Scenario {
    /// Workers `w1`, `w2` and so on, with these cores.
    pub(crate) fn new(workers: &[u32]) -> Self {
        Self::with(patient(), workers)
    }

    pub(crate) fn with(config: JobMasterConfig, workers: &[u32]) -> Self {
        let mut scenario = Self::of(JobMaster::new(config, JobPolicies::new(), 1).unwrap());
        for (number, &count) in (1..).zip(workers) {
            scenario.register(Node::new(format!("w{number}"), cores(count)));
        }
        scenario
    }

    pub(crate) fn of(master: JobMaster) -> Self {
        Self { master, now: Time::ZERO, log: Vec::new(), starts: true }
    }

    /// Gives the master an input, and takes all that follows from it.
    pub(crate) fn act<T>(&mut self, input: impl FnOnce(&mut JobMaster, Time) -> T) -> T {
        let result = input(&mut self.master, self.now);
        self.settle();
        result
    }

    pub(crate) fn settle(&mut self) {
        self.master.audit().unwrap();
        while let Some(action) = self.master.poll_action(self.now) {
            if let (JobAction::Launch(executor), true) = (&action, self.starts) {
                self.master.executor_started(self.now, executor.id());
            }
            self.log.push(action);
        }
        self.master.audit().unwrap();
        assert!(self.master.poll_timeout().is_none_or(|next| next > self.now), "it would spin");
    }

    pub(crate) fn wait(&mut self, seconds: u64) {
        let until = self.now + secs(seconds);
        while let Some(next) = self.master.poll_timeout().filter(|&next| next <= until) {
            self.now = self.now.max(next);
            self.settle();
        }
        self.now = until;
    }

    pub(crate) fn register(&mut self, node: Node) {
        self.act(|master, now| master.register_node(now, node)).unwrap();
    }

    pub(crate) fn disconnect(&mut self, worker: &str) {
        self.act(|master, now| master.remove_node(now, worker));
    }

    pub(crate) fn submit(&mut self, spec: JobSpec) -> JobId {
        self.act(|master, now| master.submit(now, spec)).unwrap()
    }

    pub(crate) fn exits(&mut self, executor: ExecutorId, code: i32) {
        self.act(|master, now| master.executor_exited(now, executor, Exit::from_code(code)));
    }

    /// Removes a job, and confirms each kill.
    pub(crate) fn finish(&mut self, job: JobId) {
        self.act(|master, now| master.remove_job(now, job));
        for (executor, _) in self.master.executors(job) {
            self.exits(executor.id(), 143);
        }
    }

    /// A job's executors that are launching or running, oldest first.
    pub(crate) fn live(&self, job: JobId) -> Vec<Executor> {
        let all = self.master.executors(job).into_iter();
        all.filter(|(_, state)| *state != ExecutorState::Killing).map(|(it, _)| it).collect()
    }

    pub(crate) fn first(&self, job: JobId) -> ExecutorId {
        self.live(job)[0].id()
    }

    /// The workers of those executors, sorted and joined by spaces.
    pub(crate) fn placed(&self, job: JobId) -> String {
        let mut workers: Vec<_> = self.live(job).iter().map(|it| it.node().to_string()).collect();
        workers.sort();
        workers.join(" ")
    }

    pub(crate) fn free_cores(&self, worker: &str) -> u64 {
        self.master.inventory().node(worker).unwrap().free().millicores() / 1000
    }

    pub(crate) fn why(&mut self, job: JobId) -> String {
        self.master.explain(job).unwrap().to_string()
    }

    pub(crate) fn failures(&self, job: JobId) -> u32 {
        self.master.failure_tracker(job).unwrap().failures(self.now)
    }

    pub(crate) fn told(&self, job: JobId) -> impl Iterator<Item = &JobUpdate> {
        self.log.iter().filter_map(move |action| match action {
            JobAction::Tell(to, update) if *to == job => Some(update),
            _ => None,
        })
    }

    /// How each of a job's lost executors ended.
    pub(crate) fn losses(&self, job: JobId) -> Vec<String> {
        let lost = self.told(job).filter_map(|update| match update {
            JobUpdate::Lost { exit, .. } => Some(exit.to_string()),
            _ => None,
        });
        lost.collect()
    }

    pub(crate) fn launches(&self) -> usize {
        self.log.iter().filter(|action| matches!(action, JobAction::Launch(_))).count()
    }

    pub(crate) fn kills(&self) -> Vec<ExecutorId> {
        let kills = self.log.iter().filter_map(|action| match action {
            JobAction::Kill { executor, .. } => Some(*executor),
            _ => None,
        });
        kills.collect()
    }
}
