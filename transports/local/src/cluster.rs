//! This machine as a cluster of one node.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wharfinger::transport::{EmbeddedCluster, EmbeddedManager};
use wharfinger::{DeviceAddresses, Time};

use crate::board::Board;
use crate::workplace::Launcher;
use crate::{LocalConfig, LocalError, LocalProcess, Supervisor};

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
        let view = config.view;
        let supervisor = Supervisor::start_for(Launcher::Cluster(view), config)?;
        let (node, board) = (supervisor.node("localhost"), supervisor.board());
        let (run_dir, devices) = (supervisor.run_dir().into(), supervisor.devices().into());
        let cluster = EmbeddedCluster::new(view, supervisor);
        cluster.add_node(Time::ZERO, node)?;
        Ok(Self { cluster, board, run_dir, devices })
    }

    /// Admits an application, and returns its transport. All applications must share one clock origin.
    pub fn connect(&self) -> EmbeddedManager {
        self.cluster.connect()
    }

    /// As [`connect`](Self::connect), to one of the queues that the [manager](Self::embedded) has been given.
    ///
    /// # Errors
    /// The queue is unknown, or has children.
    pub fn connect_to(&self, queue: &str, priority: i32) -> Result<EmbeddedManager, LocalError> {
        Ok(self.cluster.connect_to(queue, priority)?)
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
