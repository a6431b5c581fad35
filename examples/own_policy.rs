//! A host's own policy. Its workers exit with code 75 to ask for a restart, which the default
//! failure tracker would count as a crash. This one forgives that, and nothing else.

use std::time::Duration;

use wharfinger::allocator::{Allocator, AllocatorConfig, DefaultAllocator, Notice, Policies};
use wharfinger::app::{ApplicationMaster, MasterConfig};
use wharfinger::failure::{ExitContext, FailureTracker, Verdict};
use wharfinger::message::View;
use wharfinger::sim::{LaunchFate, SimCluster};
use wharfinger::transport::Driver;
use wharfinger::{Bytes, Exit, ExitCause, Profile, ProfileId, Resources, Time};

const RESTART_ME: i32 = 75;

#[derive(Debug, Default)]
struct RestartsAreFree {
    crashes: u32,
}

impl FailureTracker for RestartsAreFree {
    fn record_exit(&mut self, _now: Time, context: &ExitContext<'_>) -> Verdict {
        let exit = context.exit();
        if exit.cause() == ExitCause::Released || exit.code() == Some(RESTART_ME) {
            return Verdict::BLAMELESS;
        }
        self.crashes += 1;
        Verdict::APPLICATION
    }

    fn is_budget_spent(&self) -> bool {
        self.crashes >= 2
    }

    fn failures(&self, _now: Time) -> u32 {
        self.crashes
    }
}

fn main() -> anyhow::Result<()> {
    // The first five workers ask for a restart, and the later ones crash.
    let node = Resources::new().with_cores(4).with_memory(Bytes::gib(16));
    let cluster = SimCluster::new(View::Create).with_racks(1, 3, node)?.with_workload(|launch| {
        let code = if launch.worker().number() <= 5 { RESTART_ME } else { 1 };
        LaunchFate::Exits(Duration::from_secs(5), Exit::from_code(code))
    });

    let policies = Policies::default().with_failure_tracker(RestartsAreFree::default());
    let allocator = DefaultAllocator::with_policies(AllocatorConfig::default(), policies)?;
    let mut master = ApplicationMaster::new(MasterConfig::new(), allocator)?;
    master.define(Time::ZERO, Profile::default())?;
    master.set_target(Time::ZERO, ProfileId::DEFAULT, 1)?;

    let mut driver = Driver::new(cluster.connect());
    while let Some(now) = driver.poll_timeout(&master) {
        driver.step(now, &mut master);
        while let Some(notice) = master.poll_notice() {
            if let Notice::Ended(_, _, verdict) = &notice {
                let judged = if verdict.against_application() { "counted" } else { "forgiven" };
                println!("{now:>8}  {notice}: {judged}");
            }
        }
    }
    master.final_report().inspect(|report| println!("As it should, the application {report}"));
    Ok(())
}
