//! Whole applications, run as a user runs them: through the example's binary.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};

use wharfinger::app::ApplicationState;
use wharfinger::message::FinalStatus;
use wharfinger_yarn::ApplicationId;

use crate::harness::{Cluster, HOSTS, Reaper, text, wait_for, wait_until};

/// Each start leaves a line, and then waits for the gate to open.
const GATED: &str =
    r#"echo "$COPY $NM_HOST" >>"$0/starts"; until [[ -e $0/gate ]]; do sleep 0.2; done"#;

fn example(cluster: &Cluster, options: &str, script: &str) -> Command {
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_test-master")).parent().unwrap();
    let mut command = Command::new(binaries.join("examples/yarn_commands"));
    command.env("HADOOP_CONF_DIR", cluster.directory.join("conf")).current_dir(cluster.scratch(""));
    command.args(["--staging", "staging"]).args(options.split(' '));
    command.args(["--", "bash", "-c", script, &text(&cluster.scratch(""))]);
    command
}

struct Run<'a> {
    cluster: &'a Cluster,
    client: Child,
    stdout: BufReader<ChildStdout>,
    id: ApplicationId,
    _reaper: Reaper,
}

impl<'a> Run<'a> {
    fn start(cluster: &'a Cluster, options: &str, script: &str) -> Self {
        let log = File::create(cluster.scratch("log")).unwrap();
        let mut client =
            example(cluster, options, script).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let (mut stdout, mut line) = (BufReader::new(client.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut line).unwrap();
        let id = line.trim().parse().unwrap_or_else(|_| panic!("{}", cluster.read_scratch("log")));
        Self { cluster, client, stdout, id, _reaper: Reaper(cluster.client(), id) }
    }

    /// Each start's copy and host, in the order of the copies.
    fn starts(&self) -> Vec<(u32, String)> {
        let lines = self.cluster.read_scratch("starts");
        let mut starts: Vec<_> = lines
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(copy, host)| (copy.parse().unwrap(), host.into()))
            .collect();
        starts.sort_by_key(|&(copy, _)| copy);
        starts
    }

    fn copies_started(&self) -> Vec<u32> {
        self.starts().into_iter().map(|(copy, _)| copy).collect()
    }

    fn await_starts(&self, count: usize) {
        wait_until("the copies to start", || self.starts().len() >= count);
    }

    fn await_running(&self, attempt: u32) {
        let mut client = self.cluster.client();
        wait_until("the master to register", || {
            let report = client.report(self.id).ok();
            report.is_some_and(|report| {
                (report.status().state(), report.status().attempt())
                    == (ApplicationState::Running, attempt)
            })
        });
    }

    /// Opens the gate, and returns the client's exit code and last words.
    fn end(&mut self) -> (Option<i32>, String) {
        self.cluster.write("gate", "");
        let status = wait_for("the client to exit", || self.client.try_wait().unwrap());
        let mut verdict = String::new();
        self.stdout.read_to_string(&mut verdict).unwrap();
        (status.code(), verdict)
    }

    fn succeeds(&mut self) {
        let (code, verdict) = self.end();
        assert!(
            code == Some(0) && verdict.starts_with("succeeded"),
            "{verdict}{}",
            self.cluster.read_scratch("log")
        );
        assert_eq!(self.cluster.staged(), 0);
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.client.kill().and_then(|()| self.client.wait()).ok();
    }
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
    let master = attempt + "000001";
    let launches = HOSTS.into_iter().flat_map(|host| cluster.launches(host));
    let pids = Vec::from_iter(
        launches.filter(|(_, container)| container.ends_with(&master)).map(|(pid, _)| pid),
    );
    assert!(
        fs::read_link(format!("/proc/{}/cwd", pids[0])).unwrap().starts_with(&cluster.directory)
    );
    signal("KILL", &pids[0]);
    run.await_running(2);
    assert_eq!(run.starts().len(), 3);
    run.succeeds();
    assert_eq!(run.copies_started(), [0, 1, 2, 3, 4]);
}
