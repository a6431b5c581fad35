use std::time::Duration;

use wharfinger::app::Submission;
use wharfinger::failure::FailureConfig;
use wharfinger::launch::LaunchSpec;
use wharfinger::{Bytes, Locality, Profile, ProfileId, Resources};

use crate::refusal;

#[test]
fn a_submission_is_read_from_toml() {
    let written = r#"
        name = "nightly"
        queue = "batch"
        shared_files = ["hdfs:///lib/app.jar"]
        master.launch.command = ["bin/master"]

        [[workers]]
        id = 1
        resources = { cores = 4, memory = "8g", named = { gpu = 1 } }
        overhead = "1 GB"
        slots = 4
        relax = "rack"
    "#;
    let size = Resources::new().with_cores(4).with_memory(Bytes::gib(8)).with_named("gpu", 1);
    let worker = Profile::new(size).with_id(ProfileId::new(1)).with_overhead(Bytes::gib(1));
    let master = Profile::default().with_launch(LaunchSpec::new("bin/master"));
    let submission = Submission::new("nightly", master)
        .with_queue("batch")
        .with_shared_file("hdfs:///lib/app.jar")
        .with_worker(worker.with_slots(4).with_relax(Locality::Rack));
    assert_eq!(toml::from_str::<Submission>(written).unwrap(), submission);
    let bytes = postcard::to_allocvec(&submission).unwrap();
    assert_eq!(postcard::from_bytes::<Submission>(&bytes).unwrap(), submission);
}

#[test]
fn failure_settings_are_read_from_toml_and_written_back() {
    let written = r#"
        max_failures = 10
        window = "never"
        backoff = false
        cap = "25%"
        static_hosts = ["node7"]
    "#;
    let config = FailureConfig::new().with_budget(10).with_window(Duration::MAX).without_backoff();
    let config = config.with_cap(25, 100).with_static_hosts(["node7"]);
    assert_eq!(toml::from_str::<FailureConfig>(written).unwrap(), config);
    for config in [config.clone().without_cap(), config] {
        assert_eq!(toml::from_str(&toml::to_string(&config).unwrap()), Ok(config));
    }
}

#[test]
fn a_misspelt_key_or_value_is_named() {
    for (error, named) in [
        (refusal::<Resources>(r#"{"memroy": "1g"}"#), "`memroy`"),
        (refusal::<Profile>(r#"{"resources": {"gpu": 1}}"#), "`gpu`"),
        (refusal::<Profile>(r#"{"relax": "racks"}"#), "`racks`"),
        (refusal::<Submission>(r#"{"attempts": 3}"#), "`attempts`"),
        (refusal::<FailureConfig>(r#"{"max_failure": 3}"#), "`max_failure`"),
        (refusal::<FailureConfig>(r#"{"cap": 0.3}"#), "cap `0.3`"),
    ] {
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn resources_that_a_profile_leaves_out_keep_their_defaults() {
    let size = |text| {
        let profile: wharfinger::Profile = toml::from_str(text).unwrap();
        profile.resources().to_string()
    };
    assert_eq!(size(r#"resources.memory = "8g""#), "1 core, 8 GiB");
    assert_eq!(size("resources.cores = 4"), "4 cores, 1 GiB");
    assert_eq!(size("resources.named.gpu = 1"), "1 core, 1 GiB, 1 gpu");
}

#[test]
fn a_list_of_hosts_in_one_name_is_refused_with_its_key() {
    for name in ["a,b", "a b", "a\t"] {
        let config = wharfinger::failure::FailureConfig::new().with_static_hosts([name]);
        let error = wharfinger::failure::DefaultFailureTracker::new(config).unwrap_err();
        assert!(error.to_string().starts_with("static_hosts"), "{error}");
    }
}
