//! Generated workloads, on which the policy is held against `Pack`.

use std::collections::BTreeMap;

use wharfinger::cluster::{NodeOrder, Pack, Placement};

use super::*;

/// A request, and how much it takes of the resource that is being measured.
type Work = (ClaimRequest, u64);

struct Workload {
    /// Cores, GiB and GPUs. There are 16 nodes of each.
    nodes: &'static [(u32, u64, u32)],
    capacity: u64,
    draw: fn(&mut fastrand::Rng) -> Work,
}

const GPUS: Workload = Workload {
    nodes: &[(64, 256, 8), (96, 384, 8), (64, 256, 2), (32, 128, 4)],
    capacity: 16 * 22 * 100,
    draw: |random| {
        let cores = random.u32(2..14);
        let resources = size(cores, u64::from(cores) * random.u64(2..6));
        match random.u32(0..40) {
            0 => (whole(4, size(32, 96)), 400),
            1..6 => (resources.into(), 0),
            6..20 => (whole(1, resources), 100),
            _ => {
                let share = [20, 25, 35, 45, 55, 70][random.u8(..6) as usize];
                (percent(share, size(cores / 2, 16)), share.into())
            }
        }
    },
};

const PLAIN: Workload = Workload {
    nodes: &[(32, 64, 0), (32, 256, 0), (64, 256, 0), (16, 64, 0)],
    capacity: 16 * 144,
    draw: |random| {
        let cores = [1, 2, 2, 4, 4, 8, 16][random.u8(..7) as usize];
        (size(cores, u64::from(cores) << random.u32(0..4)).into(), cores.into())
    },
};

/// Equal nodes and requests of one proportion: there is nothing to learn, and `Pack` does well.
const UNIFORM: Workload = Workload {
    nodes: &[(32, 128, 0); 4],
    capacity: 16 * 128,
    draw: |random| {
        let cores = [1, 2, 3, 4, 6, 8, 24][random.u8(..7) as usize];
        (size(cores, u64::from(cores) * 4).into(), cores.into())
    },
};

impl Workload {
    /// The percentage allocated once requests for all of it have come. With `finishing`, work ends
    /// at the rate that would keep the cluster just full, and the result is the mean once it has.
    fn run(
        &self,
        policy: impl Placement + Send + Sync + 'static,
        seed: u64,
        finishing: bool,
    ) -> f64 {
        let mut inventory = Inventory::with_placement(policy);
        for (at, &(cores, gib, gpus)) in self.nodes.repeat(16).iter().enumerate() {
            inventory.add_node(node(&format!("n{at:03}"), size(cores, gib), gpus)).unwrap();
        }
        let mut random = fastrand::Rng::with_seed(seed);
        // Demand serves as the clock, so a mean lifetime of the capacity is a load of 100%.
        let (mut arrived, mut allocated) = (0, 0);
        let (mut ends, mut samples) = (BTreeMap::new(), Vec::new());
        for step in 0.. {
            let (request, demand) = (self.draw)(&mut random);
            arrived += demand;
            let end = arrived + random.u64(..2 * self.capacity);
            for claim in inventory.claim_up_to(&request, 1) {
                allocated += demand;
                ends.insert((end, step), (claim, demand));
            }
            while let Some(first) = ends.first_entry().filter(|e| finishing && e.key().0 < arrived)
            {
                let (claim, demand) = first.remove();
                inventory.release(claim);
                allocated -= demand;
            }
            if arrived >= self.capacity * if finishing { 2 } else { 1 } {
                samples.push(100.0 * allocated as f64 / self.capacity as f64);
                if !finishing || arrived >= 4 * self.capacity {
                    break;
                }
            }
        }
        inventory.audit().unwrap();
        samples.iter().sum::<f64>() / samples.len() as f64
    }

    /// Asserts a lead in points over `Pack` in each order, on the mean of three seeds.
    fn leads_pack_by(&self, points: f64, finishing: bool) {
        let mean = |run: &dyn Fn(u64) -> f64| (1..=3).map(run).sum::<f64>() / 3.0;
        let ours = mean(&|seed| self.run(LeastWaste::new(), seed, finishing));
        for order in [NodeOrder::Added, NodeOrder::FewestFreeCores, NodeOrder::MostFreeCores] {
            let pack = mean(&|seed| self.run(Pack::new().with_order(order), seed, finishing));
            println!("{order:?}: least-waste {ours:.2}, pack {pack:.2}");
            assert!(ours >= pack + points);
        }
    }
}

#[test]
fn it_fills_more_gpus_than_pack() {
    GPUS.leads_pack_by(1.0, false);
}

#[test]
fn it_keeps_more_gpus_busy_than_pack_when_work_finishes() {
    GPUS.leads_pack_by(1.0, true);
}

#[test]
fn without_devices_it_fills_more_cores_than_pack() {
    PLAIN.leads_pack_by(3.0, false);
    PLAIN.leads_pack_by(1.0, true);
}

#[test]
fn with_nothing_to_learn_it_matches_pack() {
    UNIFORM.leads_pack_by(-0.1, false);
    UNIFORM.leads_pack_by(-0.1, true);
}

#[test]
fn the_same_requests_get_the_same_places() {
    let run = || GPUS.run(LeastWaste::new(), 7, true);
    assert_eq!(run().to_bits(), run().to_bits());
}
