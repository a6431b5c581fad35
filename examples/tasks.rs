//! Tasks with retries, on workers whose number follows the backlog.

use std::collections::VecDeque;
use std::time::Duration;

use wharfinger::allocator::Allocator;
use wharfinger::app::{Application, ApplicationConfig, Work};
use wharfinger::message::View;
use wharfinger::sim::SimCluster;
use wharfinger::task::{Assignment, Failure, ScalingConfig, Task};
use wharfinger::transport::Driver;
use wharfinger::{Bytes, Profile, Resources, Time};

const TASK_TIME: Duration = Duration::from_secs(5);

fn main() -> anyhow::Result<()> {
    let node = Resources::new().with_cores(8).with_memory(Bytes::gib(32));
    let cluster = SimCluster::new(View::Ask).with_racks(2, 4, node)?;

    let worker = Profile::new(Resources::new().with_cores(4).with_memory(Bytes::gib(8)));
    let scaling = ScalingConfig::default().with_max(12).with_idle_timeout(Duration::from_secs(2));
    let config = ApplicationConfig::new().with_workers(worker.with_slots(4), scaling);
    let mut app = Application::new(config)?;
    for id in 0..200 {
        app.submit(Time::ZERO, Task::new(id).with_hosts([format!("host{}", id % 8 + 1)]))?;
    }
    app.finish_when_done();

    let mut driver = Driver::new(cluster.connect());
    let mut running = VecDeque::<(Time, Assignment)>::new();
    let (mut now, mut workers) = (Time::ZERO, 0);
    loop {
        // The first attempt of every tenth task fails.
        while running.front().is_some_and(|(end, _)| *end <= now) {
            let Some((_, start)) = running.pop_front() else { break };
            match (start.task().get() % 10, start.number()) {
                (0, 1) => app.failed(now, start.attempt(), Failure::counted("a flaky read")),
                _ => app.succeeded(now, start.attempt()),
            }
        }
        driver.step(now, &mut app);
        while let Some(work) = app.poll_work() {
            if let Work::Start(start) = work {
                running.push_back((now + TASK_TIME, start));
            }
        }

        let count = app.master().metrics().counts().running();
        if std::mem::replace(&mut workers, count) != count {
            println!("{now:>8}  {count:>2} workers; {}", app.progress());
        }
        if let Some(report) = app.final_report() {
            println!("{now:>8}  {report}");
            return Ok(());
        }
        let next_end = running.front().map(|(end, _)| *end);
        now = driver.poll_timeout(&app).into_iter().chain(next_end).min().unwrap_or(now);
    }
}
