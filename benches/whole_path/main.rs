//! What users run, from end to end: `cargo bench --bench whole_path`.
//!
//! `tasks` and `sharing` do the same work as the harnesses in `benches/peers`. `cliffs` times one
//! event of an ordinary situation, at its usual size and at ten times that.

mod cliffs;
#[path = "../workload/heap.rs"]
mod heap;
#[path = "../workload/rng.rs"]
mod rng;
mod sharing;
mod tasks;

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, SamplingMode};

/// Registers `run` at each of `sizes`. It builds what it needs, and returns the time that counts.
fn case(criterion: &mut Criterion, name: &str, sizes: &[usize], run: fn(usize) -> Duration) {
    let mut group = criterion.benchmark_group(name);
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for &size in sizes {
        group.bench_function(BenchmarkId::from_parameter(size), |it| {
            it.iter_custom(|runs| (0..runs).map(|_| run(size)).sum())
        });
    }
    group.finish();
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The mean time of `count` events.
fn each(count: usize, event: impl FnMut(usize)) -> Duration {
    timed(|| (0..count).for_each(event)) / count as u32
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    tasks::register(&mut criterion);
    sharing::register(&mut criterion);
    cliffs::register(&mut criterion);
    criterion.final_summary();
}
