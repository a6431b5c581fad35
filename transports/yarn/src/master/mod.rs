//! The transport of an application master.

mod asks;
mod conversation;
mod exceptions;
mod maximum;
mod news;
mod node_calls;
mod nodes;
mod queues;
mod racks;
mod roll_call;
mod rows;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::task::Waker;
use std::thread;
use std::time::Duration;

use wharfinger::Time;
use wharfinger::message::{Event, Launch, Request, Session, Stop, TransportError, View};
use wharfinger::transport::{Mailbox, NodeManager, ResourceManager};

use self::conversation::Conversation;
use self::nodes::{Job, Nodes};
use crate::config::YarnConfig;
use crate::container::Container;
use crate::credentials::{Credentials, MANAGER_TOKEN};
use crate::delegation::Issuer;
use crate::error::{Error, Result};
use crate::ids::ApplicationId;
use crate::launch::Manifest;
use crate::manager::Manager;
use crate::proto;

/// One attempt's way to YARN's resource manager and nodes.
///
/// A master that YARN started makes one with [`managed`](Self::managed). One that runs outside the
/// cluster gets it from [`Client::start_unmanaged`](crate::Client::start_unmanaged). No method
/// blocks: one thread speaks to the manager, and a few more to the nodes while there is work for
/// them. Dropping it ends the threads, and leaves the application as it is.
///
/// ```no_run
/// use wharfinger::message::{Registration, Request};
/// use wharfinger::transport::ResourceManager;
/// use wharfinger_yarn::{YarnConfig, YarnTransport};
///
/// let mut yarn = YarnTransport::managed(YarnConfig::from_env()?)?;
/// yarn.submit(wharfinger::Time::ZERO, Request::Register(Registration::default()));
/// # Ok::<(), wharfinger_yarn::Error>(())
/// ```
#[derive(Debug)]
pub struct YarnTransport {
    application: ApplicationId,
    requests: mpsc::Sender<Request>,
    nodes: Arc<Nodes>,
    mailbox: Mailbox,
}

impl YarnTransport {
    /// The transport of a master that YARN started, from its container's variables and token file.
    /// The credentials in that file go to its workers too, but for the master's own token and
    /// TLS key. It needs no Kerberos ticket, and no `kerberos` feature.
    pub fn managed(config: YarnConfig) -> Result<Self> {
        let attempt = Container::from_env()?.id.attempt;
        let mut credentials = Credentials::from_env()?;
        let token = credentials.tokens_of(MANAGER_TOKEN).next().cloned().ok_or_else(|| {
            Error::Config(format!(
                "this container has no {MANAGER_TOKEN}, so it is not an application master"
            ))
        })?;
        let manifest = Manifest::take_from(&mut credentials)?;
        // An attempt that is preempted or loses its node is followed by another, whatever the limit.
        let session = Session::new(View::Ask).with_counts_every_attempt(false);
        Self::start(config, session, attempt, token, manifest, credentials)
    }

    pub(crate) fn unmanaged(
        config: YarnConfig,
        attempt: proto::AttemptId,
        token: proto::Token,
        manifest: Manifest,
        credentials: Credentials,
    ) -> Result<Self> {
        Self::start(config, Session::new(View::Ask), attempt, token, manifest, credentials)
    }

    fn start(
        config: YarnConfig,
        session: Session,
        attempt: proto::AttemptId,
        token: proto::Token,
        manifest: Manifest,
        credentials: Credentials,
    ) -> Result<Self> {
        let session =
            session.with_expiry(config.master_expiry).with_attempt(attempt.attempt.unsigned_abs());
        let session = manifest.max_attempts.into_iter().fold(session, Session::with_max_attempts);
        // The submitter may have known the manager under another address than this node does.
        let any = || credentials.tokens_of(Issuer::Manager.kind()).next().cloned();
        let client_token = Issuer::Manager.find(&config, &credentials).or_else(any);
        // The core repeats what fails, and heartbeats must not wait behind these calls.
        let client = Manager::new(&config, client_token, Duration::ZERO);
        let mailbox = Mailbox::new();
        let nodes = Arc::new(Nodes::new(&config, manifest, credentials, mailbox.clone()));
        let scheduler = config.scheduler_channel(token);
        let mut conversation =
            Conversation::new(config, attempt, session, scheduler, client, nodes.clone());

        let (requests, inbox) = mpsc::channel();
        let outbox = mailbox.clone();
        thread::Builder::new()
            .name("yarn-manager".into())
            .spawn(move || {
                inbox.into_iter().for_each(|request| outbox.post_all(conversation.serve(request)))
            })
            .map_err(Error::Io)?;
        Ok(Self { application: ApplicationId(attempt.application), requests, nodes, mailbox })
    }

    /// The application that this is the master of.
    pub fn application(&self) -> ApplicationId {
        self.application
    }
}

impl ResourceManager for YarnTransport {
    fn submit(&mut self, _now: Time, request: Request) {
        if self.requests.send(request).is_err() {
            self.mailbox.post_all([Event::Failed(TransportError::fatal(
                "the transport's thread has died",
            ))]);
        }
    }

    fn poll_event(&mut self, _now: Time) -> Option<Event> {
        self.mailbox.take()
    }

    fn set_waker(&mut self, waker: Waker) {
        self.mailbox.set_waker(waker);
    }

    fn node_manager(&mut self) -> Option<&mut dyn NodeManager> {
        Some(self)
    }
}

/// Results come through [`ResourceManager::poll_event`].
impl NodeManager for YarnTransport {
    fn launch(&mut self, _now: Time, launch: Launch) {
        let address = launch.node().map(ToString::to_string).unwrap_or_default();
        self.nodes.enqueue(address, Job::Launch(launch));
    }

    fn stop(&mut self, _now: Time, stop: Stop) {
        if let (Some(node), Some(id)) =
            (stop.node(), proto::ContainerId::from_core(stop.container()))
        {
            self.nodes.enqueue(node.to_string(), Job::Stop(id));
        }
    }
}

impl Drop for YarnTransport {
    fn drop(&mut self) {
        self.nodes.cancel_launches();
    }
}

/// Every update under these locks is a single step, so a panic elsewhere leaves the data sound.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
