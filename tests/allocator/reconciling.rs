//! Adopting containers, and comparing the books with the manager's list.

use crate::scenario::*;

#[test]
fn adopted_containers_count_and_are_not_launched() {
    let mut app = Scenario::new();
    let old = Grant::new("old", P, "h").with_worker(worker(7));
    app.exclude(&["h"])
        .target(1)
        .events([old.clone(), old, Grant::new("older", P, "h")].map(Event::Adopted));
    assert_eq!(
        (app.counts(), app.asked(), app.launches.len(), app.told("started")),
        ((0, 0, 2), 0, 0, 2)
    );
    assert_eq!(pick(&app.allocator.workers(), |worker| Some(worker.id())), [worker(7), worker(8)]);
    assert_eq!(app.input(Input::StopWorker(worker(7))).stops.len(), 1);
}

#[test]
fn an_adopted_container_never_takes_a_live_workers_id() {
    let mut app = Scenario::running(1);
    let adopted = [("a", worker(1)), ("b", worker(u64::MAX)), ("c", WorkerId::new(0, 50))];
    app.events(
        adopted
            .map(|(container, id)| Event::Adopted(Grant::new(container, P, "h").with_worker(id))),
    );
    assert_eq!(app.target(5).grant("c2", "h").launches[1].worker(), worker(3));
}

#[test]
fn an_adopted_container_of_no_known_profile_joins_one_that_it_can_hold() {
    let unknown = |container, size| {
        Event::Adopted(Grant::new(container, ProfileId::new(9), "h").with_resources(size))
    };
    let mut app = Scenario::of(exactly(size(1, 4096)));
    app.define(exactly(size(1, 1024)).with_id(Q))
        .events([unknown("fits", size(1, 2048)), unknown("tiny", size(1, 1))]);
    assert_eq!((app.allocator.workers()[0].profile(), app.released()), (Q, vec!["tiny".into()]));
}

#[test]
fn an_adopted_worker_must_report_itself_ready_like_any_other() {
    let mut app = Scenario::configured(AllocatorConfig::default().with_await_ready(true));
    assert_eq!(app.target(1).event(Event::Adopted(Grant::new("old", P, "h"))).counts(), (0, 1, 0));
    assert_eq!(app.wait(secs(300)).counts(), (1, 0, 0));
}

#[test]
fn adoption_settles_a_launch_whose_answer_was_lost() {
    let mut app = Scenario::new();
    app.accepts = false;
    assert_eq!(app.fill(1).event(Event::Adopted(Grant::new("c1", P, "h1"))).counts(), (0, 0, 1));
}

#[test]
fn a_container_that_the_manager_does_not_list_has_vanished() {
    let mut app = Scenario::running(3);
    app.input(Input::StopWorker(worker(3)))
        .input(Input::Reconcile)
        .grant("newer", "h")
        .lists(&["c1"]);
    assert_eq!(
        (app.counts(), app.endings()[1], app.allocator.explain(P).counts().releasing()),
        ((1, 0, 2), (ExitCause::Vanished, Verdict::BLAMELESS), 1)
    );
    assert_eq!(app.lists(&[]).counts(), (1, 0, 2), "a list is believed once");
}

#[test]
fn a_listed_container_that_is_not_on_the_books_is_released() {
    let mut app = Scenario::running(1);
    app.target(2).input(Input::Reconcile).lists(&["c1", "leaked"]);
    assert_eq!(
        (app.released(), app.last_asks(), app.counts()),
        (vec!["leaked".into()], "*=1".into(), (1, 0, 1))
    );
}

#[test]
fn a_late_list_is_believed_as_of_its_own_request() {
    let mut app = Scenario::running(1);
    app.input(Input::Reconcile).target(2).grant("c2", "h").input(Input::Reconcile);
    let [first, second] = app.list_requests()[..] else { panic!() };
    assert_eq!(app.event(Event::Listed(ListId::new(second.get() + 1), Vec::new())).counts().2, 2);
    assert_eq!(app.event(Event::Listed(first, vec!["c1".into()])).counts().2, 2);
    assert_eq!(app.event(Event::Listed(first, Vec::new())).counts().2, 2);
    assert_eq!(app.event(Event::Listed(second, vec!["c1".into()])).counts().2, 1);
}

#[test]
fn the_list_is_requested_regularly_while_anything_is_held_or_wanted() {
    let mut app = Scenario::new();
    assert_eq!(app.settle().allocator.poll_timeout(), None);
    assert_eq!(app.target(1).wait(secs(600)).list_requests().len(), 2);
    assert_eq!(app.grant("c1", "h").wait(secs(600)).list_requests().len(), 4);
    assert_eq!(app.target(0).exits("c1", 0).wait(secs(300)).allocator.poll_timeout(), None);
}

#[test]
fn a_container_whose_grant_overtakes_its_adoption_is_not_launched() {
    let grant = |container| Grant::new(container, P, "h");
    let mut app = Scenario::new();
    app.target(2).events([Event::Granted(grant("c1")), Event::Adopted(grant("c1"))]);
    app.tell(Input::Event(Event::Granted(grant("c2"))));
    assert!(matches!(app.allocator.poll_action(app.now), Some(Action::Request(_))));
    assert_eq!(
        (app.event(Event::Adopted(grant("c2"))).counts(), app.launches.len()),
        ((0, 0, 2), 0)
    );
}

#[test]
fn a_grant_that_overtakes_the_registration_waits_for_the_view() {
    for (view, launches, deletes) in [(View::Ask, 1, 0), (View::Create, 0, 1)] {
        let mut app = Scenario::new();
        app.tell(Input::Pause)
            .target(1)
            .grant("0-9", "h")
            .event(Event::Registered(Session::new(view)));
        assert_eq!((app.launches.len(), app.deleted().len()), (launches, deletes));
    }
}
