//! Checks, stages and submits an application.

use std::thread;
use std::time::{Duration, Instant};

use prost::Message;
use wharfinger::app::{StagingArea, Submission};
use wharfinger::launch::{Bindings, LaunchFile, LaunchSpec};
use wharfinger::message::{Grant, Launch};
use wharfinger::{Profile, WorkerId};

use super::{Client, POLL_INTERVAL, hdfs, reports};
use crate::config::HANDED_OVER;
use crate::error::{Error, Result};
use crate::ids::ApplicationId;
use crate::launch::{Manifest, files};
use crate::master::YarnTransport;
use crate::proto;
use crate::sizes::Sizes;

impl Client {
    /// Checks `submission` against the cluster's limits, stages its files and submits it. YARN then
    /// starts its master, which calls [`YarnTransport::managed`].
    ///
    /// On an error nothing stays staged.
    pub fn submit(&mut self, submission: &Submission) -> Result<ApplicationId> {
        if submission.is_unmanaged() {
            return Err(Error::Invalid("an unmanaged submission goes to `start_unmanaged`".into()));
        }
        Ok(self.hand_in(submission)?.0)
    }

    /// Like [`submit`](Self::submit) for a master that runs in this process, and returns its
    /// transport. If the queue has not admitted the application within `patience`, it is killed.
    pub fn start_unmanaged(
        &mut self,
        submission: &Submission,
        patience: Duration,
    ) -> Result<YarnTransport> {
        if !submission.is_unmanaged() {
            return Err(Error::Invalid("a managed submission goes to `submit`".into()));
        }
        let (id, manifest) = self.hand_in(submission)?;
        let started = self.await_token(id, patience).and_then(|(attempt, token)| {
            YarnTransport::start(
                self.config.clone(),
                attempt,
                token,
                manifest,
                self.credentials.clone(),
            )
        });
        started.inspect_err(|error| self.withdraw(id, error))
    }

    fn hand_in(&mut self, submission: &Submission) -> Result<(ApplicationId, Manifest)> {
        let new = self.channel.new_application()?;
        let (id, sizes) = (ApplicationId(new.id), Sizes::new(&self.config, new.maximum));
        submission.check(&sizes.limits())?;
        let (manifest, request) =
            self.prepare(id, submission, &sizes).inspect_err(|_| self.tidy(id))?;
        // The id makes a second submission harmless.
        let mut submit = || self.channel.call::<proto::Empty>("submitApplication", &request);
        let submitted =
            submit().or_else(|error| if error.is_transient() { submit() } else { Err(error) });
        submitted.inspect_err(|error| self.withdraw(id, error))?;
        Ok((id, manifest))
    }

    /// The caller gets no id, so nothing may be left running or staged.
    fn withdraw(&mut self, id: ApplicationId, why: &Error) {
        if let Err(error) = self.kill(id, &format!("withdrawn by its client: {why}")) {
            tracing::debug!(%id, %error, "cannot withdraw");
            self.tidy(id);
        }
    }

    fn prepare(
        &mut self,
        id: ApplicationId,
        submission: &Submission,
        sizes: &Sizes,
    ) -> Result<(Manifest, proto::SubmitRequest)> {
        let staged = self.stage(id, submission)?;
        let max_attempts =
            submission.max_attempts().min(self.config.attempt_limit.unwrap_or(u32::MAX));
        let moves = worker_files(submission).zip(worker_files(&staged));
        let manifest = Manifest {
            max_attempts: Some(max_attempts),
            shared: staged.shared_files().iter().map(files::entry).collect::<Result<_>>()?,
            staged: moves.map(|(source, copy)| (source.uri().into(), copy.into())).collect(),
        };
        // What a node could not run is better refused now than after a wait in the queue.
        for worker in
            submission.workers().iter().filter(|worker| !worker.launch().argv().is_empty())
        {
            let trial = Launch::new(
                WorkerId::new(1, 1),
                worker.clone(),
                Grant::new("container", worker.id(), "host"),
            );
            manifest.context(trial.spec(), &Bindings::from(&trial), &self.credentials)?;
        }
        let mut context = proto::SubmissionContext {
            id: id.0,
            name: submission.name().into(),
            queue: submission.queue().into(),
            unmanaged: submission.is_unmanaged(),
            max_attempts: max_attempts.try_into().unwrap_or(i32::MAX),
            application_type: "WHARFINGER".into(),
            ..Default::default()
        };
        if !submission.is_unmanaged() {
            context.keep_containers = self.keep_containers;
            context.master = self.master_launch(staged.master(), &manifest)?;
            context.master_requests = vec![master_request(staged.master(), sizes)?];
        }
        Ok((manifest, proto::SubmitRequest { context }))
    }

    fn master_launch(&self, master: &Profile, manifest: &Manifest) -> Result<proto::LaunchContext> {
        let spec =
            LaunchSpec::clone(master.launch()).with_env(HANDED_OVER, self.config.hand_over());
        let credentials =
            self.credentials.clone().with_secret(Manifest::ALIAS, manifest.encode_to_vec());
        manifest.context(&spec, &Bindings::new().with_resources(master.resources()), &credentials)
    }

    fn stage(&mut self, id: ApplicationId, submission: &Submission) -> Result<Submission> {
        let area = match &mut self.staging {
            Some(staging) => staging.create(id).map_err(Error::Io)?,
            None => StagingArea::new("/nowhere"),
        };
        let plan = submission.plan(&area.with_readable(hdfs::LOCATION))?;
        for upload in plan.uploads() {
            let Some(staging) = &mut self.staging else {
                let link = upload.source().link();
                return Err(Error::Invalid(format!(
                    "file `{link}` must be staged, so the client needs `with_staging`"
                )));
            };
            staging.upload(upload).map_err(Error::Io)?;
        }
        plan.finish(|file| self.describe(file))
    }

    fn describe(&mut self, mut file: LaunchFile) -> Result<LaunchFile> {
        if let (None, Some(staging)) = (file.modified_ms(), &mut self.staging) {
            file = staging.describe(file).map_err(Error::Io)?;
        }
        match file.modified_ms() {
            Some(_) => Ok(file),
            None if files::is_local(&file) => files::describe_local(file),
            None if hdfs::holds(&file) => hdfs::describe(&self.config, file),
            None => {
                Err(Error::Invalid(format!("file `{}` needs its time of last change", file.link())))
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
            let last = match self.raw_report(id) {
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
}

fn worker_files(submission: &Submission) -> impl Iterator<Item = &LaunchFile> {
    submission
        .workers()
        .iter()
        .flat_map(|worker| worker.launch().files())
        .chain(submission.shared_files())
}

fn master_request(master: &Profile, sizes: &Sizes) -> Result<proto::ResourceRequest> {
    Ok(proto::ResourceRequest {
        resource_name: "*".into(),
        capability: sizes.to_yarn(&master.container_size()).map_err(Error::Invalid)?,
        containers: 1,
        node_label: master.label().map(String::from),
        ..Default::default()
    })
}
