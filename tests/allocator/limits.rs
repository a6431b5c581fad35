//! Bad and huge inputs.

use crate::scenario::*;

#[test]
fn the_largest_target_is_served_cheaply_in_every_view() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights([("a", u32::MAX), ("b", u32::MAX)]).with_tasks(u64::MAX))
        .target(u32::MAX);
    assert_eq!(app.grant("c1", "a").table(), format!("*={0} a={0} b={0}", u32::MAX - 1));

    let mut app = Scenario::configured(AllocatorConfig::default().with_view(View::Create));
    assert_eq!(app.target(u32::MAX).creates().len(), 1000);
    assert_eq!(app.grant("1-1", "h").creates().len(), 1001);

    let mut app = Scenario::with(
        AllocatorConfig::default().with_view(View::Offer),
        Policies::default(),
        exactly(Resources::new()),
    );
    assert_eq!(
        app.target(u32::MAX).event(Event::Offered(Offer::new("o", "h", size(1, 1)))).launches.len(),
        4096
    );
}

#[test]
fn a_bad_input_names_its_cause_and_changes_nothing() {
    let long = "x".repeat(1 << 20);
    let event = |event| Input::Event(event);
    let prefer = |preferences| Input::SetPreferences(P, Box::new(preferences));
    let cases = [
        (Input::SetTarget(Q, 1), "profile `1` is not known"),
        (Input::Define(Box::new(Profile::default().with_id(Q).with_slots(0))), "at least one slot"),
        (Input::Define(Box::new(Profile::new(size(1, u64::MAX)).with_id(Q))), "64 bits"),
        (prefer(Preferences::weights([("fine", 1), ("*", 1)])), "host name `*` is reserved"),
        (prefer(Preferences::replicas([["fine", &long]])), "past the limit of 512 bytes"),
        (prefer(Preferences::none().with_free_slots([("", 1)])), "must not be empty"),
        (Input::SetRack("new".into(), Some("".into())), "rack name `` must not be empty"),
        (Input::SetExcluded(vec!["fine".into(), "*".into()]), "is reserved"),
        (Input::TaskFailed(".".into()), "must not be empty"),
        (event(Event::Granted(Grant::new(long.as_str(), P, "new"))), "container id `xxx"),
        (event(Event::Granted(Grant::new("c", P, "new").with_node(""))), "node id"),
        (event(Event::Adopted(Grant::new("c", P, long.as_str()))), "host name `xxx"),
        (event(Event::AdoptedPending("".into(), P)), "container id"),
        (event(Event::Exited(long.as_str().into(), Exit::from_code(1))), "512 bytes"),
        (event(Event::Node(NodeUpdate::new("new", NodeState::Lost).with_rack("*"))), "rack name"),
        (event(Event::Offered(Offer::new("", "new", size(1, 1)))), "offer id"),
        (event(Event::Rescinded(long.as_str().into())), "offer id"),
        (event(Event::Listed(ListId::new(1), vec!["".into()])), "container id"),
    ];
    let mut app = Scenario::running(1);
    let before = app.allocator.save(app.now).unwrap();
    for (input, cause) in cases {
        let error = app.allocator.handle(app.now, input).unwrap_err().to_string();
        assert!(error.contains(cause) && error.len() < 200, "{error}");
        assert_eq!(app.settle().allocator.save(Time::ZERO).unwrap(), before, "{error}");
    }
}

#[test]
fn a_setting_of_zero_is_refused_by_name() {
    let error =
        DefaultAllocator::new(AllocatorConfig::default().with_launch_timeout(secs(0))).unwrap_err();
    assert_eq!(error.to_string(), "setting `launch_timeout` must be above zero");
    assert!(DefaultAllocator::new(AllocatorConfig::default().with_max_per_host(0)).is_err());
}

#[test]
fn time_may_run_backwards_or_to_its_end() {
    let mut app = Scenario::new();
    app.accepts = false;
    app.wait(secs(1000))
        .target(1)
        .allocator
        .handle_event(Time::ZERO, Event::Granted(Grant::new("c1", P, "h")))
        .unwrap();
    while app.allocator.poll_action(Time::ZERO).is_some() {}
    assert_eq!(app.wait(secs(299)).counts().1, 1);
    while app.allocator.poll_action(Time::MAX).is_some() {}
    assert_eq!((app.counts().1, app.allocator.poll_timeout()), (0, None));
}

#[test]
fn unread_notices_are_bounded_and_those_of_one_call_are_all_kept() {
    let mut app = Scenario::under(forgiving());
    let allocator = &mut app.allocator;
    for n in 0..10_000 {
        allocator.handle_event(Time::ZERO, Event::Adopted(Grant::new(n, P, "h"))).unwrap();
    }
    let notices: Vec<_> = std::iter::from_fn(|| allocator.poll_notice()).collect();
    assert!((2048..=4098).contains(&notices.len()));
    assert_eq!(notices[0], Notice::Missed(10_001 - notices.len() as u64));
    assert_eq!(app.node("h", NodeState::Lost).endings().len(), 10_000);
}

#[test]
fn only_so_many_ended_containers_are_remembered() {
    let mut app = Scenario::new();
    app.events((0..=8192).map(|n| Event::Exited(n.into(), Exit::from_code(0)))).target(2);
    assert_eq!(app.grant("1", "h").grant("0", "h").launches.len(), 1);
}
