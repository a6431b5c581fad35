//! Turns a staged submission into what the manager takes.

use prost::Message;
use wharfinger::app::Submission;
use wharfinger::launch::{Bindings, LaunchFile, LaunchSpec};
use wharfinger::message::{Grant, Launch};
use wharfinger::{Profile, WorkerId};

use crate::config::{HANDED_OVER, YarnConfig};
use crate::credentials::Credentials;
use crate::error::{Error, Result};
use crate::ids::ApplicationId;
use crate::launch::{Manifest, files};
use crate::proto;
use crate::sizes::Sizes;

/// What a manager allows when no limit is set.
const DEFAULT_ATTEMPT_LIMIT: u32 = 2;

/// What the master needs to know of `submission`, whose files are now where `staged` has them.
pub(super) fn manifest(
    submission: &Submission,
    staged: &Submission,
    config: &YarnConfig,
) -> Result<Manifest> {
    let limit = config.attempt_limit.unwrap_or(DEFAULT_ATTEMPT_LIMIT);
    let moves = worker_files(submission).zip(worker_files(staged));
    let manifest = Manifest {
        max_attempts: Some(submission.max_attempts().min(limit)),
        shared: staged.shared_files().iter().map(files::entry).collect::<Result<_>>()?,
        staged: moves.map(|(source, copy)| (source.uri().into(), copy.into())).collect(),
    };
    // What a node could not run is better refused now than after a wait in the queue.
    for worker in submission.workers().iter().filter(|worker| !worker.launch().argv().is_empty()) {
        let grant = Grant::new("container", worker.id(), "host");
        let trial = Launch::new(WorkerId::new(1, 1), worker.clone(), grant);
        manifest.context(trial.spec(), &Bindings::from(&trial), &Credentials::new())?;
    }
    Ok(manifest)
}

/// All of the submission but what becomes of its tokens and containers.
pub(super) fn context(
    id: ApplicationId,
    staged: &Submission,
    manifest: &Manifest,
    credentials: &Credentials,
    (config, sizes): (&YarnConfig, &Sizes),
) -> Result<proto::SubmissionContext> {
    // Where our settings have no limit the manager's may be higher, and it applies its own anyway.
    let max_attempts = staged.max_attempts().min(config.attempt_limit.unwrap_or(u32::MAX));
    let mut context = proto::SubmissionContext {
        id: id.0,
        name: staged.name().into(),
        queue: staged.queue().into(),
        unmanaged: staged.is_unmanaged(),
        max_attempts: max_attempts.try_into().unwrap_or(i32::MAX),
        application_type: "WHARFINGER".into(),
        ..Default::default()
    };
    if staged.is_unmanaged() {
        // Nothing is launched, but these are the tokens that the manager keeps alive.
        context.master.credentials = credentials.without_secrets().for_launch();
    } else {
        let master = staged.master();
        let spec = LaunchSpec::clone(master.launch()).with_env(HANDED_OVER, config.hand_over());
        let bindings = Bindings::new().with_resources(master.resources());
        let credentials =
            credentials.clone().with_secret(Manifest::ALIAS, manifest.encode_to_vec());
        context.master = manifest.context(&spec, &bindings, &credentials)?;
        context.master_requests = vec![master_request(master, sizes)?];
    }
    Ok(context)
}

pub(super) fn all_files(submission: &Submission) -> impl Iterator<Item = &LaunchFile> {
    submission.master().launch().files().iter().chain(worker_files(submission))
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
