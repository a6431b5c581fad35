//! Times both libraries on the same claims and releases, and prints the ratio.
//!
//! Both place by best fit. The peer has two paths that commit, and the ratio is against the faster.

#[path = "../../../workload/claims.rs"]
mod claims;
#[path = "../../../workload/heap.rs"]
mod heap;
#[path = "../../../workload/rng.rs"]
mod rng;

use std::time::{Duration, Instant};

use claims::{Books, Churn, Ours, Size};
use forge_orchestration::scheduler::{
    NodeResources, OptimizedScheduler, ResourceRequirements, Workload, WorkloadBatch,
};
use forge_orchestration::types::NodeId;
use wharfinger::cluster::{NodeOrder, Pack};

const NODES: usize = 10_000;
const BATCH: usize = 100;

struct Forge {
    scheduler: OptimizedScheduler,
    workloads: Vec<Workload>,
}

impl Forge {
    fn new(nodes: &[Size]) -> Self {
        let scheduler = OptimizedScheduler::new();
        for &(millicores, mib) in nodes {
            scheduler.register_node(NodeResources::new(NodeId::new(), millicores, mib));
        }
        let workload = |(millicores, mib)| {
            let resources = ResourceRequirements::new().cpu(millicores).memory(mib);
            Workload::new("", "").with_resources(resources)
        };
        Self { scheduler, workloads: claims::shapes().into_iter().map(workload).collect() }
    }
}

impl Books for Forge {
    type Claim = NodeId;

    fn claim(&mut self, shapes: &[usize], held: &mut Vec<(NodeId, usize)>) {
        if let &[shape] = shapes {
            let node = self.scheduler.schedule_fast_commit(&self.workloads[shape]);
            return held.extend(node.map(|node| (node, shape)));
        }
        let mut batch =
            WorkloadBatch::new(shapes.iter().map(|&at| self.workloads[at].clone()).collect());
        self.scheduler.schedule_and_commit_batch(&mut batch);
        held.extend(
            batch.results().iter().zip(shapes).filter_map(|(node, &at)| Some(((*node)?, at))),
        );
    }

    fn release(&mut self, node: NodeId, shape: usize) {
        self.scheduler.release_workload(node, &self.workloads[shape].resources, &[]);
    }
}

/// The median of five samples, in pairs of a release and a claim a second.
fn rate(name: &str, churn: &mut Churn<impl Books>, batch: usize) -> f64 {
    let mut rates = [(); 5].map(|()| {
        let (start, mut pairs) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_millis(500) {
            (0..1000 / batch).for_each(|_| churn.round(batch));
            pairs += 1000;
        }
        f64::from(pairs) / start.elapsed().as_secs_f64()
    });
    rates.sort_by(f64::total_cmp);
    println!("{name:<48}{:>12.0} a second", rates[2]);
    rates[2]
}

fn main() {
    let nodes = claims::nodes(NODES);
    println!("A release and a claim on {NODES} nodes that are 90% full");
    let best_fit = Pack::new().with_order(NodeOrder::FewestFreeCores);
    let ours = rate("wharfinger", &mut Churn::new(Ours::new(best_fit, &nodes), &nodes), 1);
    let mut forge = Churn::new(Forge::new(&nodes), &nodes);
    let single = rate("forge-orchestration, schedule_fast_commit", &mut forge, 1);
    let batched = rate("forge-orchestration, schedule_and_commit_batch", &mut forge, BATCH);
    println!(
        "wharfinger is {:.0} times as fast as the faster of the two",
        ours / single.max(batched)
    );
}
