//! No process outlives its container.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use wharfinger::ExitCause;
use wharfinger::launch::LaunchSpec;
use wharfinger::message::{Event, FinalReport, FinalStatus, Request};
use wharfinger_local::DeviceLease;

use crate::support::*;

fn with_family(then: &str) -> (tempfile::TempDir, Host, Witness, wharfinger::WorkerId) {
    let (dir, mut host) = Host::new(|config| config.with_stop_grace(Duration::from_millis(50)));
    let mut witness = Witness::new(dir.path());
    let worker = host.create(family(dir.path(), then), 0);
    witness.sees_the_start();
    (dir, host, witness, worker)
}

#[test]
fn a_stop_kills_a_family_that_ignores_sigterm() {
    let (_dir, mut host, mut witness, worker) = with_family("wait");
    assert_eq!(witness.read(), Err(ErrorKind::WouldBlock));
    host.delete(worker);
    assert_eq!(host.exit_of(worker).cause(), ExitCause::Released);
    witness.sees_the_end();
}

#[test]
fn a_stop_begins_with_sigterm() {
    let (dir, mut host) = Host::new(|config| config.with_stop_grace(Duration::MAX));
    let mut witness = Witness::new(dir.path());
    let script = r#"trap 'echo tidied; exit' TERM; echo > "$1/pipe"; while :; do sleep 0.05; done"#;
    let worker = host.create(sh(script).with_arg(dir.path().to_str().unwrap()), 0);
    witness.sees_the_start();
    host.delete(worker);
    host.exit_of(worker);
    assert_eq!(host.log(1, "stdout"), "tidied\n");
}

/// A shell that dies of SIGTERM at once, over a command that runs `on_term`.
fn under_a_shell(on_term: &str) -> LaunchSpec {
    let command = format!("trap '{on_term}' TERM; echo $$; while :; do sleep 0.05; done");
    sh(r#"sh -c "$1"; true"#).with_arg(command)
}

#[test]
fn a_command_under_a_shell_gets_its_grace_and_no_more_than_it_needs() {
    let (_dir, mut host) = Host::new(|config| config.with_stop_grace(Duration::MAX));
    let worker = host.create(under_a_shell("sleep 0.5; echo tidied; exit"), 0);
    host.first_line(1);
    host.delete(worker);
    host.exit_of(worker);
    assert!(host.log(1, "stdout").ends_with("tidied\n"));
}

#[test]
fn a_command_that_outlives_its_shell_is_killed_when_the_grace_is_over() {
    let (dir, mut host) = Host::new(|config| config.with_stop_grace(Duration::from_millis(300)));
    let mut witness = Witness::new(dir.path());
    let spec = sh(r#""$@"; true"#).with_args(family(dir.path(), "wait").argv().to_vec());
    let worker = host.create(spec, 0);
    witness.sees_the_start();
    host.delete(worker);
    assert_eq!(host.exit_of(worker).cause(), ExitCause::Released);
    witness.sees_the_end();
}

#[test]
#[cfg(target_os = "linux")]
fn a_paused_worker_has_not_ended_and_is_woken_for_its_grace() {
    let (_dir, mut host) = Host::new(|config| config.with_stop_grace(Duration::MAX));
    let worker = host.create(sh("trap 'echo tidied; exit' TERM; echo $$; kill -STOP $$"), 0);
    let stat = format!("/proc/{}/stat", host.first_line(1));
    eventually("the pause", || fs::read_to_string(&stat).unwrap().contains(") T ").then_some(()));
    host.run(sh("true"));
    host.delete(worker);
    host.exit_of(worker);
    assert!(host.log(1, "stdout").ends_with("tidied\n"));
}

#[test]
fn a_stop_that_overtakes_the_start_still_stops() {
    let (_dir, mut host) = Host::new(|config| config);
    let worker = host.create(LaunchSpec::new("sleep").with_arg("300"), 0);
    host.delete(worker);
    assert_eq!(host.exit_of(worker).cause(), ExitCause::Released);
}

#[test]
fn what_a_worker_leaves_behind_is_killed() {
    let (_dir, mut host, mut witness, worker) = with_family("exit 0");
    assert_eq!(host.exit_of(worker).cause(), ExitCause::Succeeded);
    witness.sees_the_end();
}

#[test]
#[cfg(target_os = "linux")]
fn a_worker_that_makes_its_own_group_is_stopped_too() {
    let (dir, mut host) = Host::new(|config| config.with_stop_grace(Duration::from_millis(50)));
    let mut witness = Witness::new(dir.path());
    let spec = LaunchSpec::new("setsid").with_args(family(dir.path(), "wait").argv().to_vec());
    let worker = host.create(spec, 0);
    witness.sees_the_start();
    host.delete(worker);
    host.exit_of(worker);
    witness.sees_the_end();
}

#[test]
fn a_finish_leaves_nothing() {
    let (_dir, mut host, mut witness, _) = with_family("wait");
    host.send(Request::Finish(FinalReport::new(FinalStatus::Killed, "")));
    host.event(|event| (*event == Event::Finished).then_some(()));
    witness.sees_the_end();
}

#[test]
fn dropping_the_cluster_leaves_nothing() {
    let (_dir, host, mut witness, _) = with_family("wait");
    drop(host);
    witness.sees_the_end();
}

#[test]
#[ignore = "another test runs this as a process"]
fn master() {
    let Some(dir) = helper_dir() else { return };
    let mut host = Host::start(config(&dir).with_devices(gpus(1), 1));
    let worker = host.create(family(&dir, "wait"), 1);
    host.exit_of(worker);
}

#[test]
fn a_master_that_dies_of_ctrl_c_or_sigkill_leaves_no_process_and_no_device() {
    // A shell starts background jobs with SIGINT ignored, and a test may be one of those.
    signal_hook::flag::register_conditional_default(
        signal_hook::consts::SIGINT,
        std::sync::Arc::new(true.into()),
    )
    .unwrap();
    for signal in [Signal::INT, Signal::KILL] {
        let dir = tempfile::tempdir().unwrap();
        let mut witness = Witness::new(dir.path());
        let mut master = helper("orphans::master", dir.path()).process_group(0).spawn().unwrap();
        witness.sees_the_start();
        let lease = || DeviceLease::acquire(dir.path().join("ledger"), &[(gpus(1), 1)]).ok();
        assert!(lease().is_none());

        // A terminal sends Ctrl-C to the whole foreground group.
        kill_process_group(Pid::from_child(&master), signal).unwrap();
        eventually("the master to die", || master.try_wait().unwrap());
        witness.sees_the_end();
        let _lease = eventually("the device to be reclaimed", lease);
        assert_eq!(fs::read_dir(dir.path().join("ledger")).unwrap().count(), 3);
    }
}
