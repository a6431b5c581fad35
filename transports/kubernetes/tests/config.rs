//! Settings, which need no cluster.

use serde_json::{from_value, json};
use wharfinger_kubernetes::{Error, Kubernetes, KubernetesConfig};

/// Why no transport comes of these. The kubeconfig names no cluster, so nothing can be reached.
fn refusal(application: &str, config: serde_json::Value) -> Error {
    let empty = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/empty.kubeconfig");
    Kubernetes::from_kubeconfig(empty, application, from_value(config).unwrap()).unwrap_err()
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    let elsewhere = json!({"annotations": {"kubectl.kubernetes.io/default-container": "x"}});
    let cases = [
        ("My_App", json!({"image": "i"}), "application name `My_App` must be"),
        ("a,b=c", json!({"image": "i"}), "application name `a,b=c` must be"),
        ("app", json!({}), "workers need an image"),
        ("app", json!({"namespace": "a/b"}), "namespace `a/b` must be"),
        ("app", json!({"owner_pod": "../x"}), "owner_pod `../x` is not"),
        ("app", json!({"rack_label": "a b"}), "rack_label `a b` is not"),
        ("app", json!({"host_label": "a b"}), "host_label `a b` is not"),
        ("app", json!({"start_timeout": "0s"}), "start_timeout `0s` must be"),
        ("app", json!({"lease": "10ms"}), "lease `10ms` must be"),
        ("app", json!({"batch_size": 0}), "batch_size `0` must be"),
        ("app", json!({"max_backoff": "0s"}), "max_backoff `0s` must be"),
        ("app", json!({"stuck_timeout": "2years"}), "stuck_timeout `63115200s` is over"),
        ("app", json!({"template": {"metadata": elsewhere}}), "default container `x` is not"),
    ];
    for (application, config, words) in cases {
        let message = refusal(application, config).to_string();
        assert!(message.starts_with(words), "{message}");
    }
}

#[test]
fn a_kubeconfig_with_no_context_is_an_error_and_nothing_else_is_tried() {
    assert!(matches!(refusal("app", json!({"image": "i"})), Error::Client(_)));
}

#[test]
fn a_misspelt_setting_is_an_error() {
    assert!(from_value::<KubernetesConfig>(json!({"batchsize": 5})).is_err());
}

#[test]
fn the_templates_secrets_stay_out_of_debug_output() {
    let containers = json!([{"env": [{"name": "KEY", "value": "hunter2"}]}]);
    let config = json!({"template": {"spec": {"containers": containers}}});
    assert!(!format!("{:?}", from_value::<KubernetesConfig>(config).unwrap()).contains("hunter2"));
}
