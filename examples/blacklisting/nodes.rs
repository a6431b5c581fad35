//! Node faults under a standing application: the real allocator on the embedded cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use wharfinger::allocator::{
    Allocator, AllocatorConfig, DefaultAllocator, Input, Notice, Policies,
};
use wharfinger::cluster::Node;
use wharfinger::failure::{DefaultFailureTracker, FailureConfig};
use wharfinger::message::{Action, NodeState, Request, View};
use wharfinger::sim::SimCluster;
use wharfinger::transport::{Driver, EmbeddedManager};
use wharfinger::{HostName, Profile, ProfileId, Time};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// One heartbeat brings the news, the next carries the answer, and the third brings the grants.
const HEARTBEATS: usize = 3;

/// One event of the InfiniteHBD trace.
#[derive(Deserialize)]
pub(crate) struct FaultEvent {
    node_id: String,
    /// In days.
    event_time: f64,
    event_type: Edge,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Edge {
    FaultStart,
    FaultEnd,
}

/// When each node goes down and comes up, in order.
pub(crate) struct Faults {
    changes: Vec<(Time, HostName, NodeState)>,
}

impl Faults {
    /// Faults of one node may overlap. It is down from the first start to the last end.
    pub(crate) fn new(events: Vec<FaultEvent>) -> Result<Self> {
        let (mut changes, mut open, mut latest) = (Vec::new(), BTreeMap::new(), Time::ZERO);
        for (number, event) in (1..).zip(events) {
            let at = Duration::try_from_secs_f64(event.event_time * DAY.as_secs_f64());
            let at = Time::from(at.with_context(|| format!("event number {number}: event_time"))?);
            ensure!(at >= latest, "event number {number} is earlier than the one before it");
            latest = at;
            let host = HostName::from(event.node_id);
            let faults: &mut u32 = open.entry(host.clone()).or_default();
            let was_up = *faults == 0;
            *faults = match event.event_type {
                Edge::FaultStart => Some(*faults + 1),
                Edge::FaultEnd => faults.checked_sub(1),
            }
            .with_context(|| format!("event number {number} ends a fault that never started"))?;
            if was_up || *faults == 0 {
                changes.push((at, host, if was_up { NodeState::Lost } else { NodeState::Usable }));
            }
        }
        Ok(Self { changes })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// Launches after the first wave, which every blacklist places alike.
    pub(crate) launches: usize,
    /// Those of them whose node failed within a day.
    pub(crate) doomed: usize,
    /// The time that nodes spent up.
    pub(crate) healthy: Duration,
    /// The time that nodes spent up and blacklisted.
    pub(crate) benched: Duration,
}

/// Keeps `workers` running, one a server, from time zero until a day after the last fault.
pub(crate) fn replay(
    faults: &Faults,
    servers: u32,
    workers: u32,
    config: FailureConfig,
) -> Result<Tally> {
    let mut run = Run::start(cluster_of(faults, servers)?, workers, config)?;
    for (at, host, state) in &faults.changes {
        run.advance_to(*at)?;
        if *state == NodeState::Lost {
            let launch = run.launched_at.remove(host);
            run.tally.doomed += usize::from(launch.is_some_and(|launch| at.since(launch) <= DAY));
            run.cluster.kill_node(*at, host)?;
            run.up.remove(host);
        } else {
            run.cluster.resume_node(*at, host)?;
            run.up.insert(host.clone());
        }
        run.settle()?;
    }
    run.advance_to(run.now + DAY)?;
    Ok(run.tally)
}

fn cluster_of(faults: &Faults, servers: u32) -> Result<SimCluster> {
    let faulty: BTreeSet<_> = faults.changes.iter().map(|(_, host, _)| host.to_string()).collect();
    let sound = (servers as usize).checked_sub(faulty.len());
    let sound = sound.with_context(|| format!("the trace names {} servers", faulty.len()))?;
    // The manager breaks ties by name, so the sound servers' names are spread among the others'.
    let beside = faulty.iter().cycle().enumerate().map(|(at, name)| format!("{name}-sound{at}"));
    let mut random = fastrand::Rng::with_seed(1);
    let sound = random.choose_multiple(beside.take(sound.max(faulty.len())), sound);
    let cluster = SimCluster::new(View::Ask);
    for name in faulty.iter().cloned().chain(sound) {
        cluster.add_node(Time::ZERO, Node::new(name, Profile::default().container_size()))?;
    }
    Ok(cluster)
}

struct Run {
    cluster: SimCluster,
    driver: Driver<EmbeddedManager>,
    allocator: DefaultAllocator,
    now: Time,
    up: BTreeSet<HostName>,
    blacklisted: BTreeSet<HostName>,
    launched_at: BTreeMap<HostName, Time>,
    tally: Tally,
}

impl Run {
    fn start(cluster: SimCluster, workers: u32, config: FailureConfig) -> Result<Self> {
        let now = Time::ZERO;
        let policies =
            Policies::default().with_failure_tracker(DefaultFailureTracker::new(config)?);
        // No report is lost here, so there is no need to compare lists all year.
        let config = AllocatorConfig::default().with_reconcile_interval(Duration::MAX);
        let mut allocator = DefaultAllocator::with_policies(config, policies)?;
        allocator.define(now, Profile::default())?;
        allocator.set_target(now, ProfileId::DEFAULT, workers)?;
        let mut driver = Driver::new(cluster.connect());
        driver.send(now, Action::Request(Request::Register(Default::default())));
        let up = cluster.hosts().into_iter().collect();
        let (blacklisted, launched_at, tally) = Default::default();
        let mut run = Self { cluster, driver, allocator, now, up, blacklisted, launched_at, tally };
        run.settle()?;
        (run.launched_at, run.tally) = Default::default();
        Ok(run)
    }

    fn advance_to(&mut self, end: Time) -> Result<()> {
        while self.now < end {
            let next = self.driver.poll_timeout(&self.allocator).map_or(end, |next| next.min(end));
            let span = next.since(self.now);
            self.tally.healthy += span * self.up.len() as u32;
            self.tally.benched += span * self.blacklisted.intersection(&self.up).count() as u32;
            self.now = next;
            self.settle()?;
        }
        Ok(())
    }

    /// Heartbeats only when something has happened, so that a year passes in a moment.
    fn settle(&mut self) -> Result<()> {
        for _ in 0..HEARTBEATS {
            self.allocator.handle(self.now, Input::Heartbeat(0.0))?;
            self.driver.step(self.now, &mut self.allocator);
            while let Some(notice) = self.allocator.poll_notice() {
                match notice {
                    Notice::Blacklisted(host) => drop(self.blacklisted.insert(host)),
                    Notice::Unblacklisted(host) => drop(self.blacklisted.remove(&host)),
                    Notice::Started(worker) => {
                        self.tally.launches += 1;
                        self.launched_at.extend(worker.host().map(|host| (host.clone(), self.now)));
                    }
                    Notice::Missed(count) => bail!("{count} notices were missed"),
                    _ => {}
                }
            }
        }
        self.driver.take_error().map_or(Ok(()), |error| Err(error.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn event(node: &str, hours: f64, event_type: Edge) -> FaultEvent {
        FaultEvent { node_id: node.to_owned(), event_time: hours / 24.0, event_type }
    }

    #[test]
    fn a_lengthening_stay_avoids_a_flapping_node_that_a_fixed_hour_keeps_trying() {
        // Twelve times over, the node is down for three hours and then up for an hour and a half.
        let flaps = (0..12).map(|flap| 48.0 + 4.5 * f64::from(flap)).flat_map(|start| {
            [event("flaky", start, Edge::FaultStart), event("flaky", start + 3.0, Edge::FaultEnd)]
        });
        let faults = Faults::new(flaps.collect()).unwrap();
        let run = |config| replay(&faults, 6, 6, config).unwrap();
        let none = run(FailureConfig::new().without_blacklist());
        let fixed = run(FailureConfig::new().with_expiry(HOUR, HOUR));
        let default = run(FailureConfig::new());
        assert_eq!([none.doomed, fixed.doomed, default.doomed], [11, 11, 2]);
        assert_eq!([none.benched, fixed.benched], [Duration::ZERO, 11 * HOUR]);
        assert!(default.benched > fixed.benched && default.benched < default.healthy / 10);
    }

    #[test]
    fn overlapping_faults_are_one_outage_and_an_end_needs_a_start() {
        use Edge::*;
        let edges = (0..).zip([FaultStart, FaultStart, FaultEnd, FaultEnd]);
        let faults = Faults::new(edges.map(|(at, edge)| event("n", at.into(), edge)).collect());
        let times: Vec<_> = faults.unwrap().changes.iter().map(|(at, ..)| *at).collect();
        assert_eq!(times, [Time::ZERO, Time::from(3 * HOUR)]);
        assert!(Faults::new(vec![event("n", 0.0, FaultEnd)]).is_err());
    }
}
