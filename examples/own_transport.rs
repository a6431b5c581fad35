//! A caller's own transport on tokio. Each worker is a tokio task with a channel, where a real
//! caller would have a process and a connection.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender as Sender, unbounded_channel as channel};
use tokio::time::{Instant, sleep, timeout};
use wharfinger::app::{Application, ApplicationConfig, Work};
use wharfinger::message::{Create, FinalReport};
use wharfinger::task::{AttemptId, ScalingConfig, Task};
use wharfinger::transport::{Driver, Provisioned, Provisioner};
use wharfinger::{Profile, Time, WorkerId};

/// The whole transport: it creates workers and stops them.
struct Pool {
    inboxes: HashMap<WorkerId, Sender<AttemptId>>,
    results: Sender<AttemptId>,
}

impl Provisioner for Pool {
    fn create(&mut self, order: &Create) -> Result<(), Box<dyn std::error::Error>> {
        println!("worker {} starts", order.worker());
        let (inbox, mut attempts) = channel();
        self.inboxes.insert(order.worker(), inbox);
        let results = self.results.clone();
        tokio::spawn(async move {
            while let Some(attempt) = attempts.recv().await {
                sleep(Duration::from_millis(20)).await;
                results.send(attempt).ok();
            }
        });
        Ok(())
    }

    fn stop(&mut self, worker: WorkerId) {
        println!("worker {worker} stops");
        self.inboxes.remove(&worker);
    }
}

async fn run(mut app: Application) -> FinalReport {
    let (results, mut finished) = channel();
    let mut driver = Driver::new(Provisioned::new(Pool { inboxes: HashMap::new(), results }));
    let origin = Instant::now();
    let clock = || Time::from(origin.elapsed());
    loop {
        driver.step(clock(), &mut app);
        while let Some(work) = app.poll_work() {
            if let Work::Start(start) = work
                && let Some(inbox) = driver.transport().provisioner().inboxes.get(&start.worker())
            {
                inbox.send(start.attempt()).ok();
            }
        }
        if let Some(report) = app.final_report() {
            return report.clone();
        }
        let wait = driver.poll_timeout(&app).unwrap_or(Time::MAX).since(clock());
        if let Ok(Some(attempt)) = timeout(wait, finished.recv()).await {
            app.succeeded(clock(), attempt);
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let scaling = ScalingConfig::default().with_max(4).with_ramp_up(Duration::from_millis(50));
    let mut app =
        Application::new(ApplicationConfig::new().with_workers(Profile::default(), scaling))?;
    (0..40).try_for_each(|id| app.submit(Time::ZERO, Task::new(id)))?;
    app.finish_when_done();
    println!("{}", tokio::spawn(run(app)).await?);
    Ok(())
}
