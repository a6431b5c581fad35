//! What the job master puts out.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{DriverReply, ExecutorId, JobId};
use crate::cluster::{ClaimView, Refusal};
use crate::model::launch::LaunchSpec;
use crate::model::message::{Grant, Launch};
use crate::model::{
    Bytes, DeviceAddresses, Exit, HostName, NodeId, Profile, ProfileId, Resources, Time, WorkerId,
};

/// A message that the caller must deliver.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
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
    /// Send an update to a job's driver process.
    Tell(JobId, JobUpdate),
}

/// An update for a job's driver: the process that directs the job, not a `transport::Driver`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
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
    /// An executor's node, or one of its devices, is draining.
    #[non_exhaustive]
    Draining {
        /// The executor.
        executor: ExecutorId,
        /// When it will be killed.
        until: Time,
        /// How long that is from now, for a driver on another clock.
        #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
        grace: Duration,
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
    /// The master was restored from a snapshot or the driver has attached, and these are all of the job's executors.
    Restored(Vec<(Executor, ExecutorState)>),
    /// The job is over, and will be told nothing more.
    Ended(JobEnd),
    /// An executor will be evicted to make room for other work. That costs its job nothing, also if
    /// it exits sooner.
    #[non_exhaustive]
    Preempting {
        /// The executor.
        executor: ExecutorId,
        /// When it will be killed.
        until: Time,
        /// How long that is from now, for a driver on another clock.
        #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
        grace: Duration,
    },
    /// An executor that was warned of a drain or an eviction stays after all.
    Spared(ExecutorId),
    /// An answer for the transport of a [driven](super::JobSpec::driven) job.
    Reply(DriverReply),
}

impl JobUpdate {
    pub(super) fn draining(executor: ExecutorId, until: Time, now: Time) -> Self {
        let grace = if until == Time::MAX { Duration::MAX } else { until.since(now) };
        Self::Draining { executor, until, grace }
    }
}

/// An executor: the room that a job was given on one node, and the process that runs there. If the
/// job is an `Application`, each executor is the container of one of its workers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Executor {
    id: ExecutorId,
    profile: ProfileId,
    node: NodeId,
    resources: Resources,
    devices: Box<[DeviceAddresses]>,
    details: Option<Box<Details>>,
}

/// The fields that most executors do not use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Details {
    /// If it is not the node's id.
    pub(super) host: Option<HostName>,
    pub(super) rank: Option<u32>,
    pub(super) worker: Option<WorkerId>,
    pub(super) launch: Option<Arc<LaunchSpec>>,
}

impl Executor {
    #[inline]
    pub(super) fn new(
        id: ExecutorId,
        profile: ProfileId,
        claim: ClaimView<'_>,
        details: Option<Box<Details>>,
    ) -> Self {
        let (node, resources) = (claim.node_id().clone(), claim.resources().clone());

        Self { id, profile, node, resources, devices: claim.devices().into(), details }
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

    /// Its node's machine.
    pub fn host(&self) -> HostName {
        let named = self.details.as_ref().and_then(|it| it.host.clone());
        named.unwrap_or_else(|| self.node.as_str().into())
    }

    /// In a gang or a batch job, its number, from 0. A gang's ranks go through its kinds in the
    /// order of their ids, and a replacement has the rank of the executor that it replaces.
    pub fn rank(&self) -> Option<u32> {
        self.details.as_ref()?.rank
    }

    /// In a [driven](super::JobSpec::driven) job, the worker that it was ordered as.
    pub fn worker(&self) -> Option<WorkerId> {
        self.details.as_ref()?.worker
    }

    /// What its node must start, as a `transport::NodeManager` takes it.
    ///
    /// The container's id is the executor's, as text. A rank is in the variable `WHARFINGER_RANK`.
    pub fn launch(&self) -> Launch {
        let mut spec = self.details.as_ref().and_then(|it| it.launch.clone()).unwrap_or_default();
        if let Some(rank) = self.rank() {
            spec = Arc::unwrap_or_clone(spec).with_env("WHARFINGER_RANK", rank.to_string()).into();
        }
        let profile =
            Profile::new(self.resources.clone()).with_id(self.profile).with_overhead(Bytes::ZERO);
        let grant = Grant::new(self.id.to_string(), self.profile, self.host())
            .with_node(&self.node)
            .with_devices(self.devices.iter().cloned());
        let worker = self
            .worker()
            .unwrap_or(WorkerId::new(self.id.serial.incarnation, self.id.serial.number.into()));
        Launch::new(worker, profile.with_launch(spec), grant)
    }
}

/// Where an executor is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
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
    /// The caller removed it.
    Removed,
    /// Its driver was lost.
    DriverLost,
    /// Its executors spent its failure budget, or a batch job's retries.
    Failed,
    /// A batch job's executors have all succeeded, or the driver finished with success.
    Succeeded,
    /// An executor reached the job's time limit.
    TimedOut,
    /// The driver finished with a failure.
    DriverFailed,
}

impl fmt::Display for JobEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Removed => "it was removed",
            Self::DriverLost => "its driver was lost",
            Self::Failed => "too many of its executors failed",
            Self::Succeeded => "it succeeded",
            Self::TimedOut => "it reached its time limit",
            Self::DriverFailed => "its driver failed it",
        })
    }
}

/// A job in the history.
///
/// Its times are on the clock of the incarnation in which it ended, and none is before that clock's
/// origin. One that ended under a version 1 snapshot has zero for each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct EndedJob {
    pub(super) id: JobId,
    pub(super) name: String,
    pub(super) end: JobEnd,
    pub(super) queue: String,
    pub(super) submitted_at: Time,
    pub(super) started_at: Option<Time>,
    pub(super) ended_at: Time,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) waited: Duration,
    #[cfg_attr(feature = "serde", serde(with = "crate::model::units::duration"))]
    pub(super) ran: Duration,
    pub(super) evictions: u32,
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

    /// The queue that it was in at its end.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// When it was submitted.
    pub fn submitted_at(&self) -> Time {
        self.submitted_at
    }

    /// When it got its first executor, if it ever did.
    pub fn started_at(&self) -> Option<Time> {
        self.started_at
    }

    /// When it ended.
    pub fn ended_at(&self) -> Time {
        self.ended_at
    }

    /// How long it had no executor, in all.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    /// How long it had one or more, in all.
    pub fn ran(&self) -> Duration {
        self.ran
    }

    /// How often it, or one of its executors, was evicted.
    pub fn evictions(&self) -> u32 {
        self.evictions
    }
}
