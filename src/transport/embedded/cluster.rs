//! The handle that applications share, with an operator's controls and a view of the truth.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};
use std::time::Duration;

use super::application::Phase;
use super::engine::Engine;
use super::table::Table;
use super::{ApplicationId, ContainerRecord, EmbeddedConfig, EmbeddedManager};
use crate::cluster::Node;
use crate::model::message::{Ask, FinalReport, NodeState};
use crate::model::{
    ClusterLimits, ContainerId, Error, Exit, ExitCause, HostId, HostName, OrderedMap, Resources,
    Time,
};
use crate::transport::NodeManager;

/// A resource manager inside the host's process, for any number of applications. Clones share it.
///
/// It keeps the books and places containers in the [`View`](crate::message::View) of its
/// [`EmbeddedConfig`]. The workers themselves are run by a [`NodeManager`] that the host supplies:
/// `sim::SimCluster` has one on virtual time, and the crate `wharfinger-local` one that starts
/// processes.
///
/// Its clock is the latest `now` that any call has given, so all callers must share one origin.
#[derive(Clone)]
pub struct EmbeddedCluster {
    engine: Arc<Mutex<Engine>>,
    wakers: Arc<Wakers>,
}

/// Apart from the engine, so that the runtime can wake the applications from any thread.
#[derive(Default)]
struct Wakers(Mutex<OrderedMap<ApplicationId, Waker>>);

impl Wake for Wakers {
    fn wake(self: Arc<Self>) {
        let wakers: Vec<_> = lock(&self.0).values().cloned().collect();
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// A panic in one application's thread should not become a panic in every other's.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl EmbeddedCluster {
    /// A cluster with no nodes, whose workers `runtime` runs.
    ///
    /// The runtime knows each container by a number that is unique in the cluster. Through
    /// [`poll_result`](NodeManager::poll_result) it must report the result of each launch, and the
    /// exit of each worker that it did not refuse, also after a stop. It must not call the cluster.
    pub fn new(
        config: impl Into<EmbeddedConfig>,
        mut runtime: impl NodeManager + Send + 'static,
    ) -> Self {
        let wakers = Arc::new(Wakers::default());
        runtime.set_result_waker(wakers.clone().into());
        Self { engine: Arc::new(Mutex::new(Engine::new(config.into(), Box::new(runtime)))), wakers }
    }

    /// Admits a new application, and returns the transport of its first attempt.
    pub fn connect(&self) -> EmbeddedManager {
        EmbeddedManager::new(self.clone(), lock(&self.engine).admit(), 1)
    }

    /// Adds a node, which must be the only one on its host.
    ///
    /// # Errors
    /// The node is malformed, or the cluster already has its host or its id.
    pub fn add_node(&self, now: Time, node: Node) -> Result<(), Error> {
        self.change(now, |engine| engine.add_node(node))
    }

    /// Loses a node. Its containers end with [`ExitCause::NodeLost`].
    ///
    /// # Errors
    /// The host is not known.
    pub fn kill_node(&self, now: Time, host: impl Into<HostName>) -> Result<(), Error> {
        self.change_node(now, host, |engine, host| engine.remove_node(host, ExitCause::NodeLost))
    }

    /// Places nothing more on a node. After `grace`, if there is one, the node is lost and what
    /// still runs there is preempted.
    ///
    /// # Errors
    /// The host is not known.
    pub fn drain_node(
        &self,
        now: Time,
        host: impl Into<HostName>,
        grace: Option<Duration>,
    ) -> Result<(), Error> {
        self.change_node(now, host, |engine, host| engine.drain_node(host, grace))
    }

    /// Makes a lost or draining node usable again.
    ///
    /// # Errors
    /// The host is not known.
    pub fn resume_node(&self, now: Time, host: impl Into<HostName>) -> Result<(), Error> {
        self.change_node(now, host, Engine::resume_node)
    }

    /// Offer view: takes back the open offer on a node, if there is one.
    ///
    /// # Errors
    /// The host is not known.
    pub fn rescind(&self, now: Time, host: impl Into<HostName>) -> Result<(), Error> {
        self.change_node(now, host, Engine::rescind)
    }

    /// Changes the limits for later asks and creates, and tells every application.
    pub fn set_limits(&self, now: Time, limits: ClusterLimits) {
        self.change(now, |engine| engine.set_limits(limits));
    }

    /// Stops a container and reports `exit` for it. Returns false if it is unknown or already ending.
    pub fn end_container(
        &self,
        now: Time,
        application: ApplicationId,
        container: impl Into<ContainerId>,
        exit: Exit,
    ) -> bool {
        self.change(now, |engine| engine.end_container(application, &container.into(), exit))
    }

    /// Warns the application, unless `grace` is zero, and takes the container after `grace`.
    /// Returns false if it is unknown or already ending.
    pub fn preempt(
        &self,
        now: Time,
        application: ApplicationId,
        container: impl Into<ContainerId>,
        grace: Duration,
    ) -> bool {
        self.change(now, |engine| engine.preempt(application, &container.into(), grace))
    }

    /// Restarts the manager. Launched workers and pending creates stay. Registrations, asks,
    /// blacklists and offers are lost, unlaunched grants die with no exit, and exits may repeat.
    pub fn restart_manager(&self, now: Time) {
        self.change(now, Engine::restart_manager);
    }

    /// Tells the present attempt to shut down. Its running containers stay if they are
    /// [kept](EmbeddedConfig::with_keep_containers) and another attempt is allowed.
    pub fn end_attempt(&self, now: Time, application: ApplicationId) {
        self.change(now, |engine| engine.end_attempt(application, "the operator ended it"));
    }

    /// Ends the present attempt, and returns the transport of the next.
    ///
    /// # Errors
    /// The application is unknown, has finished, or has used all its attempts.
    pub fn next_attempt(
        &self,
        now: Time,
        application: ApplicationId,
    ) -> Result<EmbeddedManager, Error> {
        let attempt = self.change(now, |engine| engine.next_attempt(application))?;
        Ok(EmbeddedManager::new(self.clone(), application, attempt))
    }

    /// Carries out all that is due by `now`. Every call that takes the time does so too.
    pub fn step(&self, now: Time) {
        self.change(now, |_| ());
    }

    /// The latest time that the cluster has been given.
    pub fn now(&self) -> Time {
        self.read(|engine| engine.now)
    }

    /// When the cluster next does something by itself.
    pub fn poll_timeout(&self) -> Option<Time> {
        self.read(Engine::timeout)
    }

    /// Every host, in the order in which they were added.
    pub fn hosts(&self) -> Vec<HostName> {
        self.read(|engine| engine.nodes.all().map(|host| engine.nodes.name(host).clone()).collect())
    }

    /// The state of a node, if it is known.
    pub fn node_state(&self, host: impl Into<HostName>) -> Option<NodeState> {
        self.read(|engine| Some(engine.nodes.update(engine.nodes.find(&host.into())?).state()))
    }

    /// What new containers can have on a node, which is nothing unless it is known and usable.
    pub fn free(&self, host: impl Into<HostName>) -> Resources {
        self.read(|Engine { nodes, .. }| nodes.find(&host.into()).map(|host| nodes.free(host)))
            .unwrap_or_default()
    }

    /// The containers of `application` that have not ended, oldest first.
    pub fn containers(&self, application: ApplicationId) -> Vec<ContainerRecord> {
        self.read(|engine| {
            let held = engine.held(application, |_| true);
            held.iter().map(|serial| engine.containers[serial].clone()).collect()
        })
    }

    /// One container, live or still in the [history](EmbeddedConfig::with_history).
    pub fn container(
        &self,
        application: ApplicationId,
        container: impl Into<ContainerId>,
    ) -> Option<ContainerRecord> {
        lock(&self.engine).find(application, &container.into()).map(|(_, record)| record.clone())
    }

    /// Ask view: the rows above zero that the manager holds for `application`.
    pub fn asks(&self, application: ApplicationId) -> Vec<Ask> {
        self.read(|engine| {
            let app = engine.applications.get(application.0);
            app.iter().flat_map(|app| &app.tables).flat_map(Table::rows).collect()
        })
    }

    /// The blacklist that the manager holds for `application`. Only the ask view acts on it.
    pub fn blacklist(&self, application: ApplicationId) -> Vec<HostName> {
        self.read(|engine| {
            let app = engine.applications.get(application.0);
            app.iter().flat_map(|app| &app.blacklist).cloned().collect()
        })
    }

    /// The last word of `application`, if it has finished.
    pub fn final_report(&self, application: ApplicationId) -> Option<FinalReport> {
        self.read(|engine| match &engine.applications.get(application.0)?.phase {
            Phase::Finished(report) => Some(report.clone()),
            _ => None,
        })
    }

    pub(super) fn set_waker(&self, application: ApplicationId, waker: Option<Waker>) {
        let mut wakers = lock(&self.wakers.0);
        match waker {
            Some(waker) => wakers.insert(application, waker),
            None => wakers.swap_remove(&application),
        };
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Engine) -> T) -> T {
        read(&lock(&self.engine))
    }

    /// Wakers are called once the lock is given up, since one may poll at once.
    pub(super) fn change<T>(&self, now: Time, change: impl FnOnce(&mut Engine) -> T) -> T {
        let mut engine = lock(&self.engine);
        engine.advance(now);
        let result = change(&mut engine);
        engine.settle();
        let waker_of = |app| lock(&self.wakers.0).get(&app).cloned();
        let wakers: Vec<_> = engine.to_wake.drain(..).filter_map(waker_of).collect();
        drop(engine);
        wakers.into_iter().for_each(Waker::wake);
        result
    }

    fn change_node(
        &self,
        now: Time,
        host: impl Into<HostName>,
        change: impl FnOnce(&mut Engine, HostId),
    ) -> Result<(), Error> {
        let name = host.into();
        let host = self.read(|engine| engine.nodes.find(&name));
        let host = host.ok_or_else(|| Error::unknown("host", &name))?;
        self.change(now, |engine| change(engine, host));
        Ok(())
    }
}

impl fmt::Debug for EmbeddedCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EmbeddedCluster").finish_non_exhaustive()
    }
}
