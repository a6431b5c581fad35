//! Runs applications, job masters and queries under random faults, and exits 0 only if every rule holds.
//!
//! `cargo run --release --example chaos -- --seed 1 --runs 1000`

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use clap::{Parser, ValueEnum};
use wharfinger::message::FinalStatus;
use wharfinger::sim::{Chaos, ChaosFailure, ChaosReport, FaultCounts};

#[derive(Parser)]
#[command(
    about = "Runs applications, job masters and queries under random faults and audits every step"
)]
struct Arguments {
    /// The seed of the first run. The others count up from it.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many seeds to run.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Print all the steps that were kept of the first failure, not just the last 40.
    #[arg(long)]
    trail: bool,
    /// Run one kind alone. By default each seed runs all three.
    #[arg(long)]
    only: Option<Kind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Kind {
    Application,
    Jobs,
    Queries,
}

#[derive(Default)]
struct Totals {
    held: u64,
    succeeded: u64,
    nodes: u64,
    tasks: u64,
    steps: u64,
    job_steps: u64,
    query_steps: u64,
    faults: FaultCounts,
    /// The seed, the kind, the rule and the full story of the first failures.
    failures: Vec<(u64, Kind, String, String)>,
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

    fn add_jobs(&mut self, steps: u64) {
        self.held += 1;
        self.job_steps += steps;
    }

    fn add_queries(&mut self, steps: u64) {
        self.held += 1;
        self.query_steps += steps;
    }
}

const MAX_FAILURES: usize = 20;

fn main() -> ExitCode {
    let Arguments { seed: first, runs, trail, only } = Arguments::parse();
    let (chaos, taken, totals) = (Chaos::new(), AtomicU64::new(0), Mutex::new(Totals::default()));
    let includes = |kind| only.is_none_or(|only| only == kind);
    let kinds = || Kind::value_variants().iter().copied().filter(|&kind| includes(kind));
    let work = || {
        while let run = taken.fetch_add(1, Ordering::Relaxed)
            && run < runs
        {
            let seed = first.wrapping_add(run);
            for kind in kinds() {
                let play = || -> Result<(), ChaosFailure> {
                    match kind {
                        Kind::Application => {
                            chaos.run(seed).map(|it| totals.lock().unwrap().add(&it))
                        }
                        Kind::Jobs => {
                            chaos.run_jobs(seed).map(|it| totals.lock().unwrap().add_jobs(it))
                        }
                        Kind::Queries => {
                            chaos.run_queries(seed).map(|it| totals.lock().unwrap().add_queries(it))
                        }
                    }
                };
                let (rule, story) = match catch_unwind(AssertUnwindSafe(play)) {
                    Ok(Ok(())) => continue,
                    Ok(Err(it)) if trail => (it.rule().into(), it.last_steps().join("\n")),
                    Ok(Err(it)) => (it.rule().into(), it.to_string()),
                    Err(_) => ("it panicked".into(), String::new()),
                };
                totals.lock().unwrap().failures.push((seed, kind, rule, story));
            }
            if totals.lock().unwrap().failures.len() >= MAX_FAILURES {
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
        for (seed, kind, rule, _) in &totals.failures {
            eprintln!("seed {seed} ({kind:?}): {rule}");
        }
        eprintln!("{} runs held and {} did not", totals.held, totals.failures.len());
        return ExitCode::FAILURE;
    }
    let mean = |sum: u64| sum as f64 / runs as f64;
    if includes(Kind::Application) {
        totals.faults.iter().for_each(|(fault, count)| println!("{count:>10}  {fault}"));
        println!(
            "A run has on average {:.1} nodes, {:.1} tasks, {:.1} faults and {:.0} audited steps.",
            mean(totals.nodes),
            mean(totals.tasks),
            mean(totals.faults.total()),
            mean(totals.steps),
        );
        println!("{:.1}% of the applications succeeded.", 100.0 * mean(totals.succeeded));
    }
    if includes(Kind::Jobs) {
        println!("A job master's run has on average {:.0} checked steps.", mean(totals.job_steps));
    }
    if includes(Kind::Queries) {
        println!("A run of queries has on average {:.0} checked steps.", mean(totals.query_steps));
    }
    println!("All {runs} runs held, at {rate:.0} a second on {threads} threads.");
    ExitCode::SUCCESS
}
