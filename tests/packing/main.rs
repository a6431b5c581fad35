//! The least-waste placement policy.

mod choices;
mod contract;
mod workloads;

use wharfinger::cluster::{ClaimRequest, Inventory, LeastWaste, Node};
use wharfinger::device::{Device, DeviceRequest, Share};
use wharfinger::{Bytes, Resources};

fn size(cores: u32, gib: u64) -> Resources {
    Resources::new().with_cores(cores).with_memory(Bytes::gib(gib))
}

fn gpus(count: u32, model: &str) -> impl Iterator<Item = Device> {
    (0..count).map(move |at| Device::new("gpu", &format!("{model}-{at}")).with_model(model))
}

fn node(id: &str, resources: Resources, gpu_count: u32) -> Node {
    Node::new(id, resources).with_devices(gpus(gpu_count, "T4"))
}

fn whole(count: u32, resources: Resources) -> ClaimRequest {
    ClaimRequest::new(resources).with_devices(DeviceRequest::whole("gpu", count))
}

fn percent(percent: u32, resources: Resources) -> ClaimRequest {
    let share = Share::new(percent, 100).unwrap();
    ClaimRequest::new(resources).with_devices(DeviceRequest::shared("gpu", share))
}

fn least_waste(nodes: impl IntoIterator<Item = Node>) -> Inventory {
    let mut inventory = Inventory::with_placement(LeastWaste::new());
    nodes.into_iter().for_each(|node| inventory.add_node(node).unwrap());
    inventory
}

/// Claims one unit, and names its node.
fn place(inventory: &mut Inventory, request: &ClaimRequest) -> String {
    let claim = inventory.claim(request).unwrap();
    inventory.claimed(claim).unwrap().node().id().to_string()
}
