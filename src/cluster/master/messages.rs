//! What the job master puts out.

use std::fmt;

use super::{ExecutorId, JobId};
use crate::cluster::{ClaimView, Refusal};
use crate::model::{DeviceAddresses, Exit, NodeId, ProfileId, Resources, Time};

/// A message that the host must deliver.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobAction {
    /// Have its node start an executor, and report the start or the exit.
    Launch(Executor),
    /// Have a node stop an executor, and report the exit even if it does not know the executor.
    #[non_exhaustive]
    Kill {
        /// The node.
        node: NodeId,
        /// The executor.
        executor: ExecutorId,
    },
    /// Ask a node which executors it runs, and pass the answer to
    /// [`report_executors`](super::JobMaster::report_executors).
    Query(NodeId),
    /// A node timed out. If it is alive, it must stop its executors and register again.
    Disconnect(NodeId),
    /// Tell a job's driver.
    Tell(JobId, JobUpdate),
}

/// News for a job's driver.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobUpdate {
    /// An executor is about to be launched.
    Added(Executor),
    /// An executor is in a new state.
    #[non_exhaustive]
    Changed {
        /// The executor.
        executor: ExecutorId,
        /// Its state now.
        state: ExecutorState,
    },
    /// An executor's node is draining.
    #[non_exhaustive]
    Draining {
        /// The executor.
        executor: ExecutorId,
        /// When it will be killed.
        until: Time,
    },
    /// An executor is gone.
    #[non_exhaustive]
    Lost {
        /// The executor.
        executor: ExecutorId,
        /// How it ended.
        exit: Exit,
    },
    /// Executors of this profile would not fit even on idle nodes. The job stays in the queue,
    /// in nobody's way, in case other nodes come.
    #[non_exhaustive]
    CannotFit {
        /// The kind of executor.
        profile: ProfileId,
        /// What stands in the way.
        refusal: Box<Refusal>,
    },
    /// The master was restored from a snapshot, and these are all of the job's executors.
    Restored(Vec<(Executor, ExecutorState)>),
    /// The job is over, and will be told nothing more.
    Ended(JobEnd),
}

/// An executor: where it is and what it has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Executor {
    id: ExecutorId,
    profile: ProfileId,
    node: NodeId,
    resources: Resources,
    devices: Box<[DeviceAddresses]>,
}

impl Executor {
    #[inline]
    pub(super) fn new(id: ExecutorId, profile: ProfileId, claim: ClaimView<'_>) -> Self {
        let (node, resources) = (claim.node().id().clone(), claim.resources().clone());
        Self { id, profile, node, resources, devices: claim.devices().into() }
    }

    /// The id, which also names its job.
    pub fn id(&self) -> ExecutorId {
        self.id
    }

    /// Which of the job's kinds of executor it is.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// Its node.
    pub fn node(&self) -> &NodeId {
        &self.node
    }

    /// Its cores, memory and named resources, devices aside.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// The addresses of its devices.
    pub fn devices(&self) -> &[DeviceAddresses] {
        &self.devices
    }
}

/// Where an executor is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExecutorState {
    /// Its start has not been reported.
    Launching,
    /// It has started.
    Running,
    /// It no longer counts towards its job, and holds its capacity until it is known to be gone.
    Killing,
}

/// Why a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum JobEnd {
    /// The host removed it.
    Removed,
    /// Its driver was lost.
    DriverLost,
    /// Its executors spent its failure budget.
    Failed,
}

impl fmt::Display for JobEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Removed => "it was removed",
            Self::DriverLost => "its driver was lost",
            Self::Failed => "too many of its executors failed",
        })
    }
}

/// A job in the history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndedJob {
    pub(super) id: JobId,
    pub(super) name: String,
    pub(super) end: JobEnd,
}

impl EndedJob {
    /// Its id.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Why it ended.
    pub fn end(&self) -> JobEnd {
        self.end
    }
}

/// Whether a job waits for executors, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobStatus {
    /// It has all the executors that its limits and its cap allow.
    Satisfied,
    /// No node takes executors yet.
    NoNodes,
    /// The nodes that could serve it are full.
    Busy(Refusal),
    /// There is room, but it is kept for this earlier job.
    Yielding(JobId),
    /// Its executors failed to start, so no more are launched until this time.
    BackingOff(Time),
    /// Only nodes that it has blacklisted could serve it.
    Blacklisted,
    /// It would not fit even on idle nodes.
    CannotFit(Refusal),
    /// It is over.
    Ended(JobEnd),
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Satisfied => f.write_str("has all its executors"),
            Self::NoNodes => f.write_str("waiting for a node"),
            Self::Busy(refusal) | Self::CannotFit(refusal) => refusal.fmt(f),
            Self::Yielding(job) => write!(f, "the room is kept for job {job}, which is ahead"),
            Self::BackingOff(until) => write!(f, "backing off until {until} after failed starts"),
            Self::Blacklisted => f.write_str("the nodes that could serve it are blacklisted"),
            Self::Ended(end) => write!(f, "ended because {end}"),
        }
    }
}
