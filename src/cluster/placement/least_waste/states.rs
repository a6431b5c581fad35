//! Node states and requests, reduced to numbers so that comparing them is quick.

use smallvec::SmallVec;

use crate::cluster::{ClaimRequest, NodeGroup};
use crate::device::{Device, DeviceRequest, Share};

/// Each state in the cluster, and how many nodes are in it.
pub(super) type Cluster<'a> = [(&'a State, f64)];

/// `parts` as a fraction of a device.
#[inline]
pub(super) fn fraction(parts: u64) -> f64 {
    // Parts are far below 2^63, and a signed number converts in one instruction.
    parts as i64 as f64 * (1.0 / Share::PARTS as f64)
}

/// Numbers the sorts of device, a sort being a resource name and a model.
#[derive(Clone, Debug, Default)]
pub(super) struct Sorts(Vec<Device>);

impl Sorts {
    fn number(&mut self, device: &Device) -> usize {
        let same = |sort: &Device| sort.model() == device.model() && sort.name() == device.name();
        self.0.iter().position(same).unwrap_or_else(|| {
            self.0.push(device.clone());
            self.0.len() - 1
        })
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.0.iter().any(|sort| sort.name() == name)
    }

    /// For each sort, whether it would serve `shape`.
    pub(super) fn serving(&self, shape: &Shape) -> SmallVec<[bool; 16]> {
        let serves = |sort| shape.request.as_ref().is_some_and(|r| r.accepts(sort));
        self.0.iter().map(serves).collect()
    }
}

/// A node's devices of one sort that have the same amount free.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gap {
    pub(super) parts: u64,
    pub(super) sort: usize,
    pub(super) devices: u32,
    /// How much of each the forecast expects to be used.
    pub(super) usable: f64,
}

/// The amounts that a node's worth depends on.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Free {
    pub(super) millicores: f64,
    pub(super) memory: f64,
    /// How many devices are wholly free.
    pub(super) idle: u32,
    /// What is free of all its devices, less what is expected to be left over.
    pub(super) usable: f64,
}

/// What the nodes of one group have free.
#[derive(Clone, Debug, Default)]
pub(super) struct State {
    /// How many devices a node has, full ones included.
    pub(super) devices: usize,
    /// What is free of them in all.
    pub(super) free_devices: f64,
    pub(super) free: Free,
    /// What the forecast takes off the worth of `free`, and what it adds for large requests.
    pub(super) starved: f64,
    pub(super) premium: f64,
    /// Largest first.
    pub(super) gaps: SmallVec<[Gap; 3]>,
}

impl State {
    pub(super) fn of(group: &NodeGroup<'_>, sorts: &mut Sorts) -> Self {
        let mut gaps = SmallVec::<[Gap; 3]>::new();
        for (device, parts) in group.devices().filter(|&(_, parts)| parts > 0) {
            let sort = sorts.number(device);
            match gaps.iter_mut().find(|gap| gap.parts == parts && gap.sort == sort) {
                Some(gap) => gap.devices += 1,
                None => gaps.push(Gap { parts, sort, devices: 1, usable: 0.0 }),
            }
        }
        gaps.sort_unstable_by_key(|gap| (std::cmp::Reverse(gap.parts), gap.sort));
        let idle = gaps.iter().filter(|gap| gap.parts == Share::PARTS).map(|gap| gap.devices).sum();
        let (millicores, memory) = (group.free().millicores(), group.free().memory().get());
        Self {
            devices: group.devices().len(),
            free_devices: fraction(gaps.iter().map(|gap| gap.parts * u64::from(gap.devices)).sum()),
            free: Free { millicores: millicores as f64, memory: memory as f64, idle, usable: 0.0 },
            starved: 0.0,
            premium: 0.0,
            gaps,
        }
    }

    /// The sort of its emptiest device, which stands for all its idle ones.
    #[inline]
    pub(super) fn main_sort(&self) -> usize {
        self.gaps.first().map_or(0, |gap| gap.sort)
    }
}

/// The few numbers that rule most groups out. They are kept apart from the states, so that
/// passing over a group touches little memory.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outline {
    pub(super) serial: u64,
    millicores: u64,
    memory: u64,
    /// The parts of all idle devices, or with none idle, those of the emptiest.
    largest: u64,
}

impl Outline {
    pub(super) fn of(group: &NodeGroup<'_>, state: &State) -> Self {
        let emptiest = state.gaps.first().map_or(0, |gap| gap.parts);
        Self {
            serial: group.serial(),
            millicores: group.free().millicores(),
            memory: group.free().memory().get(),
            largest: emptiest.max(u64::from(state.free.idle) * Share::PARTS),
        }
    }

    /// Whether the amounts suffice. Models, labels and named resources may yet refuse.
    #[inline]
    pub(super) fn may_fit(&self, unit: &Unit<'_>) -> bool {
        self.millicores >= unit.shape.millicores
            && self.memory >= unit.shape.memory
            && self.largest >= unit.all_parts
    }
}

/// The size of one unit of a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub(super) millicores: u64,
    pub(super) memory: u64,
    pub(super) request: Option<DeviceRequest>,
}

impl Shape {
    pub(super) fn of(request: &ClaimRequest, sorts: &Sorts) -> Self {
        let resources = request.resources();
        let named_devices = || {
            let (name, count) = resources.all_named().find(|(name, _)| sorts.has_name(name))?;
            Some(DeviceRequest::whole(name, count.try_into().unwrap_or(u32::MAX)))
        };
        Self {
            millicores: resources.millicores(),
            memory: resources.memory().get(),
            request: request.devices().cloned().or_else(named_devices),
        }
    }

    /// How many devices it touches.
    pub(super) fn count(&self) -> u32 {
        self.request.as_ref().map_or(0, DeviceRequest::count)
    }

    /// How many parts it takes of each.
    pub(super) fn parts(&self) -> u64 {
        self.request.as_ref().map_or(0, |request| request.share().parts())
    }

    /// How much it takes in all, in devices.
    pub(super) fn devices(&self) -> f64 {
        f64::from(self.count()) * fraction(self.parts())
    }
}

/// The unit that is being placed.
#[derive(Debug)]
pub(super) struct Unit<'a> {
    shape: &'a Shape,
    all_parts: u64,
    serving: SmallVec<[bool; 16]>,
    pub(super) millicores: f64,
    pub(super) memory: f64,
    pub(super) count: u32,
    pub(super) parts: u64,
}

impl<'a> Unit<'a> {
    pub(super) fn new(shape: &'a Shape) -> Self {
        Self {
            shape,
            all_parts: shape.parts().saturating_mul(shape.count().into()),
            serving: SmallVec::new(),
            millicores: shape.millicores as f64,
            memory: shape.memory as f64,
            count: shape.count(),
            parts: shape.parts(),
        }
    }

    /// Extends `serving` to the sorts of device that have been found since it was computed.
    #[inline]
    pub(super) fn meet(&mut self, sorts: &Sorts) {
        if self.serving.len() < sorts.len() {
            self.serving = sorts.serving(self.shape);
        }
    }

    #[inline]
    pub(super) fn accepts(&self, gap: &Gap) -> bool {
        self.serving[gap.sort]
    }
}
