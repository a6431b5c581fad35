//! The queue tree on its own.

mod peer_shares;
mod rules;

use wharfinger::Resources;
use wharfinger::share::{QueueSpec, Queues};

fn gpus(count: u64) -> Resources {
    Resources::new().with_named("gpu", count)
}

/// A queue that is guaranteed so many GPUs.
fn queue(name: &str, guarantee: u64) -> QueueSpec {
    QueueSpec::new(name).with_guarantee(gpus(guarantee))
}

fn cluster(capacity: u64, specs: impl IntoIterator<Item = QueueSpec>) -> Queues {
    let mut queues = Queues::new(specs).unwrap();
    queues.set_capacity(&gpus(capacity));
    queues
}

/// Hands out up to `count` GPUs one at a time, and returns the queues in the order served.
fn serve<'a>(queues: &mut Queues, count: u64, demands: &[(&'a str, usize)]) -> Vec<&'a str> {
    let (one, mut served) = (gpus(1), Vec::new());
    for _ in 0..count {
        let got = |name| served.iter().filter(|&&it| it == name).count();
        let waiting = Vec::from_iter(demands.iter().filter(|&&(name, demand)| got(name) < demand));
        let Some(next) = queues.next(waiting.iter().map(|it| (it.0, &one))).unwrap() else { break };
        queues.acquire(next, &one).unwrap();
        served.extend(waiting.iter().map(|it| it.0).find(|&name| name == next));
    }
    served
}

/// What each queue gets of `capacity` GPUs, if each wants `demand`.
fn split<const N: usize>(capacity: u64, demand: usize, specs: [QueueSpec; N]) -> [u64; N] {
    let mut queues = cluster(capacity, specs.clone());
    serve(&mut queues, capacity, &specs.each_ref().map(|it| (it.name(), demand)));
    specs.map(|it| queues.metrics_of(it.name()).unwrap().used().named("gpu"))
}
