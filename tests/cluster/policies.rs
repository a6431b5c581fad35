use std::sync::{Arc, Mutex};

use wharfinger::DeviceAddresses;
use wharfinger::cluster::*;
use wharfinger::device::{DeviceRequest, Share};

use crate::inventory::{filled, place, unit};
use crate::scenario::{Scenario, cores, gpus, patient, size};

struct Own<F>(F);

impl<F> std::fmt::Debug for Own<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Own")
    }
}

impl<F: FnMut(&mut Placing<'_>)> Placement for Own<F> {
    fn place(&mut self, placing: &mut Placing<'_>) {
        self.0(placing);
    }
}

fn placed_by(policy: impl FnMut(&mut Placing<'_>) + Send + Sync + 'static) -> Inventory {
    Inventory::with_placement(Own(policy))
}

fn sized(cores_of: [u32; 3]) -> impl Iterator<Item = Node> {
    ["a", "b", "c"].into_iter().zip(cores_of).map(|(id, count)| Node::new(id, cores(count)))
}

#[test]
fn spread_gives_each_node_one_unit_a_lap_and_pack_fills_one_first() {
    let mut spread = filled(Inventory::new(), sized([3, 1, 3]));
    assert_eq!(place(&mut spread, &unit(1), 6), "c a b c a c");
    let mut pack = filled(Inventory::with_placement(Pack::new()), sized([3, 1, 3]));
    assert_eq!(place(&mut pack, &unit(1), 5), "c c c a a");
}

#[test]
fn ids_sort_as_text_in_whatever_order_they_arrive() {
    let ids = |prefix: &'static str| (0..300).map(move |number| format!("{prefix}{number:03}"));
    let arrivals: Vec<_> =
        ids("z").chain(ids("m")).chain(ids("a").rev()).chain(ids("n").rev()).collect();
    let mut inventory = Inventory::with_placement(Spread::new().with_order(NodeOrder::Id));
    for id in &arrivals {
        inventory.add_node(Node::new(id, cores(1))).unwrap();
        assert_eq!(inventory.claim_up_to(&unit(2), 1), []);
    }
    let mut sorted = arrivals;
    sorted.sort();
    assert_eq!(place(&mut inventory, &unit(1), u32::MAX), sorted.join(" "));
}

#[test]
fn queries_reflect_the_picks_so_far() {
    let each_unit_on = |query: fn(&mut Placing<'_>) -> Option<NodeKey>| {
        let policy = move |placing: &mut Placing<'_>| {
            while let Some(node) = query(placing) {
                placing.pick(node, 1);
            }
        };
        let racked =
            sized([5, 2, 4]).zip(["r1", "r2", "r2"]).map(|(node, rack)| node.with_rack(rack));
        place(&mut filled(placed_by(policy), racked), &unit(2), 4)
    };
    assert_eq!(each_unit_on(|placing| placing.tightest()), "b c c a");
    assert_eq!(each_unit_on(|placing| placing.emptiest()), "a c a c");
    assert_eq!(each_unit_on(|placing| placing.nearest(&"c".into(), NodeOrder::Id)), "c c b a");
}

#[test]
fn a_greedy_policy_cannot_overfill_a_node_or_break_a_constraint() {
    let mut seen = Vec::new();
    let greedy = move |placing: &mut Placing<'_>| {
        let mut nodes = Vec::new();
        placing.list(NodeOrder::Id, usize::MAX, &mut nodes);
        seen.extend(nodes);
        for &node in &seen {
            placing.pick(node, u32::MAX);
            placing.pick_device(node, 0);
        }
    };
    let mut inventory = filled(placed_by(greedy), sized([3, 3, 3]));
    assert_eq!(place(&mut inventory, &unit(1), 1), "a");
    inventory.remove_node("b");
    assert_eq!(place(&mut inventory, &unit(2).with_avoided(["a"]), 9), "c");
}

#[test]
fn a_policy_that_declines_is_named_as_the_reason() {
    let mut inventory = filled(placed_by(|_| {}), sized([1, 1, 1]));
    assert_eq!(inventory.claim(&unit(1)), None);
    let refusal = inventory.explain(&unit(1), 1);
    assert_eq!(refusal.to_string(), "there is room for 1, if the placement policy takes it");
}

#[test]
fn nodes_in_the_same_state_are_one_group() {
    let groups = Arc::new(Mutex::new(Vec::new()));
    let seen = groups.clone();
    let mut inventory = filled(
        placed_by(move |placing| {
            *seen.lock().unwrap() = placing.groups().map(|it| (it.added(), it.nodes())).collect();
            let first = placing
                .groups()
                .filter_map(|it| Some((it.added(), it.first_fit()?)))
                .min_by_key(|it| it.0);
            first.map(|(_, node)| placing.pick(node, 1));
        }),
        (0..100).map(|id| Node::new(format!("n{id}"), cores(8)).with_devices(gpus(2, "T4"))),
    );
    for (node, address) in [("n3", "0"), ("n7", "1")] {
        let devices = [(DeviceAddresses::new("gpu", [address]), Share::WHOLE)];
        inventory.claim_exact(node, &cores(1), &devices).unwrap();
    }
    assert_eq!(place(&mut inventory, &unit(1).with_avoided(["n0"]), 1), "n1");
    groups.lock().unwrap().sort_unstable();
    assert_eq!(*groups.lock().unwrap(), [(0, 98), (3, 2)]);
}

#[test]
fn a_policy_may_choose_the_device_for_a_share() {
    let on_an_idle_device = |placing: &mut Placing<'_>| {
        placing.tightest().map(|node| placing.pick_device(node, Share::PARTS));
    };
    let node = Node::new("a", cores(8)).with_devices(gpus(2, "T4"));
    let mut inventory = filled(placed_by(on_an_idle_device), [node]);
    let quarter = unit(1).with_devices(DeviceRequest::shared("gpu", Share::new(1, 4).unwrap()));
    let addresses = [(); 3].map(|()| {
        let claim = inventory.claim(&quarter).unwrap();
        inventory.claimed(claim).unwrap().devices()[0].addresses()[0].clone()
    });
    assert_eq!(addresses, ["0", "1", "0"]);
}

#[test]
fn elastic_executors_grow_under_a_policy_that_knows_nothing_of_them() {
    let best_fit = Own(|placing: &mut Placing<'_>| {
        while let Some(node) = placing.tightest() {
            placing.pick(node, 1);
        }
    });
    let policies = JobPolicies::new().with_placement(best_fit);
    let mut cluster = Scenario::of(JobMaster::new(patient(), policies, 1).unwrap());
    cluster.register(Node::new("w1", size(10, 512)));
    let job = cluster
        .submit(JobSpec::new("job", ExecutorSpec::new(size(1, 384)).with_elastic_cores(true)));
    assert_eq!((cluster.placed(job), cluster.free_cores("w1")), ("w1".into(), 0));
}
