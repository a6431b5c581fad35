//! Notices, metrics and explanations as serde values.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wharfinger::allocator::{Allocator, Counts, Explanation, Metrics, Notice, Wait, Worker};
use wharfinger::app::ApplicationNotice;
use wharfinger::failure::Verdict;
use wharfinger::message::{Grant, Launch, Preemption, Secret, StopReason, View};
use wharfinger::task::{Failure, Progress, ScalingConfig, TaskId};
use wharfinger::{DeviceAddresses, Exit, Locality, Profile, ProfileId, Resources, Time, WorkerId};

use crate::commands::{Processes, commands, exits};
use crate::scenario::{Scenario, cluster, pool, secs};

/// The JSON of a value that comes back the same from JSON and from postcard.
fn written<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) -> Value {
    let (text, bytes) =
        (serde_json::to_string(value).unwrap(), postcard::to_allocvec(value).unwrap());
    assert_eq!(&serde_json::from_str::<T>(&text).unwrap(), value);
    assert_eq!(&postcard::from_bytes::<T>(&bytes).unwrap(), value);
    serde_json::from_str(&text).unwrap()
}

fn worker(grant: impl FnOnce(Grant) -> Grant) -> Worker {
    let plain = Grant::new("c1", ProfileId::DEFAULT, "node7")
        .with_node("node7:8041")
        .with_devices([DeviceAddresses::new("gpu", ["0"])]);
    Worker::from(&Launch::new(WorkerId::new(1, 2), Profile::default(), grant(plain)))
}

#[test]
fn all_that_an_application_shows_comes_back_from_json_and_postcard() {
    let fails_once = Processes::default()
        .on(cluster(View::Ask, 2), |_, earlier, _| exits(5, (earlier == 0).into()));
    let tasks = Scenario::new(cluster(View::Create, 2), pool(1, ScalingConfig::fixed(2)));
    let mut tasks = tasks.with_workload(|start| {
        (secs(5), (start.task().get() == 0).then(|| Failure::counted("no luck")))
    });
    tasks.submit(0..4);
    let mut text = String::new();
    for mut run in [commands(fails_once, 2, 4), tasks] {
        run.app.finish_when_done();
        run.watch(secs(3600), |run| {
            let statuses =
                Vec::from_iter((0..4).map(|id| run.app.tasks().explain(TaskId::new(id))));
            let all = (run.app.explain(), run.app.progress(), run.app.master().metrics(), statuses);
            text += &written(&all).to_string();
        });
        text += &written(&run.notices).to_string();
    }
    for name in
        ["command_launched", "attempt_failed", "attempts_spent", "waiting_for_worker", "finished"]
    {
        assert!(text.contains(&format!("\"{name}\"")), "{name}");
    }
}

#[test]
fn each_notice_of_the_allocator_has_a_snake_case_name() {
    let (worker, profile, at) =
        (worker(|it| it).with_command(3), ProfileId::DEFAULT, Time::from_secs(9));
    let warning = Preemption::new(["c1".into()])
        .with_grace(secs(30))
        .with_alternative(Resources::new().with_cores(2));
    let waiting = Explanation::new(profile, Counts::new(4, 3, 0, 1), Wait::BackingOff(at))
        .with_detail("why")
        .with_last_exit(Some(Exit::from_code(7)));
    for (name, notice) in [
        ("started", Notice::Started(worker.clone())),
        ("ended", Notice::Ended(worker.clone(), Exit::from_code(1), Verdict::NODE)),
        ("returned", Notice::Returned(7.into(), StopReason::AvoidedHost)),
        ("draining", Notice::Draining(worker.id(), Some(at))),
        ("preemption", Notice::Preemption(warning)),
        ("blacklisted", Notice::Blacklisted("node7".into())),
        ("unblacklisted", Notice::Unblacklisted("node7".into())),
        ("impossible", Notice::Impossible(profile, "why".into())),
        ("possible", Notice::Possible(profile)),
        ("budget_spent", Notice::BudgetSpent("how".into())),
        ("policy_fault", Notice::PolicyFault("what".into())),
        ("missed", Notice::Missed(5)),
        ("launching", Notice::Launching(worker.clone())),
        ("refused", Notice::Refused(3, "why".into())),
        ("resumed", Notice::Resumed(worker.id())),
        ("waiting", Notice::Waiting(Box::new(waiting))),
    ] {
        let json = written(&ApplicationNotice::Allocator(notice));
        assert!(json["allocator"].get(name).is_some(), "{json}");
    }
}

#[test]
fn a_worker_is_written_without_its_secret() {
    let (plain, secret) = (worker(|it| it), worker(|it| it.with_secret(Secret::new(*b"hunter2"))));
    assert_eq!(written(&secret), written(&plain));
    assert_eq!(postcard::to_allocvec(&secret), postcard::to_allocvec(&plain));
    assert_eq!(written(&secret)["node"], "node7:8041");
    assert_ne!(plain, worker(|it| it.with_node("another")));
}

#[test]
fn a_caller_sets_every_counter_of_the_metrics() {
    let metrics = Metrics::new(Counts::new(1, 2, 3, 4).with_releasing(5))
        .with_placed(Locality::Host, 6)
        .with_placed(Locality::Rack, 7)
        .with_placed(Locality::Anywhere, 8)
        .with_returned(9)
        .with_ended(10)
        .with_failed(11)
        .with_preempted(12)
        .with_blacklisted(13);
    let expected = json!({
        "counts": {"target": 1, "pending": 2, "starting": 3, "running": 4, "releasing": 5},
        "placed": {"host": 6, "rack": 7, "anywhere": 8},
        "returned": 9, "ended": 10, "failed": 11, "preempted": 12, "blacklisted": 13,
    });
    assert_eq!(written(&metrics), expected);
}

#[test]
fn values_that_were_read_keep_their_bounds() {
    let long = json!({"kind": "counted", "message": "x".repeat(9000)});
    assert_eq!(serde_json::from_value::<Failure>(long).unwrap().message().len(), 4096);
    let most = u64::MAX;
    let huge =
        json!({"waiting": most, "running": 1, "succeeded": most, "failed": 1, "cancelled": 1});
    let progress: Progress = serde_json::from_value(huge).unwrap();
    assert_eq!((progress.total(), progress.is_done()), (most, false));
}
