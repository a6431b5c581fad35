//! The tree of queues, and what each holds.
//!
//! Whatever is entered for a queue is entered for every queue above it too.

use std::iter::successors;

use super::amounts::{Amounts, Names, Resource};
use super::ratio::Ratio;
use super::{Order, QueueMetrics, QueueSpec};
use crate::model::{Error, Map, Resources};
use crate::support::{Key, Slab, keys};

const MAX_QUEUES: usize = 100_000;
const MAX_DEPTH: usize = 16;

keys! {
    /// A queue, until the tree is configured anew.
    pub(crate) struct QueueKey;
}

/// Which of a queue's accounts an entry goes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ledger {
    /// What it holds now.
    Used,
    /// What it will hold once the evictions under way are over. Order and guarantees follow this
    /// one, so that no room is reclaimed twice.
    Settled,
    Both,
    /// The part of `Settled` that is room kept for takers, which have not started.
    Promised,
}

#[derive(Clone, Debug)]
struct Queue {
    spec: QueueSpec,
    parent: Option<QueueKey>,
    is_leaf: bool,
    guarantee: Amounts,
    limit: Vec<(Resource, u128)>,
    used: Amounts,
    settled: Amounts,
    promised: Amounts,
    /// Counts up as queues are served, so that equals take turns.
    last_served: u64,
    /// If set, it goes by this among its siblings, whatever it borrows.
    arrival: Option<u64>,
}

/// One queue's limit on one resource.
pub(crate) type Bound = (QueueKey, Resource);

/// How many more of some amounts a queue's limits allow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Headroom {
    pub(crate) times: u32,
    /// The tightest limit.
    pub(crate) bound: Option<Bound>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct QueueTree {
    queues: Slab<QueueKey, Queue>,
    by_name: Map<String, QueueKey>,
    names: Names,
    capacity: Amounts,
    has_guarantees: bool,
    /// How many queues have a limit.
    limited: usize,
    served: u64,
}

impl QueueTree {
    /// A tree of `specs` in which nothing is held, on the same cluster as this one.
    pub(crate) fn configured(&self, specs: &[QueueSpec]) -> Result<Self, Error> {
        if specs.len() > MAX_QUEUES {
            return Err(Error::too_large("the number of queues", specs.len(), MAX_QUEUES));
        }
        let (names, capacity) = (self.names.clone(), self.capacity.clone());
        let mut tree = Self { names, capacity, ..Self::default() };
        specs.iter().try_for_each(|spec| tree.insert(spec.clone()))?;
        if !tree.by_name.contains_key(QueueSpec::DEFAULT) {
            tree.insert(QueueSpec::new(QueueSpec::DEFAULT))?;
        }
        tree.link()?;
        tree.leaf(QueueSpec::DEFAULT)
            .map_err(|_| Error::invalid("queue", QueueSpec::DEFAULT, "cannot be a parent"))?;
        tree.sum_guarantees()?;
        Ok(tree)
    }

    fn insert(&mut self, spec: QueueSpec) -> Result<(), Error> {
        spec.check()?;
        if self.by_name.insert(spec.name().into(), self.queues.next_key()).is_some() {
            return Err(Error::conflict("queue", spec.name(), "is listed twice"));
        }
        self.push(spec);
        Ok(())
    }

    /// Adds a nameless leaf under a queue that takes work, such as one for each group of tasks.
    /// With an `arrival`, such leaves are served first come.
    pub(crate) fn add_member(
        &mut self,
        queue: &str,
        spec: QueueSpec,
        arrival: Option<u64>,
    ) -> Result<QueueKey, Error> {
        let (parent, key) = (self.leaf(queue)?, self.push(spec));
        (self.queues[key].parent, self.queues[key].arrival) = (Some(parent), arrival);
        Ok(key)
    }

    /// Removes what [`add_member`](Self::add_member) added, with all that it holds.
    pub(crate) fn remove_member(&mut self, key: QueueKey) {
        self.subtract(key, &self.queues[key].used.clone(), Ledger::Both);
        self.limited -= usize::from(!self.queues.remove(key).limit.is_empty());
    }

    fn push(&mut self, spec: QueueSpec) -> QueueKey {
        let guarantee = self.names.measure(spec.guarantee(), []);
        self.has_guarantees |= !guarantee.is_empty();
        let (limit, (parent, used, settled, promised)) =
            (self.names.bounds(spec.limit()), Default::default());
        self.limited += usize::from(!limit.is_empty());
        let is_leaf = true;
        self.queues.insert(Queue {
            spec,
            parent,
            is_leaf,
            guarantee,
            limit,
            used,
            settled,
            promised,
            last_served: 0,
            arrival: None,
        })
    }

    fn link(&mut self) -> Result<(), Error> {
        for key in self.keys() {
            if let Some(name) = self.queues[key].spec.parent() {
                let parent = self.find(name).map_err(|_| Error::unknown("parent queue", name))?;
                self.queues[key].parent = Some(parent);
                self.queues[parent].is_leaf = false;
            }
        }
        let Some(key) = self.keys().find(|&key| self.path(key).nth(MAX_DEPTH).is_some()) else {
            return Ok(());
        };
        let rule = format_args!("is its own ancestor, or more than {MAX_DEPTH} levels deep");
        Err(Error::invalid("queue", self.name(key), rule))
    }

    fn sum_guarantees(&mut self) -> Result<(), Error> {
        let mut deepest_first = Vec::from_iter(self.keys());
        deepest_first.sort_by_cached_key(|&key| std::cmp::Reverse(self.path(key).count()));
        let mut of_children = vec![Amounts::default(); self.queues.len()];
        for key in deepest_first {
            let queue = &mut self.queues[key];
            queue.guarantee.cover(&of_children[key.index()]);
            if let Some(parent) = queue.parent {
                of_children[parent.index()].add(&queue.guarantee);
            }
            if let Some(&(it, _)) =
                queue.limit.iter().find(|&&(it, most)| queue.guarantee.get(it) > most)
            {
                let rule = format!("is guaranteed more {} than its limit", self.names.name(it));
                return Err(Error::conflict("queue", queue.spec.name(), rule));
            }
        }
        Ok(())
    }

    /// Every queue of a tree that has no [members](Self::add_member).
    pub(crate) fn keys(&self) -> impl Iterator<Item = QueueKey> + use<> {
        (0..self.queues.len()).map(QueueKey::new)
    }

    pub(crate) fn find(&self, name: &str) -> Result<QueueKey, Error> {
        self.by_name.get(name).copied().ok_or_else(|| Error::unknown("queue", name))
    }

    /// The queue of this name, if work may go in it.
    pub(crate) fn leaf(&self, name: &str) -> Result<QueueKey, Error> {
        match self.find(name)? {
            key if self.queues[key].is_leaf => Ok(key),
            _ => Err(Error::invalid("queue", name, "has queues below it, so it takes no work")),
        }
    }

    pub(super) fn is_leaf(&self, key: QueueKey) -> bool {
        self.queues[key].is_leaf
    }

    pub(crate) fn name(&self, key: QueueKey) -> &str {
        self.queues[key].spec.name()
    }

    pub(crate) fn resource_name(&self, resource: Resource) -> &str {
        self.names.name(resource)
    }

    pub(crate) fn order(&self, key: QueueKey) -> Order {
        self.queues[key].spec.order()
    }

    pub(super) fn parent(&self, key: QueueKey) -> Option<QueueKey> {
        self.queues[key].parent
    }

    /// `key`, and then each queue above it.
    #[inline]
    pub(crate) fn path(&self, key: QueueKey) -> impl Iterator<Item = QueueKey> + Clone {
        successors(Some(key), |&key| self.queues[key].parent)
    }

    /// Whether `key` is `ancestor`, or below it.
    pub(crate) fn is_under(&self, key: QueueKey, ancestor: QueueKey) -> bool {
        self.path(key).any(|it| it == ancestor)
    }

    pub(crate) fn is_limited(&self, key: QueueKey) -> bool {
        !self.queues[key].limit.is_empty()
    }

    pub(crate) fn has_limits(&self) -> bool {
        self.limited > 0
    }

    pub(crate) fn has_guarantees(&self) -> bool {
        self.has_guarantees
    }

    /// `resources`, and so many parts of each of `devices`.
    #[inline]
    pub(crate) fn measure<'a>(
        &mut self,
        resources: &'a Resources,
        devices: impl IntoIterator<Item = (&'a str, u128)>,
    ) -> Amounts {
        self.names.measure(resources, devices)
    }

    /// All that the cluster has.
    pub(crate) fn capacity_mut(&mut self) -> &mut Amounts {
        &mut self.capacity
    }

    pub(crate) fn held(&self, key: QueueKey, ledger: Ledger) -> &Amounts {
        match ledger {
            Ledger::Settled => &self.queues[key].settled,
            Ledger::Promised => &self.queues[key].promised,
            Ledger::Used | Ledger::Both => &self.queues[key].used,
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, key: QueueKey, amounts: &Amounts, ledger: Ledger) {
        self.served += u64::from(matches!(ledger, Ledger::Used | Ledger::Both));
        let served = self.served;
        self.enter(key, ledger, |held| held.add(amounts), Some(served));
    }

    #[inline]
    pub(crate) fn subtract(&mut self, key: QueueKey, amounts: &Amounts, ledger: Ledger) {
        self.enter(key, ledger, |held| held.subtract(amounts), None);
    }

    #[inline]
    fn enter(
        &mut self,
        key: QueueKey,
        ledger: Ledger,
        change: impl Fn(&mut Amounts),
        served: Option<u64>,
    ) {
        let mut next = Some(key);
        while let Some(queue) = next.map(|key| &mut self.queues[key]) {
            if matches!(ledger, Ledger::Used | Ledger::Both) {
                change(&mut queue.used);
                queue.last_served = served.unwrap_or(queue.last_served);
            }
            if ledger != Ledger::Used {
                change(&mut queue.settled);
            }
            if ledger == Ledger::Promised {
                change(&mut queue.promised);
            }
            next = queue.parent;
        }
    }

    /// How many times `ask` fits under the limits of `key` and of the queues above it. With no
    /// ledger, that is if they held nothing.
    #[inline]
    pub(crate) fn headroom(
        &self,
        key: QueueKey,
        ask: &Amounts,
        ledger: Option<Ledger>,
    ) -> Headroom {
        let mut least = Headroom { times: u32::MAX, bound: None };
        for key in self.path(key).take_while(|_| self.has_limits()) {
            let queue = &self.queues[key];
            for &(resource, most) in &queue.limit {
                let held = match ledger {
                    Some(Ledger::Both) => queue.used.get(resource).max(queue.settled.get(resource)),
                    Some(ledger) => self.held(key, ledger).get(resource),
                    None => 0,
                };
                let times = times(most.saturating_sub(held), ask.get(resource));
                if times < least.times {
                    least = Headroom { times, bound: Some((key, resource)) };
                }
            }
        }
        least
    }

    /// As much of `resources` as fits under the limits of `key` and above, or `None` if there are none.
    pub(crate) fn within_limits(&self, key: QueueKey, resources: &Resources) -> Option<Resources> {
        let queues = self.path(key).map(|key| &self.queues[key]);
        let rooms = queues.flat_map(|it| {
            it.limit
                .iter()
                .map(|&(resource, most)| (resource, most.saturating_sub(it.used.get(resource))))
        });
        rooms.fold(None, |within, (resource, room)| {
            Some(self.names.cap(within.unwrap_or_else(|| resources.clone()), resource, room))
        })
    }

    /// How many times `ask` fits in what is left of the guarantee of `key` itself.
    fn guaranteed_at(&self, key: QueueKey, ask: &Amounts) -> u32 {
        let Queue { guarantee, settled, .. } = &self.queues[key];
        let named = guarantee.iter().filter(|&(resource, _)| ask.get(resource) > 0);
        let left = named.map(|(it, owed)| times(owed.saturating_sub(settled.get(it)), ask.get(it)));
        left.min().unwrap_or(0)
    }

    /// Whether `ask` fits once in what is left of the guarantee of `key` itself. It needs no division.
    #[inline]
    pub(crate) fn is_guaranteed_at(&self, key: QueueKey, ask: &Amounts) -> bool {
        let Queue { guarantee, settled, .. } = &self.queues[key];
        let named = guarantee.iter().filter(|&(resource, _)| ask.get(resource) > 0);
        let fits = named.map(|(it, owed)| owed.saturating_sub(settled.get(it)) >= ask.get(it));
        fits.min().unwrap_or(false)
    }

    /// How many times `ask` fits in the guarantee of `key`, or of a queue above it.
    pub(crate) fn guaranteed(&self, key: QueueKey, ask: &Amounts) -> u32 {
        self.path(key).map(|key| self.guaranteed_at(key, ask)).max().unwrap_or(0)
    }

    /// The lowest queue from `key` upwards whose guarantee has room for `ask`.
    pub(crate) fn guarantor(&self, key: QueueKey, ask: &Amounts) -> Option<QueueKey> {
        self.path(key).find(|&key| self.is_guaranteed_at(key, ask))
    }

    /// The highest queue on `taker`'s path that does not contain `giver`.
    pub(crate) fn branch(&self, taker: QueueKey, giver: QueueKey) -> Option<QueueKey> {
        self.path(taker).take_while(|&key| !self.is_under(giver, key)).last()
    }

    /// Whether `taker` would stay within its guarantee with `ask`. The guarantee that counts is
    /// that of its [branch](Self::branch).
    pub(crate) fn has_claim_against(
        &self,
        taker: QueueKey,
        ask: &Amounts,
        giver: QueueKey,
    ) -> bool {
        self.branch(taker, giver).is_some_and(|branch| self.is_guaranteed_at(branch, ask))
    }

    /// Whether `giver` is above the guarantee of every queue on its path that does not contain
    /// `taker`, in a resource that `held` uses. Room that is only promised does not count, and
    /// neither does what `uncounted` has for a queue.
    pub(crate) fn borrows_from(
        &self,
        giver: QueueKey,
        held: &Amounts,
        taker: QueueKey,
        uncounted: Option<&Map<QueueKey, Amounts>>,
    ) -> bool {
        self.path(giver).take_while(|&key| !self.is_under(taker, key)).all(|key| {
            let Queue { guarantee, settled, promised, .. } = &self.queues[key];
            let mut named = guarantee.iter().filter(|&(it, _)| held.get(it) > 0).peekable();
            let uncounted =
                |it| uncounted.and_then(|all| all.get(&key)).map_or(0, |own| own.get(it));
            let counted = |it| settled.get(it).saturating_sub(promised.get(it) + uncounted(it));
            named.peek().is_none() || named.any(|(it, owed)| counted(it) > owed)
        })
    }

    /// Whether `amounts` held in `queue` count against the limit of `key` on `resource`.
    pub(crate) fn counts_against(
        &self,
        (key, resource): Bound,
        queue: QueueKey,
        amounts: &Amounts,
    ) -> bool {
        amounts.get(resource) > 0 && self.is_under(queue, key)
    }

    /// The largest fraction of the cluster that `amounts` are, scaled to a whole number.
    pub(crate) fn size(&self, amounts: &Amounts) -> u64 {
        (self.dominant(amounts.iter()).approximate() * 1e15) as u64
    }

    fn dominant(&self, amounts: impl Iterator<Item = (Resource, u128)>) -> Ratio {
        let share = |(resource, amount)| Ratio::new(amount, self.capacity.get(resource));
        amounts.map(share).max().unwrap_or(Ratio::ZERO)
    }

    fn beyond_guarantee(&self, key: QueueKey, ledger: Ledger) -> Ratio {
        let guarantee = &self.queues[key].guarantee;
        let held = self.held(key, ledger).iter();
        self.dominant(held.map(|(it, held)| (it, held.saturating_sub(guarantee.get(it)))))
    }

    /// How far `key` has come against its siblings. The lowest is served next.
    pub(crate) fn rank(&self, key: QueueKey, ranking: super::Ranking) -> Rank {
        let Queue { guarantee, settled, spec, last_served, arrival, .. } = &self.queues[key];
        let fill = match ranking {
            super::Ranking::GuaranteesFirst => {
                let fills = guarantee.iter().map(|(it, owed)| Ratio::new(settled.get(it), owed));
                fills.max().filter(|fill| fill.is_under_one())
            }
            super::Ranking::Borrowing => None,
        };
        let (tier, ratio) = match (fill, spec.weight()) {
            (Some(fill), _) => (Tier::UnderGuarantee, fill),
            _ if arrival.is_some() => (Tier::Borrowing, Ratio::ZERO),
            (None, 0) => (Tier::Weightless, self.beyond_guarantee(key, Ledger::Settled)),
            (None, weight) => {
                (Tier::Borrowing, self.beyond_guarantee(key, Ledger::Settled).over(weight))
            }
        };
        Rank { tier, ratio, last_served: arrival.unwrap_or(*last_served) }
    }

    /// The metrics of every queue, given what is wanted in the leaves.
    pub(crate) fn metrics(
        &self,
        demands: impl IntoIterator<Item = (QueueKey, Amounts)>,
    ) -> Vec<QueueMetrics> {
        let mut wanted = vec![Amounts::default(); self.queues.len()];
        for (leaf, demand) in demands {
            self.path(leaf).for_each(|key| wanted[key.index()].add(&demand));
        }
        let describe = |(key, queue): (QueueKey, &Queue)| QueueMetrics {
            name: queue.spec.name().into(),
            guarantee: self.names.resources(&queue.guarantee),
            used: self.names.resources(&queue.used),
            demand: self.names.resources(&wanted[key.index()]),
            share: self.dominant(queue.used.iter()).approximate(),
            borrowed: self.beyond_guarantee(key, Ledger::Used).approximate(),
        };
        self.queues.iter().map(describe).collect()
    }
}

/// A queue's place among its siblings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    tier: Tier,
    ratio: Ratio,
    last_served: u64,
}

impl Rank {
    /// Stands in until a queue has been ranked.
    pub(super) const UNKNOWN: Self =
        Self { tier: Tier::Weightless, ratio: Ratio::ZERO, last_served: 0 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    UnderGuarantee,
    Borrowing,
    Weightless,
}

fn times(room: u128, need: u128) -> u32 {
    room.checked_div(need).and_then(|times| times.try_into().ok()).unwrap_or(u32::MAX)
}
