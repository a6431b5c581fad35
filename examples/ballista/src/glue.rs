//! All that lies between Ballista's scheduler and the pool.

use std::collections::HashMap;
use std::time::Duration;

use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{ExecutorStoppedParams, task_status::Status};
use wharfinger::allocator::{AllocatorConfig, Notice};
use wharfinger::app::{ApplicationConfig, WorkerPool};
use wharfinger::launch::{LaunchSpec, Value};
use wharfinger::{Bytes, Profile, ProfileId, Resources, task::ScalingConfig};
use wharfinger_local::LocalCluster;
use wharfinger_runner::{Handle, Runner};

use crate::engine::Scheduler;

pub const MAX_EXECUTORS: u32 = 3;
/// A client fetches its results from the executors after the job has ended.
pub const LINGER: Duration = Duration::from_secs(5);

/// Starts a pool of executors, whose Ballista ids are their worker ids.
pub fn start(scheduler: &Scheduler, cluster: &LocalCluster) -> anyhow::Result<Handle<WorkerPool>> {
    let args = "{worker_id} {port:flight} {port:grpc} {cores} {memory_bytes} {work_dir}";
    let launch = LaunchSpec::new(std::env::current_exe()?.display().to_string())
        .with_args(["executor", &scheduler.state.config.bind_port.to_string()])
        .with_args(args.split(' ').map(Value::template).collect::<Result<Vec<_>, _>>()?);
    let size = Resources::new().with_cores(2).with_memory(Bytes::gib(1));
    let scaling = ScalingConfig::new().with_max(MAX_EXECUTORS).with_ramp_up(Duration::ZERO);
    let scaling = scaling.with_idle_timeout(Duration::from_secs(1));
    let config = ApplicationConfig::new()
        .with_workers(Profile::new(size).with_slots(2).with_launch(launch), scaling)
        .with_allocator(AllocatorConfig::new().with_await_ready(true));

    let (scheduler, runtime) = (scheduler.clone(), tokio::runtime::Handle::current());
    let runner = Runner::new(WorkerPool::new(config)?, cluster.connect()).with_ctrl_c()?;
    let runner = runner.on_notice(move |_, notice| {
        // Left to itself, Ballista waits three minutes for a dead executor's heartbeat.
        let Notice::Ended(worker, exit, _) = notice else { return };
        let (executor_id, reason) = (worker.id().to_string(), exit.to_string());
        let request = tonic::Request::new(ExecutorStoppedParams { executor_id, reason });
        if let Err(error) = runtime.block_on(scheduler.executor_stopped(request)) {
            log::error!("Ballista has not heard that {} has ended: {error}", worker.id());
        }
    });
    Ok(runner.spawn()?)
}

/// Tells the pool ten times a second how things stand in Ballista. It returns only with an error.
pub async fn report(scheduler: &Scheduler, pool: &Handle<WorkerPool>) -> anyhow::Result<()> {
    let mut jobs = HashMap::new();
    loop {
        // A job that has just ended is read once more, to learn who has its results.
        let running = scheduler.state.task_manager.get_running_job_cache();
        jobs.extend(HashMap::clone(&running));
        let (mut waiting, mut busy, mut holders) = (0, HashMap::new(), Vec::new());
        for job in jobs.values() {
            let graph = job.execution_graph.read().await;
            waiting += graph.available_tasks() as u64;
            for task in graph.stages().values().filter_map(|stage| stage.task_infos()).flatten() {
                match &task.task_status {
                    Status::Running(it) => {
                        *busy.entry(it.executor_id.clone()).or_default() += task.vcores_consumed
                    }
                    Status::Successful(it) => holders.push(it.executor_id.clone()),
                    Status::Failed(_) => {}
                }
            }
        }
        jobs.retain(|id, _| running.contains_key(id));

        let executors = scheduler.state.executor_manager.get_executors_state().await?;
        pool.update(|pool, now| {
            for (executor, ..) in &executors {
                // One that somebody else has started is not the pool's to keep.
                let Ok(worker) = executor.id.parse() else { continue };
                pool.worker_alive(now, worker);
                pool.set_busy(now, worker, busy.get(&executor.id).copied().unwrap_or(0));
                if holders.contains(&executor.id) {
                    pool.hold(now, worker, LINGER);
                }
            }
            pool.set_backlog(now, ProfileId::DEFAULT, waiting)
        })?;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
