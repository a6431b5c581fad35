//! Whole applications, run as a user runs them: through the example's binary.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use wharfinger::app::Submission;
use wharfinger::message::FinalStatus;
use wharfinger_yarn::Client;

use crate::harness::{
    Cluster, HOSTS, LARGE_HOST, PATIENCE, Reaper, TestCluster, profile, sleeper, wait_until,
};
use crate::support::master::Master;
use crate::support::run::{GATED, Run, example};

/// The host and process id of an attempt's master.
fn master_of(cluster: &Cluster, run: &Run, attempt: u32) -> (&'static str, String) {
    let master = run.id.to_string().replace("application", "") + &format!("_{attempt:02}_000001");
    let found = HOSTS.into_iter().find_map(|host| {
        let mut launches = cluster.launches(host).into_iter();
        launches.find(|(_, container)| container.ends_with(&master)).map(|(pid, _)| (host, pid))
    });
    let (host, pid) = found.unwrap();
    assert!(fs::read_link(format!("/proc/{pid}/cwd")).unwrap().starts_with(&cluster.directory));
    (host, pid)
}

fn signal(name: &str, pid: &str) {
    assert!(
        Command::new("bash")
            .args(["-c", r#"kill -s "$0" "$1""#, name, pid])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn the_readmes_program_runs_with_only_its_transport_changed() {
    let cluster = Cluster::take();
    let yarn =
        cluster.client().start_unmanaged(&Submission::unmanaged("readme"), PATIENCE).unwrap();
    let _reaper = Reaper(cluster.client(), yarn.application());
    fs::create_dir(cluster.scratch("readme")).unwrap();
    crate::readme::check(yarn, &cluster.scratch("readme"));
}

#[test]
fn a_managed_master_runs_each_copy_on_the_host_that_it_asked_for() {
    let cluster = Cluster::take();
    cluster.write("job.sh", GATED);
    let hosts = [HOSTS[2], HOSTS[0], HOSTS[2], HOSTS[0]];
    let options = format!("-n 4 --strict --hosts {} --file job.sh", hosts.join(","));
    let mut run = Run::start(&cluster, &options, "source ./job.sh");
    assert_eq!(cluster.staged(), 1);
    run.succeeds();
    assert_eq!(run.starts(), Vec::from_iter((0..).zip(hosts.map(String::from))));
    assert_eq!(cluster.follow(run.id).status(), FinalStatus::Succeeded);
}

#[test]
fn a_failing_command_fails_the_application_and_its_client() {
    let cluster = Cluster::take();
    let mut run =
        Run::start(&cluster, "--attempts 2", &format!("{GATED}; echo out of cheese >&2; exit 42"));
    let (code, verdict) = run.end();
    assert_eq!((code, run.copies_started(), cluster.staged()), (Some(1), vec![0, 0], 0));
    assert!(
        verdict.starts_with("failed")
            && verdict.contains("code 42")
            && verdict.contains("out of cheese"),
        "{verdict}"
    );
    assert_eq!(verdict.trim(), cluster.follow(run.id).to_string());
}

#[test]
fn a_master_whose_client_has_left_cleans_the_staging_itself() {
    let cluster = Cluster::take();
    let mut run = Run::start(&cluster, "--detach", GATED);
    assert_eq!(cluster.staged(), 1);
    assert_eq!(run.end(), (Some(0), String::new()));
    wait_until("the staging to go", || cluster.staged() == 0);
    assert_eq!(cluster.follow(run.id).status(), FinalStatus::Succeeded);
}

#[test]
fn an_interrupted_client_kills_its_application() {
    let cluster = Cluster::take();
    let mut run = Run::start(&cluster, "--unmanaged", GATED);
    run.await_starts(1);
    signal("INT", &run.client.id().to_string());
    assert_eq!(cluster.follow(run.id).status(), FinalStatus::Killed);
    assert_eq!(run.end().0, Some(1));
}

#[test]
fn an_impossible_size_is_an_error_at_once() {
    let cluster = Cluster::take();
    let output = example(&cluster, "--memory 4g --resource tpu=1", "true").output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        error.contains("above the cluster's maximum") && error.contains("no resource `tpu`"),
        "{error}"
    );
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn work_that_prefers_a_broken_node_finishes_elsewhere() {
    let cluster = Cluster::take();
    cluster.break_node(HOSTS[1]);
    cluster.write("gate", "");
    // With only two peers to compare with, it takes some ten failed tasks to blame a node.
    let mut run = Run::start(
        &cluster,
        &format!("--unmanaged -n 40 --parallel 4 --hosts {}", HOSTS[1]),
        GATED,
    );
    run.succeeds();
    assert_eq!(run.copies_started(), Vec::from_iter(0..40));
    let log = cluster.read_scratch("log");
    assert!(
        log.lines().any(|line| line.contains(HOSTS[1]) && line.contains("blacklisted")),
        "{log}"
    );
}

#[test]
fn the_work_of_a_killed_node_is_replaced_at_no_cost_in_attempts() {
    let cluster = Cluster::take();
    let mut run = Run::start(&cluster, "--unmanaged -n 2 --memory 3g --attempts 1", GATED);
    run.await_starts(2);
    let victim = run.starts().remove(0).1;
    cluster.control(&["kill", &victim]);
    run.await_starts(3);
    run.succeeds();
    assert_eq!(run.copies_started(), [0, 0, 1]);
    assert_ne!(run.starts()[1].1, victim);
}

#[test]
fn containers_outlive_a_killed_manager_and_none_runs_twice() {
    let cluster = Cluster::take();
    let mut run = Run::start(&cluster, "-n 5 --parallel 3", GATED);
    run.await_starts(3);
    cluster.control(&["kill", "rm"]);
    cluster.control(&["start", "rm"]);
    run.await_running(1);
    let mut client = cluster.client();
    wait_until("the nodes to report the containers", || {
        client.report(run.id).unwrap().containers() == 1 + 3
    });
    assert_eq!(run.starts().len(), 3);
    run.succeeds();
    assert_eq!(run.copies_started(), [0, 1, 2, 3, 4]);
}

#[test]
fn the_next_attempt_adopts_the_containers_of_a_killed_master() {
    let cluster = Cluster::take();
    let mut run = Run::start(&cluster, "-n 5 --parallel 3", GATED);
    run.await_starts(3);
    let attempt = run.id.to_string().replace("application", "") + "_01_";
    cluster.await_seen_running(&attempt, 1 + 3);
    signal("KILL", &master_of(&cluster, &run, 1).1);
    run.await_running(2);
    assert_eq!(run.starts().len(), 3);
    run.succeeds();
    assert_eq!(run.copies_started(), [0, 1, 2, 3, 4]);
}

/// The limit is two attempts, but the second loses its node, and so does not count. It still has the
/// state file when the third starts.
#[test]
fn the_staged_files_outlast_a_last_attempt_that_does_not_count() {
    let cluster = Cluster::take();
    let mut run = Run::start(&cluster, "-n 1", GATED);
    run.await_starts(1);
    signal("KILL", &master_of(&cluster, &run, 1).1);
    run.await_running(2);
    let (host, pid) = master_of(&cluster, &run, 2);
    cluster.control(&["kill", host]);
    signal("STOP", &pid);
    let third = run.id.to_string().replace("application", "") + "_03_";
    cluster.await_seen_running(&third, 1);
    signal("CONT", &pid);
    wait_until("the master to hear of its end", || {
        fs::read_link(format!("/proc/{pid}/cwd")).is_err()
    });
    assert_eq!(cluster.staged(), 1);
    run.await_running(3);
    run.succeeds();
}

#[test]
fn a_node_that_runs_as_another_user_fetches_the_staged_files() {
    let cluster = Cluster::take();
    let mut others = Master::submit(Client::new(cluster.config()), &Submission::unmanaged("full"));
    for _ in HOSTS {
        others.worker(&profile(4096, sleeper()));
    }
    cluster.control(&["start", LARGE_HOST]);
    fs::set_permissions(cluster.scratch(""), Permissions::from_mode(0o777)).unwrap();
    let private = cluster.write("input", "for my eyes");
    fs::set_permissions(private, Permissions::from_mode(0o600)).unwrap();
    let script = r#"echo "$(id -u) $(<input) $(ls "$0"/staging/app* 2>&1)" >"$0/seen""#;
    Run::start(&cluster, "--file input", script).succeeds();
    let seen = cluster.read_scratch("seen");
    assert!(seen.starts_with("65534 for my eyes ls: cannot access"), "{seen}");
}
