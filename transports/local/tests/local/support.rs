//! A cluster in a temporary directory, spoken to message by message.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use tempfile::TempDir;
use wharfinger::launch::LaunchSpec;
use wharfinger::message::{Create, Event, LaunchResult, Request, Stop, StopReason};
use wharfinger::transport::{EmbeddedManager, ResourceManager};
use wharfinger::{Bytes, DeviceAddresses, Exit, Profile, Resources, WorkerId};
use wharfinger_local::{LocalCluster, LocalConfig};

const HELPER_DIR: &str = "WHARFINGER_TEST_DIR";

/// Waits for a condition. The limit only turns a hang into a failure.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// An example's binary, which `cargo test` builds unless it is given a `--test`.
pub(crate) fn example(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let found = test.ancestors().map(|dir| dir.join("examples").join(name)).find(|it| it.is_file());
    found.expect("the example is not built: run `cargo test -p wharfinger-local`")
}

pub(crate) fn sh(script: &str) -> LaunchSpec {
    LaunchSpec::new("sh").with_args(["-c", script, "sh"])
}

pub(crate) fn gpus(count: u32) -> DeviceAddresses {
    DeviceAddresses::new("gpu", (0..count).map(|address| address.to_string()))
}

pub(crate) fn config(dir: &Path) -> LocalConfig {
    let room = Resources::new().with_cores(4).with_memory(Bytes::gib(8));
    LocalConfig::new(dir.join("logs")).with_resources(room).with_ledger_dir(dir.join("ledger"))
}

/// Runs the ignored test `name` as a process that works in `dir`.
pub(crate) fn helper(name: &str, dir: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", name, "--ignored", "--nocapture"]).env(HELPER_DIR, dir);
    command.stdin(Stdio::piped()).stdout(Stdio::null());
    command
}

/// In a helper, its directory. The helper ends with its parent, which holds the other end of its input.
pub(crate) fn helper_dir() -> Option<PathBuf> {
    let dir = std::env::var_os(HELPER_DIR)?;
    std::thread::spawn(|| {
        let _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(2);
    });
    Some(dir.into())
}

/// Waits for a helper, whose own assertions are the test.
#[track_caller]
pub(crate) fn assert_passes(helper: &mut Command) {
    let mut helper = helper.spawn().unwrap();
    assert!(eventually("the helper to end", || helper.try_wait().unwrap()).success());
}

pub(crate) fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

/// A worker with a child. Both ignore SIGTERM, and hold the pipe in `dir` open while they live.
pub(crate) fn family(dir: &Path, then: &str) -> LaunchSpec {
    let script = format!(r#"trap '' TERM INT; exec 3>"$1/pipe"; sleep 300 & echo >&3; {then}"#);
    sh(&script).with_arg(dir.to_str().unwrap())
}

/// Tells whether a family lives without trusting process ids, which linger in zombies.
pub(crate) struct Witness(File);

impl Witness {
    pub(crate) fn new(dir: &Path) -> Self {
        let pipe = dir.join("pipe");
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Self(rustix::fs::open(pipe, flags, Mode::empty()).unwrap().into())
    }

    pub(crate) fn read(&mut self) -> Result<usize, ErrorKind> {
        self.0.read(&mut [0]).map_err(|error| error.kind())
    }

    pub(crate) fn sees_the_start(&mut self) {
        eventually("the worker to start", || (self.read() == Ok(1)).then_some(()));
    }

    pub(crate) fn sees_the_end(&mut self) {
        eventually("every process to end", || (self.read() == Ok(0)).then_some(()));
    }
}

pub(crate) struct Host {
    pub(crate) cluster: LocalCluster,
    manager: EmbeddedManager,
    origin: Instant,
    events: Vec<Event>,
    workers: u64,
}

impl Host {
    pub(crate) fn start(config: LocalConfig) -> Self {
        let cluster = LocalCluster::start(config).unwrap();
        let manager = cluster.connect();
        let mut host =
            Self { cluster, manager, origin: Instant::now(), events: vec![], workers: 0 };
        host.send(Request::Register(Default::default()));
        host
    }

    /// The directory comes first, so that a pattern drops it last.
    pub(crate) fn new(adjust: impl FnOnce(LocalConfig) -> LocalConfig) -> (TempDir, Self) {
        let dir = tempfile::tempdir().unwrap();
        let host = Self::start(adjust(config(dir.path())));
        (dir, host)
    }

    pub(crate) fn send(&mut self, request: Request) {
        self.manager.submit(self.origin.elapsed().into(), request);
    }

    pub(crate) fn create(&mut self, spec: LaunchSpec, gpus: u64) -> WorkerId {
        self.workers += 1;
        let worker = WorkerId::new(1, self.workers);
        let size =
            Resources::new().with_cores(1).with_memory(Bytes::mib(64)).with_named("gpu", gpus);
        self.send(Request::Create(Create::new(worker, Profile::new(size).with_launch(spec))));
        worker
    }

    pub(crate) fn delete(&mut self, worker: WorkerId) {
        self.send(Request::Delete(Stop::new(worker, StopReason::Requested)));
    }

    pub(crate) fn event<T>(&mut self, mut pick: impl FnMut(&Event) -> Option<T>) -> T {
        eventually("an event", || {
            let now = self.origin.elapsed().into();
            self.events.extend(std::iter::from_fn(|| self.manager.poll_event(now)));
            self.events.iter().find_map(&mut pick)
        })
    }

    pub(crate) fn await_start(&mut self, worker: WorkerId) {
        let result = self.event(|event| match event {
            Event::Launched(id, result) if *id == worker.into() => Some(result.clone()),
            _ => None,
        });
        assert_eq!(result, LaunchResult::Accepted);
    }

    pub(crate) fn exit_of(&mut self, worker: WorkerId) -> Exit {
        self.event(|event| match event {
            Event::Exited(id, exit) if *id == worker.into() => Some(exit.clone()),
            _ => None,
        })
    }

    pub(crate) fn run(&mut self, spec: LaunchSpec) -> Exit {
        let worker = self.create(spec, 0);
        self.exit_of(worker)
    }

    pub(crate) fn refusals(&self) -> usize {
        let refused = |it: &&Event| matches!(it, Event::Launched(_, LaunchResult::Refused(_)));
        self.events.iter().filter(refused).count()
    }

    /// The log directory of the `number`th worker.
    pub(crate) fn log_dir(&self, number: u64) -> PathBuf {
        self.cluster.run_dir().join(format!("{number}-worker-1-{number}"))
    }

    pub(crate) fn log(&self, number: u64, name: &str) -> String {
        fs::read_to_string(self.log_dir(number).join(name)).unwrap()
    }

    /// The first line that the `number`th worker prints.
    pub(crate) fn first_line(&self, number: u64) -> String {
        eventually("a line of output", || {
            let text = fs::read_to_string(self.log_dir(number).join("stdout")).ok()?;
            Some(text.split_once('\n')?.0.to_owned())
        })
    }
}
