//! The submitter's side.

mod reports;
mod request;
mod stager;
#[cfg(test)]
mod tests;
mod tokens;

use std::thread;
use std::time::{Duration, Instant};

use wharfinger::app::{Monitor, MonitorConfig, StagingArea, Submission};
use wharfinger::message::FinalReport;
use wharfinger::{ClusterLimits, Time};

pub use self::reports::{NodeReport, QueueReport, Report};
use self::stager::Stager;
use crate::config::YarnConfig;
use crate::credentials::Credentials;
use crate::delegation::Issuer;
use crate::error::{Error, Result};
use crate::ids::ApplicationId;
use crate::ipc::Protection;
use crate::launch::Manifest;
use crate::manager::{Manager, NOT_FOUND, POLL_INTERVAL};
use crate::master::YarnTransport;
use crate::proto;
use crate::sizes::Sizes;
use crate::staging::Staging;

/// Submits, follows and kills applications. Its methods block. A call that no manager answers is
/// repeated until the [patience](YarnConfig::with_patience) runs out, so a fail-over only delays it.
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
    manager: Manager,
    stager: Stager,
    credentials: Credentials,
    /// URIs on further file systems that applications need a token for.
    file_systems: Vec<String>,
    keep_containers: bool,
}

/// A submission that is ready to go, and what its master is given.
struct Prepared {
    request: proto::SubmitRequest,
    manifest: Manifest,
    credentials: Credentials,
}

impl Client {
    /// A client of the cluster in `config`. It connects at its first call.
    pub fn new(config: YarnConfig) -> Self {
        if !config.security.kerberos && config.security.weakest > Protection::Authentication {
            tracing::warn!(
                "without Kerberos, hadoop.rpc.protection does not cover a client's calls"
            );
        }
        Self {
            manager: Manager::new(&config, None, config.patience),
            config,
            stager: Stager::default(),
            credentials: Credentials::new(),
            file_systems: Vec::new(),
            keep_containers: true,
        }
    }

    /// Sets where files are copied for the nodes. Default: nowhere, which serves only submissions
    /// whose files are all on HDFS.
    #[must_use]
    pub fn with_staging(self, staging: impl Staging + 'static) -> Self {
        Self { stager: Stager { store: Some(Box::new(staging)), ..self.stager }, ..self }
    }

    /// Sets whether staged files outlive their application. Default: they do not. Keeping them
    /// helps to debug, and fills the disk.
    #[must_use]
    pub fn with_keep_staging(self, keep_staging: bool) -> Self {
        Self { stager: Stager { keep: keep_staging, ..self.stager }, ..self }
    }

    /// Sets the tokens and secrets that masters and their workers get. Default: none.
    ///
    /// Under Kerberos the client logs in with a delegation token that it finds here, and fetches
    /// only those that are missing. Tokens that are given here outlive the application.
    #[must_use]
    pub fn with_credentials(self, credentials: Credentials) -> Self {
        let token = Issuer::Manager.find(&self.config, &credentials);
        let manager = Manager::new(&self.config, token, self.config.patience);
        Self { credentials, manager, ..self }
    }

    /// Says that applications use the file system of `uri`, such as `hdfs://archive`, so that under
    /// Kerberos they get a token for it. They always get one for the default file system, the log
    /// directory and the places of their files.
    #[must_use]
    pub fn with_file_system(mut self, uri: impl Into<String>) -> Self {
        self.file_systems.push(uri.into());
        self
    }

    /// Sets whether workers outlive their master, for the next attempt to adopt. Default: they do.
    /// Turn it off if a worker cannot find a new master.
    #[must_use]
    pub fn with_keep_containers(self, keep_containers: bool) -> Self {
        Self { keep_containers, ..self }
    }

    /// Checks `submission` against the cluster's limits, stages its files, submits it and waits
    /// until the manager has accepted it. YARN then starts its master, which calls
    /// [`YarnTransport::managed`].
    ///
    /// On an error nothing stays staged or running. If the manager cannot be reached to make sure of
    /// that, the files are kept and the error names the application.
    pub fn submit(&mut self, submission: &Submission) -> Result<ApplicationId> {
        if submission.is_unmanaged() {
            return Err(Error::Invalid("an unmanaged submission goes to `start_unmanaged`".into()));
        }
        Ok(self.hand_in(submission)?.0)
    }

    /// Like [`submit`](Self::submit) for a master that runs in this process, and returns its
    /// transport. If the queue has not admitted the application within `patience`, it is killed.
    ///
    /// Under Kerberos this works only for a [proxy user](YarnConfig::with_proxy_user).
    pub fn start_unmanaged(
        &mut self,
        submission: &Submission,
        patience: Duration,
    ) -> Result<YarnTransport> {
        if !submission.is_unmanaged() {
            return Err(Error::Invalid("a managed submission goes to `submit`".into()));
        }
        // The manager compares the owner's short name with the caller's whole principal.
        if self.config.security.kerberos && self.config.proxy_user().is_none() {
            return Err(Error::Invalid(
                "under Kerberos, YARN gives an unmanaged master its token only through a proxy \
                 user; set one, or submit a managed master"
                    .into(),
            ));
        }
        let (id, Prepared { manifest, credentials, .. }) = self.hand_in(submission)?;
        let started = self.await_token(id, patience).and_then(|(attempt, token)| {
            YarnTransport::unmanaged(self.config.clone(), attempt, token, manifest, credentials)
        });
        started.map_err(|error| self.withdraw(id, error))
    }

    /// How an application is doing.
    pub fn report(&mut self, id: ApplicationId) -> Result<Report> {
        Ok(Report::new(self.manager.report(id)?, &self.sizes()))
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
                match self.manager.report_once(id) {
                    Ok(report) => {
                        let report = Report::new(report, &self.sizes());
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
                    self.stager.tidy(id);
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
        self.manager.kill(id, why)?;
        self.stager.tidy(id);
        Ok(())
    }

    /// The largest container that the cluster gives, and its rounding. A queue may allow less.
    pub fn limits(&mut self) -> Result<ClusterLimits> {
        Ok(Sizes::new(&self.config, self.manager.new_application()?.maximum).limits())
    }

    /// The nodes that hold or can hold containers, by host name.
    pub fn nodes(&mut self) -> Result<Vec<NodeReport>> {
        let (mut nodes, sizes) = (self.manager.nodes()?, self.sizes());
        nodes.sort_by_key(|report| report.node.address());
        Ok(nodes.into_iter().map(|report| NodeReport::new(report, &sizes)).collect())
    }

    /// A queue's capacity and load.
    pub fn queue(&mut self, name: &str) -> Result<QueueReport> {
        let mut queue = self.manager.queue(name)?;
        if let (None, Some(own)) = (queue.maximum_capacity, queue.maximum_memory_mib) {
            let whole = self.manager.queue("root")?.maximum_memory_mib.filter(|&whole| whole > 0);
            queue.maximum_capacity = whole.map(|whole| (own as f64 / whole as f64) as f32);
        }
        Ok(QueueReport(queue))
    }

    fn hand_in(&mut self, submission: &Submission) -> Result<(ApplicationId, Prepared)> {
        let new = self.manager.new_application()?;
        let (id, sizes) = (ApplicationId(new.id), Sizes::new(&self.config, new.maximum));
        submission.check(&sizes.limits())?;
        let area = self.stager.create(id)?;
        let prepared =
            self.prepare(id, submission, &area, &sizes).inspect_err(|_| self.stager.tidy(id))?;
        let accepted = match self.manager.submit(&prepared.request) {
            Err(never_sent @ Error::Unreachable { .. }) => {
                self.stager.tidy(id);
                return Err(never_sent);
            }
            sent => sent.and_then(|()| self.manager.await_acceptance(&prepared.request)),
        };
        accepted.map_err(|error| self.withdraw(id, error))?;
        Ok((id, prepared))
    }

    fn prepare(
        &mut self,
        id: ApplicationId,
        submission: &Submission,
        area: &StagingArea,
        sizes: &Sizes,
    ) -> Result<Prepared> {
        let (config, given) = (&self.config, &self.credentials);
        let staged = self.stager.stage(submission, area, config, given)?;
        let manifest = request::manifest(submission, &staged, config)?;
        let uris = request::all_files(&staged).map(|file| file.uri()).chain([area.directory()]);
        let uris = uris.map(String::from).chain(self.file_systems.clone());
        let credentials = tokens::complete(given, uris, config, &mut self.manager)?;
        let context = proto::SubmissionContext {
            keep_containers: self.keep_containers && !staged.is_unmanaged(),
            // The manager cancels all of the tokens or none, and the caller's may be in use elsewhere.
            cancel_tokens: given.token_kinds().next().is_none(),
            ..request::context(id, &staged, &manifest, &credentials, (config, sizes))?
        };
        Ok(Prepared { request: proto::SubmitRequest { context }, manifest, credentials })
    }

    /// The caller gets no id, so nothing may be left running. Returns the error to give the caller.
    fn withdraw(&mut self, id: ApplicationId, why: Error) -> Error {
        match self.manager.kill(id, &format!("withdrawn by its client: {why}")) {
            Err(error) if error.class() != Some(NOT_FOUND) => Error::Application(format!(
                "{why}; {id} may be running, and keeps its files, as it could not be killed: {error}"
            )),
            _ => {
                self.stager.tidy(id);
                why
            }
        }
    }

    /// The report has the token only from the attempt's launch until it registers.
    fn await_token(
        &mut self,
        id: ApplicationId,
        patience: Duration,
    ) -> Result<(proto::AttemptId, proto::Token)> {
        let start = Instant::now();
        loop {
            let last = match self.manager.report_once(id) {
                Ok(proto::ApplicationReport { manager_token: Some(token), attempt, .. }) => {
                    return Ok((attempt, token));
                }
                Ok(report) => Ok(reports::status(&report)),
                Err(error) if error.is_transient() => Err(error),
                Err(error) => return Err(error),
            };
            if last.as_ref().is_ok_and(|status| status.result().is_some())
                || start.elapsed() >= patience
            {
                return Err(Error::Application(format!("{id} did not start: {}", last?)));
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// For reading sizes, which needs no maximum.
    fn sizes(&self) -> Sizes {
        Sizes::new(&self.config, proto::Resource::default())
    }
}
