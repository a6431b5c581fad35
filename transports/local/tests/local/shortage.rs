//! A process that is short of file descriptors.

use std::fs::File;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};
use wharfinger::{Bytes, Exit, ExitCause, Resources};

use crate::support::*;

/// The limit is the whole process's, so each of these tests has a process of its own.
fn host_with_few_descriptors() -> Option<Host> {
    let dir = helper_dir()?;
    setrlimit(Resource::Nofile, Rlimit { current: Some(64), maximum: Some(64) }).unwrap();
    let room = Resources::new().with_cores(100).with_memory(Bytes::gib(100));
    Some(Host::start(config(&dir).with_resources(room).with_devices(gpus(1), 1)))
}

#[test]
#[ignore = "another test runs this as a process"]
fn crowd() {
    let Some(mut host) = host_with_few_descriptors() else { return };
    let workers = [(); 100].map(|()| host.create(sh("exec sleep 300"), 0));
    for worker in workers {
        host.await_start(worker);
    }
}

#[test]
fn more_workers_than_descriptors_run_at_once() {
    let dir = tempfile::tempdir().unwrap();
    assert_passes(&mut helper("shortage::crowd", dir.path()));
}

#[test]
#[ignore = "another test runs this as a process"]
fn hoarder() {
    let Some(mut host) = host_with_few_descriptors() else { return };
    let mut hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    let [patient, stopped] = [(); 2].map(|()| host.create(sh("echo ran").with_file("/bin/sh"), 0));
    eventually("the starts to begin", || host.log_dir(2).join("work").exists().then_some(()));

    host.delete(stopped);
    assert_eq!(host.exit_of(stopped).cause(), ExitCause::Released);
    // One at a time, so that each step of a start meets the shortage.
    for _ in 0..14 {
        hoard.pop();
        std::thread::sleep(Duration::from_millis(60));
    }

    assert_eq!(host.exit_of(patient), Exit::from_code(0));
    assert_eq!(host.log(1, "stdout"), "ran\n");
}

#[test]
fn a_start_waits_for_descriptors_and_can_be_stopped_meanwhile() {
    let dir = tempfile::tempdir().unwrap();
    assert_passes(&mut helper("shortage::hoarder", dir.path()));
}
