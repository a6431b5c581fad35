//! Starts and stops containers at their nodes.
//!
//! Each node has a queue that one thread at a time works through, over one connection. A stop so
//! never overtakes its launch, and a node that hangs holds up one thread and no other node.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use prost::Message;
use wharfinger::launch::Bindings;
use wharfinger::message::{Event, Launch, LaunchResult};
use wharfinger::{Exit, ExitCause};

use super::lock;
use super::mailbox::Mailbox;
use crate::config::YarnConfig;
use crate::credentials::Credentials;
use crate::error::{Error, Result};
use crate::ipc::{Channel, Identity, NODE_PROTOCOL};
use crate::launch::Manifest;
use crate::proto;

#[derive(Debug)]
pub(super) enum Job {
    Launch(Launch),
    Stop(proto::ContainerId),
}

#[derive(Debug)]
pub(super) struct Nodes {
    mailbox: Arc<Mailbox>,
    manifest: Manifest,
    credentials: Credentials,
    timeout: Duration,
    max_threads: usize,
    /// By node address. The manager sends each one once, with the first container there.
    tokens: Mutex<HashMap<String, proto::Token>>,
    work: Mutex<Work>,
}

#[derive(Debug, Default)]
struct Work {
    /// A node has an entry while it is waiting or a thread is on it.
    queues: HashMap<String, VecDeque<Job>>,
    waiting: VecDeque<String>,
    threads: usize,
}

impl Nodes {
    pub(super) fn new(
        config: &YarnConfig,
        manifest: Manifest,
        credentials: Credentials,
        mailbox: Arc<Mailbox>,
    ) -> Self {
        Self {
            mailbox,
            manifest,
            credentials,
            timeout: config.timeout,
            max_threads: config.launch_threads,
            tokens: Mutex::default(),
            work: Mutex::default(),
        }
    }

    pub(super) fn keep_tokens(&self, tokens: Vec<proto::NodeToken>) {
        lock(&self.tokens)
            .extend(tokens.into_iter().map(|entry| (entry.node.address(), entry.token)));
    }

    pub(super) fn enqueue(self: &Arc<Self>, address: String, job: Job) {
        let mut work = lock(&self.work);
        match work.queues.entry(address.clone()) {
            Entry::Occupied(mut queue) => queue.get_mut().push_back(job),
            Entry::Vacant(slot) => {
                slot.insert([job].into());
                work.waiting.push_back(address);
            }
        }
        if !work.waiting.is_empty() && work.threads < self.max_threads {
            let nodes = Arc::clone(self);
            match thread::Builder::new().name("yarn-nodes".into()).spawn(move || nodes.run()) {
                Ok(_) => work.threads += 1,
                // The job stays queued for another thread, and the launch has a deadline.
                Err(error) => tracing::warn!(%error, "cannot start a thread"),
            }
        }
    }

    /// Drops the launches that have not begun. Stops still go out.
    pub(super) fn cancel_launches(&self) {
        for queue in lock(&self.work).queues.values_mut() {
            queue.retain(|job| matches!(job, Job::Stop(_)));
        }
    }

    fn run(&self) {
        while let Some(address) = self.next_node() {
            let mut channel = None;
            while let Some(job) = self.next_job(&address) {
                if channel.is_none() {
                    channel = self.channel(&address);
                }
                self.perform(job, channel.as_mut());
            }
        }
    }

    fn next_node(&self) -> Option<String> {
        let mut work = lock(&self.work);
        let next = work.waiting.pop_front();
        work.threads -= usize::from(next.is_none());
        next
    }

    fn next_job(&self, address: &str) -> Option<Job> {
        let mut work = lock(&self.work);
        let next = work.queues.get_mut(address)?.pop_front();
        if next.is_none() {
            work.queues.remove(address);
        }
        next
    }

    fn channel(&self, address: &str) -> Option<Channel> {
        let identity = Identity::Token(lock(&self.tokens).get(address)?.clone());
        Some(Channel::new(vec![address.into()], NODE_PROTOCOL, identity, self.timeout))
    }

    fn perform(&self, job: Job, channel: Option<&mut Channel>) {
        match (job, channel) {
            (Job::Launch(launch), channel) => {
                let result = self.launch(&launch, channel);
                self.mailbox.post([Event::Launched(launch.container().clone(), result)]);
            }
            (Job::Stop(id), Some(channel)) => {
                let request = proto::ContainersRequest { ids: vec![id] };
                // The container's release ends it too, a little later.
                if let Err(error) = channel.call::<proto::Empty>("stopContainers", &request) {
                    tracing::debug!(%error, container = %id.to_core(), "cannot stop");
                }
            }
            (Job::Stop(_), None) => {}
        }
    }

    fn launch(&self, launch: &Launch, channel: Option<&mut Channel>) -> LaunchResult {
        let id = proto::ContainerId::from_core(launch.container());
        let token = launch.secret().and_then(|secret| proto::Token::decode(secret.expose()).ok());
        let (Some(id), Some(token), Some(channel)) = (id, token, channel) else {
            return refused(
                ExitCause::LaunchFailed,
                "the manager gave no token for this container or its node",
            );
        };
        match self.manifest.context(launch.spec(), &Bindings::from(launch), &self.credentials) {
            Ok(context) => start(channel, id, proto::Start { context, token }),
            Err(error) => refused(ExitCause::BadLaunchSpec, error),
        }
    }
}

fn refused(cause: ExitCause, why: impl ToString) -> LaunchResult {
    LaunchResult::Refused(Exit::new(cause).with_diagnostics(why.to_string()))
}

/// A start cannot run twice, since the node refuses a container that it has seen. So after a lost
/// reply or a refusal the node's own record decides, and a start that it has no record of may go again.
pub(super) fn start(
    channel: &mut Channel,
    id: proto::ContainerId,
    start: proto::Start,
) -> LaunchResult {
    let request = proto::StartRequest { starts: vec![start] };
    let mut in_doubt = false;
    for _ in 0..2 {
        let Err(error) = try_start(channel, &request) else {
            return LaunchResult::Accepted;
        };
        let lost = matches!(error, Error::NoReply { .. });
        in_doubt |= lost;
        if in_doubt || error.class().is_some() {
            match is_known(channel, id) {
                Ok(true) => return LaunchResult::Accepted,
                Err(_) if in_doubt => return LaunchResult::Unknown,
                _ => {}
            }
        }
        if !lost {
            let cause = if is_stale(&error) { ExitCause::Aborted } else { ExitCause::LaunchFailed };
            return refused(cause, error);
        }
    }
    LaunchResult::Unknown
}

fn try_start(channel: &mut Channel, request: &proto::StartRequest) -> Result<()> {
    let response: proto::StartResponse = channel.call("startContainers", request)?;
    match response.failed.first() {
        Some(failure) => Err(Error::remote(&failure.exception.class, &failure.exception.message)),
        None => Ok(()),
    }
}

fn is_known(channel: &mut Channel, id: proto::ContainerId) -> Result<bool> {
    let request = proto::ContainersRequest { ids: vec![id] };
    let response: proto::StatusResponse = channel.call("getContainerStatuses", &request)?;
    Ok(response.statuses.iter().any(|status| status.id == id))
}

/// Whether the grant expired, or came from a manager that has restarted since. Neither the node
/// nor the application is at fault.
fn is_stale(error: &Error) -> bool {
    matches!(
        error.class(),
        Some("InvalidContainerException" | "NMNotYetReadyException" | "InvalidToken")
    ) || error.to_string().contains("This token is expired")
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::testing::{PATIENCE, container_id, token};

    #[test]
    fn a_node_that_hangs_takes_one_thread_and_the_threads_are_bounded() {
        let config = YarnConfig::from_properties::<&str, &str>([])
            .unwrap()
            .with_launch_threads(2)
            .with_timeout(PATIENCE);
        let nodes =
            Arc::new(Nodes::new(&config, Manifest::default(), Credentials::new(), Arc::default()));
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let addresses = listeners.each_ref().map(|node| node.local_addr().unwrap().to_string());
        lock(&nodes.tokens).extend(addresses.clone().map(|address| (address, token("NMToken"))));
        for node in [0, 0, 1, 2] {
            nodes.enqueue(addresses[node].clone(), Job::Stop(container_id(1, 2)));
        }

        let (hung, slow) = (listeners[0].accept().unwrap(), listeners[1].accept().unwrap());
        assert_eq!(lock(&nodes.work).threads, 2);
        assert_eq!(lock(&nodes.work).waiting, [addresses[2].clone()]);
        drop(slow);
        listeners[2].accept().unwrap();
        drop(hung);
        listeners[0].accept().unwrap();
    }
}
