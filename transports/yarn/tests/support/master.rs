//! An unmanaged master that a test works by hand, message by message.

use std::iter;

use wharfinger::app::Submission;
use wharfinger::message::{
    Batch, BatchId, BatchOutcome, Event, Grant, Launch, LaunchResult, Location, Registration,
    Request,
};
use wharfinger::transport::{NodeManager, ResourceManager};
use wharfinger::{Exit, Locality, Profile, Time, WorkerId};
use wharfinger_yarn::{Client, YarnTransport};

use super::{PATIENCE, Reaper, TestCluster, wait_for};

pub(crate) struct Master {
    pub(crate) yarn: YarnTransport,
    /// What has come in and has not been expected yet.
    news: Vec<Event>,
    batches: u64,
    _reaper: Reaper,
}

impl Master {
    pub(crate) fn start(cluster: &impl TestCluster) -> Self {
        Self::submit(cluster.client(), &Submission::unmanaged("by hand"))
    }

    pub(crate) fn submit(mut client: Client, submission: &Submission) -> Self {
        let yarn = client.start_unmanaged(submission, PATIENCE).unwrap();
        let mut master = Self {
            _reaper: Reaper(client, yarn.application()),
            yarn,
            news: Vec::new(),
            batches: 0,
        };
        master.register();
        master
    }

    pub(crate) fn register(&mut self) {
        self.yarn
            .submit(Time::ZERO, Request::Register(Registration::new("master.example.com", 7077)));
        wait_for("the registration", || {
            self.take(|event| matches!(event, Event::Registered(_)).then_some(()))
        });
    }

    pub(crate) fn take<T>(&mut self, pick: impl Fn(&Event) -> Option<T>) -> Option<T> {
        self.news.extend(iter::from_fn(|| self.yarn.poll_event(Time::ZERO)));
        let (at, found) =
            self.news.iter().enumerate().find_map(|(at, event)| Some((at, pick(event)?)))?;
        self.news.remove(at);
        Some(found)
    }

    pub(crate) fn update(&mut self, fill: impl FnOnce(Batch) -> Batch) -> BatchOutcome {
        self.batches += 1;
        self.yarn.submit(Time::ZERO, Request::Update(fill(Batch::new(BatchId::new(self.batches)))));
        wait_for("an answer", || {
            self.take(|event| match event {
                Event::Answered(_, outcome) => Some(outcome.clone()),
                _ => None,
            })
        })
    }

    /// Sends heartbeats until `pick` likes an event.
    pub(crate) fn expect<T>(&mut self, what: &str, pick: impl Fn(&Event) -> Option<T>) -> T {
        wait_for(what, || {
            self.take(&pick).or_else(|| {
                self.update(|batch| batch);
                None
            })
        })
    }

    pub(crate) fn ask(&mut self, profile: &Profile, count: u32) -> BatchOutcome {
        self.update(|batch| {
            batch.with_asks(profile, [(Locality::Anywhere, Location::Anywhere, count)])
        })
    }

    pub(crate) fn grant(&mut self) -> Grant {
        self.expect("a grant", |event| match event {
            Event::Granted(grant) => Some(grant.clone()),
            _ => None,
        })
    }

    pub(crate) fn launch(&mut self, profile: &Profile, grant: &Grant) -> LaunchResult {
        self.yarn
            .launch(Time::ZERO, Launch::new(WorkerId::new(1, 7), profile.clone(), grant.clone()));
        self.expect("a launch result", |event| match event {
            Event::Launched(_, result) => Some(result.clone()),
            _ => None,
        })
    }

    pub(crate) fn worker(&mut self, profile: &Profile) -> Grant {
        assert_eq!(self.ask(profile, 1), BatchOutcome::Applied);
        let grant = self.grant();
        assert_eq!(self.launch(profile, &grant), LaunchResult::Accepted);
        grant
    }

    pub(crate) fn exit_of(&mut self, grant: &Grant) -> Exit {
        self.expect("an exit", |event| match event {
            Event::Exited(container, exit) if container == grant.container() => Some(exit.clone()),
            _ => None,
        })
    }

    pub(crate) fn run(&mut self, profile: &Profile) -> Exit {
        let grant = self.worker(profile);
        self.exit_of(&grant)
    }
}
