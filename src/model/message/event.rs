//! What a transport reports.

use std::time::Duration;

use super::{BatchId, BatchOutcome, Grant, NodeUpdate, Offer, Session, TransportError};
use crate::model::{ClusterLimits, ContainerId, Exit, OfferId, ProfileId, Resources};

/// News from the cluster. Every event is safe to repeat.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A session began or resumed. The manager holds no asks, blacklist or offers for it.
    /// Report limits, nodes and adopted containers before this, so that none is asked for twice.
    Registered(Session),
    /// The manager confirmed the finish.
    Finished,
    /// A register or finish call failed, or the transport cannot go on.
    Failed(TransportError),
    /// The manager has ended this attempt, for the given reason.
    ShutDown(String),
    /// The fate of a batch. Report what came in the same reply before this.
    Answered(BatchId, BatchOutcome),
    /// The sizes that the manager accepts now.
    Limits(ClusterLimits),
    /// How many usable hosts the cluster has. Zero means that it is not known.
    ClusterSize(u32),
    /// A node's state or rack.
    Node(NodeUpdate),
    /// A container was granted or, in the create view, a created worker was given its host.
    Granted(Grant),
    /// A container of an earlier incarnation is running.
    Adopted(Grant),
    /// Create view: a worker of an earlier incarnation exists and has not started.
    AdoptedPending(ContainerId, ProfileId),
    /// Why a worker has not started yet, such as a full cluster, a spent quota or a long download.
    /// It suspends the worker's launch timeout until its launch has a result.
    Waiting(ContainerId, String),
    /// The result of a launch, a create or an accept.
    Launched(ContainerId, LaunchResult),
    /// A container ended and holds nothing any more.
    Exited(ContainerId, Exit),
    /// The manager means to take containers back.
    Preemption(Preemption),
    /// Offer view: resources to take or decline.
    Offered(Offer),
    /// Offer view: an offer is void.
    Rescinded(OfferId),
    /// Every container that the application had, started or not, at some moment after the
    /// request. Report the starts, exits and adoptions that may have been missed before this: a
    /// container that is missing has vanished, and one that the allocator does not know is released.
    Listed(ListId, Vec<ContainerId>),
    /// The manager no longer means to take these containers back.
    PreemptionWithdrawn(Vec<ContainerId>),
}

/// Pairs an [`Event::Listed`] with its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ListId(pub(crate) u64);

impl ListId {
    /// The request with this number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

/// What came of starting a worker.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LaunchResult {
    /// The worker has started, as far as the manager can tell.
    Accepted,
    /// The worker will not start. The container is given up and replaced.
    Refused(Exit),
    /// The call's fate is not known. A create is sent again. A launch is not: it waits for a later
    /// result, a sign of life from the worker, or its deadline.
    Unknown,
}

/// A warning that containers will be taken back. It may not come true.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Preemption {
    containers: Vec<ContainerId>,
    #[cfg_attr(feature = "serde", serde(default, with = "crate::model::units::optional_duration"))]
    grace: Option<Duration>,
    alternative: Option<Resources>,
}

impl Preemption {
    /// A warning for exactly these containers.
    pub fn new(containers: impl IntoIterator<Item = ContainerId>) -> Self {
        Self { containers: containers.into_iter().collect(), grace: None, alternative: None }
    }

    /// Says how long the containers have left.
    #[must_use]
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    /// Makes the warning negotiable: any containers that add up to `amount` may be given instead.
    #[must_use]
    pub fn with_alternative(self, amount: Resources) -> Self {
        Self { alternative: Some(amount), ..self }
    }

    /// The containers that will be taken.
    pub fn containers(&self) -> &[ContainerId] {
        &self.containers
    }

    /// How long they have left, if the manager said.
    pub fn grace(&self) -> Option<Duration> {
        self.grace
    }

    /// The amount that may be given instead, if the warning is negotiable.
    pub fn alternative(&self) -> Option<&Resources> {
        self.alternative.as_ref()
    }
}
