//! The allocator at sizes that Spark's cannot reach: ten containers a host, up to a million.

#[path = "workload/cluster.rs"]
mod cluster;
#[path = "workload/heap.rs"]
mod heap;
#[path = "workload/rng.rs"]
mod rng;

use std::cell::LazyCell;
use std::time::Instant;

use cluster::{App, Churn, Workload};
use criterion::{Criterion, SamplingMode, Throughput};
use wharfinger::failure::FailureConfig;

/// How many containers fail and are replaced in one round, at every size.
const ROUND: usize = 100;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("scale");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for containers in [10_000, 100_000, 1_000_000] {
        let load = LazyCell::new(|| Workload::new(containers / 10, containers, true));
        group.throughput(Throughput::Elements(containers as u64));
        group.bench_function(format!("fill/{containers}"), |bencher| {
            let fill = |_| {
                let mut app = App::new(&load, FailureConfig::new());
                let grants = app.next_grants(containers);
                let start = Instant::now();
                app.plan();
                app.grant(grants);
                let elapsed = start.elapsed();
                app.assert_full();
                elapsed
            };
            LazyCell::force(&load);
            bencher.iter_custom(|runs| (0..runs).map(fill).sum());
        });

        let mut churn = None;
        group.throughput(Throughput::Elements(ROUND as u64));
        group.bench_function(format!("replace/{containers}"), |bencher| {
            let churn = churn.get_or_insert_with(|| Churn::new(&load));
            bencher.iter_custom(|rounds| churn.time(rounds, ROUND));
        });
    }
    group.finish();
    criterion.final_summary();
}
