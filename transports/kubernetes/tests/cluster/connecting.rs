//! `Kubernetes::connect` reads the environment, so these tests run the example in one of its own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{PROCESS_IMAGE, Proxy, Site, eventually, example_program};

/// Leads to loopback with no look-up, and is an ordinary name to the rules for proxies.
const OTHER_NAME: &str = "127.1";

/// A command with a bare environment and an empty home.
fn bare(site: &Site, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", site.path("home"));
    command
}

/// Gives `command` the example's arguments, and returns what it printed if it failed.
fn run_one_pod(site: &Site, command: &mut Command) -> Result<(), String> {
    fs::write(site.path("commands"), "true").unwrap();
    let config = site.write_file("config", &site.config().with_image(PROCESS_IMAGE));
    command.args(["--name", site.name, "--config"]).arg(config).arg(site.path("commands"));
    let mut child = command.stderr(fs::File::create(site.path("log")).unwrap()).spawn().unwrap();
    if !eventually("the example to end", || child.try_wait().unwrap()).success() {
        return Err(fs::read_to_string(site.path("log")).unwrap());
    }
    assert_eq!(site.kubelet.take_creations(&[]).len(), 1);
    Ok(())
}

fn kubeconfig(site: &Site, host: &str, proxy_url: Option<&str>) -> PathBuf {
    let mut file: Value = serde_json::from_slice(&fs::read(site.kubeconfig()).unwrap()).unwrap();
    let cluster = &mut file["clusters"][0]["cluster"];
    cluster["server"] = json!(format!("https://{host}:{}", site.port()));
    (cluster["tls-server-name"], cluster["proxy-url"]) = (json!("kubernetes"), json!(proxy_url));
    site.write_file("edited.kubeconfig", &file)
}

#[test]
fn connect_finds_the_kubeconfig_that_kubectl_would() {
    let site = Site::new("connect", 1);
    let example = || bare(&site, example_program());
    let error = run_one_pod(&site, &mut example()).unwrap_err();
    assert!(error.contains("no kubeconfig") && error.contains("no in-cluster account"), "{error}");

    run_one_pod(&site, example().env("KUBECONFIG", site.kubeconfig())).unwrap();

    fs::create_dir_all(site.path("home/.kube")).unwrap();
    fs::copy(site.kubeconfig(), site.path("home/.kube/config")).unwrap();
    run_one_pod(&site, &mut example()).unwrap();
}

#[test]
fn connect_uses_the_pods_account_when_there_is_no_kubeconfig() {
    let site = Site::new("in-cluster", 1);
    // The account's place is fixed, so the example gets a `/var/run` that only it can see.
    let script = r#"set -e
        mount -t tmpfs none /var/run
        mkdir -p /var/run/secrets/kubernetes.io
        cp -r "$0" /var/run/secrets/kubernetes.io/serviceaccount
        exec "$@""#;
    let mut command = bare(&site, "unshare");
    command.args(["--user", "--map-root-user", "--mount", "sh", "-c", script]);
    command.arg(site.account_files()).arg(example_program());
    command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    command.env("KUBERNETES_SERVICE_PORT", site.port().to_string());

    run_one_pod(&site, &mut command).unwrap();
}

#[test]
fn a_proxy_is_used_when_kubectl_would_use_it() {
    let site = Site::new("proxy", 1);
    let proxy = Proxy::to(&site);
    let url = format!("http://me:secret@127.0.0.1:{}", proxy.port);
    let requests = |host, proxy_url, exempt| {
        let mut command = bare(&site, example_program());
        command.env("KUBECONFIG", kubeconfig(&site, host, proxy_url));
        run_one_pod(&site, command.env("HTTPS_PROXY", &url).env("NO_PROXY", exempt)).unwrap();
        proxy.take_requests()
    };

    assert_eq!(requests(OTHER_NAME, None, ",example.com,127.1"), "");
    assert_eq!(requests("127.0.0.1", None, ""), "");
    let tunnelled = requests(OTHER_NAME, None, "example.com,");
    assert!(tunnelled.starts_with(&format!("CONNECT 127.1:{} ", site.port())), "{tunnelled}");
    assert!(tunnelled.contains("Basic bWU6c2VjcmV0"), "{tunnelled}");
    assert!(requests("127.0.0.1", Some(&url), "*").starts_with("CONNECT 127.0.0.1:"));
}
