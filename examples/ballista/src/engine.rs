//! Ballista's scheduler, executor and client, on loopback. Nothing here knows of wharfinger.

use std::sync::Arc;

use anyhow::{Result, bail};
use ballista::datafusion::execution::SessionStateBuilder;
use ballista::datafusion::prelude::{SessionConfig, SessionContext};
use ballista::prelude::{SessionConfigExt, SessionContextExt};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;

const LOOPBACK: &str = "127.0.0.1";

pub type Scheduler = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

/// A scheduler on a free port, and the future that serves it there.
pub async fn scheduler() -> Result<(Scheduler, impl Future<Output = Result<()>>)> {
    let listener = TcpListener::bind((LOOPBACK, 0)).await?;
    let config = SchedulerConfig {
        bind_host: LOOPBACK.into(),
        external_host: LOOPBACK.into(),
        bind_port: listener.local_addr()?.port(),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let scheduler: Scheduler = create_scheduler(cluster, Arc::new(config)).await?;
    let server = tokio::spawn(start_grpc_service_with_listener(listener, scheduler.clone()));
    Ok((scheduler, async { Ok(server.await??) }))
}

/// Where clients reach a scheduler.
pub fn url(scheduler: &Scheduler) -> String {
    format!("df://{}", scheduler.scheduler_endpoint)
}

/// Runs an executor until it gets SIGTERM.
pub async fn executor(args: &[&str]) -> Result<()> {
    let &[scheduler_port, id, flight_port, grpc_port, cores, memory, work_dir] = args else {
        bail!("usage: executor SCHEDULER_PORT ID FLIGHT_PORT GRPC_PORT CORES BYTES DIR");
    };
    let config = ExecutorProcessConfig {
        executor_id: id.into(),
        bind_host: LOOPBACK.into(),
        external_host: Some(LOOPBACK.into()),
        port: flight_port.parse()?,
        grpc_port: grpc_port.parse()?,
        scheduler_host: LOOPBACK.into(),
        scheduler_port: scheduler_port.parse()?,
        vcores: cores.parse()?,
        memory_pool_size: Some(memory.parse()?),
        work_dir: Some(work_dir.into()),
        ..ExecutorProcessConfig::default()
    };
    Ok(start_executor_process(Arc::new(config)).await?)
}

/// A session whose queries run on `scheduler`, with so many partitions to a stage.
pub async fn client(scheduler: &Scheduler, partitions: usize) -> Result<SessionContext> {
    // Under the adaptive planner, which is the default, a query can hang once the executor that
    // holds a finished stage's output is lost. The static planner runs that stage again.
    let config = SessionConfig::new_with_ballista()
        .with_ballista_adaptive_query_planner(false)
        .with_target_partitions(partitions);
    let state = SessionStateBuilder::new().with_config(config).with_default_features().build();
    Ok(SessionContext::remote_with_state(&url(scheduler), state).await?)
}
