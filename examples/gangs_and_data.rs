//! A query's driver on tokio. Scans leave their output on the workers, and a gang of joins then
//! reads it. Those workers are kept while they are idle, and lost output is made again.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender as Sender, unbounded_channel as channel};
use tokio::time::{Instant, sleep, timeout};
use wharfinger::app::{Application, ApplicationConfig, ApplicationNotice, Work};
use wharfinger::message::{Create, FinalStatus};
use wharfinger::task::{Assignment, Outcome, ScalingConfig, Task, TaskNotice};
use wharfinger::transport::{Driver, Provisioned, Provisioner};
use wharfinger::{Exit, ExitCause, Profile, Time, WorkerId};

const SCANS: [u64; 4] = [0, 1, 2, 3];
const JOINS: [u64; 3] = [10, 11, 12];

/// Each worker is a tokio task with a channel, where a real host would have a process.
struct Pool {
    inboxes: HashMap<WorkerId, Sender<Assignment>>,
    results: Sender<Assignment>,
}

impl Provisioner for Pool {
    fn create(&mut self, order: &Create) -> Result<(), Box<dyn Error>> {
        let (inbox, mut assignments) = channel();
        self.inboxes.insert(order.worker(), inbox);
        let results = self.results.clone();
        tokio::spawn(async move {
            while let Some(assignment) = assignments.recv().await {
                sleep(Duration::from_millis(50)).await;
                results.send(assignment).ok();
            }
        });
        Ok(())
    }

    fn stop(&mut self, worker: WorkerId) {
        self.inboxes.remove(&worker);
    }
}

/// The query's own state. The key of a scan's output is its task's number.
#[derive(Default)]
struct Query {
    done: BTreeSet<u64>,
    joining: bool,
}

impl Query {
    fn follow(&mut self, now: Time, app: &mut Application) -> anyhow::Result<()> {
        while let Some(notice) = app.poll_notice() {
            println!("{now:>8}  {notice}");
            match notice {
                ApplicationNotice::Task(TaskNotice::Ended {
                    task,
                    outcome: Outcome::Succeeded,
                    ..
                }) => drop(self.done.insert(task.get())),
                ApplicationNotice::Task(TaskNotice::HoldsLost { keys, .. }) => {
                    for key in keys {
                        let scan: u64 = key.parse()?;
                        self.done.remove(&scan);
                        app.submit(now, Task::new(scan))?;
                    }
                }
                _ => {}
            }
        }
        if !self.joining && SCANS.iter().all(|scan| self.done.contains(scan)) {
            self.joining = true;
            app.submit_gang(now, JOINS.map(Task::new))?;
            app.finish_when_done();
        }
        if JOINS.iter().all(|join| self.done.contains(join)) {
            SCANS.iter().for_each(|scan| app.release_hold(now, &scan.to_string()));
        }
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let scaling = ScalingConfig::new().with_max(4).with_ramp_up(Duration::ZERO);
    let scaling = scaling.with_idle_timeout(Duration::from_millis(10));
    let config = ApplicationConfig::new().with_workers(Profile::default(), scaling);
    let mut app = Application::new(config.with_fail_fast(true))?;
    SCANS.into_iter().try_for_each(|scan| app.submit(Time::ZERO, Task::new(scan)))?;

    let (results, mut finished) = channel();
    let mut driver = Driver::new(Provisioned::new(Pool { inboxes: HashMap::new(), results }));
    let (mut query, mut crashed, origin) = (Query::default(), false, Instant::now());
    let clock = || Time::from(origin.elapsed());
    loop {
        driver.step(clock(), &mut app);
        while let Some(work) = app.poll_work() {
            match work {
                Work::Start(start) => {
                    driver.transport().provisioner().inboxes[&start.worker()].send(start)?
                }
                Work::Stop { attempt, .. } => app.stopped(clock(), attempt),
                _ => {}
            }
        }
        query.follow(clock(), &mut app)?;
        if let Some(report) = app.final_report() {
            println!("The query {report}.");
            anyhow::ensure!(report.status() == FinalStatus::Succeeded, "{report}");
            return Ok(());
        }

        let wait = driver.poll_timeout(&app).unwrap_or(Time::MAX).since(clock());
        let Ok(Some(ended)) = timeout(wait, finished.recv()).await else { continue };
        match ended.task().get() {
            join if JOINS.contains(&join) => app.succeeded(clock(), ended.attempt()),
            scan => app.succeeded_holding(clock(), ended.attempt(), &scan.to_string())?,
        }
        // The first worker to write its output dies with it.
        if !std::mem::replace(&mut crashed, true) {
            app.worker_lost(clock(), ended.worker(), Exit::new(ExitCause::NodeLost));
        }
    }
}
