//! Submitting, reading and killing.

use wharfinger::app::{ApplicationState, MonitorConfig, Submission};
use wharfinger::launch::LaunchSpec;
use wharfinger::message::{Event, FinalStatus};
use wharfinger::{Bytes, Resources};
use wharfinger_yarn::{Client, Error, YarnConfig};

use crate::harness::{
    ACCEL, Cluster, HOSTS, PATIENCE, Reaper, TestCluster, profile, shell, sized, sleeper, text,
};
use crate::support::master::Master;

#[test]
fn nodes_queues_and_limits_are_as_configured() {
    let cluster = Cluster::take();
    let mut client = cluster.client();
    let whole = Resources::new().with_cores(8).with_memory(Bytes::gib(4)).with_named(ACCEL, 2);
    let nodes = client.nodes().unwrap();
    let places = Vec::from_iter(nodes.iter().map(|node| (node.host(), node.rack())));
    assert_eq!(places, [(HOSTS[0], "/rack-a"), (HOSTS[1], "/rack-a"), (HOSTS[2], "/rack-b")]);
    assert_eq!((nodes[0].capacity(), nodes[0].used()), (&whole, &Resources::new()));
    assert_eq!(client.limits().unwrap().maximum(), &whole.with_cores(4));

    let queue = client.queue("default").unwrap();
    assert_eq!((queue.capacity(), queue.maximum_capacity(), queue.is_open()), (0.5, 1.0, true));
    assert_eq!(client.queue("typo").unwrap_err().to_string(), "the cluster has no queue `typo`");
}

#[test]
fn a_report_says_who_runs_what_where() {
    let cluster = Cluster::take();
    let ada = Client::new(cluster.config().with_user("ada"));
    let mut master = Master::submit(ada, &Submission::unmanaged("état \"1\"").with_queue("urgent"));
    master.worker(&profile(256, sleeper()));
    master.update(|batch| batch.with_progress(0.25));

    let mut client = cluster.client();
    let report = crate::harness::wait_for("the progress", || {
        client
            .report(master.yarn.application())
            .ok()
            .filter(|report| report.status().progress() == 0.25)
    });
    assert_eq!(
        (report.name(), report.user(), report.queue()),
        ("état \"1\"", "ada", "root.urgent")
    );
    assert_eq!(report.status().state(), ApplicationState::Running);
    assert_eq!(report.master_address(), Some(("master.example.com", 7077)));
    assert_eq!((report.containers(), report.used().memory()), (1, Bytes::mib(256)));
    assert!(report.started().is_some() && report.finished().is_none());
}

#[test]
fn a_kill_reaches_the_master_and_the_report() {
    let cluster = Cluster::take();
    let mut master = Master::start(&cluster);
    let id = master.yarn.application();
    cluster.client().kill(id, "no longer needed").unwrap();
    master.expect("the shutdown", |event| matches!(event, Event::ShutDown(_)).then_some(()));
    let result = cluster.follow(id);
    assert_eq!(result.status(), FinalStatus::Killed);
    assert!(result.diagnostics().contains("no longer needed"), "{result}");
}

#[test]
fn a_master_that_exits_without_finishing_has_failed_whatever_its_code() {
    let cluster = Cluster::take();
    let submission = Submission::new("mute", profile(128, shell("exit 0")))
        .with_shared_file(cluster.write("file", ""));
    let mut client = cluster.client();
    let id = client.submit(&submission).unwrap();
    assert_eq!(cluster.staged(), 1);
    let mut last_attempt = 0;
    let result =
        client.follow(id, MonitorConfig::new(), |report| last_attempt = report.status().attempt());
    assert_eq!(
        (result.unwrap().status(), last_attempt, cluster.staged()),
        (FinalStatus::Failed, 2, 0)
    );
}

#[test]
fn an_oversized_or_unknown_resource_is_refused_before_submission() {
    let cluster = Cluster::take();
    let submission = Submission::new("greedy", profile(4097, sleeper()))
        .with_worker(sized(Resources::new().with_cores(1).with_named("tpu", 1)));
    let Err(Error::Submission(error)) = cluster.client().submit(&submission) else {
        panic!("it was not refused")
    };
    let [memory, tpu] = error.problems() else { panic!("{error}") };
    assert!(memory.to_string().contains("above the cluster's maximum"), "{memory}");
    assert!(tpu.to_string().contains("the cluster has no resource `tpu`"), "{tpu}");
}

#[test]
fn a_submission_that_fails_says_why_and_leaves_nothing_staged() {
    let cluster = Cluster::take();
    let sound = Submission::unmanaged("doomed").with_shared_file(cluster.write("file", ""));
    for (submission, words) in [
        (sound.clone().with_queue("typo"), "unknown queue: typo"),
        (
            sound.clone().with_shared_file(cluster.write("x", "") + "-absent"),
            "x-absent: No such file",
        ),
        (
            sound.with_worker(profile(128, sleeper().with_file(cluster.write("y", "") + "#$(id)"))),
            "file `$(id)`",
        ),
    ] {
        let error =
            cluster.client().start_unmanaged(&submission, PATIENCE).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        assert_eq!(cluster.staged(), 0);
    }
}

#[test]
fn a_submission_to_a_queue_that_does_not_exist_is_an_error() {
    let cluster = Cluster::take();
    let submission = Submission::new("lost", profile(128, sleeper()))
        .with_queue("typo")
        .with_shared_file(cluster.write("file", ""));
    let error = cluster.client().submit(&submission).unwrap_err().to_string();
    assert!(error.contains("was refused") && error.contains("unknown queue: typo"), "{error}");
    assert_eq!(cluster.staged(), 0);
}

#[test]
fn an_application_that_the_manager_does_not_know_is_an_error_and_not_a_wait() {
    let cluster = Cluster::take();
    let error = cluster.client().follow(
        "application_1_0001".parse().unwrap(),
        MonitorConfig::new(),
        |_| {},
    );
    assert!(error.unwrap_err().to_string().starts_with("ApplicationNotFoundException"));
}

#[test]
fn client_and_master_pass_over_a_manager_that_is_not_active() {
    let cluster = Cluster::take();
    let standby = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (real, address) = (cluster.config(), standby.local_addr().unwrap().to_string());
    std::thread::spawn(move || standby.incoming().for_each(drop));
    let config = YarnConfig::from_properties([
        ("yarn.resourcemanager.ha.enabled", "true"),
        ("yarn.resourcemanager.ha.rm-ids", "standby,active"),
        ("yarn.resourcemanager.address.standby", &address),
        ("yarn.resourcemanager.scheduler.address.standby", &address),
        ("yarn.resourcemanager.address.active", &real.manager_addresses()[0]),
        ("yarn.resourcemanager.scheduler.address.active", &real.scheduler_addresses()[0]),
    ]);
    let mut master =
        Master::submit(Client::new(config.unwrap()), &Submission::unmanaged("fail-over"));
    assert_eq!(master.run(&profile(128, shell("exit 5"))).code(), Some(5));
}

#[test]
fn a_master_takes_its_nodes_address_for_the_scheduler_where_its_client_has_a_wildcard() {
    let cluster = Cluster::take();
    let address = cluster.config().manager_addresses()[0].clone();
    let dead_end = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let wildcard = format!("0.0.0.0:{}", dead_end.local_addr().unwrap().port());
    let config = YarnConfig::from_properties([
        ("yarn.resourcemanager.address", address),
        ("yarn.resourcemanager.scheduler.address", wildcard),
    ]);
    let master = LaunchSpec::new(env!("CARGO_BIN_EXE_test-master"))
        .with_arg("true")
        .with_env("HADOOP_CONF_DIR", text(&cluster.directory.join("conf")));
    let id = Client::new(config.unwrap())
        .submit(&Submission::new("local", profile(256, master)))
        .unwrap();
    let _reaper = Reaper(cluster.client(), id);
    assert_eq!(cluster.follow(id).status(), FinalStatus::Succeeded);
}
