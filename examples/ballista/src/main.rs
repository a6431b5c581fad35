//! Apache DataFusion Ballista, with executors that a `WorkerPool` keeps as local processes.
//!
//! `glue.rs` joins the two, and `check.rs` shows that it works.

mod check;
mod engine;
mod glue;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use wharfinger::message::FinalStatus;
use wharfinger::{Bytes, Resources};
use wharfinger_local::{LocalCluster, LocalConfig};

const USAGE: &str = "usage:
  scheduler DIR   serves queries until Ctrl-C, with the executors' logs and data in DIR
  check DIR       runs a scheduler and two queries, and kills an executor under them
  executor ...    is what the scheduler starts";

#[tokio::main]
async fn main() -> Result<()> {
    log::set_logger(&Stderr).map_err(anyhow::Error::msg)?;
    log::set_max_level(log::LevelFilter::Info);
    let args = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["scheduler", dir] => serve(dir.as_ref(), false).await,
        ["check", dir] => serve(dir.as_ref(), true).await,
        ["executor", ref args @ ..] => engine::executor(args).await,
        _ => bail!(USAGE),
    }
}

async fn serve(dir: &Path, is_check: bool) -> Result<()> {
    // Executors have working directories of their own, and must find the check's data from there.
    let dir = std::path::absolute(dir)?;
    // These are only counted, so a smaller machine can run all the executors too.
    let room = Resources::new().with_cores(16).with_memory(Bytes::gib(16));
    let cluster = LocalCluster::start(LocalConfig::new(&dir).with_resources(room))?;
    let (scheduler, server) = engine::scheduler().await?;
    let pool = glue::start(&scheduler, &cluster)?;
    println!("the scheduler is at {}", engine::url(&scheduler));

    let result = tokio::select! {
        result = server => result,
        result = glue::report(&scheduler, &pool) => result,
        result = check::run(&scheduler, &pool, &cluster), if is_check => result,
        end = pool.end() => {
            ensure!(pool.is_interrupted() && !is_check, "the pool has ended: {}", end?);
            return Ok(());
        }
    };
    let status = if result.is_ok() { FinalStatus::Succeeded } else { FinalStatus::Failed };
    pool.update(|pool, now| pool.finish(now, status, ""));
    pool.end().await?;
    result
}

/// Writes the logs of Ballista and the runner.
struct Stderr;

impl log::Log for Stderr {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        eprintln!("{} {}: {}", record.level(), record.target(), record.args());
    }

    fn flush(&self) {}
}
