//! Offers pods to an inventory one at a time, and records how full its GPUs get.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wharfinger::cluster::{ClaimId, Inventory, LeastWaste, NodeOrder, Pack, Placement, Spread};

use crate::workload::{MAX_ARRIVALS, Order, Pod, Workload};

/// A run in which pods finish lasts this many mean lifetimes. The first half fills the cluster.
const LIFETIMES: f64 = 6.0;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Policy {
    /// The node with the most free cores
    Spread,
    /// The first node that has room
    Pack,
    /// The place that leaves the least that later pods cannot use
    LeastWaste,
}

impl Policy {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Spread => "spread",
            Self::Pack => "pack",
            Self::LeastWaste => "least-waste",
        }
    }

    fn placement(self) -> Box<dyn Placement + Send + Sync> {
        match self {
            Self::Spread => Box::new(Spread::new()),
            Self::Pack => Box::new(Pack::new().with_order(NodeOrder::Added)),
            Self::LeastWaste => Box::new(LeastWaste::new()),
        }
    }
}

/// A row of the placements file.
#[derive(serde::Serialize)]
pub(crate) struct Placed {
    pod: usize,
    node: usize,
    devices: String,
}

/// The state after one pod's arrival, in percent of the cluster's GPUs.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub(crate) arrived: f64,
    pub(crate) allocated: f64,
}

#[derive(Default)]
pub(crate) struct Run {
    pub(crate) placed: Vec<Placed>,
    pub(crate) steps: Vec<Step>,
    /// The time spent claiming.
    pub(crate) spent: Duration,
}

impl Run {
    /// For each whole percentage arrived, the mean allocation over the steps that round to it.
    pub(crate) fn curve(&self) -> BTreeMap<u64, f64> {
        let percent = |step: &Step| step.arrived.round() as u64;
        let columns = self.steps.chunk_by(|a, b| percent(a) == percent(b));
        columns.map(|steps| (percent(&steps[0]), mean_allocation(steps))).collect()
    }

    /// The mean allocation over the second half of the run.
    pub(crate) fn settled(&self) -> f64 {
        mean_allocation(&self.steps[self.steps.len() / 2..])
    }
}

fn mean_allocation(steps: &[Step]) -> f64 {
    steps.iter().map(|step| step.allocated).sum::<f64>() / steps.len() as f64
}

/// One pod's arrival, and the step before which it finishes, if it does.
pub(crate) struct Arrival {
    pod: usize,
    end: Option<usize>,
}

/// The pods of `order`, which stay for good.
pub(crate) fn staying(order: &Order) -> Vec<Arrival> {
    order.pods.iter().map(|&pod| Arrival { pod, end: None }).collect()
}

/// The pods of `order` over and over, with exponential lifetimes. If none were dropped, they
/// would hold `load` percent of the GPUs on average.
pub(crate) fn finishing(
    workload: &Workload,
    order: &Order,
    load: u32,
    seed: u64,
) -> Result<Vec<Arrival>> {
    let demand: u64 = order.pods.iter().map(|&pod| workload.pods[pod].demand).sum();
    let held = workload.capacity() as f64 * f64::from(load) / 100.0;
    ensure!(demand > 0 && held > 0.0, "--churn needs nodes with GPUs, and pods that ask for them");
    let mean_life = held / demand as f64 * order.pods.len() as f64;
    let count = (LIFETIMES * mean_life).ceil() as usize;
    ensure!(count <= MAX_ARRIVALS, "--churn {load} takes {count} pods: at most {MAX_ARRIVALS} may");
    let mut random = fastrand::Rng::with_seed(seed);
    let arrival = |(step, &pod): (usize, &usize)| {
        let life = -(1.0 - random.f64()).ln() * mean_life;
        Arrival { pod, end: Some(step + 1 + life as usize) }
    };
    Ok(order.pods.iter().cycle().take(count).enumerate().map(arrival).collect())
}

/// Offers each arrival once. A pod that fits nowhere is dropped, and still counts as arrived.
pub(crate) fn replay(
    workload: &Workload,
    nodes: &[usize],
    arrivals: &[Arrival],
    policy: Policy,
) -> Result<Run> {
    let mut inventory = Inventory::with_placement(policy.placement());
    for (position, &row) in nodes.iter().enumerate() {
        let node = workload.machines[row].node(&format!("{position:09}"));
        inventory.add_node(node).with_context(|| format!("the node in data row {row}"))?;
    }
    let capacity = workload.capacity().max(1) as f64;
    let percent = |demand: u64| 100.0 * demand as f64 / capacity;
    let mut ends = BTreeMap::<usize, Vec<(ClaimId, u64)>>::new();
    let (mut run, mut arrived, mut allocated) = (Run::default(), 0, 0);
    for (step, &Arrival { pod, end }) in arrivals.iter().enumerate() {
        for (claim, demand) in ends.remove(&step).unwrap_or_default() {
            inventory.release(claim);
            allocated -= demand;
        }
        let Pod { request, demand } = &workload.pods[pod];
        let start = Instant::now();
        let claim = inventory.claim_up_to(request, 1).pop();
        run.spent += start.elapsed();

        arrived += demand;
        if let Some(claim) = claim {
            allocated += demand;
            let held = inventory.claimed(claim).context("a new claim is unknown")?;
            let node = nodes[held.node().id().as_str().parse::<usize>()?];
            let devices = held.devices().first().map(|gpus| gpus.addresses().join("|"));
            run.placed.push(Placed { pod, node, devices: devices.unwrap_or_default() });
            if let Some(end) = end {
                ends.entry(end).or_default().push((claim, *demand));
            }
        }
        run.steps.push(Step { arrived: percent(arrived), allocated: percent(allocated) });
    }
    Ok(run)
}
