//! The settings of one queue.

use std::collections::BTreeMap;

use crate::model::{Bytes, Error, Resources, check_name};

/// One queue: its place in the tree, and its claims on the cluster.
///
/// Work goes in the queues that have no children. In configuration:
/// `{"name": "vision", "parent": "research", "guarantee": {"named": {"gpu": 64}}, "weight": 2}`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct QueueSpec {
    name: String,
    parent: Option<String>,
    #[cfg_attr(feature = "serde", serde(default))]
    guarantee: Resources,
    #[cfg_attr(feature = "serde", serde(default))]
    limit: Limit,
    #[cfg_attr(feature = "serde", serde(default = "default_weight"))]
    weight: u32,
    #[cfg_attr(feature = "serde", serde(default))]
    order: Order,
}

fn default_weight() -> u32 {
    1
}

impl QueueSpec {
    /// The queue of work that names none. It exists whether or not it is listed.
    pub const DEFAULT: &str = "default";

    /// A queue at the top of the tree, with no guarantee and no limit. No two may share a name.
    pub fn new(name: impl Into<String>) -> Self {
        let (guarantee, limit, order) = Default::default();
        Self { name: name.into(), parent: None, guarantee, limit, weight: default_weight(), order }
    }

    /// Puts it under another queue. It then competes with its siblings for their parent's part.
    #[must_use]
    pub fn with_parent(self, parent: impl Into<String>) -> Self {
        Self { parent: Some(parent.into()), ..self }
    }

    /// Sets what it gets before any queue borrows, and may take back from borrowers. A parent is
    /// guaranteed at least the sum of its children. Default: nothing.
    ///
    /// Only the resources that it names decide whether work is within it. With a guarantee of GPUs
    /// alone, a GPU job is within it whatever cores it takes, and a job with no GPU always borrows.
    #[must_use]
    pub fn with_guarantee(self, guarantee: Resources) -> Self {
        Self { guarantee, ..self }
    }

    /// Sets the most that it may hold, even on an idle cluster. Default: no limit.
    #[must_use]
    pub fn with_limit(self, limit: impl Into<Limit>) -> Self {
        Self { limit: limit.into(), ..self }
    }

    /// Sets its part of the surplus against its siblings' weights. With 0 it borrows only what no
    /// sibling wants. Default: 1.
    #[must_use]
    pub fn with_weight(self, weight: u32) -> Self {
        Self { weight, ..self }
    }

    /// Sets the order of its own work within one priority. Default: by arrival.
    #[must_use]
    pub fn with_order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The queue above it.
    pub fn parent(&self) -> Option<&str> {
        self.parent.as_deref()
    }

    /// The guarantee that was set.
    pub fn guarantee(&self) -> &Resources {
        &self.guarantee
    }

    /// The limit.
    pub fn limit(&self) -> &Limit {
        &self.limit
    }

    /// The weight.
    pub fn weight(&self) -> u32 {
        self.weight
    }

    /// The order of its own work.
    pub fn order(&self) -> Order {
        self.order
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        check_name("queue name", &self.name)?;
        self.guarantee.check()?;
        self.limit.named.keys().try_for_each(|name| check_name("resource name", name))
    }
}

/// The order of a queue's work within one priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Order {
    /// First come, first served.
    #[default]
    Arrival,
    /// The least expected work first: run time multiplied by size. It shortens the mean wait, and
    /// lengthens that of large jobs.
    Shortest,
}

/// The most that a queue may hold. A resource that it does not name has no limit.
///
/// It is written like [`Resources`]: `{"cores": 400, "named": {"gpu": 0}}`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct Limit {
    cores: Option<Millicores>,
    memory: Option<Bytes>,
    named: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(transparent))]
struct Millicores(#[cfg_attr(feature = "serde", serde(with = "crate::model::units::cores"))] u64);

impl Limit {
    /// No limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the cores.
    #[must_use]
    pub fn with_cores(self, cores: u32) -> Self {
        Self { cores: Some(Millicores(u64::from(cores) * 1000)), ..self }
    }

    /// Limits the memory.
    #[must_use]
    pub fn with_memory(self, memory: Bytes) -> Self {
        Self { memory: Some(memory), ..self }
    }

    /// Limits a named resource, or the devices of that name. With 0 the queue may have none.
    #[must_use]
    pub fn with_named(mut self, name: &str, count: u64) -> Self {
        self.named.insert(name.into(), count);
        self
    }

    /// The most cores, in thousandths.
    pub fn millicores(&self) -> Option<u64> {
        self.cores.map(|Millicores(most)| most)
    }

    /// The most memory.
    pub fn memory(&self) -> Option<Bytes> {
        self.memory
    }

    /// Each named resource that is limited, in name order.
    pub fn all_named(&self) -> impl Iterator<Item = (&str, u64)> {
        self.named.iter().map(|(name, most)| (name.as_str(), *most))
    }
}

/// Limits each resource whose amount is not zero.
impl From<Resources> for Limit {
    fn from(most: Resources) -> Self {
        Self {
            cores: (most.millicores() > 0).then(|| Millicores(most.millicores())),
            memory: (most.memory() > Bytes::ZERO).then(|| most.memory()),
            named: most.all_named().map(|(name, count)| (name.into(), count)).collect(),
        }
    }
}
