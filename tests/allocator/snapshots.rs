//! Saving and restoring.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::properties::{history, play, policies, seeded};
use crate::scenario::*;

const FIXTURE: &str = include_str!("../fixtures/allocator_v1.json");

fn restore(json: Value, policies: Policies, now: Time) -> Result<Scenario, String> {
    let snapshot = serde_json::from_value(json).map_err(|error| error.to_string())?;
    let restored =
        DefaultAllocator::restore(snapshot, AllocatorConfig::default(), policies, now, 2);
    Ok(Scenario { now, ..Scenario::around(restored.map_err(|error| error.to_string())?) })
}

fn saved(app: &Scenario) -> Value {
    serde_json::to_value(app.allocator.save(app.now).unwrap()).unwrap()
}

/// A little of everything that a snapshot holds.
fn busy() -> Scenario {
    let spec =
        wharfinger::launch::LaunchSpec::new("worker").with_arg("--fast").with_env("MODE", "batch");
    let mut app = Scenario::of(Profile::default().with_launch(spec));
    app.define(Profile::new(size(2, 4096).with_named("gpu", 1)).with_id(Q).with_label("gpu"));
    app.tell(Input::SetPreferences(
        Q,
        Box::new(Preferences::replicas([["g1", "g2"]]).with_free_slots([("g1", 0)]).unplaced()),
    ));
    app.tell(Input::SetTarget(Q, 1)).rack("/r", &["h1"]).event(Event::ClusterSize(9));
    app.prefer(Preferences::weights([("h1", 2), ("h7", 1)]).with_tasks(3))
        .fill(2)
        .target(5)
        .exclude(&["banned"]);
    app.grant("f1", "bad").exits("f1", 1).grant("f2", "bad").exits("f2", 1).wait(secs(100));
    app.node("h2", NodeState::Draining)
        .node("gone", NodeState::Lost)
        .grant("spare", "banned")
        .accepts = false;
    let grant = Grant::new("c3", P, "h3")
        .with_node("h3:1")
        .with_resources(size(1, 2048))
        .with_secret(Secret::new(*b"hunter2"));
    app.event(Event::Granted(grant.with_devices([DeviceAddresses::new("gpu", ["0"])])))
        .wait(secs(20));
    app.tell(Input::Event(Event::Granted(Grant::new("unlaunched", P, "h4"))));
    app
}

fn check_busy(mut app: Scenario) {
    assert_eq!(app.allocator.workers(), busy().allocator.workers());
    app.settle();
    assert_eq!(
        (app.counts(), app.failures(), app.allocator.metrics().placed(Locality::Host)),
        ((3, 1, 2), 2, 1)
    );
    assert_eq!(
        (app.table(), app.rows[&(Q, Locality::Host, "g2".into())]),
        ("*=2 /r=1 h1=1 h7=1".into(), 1)
    );
    assert_eq!(
        (app.released(), app.launches.len(), app.notices.len()),
        (vec!["spare".into(), "unlaunched".into()], 0, 3)
    );
    assert_eq!(Vec::from_iter(&app.blacklist), ["bad", "banned", "h2"]);
    assert_eq!(
        (app.allocator.failure_tracker().failures(app.now), app.list_requests().len()),
        (2, 1)
    );
    assert_eq!((app.told("is blacklisted"), app.told("1-2 will be taken away")), (2, 1));
    assert_eq!(app.grant("f1", "h").node("h2", NodeState::Draining).notices.len(), 3);
    assert_eq!((app.wait(secs(279)).counts().1, app.wait(secs(1)).counts().1), (1, 0));
    assert_eq!(app.lists(&["c1"]).grant("new", "h").launches[0].worker(), WorkerId::new(2, 1));
    assert_eq!(app.counts().2, 2);
}

#[test]
fn a_restored_allocator_goes_on_where_it_was_under_any_clock() {
    for now in [Time::ZERO, Time::from_secs(1_800_000_000)] {
        check_busy(restore(saved(&busy()), Policies::default(), now).unwrap());
    }
    assert!(!saved(&busy()).to_string().contains("104"), "the secret was saved");
}

#[test]
fn the_version_1_file_still_opens() {
    check_busy(
        restore(serde_json::from_str(FIXTURE).unwrap(), Policies::default(), Time::ZERO).unwrap(),
    );
}

#[test]
fn a_worker_that_had_long_run_is_no_failed_start_after_a_restore() {
    let mut app = Scenario::running(3);
    let mut app = restore(saved(app.wait(secs(60))), Policies::default(), Time::ZERO).unwrap();
    assert_eq!(app.exits("c1", 1).exits("c2", 1).exits("c3", 1).asked(), 3);
}

#[test]
fn a_restored_allocator_does_not_create_again_and_revives_offers() {
    let mut app = Scenario::configured(AllocatorConfig::default().with_view(View::Create));
    let mut app =
        restore(saved(app.target(2).wait(secs(100))), Policies::default(), Time::ZERO).unwrap();
    assert_eq!((app.settle().counts(), app.creates().len()), ((2, 0, 0), 0));
    assert_eq!(app.lists(&["1-1"]).creates().len(), 1);
    assert_eq!(app.wait(secs(3600)).creates().len(), 1);

    let mut app = Scenario::configured(AllocatorConfig::default().with_view(View::Offer));
    let mut app = restore(saved(app.target(1)), Policies::default(), Time::ZERO).unwrap();
    assert!(app.settle().requests.contains(&Request::Revive));
}

#[test]
fn a_snapshot_that_cannot_be_trusted_is_refused_with_the_cause() {
    let good = saved(&busy());
    let at = |id: &str| {
        good["containers"].as_array().unwrap().iter().position(|one| one["id"] == id).unwrap()
    };
    let container = |id, field: &str| format!("/containers/{}/{field}", at(id));
    let cases = [
        ("/version".into(), json!(3), "format version `3` is newer than this release"),
        ("/incarnation".into(), json!(2), "incarnation `2` must be above the saved one"),
        ("/failure_tracker/name".into(), json!("other"), "cannot be restored into policy"),
        ("/request_builder/version".into(), json!(9), "cannot be restored into policy"),
        ("/locality_matcher/name".into(), json!("other"), "cannot be restored into policy"),
        ("/hosts/1/name".into(), good["hosts"][0]["name"].clone(), "is listed twice"),
        ("/profiles/1/profile/id".into(), json!(0), "damaged: profile `0` is listed twice"),
        ("/counters/ended".into(), json!(u64::MAX), "63 bits"),
        ("/shut_down".into(), json!(true), "damaged: container"),
        (container("c1", "id"), json!("c2"), "container `c2` is listed twice"),
        (container("c1", "worker"), json!("1-2"), "no profile or worker of its own"),
        (container("c1", "profile"), json!(null), "no profile or worker of its own"),
        (container("c1", "profile"), json!(7), "profile `7` is not known"),
        (container("c1", "state"), json!("pending"), "cannot be pending"),
    ];
    for (path, value, cause) in cases {
        let mut bad = good.clone();
        *bad.pointer_mut(&path).unwrap() = value;
        let error = restore(bad, Policies::default(), Time::ZERO).err().unwrap_or_default();
        assert!(error.contains(cause), "{path}: {error}");
    }
}

fn leaves(value: &Value, path: String, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| leaves(value, format!("{path}/{key}"), found))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(at, value)| leaves(value, format!("{path}/{at}"), found)),
        _ => found.push(path),
    }
}

#[test]
fn no_damage_to_any_value_causes_a_panic_or_broken_books() {
    let (good, mut paths) = (saved(&busy()), Vec::new());
    leaves(&good, String::new(), &mut paths);
    let damage = [
        json!(null),
        json!(0),
        json!(u32::MAX),
        json!(u64::MAX),
        json!(""),
        json!("h1"),
        json!("create"),
        json!("offer"),
        json!(true),
    ];
    let mut opened = 0;
    for (path, value) in paths.iter().flat_map(|path| damage.iter().map(move |value| (path, value)))
    {
        let mut bad = good.clone();
        *bad.pointer_mut(path).unwrap() = value.clone();
        if let Ok(mut app) = restore(bad, Policies::default(), Time::ZERO) {
            app.settle()
                .grant("new", "h1")
                .exits("c1", 1)
                .node("h2", NodeState::Lost)
                .wait(secs(10))
                .input(Input::ShutDown);
            opened += 1;
        }
    }
    assert!(opened > 100);
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn restoring_at_any_step_changes_no_state_count_or_blacklist_time((view, steps) in history(), origin in 0..10_000u64) {
        let before = play(view, &steps);
        let after = restore(saved(&before), policies(), Time::from_secs(origin)).unwrap();
        after.allocator.audit().unwrap();

        let unlaunched = saved(&before)["containers"].as_array().unwrap().iter().filter(|one| one["state"] == "releasing").count();
        prop_assert_eq!(after.allocator.workers(), before.allocator.workers());
        prop_assert_eq!((after.counts(), after.failures(), after.releasing()), (before.counts(), before.failures(), unlaunched as u64));
        let left = |app: &Scenario| pick(&app.allocator.failure_tracker().blacklist(), |host| Some(match app.allocator.failure_tracker().blacklisted(host)? {
            wharfinger::failure::BlacklistReason::Failures(until) => (host.clone(), Some(until.since(app.now))),
            _ => (host.clone(), None),
        }));
        prop_assert_eq!(left(&after), left(&before));
    }
}

#[test]
fn a_pending_worker_that_was_adopted_before_the_view_was_known_is_restored() {
    let mut app = Scenario::new();
    app.input(Input::Pause).event(Event::AdoptedPending(worker(6).into(), P));
    let restored = restore(saved(&app), Policies::default(), app.now).unwrap();
    assert_eq!(restored.allocator.workers(), app.allocator.workers());
    assert_eq!(restored.allocator.workers().len(), 1);
}
