//! The parts of a large cluster on which victims are sought first.
//!
//! Pricing the work on every node for every taker would cost takers times nodes.

use super::ask::Ask;
use super::takeovers::Takeovers;
use super::tenants::Tenants;
use crate::cluster::books::{Books, Scope};
use crate::model::Set;
use crate::share::QueueKey;

/// A cluster of up to so many nodes is always searched whole.
const MOST_UNSAMPLED: usize = 256;
const SMALLEST_SAMPLE: usize = 32;
const GROWTH: usize = 4;

pub(super) struct Samples {
    /// The nodes that have room for the ask, or soon will. Each sample has them all, since to miss
    /// that room would be to evict without need.
    roomy: Vec<u32>,
    nodes: usize,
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
        Some(Self { roomy, nodes: books.slots().len() })
    }

    /// The sizes to try for an ask of so many `units`.
    pub(super) fn sizes(&self, units: usize) -> impl Iterator<Item = usize> {
        let first = Some(units.max(SMALLEST_SAMPLE));
        std::iter::successors(first, |size| size.checked_mul(GROWTH))
            .take_while(|&size| size <= self.nodes / 2)
    }

    pub(super) fn roomy(&self) -> impl Iterator<Item = u32> {
        self.roomy.iter().copied()
    }

    /// The nodes of `size` claims of the first of `givers`, and of half as many of each next one.
    /// `slots_of` gives the nodes of a queue's claims, those that should go first at the front.
    pub(super) fn take<Slots: Iterator<Item = u32>>(
        &self,
        size: usize,
        givers: &[QueueKey],
        slots_of: impl Fn(QueueKey) -> Slots,
    ) -> Vec<u32> {
        let counts = std::iter::successors(Some(size), |count| Some(count.div_ceil(2))).take(size);
        let held =
            givers.iter().zip(counts).flat_map(|(&queue, count)| slots_of(queue).take(count));
        let mut sample = Vec::from_iter(held.chain(self.roomy.iter().copied()));
        sample.sort_unstable();
        sample.dedup();
        sample
    }
}
