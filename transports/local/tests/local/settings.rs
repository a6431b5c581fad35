//! The settings, read from a file.

use std::time::Duration;

use wharfinger::message::View;
use wharfinger::{Bytes, DeviceAddresses, Resources};
use wharfinger_local::{LocalConfig, Supervisor};

#[test]
fn every_key_is_read() {
    let written = r#"
        log_dir = "logs"
        work_dir = "."
        resources = { cores = 2.5, memory = "8g", named = { licence = 1 } }
        devices = [
            { name = "gpu", addresses = ["0", "1", "2"], count = 2 },
            { name = "fpga", addresses = ["a", "b"] },
        ]
        ledger_dir = "ledger"
        stop_grace = "1min 30s"
        view = "ask"
    "#;
    let size = Resources::new().with_millicores(2500).with_memory(Bytes::gib(8));
    let config = LocalConfig::new("logs")
        .with_work_dir(".")
        .with_resources(size.with_named("licence", 1))
        .with_devices(DeviceAddresses::new("gpu", ["0", "1", "2"]), 2)
        .with_devices(DeviceAddresses::new("fpga", ["a", "b"]), 2)
        .with_ledger_dir("ledger")
        .with_stop_grace(Duration::from_secs(90))
        .with_view(View::Ask);
    assert_eq!(toml::from_str(written), Ok(config));
    assert_eq!(
        toml::from_str("coordination = false"),
        Ok(LocalConfig::default().without_coordination())
    );
}

#[test]
fn every_key_is_optional() {
    let config: LocalConfig = toml::from_str("").unwrap();
    assert_eq!(config, LocalConfig::new("wharfinger-logs"));
    assert_eq!(config.with_log_dir("elsewhere"), LocalConfig::new("elsewhere"));
}

#[test]
fn cores_or_memory_that_are_left_out_are_the_machines() {
    let logs = tempfile::tempdir().unwrap();
    let size = |written| {
        let config = toml::from_str::<LocalConfig>(written).unwrap().with_log_dir(logs.path());
        Supervisor::start(config).unwrap().node("here").resources().clone()
    };
    assert_eq!(size("resources.cores = 99"), size("").with_cores(99));
    assert_eq!(size(r#"resources.memory = "1m""#), size("").with_memory(Bytes::mib(1)));
}

#[test]
fn a_mistake_is_named() {
    for (written, named) in [
        (r#"logdir = "x""#, "`logdir`"),
        ("resources.core = 1", "`core`"),
        (r#"devices = [{ name = "gpu", addresses = [], cuont = 1 }]"#, "`cuont`"),
        ("stop_grace = 5", "`5` needs a unit"),
        ("coordination = false\nledger_dir = 'x'", "`ledger_dir` cannot be set"),
    ] {
        let error = toml::from_str::<LocalConfig>(written).unwrap_err();
        assert!(error.message().contains(named), "{error}");
    }
}
