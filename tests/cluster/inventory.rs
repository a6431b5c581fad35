use wharfinger::cluster::*;
use wharfinger::device::{Device, DeviceRequest, Share};
use wharfinger::{DeviceAddresses, ErrorKind, Locality, MAX_NAME_LEN, Resources};

use crate::scenario::{cores, gpus, size};

pub(crate) fn filled(mut inventory: Inventory, nodes: impl IntoIterator<Item = Node>) -> Inventory {
    nodes.into_iter().for_each(|node| inventory.add_node(node).unwrap());
    inventory
}

fn of(nodes: impl IntoIterator<Item = Node>) -> Inventory {
    filled(Inventory::new(), nodes)
}

pub(crate) fn unit(count: u32) -> ClaimRequest {
    ClaimRequest::new(cores(count))
}

/// Claims up to `units`, and names their nodes in the order in which they were picked.
pub(crate) fn place(inventory: &mut Inventory, request: &ClaimRequest, units: u32) -> String {
    let claims = inventory.claim_up_to(request, units);
    inventory.audit().unwrap();
    let nodes = claims.iter().map(|&claim| inventory.claimed(claim).unwrap().node().id().as_str());
    nodes.collect::<Vec<_>>().join(" ")
}

fn refused(inventory: &mut Inventory, request: &ClaimRequest, units: u32) -> Refusal {
    assert_eq!(inventory.claim_all(request, units), None);
    inventory.explain(request, units)
}

#[test]
fn a_capacity_that_is_announced_twice_counts_once() {
    let mut inventory = of([Node::new("a", cores(8)), Node::new("a", cores(8))]);
    assert_eq!(inventory.claim_up_to(&unit(1), 99).len(), 8);
    let other = inventory.add_node(Node::new("a", cores(9)));
    assert_eq!(other.unwrap_err().kind(), ErrorKind::Conflict);
}

#[test]
fn a_second_release_does_nothing_even_after_another_claim() {
    let mut inventory = of([Node::new("a", cores(1))]);
    let first = inventory.claim(&unit(1)).unwrap();
    assert!(inventory.release(first));
    let second = inventory.claim(&unit(1)).unwrap();
    assert!(!inventory.release(first));
    assert!(inventory.claimed(first).is_none() && inventory.claimed(second).is_some());
    assert!(inventory.claim(&unit(1)).is_none());
}

#[test]
fn a_cpu_task_does_not_free_the_gpu() {
    let mut inventory = of([Node::new("a", cores(8)).with_devices(gpus(1, "T4"))]);
    let gpu_task = unit(1).with_devices(DeviceRequest::whole("gpu", 1));
    inventory.claim(&gpu_task).unwrap();
    let cpu_task = inventory.claim(&unit(1)).unwrap();
    assert_eq!(refused(&mut inventory, &gpu_task, 1).nodes(Obstacle::Devices), 1);
    inventory.release(cpu_task);
    assert!(inventory.claim(&gpu_task).is_none());
}

#[test]
fn two_units_of_a_named_resource_serve_two_of_nine_tasks() {
    let mut inventory = of([Node::new("a", cores(16).with_named("licence", 2))]);
    assert_eq!(place(&mut inventory, &cores(1).with_named("licence", 1).into(), 9), "a a");
}

#[test]
fn every_dimension_is_debited_within_one_request() {
    let mut inventory = of([Node::new("a", size(16, 1024).with_named("disk_gb", 100))]);
    assert_eq!(place(&mut inventory, &size(1, 1).with_named("disk_gb", 40).into(), 3), "a a");
    assert_eq!(inventory.node("a").unwrap().free(), &size(14, 1022).with_named("disk_gb", 20));
}

#[test]
fn a_named_resource_takes_whole_devices_where_a_node_has_them() {
    let node = Node::new("a", cores(8).with_named("gpu", 3)).with_devices(gpus(3, "T4"));
    let mut inventory = of([node]);
    inventory
        .claim(&unit(1).with_devices(DeviceRequest::shared("gpu", Share::new(1, 4).unwrap())))
        .unwrap();
    let two = cores(1).with_named("gpu", 2).into();
    let claim = inventory.claim(&two).unwrap();
    assert_eq!(
        inventory.claimed(claim).unwrap().devices(),
        [DeviceAddresses::new("gpu", ["1", "2"])]
    );
    assert!(inventory.claim(&two).is_none());
    inventory.release(claim);
    let idle = inventory.node("a").unwrap().idle_devices();
    assert_eq!(idle, [DeviceAddresses::new("gpu", ["1", "2"])]);
}

#[test]
fn all_or_nothing_leaves_nothing_behind() {
    let mut inventory = of(["a", "b"].map(|id| Node::new(id, cores(4))));
    let held = inventory.claim(&unit(1)).unwrap();
    let refusal = refused(&mut inventory, &unit(2), 4);
    assert_eq!(refusal.to_string(), "busy: room for 3 of 4");
    inventory.release(held);
    assert_eq!(inventory.claim_all(&unit(2), 4).unwrap().len(), 4);
}

#[test]
fn a_claim_on_a_named_node_takes_what_fits_there() {
    let mut inventory = of([Node::new("a", cores(5)), Node::new("b", cores(64))]);
    assert_eq!(inventory.claim_on("a", &unit(2), 9).len(), 2);
    assert_eq!(inventory.claim_on("b", &unit(2).with_avoided(["B."]), 9), []);
    assert_eq!(inventory.claim_on("c", &unit(2), 9), []);
}

#[test]
fn a_refusal_counts_the_nodes_for_each_reason() {
    let node =
        |id, resources| Node::new(id, resources).with_label("gpu").with_devices(gpus(1, "T4"));
    let mut inventory = of([
        node("draining", size(8, 64)),
        node("avoided", size(8, 64)),
        node("small1", size(1, 64)),
        node("small2", size(1, 64)),
        node("forgetful", size(8, 1)),
        node("taken", size(8, 64)),
        Node::new("plain", size(8, 64)),
        Node::new("other", size(8, 64)).with_label("gpu").with_devices(gpus(1, "A10")),
    ]);
    inventory.drain_node("draining").unwrap();
    let request = ClaimRequest::new(size(2, 2))
        .with_label("gpu")
        .with_avoided(["avoided"])
        .with_devices(DeviceRequest::whole("gpu", 1).with_models(["T4"]));
    assert_eq!(place(&mut inventory, &request, 9), "taken");
    assert_eq!(
        refused(&mut inventory, &request, 1).to_string(),
        "busy: room for 0 of 1; nodes: 1 draining, 1 avoided, 1 with the wrong labels, \
         1 with no acceptable device, 2 short of cores, 1 short of memory, 1 short of devices"
    );
}

#[test]
fn busy_is_told_from_can_never_fit() {
    let mut inventory = of([Node::new("a", size(8, 1)), Node::new("b", size(1, 64))]);
    inventory.claim(&unit(8)).unwrap();
    assert!(refused(&mut inventory, &unit(8), 1).can_ever_fit());
    assert!(!refused(&mut inventory, &unit(8), 2).can_ever_fit());
    assert!(!refused(&mut inventory, &size(8, 64).into(), 1).can_ever_fit());
}

#[test]
fn a_draining_node_keeps_its_claims_and_takes_no_more() {
    let mut inventory = of([Node::new("a", cores(4))]);
    let claim = inventory.claim(&unit(1)).unwrap();
    inventory.drain_node("a").unwrap();
    assert!(inventory.claimed(claim).is_some() && inventory.claim(&unit(1)).is_none());
    inventory.resume_node("a").unwrap();
    assert_eq!(place(&mut inventory, &unit(1), 9), "a a a");
}

#[test]
fn a_removed_node_takes_its_claims_with_it() {
    let mut inventory = of([Node::new("a", cores(4))]);
    let claims = inventory.claim_up_to(&unit(1), 3);
    assert_eq!(inventory.remove_node("a"), claims);
    assert_eq!(inventory.remove_node("a"), []);
    inventory.add_node(Node::new("a", cores(4))).unwrap();
    assert!(!inventory.release(claims[0]));
    assert_eq!(place(&mut inventory, &unit(2), 9), "a a");
}

#[test]
fn a_resize_keeps_claims_and_their_addresses_or_is_refused() {
    let node = |count, addresses: &[&str]| {
        Node::new("a", cores(count)).with_devices(addresses.iter().map(|at| Device::new("gpu", at)))
    };
    let mut inventory = of([node(4, &["x", "y"])]);
    let request = unit(3).with_devices(DeviceRequest::whole("gpu", 1));
    let claim = inventory.claim(&request).unwrap();
    assert_eq!(inventory.resize_node(node(2, &["x"])).unwrap_err().kind(), ErrorKind::Conflict);
    assert!(inventory.resize_node(node(8, &["y"])).is_err());
    assert_eq!(inventory.node("a").unwrap().node(), &node(4, &["x", "y"]));

    inventory.resize_node(node(9, &["z", "x"])).unwrap();
    assert_eq!(inventory.claimed(claim).unwrap().devices(), [DeviceAddresses::new("gpu", ["x"])]);
    assert_eq!(place(&mut inventory, &request, 9), "a");
}

#[test]
fn an_exact_claim_takes_all_of_its_addresses_or_nothing() {
    let mut inventory = of([Node::new("a", cores(4)).with_devices(gpus(3, "T4"))]);
    let mut exact = |at: [&str; 2]| {
        let devices = [(DeviceAddresses::new("gpu", at), Share::WHOLE)];
        inventory.claim_exact("a", &cores(1).with_named("gpu", 2), &devices)
    };
    assert!(exact(["2", "1"]).is_ok());
    assert_eq!(exact(["0", "1"]).unwrap_err().to_string(), "device address `1` is taken");
    let node = inventory.node("a").unwrap();
    assert_eq!(
        (node.free(), node.idle_devices()),
        (&cores(3), vec![DeviceAddresses::new("gpu", ["0"])])
    );
}

#[test]
fn hosts_are_tried_before_their_racks_and_no_further_than_allowed() {
    let racks = [("a1", "a"), ("a2", "a"), ("b1", "b")];
    let fresh = || of(racks.map(|(id, rack)| Node::new(id, cores(2)).with_rack(rack)));
    let near = |relax| place(&mut fresh(), &unit(1).with_hosts(["A1"], relax), 9);
    assert_eq!(near(Locality::Host), "a1 a1");
    assert_eq!(near(Locality::Rack), "a1 a1 a2 a2");
    assert_eq!(near(Locality::Anywhere), "a1 a1 a2 a2 b1 b1");
    assert_eq!(place(&mut fresh(), &unit(1).with_rack("b"), 9), "b1 b1");
}

#[test]
fn labelled_nodes_can_be_required_or_ruled_out() {
    let fresh = || of([Node::new("a", cores(1)).with_label("ssd"), Node::new("b", cores(1))]);
    assert_eq!(place(&mut fresh(), &unit(1).with_label("ssd"), 9), "a");
    assert_eq!(place(&mut fresh(), &unit(1).with_unlabelled_only(), 9), "b");
    assert_eq!(place(&mut fresh(), &unit(1), 9), "b a");
}

#[test]
fn huge_amounts_and_counts_are_served_or_refused_without_overflow() {
    let most = Resources::new().with_millicores(u64::MAX).with_named("x", u64::MAX);
    let mut inventory = of(["a", "b"].map(|id| Node::new(id, most.clone())));
    assert!(!refused(&mut inventory, &Resources::new().into(), u32::MAX).can_ever_fit());
    assert_eq!(inventory.explain(&unit(1), 1).room(), u64::from(Inventory::MAX_UNITS));
    assert_eq!(place(&mut inventory, &most.into(), u32::MAX), "b a");
    assert!(
        inventory.claim(&unit(0).with_devices(DeviceRequest::whole("gpu", u32::MAX))).is_none()
    );
}

#[test]
fn a_malformed_node_is_refused_and_changes_nothing() {
    let (long, good) = ("x".repeat(MAX_NAME_LEN + 1), || Node::new("a", cores(1)));
    let bad = [
        Node::new("", cores(1)),
        Node::new(&long, cores(1)),
        good().with_host("*"),
        good().with_rack(""),
        good().with_label(&long),
        good().with_devices(gpus(1, "T4")).with_devices(gpus(1, "T4")),
    ];
    let mut inventory = Inventory::new();
    for node in bad {
        assert!(inventory.add_node(node).is_err());
    }
    assert_eq!(inventory.nodes().len(), 0);
}
