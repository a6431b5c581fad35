//! The locality matcher and the replica matching, each alone.

use proptest::prelude::*;
use wharfinger::locality::*;

use crate::scenario::*;

fn hosts(count: usize) -> (Topology, Vec<HostId>) {
    let mut topology = Topology::new();
    let ids = (0..count).map(|n| topology.add_host(&format!("h{n}").into()).unwrap()).collect();
    (topology, ids)
}

#[test]
fn hosts_with_the_most_containers_go_first_and_then_take_turns() {
    let (topology, h) = hosts(3);
    let batch = [h[0], h[0], h[0], h[1], h[2], h[2]].map(Candidate::new);
    let mut matcher = DefaultLocalityMatcher::new();
    for _ in 0..2 {
        let mut matches = Matches::new();
        matcher.assign(Time::ZERO, &MatchContext::new(&topology, &batch, 6), &mut matches);
        assert_eq!(pick(matches.accepted(), |(index, _)| Some(index + 1)), [1, 5, 4, 2, 6, 3]);
    }
}

/// The size of a maximum matching, by trying every assignment.
fn best(tasks: &[Vec<usize>], slots: &mut [u32]) -> usize {
    let Some((replicas, rest)) = tasks.split_first() else { return 0 };
    let mut most = best(rest, slots);
    for &host in replicas {
        if slots[host] > 0 {
            slots[host] -= 1;
            most = most.max(1 + best(rest, slots));
            slots[host] += 1;
        }
    }
    most
}

proptest! {
    #![proptest_config(crate::properties::seeded(400))]

    #[test]
    fn the_matching_is_maximal_for_every_prefix_of_the_tasks(
        tasks in prop::collection::vec(prop::collection::vec(0..5usize, 0..4), 0..9),
        mut slots in prop::collection::vec(0..3u32, 5),
        group in 1..4u32,
    ) {
        let (_, ids) = hosts(5);
        let mut matching = ReplicaMatching::new();
        matching.add_task([ids[4], ids[0]]);
        matching.solve(|_| 1);
        matching.clear();
        tasks.iter().for_each(|replicas| _ = matching.add_task(replicas.iter().map(|host| ids[*host])));
        let matched = matching.solve_in_groups(group, |host| slots[host.index()]);

        prop_assert_eq!(matched, best(&tasks, &mut slots));
        for prefix in 0..=tasks.len() {
            let placed = (0..prefix).filter(|task| matching.host_of(*task).is_some()).count();
            prop_assert_eq!(placed, best(&tasks[..prefix], &mut slots));
        }
        for (host, load) in matching.loads() {
            let there = (0..tasks.len()).filter(|task| matching.host_of(*task) == Some(host));
            prop_assert!(there.clone().all(|task| tasks[task].contains(&host.index())));
            prop_assert!(there.count() as u32 == load && load <= slots[host.index()]);
        }
        slots.iter_mut().for_each(|slots| *slots += 1);
        prop_assert_eq!(matching.solve(|host| slots[host.index()]), best(&tasks, &mut slots));
    }
}
