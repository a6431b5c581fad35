//! A scheduler that keeps its own queue, and takes only the inventory and the failure tracker.
//! Each task takes a second. One host fails every task, and another is lost on the way.

use std::collections::{BTreeMap, VecDeque};

use wharfinger::cluster::{ClaimRequest, Inventory, Node};
use wharfinger::failure::{DefaultFailureTracker, FailureTracker, Scale, TaskContext};
use wharfinger::{Locality, Resources, Time};

const HOSTS: u32 = 6;
const PARTITIONS: u32 = 300;
const BROKEN: &str = "host2";
const LOST: &str = "host5";

fn main() -> anyhow::Result<()> {
    let (mut inventory, mut tracker) = (Inventory::new(), DefaultFailureTracker::default());
    for number in 1..=HOSTS {
        inventory.add_node(Node::new(format!("host{number}"), Resources::new().with_cores(4)))?;
    }
    tracker.set_scale(Time::ZERO, &Scale::new().with_hosts(HOSTS));

    let mut queue = VecDeque::from_iter(0..PARTITIONS);
    let mut running = BTreeMap::new();
    let (mut succeeded, mut failed) = (0, 0);
    for now in (1..=60).map(Time::from_secs) {
        let task = ClaimRequest::new(Resources::new().with_cores(1));
        let task = task.with_avoided(tracker.blacklist());
        while let Some(&partition) = queue.front() {
            let data = format!("host{}", partition % HOSTS + 1);
            let request = task.clone().with_hosts([data], Locality::Anywhere);
            let Some(claim) = inventory.claim(&request) else { break };
            running.insert(claim, partition);
            queue.pop_front();
        }

        if now == Time::from_secs(8) {
            println!("{now:>8}  the queue waits, {}", inventory.explain(&task, 1));
            let claims = inventory.remove_node(LOST);
            queue.extend(claims.iter().filter_map(|claim| running.remove(claim)));
            tracker.record_host_lost(now, &LOST.into());
            tracker.set_scale(now, &Scale::new().with_hosts(HOSTS - 1));
            println!("{now:>8}  {LOST} is lost with {} tasks", claims.len());
        }

        while let Some((claim, partition)) = running.pop_first() {
            let Some(claimed) = inventory.claimed(claim) else { continue };
            let host = claimed.node().host();
            if host.as_str() == BROKEN {
                tracker.record_task(now, &TaskContext::failure(host));
                queue.push_back(partition);
                failed += 1;
            } else {
                tracker.record_task(now, &TaskContext::success(host));
                succeeded += 1;
            }
            inventory.release(claim);
        }
        while let Some(change) = tracker.poll_change(now) {
            println!("{now:>8}  {change}");
        }
        if succeeded == PARTITIONS {
            println!("{now:>8}  {succeeded} tasks succeeded, and {failed} attempts failed");
            return Ok(());
        }
    }
    anyhow::bail!("{} tasks are still queued", queue.len())
}
