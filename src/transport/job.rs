//! The way from an application to a job master.

use std::collections::{BTreeMap, VecDeque};
use std::task::Waker;
use std::time::Duration;

use super::ResourceManager;
use crate::cluster::wire::{Attachment, DriverRequest, NodeNews, Reply, WorkerOrder};
use crate::cluster::{
    ClaimRequest, DriverMessage, Executor, ExecutorId, ExecutorState, JobEnd, JobUpdate,
};
use crate::device::DeviceRequest;
use crate::model::message::{
    BatchId, BatchOutcome, Create, Event, FinalStatus, Grant, LaunchResult, ListId, NodeState,
    NodeUpdate, Preemption, Request, Session, View,
};
use crate::model::{Exit, ExitCause, Map, Set, Time, WorkerId};

/// Runs an application as a [driven](crate::cluster::JobSpec::driven) job of a
/// [`JobMaster`](crate::cluster::JobMaster), in the create view.
///
/// It does no I/O. Carry each [message](Self::poll_message) to the master, and each of the job's
/// updates [back](Self::handle_update), in order: by direct calls, or as serde values over any wire.
/// Messages may be lost only with their connection: see [`reconnected`](Self::reconnected).
///
/// ```
/// use wharfinger::app::{Application, ApplicationConfig, Work};
/// use wharfinger::cluster::{JobAction, JobMaster, JobSpec, Node};
/// use wharfinger::task::Task;
/// use wharfinger::transport::{Driver, JobTransport};
/// use wharfinger::{Bytes, Exit, Resources, Time};
///
/// let (mut master, mut now) = (JobMaster::default(), Time::ZERO);
/// master.register_node(now, Node::new("n1", Resources::new().with_cores(8).with_memory(Bytes::gib(32))))?;
/// let job = master.submit(now, JobSpec::driven("query"))?;
///
/// let mut driver = Driver::new(JobTransport::new());
/// let mut app = Application::new(ApplicationConfig::new())?;
/// app.submit(now, Task::new(1))?;
/// app.finish_when_done();
///
/// while app.final_report().is_none() {
///     driver.step(now, &mut app);
///     while let Some(message) = driver.transport_mut().poll_message() {
///         master.handle_driver(now, job, message)?;
///     }
///     while let Some(action) = master.poll_action(now) {
///         match action {
///             JobAction::Tell(_, update) => driver.transport_mut().handle_update(update),
///             // A real caller sends these two to the node.
///             JobAction::Launch(executor) => master.executor_started(now, executor.id()),
///             JobAction::Kill { executor, .. } => master.executor_exited(now, executor, Exit::from_code(143)),
///             _ => {}
///         }
///     }
///     while let Some(Work::Start(start)) = app.poll_work() {
///         app.succeeded(now, start.attempt());
///     }
///     now = [driver.poll_timeout(&app), master.poll_timeout()].into_iter().flatten().min().unwrap_or(now);
/// }
/// assert_eq!(master.explain(job).unwrap().to_string(), "ended because it succeeded");
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct JobTransport {
    /// Which of the job's driver processes this is. It is 0 until the master has said.
    attempt: u32,
    is_attached: bool,
    /// Whether the application waits for an answer to its registration.
    is_registering: bool,
    /// The batch that waits for the master's answer, by which the application notices an outage.
    batch: Option<BatchId>,
    /// The end that the application has asked for.
    finish: Option<JobEnd>,
    ended: Option<JobEnd>,
    workers: BTreeMap<WorkerId, Worker>,
    by_executor: Map<ExecutorId, WorkerId>,
    messages: VecDeque<DriverMessage>,
    events: VecDeque<Event>,
    waker: Option<Waker>,
    now: Time,
}

/// A worker that has not ended, as far as this side has heard.
#[derive(Debug, Default)]
struct Worker {
    /// Kept until it is placed, in case the master never got it.
    order: Option<Box<WorkerOrder>>,
    executor: Option<ExecutorId>,
    is_deleted: bool,
}

impl JobTransport {
    /// The transport of a new driver process. If the job had one before, this one takes over its
    /// workers.
    pub fn new() -> Self {
        Self::default()
    }

    /// The next message for [`JobMaster::handle_driver`](crate::cluster::JobMaster::handle_driver).
    /// Poll after each step of the application, and after each other call here.
    pub fn poll_message(&mut self) -> Option<DriverMessage> {
        self.messages.pop_front()
    }

    /// Call it when there is a new connection to the master. Whatever was lost with the old one, in
    /// either direction, is made good.
    pub fn reconnected(&mut self) {
        self.messages.clear();
        self.is_attached = false;
        self.attach();
    }

    /// Takes what the master [tells](crate::cluster::JobAction::Tell) the job.
    pub fn handle_update(&mut self, update: JobUpdate) {
        match update {
            JobUpdate::Ended(end) => self.end(end),
            JobUpdate::Restored(_) => self.reconnected(),
            JobUpdate::Reply(reply) => self.take_reply(reply.0),
            // The answer to the attachment will have all of it.
            _ if !self.is_attached => {}
            JobUpdate::Added(executor) => self.place(&executor, ExecutorState::Launching),
            JobUpdate::Changed { executor, state: ExecutorState::Running } => {
                self.tell_of(executor, |worker| {
                    Event::Launched(worker.into(), LaunchResult::Accepted)
                });
            }
            JobUpdate::Lost { executor, exit } => {
                if let Some(&worker) = self.by_executor.get(&executor) {
                    self.lose(worker, exit);
                }
            }
            JobUpdate::Draining { executor, grace, .. }
            | JobUpdate::Preempting { executor, grace, .. }
                if grace < Duration::MAX =>
            {
                self.tell_of(executor, |worker| {
                    Event::Preemption(Preemption::new([worker.into()]).with_grace(grace))
                });
            }
            JobUpdate::Spared(executor) => {
                self.tell_of(executor, |it| Event::PreemptionWithdrawn(vec![it.into()]))
            }
            _ => {}
        }
        if let Some(waker) = self.waker.as_ref().filter(|_| !self.events.is_empty()) {
            waker.wake_by_ref();
        }
    }

    fn take_reply(&mut self, reply: Reply) {
        match reply {
            Reply::Attached(attachment) => self.catch_up(*attachment),
            _ if !self.is_attached => {}
            Reply::Heard(id) => {
                let batch = self.batch.take_if(|batch| batch.get() == id);
                self.events.extend(batch.map(|id| Event::Answered(id, BatchOutcome::Applied)));
            }
            Reply::Queued(worker, why) => self.events.push_back(Event::Waiting(worker.into(), why)),
            Reply::Ended(worker, exit) => self.lose(worker, exit),
            Reply::Listed(id, workers) => {
                self.events.push_back(Event::Listed(
                    ListId::new(id),
                    workers.into_iter().map(Into::into).collect(),
                ));
            }
            Reply::Node(news, hosts) => {
                self.events.extend([node_event(*news), Event::ClusterSize(hosts)])
            }
        }
    }

    /// Compares the master's workers with this side's, and tells each what it has missed.
    fn catch_up(&mut self, master: Attachment) {
        let is_new = self.attempt == 0;
        // Updates are addressed to the job, so this may be the answer to another of its drivers.
        if !is_new && master.attempt > self.attempt {
            self.is_attached = false;
            return self.events.push_back(Event::ShutDown("its job has a newer driver".into()));
        }
        if self.is_attached
            || master.attempt < self.attempt
            || (is_new && !master.is_for_new_driver)
        {
            return;
        }
        (self.attempt, self.is_attached) = (master.attempt, true);
        // A message under the new attempt number marks it as used at the master, before any worker
        // id is issued under it.
        self.send_heartbeat();
        self.events.extend(master.nodes.into_iter().map(node_event));
        self.events.push_back(Event::ClusterSize(master.usable_hosts));

        let placed = master
            .executors
            .iter()
            .filter_map(|(it, state)| Some((it.worker()?, it.profile(), Some((it, *state)))));
        let mut listed = Set::default();
        for (worker, profile, placed) in
            placed.chain(master.queued.iter().map(|&(worker, profile)| (worker, profile, None)))
        {
            listed.insert(worker);
            if is_new && !self.workers.contains_key(&worker) {
                self.workers.insert(worker, Worker::default());
                self.events.push_back(match placed {
                    Some((executor, ExecutorState::Running)) => {
                        Event::Adopted(grant(worker, executor))
                    }
                    _ => Event::AdoptedPending(worker.into(), profile),
                });
            }
            // A master that was restored from an old snapshot can have a worker that has run since.
            let executor = placed.map(|(executor, _)| executor.id());
            if self
                .workers
                .get(&worker)
                .is_some_and(|it| it.executor.is_some_and(|known| Some(known) != executor))
            {
                self.lose(worker, Exit::new(ExitCause::Vanished));
            }
            placed.into_iter().for_each(|(executor, state)| self.place(executor, state));
            if self.workers.get(&worker).is_none_or(|it| it.is_deleted) {
                self.send(DriverRequest::Delete(worker));
            }
        }
        // A warning may have been withdrawn meanwhile. The master repeats those that stand.
        if !master.staying.is_empty() {
            let staying = master.staying.into_iter().map(Into::into).collect();
            self.events.push_back(Event::PreemptionWithdrawn(staying));
        }
        for (worker, exit) in master.ended {
            if is_new || self.workers.contains_key(&worker) {
                self.lose(worker, exit);
            }
        }
        for worker in Vec::from_iter(self.workers.keys().copied().filter(|it| !listed.contains(it)))
        {
            match &self.workers[&worker] {
                Worker { is_deleted: true, .. } => self.send(DriverRequest::Delete(worker)),
                Worker { order: Some(order), .. } => {
                    self.send(DriverRequest::Create(order.clone()))
                }
                _ => self.lose(worker, Exit::new(ExitCause::Vanished)),
            }
        }
        self.finish.into_iter().for_each(|end| self.send(DriverRequest::Finish(end)));
        if std::mem::take(&mut self.is_registering) {
            let session = Session::new(View::Create).with_attempt(self.attempt).with_shares(true);
            self.events.push_back(Event::Registered(
                session.with_expiry(Duration::from_millis(master.timeout_millis)),
            ));
        }
    }

    fn place(&mut self, executor: &Executor, state: ExecutorState) {
        let Some((id, worker)) =
            executor.worker().and_then(|id| Some((id, self.workers.get_mut(&id)?)))
        else {
            return;
        };
        (worker.order, worker.executor) = (None, Some(executor.id()));
        self.by_executor.insert(executor.id(), id);
        self.events.push_back(Event::Granted(grant(id, executor)));
        if state == ExecutorState::Running {
            self.events.push_back(Event::Launched(id.into(), LaunchResult::Accepted));
        }
    }

    fn lose(&mut self, worker: WorkerId, exit: Exit) {
        self.workers.remove(&worker).and_then(|it| self.by_executor.remove(&it.executor?));
        self.events.push_back(Event::Exited(worker.into(), exit));
    }

    fn tell_of(&mut self, executor: ExecutorId, event: impl FnOnce(WorkerId) -> Event) {
        self.events.extend(self.by_executor.get(&executor).copied().map(event));
    }

    fn end(&mut self, end: JobEnd) {
        self.ended = Some(end);
        self.events.push_back(match self.finish {
            Some(_) => Event::Finished,
            None => Event::ShutDown(format!("its job ended because {end}")),
        });
    }

    fn attach(&mut self) {
        self.messages
            .push_back(DriverMessage { attempt: self.attempt, request: DriverRequest::Attach });
    }

    fn send_heartbeat(&mut self) {
        self.send(DriverRequest::Heartbeat(self.batch.map(BatchId::get)));
    }

    /// Drops the request if this side is not attached. Catching up after the attachment sends
    /// whatever is still needed.
    fn send(&mut self, request: DriverRequest) {
        if self.is_attached {
            self.messages.push_back(DriverMessage { attempt: self.attempt, request });
        }
    }

    fn create(&mut self, create: &Create) {
        let profile = create.profile();
        let mut request =
            ClaimRequest::new(profile.container_size()).with_avoided(create.avoided());
        request = profile.label().into_iter().fold(request, ClaimRequest::with_label);
        request = create
            .share()
            .map(|(name, share)| DeviceRequest::shared(name, share))
            .into_iter()
            .fold(request, ClaimRequest::with_devices);
        let order = Box::new(WorkerOrder {
            worker: create.worker(),
            profile: profile.id(),
            priority: profile.priority(),
            request,
            hosts: create.hosts().into(),
            racks: create.racks().into(),
            relax: create.relax(),
            launch: profile.launch().clone(),
        });
        self.workers
            .entry(create.worker())
            .or_insert_with(|| Worker { order: Some(order.clone()), ..Worker::default() });
        self.send(DriverRequest::Create(order));
    }
}

impl ResourceManager for JobTransport {
    fn submit(&mut self, now: Time, request: Request) {
        self.now = now;
        if let Request::Finish(report) = &request {
            self.finish = Some(match report.status() {
                FinalStatus::Succeeded => JobEnd::Succeeded,
                FinalStatus::Killed => JobEnd::Removed,
                _ => JobEnd::DriverFailed,
            });
        }
        if let Some(end) = self.ended {
            return self.end(end);
        }
        match request {
            Request::Register(_) => {
                (self.is_registering, self.is_attached, self.batch) = (true, false, None);
                self.attach();
            }
            Request::Update(batch) => {
                self.batch = Some(batch.id());
                if self.is_attached { self.send_heartbeat() } else { self.attach() }
            }
            Request::Finish(_) if !self.is_attached => self.attach(),
            Request::Finish(_) => {
                self.finish.into_iter().for_each(|end| self.send(DriverRequest::Finish(end)))
            }
            Request::List(id) => self.send(DriverRequest::List(id.get())),
            Request::Create(create) => self.create(&create),
            Request::Delete(stop) => match stop.container().as_worker() {
                Some(worker) => {
                    self.workers.entry(worker).or_default().is_deleted = true;
                    self.send(DriverRequest::Delete(worker));
                }
                None => self.events.push_back(Event::Exited(
                    stop.container().clone(),
                    Exit::new(ExitCause::Released),
                )),
            },
            Request::Accept { .. }
            | Request::Decline { .. }
            | Request::Suppress
            | Request::Revive => {}
        }
    }

    fn poll_event(&mut self, now: Time) -> Option<Event> {
        self.now = now;
        self.events.pop_front()
    }

    fn set_waker(&mut self, waker: Waker) {
        self.waker = Some(waker);
    }

    fn poll_timeout(&self) -> Option<Time> {
        (!self.events.is_empty()).then_some(self.now)
    }
}

fn grant(worker: WorkerId, executor: &Executor) -> Grant {
    let grant = Grant::new(worker, executor.profile(), executor.host()).with_node(executor.node());
    grant.with_devices(executor.devices().iter().cloned())
}

fn node_event(NodeNews { id, host, rack, is_draining, grace_millis, is_lost }: NodeNews) -> Event {
    let state = match (is_lost, is_draining) {
        (true, _) => NodeState::Lost,
        (_, true) => NodeState::Draining,
        _ => NodeState::Usable,
    };
    let update = NodeUpdate::new(host, state).with_node(id);
    let update = rack.into_iter().fold(update, NodeUpdate::with_rack);
    let grace = grace_millis.filter(|_| !is_lost).map(Duration::from_millis);
    Event::Node(grace.into_iter().fold(update, NodeUpdate::with_grace))
}
