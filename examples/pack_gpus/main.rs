//! Packs the pods of an openb list onto its GPU cluster, and says how full the GPUs get.
//!
//! `docs/packing.md` describes the files and has the results.

mod plot;
mod replay;
mod table;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};

use crate::replay::{Policy, Run};
use crate::workload::{FULL_RUN, Order, Workload};

/// Offers pods to a GPU cluster one at a time. A pod that fits nowhere is dropped.
#[derive(Debug, Parser)]
struct Args {
    /// Nodes: cpu_milli, memory_mib, gpu and optionally model
    #[arg(long, value_name = "N.csv")]
    nodes: PathBuf,
    /// Pods: cpu_milli, memory_mib, num_gpu, gpu_milli and optionally gpu_spec
    #[arg(long, value_name = "P.csv")]
    pods: PathBuf,
    /// How to choose a node. Separate several with commas to compare them
    #[arg(long, value_delimiter = ',', default_value = "least-waste")]
    policy: Vec<Policy>,
    /// Write pod,node,devices for each pod that the first run placed
    #[arg(long, value_name = "OUT.csv")]
    placements: Option<PathBuf>,
    /// Replay these runs: two lines each, of pod rows and of node rows [default: file order]
    #[arg(long, value_name = "FILE")]
    orders: Option<PathBuf>,
    /// Make this many runs in random orders, each with pods for 130% of the GPUs
    #[arg(long, value_name = "RUNS", conflicts_with = "orders")]
    #[arg(value_parser = value_parser!(u64).range(1..=1000))]
    shuffles: Option<u64>,
    /// Let pods finish, and keep them coming at a rate that would hold this much of the GPUs
    #[arg(long, value_name = "PERCENT", conflicts_with = "placements")]
    #[arg(value_parser = value_parser!(u32).range(1..=1000))]
    churn: Option<u32>,
    /// The seed of the first run's shuffle and lifetimes
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// Draw allocation against arrived demand
    #[arg(long, value_name = "OUT.svg")]
    plot: Option<PathBuf>,
}

impl Args {
    fn orders(&self, workload: &Workload) -> Result<Vec<Order>> {
        match (&self.orders, self.shuffles) {
            (Some(path), _) => workload.read_orders(path),
            (None, Some(runs)) => {
                self.seeds().take(runs as usize).map(|s| workload.shuffled(s)).collect()
            }
            (None, None) => Ok(vec![workload.file_order()]),
        }
    }

    fn seeds(&self) -> impl Iterator<Item = u64> {
        u64::from(self.seed)..
    }

    fn replay(&self, workload: &Workload, orders: &[Order], policy: Policy) -> Result<Vec<Run>> {
        let run = |(order, seed): (&Order, u64)| {
            let arrivals = match self.churn {
                // The complement keeps the lifetimes apart from the shuffle of the same seed.
                Some(load) => replay::finishing(workload, order, load, !seed)?,
                None => replay::staying(order),
            };
            replay::replay(workload, &order.nodes, &arrivals, policy)
        };
        orders.iter().zip(self.seeds()).map(run).collect()
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// At each percentage, the mean over the runs that have a step there.
fn mean_curve(runs: &[Run]) -> BTreeMap<u64, f64> {
    let mut columns = BTreeMap::<u64, Vec<f64>>::new();
    for (arrived, allocated) in runs.iter().flat_map(Run::curve) {
        columns.entry(arrived).or_default().push(allocated);
    }
    columns.into_iter().map(|(arrived, values)| (arrived, mean(values.into_iter()))).collect()
}

fn report(out: &mut impl Write, policy: Policy, runs: &[Run], churn: Option<u32>) -> Result<()> {
    let offered: usize = runs.iter().map(|run| run.steps.len()).sum();
    let placed: usize = runs.iter().map(|run| run.placed.len()).sum();
    let over = if runs.len() > 1 { format!(" over {} runs", runs.len()) } else { String::new() };
    writeln!(out, "{}: placed {placed} of {offered} pods{over}", policy.name())?;
    if let Some(load) = churn {
        let settled = mean(runs.iter().map(Run::settled));
        writeln!(out, "  GPUs allocated at a steady {load}% load: {settled:.2}%")?;
    } else {
        let curve = mean_curve(runs);
        for arrived in [100, FULL_RUN] {
            if let Some(allocated) = curve.get(&arrived) {
                writeln!(out, "  GPUs allocated at {arrived}% arrived: {allocated:.2}%")?;
            }
        }
        let ends = runs.iter().filter_map(|run| run.steps.last());
        let arrived = mean(ends.clone().map(|step| step.arrived));
        if arrived > 0.0 {
            let allocated = mean(ends.map(|step| step.allocated));
            writeln!(out, "  GPUs allocated at the end: {allocated:.2}% ({arrived:.1}% arrived)")?;
        }
    }
    let micros: f64 = runs.iter().map(|run| run.spent.as_secs_f64() * 1e6).sum();
    Ok(writeln!(out, "  time a pod: {:.1} µs", micros / offered.max(1) as f64)?)
}

fn write_placements(path: &Path, run: &Run) -> csv::Result<()> {
    let mut file = csv::WriterBuilder::new().has_headers(false).from_path(path)?;
    file.write_record(["pod", "node", "devices"])?;
    run.placed.iter().try_for_each(|row| file.serialize(row))?;
    Ok(file.flush()?)
}

fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    ensure!(args.placements.is_none() || args.policy.len() == 1, "--placements takes one policy");
    let workload = Workload::read(&args.nodes, &args.pods)?;
    for model in workload.unknown_models() {
        eprintln!("warning: pods name the GPU model {model:?}, which no node has");
    }
    let orders = args.orders(&workload)?;
    let mut curves = Vec::new();
    for &policy in &args.policy {
        let runs = args.replay(&workload, &orders, policy)?;
        if let Some(path) = &args.placements {
            write_placements(path, &runs[0]).with_context(|| cannot_write(path))?;
        }
        report(out, policy, &runs, args.churn)?;
        curves.push((policy.name(), mean_curve(&runs)));
    }
    if let Some(path) = &args.plot {
        let title = args.pods.file_stem().unwrap_or_default().to_string_lossy();
        std::fs::write(path, plot::draw(&title, &curves)?).with_context(|| cannot_write(path))?;
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&Args::parse(), &mut io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
