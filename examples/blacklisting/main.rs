//! Measures the default blacklist on two public traces.
//!
//! ```text
//! cargo run --release --example blacklisting -- nodes --faults fault_trace.json
//! cargo run --release --example blacklisting -- tasks --topology T.json.gz --trace J.json.gz
//! ```

#[path = "../replay/json.rs"]
mod json;
mod nodes;
#[allow(dead_code, reason = "the reader is the replay example's, which uses the rest")]
#[path = "../replay/rumen.rs"]
mod rumen;
mod tasks;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use wharfinger::Time;
use wharfinger::failure::FailureConfig;

/// Measures the default blacklist on public traces.
#[derive(Parser)]
enum Trace {
    /// Replays InfiniteHBD's node faults under a standing application, with three blacklists.
    Nodes {
        /// The trace's fault_trace.json.
        #[arg(long)]
        faults: PathBuf,
        /// The cluster's size. The trace leaves out the servers that never failed.
        #[arg(long, default_value_t = 400)]
        servers: u32,
        /// The sizes of application to try. A worker takes a whole server.
        #[arg(long, value_delimiter = ',', default_value = "400,380")]
        workers: Vec<u32>,
    },
    /// Reports each Rumen job's task attempts to a tracker, with and without a host that fails all.
    Tasks {
        /// A Rumen topology, gzipped or plain.
        #[arg(long)]
        topology: PathBuf,
        /// A Rumen job trace, gzipped or plain.
        #[arg(long)]
        trace: PathBuf,
    },
}

fn main() -> ExitCode {
    let result = measure().inspect_err(|error| eprintln!("error: {error:#}"));
    result.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn measure() -> Result<()> {
    match Trace::parse() {
        Trace::Nodes { faults, servers, workers } => compare_blacklists(&faults, servers, &workers),
        Trace::Tasks { topology, trace } => judge_jobs(&topology, &trace),
    }
}

fn compare_blacklists(path: &Path, servers: u32, sizes: &[u32]) -> Result<()> {
    let faults = json::read_records(path, "event").and_then(nodes::Faults::new);
    let faults = faults.with_context(|| format!("cannot read the faults in {}", path.display()))?;
    let hour = Duration::from_secs(3600);
    let policies = [
        ("none", FailureConfig::new().without_blacklist()),
        ("a fixed hour", FailureConfig::new().with_expiry(hour, hour)),
        ("default", FailureConfig::new()),
    ];
    println!("workers  blacklist     launches  fail within a day  healthy and blacklisted");
    for &workers in sizes {
        for (name, config) in &policies {
            let run = nodes::replay(&faults, servers, workers, config.clone())?;
            println!(
                "{workers:7}  {name:12}  {:8}  {:9} ({:4.1}%)  {:4.0} node-hours ({:.4}%)",
                run.launches,
                run.doomed,
                percent(run.doomed as f64, run.launches as f64),
                run.benched.as_secs_f64() / 3600.0,
                percent(run.benched.as_secs_f64(), run.healthy.as_secs_f64()),
            );
        }
    }
    Ok(())
}

fn judge_jobs(topology: &Path, trace: &Path) -> Result<()> {
    let hosts = rumen::read_topology(topology)?.len().try_into()?;
    let jobs = rumen::read_trace(trace)?;
    println!(
        "Hosts of {hosts} that are ever blacklisted, and attempts to catch one that fails all"
    );
    println!("{:24}  attempts  failed  at 2 failures  by default  to catch", "job");
    let print = |name: &str, outcomes: Vec<tasks::Outcome>| {
        let run = tasks::judge(outcomes, hosts);
        let caught = run.attempts_to_catch.map_or("-".to_owned(), |count| count.to_string());
        println!(
            "{name:24}  {:8}  {:6}  {:13}  {:10}  {caught:>8}",
            run.attempts, run.failed, run.failed_twice, run.blacklisted
        );
    };
    jobs.iter().for_each(|job| print(&job.id, outcomes(job).collect()));
    print("all as one application", jobs.iter().flat_map(outcomes).collect());
    Ok(())
}

/// The attempts that succeeded or failed. A killed one says nothing about its host.
fn outcomes(job: &rumen::Job) -> impl Iterator<Item = tasks::Outcome> {
    let attempts = job.map_tasks.iter().chain(&job.reduce_tasks).flat_map(|task| &task.attempts);
    attempts.filter_map(|attempt| {
        let succeeded = match attempt.result? {
            rumen::AttemptResult::Success => true,
            rumen::AttemptResult::Failed => false,
            _ => return None,
        };
        // Some hosts' clocks were wrong, and some times are unknown.
        let millis = attempt.finish_time.try_into().unwrap_or(0).max(job.submit_time);
        Some(tasks::Outcome { at: Time::from_millis(millis), host: attempt.host()?, succeeded })
    })
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
}
