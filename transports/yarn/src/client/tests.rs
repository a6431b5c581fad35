//! What a client does when replies are lost or forgotten, shown against a scripted manager.

use std::fs;

use tempfile::TempDir;
use wharfinger::Profile;
use wharfinger::launch::LaunchSpec;

use super::*;
use crate::ipc::stub::{Step, Stub};
use crate::proto::{APPLICATION_ACCEPTED, APPLICATION_FAILED, APPLICATION_KILLED};
use crate::staging::SharedDirectory;
use crate::testing::{PATIENCE, container_id, size, token};

const SUBMITTED: i32 = 3;

struct Script {
    client: Client,
    manager: Stub,
    staging: TempDir,
}

impl Script {
    fn new(patience: Duration, steps: impl IntoIterator<Item = Step>) -> Self {
        let (manager, staging) = (Stub::start(steps), TempDir::new().unwrap());
        let config =
            YarnConfig::from_properties([("yarn.resourcemanager.address", &manager.address)]);
        let client = Client::new(config.unwrap().with_timeout(PATIENCE).with_patience(patience))
            .with_staging(SharedDirectory::new(staging.path()));
        Self { client, manager, staging }
    }

    fn submit(&mut self) -> Result<ApplicationId, String> {
        let master = Profile::default().with_launch(LaunchSpec::new("true"));
        let submission = Submission::new("test", master).with_max_attempts(5);
        self.client.submit(&submission).map_err(|error| error.to_string())
    }

    fn submitted(&self) -> proto::SubmissionContext {
        self.manager.request::<proto::SubmitRequest>(1).context
    }

    fn calls(&self, method: &str) -> usize {
        self.manager.methods().iter().filter(|called| *called == method).count()
    }

    fn has_files(&self) -> bool {
        self.staging.path().join(id().to_string()).exists()
    }
}

fn id() -> ApplicationId {
    ApplicationId(container_id(1, 1).attempt.application)
}

fn new_id() -> Step {
    Step::reply(proto::NewApplicationResponse { id: id().0, maximum: size(8192, 4) })
}

fn ok() -> Step {
    Step::reply(proto::Empty {})
}

fn report(state: i32, attempt: i32) -> Step {
    let (attempt, diagnostics) = (container_id(attempt, 1).attempt, "no such queue".into());
    let report = proto::ApplicationReport { state, attempt, diagnostics, ..Default::default() };
    Step::reply(proto::ReportResponse { report })
}

fn unknown() -> Step {
    Step::throw(NOT_FOUND, "")
}

fn standby() -> Step {
    Step::throw("StandbyException", "")
}

#[test]
fn a_submission_that_a_fail_over_lost_goes_again_under_the_same_id() {
    let before = [standby(), new_id(), Step::HangUp, standby(), ok(), report(SUBMITTED, -1)];
    let after = [standby(), unknown(), ok(), report(APPLICATION_ACCEPTED, 1)];
    let mut script = Script::new(PATIENCE, before.into_iter().chain(after));
    assert_eq!(script.submit(), Ok(id()));
    let [first, last] = [2, 8].map(|call| script.manager.request::<proto::SubmitRequest>(call));
    assert!(first == last && script.has_files());
}

#[test]
fn an_application_that_ends_with_no_attempt_was_refused_and_any_other_was_accepted() {
    let refused = || report(APPLICATION_FAILED, -1);
    let mut script = Script::new(PATIENCE, [new_id(), ok(), refused(), ok(), refused()]);
    assert_eq!(script.submit(), Err(format!("{} was refused: no such queue", id())));
    assert!(!script.has_files());

    let mut script = Script::new(PATIENCE, [new_id(), ok(), report(APPLICATION_FAILED, 2)]);
    assert_eq!(script.submit(), Ok(id()));
}

#[test]
fn files_are_kept_while_the_application_may_be_running() {
    let mut script = Script::new(Duration::ZERO, [new_id(), Step::HangUp, standby()]);
    let error = script.submit().unwrap_err();
    assert!(error.contains(&format!("{} may be running", id())) && script.has_files(), "{error}");

    let mut script = Script::new(Duration::ZERO, [new_id(), Step::HangUp, unknown()]);
    assert!(script.submit().unwrap_err().starts_with("no reply") && !script.has_files());
}

#[test]
fn a_directory_that_was_there_already_is_neither_used_nor_removed() {
    let mut script = Script::new(PATIENCE, [new_id()]);
    fs::create_dir(script.staging.path().join(id().to_string())).unwrap();
    assert!(script.submit().unwrap_err().contains("File exists") && script.has_files());
}

#[test]
fn a_kill_is_repeated_until_the_application_has_ended() {
    let forgotten = [ok(), Step::HangUp, standby(), report(proto::APPLICATION_RUNNING, 1)];
    let mut script =
        Script::new(PATIENCE, forgotten.into_iter().chain([ok(), report(APPLICATION_KILLED, 1)]));
    script.client.kill(id(), "").unwrap();
    assert_eq!(script.calls("forceKillApplication"), 2);
}

#[test]
fn the_manager_is_told_not_to_cancel_the_callers_tokens() {
    let mut with_token = Credentials::new();
    with_token.add_token(token("HDFS_DELEGATION_TOKEN"));
    for (given, cancel) in [(with_token, false), (Credentials::new().with_secret("a", "b"), true)] {
        let mut script = Script::new(PATIENCE, [new_id(), ok(), report(APPLICATION_ACCEPTED, 1)]);
        script.client = script.client.with_credentials(given);
        script.submit().unwrap();
        assert_eq!(script.submitted().cancel_tokens, cancel);
    }
}

#[test]
fn with_no_limit_set_the_master_expects_two_attempts_and_the_manager_decides() {
    let mut script = Script::new(PATIENCE, [new_id(), ok(), report(APPLICATION_ACCEPTED, 1)]);
    script.submit().unwrap();
    let context = script.submitted();
    let mut given = Credentials::from_bytes(context.master.credentials()).unwrap();
    let manifest = Manifest::take_from(&mut given).unwrap();
    assert_eq!((context.max_attempts, manifest.max_attempts), (5, Some(2)));
}
