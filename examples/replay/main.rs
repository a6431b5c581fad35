//! Replays a Hadoop job trace on the embedded cluster, and reports how near their data tasks ran.
//!
//! ```text
//! cargo run --release --example replay -- --topology T --trace J --slots 4 --attempts OUT.csv
//! ```

mod json;
mod report;
#[allow(dead_code, reason = "the blacklisting example shares the reader, and uses the rest")]
mod rumen;
mod run;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

/// Replays a Rumen trace. Each job is an application that arrives at its submit time. Its tasks are
/// the maps that succeeded, and each holds one slot for as long as its successful attempt took.
#[derive(Parser)]
struct Options {
    /// A Rumen topology, gzipped or plain.
    #[arg(long)]
    topology: PathBuf,
    /// A Rumen job trace, gzipped or plain.
    #[arg(long)]
    trace: PathBuf,
    /// How many tasks a host runs at a time.
    #[arg(long, default_value = "4")]
    slots: NonZeroU16,
    /// Writes where and when each task ran to this CSV file.
    #[arg(long)]
    attempts: Option<PathBuf>,
}

fn main() -> ExitCode {
    let result = replay().inspect_err(|error| eprintln!("error: {error:#}"));
    result.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn replay() -> Result<()> {
    let options = Options::parse();
    let hosts = rumen::read_topology(&options.topology)?;
    let jobs = rumen::read_trace(&options.trace)?;
    let runs = run::replay(&hosts, options.slots, &jobs)?;
    if let Some(path) = &options.attempts {
        let written = File::create(path).map_err(Into::into);
        let written = written.and_then(|file| report::write_attempts(&runs, file));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    println!("{} jobs on {} hosts of {} slots", jobs.len(), hosts.len(), options.slots);
    print!("{}", report::Summary::of(&runs, &hosts));
    Ok(())
}
