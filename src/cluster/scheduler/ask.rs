//! What waits to be placed.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::cluster::ClaimRequest;
use crate::cluster::books::{LiveNode, MAX_UNITS, Vacancy};
use crate::share::{Amounts, QueueTree};

/// Tells one tenant's asks apart. Lower lanes are served first.
pub(crate) type Lane = u64;

/// A lane that goes by priority, highest first, and then by `number`.
pub(crate) fn lane_by_priority(priority: i32, number: u32) -> Lane {
    Lane::from(i32::MAX.abs_diff(priority)) << 32 | Lane::from(number)
}

/// Some units of one request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub(crate) request: Arc<ClaimRequest>,
    pub(crate) units: u32,
    /// If set, a node's units merge into one claim, on at most this many nodes. Each unit after a
    /// node's first takes only cores.
    pub(crate) merge: Option<u32>,
}

pub(crate) type Parts = SmallVec<[Part; 1]>;

impl Part {
    /// How many units `vacancy` holds.
    pub(super) fn room(&self, live: &LiveNode, vacancy: &Vacancy) -> u32 {
        let room = match vacancy.room(live, &self.request) {
            1.. if self.merge.is_some() => vacancy.free().millicores() / self.step(),
            room => room,
        };
        room.min(MAX_UNITS.into()) as u32
    }

    /// Takes `units`, for which there is room, out of `vacancy`.
    pub(super) fn take(&self, live: &LiveNode, vacancy: &mut Vacancy, units: u32) {
        for _ in 0..self.claims_for(units) {
            vacancy.take(live, &self.request, 0);
        }
        vacancy.take_millicores(self.step() * u64::from(units - self.claims_for(units)));
    }

    /// Takes out of `vacancy` all that `units` could use once the rest comes free.
    pub(super) fn withhold(&self, live: &LiveNode, vacancy: &mut Vacancy, units: u32) {
        vacancy.withhold(live, &self.request, self.claims_for(units));
        vacancy.take_millicores(self.step() * u64::from(units - self.claims_for(units)));
    }

    /// What one unit takes.
    pub(super) fn unit(&self, tree: &mut QueueTree) -> Amounts {
        let devices = self.request.devices();
        let parts =
            devices.map(|it| (it.name(), u128::from(it.share().parts()) * u128::from(it.count())));
        tree.measure(self.request.resources(), parts)
    }

    /// The most that all its units take.
    pub(super) fn total(&self, tree: &mut QueueTree) -> Amounts {
        let claims = self.units.min(self.merge.unwrap_or(u32::MAX));
        let mut total = self.unit(tree).times(claims);
        total.add(&Amounts::of_millicores(self.step()).times(self.units - claims));
        total
    }

    /// The cores of one unit.
    pub(super) fn step(&self) -> u64 {
        self.request.resources().millicores().max(1)
    }

    /// How many claims `units` on one node make.
    pub(super) fn claims_for(&self, units: u32) -> u32 {
        if self.merge.is_some() { units.min(1) } else { units }
    }
}

/// The topology levels, by position, of which an ask wants one domain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub(crate) required: Option<usize>,
    pub(crate) preferred: Option<usize>,
}

impl Span {
    pub(super) fn is_free(self) -> bool {
        self == Self::default()
    }
}

/// How an ask is placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Manner {
    /// Unit by unit, where the placement policy says.
    Singly,
    /// Unit by unit, in the domain at this level where its tenant already is.
    Beside(usize),
    /// Unit by unit, on nodes that the scheduler's owner picks in its [turn](super::Decision::Turn).
    /// Only if any node will do can it preempt.
    ByOwner { takes_any_node: bool },
    /// All at once.
    Gang(Span),
}

/// One thing that a tenant waits for. Only a gang has more than one part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ask {
    pub(crate) parts: Parts,
    pub(crate) manner: Manner,
    /// Whether room may be kept for it once it is overdue.
    pub(crate) reserves: bool,
}

impl Ask {
    /// An ask for one unit.
    pub(crate) fn one(request: Arc<ClaimRequest>) -> Self {
        Self {
            parts: [Part { request, units: 1, merge: None }].into(),
            manner: Manner::Singly,
            reserves: true,
        }
    }

    pub(super) fn is_gang(&self) -> bool {
        matches!(self.manner, Manner::Gang(_))
    }

    pub(super) fn span(&self) -> Span {
        match self.manner {
            Manner::Gang(span) => span,
            Manner::Beside(level) => Span { required: Some(level), preferred: None },
            Manner::Singly | Manner::ByOwner { .. } => Span::default(),
        }
    }

    /// The least that is of use to it.
    pub(super) fn least(&self, tree: &mut QueueTree) -> Amounts {
        if self.is_gang() { self.total(tree) } else { self.parts[0].unit(tree) }
    }

    pub(super) fn total(&self, tree: &mut QueueTree) -> Amounts {
        let mut total = Amounts::default();
        self.parts.iter().for_each(|part| total.add(&part.total(tree)));
        total
    }

    /// What to plan room for: a whole gang, or else up to `most` separate units.
    pub(super) fn parts_to_plan(&self, most: u32) -> Parts {
        let mut parts = self.parts.clone();
        if !self.is_gang() {
            parts[0].units =
                parts[0].units.min(parts[0].merge.take().unwrap_or(u32::MAX)).min(most);
        }
        parts
    }
}

/// An ask, equal to every other that finds room exactly when it does.
#[derive(Clone, Debug)]
pub(super) struct Shape(pub(super) Ask);

impl Shape {
    /// Of an ask that is placed unit by unit, the number of units makes no difference.
    fn sizes(&self) -> impl Iterator<Item = (u32, Option<u32>)> {
        self.0.parts.iter().filter(|_| self.0.is_gang()).map(|part| (part.units, part.merge))
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        let mut parts = self.0.parts.iter().zip(&other.0.parts);
        (self.0.manner, self.0.reserves) == (other.0.manner, other.0.reserves)
            && self.sizes().eq(other.sizes())
            && parts.all(|(a, b)| {
                Arc::ptr_eq(&a.request, &b.request) || a.request.fits_like(&b.request)
            })
    }
}

impl Eq for Shape {}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.manner.hash(state);
        self.sizes().for_each(|size| size.hash(state));
        self.0.parts.iter().for_each(|part| part.request.hash_fit(state));
    }
}
