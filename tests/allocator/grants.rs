//! Each grant has exactly one fate.

use crate::scenario::*;

fn sized(container: &str, resources: Resources) -> Event {
    Event::Granted(Grant::new(container, P, "h").with_resources(resources))
}

#[test]
fn surplus_grants_are_released_and_their_ends_are_no_failures() {
    let mut app = Scenario::new();
    app.target(2).grants(&[("c1", "h1"), ("c2", "h2"), ("c3", "h4"), ("c4", "h5"), ("c5", "h6")]);
    assert_eq!(
        (app.placed(), app.released()),
        ("h1:anywhere h2:anywhere".into(), vec!["c3".into(), "c4".into(), "c5".into()])
    );
    assert_eq!(
        (app.returned(), app.releasing(), app.stops.len()),
        (vec![StopReason::Surplus; 3], 3, 0)
    );
    app.exits("c3", -100).exits("c4", 1).exits("c5", 1);
    assert_eq!(
        (app.counts(), app.failures(), app.releasing(), app.allocator.metrics().returned()),
        ((0, 0, 2), 0, 0, 3)
    );
}

#[test]
fn a_grant_after_the_target_is_met_is_released() {
    let mut app = Scenario::running(1);
    app.grant("c2", "h2");
    assert_eq!(
        (app.counts(), app.released(), app.told("c2 was given back: it is surplus")),
        ((0, 0, 1), vec!["c2".into()], 1)
    );
}

#[test]
fn fewer_grants_than_the_target_all_run() {
    let mut app = Scenario::new();
    assert_eq!(
        app.target(4).grants(&[("c1", "h1"), ("c2", "h1"), ("c3", "h2")]).counts(),
        (1, 0, 3)
    );
}

#[test]
fn a_repeated_grant_is_neither_launched_nor_released_and_consumes_no_ask() {
    let mut app = Scenario::running(1);
    app.target(2).grant("c1", "h1").grants(&[("c1", "h1"), ("c1", "h1")]);
    assert_eq!(
        (app.launches.len(), app.released().len(), app.asked(), app.counts()),
        (1, 0, 1, (1, 0, 1))
    );
    app.exits("c1", 0).grant("c1", "h1");
    assert_eq!((app.launches.len(), app.released().len(), app.asked()), (1, 0, 2));
}

#[test]
fn every_grant_makes_the_rows_that_the_manager_lowered_go_again() {
    let mut app = Scenario::new();
    app.rack("/r", &["h1", "bad"])
        .exclude(&["bad"])
        .prefer(Preferences::weights([("h1", 1)]))
        .target(2);
    assert_eq!(app.grant("c1", "bad").last_asks(), "*=2 /r=2");
    assert_eq!(app.grant("c1", "h1").last_asks(), "*=2 /r=2 h1=2");
}

#[test]
fn an_exit_that_comes_before_its_grant_leaves_nothing_to_launch() {
    let mut app = Scenario::new();
    assert_eq!(
        app.target(1).exits("c1", 1).batches.len(),
        2,
        "the manager may have lowered its rows"
    );
    app.grant("c1", "h1").events([
        Event::Granted(Grant::new("c2", P, "h")),
        Event::Exited("c2".into(), Exit::from_code(1)),
    ]);
    assert_eq!(
        (app.launches.len(), app.released().len(), app.asked(), app.failures()),
        (0, 0, 1, 0)
    );
}

#[test]
fn a_rounded_grant_matches() {
    let mut app = Scenario::of(Profile::new(size(5, 2048)));
    app.target(1).event(sized("c1", size(6, 3072)));
    assert_eq!((app.counts(), app.launches[0].resources()), ((0, 0, 1), &size(6, 3072)));
    let mut app = Scenario::of(exactly(size(1, 150)));
    assert_eq!(app.target(1).event(sized("c1", size(1, 200))).counts(), (0, 0, 1));
}

#[test]
fn a_grant_of_one_core_matches_where_the_manager_ignores_cores() {
    let mut app = Scenario::of(exactly(size(2, 1024)));
    app.target(3).event(sized("c1", size(1, 1024)));
    app.event(Event::Limits(ClusterLimits::new(size(4, 8192)).with_counts_cores(false)))
        .event(sized("c2", size(1, 1024)));
    assert_eq!(app.counts(), (1, 0, 2));
    app.event(Event::Limits(ClusterLimits::new(size(4, 8192)))).event(sized("c3", size(1, 1024)));
    assert_eq!((app.counts().2, app.returned()), (2, vec![StopReason::TooSmall]));
}

#[test]
fn a_grant_that_is_too_small_in_any_dimension_is_released_and_asked_for_after_a_pause() {
    for granted in [size(1, 1023).with_named("gpu", 1), size(1, 1024)] {
        let mut app = Scenario::of(exactly(size(1, 1024).with_named("gpu", 1)));
        app.target(1).event(sized("c1", granted.clone()));
        assert_eq!(
            (app.released(), app.asked(), app.wait_reason()),
            (vec!["c1".into()], 0, Wait::BackingOff(Time::from_secs(1)))
        );
        assert!(app.sentence().contains(&format!("granted only {granted}")));
        assert_eq!(app.wait(secs(1)).asked(), 1);
    }
}

#[test]
fn a_grant_of_an_unknown_profile_is_released() {
    let mut app = Scenario::new();
    app.target(1).event(Event::Granted(Grant::new("c1", Q, "h")));
    assert_eq!((app.returned(), app.counts()), (vec![StopReason::Unrecognised], (1, 0, 0)));
}

#[test]
fn grants_are_matched_to_hosts_then_racks_then_anywhere() {
    let mut app = Scenario::new();
    app.rack("/r1", &["h1", "h2", "n1"]).rack("/r2", &["far"]);
    app.prefer(Preferences::weights([("h1", 1), ("h2", 2)]).with_tasks(3)).target(4);
    app.grants(&[
        ("c1", "far"),
        ("c2", "n1"),
        ("c3", "h1"),
        ("c4", "h2"),
        ("c5", "n1"),
        ("c6", "far"),
    ]);
    assert_eq!(
        (app.placed(), app.released().len()),
        ("h1:host h2:host n1:rack far:anywhere".into(), 2)
    );
    let metrics = app.allocator.metrics();
    assert_eq!(
        [Locality::Host, Locality::Rack, Locality::Anywhere].map(|level| metrics.placed(level)),
        [2, 1, 1]
    );
}

#[test]
fn grants_beyond_a_hosts_or_racks_wishes_go_to_the_next_level() {
    let mut app = Scenario::new();
    app.rack("/r", &["h1", "h2"])
        .prefer(Preferences::weights([("h1", 3), ("h2", 1)]).with_tasks(4))
        .target(5);
    app.grants(&[("c1", "h1"), ("c2", "h1"), ("c3", "h1"), ("c4", "h1"), ("c5", "h1")]);
    assert_eq!(app.placed(), "h1:host h1:host h1:host h1:rack h1:anywhere");
    assert!(app.released().is_empty());
}

#[test]
fn an_unknown_rack_only_weakens_locality() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights([("h1", 1)])).target(2).grants(&[("c1", "h2"), ("c2", "h1")]);
    assert_eq!(app.placed(), "h1:host h2:anywhere");
    assert_eq!(app.input(Input::ShutDown).released().len(), 2);
}

#[test]
fn a_strict_profile_releases_what_is_too_far_away() {
    for (relax, placed) in [(Locality::Host, "h1:host"), (Locality::Rack, "h1:host near:rack")] {
        let mut app = Scenario::of(Profile::default().with_relax(relax));
        app.rack("/r", &["h1", "near"]).prefer(Preferences::weights([("h1", 1)])).target(3);
        app.grants(&[("c1", "far"), ("c2", "near"), ("c3", "h1")]);
        assert_eq!((app.placed().as_str(), app.returned()[0]), (placed, StopReason::Misplaced));
    }
}

#[test]
fn a_host_at_the_cap_gets_no_more_and_the_manager_is_told_to_avoid_it() {
    let mut app = Scenario::configured(AllocatorConfig::default().with_max_per_host(2));
    app.target(5).grant("c1", "h1");
    assert!(app.blacklist.is_empty());
    app.grants(&[("c2", "h1"), ("c3", "h1"), ("c4", "h2")]);
    assert_eq!(
        (app.counts(), app.returned(), app.blacklist.len()),
        ((2, 0, 3), vec![StopReason::AvoidedHost], 1)
    );
    assert_eq!(
        (app.exits("c1", 0).blacklist.len(), app.told("blacklisted"), app.told("matcher")),
        (0, 0, 0)
    );
}

#[test]
fn a_launch_carries_what_its_grant_did_and_never_prints_the_secret() {
    let gpus = DeviceAddresses::new("gpu", ["0", "1"]);
    let grant = Grant::new("c1", P, "h")
        .with_node("h:1")
        .with_devices([gpus.clone()])
        .with_secret(Secret::new(*b"hunter2"));
    let mut app = Scenario::new();
    app.target(1).event(Event::Granted(grant));
    let (launch, running) = (&app.launches[0], &app.allocator.workers()[0]);
    assert_eq!(
        (launch.secret().unwrap().expose(), launch.devices()),
        (&b"hunter2"[..], &[gpus][..])
    );
    assert_eq!(
        (running.node(), running.devices(), running.host()),
        (Some(&"h:1".into()), launch.devices(), Some(launch.host()))
    );
    assert_eq!(
        (running.id(), running.container(), running.profile(), running.resources()),
        (worker(1), &"c1".into(), P, launch.resources())
    );
    assert!(
        !format!("{:?}", app.allocator).contains("Secret"),
        "the secret is dropped once it is used"
    );
    assert!(!format!("{launch:?}").contains("104"));
}
