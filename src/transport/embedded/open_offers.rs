//! The offers that are out.

use std::collections::BTreeMap;

use super::ApplicationId;
use crate::model::{HostId, Map, OfferId, OrderedSet, Resources, Time};

/// An open offer claims nothing. Only its holder can start anything on that host, which is enough.
#[derive(Default)]
pub(super) struct Offers {
    pub(super) open: BTreeMap<HostId, Open>,
    pub(super) hosts: Map<OfferId, HostId>,
    /// Hosts for the next round to look at.
    pub(super) due: OrderedSet<HostId>,
    pub(super) next_round: Time,
    pub(super) count: u64,
}

pub(super) struct Open {
    pub(super) id: OfferId,
    pub(super) holder: ApplicationId,
    pub(super) resources: Resources,
}
