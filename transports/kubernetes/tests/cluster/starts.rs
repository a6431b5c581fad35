//! Pods that are slow to start, or never do.

use std::time::Duration;

use k8s_openapi::api::core::v1::{LimitRange, Pod};
use kube::api::PostParams;
use serde_json::json;
use wharfinger::launch::LaunchSpec;
use wharfinger::{ExitCause, Profile, Resources};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_long_pull_after_a_failed_one_outlasts_the_stuck_timeout() {
    let site = Site::new("long-pull", 1);
    let config = site.config().with_image(SLOW_IMAGE).with_stuck_timeout(SECOND);
    let mut bare = Bare::registered(site.connect(config));
    let worker = bare.create(Profile::default());
    bare.expect_wait(worker, "ImagePullBackOff");

    std::thread::sleep(2 * SECOND);
    site.kubelet.finish_pulls();

    bare.expect_start(worker);
}

#[test]
fn a_volume_that_never_mounts_blames_no_node() {
    let site = Site::new("no-secret", 1);
    let volumes = json!([{"name": "key", "secret": {"secretName": MISSING_SECRET}}]);
    let config = site.config().with_template(site.template(json!({"spec": {"volumes": volumes}})));
    let config = config.with_stuck_timeout(SECOND).with_start_timeout(SECOND);
    let mut bare = Bare::registered(site.connect(config));

    let worker = bare.create(Profile::default());

    let exit = bare.expect_exit(worker);
    assert_eq!(exit.cause(), ExitCause::BadLaunchSpec, "{exit}");
    assert!(exit.diagnostics().contains("did not start within `start_timeout`"), "{exit}");
}

#[test]
fn a_program_that_has_started_nowhere_blames_no_node() {
    let site = Site::new("no-program", 1);
    let mut bare = Bare::registered(site.connect(site.config().with_image(PROCESS_IMAGE)));
    let mut run = |program| {
        let worker = bare.create(Profile::default().with_launch(LaunchSpec::new(program)));
        let exit = bare.expect_exit(worker);
        (exit.cause(), exit.code())
    };

    assert_eq!(run("true"), (ExitCause::Succeeded, Some(0)));
    assert_eq!(run("no-such-program"), (ExitCause::BadLaunchSpec, Some(128)));
}

#[test]
fn the_init_container_that_failed_is_reported_and_not_the_sidecar_that_was_killed() {
    let site = Site::new("init", 1);
    let inits = json!([
        {"name": "mesh", "image": IDLE_IMAGE, "restartPolicy": "Always"},
        {"name": "fetch", "image": FAILING_IMAGE},
    ]);
    let template = site.template(json!({"spec": {"initContainers": inits}}));
    let mut bare = Bare::registered(site.connect(site.config().with_template(template)));

    let worker = bare.create(Profile::default());

    let exit = bare.expect_exit(worker);
    assert_eq!((exit.cause(), exit.code()), (ExitCause::Failed, Some(3)));
}

#[test]
fn a_default_cpu_limit_below_the_request_refuses_the_pod_unless_it_has_its_own() {
    let site = Site::new("limit-range", 1);
    let limits = json!([{"type": "Container", "default": {"cpu": "500m"}}]);
    site.create::<LimitRange>(json!({"metadata": {"name": "small"}, "spec": {"limits": limits}}));
    let containers = json!([{"name": "c", "image": IDLE_IMAGE}]);
    let probe: Pod = object(json!({"metadata": {"name": "p"}, "spec": {"containers": containers}}));
    eventually("the default to apply", || {
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        let made = RUNTIME.block_on(site.api().create(&dry_run, &probe)).unwrap();
        made.spec?.containers.pop()?.resources?.limits
    });
    let two_cores = || Profile::new(Resources::new().with_cores(2));

    let mut bare = Bare::registered(site.connect(site.config()));
    let worker = bare.create(two_cores());
    let exit = bare.expect_exit(worker);
    assert_eq!(exit.cause(), ExitCause::BadLaunchSpec);
    assert!(exit.diagnostics().contains("less than or equal to cpu limit"), "{exit}");
    bare.finish();

    let mut bare = Bare::registered(site.connect(site.config().with_cpu_limit(true)));
    let worker = bare.create(two_cores());
    bare.expect_start(worker);
}
