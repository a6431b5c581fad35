//! Which commands get which of the containers that have come.
//!
//! Invariant: no command gets a container that one of a higher priority, or an earlier gang, could
//! have used. Among equals, as many as possible get a preferred host.

use super::Commands;
use super::line::{Line, Run};
use crate::allocator::default::profiles::ProfileKey;
use crate::locality::ReplicaMatching;
use crate::model::{HostId, Locality, OrderedMap, Set, Topology};

/// How many commands that can use none of the containers are looked past.
const MOST_PASSED: usize = 1024;
/// How many more commands than it has room for each host puts up for the matching.
const SPARE_CANDIDATES: usize = 8;

/// It keeps nothing but its memory between calls.
#[derive(Debug, Default)]
pub(in crate::allocator::default) struct Pairing(ReplicaMatching);

/// One call's state.
struct Round<'a> {
    commands: &'a Commands,
    topology: &'a Topology,
    /// The containers that are left on each host that has any, by their positions.
    free: OrderedMap<HostId, Vec<usize>>,
    paired: Vec<Option<u64>>,
    taken: Set<u64>,
    most: usize,
    passed: Vec<u64>,
}

impl Pairing {
    /// For a container on each of `hosts`, the command to run there. At most `most` commands get
    /// one. Also returns the commands that turned down all the containers that were left.
    pub(in crate::allocator::default) fn pair(
        &mut self,
        commands: &Commands,
        profile: ProfileKey,
        topology: &Topology,
        hosts: &[HostId],
        most: u32,
    ) -> (Vec<Option<u64>>, Vec<u64>) {
        let mut free = OrderedMap::<_, Vec<_>>::default();
        hosts.iter().enumerate().for_each(|(at, &host)| free.entry(host).or_default().push(at));
        let most = hosts.len().min(most as usize);
        let mut round = Round {
            commands,
            topology,
            free,
            paired: vec![None; hosts.len()],
            taken: Set::default(),
            most,
            passed: Vec::new(),
        };
        for (line, run) in commands
            .line(profile)
            .into_iter()
            .flat_map(|line| line.runs().map(move |run| (line, run)))
        {
            if round.is_over() {
                break;
            }
            if line.has_preferences() {
                round.pair_on_preferred_hosts(line, run, &mut self.0);
            }
            round.pair_elsewhere(line, run);
        }
        (round.paired, round.passed)
    }
}

impl Round<'_> {
    fn pair_on_preferred_hosts(&mut self, line: &Line, run: Run, matching: &mut ReplicaMatching) {
        // Whichever is shorter is gone through: the run, or the hosts.
        let mut candidates = Vec::from_iter(line.within(run).take(self.free.len() + 1));
        if candidates.len() > self.free.len() {
            let of_host = |(&host, room): (&HostId, &Vec<usize>)| {
                line.preferring(host, run).take(2 * room.len() + SPARE_CANDIDATES)
            };
            candidates = self.free.iter().flat_map(of_host).collect();
            candidates.sort_unstable();
            candidates.dedup();
        }
        matching.clear();
        for candidate in &candidates {
            matching.add_task(self.commands.queued[&candidate.id].hosts.iter().copied());
        }
        matching.solve(|host| self.free.get(&host).map_or(0, |room| room.len() as u32));
        for (number, candidate) in candidates.into_iter().enumerate() {
            if let Some(host) = matching.host_of(number).filter(|_| !self.is_over()) {
                self.give(candidate.id, host);
            }
        }
    }

    fn pair_elsewhere(&mut self, line: &Line, run: Run) {
        for position in line.within(run) {
            if self.is_over() {
                return;
            } else if self.taken.contains(&position.id) {
                continue;
            }
            let queued = &self.commands.queued[&position.id];
            let usable =
                || self.free.keys().copied().filter(|&host| queued.may_run_on(host, self.topology));
            let in_rack = |&host: &HostId| {
                self.topology.locality(Some(host), &queued.hosts) <= Locality::Rack
            };
            let near = (!queued.hosts.is_empty()).then(|| usable().take(MOST_PASSED).find(in_rack));
            match near.flatten().or_else(|| usable().next()) {
                Some(host) => self.give(position.id, host),
                None => self.passed.push(position.id),
            }
        }
    }

    fn give(&mut self, id: u64, host: HostId) {
        let Some(at) = self.free.get_mut(&host).and_then(Vec::pop) else { return };
        if self.free[&host].is_empty() {
            self.free.swap_remove(&host);
        }
        self.paired[at] = Some(id);
        self.taken.insert(id);
    }

    fn is_over(&self) -> bool {
        self.taken.len() == self.most || self.passed.len() == MOST_PASSED
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::default::commands::tests::queued;
    use crate::support::Key;

    #[test]
    fn each_goes_to_a_host_that_it_prefers_and_not_to_one_that_it_avoids() {
        let (mut commands, mut topology) = (Commands::default(), Topology::new());
        let hosts = ["a", "b", "c"].map(|name| topology.add_host(&name.into()).unwrap());
        for command in [
            queued(1, &[], &[2]),
            queued(2, &[0, 1], &[]),
            queued(3, &[0], &[]),
            queued(4, &[], &[]),
        ] {
            commands.insert(vec![command]);
        }
        let paired = Pairing::default().pair(&commands, ProfileKey::new(0), &topology, &hosts, 9);
        assert_eq!(paired, (vec![Some(3), Some(2), Some(4)], vec![1]));
    }
}
