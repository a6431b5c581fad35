//! How a queue stands.

use crate::model::Resources;

/// What a queue and those below it hold and want. Fractions of a device are rounded up.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QueueMetrics {
    pub(super) name: String,
    pub(super) guarantee: Resources,
    pub(super) used: Resources,
    pub(super) demand: Resources,
    pub(super) share: f64,
    pub(super) borrowed: f64,
}

impl QueueMetrics {
    /// The queue's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its guarantee, which is at least the sum of its children's.
    pub fn guarantee(&self) -> &Resources {
        &self.guarantee
    }

    /// What it holds.
    pub fn used(&self) -> &Resources {
        &self.used
    }

    /// What it waits for.
    pub fn demand(&self) -> &Resources {
        &self.demand
    }

    /// The largest fraction that it holds of any of the cluster's resources.
    pub fn share(&self) -> f64 {
        self.share
    }

    /// The same, counting only what it holds beyond its guarantee.
    pub fn borrowed(&self) -> f64 {
        self.borrowed
    }
}
