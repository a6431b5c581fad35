//! Allocators that a caller writes or wraps, across a restart.

use std::collections::{BTreeMap, VecDeque};

use wharfinger::allocator::{
    Allocator, AllocatorConfig, AllocatorSnapshot, Command, Counts, DefaultAllocator, Explanation,
    Input, Metrics, Notice, Policies, Wait, Worker, WorkerState,
};
use wharfinger::app::{Application, ApplicationConfig};
use wharfinger::device::Share;
use wharfinger::failure::Verdict;
use wharfinger::message::{
    Action, Batch, BatchId, Create, Event, FinalStatus, LaunchResult, Request, Stop, StopReason,
    View,
};
use wharfinger::task::{ScalingConfig, Task};
use wharfinger::transport::Driver;
use wharfinger::{Error, ErrorKind, Exit, PolicyState, Profile, ProfileId, Time, WorkerId};

use crate::commands::{Processes, config, exits, spec};
use crate::scenario::{Scenario, VIEWS, cluster, pool, secs};

/// An allocator for one profile in the create view, which owes nothing to the default one.
#[derive(Debug, Default)]
struct Plain {
    incarnation: u32,
    issued: u64,
    ended: u64,
    profile: Profile,
    target: u32,
    is_registered: bool,
    commands: VecDeque<Command>,
    workers: BTreeMap<WorkerId, Worker>,
    actions: VecDeque<Action>,
    notices: VecDeque<Notice>,
}

impl Plain {
    fn restore(snapshot: AllocatorSnapshot) -> Result<Self, Error> {
        let state = snapshot.state()?;
        state.check("plain", 1)?;
        let (workers, numbers) = state.rows().next().unwrap();
        Ok(Self {
            incarnation: numbers[0] as u32 + 1,
            target: numbers[1] as u32,
            ended: numbers[2],
            profile: snapshot.profiles().next().unwrap().clone(),
            workers: serde_json::from_str(workers).unwrap(),
            notices: snapshot.unread().collect(),
            ..Self::default()
        })
    }

    fn create(&mut self) -> Option<Create> {
        let command = self.commands.pop_front();
        if command.is_none() && self.workers.len() >= self.target as usize {
            return None;
        }
        self.issued += 1;
        let mut create =
            Create::new(WorkerId::new(self.incarnation, self.issued), self.profile.clone());
        let mut worker = Worker::from(&create);
        if let Some(command) = command {
            create = create.with_spec(command.spec().clone());
            worker = worker.with_command(command.id()).with_state(WorkerState::Starting);
            self.notices.push_back(Notice::Launching(worker.clone()));
        }
        self.workers.insert(worker.id(), worker);
        Some(create)
    }

    fn delete(&mut self, worker: WorkerId) {
        self.actions
            .push_back(Action::Request(Request::Delete(Stop::new(worker, StopReason::Requested))));
    }
}

impl Allocator for Plain {
    fn handle(&mut self, _: Time, input: Input) -> Result<(), Error> {
        match input {
            Input::Define(profile) => self.profile = *profile,
            Input::SetTarget(_, target) => self.target = target,
            Input::Run(commands) => self.commands.extend(commands),
            Input::StopWorker(worker) => self.delete(worker),
            Input::ShutDown => {
                self.target = 0;
                self.workers().iter().for_each(|worker| self.delete(worker.id()));
            }
            Input::Heartbeat(_) => {
                self.actions
                    .push_back(Action::Request(Request::Update(Batch::new(BatchId::new(1)))));
            }
            Input::Event(Event::Registered(_)) => self.is_registered = true,
            Input::Event(Event::Launched(container, LaunchResult::Accepted)) => {
                if let Some(worker) = container.as_worker().and_then(|id| self.workers.get_mut(&id))
                {
                    *worker = worker.clone().with_state(WorkerState::Running);
                    self.notices.push_back(Notice::Started(worker.clone()));
                }
            }
            Input::Event(Event::Exited(container, exit)) => {
                if let Some(worker) = container.as_worker().and_then(|id| self.workers.remove(&id))
                {
                    self.ended += 1;
                    self.notices.push_back(Notice::Ended(worker, exit, Verdict::BLAMELESS));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn poll_action(&mut self, _: Time) -> Option<Action> {
        match self.actions.pop_front() {
            None if self.is_registered => self.create().map(Request::Create).map(Action::Request),
            action => action,
        }
    }

    fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    fn poll_timeout(&self) -> Option<Time> {
        None
    }

    fn explain(&self, profile: ProfileId) -> Explanation {
        let counts = self.metrics().counts();
        Explanation::new(
            profile,
            counts,
            if counts.pending() > 0 { Wait::Busy } else { Wait::Nothing },
        )
    }

    fn metrics(&self) -> Metrics {
        let [pending, starting, running] =
            [WorkerState::Pending, WorkerState::Starting, WorkerState::Running]
                .map(|state| self.workers.values().filter(|it| it.state() == state).count() as u64);
        Metrics::new(Counts::new(self.target.into(), pending, starting, running))
            .with_ended(self.ended)
    }

    fn workers(&self) -> Vec<Worker> {
        self.workers.values().cloned().collect()
    }

    fn save(&self, _: Time) -> Result<AllocatorSnapshot, Error> {
        let mut state = PolicyState::new("plain", 1);
        let numbers = [self.incarnation.into(), self.target.into(), self.ended];
        state.push(serde_json::to_string(&self.workers).unwrap(), numbers);
        Ok(AllocatorSnapshot::new([self.profile.clone()], state))
    }
}

/// Forwards `save`, and leaves `workers` to the default.
#[derive(Debug)]
struct Wrapper<A>(A);

impl<A: Allocator> Allocator for Wrapper<A> {
    fn handle(&mut self, now: Time, input: Input) -> Result<(), Error> {
        self.0.handle(now, input)
    }

    fn poll_action(&mut self, now: Time) -> Option<Action> {
        self.0.poll_action(now)
    }

    fn poll_notice(&mut self) -> Option<Notice> {
        self.0.poll_notice()
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.0.poll_timeout()
    }

    fn explain(&self, profile: ProfileId) -> Explanation {
        self.0.explain(profile)
    }

    fn metrics(&self) -> Metrics {
        self.0.metrics()
    }

    fn save(&self, now: Time) -> Result<AllocatorSnapshot, Error> {
        self.0.save(now)
    }
}

fn restart<A: Allocator + Send + Sync + 'static>(
    run: &mut Scenario,
    config: ApplicationConfig,
    restore: impl FnOnce(AllocatorSnapshot) -> Result<A, Error>,
) -> Result<(), Error> {
    let bytes = postcard::to_allocvec(&run.app.save(run.now)?).unwrap();
    run.app = Application::restore_with(
        postcard::from_bytes(&bytes).unwrap(),
        config,
        run.now,
        2,
        restore,
    )?;
    run.driver = Driver::new(run.cluster.next_attempt(run.now, run.id).unwrap());
    Ok(())
}

fn default_at(now: Time, saved: AllocatorSnapshot) -> Result<DefaultAllocator, Error> {
    DefaultAllocator::restore(saved, AllocatorConfig::default(), Policies::default(), now, 2)
}

fn three_workers() -> ApplicationConfig {
    pool(1, ScalingConfig::fixed(3))
}

/// Three workers, each in the middle of one of nine tasks.
fn busy(view: View, allocator: impl Allocator + Send + Sync + 'static) -> Scenario {
    let app = Application::with_allocator(three_workers(), allocator).unwrap();
    let mut run = Scenario::of(cluster(view, 3), app);
    assert_eq!(run.submit(0..9).wait(secs(8)).app.progress().running(), 3);
    run
}

fn four_commands(run: &mut Scenario) {
    (0..4).for_each(|id| run.app.submit_command(run.now, Task::new(id), spec(id)).unwrap());
    assert_eq!(run.wait(secs(8)).app.progress().running(), 4);
}

#[test]
fn an_allocator_from_scratch_keeps_its_workers_across_a_restart() {
    let mut run = busy(View::Create, Plain::default());
    restart(&mut run, three_workers(), Plain::restore).unwrap();
    assert_eq!((run.finish().status(), run.starts.len()), (FinalStatus::Succeeded, 9));
    assert_eq!(run.app.master().metrics().ended(), 3);
}

#[test]
fn an_allocator_from_scratch_runs_each_command_once_across_a_restart() {
    let log = Processes::default();
    let app = Application::with_allocator(config(4), Plain::default()).unwrap();
    let mut run = Scenario::of(log.on(cluster(View::Create, 3), |_, _, _| exits(20, 0)), app);
    four_commands(&mut run);
    restart(&mut run, config(4), Plain::restore).unwrap();
    assert_eq!((run.finish().status(), log.count()), (FinalStatus::Succeeded, 4));
}

#[test]
fn an_unread_end_is_there_for_the_restored_allocator_to_give_again() {
    let mut run = busy(View::Create, Plain::default());
    let worker = run.start_of(0).worker();
    run.app.handle_event(run.now, Event::Exited(worker.into(), Exit::from_code(1))).unwrap();
    restart(&mut run, three_workers(), Plain::restore).unwrap();
    run.step();
    let ended = format!("worker {worker} failed (code 1)");
    assert_eq!(run.notices.iter().filter(|it| it.to_string() == ended).count(), 1);
}

#[test]
fn neither_allocator_takes_the_others_snapshot() {
    let own = Plain::default().save(Time::ZERO).unwrap();
    assert_eq!(default_at(Time::ZERO, own).unwrap_err().kind(), ErrorKind::Stored);
    let default = DefaultAllocator::default().save(Time::ZERO).unwrap();
    assert_eq!(Plain::restore(default).unwrap_err().kind(), ErrorKind::Stored);
}

#[test]
fn a_caller_can_order_a_share_of_a_device() {
    let half: Share = "1/2".parse().unwrap();
    let create = Create::new(WorkerId::new(1, 1), Profile::default()).with_share("gpu", half);
    assert_eq!(create.share(), Some(("gpu", half)));
}

#[test]
fn a_wrapper_that_does_not_list_workers_loses_none_in_a_restore() {
    for view in VIEWS {
        let mut run = busy(view, Wrapper(DefaultAllocator::default()));
        let now = run.now;
        restart(&mut run, three_workers(), |saved| default_at(now, saved).map(Wrapper)).unwrap();
        assert_eq!(run.app.tasks().workers().count(), 3, "{view:?}");
        assert_eq!((run.finish().status(), run.starts.len()), (FinalStatus::Succeeded, 9));
    }
}

#[test]
fn a_wrapper_that_does_not_list_workers_runs_no_command_twice() {
    for view in VIEWS {
        let log = Processes::default();
        let app = Application::with_allocator(config(4), Wrapper(DefaultAllocator::default()));
        let mut run = Scenario::of(log.on(cluster(view, 3), |_, _, _| exits(20, 0)), app.unwrap());
        four_commands(&mut run);
        let now = run.now;
        restart(&mut run, config(4), |saved| default_at(now, saved).map(Wrapper)).unwrap();
        assert_eq!((run.finish().status(), log.count()), (FinalStatus::Succeeded, 4), "{view:?}");
    }
}

#[test]
fn workers_that_neither_the_allocator_nor_the_snapshot_lists_are_an_error() {
    let mut run = busy(View::Create, Wrapper(Plain::default()));
    let error =
        restart(&mut run, three_workers(), |saved| Plain::restore(saved).map(Wrapper)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(
        error.to_string().contains("counts 3; it must implement `Allocator::workers`"),
        "{error}"
    );
}
