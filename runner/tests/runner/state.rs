//! The state file.

use std::fs;
use std::path::Path;

use wharfinger::app::{Application, ApplicationNotice, Phase, WorkerPool};
use wharfinger::message::FinalStatus;
use wharfinger::transport::EmbeddedManager;
use wharfinger::{Exit, Time};
use wharfinger_runner::{Error, Runner, StateFile};

use crate::support::{cluster, commands, config};

/// One command that succeeds, and one that runs until it is ended.
fn resume(path: &Path, transport: EmbeddedManager) -> Runner {
    let mut file = StateFile::open(path).unwrap();
    let app = file.resume_or_start(config(), commands(&["0", "never"])).unwrap();
    Runner::new(app, transport).with_state_file(file)
}

fn succeeded(path: &Path) -> Result<u64, Error> {
    Ok(StateFile::open(path)?.resume_or_start(config(), |_| Ok(()))?.progress().succeeded())
}

fn interrupted_run(path: &Path) {
    let handle = resume(path, cluster("h").connect()).spawn().unwrap();
    handle.task(0).wait().unwrap();
    assert!(
        StateFile::<Application>::open(path).unwrap_err().to_string().contains("another runner")
    );
    handle.interrupt();
    assert_eq!(handle.end().wait().unwrap().status(), FinalStatus::Killed);
}

#[test]
fn a_second_attempt_takes_over_what_runs_and_repeats_nothing() {
    let (dir, cluster) = (tempfile::tempdir().unwrap(), cluster("h"));
    let (path, first) = (dir.path().join("state"), cluster.connect());
    let id = first.application();
    let dies =
        resume(&path, first).on_notice(|_, _| std::panic::resume_unwind(Box::new("it dies")));
    assert!(dies.spawn().unwrap().end().wait().is_err());

    let second = resume(&path, cluster.next_attempt(Time::ZERO, id).unwrap());
    let [running] = &cluster.containers(id)[..] else { panic!("one command is left") };
    cluster.end_container(Time::ZERO, id, running.id(), Exit::from_code(0));
    let second =
        second.on_notice(|_, it| assert!(!matches!(it, ApplicationNotice::CommandLaunched(_))));
    assert_eq!(second.run().unwrap().status(), FinalStatus::Succeeded);
    assert_eq!(resume(&path, cluster.connect()).run().unwrap().status(), FinalStatus::Succeeded);
}

#[test]
fn an_attempt_that_the_manager_ends_leaves_its_work_to_the_next() {
    let (dir, cluster) = (tempfile::tempdir().unwrap(), cluster("h"));
    let (path, first) = (dir.path().join("state"), cluster.connect());
    let id = first.application();
    let handle = resume(&path, first).spawn().unwrap();
    handle.task(0).wait().unwrap();
    cluster.end_attempt(Time::ZERO, id);
    assert_eq!(handle.end().wait().unwrap().status(), FinalStatus::Killed);

    let app = StateFile::open(&path).unwrap().resume_or_start(config(), |_| Ok(())).unwrap();
    assert_eq!((app.progress().succeeded(), app.progress().cancelled()), (1, 0));
    assert_eq!(app.master().phase(), Phase::Registering);
}

#[test]
fn a_file_cut_anywhere_after_its_snapshot_opens_and_other_damage_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("state");
    interrupted_run(&path);
    let whole = fs::read(&path).unwrap();
    let open = |bytes: &[u8]| fs::write(&path, bytes).map(|()| succeeded(&path).ok()).unwrap();
    let results = Vec::from_iter((0..=whole.len()).map(|cut| open(&whole[..cut])));
    assert!(results.is_sorted() && results.contains(&Some(0)) && results.ends_with(&[Some(1)]));

    let mut damaged = whole.clone();
    damaged[whole.len() / 2] ^= 1;
    fs::write(&path, &damaged).unwrap();
    let error = succeeded(&path).unwrap_err().to_string();
    assert!(error.contains("damaged at byte") && error.contains(path.to_str().unwrap()), "{error}");
    assert_eq!(fs::read(&path).unwrap(), damaged);
}

#[test]
fn version_1_opens_and_so_does_a_plain_json_snapshot() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("state");
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/state_v1"), &path).unwrap();
    assert_eq!(succeeded(&path).unwrap(), 1);
    let error = StateFile::<WorkerPool>::open(&path).unwrap_err().to_string();
    assert!(error.contains("the state of \"an application\""), "{error}");

    let snapshot = StateFile::<Application>::open(&path).unwrap().take_snapshot();
    fs::write(&path, serde_json::to_vec(&snapshot).unwrap()).unwrap();
    assert_eq!(succeeded(&path).unwrap(), 1);
}

#[test]
fn nothing_is_launched_that_cannot_be_saved() {
    let (dir, cluster) = (tempfile::tempdir().unwrap(), cluster("h"));
    let transport = cluster.connect();
    let id = transport.application();
    fs::create_dir(dir.path().join("state.new")).unwrap();
    assert!(matches!(resume(&dir.path().join("state"), transport).run(), Err(Error::File { .. })));
    assert!(cluster.containers(id).is_empty());
}
