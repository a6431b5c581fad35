//! The cluster, the tasks and the stream of grants that `benches/peers/spark` defines.

use wharfinger::allocator::{Allocator, AllocatorConfig, DefaultAllocator, Policies};
use wharfinger::failure::{DefaultFailureTracker, FailureConfig};
use wharfinger::message::{Action, BatchOutcome, Event, Grant, LaunchResult, Request};
use wharfinger::request::Preferences;
use wharfinger::{Bytes, ContainerId, Exit, HostName, Profile, ProfileId, Resources, Time};

use crate::rng::{Rng, hash};

const HOSTS_PER_RACK: usize = 40;
const DATA_HOSTS_PER_RACK: usize = 32;
const SLOTS: usize = 4;
const REPLICAS: usize = 3;
const PROFILE: ProfileId = ProfileId::DEFAULT;
pub(crate) const NOW: Time = Time::ZERO;

pub(crate) struct Workload {
    pub(crate) containers: usize,
    hosts: Vec<HostName>,
    data_racks: usize,
    /// Three host numbers a task.
    replicas: Vec<usize>,
    tasks_on: Vec<u32>,
    hinted: bool,
}

impl Workload {
    pub(crate) fn new(hosts: usize, containers: usize, hinted: bool) -> Self {
        let racks = hosts.div_ceil(HOSTS_PER_RACK);
        let data_racks = racks - (racks / 10).max(1);
        let (mut rng, mut replicas, mut tasks_on) = (Rng::new(1), Vec::new(), vec![0; hosts]);
        for task in 0..SLOTS * containers {
            while replicas.len() < REPLICAS * (task + 1) {
                let draw = rng.skewed(data_racks * DATA_HOSTS_PER_RACK);
                let host = draw % data_racks * HOSTS_PER_RACK + draw / data_racks;
                if !replicas[REPLICAS * task..].contains(&host) {
                    replicas.push(host);
                    tasks_on[host] += 1;
                }
            }
        }
        let hosts = (0..hosts).map(|host| format!("host{host:05}").into()).collect();
        Self { containers, hosts, data_racks, replicas, tasks_on, hinted }
    }

    /// The hashes of the task counts and of the first grants' hosts.
    #[allow(dead_code, reason = "only the sizes that Spark runs have known hashes")]
    pub(crate) fn fingerprint(&self) -> (u64, u64) {
        let mut rng = Rng::new(2);
        let grants = (0..self.containers).map(|_| self.grant_host(&mut rng) as u64);
        (hash(self.tasks_on.iter().map(|&count| count.into())), hash(grants))
    }

    fn grant_host(&self, rng: &mut Rng) -> usize {
        let (kind, elsewhere) = (rng.below(10), self.data_racks * HOSTS_PER_RACK);
        if kind == 9 {
            return elsewhere + rng.below(self.hosts.len() - elsewhere);
        }
        let host = self.replicas[rng.below(self.replicas.len())];
        match kind {
            ..7 => host,
            _ => {
                host - host % HOSTS_PER_RACK
                    + DATA_HOSTS_PER_RACK
                    + rng.below(HOSTS_PER_RACK - DATA_HOSTS_PER_RACK)
            }
        }
    }
}

/// An allocator, and the manager's side of its conversation.
pub(crate) struct App<'a> {
    pub(crate) allocator: DefaultAllocator,
    load: &'a Workload,
    grant_rng: Rng,
    last_container: u64,
    pub(crate) rows: usize,
    pub(crate) batches: usize,
    pub(crate) launches: usize,
}

impl<'a> App<'a> {
    /// An allocator that knows the racks, as Spark's resolver does, and wants nothing yet.
    pub(crate) fn new(load: &'a Workload, failures: FailureConfig) -> Self {
        let policies =
            Policies::default().with_failure_tracker(DefaultFailureTracker::new(failures).unwrap());
        let mut allocator =
            DefaultAllocator::with_policies(AllocatorConfig::default(), policies).unwrap();
        let size = Resources::new().with_cores(4).with_memory(Bytes::gib(8));
        allocator.define(NOW, Profile::new(size).with_slots(SLOTS as u32)).unwrap();
        for (rack, hosts) in load.hosts.chunks(HOSTS_PER_RACK).enumerate() {
            let rack = wharfinger::RackName::from(format!("/rack{rack:03}"));
            hosts.iter().for_each(|host| {
                allocator.set_rack(NOW, host.clone(), Some(rack.clone())).unwrap()
            });
        }
        Self {
            allocator,
            load,
            grant_rng: Rng::new(2),
            last_container: 0,
            rows: 0,
            batches: 0,
            launches: 0,
        }
    }

    /// From the target and the weights by host name to the rows that are sent.
    pub(crate) fn plan(&mut self) {
        let load = self.load;
        if load.hinted {
            let weights =
                Preferences::weights(load.hosts.iter().zip(load.tasks_on.iter().copied()));
            self.allocator
                .set_preferences(NOW, PROFILE, weights.with_tasks((SLOTS * load.containers) as u64))
                .unwrap();
        }
        self.allocator.set_target(NOW, PROFILE, load.containers as u32).unwrap();
        self.carry_out();
    }

    /// The same from each task's replicas, which is what an `Application` sends.
    #[allow(dead_code, reason = "not every benchmark sends replicas")]
    pub(crate) fn plan_by_replicas(&mut self) {
        let load = self.load;
        let tasks =
            load.replicas.chunks(REPLICAS).map(|task| task.iter().map(|&host| &load.hosts[host]));
        self.allocator.set_preferences(NOW, PROFILE, Preferences::replicas(tasks)).unwrap();
        self.allocator.set_target(NOW, PROFILE, load.containers as u32).unwrap();
        self.carry_out();
    }

    pub(crate) fn next_grants(&mut self, count: usize) -> Vec<Grant> {
        let grant = |_| {
            self.last_container += 1;
            Grant::new(
                self.last_container,
                PROFILE,
                &self.load.hosts[self.load.grant_host(&mut self.grant_rng)],
            )
        };
        (0..count).map(grant).collect()
    }

    /// From a batch of grants to running workers and lowered rows.
    pub(crate) fn grant(&mut self, grants: Vec<Grant>) {
        for grant in grants {
            self.allocator.handle_event(NOW, Event::Granted(grant)).unwrap();
        }
        self.carry_out();
    }

    /// From failures to the rows that ask for replacements.
    pub(crate) fn fail(&mut self, failures: Vec<(ContainerId, Exit)>) {
        for (container, exit) in failures {
            self.allocator.handle_event(NOW, Event::Exited(container, exit)).unwrap();
        }
        self.carry_out();
    }

    /// Takes every action and notice, applies each batch and accepts each launch.
    pub(crate) fn carry_out(&mut self) {
        while let Some(action) = self.allocator.poll_action(NOW) {
            let answer = match action {
                Action::Request(Request::Update(batch)) => {
                    self.batches += 1;
                    self.rows += std::hint::black_box(batch.asks()).len();
                    Event::Answered(batch.id(), BatchOutcome::Applied)
                }
                Action::Launch(launch) => {
                    self.launches += 1;
                    Event::Launched(
                        std::hint::black_box(&launch).container().clone(),
                        LaunchResult::Accepted,
                    )
                }
                other => panic!("unexpected {other:?}"),
            };
            self.allocator.handle_event(NOW, answer).unwrap();
            while self.allocator.poll_notice().is_some() {}
        }
    }

    /// Checks Spark's three conditions: all running, none pending, none released.
    pub(crate) fn assert_full(&self) {
        let (metrics, all) = (self.allocator.metrics(), self.load.containers as u64);
        assert_eq!(
            (metrics.counts().running(), metrics.counts().pending(), metrics.returned()),
            (all, 0, 0)
        );
        assert_eq!(self.launches as u64, self.last_container);
    }
}

/// Rounds in which some running containers fail and are replaced.
pub(crate) struct Churn<'a> {
    app: App<'a>,
    running: Vec<ContainerId>,
    victim_rng: Rng,
}

impl<'a> Churn<'a> {
    pub(crate) fn new(load: &'a Workload) -> Self {
        let mut app = App::new(
            load,
            FailureConfig::new().without_budget().without_backoff().without_blacklist(),
        );
        app.plan();
        let grants = app.next_grants(load.containers);
        let running = grants.iter().map(|grant| grant.container().clone()).collect();
        app.grant(grants);
        Self { app, running, victim_rng: Rng::new(3) }
    }

    /// The time that the allocator takes for `rounds` rounds of `count` containers.
    pub(crate) fn time(&mut self, rounds: u64, count: usize) -> std::time::Duration {
        let round = |_| {
            let victim = |_| self.running.swap_remove(self.victim_rng.below(self.running.len()));
            let failed = Exit::from_code(1).with_diagnostics("failed");
            let failures =
                (0..count).map(victim).map(|container| (container, failed.clone())).collect();
            let grants = self.app.next_grants(count);
            self.running.extend(grants.iter().map(|grant| grant.container().clone()));

            let start = std::time::Instant::now();
            self.app.fail(failures);
            self.app.grant(grants);
            let elapsed = start.elapsed();
            self.app.assert_full();
            elapsed
        };
        (0..rounds).map(round).sum()
    }
}
