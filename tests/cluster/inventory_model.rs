//! The indexed inventory against a plain scan of the nodes.

use std::cmp::Reverse;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use wharfinger::cluster::*;
use wharfinger::device::{DeviceRequest, Share};
use wharfinger::{Locality, NodeId};

use crate::scenario::{gpus, size};

#[derive(Clone, Debug)]
enum Step {
    Add(Node),
    Resize(Node),
    Drain(NodeId),
    Resume(NodeId),
    Remove(NodeId),
    Claim(ClaimRequest, u32),
    Release(Index),
}

fn name() -> impl Strategy<Value = String> {
    (0..400u32).prop_map(|number| format!("n{number}"))
}

fn node() -> impl Strategy<Value = Node> {
    let amounts = (1..9u32, 1..9u64, 0..3u64, 0..3u32);
    (name(), amounts, 0..4u32, 0..4u32).prop_map(
        |(id, (cores, mib, disks, devices), rack, sort)| {
            let node = Node::new(id, size(cores, mib).with_named("disk", disks))
                .with_devices(gpus(devices, if sort < 2 { "T4" } else { "A10" }));
            let node = if sort % 2 == 0 { node.with_label("ssd") } else { node };
            if rack > 0 { node.with_rack(format!("r{rack}")) } else { node }
        },
    )
}

/// Those with hosts go no further than the level at which they start, so one order describes them.
fn request() -> impl Strategy<Value = ClaimRequest> {
    let hosts = prop::collection::vec(name(), 1..60);
    (0..6u32, 0..6u64, 0..14u32, hosts).prop_map(|(cores, mib, sort, hosts)| {
        let plain = ClaimRequest::new(size(cores.max(u32::from(mib == 0)), mib));
        match sort {
            0 => size(cores, mib).with_named("disk", 2).into(),
            1 => size(cores, mib).with_named("gpu", 1).with_named("disk", 1).into(),
            2 => plain.with_devices(DeviceRequest::whole("gpu", 2)),
            3 => plain.with_devices(DeviceRequest::shared("gpu", Share::new(2, 5).unwrap())),
            4 => plain.with_devices(DeviceRequest::whole("gpu", 1).with_models(["A10"])),
            5 => plain.with_label("ssd"),
            6 => plain.with_unlabelled_only(),
            7 => plain.with_rack("r1"),
            8 => plain.with_hosts(hosts, Locality::Host),
            9 => plain.with_avoided(hosts),
            _ => plain,
        }
    })
}

fn step() -> impl Strategy<Value = Step> {
    let id = || name().prop_map(NodeId::from);
    prop_oneof![
        2 => node().prop_map(Step::Add),
        1 => node().prop_map(Step::Resize),
        1 => id().prop_map(Step::Drain),
        1 => id().prop_map(Step::Resume),
        2 => id().prop_map(Step::Remove),
        8 => (request(), 1..30u32).prop_map(|(request, units)| Step::Claim(request, units)),
        6 => any::<Index>().prop_map(Step::Release),
    ]
}

/// The nodes with room, in `order`, and how much each has.
fn scan(
    inventory: &Inventory,
    added: &[NodeId],
    order: NodeOrder,
    request: &ClaimRequest,
) -> Vec<(NodeId, u64)> {
    let mut nodes: Vec<_> = added.iter().map(|id| inventory.node(id).unwrap()).collect();
    nodes.retain(|node| node.room_for(request) > 0);
    let by_cores = |node: &NodeView<'_>| (node.free().millicores(), node.node().id().clone());
    let by_memory = |node: &NodeView<'_>| (node.free().memory(), node.node().id().clone());
    match order {
        NodeOrder::MostFreeCores => nodes.sort_by_key(|node| Reverse(by_cores(node))),
        NodeOrder::FewestFreeCores => nodes.sort_by_key(by_cores),
        NodeOrder::MostFreeMemory => nodes.sort_by_key(|node| Reverse(by_memory(node))),
        NodeOrder::LeastFreeMemory => nodes.sort_by_key(by_memory),
        NodeOrder::Id => nodes.sort_by_key(|node| node.node().id()),
        _ => {}
    }
    nodes.iter().map(|node| (node.node().id().clone(), node.room_for(request))).collect()
}

fn expected(rooms: &[(NodeId, u64)], spread: bool, units: u32) -> Vec<NodeId> {
    let mut places: Vec<_> =
        rooms.iter().flat_map(|(id, room)| (0..*room).map(move |lap| (lap, id))).collect();
    places.sort_by_key(|&(lap, _)| if spread { lap } else { 0 });
    places.into_iter().take(units as usize).map(|(_, id)| id.clone()).collect()
}

fn order() -> impl Strategy<Value = NodeOrder> {
    use NodeOrder::*;
    select(vec![MostFreeCores, FewestFreeCores, MostFreeMemory, LeastFreeMemory, Id, Added])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_indexes_pick_and_count_what_a_scan_would(
        nodes in prop::collection::vec(node(), 0..600),
        steps in prop::collection::vec(step(), 0..200),
        order in order(),
        spread: bool,
        waiting in request(),
    ) {
        let mut inventory = match spread {
            true => Inventory::with_placement(Spread::new().with_order(order)),
            false => Inventory::with_placement(Pack::new().with_order(order)),
        };
        let (mut added, mut held) = (Vec::new(), Vec::new());
        for step in nodes.into_iter().map(Step::Add).chain(steps) {
            match step {
                Step::Add(node) => {
                    added.extend(inventory.node(node.id()).is_none().then(|| node.id().clone()));
                    let _ = inventory.add_node(node);
                }
                Step::Resize(node) => drop(inventory.resize_node(node)),
                Step::Drain(id) => drop(inventory.drain_node(&id)),
                Step::Resume(id) => drop(inventory.resume_node(&id)),
                Step::Remove(id) => {
                    inventory.remove_node(&id);
                    added.retain(|other| *other != id);
                }
                Step::Claim(request, units) => {
                    let rooms = scan(&inventory, &added, order, &request);
                    // The counts for the request that waits are kept up to date, and not made anew.
                    for request in [&request, &waiting] {
                        let rooms = scan(&inventory, &added, order, request);
                        let census = inventory.explain(request, units);
                        prop_assert_eq!(census.room(), rooms.iter().map(|(_, room)| room).sum::<u64>());
                        let hindered: u32 = census.obstacles().map(|(_, nodes)| nodes).sum();
                        prop_assert_eq!(hindered as usize, added.len() - rooms.len());
                    }

                    let claims = inventory.claim_up_to(&request, units);
                    let on = |&claim: &_| inventory.claimed(claim).unwrap().node().id().clone();
                    prop_assert_eq!(claims.iter().map(on).collect::<Vec<_>>(), expected(&rooms, spread, units));
                    held.push(claims);
                }
                Step::Release(_) if held.is_empty() => {}
                Step::Release(index) => for &claim in index.get(&held) {
                    prop_assert_eq!(inventory.claimed(claim).is_some(), inventory.release(claim));
                },
            }
        }
        inventory.audit().unwrap();
        held.into_iter().flatten().for_each(|claim| { inventory.release(claim); });
        for node in inventory.nodes() {
            prop_assert_eq!(node.free(), node.node().resources());
            prop_assert!(node.pool().free_parts().all(|free| free == Share::PARTS));
        }
    }
}
