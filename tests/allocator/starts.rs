//! From a launch to a running worker, and back-off when that keeps failing.

use crate::scenario::*;

fn launching(config: AllocatorConfig, count: u32) -> Scenario {
    let mut app = Scenario::configured(config);
    app.accepts = false;
    app.fill(count);
    app
}

/// Starts container `n`, on a host of its own, and lets it fail at once.
fn crash(app: &mut Scenario, n: u32) {
    app.grant(&format!("c{n}"), &format!("h{n}")).exits(&format!("c{n}"), 1);
}

#[test]
fn sending_a_launch_is_not_having_started() {
    let mut app = launching(AllocatorConfig::default(), 1);
    assert_eq!(
        (app.counts(), app.told("started"), app.allocator.workers()[0].state()),
        ((0, 1, 0), 0, WorkerState::Starting)
    );
    app.accepted("c1").accepted("c1");
    assert_eq!(
        (app.counts(), app.told("worker 1-1 started on h1 (locality: anywhere)")),
        ((0, 0, 1), 1)
    );
    assert_eq!(app.allocator.workers()[0].state(), WorkerState::Running);
}

#[test]
fn a_start_that_is_reported_before_the_launch_call_returns_counts_once() {
    let mut app = launching(AllocatorConfig::default(), 1);
    app.allocator.worker_alive(app.now, worker(1)).unwrap();
    assert_eq!(app.settle().counts(), (0, 0, 1));
    assert_eq!((app.accepted("c1").refused("c1").counts(), app.told("started")), ((0, 0, 1), 1));
}

#[test]
fn a_refused_launch_is_released_and_replaced() {
    let mut app = launching(AllocatorConfig::default(), 2);
    app.accepted("c1").refused("c2").refused("c2");
    assert_eq!(
        (app.counts(), app.asked(), app.released(), app.failures()),
        ((1, 0, 1), 1, vec!["c2".into()], 1)
    );
}

#[test]
fn a_launch_with_no_answer_is_never_repeated_and_fails_at_its_deadline() {
    let mut app = launching(AllocatorConfig::default().with_launch_timeout(secs(570)), 1);
    app.event(Event::Launched("c1".into(), LaunchResult::Unknown)).wait(secs(569));
    assert_eq!((app.counts(), app.launches.len()), ((0, 1, 0), 1));
    app.wait(secs(1));
    assert_eq!((app.asked(), app.released(), app.stops.len()), (1, vec!["c1".into()], 1));
    assert_eq!(app.told("failed to launch: it did not start within 570s"), 1);
}

#[test]
fn a_container_that_ends_before_its_launch_is_polled_is_not_launched() {
    let mut app = Scenario::new();
    app.target(1).tell(Input::Event(Event::Granted(Grant::new("c1", P, "h"))));
    assert!(matches!(app.allocator.poll_action(app.now), Some(Action::Request(_))));
    app.tell(Input::Event(Event::Launched("c1".into(), LaunchResult::Accepted)))
        .tell(Input::WorkerAlive(worker(1)));
    assert_eq!(app.counts(), (0, 1, 0), "nothing has started that was not launched");
    app.input(Input::StopWorker(worker(1)));
    assert_eq!((app.launches.len(), app.stops.len(), app.releasing()), (0, 0, 1));
}

#[test]
fn a_worker_is_starting_until_it_is_ready_and_is_replaced_if_it_dies_before() {
    let mut app = Scenario::configured(AllocatorConfig::default().with_await_ready(true));
    assert_eq!(app.fill(2).counts(), (0, 2, 0));
    app.input(Input::WorkerAlive(worker(1))).exits("c2", 1);
    assert_eq!((app.counts(), app.asked()), ((1, 0, 1), 1));
}

#[test]
fn a_worker_lives_as_long_as_its_heartbeats() {
    let mut app =
        Scenario::configured(AllocatorConfig::default().with_heartbeat_timeout(secs(180)));
    app.fill(2);
    for _ in 0..10 {
        app.wait(secs(60)).input(Input::WorkerAlive(worker(1)));
    }
    assert_eq!(
        (app.counts(), app.told("1-2 on h2 stopped responding: it was silent for 180s")),
        ((1, 0, 1), 1)
    );
    assert_eq!(
        (app.input(Input::WorkerAlive(worker(2))).counts(), app.stops[0].host()),
        ((1, 0, 1), Some(&"h2".into()))
    );
    assert_eq!((app.wait(secs(179)).counts().2, app.wait(secs(1)).counts().2), (1, 0));
}

#[test]
fn failed_starts_back_off_for_longer_and_longer_until_one_stays_up() {
    let mut app = Scenario::under(failures(
        FailureConfig::new().without_budget().with_backoff(secs(1), secs(8)),
    ));
    app.target(1);
    let mut delays = Vec::new();
    for n in 1..=7 {
        crash(&mut app, n);
        let since = app.now;
        while app.asked() == 0 {
            assert!(matches!(app.wait_reason(), Wait::BackingOff(until) if until > app.now));
            app.wait(secs(1));
        }
        delays.push(app.now.since(since).as_secs());
    }
    assert_eq!(delays, [0, 0, 1, 2, 4, 8, 8]);
    app.target(2).grant("good", "g").wait(secs(9));
    crash(&mut app, 8);
    assert_eq!(app.asked(), 0, "an acknowledgement proves nothing");
    assert_eq!(app.wait(secs(1)).asked(), 1, "ten seconds of running do");
    crash(&mut app, 9);
    assert_eq!(app.asked(), 1);
}

#[test]
fn asks_that_are_out_stand_during_a_back_off_and_a_ready_worker_ends_it() {
    let config = AllocatorConfig::default().with_await_ready(true);
    let mut app =
        Scenario::with(config, failures(FailureConfig::new().without_budget()), Profile::default());
    app.define(Profile::default().with_id(Q)).target(3);
    (1..=3).for_each(|n| crash(&mut app, n));
    assert_eq!((app.asked(), app.input(Input::SetTarget(Q, 2)).asked_of(Q)), (2, 2));
    assert_eq!(app.grant("c4", "h4").asked(), 1);
    assert_eq!(app.input(Input::WorkerAlive(worker(4))).asked(), 2);
}

#[test]
fn worker_ids_are_never_used_again() {
    let mut app = Scenario::running(7);
    app.exits("c7", 1).grant("c8", "h");
    assert_eq!(app.launches[7].worker(), worker(8));
    let mut restarted = Scenario::configured(AllocatorConfig::default().with_incarnation(2));
    assert!(restarted.fill(1).launches[0].worker() > worker(8));
    let mut next_attempt = Scenario::new();
    next_attempt.event(Event::Registered(Session::new(View::Ask).with_attempt(3))).fill(1);
    assert_eq!(next_attempt.launches[0].worker(), WorkerId::new(3, 1));
    assert!(
        next_attempt.last().id() > restarted.last().id() && restarted.last().id() > app.last().id()
    );
}

#[test]
fn the_first_start_of_a_batch_already_awaits_its_heartbeats() {
    let mut app = Scenario::configured(AllocatorConfig::new().with_heartbeat_timeout(secs(2)));
    app.accepts = false;
    app.target(2).grants(&[("c1", "h1"), ("c2", "h2")]).accepted("c1");
    assert_eq!(app.allocator.poll_timeout(), Some(app.now + secs(2)));
}
