//! A whole application, run as a user runs it: through the example's binary.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};

use wharfinger::app::ApplicationState;
use wharfinger_yarn::ApplicationId;

use super::{Reaper, TestCluster, text, wait_for, wait_until};

/// Each start leaves a line, and then waits for the gate to open.
pub(crate) const GATED: &str =
    r#"echo "$COPY $NM_HOST" >>"$0/starts"; until [[ -e $0/gate ]]; do sleep 0.2; done"#;

pub(crate) fn example(cluster: &impl TestCluster, options: &str, script: &str) -> Command {
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_test-master")).parent().unwrap();
    let mut command = Command::new(binaries.join("examples/yarn_commands"));
    command.env("HADOOP_CONF_DIR", cluster.directory.join("conf")).current_dir(cluster.scratch(""));
    command.args(["--staging", &cluster.staging()]).args(options.split(' '));
    command.args(["--", "bash", "-c", script, &text(&cluster.scratch(""))]);
    command
}

pub(crate) struct Run<'a> {
    cluster: &'a dyn TestCluster,
    pub(crate) client: Child,
    stdout: BufReader<ChildStdout>,
    pub(crate) id: ApplicationId,
    _reaper: Reaper,
}

impl<'a> Run<'a> {
    pub(crate) fn start(cluster: &'a impl TestCluster, options: &str, script: &str) -> Self {
        Self::of(cluster, example(cluster, options, script))
    }

    pub(crate) fn of(cluster: &'a impl TestCluster, mut example: Command) -> Self {
        let log = File::create(cluster.scratch("log")).unwrap();
        let mut client = example.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let (mut stdout, mut line) = (BufReader::new(client.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut line).unwrap();
        let id = line.trim().parse().unwrap_or_else(|_| panic!("{}", cluster.read_scratch("log")));
        Self { cluster, client, stdout, id, _reaper: Reaper(cluster.client(), id) }
    }

    /// Each start's copy and host, in the order of the copies.
    pub(crate) fn starts(&self) -> Vec<(u32, String)> {
        let lines = self.cluster.read_scratch("starts");
        let mut starts: Vec<_> = lines
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(copy, host)| (copy.parse().unwrap(), host.into()))
            .collect();
        starts.sort_by_key(|&(copy, _)| copy);
        starts
    }

    pub(crate) fn copies_started(&self) -> Vec<u32> {
        self.starts().into_iter().map(|(copy, _)| copy).collect()
    }

    pub(crate) fn await_starts(&self, count: usize) {
        wait_until("the copies to start", || self.starts().len() >= count);
    }

    pub(crate) fn await_running(&self, attempt: u32) {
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
    pub(crate) fn end(&mut self) -> (Option<i32>, String) {
        self.cluster.write("gate", "");
        let status = wait_for("the client to exit", || self.client.try_wait().unwrap());
        let mut verdict = String::new();
        self.stdout.read_to_string(&mut verdict).unwrap();
        (status.code(), verdict)
    }

    pub(crate) fn succeeds(&mut self) {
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
