//! Runs whole applications under random faults, and exits 0 only if every rule holds in every run.
//!
//! `cargo run --release --example chaos -- --seed 1 --runs 1000`

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use clap::Parser;
use wharfinger::message::FinalStatus;
use wharfinger::sim::{Chaos, ChaosReport, FaultCounts};

#[derive(Parser)]
#[command(about = "Runs applications under random faults and audits every step")]
struct Arguments {
    /// The seed of the first run. The others count up from it.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many applications to run.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Print all the steps that were kept of the first failure, not just the last 40.
    #[arg(long)]
    trail: bool,
}

#[derive(Default)]
struct Totals {
    held: u64,
    succeeded: u64,
    nodes: u64,
    tasks: u64,
    steps: u64,
    faults: FaultCounts,
    /// The seed, the rule and the full story of the first failures.
    failures: Vec<(u64, String, String)>,
}

impl Totals {
    fn add(&mut self, report: &ChaosReport) {
        self.held += 1;
        self.succeeded += u64::from(report.outcome().status() == FinalStatus::Succeeded);
        self.nodes += u64::from(report.nodes());
        self.tasks += u64::from(report.tasks());
        self.steps += report.steps();
        self.faults += report.faults();
    }
}

const MAX_FAILURES: usize = 20;

fn main() -> ExitCode {
    let Arguments { seed: first, runs, trail } = Arguments::parse();
    let (chaos, taken, totals) = (Chaos::new(), AtomicU64::new(0), Mutex::new(Totals::default()));
    let work = || {
        while let run = taken.fetch_add(1, Ordering::Relaxed)
            && run < runs
        {
            let seed = first.wrapping_add(run);
            let result = catch_unwind(AssertUnwindSafe(|| chaos.run(seed)));
            let mut totals = totals.lock().unwrap();
            match result {
                Ok(Ok(report)) => totals.add(&report),
                Ok(Err(failure)) => {
                    let story =
                        if trail { failure.last_steps().join("\n") } else { failure.to_string() };
                    totals.failures.push((seed, failure.rule().to_owned(), story));
                }
                Err(_) => totals.failures.push((seed, "it panicked".into(), String::new())),
            }
            if totals.failures.len() >= MAX_FAILURES {
                return;
            }
        }
    };
    let (start, threads) =
        (Instant::now(), std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let rate = runs as f64 / start.elapsed().as_secs_f64();

    let mut totals = totals.into_inner().unwrap();
    totals.failures.sort();
    if let Some((.., story)) = totals.failures.first() {
        eprintln!("{story}\n");
        totals.failures.iter().for_each(|(seed, rule, _)| eprintln!("seed {seed}: {rule}"));
        eprintln!("{} runs held and {} did not", totals.held, totals.failures.len());
        return ExitCode::FAILURE;
    }
    totals.faults.iter().for_each(|(fault, count)| println!("{count:>10}  {fault}"));
    let mean = |sum: u64| sum as f64 / runs as f64;
    println!(
        "A run has on average {:.1} nodes, {:.1} tasks, {:.1} faults and {:.0} audited steps.",
        mean(totals.nodes),
        mean(totals.tasks),
        mean(totals.faults.total()),
        mean(totals.steps),
    );
    println!("{:.1}% of the applications succeeded.", 100.0 * mean(totals.succeeded));
    println!("All {runs} runs held, at {rate:.0} a second on {threads} threads.");
    ExitCode::SUCCESS
}
