//! What the tests on the plain cluster and on the secure one share.

// Each of the two uses a part.
#![allow(dead_code)]

pub(crate) mod master;
pub(crate) mod run;

use std::ops::Deref;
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
use wharfinger_yarn::{ApplicationId, Client, YarnConfig};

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

/// Sole use of a cluster's directory and script, and a scratch directory that its nodes can read.
pub(crate) struct Grounds {
    pub(crate) directory: PathBuf,
    script: PathBuf,
    scratch: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Grounds {
    /// `variable` names the cluster's directory.
    pub(crate) fn take(variable: &str, script: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let directory = env::var_os(variable).expect("run these tests with their test script");
        Self {
            script: Path::new(env!("CARGO_MANIFEST_DIR")).join("cluster").join(script),
            scratch: TempDir::new_in(&directory).unwrap(),
            directory: directory.into(),
            _turn: turn,
        }
    }

    /// Runs the cluster's script, and returns what it printed.
    pub(crate) fn control(&self, arguments: &[&str]) -> String {
        let output =
            Command::new(&self.script).arg(&self.directory).args(arguments).output().unwrap();
        let [said, complaint] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(output.status.success(), "{arguments:?}: {said}{complaint}");
        said.into()
    }

    /// A file of the cluster's, which is empty if it is not there.
    pub(crate) fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.directory.join(path)).unwrap_or_default()).into()
    }

    /// The port that the cluster's script gives this number.
    pub(crate) fn port(&self, number: u16) -> u16 {
        self.read("port").trim().parse::<u16>().unwrap() + number
    }

    pub(crate) fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub(crate) fn read_scratch(&self, name: &str) -> String {
        self.read(&text(&self.scratch(name)))
    }

    /// Writes a scratch file, and returns its path.
    pub(crate) fn write(&self, name: &str, contents: &str) -> String {
        fs::write(self.scratch(name), contents).unwrap();
        text(&self.scratch(name))
    }

    pub(crate) fn config(&self) -> YarnConfig {
        let config = YarnConfig::from_dir(self.directory.join("conf")).unwrap();
        config.with_timeout(PATIENCE).with_patience(PATIENCE)
    }
}

pub(crate) trait TestCluster: Deref<Target = Grounds> {
    /// A client that stages in a place of this test's own.
    fn client(&self) -> Client;

    /// That place, as the example takes it when it runs in the scratch directory.
    fn staging(&self) -> String;

    /// How many applications have files staged there.
    fn staged(&self) -> usize;

    fn follow(&self, id: ApplicationId) -> FinalReport {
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
