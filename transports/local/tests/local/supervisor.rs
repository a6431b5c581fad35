//! The supervisor alone, as a node's agent uses it.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;
use std::time::Duration;

use tempfile::TempDir;
use wharfinger::launch::{LaunchSpec, Placeholder};
use wharfinger::message::{Event, Grant, Launch, LaunchResult, Stop, StopReason};
use wharfinger::transport::NodeManager;
use wharfinger::{
    ContainerId, DeviceAddresses, Exit, ExitCause, Profile, Resources, Time, WorkerId,
};
use wharfinger_local::{LocalError, Supervisor};

use crate::support::*;

const ID: &str = "1-7/1-42";
const GRACE: Duration = Duration::from_secs(5);

/// A supervisor with GPUs 0 and 1 of four. The directory comes first, so that it is dropped last.
fn start() -> (TempDir, Supervisor) {
    let dir = tempfile::tempdir().unwrap();
    let config = config(dir.path()).with_devices(gpus(4), 2).with_stop_grace(GRACE);
    (dir, Supervisor::start(config).unwrap())
}

fn launch(supervisor: &mut Supervisor, id: &str, spec: LaunchSpec, gpu: Option<&str>) {
    let profile = Profile::new(Resources::new().with_cores(2)).with_launch(spec);
    let devices = gpu.map(|address| DeviceAddresses::new("gpu", [address]));
    let grant = Grant::new(id, profile.id(), "box").with_devices(devices);
    supervisor.launch(Time::ZERO, Launch::new(WorkerId::new(3, 9), profile, grant));
}

fn stop(supervisor: &mut Supervisor, now: Time) {
    supervisor.stop(now, Stop::new(ID, StopReason::Requested));
}

fn next(supervisor: &mut Supervisor, now: Time) -> Event {
    eventually("an event", || supervisor.poll_result(now))
}

fn started(id: &str) -> Event {
    Event::Launched(id.into(), LaunchResult::Accepted)
}

/// The exit or refusal that comes next.
fn end(supervisor: &mut Supervisor, now: Time) -> Exit {
    loop {
        if let Event::Exited(_, exit) | Event::Launched(_, LaunchResult::Refused(exit)) =
            next(supervisor, now)
        {
            return exit;
        }
    }
}

fn run(supervisor: &mut Supervisor, id: &str, spec: LaunchSpec, gpu: Option<&str>) -> Exit {
    launch(supervisor, id, spec, gpu);
    end(supervisor, Time::ZERO)
}

fn stdout(supervisor: &Supervisor) -> String {
    fs::read_to_string(supervisor.run_dir().join("1-7+1-42-worker-3-9/stdout")).unwrap()
}

fn listed(supervisor: &Supervisor) -> Vec<String> {
    supervisor.containers().map(ContainerId::to_string).collect()
}

fn sleep() -> LaunchSpec {
    LaunchSpec::new("sleep").with_arg("300")
}

#[test]
fn an_executor_is_told_its_ids_its_size_and_its_gpu() {
    let (_dir, mut supervisor) = start();
    let spec = sh(r#"echo "$@" "$CUDA_VISIBLE_DEVICES"; exit 3"#).with_args([
        Placeholder::ContainerId,
        Placeholder::WorkerId,
        Placeholder::Host,
        Placeholder::Cores,
        Placeholder::Devices("gpu".into()),
    ]);
    let exit = run(&mut supervisor, ID, spec, Some("1"));
    assert_eq!((exit.cause(), exit.code()), (ExitCause::Failed, Some(3)));
    assert_eq!(stdout(&supervisor), "1-7/1-42 3-9 box 2 1 1\n");
}

#[test]
fn an_executor_that_was_given_no_gpu_sees_none() {
    let (_dir, mut supervisor) = start();
    run(&mut supervisor, ID, sh(r#"echo "[${CUDA_VISIBLE_DEVICES-unset}]""#), None);
    assert_eq!(stdout(&supervisor), "[]\n");
}

#[test]
fn a_gpu_that_the_node_does_not_hold_is_refused() {
    let (_dir, mut supervisor) = start();
    let exit = run(&mut supervisor, ID, sh("true"), Some("2"));
    assert_eq!(exit.cause(), ExitCause::LaunchFailed);
    assert_eq!(exit.diagnostics(), "this node holds no gpu `2`");
    assert!(!supervisor.contains(&ID.into()));
}

#[test]
fn the_start_and_the_exit_wake_the_agent() {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    let (_dir, mut supervisor) = start();
    let flag = Arc::new(Flag(false.into()));
    let await_wake = || eventually("a wake", || flag.0.swap(false, Ordering::SeqCst).then_some(()));
    supervisor.set_result_waker(flag.clone().into());

    launch(&mut supervisor, ID, sleep(), None);
    await_wake();
    assert_eq!(supervisor.poll_result(Time::ZERO), Some(started(ID)));

    stop(&mut supervisor, Time::ZERO);
    await_wake();
    let released = Exit::new(ExitCause::Released).with_code(143);
    assert_eq!(supervisor.poll_result(Time::ZERO), Some(Event::Exited(ID.into(), released)));
    assert_eq!(supervisor.poll_result_timeout(), None);
}

#[test]
fn an_executor_is_listed_from_its_launch_until_its_exit_is_polled() {
    let (_dir, mut supervisor) = start();
    launch(&mut supervisor, ID, sleep(), None);
    assert_eq!(listed(&supervisor), [ID]);
    assert_eq!(next(&mut supervisor, Time::ZERO), started(ID));
    assert_eq!(supervisor.process(&ID.into()).unwrap().worker(), WorkerId::new(3, 9));

    stop(&mut supervisor, Time::ZERO);
    eventually("the process to end", || supervisor.process(&ID.into()).is_none().then_some(()));
    assert_eq!(listed(&supervisor), [ID]);
    end(&mut supervisor, Time::ZERO);
    assert_eq!(listed(&supervisor), [""; 0]);
}

#[test]
fn a_stop_of_an_unknown_executor_is_left_for_the_agent_to_answer() {
    let (_dir, mut supervisor) = start();
    stop(&mut supervisor, Time::ZERO);
    assert!(!supervisor.contains(&ID.into()));
    assert_eq!(supervisor.poll_result_timeout(), None);
    assert_eq!(supervisor.poll_result(Time::ZERO), None);
}

#[test]
fn a_repeated_launch_runs_once() {
    let (_dir, mut supervisor) = start();
    launch(&mut supervisor, ID, sh("echo first"), None);
    let exit = run(&mut supervisor, ID, sh("echo second"), None);
    assert_eq!(exit.cause(), ExitCause::Succeeded);
    let late = run(&mut supervisor, ID, sh("echo third"), None);
    assert_eq!(late.cause(), ExitCause::Aborted);
    assert_eq!(stdout(&supervisor), "first\n");
}

#[test]
fn a_repeated_stop_neither_moves_nor_repeats_the_kill() {
    let (dir, mut supervisor) = start();
    let mut witness = Witness::new(dir.path());
    launch(&mut supervisor, ID, family(dir.path(), "wait"), None);
    witness.sees_the_start();

    let due = Time::ZERO + GRACE;
    stop(&mut supervisor, Time::ZERO);
    stop(&mut supervisor, Time::ZERO + GRACE / 2);
    assert_eq!(supervisor.poll_result_timeout(), Some(due));
    let exit = end(&mut supervisor, due);
    assert_eq!((exit.cause(), exit.code()), (ExitCause::Released, Some(137)));
    assert_eq!(supervisor.poll_result_timeout(), None);
    witness.sees_the_end();
}

#[test]
fn stop_all_releases_the_running_and_the_starting_and_later_launches_run() {
    let (_dir, mut supervisor) = start();
    launch(&mut supervisor, "running", sleep(), None);
    assert_eq!(next(&mut supervisor, Time::ZERO), started("running"));
    launch(&mut supervisor, "starting", sleep(), None);

    supervisor.stop_all(Time::ZERO);
    let causes = [(); 2].map(|()| end(&mut supervisor, Time::ZERO).cause());
    assert_eq!((causes, supervisor.containers().len()), ([ExitCause::Released; 2], 0));
    assert_eq!(run(&mut supervisor, ID, sh("true"), None).cause(), ExitCause::Succeeded);
}

#[test]
fn any_id_gets_a_directory_of_its_own_in_the_run() {
    let (_dir, mut supervisor) = start();
    let ids = ["a/b", "a+b", "a%2Bb", "../a", "..", "", "a\0 é"];
    for id in ids {
        assert_eq!(run(&mut supervisor, id, sh("true"), None).cause(), ExitCause::Succeeded);
    }
    assert_eq!(fs::read_dir(supervisor.run_dir()).unwrap().count(), ids.len());
}

#[test]
fn two_agents_hold_different_gpus_and_a_dropped_one_leaves_nothing() {
    let (dir, mut first) = start();
    let another = || Supervisor::start(config(dir.path()).with_devices(gpus(4), 2));
    let second = another().unwrap();
    assert_eq!(second.devices()[0].addresses(), ["2", "3"]);
    let node = second.node("second");
    assert_eq!((node.resources().millicores(), node.devices().len()), (4000, 2));
    assert!(matches!(another(), Err(LocalError::DevicesBusy(_))));

    let mut witness = Witness::new(dir.path());
    launch(&mut first, ID, family(dir.path(), "wait"), Some("0"));
    witness.sees_the_start();
    drop(first);
    witness.sees_the_end();
    assert_eq!(another().unwrap().devices()[0].addresses(), ["0", "1"]);
}

#[test]
#[ignore = "another test runs this as a process"]
fn agent() {
    let Some(dir) = helper_dir() else { return };
    let mut supervisor = Supervisor::start(config(&dir).with_devices(gpus(1), 1)).unwrap();
    run(&mut supervisor, ID, family(&dir, "wait"), Some("0"));
}

#[test]
fn an_agent_that_dies_of_sigkill_leaves_no_process_and_no_device() {
    let dir = tempfile::tempdir().unwrap();
    let mut witness = Witness::new(dir.path());
    let agent = helper("supervisor::agent", dir.path()).spawn().unwrap();
    witness.sees_the_start();
    let successor = || Supervisor::start(config(dir.path()).with_devices(gpus(1), 1)).ok();
    assert!(successor().is_none());

    kill(agent);
    witness.sees_the_end();
    eventually("the device to be reclaimed", successor);
}
