//! The handle that applications share, with an operator's controls and a view of the truth.

use std::fmt;
use std::time::Duration;

use super::application::Phase;
use super::engine::Engine;
use super::shared_engine::SharedEngine;
use super::table::Table;
use super::{ApplicationId, ContainerRecord, EmbeddedConfig, EmbeddedManager};
use crate::cluster::scheduler::Rules;
use crate::cluster::{Node, PreemptionConfig};
use crate::model::message::{Ask, FinalReport, NodeState};
use crate::model::{
    ClusterLimits, ContainerId, Error, Exit, ExitCause, HostId, HostName, Resources, Time,
};
use crate::share::{QueueMetrics, QueueSpec};
use crate::transport::NodeManager;

/// A resource manager inside the caller's process, for any number of applications. Clones share it.
///
/// It keeps the books and places containers in the [`View`](crate::message::View) of its
/// [`EmbeddedConfig`]. The workers themselves are run by a [`NodeManager`] that the caller supplies:
/// `sim::SimCluster` has one on virtual time, and the crate `wharfinger-local` one that starts
/// processes.
///
/// Its clock is the latest `now` that any call has given, so all callers must share one origin.
#[derive(Clone)]
pub struct EmbeddedCluster {
    engine: SharedEngine,
}

impl EmbeddedCluster {
    /// A cluster with no nodes, whose workers `runtime` runs.
    ///
    /// The runtime knows each container by a number that is unique in the cluster. Through
    /// [`poll_result`](NodeManager::poll_result) it must report the result of each launch, and the
    /// exit of each worker that it did not refuse, also after a stop. It must not call the cluster.
    pub fn new(
        config: impl Into<EmbeddedConfig>,
        runtime: impl NodeManager + Send + 'static,
    ) -> Self {
        Self { engine: SharedEngine::new(config.into(), Box::new(runtime)) }
    }

    /// Admits a new application to the default queue, and returns the transport of its first attempt.
    pub fn connect(&self) -> EmbeddedManager {
        self.connect_to(QueueSpec::DEFAULT, 0).expect("the default queue always takes work")
    }

    /// As [`connect`](Self::connect), to one of the [queues](Self::set_queues). Within a queue, a
    /// higher `priority` is served first.
    ///
    /// # Errors
    /// The queue is unknown, or has children.
    pub fn connect_to(&self, queue: &str, priority: i32) -> Result<EmbeddedManager, Error> {
        let application = self.engine.lock().admit(queue, priority)?;
        Ok(EmbeddedManager::new(self.engine.clone(), application, 1))
    }

    /// Shares the cluster between these queues, by the rules of a [`JobMaster`](crate::cluster::JobMaster).
    ///
    /// In the ask view, rows preempt only once they would take any node. In the offer view nothing
    /// preempts, since applications do not say what they want.
    ///
    /// # Errors
    /// The settings are unsound, or take an application's queue away. Nothing has changed then.
    pub fn set_queues(
        &self,
        now: Time,
        queues: impl IntoIterator<Item = QueueSpec>,
        preemption: PreemptionConfig,
    ) -> Result<(), Error> {
        let queues = Vec::from_iter(queues);
        self.engine.change(now, |engine| {
            engine.scheduler.reconfigure(Rules {
                queues,
                preemption,
                ..engine.scheduler.rules().clone()
            })?;
            engine.freed.extend(engine.nodes.all());
            Ok(())
        })
    }

    /// Each queue's use, share and demand.
    pub fn queues(&self) -> Vec<QueueMetrics> {
        self.engine.read(|engine| engine.scheduler.metrics())
    }

    /// Adds a node, which must be the only one on its host.
    ///
    /// # Errors
    /// The node is malformed, or the cluster already has its host or its id.
    pub fn add_node(&self, now: Time, node: Node) -> Result<(), Error> {
        self.engine.change(now, |engine| engine.add_node(node))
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
        self.engine.change(now, |engine| engine.set_limits(limits));
    }

    /// Stops a container and reports `exit` for it. Returns false if it is unknown or already ending.
    pub fn end_container(
        &self,
        now: Time,
        application: ApplicationId,
        container: impl Into<ContainerId>,
        exit: Exit,
    ) -> bool {
        self.engine.change(now, |engine| engine.end_container(application, &container.into(), exit))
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
        self.engine.change(now, |engine| engine.preempt(application, &container.into(), grace))
    }

    /// Restarts the manager. Launched workers and pending creates stay. Registrations, asks,
    /// blacklists and offers are lost, unlaunched grants die with no exit, and exits may repeat.
    pub fn restart_manager(&self, now: Time) {
        self.engine.change(now, Engine::restart_manager);
    }

    /// Tells the present attempt to shut down. Its running containers stay if they are
    /// [kept](EmbeddedConfig::with_keep_containers) and another attempt is allowed.
    pub fn end_attempt(&self, now: Time, application: ApplicationId) {
        self.engine.change(now, |engine| engine.end_attempt(application, "the operator ended it"));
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
        let attempt = self.engine.change(now, |engine| engine.next_attempt(application))?;
        Ok(EmbeddedManager::new(self.engine.clone(), application, attempt))
    }

    /// Carries out all that is due by `now`. Every call that takes the time does so too.
    pub fn step(&self, now: Time) {
        self.engine.change(now, |_| ());
    }

    /// The latest time that the cluster has been given.
    pub fn now(&self) -> Time {
        self.engine.read(|engine| engine.now)
    }

    /// When the cluster next does something by itself.
    pub fn poll_timeout(&self) -> Option<Time> {
        self.engine.read(Engine::timeout)
    }

    /// Every host, in the order in which they were added.
    pub fn hosts(&self) -> Vec<HostName> {
        self.engine
            .read(|engine| engine.nodes.all().map(|host| engine.nodes.name(host).clone()).collect())
    }

    /// The state of a node, if it is known.
    pub fn node_state(&self, host: impl Into<HostName>) -> Option<NodeState> {
        self.engine
            .read(|engine| Some(engine.nodes.update(engine.nodes.find(&host.into())?).state()))
    }

    /// What new containers can have on a node, which is nothing unless it is known and usable.
    pub fn free(&self, host: impl Into<HostName>) -> Resources {
        self.engine
            .read(|Engine { nodes, scheduler, .. }| {
                nodes.find(&host.into()).map(|host| nodes.free(scheduler.inventory(), host))
            })
            .unwrap_or_default()
    }

    /// The containers of `application` that have not ended, oldest first.
    pub fn containers(&self, application: ApplicationId) -> Vec<ContainerRecord> {
        self.engine.read(|engine| {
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
        self.engine.lock().find(application, &container.into()).map(|(_, record)| record.clone())
    }

    /// Ask view: the rows above zero that the manager holds for `application`.
    pub fn asks(&self, application: ApplicationId) -> Vec<Ask> {
        self.engine.read(|engine| {
            let app = engine.applications.get(application.0);
            app.iter().flat_map(|app| &app.tables).flat_map(Table::rows).collect()
        })
    }

    /// The blacklist that the manager holds for `application`. Only the ask view acts on it.
    pub fn blacklist(&self, application: ApplicationId) -> Vec<HostName> {
        self.engine.read(|engine| {
            let app = engine.applications.get(application.0);
            app.iter().flat_map(|app| &app.blacklist).cloned().collect()
        })
    }

    /// The last word of `application`, if it has finished.
    pub fn final_report(&self, application: ApplicationId) -> Option<FinalReport> {
        self.engine.read(|engine| match &engine.applications.get(application.0)?.phase {
            Phase::Finished(report) => Some(report.clone()),
            _ => None,
        })
    }

    fn change_node(
        &self,
        now: Time,
        host: impl Into<HostName>,
        change: impl FnOnce(&mut Engine, HostId),
    ) -> Result<(), Error> {
        let name = host.into();
        let host = self.engine.read(|engine| engine.nodes.find(&name));
        let host = host.ok_or_else(|| Error::unknown("host", &name))?;
        self.engine.change(now, |engine| change(engine, host));
        Ok(())
    }
}

impl fmt::Debug for EmbeddedCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EmbeddedCluster").finish_non_exhaustive()
    }
}
