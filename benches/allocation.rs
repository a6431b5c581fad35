//! The allocator on the workloads that `benches/peers/spark` runs on Spark's.

#[path = "workload/cluster.rs"]
mod cluster;
#[path = "workload/heap.rs"]
mod heap;
#[path = "workload/rng.rs"]
mod rng;

use std::time::{Duration, Instant};

use cluster::{App, Churn, NOW, Workload};
use criterion::{Bencher, Criterion};
use wharfinger::allocator::{Allocator, Input};
use wharfinger::failure::FailureConfig;

/// The size, the hashes of the input, and the ask rows of the skewed plan.
const CASES: [(usize, (u64, u64), usize); 2] = [
    (1000, (0x2327_9c19_ecd2_2811, 0x1703_1544_4441_b2b8), 760),
    (10_000, (0xdef5_5ce6_cf7b_ffbd, 0xbe8d_5f30_a455_4fac), 7425),
];

/// Sums the times that `run` measures, each on a fresh allocator.
fn on_fresh(bencher: &mut Bencher<'_>, load: &Workload, run: impl Fn(&mut App<'_>) -> Duration) {
    bencher.iter_custom(|runs| {
        (0..runs).map(|_| run(&mut App::new(load, FailureConfig::new()))).sum()
    });
}

fn timed(step: impl FnOnce()) -> Duration {
    let start = Instant::now();
    step();
    start.elapsed()
}

fn plan(bencher: &mut Bencher<'_>, load: &Workload, rows: usize) {
    on_fresh(bencher, load, |app| {
        let elapsed = timed(|| app.plan());
        assert_eq!(
            (app.allocator.metrics().counts().pending(), app.rows),
            (load.containers as u64, rows)
        );
        elapsed
    });
}

fn plan_by_replicas(bencher: &mut Bencher<'_>, load: &Workload) {
    on_fresh(bencher, load, |app| {
        let elapsed = timed(|| app.plan_by_replicas());
        assert_eq!(app.allocator.metrics().counts().pending(), load.containers as u64);
        elapsed
    });
}

fn grant(bencher: &mut Bencher<'_>, load: &Workload) {
    on_fresh(bencher, load, |app| {
        app.plan();
        let grants = app.next_grants(load.containers);
        let elapsed = timed(|| app.grant(grants));
        app.assert_full();
        elapsed
    });
}

fn heartbeat(bencher: &mut Bencher<'_>, load: &Workload, granted: bool) {
    let mut app = App::new(load, FailureConfig::new());
    app.plan();
    if granted {
        let grants = app.next_grants(load.containers);
        app.grant(grants);
        app.assert_full();
    }
    let (rows, mut batches) = (app.rows, app.batches);
    bencher.iter(|| {
        app.allocator.handle(NOW, Input::Heartbeat(0.1)).unwrap();
        app.carry_out();
        batches += 1;
    });
    assert_eq!((app.rows, app.batches), (rows, batches));
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for (size, fingerprint, rows) in CASES {
        let [skew, none] = [true, false].map(|hinted| Workload::new(size, size, hinted));
        assert_eq!((skew.fingerprint(), none.fingerprint()), (fingerprint, fingerprint));

        criterion
            .bench_function(&format!("plan/skew/{size}"), |bencher| plan(bencher, &skew, rows));
        criterion.bench_function(&format!("plan/replicas/{size}"), |bencher| {
            plan_by_replicas(bencher, &skew)
        });
        for (hints, load) in [("skew", &skew), ("none", &none)] {
            criterion
                .bench_function(&format!("grant/{hints}/{size}"), |bencher| grant(bencher, load));
            let mut churn = Churn::new(load);
            criterion.bench_function(&format!("churn/{hints}/{size}"), |bencher| {
                bencher.iter_custom(|rounds| churn.time(rounds, size / 100));
            });
        }
        criterion.bench_function(&format!("heartbeat/idle/{size}"), |bencher| {
            heartbeat(bencher, &skew, true)
        });
        criterion.bench_function(&format!("heartbeat/pending/{size}"), |bencher| {
            heartbeat(bencher, &skew, false)
        });
    }
    criterion.final_summary();
}
