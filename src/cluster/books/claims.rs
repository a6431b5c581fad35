//! Making and releasing claims.

use std::fmt;

use smallvec::SmallVec;

use super::{Books, LiveNode, Vacancy};
use crate::cluster::node::without_devices;
use crate::cluster::{ClaimRequest, Node};
use crate::device::{DeviceClaim, Share};
use crate::model::{DeviceAddresses, Error, Resources, grown};
use crate::support::Slab;

/// Names one claim of one [`Inventory`](crate::cluster::Inventory), which never issues it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClaimId {
    pub(in crate::cluster) index: u32,
    serial: u64,
}

impl fmt::Display for ClaimId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "claim {}.{}", self.index, self.serial)
    }
}

#[derive(Debug)]
pub(in crate::cluster) struct Claim {
    pub(in crate::cluster) slot: u32,
    /// Devices are not counted here.
    pub(in crate::cluster) resources: Resources,
    devices: Devices,
}

/// Boxed, so that the many claims that have no devices stay small.
type Devices = Option<Box<SmallVec<[DeviceClaim; 1]>>>;

#[derive(Debug)]
struct Cell {
    claim: Claim,
    serial: u64,
}

/// The claims of a node form a list, so that none needs an allocation.
#[derive(Clone, Copy, Debug, Default)]
struct Links {
    earlier: Option<u32>,
    later: Option<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Claims {
    cells: Slab<u32, Cell>,
    /// By index. Apart from the cells, a neighbour's link can be written without reading anything.
    links: Vec<Links>,
    issued: u64,
}

impl Claim {
    #[inline]
    pub(in crate::cluster) fn devices(&self) -> &[DeviceClaim] {
        self.devices.as_deref().map_or(&[], |devices| devices)
    }

    /// Whether the two are of one size and have no devices.
    #[inline]
    pub(in crate::cluster) fn is_plainly_like(&self, other: &Self) -> bool {
        self.devices.is_none() && other.devices.is_none() && self.resources == other.resources
    }

    /// What [`take_exact`](Books::take_exact) needs to make the same claim again.
    pub(in crate::cluster) fn holdings(&self, live: &LiveNode) -> Vec<(DeviceAddresses, Share)> {
        self.devices().iter().map(|held| (live.pool.addresses(held), held.share())).collect()
    }
}

impl LiveNode {
    /// Takes exactly these amounts and addresses, or nothing.
    fn take_exact(
        &mut self,
        slot: u32,
        resources: &Resources,
        devices: &[(DeviceAddresses, Share)],
    ) -> Result<Claim, Error> {
        let resources = without_devices(resources, self.node.devices());
        let free = self.free.checked_sub(&resources).ok_or_else(|| {
            let rule = format_args!("has only {} free, and not {resources}", self.free);
            Error::conflict("node", self.node.id(), rule)
        })?;
        let mut pool = self.pool.clone();
        let wanted = devices.iter().filter(|(at, _)| !at.addresses().is_empty());
        let devices = wanted.map(|(at, share)| pool.claim_addresses(at, *share));
        let devices = Some(Box::new(devices.collect::<Result<_, _>>()?));
        (self.free, self.pool) = (free, pool);
        Ok(Claim { slot, resources, devices })
    }

    /// Takes out of service those of its devices that are so in `old`.
    pub(super) fn keep_out_of_service(&mut self, old: &Self) {
        let devices = old.pool.devices().iter().enumerate();
        for (_, device) in devices.filter(|&(at, _)| !old.pool.is_in_service(at)) {
            if let Ok(at) = self.pool.position(device.name(), device.address()) {
                self.pool.set_in_service(at, false);
            }
        }
    }

    /// A share goes on a device that has at least `device_free` parts free, if there is one.
    fn take_devices(&mut self, request: &ClaimRequest, device_free: u64) -> Devices {
        let mut taken = SmallVec::new();
        taken.extend(request.named.iter().filter_map(|named| self.pool.claim(named)));
        taken.extend(
            request.devices().and_then(|devices| self.pool.claim_with_room(devices, device_free)),
        );
        Some(Box::new(taken))
    }
}

impl Books {
    #[inline]
    pub(in crate::cluster) fn claim(&self, id: ClaimId) -> Option<&Claim> {
        let cell = self.claims.cells.get(id.index)?;
        (cell.serial == id.serial).then_some(&cell.claim)
    }

    /// The claims on a node, newest first.
    pub(in crate::cluster) fn claims_on(
        &self,
        slot: u32,
    ) -> impl Iterator<Item = (ClaimId, &Claim)> {
        let cell = |index: u32| &self.claims.cells[index];
        let list = std::iter::successors(self.live(slot).last_claim, |&at| {
            self.claims.links[at as usize].earlier
        });
        list.map(move |index| (ClaimId { index, serial: cell(index).serial }, &cell(index).claim))
    }

    /// Takes one unit on a node that has room for it.
    #[inline]
    pub(in crate::cluster) fn take(
        &mut self,
        slot: u32,
        request: &ClaimRequest,
        device_free: u64,
    ) -> ClaimId {
        let live = self.change(slot);
        let (resources, devices) = match request.has_named() {
            false => (request.resources().clone(), None),
            true => (
                without_devices(request.resources(), live.node.devices()),
                live.take_devices(request, device_free),
            ),
        };
        live.free.lower(&resources);
        self.enter(Claim { slot, resources, devices })
    }

    /// Takes one unit out of `open`, a part of what the node has free that has room for it.
    pub(in crate::cluster) fn take_within(
        &mut self,
        slot: u32,
        request: &ClaimRequest,
        device_free: u64,
        open: &mut Vacancy,
    ) -> ClaimId {
        let live = self.change(slot);
        let picked = open.take(live, request, device_free).into_iter();
        let devices = (picked.len() > 0)
            .then(|| Box::new(picked.map(|(at, share)| live.pool.take(at, share)).collect()));
        let resources = without_devices(request.resources(), live.node.devices());
        live.free.lower(&resources);
        self.enter(Claim { slot, resources, devices })
    }

    pub(in crate::cluster) fn take_exact(
        &mut self,
        slot: u32,
        resources: &Resources,
        devices: &[(DeviceAddresses, Share)],
    ) -> Result<ClaimId, Error> {
        let claim = self.change(slot).take_exact(slot, resources, devices)?;
        Ok(self.enter(claim))
    }

    /// Adds cores, which its node has free, to a claim.
    pub(in crate::cluster) fn grow(&mut self, id: ClaimId, millicores: u64) {
        let claim = &mut self.claims.cells[id.index].claim;
        let (slot, held) = (claim.slot, claim.resources.millicores());
        claim.resources = std::mem::take(&mut claim.resources).with_millicores(held + millicores);
        let live = self.change(slot);
        let free = live.free.millicores() - millicores;
        live.free = std::mem::take(&mut live.free).with_millicores(free);
    }

    #[inline(always)]
    fn enter(&mut self, claim: Claim) -> ClaimId {
        let Claims { cells, links, issued } = &mut self.claims;
        *issued += 1;
        let last = &mut self.nodes[claim.slot].last_claim;
        let index = cells.insert(Cell { claim, serial: *issued });
        *grown(links, index as usize) = Links { earlier: *last, later: None };
        if let Some(earlier) = last.replace(index) {
            links[earlier as usize].later = Some(index);
        }
        ClaimId { index, serial: *issued }
    }

    #[inline]
    pub(in crate::cluster) fn release(&mut self, id: ClaimId) -> bool {
        if self.claim(id).is_none() {
            return false;
        }
        let Claims { cells, links, .. } = &mut self.claims;
        let (claim, Links { earlier, later }) =
            (cells.remove(id.index).claim, links[id.index as usize]);
        if let Some(earlier) = earlier {
            links[earlier as usize].later = later;
        }
        if let Some(later) = later {
            links[later as usize].earlier = earlier;
        }
        let live = self.change(claim.slot);
        if later.is_none() {
            live.last_claim = earlier;
        }
        live.free.raise(&claim.resources);
        if let Some(devices) = claim.devices {
            devices.into_iter().for_each(|held| live.pool.release(held));
        }
        true
    }

    /// The claims in `slot` that `node` would have no room for, if the oldest were kept.
    pub(in crate::cluster) fn displaced_by(
        &self,
        slot: u32,
        node: Node,
    ) -> Result<Vec<ClaimId>, Error> {
        let mut new = LiveNode::new(node)?;
        let mut claims = Vec::from_iter(self.claims_on(slot));
        claims.reverse();
        claims.retain(|(_, claim)| {
            let again = new.take_exact(slot, &claim.resources, &claim.holdings(self.live(slot)));
            !again.is_ok_and(|again| again.resources == claim.resources)
        });
        Ok(claims.into_iter().map(|(id, _)| id).collect())
    }

    /// Takes on `new` all that is claimed on the node in `slot`. The claims change only if all fit.
    pub(super) fn move_claims(&mut self, slot: u32, new: &mut LiveNode) -> Result<(), Error> {
        let mut moved = Vec::new();
        for (id, claim) in self.claims_on(slot) {
            let again = new.take_exact(slot, &claim.resources, &claim.holdings(self.live(slot)))?;
            if again.resources != claim.resources {
                let rule = "cannot turn a named resource into devices while it is claimed";
                return Err(Error::conflict("node", new.node.id(), rule));
            }
            moved.push((id, again));
        }
        for (id, claim) in moved {
            self.claims.cells[id.index].claim = claim;
        }
        Ok(())
    }

    /// Checks that each node's free amounts are its capacity less its claims.
    pub(in crate::cluster) fn audit(&self) -> Result<(), Error> {
        let mut listed = 0;
        for slot in self.slots() {
            let live = self.live(slot);
            let mut again = LiveNode::new(Node::clone(&live.node))?;
            for (_, claim) in self.claims_on(slot) {
                again.take_exact(slot, &claim.resources, &claim.holdings(live))?;
                listed += usize::from(claim.slot == slot);
            }
            again.keep_out_of_service(live);
            if again.free != live.free || !again.pool.free_parts().eq(live.pool.free_parts()) {
                let rule = "has free amounts that do not follow from its claims";
                return Err(Error::conflict("node", live.node.id(), rule));
            }
        }
        let held = self.claims.cells.len();
        match held == listed {
            true => Ok(()),
            false => Err(Error::conflict("claim count", held, "is not that of the nodes' lists")),
        }
    }
}
