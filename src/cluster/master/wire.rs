//! What nodes and driver processes send to the job master, and what it answers a driver's
//! transport.

use std::sync::Arc;

use super::{Executor, ExecutorId, ExecutorState, JobEnd};
use crate::cluster::{ClaimRequest, Node};
use crate::model::launch::LaunchSpec;
use crate::model::{Error, Exit, HostName, Locality, NodeId, ProfileId, RackName, WorkerId};

/// What a node's agent sends, for [`handle_node`](super::JobMaster::handle_node).
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum NodeMessage {
    /// The node as it is now. Send it first on every connection.
    Register(Node),
    /// The node is alive.
    Heartbeat(NodeId),
    /// All the executors that the node runs, in answer to a [query](super::JobAction::Query).
    Running(NodeId, Vec<ExecutorId>),
    /// An executor has started.
    Started(ExecutorId),
    /// An executor has ended, could not be started, or was to be killed and is not there.
    Exited(ExecutorId, Exit),
}

/// What a driver's `transport::JobTransport` sends, for [`handle_driver`](super::JobMaster::handle_driver).
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct DriverMessage {
    /// Which of the job's drivers sends it. It is 0 until the master has said.
    pub(crate) attempt: u32,
    pub(crate) request: DriverRequest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub(crate) enum DriverRequest {
    Attach,
    /// With the id of the batch that waits for the answer, if one does.
    Heartbeat(Option<u64>),
    Create(Box<WorkerOrder>),
    Delete(WorkerId),
    List(u64),
    Finish(JobEnd),
}

/// One worker that a driver wants. It is part of the job master's snapshot, so its layout is frozen.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub(crate) struct WorkerOrder {
    pub(crate) worker: WorkerId,
    pub(crate) profile: ProfileId,
    pub(crate) priority: i32,
    /// All but the places that it prefers.
    pub(crate) request: ClaimRequest,
    pub(crate) hosts: Vec<HostName>,
    pub(crate) racks: Vec<RackName>,
    pub(crate) relax: Locality,
    pub(crate) launch: Arc<LaunchSpec>,
}

impl WorkerOrder {
    pub(super) fn claim_request(&self) -> ClaimRequest {
        self.request.clone().near(&self.hosts, &self.racks, self.relax)
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        self.claim_request().check()?;
        self.launch.check()
    }
}

/// What the master answers a driver's `transport::JobTransport`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct DriverReply(pub(crate) Reply);

#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub(crate) enum Reply {
    Attached(Box<Attachment>),
    /// The heartbeat of this batch has arrived.
    Heard(u64),
    Queued(WorkerId, String),
    /// A worker that has no executor has ended.
    Ended(WorkerId, Exit),
    Listed(u64, Vec<WorkerId>),
    /// A node has changed. The number is how many hosts are usable now.
    Node(Box<NodeNews>, u32),
}

/// All that a driver may have missed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Attachment {
    pub(crate) attempt: u32,
    /// Whether it answers a driver that had no attempt yet.
    pub(crate) is_for_new_driver: bool,
    pub(crate) timeout_millis: u64,
    pub(crate) nodes: Vec<NodeNews>,
    pub(crate) usable_hosts: u32,
    pub(crate) executors: Vec<(Executor, ExecutorState)>,
    /// The placed workers that are not being drained, evicted or killed.
    pub(crate) staying: Vec<WorkerId>,
    pub(crate) queued: Vec<(WorkerId, ProfileId)>,
    pub(crate) ended: Vec<(WorkerId, Exit)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct NodeNews {
    pub(crate) id: NodeId,
    pub(crate) host: HostName,
    pub(crate) rack: Option<RackName>,
    pub(crate) is_draining: bool,
    /// What is left of the drain's grace, if that has an end.
    pub(crate) grace_millis: Option<u64>,
    pub(crate) is_lost: bool,
}
