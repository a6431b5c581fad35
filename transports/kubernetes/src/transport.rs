//! The handle that the caller holds.

use std::path::Path;
use std::task::Waker;

use kube::config::Kubeconfig;
use kube::{Client, Config};
use tokio::runtime;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use wharfinger::Time;
use wharfinger::message::{Event, Request, TransportError};
use wharfinger::transport::{Mailbox, ResourceManager};

use crate::names::AppName;
use crate::task::Task;
use crate::{Error, KubernetesConfig, kubeconfig, pod};

/// A [`ResourceManager`] whose workers are pods.
///
/// `application` is the name that the pods bear. A transport adopts the pods of that name in its
/// namespace, so a restarted master must use the same one, and no two live masters may unless
/// they hold a [Lease](KubernetesConfig::with_lease).
///
/// Nothing is sent before the first request. Dropping the transport leaves the pods running, for
/// the next master: only [`Request::Finish`] deletes them.
///
/// ```no_run
/// use wharfinger::transport::Driver;
/// use wharfinger_kubernetes::{Kubernetes, KubernetesConfig};
///
/// let config = KubernetesConfig::default().with_image("registry.example/engine:1.4");
/// let driver = Driver::new(Kubernetes::connect("nightly-etl", config)?);
/// # Ok::<(), wharfinger_kubernetes::Error>(())
/// ```
#[derive(Debug)]
pub struct Kubernetes {
    requests: UnboundedSender<Request>,
    mailbox: Mailbox,
}

impl Kubernetes {
    /// Uses the caller's own `client`, on a task of the tokio runtime that this is called in. That
    /// runtime must have its timers enabled.
    pub fn new(client: Client, application: &str, config: KubernetesConfig) -> Result<Self, Error> {
        let app = check(application, &config)?;
        let runtime = runtime::Handle::try_current().map_err(|_| Error::NoRuntime)?;
        let (transport, task) = Self::with_task(client, app, config);
        runtime.spawn(task);
        Ok(transport)
    }

    /// Uses the kubeconfig that `kubectl` would, or else the in-cluster account, on a thread of its
    /// own. The caller needs no runtime.
    pub fn connect(application: &str, config: KubernetesConfig) -> Result<Self, Error> {
        Self::on_thread(application, config, kubeconfig::infer)
    }

    /// Uses the current context of the kubeconfig at `path` and nothing else, on a thread of its
    /// own. The caller needs no runtime.
    pub fn from_kubeconfig(
        path: impl AsRef<Path>,
        application: &str,
        config: KubernetesConfig,
    ) -> Result<Self, Error> {
        let file = Kubeconfig::read_from(path).map_err(Error::client)?;
        Self::on_thread(application, config, || kubeconfig::load(file))
    }

    fn on_thread(
        application: &str,
        config: KubernetesConfig,
        load: impl FnOnce() -> Result<Config, Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let app = check(application, &config)?;
        let (answer, answered) = std::sync::mpsc::channel();
        let serve = move || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(Error::Thread)?;
            runtime.block_on(async {
                let mut settings = load()?;
                // The client's own retries are silent. Ours tell the caller why it is waiting.
                settings.default_retry = false;
                let client = Client::try_from(settings).map_err(Error::client)?;
                let (transport, task) = Self::with_task(client, app, config);
                if answer.send(transport).is_ok() {
                    task.await;
                }
                Ok(())
            })
        };
        let thread = std::thread::Builder::new().name("wharfinger-kubernetes".into());
        let thread = thread.spawn(serve).map_err(Error::Thread)?;
        answered.recv().map_err(|_| match thread.join() {
            Ok(Err(error)) => error,
            _ => Error::Client("the client library panicked".into()),
        })
    }

    fn with_task(
        client: Client,
        app: AppName,
        config: KubernetesConfig,
    ) -> (Self, impl Future<Output = ()> + Send) {
        let (requests, inbox) = unbounded_channel();
        let mailbox = Mailbox::default();
        let last_word = LastWord(mailbox.clone());
        let task = async move {
            Task::new(client, app, config, last_word.0.clone()).run(inbox).await;
            drop(last_word);
        };
        (Self { requests, mailbox }, task)
    }
}

fn check(application: &str, config: &KubernetesConfig) -> Result<AppName, Error> {
    config.check()?;
    pod::check_template(config)?;
    AppName::new(application)
}

/// Tells the caller if the background task dies, which would otherwise look like a quiet cluster.
struct LastWord(Mailbox);

impl Drop for LastWord {
    fn drop(&mut self) {
        self.0.post(stopped());
    }
}

fn stopped() -> Event {
    let why = "the Kubernetes transport has stopped: its runtime ended, or its pod editor panicked";
    Event::Failed(TransportError::fatal(why))
}

impl ResourceManager for Kubernetes {
    fn submit(&mut self, _now: Time, request: Request) {
        if self.requests.send(request).is_err() {
            self.mailbox.post(stopped());
        }
    }

    fn poll_event(&mut self, _now: Time) -> Option<Event> {
        self.mailbox.take().inspect(|event| tracing::trace!(?event))
    }

    fn set_waker(&mut self, waker: Waker) {
        self.mailbox.set_waker(waker);
    }
}
