//! Feeds a log to a job master on virtual time, and records what the master starts and stops.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wharfinger::cluster::{
    Executor, ExecutorId, ExecutorSpec, JobAction, JobEnd, JobId, JobMaster, JobMasterConfig,
    JobPolicies, JobSpec, JobUpdate, Node, NodeOrder, Pack, PreemptionConfig,
};
use wharfinger::share::{Order, QueueSpec};
use wharfinger::{Exit, ProfileId, Resources, Time};

use crate::schedule::{Outcome, Run};
use crate::swf::Job;
use crate::teams::Guarantees;

/// How often in a row the master may wake with nothing running and nothing more to arrive.
const MAX_IDLE_WAKE_UPS: u32 = 1000;

/// The exit code of a process that was killed.
const KILLED: i32 = 137;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum QueueOrder {
    /// The one that came first
    Arrival,
    /// The one with the least expected work
    Shortest,
}

pub(crate) struct Setup<'a> {
    pub(crate) nodes: u32,
    pub(crate) per_node: u32,
    /// Without them all jobs share one queue, and none is evicted.
    pub(crate) guarantees: Option<&'a Guarantees>,
    pub(crate) order: QueueOrder,
    /// In seconds.
    pub(crate) eviction_cost: u64,
}

impl Setup<'_> {
    fn master(&self, jobs: &[Job]) -> Result<JobMaster> {
        let order = match self.order {
            QueueOrder::Arrival => Order::Arrival,
            QueueOrder::Shortest => Order::Shortest,
        };
        let mut queues = vec![QueueSpec::new("default").with_order(order)];
        let mut config = JobMasterConfig::new().with_node_timeout(Duration::MAX);
        if let Some(guarantees) = self.guarantees {
            let groups = jobs.iter().filter_map(|job| job.group).chain(guarantees.groups());
            for group in groups.collect::<BTreeSet<_>>() {
                let queue = QueueSpec::new(queue_name(group).as_str()).with_order(order);
                queues.push(match guarantees.of(group) {
                    Some(processors @ 1..) => queue.with_guarantee(cores(processors)),
                    _ => queue,
                });
            }
            let reclaim = PreemptionConfig::new().with_reclaim(true).with_grace(Duration::ZERO);
            config = config.with_preemption(reclaim);
        }
        let tightest = Pack::new().with_order(NodeOrder::FewestFreeCores);
        let policies = JobPolicies::new().with_placement(tightest);
        let mut master = JobMaster::new(config.with_queues(queues), policies, 1)?;
        for index in 0..self.nodes {
            // Padding makes the order of the names that of the indexes.
            let node = Node::new(format!("{index:07}").as_str(), cores(self.per_node.into()));
            master.register_node(Time::ZERO, node)?;
        }
        Ok(master)
    }

    /// All that the master is told about a job. The run time is no part of it.
    fn spec(&self, job: &Job) -> Result<JobSpec> {
        let per_node = u64::from(self.per_node);
        let (whole, rest) = (u32::try_from(job.size / per_node)?, job.size % per_node);
        let nodes = ExecutorSpec::new(cores(per_node)).with_limit(whole);
        let remainder = ExecutorSpec::new(cores(rest)).with_limit(1);
        let name = job.number.to_string();
        let mut spec = match (whole, rest) {
            (0, _) => JobSpec::new(name, remainder),
            (_, 0) => JobSpec::new(name, nodes),
            _ => {
                JobSpec::new(name, nodes).with_executors(remainder.with_profile(ProfileId::new(1)))
            }
        };
        if let Some(group) = job.group.filter(|_| self.guarantees.is_some()) {
            spec = spec.with_queue(queue_name(group).as_str());
        }
        if let Some(user) = job.user {
            spec = spec.with_user(user.to_string().as_str());
        }
        if let Some(limit) = job.limit {
            spec = spec.with_time_limit(Duration::from_secs(limit));
        }
        Ok(spec.with_all_or_nothing(true).with_batch(true))
    }
}

fn cores(processors: u64) -> Resources {
    Resources::new().with_millicores(processors * 1000)
}

fn queue_name(group: u64) -> String {
    format!("group-{group}")
}

/// Replays `jobs`, which are in order of arrival, until the last has ended.
pub(crate) fn replay<'a>(setup: &Setup<'_>, jobs: &'a [Job]) -> Result<Vec<Outcome<'a>>> {
    let mut master = setup.master(jobs)?;
    let mut cluster = Cluster { eviction_cost: setup.eviction_cost, ..Cluster::default() };
    let mut arrivals = jobs.iter().peekable();
    let (mut now, mut idle_wake_ups) = (0, 0);
    loop {
        let time = Time::from_secs(now);
        ensure!(time < Time::MAX, "the replay runs past the end of the clock, 584 years on");
        // Exits come first, so that a job that runs exactly to its limit succeeds.
        while let Some(executors) = cluster.finish_next(now)? {
            for executor in executors {
                master.executor_exited(time, executor, Exit::from_code(0));
            }
        }
        while let Some(job) = arrivals.next_if(|job| job.submit <= now) {
            let id = master.submit(time, setup.spec(job)?).with_context(|| describe(job))?;
            cluster.add(id, job);
        }
        while let Some(action) = master.poll_action(time) {
            match action {
                JobAction::Launch(executor) => {
                    cluster.launch(now, &executor)?;
                    master.executor_started(time, executor.id());
                }
                JobAction::Kill { executor, .. } => {
                    cluster.kill(now, executor)?;
                    master.executor_exited(time, executor, Exit::from_code(KILLED));
                }
                JobAction::Tell(id, JobUpdate::Ended(end)) => cluster.end(now, id, end)?,
                _ => {}
            }
        }

        let arrival = arrivals.peek().map(|job| job.submit);
        let event = arrival.into_iter().chain(cluster.next_end()).min();
        let wake_up = master.poll_timeout().map(|time| whole_seconds(time).max(now + 1));
        if event.is_some() {
            idle_wake_ups = 0;
        } else {
            let Some((id, job)) = cluster.first_unfinished() else { return Ok(cluster.outcomes) };
            idle_wake_ups += 1;
            ensure!(
                wake_up.is_some() && idle_wake_ups <= MAX_IDLE_WAKE_UPS,
                "{} still waits when the cluster is idle: {}",
                describe(job),
                master.explain(id).map_or("it is unknown".into(), |status| status.to_string()),
            );
        }
        now = event.into_iter().chain(wake_up).min().unwrap_or(now);
    }
}

/// Rounds up, so that the master is never woken early.
fn whole_seconds(time: Time) -> u64 {
    let elapsed = time.since(Time::ZERO);
    elapsed.as_secs() + u64::from(elapsed.subsec_nanos() > 0)
}

fn describe(job: &Job) -> String {
    format!("job {} (line {})", job.number, job.line)
}

/// Stands in for the nodes: it runs what is launched, and alone knows when that will end.
#[derive(Default)]
struct Cluster<'a> {
    eviction_cost: u64,
    /// Of every job that has arrived, in that order.
    outcomes: Vec<Outcome<'a>>,
    unfinished: HashMap<JobId, Progress>,
    /// When each running job will end unless it is evicted.
    ends: BTreeSet<(u64, JobId)>,
}

struct Progress {
    /// Its place in `outcomes`.
    index: usize,
    /// The seconds of work left, not counting the current run.
    remaining: u64,
    current: Option<(Run, Vec<ExecutorId>)>,
}

impl<'a> Cluster<'a> {
    fn add(&mut self, id: JobId, job: &'a Job) {
        let index = self.outcomes.len();
        self.unfinished.insert(id, Progress { index, remaining: job.run_time, current: None });
        self.outcomes.push(Outcome { job, runs: Vec::new(), timed_out: false });
    }

    fn next_end(&self) -> Option<u64> {
        self.ends.first().map(|&(end, _)| end)
    }

    fn first_unfinished(&self) -> Option<(JobId, &'a Job)> {
        let (&id, progress) = self.unfinished.iter().min_by_key(|(_, progress)| progress.index)?;
        Some((id, self.outcomes[progress.index].job))
    }

    fn launch(&mut self, now: u64, executor: &Executor) -> Result<()> {
        let id = executor.id().job();
        let progress = self.unfinished.get_mut(&id).context("an ended job was launched")?;
        let job = self.outcomes[progress.index].job;
        ensure!(progress.remaining > 0, "{} was launched after it finished", describe(job));
        let (run, executors) = progress.current.get_or_insert_with(|| {
            let end = now + progress.remaining;
            self.ends.insert((end, id));
            (Run { start: now, end, nodes: Vec::new() }, Vec::new())
        });
        ensure!(run.start == now, "{} was not launched all at once", describe(job));
        let node = executor.node().as_str().parse()?;
        run.nodes.push((node, executor.resources().millicores() / 1000));
        executors.push(executor.id());
        Ok(())
    }

    /// The executors of a job whose work is done at `now`, if there is one.
    fn finish_next(&mut self, now: u64) -> Result<Option<Vec<ExecutorId>>> {
        match self.ends.first() {
            Some(&(end, id)) if end <= now => self.stop(now, id).map(Some),
            _ => Ok(None),
        }
    }

    /// The first kill stops the whole gang, and those of its other executors change nothing.
    fn kill(&mut self, now: u64, executor: ExecutorId) -> Result<()> {
        let current = self.unfinished.get(&executor.job()).and_then(|job| job.current.as_ref());
        if current.is_some_and(|(_, executors)| executors.contains(&executor)) {
            self.stop(now, executor.job())?;
        }
        Ok(())
    }

    /// Closes the job's current run, if it has one, and returns that run's executors.
    fn stop(&mut self, now: u64, id: JobId) -> Result<Vec<ExecutorId>> {
        let progress = self.unfinished.get_mut(&id).context("an unknown job was stopped")?;
        let Some((mut run, executors)) = progress.current.take() else { return Ok(Vec::new()) };
        self.ends.remove(&(run.end, id));
        // What is launched and killed at one instant never ran, and loses nothing.
        if run.start < now {
            let Outcome { job, runs, .. } = &mut self.outcomes[progress.index];
            let held: u64 = run.nodes.iter().map(|(_, count)| count).sum();
            ensure!(held == job.size, "{} got {held} of {} processors", describe(job), job.size);
            progress.remaining = match run.end - now {
                0 => 0,
                left => left + self.eviction_cost,
            };
            run.nodes.sort_unstable();
            runs.push(Run { end: now, ..run });
        }
        Ok(executors)
    }

    fn end(&mut self, now: u64, id: JobId, end: JobEnd) -> Result<()> {
        self.stop(now, id)?;
        let progress = self.unfinished.remove(&id).context("an unknown job ended")?;
        let outcome = &mut self.outcomes[progress.index];
        let (job, is_done) = (outcome.job, progress.remaining == 0);
        outcome.timed_out = !is_done && job.limit.is_some_and(|max| outcome.time_running() >= max);
        let succeeded = is_done && end == JobEnd::Succeeded;
        ensure!(succeeded || outcome.timed_out, "{} ended at {now} s: {end}", describe(job));
        Ok(())
    }
}
