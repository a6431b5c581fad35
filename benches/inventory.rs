//! One release and one claim on a cluster that is 90% full.

#[path = "workload/claims.rs"]
mod claims;
#[path = "workload/heap.rs"]
mod heap;
#[path = "workload/rng.rs"]
mod rng;

use claims::{Churn, Ours};
use criterion::{BenchmarkId, Criterion, Throughput};
use wharfinger::cluster::{NodeOrder, Pack, Placement, Spread};

fn churn(
    criterion: &mut Criterion,
    name: &str,
    placement: impl Placement + Clone + Send + Sync + 'static,
) {
    let mut group = criterion.benchmark_group("inventory");
    group.throughput(Throughput::Elements(1));
    for count in [1000, 10_000] {
        let mut full = None;
        group.bench_function(BenchmarkId::new(name, count), |bencher| {
            let churn = full.get_or_insert_with(|| {
                let nodes = claims::nodes(count);
                Churn::new(Ours::new(placement.clone(), &nodes), &nodes)
            });
            bencher.iter(|| churn.round(1));
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    churn(&mut criterion, "best-fit", Pack::new().with_order(NodeOrder::FewestFreeCores));
    churn(&mut criterion, "spread", Spread::new());
    criterion.final_summary();
}
