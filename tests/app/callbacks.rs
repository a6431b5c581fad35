//! A master in the style of YARN's asynchronous clients: the manager's callbacks come on one
//! thread, each launch is answered on a thread of its own, and a third kind of thread steps.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use wharfinger::allocator::{Allocator, DefaultAllocator, Notice};
use wharfinger::app::{ApplicationMaster, MasterConfig, Phase};
use wharfinger::message::{
    BatchOutcome, Event, FinalStatus, Grant, Launch, LaunchResult, Location, Request, Session,
    Stop, View,
};
use wharfinger::transport::{Driver, NodeManager, ResourceManager, Shared};
use wharfinger::{Exit, ExitCause, Profile, ProfileId, Time};

const WORKERS: u32 = 8;
const CRASHING: u64 = 3;

#[derive(Clone)]
struct Callbacks {
    master: Shared<ApplicationMaster>,
    origin: Instant,
}

impl Callbacks {
    fn now(&self) -> Time {
        self.origin.elapsed().into()
    }

    fn tell(&self, event: Event) {
        self.master.update(|master| master.handle_event(self.now(), event)).unwrap();
    }
}

impl NodeManager for Callbacks {
    fn launch(&mut self, _: Time, launch: Launch) {
        let (callbacks, container) = (self.clone(), launch.container().clone());
        thread::spawn(move || {
            callbacks.tell(match container.as_number() {
                Some(CRASHING) => Event::Exited(container, Exit::from_code(1)),
                _ => Event::Launched(container, LaunchResult::Accepted),
            });
        });
    }

    fn stop(&mut self, _: Time, stop: Stop) {
        self.tell(Event::Exited(stop.container().clone(), Exit::new(ExitCause::Released)));
    }
}

struct Client(Sender<Request>);

impl ResourceManager for Client {
    fn submit(&mut self, _: Time, request: Request) {
        self.0.send(request).unwrap();
    }
}

/// Grants whatever is asked for, until the client hangs up.
fn manage(requests: Receiver<Request>, callbacks: &Callbacks) {
    let mut containers = 1_u64..;
    for request in requests {
        match request {
            Request::Register(_) => callbacks.tell(Event::Registered(Session::new(View::Ask))),
            Request::Update(batch) => {
                for ask in batch.asks().iter().filter(|ask| *ask.location() == Location::Anywhere) {
                    for id in containers.by_ref().take(ask.count() as usize) {
                        let grant = Grant::new(id, ask.profile(), format!("host{id}"));
                        callbacks.tell(Event::Granted(grant));
                    }
                }
                for released in batch.releases() {
                    callbacks.tell(Event::Exited(released.clone(), Exit::new(ExitCause::Released)));
                }
                callbacks.tell(Event::Answered(batch.id(), BatchOutcome::Applied));
            }
            Request::Finish(_) => callbacks.tell(Event::Finished),
            _ => {}
        }
    }
}

#[test]
fn callbacks_on_several_threads_get_their_workers_replace_a_crash_and_finish() {
    let config = MasterConfig::new().with_quick_heartbeat(Duration::from_millis(1));
    let mut master = ApplicationMaster::new(config, DefaultAllocator::default()).unwrap();
    master.define(Time::ZERO, Profile::default()).unwrap();
    master.set_target(Time::ZERO, ProfileId::DEFAULT, WORKERS).unwrap();
    let mut shared = Shared::new(master);
    let callbacks = Callbacks { master: shared.clone(), origin: Instant::now() };

    let (client, requests) = channel();
    let mut driver = Driver::new(Client(client)).with_node_manager(callbacks.clone());
    let manager = thread::spawn({
        let callbacks = callbacks.clone();
        move || manage(requests, &callbacks)
    });

    let mut started = 0;
    while let Some(next) = driver.poll_timeout(&shared) {
        shared.wait(next.since(callbacks.now()));
        driver.step(callbacks.now(), &mut shared);
        shared.with(|master| {
            let all_run = master.metrics().counts().running() == u64::from(WORKERS);
            let notices = std::iter::from_fn(|| master.poll_notice());
            started += notices.filter(|notice| matches!(notice, Notice::Started(_))).count();
            if all_run {
                master.finish(callbacks.now(), FinalStatus::Succeeded, "all workers ran");
            }
        });
    }
    drop(driver);
    manager.join().unwrap();

    shared.with(|master| {
        assert_eq!(master.phase(), Phase::Finished);
        assert_eq!(master.final_report().unwrap().status(), FinalStatus::Succeeded);
        assert_eq!((started, master.metrics().failed()), (WORKERS as usize, 1));
    });
}
