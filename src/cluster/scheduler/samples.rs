//! The parts of a large cluster on which victims are sought first.
//!
//! Pricing the work on every node for every taker would cost takers times nodes.

use super::ask::Ask;
use super::takeovers::Takeovers;
use super::tenants::Tenants;
use crate::cluster::books::{Books, Scope};
use crate::model::Set;

/// A cluster of up to so many nodes is always searched whole.
const MOST_UNSAMPLED: usize = 256;
const SMALLEST_SAMPLE: usize = 32;
const GROWTH: usize = 4;

pub(super) struct Samples {
    /// The nodes that have room for the ask, or soon will. Each sample has them all, since to miss
    /// that room would be to evict without need.
    roomy: Vec<u32>,
    /// Where the last takers left off.
    start: u32,
}

impl Samples {
    /// There are none in a small cluster, or for an ask whose domains a sample would break up.
    pub(super) fn new(
        books: &mut Books,
        takeovers: &mut Takeovers,
        tenants: &Tenants,
        paused: &Set<u32>,
        ask: &Ask,
    ) -> Option<Self> {
        if books.slots().len() <= MOST_UNSAMPLED || !ask.span().is_free() {
            return None;
        }
        let mut roomy = takeovers.clearing(books, tenants);
        roomy.extend(paused);
        for part in &ask.parts {
            let order = books.any_order();
            let free =
                books.search(&Scope::Anywhere, order, &part.request, usize::MAX, |_, _| true);
            roomy.extend(free.iter().map(|&(_, slot)| slot));
        }
        roomy.retain(|&slot| {
            let vacancy = takeovers.settled(books, tenants, slot);
            ask.parts.iter().any(|part| part.room(books.live(slot), &vacancy) > 0)
        });
        let start = (takeovers.ever_warned() % u64::from(books.slot_count())) as u32;
        Some(Self { roomy, start })
    }

    /// Ever larger samples of the nodes that are open, for an ask of so many `units`.
    pub(super) fn iter(
        &self,
        books: &Books,
        units: usize,
        is_open: impl Fn(u32) -> bool,
    ) -> impl Iterator<Item = Vec<u32>> {
        let first = units.max(SMALLEST_SAMPLE);
        let sizes = std::iter::successors(Some(first), |size| size.checked_mul(GROWTH));
        sizes.take_while(|&size| size <= books.slots().len() / 2).map(move |size| {
            let is_open = |&slot: &u32| books.get(slot).is_some() && is_open(slot);
            let next = (self.start..books.slot_count()).chain(0..self.start).filter(is_open);
            let roomy = self.roomy.iter().copied().filter(is_open);
            let mut sample = Vec::from_iter(roomy.chain(next.take(size)));
            sample.sort_unstable();
            sample.dedup();
            sample
        })
    }
}
