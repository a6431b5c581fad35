//! A standalone cluster on one machine: a master, two agents, a driver and its executors, each a
//! process of its own.
//!
//! ```text
//! cargo run -p wharfinger-local --example standalone
//! ```
//!
//! It has **no authentication**: whoever can reach its ports on loopback can run commands as you.
//! It shows the wiring, and YARN and Kubernetes remain the way to many machines.

mod agent;
mod driver;
mod master;
mod wire;

use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};

use self::wire::{Message, Peer};

/// Runs a whole cluster, or one part of it. The parts that name one directory find each other, and
/// each can be killed and started again.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(Subcommand)]
enum Part {
    /// Runs the job master, with one job.
    Master { dir: PathBuf },
    /// Runs the agent of a node that has two GPUs.
    Agent {
        dir: PathBuf,
        node: String,
        /// The machine's GPUs, of which it takes two that no other agent has. They need not exist.
        #[arg(long, value_delimiter = ',', default_value = "0,1,2,3")]
        gpus: Vec<String>,
    },
    /// Runs the job's driver, until its tasks are done.
    Driver {
        dir: PathBuf,
        /// What each task runs, with its number in `TASK` and its GPU in `TASK_GPU`.
        #[arg(long, default_value = "sleep 0.02")]
        script: String,
    },
    /// Has the master drain a node.
    Drain { dir: PathBuf, node: String },
    /// Runs tasks for the driver. The agents start it.
    #[command(hide = true)]
    Executor { dir: PathBuf, worker: wharfinger::WorkerId, script: String },
}

fn main() -> Result<()> {
    match Options::parse().part {
        Some(Part::Master { dir }) => master::run(&dir),
        Some(Part::Agent { dir, node, gpus }) => agent::run(&dir, node.as_str().into(), &gpus),
        Some(Part::Driver { dir, script }) => driver::run(&dir, &script),
        Some(Part::Drain { dir, node }) => {
            Peer::connect(&dir.join("master"))?.send(&Message::Drain(node.as_str().into()));
            Ok(())
        }
        Some(Part::Executor { dir, worker, script }) => driver::execute(&dir, worker, &script),
        None => run_all(tempfile::tempdir()?.path()),
    }
}

fn run_all(dir: &Path) -> Result<()> {
    let start = |part: &str, args: &[&str]| -> Result<Process> {
        Ok(Process(Command::new(std::env::current_exe()?).arg(part).arg(dir).args(args).spawn()?))
    };
    let _cluster = [start("agent", &["a"])?, start("agent", &["b"])?, start("master", &[])?];
    ensure!(start("driver", &[])?.0.wait()?.success(), "the driver failed");
    Ok(())
}

/// A child that is killed when it is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}
