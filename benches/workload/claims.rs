//! Claims and releases of mixed shapes on a cluster that is 90% full.

use wharfinger::cluster::{ClaimId, ClaimRequest, Inventory, Node, Placement};
use wharfinger::{Bytes, Resources};

use super::rng::Rng;

/// Thousandths of a core, and mebibytes.
pub(crate) type Size = (u64, u64);

/// Half a core to eight cores, with 1 to 6 GiB a core.
pub(crate) fn shapes() -> Vec<Size> {
    let with_memory =
        |millicores: u64| [1, 2, 4, 6].map(|gib| (millicores, millicores * gib * 1024 / 1000));
    [500, 1000, 2000, 4000, 8000].into_iter().flat_map(with_memory).collect()
}

/// Nodes of 16 to 64 cores, with 4 GiB a core.
pub(crate) fn nodes(count: usize) -> Vec<Size> {
    let mut rng = Rng::new(4);
    (0..count)
        .map(|_| 16 * (1 + rng.below(4) as u64))
        .map(|cores| (cores * 1000, cores * 4096))
        .collect()
}

/// What is being timed.
pub(crate) trait Books {
    type Claim;

    /// Tries to claim one unit of each of these [`shapes`], and appends those that found a node.
    fn claim(&mut self, shapes: &[usize], held: &mut Vec<(Self::Claim, usize)>);

    fn release(&mut self, claim: Self::Claim, shape: usize);
}

/// A full cluster, in which claims end at random and others take their place.
pub(crate) struct Churn<B: Books> {
    books: B,
    rng: Rng,
    shapes: Vec<Size>,
    held: Vec<(B::Claim, usize)>,
    wanted: Vec<usize>,
    capacity: u64,
    used: u64,
}

impl<B: Books> Churn<B> {
    /// Fills `books`, which has `nodes` and no claims, to 90% of its cores.
    pub(crate) fn new(books: B, nodes: &[Size]) -> Self {
        let capacity = nodes.iter().map(|&(millicores, _)| millicores).sum();
        let (held, wanted) = Default::default();
        let mut churn =
            Self { books, rng: Rng::new(5), shapes: shapes(), held, wanted, capacity, used: 0 };
        churn.refill(1);
        churn
    }

    /// Releases `batch` claims, and claims until the cluster is 90% full again. On average that
    /// takes as many claims, and any refusals on top.
    pub(crate) fn round(&mut self, batch: usize) {
        for _ in 0..batch {
            let (claim, shape) = self.held.swap_remove(self.rng.below(self.held.len()));
            self.books.release(claim, shape);
            self.used -= self.shapes[shape].0;
        }
        self.refill(batch);
    }

    fn refill(&mut self, batch: usize) {
        while self.used * 10 < self.capacity * 9 {
            self.wanted.clear();
            self.wanted.extend((0..batch).map(|_| self.rng.below(self.shapes.len())));
            let before = self.held.len();
            self.books.claim(&self.wanted, &mut self.held);
            self.used +=
                self.held[before..].iter().map(|&(_, shape)| self.shapes[shape].0).sum::<u64>();
        }
    }
}

pub(crate) struct Ours {
    inventory: Inventory,
    requests: Vec<ClaimRequest>,
}

impl Ours {
    pub(crate) fn new(placement: impl Placement + Send + Sync + 'static, nodes: &[Size]) -> Self {
        let resources = |&(millicores, mib): &Size| {
            Resources::new().with_millicores(millicores).with_memory(Bytes::mib(mib))
        };
        let mut inventory = Inventory::with_placement(placement);
        for (index, size) in nodes.iter().enumerate() {
            inventory.add_node(Node::new(format!("node{index:05}"), resources(size))).unwrap();
        }
        Self {
            inventory,
            requests: shapes().iter().map(resources).map(ClaimRequest::new).collect(),
        }
    }
}

impl Books for Ours {
    type Claim = ClaimId;

    fn claim(&mut self, shapes: &[usize], held: &mut Vec<(ClaimId, usize)>) {
        for &shape in shapes {
            held.extend(self.inventory.claim(&self.requests[shape]).map(|claim| (claim, shape)));
        }
    }

    fn release(&mut self, claim: ClaimId, _: usize) {
        assert!(self.inventory.release(claim));
    }
}
