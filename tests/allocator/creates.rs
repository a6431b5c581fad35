//! The create view.

use crate::scenario::*;

fn config() -> AllocatorConfig {
    AllocatorConfig::default().with_view(View::Create)
}

fn creating(target: u32) -> Scenario {
    let mut app = Scenario::configured(config());
    app.target(target);
    app
}

fn stuck(container: &str) -> Event {
    Event::Waiting(container.into(), "0/3 nodes are available".into())
}

/// Each create as `hosts:relax`.
fn wishes(app: &Scenario) -> String {
    pick(&app.creates(), |create| {
        Some(format!("{}:{}", names(create.hosts()).join(","), create.relax()))
    })
    .join(" ")
}

#[test]
fn a_worker_has_its_id_before_it_has_a_container() {
    let mut app = creating(2);
    assert_eq!(pick(&app.creates(), |create| Some(create.worker())), [worker(1), worker(2)]);
    assert_eq!((app.counts(), app.batches.len()), ((2, 0, 0), 0));
    assert_eq!(app.allocator.workers()[0], Worker::from(&app.creates()[0]));
    assert_eq!(app.grant("1-1", "h").grant("1-1", "other").counts(), (1, 1, 0));
    assert_eq!((app.accepted("1-1").counts(), app.told("1-1 started on h ")), ((1, 0, 1), 1));
    assert_eq!(
        (app.creates().len(), app.launches.len(), app.allocator.explain(P).counts()),
        (2, 0, Counts::new(2, 1, 0, 1))
    );
}

#[test]
fn a_manager_need_not_name_hosts_or_may_name_them_late() {
    let mut app = creating(2);
    app.accepted("1-1").input(Input::WorkerAlive(worker(2)));
    assert_eq!((app.counts(), app.allocator.workers()[0].host()), ((0, 0, 2), None));
    app.event(Event::Granted(Grant::new("1-1", P, "h").with_resources(size(2, 4096))));
    assert_eq!((app.counts(), app.allocator.workers()[0].resources()), ((0, 0, 2), &size(2, 4096)));
    assert_eq!(
        (app.node("h", NodeState::Lost).counts(), app.deleted()),
        ((1, 0, 1), vec!["1-1".into()])
    );
}

#[test]
fn a_worker_that_starts_and_dies_unseen_is_replaced() {
    let mut app = creating(1);
    app.ends("1-1", ExitCause::Vanished).grant("1-1", "h").accepted("1-1");
    assert_eq!((app.counts(), app.creates().len(), app.deleted().len()), ((1, 0, 0), 2, 0));
}

#[test]
fn scaling_down_takes_stuck_and_then_young_pending_workers_and_no_others() {
    let mut app = creating(4);
    app.accepted("1-4").event(stuck("1-1"));
    assert!(
        app.sentence().ends_with("waiting for the cluster to have room (0/3 nodes are available)")
    );
    assert_eq!(app.target(3).deleted(), ["1-1"]);
    assert_eq!(app.target(2).deleted(), ["1-1", "1-3"]);
    assert_eq!((app.target(0).deleted().len(), app.counts(), app.failures()), (3, (0, 0, 1), 0));
}

#[test]
fn a_create_of_unknown_fate_is_sent_again_as_it_was() {
    let mut app = creating(2);
    let unknown = |container: &str| Event::Launched(container.into(), LaunchResult::Unknown);
    app.events([unknown("1-1"), unknown("1-1"), unknown("1-2")]).grant("1-2", "h");
    assert_eq!(app.creates().len(), 2);
    assert_eq!(app.wait(secs(1)).creates()[2..], app.creates()[..1]);
    assert_eq!(app.event(unknown("1-1")).wait(secs(1)).creates().len(), 4);
}

#[test]
fn refused_creates_spend_the_budget() {
    let mut app =
        Scenario::with(config(), failures(FailureConfig::new().with_budget(6)), Profile::default());
    app.target(1);
    for n in 1..=6 {
        app.refused(&format!("1-{n}")).wait(secs(20));
    }
    assert_eq!((app.creates().len(), app.wait_reason()), (6, Wait::Stopped));
}

#[test]
fn a_worker_that_stays_pending_keeps_its_place_and_the_caller_is_reminded() {
    let mut app = creating(1);
    assert_eq!((app.wait(secs(3600)).creates().len(), app.deleted().len()), (1, 0));
    assert_eq!(app.told("1 pending; waiting for the cluster to have room"), 3);
}

#[test]
fn a_slow_start_that_the_manager_explains_does_not_time_out() {
    let mut app = creating(1);
    let container = app.creates()[0].container();
    app.event(Event::Granted(Grant::new(&container, P, "a")))
        .event(Event::Waiting(container, "pulling".into()));
    assert_eq!((app.wait(secs(3600)).counts(), app.failures()), ((0, 1, 0), 0));
}

#[test]
fn a_worker_that_is_pending_past_the_timeout_is_replaced_and_nobody_is_blamed() {
    let config = AllocatorConfig::default().with_view(View::Create).with_create_timeout(secs(600));
    let mut app = Scenario::configured(config);
    app.target(1);
    assert_eq!(app.wait(secs(599)).creates().len(), 1);
    assert_eq!(
        (app.wait(secs(1)).deleted(), app.creates().len(), app.failures()),
        (vec!["1-1".into()], 2, 0)
    );
    let last_two = &app
        .requests
        .iter()
        .filter(|request| !matches!(request, Request::List(_)))
        .collect::<Vec<_>>()[1..];
    assert!(matches!(last_two, [Request::Delete(_), Request::Create(_)]));
}

#[test]
fn what_holds_a_starting_worker_up_is_explained() {
    let mut app = creating(1);
    app.grant("1-1", "h").event(Event::Waiting("1-1".into(), "pulling the image".into()));
    assert!(app.sentence().ends_with("the rest are starting (pulling the image)"));
}

#[test]
fn preferred_hosts_take_turns_as_first_choice() {
    let mut app = creating(0);
    app.rack("/r", &["a", "near"])
        .prefer(Preferences::weights([("a", 2), ("b", 1)]).with_tasks(3))
        .target(2);
    assert_eq!(wishes(app.target(4)), "a,b:anywhere b,a:anywhere a,b:anywhere :anywhere");
    assert_eq!(app.creates()[0].racks(), ["/r".into()]);
    app.grants(&[("1-1", "b"), ("1-2", "near"), ("1-3", "far")]);
    let levels = pick(&app.allocator.workers(), |worker| Some(worker.locality()));
    assert_eq!(
        (&levels[..3], app.deleted().len()),
        (&[Locality::Host, Locality::Rack, Locality::Anywhere][..], 0)
    );
    assert_eq!(app.allocator.metrics().placed(Locality::Rack), 1);
}

#[test]
fn a_worker_that_its_replica_cannot_take_is_created_again_on_the_next() {
    let mut app = creating(0);
    app.prefer(Preferences::replicas([vec!["a", "b"], vec!["c"]])).target(2);
    let on_c = app.creates().into_iter().find(|create| names(create.hosts()) == ["c"]).unwrap();
    app.grant(&on_c.container().to_string(), "c").wait(secs(6));
    assert!(wishes(&app).ends_with(":host b:host a,b:anywhere"), "{}", wishes(&app));
    assert_eq!((app.deleted().len(), app.counts()), (2, (1, 1, 0)));
}

#[test]
fn a_strict_worker_may_be_on_any_preferred_host_and_is_replaced_when_there_are_more() {
    let mut app = Scenario::with(
        config(),
        Policies::default(),
        Profile::default().with_relax(Locality::Host),
    );
    app.prefer(Preferences::weights([("a", 2), ("b", 1)])).target(1).event(stuck("1-1"));
    assert_eq!(wishes(&app), "a,b:host");
    app.prefer(Preferences::weights([("a", 2), ("b", 1)]).with_tasks(1));
    assert_eq!(wishes(&app), "a,b:host", "the same hosts are no reason to start again");
    assert_eq!(
        wishes(app.prefer(Preferences::weights([("a", 2), ("b", 1), ("c", 1)]))),
        "a,b:host a,b,c:host"
    );
}

#[test]
fn stuck_workers_that_the_blacklist_outdates_are_replaced() {
    let mut app = creating(2);
    app.event(stuck("1-1")).exclude(&["bad"]);
    assert_eq!(
        (app.deleted(), names(app.creates()[2].avoided())),
        (vec!["1-1".into()], vec!["bad"])
    );
    assert_eq!(app.event(stuck("1-2")).event(stuck("1-3")).deleted(), ["1-1", "1-2"]);
    assert_eq!(app.exclude(&[]).deleted(), ["1-1", "1-2", "1-3"]);
}

#[test]
fn a_worker_that_lands_on_an_avoided_host_is_replaced_after_a_pause() {
    let mut app = Scenario::configured(config().with_max_per_host(1));
    app.exclude(&["bad"]).target(3).grants(&[("1-1", "bad"), ("1-2", "h"), ("1-3", "h")]);
    assert_eq!(
        (app.deleted(), app.counts(), app.failures()),
        (vec!["1-1".into(), "1-3".into()], (0, 1, 0), 0)
    );
    assert!(app.sentence().contains("placed a worker on h, which is avoided"));
    assert_eq!(
        (app.wait(secs(1)).counts(), names(app.creates()[3].avoided())),
        ((2, 1, 0), vec!["bad", "h"])
    );
}

#[test]
fn workers_of_an_earlier_incarnation_are_adopted_and_not_created_again() {
    let mut app = Scenario::configured(config().with_incarnation(2));
    let pending = |container: &str, profile| Event::AdoptedPending(container.into(), profile);
    app.tell(Input::Pause).target(3).events([
        pending("1-1", P),
        pending("1-1", P),
        pending("1-2", Q),
    ]);
    app.events([
        Event::Adopted(Grant::new("1-3", P, "h")),
        Event::Registered(Session::new(View::Create)),
    ]);
    assert_eq!(
        (app.counts(), app.creates().len(), app.deleted()),
        ((2, 0, 1), 1, vec!["1-2".into()])
    );
    assert_eq!(app.grant("1-1", "h").accepted("1-1").allocator.workers()[0].id(), worker(1));
}

#[test]
fn a_worker_that_nobody_remembers_is_deleted_and_its_id_is_not_issued() {
    let mut app = creating(0);
    app.grant("1-1", "h").accepted("1-2").exits("1-3", 0).target(1);
    assert_eq!(
        (app.deleted(), app.creates()[0].worker()),
        (vec!["1-1".into(), "1-2".into()], worker(4))
    );
}

#[test]
fn a_create_that_arrives_after_its_delete_is_deleted_again() {
    let mut app = creating(1);
    app.target(0).ends("1-1", ExitCause::Released).event(stuck("1-1"));
    assert_eq!(app.deleted(), ["1-1", "1-1"]);
}

#[test]
fn a_create_that_never_arrived_is_given_a_second_look_and_then_replaced() {
    let mut app = creating(1);
    assert_eq!(app.input(Input::Reconcile).lists(&[]).creates().len(), 1);
    assert_eq!(app.wait(secs(10)).lists(&[]).creates().len(), 2);
}

#[test]
fn a_worker_that_ends_while_its_create_is_queued_is_not_created() {
    let mut app = Scenario::configured(config());
    app.tell(Input::SetTarget(P, 3));
    let first = app.allocator.poll_action(app.now);
    assert!(matches!(first, Some(Action::Request(Request::Create(_)))));
    app.target(2);
    assert_eq!(pick(&app.creates(), |create| Some(create.worker())), [worker(2)]);
}

#[test]
fn preferred_hosts_take_turns_for_their_shares_and_three_are_named() {
    let mut app = creating(0);
    let weights = Preferences::weights([("a", 2), ("b", 1), ("c", 1), ("d", 1)]);
    app.prefer(weights.with_tasks(5)).target(6);
    let first_choices = pick(&app.creates(), |create| Some(create.hosts().first()?.to_string()));
    assert_eq!(first_choices, ["a", "b", "c", "d", "a"]);
    assert_eq!(pick(&app.creates(), |create| Some(create.hosts().len())), [3, 3, 3, 3, 3, 0]);
}

#[test]
fn a_start_that_is_reported_after_the_delete_was_confirmed_is_deleted_again() {
    let mut app = creating(1);
    app.target(0).ends("1-1", ExitCause::Released);
    assert_eq!(app.deleted(), ["1-1"]);
    assert_eq!(app.accepted("1-1").deleted(), ["1-1", "1-1"]);
}

#[test]
fn the_rest_of_a_gang_is_created_again_within_the_limit() {
    let command = |id| Command::new(id, launch::LaunchSpec::new("true"));
    let mut app = creating(0);
    app.input(Input::SetCommandLimit(P, 3)).input(Input::Run((1..=3).map(command).collect()));
    app.input(Input::Run(vec![command(4).with_priority(1)]));
    // The urgent command takes the first place that the gang loses.
    app.ends("1-1", ExitCause::Preempted).ends("1-2", ExitCause::Preempted);
    assert_eq!((app.creates().len(), app.deleted().len(), app.counts()), (5, 0, (3, 0, 0)));
}
