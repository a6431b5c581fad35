//! Runs two queries at once from no executors, and kills one that they depend on.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ballista::datafusion::arrow::util::pretty::pretty_format_batches;
use ballista::datafusion::prelude::{ParquetReadOptions, SessionContext};
use ballista_core::serde::protobuf::task_status::Status;
use ballista_scheduler::state::execution_stage::ExecutionStage;
use ballista_scheduler::state::task_manager::JobInfoCache;
use rustix::process::{Pid, Signal, kill_process};
use wharfinger::allocator::{Allocator, Counts};
use wharfinger::app::WorkerPool;
use wharfinger_local::LocalCluster;
use wharfinger_runner::Handle;

use crate::engine::{self, Scheduler};
use crate::glue::{LINGER, MAX_EXECUTORS};

/// Far more than the executors have slots, so that every stage has a backlog for a while.
const PARTITIONS: usize = 24;
const ROWS_PER_FILE: usize = 40_000;
/// Less than the three minutes after which Ballista would find a dead executor by itself.
const PATIENCE: Duration = Duration::from_secs(150);

/// Each has several shuffles. They sum integers, so the order of the rows cannot change a result.
const QUERIES: [&str; 2] = [
    "SELECT spent % 20 AS bucket, count(*) AS customers, sum(spent) AS total
     FROM (SELECT customer, sum(amount) AS spent FROM sales GROUP BY customer)
     GROUP BY bucket ORDER BY bucket",
    "SELECT a.amount % 20 AS bucket, count(*) AS pairs, sum(a.amount * b.amount) AS total
     FROM sales a JOIN sales b ON a.id = b.customer
     WHERE a.id % 4 = 0 AND b.customer % 4 = 0
     GROUP BY bucket ORDER BY bucket",
];

pub async fn run(
    scheduler: &Scheduler,
    pool: &Handle<WorkerPool>,
    cluster: &LocalCluster,
) -> Result<()> {
    let (local, remote) = (SessionContext::new(), engine::client(scheduler, PARTITIONS).await?);
    let data = cluster.run_dir().join("sales");
    generate(&local, &data).await?;
    for session in [&local, &remote] {
        let path = format!("{}/", data.display());
        session.register_parquet("sales", path, ParquetReadOptions::default()).await?;
    }

    let watch = Watch { scheduler, pool, cluster };
    ensure!(watch.is_empty().await?, "there are executors before any query");
    ensure!(pool.read(|it| it.master().metrics().ended()) == 0, "an executor ran before any query");
    println!("0 executors before the queries");
    let (first, second, ()) =
        tokio::try_join!(query(&remote, QUERIES[0]), query(&remote, QUERIES[1]), watch.run())?;

    for (sql, (rows, got)) in QUERIES.into_iter().zip([first, second]) {
        let (_, wanted) = query(&local, sql).await?;
        ensure!(got == wanted, "{sql}\nBallista returned\n{got}\nand DataFusion\n{wanted}");
        ensure!(rows > 0, "{sql}\nreturned nothing to compare");
        println!("{rows} rows are those of local DataFusion");
    }
    Ok(())
}

async fn generate(session: &SessionContext, dir: &Path) -> Result<()> {
    for file in 0..PARTITIONS {
        let (from, to) = (file * ROWS_PER_FILE, (file + 1) * ROWS_PER_FILE);
        let sql = format!(
            "SELECT value AS id, value * 7919 % 200003 AS customer, value * value % 997 AS amount
             FROM range({from}, {to})"
        );
        let path = format!("{}/{file}.parquet", dir.display());
        session.sql(&sql).await?.write_parquet(&path, Default::default(), None).await?;
    }
    Ok(())
}

/// The number of rows, and all of them as text.
async fn query(session: &SessionContext, sql: &str) -> Result<(usize, String)> {
    let rows = async { session.sql(sql).await?.collect().await };
    let batches = rows.await.with_context(|| sql.to_owned())?;
    let count = batches.iter().map(|batch| batch.num_rows()).sum();
    Ok((count, pretty_format_batches(&batches)?.to_string()))
}

struct Watch<'a> {
    scheduler: &'a Scheduler,
    pool: &'a Handle<WorkerPool>,
    cluster: &'a LocalCluster,
}

/// The output that died with an executor.
struct Loss {
    executor: String,
    job: JobInfoCache,
    stage: usize,
    partitions: BTreeSet<usize>,
}

impl Watch<'_> {
    async fn run(&self) -> Result<()> {
        let first = until("all the executors", async || self.full_set().await).await?;
        println!("{} executors under the queries: {first:?}", first.len());

        let loss = until("an executor worth killing", async || self.kill_a_holder().await).await?;
        let Loss { executor, job, stage, partitions } = loss;
        println!("killed {executor}, which held partitions {partitions:?} of stage {stage}");
        let second = until("its replacement", async || {
            Ok(self.full_set().await?.filter(|ids| !ids.contains(&executor)))
        });
        println!("it is replaced: {:?}", second.await?);

        let mut last_seen_running = Instant::now();
        until("the end of the jobs", async || {
            let now = Instant::now();
            if self.scheduler.state.task_manager.get_running_job_cache().is_empty() {
                return Ok(Some(()));
            }
            last_seen_running = now;
            Ok(None)
        })
        .await?;
        let graph = job.execution_graph.read().await.cloned();
        let redone = made_by(&graph.stages()[&stage], |id| id != executor);
        ensure!(redone.is_superset(&partitions), "the others made only {redone:?}");
        println!("the others made those partitions again");

        until("no executors", async || Ok(self.is_empty().await?.then_some(()))).await?;
        let lingered = last_seen_running.elapsed();
        ensure!(lingered >= LINGER, "the results were kept for only {lingered:.1?}");
        let failed = self.pool.read(|pool| pool.master().metrics().failed());
        ensure!(failed == 1, "{failed} executors have failed, and one was killed");
        println!("0 executors {lingered:.1?} after the queries");
        Ok(())
    }

    /// Whether the pool, the machine and Ballista agree that there is no executor.
    async fn is_empty(&self) -> Result<bool> {
        Ok(self.pool.read(|pool| pool.master().metrics().counts()) == Counts::default()
            && self.cluster.processes().is_empty()
            && self.registered().await?.is_empty())
    }

    /// The executors, if there are as many as may be and the pool and Ballista agree on them.
    async fn full_set(&self) -> Result<Option<BTreeSet<String>>> {
        let ids: BTreeSet<_> =
            self.pool.read(|pool| pool.workers().map(|id| id.to_string()).collect());
        Ok((ids.len() == MAX_EXECUTORS as usize && ids == self.registered().await?).then_some(ids))
    }

    async fn registered(&self) -> Result<BTreeSet<String>> {
        let executors = self.scheduler.state.executor_manager.get_executors_state().await?;
        Ok(executors.into_iter().map(|(executor, ..)| executor.id).collect())
    }

    /// While both queries run, kills an executor that runs a task and holds output of a finished
    /// stage, which tasks that have not started will need.
    async fn kill_a_holder(&self) -> Result<Option<Loss>> {
        let jobs = self.scheduler.state.task_manager.get_running_job_cache();
        ensure!(jobs.len() == QUERIES.len(), "a query ended before an executor could be killed");
        for job in jobs.values() {
            // The job cannot move on while this lock is held, so the kill cannot come too late.
            let graph = job.execution_graph.read().await;
            let has_backlog = |id| match &graph.stages()[id] {
                ExecutionStage::Running(stage) => stage.available_tasks() > 0,
                _ => false,
            };
            let mut needed = graph.stages().iter();
            let Some((&stage, output)) =
                needed.find(|it| it.1.output_links().iter().any(has_backlog))
            else {
                continue;
            };
            for executor in graph.running_tasks().into_iter().map(|task| task.executor_id) {
                let partitions = made_by(output, |id| id == executor);
                if !partitions.is_empty() {
                    self.kill(&executor)?;
                    return Ok(Some(Loss { executor, job: job.clone(), stage, partitions }));
                }
            }
        }
        Ok(None)
    }

    fn kill(&self, executor: &str) -> Result<()> {
        let process =
            self.cluster.processes().into_iter().find(|it| it.worker().to_string() == executor);
        let pid = process.and_then(|it| Pid::from_raw(it.id().try_into().ok()?));
        Ok(kill_process(pid.context("the executor has no process")?, Signal::KILL)?)
    }
}

/// The partitions of a stage that the chosen executors have finished.
fn made_by(stage: &ExecutionStage, is_chosen: impl Fn(&str) -> bool) -> BTreeSet<usize> {
    let tasks = stage.task_infos().unwrap_or_default().iter();
    tasks
        .filter(
            |it| matches!(&it.task_status, Status::Successful(by) if is_chosen(&by.executor_id)),
        )
        .flat_map(|it| it.global_input_partition_ids.iter().copied())
        .collect()
}

async fn until<T>(what: &str, mut look: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(found) = look().await? {
            return Ok(found);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    bail!("waited {PATIENCE:?} for {what}")
}
