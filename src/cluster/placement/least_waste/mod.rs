//! The least-waste policy.
//!
//! A [`Mix`] remembers recent requests. From it and from what is free, a [`Forecast`] says what a
//! node's free resources are worth to the requests still to come. Each unit goes where that worth
//! falls least. The constants in these modules were fitted together: `docs/packing.md` says how.
//!
//! Worth is a float, made with nothing but the four exactly rounded operations in a fixed order, so
//! every platform computes the same one. It only ranks nodes: integers decide what fits.

mod forecast;
mod leftovers;
mod mix;
mod scarcity;
mod starvation;
mod states;

use self::forecast::Forecast;
use self::mix::Mix;
use self::states::{Outline, Shape, Sorts, State, Unit};
use crate::cluster::{NodeGroup, NodeKey, Placement, Placing};

/// How many node states with room are compared for one unit, which bounds its cost.
const MAX_COMPARED: usize = 1024;

/// Puts each unit where it leaves the least that later requests cannot use.
///
/// It avoids slivers of a device that no share fits, devices with no cores or memory to feed them,
/// breaking up nodes that large requests need, and spending a scarce model on work that could use
/// any. Without devices, it keeps free cores and memory in the proportions that requests have.
/// It learns the workload from the requests that it sees, and has nothing to set.
///
/// ```
/// use wharfinger::Resources;
/// use wharfinger::cluster::{ClaimRequest, Inventory, LeastWaste, Node};
/// use wharfinger::device::{Device, DeviceRequest};
///
/// let cores = |cores| Resources::new().with_cores(cores);
/// let gpus = || [Device::new("gpu", "0"), Device::new("gpu", "1")];
/// let mut inventory = Inventory::with_placement(LeastWaste::new());
/// inventory.add_node(Node::new("lean", cores(16)).with_devices(gpus()))?;
/// inventory.add_node(Node::new("rich", cores(32)).with_devices(gpus()))?;
///
/// let training = ClaimRequest::new(cores(8)).with_devices(DeviceRequest::whole("gpu", 1));
/// assert!(inventory.claim(&training).is_some());
///
/// // These cores would fit on "lean" too, but its other GPU would then have none.
/// let claim = inventory.claim(&ClaimRequest::new(cores(8))).unwrap();
/// assert_eq!(inventory.claimed(claim).unwrap().node().id().as_str(), "rich");
/// assert!(inventory.claim_all(&training, 3).is_some());
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct LeastWaste {
    mix: Mix,
    forecast: Forecast,
    sorts: Sorts,
    /// What is known of each group of nodes, by its index.
    outlines: Vec<Outline>,
    states: Vec<State>,
    /// How many units have been asked for, and the count at which the forecast is next renewed.
    units: u64,
    renewal: u64,
}

/// A place for one unit.
struct Choice {
    /// Lowest wins. Nodes without devices come first, then the least loss, then the oldest node.
    rank: (bool, f64, u64),
    node: NodeKey,
    /// What the chosen device has free.
    free_parts: u64,
}

impl LeastWaste {
    /// A policy that has seen no request yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Brings what is known of `group` up to date, and says where it is kept.
    #[inline]
    fn study(&mut self, group: &NodeGroup<'_>) -> usize {
        let index = group.index();
        if self.outlines.get(index).is_none_or(|known| known.serial != group.serial()) {
            self.study_anew(group);
        }
        index
    }

    #[cold]
    fn study_anew(&mut self, group: &NodeGroup<'_>) {
        let mut state = State::of(group, &mut self.sorts);
        self.forecast.appraise(&mut state);
        let groups = self.states.len().max(group.index() + 1);
        self.outlines.resize_with(groups, Outline::default);
        self.states.resize_with(groups, State::default);
        self.outlines[group.index()] = Outline::of(group, &state);
        self.states[group.index()] = state;
    }

    fn renew_forecast(&mut self, placing: &mut Placing<'_>) {
        let groups: Vec<_> = placing.groups().map(|g| (self.study(&g), g.nodes())).collect();
        let cluster: Vec<_> = groups.iter().map(|&(at, n)| (&self.states[at], n as f64)).collect();
        self.mix.age();
        self.forecast.renew(&self.mix, &cluster, &self.sorts);
        self.states.iter_mut().for_each(|state| self.forecast.appraise(state));

        // At first the mix changes with every request. Later it is the cluster that changes, by a
        // few percent between renewals, and their cost is spread over as many units as that takes.
        let size: usize = groups.iter().map(|&(at, n)| n * self.states[at].devices.max(1)).sum();
        self.renewal = self.units + self.units.min((size as u64 / 32).max(16));
    }

    fn choose(&mut self, placing: &mut Placing<'_>, shape: &Shape) -> Option<Choice> {
        let mut unit = Unit::new(shape);
        let mut best: Option<Choice> = None;
        let mut compared = 0;
        for group in placing.groups() {
            let index = self.study(&group);
            if !self.outlines[index].may_fit(&unit) {
                continue;
            }
            let state = &self.states[index];
            unit.meet(&self.sorts);
            let has_devices = state.devices > 0;
            let rival = best.as_ref().filter(|best| best.rank.0 == has_devices);
            let limit = rival.map_or(f64::INFINITY, |rival| rival.rank.1);
            if let Some((loss, free_parts)) = self.forecast.least_loss(state, &unit, limit) {
                let rank = (has_devices, loss, group.added());
                // Only a winner is worth checking for labels, hosts and the like.
                if best.as_ref().is_none_or(|best| rank < best.rank) {
                    best = group.first_fit().map(|node| Choice { rank, node, free_parts }).or(best);
                }
            }
            compared += 1;
            if compared >= MAX_COMPARED && best.is_some() {
                break;
            }
        }
        best
    }

    fn place_unit(&mut self, placing: &mut Placing<'_>) -> bool {
        if self.units == 0 {
            // Only the nodes can tell whether a named resource is a device.
            placing.groups().for_each(|group| _ = self.study(&group));
        }
        let shape = Shape::of(placing.request(), &self.sorts);
        self.mix.record(&shape);
        self.units += 1;
        if self.units >= self.renewal {
            self.renew_forecast(placing);
        }
        match self.choose(placing, &shape) {
            Some(Choice { node, free_parts, .. }) => {
                self.forecast.record_placed(shape.devices());
                placing.pick_device(node, free_parts)
            }
            // What is a device on some nodes may be a plain count on others.
            None if shape.request.as_ref() != placing.request().devices() => {
                placing.tightest().is_some_and(|node| placing.pick(node, 1) == 1)
            }
            None => false,
        }
    }
}

impl Placement for LeastWaste {
    fn place(&mut self, placing: &mut Placing<'_>) {
        while placing.remaining() > 0 && self.place_unit(placing) {}
    }
}
