//! The driver, the provisioner's adapter and the shared handle.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use wharfinger::allocator::{Allocator, DefaultAllocator};
use wharfinger::app::{Application, ApplicationConfig, ApplicationMaster, MasterConfig};
use wharfinger::failure::FailureConfig;
use wharfinger::message::{
    Action, BatchOutcome, Create, Event, FinalStatus, Grant, Launch, Location, Request, Session,
    Stop, View,
};
use wharfinger::task::Task;
use wharfinger::transport::{
    Driver, NodeManager, Provisioned, Provisioner, ResourceManager, WorkerReport,
};
use wharfinger::{Exit, ExitCause, Profile, ProfileId, Time, WorkerId};

use crate::scenario::cluster;

const PROFILE: ProfileId = ProfileId::DEFAULT;
const NOW: Time = Time::ZERO;

fn master(target: u32) -> ApplicationMaster {
    let mut master =
        ApplicationMaster::new(MasterConfig::new(), DefaultAllocator::default()).unwrap();
    master.define(NOW, Profile::default()).unwrap();
    master.set_target(NOW, PROFILE, target).unwrap();
    master
}

#[derive(Default)]
struct Calls {
    events: VecDeque<Event>,
    asked: Vec<u32>,
    launched: usize,
    wakers: Vec<Waker>,
}

/// A manager that answers at once, and nodes that never do.
#[derive(Clone, Default)]
struct Fake(Arc<Mutex<Calls>>);

impl Fake {
    fn calls(&self) -> std::sync::MutexGuard<'_, Calls> {
        self.0.lock().unwrap()
    }

    fn grant(&self, count: u64) {
        self.calls()
            .events
            .extend((0..count).map(|id| Event::Granted(Grant::new(id, PROFILE, "a"))));
    }
}

impl ResourceManager for Fake {
    fn submit(&mut self, _: Time, request: Request) {
        let mut calls = self.calls();
        let answer = match request {
            Request::Register(_) => Event::Registered(Session::new(View::Ask)),
            Request::Finish(_) => Event::Finished,
            Request::Update(batch) => {
                let totals =
                    batch.asks().iter().filter(|ask| *ask.location() == Location::Anywhere);
                calls.asked.extend(totals.map(|ask| ask.count()));
                Event::Answered(batch.id(), BatchOutcome::Applied)
            }
            _ => return,
        };
        calls.events.push_back(answer);
    }

    fn poll_event(&mut self, _: Time) -> Option<Event> {
        self.calls().events.pop_front()
    }

    fn set_waker(&mut self, waker: Waker) {
        self.calls().wakers.push(waker);
    }
}

impl NodeManager for Fake {
    fn launch(&mut self, _: Time, _: Launch) {
        self.calls().launched += 1;
    }

    fn stop(&mut self, _: Time, _: Stop) {}

    fn set_result_waker(&mut self, waker: Waker) {
        self.calls().wakers.push(waker);
    }

    fn poll_result_timeout(&self) -> Option<Time> {
        Some(Time::from_millis(7))
    }
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

#[test]
fn all_news_is_in_before_it_decides_and_slow_launches_delay_no_heartbeat() {
    let (fake, mut master) = (Fake::default(), master(100));
    let mut driver = Driver::new(fake.clone()).with_node_manager(fake.clone());
    driver.step(NOW, &mut master);
    fake.grant(60);
    driver.step(NOW, &mut master);
    assert_eq!(fake.calls().asked, [100, 40]);
    assert_eq!(fake.calls().launched, 60);
    let counts = master.metrics().counts();
    assert_eq!((counts.starting(), counts.running()), (60, 0), "a launch sent is not a start");
}

#[test]
fn both_halves_of_a_transport_get_the_waker_and_a_say_in_the_next_wake_up() {
    let (fake, wakes, mut master) = (Fake::default(), Arc::new(Wakes::default()), master(0));
    let mut driver = Driver::new(fake.clone());
    driver.set_waker(wakes.clone().into());
    let mut driver = driver.with_node_manager(fake.clone());
    fake.calls().wakers.iter().for_each(Waker::wake_by_ref);
    assert_eq!(wakes.0.load(Ordering::Relaxed), 2);
    driver.step(NOW, &mut master);
    assert_eq!(driver.poll_timeout(&master), Some(Time::from_millis(7)));
}

#[test]
fn a_malformed_event_is_reported_and_the_rest_are_still_handled() {
    let (fake, mut master) = (Fake::default(), master(2));
    let mut driver = Driver::new(fake.clone()).with_node_manager(fake.clone());
    driver.step(NOW, &mut master);
    fake.calls().events.push_back(Event::Granted(Grant::new("bad", PROFILE, "")));
    fake.grant(2);
    driver.step(NOW, &mut master);
    assert!(driver.take_error().unwrap().to_string().contains("host name"));
    assert_eq!(fake.calls().launched, 2);
}

#[test]
fn grants_with_no_node_manager_fail_the_application_and_say_so() {
    let (fake, mut master) = (Fake::default(), master(1));
    let mut driver = Driver::new(fake.clone());
    driver.step(NOW, &mut master);
    fake.grant(1);
    driver.step(NOW, &mut master);
    assert!(master.final_report().unwrap().diagnostics().contains("no node manager"));
}

#[test]
fn a_bare_allocator_can_be_driven() {
    let mut allocator = DefaultAllocator::default();
    allocator.define(NOW, Profile::default()).unwrap();
    allocator.set_target(NOW, PROFILE, 3).unwrap();
    let mut driver = Driver::new(cluster(View::Create, 1).connect());
    driver.send(NOW, Action::Request(Request::Register(Default::default())));
    driver.step(NOW, &mut allocator);
    assert_eq!(allocator.metrics().counts().running(), 3);
}

#[derive(Default)]
struct Machines {
    live: Vec<WorkerId>,
    creates: usize,
    broken: bool,
    reports: VecDeque<WorkerReport>,
}

#[derive(Clone, Default)]
struct Cloud(Arc<Mutex<Machines>>);

impl Cloud {
    fn machines(&self) -> std::sync::MutexGuard<'_, Machines> {
        self.0.lock().unwrap()
    }
}

impl Provisioner for Cloud {
    fn create(&mut self, order: &Create) -> Result<(), Box<dyn std::error::Error>> {
        let mut machines = self.machines();
        machines.creates += 1;
        if machines.broken {
            return Err("quota exceeded".into());
        }
        machines.live.push(order.worker());
        Ok(())
    }

    fn stop(&mut self, worker: WorkerId) {
        let mut machines = self.machines();
        let index = machines.live.iter().position(|&live| live == worker);
        machines.live.remove(index.expect("a worker was stopped that is not live"));
    }

    fn poll_report(&mut self) -> Option<WorkerReport> {
        self.machines().reports.pop_front()
    }
}

#[test]
fn a_provisioner_adopts_replaces_and_stops_each_worker_once() {
    let (cloud, mut master, old) = (Cloud::default(), master(3), WorkerId::new(1, 7));
    cloud.machines().live.push(old);
    let mut driver = Driver::new(Provisioned::new(cloud.clone()).with_running([(old, PROFILE)]));
    driver.step(NOW, &mut master);
    assert_eq!((master.metrics().counts().running(), cloud.machines().creates), (3, 2));
    assert!(cloud.machines().live[1..].iter().all(|&new| new > old));

    let gone = cloud.machines().live.pop().unwrap();
    let exited = WorkerReport::Exited(gone, Exit::new(ExitCause::Preempted));
    cloud.machines().reports.extend([
        exited.clone(),
        exited,
        WorkerReport::Placed(old, "a".into()),
    ]);
    driver.step(NOW, &mut master);
    assert_eq!(cloud.machines().creates, 3);
    assert_eq!(master.workers()[0].host(), Some(&"a".into()));

    master.finish(NOW, FinalStatus::Succeeded, "");
    driver.step(NOW, &mut master);
    assert!(master.final_report().is_some() && cloud.machines().live.is_empty());
}

#[test]
fn creates_that_keep_failing_stop_at_the_budget() {
    let cloud = Cloud::default();
    cloud.machines().broken = true;
    let config = ApplicationConfig::new().with_failures(FailureConfig::new().with_budget(6));
    let mut app = Application::new(config).unwrap();
    app.submit(NOW, Task::new(1)).unwrap();
    let mut driver = Driver::new(Provisioned::new(cloud.clone()));
    while let Some(now) = driver.poll_timeout(&app) {
        driver.step(now, &mut app);
    }
    assert_eq!(cloud.machines().creates, 6);
    assert!(app.final_report().unwrap().diagnostics().contains("quota exceeded"));
}

#[cfg(feature = "parking_lot")]
#[test]
fn results_and_the_stop_may_come_from_other_threads() {
    use std::time::Duration;

    use wharfinger::app::Work;
    use wharfinger::task::ScalingConfig;
    use wharfinger::transport::Shared;

    let config = ApplicationConfig::new().with_workers(Profile::default(), ScalingConfig::fixed(8));
    let mut shared = Shared::new(Application::new(config).unwrap());
    let wakes = Arc::new(Wakes::default());
    shared.set_waker(wakes.clone().into());
    shared.with(|app| (0..64).try_for_each(|id| app.submit(NOW, Task::new(id)))).unwrap();
    let mut driver = Driver::new(Provisioned::new(Cloud::default()));
    driver.set_waker(shared.waker());

    let report = std::thread::scope(|threads| {
        loop {
            driver.step(NOW, &mut shared);
            while let Some(Work::Start(start)) = shared.with(Application::poll_work) {
                let callback = shared.clone();
                threads.spawn(move || {
                    callback.update(|app| {
                        app.succeeded(NOW, start.attempt());
                        if app.progress().is_done() {
                            app.finish(NOW, FinalStatus::Succeeded, "from a callback");
                        }
                    });
                });
            }
            match shared.with(|app| app.final_report().cloned()) {
                Some(report) => break report,
                None => assert!(shared.wait(Duration::from_secs(600)), "a wake-up was lost"),
            }
        }
    });
    assert_eq!(report.to_string(), "succeeded: from a callback");
    assert_eq!(wakes.0.load(Ordering::Relaxed), 64);
}
