//! Task attempts, as a failure tracker hears of them.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use wharfinger::failure::{
    BlacklistChange, DefaultFailureTracker, FailureTracker, Scale, TaskContext,
};
use wharfinger::{HostName, Time};

/// A host that fails everything frees its slots at once: say four slots, and 10 s an attempt.
const BAD_HOSTS_PACE: Duration = Duration::from_millis(2500);
const MOST_WASTED: u32 = 100_000;

/// The end of one attempt.
pub(crate) struct Outcome {
    pub(crate) at: Time,
    pub(crate) host: HostName,
    pub(crate) succeeded: bool,
}

pub(crate) struct Judgement {
    pub(crate) attempts: usize,
    pub(crate) failed: usize,
    /// The hosts that a plain count of failures would blacklist.
    pub(crate) failed_twice: usize,
    /// The hosts that the default tracker ever blacklists.
    pub(crate) blacklisted: usize,
    /// What an added host that fails everything wastes until it is first blacklisted, if it is.
    pub(crate) attempts_to_catch: Option<u32>,
}

pub(crate) fn judge(mut outcomes: Vec<Outcome>, hosts: u32) -> Judgement {
    outcomes.sort_by_key(|outcome| outcome.at);
    let mut failures = HashMap::<_, usize>::new();
    for outcome in outcomes.iter().filter(|outcome| !outcome.succeeded) {
        *failures.entry(&outcome.host).or_default() += 1;
    }
    let (mut tracker, mut blacklisted) = (tracker_for(hosts), HashSet::new());
    for outcome in &outcomes {
        report(&mut tracker, outcome);
        while let Some(change) = tracker.poll_change(outcome.at) {
            if let BlacklistChange::Added(host) = change {
                blacklisted.insert(host);
            }
        }
    }
    Judgement {
        attempts: outcomes.len(),
        failed: failures.values().sum(),
        failed_twice: failures.values().filter(|count| **count >= 2).count(),
        blacklisted: blacklisted.len(),
        attempts_to_catch: catch_a_bad_host(&outcomes, hosts),
    }
}

fn catch_a_bad_host(outcomes: &[Outcome], hosts: u32) -> Option<u32> {
    let mut bad = Outcome { at: outcomes.first()?.at, host: "bad host".into(), succeeded: false };
    let (mut tracker, mut wasted) = (tracker_for(hosts.saturating_add(1)), 0);
    for outcome in outcomes {
        while bad.at < outcome.at && wasted < MOST_WASTED {
            report(&mut tracker, &bad);
            wasted += 1;
            if tracker.blacklisted(&bad.host).is_some() {
                return Some(wasted);
            }
            bad.at += BAD_HOSTS_PACE;
        }
        report(&mut tracker, outcome);
    }
    None
}

fn tracker_for(hosts: u32) -> DefaultFailureTracker {
    let mut tracker = DefaultFailureTracker::default();
    tracker.set_scale(Time::ZERO, &Scale::new().with_hosts(hosts));
    tracker
}

fn report(tracker: &mut DefaultFailureTracker, outcome: &Outcome) {
    let task = if outcome.succeeded { TaskContext::success } else { TaskContext::failure };
    tracker.record_task(outcome.at, &task(&outcome.host));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_job_blacklists_under_one_host_in_a_hundred_and_a_bad_host_is_still_caught() {
        let mut random = fastrand::Rng::with_seed(1);
        // Ten attempts a second on 1,000 hosts: at first all fail, then two in three, then few.
        let outcomes = (0..4000).map(|attempt| Outcome {
            at: Time::from_millis(attempt * 100),
            host: format!("h{}", random.u32(..1000)).into(),
            succeeded: random.f64() >= [1.0, 0.67, 0.67, 0.1][attempt as usize / 1000],
        });
        let judgement = judge(outcomes.collect(), 1000);
        assert!(judgement.failed_twice > 500 && judgement.blacklisted < 10);
        assert!(judgement.attempts_to_catch.is_some());
    }
}
