//! From preferences to the number of containers that each host should have.

use crate::locality::ReplicaMatching;
use crate::model::{HostId, Map, OrderedMap, Set};
use crate::request::{Demand, ProfileDemand};

/// Hosts and the containers that each should have, the most deserving last.
pub(super) type Goals = Vec<(HostId, u32)>;

/// What is known of the room on the preferred hosts.
pub(super) struct Room<'a> {
    demand: &'a Demand,
    part: &'a ProfileDemand,
    /// The most containers on hosts whose free slots were given.
    stated: &'a Map<HostId, u32>,
    /// Whether a strict profile's preferred hosts are all avoided. It must name some host, so it
    /// then names them anyway.
    all_avoided: bool,
}

impl<'a> Room<'a> {
    pub(super) fn new(
        demand: &'a Demand,
        part: &'a ProfileDemand,
        stated: &'a Map<HostId, u32>,
    ) -> Self {
        let strict = part.relax() < crate::Locality::Anywhere;
        let all_avoided = strict && part.wishes().hosts().all(|host| demand.is_avoided(*host));
        Self { demand, part, stated, all_avoided }
    }

    fn is_usable(&self, host: HostId) -> bool {
        self.all_avoided || !self.demand.is_avoided(host)
    }

    fn cap(&self) -> u32 {
        self.demand.max_per_host().unwrap_or(u32::MAX)
    }

    fn most_on(&self, host: HostId) -> u32 {
        self.stated.get(&host).map_or(self.cap(), |stated| self.cap().min(*stated))
    }

    /// Shares `containers` out by weight, rounding each host up.
    pub(super) fn by_weight(&self, containers: u64) -> Goals {
        let usable = self.part.weights().iter().filter(|(host, _)| self.is_usable(*host));
        let mut weights: Vec<_> = usable.map(|&(host, weight)| (host, u64::from(weight))).collect();
        weights.sort_unstable_by_key(|(host, _)| *host);
        weights.dedup_by(|repeat, first| {
            repeat.0 == first.0 && {
                first.1 += repeat.1;
                true
            }
        });
        weights.reverse();
        weights.sort_by_key(|(_, weight)| *weight);
        let total: u64 = weights.iter().map(|(_, weight)| weight).sum();
        let share = |weight| (u128::from(weight) * u128::from(containers)).div_ceil(total.into());
        let goal = |(host, weight)| (host, share(weight).min(self.most_on(host).into()) as u32);
        weights.into_iter().map(goal).collect()
    }

    /// Every preferred host without limit, for a strict profile that wants more than its shares.
    pub(super) fn without_limit(&self) -> Goals {
        let mut seen = Set::default();
        let hosts =
            self.part.wishes().hosts().filter(|host| self.is_usable(**host) && seen.insert(**host));
        hosts.map(|host| (*host, self.cap())).collect()
    }

    /// The goals that give each task one replica, and those that name every replica of the tasks
    /// that found none. Hosts that are `full` get nothing beyond what they hold.
    pub(super) fn by_replica(
        &self,
        matching: &mut ReplicaMatching,
        full: impl Fn(HostId) -> bool,
    ) -> (Goals, Goals) {
        let slots = self.part.slots();
        matching.clear();
        for replicas in self.part.replicas() {
            matching.add_task(replicas.iter().copied());
        }
        let tasks = self.part.replicas().len();
        let containers = |host, extra: u32| {
            let held = self.part.held_on(host);
            let open = self.is_usable(host) && !full(host);
            if open { held.saturating_add(extra).min(self.most_on(host)).max(held) } else { held }
        };
        // Held containers fill first. Then room grows evenly, so that no host gets more than it must.
        let mut matched = matching.solve(|host| containers(host, 0).saturating_mul(slots));
        let even = (tasks - matched)
            .div_ceil(matching.loads().len().max(1).saturating_mul(slots as usize));
        let mut extra = even as u32;
        while matched < tasks {
            let before = matched;
            matched = matching
                .solve_in_groups(slots, |host| containers(host, extra).saturating_mul(slots));
            if matched == before {
                break;
            }
            extra = extra.saturating_add(extra.div_ceil(2));
        }

        let mut loads: Vec<_> = matching.loads().filter(|(_, load)| *load > 0).collect();
        loads.reverse();
        loads.sort_by_key(|(_, load)| *load);
        let matched: Goals =
            loads.into_iter().map(|(host, load)| (host, load.div_ceil(slots))).collect();

        let mut mentions = OrderedMap::<HostId, u32>::default();
        let left_over =
            self.part.replicas().enumerate().filter(|(task, _)| matching.host_of(*task).is_none());
        for host in
            left_over.flat_map(|(_, replicas)| replicas).filter(|host| self.is_usable(**host))
        {
            *mentions.entry(*host).or_default() += 1;
        }
        let taken: Map<HostId, u32> =
            matched.iter().filter(|(host, _)| mentions.contains_key(host)).copied().collect();
        let goal = |(host, tasks): (HostId, u32)| {
            let taken = taken.get(&host).copied().unwrap_or(0);
            (host, taken.saturating_add(tasks.div_ceil(slots)).min(self.cap()))
        };
        (matched, mentions.into_iter().rev().map(goal).collect())
    }
}
