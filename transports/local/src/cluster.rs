//! This machine as a cluster of one node.

use std::fs;
use std::io;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use wharfinger::cluster::Node;
use wharfinger::device::{Device, DeviceLedger, LedgerOwner};
use wharfinger::transport::{EmbeddedCluster, EmbeddedManager};
use wharfinger::{DeviceAddresses, Time};

use crate::board::Board;
use crate::config::Coordination;
use crate::error::{AtPath, LocalError};
use crate::group::Lifeline;
use crate::runner::Runner;
use crate::turn::Turn;
use crate::workplace::{GPU, Workplace};
use crate::{DeviceLease, LocalConfig, LocalProcess, lease, machine};

/// This machine as a cluster of one node, `localhost`, whose containers are processes.
///
/// When it and all its transports have been dropped, what still runs is killed and the devices
/// are given back.
#[derive(Clone, Debug)]
pub struct LocalCluster {
    cluster: EmbeddedCluster,
    board: Arc<Board>,
    run_dir: PathBuf,
    devices: Vec<DeviceAddresses>,
}

impl LocalCluster {
    /// Leases the devices and makes the directory for the logs.
    ///
    /// # Errors
    /// A directory cannot be used, the devices cannot be had, or a setting is malformed.
    pub fn start(config: LocalConfig) -> Result<Self, LocalError> {
        let (devices, lease) = lease_devices(&config)?;
        let work_dir = config
            .work_dir
            .map(|dir| fs::read_dir(&dir).and_then(|_| dir.canonicalize()).at(&dir))
            .transpose()?;
        let run_dir = new_run_dir(&config.log_dir).at(&config.log_dir)?;
        let has_gpus = devices.iter().any(|kind| kind.name() == GPU);
        let (view, lifeline) = (config.view, Turn::with(Lifeline::new).at(&run_dir)?);
        let workplace =
            Workplace { run_dir: run_dir.clone(), work_dir, view, has_gpus, lease, lifeline };

        let board = Arc::<Board>::default();
        let runner = Runner::new(workplace, board.clone(), config.stop_grace);
        let cluster = EmbeddedCluster::new(view, runner);
        let node = Node::new("localhost", config.resources.unwrap_or_else(machine::size))
            .with_devices(devices.iter().flat_map(Device::discovered));
        cluster.add_node(Time::ZERO, node)?;
        Ok(Self { cluster, board, run_dir, devices })
    }

    /// Admits an application, and returns its transport. All applications must share one clock origin.
    pub fn connect(&self) -> EmbeddedManager {
        self.cluster.connect()
    }

    /// The directory that holds one directory of logs for each container.
    pub fn run_dir(&self) -> &Path {
        &self.run_dir
    }

    /// The devices that this cluster hands out.
    pub fn devices(&self) -> &[DeviceAddresses] {
        &self.devices
    }

    /// The processes of the workers that have started and not ended, oldest launch first.
    pub fn processes(&self) -> Vec<LocalProcess> {
        self.board.processes()
    }

    /// The manager, to look at its containers or to act as an operator.
    pub fn embedded(&self) -> &EmbeddedCluster {
        &self.cluster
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
