//! A query of two stages with a shuffle between them. A worker is lost with its outputs after the
//! readers have begun, and the query finishes with no recovery code here.

use std::collections::BTreeMap;
use std::time::Duration;

use wharfinger::app::{Application, ApplicationConfig, Work};
use wharfinger::message::{FinalStatus, View};
use wharfinger::sim::SimCluster;
use wharfinger::task::{Assignment, AttemptId, Failure, Group, ScalingConfig, Stage, Task};
use wharfinger::transport::Driver;
use wharfinger::{Bytes, Exit, ExitCause, Profile, Resources, Time};

const QUERY: u64 = 1;
const MAPS: [u64; 4] = [0, 1, 2, 3];
const REDUCES: [u64; 3] = [10, 11, 12];

fn main() -> anyhow::Result<()> {
    let node = Resources::new().with_cores(2).with_memory(Bytes::gib(8));
    let mut driver = Driver::new(SimCluster::new(View::Ask).with_racks(1, 3, node)?.connect());
    let workers = ScalingConfig::fixed(3);
    let mut app =
        Application::new(ApplicationConfig::new().with_workers(Profile::default(), workers))?;

    let mut now = Time::ZERO;
    app.open_group(now, Group::new(QUERY).with_linger(Duration::ZERO))?;
    app.submit_stage(now, Stage::new(QUERY, 1), MAPS.map(Task::new))?;
    app.submit_stage(now, Stage::new(QUERY, 2).with_inputs([1]), REDUCES.map(Task::new))?;
    app.close_group(now, QUERY);
    app.finish_when_done();

    // Each attempt takes five seconds, and then the reduces fetch what the maps have left.
    let (mut running, mut has_lost) = (BTreeMap::<(Time, AttemptId), Assignment>::new(), false);
    while app.final_report().is_none() {
        while let Some(run) =
            running.first_entry().filter(|it| it.key().0 <= now).map(|it| it.remove())
        {
            let lacks_input = MAPS.iter().any(|&map| app.tasks().output_of(map).is_none());
            match REDUCES.contains(&run.task().get()) && lacks_input {
                true => app.failed(now, run.attempt(), Failure::counted("a fetch failed")),
                false => app.succeeded(now, run.attempt()),
            }
        }
        driver.step(now, &mut app);
        while let Some(work) = app.poll_work() {
            match work {
                Work::Start(run) => {
                    _ = running.insert((now + Duration::from_secs(5), run.attempt()), run)
                }
                Work::Stop { attempt, .. } => app.stopped(now, attempt),
                _ => {}
            }
        }
        let is_reading = running.values().any(|run| REDUCES.contains(&run.task().get()));
        if let Some(holder) = app.tasks().output_of(MAPS[0]).filter(|_| is_reading && !has_lost) {
            app.worker_lost(now, holder, Exit::new(ExitCause::NodeLost));
            has_lost = true;
        }
        std::iter::from_fn(|| app.poll_notice()).for_each(|notice| println!("{now:>8}  {notice}"));
        let next_end = running.keys().next().map(|&(end, _)| end);
        now = driver.poll_timeout(&app).into_iter().chain(next_end).min().unwrap_or(now);
    }
    anyhow::ensure!(
        has_lost && app.final_report().is_some_and(|it| it.status() == FinalStatus::Succeeded)
    );
    Ok(())
}
