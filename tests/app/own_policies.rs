//! An application with a host's own implementation of each of the four core traits.

use std::collections::VecDeque;

use wharfinger::allocator::{
    Allocator, AllocatorConfig, Counts, DefaultAllocator, Explanation, Input, Metrics, Notice,
    Policies, Wait, Worker, WorkerState,
};
use wharfinger::app::{Application, ApplicationConfig};
use wharfinger::failure::{ExitContext, FailureTracker, Verdict};
use wharfinger::locality::{LocalityMatcher, MatchContext, Matches};
use wharfinger::message::{Action, Create, Event, FinalStatus, LaunchResult, Request, View};
use wharfinger::request::{AskTable, Demand, RequestBuilder};
use wharfinger::sim::LaunchFate;
use wharfinger::task::ScalingConfig;
use wharfinger::{Error, Exit, ExitCause, Locality, Profile, ProfileId, Time, WorkerId};

use crate::scenario::{Scenario, cluster, secs};

fn app(workers: u32, allocator: impl Allocator + Send + Sync + 'static) -> Application {
    let scaling = ScalingConfig::fixed(workers);
    let config = ApplicationConfig::new().with_workers(Profile::default(), scaling);
    Application::with_allocator(config, allocator).unwrap()
}

fn with(policies: Policies) -> DefaultAllocator {
    DefaultAllocator::with_policies(AllocatorConfig::default(), policies).unwrap()
}

/// Never asks for more than one container at a time.
#[derive(Debug)]
struct OneAtATime;

impl RequestBuilder for OneAtATime {
    fn plan(&mut self, _: Time, demand: &Demand, table: &mut AskTable) {
        for wish in demand.changed() {
            table
                .rows_mut(wish.profile().id(), Locality::Anywhere)
                .set_total(wish.shortfall().min(1));
        }
    }
}

#[test]
fn a_hosts_request_builder_decides_what_is_asked_for() {
    let allocator = with(Policies::default().with_request_builder(OneAtATime));
    let mut run = Scenario::of(cluster(View::Ask, 3), app(5, allocator));
    run.submit(0..20).watch(secs(8), |run| assert!(run.counts().pending() <= 1));
    assert_eq!(run.counts().running(), 5);
    assert_eq!(run.finish().status(), FinalStatus::Succeeded);
}

/// Uses only the first container of each batch.
#[derive(Debug)]
struct FirstOnly;

impl LocalityMatcher for FirstOnly {
    fn assign(&mut self, _: Time, context: &MatchContext<'_>, matches: &mut Matches) {
        if context.wanted() > 0 && !context.candidates().is_empty() {
            matches.accept(0, Locality::Anywhere);
        }
    }
}

#[test]
fn a_hosts_locality_matcher_decides_which_grants_are_used() {
    let allocator = with(Policies::default().with_locality_matcher(FirstOnly));
    let mut run = Scenario::of(cluster(View::Ask, 3), app(3, allocator));
    assert_eq!(run.submit(0..20).finish().status(), FinalStatus::Succeeded);
    assert!(run.app.master().metrics().returned() >= 2);
}

/// Gives up at the first end that nobody asked for.
#[derive(Debug, Default)]
struct NoSecondChance(u32);

impl FailureTracker for NoSecondChance {
    fn record_exit(&mut self, _: Time, exit: &ExitContext<'_>) -> Verdict {
        let unasked = exit.exit().cause() != ExitCause::Released;
        self.0 += u32::from(unasked);
        if unasked { Verdict::APPLICATION } else { Verdict::BLAMELESS }
    }

    fn is_budget_spent(&self) -> bool {
        self.0 > 0
    }

    fn failures(&self, _: Time) -> u32 {
        self.0
    }
}

#[test]
fn a_hosts_failure_tracker_decides_when_to_give_up() {
    let preempted = LaunchFate::Exits(secs(5), Exit::new(ExitCause::Preempted));
    let cluster = cluster(View::Ask, 1).with_workload(move |_| preempted.clone());
    let allocator = with(Policies::default().with_failure_tracker(NoSecondChance::default()));
    let mut run = Scenario::of(cluster, app(1, allocator));
    assert_eq!((run.submit(0..1).finish().status(), run.starts.len()), (FinalStatus::Failed, 1));
}

#[test]
fn a_worker_that_stays_up_ends_a_run_of_forgiven_failed_starts() {
    // Every second worker fails at once, so there are never three such failures in a row.
    let cluster = cluster(View::Create, 1).with_workload(|launch| {
        LaunchFate::Exits(
            secs(if launch.worker().number() % 2 == 0 { 1 } else { 30 }),
            Exit::from_code(75),
        )
    });
    let tracker = wharfinger::failure::DefaultFailureTracker::default()
        .with_verdict(|_, _| Verdict::BLAMELESS);
    let mut run =
        Scenario::of(cluster, app(1, with(Policies::default().with_failure_tracker(tracker))));
    run.watch(secs(600), |run| {
        let wait = run.app.master().explain(ProfileId::DEFAULT).wait();
        assert!(!matches!(wait, Wait::BackingOff(_)), "at {}", run.now);
    });
    assert!(run.app.master().metrics().ended() > 10);
}

/// Creates one worker whatever the target is, and leaves its end to the finish.
#[derive(Debug, Default)]
struct Single {
    worker: Option<Worker>,
    actions: VecDeque<Action>,
    notices: VecDeque<Notice>,
}

impl Allocator for Single {
    fn handle(&mut self, _: Time, input: Input) -> Result<(), Error> {
        match input {
            Input::Event(Event::Registered(_)) => {
                let create = Create::new(WorkerId::new(9, 9), Profile::default());
                self.worker = Some(Worker::from(&create).with_state(WorkerState::Running));
                self.actions.push_back(Action::Request(Request::Create(create)));
            }
            Input::Event(Event::Launched(_, LaunchResult::Accepted)) => {
                self.notices.extend(self.worker.clone().map(Notice::Started));
            }
            Input::ShutDown => {
                let ended = |worker| {
                    Notice::Ended(worker, Exit::new(ExitCause::Released), Verdict::BLAMELESS)
                };
                self.notices.extend(self.worker.take().map(ended));
            }
            Input::Heartbeat(_) => {
                let batch = wharfinger::message::Batch::new(wharfinger::message::BatchId::new(1));
                self.actions.push_back(Action::Request(Request::Update(batch)));
            }
            _ => {}
        }
        Ok(())
    }

    fn poll_action(&mut self, _: Time) -> Option<Action> {
        self.actions.pop_front()
    }

    fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    fn poll_timeout(&self) -> Option<Time> {
        None
    }

    fn explain(&self, profile: ProfileId) -> Explanation {
        Explanation::new(profile, self.metrics().counts(), Wait::Nothing)
    }

    fn metrics(&self) -> Metrics {
        Metrics::new(Counts::new(1, 0, 0, self.worker.is_some().into()))
    }
}

#[test]
fn a_hosts_allocator_decides_which_workers_there_are() {
    let mut run = Scenario::of(cluster(View::Create, 3), app(5, Single::default()));
    assert_eq!(run.submit(0..4).finish().status(), FinalStatus::Succeeded);
    assert!(run.starts.iter().all(|start| start.worker() == WorkerId::new(9, 9)));
}
