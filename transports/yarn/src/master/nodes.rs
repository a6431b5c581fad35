//! Starts, stops and asks after containers at their nodes, on threads that last while there is work.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use prost::Message;
use wharfinger::launch::Bindings;
use wharfinger::message::{Event, Launch, LaunchResult};
use wharfinger::transport::Mailbox;
use wharfinger::{ContainerId, ExitCause};

use super::lock;
use super::node_calls::{self, refused};
use super::queues::{Queues, Turn};
use crate::config::YarnConfig;
use crate::credentials::Credentials;
use crate::error::{Error, Result};
use crate::ipc::Channel;
use crate::launch::Manifest;
use crate::proto;

/// How often a thread that waits for a node to come back looks for other work.
const IDLE_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(super) enum Job {
    Launch(Launch),
    Stop(proto::ContainerId),
    /// Sends the id back if the node says that the container runs.
    Check(proto::ContainerId, mpsc::Sender<proto::ContainerId>),
}

#[derive(Debug)]
pub(super) struct Nodes {
    config: YarnConfig,
    mailbox: Mailbox,
    manifest: Manifest,
    credentials: Credentials,
    /// By node address. The manager sends each one once, with the first container there.
    tokens: Mutex<HashMap<String, proto::Token>>,
    queues: Mutex<Queues<Job>>,
    /// The queued launches that are still of use.
    wanted: Mutex<HashSet<ContainerId>>,
}

impl Nodes {
    pub(super) fn new(
        config: &YarnConfig,
        manifest: Manifest,
        credentials: Credentials,
        mailbox: Mailbox,
    ) -> Self {
        Self {
            config: config.clone(),
            mailbox,
            manifest,
            credentials,
            tokens: Mutex::default(),
            queues: Mutex::new(Queues::new(config.launch_threads)),
            wanted: Mutex::default(),
        }
    }

    pub(super) fn keep_tokens(&self, tokens: Vec<proto::NodeToken>) {
        lock(&self.tokens)
            .extend(tokens.into_iter().map(|entry| (entry.node.address(), entry.token)));
    }

    pub(super) fn enqueue(self: &Arc<Self>, address: String, job: Job) {
        if let Job::Launch(launch) = &job {
            lock(&self.wanted).insert(launch.container().clone());
        }
        lock(&self.queues).push(Instant::now(), address, job, || {
            let nodes = Arc::clone(self);
            let thread =
                thread::Builder::new().name("yarn-nodes".into()).spawn(move || nodes.run());
            // The job stays queued for another thread, and the launch has a deadline.
            thread.inspect_err(|error| tracing::warn!(%error, "cannot start a thread")).is_ok()
        });
    }

    /// Drops the launch of a container that is gone. Its work may be given to another by now.
    pub(super) fn cancel_launch(&self, container: &ContainerId) {
        lock(&self.wanted).remove(container);
    }

    /// Drops the launches that have not begun. Stops still go out.
    pub(super) fn cancel_launches(&self) {
        lock(&self.wanted).clear();
    }

    fn run(&self) {
        loop {
            let turn = lock(&self.queues).next_turn(Instant::now());
            match turn {
                Turn::Serve(address) => self.serve(address),
                Turn::Wait => thread::sleep(IDLE_INTERVAL),
                Turn::End => return,
            }
        }
    }

    /// Works through one node's jobs, over one connection.
    fn serve(&self, address: String) {
        let mut channel = None;
        loop {
            let Some((job, down_since)) = lock(&self.queues).next_job(&address) else { return };
            if channel.is_none() {
                let token = lock(&self.tokens).get(&address).cloned();
                channel = token.map(|token| self.config.node_channel(&address, token));
            }
            match (job, channel.as_mut()) {
                (Job::Launch(launch), channel) => {
                    let result = match self.launch(&launch, channel) {
                        Ok(result @ LaunchResult::Accepted) => {
                            lock(&self.queues).on_answer(&address);
                            result
                        }
                        Ok(result) => result,
                        Err(error) if self.is_worth_waiting(&error, down_since) => {
                            tracing::debug!(%error, "the node may be restarting");
                            let job = Job::Launch(launch);
                            return lock(&self.queues).postpone(Instant::now(), address, job);
                        }
                        Err(error) => node_calls::refusal(&error),
                    };
                    self.cancel_launch(launch.container());
                    self.mailbox.post_all([Event::Launched(launch.container().clone(), result)]);
                }
                (Job::Stop(id), Some(channel)) => {
                    // The container's release ends it too, a little later.
                    if let Err(error) = node_calls::stop(channel, id) {
                        tracing::debug!(%error, container = %id.to_core(), "cannot stop");
                    }
                }
                (Job::Check(id, running), Some(channel)) => {
                    if node_calls::is_running(channel, id) {
                        running.send(id).ok();
                    }
                }
                (Job::Stop(_) | Job::Check(..), None) => {}
            }
        }
    }

    fn is_worth_waiting(&self, error: &Error, down_since: Option<Instant>) -> bool {
        match down_since {
            Some(since) => since.elapsed() < self.config.node_patience,
            None => !node_calls::lacks_keys(error) && !self.config.node_patience.is_zero(),
        }
    }

    fn launch(&self, launch: &Launch, channel: Option<&mut Channel>) -> Result<LaunchResult> {
        if !lock(&self.wanted).contains(launch.container()) {
            return Ok(refused(ExitCause::Aborted, "the container was gone before it was started"));
        }
        let id = proto::ContainerId::from_core(launch.container());
        let token = launch.secret().and_then(|secret| proto::Token::decode(secret.expose()).ok());
        let (Some(id), Some(token)) = (id, token) else {
            return Ok(refused(
                ExitCause::LaunchFailed,
                "the manager gave no token for this container",
            ));
        };
        let Some(channel) = channel else {
            // Nothing can be started there, so the node is to be avoided and the work not blamed.
            return Ok(refused(ExitCause::NodeFault, "the manager's token for this node was lost"));
        };
        match self.manifest.context(launch.spec(), &Bindings::from(launch), &self.credentials) {
            Ok(context) => node_calls::start(channel, id, proto::Start { context, token }),
            Err(error) => Ok(refused(ExitCause::BadLaunchSpec, error)),
        }
    }
}

#[cfg(test)]
mod tests;
