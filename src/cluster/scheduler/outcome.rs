//! What the scheduler tells its owner.

use std::time::Duration;

use super::{Claims, Lane, TenantKey};
use crate::cluster::ClaimId;
use crate::model::{NodeId, Time};

/// Something that the owner must act on before it polls again.
#[derive(Debug)]
pub(crate) enum Decision {
    /// An ask got these claims, and wants that much less. Unless it `wants_more`, it is gone.
    Placed { tenant: TenantKey, lane: Lane, claims: Claims, wants_more: bool },
    /// The owner may now [claim](super::Scheduler::claim) up to `units` for an ask that it places itself.
    Turn { tenant: TenantKey, lane: Lane, units: u32 },
    /// These claims will be evicted at `until`, unless they are spared.
    Warned { tenant: TenantKey, claims: Vec<ClaimId>, until: Time },
    /// These claims were warned, but are no longer needed.
    Spared { tenant: TenantKey, claims: Vec<ClaimId> },
    /// The work in these claims must stop, and they must then be released.
    Evicted { tenant: TenantKey, claims: Vec<ClaimId> },
}

impl Decision {
    pub(crate) fn tenant(&self) -> TenantKey {
        let (Self::Placed { tenant, .. }
        | Self::Turn { tenant, .. }
        | Self::Warned { tenant, .. }
        | Self::Spared { tenant, .. }
        | Self::Evicted { tenant, .. }) = self;
        *tenant
    }
}

/// Why an ask waits.
#[derive(Debug)]
pub(crate) enum Wait {
    /// Its victims have until this time.
    Preempting(Time),
    AtLimit {
        queue: String,
        resource: String,
        too_large: bool,
    },
    /// What it could have is kept for this tenant.
    Yielding(TenantKey),
    /// There is no room. If it is known, this says where and when there will be.
    NoRoom(Option<Outlook>),
}

/// Where and when an ask is expected to start.
#[derive(Debug)]
pub(crate) struct Outlook {
    pub(crate) nodes: Vec<NodeId>,
    pub(crate) start: Time,
    pub(crate) is_reserved: bool,
}

/// How long an ask has waited: in all, and since it last got something.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Waited {
    pub(crate) in_all: Duration,
    pub(crate) unserved: Duration,
}

/// A seat that is kept for a taker, for a snapshot.
#[derive(Debug)]
pub(crate) struct KeptSeat {
    pub(crate) node: NodeId,
    pub(crate) part: usize,
    pub(crate) units: u32,
    pub(crate) anchor: Option<String>,
}

/// A victim in its grace time, for a snapshot.
#[derive(Debug)]
pub(crate) struct WarnedVictim {
    pub(crate) claims: Vec<ClaimId>,
    pub(crate) until: Time,
    pub(crate) frees_quota_for: Option<(TenantKey, Lane)>,
}
