//! Races and timings that a real server cannot be made to produce on demand.

use serde_json::{Value, json};

use super::*;
use crate::setback::Setback;

const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    ledger: Ledger,
    now: Instant,
}

fn id(number: u64) -> WorkerId {
    WorkerId::new(1, number)
}

fn pod(number: u64, status: Value) -> Pod {
    let app = AppName::new("app").unwrap();
    let labels = app.labels(id(number), ProfileId::DEFAULT);
    let metadata = json!({"name": app.pod_name(id(number)), "uid": "u", "labels": labels});
    let spec = json!({"nodeName": "n", "containers": [{"name": "worker", "image": "i"}]});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

fn container(phase: &str, state: Value) -> Value {
    json!({"phase": phase, "containerStatuses": [{"name": "worker", "state": state}]})
}

fn running(number: u64) -> Pod {
    pod(number, container("Running", json!({"running": {}})))
}

fn waiting(number: u64, reason: &str) -> Pod {
    pod(number, container("Pending", json!({"waiting": {"reason": reason}})))
}

fn busy(pause: Duration) -> Reply {
    Reply::Failed(Setback { reason: "busy".into(), pause, cut_off: false })
}

impl Rig {
    fn new() -> Self {
        let config = KubernetesConfig::default().with_batch_size(3).with_batch_interval(SECOND);
        let ledger = Ledger::new(AppName::new("app").unwrap(), &config, Mailbox::default());
        Self { ledger, now: Instant::now() }
    }

    fn create(&mut self, numbers: impl IntoIterator<Item = u64>) {
        for number in numbers {
            self.ledger.create(id(number), ProfileId::DEFAULT, || Ok(Pod::default()));
        }
    }

    fn see(&mut self, pod: &Pod) {
        self.ledger.see(self.now, pod);
    }

    fn reply(&mut self, number: u64, reply: Reply) {
        self.ledger.handle_reply(self.now, id(number), reply);
    }

    fn wait(&mut self, time: Duration) -> bool {
        self.now += time;
        self.ledger.handle_timeout(self.now)
    }

    /// The calls that go out now, as in `+1 -2`.
    fn calls(&mut self) -> String {
        let calls = std::iter::from_fn(|| self.ledger.next_call(self.now));
        let calls = calls.map(|(id, call)| match call {
            Call::Create(_) => format!("+{}", id.number()),
            Call::Delete { .. } => format!("-{}", id.number()),
        });
        calls.collect::<Vec<_>>().join(" ")
    }

    fn causes(&mut self) -> Vec<ExitCause> {
        let events = std::iter::from_fn(|| self.ledger.mailbox.take());
        let causes = events.filter_map(|event| match event {
            Event::Exited(_, exit) => Some(exit.cause()),
            _ => None,
        });
        causes.collect()
    }
}

#[test]
fn creates_go_in_batches() {
    let mut rig = Rig::new();
    rig.create(1..=5);
    assert_eq!(rig.calls(), "+1 +2 +3");
    (1..=3).for_each(|number| rig.reply(number, Reply::Created("u".into())));
    assert_eq!(rig.calls(), "");
    assert_eq!(rig.ledger.wake_at(rig.now), Some(rig.now + SECOND));
    rig.wait(SECOND);
    assert_eq!(rig.calls(), "+4 +5");
}

#[test]
fn pauses_grow_to_the_cap_and_one_call_probes() {
    let mut rig = Rig::new();
    rig.create(1..=3);
    rig.calls();
    rig.wait(SECOND);
    (2..=3).for_each(|number| rig.reply(number, busy(Duration::ZERO)));
    for least in [200, 400, 800, 1600, 3200, 6400, 12_800, 15_000, 15_000] {
        rig.reply(1, busy(Duration::ZERO));
        assert_eq!(rig.calls(), "");
        let pause = rig.ledger.wake_at(rig.now).unwrap() - rig.now;
        assert!((least - 1..=least * 2).contains(&pause.as_millis()), "{pause:?}");
        rig.wait(pause);
        assert_eq!(rig.calls(), "+1");
    }
    rig.reply(1, Reply::Created("u".into()));
    assert_eq!(rig.calls(), "+2 +3");
}

#[test]
fn a_pause_is_as_long_as_the_server_asks() {
    let mut rig = Rig::new();
    rig.create([1]);
    rig.calls();
    rig.reply(1, busy(9 * SECOND));
    rig.wait(8 * SECOND);
    assert_eq!(rig.calls(), "");
    rig.wait(SECOND);
    assert_eq!(rig.calls(), "+1");
}

#[test]
fn a_worker_deleted_before_its_create_went_out_costs_no_call() {
    let mut rig = Rig::new();
    rig.create([1]);
    rig.ledger.delete(&id(1).into());
    assert_eq!((rig.calls(), rig.causes()), (String::new(), vec![ExitCause::Released]));
}

#[test]
fn a_delete_waits_for_its_open_create_and_holds_later_creates_back() {
    let mut rig = Rig::new();
    rig.create([1]);
    rig.calls();
    rig.ledger.delete(&id(1).into());
    rig.create([2]);
    assert_eq!(rig.calls(), "");
    rig.reply(1, Reply::Created("u".into()));
    assert_eq!(rig.calls(), "-1");
    rig.reply(1, Reply::Deleting(SECOND));
    assert_eq!(rig.calls(), "+2");
}

#[test]
fn a_create_that_lands_after_its_worker_ended_is_deleted() {
    let mut rig = Rig::new();
    rig.create([1]);
    rig.calls();
    rig.reply(1, Reply::Failed(Setback::timed_out()));
    rig.ledger.delete(&id(1).into());
    rig.wait(SECOND);
    assert_eq!(rig.calls(), "-1");
    rig.reply(1, Reply::Gone);
    assert_eq!(rig.causes(), [ExitCause::Released]);

    rig.see(&running(1));

    assert_eq!((rig.calls().as_str(), rig.ledger.mailbox.take()), ("-1", None));
}

#[test]
fn a_pod_too_new_for_a_list_has_not_vanished_until_the_next() {
    let mut rig = Rig::new();
    rig.create([1]);
    rig.calls();
    rig.ledger.begin_list();
    rig.reply(1, Reply::Created("u".into()));
    rig.ledger.end_list(rig.now);
    assert_eq!(rig.causes(), []);

    assert!(rig.wait(WATCH_LAG), "the watch never showed the pod, so it is time to list");
    rig.ledger.begin_list();
    rig.ledger.end_list(rig.now);
    assert_eq!(rig.causes(), [ExitCause::Vanished]);
}

#[test]
fn a_pull_that_keeps_failing_is_one_wait_and_one_that_recovers_is_none() {
    let mut rig = Rig::new();
    rig.see(&waiting(1, "ErrImagePull"));
    rig.see(&waiting(2, "ErrImagePull"));
    rig.wait(59 * SECOND);
    rig.see(&waiting(1, "ImagePullBackOff"));
    rig.see(&running(2));
    rig.wait(SECOND);
    assert_eq!(rig.calls(), "");
    rig.see(&waiting(1, "ErrImagePull"));
    rig.wait(Duration::ZERO);
    assert_eq!(rig.calls(), "-1");
}

#[test]
fn a_pull_that_may_be_under_way_has_the_long_limit() {
    for reason in ["ContainerCreating", "ErrImagePull", "ImagePullBackOff"] {
        let mut rig = Rig::new();
        rig.see(&waiting(1, reason));
        rig.wait(1799 * SECOND);
        rig.see(&waiting(1, reason));
        rig.wait(Duration::ZERO);
        assert_eq!(rig.calls(), "", "{reason}");
        rig.wait(SECOND);
        assert_eq!(rig.calls(), "-1", "{reason}");
    }
}

#[test]
fn a_node_is_blamed_for_a_start_only_once_the_same_pod_has_started_elsewhere() {
    use ExitCause::{BadLaunchSpec, LaunchFailed};
    let mut other_volumes = running(2);
    let volumes = serde_json::from_value(json!([{"name": "v", "secret": {"secretName": "s"}}]));
    other_volumes.spec.as_mut().unwrap().volumes = volumes.unwrap();
    let cases = [
        ("ContainerCreating", [BadLaunchSpec, BadLaunchSpec, LaunchFailed]),
        ("CreateContainerError", [BadLaunchSpec, BadLaunchSpec, LaunchFailed]),
        ("ImagePullBackOff", [BadLaunchSpec, LaunchFailed, LaunchFailed]),
        ("ErrImageNeverPull", [BadLaunchSpec, LaunchFailed, LaunchFailed]),
        ("CreateContainerConfigError", [BadLaunchSpec; 3]),
    ];
    for (reason, expected) in cases {
        let causes = [None, Some(other_volumes.clone()), Some(running(2))].map(|meanwhile| {
            let mut rig = Rig::new();
            rig.see(&waiting(1, reason));
            meanwhile.iter().for_each(|pod| rig.see(pod));
            rig.wait(1800 * SECOND);
            assert_eq!(rig.calls(), "-1");
            rig.reply(1, Reply::Gone);
            rig.causes()[0]
        });
        assert_eq!(causes, expected, "{reason}");
    }
}

#[test]
fn a_placed_pod_is_said_to_wait_before_its_node_has_spoken() {
    let mut rig = Rig::new();
    rig.create([1]);
    rig.see(&pod(1, json!({"phase": "Pending"})));
    let events: Vec<_> = std::iter::from_fn(|| rig.ledger.mailbox.take()).collect();
    assert!(matches!(events[..], [Event::Granted(_), Event::Waiting(..)]), "{events:?}");
}

#[test]
fn an_invalid_image_name_is_not_waited_for() {
    let mut rig = Rig::new();
    rig.see(&waiting(1, "InvalidImageName"));
    rig.wait(Duration::ZERO);
    assert_eq!(rig.calls(), "-1");
    rig.reply(1, Reply::Gone);
    assert_eq!(rig.causes(), [ExitCause::BadLaunchSpec]);
}

#[test]
fn each_end_gets_its_verdict_once_and_its_pod_is_deleted() {
    let ended = |phase, code: i32, reason: &str| {
        container(phase, json!({"terminated": {"exitCode": code, "reason": reason}}))
    };
    let imposed = |reason: &str, message: &str| {
        let mut status = ended("Failed", 137, "Error");
        (status["reason"], status["message"]) = (reason.into(), message.into());
        status
    };
    let disrupted = |reason: &str| {
        let mut status = ended("Succeeded", 0, "Completed");
        status["conditions"] =
            json!([{"type": "DisruptionTarget", "status": "True", "reason": reason}]);
        status
    };
    let in_init = |code: i32, reason: &str| {
        let state = json!({"terminated": {"exitCode": code, "reason": reason}});
        json!({"phase": "Failed", "initContainerStatuses": [{"name": "init", "state": state}]})
    };
    let cases = [
        (ended("Succeeded", 0, "Completed"), ExitCause::Succeeded),
        (ended("Succeeded", 0, "OOMKilled"), ExitCause::Succeeded),
        (ended("Running", 0, "a sidecar runs on"), ExitCause::Succeeded),
        (ended("Failed", 137, "Error"), ExitCause::Failed),
        (ended("Failed", 137, "OOMKilled"), ExitCause::LimitExceeded),
        (ended("Failed", 128, "StartError"), ExitCause::LaunchFailed),
        (ended("Failed", 137, "ContainerStatusUnknown"), ExitCause::Vanished),
        (ended("Failed", 255, "Unknown"), ExitCause::NodeLost),
        (ended("Failed", 255, "Error"), ExitCause::Failed),
        (in_init(2, "Error"), ExitCause::Failed),
        (in_init(255, "Unknown"), ExitCause::NodeLost),
        (in_init(137, "ContainerStatusUnknown"), ExitCause::Vanished),
        (imposed("Evicted", "The node was low on resource: memory."), ExitCause::Preempted),
        (imposed("Evicted", "Usage of volume \"v\" exceeds the limit"), ExitCause::LimitExceeded),
        (imposed("Evicted", "The node had condition: [DiskPressure]."), ExitCause::NodeFault),
        (imposed("OutOfcpu", ""), ExitCause::LaunchFailed),
        (imposed("Terminated", "imminent node shutdown"), ExitCause::NodeLost),
        (disrupted("PreemptionByScheduler"), ExitCause::Preempted),
        (disrupted("DeletionByPodGC"), ExitCause::NodeLost),
    ];
    for (status, cause) in cases {
        let mut rig = Rig::new();
        rig.see(&running(1));
        rig.see(&pod(1, status.clone()));
        rig.see(&pod(1, status.clone()));
        assert_eq!(rig.calls(), "-1");
        rig.reply(1, Reply::Gone);
        assert_eq!(rig.causes(), [cause], "{status}");
        assert!(rig.ledger.is_empty());
    }
}

#[test]
fn the_memory_of_ended_workers_is_bounded() {
    let mut rig = Rig::new();
    for number in 0..REMEMBERED as u64 + 10 {
        rig.create([number]);
        rig.ledger.delete(&id(number).into());
    }
    assert_eq!((rig.ledger.ended.len(), rig.ledger.workers.len()), (REMEMBERED, 0));
}
