//! Replays a Hadoop job trace on the embedded cluster, and reports how near their data tasks ran.
//!
//! ```text
//! cargo run --release --example replay -- --topology T --trace J --slots 4 --attempts OUT.csv
//! ```

mod greedy;
mod json;
mod report;
#[allow(dead_code, reason = "the blacklisting example shares the reader, and uses the rest")]
mod rumen;
mod run;
mod slow;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use crate::report::Summary;
use crate::run::{Setting, Speculate};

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
    /// A file of hosts, one a line, on which a task takes ten times as long.
    #[arg(long)]
    slow: Option<PathBuf>,
    /// Which slow attempts get copies.
    #[arg(long, default_value = "off")]
    speculate: Speculate,
    /// Also places the same tasks greedily, each at once in the nearest free slot, to compare.
    #[arg(long, conflicts_with_all = ["slow", "speculate"])]
    greedy: bool,
    /// Writes where and when each attempt ran to this CSV file.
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
    let slow =
        options.slow.map(|path| slow::read_hosts(&path, &hosts)).transpose()?.unwrap_or_default();
    let setting =
        Setting { hosts: &hosts, slots: options.slots, slow: &slow, speculate: options.speculate };
    let runs = run::replay(setting, &jobs)?;
    if let Some(path) = &options.attempts {
        let written = File::create(path).map_err(Into::into);
        let written = written.and_then(|file| report::write_attempts(&runs, file));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    println!("{} jobs on {} hosts of {} slots", jobs.len(), hosts.len(), options.slots);
    let summary = Summary::of(&runs, &hosts);
    print!("{summary}");
    if options.greedy {
        let runs = greedy::replay(&hosts, options.slots, &jobs)?;
        print!("\nwith greedy placement, {}", Summary::of(&runs, &hosts));
    }
    if options.speculate != Speculate::Off {
        let without = run::replay(Setting { speculate: Speculate::Off, ..setting }, &jobs)?;
        let extra = summary.extra_slot_percent(&Summary::of(&without, &hosts));
        println!(
            "extra slot time: {extra:.2}% ({} copies, against all slot time with `off`)",
            summary.copies
        );
    }
    Ok(())
}
