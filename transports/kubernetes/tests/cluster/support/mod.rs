//! What the tests stand on.

mod app;
mod bare;
mod faults;
mod kubelet;
mod proxy;
mod site;
mod statuses;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

pub(crate) use app::App;
pub(crate) use bare::Bare;
pub(crate) use faults::{Cable, Fault, Faults};
pub(crate) use kubelet::{
    FAILING_IMAGE, IDLE_IMAGE, MISSING_IMAGE, MISSING_SECRET, PROCESS_IMAGE, SLOW_IMAGE,
};
pub(crate) use proxy::Proxy;
pub(crate) use site::{Site, control_plane};

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub(crate) fn object<T: DeserializeOwned>(json: serde_json::Value) -> T {
    serde_json::from_value(json).unwrap()
}

pub(crate) fn example_program() -> PathBuf {
    let tests = std::env::current_exe().unwrap();
    tests.parent().unwrap().with_file_name("examples").join("kubernetes_commands")
}

#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
