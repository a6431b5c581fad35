//! The queue tree for a scheduler of the caller's own.

use super::{Amounts, Ledger, QueueKey, QueueMetrics, QueueSpec, QueueTree, Ranking, Turns};
use crate::model::{Error, Map, Resources};
use crate::support::Key;

/// Keeps count of what each queue holds, and says who is served next and who may be taken from.
///
/// It has no clock, and knows nothing of nodes or jobs. [The module](super) has an example.
#[derive(Clone, Debug)]
pub struct Queues {
    tree: QueueTree,
    demands: Map<QueueKey, Amounts>,
}

impl Queues {
    /// Queues that hold nothing, on a cluster that has nothing until [`set_capacity`](Self::set_capacity).
    ///
    /// # Errors
    /// A name is malformed or repeated, a parent is unknown, a guarantee is above its limit, or
    /// there are more than 100,000 queues or 16 levels.
    pub fn new(specs: impl IntoIterator<Item = QueueSpec>) -> Result<Self, Error> {
        let tree = QueueTree::default().configured(&Vec::from_iter(specs))?;
        Ok(Self { tree, demands: Map::default() })
    }

    /// Replaces the settings. Each queue keeps what it holds, even above a new limit.
    ///
    /// # Errors
    /// As for [`new`](Self::new), or a queue that holds something would go or get children.
    pub fn reconfigure(&mut self, specs: impl IntoIterator<Item = QueueSpec>) -> Result<(), Error> {
        let (old, mut new) = (&self.tree, self.tree.configured(&Vec::from_iter(specs))?);
        for key in old.keys().filter(|&key| old.is_leaf(key)) {
            let (name, held) = (old.name(key), old.held(key, Ledger::Used));
            match new.leaf(name) {
                Ok(leaf) => new.add(leaf, held, Ledger::Both),
                Err(_) if held.is_empty() => {}
                Err(_) => return Err(Error::conflict("queue", name, "still holds something")),
            }
        }
        let moved = |(key, demand)| Some((new.leaf(old.name(key)).ok()?, demand));
        self.demands = self.demands.drain().filter_map(moved).collect();
        self.tree = new;
        Ok(())
    }

    /// Sets all that the cluster has, of which shares are fractions.
    pub fn set_capacity(&mut self, capacity: &Resources) {
        *self.tree.capacity_mut() = self.tree.measure(capacity, []);
    }

    /// Of the queues that wait, each with the next thing that it wants, the one to serve now.
    ///
    /// Requests within a guarantee go before all others, and one that would pass a limit is left out.
    ///
    /// # Errors
    /// A queue is unknown, or has children.
    pub fn next<'a>(
        &mut self,
        waiting: impl IntoIterator<Item = (&'a str, &'a Resources)>,
    ) -> Result<Option<&'a str>, Error> {
        let mut rounds = [Ranking::GuaranteesFirst, Ranking::Borrowing].map(Turns::new);
        let mut names = Map::default();
        for (name, ask) in waiting {
            let (key, ask) = self.resolve(name, ask)?;
            if self.tree.headroom(key, &ask, Some(Ledger::Used)).times > 0 {
                rounds[usize::from(self.tree.guaranteed(key, &ask) == 0)].refresh(&self.tree, key);
                names.insert(key, name);
            }
        }
        Ok(rounds.iter().find_map(Turns::first).map(|key| names[&key]))
    }

    /// Records that `queue` holds `amounts` more.
    ///
    /// # Errors
    /// The queue is unknown or has children, or it or one above it would pass its limit.
    pub fn acquire(&mut self, queue: &str, amounts: &Resources) -> Result<(), Error> {
        let (key, amounts) = self.resolve(queue, amounts)?;
        let headroom = self.tree.headroom(key, &amounts, Some(Ledger::Used));
        if let Some((limited, resource)) = headroom.bound.filter(|_| headroom.times == 0) {
            let rule = format!("would pass its limit of {}", self.tree.resource_name(resource));
            return Err(Error::conflict("queue", self.tree.name(limited), rule));
        }
        self.tree.add(key, &amounts, Ledger::Both);
        Ok(())
    }

    /// Records that `queue` has given `amounts` back.
    ///
    /// # Errors
    /// The queue is unknown, has children, or holds less.
    pub fn release(&mut self, queue: &str, amounts: &Resources) -> Result<(), Error> {
        let (key, measured) = self.resolve(queue, amounts)?;
        if !measured.fits_within(self.tree.held(key, Ledger::Used)) {
            return Err(Error::conflict("queue", queue, format_args!("does not hold {amounts}")));
        }
        self.tree.subtract(key, &measured, Ledger::Both);
        Ok(())
    }

    /// Whether `taker`, to get `ask`, may evict work of `giver` that holds `held`.
    ///
    /// It may if `taker` would then be within its guarantee, and `giver` is now above its own. In a
    /// tree, the guarantees that count are those below the two queues' nearest common ancestor.
    /// Release each victim before asking about the next.
    ///
    /// # Errors
    /// A queue is unknown, or has children.
    pub fn may_reclaim(
        &mut self,
        (taker, ask): (&str, &Resources),
        (giver, held): (&str, &Resources),
    ) -> Result<bool, Error> {
        let ((taker, ask), (giver, held)) = (self.resolve(taker, ask)?, self.resolve(giver, held)?);
        Ok(self.tree.has_claim_against(taker, &ask, giver)
            && self.tree.borrows_from(giver, &held, taker, None))
    }

    /// Records all that `queue` waits for. Only the metrics use it.
    ///
    /// # Errors
    /// The queue is unknown, or has children.
    pub fn set_demand(&mut self, queue: &str, demand: &Resources) -> Result<(), Error> {
        let (key, demand) = self.resolve(queue, demand)?;
        self.demands.insert(key, demand);
        Ok(())
    }

    /// How each queue stands, in the order in which they were listed.
    pub fn metrics(&self) -> Vec<QueueMetrics> {
        self.tree.metrics(self.demands.iter().map(|(&key, demand)| (key, demand.clone())))
    }

    /// How one queue stands.
    ///
    /// # Errors
    /// The queue is unknown.
    pub fn metrics_of(&self, queue: &str) -> Result<QueueMetrics, Error> {
        Ok(self.metrics().swap_remove(self.tree.find(queue)?.index()))
    }

    fn resolve(&mut self, queue: &str, amounts: &Resources) -> Result<(QueueKey, Amounts), Error> {
        amounts.check()?;
        Ok((self.tree.leaf(queue)?, self.tree.measure(amounts, [])))
    }
}
