//! Logs, metrics and the timeline.

use std::fs::{self, File};

use serde_json::Value;
use wharfinger::app::Application;
use wharfinger::task::TaskConfig;
use wharfinger_runner::Runner;

use crate::support::{cluster, commands, config};

/// One command succeeds, and one fails twice.
fn runner(host: &str) -> Runner {
    let mut app =
        Application::new(config().with_tasks(TaskConfig::new().with_max_attempts(2))).unwrap();
    commands(&["0", "3"])(&mut app).unwrap();
    Runner::new(app, cluster(host).connect())
}

#[test]
fn failures_are_logged_as_warnings() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(File::create(log.path()).unwrap());
    // A subscriber of one thread can miss what other threads have found nobody to listen to.
    subscriber.with_thread_names(true).init();
    runner("h").run().unwrap();
    let text = fs::read_to_string(log.path()).unwrap();
    let has = |level, words| {
        text.lines().any(|it| [level, words, "logged_as"].iter().all(|part| it.contains(part)))
    };
    assert!(has("INFO", "task 0 succeeded") && has("WARN", "code 3"), "{text}");
}

#[test]
fn the_timeline_has_a_bar_for_each_attempt_and_names_stay_text() {
    let (file, host) = (tempfile::NamedTempFile::new().unwrap(), r#"a"b\c"#);
    runner(host).with_timeline(file.path()).unwrap().run().unwrap();
    let events: Vec<Value> = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
    assert_eq!(
        (&events[0]["name"], &events[0]["args"]["name"]),
        (&"process_name".into(), &host.into())
    );
    let attempts = events.iter().filter(|it| it["cat"] == "attempts");
    let mut bars = Vec::from_iter(
        attempts.map(|it| (it["name"].as_str().unwrap(), it["args"]["result"] == "succeeded")),
    );
    bars.sort_unstable();
    assert_eq!(bars, [("task 0", true), ("task 1", false), ("task 1", false)]);
    assert_eq!(events.iter().filter(|it| it["cat"] == "workers").count(), 3);
}

#[cfg(feature = "metrics")]
#[test]
fn the_last_counts_are_published() {
    use metrics_util::debugging::{DebugValue, DebuggingRecorder};

    let recorder = DebuggingRecorder::new();
    metrics::with_local_recorder(&recorder, || runner("h").run().unwrap());
    let all = recorder.snapshotter().snapshot().into_vec();
    let failed = all
        .iter()
        .find(|(key, ..)| key.key().to_string() == "Key(wharfinger_tasks, [state = failed])");
    assert_eq!(failed.unwrap().3, DebugValue::Gauge(1.0.into()));
}
