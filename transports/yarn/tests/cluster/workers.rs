//! The core's allocator keeps workers, and the manager's own books are the judge.

use std::iter;
use std::time::{Duration, Instant};

use wharfinger::allocator::{Allocator, DefaultAllocator, Notice, Wait, Worker};
use wharfinger::app::{ApplicationMaster, MasterConfig, Submission};
use wharfinger::message::FinalStatus;
use wharfinger::request::Preferences;
use wharfinger::transport::Driver;
use wharfinger::{Bytes, Locality, Profile, ProfileId, Resources, Time};
use wharfinger_yarn::YarnTransport;

use crate::harness::{
    ACCEL, Cluster, HOSTS, LARGE_HOST, PATIENCE, Reaper, TestCluster, profile, sized, sleeper,
    wait_until,
};

const MAIN: ProfileId = ProfileId::DEFAULT;
const OTHER: ProfileId = ProfileId::new(1);

struct Pool {
    master: ApplicationMaster,
    driver: Driver<YarnTransport>,
    origin: Instant,
    notices: Vec<Notice>,
    reaper: Reaper,
}

impl Pool {
    fn start(cluster: &Cluster) -> Self {
        let mut client = cluster.client();
        let yarn = client.start_unmanaged(&Submission::unmanaged("pool"), PATIENCE).unwrap();
        let config = MasterConfig::new().with_heartbeat(Duration::from_millis(300));
        Self {
            master: ApplicationMaster::new(config, DefaultAllocator::default()).unwrap(),
            reaper: Reaper(client, yarn.application()),
            driver: Driver::new(yarn),
            origin: Instant::now(),
            notices: Vec::new(),
        }
    }

    fn now(&self) -> Time {
        self.origin.elapsed().into()
    }

    fn want(&mut self, profile: &Profile, target: u32) {
        self.master.define(self.now(), profile.clone()).unwrap();
        self.master.set_target(self.now(), profile.id(), target).unwrap();
    }

    fn prefer(&mut self, host: &str) {
        self.master.set_preferences(self.now(), MAIN, Preferences::weights([(host, 100)])).unwrap();
    }

    fn until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        wait_until(what, || {
            self.driver.step(self.now(), &mut self.master);
            assert_eq!(self.driver.take_error(), None);
            self.notices.extend(iter::from_fn(|| self.master.poll_notice()));
            holds(self)
        });
    }

    /// Waits until both sides hold `count` containers, and nothing is asked for or on its way.
    fn settles_at(&mut self, count: u32) {
        self.until(&format!("{count} workers"), |pool| {
            let Reaper(client, id) = &mut pool.reaper;
            let (ours, queue) = (pool.master.metrics().counts(), client.queue("default").unwrap());
            (ours.running(), ours.pending() + ours.starting() + ours.releasing())
                == (count.into(), 0)
                && (
                    client.report(*id).unwrap().containers(),
                    queue.containers(),
                    queue.pending_containers(),
                ) == (count, count, 0)
        });
    }

    fn workers(&self, profile: ProfileId) -> Vec<Worker> {
        self.master.workers().into_iter().filter(|worker| worker.profile() == profile).collect()
    }

    fn started(&self) -> usize {
        self.notices.iter().filter(|notice| matches!(notice, Notice::Started(_))).count()
    }

    fn finish(&mut self) {
        self.master.finish(self.now(), FinalStatus::Succeeded, "");
        self.until("the finish", |pool| pool.master.final_report().is_some());
    }
}

fn size(cores: u32, mib: u64) -> Resources {
    Resources::new().with_cores(cores).with_memory(Bytes::mib(mib))
}

#[test]
fn scaling_to_2_12_and_3_settles_at_each_with_nothing_leaked_or_pending() {
    let cluster = Cluster::take();
    let (mut pool, worker) = (Pool::start(&cluster), profile(128, sleeper()));
    for target in [2, 12, 3] {
        pool.want(&worker, target);
        for excess in pool.workers(MAIN).iter().skip(target as usize) {
            pool.master.stop_worker(pool.now(), excess.id()).unwrap();
        }
        pool.settles_at(target);
    }
    assert_eq!((pool.started(), pool.master.metrics().failed()), (12, 0));

    pool.finish();
    assert_eq!(cluster.follow(pool.reaper.1).status(), FinalStatus::Succeeded);
    let queue = cluster.client().queue("default").unwrap();
    assert_eq!((queue.containers(), queue.pending_containers()), (0, 0));
}

#[test]
fn a_node_on_which_every_launch_fails_is_blacklisted_and_granted_no_more() {
    let cluster = Cluster::take();
    let (mut pool, worker, broken) = (Pool::start(&cluster), profile(128, sleeper()), HOSTS[2]);
    cluster.break_node(broken);
    pool.want(&worker, 3);
    pool.prefer(broken);
    pool.until("the blacklist", |pool| pool.notices.contains(&Notice::Blacklisted(broken.into())));
    let grants_there = || cluster.read("rm/log").matches(&format!("on host {broken}:")).count();
    wait_until("a grant in the manager's log", || grants_there() >= 2);
    pool.until("healthy workers", |pool| {
        pool.workers(MAIN).iter().all(|worker| worker.host() != Some(&broken.into()))
    });
    pool.settles_at(3);

    // The other nodes have 16 cores, so the manager must leave two asks waiting beside an empty node.
    let before = grants_there();
    pool.want(&worker, 18);
    pool.until("the other nodes to fill", |pool| pool.master.metrics().counts().running() == 16);
    pool.until("two asks to wait", |pool| {
        pool.reaper.0.queue("default").unwrap().pending_containers() == 2
    });
    assert_eq!(grants_there(), before);
}

#[test]
fn a_wish_that_may_relax_to_its_rack_goes_no_farther() {
    let cluster = Cluster::take();
    let mut pool = Pool::start(&cluster);
    pool.want(&profile(4096, sleeper()).with_relax(Locality::Rack), 3);
    pool.prefer(HOSTS[0]);
    pool.until("the rack to fill", |pool| pool.master.metrics().counts().running() == 2);
    pool.want(&profile(4096, sleeper()).with_id(OTHER).with_priority(-1), 1);
    pool.until("the last node to go to another profile", |pool| pool.workers(OTHER).len() == 1);
    let mut places = Vec::from_iter(
        pool.workers(MAIN).iter().map(|worker| (worker.host().cloned(), worker.locality())),
    );
    places.sort();
    assert_eq!(
        places,
        [(Some(HOSTS[0].into()), Locality::Host), (Some(HOSTS[1].into()), Locality::Rack)]
    );
}

#[test]
fn two_profiles_match_their_rounded_grants_and_one_gets_its_devices() {
    let cluster = Cluster::take();
    let mut pool = Pool::start(&cluster);
    pool.want(&profile(150, sleeper()), 2);
    pool.want(&sized(size(2, 150).with_named(ACCEL, 2)).with_id(OTHER).with_launch(sleeper()), 3);
    pool.settles_at(5);

    let sizes = |profile| {
        Vec::from_iter(pool.workers(profile).iter().map(|worker| worker.resources().clone()))
    };
    assert_eq!(sizes(MAIN), vec![size(1, 256); 2]);
    assert_eq!(sizes(OTHER), vec![size(2, 256).with_named(ACCEL, 2); 3]);
    assert!(cluster.client().nodes().unwrap().iter().all(|node| node.used().named(ACCEL) == 2));
    assert_eq!(pool.started(), 5);
}

#[test]
fn an_oversized_or_unknown_resource_is_explained_and_holds_nothing_else_up() {
    let cluster = Cluster::take();
    let mut pool = Pool::start(&cluster);
    pool.want(&profile(128, sleeper()), 1);
    let impossible = [
        (size(1, 5000), "above the cluster's maximum"),
        (size(1, 128).with_named("gpu", 1), "no resource `gpu`"),
    ];
    for (id, (size, words)) in (1..).map(ProfileId::new).zip(impossible) {
        pool.want(&sized(size).with_id(id), 1);
        pool.until("the verdict", |pool| pool.master.explain(id).wait() == Wait::Impossible);
        let explanation = pool.master.explain(id).to_string();
        assert!(explanation.contains(words), "{explanation}");
    }
    pool.settles_at(1);
}

#[test]
fn a_manager_that_counts_memory_alone_reports_one_core_and_the_grant_still_matches() {
    let cluster = Cluster::with_flavour("plain");
    let mut pool = Pool::start(&cluster);
    pool.want(&sized(size(3, 150)).with_launch(sleeper()), 2);
    pool.settles_at(2);
    assert_eq!(cluster.client().report(pool.reaper.1).unwrap().used(), &size(2, 512));
    let too_small = |notice: &Notice| {
        matches!(notice, Notice::Returned(_, wharfinger::message::StopReason::TooSmall))
    };
    assert_eq!((pool.started(), pool.notices.iter().any(too_small)), (2, false));
}

#[test]
fn a_size_that_only_the_large_node_has_is_possible_whenever_that_node_is_up() {
    let cluster = Cluster::take();
    let (mut pool, mut client) = (Pool::start(&cluster), cluster.client());
    let large = profile(6144, sleeper());
    pool.until("the registration", |pool| pool.master.session().is_some());
    // First the master registers while the node is down, and then the node goes while it watches.
    for _ in 0..2 {
        pool.want(&large, 1);
        pool.until("the refusal", |pool| pool.master.explain(MAIN).wait() == Wait::Impossible);
        cluster.control(&["start", LARGE_HOST]);
        pool.settles_at(1);

        pool.want(&large, 0);
        pool.master.stop_worker(pool.now(), pool.workers(MAIN)[0].id()).unwrap();
        pool.settles_at(0);
        cluster.control(&["stop", LARGE_HOST]);
        pool.until("the maximum to fall", |_| {
            client.limits().unwrap().maximum().memory() == Bytes::gib(4)
        });
    }
}
