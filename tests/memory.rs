//! What the allocator and the task scheduler keep on the heap. An optimised build runs these at full size.

#[allow(dead_code, reason = "the benchmarks use the rest")]
#[path = "../benches/workload/cluster.rs"]
mod cluster;
#[path = "../benches/workload/rng.rs"]
mod rng;
#[path = "../benches/workload/stages.rs"]
mod stages;

use allocation_counter::measure;
use cluster::{App, NOW, Workload};
use wharfinger::allocator::{Allocator, DefaultAllocator, Input};
use wharfinger::failure::FailureConfig;
use wharfinger::message::{Action, BatchOutcome, Event, Grant, LaunchResult, Request};
use wharfinger::{Exit, ExitCause, HostName, Profile, ProfileId, Time};

const FULL_SIZE: bool = !cfg!(debug_assertions);

fn filled(load: &Workload) -> App<'_> {
    let mut app = App::new(load, FailureConfig::new());
    app.plan();
    let grants = app.next_grants(load.containers);
    app.grant(grants);
    app.assert_full();
    app
}

#[test]
fn an_idle_heartbeat_allocates_nothing() {
    let load = Workload::new(100, 100, true);
    let mut app = filled(&load);
    let batches = app.batches;
    let heap = measure(|| {
        app.allocator.handle(NOW, Input::Heartbeat(0.5)).unwrap();
        app.carry_out();
    });
    assert_eq!((heap.count_total, app.batches), (0, batches + 1));
}

#[test]
fn a_running_container_takes_at_most_250_bytes() {
    let containers = if FULL_SIZE { 1_000_000 } else { 31_250 };
    let load = Workload::new(containers / 10, containers, true);
    let mut app = None;
    let each = measure(|| app = Some(filled(&load))).bytes_current / containers as i64;
    println!("{each} bytes for each of {containers} running containers");
    assert!(each <= 250, "{each} bytes");
}

#[test]
fn memory_stays_flat_for_a_caller_that_never_reads_notices() {
    const RUNNING: u64 = 100;
    let (warm_up, lifetimes) = if FULL_SIZE { (1_000_000, 10_000_000) } else { (150_000, 300_000) };
    let hosts: Vec<HostName> = (0..1000).map(|n| format!("host{n}").into()).collect();
    let mut allocator = DefaultAllocator::default();
    allocator.define(NOW, Profile::default()).unwrap();
    allocator.set_target(NOW, ProfileId::DEFAULT, RUNNING as u32).unwrap();
    let mut live = |containers: std::ops::Range<u64>| {
        for container in containers {
            let now = Time::from_millis(container);
            if let Some(oldest) = container.checked_sub(RUNNING) {
                let cause =
                    if container % 2 == 0 { ExitCause::Succeeded } else { ExitCause::Preempted };
                allocator
                    .handle_event(now, Event::Exited(oldest.into(), Exit::new(cause)))
                    .unwrap();
            }
            let grant =
                Grant::new(container, ProfileId::DEFAULT, &hosts[container as usize % hosts.len()]);
            allocator.handle_event(now, Event::Granted(grant)).unwrap();
            while let Some(action) = allocator.poll_action(now) {
                let answer = match action {
                    Action::Launch(launch) => {
                        Event::Launched(launch.container().clone(), LaunchResult::Accepted)
                    }
                    Action::Request(Request::Update(batch)) => {
                        Event::Answered(batch.id(), BatchOutcome::Applied)
                    }
                    _ => continue,
                };
                allocator.handle_event(now, answer).unwrap();
            }
        }
    };
    let kept = measure(|| live(0..warm_up)).bytes_current;
    let growth = measure(|| live(warm_up..lifetimes)).bytes_current;
    println!("{kept} bytes after {warm_up} lifetimes, and {growth} more after {lifetimes}");
    assert_eq!(allocator.metrics().ended(), lifetimes - RUNNING);
    assert!(growth < kept / 20, "{growth} bytes on top of {kept}");
}

#[test]
fn tasks_in_ten_stages_take_at_most_twice_the_memory_of_independent_ones() {
    let tasks = if FULL_SIZE { 1_000_000 } else { 31_250 };
    let [alone, staged] = [0, 10].map(|stages| measure(|| stages::run(tasks, stages)).bytes_max);
    println!("at most {alone} bytes for {tasks} independent tasks, and {staged} in ten stages");
    assert!(staged <= 2 * alone, "{staged} bytes against {alone}");
}
