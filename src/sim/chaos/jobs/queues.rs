//! A random tree of queues, and what its limits and guarantees allow.

use std::fmt;
use std::iter::successors;

use super::fit::{Load, WHOLE};
use crate::model::{Bytes, Resources};
use crate::share::{Limit, Order, QueueSpec};
use crate::sim::rng::Rng;

/// The first [`LEAVES`] take work. A queue's parent comes after it.
pub(super) const NAMES: [&str; 6] = [QueueSpec::DEFAULT, "a", "b", "c", "inner", "outer"];
pub(super) const LEAVES: usize = 4;

#[derive(Clone, Copy, Default)]
pub(super) struct Queue {
    pub(super) parent: Option<usize>,
    /// It is at least the sum of its children's. A resource with 0 is not named.
    pub(super) guarantee: Load,
    pub(super) limit: [Option<u32>; 3],
    weight: u32,
    order: Order,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tree(pub(super) [Queue; NAMES.len()]);

impl Tree {
    pub(super) fn random(rng: &mut Rng, cluster: Load) -> Self {
        let mut tree = Self::default();
        let named = rng.choose([[100, 0, 0], [0, 0, 100], [100, 100, 100], [60, 30, 50]]);
        for at in 0..NAMES.len() {
            let queue = &mut tree.0[at];
            let is_guaranteed = rng.chance(if at < LEAVES { 70 } else { 25 });
            for (it, unit) in [1, 1, WHOLE].into_iter().enumerate() {
                let (total, owed) = (cluster.0[it] / unit, &mut queue.guarantee.0[it]);
                if is_guaranteed && rng.chance(named[it]) {
                    *owed = (*owed).max(unit * rng.between(0, total.div_ceil(2)));
                }
                let limit = (*owed).max(unit * rng.between(total / 5, total));
                queue.limit[it] = rng.chance(15).then_some(limit);
            }
            queue.weight = rng.choose([0, 1, 1, 1, 2, 7, u32::MAX]);
            queue.order = rng.choose([Order::Arrival, Order::Shortest]);
            queue.parent = rng.choose([None, None, Some(4), Some(5)]).filter(|&it| it > at);
            let Queue { parent: Some(parent), guarantee, .. } = *queue else { continue };
            tree.0[parent].guarantee = tree.0[parent].guarantee + guarantee;
        }
        tree
    }

    pub(super) fn specs(&self) -> impl Iterator<Item = QueueSpec> {
        self.0.iter().zip(NAMES).map(|(queue, name)| {
            let [cores, memory, gpus] = queue.limit;
            let limit = cores.into_iter().fold(Limit::new(), Limit::with_cores);
            let limit =
                memory.iter().fold(limit, |it, &gib| it.with_memory(Bytes::gib(gib.into())));
            let limit = gpus.iter().fold(limit, |it, n| it.with_named("gpu", (n / WHOLE).into()));
            let gpus = queue.guarantee.0[2] / WHOLE;
            let spec = QueueSpec::new(name)
                .with_guarantee(resources(queue.guarantee).with_named("gpu", gpus.into()))
                .with_limit(limit)
                .with_weight(queue.weight)
                .with_order(queue.order);
            queue.parent.iter().fold(spec, |spec, &parent| spec.with_parent(NAMES[parent]))
        })
    }

    /// `queue`, and then each queue above it.
    pub(super) fn path(&self, queue: usize) -> impl Iterator<Item = usize> {
        successors(Some(queue), |&queue| self.0[queue].parent)
    }

    pub(super) fn is_under(&self, queue: usize, ancestor: usize) -> bool {
        self.path(queue).any(|it| it == ancestor)
    }

    /// The part of the path of `queue` that `other` is not under.
    pub(super) fn apart(&self, queue: usize, other: usize) -> impl Iterator<Item = usize> {
        self.path(queue).take_while(move |&it| !self.is_under(other, it))
    }
}

impl Queue {
    /// Whether its own limit lets it take `more` beside `held`.
    pub(super) fn allows(&self, held: Load, more: Load) -> bool {
        let after = held + more;
        (0..3).all(|it| more.0[it] == 0 || self.limit[it].is_none_or(|most| after.0[it] <= most))
    }

    /// Whether `work` is within its guarantee, if it holds `total` with that work.
    pub(super) fn covers(&self, total: Load, work: Load) -> bool {
        let mut named = (0..3).filter(|&it| work.0[it] > 0 && self.guarantee.0[it] > 0).peekable();
        named.peek().is_some() && named.all(|it| total.0[it] <= self.guarantee.0[it])
    }
}

/// Short enough for a whole tree to fit on one line of the trail.
impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} x{} {:?}", self.guarantee.0, self.weight, self.order)?;
        if self.limit != [None; 3] {
            write!(f, " to {:?}", self.limit)?;
        }
        self.parent.iter().try_for_each(|&parent| write!(f, " in {}", NAMES[parent]))
    }
}

/// The cores and memory of `load`.
pub(super) fn resources(load: Load) -> Resources {
    Resources::new().with_cores(load.0[0]).with_memory(Bytes::gib(load.0[1].into()))
}
