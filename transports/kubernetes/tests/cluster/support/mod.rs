//! What the tests stand on.

mod app;
mod bare;
mod faults;
mod kubelet;
mod site;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;

pub(crate) use app::App;
pub(crate) use bare::Bare;
pub(crate) use faults::{Cable, Fault, Faults};
pub(crate) use kubelet::{IDLE_IMAGE, MISSING_IMAGE, PROCESS_IMAGE};
pub(crate) use site::{Site, control_plane};

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub(crate) fn object<T: DeserializeOwned>(json: serde_json::Value) -> T {
    serde_json::from_value(json).unwrap()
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
