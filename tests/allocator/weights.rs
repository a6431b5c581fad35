//! Host, rack and anywhere rows from host weights.

use crate::scenario::*;

fn hosts_named(app: &Scenario) -> usize {
    app.rows.keys().filter(|(.., place)| place.starts_with('h')).count()
}

#[test]
fn a_rack_row_is_the_sum_of_its_hosts() {
    let mut app = Scenario::new();
    app.rack("/r1", &["h1", "h2"]).rack("/r2", &["h3"]);
    app.prefer(Preferences::weights([("h1", 2), ("h2", 3), ("h3", 1), ("h4", 1)])).target(7);
    assert_eq!(app.table(), "*=7 /r1=5 /r2=1 h1=2 h2=3 h3=1 h4=1");
}

#[test]
fn only_changed_rows_are_sent_and_a_satisfied_row_is_sent_as_zero() {
    let mut app = Scenario::new();
    app.rack("/r1", &["h1"])
        .rack("/r2", &["h2"])
        .prefer(Preferences::weights([("h1", 1), ("h2", 2)]))
        .target(3);
    assert_eq!(app.grant("c1", "h1").last_asks(), "*=2 /r1=0 h1=0");
    assert_eq!(app.grant("c2", "far").last_asks(), "*=1 /r2=1 h2=1");
    assert_eq!(app.grant("c3", "far").last_asks(), "*=0 /r2=0 h2=0");
    assert_eq!(app.exits("c1", 1).table(), "*=1 /r1=1 /r2=1 h1=1 h2=1");
}

#[test]
fn stale_asks_are_planned_again() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights([("h1", 1), ("h2", 1)])).target(2);
    assert_eq!(app.prefer(Preferences::weights([("h2", 1), ("h3", 1)])).last_asks(), "h1=0 h3=1");
    assert_eq!(app.prefer(Preferences::none()).table(), "*=2");
}

#[test]
fn wishes_are_scaled_by_slots_and_held_to_the_target() {
    let mut app = Scenario::of(Profile::default().with_slots(4));
    app.prefer(Preferences::weights([("h1", 30), ("h2", 10)]).with_tasks(16)).target(10);
    assert_eq!(app.table(), "*=10 h1=3 h2=1");
    assert_eq!(app.target(2).table(), "*=2 h1=2 h2=1");
    assert_eq!(app.target(5).table(), "*=5 h1=3 h2=1");
}

#[test]
fn without_a_task_count_the_shares_follow_the_target() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights([("h1", 2), ("h2", 1), ("H1.", 1), ("h3", 0)])).target(4);
    assert_eq!(app.table(), "*=4 h1=3 h2=1");
    assert_eq!(app.target(8).table(), "*=8 h1=6 h2=2");
}

/// Spark's placement suite: 5 slots a container, 15 tasks. Every host that it names is named here.
#[test]
fn live_containers_lower_a_hosts_share() {
    let plan = |asks: u32, weights: [(&str, u32); 3], live: &[&str]| {
        let mut app = Scenario::of(Profile::default().with_slots(5));
        app.target(live.len() as u32);
        live.iter().enumerate().for_each(|(n, host)| _ = app.grant(&format!("c{n}"), host));
        app.prefer(Preferences::weights(weights).with_tasks(15))
            .target(live.len() as u32 + asks)
            .table()
    };
    let near = [("h1", 15), ("h2", 15), ("h3", 10)];
    assert_eq!(plan(3, [("h3", 15), ("h4", 15), ("h5", 10)], &["h1", "h2"]), "*=3 h3=2 h4=2 h5=1");
    assert_eq!(plan(3, near, &["h1", "h1", "h2"]), "*=3 h2=1 h3=1");
    assert_eq!(plan(1, near, &["h1", "h1", "h2"]), "*=1 h2=1 h3=1");
    assert_eq!(plan(3, near, &["h1", "h1", "h2", "h2", "h3"]), "*=3");
}

#[test]
fn a_small_ask_names_the_heaviest_hosts_and_after_a_wait_all_of_them() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights((1..=100).map(|n| (format!("h{n}"), n)))).target(1);
    assert_eq!(
        (hosts_named(&app), app.table().contains("h85="), app.table().contains("h84=")),
        (16, true, false)
    );
    assert_eq!(hosts_named(app.target(10)), 30);
    assert_eq!(hosts_named(app.wait(secs(2))), 30);
    assert_eq!(hosts_named(app.wait(secs(1))), 100);
    assert_eq!(
        app.allocator.poll_timeout(),
        Some(Time::from_secs(300)),
        "only the periodic list is left"
    );
    assert_eq!(hosts_named(app.target(0)), 0);
    assert_eq!(hosts_named(app.target(1)), 16);
}

#[test]
fn the_neediest_hosts_are_named_first() {
    let mut app = Scenario::new();
    let light = (1..=40).map(|n| (format!("h{n}"), 1));
    app.prefer(Preferences::weights(light.chain([("heavy".into(), 50)])).with_tasks(90)).target(1);
    app.grant("c1", "heavy").target(2);
    assert!(app.table().contains("heavy=1"), "{}", app.table());
}

#[test]
fn a_host_that_changes_its_rack_takes_its_asks_along() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights([("h1", 1), ("h2", 1)])).target(2);
    assert_eq!(app.rack("/r1", &["h1", "h2"]).last_asks(), "/r1=2");
    app.event(Event::Node(NodeUpdate::new("h2", NodeState::Usable).with_rack("/r2")));
    assert_eq!(app.last_asks(), "/r1=1 /r2=1");
    app.allocator.set_rack(app.now, "h1".into(), None).unwrap();
    assert_eq!(app.settle().table(), "*=2 /r2=1 h1=1 h2=1");
    assert_eq!(
        Scenario::new().prefer(Preferences::weights([("h2", 1)])).target(1).table(),
        "*=1 h2=1"
    );
}

#[test]
fn names_go_back_out_in_the_managers_spelling() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights([("NODE1.", 1)])).target(2).grant("c1", "node1");
    assert_eq!((app.placed(), app.table()), ("node1:host".into(), "*=1 node1=1".into()));
    assert_eq!(
        app.prefer(Preferences::weights([("Node1", 1), ("b", 1)])).target(4).table(),
        "*=3 b=2 node1=1"
    );
    assert_eq!(app.node("B", NodeState::Usable).table(), "*=3 B=2 node1=1");
}

#[test]
fn a_strict_profile_is_asked_for_within_its_limit() {
    for relax in [Locality::Host, Locality::Rack] {
        let mut app = Scenario::of(Profile::default().with_relax(relax));
        assert_eq!(
            app.rack("/r", &["h1"]).target(1).table(),
            "*=1",
            "with no preferences nothing is strict"
        );
        app.prefer(Preferences::weights([("h1", 1)]).with_tasks(1));
        assert_eq!((app.table(), app.table_at(relax)), (String::new(), "*=1 /r=1 h1=1".into()));
        assert_eq!(app.target(3).table_at(relax), "*=3 /r=3 h1=3", "it has nowhere else to go");
        assert_eq!(app.wait_reason(), Wait::Locality(None));
        assert_eq!(
            (app.prefer(Preferences::none()).table(), app.table_at(relax)),
            ("*=3".into(), String::new())
        );
    }
}

#[test]
fn an_ask_with_no_fallback_waits_without_spinning() {
    let mut app = Scenario::of(Profile::default().with_relax(Locality::Host));
    app.prefer(Preferences::replicas([["h1"]])).target(1).wait(secs(60));
    assert_eq!((app.table_at(Locality::Host), app.batches.len()), ("*=1 h1=1".into(), 1));
    assert!(app.allocator.poll_timeout().is_some_and(|at| at > app.now));
}

#[test]
fn shares_respect_free_slots_and_the_cap_per_host() {
    let mut app = Scenario::with(
        AllocatorConfig::default().with_max_per_host(3),
        Policies::default(),
        Profile::default().with_slots(2),
    );
    app.prefer(Preferences::weights([("h1", 1), ("h2", 1)]).with_free_slots([("h1", 5)]))
        .target(10);
    assert_eq!(app.table(), "*=10 h1=2 h2=3");
}

#[test]
fn many_asks_for_the_same_hosts_cost_one_row_each_and_little_stack() {
    let plan = || {
        let mut app = Scenario::of(Profile::default().with_slots(8));
        let replicas =
            (0..32_768).map(|task| (0..3).map(move |n| format!("h{}", (task * 7 + n * 31) % 128)));
        app.prefer(Preferences::replicas(replicas)).target(4096);
        (app.asked(), app.last().asks().len())
    };
    // Unoptimised frames are large, and the point is that their number does not grow with the input.
    let planned =
        std::thread::Builder::new().stack_size(64 << 10).spawn(plan).unwrap().join().unwrap();
    assert_eq!(planned, (4096, 129));
}

#[test]
fn the_builder_works_without_an_allocator() {
    let (mut demand, mut table, mut builder) =
        (Demand::new(), AskTable::new(), DefaultRequestBuilder::default());
    let mut plan = |demand: &mut Demand, table: &mut AskTable| {
        builder.plan(Time::ZERO, demand, table);
        pick(&table.take_changes(demand), |ask| Some(format!("{}={}", place(ask), ask.count())))
            .join(" ")
    };
    demand.define(Profile::default()).unwrap();
    let host = demand.add_host(&"h1".into()).unwrap();
    demand.set_rack(host, Some(&"/r".into())).unwrap();
    demand.set_target(P, 4).unwrap();
    demand.set_preferences(P, &Preferences::weights([("h1", 1)])).unwrap();
    assert_eq!(plan(&mut demand, &mut table), "h1=4 /r=4 *=4");

    demand.set_held(P, host, 1, 2).unwrap();
    assert_eq!((plan(&mut demand, &mut table), table.pending(P)), ("h1=1 /r=1 *=1".into(), 1));
    assert_eq!(plan(&mut demand, &mut table), "");
    table.record_grant(&demand, P, host);
    assert_eq!(plan(&mut demand, &mut table), "h1=1 /r=1 *=1");
    demand.set_held(P, host, 0, 1).unwrap();
    demand.set_avoided(host, true);
    assert_eq!(plan(&mut demand, &mut table), "h1=0 /r=0 *=3");
    assert_eq!(
        pick(&demand.profiles().collect::<Vec<_>>(), |part| Some((part.target(), part.held()))),
        [(4, 1)]
    );
}

#[test]
fn a_host_of_no_weight_is_not_preferred() {
    assert!(Preferences::weights([("a", 0)]).is_empty());
    assert!(!Preferences::weights([("a", 0), ("b", 1)]).is_empty());
}

#[test]
fn a_strict_profile_beyond_its_shares_names_no_avoided_host() {
    let mut app = Scenario::of(Profile::default().with_relax(Locality::Host));
    app.exclude(&["b"]).prefer(Preferences::weights([("a", 1), ("b", 1)]).with_tasks(1)).target(3);
    assert_eq!(app.table_at(Locality::Host), "*=3 a=3");
}
