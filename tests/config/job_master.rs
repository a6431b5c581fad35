use std::time::Duration;

use wharfinger::Resources;
use wharfinger::cluster::*;
use wharfinger::share::{Limit, Order, QueueSpec};

use crate::refusal;

#[test]
fn the_job_masters_settings_are_read_from_toml_and_written_back() {
    let written = r#"
        placement = "pack"
        topology = ["zone", "rack"]
        reserve_after = "10m"
        starving_after = "never"
        preemption = { reclaim = true, grace = "2m" }

        [[queues]]
        name = "research"
        limit = { cores = 400, named = { fpga = 0 } }

        [[queues]]
        name = "vision"
        parent = "research"
        guarantee.named.gpu = 64
        weight = 2
        order = "shortest"
    "#;
    let limit = Limit::new().with_cores(400).with_named("fpga", 0);
    let vision = QueueSpec::new("vision").with_parent("research").with_weight(2);
    let vision = vision.with_guarantee(Resources::new().with_named("gpu", 64));
    let config = JobMasterConfig::new()
        .with_placement(PlacementKind::Pack)
        .with_topology(["zone", "rack"])
        .with_reserve_after(Duration::from_secs(600))
        .with_starving_after(Duration::MAX)
        .with_preemption(
            PreemptionConfig::new().with_reclaim(true).with_grace(Duration::from_secs(120)),
        )
        .with_queues([
            QueueSpec::new("research").with_limit(limit),
            vision.with_order(Order::Shortest),
        ]);
    assert_eq!(toml::from_str(written), Ok(config.clone()));
    assert_eq!(toml::from_str(&toml::to_string(&config).unwrap()), Ok(config.clone()));
    let json = serde_json::to_string(&config).unwrap();
    assert_eq!(serde_json::from_str::<JobMasterConfig>(&json).unwrap(), config);
    assert_eq!(postcard::from_bytes(&postcard::to_allocvec(&config).unwrap()), Ok(config));
}

#[test]
fn a_batch_job_is_read_from_toml_and_written_back() {
    let written = r#"
        name = "train"
        queue = "vision"
        user = "ada"
        batch = true
        retries = 2
        all_or_nothing = true
        restart_whole = true
        required_domain = "rack"
        time_limit = "4h"
        protected_for = "never"
        executors = [{ limit = 8, request.resources.cores = 4 }]
    "#;
    let spec =
        JobSpec::new("train", ExecutorSpec::new(Resources::new().with_cores(4)).with_limit(8))
            .with_queue("vision")
            .with_user("ada")
            .with_batch(true)
            .with_retries(2)
            .with_all_or_nothing(true)
            .with_restart_whole(true)
            .with_required_domain("rack")
            .with_time_limit(Duration::from_secs(4 * 3600))
            .with_protection(Duration::MAX);
    assert_eq!(toml::from_str(written), Ok(spec.clone()));
    assert_eq!(toml::from_str(&toml::to_string(&spec).unwrap()), Ok(spec));
}

#[test]
fn a_misspelt_key_or_value_of_the_job_master_is_named() {
    for (json, named) in [
        (r#"{"queues": [{"name": "a", "guaranty": {}}]}"#, "`guaranty`"),
        (r#"{"queues": [{"name": "a", "limit": {"gpu": 1}}]}"#, "`gpu`"),
        (r#"{"queues": [{"name": "a", "order": "fifo"}]}"#, "`fifo`"),
        (r#"{"queues": [{"name": "a", "weight": -1}]}"#, "`-1`"),
        (r#"{"preemption": {"priority": true}}"#, "`priority`"),
        (r#"{"placement": "packed"}"#, "`packed`"),
    ] {
        let error = refusal::<JobMasterConfig>(json);
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn a_setting_that_is_out_of_range_is_named() {
    for (json, named) in [
        (r#"{"starving_after": "0s"}"#, "starving_after"),
        (r#"{"driver_timeout": "0s"}"#, "driver timeout"),
        (r#"{"preemption": {"grace": "never"}}"#, "grace"),
        (r#"{"topology": ["rack", "rack"]}"#, "`rack`"),
        (r#"{"queues": [{"name": "a", "parent": "b"}]}"#, "`b`"),
    ] {
        let error =
            JobMaster::new(serde_json::from_str(json).unwrap(), JobPolicies::new(), 1).unwrap_err();
        assert!(error.to_string().contains(named), "{error}");
    }
}
