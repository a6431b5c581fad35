use std::time::Duration;

use wharfinger::Time;
use wharfinger::app::ApplicationState::*;
use wharfinger::app::{ApplicationReport, ApplicationState, Monitor, MonitorConfig};
use wharfinger::message::{FinalStatus, TransportError};

fn report(state: ApplicationState, attempt: u32) -> ApplicationReport {
    ApplicationReport::new(state).with_attempt(attempt)
}

fn after(reports: impl IntoIterator<Item = ApplicationReport>) -> Monitor {
    let mut monitor = Monitor::default();
    reports.into_iter().for_each(|report| monitor.handle_report(Time::ZERO, report));
    monitor
}

fn changes(monitor: &mut Monitor) -> Vec<(ApplicationState, u32)> {
    std::iter::from_fn(|| monitor.poll_change()).map(|new| (new.state(), new.attempt())).collect()
}

#[test]
fn success_needs_both_the_manager_and_the_master_to_say_so() {
    for (state, of_master, truth) in [
        (Running, Some(FinalStatus::Succeeded), None),
        (Finished, Some(FinalStatus::Succeeded), Some(FinalStatus::Succeeded)),
        (Finished, Some(FinalStatus::Failed), Some(FinalStatus::Failed)),
        (Finished, Some(FinalStatus::Killed), Some(FinalStatus::Killed)),
        (Finished, None, Some(FinalStatus::Failed)),
        (Failed, Some(FinalStatus::Succeeded), Some(FinalStatus::Failed)),
        (Killed, Some(FinalStatus::Succeeded), Some(FinalStatus::Killed)),
    ] {
        let bare = report(state, 1).with_diagnostics("why\n");
        let monitor =
            after([of_master.into_iter().fold(bare, ApplicationReport::with_final_status)]);
        let result = monitor.result().map(Result::unwrap);
        assert_eq!(result.map(|result| result.status()), truth, "{state} and {of_master:?}");
        assert!(result.is_none_or(|result| result.diagnostics() == "why"));
    }
}

#[test]
fn only_a_new_state_or_attempt_is_a_change() {
    let seen =
        [(Accepted, 1), (Accepted, 1), (Running, 1), (Running, 2), (Accepted, 1), (Failed, 0)];
    let mut monitor = after(seen.map(|(state, attempt)| report(state, attempt)));
    assert_eq!(changes(&mut monitor), [(Accepted, 1), (Running, 1), (Running, 2), (Failed, 0)]);
}

#[test]
fn changes_that_nobody_reads_are_bounded() {
    let kept = changes(&mut after((1..=1000).map(|attempt| report(Running, attempt))));
    assert_eq!((kept.len(), kept.last()), (64, Some(&(Running, 1000))));
}

#[test]
fn the_result_never_changes_and_ends_the_requests() {
    let mut monitor = after([report(Killed, 1), report(Running, 2)]);
    monitor.handle_error(Time::ZERO, TransportError::fatal("no such application"));
    assert_eq!(monitor.result().unwrap().unwrap().status(), FinalStatus::Killed);
    assert_eq!((monitor.poll_request(Time::MAX), monitor.poll_timeout()), (false, None));
}

#[test]
fn requests_keep_to_the_interval() {
    let mut monitor = Monitor::default();
    let due = [0, 0, 999, 1000].map(|millis| monitor.poll_request(Time::from_millis(millis)));
    assert_eq!(due, [true, false, false, true]);
    assert_eq!(monitor.poll_timeout(), Some(Time::from_secs(2)));
}

#[test]
fn a_silent_manager_ends_in_an_error_and_not_in_a_status() {
    let mut monitor = Monitor::new(MonitorConfig::new().with_patience(Duration::from_secs(10)));
    let mut last = Time::ZERO;
    while let Some(now) = monitor.poll_timeout() {
        last = now;
        match monitor.poll_request(now) {
            true if now == Time::from_secs(8) => monitor.handle_report(now, report(Running, 1)),
            true => monitor.handle_error(now, TransportError::transient("connection refused")),
            false => {}
        }
    }
    let error = monitor.result().unwrap().unwrap_err().to_string();
    assert!(error.ends_with("may still run: connection refused"), "{error}");
    assert_eq!(last, Time::from_secs(19));
}

#[test]
fn a_fatal_error_ends_the_monitor_at_once() {
    let (mut monitor, error) = (Monitor::default(), TransportError::fatal("no such application"));
    monitor.handle_error(Time::ZERO, error.clone());
    assert_eq!(monitor.result(), Some(Err(&error)));
}

#[test]
fn progress_is_always_within_zero_and_one() {
    let progress = |raw| report(Running, 1).with_progress(raw).progress();
    assert_eq!([f32::NAN, -1.0, 0.25, f32::INFINITY].map(progress), [0.0, 0.0, 0.25, 1.0]);
}
