//! The placement trait, and the two policies that follow an order of nodes.

mod least_waste;

use std::fmt;

pub use self::least_waste::LeastWaste;
use super::{NodeKey, NodeOrder, Placing};
use crate::model::{Error, PolicyState};

/// Decides which nodes the units of a request go on.
///
/// A policy cannot overfill a node or break a request's constraints: [`Placing`] checks each pick.
///
/// ```
/// use wharfinger::cluster::{Inventory, Placement, Placing};
///
/// /// Puts each unit on the fullest node that still has room.
/// #[derive(Debug)]
/// struct BestFit;
///
/// impl Placement for BestFit {
///     fn place(&mut self, placing: &mut Placing<'_>) {
///         while let Some(node) = placing.tightest() {
///             placing.pick(node, 1);
///         }
///     }
/// }
///
/// let inventory = Inventory::with_placement(BestFit);
/// ```
pub trait Placement: fmt::Debug {
    /// Picks nodes for up to [`remaining`](Placing::remaining) units.
    ///
    /// It is called for every request, also one that fits nowhere. For a request that names hosts
    /// it is called once for each level of locality, nearest first, until all units are placed.
    fn place(&mut self, placing: &mut Placing<'_>);

    /// What the policy has learnt, for a job master's snapshot. By default there is nothing.
    fn save(&self) -> PolicyState {
        PolicyState::default()
    }

    /// Restores what [`save`](Self::save) returned.
    ///
    /// # Errors
    /// The state is damaged, or is another policy's.
    fn restore(&mut self, state: &PolicyState) -> Result<(), Error> {
        state.check("", 0)
    }
}

/// For a policy that is chosen at run time.
impl<P: Placement + ?Sized> Placement for Box<P> {
    fn place(&mut self, placing: &mut Placing<'_>) {
        (**self).place(placing);
    }

    fn save(&self) -> PolicyState {
        (**self).save()
    }

    fn restore(&mut self, state: &PolicyState) -> Result<(), Error> {
        (**self).restore(state)
    }
}

/// One of this library's placement policies, as settings name it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum PlacementKind {
    /// [`Spread`].
    #[default]
    Spread,
    /// [`Pack`], on the emptiest node first.
    Pack,
    /// [`Pack`], on the fullest node that has room.
    BestFit,
    /// [`LeastWaste`].
    LeastWaste,
}

impl PlacementKind {
    pub(crate) fn policy(self) -> Box<dyn Placement + Send + Sync> {
        match self {
            Self::Spread => Box::new(Spread::new()),
            Self::Pack => Box::new(Pack::new()),
            Self::BestFit => Box::new(Pack::new().with_order(NodeOrder::FewestFreeCores)),
            Self::LeastWaste => Box::new(LeastWaste::new()),
        }
    }
}

/// Places one unit on each node in turn, so that losing a node costs a request little.
#[derive(Clone, Debug, Default)]
pub struct Spread {
    order: NodeOrder,
    lap: Vec<NodeKey>,
}

impl Spread {
    /// Spreads in the default order.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the order in which nodes take turns, which is fixed when the request arrives. Default:
    /// most free cores.
    #[must_use]
    pub fn with_order(self, order: NodeOrder) -> Self {
        Self { order, ..self }
    }
}

impl Placement for Spread {
    fn place(&mut self, placing: &mut Placing<'_>) {
        placing.list(self.order, placing.remaining() as usize, &mut self.lap);
        while placing.remaining() > 0 && !self.lap.is_empty() {
            self.lap.retain(|&node| placing.pick(node, 1) == 1);
        }
    }
}

/// Fills one node before the next, which keeps the others whole for large requests.
#[derive(Clone, Debug, Default)]
pub struct Pack {
    order: NodeOrder,
}

impl Pack {
    /// Packs in the default order.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the order in which nodes are filled. Default: most free cores, which puts one request
    /// on the fewest nodes. [`NodeOrder::FewestFreeCores`] packs many requests tightly.
    #[must_use]
    pub fn with_order(self, order: NodeOrder) -> Self {
        Self { order }
    }
}

impl Placement for Pack {
    fn place(&mut self, placing: &mut Placing<'_>) {
        while let Some(node) = placing.first(self.order) {
            placing.pick(node, placing.remaining());
        }
    }
}
