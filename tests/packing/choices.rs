//! One kind of waste at a time. In each, the first node and the tightest are the wrong choice.

use wharfinger::DeviceAddresses;

use super::*;

/// Shows the policy a mix, through requests that no node takes.
fn teach(inventory: &mut Inventory, rounds: usize, mix: &[&ClaimRequest]) {
    for &request in mix.iter().cycle().take(rounds * mix.len()) {
        assert_eq!(inventory.claim_up_to(&request.clone().with_label("nowhere"), 1), []);
    }
}

#[test]
fn a_share_takes_the_device_on_which_the_rest_can_be_used() {
    let mut inventory = least_waste([node("n", size(64, 64), 2), node("other", size(64, 64), 8)]);
    for (address, taken) in [("T4-0", 50), ("T4-1", 30)] {
        let held = (DeviceAddresses::new("gpu", [address]), Share::new(taken, 100).unwrap());
        inventory.claim_exact("n", &Resources::new(), &[held]).unwrap();
    }
    let (share, half) = (percent(35, size(1, 1)), percent(50, size(1, 1)));
    teach(&mut inventory, 20, &[&share, &half]);

    let claim = inventory.claim(&share.clone().with_avoided(["other"])).unwrap();
    assert_eq!(inventory.claimed(claim).unwrap().devices()[0].addresses(), ["T4-1"]);
    assert_eq!(inventory.claim_on("n", &half, 1).len(), 1);
    assert_eq!(inventory.claim_on("n", &share, 1).len(), 1);
}

#[test]
fn plain_work_leaves_devices_the_cores_and_memory_that_they_need() {
    for (lean, plain) in [(size(16, 256), size(12, 1)), (size(64, 64), size(1, 48))] {
        let mut inventory = least_waste([node("lean", lean, 2), node("rich", size(64, 256), 2)]);
        teach(&mut inventory, 8, &[&whole(1, size(8, 32))]);
        assert_eq!(place(&mut inventory, &plain.into()), "rich");
    }
}

#[test]
fn plain_work_goes_to_nodes_without_devices_first() {
    let mut inventory = least_waste([node("gpu", size(8, 8), 1), node("plain", size(64, 64), 0)]);
    assert_eq!(place(&mut inventory, &size(1, 1).into()), "plain");
}

#[test]
fn the_only_node_that_a_large_request_fits_is_kept_whole() {
    let mut inventory = least_waste([node("big", size(64, 512), 4), node("lean", size(96, 64), 6)]);
    let (small, large) = (whole(1, size(1, 1)), whole(4, size(4, 256)));
    teach(&mut inventory, 4, &[&small, &small, &small, &small, &small, &small, &small, &large]);
    assert_eq!(place(&mut inventory, &small), "lean");
    assert_eq!(place(&mut inventory, &large), "big");
}

#[test]
fn a_scarce_model_is_kept_for_the_requests_that_name_it() {
    let scarce = Node::new("scarce", size(8, 8)).with_devices(gpus(2, "A100"));
    let mut inventory = least_waste([scarce, node("common", size(64, 64), 8)]);
    let any = whole(1, size(1, 1));
    let picky = any.clone().with_devices(DeviceRequest::whole("gpu", 1).with_models(["A100"]));
    teach(&mut inventory, 8, &[&any, &picky]);
    assert_eq!(place(&mut inventory, &any), "common");
}

#[test]
fn a_named_resource_is_learnt_as_the_devices_of_that_name() {
    let mut inventory = least_waste([node("lean", size(16, 64), 2), node("rich", size(64, 64), 2)]);
    teach(&mut inventory, 8, &[&size(8, 1).with_named("gpu", 1).into()]);
    assert_eq!(place(&mut inventory, &size(12, 1).into()), "rich");
}

#[test]
fn without_devices_a_request_goes_to_the_node_of_its_own_proportions() {
    let mut inventory =
        least_waste([node("memory", size(16, 256), 0), node("compute", size(64, 64), 0)]);
    let (computing, caching) = (size(8, 8).into(), size(2, 32).into());
    teach(&mut inventory, 8, &[&computing, &caching]);
    assert_eq!(place(&mut inventory, &computing), "compute");
    assert_eq!(place(&mut inventory, &caching), "memory");
}

#[test]
fn an_old_workload_is_forgotten() {
    let mut inventory = least_waste([node("a", size(16, 256), 2), node("b", size(64, 64), 2)]);
    let probe = |inventory: &mut Inventory| {
        let claim = inventory.claim(&size(8, 32).into()).unwrap();
        let node = inventory.claimed(claim).unwrap().node().id().to_string();
        inventory.release(claim);
        node
    };
    teach(&mut inventory, 8000, &[&whole(1, size(8, 1))]);
    assert_eq!(probe(&mut inventory), "b");
    teach(&mut inventory, 8000, &[&whole(1, size(1, 32))]);
    assert_eq!(probe(&mut inventory), "a");
}

#[test]
fn among_equal_nodes_one_is_filled_before_the_next_is_begun() {
    for (gpu_count, request) in [(0, size(2, 2).into()), (4, whole(1, size(2, 2)))] {
        let mut inventory = least_waste(["b", "a", "c"].map(|id| node(id, size(8, 8), gpu_count)));
        let nodes: Vec<_> = (0..6).map(|_| place(&mut inventory, &request)).collect();
        assert_eq!(nodes, ["b", "b", "b", "b", "a", "a"]);
    }
}
