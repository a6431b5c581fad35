//! What the caller must carry out.

use std::fmt;
use std::time::Duration;

use super::{Batch, Create, FinalReport, Launch, ListId, Registration};
use crate::model::{ContainerId, HostName, NodeId, OfferId};

/// Something that the caller must carry out. A kind that a later release adds is emitted only to
/// callers that opt in to it, so a wildcard arm may do nothing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Action {
    /// Send this to the resource manager.
    Request(Request),
    /// Ask view: start a worker in a granted container, and answer with
    /// [`Event::Launched`](super::Event::Launched). It is emitted once for each container.
    Launch(Launch),
    /// Ask view: stop a launched container at its node. Its release goes to the manager too.
    Stop(Stop),
}

/// A message for the resource manager.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Request {
    /// Begin or resume a session. Answer with [`Event::Registered`](super::Event::Registered) or
    /// [`Event::Failed`](super::Event::Failed). It may repeat.
    Register(Registration),
    /// A heartbeat, with any changes. Answer with [`Event::Answered`](super::Event::Answered).
    Update(Batch),
    /// End the session, and every container with it. Answer with
    /// [`Event::Finished`](super::Event::Finished) or [`Event::Failed`](super::Event::Failed). It may repeat.
    Finish(FinalReport),
    /// Name every container that the application has, in an [`Event::Listed`](super::Event::Listed).
    /// A manager that cannot tell need not answer.
    List(ListId),
    /// Create view: create a worker. A repeat must not create a second one.
    Create(Create),
    /// Create and offer views: end a worker, started or not. It repeats until an
    /// [`Event::Exited`](super::Event::Exited), and goes before any create that replaces the worker.
    Delete(Stop),
    /// Offer view: start workers on an offer, and give back the rest of it.
    #[non_exhaustive]
    Accept {
        /// The offer.
        offer: OfferId,
        /// The workers. Answer each with [`Event::Launched`](super::Event::Launched).
        launches: Vec<Launch>,
        /// More offers of the same node, to be accepted with the first as one. There are none
        /// unless the session [combines offers](super::Session::with_combined_offers).
        more_offers: Vec<OfferId>,
        /// For how long the rest should not be offered again, unless a revive comes.
        filter: Duration,
    },
    /// Offer view: give an offer back.
    #[non_exhaustive]
    Decline {
        /// The offer.
        offer: OfferId,
        /// For how long its resources should not be offered again, unless a revive comes.
        duration: Duration,
    },
    /// Offer view: send no more offers.
    Suppress,
    /// Offer view: send offers again, and forget earlier declines.
    Revive,
}

impl Request {
    /// A [`Request::Accept`] of one offer, with no filter.
    pub fn accept(offer: OfferId, launches: Vec<Launch>) -> Self {
        Self::accept_all(offer, Vec::new(), launches, Duration::ZERO)
    }

    /// A [`Request::Accept`] with all its parts.
    pub fn accept_all(
        offer: OfferId,
        more_offers: Vec<OfferId>,
        launches: Vec<Launch>,
        filter: Duration,
    ) -> Self {
        Self::Accept { offer, launches, more_offers, filter }
    }

    /// A [`Request::Decline`].
    pub fn decline(offer: OfferId, duration: Duration) -> Self {
        Self::Decline { offer, duration }
    }
}

/// Why the application gives a container up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum StopReason {
    /// The caller asked for it.
    Requested,
    /// The target is met without it.
    Surplus,
    /// It is too far from the preferred hosts, or was placed by wishes that have changed.
    Misplaced,
    /// Its host is blacklisted, draining or at the cap.
    AvoidedHost,
    /// It is smaller than its profile.
    TooSmall,
    /// It belongs to no profile, or to nothing that the application remembers.
    Unrecognised,
    /// It has been given up as failed or lost, and may still hold resources.
    Failed,
    /// The application is ending.
    ShuttingDown,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Requested => "the caller asked for it",
            Self::Surplus => "it is surplus",
            Self::Misplaced => "it is not where it is wanted",
            Self::AvoidedHost => "its host is avoided",
            Self::TooSmall => "it is too small",
            Self::Unrecognised => "it is not recognised",
            Self::Failed => "it failed",
            Self::ShuttingDown => "the application is ending",
        })
    }
}

/// An order to end one container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub(crate) container: ContainerId,
    pub(crate) reason: StopReason,
    pub(crate) host: Option<HostName>,
    pub(crate) node: Option<NodeId>,
}

impl Stop {
    /// An order to end `container`, wherever it is.
    pub fn new(container: impl Into<ContainerId>, reason: StopReason) -> Self {
        Self { container: container.into(), reason, host: None, node: None }
    }

    /// Says where the container is.
    #[must_use]
    pub fn with_place(self, host: impl Into<HostName>, node: Option<NodeId>) -> Self {
        Self { host: Some(host.into()), node, ..self }
    }

    /// The container.
    pub fn container(&self) -> &ContainerId {
        &self.container
    }

    /// Why it is to end.
    pub fn reason(&self) -> StopReason {
        self.reason
    }

    /// Its host, if it is known.
    pub fn host(&self) -> Option<&HostName> {
        self.host.as_ref()
    }

    /// Its node, if the grant named one.
    pub fn node(&self) -> Option<&NodeId> {
        self.node.as_ref()
    }
}
