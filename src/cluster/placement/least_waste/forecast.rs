//! What free resources are worth to the requests still to come.
//!
//! On a node with devices, worth is counted in devices: what is free, less [leftovers](Leftovers),
//! less what is [starved](Starvation) of cores or memory, plus premiums for [scarcity].
//! On other nodes it is counted in requests of the mean size, and only starvation lowers it.

use super::leftovers::Leftovers;
use super::mix::{Mix, Tally};
use super::scarcity::{self, LargeRequests};
use super::starvation::Starvation;
use super::states::{Cluster, Free, Shape, Sorts, State, Unit};
use crate::device::Share;

/// The forecast expects requests for everything that is free, plus this fraction of the cluster.
const OVERSUBSCRIPTION: f64 = 0.18;

/// A node short of memory is mostly short of cores too, so the second shortage counts for less.
const MEMORY_WEIGHT: f64 = 0.4;

/// The cost of each free device on the chosen node. It settles near ties for the fuller node.
const TIGHTNESS: f64 = 0.0003;

/// The same for each mean request's worth of room on a node without devices.
const PLAIN_TIGHTNESS: f64 = 0.01;

/// These apply when work ends as fast as it starts. Releases then keep opening new gaps, and large
/// requests depend on some nodes being left to empty. So the forecast looks less far ahead, puts a
/// higher price on what is scarce, and favours full nodes more.
const STEADY_HORIZON: f64 = 0.07;
const STEADY_URGENCY: f64 = 5.0;
const STEADY_TIGHTNESS: f64 = 0.01;

/// How much of the count of devices placed and released carries over each renewal.
const FLOW_KEPT: f64 = 0.7;

/// Tells a cluster that is filling from one in which work also ends.
#[derive(Clone, Debug, Default)]
struct Flow {
    placed: f64,
    released: f64,
    /// What would be free if nothing had been released since the last renewal.
    expected_free: Option<f64>,
}

impl Flow {
    /// The part of what was lately placed that no release made up for.
    fn growth(&mut self, free: f64) -> f64 {
        self.released += (free - self.expected_free.replace(free).unwrap_or(free)).max(0.0);
        let growth = 1.0 - (self.released / (self.placed + 1e-3)).min(1.0);
        self.placed *= FLOW_KEPT;
        self.released *= FLOW_KEPT;
        growth
    }
}

/// The forecast for nodes without devices.
#[derive(Clone, Debug, Default)]
struct Plain {
    cores_without_memory: Starvation,
    memory_without_cores: Starvation,
    /// How many requests of the mean size a unit of each resource serves.
    per_millicore: f64,
    per_byte: f64,
}

impl Plain {
    fn new(mix: &Tally) -> Self {
        let asked = mix.iter().map(|(s, n)| (n * s.millicores as f64, n * s.memory as f64));
        let requests: f64 = mix.iter().map(|(_, weight)| weight).sum();
        let per = |all: f64| if all > 0.0 { requests / all } else { 0.0 };
        Self {
            per_millicore: per(asked.clone().map(|(cores, _)| cores).sum()),
            per_byte: per(asked.clone().map(|(_, memory)| memory).sum()),
            cores_without_memory: Starvation::new(asked.clone()),
            memory_without_cores: Starvation::new(asked.map(|(cores, memory)| (memory, cores))),
        }
    }

    #[inline]
    fn starved(&self, &Free { millicores, memory, .. }: &Free) -> f64 {
        self.per_millicore * self.cores_without_memory.of(millicores, memory)
            + self.per_byte * self.memory_without_cores.of(memory, millicores)
    }

    #[inline]
    fn room(&self, free: &Free) -> f64 {
        self.per_millicore * free.millicores + self.per_byte * free.memory
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Forecast {
    flow: Flow,
    leftovers: Leftovers,
    without_cores: Starvation,
    without_memory: Starvation,
    model_premiums: Vec<f64>,
    large: LargeRequests,
    tightness: f64,
    plain: Plain,
}

impl Forecast {
    pub(super) fn record_placed(&mut self, devices: f64) {
        self.flow.placed += devices;
        self.flow.expected_free = self.flow.expected_free.map(|free| free - devices);
    }

    pub(super) fn renew(&mut self, mix: &Mix, cluster: &Cluster<'_>, sorts: &Sorts) {
        self.plain = Plain::new(&mix.plain);
        let mix = &mix.with_devices;
        let total = |of: fn(&State) -> f64| cluster.iter().map(|(s, n)| n * of(s)).sum::<f64>();
        let (free, all) = (total(|state| state.free_devices), total(|state| state.devices as f64));
        if all == 0.0 {
            return;
        }
        let growth = self.flow.growth(free);
        let blend = |filling: f64, steady: f64| growth * filling + (1.0 - growth) * steady;
        let starvation = |feed: fn(&Shape) -> u64| {
            Starvation::new(mix.iter().map(|(s, n)| (n * s.devices(), n * feed(s) as f64)))
        };

        let horizon = (free + OVERSUBSCRIPTION * all) * blend(1.0, STEADY_HORIZON);
        let urgency = blend(1.0, STEADY_URGENCY);
        self.leftovers.renew(mix, cluster, horizon, growth);
        self.without_cores = starvation(|shape| shape.millicores);
        self.without_memory = starvation(|shape| shape.memory);
        self.model_premiums = scarcity::model_premiums(mix, cluster, sorts, urgency);
        self.large = LargeRequests::new(mix, cluster, sorts, free, urgency);
        self.tightness = blend(TIGHTNESS, STEADY_TIGHTNESS);
    }

    /// Fills in the parts of `state` that depend on the forecast.
    pub(super) fn appraise(&self, state: &mut State) {
        state.free.usable = 0.0;
        for gap in &mut state.gaps {
            gap.usable = self.leftovers.usable(gap.parts);
            state.free.usable += f64::from(gap.devices) * gap.usable;
        }
        state.premium = self.large.premium(&state.free, state.main_sort());
        state.starved = self.starved(state, &state.free);
    }

    /// The least that placing `unit` can lower a node's worth, and the size of the device gap that
    /// it must use for that. `None` if every loss would be above `limit`.
    #[inline]
    pub(super) fn least_loss(
        &self,
        state: &State,
        unit: &Unit<'_>,
        mut limit: f64,
    ) -> Option<(f64, u64)> {
        let left = Free {
            millicores: state.free.millicores - unit.millicores,
            memory: state.free.memory - unit.memory,
            ..state.free
        };
        let looseness = match state.devices {
            0 => PLAIN_TIGHTNESS * self.plain.room(&left),
            _ => self.tightness * state.free_devices,
        };
        if unit.count == 0 {
            return self.loss(state, &left, looseness, limit).map(|loss| (loss, 0));
        }
        let mut least = None;
        let gaps = state.gaps.iter().take_while(|gap| gap.parts >= unit.parts);
        for gap in gaps.filter(|gap| unit.accepts(gap)) {
            let rest = self.leftovers.usable(gap.parts - unit.parts);
            let used = f64::from(unit.count) * (gap.usable - rest);
            let price = 1.0 + self.model_premiums.get(gap.sort).unwrap_or(&0.0);
            let opened = if gap.parts == Share::PARTS { unit.count } else { 0 };
            let left = Free { idle: left.idle - opened, usable: left.usable - used, ..left };
            if let Some(loss) = self.loss(state, &left, looseness + price * used, limit) {
                (least, limit) = (Some((loss, gap.parts)), loss);
            }
        }
        least
    }

    /// Adds to `direct` what else is lost when `state` is reduced to `left`. Each step can only
    /// raise the loss, so most nodes are out before the dearer ones.
    #[inline(always)]
    fn loss(&self, state: &State, left: &Free, direct: f64, limit: f64) -> Option<f64> {
        let within = |loss: f64| (loss <= limit).then_some(loss);
        let loss = within(direct - state.starved)?;
        let loss = within(loss + self.starved(state, left))?;
        within(loss + (state.premium - self.large.premium(left, state.main_sort())))
    }

    #[inline(always)]
    fn starved(&self, state: &State, free: &Free) -> f64 {
        if state.devices == 0 {
            return self.plain.starved(free);
        }
        self.without_cores.of(free.usable, free.millicores)
            + self.without_memory.of(free.usable, free.memory) * MEMORY_WEIGHT
    }
}
