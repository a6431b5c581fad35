//! The sizes of recent requests.

use super::states::Shape;
use crate::model::OrderedMap;

/// A request counts about a third as much once this many more have come.
const MEMORY: f64 = 4096.0;

/// How many shapes with devices, and how many without, are kept. The commonest stay.
const MAX_SHAPES: usize = 512;

/// How often each shape has been asked for lately.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    weights: OrderedMap<Shape, f64>,
    /// How many units have come since it last aged.
    fresh: f64,
}

impl Tally {
    /// Each shape and its weight, commonest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&Shape, f64)> + Clone {
        self.weights.iter().map(|(shape, &weight)| (shape, weight))
    }

    /// Each shape, and its part of all the devices asked for.
    pub(super) fn by_demand(&self) -> impl Iterator<Item = (&Shape, f64)> + Clone {
        let all: f64 = self.iter().map(|(shape, weight)| weight * shape.devices()).sum();
        self.iter().map(move |(shape, weight)| (shape, weight * shape.devices() / all))
    }

    fn age(&mut self) {
        self.weights.sort_by(|_, a, _, b| b.total_cmp(a));
        self.weights.truncate(MAX_SHAPES);
        let kept = MEMORY / (MEMORY + std::mem::take(&mut self.fresh));
        self.weights.retain(|_, weight| {
            *weight *= kept;
            *weight > 1.0 / MEMORY
        });
    }
}

/// The requests with devices are kept apart, so that a flood of others cannot push them out.
#[derive(Clone, Debug, Default)]
pub(super) struct Mix {
    pub(super) with_devices: Tally,
    pub(super) plain: Tally,
}

impl Mix {
    pub(super) fn record(&mut self, shape: &Shape) {
        let tally = if shape.request.is_some() { &mut self.with_devices } else { &mut self.plain };
        tally.fresh += 1.0;
        match tally.weights.get_mut(shape) {
            Some(weight) => *weight += 1.0,
            None => _ = tally.weights.insert(shape.clone(), 1.0),
        }
    }

    /// Lets old requests fade, so that the mix follows a workload that changes.
    pub(super) fn age(&mut self) {
        self.with_devices.age();
        self.plain.age();
    }
}
