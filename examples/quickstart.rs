//! Gets containers near their data, loses some on a bad node, blacklists it, replaces them and
//! finishes. The cluster is embedded and its time is virtual, so there is nothing to set up.

use std::time::Duration;

use wharfinger::allocator::{Allocator, DefaultAllocator};
use wharfinger::app::{ApplicationMaster, MasterConfig};
use wharfinger::message::{FinalStatus, View};
use wharfinger::request::Preferences;
use wharfinger::sim::{LaunchFate, SimCluster};
use wharfinger::transport::Driver;
use wharfinger::{Bytes, Exit, Profile, ProfileId, Resources, Time};

const WORKERS: u32 = 6;
const WORK_ENDS: Time = Time::from_secs(60);

fn main() -> anyhow::Result<()> {
    let node = Resources::new().with_cores(8).with_memory(Bytes::gib(32));
    let cluster = SimCluster::new(View::Ask).with_racks(2, 3, node)?;
    let crash = Exit::from_code(1).with_diagnostics("disk error");
    cluster.break_node("host2", LaunchFate::Exits(Duration::from_secs(2), crash));
    println!("The cluster has host1 to host3 in one rack, and host4 to host6 in another.");
    println!("We want {WORKERS} workers near our data, which is on host1, host2 and host4.");
    println!("Nobody knows yet that host2 has a bad disk.\n");

    let (mut now, profile) = (Time::ZERO, ProfileId::DEFAULT);
    let mut master = ApplicationMaster::new(MasterConfig::new(), DefaultAllocator::default())?;
    master.define(now, Profile::new(Resources::new().with_cores(2).with_memory(Bytes::gib(4))))?;
    let data = Preferences::weights([("host1", 2), ("host2", 2), ("host4", 2)]);
    master.set_preferences(now, profile, data)?;
    master.set_target(now, profile, WORKERS)?;

    let mut driver = Driver::new(cluster.connect());
    let mut working = true;
    while let Some(next) = driver.poll_timeout(&master) {
        now = next;
        driver.step(now, &mut master);
        while let Some(notice) = master.poll_notice() {
            println!("{now:>8}  {notice}");
        }
        if working && now >= WORK_ENDS {
            println!("{now:>8}  {}", master.explain(profile));
            master.finish(now, FinalStatus::Succeeded, "the work is done");
            working = false;
        }
        if let Some(report) = master.final_report() {
            println!("\nThe application {report}.");
            anyhow::ensure!(report.status() == FinalStatus::Succeeded, "{report}");
            break;
        }
    }
    Ok(())
}
