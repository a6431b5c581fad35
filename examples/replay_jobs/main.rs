//! Replays a job log through a `JobMaster`, and reports how long each team waited.
//!
//! ```text
//! cargo run --release --example replay_jobs -- --log L.swf --nodes 135 --per-node 8 \
//!     --guarantees G.csv --order shortest --schedule OUT.csv --plot OUT.svg
//! ```
//!
//! The log is in the Standard Workload Format (SWF). A processor is one core, and a group is a
//! team. The guarantees are a CSV file with the columns `group` and `processors`.
//!
//! All scheduling is the library's, and `run.rs` has every call to it. It is told each job's size,
//! user, team and time limit, and learns a run time only when the job ends. The rules:
//!
//! - The cluster starts empty. At each instant jobs end, then jobs arrive in file order, and then
//!   the master decides. Starting and stopping take no time.
//! - A job is a gang of as many whole nodes as it fills, with any remainder on one more node.
//! - A run time is cut to the job's limit. A job with no run time, size or submit time is dropped.
//! - An evicted job leaves whole and keeps its progress, and the eviction cost is added to what
//!   remains. Its limit stays the same, so the cost can take it past the limit.
//!
//! The schedule has a row `job,start_s,end_s,nodes` for each uninterrupted run, with nodes as
//! `index:count|index:count` from 0. Every figure is worked out from those runs:
//!
//! - *Delay* is end − submit − run time.
//! - *Bounded slowdown* is (delay + run time) ÷ max(run time, 10 s), and at least 1.
//! - A job is *owed* while it waits although its team's use plus its own size is within the
//!   team's guarantee.

mod output;
mod plot;
mod report;
mod run;
mod schedule;
mod swf;
#[path = "../pack_gpus/table.rs"]
mod table;
mod teams;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Parser, value_parser};

use crate::output::Output;
use crate::run::{QueueOrder, Setup};
use crate::swf::Log;
use crate::teams::Guarantees;

/// Replays a log in the Standard Workload Format, and reports how long each team waited.
#[derive(Debug, Parser)]
struct Args {
    /// The job log, gzipped or plain
    #[arg(long, value_name = "L.swf")]
    log: PathBuf,
    /// How many nodes the cluster has
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    nodes: u32,
    /// How many processors a node has
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..=1_000_000))]
    per_node: u32,
    /// Guarantees (columns group and processors): makes a queue for each group, and turns reclaim on
    #[arg(long, value_name = "G.csv")]
    guarantees: Option<PathBuf>,
    /// Which job of a queue goes first
    #[arg(long)]
    order: QueueOrder,
    /// What an eviction adds to a job's remaining time, such as 90s, 5m or 1h
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = seconds)]
    eviction_cost: u32,
    /// Write job,start_s,end_s,nodes for each uninterrupted run
    #[arg(long, value_name = "OUT.csv")]
    schedule: PathBuf,
    /// Draw each team's use against its guarantee
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Delay each submission by a random 0 to 59 s, to see how much of a figure is luck
    #[arg(long, value_name = "SEED")]
    shake: Option<u64>,
    /// Scale submit times to this percentage, before any shaking. Below 100 raises the load
    #[arg(long, value_name = "PERCENT", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u32).range(1..=1000))]
    submit_percent: u32,
}

fn seconds(text: &str) -> Result<u32> {
    let units = [("s", 1), ("m", 60), ("min", 60), ("h", 3600), ("", 1)];
    let parse = |(unit, seconds): (&str, u32)| {
        text.strip_suffix(unit)?.trim().parse::<u32>().ok()?.checked_mul(seconds)
    };
    units.into_iter().find_map(parse).context("write a whole number and a unit: 90s, 5m or 1h")
}

fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let inputs = [Some(&args.log), args.guarantees.as_ref()];
    let outputs = [Some(&args.schedule), args.plot.as_ref()];
    output::check_distinct(inputs.into_iter().flatten(), outputs.into_iter().flatten())?;

    let processors = u64::from(args.nodes) * u64::from(args.per_node);
    let mut log = Log::read(&args.log)?;
    if let Some(job) = log.jobs.iter().find(|job| job.size > processors) {
        let largest = log.jobs.iter().map(|job| job.size).fold(0, u64::max);
        bail!(
            "{}, line {}: job {} needs {} processors, but --nodes times --per-node is \
             {processors}. The log's largest job needs {largest}",
            args.log.display(),
            job.line,
            job.number,
            job.size,
        );
    }
    log.scale_submit_times(args.submit_percent);
    if let Some(seed) = args.shake {
        log.shake(seed);
    }
    let guarantees = args.guarantees.as_deref().map(Guarantees::read).transpose()?;
    if let Some(total) = guarantees.as_ref().map(Guarantees::total).filter(|&n| n > processors) {
        eprintln!("warning: {total} processors are guaranteed, but the cluster has {processors}");
    }

    let mut schedule_file = Output::create(&args.schedule)?;
    let mut plot_file = args.plot.as_deref().map(Output::create).transpose()?;
    let setup = Setup {
        nodes: args.nodes,
        per_node: args.per_node,
        guarantees: guarantees.as_ref(),
        order: args.order,
        eviction_cost: args.eviction_cost.into(),
    };
    let outcomes = run::replay(&setup, &log.jobs)?;
    let teams = teams::split(&outcomes, guarantees.as_ref());

    schedule_file.write(&schedule::to_csv(&outcomes)?)?;
    if let Some(file) = &mut plot_file {
        let title = args.log.file_name().unwrap_or_default().to_string_lossy();
        file.write(plot::draw(&title, &teams)?.as_bytes())?;
    }
    [schedule_file].into_iter().chain(plot_file).try_for_each(Output::finish)?;
    Ok(report::write(out, &log, &teams)?)
}

fn main() -> ExitCode {
    let Err(error) = run(&Args::parse(), &mut io::stdout()) else { return ExitCode::SUCCESS };
    // A reader such as `head` may leave before the end of the report.
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    if kind != Some(io::ErrorKind::BrokenPipe) {
        eprintln!("error: {error:#}");
    }
    ExitCode::FAILURE
}
