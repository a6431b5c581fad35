//! Whatever the policy has learnt, what fits is placed.

use proptest::prelude::*;
use wharfinger::Locality;

use super::*;

fn resources(most: u32) -> impl Strategy<Value = Resources> {
    let usual = (0..most, 0..u64::from(most)).prop_map(|(cores, gib)| size(cores, gib));
    let vast = size(0, 0).with_millicores(u64::MAX).with_memory(Bytes::new(u64::MAX));
    prop_oneof![20 => usual, 1 => Just(vast)]
}

/// Nodes with two models, another kind of device, or GPUs that are only a count.
fn any_node() -> impl Strategy<Value = (Resources, Vec<Device>)> {
    (resources(32), 0..5u32, 0..3u32, 0..6u32).prop_map(|(resources, t4, a10, kind)| {
        let fpga = (kind == 1).then(|| Device::new("fpga", "0"));
        match kind {
            0 => (resources.with_named("gpu", t4.into()), Vec::new()),
            _ => (resources, gpus(t4, "T4").chain(gpus(a10, "A10")).chain(fpga).collect()),
        }
    })
}

fn any_request() -> impl Strategy<Value = ClaimRequest> {
    (resources(6), 0..9, 1..5u32, 1..1000u32).prop_map(|(resources, kind, count, parts)| {
        let devices = |devices| ClaimRequest::new(resources.clone()).with_devices(devices);
        match kind {
            0 => resources.into(),
            1 => resources.with_named("gpu", count.into()).into(),
            2 => devices(DeviceRequest::whole("gpu", count)),
            3 => devices(DeviceRequest::whole("gpu", count).with_models(["A10"])),
            4 => devices(DeviceRequest::whole("fpga", 1)),
            5 => devices(DeviceRequest::shared("gpu", Share::new(1, parts).unwrap())),
            6 => percent(30, resources).with_hosts(["n1"], Locality::Host),
            7 => whole(1, resources).with_avoided(["n0", "n2"]),
            _ => devices(DeviceRequest::shared("gpu", Share::new(parts, 1000).unwrap())),
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn units_are_refused_only_when_no_node_has_room(
        nodes in prop::collection::vec(any_node(), 1..8),
        steps in prop::collection::vec((any_request(), 1..4u32, 0..4), 1..60),
    ) {
        let mut nodes = nodes.into_iter().enumerate().map(|(at, (resources, devices))| {
            Node::new(format!("n{at}"), resources).with_devices(devices)
        });
        let mut inventory = least_waste([]);
        let mut held = Vec::new();
        for (request, units, then) in steps {
            let claims = inventory.claim_up_to(&request, units);
            if claims.len() < units as usize {
                prop_assert!(inventory.nodes().all(|node| node.room_for(&request) == 0));
            }
            held.extend(claims);
            match then {
                0 if !held.is_empty() => prop_assert!(inventory.release(held.remove(0))),
                1 => nodes.by_ref().take(2).for_each(|node| inventory.add_node(node).unwrap()),
                _ => {}
            }
        }
        inventory.audit().unwrap();
    }
}

#[test]
fn the_one_allowed_node_is_found_among_more_states_than_are_compared() {
    let others = (1..2000).map(|cores| node(&format!("n{cores}"), size(cores, 8), 0));
    let mut inventory = least_waste(others);
    place(&mut inventory, &size(1, 1).into());
    inventory.add_node(node("last", size(5000, 8), 0).with_label("ssd")).unwrap();
    assert_eq!(place(&mut inventory, &ClaimRequest::new(size(1, 1)).with_label("ssd")), "last");
}

#[test]
fn nine_ninths_fill_a_device() {
    let mut inventory = least_waste([node("n", size(1, 1), 2)]);
    let ninth = DeviceRequest::shared("gpu", Share::new(1, 9).unwrap());
    let request = ClaimRequest::new(Resources::new()).with_devices(ninth);
    assert_eq!(inventory.claim_up_to(&request, 100).len(), 18);
}
