//! A whole transport for a caller that can only create and stop workers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::error::Error;
use std::task::Waker;

use super::ResourceManager;
use crate::model::message::{
    BatchOutcome, Create, Event, Grant, LaunchResult, Request, Session, View,
};
use crate::model::{DeviceAddresses, Exit, ExitCause, HostName, ProfileId, Time, WorkerId};

/// Something that can create and stop workers: a cloud API, a process pool, an actor system.
/// [`Provisioned`] makes a transport of it. No method may block.
pub trait Provisioner {
    /// Begins to start a worker. It is called once for each worker. The order's launch spec and
    /// hosts may be ignored.
    ///
    /// # Errors
    /// Why the worker cannot be started. That counts as a failed start, and another is tried
    /// after a back-off. A failure that shows later goes in a [`WorkerReport::Exited`].
    fn create(&mut self, order: &Create) -> Result<(), Box<dyn Error>>;

    /// Begins to stop a worker that was created and has not exited. It is called once for each
    /// worker.
    fn stop(&mut self, worker: WorkerId);

    /// The next piece of news about a worker, for a caller that has any.
    fn poll_report(&mut self) -> Option<WorkerReport> {
        None
    }

    /// Keeps `waker`, to wake when a report comes in between calls.
    fn set_waker(&mut self, _waker: Waker) {}
}

/// What a [`Provisioner`] may say of a worker. Every report is optional and safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WorkerReport {
    /// The worker is on this host. Locality and the blacklist need this.
    Placed(WorkerId, HostName),
    /// The worker ended. Replacing it needs this, or else heartbeats from the workers.
    Exited(WorkerId, Exit),
    /// The worker waits for room, for this reason. It does not count as launched, and no timeout
    /// runs, until it is placed or has started. Have this report ready when `create` returns.
    Queued(WorkerId, String),
    /// A worker that was queued has started, on a host that is not known.
    Started(WorkerId),
    /// As [`Placed`](Self::Placed), with the devices that the worker was given. Have this report
    /// ready when `create` returns, or say `Queued` until then: a running worker keeps its devices.
    PlacedWithDevices(WorkerId, HostName, Vec<DeviceAddresses>),
}

/// The [`ResourceManager`] of a [`Provisioner`], in the create view. [`Driver`](super::Driver)
/// has an example.
///
/// A worker counts as launched once `create` returns, unless it is
/// [queued](WorkerReport::Queued), and as gone once `stop` returns.
#[derive(Debug)]
pub struct Provisioned<P> {
    provisioner: P,
    workers: BTreeMap<WorkerId, ProfileId>,
    queued: BTreeSet<WorkerId>,
    events: VecDeque<Event>,
}

impl<P: Provisioner> Provisioned<P> {
    /// A transport with no workers yet.
    pub fn new(provisioner: P) -> Self {
        Self {
            provisioner,
            workers: BTreeMap::new(),
            queued: BTreeSet::new(),
            events: VecDeque::new(),
        }
    }

    /// Adopts workers that an earlier run of the caller left running.
    #[must_use]
    pub fn with_running(
        mut self,
        workers: impl IntoIterator<Item = (WorkerId, ProfileId)>,
    ) -> Self {
        for (worker, profile) in workers {
            self.events.push_back(Event::AdoptedPending(worker.into(), profile));
            self.started(worker, profile);
        }
        self
    }

    /// The provisioner.
    pub fn provisioner(&self) -> &P {
        &self.provisioner
    }

    /// The provisioner, for a caller that reaches its workers through it.
    pub fn provisioner_mut(&mut self) -> &mut P {
        &mut self.provisioner
    }

    fn create(&mut self, order: &Create) {
        if self.workers.contains_key(&order.worker()) {
            return self.confirm_launch(order.worker());
        }
        match self.provisioner.create(order) {
            Ok(()) => self.started(order.worker(), order.profile().id()),
            Err(why) => {
                let exit = Exit::new(ExitCause::LaunchFailed).with_diagnostics(why.to_string());
                let refusal = LaunchResult::Refused(exit);
                self.events.push_back(Event::Launched(order.container(), refusal));
            }
        }
    }

    fn started(&mut self, worker: WorkerId, profile: ProfileId) {
        self.workers.insert(worker, profile);
        // If the provisioner already knows the worker's host, report that before the start.
        self.collect_reports();
        self.confirm_launch(worker);
    }

    fn confirm_launch(&mut self, worker: WorkerId) {
        if self.workers.contains_key(&worker) && !self.queued.contains(&worker) {
            self.events.push_back(Event::Launched(worker.into(), LaunchResult::Accepted));
        }
    }

    fn stop(&mut self, worker: WorkerId) {
        self.queued.remove(&worker);
        if self.workers.remove(&worker).is_some() {
            self.provisioner.stop(worker);
        }
    }

    fn collect_reports(&mut self) {
        while let Some(report) = self.provisioner.poll_report() {
            match report {
                WorkerReport::Placed(worker, host) => self.placed(worker, host, Vec::new()),
                WorkerReport::PlacedWithDevices(worker, host, devices) => {
                    self.placed(worker, host, devices)
                }
                WorkerReport::Started(worker) => self.leave_queue(worker),
                WorkerReport::Queued(worker, why) if self.workers.contains_key(&worker) => {
                    self.queued.insert(worker);
                    self.events.push_back(Event::Waiting(worker.into(), why));
                }
                WorkerReport::Exited(worker, exit) if self.workers.remove(&worker).is_some() => {
                    self.queued.remove(&worker);
                    self.events.push_back(Event::Exited(worker.into(), exit));
                }
                WorkerReport::Queued(..) | WorkerReport::Exited(..) => {}
            }
        }
    }

    fn placed(&mut self, worker: WorkerId, host: HostName, devices: Vec<DeviceAddresses>) {
        let Some(&profile) = self.workers.get(&worker) else { return };
        let grant = Grant::new(worker, profile, host);
        self.events.push_back(Event::Granted(if devices.is_empty() {
            grant
        } else {
            grant.with_devices(devices)
        }));
        self.leave_queue(worker);
    }

    fn leave_queue(&mut self, worker: WorkerId) {
        if self.queued.remove(&worker) {
            self.confirm_launch(worker);
        }
    }
}

impl<P: Provisioner> ResourceManager for Provisioned<P> {
    fn submit(&mut self, _now: Time, request: Request) {
        let answer = match request {
            Request::Register(_) => Event::Registered(Session::new(View::Create)),
            Request::Update(batch) => Event::Answered(batch.id(), BatchOutcome::Applied),
            Request::List(id) => {
                Event::Listed(id, self.workers.keys().map(|&worker| worker.into()).collect())
            }
            Request::Create(order) => return self.create(&order),
            Request::Delete(stop) => {
                stop.container().as_worker().into_iter().for_each(|worker| self.stop(worker));
                Event::Exited(stop.container().clone(), Exit::new(ExitCause::Released))
            }
            Request::Finish(_) => {
                let workers = std::mem::take(&mut self.workers);
                workers.into_keys().for_each(|worker| self.provisioner.stop(worker));
                Event::Finished
            }
            Request::Accept { .. }
            | Request::Decline { .. }
            | Request::Suppress
            | Request::Revive => return,
        };
        self.events.push_back(answer);
    }

    fn poll_event(&mut self, _now: Time) -> Option<Event> {
        self.collect_reports();
        self.events.pop_front()
    }

    fn set_waker(&mut self, waker: Waker) {
        self.provisioner.set_waker(waker);
    }
}
