//! The submitter's side.

mod calls;
mod hdfs;
mod reports;
mod staging;
mod submit;

use std::thread;
use std::time::{Duration, Instant};

use wharfinger::app::{Monitor, MonitorConfig};
use wharfinger::message::FinalReport;
use wharfinger::{ClusterLimits, Time};

pub use self::reports::{NodeReport, QueueReport, Report};
pub use self::staging::{SharedDirectory, Staging};
use crate::config::YarnConfig;
use crate::credentials::Credentials;
use crate::error::{Error, Result};
use crate::ids::ApplicationId;
use crate::ipc::Channel;
use crate::proto;
use crate::sizes::Sizes;

/// For waits that the manager ends within moments.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Submits, follows and kills applications. Its methods block, each call for no longer than the
/// [timeout](YarnConfig::with_timeout) at each manager.
///
/// ```no_run
/// use wharfinger::app::{MonitorConfig, Submission};
/// use wharfinger::launch::LaunchSpec;
/// use wharfinger::Profile;
/// use wharfinger_yarn::{Client, SharedDirectory, YarnConfig};
///
/// let master = LaunchSpec::new("./master").with_file("target/release/master");
/// let mut client = Client::new(YarnConfig::from_env()?).with_staging(SharedDirectory::new("/nfs/staging"));
/// let id = client.submit(&Submission::new("nightly", Profile::default().with_launch(master)))?;
/// let result = client.follow(id, MonitorConfig::default(), |report| println!("{id}: {report}"))?;
/// # Ok::<(), wharfinger_yarn::Error>(())
/// ```
#[derive(Debug)]
pub struct Client {
    config: YarnConfig,
    channel: Channel,
    staging: Option<Box<dyn Staging>>,
    credentials: Credentials,
    keep_containers: bool,
    keep_staging: bool,
}

impl Client {
    /// A client of the cluster in `config`. It connects at its first call.
    pub fn new(config: YarnConfig) -> Self {
        Self {
            channel: config.client_channel(),
            config,
            staging: None,
            credentials: Credentials::new(),
            keep_containers: true,
            keep_staging: false,
        }
    }

    /// Sets where files are copied for the nodes. Default: nowhere, which serves only submissions
    /// whose files are all on HDFS.
    #[must_use]
    pub fn with_staging(self, staging: impl Staging + 'static) -> Self {
        Self { staging: Some(Box::new(staging)), ..self }
    }

    /// Sets whether staged files outlive their application. Default: they do not. Keeping them
    /// helps to debug, and fills the disk.
    #[must_use]
    pub fn with_keep_staging(self, keep_staging: bool) -> Self {
        Self { keep_staging, ..self }
    }

    /// Sets the tokens and secrets that masters and their workers get. Default: none.
    #[must_use]
    pub fn with_credentials(self, credentials: Credentials) -> Self {
        Self { credentials, ..self }
    }

    /// Sets whether workers outlive their master, for the next attempt to adopt. Default: they do.
    /// Turn it off if a worker cannot find a new master.
    #[must_use]
    pub fn with_keep_containers(self, keep_containers: bool) -> Self {
        Self { keep_containers, ..self }
    }

    /// How an application is doing.
    pub fn report(&mut self, id: ApplicationId) -> Result<Report> {
        Ok(Report::new(self.raw_report(id)?, &self.sizes()))
    }

    /// Waits for an application's end, through restarts of the manager, and then removes its staged
    /// files. `on_change` is called for each new state or attempt.
    pub fn follow(
        &mut self,
        id: ApplicationId,
        config: MonitorConfig,
        mut on_change: impl FnMut(&Report),
    ) -> Result<FinalReport> {
        let (mut monitor, origin) = (Monitor::new(config), Instant::now());
        let now = || Time::from(origin.elapsed());
        loop {
            if monitor.poll_request(now()) {
                match self.report(id) {
                    Ok(report) => {
                        monitor.handle_report(now(), report.status().clone());
                        monitor.poll_change().inspect(|_| on_change(&report));
                    }
                    Err(error) if error.is_transient() => {
                        monitor.handle_error(now(), error.for_core())
                    }
                    Err(error) => return Err(error),
                }
            }
            match monitor.result() {
                Some(Ok(result)) => {
                    self.tidy(id);
                    return Ok(result.clone());
                }
                Some(Err(error)) => return Err(Error::Application(format!("{id}: {error}"))),
                None => thread::sleep(
                    monitor.poll_timeout().map_or(Duration::ZERO, |next| next.since(now())),
                ),
            }
        }
    }

    /// Kills an application, waits for the manager to confirm it, and removes its staged files.
    /// One that has already ended keeps its result.
    pub fn kill(&mut self, id: ApplicationId, why: &str) -> Result<()> {
        let request = proto::KillRequest { id: id.0, diagnostics: why.into() };
        let deadline = Instant::now() + self.config.timeout;
        // For an unmanaged application the reply says "done" at once, so only the report tells.
        self.channel.call::<proto::Empty>("forceKillApplication", &request)?;
        while self.report(id)?.status().result().is_none() {
            if Instant::now() >= deadline {
                return Err(Error::Application(format!("{id} has not died yet")));
            }
            thread::sleep(POLL_INTERVAL);
        }
        self.tidy(id);
        Ok(())
    }

    /// The largest container that the cluster gives, and its rounding. A queue may allow less.
    pub fn limits(&mut self) -> Result<ClusterLimits> {
        Ok(Sizes::new(&self.config, self.channel.new_application()?.maximum).limits())
    }

    /// The nodes that hold or can hold containers, by host name.
    pub fn nodes(&mut self) -> Result<Vec<NodeReport>> {
        let (mut nodes, sizes) = (self.channel.nodes()?, self.sizes());
        nodes.sort_by_key(|report| report.node.address());
        Ok(nodes.into_iter().map(|report| NodeReport::new(report, &sizes)).collect())
    }

    /// A queue's capacity and load.
    pub fn queue(&mut self, name: &str) -> Result<QueueReport> {
        let response: proto::QueueResponse =
            self.channel.call("getQueueInfo", &proto::QueueRequest { name: name.into() })?;
        response
            .queue
            .map(QueueReport)
            .ok_or_else(|| Error::Invalid(format!("the cluster has no queue `{name}`")))
    }

    fn raw_report(&mut self, id: ApplicationId) -> Result<proto::ApplicationReport> {
        let request = proto::ReportRequest { id: id.0 };
        Ok(self.channel.call::<proto::ReportResponse>("getApplicationReport", &request)?.report)
    }

    /// For reading sizes, which needs no maximum.
    fn sizes(&self) -> Sizes {
        Sizes::new(&self.config, proto::Resource::default())
    }

    /// Files that are left behind must not hide how the application ended.
    fn tidy(&mut self, id: ApplicationId) {
        let staging = self.staging.as_mut().filter(|_| !self.keep_staging);
        if let Some(Err(error)) = staging.map(|staging| staging.clean(id)) {
            tracing::warn!(%id, %error, "cannot remove the staged files");
        }
    }
}
