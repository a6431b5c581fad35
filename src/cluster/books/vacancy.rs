//! What a node has free, as a value to try things on.

use smallvec::SmallVec;

use super::{Claim, LiveNode};
use crate::cluster::ClaimRequest;
use crate::cluster::node::without_devices;
use crate::device::{DeviceRequest, Positions, Share};
use crate::model::Resources;

/// The devices that one unit takes of each resource.
pub(in crate::cluster) type Picked = SmallVec<[(Positions, Share); 1]>;

/// What is, or would be, free on one node. Each method takes the node that it was made from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::cluster) struct Vacancy {
    free: Resources,
    /// The free parts of each device, by position.
    devices: Vec<u64>,
}

impl Vacancy {
    #[inline]
    pub(in crate::cluster) fn of(live: &LiveNode) -> Self {
        Self {
            free: live.free.clone(),
            devices: if live.is_plain { Vec::new() } else { live.pool.free_parts().collect() },
        }
    }

    /// What the node would have free if nothing were claimed.
    pub(in crate::cluster) fn idle(live: &LiveNode) -> Self {
        Self { free: live.node.resources().clone(), devices: live.pool.idle_parts().collect() }
    }

    pub(in crate::cluster) fn free(&self) -> &Resources {
        &self.free
    }

    /// How many units fit, wherever the node is.
    #[inline]
    pub(in crate::cluster) fn room(&self, live: &LiveNode, request: &ClaimRequest) -> u64 {
        let devices = |wanted: &_| live.pool.room_among(self.devices.iter().copied(), wanted);
        live.room_within(request, &self.free, devices).unwrap_or(0)
    }

    /// Takes one unit, for which there is room, and picks its devices as the node itself would.
    pub(in crate::cluster) fn take(
        &mut self,
        live: &LiveNode,
        request: &ClaimRequest,
        device_free: u64,
    ) -> Picked {
        if !request.has_named() {
            self.free.lower(request.resources());
            return Picked::new();
        }
        self.free.lower(&without_devices(request.resources(), live.node.devices()));
        let named = request.named.iter().map(|named| (named, 0));
        let wanted = named.chain(request.devices().map(|devices| (devices, device_free)));
        wanted.filter_map(|(devices, parts)| self.pick(live, devices, parts)).collect()
    }

    fn pick(
        &mut self,
        live: &LiveNode,
        wanted: &DeviceRequest,
        parts: u64,
    ) -> Option<(Positions, Share)> {
        let positions = live.pool.choose(self.devices.iter().copied(), wanted, parts)?;
        positions.iter().for_each(|&at| self.devices[usize::from(at)] -= wanted.share().parts());
        Some((positions, wanted.share()))
    }

    /// Takes what it can of `units` units that do not fit yet, which leaves what they will not need.
    pub(in crate::cluster) fn withhold(
        &mut self,
        live: &LiveNode,
        request: &ClaimRequest,
        units: u32,
    ) {
        let resources = without_devices(request.resources(), live.node.devices());
        for _ in 0..units {
            self.free.lower(&resources);
            for wanted in request.named.iter().chain(request.devices()) {
                if self.pick(live, wanted, 0).is_none() {
                    let devices = self.devices.iter_mut().zip(live.pool.devices());
                    devices.filter(|(_, it)| wanted.accepts(it)).for_each(|(free, _)| *free = 0);
                }
            }
        }
    }

    /// Takes cores alone, as far as there are any.
    pub(in crate::cluster) fn take_millicores(&mut self, millicores: u64) {
        self.free.lower(&Resources::new().with_millicores(millicores));
    }

    /// Frees what `claim` holds.
    #[inline]
    pub(in crate::cluster) fn give(&mut self, live: &LiveNode, claim: &Claim) {
        self.free.raise(&claim.resources);
        for held in claim.devices() {
            let in_service = held.positions().filter(|&at| live.pool.is_in_service(at));
            in_service.for_each(|at| self.devices[at] += held.share().parts());
        }
    }

    /// Takes what `claim` holds, as far as it is free.
    pub(in crate::cluster) fn occupy(&mut self, claim: &Claim) {
        self.free.lower(&claim.resources);
        for held in claim.devices() {
            for at in held.positions() {
                self.devices[at] = self.devices[at].saturating_sub(held.share().parts());
            }
        }
    }

    /// Whether all of it is free in `other` too.
    pub(in crate::cluster) fn is_within(&self, other: &Self) -> bool {
        self.free.fits_within(&other.free)
            && self.devices.iter().zip(&other.devices).all(|(mine, theirs)| mine <= theirs)
    }

    /// Keeps only what is free in `other` too.
    pub(in crate::cluster) fn narrow(&mut self, other: &Self) {
        let mut excess = self.free.clone();
        excess.lower(&other.free);
        self.free.lower(&excess);
        self.devices
            .iter_mut()
            .zip(&other.devices)
            .for_each(|(mine, &theirs)| *mine = theirs.min(*mine));
    }
}
