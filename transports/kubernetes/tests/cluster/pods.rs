//! What a worker's pod looks like once the API server has taken it.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Resource, ResourceExt};
use serde_json::json;
use wharfinger::launch::{LaunchSpec, Placeholder, Value};
use wharfinger::{Bytes, ExitCause, Profile, ProfileId, Resources, WorkerId};

use crate::support::{Bare, IDLE_IMAGE, PROCESS_IMAGE, RUNTIME, Site, eventually};

#[test]
fn the_launch_spec_is_merged_over_the_template() {
    let site = Site::new("merge", 1);
    let secret = json!({"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}});
    let template = site.template(json!({
        "metadata": {
            "labels": {"team": "etl"},
            "annotations": {"kubectl.kubernetes.io/default-container": "engine"},
        },
        "spec": {"restartPolicy": "Always", "containers": [
            {"name": "sidecar", "image": "proxy"},
            {
                "name": "engine",
                "args": ["--from-template"],
                "env": [{"name": "LEVEL", "value": "warn"}, secret],
                "resources": {"requests": {"memory": "1Mi", "ephemeral-storage": "0"}},
            },
        ]},
    }));
    let config = site.config().with_template(template).with_cpu_limit(true);
    let mut bare = Bare::registered(site.connect(config.with_pod_editor(|create, pod| {
        pod.metadata.name = Some("renamed".into());
        pod.annotations_mut().insert("edited".into(), create.worker().to_string());
    })));
    let size = Resources::new().with_millicores(1500).with_memory(Bytes::gib(10));
    let spec = LaunchSpec::new("engine").with_arg(Placeholder::WorkerId).with_env("LEVEL", "debug");
    let profile = Profile::new(size.with_named("gpu", 2)).with_id(ProfileId::new(4));

    let worker = bare.create(profile.with_launch(spec));
    bare.expect_start(worker);

    let pod = json!(site.pod(worker));
    let labels = json!({
        "team": "etl",
        "wharfinger/application": "merge", "wharfinger/worker": "1-1", "wharfinger/profile": "4",
    });
    assert_eq!(pod["metadata"]["name"], "merge-worker-1-1");
    assert_eq!(pod["metadata"]["labels"], labels);
    assert_eq!(pod["metadata"]["annotations"]["edited"], "1-1");
    assert_eq!(pod["spec"]["restartPolicy"], "Never");
    let [sidecar, engine] = [0, 1].map(|place| &pod["spec"]["containers"][place]);
    assert_eq!((&sidecar["image"], &sidecar["resources"]), (&json!("proxy"), &json!({})));
    assert_eq!(engine["image"], IDLE_IMAGE);
    assert_eq!((&engine["command"], engine.get("args")), (&json!(["engine", "1-1"]), None));
    assert_eq!(engine["env"], json!([{"name": "LEVEL", "value": "debug"}, secret]));
    let mut size = json!({"cpu": "1500m", "memory": "11Gi", "nvidia.com/gpu": "2"});
    assert_eq!(engine["resources"]["limits"], size);
    size["ephemeral-storage"] = "0".into();
    assert_eq!(engine["resources"]["requests"], size);
}

#[test]
fn a_users_text_stays_text_and_placeholders_are_filled() {
    let site = Site::new("text", 1);
    let env = json!([
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "LIST", "value": "first"},
    ]);
    let template = site.template(json!({"spec": {"containers": [{"env": env}]}}));
    let config = site.config().with_image(PROCESS_IMAGE).with_template(template);
    let mut bare = Bare::registered(site.connect(config));
    let (text, output) = ("$(POD) $$(POD) $$ $HOME `id` $", site.path("output"));
    let spec = LaunchSpec::new("sh")
        .with_args(["-c", r#"printf '%s\n' "$@" "$TEXT" "$LIST" >"$0""#, output.to_str().unwrap()])
        .with_arg(text)
        .with_arg(Value::template("${env:POD} on {host}").unwrap())
        .with_env("TEXT", text)
        .with_env("LIST", Value::template("{env:LIST}:second").unwrap());

    let worker = bare.create(Profile::default().with_launch(spec));

    assert_eq!(bare.expect_exit(worker).cause(), ExitCause::Succeeded);
    let printed = std::fs::read_to_string(output).unwrap();
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines, [text, "$text-worker-1-1 on text-0", text, "first:second"]);
}

#[test]
fn a_spec_that_no_pod_can_run_is_refused_with_the_reason() {
    let site = Site::new("refused", 1);
    let mut bare = Bare::registered(site.connect(site.config()));
    let running = |spec| Profile::default().with_launch(spec);
    let spec = LaunchSpec::new("engine");
    let cases = [
        (running(spec.clone().with_arg(Placeholder::LogDir)), "`{log_dir}` cannot be filled"),
        (running(spec.clone().with_arg(Placeholder::Variable("X".into()))), "does not set"),
        (running(spec.clone().with_arg(Placeholder::Port("p".into()))), "`{port:p}` cannot be"),
        (running(spec.clone().with_file("hdfs://nn/app.jar")), "cannot fetch file `app.jar`"),
        (running(spec.with_stdout("out")), "cannot be sent to a file"),
        (Profile::new(Resources::new().with_named("fpga", 1)), "must be a standard resource"),
    ];

    for (profile, reason) in cases {
        let worker = bare.create(profile);
        let exit = bare.expect_exit(worker);
        assert_eq!(exit.cause(), ExitCause::BadLaunchSpec);
        assert!(exit.diagnostics().contains(reason), "{exit}");
    }
    assert!(site.pods().is_empty());
}

#[test]
fn a_strangers_pod_is_never_taken_or_deleted() {
    let site = Site::new("stranger", 1);
    let first = WorkerId::new(1, 1);
    let spec = json!({"containers": [{"name": "c", "image": IDLE_IMAGE}]});
    let theirs: Pod =
        site.create(json!({"metadata": {"name": site.pod_name(first)}, "spec": spec}));
    let mut bare = Bare::registered(site.connect(site.config()));

    assert_eq!(bare.create(Profile::default()), first);

    assert!(bare.expect_exit(first).diagnostics().contains("already exists"));
    bare.delete(first);
    bare.finish();
    let after = site.pod(first);
    assert_eq!((after.uid(), after.metadata.deletion_timestamp), (theirs.uid(), None));
}

#[test]
fn the_garbage_collector_takes_the_pods_when_their_owners_go() {
    let site = Site::new("owners", 1);
    let job: ConfigMap = site.create(json!({"metadata": {"name": "job"}}));
    let spec = json!({"containers": [{"name": "c", "image": IDLE_IMAGE}]});
    let master: Pod = site.create(json!({"metadata": {"name": "master"}, "spec": spec}));
    let owners = [job.owner_ref(&()).unwrap(), master.owner_ref(&()).unwrap()];
    let config = site.config().with_owner(owners[0].clone()).with_owner_pod("master");
    let mut bare = Bare::registered(site.connect(config));
    let worker = bare.create(Profile::default());
    bare.expect_start(worker);
    drop(bare);
    assert_eq!(site.pod(worker).owner_references(), owners);

    RUNTIME.block_on(site.api::<ConfigMap>().delete("job", &<_>::default())).unwrap();
    RUNTIME.block_on(site.api::<Pod>().delete("master", &<_>::default())).unwrap();

    eventually("the pod to be collected", || site.pods().is_empty().then_some(()));
}

#[test]
fn a_finalizer_does_not_hold_up_the_finish() {
    let site = Site::new("finalizer", 1);
    let template = site.template(json!({"metadata": {"finalizers": ["example.com/audit"]}}));
    let mut bare = Bare::registered(site.connect(site.config().with_template(template)));
    let worker = bare.create(Profile::default());
    bare.expect_start(worker);

    bare.finish();

    assert_eq!(site.pod(worker).metadata.deletion_grace_period_seconds, Some(0));
}
