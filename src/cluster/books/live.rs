//! A node in service, and how many units of a request it has room for.

use super::room::{Room, tags_of};
use crate::cluster::{ClaimRequest, Node, Obstacle};
use crate::device::{DevicePool, DeviceRequest, Share};
use crate::model::{Error, NodeId, Resources};

#[derive(Debug)]
pub(in crate::cluster) struct LiveNode {
    /// This and the pool are boxed, so that what a search reads of all nodes stays in the cache.
    pub(in crate::cluster) node: Box<Node>,
    /// The node's, which each message about a claim needs.
    pub(in crate::cluster) id: NodeId,
    /// Devices are not counted here.
    pub(in crate::cluster) free: Resources,
    pub(in crate::cluster) pool: Box<DevicePool>,
    pub(in crate::cluster) draining: bool,
    /// Counts up as nodes are added.
    pub(in crate::cluster) added: u64,
    /// Sorts as the ids do.
    pub(super) rank: u64,
    pub(super) tags: u64,
    /// Whether it has only cores and memory.
    pub(in crate::cluster) is_plain: bool,
    /// Whether its host's name is not its id.
    pub(in crate::cluster) names_host: bool,
    /// The head of the list of its claims.
    pub(super) last_claim: Option<u32>,
}

#[inline]
fn times(free: u64, need: u64) -> u64 {
    free.checked_div(need).unwrap_or(u64::MAX)
}

#[inline]
fn some(room: u64, otherwise: Obstacle) -> Result<u64, Obstacle> {
    if room > 0 { Ok(room) } else { Err(otherwise) }
}

impl LiveNode {
    pub(super) fn new(node: Node) -> Result<Self, Error> {
        node.check()?;
        Ok(Self {
            pool: DevicePool::new(node.devices().iter().cloned())?.into(),
            free: node.resources().clone(),
            tags: tags_of(&node),
            is_plain: node.devices().is_empty() && node.resources().all_named().next().is_none(),
            names_host: node.host().as_str() != node.id().as_str(),
            id: node.id().clone(),
            node: node.into(),
            draining: false,
            added: 0,
            rank: 0,
            last_claim: None,
        })
    }

    /// What is free, roughly.
    #[inline]
    pub(super) fn summary(&self) -> Room {
        if self.is_plain {
            return Room::new(&self.free, 0, 0, self.tags);
        }
        let (idle, emptiest) = self.pool.free_parts().fold((0, 0), |(idle, emptiest), free| {
            (idle + u64::from(free == Share::PARTS), free.max(emptiest))
        });
        let named = self.free.all_named().map(|(_, count)| count).fold(idle, u64::max);
        Room::new(&self.free, named, emptiest.max(idle * Share::PARTS), self.tags)
    }

    /// How many units fit now, which is at least one, wherever the node is.
    #[inline]
    pub(in crate::cluster) fn room(&self, request: &ClaimRequest) -> Result<u64, Obstacle> {
        self.room_within(request, &self.free, |devices| self.pool.room_for(devices))
    }

    /// How many units would fit if nothing were claimed.
    pub(in crate::cluster) fn idle_room(&self, request: &ClaimRequest) -> Result<u64, Obstacle> {
        self.room_within(request, self.node.resources(), |devices| {
            self.pool.room_among(self.pool.idle_parts(), devices)
        })
    }

    #[inline]
    pub(super) fn room_within(
        &self,
        request: &ClaimRequest,
        free: &Resources,
        device_room: impl Fn(&DeviceRequest) -> u64,
    ) -> Result<u64, Obstacle> {
        if !request.is_plain() {
            self.suits(request)?;
        }
        let need = request.resources();
        let cores = some(times(free.millicores(), need.millicores()), Obstacle::Cores)?;
        let room =
            cores.min(some(times(free.memory().get(), need.memory().get()), Obstacle::Memory)?);
        match request.is_plain() {
            true => Ok(room),
            false => self.named_room(request, free, device_room).map(|named| named.min(room)),
        }
    }

    #[inline(never)]
    fn named_room(
        &self,
        request: &ClaimRequest,
        free: &Resources,
        device_room: impl Fn(&DeviceRequest) -> u64,
    ) -> Result<u64, Obstacle> {
        let (need, mut room) = (request.resources(), u64::MAX);
        for named in &request.named {
            let name = named.name();
            room = room.min(match self.has_devices_for(named) {
                true => some(device_room(named), Obstacle::Devices)?,
                false => some(times(free.named(name), need.named(name)), Obstacle::Named)?,
            });
        }
        match request.devices() {
            Some(devices) => Ok(room.min(some(device_room(devices), Obstacle::Devices)?)),
            None => Ok(room),
        }
    }

    #[inline(never)]
    fn suits(&self, request: &ClaimRequest) -> Result<(), Obstacle> {
        let labels = &self.node.labels;
        if (request.unlabelled_only && !labels.is_empty())
            || !(request.labels.is_empty() || request.labels.is_subset(labels))
        {
            return Err(Obstacle::Labels);
        }
        match request.devices() {
            Some(devices) if !self.has_devices_for(devices) => Err(Obstacle::DeviceModel),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(super) fn has_devices_for(&self, request: &DeviceRequest) -> bool {
        self.node.devices().iter().any(|device| request.accepts(device))
    }
}
