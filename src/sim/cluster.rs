//! The embedded cluster on virtual time.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::nodes::{Behaviour, LaunchFate, VirtualNodes};
use crate::cluster::Node;
use crate::model::message::Launch;
use crate::model::{Error, HostName, Resources, Time, Topology, earliest};
use crate::support::lock;
use crate::transport::{EmbeddedCluster, EmbeddedConfig};

/// An [`EmbeddedCluster`] on virtual time, whose workers run nothing. Clones share it.
///
/// It has all the methods of that cluster, and says what becomes of each launch.
///
/// ```
/// use wharfinger::message::{Create, Event, Request, View};
/// use wharfinger::sim::SimCluster;
/// use wharfinger::transport::ResourceManager;
/// use wharfinger::{Bytes, Profile, Resources, WorkerId};
///
/// let node = Resources::new().with_cores(8).with_memory(Bytes::gib(32));
/// let cluster = SimCluster::new(View::Create).with_racks(2, 3, node)?;
/// let mut transport = cluster.connect();
///
/// let order = Create::new(WorkerId::new(1, 1), Profile::default());
/// let order = order.with_preference(["host5".into()], [], wharfinger::Locality::Host);
/// transport.submit(cluster.now(), Request::Register(Default::default()));
/// transport.submit(cluster.now(), Request::Create(order));
/// assert_eq!(cluster.free("host5").millicores(), 7000);
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone)]
pub struct SimCluster {
    cluster: EmbeddedCluster,
    behaviour: Arc<Mutex<Behaviour>>,
}

impl SimCluster {
    /// A cluster with no nodes, from an [`EmbeddedConfig`] or just a [`View`](crate::message::View).
    pub fn new(config: impl Into<EmbeddedConfig>) -> Self {
        let nodes = VirtualNodes::default();
        Self { behaviour: nodes.behaviour.clone(), cluster: EmbeddedCluster::new(config, nodes) }
    }

    /// Adds hosts of one size, named from `host1` up, and fills the racks from `rack1` up with them.
    ///
    /// # Errors
    /// The size is malformed, the hosts are too many, or the cluster has such names already.
    pub fn with_racks(
        self,
        racks: u32,
        hosts_per_rack: u32,
        size: Resources,
    ) -> Result<Self, Error> {
        let (per_rack, hosts) =
            (u64::from(hosts_per_rack), u64::from(racks) * u64::from(hosts_per_rack));
        if hosts > Topology::MAX_HOSTS as u64 {
            return Err(Error::too_large("the number of hosts", hosts, Topology::MAX_HOSTS));
        }
        for index in 0..hosts {
            let node = Node::new(format!("host{}", index + 1), size.clone());
            self.add_node(self.now(), node.with_rack(format!("rack{}", index / per_rack + 1)))?;
        }
        Ok(self)
    }

    /// Lets `workload` say what becomes of each launch. Default: [`LaunchFate::Runs`]. It must not
    /// call the cluster.
    #[must_use]
    pub fn with_workload(
        self,
        workload: impl FnMut(&Launch) -> LaunchFate + Send + 'static,
    ) -> Self {
        lock(&self.behaviour).workload = Some(Box::new(workload));
        self
    }

    /// Sets how long a node takes to start or refuse a worker. Default: no time.
    #[must_use]
    pub fn with_launch_delay(self, delay: Duration) -> Self {
        lock(&self.behaviour).launch_delay = delay;
        self
    }

    /// Sets how long a node takes to stop a worker. Default: no time.
    #[must_use]
    pub fn with_stop_delay(self, delay: Duration) -> Self {
        lock(&self.behaviour).stop_delay = delay;
        self
    }

    /// Gives every later launch on `host` this fate, whatever the workload says.
    pub fn break_node(&self, host: impl Into<HostName>, fate: LaunchFate) {
        lock(&self.behaviour).faults.insert(host.into(), fate);
    }

    /// Undoes [`break_node`](Self::break_node). Launches that have stalled stay so.
    pub fn mend_node(&self, host: impl Into<HostName>) {
        lock(&self.behaviour).faults.remove(&host.into());
    }

    /// Jumps to the first of the caller's `wake_ups` and the cluster's own deadlines, and returns
    /// that time. `None` means that nothing will ever happen again.
    pub fn advance(&self, wake_ups: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
        let next = earliest(wake_ups.into_iter().chain([self.poll_timeout()]));
        self.step(next.filter(|next| *next < Time::MAX)?);
        Some(self.now())
    }
}

impl Deref for SimCluster {
    type Target = EmbeddedCluster;

    fn deref(&self) -> &EmbeddedCluster {
        &self.cluster
    }
}

impl fmt::Debug for SimCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimCluster").finish_non_exhaustive()
    }
}
