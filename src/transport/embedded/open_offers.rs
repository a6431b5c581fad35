//! The offers that are out.

use std::collections::BTreeMap;

use super::ApplicationId;
use crate::model::message::Offer;
use crate::model::{HostId, Map, OfferId, OrderedSet, Resources, Time};

/// An open offer claims nothing. Only its holder can start anything on that host, which is enough.
#[derive(Default)]
pub(super) struct Offers {
    pub(super) open: BTreeMap<HostId, Open>,
    pub(super) hosts: Map<OfferId, HostId>,
    /// Hosts for the next round to look at.
    pub(super) due: OrderedSet<HostId>,
    /// Hosts of which a queue's limit kept something from being offered.
    pub(super) withheld: OrderedSet<HostId>,
    pub(super) next_round: Time,
    pub(super) count: u64,
}

/// The offers of one host. What comes free while one is out is offered apart from it.
pub(super) struct Open {
    pub(super) holder: ApplicationId,
    pub(super) offers: Vec<Offer>,
}

impl Open {
    /// What is `free` and in none of the offers.
    pub(super) fn unoffered(&self, free: Resources) -> Resources {
        self.offers
            .iter()
            .try_fold(free, |free, offer| free.checked_sub(offer.resources()))
            .unwrap_or_default()
    }
}
