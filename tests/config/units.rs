use std::time::Duration;

use proptest::prelude::*;
use serde_json::{from_value, json, to_value};
use wharfinger::app::MonitorConfig;
use wharfinger::{Bytes, Resources};

use crate::refusal;

#[test]
fn sizes_are_read_as_people_write_them() {
    for (text, mib) in [
        ("4g", 4096),
        ("512m", 512),
        ("1.5GiB", 1536),
        ("2 GB", 2048),
        (" 2\u{a0}Gi ", 2048),
        (".5G", 512),
        ("1024kb", 1),
        ("1048576B", 1),
        ("1t", 1 << 20),
        ("0m", 0),
    ] {
        assert_eq!(text.parse(), Ok(Bytes::mib(mib)), "{text}");
    }
}

#[test]
fn a_size_that_could_be_misread_is_refused_by_its_text() {
    for text in ["", "512", "g", "-1g", "1,5g", "1.2.3g", "1e3m", "4 gigs", "4é", "99999999p"] {
        let error = text.parse::<Bytes>().unwrap_err().to_string();
        assert!(error.starts_with(&format!("size `{text}`")), "{error}");
    }
}

#[test]
fn durations_are_read_as_people_write_them() {
    let millis = Duration::from_millis;
    for (text, duration) in [
        ("30s", millis(30_000)),
        ("5min", millis(300_000)),
        ("5m", millis(300_000)),
        ("200 ms", millis(200)),
        ("1.5 Hours", millis(5_400_000)),
        ("1h30m", millis(5_400_000)),
        ("1min .5s", millis(60_500)),
        ("0s", Duration::ZERO),
        ("never", Duration::MAX),
    ] {
        let config: MonitorConfig = from_value(json!({"patience": text})).unwrap();
        assert_eq!(config, MonitorConfig::new().with_patience(duration), "{text}");
    }
}

#[test]
fn a_bare_number_where_a_unit_is_needed_is_named() {
    for (error, named) in [
        (refusal::<Resources>(r#"{"memory": 4096}"#), "size `4096` needs a unit"),
        (refusal::<MonitorConfig>(r#"{"interval": 30}"#), "duration `30` needs a unit"),
        (refusal::<MonitorConfig>(r#"{"interval": "0.5"}"#), "duration `0.5` needs a unit"),
        (refusal::<MonitorConfig>(r#"{"interval": "1h30"}"#), "duration `30` needs a unit"),
        (refusal::<MonitorConfig>(r#"{"interval": "1h-5m"}"#), "unknown unit"),
        (refusal::<MonitorConfig>(r#"{"interval": ""}"#), "must start with a number"),
    ] {
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn cores_are_whole_decimal_or_thousandths() {
    for (cores, millicores) in
        [(json!(4), 4000), (json!(0.1), 100), (json!("1.5"), 1500), (json!("250m"), 250)]
    {
        let resources: Resources = from_value(json!({"cores": cores})).unwrap();
        assert_eq!(resources.millicores(), millicores);
    }
    assert!(refusal::<Resources>(r#"{"cores": -1}"#).contains("core count `-1`"));
}

proptest! {
    #[test]
    fn writing_and_reading_loses_nothing(number: u64, shift in 0..64) {
        let number = number >> shift << (shift / 2);
        let resources = Resources::new().with_millicores(number).with_memory(Bytes::new(number));
        prop_assert_eq!(from_value::<Resources>(to_value(&resources).unwrap()).unwrap(), resources);
        let config = MonitorConfig::new().with_interval(Duration::from_nanos(number / 2));
        prop_assert_eq!(from_value::<MonitorConfig>(to_value(&config).unwrap()).unwrap(), config);
    }

    #[test]
    fn no_text_causes_a_panic(text in "[0-9. a-zµé-]{0,50}") {
        let _ = text.parse::<Bytes>();
        let _ = from_value::<MonitorConfig>(json!({"interval": text}));
    }
}
