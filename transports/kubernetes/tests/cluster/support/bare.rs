//! A transport with no allocator over it, for tests that choose each request.

use wharfinger::message::{
    Batch, BatchId, BatchOutcome, Create, Event, FinalReport, FinalStatus, LaunchResult,
    Registration, Request, Stop, StopReason,
};
use wharfinger::transport::ResourceManager;
use wharfinger::{ContainerId, Exit, Profile, Time, WorkerId};
use wharfinger_kubernetes::Kubernetes;

use super::eventually;

pub(crate) struct Bare {
    transport: Kubernetes,
    pub(crate) log: Vec<Event>,
    issued: u64,
    heartbeats: u64,
}

impl Bare {
    pub(crate) fn new(transport: Kubernetes) -> Self {
        Self { transport, log: Vec::new(), issued: 0, heartbeats: 0 }
    }

    pub(crate) fn registering(transport: Kubernetes) -> Self {
        let mut bare = Self::new(transport);
        bare.submit(Request::Register(Registration::default()));
        bare
    }

    pub(crate) fn registered(transport: Kubernetes) -> Self {
        let mut bare = Self::registering(transport);
        bare.expect("the session", |event| matches!(event, Event::Registered(_)).then_some(()));
        bare
    }

    pub(crate) fn submit(&mut self, request: Request) {
        self.transport.submit(Time::ZERO, request);
    }

    pub(crate) fn order(&mut self, profile: Profile) -> Create {
        self.issued += 1;
        Create::new(WorkerId::new(1, self.issued), profile)
    }

    pub(crate) fn send(&mut self, order: Create) -> WorkerId {
        let worker = order.worker();
        self.submit(Request::Create(order));
        worker
    }

    pub(crate) fn create(&mut self, profile: Profile) -> WorkerId {
        let order = self.order(profile);
        self.send(order)
    }

    pub(crate) fn delete(&mut self, worker: WorkerId) {
        self.submit(Request::Delete(Stop::new(worker, StopReason::Requested)));
    }

    pub(crate) fn finish(&mut self) {
        self.submit(Request::Finish(FinalReport::new(FinalStatus::Succeeded, "")));
        self.expect("the finish", |event| (*event == Event::Finished).then_some(()));
    }

    /// Says why the manager counts as lost, if it does.
    pub(crate) fn heartbeat(&mut self) -> Result<(), String> {
        self.heartbeats += 1;
        let id = BatchId::new(self.heartbeats);
        self.submit(Request::Update(Batch::new(id)));
        self.expect("an answer", |event| match event {
            Event::Answered(to, BatchOutcome::Applied) if *to == id => Some(Ok(())),
            Event::Answered(to, outcome) if *to == id => Some(Err(format!("{outcome:?}"))),
            _ => None,
        })
    }

    /// The first event, past or to come, that `pick` takes.
    #[track_caller]
    pub(crate) fn expect<T>(&mut self, what: &str, pick: impl Fn(&Event) -> Option<T>) -> T {
        self.until(what, |bare| bare.log.iter().find_map(&pick))
    }

    #[track_caller]
    pub(crate) fn until<T>(&mut self, what: &str, found: impl Fn(&Self) -> Option<T>) -> T {
        eventually(what, || {
            while let Some(event) = self.transport.poll_event(Time::ZERO) {
                println!("{event:?}");
                self.log.push(event);
            }
            found(self)
        })
    }

    #[track_caller]
    pub(crate) fn expect_start(&mut self, worker: WorkerId) {
        let result = self.expect("a start", |event| match event {
            Event::Launched(id, result) if is(id, worker) => Some(result.clone()),
            _ => None,
        });
        assert_eq!(result, LaunchResult::Accepted);
    }

    #[track_caller]
    pub(crate) fn expect_host(&mut self, worker: WorkerId) -> String {
        self.expect("a host", |event| match event {
            Event::Granted(grant) if is(grant.container(), worker) => {
                Some(grant.host().to_string())
            }
            _ => None,
        })
    }

    #[track_caller]
    pub(crate) fn expect_wait(&mut self, worker: WorkerId, words: &str) {
        self.expect(words, |event| match event {
            Event::Waiting(id, why) => (is(id, worker) && why.contains(words)).then_some(()),
            _ => None,
        });
    }

    #[track_caller]
    pub(crate) fn expect_exit(&mut self, worker: WorkerId) -> Exit {
        self.expect("an exit", |event| match event {
            Event::Exited(id, exit) if is(id, worker) => Some(exit.clone()),
            _ => None,
        })
    }

    #[track_caller]
    pub(crate) fn expect_fatal(&mut self) -> String {
        self.expect("a fatal error", |event| match event {
            Event::Failed(error) if error.is_fatal() => Some(error.to_string()),
            _ => None,
        })
    }
}

fn is(container: &ContainerId, worker: WorkerId) -> bool {
    container.as_worker() == Some(worker)
}
