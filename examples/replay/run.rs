//! Runs each job as an application, all on one embedded cluster.

use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wharfinger::app::{Application, ApplicationConfig, ApplicationNotice};
use wharfinger::cluster::Node;
use wharfinger::launch::LaunchSpec;
use wharfinger::message::{FinalStatus, Launch, View};
use wharfinger::sim::{LaunchFate, SimCluster};
use wharfinger::task::{ScalingConfig, Task, TaskNotice};
use wharfinger::transport::{Driver, EmbeddedManager};
use wharfinger::{Bytes, Exit, HostName, Profile, RackName, Resources, Time};

use crate::rumen;

/// What came of one job. Times count from the first submission.
pub(crate) struct JobRun<'a> {
    pub(crate) job: &'a rumen::Job,
    pub(crate) submitted: Time,
    /// In the order in which their ends were reported.
    pub(crate) tasks: Vec<TaskRun<'a>>,
}

pub(crate) struct TaskRun<'a> {
    pub(crate) task: &'a rumen::Task,
    pub(crate) host: HostName,
    pub(crate) start: Time,
    pub(crate) end: Time,
}

/// Replays `jobs`, which are in order of submission, and returns their runs in that order.
pub(crate) fn replay<'a>(
    hosts: &[(HostName, RackName)],
    slots: NonZeroU16,
    jobs: &'a [rumen::Job],
) -> Result<Vec<JobRun<'a>>> {
    let cluster = SimCluster::new(View::Ask).with_workload(sleep);
    for (host, rack) in hosts {
        let node = Node::new(host.as_str(), room_for(slots.get())).with_rack(rack);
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
            let started = Running::submit(now, job, &cluster, hosts);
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

/// What the cluster's nodes do with the command `sleep-ms N`.
fn sleep(launch: &Launch) -> LaunchFate {
    let millis = launch.spec().argv().last().and_then(|arg| arg.as_literal()?.parse().ok());
    match millis {
        Some(millis) => LaunchFate::Exits(Duration::from_millis(millis), Exit::from_code(0)),
        None => LaunchFate::Refused(Exit::from_code(2)),
    }
}

/// A job that has arrived and has not finished.
struct Running<'a> {
    app: Application,
    driver: Driver<EmbeddedManager>,
    /// When each map was launched. A task's id is its place among the job's maps.
    starts: Vec<Time>,
    run: JobRun<'a>,
}

impl<'a> Running<'a> {
    fn submit(
        now: Time,
        job: &'a rumen::Job,
        cluster: &SimCluster,
        hosts: &[(HostName, RackName)],
    ) -> Result<Self> {
        let one_slot = Profile::new(room_for(1)).with_overhead(Bytes::ZERO);
        let config = ApplicationConfig::new()
            .with_commands(true)
            .with_workers(one_slot, ScalingConfig::default().with_ramp_up(Duration::ZERO));
        let mut app = Application::new(config)?;
        for (host, rack) in hosts {
            app.set_rack(now, host.clone(), Some(rack.clone()))?;
        }
        for (id, map) in (0..).zip(&job.map_tasks) {
            let Some(millis) = map.duration_ms()? else { continue };
            let command = LaunchSpec::new("sleep-ms").with_arg(millis.to_string());
            let submitted =
                app.submit_command(now, Task::new(id).with_hosts(map.replicas()), command);
            submitted.with_context(|| format!("task {}", map.id))?;
        }
        app.finish_when_done();
        Ok(Self {
            app,
            driver: Driver::new(cluster.connect()),
            starts: vec![now; job.map_tasks.len()],
            run: JobRun { job, submitted: now, tasks: Vec::new() },
        })
    }

    fn poll_timeout(&mut self) -> Option<Time> {
        self.driver.poll_timeout(&self.app)
    }

    fn step(&mut self, now: Time) -> Result<()> {
        self.driver.step(now, &mut self.app);
        while let Some(notice) = self.app.poll_notice() {
            match notice {
                ApplicationNotice::CommandLaunched(launch) => {
                    self.starts[launch.task().get() as usize] = now;
                }
                ApplicationNotice::Task(TaskNotice::AttemptSucceeded { attempt, host, .. }) => {
                    let map = attempt.task().get() as usize;
                    let (task, start) = (&self.run.job.map_tasks[map], self.starts[map]);
                    // The slot was freed when the command ended. The news has waited for a heartbeat.
                    let end = start + Duration::from_millis(task.duration_ms()?.unwrap_or(0));
                    ensure!(end <= now, "task {} ended before its time", task.id);
                    let host = host.context("a task ran on no host")?;
                    self.run.tasks.push(TaskRun { task, host, start, end });
                }
                _ => {}
            }
        }
        if let Some(report) = self.app.final_report() {
            ensure!(report.status() == FinalStatus::Succeeded, "{report}");
        }
        self.driver.take_error().map_or(Ok(()), |error| Err(error.into()))
    }
}
