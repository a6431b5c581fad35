//! A job master on a clock that jumps to the next wake-up, audited after every step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use wharfinger::cluster::*;
use wharfinger::device::Device;
use wharfinger::share::QueueSpec;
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

/// A gang that runs to completion.
pub(crate) fn batch(count: u32, each: u32) -> JobSpec {
    gang(count, each).with_batch(true)
}

/// A job of `count` executors, each with a core and `each` GPUs.
pub(crate) fn gpu_job(count: u32, each: u64) -> JobSpec {
    JobSpec::new("job", ExecutorSpec::new(cores(1).with_named("gpu", each)).with_limit(count))
}

pub(crate) fn gpu_node(id: &str, count: u32) -> Node {
    Node::new(id, cores(64)).with_devices(gpus(count, "T4"))
}

/// A queue that is guaranteed so many cores.
pub(crate) fn queue(name: &str, guarantee: u32) -> QueueSpec {
    QueueSpec::new(name).with_guarantee(cores(guarantee))
}

pub(crate) fn gpu_queue(name: &str, guarantee: u64) -> QueueSpec {
    QueueSpec::new(name).with_guarantee(Resources::new().with_named("gpu", guarantee))
}

pub(crate) const HOUR: u64 = 3600;
pub(crate) const GRACE: u64 = 30;

/// Workers that never time out, and jobs that may be overtaken for a minute and starve after two days.
pub(crate) fn patient() -> JobMasterConfig {
    let config = JobMasterConfig::new().with_node_timeout(Duration::MAX);
    config.with_reserve_after(secs(60)).with_starving_after(secs(48 * HOUR))
}

pub(crate) fn both_kinds() -> PreemptionConfig {
    PreemptionConfig::new().with_reclaim(true).with_by_priority(true).with_grace(secs(GRACE))
}

/// These queues, with both kinds of preemption.
pub(crate) fn preempting(queues: impl IntoIterator<Item = QueueSpec>) -> JobMasterConfig {
    patient().with_queues(queues).with_preemption(both_kinds())
}

pub(crate) struct Scenario {
    pub(crate) master: JobMaster,
    pub(crate) now: Time,
    /// Every action so far.
    pub(crate) log: Vec<JobAction>,
    /// Whether each launch is reported started at once.
    pub(crate) starts: bool,
    /// Whether each kill is confirmed at once.
    pub(crate) stops: bool,
    /// How long the executors of some jobs take to succeed, and when each will.
    pub(crate) lengths: BTreeMap<JobId, Duration>,
    pub(crate) ends: BTreeSet<(Time, ExecutorId)>,
    pub(crate) first_launches: BTreeMap<JobId, Time>,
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
        let (log, lengths, ends, first_launches) = Default::default();
        let (starts, stops) = (true, false);
        Self { master, now: Time::ZERO, log, starts, stops, lengths, ends, first_launches }
    }

    /// As [`with`](Self::with), on workers that confirm each kill at once.
    pub(crate) fn prompt(config: JobMasterConfig, workers: &[u32]) -> Self {
        Self { stops: true, ..Self::with(config, workers) }
    }

    /// The master's next life, on a new clock, once every worker has reported its executors.
    pub(crate) fn restarted(&self, config: JobMasterConfig) -> Self {
        let saved = self.master.save(self.now);
        let incarnation = saved.next_incarnation();
        let master = JobMaster::restore(saved, config, JobPolicies::new(), Time::ZERO, incarnation);
        let mut next = Self { stops: self.stops, ..Self::of(master.unwrap()) };
        next.settle();
        let jobs = self.master.jobs();
        let executors = Vec::from_iter(jobs.iter().flat_map(|(job, _)| self.live(*job)));
        for worker in self.master.inventory().nodes().map(|it| it.node().id()) {
            let here = executors.iter().filter(|it| it.node() == worker);
            next.report(worker.as_str(), &Vec::from_iter(here.map(Executor::id)));
        }
        next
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
            match &action {
                JobAction::Launch(executor) => self.launch(executor.id()),
                JobAction::Kill { executor, .. } if self.stops => {
                    self.master.executor_exited(self.now, *executor, Exit::from_code(143));
                }
                _ => {}
            }
            self.log.push(action);
            assert!(self.log.len() < 1_000_000, "it never settles");
        }
        self.master.audit().unwrap();
        assert!(self.master.poll_timeout().is_none_or(|next| next > self.now), "it would spin");
    }

    fn launch(&mut self, executor: ExecutorId) {
        self.first_launches.entry(executor.job()).or_insert(self.now);
        self.ends.extend(self.lengths.get(&executor.job()).map(|&it| (self.now + it, executor)));
        if self.starts {
            self.master.executor_started(self.now, executor);
        }
    }

    pub(crate) fn wait(&mut self, seconds: u64) {
        let until = self.now + secs(seconds);
        while let Some(next) = self.next_event().filter(|&next| next <= until) {
            self.now = self.now.max(next);
            while let Some(&(_, executor)) = self.ends.first().filter(|(at, _)| *at <= self.now) {
                self.ends.pop_first();
                self.master.executor_exited(self.now, executor, Exit::from_code(0));
            }
            self.settle();
        }
        self.now = until;
    }

    fn next_event(&self) -> Option<Time> {
        self.master.poll_timeout().into_iter().chain(self.ends.first().map(|(at, _)| *at)).min()
    }

    pub(crate) fn report(&mut self, worker: &str, running: &[ExecutorId]) {
        self.act(|master, now| master.report_executors(now, worker, running)).unwrap();
    }

    pub(crate) fn reconfigure(&mut self, config: JobMasterConfig) {
        self.act(|master, now| master.reconfigure(now, config)).unwrap();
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

    pub(crate) fn submit_to(&mut self, queue: &str, spec: JobSpec) -> JobId {
        self.submit(spec.with_queue(queue))
    }

    /// Submits a job whose executors each succeed after `seconds`.
    pub(crate) fn run(&mut self, spec: JobSpec, seconds: u64) -> JobId {
        let job = self.master.submit(self.now, spec).unwrap();
        self.lengths.insert(job, secs(seconds));
        self.settle();
        job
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

    /// How many executors a job has that are launching or running.
    pub(crate) fn held(&self, job: JobId) -> usize {
        self.live(job).len()
    }

    /// The ranks of those executors, sorted.
    pub(crate) fn ranks(&self, job: JobId) -> Vec<u32> {
        let mut ranks = Vec::from_iter(self.live(job).iter().filter_map(Executor::rank));
        ranks.sort_unstable();
        ranks
    }

    /// The second of a job's first launch.
    pub(crate) fn started(&self, job: JobId) -> Option<u64> {
        self.first_launches.get(&job).map(|at| at.as_millis() / 1000)
    }

    pub(crate) fn ended(&self, job: JobId) -> Option<JobEnd> {
        self.master.history().find(|it| it.id() == job).map(EndedJob::end)
    }

    /// The cores that a queue holds.
    pub(crate) fn used(&self, queue: &str) -> u64 {
        self.master.metrics().queue(queue).unwrap().used().millicores() / 1000
    }

    /// The job of each executor that was warned of an eviction, sorted.
    pub(crate) fn warned(&self) -> Vec<JobId> {
        let warned = self.log.iter().filter_map(|action| match action {
            JobAction::Tell(job, JobUpdate::Preempting { .. }) => Some(*job),
            _ => None,
        });
        let mut warned = Vec::from_iter(warned);
        warned.sort_unstable();
        warned
    }

    /// The job of each executor that was killed, sorted.
    pub(crate) fn killed(&self) -> Vec<JobId> {
        let mut killed = Vec::from_iter(self.kills().into_iter().map(|it| it.job()));
        killed.sort_unstable();
        killed
    }

    pub(crate) fn was_spared(&self, job: JobId) -> bool {
        self.told(job).any(|update| matches!(update, JobUpdate::Spared(_)))
    }

    /// Asserts that nothing more happens in a month without input.
    #[track_caller]
    pub(crate) fn stays_quiet(&mut self) {
        let before = self.log.len();
        self.wait(30 * 24 * HOUR);
        assert_eq!(self.log[before..].first(), None);
    }
}
