//! A job master with one driven job, and nodes that do as they are told.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use wharfinger::cluster::{
    DriverMessage, Executor, ExecutorId, JobAction, JobId, JobMaster, JobMasterConfig,
    JobMasterSnapshot, JobPolicies, JobSpec, JobUpdate, Node, NodeMessage,
};
use wharfinger::device::Device;
use wharfinger::launch::LaunchSpec;
use wharfinger::{Bytes, DeviceAddresses, Error, Exit, NodeId, Resources, Time};

pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// How messages and snapshots travel.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Wire {
    Direct,
    Json,
    Postcard,
}

impl Wire {
    pub(crate) const ALL: [Self; 3] = [Self::Direct, Self::Json, Self::Postcard];

    pub(crate) fn carry<T: Serialize + DeserializeOwned + PartialEq + Debug>(self, sent: T) -> T {
        let received = match self {
            Self::Direct => return sent,
            Self::Json => serde_json::from_slice(&serde_json::to_vec(&sent).unwrap()).unwrap(),
            Self::Postcard => postcard::from_bytes(&postcard::to_allocvec(&sent).unwrap()).unwrap(),
        };
        assert_eq!(sent, received);
        received
    }
}

pub(crate) fn cores(count: u32) -> Resources {
    Resources::new().with_cores(count).with_memory(Bytes::gib(count.into()))
}

pub(crate) fn node(id: &str, count: u32) -> Node {
    Node::new(id, cores(count))
}

pub(crate) fn gpu_node(id: &str, count: u32, gpus: &[&str]) -> Node {
    node(id, count).with_devices(Device::discovered(&DeviceAddresses::new("gpu", gpus.to_vec())))
}

/// A program that exits with `code` after `seconds`. Any other runs until it is killed.
pub(crate) fn exits(code: i32, seconds: u32) -> LaunchSpec {
    LaunchSpec::new("exit").with_args([code.to_string(), seconds.to_string()])
}

pub(crate) fn args(executor: &Executor) -> Vec<String> {
    executor.launch().spec().argv().iter().map(|it| it.as_literal().unwrap().into()).collect()
}

pub(crate) struct Cluster {
    pub(crate) master: JobMaster,
    pub(crate) job: JobId,
    pub(crate) wire: Wire,
    pub(crate) now: Time,
    /// What the job has been told, and no driver has taken yet.
    pub(crate) updates: VecDeque<JobUpdate>,
    /// Every executor that a node has started.
    pub(crate) launched: Vec<Executor>,
    pub(crate) running: BTreeMap<ExecutorId, Executor>,
    exits: BTreeMap<(Time, ExecutorId), i32>,
    config: JobMasterConfig,
    incarnation: u32,
}

impl Cluster {
    pub(crate) fn new(nodes: impl IntoIterator<Item = Node>) -> Self {
        Self::with(JobMasterConfig::new(), JobSpec::driven("app"), nodes)
    }

    pub(crate) fn with(
        config: JobMasterConfig,
        spec: JobSpec,
        nodes: impl IntoIterator<Item = Node>,
    ) -> Self {
        // These nodes send no heartbeats.
        let config = config.with_node_timeout(1_000_000 * SECOND);
        let mut master = JobMaster::new(config.clone(), JobPolicies::new(), 1).unwrap();
        let job = master.submit(Time::ZERO, spec).unwrap();
        let (now, updates, launched, running, exits) = Default::default();
        let (wire, incarnation) = (Wire::Json, 1);
        let mut cluster =
            Self { master, job, wire, now, updates, launched, running, exits, config, incarnation };
        nodes.into_iter().for_each(|node| cluster.report(NodeMessage::Register(node)));
        cluster
    }

    pub(crate) fn report(&mut self, message: NodeMessage) {
        self.master.handle_node(self.now, self.wire.carry(message)).unwrap();
    }

    pub(crate) fn take(&mut self, message: DriverMessage) -> Result<(), Error> {
        self.master.handle_driver(self.now, self.job, self.wire.carry(message))
    }

    pub(crate) fn exit(&mut self, executor: ExecutorId, code: i32) {
        self.running.remove(&executor);
        self.exits.retain(|(_, it), _| *it != executor);
        self.report(NodeMessage::Exited(executor, Exit::from_code(code)));
    }

    pub(crate) fn lose_node(&mut self, id: &str) {
        self.running.retain(|_, it| it.node().as_str() != id);
        self.exits.retain(|(_, it), _| self.running.contains_key(it));
        self.master.node_lost(self.now, id);
    }

    pub(crate) fn save(&self) -> JobMasterSnapshot {
        self.wire.carry(self.master.save(self.now))
    }

    pub(crate) fn restore(&mut self, saved: JobMasterSnapshot) {
        self.incarnation = saved.next_incarnation().max(self.incarnation + 1);
        let (config, policies) = (self.config.clone(), JobPolicies::new());
        self.master =
            JobMaster::restore(saved, config, policies, self.now, self.incarnation).unwrap();
        self.updates.clear();
    }

    /// Ends the programs that are due, and carries out all that the master then decides.
    pub(crate) fn step(&mut self) {
        while let Some((&(at, executor), &code)) = self.exits.first_key_value()
            && at <= self.now
        {
            self.exit(executor, code);
        }
        while let Some(action) = self.master.poll_action(self.now) {
            match self.wire.carry(action) {
                JobAction::Launch(executor) => self.launch(executor),
                JobAction::Kill { executor, .. } => self.exit(executor, 143),
                JobAction::Query(node) => self.list(node),
                JobAction::Tell(job, update) if job == self.job => self.updates.push_back(update),
                _ => {}
            }
        }
        self.master.audit().unwrap();
    }

    pub(crate) fn poll_timeout(&self) -> Option<Time> {
        self.exits.keys().map(|&(at, _)| at).take(1).chain(self.master.poll_timeout()).min()
    }

    fn launch(&mut self, executor: Executor) {
        let id = executor.id();
        if let [program, code, seconds, ..] = &args(&executor)[..]
            && program == "exit"
        {
            let at = self.now + SECOND * seconds.parse().unwrap();
            self.exits.insert((at, id), code.parse().unwrap());
        }
        self.launched.push(executor.clone());
        assert_eq!(self.running.insert(id, executor), None);
        self.report(NodeMessage::Started(id));
    }

    fn list(&mut self, node: NodeId) {
        let here = self.running.values().filter(|it| *it.node() == node).map(Executor::id);
        let here = here.collect();
        self.report(NodeMessage::Running(node, here));
    }
}
