//! How much of a device will be left over, in slivers that no share fits.
//!
//! A device with a gap tries the sizes of share that fit it, best outcome first. Whether it gets
//! one depends on how many of that size are coming and on how many other gaps want them. So a gap
//! of 0.53 is cheap to make while shares of 0.47 are plentiful, and dear once many such gaps wait.

use super::mix::Tally;
use super::states::{Cluster, fraction};
use crate::device::Share;

/// Shares and gaps are rounded down to this many steps of a device.
const STEPS: usize = 200;

/// A size is taken to have this many rivals for each device in the cluster, beyond those counted.
/// It keeps rare sizes from looking certain.
const UNSEEN_RIVALS: f64 = 0.004;

/// Chances and rivals depend on each other. They carry over, so a few rounds a renewal settle them.
const ROUNDS: usize = 2;

#[inline]
fn steps(parts: u64) -> usize {
    (parts / (Share::PARTS / STEPS as u64)) as usize
}

/// A size of share, in steps, and the chance that a gap which wants one gets it.
#[derive(Clone, Copy)]
struct Offer {
    size: usize,
    chance: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Leftovers {
    /// For each gap, the fraction of a device that is expected to stay unused.
    waste: [f64; STEPS + 1],
    /// For each size, how many gaps want it.
    rivals: [f64; STEPS + 1],
}

impl Default for Leftovers {
    fn default() -> Self {
        Self { waste: [0.0; STEPS + 1], rivals: [0.0; STEPS + 1] }
    }
}

impl Leftovers {
    /// How much of a gap of `parts` is expected to be used, in devices.
    #[inline]
    pub(super) fn usable(&self, parts: u64) -> f64 {
        fraction(parts) - self.waste[steps(parts)]
    }

    /// Looks ahead to requests for `horizon` devices. `growth` is 1 while nothing is released.
    pub(super) fn renew(&mut self, mix: &Tally, cluster: &Cluster<'_>, horizon: f64, growth: f64) {
        let mut coming = [0.0; STEPS + 1];
        for (shape, part) in mix.by_demand() {
            coming[steps(shape.parts()).max(1)] += horizon * part / fraction(shape.parts());
        }
        let (mut gaps, mut devices) = ([0.0; STEPS + 1], 0.0);
        for &(state, nodes) in cluster {
            devices += nodes * state.devices as f64;
            for gap in state.gaps.iter().filter(|gap| gap.parts < Share::PARTS) {
                gaps[steps(gap.parts)] += nodes * f64::from(gap.devices);
            }
        }
        let sizes = || (1..=STEPS).rev().filter(|&size| coming[size] > 0.0);
        for _ in 0..ROUNDS {
            let offer = |size: usize| {
                let each = coming[size] / (self.rivals[size] + UNSEEN_RIVALS * devices + 1.0);
                // The chance of at least one arrival is 1 - e^-x, here with the series cut short.
                Offer { size, chance: 1.0 - 1.0 / (1.0 + each + each * each / 2.0) }
            };
            let offers: Vec<_> = sizes().map(offer).collect();
            let wishes = self.rank_offers(&offers);
            self.count_rivals(&wishes, gaps);
        }

        // An idle device does not get to choose: whatever fits nowhere else opens it. Where work
        // also ends, it is idle again soon, and nothing is gained by opening it early.
        let opened: f64 = sizes().map(|size| coming[size] * self.waste[STEPS - size]).sum();
        let all: f64 = coming.iter().sum();
        self.waste[STEPS] = if all > 0.0 { growth * opened / all } else { 0.0 };
    }

    /// Works out each gap's waste from that of smaller ones, and returns its offers, best first.
    fn rank_offers(&mut self, offers: &[Offer]) -> Vec<Vec<Offer>> {
        let rank = |gap: usize| {
            let mut wishes: Vec<_> = offers.iter().filter(|o| o.size <= gap).copied().collect();
            let after = |offer: &Offer| self.waste[gap - offer.size];
            wishes.sort_by(|a, b| after(a).total_cmp(&after(b)));
            let (mut waste, mut unserved) = (0.0, 1.0);
            for offer in &wishes {
                waste += unserved * offer.chance * after(offer);
                unserved *= 1.0 - offer.chance;
            }
            self.waste[gap] = waste + unserved * gap as f64 / STEPS as f64;
            wishes
        };
        (0..STEPS).map(rank).collect()
    }

    /// Follows the cluster's gaps as they shrink, and counts how many ask for each size.
    fn count_rivals(&mut self, wishes: &[Vec<Offer>], mut gaps: [f64; STEPS + 1]) {
        // Going only half way to the new count keeps it from swinging between two sizes.
        self.rivals.iter_mut().for_each(|rivals| *rivals /= 2.0);
        for (gap, wishes) in wishes.iter().enumerate().rev() {
            let mut unserved = gaps[gap];
            for &Offer { size, chance } in wishes {
                self.rivals[size] += unserved / 2.0;
                gaps[gap - size] += unserved * chance;
                unserved *= 1.0 - chance;
            }
        }
    }
}
