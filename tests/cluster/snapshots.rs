use serde_json::Value;
use wharfinger::cluster::*;
use wharfinger::device::{Device, DeviceRequest, Share};
use wharfinger::failure::BlacklistReason;
use wharfinger::launch::LaunchSpec;
use wharfinger::{Error, ErrorKind, PolicyState, Time};

use crate::scenario::*;

const VERSION_1: &str = include_str!("../fixtures/job_master_v1.json");
const VERSION_2: &str = include_str!("../fixtures/job_master_v2.json");

fn teams() -> JobMasterConfig {
    let under_lab = |name, guarantee| queue(name, guarantee).with_parent("lab");
    preempting([queue("lab", 0).with_limit(cores(6)), under_lab("a", 0), under_lab("b", 4)])
}

fn restore(snapshot: JobMasterSnapshot) -> Result<Scenario, Error> {
    let config = teams().with_node_timeout(secs(60));
    let mut cluster =
        Scenario::of(JobMaster::restore(snapshot, config, JobPolicies::new(), Time::ZERO, 2)?);
    cluster.settle();
    Ok(cluster)
}

fn restart(cluster: &Scenario) -> Scenario {
    restore(cluster.master.save(cluster.now)).unwrap()
}

/// Something of everything that version 1 stores.
fn eventful() -> Scenario {
    let mut cluster = Scenario::new(&[2, 2]);
    cluster.register(
        Node::new("g1", size(4, 1024))
            .with_rack("/r1")
            .with_label("gpu")
            .with_devices(gpus(2, "T4")),
    );
    let third = DeviceRequest::shared("gpu", Share::new(1, 3).unwrap());
    let request = ClaimRequest::new(size(1, 256)).with_label("gpu").with_devices(third);
    let train = cluster
        .submit(JobSpec::new("train", ExecutorSpec::new(request).with_limit(2)).with_priority(1));
    let removed = cluster.submit(job(1, 2));
    cluster.submit(gang(3, 2));
    cluster.wait(20);
    cluster.starts = false;
    cluster.exits(cluster.first(train), 1);
    cluster.act(|master, now| master.remove_job(now, removed));
    cluster.act(|master, now| master.drain_node(now, "w1", secs(600))).unwrap();
    cluster.wait(5);
    cluster
}

/// Something of everything that version 2 adds, but for the orders of a driven job.
fn eventful_with_teams() -> Scenario {
    let mut cluster = Scenario::prompt(teams(), &[4, 1]);
    cluster.register(Node::new("g1", cores(4)).with_rack("/r1").with_devices(gpus(2, "T4")));
    cluster.act(|master, now| master.drain_node(now, "w2", secs(600))).unwrap();
    cluster.act(|master, now| master.node_lost(now, "w2"));
    let unhealthy = Device::new("gpu", "1");
    cluster.act(|master, now| master.drain_device(now, "g1", &unhealthy, secs(900))).unwrap();
    cluster.run(batch(1, 1).with_user("ada"), 10);
    cluster.wait(10);

    let step = ExecutorSpec::new(cores(1)).with_limit(3).with_launch(LaunchSpec::new("bin/step"));
    let sweep = JobSpec::new("sweep", step).with_batch(true).with_retries(2).with_user("ada");
    let sweep = cluster.submit(sweep.with_time_limit(secs(HOUR)).with_protection(secs(600)));
    cluster.exits(cluster.first(sweep), 0);
    cluster.exits(cluster.first(sweep), 1);
    cluster.act(|master, now| master.attach_driver(now, sweep)).unwrap();
    cluster.submit_to("a", job(6, 1));
    cluster.submit_to("b", gang(2, 1).with_restart_whole(true).with_preferred_domain("host"));
    cluster.wait(GRACE + 5);

    cluster.submit_to("b", gang(1, 2).with_required_domain("rack"));
    cluster.stops = false;
    cluster.starts = false;
    cluster.submit(job(1, 1));
    cluster.act(|master, now| master.kill_executor(now, master.executors(sweep)[0].0.id()));
    cluster.wait(5);
    cluster
}

#[test]
fn a_version_2_snapshot_is_still_read_and_written() {
    let cluster = eventful_with_teams();
    let saved = cluster.master.save(cluster.now);
    assert_eq!(
        serde_json::to_value(&saved).unwrap(),
        serde_json::from_str::<Value>(VERSION_2).unwrap()
    );
    let restored = restore(serde_json::from_str(VERSION_2).unwrap()).unwrap();
    assert_eq!(restored.master.jobs(), cluster.master.jobs());
    assert!(restored.master.history().eq(cluster.master.history()));
    for (job, _) in cluster.master.jobs() {
        assert_eq!(restored.master.executors(job), cluster.master.executors(job));
    }
}

#[test]
fn a_version_1_snapshot_is_still_read() {
    let cluster = eventful();
    let restored = restore(serde_json::from_str(VERSION_1).unwrap()).unwrap();
    let train = "1-1".parse().unwrap();
    assert_eq!((restored.live(train), restored.failures(train)), (cluster.live(train), 1));
    assert_eq!(restored.kills(), cluster.kills());
}

#[test]
fn workers_get_nothing_until_they_report_and_are_lost_if_they_do_not() {
    let mut cluster = Scenario::new(&[2, 2]);
    let job = cluster.submit(job(2, 1));
    let executors = cluster.master.executors(job);
    let mut cluster = restart(&cluster);
    assert_eq!(cluster.log[..2], ["w1", "w2"].map(|worker| JobAction::Query(worker.into())));
    assert!(cluster.told(job).eq([&JobUpdate::Restored(executors.clone())]));
    let later = cluster.submit(crate::scenario::job(1, 1));
    assert!(later > job && cluster.launches() == 0);

    cluster.wait(30);
    cluster.act(|master, now| master.heartbeat(now, "w1")).unwrap();
    cluster.report("w2", &[executors[0].0.id()]);
    assert_eq!(cluster.placed(later), "w2");
    cluster.wait(30);
    assert_eq!(
        (cluster.placed(job), cluster.losses(job)),
        ("w2".into(), vec!["lost its node".into()])
    );
}

#[test]
fn an_executor_that_was_launched_after_the_save_is_killed_and_its_id_is_not_reused() {
    let mut old = Scenario::new(&[1]);
    let job = old.master.submit(old.now, gang(1, 1)).unwrap();
    old.master.poll_action(old.now).unwrap();
    let mut new = restart(&old);
    old.settle();
    assert_eq!((new.live(job).len(), new.free_cores("w1")), (0, 1));
    new.report("w1", &[old.first(job)]);
    assert_eq!(new.kills(), [old.first(job)]);
    assert_ne!(new.first(job), old.first(job));
}

#[test]
fn a_job_that_had_not_heard_of_its_end_hears_after_the_restore() {
    let mut cluster = Scenario::new(&[]);
    let job = cluster.submit(job(1, 1));
    cluster.master.remove_job(cluster.now, job);
    assert!(restart(&cluster).told(job).eq([&JobUpdate::Ended(JobEnd::Removed)]));
}

#[test]
fn a_blacklist_keeps_its_remaining_time_on_another_clock() {
    let mut cluster = Scenario::new(&[1, 4]);
    let job = cluster.submit(job(1, 2));
    for _ in 0..2 {
        cluster.wait(100);
        cluster.exits(cluster.first(job), 1);
    }
    cluster.wait(600);
    let mut cluster = restart(&cluster);
    ["w1", "w2"].into_iter().for_each(|worker| cluster.report(worker, &[]));
    let tracker = cluster.master.failure_tracker(job).unwrap();
    assert_eq!(tracker.blacklist(), ["w2".into()]);
    let reason = tracker.blacklisted(&"w2".into());
    assert_eq!(reason, Some(BlacklistReason::Failures(Time::from_secs(3000))));
    assert_eq!(cluster.launches(), 0);
}

#[test]
fn a_newer_snapshot_other_policies_and_an_old_incarnation_are_refused() {
    let newer = VERSION_2.replacen("\"version\": 2", "\"version\": 3", 1);
    let error = serde_json::from_str::<JobMasterSnapshot>(&newer).unwrap_err();
    assert!(error.to_string().contains("newer than this release"));

    let mut other: Value = serde_json::from_str(VERSION_1).unwrap();
    other["placement"] = serde_json::to_value(PolicyState::new("acme.tetris", 1)).unwrap();
    assert_eq!(
        restore(serde_json::from_value(other).unwrap()).err().unwrap().kind(),
        ErrorKind::Stored
    );

    let snapshot = serde_json::from_str(VERSION_1).unwrap();
    let same_life = JobMaster::restore(snapshot, patient(), JobPolicies::new(), Time::ZERO, 1);
    assert_eq!(same_life.unwrap_err().kind(), ErrorKind::Conflict);
}

/// `value` with one part damaged, in every way that is tried.
fn damaged(value: &Value) -> Vec<Value> {
    let texts =
        ["", "never", "w1", "1", "1-2", "9-9", "1-1/1-2", "1-1/9-9", "removed", "launching"];
    let mut all =
        vec![Value::Null, true.into(), false.into(), 0.into(), u32::MAX.into(), u64::MAX.into()];
    all.extend(texts.map(Value::from));
    let mut with = |change: &dyn Fn(&mut Value)| {
        all.push(value.clone());
        change(all.last_mut().unwrap());
    };
    for (key, part) in value.as_object().into_iter().flatten() {
        damaged(part).iter().for_each(|bad| with(&|whole| whole[key] = bad.clone()));
    }
    for (at, part) in value.as_array().into_iter().flatten().enumerate() {
        damaged(part).iter().for_each(|bad| with(&|whole| whole[at] = bad.clone()));
        with(&|whole| drop(whole.as_array_mut().unwrap().remove(at)));
        with(&|whole| whole.as_array_mut().unwrap().push(part.clone()));
    }
    all
}

#[test]
fn a_damaged_snapshot_is_refused_or_gives_sound_books() {
    let readable = [VERSION_1, VERSION_2]
        .into_iter()
        .flat_map(|text| damaged(&serde_json::from_str(text).unwrap()))
        .flat_map(serde_json::from_value);
    let mut refused = 0;
    for snapshot in readable {
        let Ok(mut cluster) = restore(snapshot) else {
            refused += 1;
            continue;
        };
        cluster.register(Node::new("fresh", cores(8)));
        cluster.wait(1000);
    }
    assert!(refused > 100, "{refused}");
}
