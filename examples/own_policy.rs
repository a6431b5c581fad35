//! A caller's own policy. Its workers exit with code 75 to ask for a restart, which the default
//! failure tracker would count as a crash. This one forgives that, and nothing else:
//! the budget, the back-off and the blacklist work as before.

use std::time::Duration;

use wharfinger::allocator::{Allocator, AllocatorConfig, DefaultAllocator, Notice, Policies};
use wharfinger::app::{ApplicationMaster, MasterConfig};
use wharfinger::failure::{DefaultFailureTracker, Verdict};
use wharfinger::message::View;
use wharfinger::sim::{LaunchFate, SimCluster};
use wharfinger::transport::Driver;
use wharfinger::{Bytes, Exit, Profile, ProfileId, Resources, Time};

const RESTART_ME: i32 = 75;

fn restarts_are_free() -> DefaultFailureTracker {
    DefaultFailureTracker::default().with_verdict(|context, verdict| {
        if context.exit().code() == Some(RESTART_ME) { Verdict::BLAMELESS } else { verdict }
    })
}

fn main() -> anyhow::Result<()> {
    // The first five workers ask for a restart, and the later ones crash.
    let node = Resources::new().with_cores(4).with_memory(Bytes::gib(16));
    let cluster = SimCluster::new(View::Create).with_racks(1, 3, node)?.with_workload(|launch| {
        let code = if launch.worker().number() <= 5 { RESTART_ME } else { 1 };
        LaunchFate::Exits(Duration::from_secs(5), Exit::from_code(code))
    });

    let policies = Policies::default().with_failure_tracker(restarts_are_free());
    let allocator = DefaultAllocator::with_policies(AllocatorConfig::default(), policies)?;
    let mut master = ApplicationMaster::new(MasterConfig::new(), allocator)?;
    master.define(Time::ZERO, Profile::default())?;
    master.set_target(Time::ZERO, ProfileId::DEFAULT, 1)?;

    let mut driver = Driver::new(cluster.connect());
    while let Some(now) = driver.poll_timeout(&master) {
        driver.step(now, &mut master);
        while let Some(notice) = master.poll_notice() {
            if let Notice::Ended(_, _, verdict) = &notice {
                let judged = if *verdict == Verdict::BLAMELESS { "forgiven" } else { "counted" };
                println!("{now:>8}  {notice}: {judged}");
            }
        }
    }
    master.final_report().inspect(|report| println!("As it should, the application {report}"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use wharfinger::failure::{ExitContext, FailureTracker};
    use wharfinger::{ExitCause, HostName};

    use super::*;

    /// Ends five workers on one host, each a second after its start.
    fn five_times(tracker: &mut DefaultFailureTracker, exit: &Exit) -> [Verdict; 5] {
        let host = HostName::from("node7");
        let context = ExitContext::new(exit).with_host(&host).with_ran_for(Duration::from_secs(1));
        [1, 2, 3, 4, 5].map(|at| tracker.record_exit(Time::from_secs(at), &context))
    }

    #[test]
    fn a_restart_costs_no_budget_and_no_host_but_cannot_spin() {
        let mut tracker = restarts_are_free();
        assert_eq!(five_times(&mut tracker, &Exit::from_code(RESTART_ME)), [Verdict::BLAMELESS; 5]);
        assert_eq!((tracker.failures(Time::ZERO), tracker.blacklist()), (0, vec![]));
        assert!(tracker.backoff_until(ProfileId::DEFAULT).is_some());
    }

    #[test]
    fn every_other_exit_leaves_the_same_books_as_in_the_default_tracker() {
        use ExitCause::*;
        let causes = [
            Succeeded,
            Failed,
            LimitExceeded,
            LaunchFailed,
            BadLaunchSpec,
            Unresponsive,
            Preempted,
            Released,
            Aborted,
            Vanished,
            NodeLost,
            NodeFault,
        ];
        for exit in causes.map(Exit::new).into_iter().chain([0, 1, 74, 76].map(Exit::from_code)) {
            let [own, default] = [restarts_are_free(), DefaultFailureTracker::default()]
                .map(|mut tracker| (five_times(&mut tracker, &exit), tracker.save(Time::ZERO)));
            assert_eq!(own, default, "{exit}");
        }
    }
}
