use std::time::Duration;

use wharfinger::message::View;
use wharfinger::transport::EmbeddedConfig;
use wharfinger::{Bytes, ClusterLimits, Resources};

use crate::refusal;

#[test]
fn every_setting_is_read_from_toml_and_written_back() {
    let written = r#"
        view = "offer"
        limits = { maximum = { cores = 8, memory = "32g" }, memory_step = "512m" }
        locality_delay = "3s"
        grant_expiry = "never"
        offer_interval = "50ms"
        offer_expiry = "1min"
        session_expiry = "1h30m"
        max_attempts = 2
        keep_containers = false
        history = 7
        reserve_after = "10s"
    "#;
    let maximum = Resources::new().with_cores(8).with_memory(Bytes::gib(32));
    let config = EmbeddedConfig::new(View::Offer)
        .with_limits(ClusterLimits::new(maximum).with_memory_step(Bytes::mib(512)))
        .with_locality_delay(Duration::from_secs(3))
        .with_grant_expiry(Duration::MAX)
        .with_offer_interval(Duration::from_millis(50))
        .with_offer_expiry(Duration::from_secs(60))
        .with_session_expiry(Duration::from_secs(5400))
        .with_max_attempts(2)
        .with_keep_containers(false)
        .with_history(7)
        .with_reserve_after(Duration::from_secs(10));
    assert_eq!(toml::from_str(written), Ok(config.clone()));
    for config in [config, EmbeddedConfig::default()] {
        assert_eq!(toml::from_str(&toml::to_string(&config).unwrap()), Ok(config.clone()));
        assert_eq!(postcard::from_bytes(&postcard::to_allocvec(&config).unwrap()), Ok(config));
    }
}

#[test]
fn missing_keys_keep_their_defaults() {
    assert_eq!(toml::from_str(""), Ok(EmbeddedConfig::default()));
}

#[test]
fn offers_are_a_millisecond_apart_at_least() {
    let least = EmbeddedConfig::default().with_offer_interval(Duration::from_millis(1));
    assert_eq!(toml::from_str(r#"offer_interval = "0s""#), Ok(least));
}

#[test]
fn a_misspelt_key_or_a_bare_number_is_named() {
    for (json, named) in [
        (r#"{"grant_expiri": "1s"}"#, "`grant_expiri`"),
        (r#"{"limits": {"maximum": {}, "step": "1g"}}"#, "`step`"),
        (r#"{"offer_expiry": 30}"#, "`30` needs a unit"),
    ] {
        let error = refusal::<EmbeddedConfig>(json);
        assert!(error.contains(named), "{error}");
    }
}
