//! Nodes that drain or are lost, and warnings of preemption.

use crate::scenario::*;

fn on_node(container: &str, node: &str) -> Event {
    Event::Granted(Grant::new(container, P, "h").with_node(node))
}

fn node_is(node: &str, state: NodeState) -> Event {
    Event::Node(NodeUpdate::new("h", state).with_node(node))
}

#[test]
fn a_lost_nodes_workers_are_replaced_at_once_and_cost_no_budget() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights([("h1", 2), ("h2", 1)])).target(3).grants(&[
        ("c1", "h1"),
        ("c2", "h1"),
        ("c3", "h2"),
    ]);
    app.node("h1", NodeState::Lost).node("h1", NodeState::Lost).exits("c1", 1);
    assert_eq!(
        (app.table(), app.failures(), app.stops.len(), app.released().len()),
        ("*=2 h2=2".into(), 0, 0, 2)
    );
    assert_eq!(
        (app.endings(), app.blacklist.len()),
        (vec![(ExitCause::NodeLost, Verdict::NODE); 2], 0)
    );
    assert_eq!(app.node("h1", NodeState::Usable).table(), "*=2 h1=2");
}

#[test]
fn a_grant_shows_that_a_lost_node_is_back() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights([("h1", 1)]))
        .target(2)
        .node("h1", NodeState::Lost)
        .grant("c1", "h1");
    assert_eq!((app.counts(), app.table()), ((1, 0, 1), "*=1 h1=1".into()));
}

#[test]
fn a_node_that_keeps_getting_lost_is_blacklisted() {
    let mut app = Scenario::new();
    for _ in 0..2 {
        assert!(app.blacklist.is_empty());
        app.node("h", NodeState::Lost).wait(secs(60)).node("h", NodeState::Usable).wait(secs(60));
    }
    assert!(app.blacklist.contains("h"));
}

#[test]
fn a_draining_node_keeps_its_workers_and_gets_no_new_ones() {
    let mut app = Scenario::running(2);
    let draining = Event::Node(NodeUpdate::new("h1", NodeState::Draining).with_grace(secs(60)));
    app.event(draining.clone()).event(draining).target(3).grant("c3", "h1");
    assert_eq!((app.told("1-1 will be taken away by 60.000s"), app.told("taken away")), (1, 1));
    assert_eq!(
        (app.counts(), app.returned(), app.blacklist.len()),
        ((1, 0, 2), vec![StopReason::AvoidedHost], 1)
    );
    assert_eq!((app.wait(secs(59)).blacklist.len(), app.wait(secs(1)).blacklist.len()), (1, 0));
}

#[test]
fn a_drain_ends_when_the_node_is_usable_or_after_an_hour() {
    let mut app = Scenario::new();
    app.prefer(Preferences::weights([("h1", 1)]))
        .target(2)
        .node("h1", NodeState::Draining)
        .node("h2", NodeState::Draining);
    assert_eq!((app.table(), app.blacklist.len()), ("*=2".into(), 2));
    assert_eq!(app.node("h1", NodeState::Usable).grant("c1", "h1").table(), "*=1 h1=1");
    assert_eq!((app.wait(secs(3599)).blacklist.len(), app.wait(secs(1)).blacklist.len()), (1, 0));
}

#[test]
fn news_of_one_node_spares_the_others_on_its_host() {
    let mut app = Scenario::new();
    app.target(4).events([on_node("c1", "a"), on_node("c2", "b"), on_node("c3", "c")]);
    app.events([
        node_is("a", NodeState::Lost),
        node_is("b", NodeState::Draining),
        node_is("c", NodeState::Usable),
    ]);
    assert_eq!(
        (
            app.counts(),
            app.told("1-2 will be taken away"),
            app.told("taken away"),
            app.blacklist.len()
        ),
        ((2, 0, 2), 1, 1, 0)
    );
    assert_eq!(app.event(on_node("c4", "c")).counts(), (1, 0, 3));
    assert_eq!(
        (app.event(on_node("c5", "b")).counts(), app.blacklist.len()),
        ((1, 0, 3), 1),
        "the manager needs telling after all"
    );
    assert_eq!(
        (
            app.event(node_is("b", NodeState::Usable)).blacklist.len(),
            app.event(on_node("c6", "b")).counts()
        ),
        (0, (0, 0, 4))
    );
    assert_eq!(app.node("h", NodeState::Lost).counts(), (4, 0, 0));
}

#[test]
fn a_warning_of_preemption_is_passed_on_and_ends_nothing() {
    let mut app = Scenario::running(2);
    let warning = Preemption::new(["c2".into(), "unknown".into()])
        .with_grace(secs(15))
        .with_alternative(size(1, 1024));
    app.event(Event::Preemption(warning.clone())).wait(secs(60));
    assert!(app.notices.ends_with(&[
        Notice::Draining(worker(2), Some(Time::from_secs(15))),
        Notice::Preemption(warning)
    ]));
    assert_eq!(app.counts(), (0, 0, 2));
}

#[test]
fn a_node_that_is_usable_again_ends_its_own_drain_and_no_other() {
    let update = |state, node| Event::Node(NodeUpdate::new("h", state).with_node(node));
    let granted = |id, node| Event::Granted(Grant::new(id, P, "h").with_node(node));
    let mut app = Scenario::new();
    app.target(2).events([update(NodeState::Draining, "n1"), update(NodeState::Draining, "n2")]);
    app.event(update(NodeState::Usable, "n1")).events([granted("c1", "n1"), granted("c2", "n2")]);
    assert_eq!((app.launches.len(), app.released()), (1, vec!["c2".to_owned()]));
}
