//! Asks follow from the target, never from events.

use crate::scenario::*;

#[test]
fn containers_that_are_still_launching_are_not_asked_for_again() {
    let mut app = Scenario::new();
    app.accepts = false;
    app.fill(10).heartbeat().heartbeat().heartbeat();
    assert_eq!((app.asked(), app.counts(), app.wait_reason()), (0, (0, 10, 0), Wait::Starting));
}

#[test]
fn one_death_asks_for_one_container() {
    let mut app = Scenario::running(4);
    assert_eq!(app.exits("c2", 1).asked(), 1);
}

#[test]
fn slow_launches_do_not_delay_the_lowered_ask() {
    let mut app = Scenario::new();
    app.target(100);
    (0..60).for_each(|n| _ = app.tell(Input::Event(Event::Granted(Grant::new(n, P, "h")))));
    let Some(Action::Request(Request::Update(batch))) = app.allocator.poll_action(app.now) else {
        panic!()
    };
    assert_eq!(batch.asks(), [Ask::new(P, Locality::Anywhere, Location::Anywhere, 40)]);
}

#[test]
fn workers_beyond_a_lowered_target_are_neither_stopped_nor_replaced() {
    let mut app = Scenario::running(4);
    assert_eq!(app.target(2).counts(), (0, 0, 4));
    app.exits("c1", 1).exits("c2", 1);
    assert_eq!((app.asked(), app.counts(), app.released().len()), (0, (0, 0, 2), 0));
}

#[test]
fn lowering_the_target_cancels_asks() {
    let mut app = Scenario::new();
    assert_eq!(app.target(4).counts(), (4, 0, 0));
    assert_eq!(app.target(3).counts(), (3, 0, 0));
    app.grants(&[("c1", "h1"), ("c2", "h2")]).target(1);
    assert_eq!((app.counts(), app.last_asks()), ((0, 0, 2), "*=0".into()));
    assert_eq!(app.allocator.metrics().counts().target(), 1);
}

#[test]
fn a_keep_alive_leaves_the_asks_standing_and_sends_no_rows() {
    let mut app = Scenario::new();
    app.target(20).prefer(Preferences::weights([("h1", 1)]));
    let sent = app.batches.len();
    for _ in 0..10 {
        app.prefer(Preferences::weights([("h1", 1)])).target(20).heartbeat().wait(secs(3));
    }
    assert_eq!((app.asked(), app.batches.len()), (20, sent + 10));
    assert!(
        app.batches[sent..].iter().all(|batch| batch.asks().is_empty() && batch.progress() == 0.5)
    );
}

#[test]
fn a_pending_cap_is_shared_between_profiles() {
    let mut app = Scenario::under(requests(RequestConfig::default().with_max_pending(50)));
    app.define(Profile::default().with_id(Q)).target(1000);
    assert_eq!(app.asked(), 50);
    app.input(Input::SetTarget(Q, 1000));
    assert_eq!((app.asked(), app.asked_of(Q)), (25, 25));
    app.input(Input::SetTarget(Q, 10));
    assert_eq!((app.asked(), app.asked_of(Q)), (40, 10));
    app.input(Input::SetTarget(Q, 0));
    assert_eq!((app.asked(), app.asked_of(Q)), (50, 0));
}

#[test]
fn what_is_left_of_a_pending_cap_goes_to_the_higher_priority() {
    let mut app = Scenario::under(requests(RequestConfig::default().with_max_pending(1)));
    app.define(Profile::default().with_id(Q).with_priority(1))
        .target(5)
        .input(Input::SetTarget(Q, 9));
    assert_eq!((app.asked(), app.asked_of(Q), app.wait_reason()), (0, 1, Wait::Capped));
}

#[test]
fn a_pending_cap_holds_however_long_nothing_starts() {
    let mut app = Scenario::with(
        AllocatorConfig::default().with_view(View::Create),
        requests(RequestConfig::default().with_max_pending(2)),
        Profile::default(),
    );
    app.target(10);
    (0..5).for_each(|_| _ = app.heartbeat().wait(secs(10)));
    assert_eq!(app.creates().len(), 2);
}

#[test]
fn each_profile_is_asked_for_with_its_own_shape() {
    let big = Profile::new(size(8, 4096).with_named("gpu", 1))
        .with_id(Q)
        .with_label("gpu")
        .with_priority(2);
    let mut app = Scenario::new();
    app.define(big.clone()).tell(Input::SetTarget(Q, 2)).target(3);
    assert_eq!((app.asked(), app.asked_of(Q)), (3, 2));
    assert_eq!(
        (app.last().profile(Q), app.last().profile(P)),
        (Some(&big), Some(&Profile::default()))
    );
    app.events([Grant::new("c1", P, "h"), Grant::new("c2", Q, "h")].map(Event::Granted));
    assert_eq!(pick(&app.launches, |launch| Some(launch.profile().id())), [Q, P]);
    assert_eq!(app.launches[0].resources(), &big.container_size());
    assert_eq!((app.asked(), app.asked_of(Q)), (2, 1));
}

#[test]
fn overhead_is_added_once_by_one_rule() {
    let memory = |profile: Profile| profile.container_size().memory().to_mib();
    let heap = |mib| Profile::new(size(1, mib));
    assert_eq!(memory(heap(1024)), 1408);
    assert_eq!(memory(heap(8192)), 8192 + 819);
    assert_eq!(memory(heap(2048).with_off_heap(Bytes::mib(1024))), 3456);
    assert_eq!(memory(heap(2000).with_overhead_percent(50)), 3000);
    assert_eq!(memory(heap(2000).with_overhead_percent(50).with_overhead(Bytes::mib(800))), 2800);
}

#[test]
fn a_profile_above_the_limits_is_impossible_until_they_grow() {
    let mut app = Scenario::of(Profile::new(size(2, 8192)));
    app.target(2).event(Event::Limits(ClusterLimits::new(size(4, 8192))));
    assert_eq!(
        (app.asked(), app.wait_reason(), app.told("cannot be served")),
        (0, Wait::Impossible, 1)
    );
    assert!(app.sentence().contains("9011 MiB of memory is above the cluster's maximum of 8 GiB"));
    app.event(Event::Limits(ClusterLimits::new(size(4, 16384))));
    assert_eq!(
        (app.asked(), app.wait_reason(), app.told("can be served again")),
        (2, Wait::Busy, 1)
    );
    app.define(Profile::new(size(1, 1).with_named("fpga", 1)).with_id(Q))
        .input(Input::SetTarget(Q, 1));
    assert_eq!(app.allocator.explain(Q).detail(), "the cluster has no resource `fpga`");
}

#[test]
fn a_profile_may_change_its_launch_spec_and_nothing_else() {
    let mut app = Scenario::new();
    let error = app.allocator.define(app.now, Profile::new(size(9, 9))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
    let spec = wharfinger::launch::LaunchSpec::new("worker");
    app.define(Profile::default().with_launch(spec.clone())).fill(1);
    assert_eq!(app.launches[0].spec(), &spec);
}

#[test]
fn the_explanation_reads_as_a_sentence() {
    let mut app = Scenario::running(2);
    app.accepts = false;
    app.target(5).grant("c3", "h3").exits("c1", 7).input(Input::StopContainer("c2".into()));
    app.grant("c4", "h4").grant("c5", "h5").accepted("c5");
    assert_eq!(
        app.sentence(),
        "profile 0: 1 of 5 running, 2 starting, 2 pending; waiting for the cluster to have room; \
         the last worker to end failed (code 7)"
    );
    let explanation = app.allocator.explain(P);
    assert_eq!(
        (explanation.profile(), explanation.counts()),
        (P, Counts::new(5, 2, 2, 1).with_releasing(1))
    );
    assert_eq!(explanation.last_exit(), Some(&Exit::from_code(7)));
    assert_eq!(
        app.target(1).sentence(),
        "profile 0: 1 of 1 running, 2 starting, 0 pending; the target is met"
    );
    assert_eq!(
        app.allocator.explain(Q).to_string(),
        "profile 1: 0 of 0 running, 0 starting, 0 pending; it can never be served (it is not defined)"
    );
    assert_eq!(app.allocator.explain(Q).profile(), Q);
}
