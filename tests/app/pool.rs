//! A pool of workers for an engine that binds its own tasks.

use std::time::Duration;

use wharfinger::allocator::{Allocator, Notice};
use wharfinger::app::{ApplicationConfig, WorkerPool};
use wharfinger::message::{FinalStatus, View};
use wharfinger::sim::SimCluster;
use wharfinger::task::{Backlog, Scaler, ScalingConfig};
use wharfinger::transport::{ApplicationId, Driver, EmbeddedConfig, EmbeddedManager};
use wharfinger::{Bytes, Exit, ExitCause, Profile, ProfileId, Resources, Time, WorkerId};

const VIEWS: [View; 3] = [View::Ask, View::Create, View::Offer];

fn config() -> ApplicationConfig {
    ApplicationConfig::new()
        .with_workers(Profile::default().with_slots(4), ScalingConfig::new().with_max(5))
}

struct Engine {
    cluster: SimCluster,
    id: ApplicationId,
    driver: Driver<EmbeddedManager>,
    pool: WorkerPool,
    now: Time,
    ended: Vec<WorkerId>,
}

impl Engine {
    /// With `tasks` waiting, and their workers running.
    fn with_backlog(view: View, tasks: u64) -> Self {
        let host = Resources::new().with_cores(8).with_memory(Bytes::gib(32));
        let settings = EmbeddedConfig::new(view).with_keep_containers(true).with_max_attempts(2);
        let cluster = SimCluster::new(settings).with_racks(1, 3, host).unwrap();
        let (transport, pool) = (cluster.connect(), WorkerPool::new(config()).unwrap());
        let (id, driver) = (transport.application(), Driver::new(transport));
        let mut engine = Self { cluster, id, driver, pool, now: Time::ZERO, ended: Vec::new() };
        engine.backlog(tasks).wait(20);
        engine
    }

    fn backlog(&mut self, tasks: u64) -> &mut Self {
        self.pool.set_backlog(self.now, ProfileId::DEFAULT, tasks).unwrap();
        self
    }

    /// Lets time pass, and returns how many containers the cluster then has.
    fn wait(&mut self, seconds: u64) -> usize {
        let end = self.now + Duration::from_secs(seconds);
        while let Some(at) = self.driver.poll_timeout(&self.pool).filter(|&at| at <= end) {
            self.now = at.max(self.now);
            self.driver.step(self.now, &mut self.pool);
            while let Some(notice) = self.pool.poll_notice() {
                if let Notice::Ended(worker, ..) = notice {
                    self.ended.push(worker.id());
                }
            }
        }
        self.now = end;
        self.cluster.containers(self.id).len()
    }

    fn workers(&self) -> Vec<WorkerId> {
        self.pool.workers().collect()
    }
}

#[test]
fn it_scales_from_nothing_to_its_maximum_and_back() {
    for view in VIEWS {
        let mut engine = Engine::with_backlog(view, 0);
        assert_eq!(engine.wait(100), 0);
        assert_eq!(engine.backlog(9).wait(200), 3, "{view:?}");
        assert_eq!(engine.backlog(1000).wait(200), 5);
        assert_eq!(engine.backlog(0).wait(200), 0);
    }
}

#[test]
fn a_worker_stays_while_it_is_busy_or_its_data_is_needed() {
    let mut engine = Engine::with_backlog(View::Create, 12);
    let [busy, holder, _] = engine.workers()[..] else { panic!() };
    engine.pool.set_busy(engine.now, busy, 1);
    engine.pool.hold(engine.now, holder, Duration::from_secs(1000));
    engine.backlog(0).wait(1050);
    assert_eq!(engine.workers(), [busy, holder]);
    engine.wait(100_000);
    assert_eq!(engine.workers(), [busy]);
}

#[test]
fn a_lost_worker_is_told_of_and_replaced() {
    for view in VIEWS {
        let mut engine = Engine::with_backlog(view, 8);
        let lost = engine.workers()[0];
        engine.pool.worker_lost(engine.now, lost, Exit::new(ExitCause::NodeLost));
        assert_eq!((engine.wait(200), &engine.ended[..]), (2, &[lost][..]), "{view:?}");
    }
}

#[test]
fn a_draining_worker_is_replaced_at_once_and_stopped_when_it_is_empty() {
    let mut engine = Engine::with_backlog(View::Create, 4);
    let old = engine.workers()[0];
    engine.pool.set_busy(engine.now, old, 2);
    engine.pool.drain_worker(engine.now, old);
    assert_eq!(engine.wait(100), 2);
    assert!(!engine.workers().contains(&old));
    engine.pool.set_busy(engine.now, old, 0);
    assert_eq!((engine.wait(10), &engine.ended[..]), (1, &[old][..]));
}

#[test]
fn a_restored_pool_keeps_its_workers_and_a_finish_stops_them() {
    let mut engine = Engine::with_backlog(View::Ask, 8);
    let (before, snapshot) = (engine.workers(), engine.pool.save(engine.now).unwrap());
    engine.driver = Driver::new(engine.cluster.next_attempt(engine.now, engine.id).unwrap());
    engine.pool = WorkerPool::restore(snapshot, config(), engine.now).unwrap();
    assert_eq!((engine.backlog(8).wait(500), engine.workers()), (2, before));
    engine.pool.finish(engine.now, FinalStatus::Succeeded, "done");
    assert_eq!((engine.wait(100), engine.pool.master().metrics().counts().running()), (0, 0));
    assert!(engine.pool.final_report().is_some());
}

#[test]
fn a_scaler_releases_idle_workers_without_being_told_how_many_there_are() {
    let (mut scaler, later) =
        (Scaler::new(ScalingConfig::new().with_min(1)).unwrap(), Time::from_secs(60));
    (1..=3).for_each(|number| scaler.set_idle(Time::ZERO, WorkerId::new(0, number)));
    scaler.update(later, Backlog::new(0, 0));
    assert_eq!(std::iter::from_fn(|| scaler.poll_release(later)).count(), 2);
}
