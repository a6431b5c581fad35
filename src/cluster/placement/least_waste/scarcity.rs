//! Premiums on what only some nodes can give: a certain model, or many devices at once.
//!
//! Both follow from *pressure*: what such requests would ask for by the time that the cluster is
//! full, over what is there for them. Above 1, some of them will be turned away.

use smallvec::SmallVec;

use super::mix::Tally;
use super::states::{Cluster, Free, Shape, Sorts, fraction};

/// A model has a steep premium above this pressure, and a slight one from the start.
const MODEL_TIGHT: f64 = 0.7;
const MODEL_STEEP: f64 = 0.5;
const MODEL_SLIGHT: f64 = 0.015;
const MODEL_MAX_PRESSURE: f64 = 1.5;

/// The premium on a device that a large request could use, by pressure and by its square.
const LARGE_LINEAR: f64 = 0.02;
const LARGE_SQUARE: f64 = 0.06;
const LARGE_MAX_PRESSURE: f64 = 2.0;

/// Large requests come in lumps, so a few more devices' worth are expected than are free.
const LARGE_MARGIN: f64 = 25.0;

/// How many shapes of large request are looked after. Those that ask for the most are.
const MAX_LARGE: usize = 16;

/// The premium on each sort of device, as a part of its worth. `urgency` scales every pressure.
pub(super) fn model_premiums(
    mix: &Tally,
    cluster: &Cluster<'_>,
    sorts: &Sorts,
    urgency: f64,
) -> Vec<f64> {
    let mut free = vec![0.0; sorts.len()];
    for &(state, nodes) in cluster {
        for gap in &state.gaps {
            free[gap.sort] += nodes * f64::from(gap.devices) * fraction(gap.parts);
        }
    }
    let all_free: f64 = free.iter().sum();
    let mut pressures = vec![0.0; sorts.len()];
    for (shape, part) in mix.by_demand() {
        let serving = sorts.serving(shape);
        if serving.contains(&false) {
            let served = || (0..sorts.len()).filter(|&sort| serving[sort]);
            let supply = 1.0 + served().map(|sort| free[sort]).sum::<f64>();
            served().for_each(|sort| pressures[sort] += part * all_free * urgency / supply);
        }
    }
    let premium = |pressure: f64| {
        let pressure = pressure.min(MODEL_MAX_PRESSURE);
        MODEL_SLIGHT * pressure + MODEL_STEEP * (pressure - MODEL_TIGHT).max(0.0)
    };
    pressures.into_iter().map(premium).collect()
}

/// A shape that takes several devices.
#[derive(Clone, Debug)]
struct Large {
    count: u32,
    per_device: f64,
    per_millicore: f64,
    per_byte: f64,
    serving: SmallVec<[bool; 16]>,
    /// What room for one is worth.
    premium: f64,
}

impl Large {
    fn new(shape: &Shape, sorts: &Sorts) -> Self {
        let per = |need: u64| 1.0 / (need as f64).max(1e-6);
        Self {
            count: shape.count(),
            per_device: per(shape.count().into()),
            per_millicore: per(shape.millicores),
            per_byte: per(shape.memory),
            serving: sorts.serving(shape),
            premium: 0.0,
        }
    }

    /// How many requests of this shape fit in `free`. Adding 0.5 keeps a rounding error from losing
    /// an exact fit.
    #[inline]
    fn room(&self, free: &Free, sort: usize) -> f64 {
        if self.serving.get(sort) != Some(&true) {
            return 0.0;
        }
        let room = ((f64::from(free.idle) + 0.5) * self.per_device)
            .min((free.millicores + 0.5) * self.per_millicore)
            .min((free.memory + 0.5) * self.per_byte);
        f64::from(room as u32)
    }
}

/// The premiums on room for requests that take several devices, fewest devices first.
#[derive(Clone, Debug, Default)]
pub(super) struct LargeRequests(Vec<Large>);

impl LargeRequests {
    /// `free` is how many devices the cluster has free, and `urgency` scales every pressure.
    pub(super) fn new(
        mix: &Tally,
        cluster: &Cluster<'_>,
        sorts: &Sorts,
        free: f64,
        urgency: f64,
    ) -> Self {
        let mut shapes: Vec<_> = mix.by_demand().filter(|(shape, _)| shape.count() > 1).collect();
        shapes.sort_by(|a, b| b.1.total_cmp(&a.1));
        let price = |(shape, part): (&Shape, f64)| {
            let large = Large::new(shape, sorts);
            let rooms = cluster.iter().map(|(s, nodes)| nodes * large.room(&s.free, s.main_sort()));
            let supply = rooms.sum::<f64>() * shape.devices();
            (supply > 0.0).then(|| {
                let asked = part * (free + LARGE_MARGIN) * urgency;
                let pressure = (asked / supply).min(LARGE_MAX_PRESSURE);
                let premium = shape.devices() * pressure * (LARGE_LINEAR + LARGE_SQUARE * pressure);
                Large { premium, ..large }
            })
        };
        let mut priced: Vec<_> = shapes.into_iter().take(MAX_LARGE).filter_map(price).collect();
        priced.sort_by_key(|large| large.count);
        Self(priced)
    }

    /// The premium on a node that has `free`, and idle devices of `sort`.
    #[inline]
    pub(super) fn premium(&self, free: &Free, sort: usize) -> f64 {
        let possible = self.0.iter().take_while(|large| large.count <= free.idle);
        possible.map(|large| large.premium * large.room(free, sort)).sum()
    }
}
