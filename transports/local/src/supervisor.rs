//! Runs each container as a process, watched by a thread of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use std::{fs, io, thread};

use rustix::process::Signal;
use wharfinger::cluster::Node;
use wharfinger::device::{Device, DeviceLedger, LedgerOwner};
use wharfinger::message::{Event, Launch, LaunchResult, Stop};
use wharfinger::transport::NodeManager;
use wharfinger::{ContainerId, DeviceAddresses, NodeId, Resources, Time};

use crate::board::Board;
use crate::config::Coordination;
use crate::error::{AtPath, LocalError};
use crate::group::Lifeline;
use crate::turn::Turn;
use crate::watcher::watch;
use crate::workplace::{Launcher, Workplace, launch_failed};
use crate::{DeviceLease, LocalConfig, LocalProcess, lease, machine};

/// Starts, watches and stops the processes of one node, for an agent whose scheduler is elsewhere.
///
/// It is a [`NodeManager`], and none of that trait's methods blocks. It starts whatever it is
/// given: the scheduler decides what fits. A launch is answered by these events, in this order:
///
/// 1. [`Event::Waiting`], only if the start is held up.
/// 2. [`Event::Launched`]. A refusal is the container's last event.
/// 3. [`Event::Exited`]. The cause is `Released` if the worker was stopped.
///
/// Before sleeping, call [`poll_result`](NodeManager::poll_result) until it gives `None`. Call it
/// again when woken, and at [`poll_result_timeout`](NodeManager::poll_result_timeout), which is
/// when a stopping worker is due its SIGKILL.
///
/// A repeated launch starts no second process, and a repeated stop sends no second signal.
///
/// Dropping it kills the workers without grace, waits for them and gives the devices back. They
/// are also killed if this process dies, even of SIGKILL.
///
/// ```
/// use std::sync::Arc;
/// use std::task::Wake;
/// use std::thread::{self, Thread};
///
/// use wharfinger::launch::LaunchSpec;
/// use wharfinger::message::{Event, Grant, Launch, LaunchResult};
/// use wharfinger::transport::NodeManager;
/// use wharfinger::{DeviceAddresses, ExitCause, Profile, Resources, Time, WorkerId};
/// use wharfinger_local::{LocalConfig, Supervisor};
///
/// struct Unpark(Thread);
///
/// impl Wake for Unpark {
///     fn wake(self: Arc<Self>) {
///         self.0.unpark();
///     }
/// }
///
/// # let dir = tempfile::tempdir()?;
/// let config = LocalConfig::new(dir.path().join("logs"))
///     .with_devices(DeviceAddresses::new("gpu", ["0", "1", "2", "3"]), 2);
/// # let config = config.with_ledger_dir(dir.path().join("ledger"));
/// let mut supervisor = Supervisor::start(config)?;
/// supervisor.set_result_waker(Arc::new(Unpark(thread::current())).into());
///
/// // The agent registers this node with its master, which later sends the facts of a launch.
/// let node = supervisor.node("agent-1");
/// let spec = LaunchSpec::new("printenv").with_arg("CUDA_VISIBLE_DEVICES");
/// let profile = Profile::new(Resources::new().with_cores(1)).with_launch(spec);
/// let grant = Grant::new("1-7/1-42", profile.id(), node.host().clone())
///     .with_devices([DeviceAddresses::new("gpu", ["1"])]);
/// supervisor.launch(Time::ZERO, Launch::new(WorkerId::new(1, 42), profile, grant));
///
/// let exit = loop {
///     match supervisor.poll_result(Time::ZERO) {
///         Some(Event::Exited(_, exit) | Event::Launched(_, LaunchResult::Refused(exit))) => break exit,
///         Some(_) => {}
///         None => thread::park(), // Nothing is stopping, so there is no timeout.
///     }
/// };
/// assert_eq!(exit.cause(), ExitCause::Succeeded);
/// let stdout = supervisor.run_dir().join("1-7+1-42-worker-1-42/stdout");
/// assert_eq!(std::fs::read_to_string(stdout)?, "1\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Supervisor {
    workplace: Arc<Workplace>,
    board: Arc<Board>,
    resources: Resources,
    stop_grace: Duration,
    /// The containers whose last event has not been polled, each with the end of its grace if it
    /// has been stopped.
    containers: BTreeMap<ContainerId, Option<Time>>,
    /// When each stopping worker gets SIGKILL.
    kills: BTreeSet<(Time, ContainerId)>,
}

impl Supervisor {
    /// Leases the devices and makes the directory for the logs.
    ///
    /// # Errors
    /// A directory cannot be used, the devices cannot be had, or a setting is malformed.
    pub fn start(config: LocalConfig) -> Result<Self, LocalError> {
        Self::start_for(Launcher::Agent, config)
    }

    pub(crate) fn start_for(launcher: Launcher, config: LocalConfig) -> Result<Self, LocalError> {
        let (devices, lease) = lease_devices(&config)?;
        let work_dir = config
            .work_dir
            .map(|dir| fs::read_dir(&dir).and_then(|_| dir.canonicalize()).at(&dir))
            .transpose()?;
        let run_dir = new_run_dir(&config.log_dir).at(&config.log_dir)?;
        let lifeline = Turn::with(Lifeline::new).at(&run_dir)?;
        Ok(Self {
            workplace: Workplace { run_dir, work_dir, launcher, devices, lease, lifeline }.into(),
            board: Arc::default(),
            resources: config.resources.unwrap_or_else(machine::size),
            stop_grace: config.stop_grace,
            containers: BTreeMap::new(),
            kills: BTreeSet::new(),
        })
    }

    /// The node to register with a scheduler under `id`: the configured resources and the leased
    /// devices.
    pub fn node(&self, id: impl Into<NodeId>) -> Node {
        Node::new(id, self.resources.clone())
            .with_devices(self.devices().iter().flat_map(Device::discovered))
    }

    /// The devices that it holds. A launch that names any other is refused.
    pub fn devices(&self) -> &[DeviceAddresses] {
        &self.workplace.devices
    }

    /// The directory that holds one directory of logs for each container.
    pub fn run_dir(&self) -> &Path {
        &self.workplace.run_dir
    }

    /// The containers that are starting, running or stopping, in the order of their ids.
    ///
    /// Each is listed from its launch until its last event has been polled. So a master that is
    /// sent this list hears how a container ended before it finds it missing.
    pub fn containers(&self) -> impl ExactSizeIterator<Item = &ContainerId> {
        self.containers.keys()
    }

    /// Whether `container` is among the [`containers`](Self::containers), and so has an event still
    /// to come. A stop of any other is ignored, and the caller can answer it at once.
    pub fn contains(&self, container: &ContainerId) -> bool {
        self.containers.contains_key(container)
    }

    /// The process of `container`, if it has started and not ended.
    pub fn process(&self, container: &ContainerId) -> Option<LocalProcess> {
        self.board.process(container)
    }

    /// Begins to stop every container, each with its grace and its last event. Later launches are
    /// served as before.
    pub fn stop_all(&mut self, now: Time) {
        let containers: Vec<_> = self.containers().cloned().collect();
        containers.iter().for_each(|id| self.terminate(now, id));
    }

    pub(crate) fn board(&self) -> Arc<Board> {
        self.board.clone()
    }

    fn terminate(&mut self, now: Time, id: &ContainerId) {
        // Many programs take a second SIGTERM as an order to skip their tidying up.
        if let Some(grace_end @ None) = self.containers.get_mut(id) {
            let due = *grace_end.insert(now + self.stop_grace);
            self.kills.insert((due, id.clone()));
            self.board.signal(id, Signal::TERM);
        }
    }
}

impl NodeManager for Supervisor {
    fn launch(&mut self, _now: Time, launch: Launch) {
        if self.contains(launch.container()) {
            return;
        }
        let (id, board, workplace) =
            (launch.container().clone(), self.board.clone(), self.workplace.clone());
        self.containers.insert(id.clone(), None);
        board.open(id.clone());
        let watcher = thread::Builder::new().name(format!("worker {}", launch.worker()));
        let started = watcher.spawn(move || {
            let last_report = watch(&board, &workplace, &launch);
            // Drop our share of the device lease first, so that the supervisor is its last owner
            // once every worker is closed.
            drop(workplace);
            board.close(launch.container(), last_report);
            board.wake();
        });
        if let Err(error) = started {
            // The caller polls before it sleeps, and needs no waking.
            let refusal = LaunchResult::Refused(launch_failed(error));
            self.board.close(&id, Event::Launched(id.clone(), refusal));
        }
    }

    fn stop(&mut self, now: Time, stop: Stop) {
        self.terminate(now, stop.container());
    }

    fn poll_result(&mut self, now: Time) -> Option<Event> {
        while self.poll_result_timeout().is_some_and(|due| due <= now)
            && let Some((_, id)) = self.kills.pop_first()
        {
            self.board.signal(&id, Signal::KILL);
        }
        let event = self.board.take_report()?;
        if let Event::Exited(id, _) | Event::Launched(id, LaunchResult::Refused(_)) = &event
            && let Some(Some(due)) = self.containers.remove(id)
        {
            self.kills.remove(&(due, id.clone()));
        }
        Some(event)
    }

    fn set_result_waker(&mut self, waker: Waker) {
        self.board.set_waker(waker);
    }

    fn poll_result_timeout(&self) -> Option<Time> {
        self.kills.first().map(|(due, _)| *due)
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.board.kill_all();
    }
}

fn lease_devices(
    config: &LocalConfig,
) -> Result<(Vec<DeviceAddresses>, Option<DeviceLease>), LocalError> {
    let dir = match &config.coordination {
        _ if config.devices.is_empty() => return Ok((Vec::new(), None)),
        Coordination::PerUser => lease::per_user_dir()?,
        Coordination::Directory(dir) => dir.clone(),
        Coordination::Off => {
            let alone = LedgerOwner::new(std::process::id(), "alone");
            return Ok((lease::take(&mut DeviceLedger::new(), &alone, &config.devices)?, None));
        }
    };
    let lease = DeviceLease::acquire(dir, &config.devices)?;
    Ok((lease.devices().to_vec(), Some(lease)))
}

/// Makes `run-N` with a higher number than any there, so that no earlier log is overwritten.
fn new_run_dir(log_dir: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(log_dir)?;
    let number_of =
        |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix("run-")?.parse().ok();
    let last: u32 = fs::read_dir(log_dir)?.flatten().filter_map(number_of).max().unwrap_or(0);
    let mut number = u64::from(last);
    loop {
        number += 1;
        let dir = path::absolute(log_dir.join(format!("run-{number}")))?;
        match fs::create_dir(&dir) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            other => return other.map(|()| dir),
        }
    }
}
