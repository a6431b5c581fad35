//! Runs each job as an application, all on one embedded cluster.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wharfinger::app::{Application, ApplicationConfig, Work};
use wharfinger::cluster::Node;
use wharfinger::message::{FinalStatus, View};
use wharfinger::sim::SimCluster;
use wharfinger::task::{Assignment, AttemptId, ScalingConfig, Speculation, Task, TaskConfig};
use wharfinger::transport::{Driver, EmbeddedManager};
use wharfinger::{Bytes, HostName, Profile, RackName, Resources, Time};

use crate::rumen;

const SLOWDOWN: u64 = 10;
/// How often an attempt reports its progress. It is the heartbeat of Spark's executors.
const REPORT_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Speculate {
    /// None.
    Off,
    /// Those that Spark's default rule picks.
    Spark,
    /// Those that this library's defaults pick.
    On,
    /// The same, with a progress report from each attempt every 10 s.
    Progress,
}

impl Speculate {
    fn config(self) -> Option<Speculation> {
        let spark = Speculation::new()
            .with_quorum_percent(90)
            .with_slowness_percent(300)
            .with_min_run_time(Duration::from_millis(100));
        match self {
            Self::Off => None,
            Self::Spark => {
                Some(spark.with_max_copies_percent(u32::MAX).with_max_copies_per_task(1))
            }
            Self::On | Self::Progress => Some(Speculation::new()),
        }
    }
}

/// The cluster that a trace is replayed on.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub(crate) hosts: &'a [(HostName, RackName)],
    pub(crate) slots: NonZeroU16,
    pub(crate) slow: &'a HashSet<HostName>,
    pub(crate) speculate: Speculate,
}

/// What came of one job. Times count from the first submission.
pub(crate) struct JobRun<'a> {
    pub(crate) job: &'a rumen::Job,
    pub(crate) submitted: Time,
    /// In the order in which they ended.
    pub(crate) attempts: Vec<AttemptRun<'a>>,
}

pub(crate) struct AttemptRun<'a> {
    pub(crate) task: &'a rumen::Task,
    pub(crate) host: HostName,
    pub(crate) start: Time,
    pub(crate) end: Time,
    pub(crate) is_copy: bool,
    pub(crate) has_won: bool,
}

/// Replays `jobs`, which are in order of submission, and returns their runs in that order.
pub(crate) fn replay<'a>(setting: Setting<'a>, jobs: &'a [rumen::Job]) -> Result<Vec<JobRun<'a>>> {
    let cluster = SimCluster::new(View::Ask);
    for (host, rack) in setting.hosts {
        let node = Node::new(host.as_str(), room_for(setting.slots.get())).with_rack(rack);
        cluster.add_node(Time::ZERO, node).with_context(|| format!("cannot add host {host}"))?;
    }
    let origin = jobs.first().map_or(0, |job| job.submit_time);
    let arrival = |job: &rumen::Job| Time::from_millis(job.submit_time - origin);

    let (mut to_come, mut running, mut runs) = (jobs.iter().peekable(), Vec::new(), Vec::new());
    while to_come.peek().is_some() || !running.is_empty() {
        let wake_ups = running.iter_mut().map(Running::poll_timeout);
        let next_arrival = to_come.peek().map(|job| arrival(job));
        let wake_ups: Vec<_> = wake_ups.chain([next_arrival]).collect();
        let now = cluster.advance(wake_ups).context("the replay has stalled")?;

        while let Some(job) = to_come.next_if(|job| arrival(job) <= now) {
            let started = Running::submit(now, job, &cluster, setting);
            running.push(started.with_context(|| format!("job {}", job.id))?);
        }
        for job in &mut running {
            job.step(now).with_context(|| format!("job {}", job.run.job.id))?;
        }
        let finished = running.extract_if(.., |job| job.app.final_report().is_some());
        runs.extend(finished.map(|job| job.run));
    }
    runs.sort_by_key(|run| (run.submitted, &run.job.id));
    Ok(runs)
}

fn room_for(slots: u16) -> Resources {
    Resources::new().with_cores(slots.into()).with_memory(Bytes::gib(slots.into()))
}

/// A job that has arrived and has not finished.
struct Running<'a> {
    setting: Setting<'a>,
    app: Application,
    driver: Driver<EmbeddedManager>,
    /// The attempts that run, each with the end that it would have alone.
    live: HashMap<AttemptId, AttemptRun<'a>>,
    /// When each next ends or reports.
    agenda: BTreeSet<(Time, AttemptId)>,
    run: JobRun<'a>,
}

impl<'a> Running<'a> {
    fn submit(
        now: Time,
        job: &'a rumen::Job,
        cluster: &SimCluster,
        setting: Setting<'a>,
    ) -> Result<Self> {
        let one_slot = Profile::new(room_for(1)).with_overhead(Bytes::ZERO);
        // As in MapReduce, each attempt has a container of its own.
        let tasks = TaskConfig::new().with_reuse(false);
        let config = ApplicationConfig::new()
            .with_tasks(
                setting.speculate.config().into_iter().fold(tasks, TaskConfig::with_speculation),
            )
            .with_workers(one_slot, ScalingConfig::default().with_ramp_up(Duration::ZERO));
        let mut app = Application::new(config)?;
        for (host, rack) in setting.hosts {
            app.set_rack(now, host.clone(), Some(rack.clone()))?;
        }
        // A task's id is its place among the job's maps.
        for (id, map) in (0..).zip(&job.map_tasks) {
            if map.duration_ms()?.is_some() {
                let submitted = app.submit(now, Task::new(id).with_hosts(map.replicas()));
                submitted.with_context(|| format!("task {}", map.id))?;
            }
        }
        app.finish_when_done();
        let (driver, run) =
            (Driver::new(cluster.connect()), JobRun { job, submitted: now, attempts: Vec::new() });
        Ok(Self { setting, app, driver, live: HashMap::new(), agenda: BTreeSet::new(), run })
    }

    fn poll_timeout(&mut self) -> Option<Time> {
        self.driver
            .poll_timeout(&self.app)
            .into_iter()
            .chain(self.agenda.first().map(|it| it.0))
            .min()
    }

    fn step(&mut self, now: Time) -> Result<()> {
        while let Some(&(at, id)) = self.agenda.first().filter(|(at, _)| *at <= now) {
            self.agenda.remove(&(at, id));
            self.report(now, id);
            self.carry_out(now)?;
        }
        self.driver.step(now, &mut self.app);
        self.carry_out(now)?;
        if let Some(report) = self.app.final_report() {
            ensure!(report.status() == FinalStatus::Succeeded, "{report}");
        }
        self.driver.take_error().map_or(Ok(()), |error| Err(error.into()))
    }

    fn carry_out(&mut self, now: Time) -> Result<()> {
        while let Some(work) = self.app.poll_work() {
            match work {
                Work::Start(start) => self.start(now, &start)?,
                Work::Stop { attempt, .. } => {
                    self.end(now, attempt, false);
                    self.app.stopped(now, attempt);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn start(&mut self, now: Time, start: &Assignment) -> Result<()> {
        let task = &self.run.job.map_tasks[start.task().get() as usize];
        let host = start.host().context("a task runs on no host")?.clone();
        let slowdown = if self.setting.slow.contains(&host) { SLOWDOWN } else { 1 };
        let end =
            now + Duration::from_millis(task.duration_ms()?.unwrap_or(0).saturating_mul(slowdown));
        let run =
            AttemptRun { task, host, start: now, end, is_copy: start.is_copy(), has_won: false };
        self.live.insert(start.attempt(), run);
        self.expect(now, start.attempt(), end);
        Ok(())
    }

    /// Tells the application how far an attempt has come, unless it has been stopped.
    fn report(&mut self, now: Time, id: AttemptId) {
        let Some(&AttemptRun { start, end, .. }) = self.live.get(&id) else { return };
        if end <= now {
            self.end(now, id, true);
            self.app.succeeded(now, id);
        } else {
            self.app.report_progress(now, id, now.since(start).div_duration_f64(end.since(start)));
            self.expect(now, id, end);
        }
    }

    fn expect(&mut self, now: Time, id: AttemptId, end: Time) {
        let reports = self.setting.speculate == Speculate::Progress;
        self.agenda.insert((if reports { end.min(now + REPORT_EVERY) } else { end }, id));
    }

    fn end(&mut self, end: Time, id: AttemptId, has_won: bool) {
        self.run.attempts.extend(self.live.remove(&id).map(|run| AttemptRun {
            end,
            has_won,
            ..run
        }));
    }
}
