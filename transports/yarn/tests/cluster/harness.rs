//! The cluster that `test.sh` started.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::TempDir;
use wharfinger::app::MonitorConfig;
use wharfinger::launch::LaunchSpec;
use wharfinger::message::FinalReport;
use wharfinger::{Bytes, Profile, Resources};
use wharfinger_yarn::{ApplicationId, Client, SharedDirectory, YarnConfig};

/// The first two share a rack. Each has 4 GiB, 8 cores and 2 of [`ACCEL`].
pub(crate) const HOSTS: [&str; 3] = ["127.0.0.2", "127.0.0.3", "127.0.0.4"];
pub(crate) const ACCEL: &str = "example.com/accel";

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

pub(crate) fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

pub(crate) fn shell(script: &str) -> LaunchSpec {
    LaunchSpec::new("bash").with_args(["-c", script, "bash"])
}

pub(crate) fn sleeper() -> LaunchSpec {
    LaunchSpec::new("sleep").with_arg("600")
}

pub(crate) fn profile(mib: u64, spec: LaunchSpec) -> Profile {
    sized(Resources::new().with_cores(1).with_memory(Bytes::mib(mib))).with_launch(spec)
}

pub(crate) fn sized(size: Resources) -> Profile {
    Profile::new(size).with_overhead(Bytes::ZERO)
}

pub(crate) fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}

/// Sole use of a healthy, empty cluster, and a directory that its nodes can read.
pub(crate) struct Cluster {
    pub(crate) directory: PathBuf,
    scratch: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Cluster {
    pub(crate) fn take() -> Self {
        Self::with_flavour("accel")
    }

    /// Mends whatever the last test broke. `cluster.sh` describes the flavours.
    pub(crate) fn with_flavour(flavour: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let directory = PathBuf::from(
            env::var_os("WHARFINGER_YARN_CLUSTER").expect("run these tests with test.sh"),
        );
        let cluster =
            Self { scratch: TempDir::new_in(&directory).unwrap(), directory, _turn: turn };
        for host in HOSTS {
            fs::remove_file(cluster.directory.join(host).join("broken")).ok();
        }
        if cluster.read("rm/flavour").trim() != flavour {
            cluster.control(&["kill", "rm"]);
            cluster.control(&["configure", flavour]);
        }
        if !cluster.read("excluded").is_empty() {
            cluster.exclude("", &[]);
        }
        cluster.control(&["start", "rm", HOSTS[0], HOSTS[1], HOSTS[2]]);
        let mut client = cluster.client();
        wait_until("three idle nodes", || {
            let nodes = client.nodes().unwrap_or_default();
            nodes.iter().filter(|node| !node.is_draining() && node.containers() == 0).count() == 3
        });
        cluster
    }

    pub(crate) fn control(&self, arguments: &[&str]) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/cluster/cluster.sh");
        let output = Command::new(script).arg(&self.directory).args(arguments).output().unwrap();
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    pub(crate) fn exclude(&self, host: &str, options: &[&str]) {
        fs::write(self.directory.join("excluded"), host).unwrap();
        self.control(&[&["rmadmin", "-refreshNodes"], options].concat());
    }

    /// A file of the cluster's, which is empty if it is not there.
    pub(crate) fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.directory.join(path)).unwrap_or_default()).into()
    }

    pub(crate) fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub(crate) fn read_scratch(&self, name: &str) -> String {
        self.read(&text(&self.scratch(name)))
    }

    /// Makes every launch on `host` fail, until the next test.
    pub(crate) fn break_node(&self, host: &str) {
        fs::write(self.directory.join(host).join("broken"), "").unwrap();
    }

    /// The process and container ids of everything that `host` has ever launched.
    pub(crate) fn launches(&self, host: &str) -> Vec<(String, String)> {
        let lines = self.read(&format!("{host}/launches"));
        lines
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(pid, id)| (pid.into(), id.into()))
            .collect()
    }

    /// Waits until the manager has heard that `count` containers with `part` in their ids run.
    /// Until then it would not keep them for another attempt, or hold their node back from retiring.
    pub(crate) fn await_seen_running(&self, part: &str, count: usize) {
        wait_until("the manager to see them run", || {
            let log = self.read("rm/log");
            log.lines()
                .filter(|line| line.contains(part) && line.ends_with("from ACQUIRED to RUNNING"))
                .count()
                >= count
        });
    }

    /// Writes a scratch file, and returns its path.
    pub(crate) fn write(&self, name: &str, contents: &str) -> String {
        fs::write(self.scratch(name), contents).unwrap();
        text(&self.scratch(name))
    }

    pub(crate) fn config(&self) -> YarnConfig {
        YarnConfig::from_dir(self.directory.join("conf")).unwrap().with_timeout(PATIENCE)
    }

    pub(crate) fn client(&self) -> Client {
        Client::new(self.config()).with_staging(SharedDirectory::new(self.scratch("staging")))
    }

    /// How many applications have files staged.
    pub(crate) fn staged(&self) -> usize {
        fs::read_dir(self.scratch("staging")).unwrap().count()
    }

    pub(crate) fn follow(&self, id: ApplicationId) -> FinalReport {
        wait_until("the application's end", || {
            self.client().report(id).is_ok_and(|report| report.status().result().is_some())
        });
        self.client().follow(id, MonitorConfig::new(), |_| {}).unwrap()
    }
}

/// Kills an application when a test ends, so that one failure does not fail the rest.
pub(crate) struct Reaper(pub(crate) Client, pub(crate) ApplicationId);

impl Drop for Reaper {
    fn drop(&mut self) {
        self.0.kill(self.1, "the test is over").ok();
    }
}
