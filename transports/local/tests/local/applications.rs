//! Whole applications.

use std::fs;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use wharfinger::Profile;
use wharfinger::app::{Application, ApplicationConfig, ApplicationNotice};
use wharfinger::message::{FinalStatus, View};
use wharfinger::sim::{Conformance, Rule};
use wharfinger::task::{ScalingConfig, Task};
use wharfinger_local::LocalCluster;
use wharfinger_runner::Runner;

use crate::support::*;

fn conforms(view: View) {
    let dir = tempfile::tempdir().unwrap();
    let cluster = LocalCluster::start(config(dir.path()).with_view(view)).unwrap();
    let origin = Instant::now();
    let report = Conformance::new(sh("sleep 300"), sh("exit 3"), 3)
        .with_quiet_time(Duration::from_millis(400))
        .with_call_limit(Duration::from_secs(20))
        .check(&mut cluster.connect(), |wait| {
            std::thread::sleep(wait);
            origin.elapsed().into()
        });
    assert!(report.passed() && report.held().any(|rule| rule == Rule::Lists), "{report}");
}

#[test]
fn it_conforms_in_the_create_view() {
    conforms(View::Create);
}

#[test]
fn it_conforms_in_the_ask_view() {
    conforms(View::Ask);
}

#[test]
fn it_conforms_in_the_offer_view() {
    conforms(View::Offer);
}

/// Runs `scripts` in one directory, and returns the status, the launches and the file `out`.
fn run_all(view: View, scripts: &[String]) -> (FinalStatus, usize, String) {
    let dir = tempfile::tempdir().unwrap();
    let local = config(dir.path()).with_view(view).with_work_dir(dir.path());
    let cluster = LocalCluster::start(local).unwrap();
    let scaling = ScalingConfig::default().with_max(8).with_ramp_up(Duration::ZERO);
    let app = Application::new(ApplicationConfig::new().with_workers(Profile::default(), scaling));
    let (transport, (launched, launches)) = (cluster.connect(), mpsc::channel());
    let application = transport.application();
    let runner = Runner::new(app.unwrap(), transport).on_notice(move |handle, notice| {
        assert!(handle.read(Application::progress).running() <= 8);
        if matches!(notice, ApplicationNotice::CommandLaunched(_)) {
            launched.send(()).unwrap();
        }
    });
    for (id, script) in (0..).zip(scripts) {
        runner.handle().submit_command(Task::new(id), sh(script)).unwrap();
    }
    runner.handle().finish_when_done();
    let (report, launches) = (runner.run(), launches.try_iter().count());
    assert!(cluster.embedded().containers(application).is_empty());
    (report.unwrap().status(), launches, fs::read_to_string(dir.path().join("out")).unwrap())
}

#[test]
fn commands_that_fail_once_are_retried_and_each_succeeds_once() {
    let script = |n| format!("if mkdir tried-{n}; then exit 1; fi; echo {n} >> out");
    let scripts: Vec<_> = (0..6).map(script).collect();
    for view in [View::Create, View::Ask, View::Offer] {
        let (status, launches, out) = run_all(view, &scripts);
        let mut lines: Vec<_> = out.lines().collect();
        lines.sort_unstable();
        assert_eq!(
            (status, launches, lines.concat()),
            (FinalStatus::Succeeded, 12, "012345".into())
        );
    }
}

#[test]
fn a_command_that_always_fails_is_tried_three_times_and_fails_the_application() {
    let result = run_all(View::Create, &["printf x >> out; exit 1".into()]);
    assert_eq!(result, (FinalStatus::Failed, 3, "xxx".into()));
}
