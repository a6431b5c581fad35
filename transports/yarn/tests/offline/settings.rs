//! `YarnConfig` through serde.

use std::time::Duration;

use serde_json::{Value, from_value, json};
use wharfinger_yarn::YarnConfig;

const HOSTNAME: &str = "yarn.resourcemanager.hostname";

fn read(written: Value) -> YarnConfig {
    from_value(written).unwrap()
}

#[test]
fn every_key_does_what_its_setter_does() {
    let defaults = YarnConfig::from_properties([(HOSTNAME, "rm")]).unwrap();
    assert_eq!(read(json!({"properties": {HOSTNAME: "rm"}})), defaults);
    let written = json!({
        "properties": {HOSTNAME: "rm"},
        "user": "ada",
        "proxy_user": "grace",
        "patience": "never",
        "timeout": "1min 30s",
        "launch_threads": 0,
        "resource_names": {"tpu": "example.com/tpu"},
    });
    let config = defaults
        .with_user("ada")
        .with_proxy_user("grace")
        .with_patience(Duration::MAX)
        .with_timeout(Duration::from_secs(90))
        .with_launch_threads(1)
        .with_resource_name("tpu", "example.com/tpu");
    assert_eq!(read(written), config);
}

#[test]
fn properties_go_on_top_of_the_files() {
    let directory = tempfile::tempdir().unwrap();
    let site = format!(
        "<configuration><property><name>{HOSTNAME}</name><value>rm</value></property></configuration>"
    );
    std::fs::write(directory.path().join("yarn-site.xml"), site).unwrap();
    assert_eq!(
        read(json!({"conf_dir": directory.path()})),
        YarnConfig::from_dir(&directory).unwrap()
    );
    let address = json!({"yarn.resourcemanager.address": "front:1"});
    let config = read(json!({"conf_dir": directory.path(), "properties": address}));
    assert_eq!(config.manager_addresses(), ["front:1"]);
    assert_eq!(config.scheduler_addresses(), ["rm:8030"]);
}

#[test]
fn with_no_key_the_environment_decides() {
    let loaded = from_value::<YarnConfig>(json!({})).map_err(|error| error.to_string());
    assert_eq!(loaded, YarnConfig::from_env().map_err(|error| error.to_string()));
}

#[test]
fn a_mistake_is_named() {
    let empty = tempfile::tempdir().unwrap();
    for (written, named) in [
        (json!({"timeuot": "1s"}), "`timeuot`"),
        (json!({"timeout": 30}), "`30` needs a unit"),
        (json!({"conf_dir": empty.path()}), "yarn-site.xml"),
        (json!({"properties": {HOSTNAME: "rm:port"}}), "`rm:port`"),
    ] {
        let error = from_value::<YarnConfig>(written).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}
