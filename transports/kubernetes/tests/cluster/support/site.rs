//! One test's share of the control plane: a namespace, an account and some nodes.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, PodTemplateSpec, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::config::Kubeconfig;
use kube::core::NamespaceResourceScope;
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wharfinger::WorkerId;
use wharfinger_kubernetes::{APPLICATION_LABEL, Kubernetes, KubernetesConfig};

use super::kubelet::Kubelet;
use super::{IDLE_IMAGE, RUNTIME, eventually, object};

const MANUAL: &str = include_str!("../../../../../docs/kubernetes.md");

/// A test that kills the API server has it alone.
static API_SERVER: RwLock<()> = RwLock::new(());

pub(crate) struct Site {
    /// Of the namespace, the application and the pool of nodes.
    pub(crate) name: &'static str,
    pub(crate) admin: Client,
    pub(crate) kubelet: Kubelet,
    token: String,
    _shared: Option<RwLockReadGuard<'static, ()>>,
    _alone: Option<RwLockWriteGuard<'static, ()>>,
}

impl Site {
    /// A site with nodes `name-0` and on, whose account has the manual's Role and no other.
    pub(crate) fn new(name: &'static str, nodes: usize) -> Self {
        let shared = API_SERVER.read().unwrap_or_else(|failed_test| failed_test.into_inner());
        let mut site = Self::build(name, nodes);
        site._shared = Some(shared);
        site
    }

    pub(crate) fn alone(name: &'static str, nodes: usize) -> Self {
        let alone = API_SERVER.write().unwrap_or_else(|failed_test| failed_test.into_inner());
        let mut site = Self::build(name, nodes);
        site._alone = Some(alone);
        site
    }

    fn build(name: &'static str, nodes: usize) -> Self {
        let admin = client(&state_dir().join("admin.kubeconfig"));
        create(Api::<Namespace>::all(admin.clone()), json!({"metadata": {"name": name}}));
        let accounts = Api::<ServiceAccount>::namespaced(admin.clone(), name);
        create(accounts.clone(), json!({"metadata": {"name": "master"}}));
        let (params, request) = (PostParams::default(), TokenRequest::default());
        let issued = RUNTIME.block_on(accounts.create_token_request("master", &params, &request));
        let token = json!(issued.unwrap())["status"]["token"].as_str().unwrap().into();
        let kubelet = Kubelet::start(Api::namespaced(admin.clone(), name));
        let site = Self { name, admin, kubelet, token, _shared: None, _alone: None };

        site.create::<Role>(role_in_manual("wharfinger", name));
        site.create::<RoleBinding>(site.binding("Role", name));
        let own = Api::<Pod>::namespaced(client(&site.kubeconfig()), name);
        eventually("the Role to apply", || RUNTIME.block_on(own.list(&<_>::default())).ok());
        (0..nodes).for_each(|number| site.add_node(number, json!({})));
        site
    }

    /// Also grants the manual's ClusterRole.
    pub(crate) fn allow_node_watch(&self) {
        let role = role_in_manual("wharfinger-nodes", self.name);
        create(Api::<ClusterRole>::all(self.admin.clone()), role);
        create(
            Api::<ClusterRoleBinding>::all(self.admin.clone()),
            self.binding("ClusterRole", self.name),
        );
        let own = Api::<Node>::all(client(&self.kubeconfig()));
        eventually("the ClusterRole to apply", || RUNTIME.block_on(own.list(&<_>::default())).ok());
    }

    /// Also grants the manual's Role for a Lease.
    pub(crate) fn allow_lease(&self) {
        self.create::<Role>(role_in_manual("wharfinger-lease", "lease"));
        self.create::<RoleBinding>(self.binding("Role", "lease"));
        let own = Api::<Lease>::default_namespaced(self.client());
        eventually("the Role to apply", || RUNTIME.block_on(own.get_opt("any")).ok());
    }

    fn binding(&self, kind: &str, name: &str) -> Value {
        json!({
            "metadata": {"name": name},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": "master", "namespace": self.name}],
        })
    }

    pub(crate) fn port(&self) -> u16 {
        std::fs::read_to_string(state_dir().join("port")).unwrap().trim().parse().unwrap()
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_at(self.port())
    }

    pub(crate) fn kubeconfig_at(&self, port: u16) -> PathBuf {
        let file = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {
                "cluster": "test", "user": "master", "namespace": self.name,
            }}],
            "users": [{"name": "master", "user": {"token": self.token}}],
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://127.0.0.1:{port}"),
                "certificate-authority": state_dir().join("certs/apiserver.crt"),
            }}],
        });
        self.write_file(&format!("{port}.kubeconfig"), &file)
    }

    /// A directory like the one that a pod of the master's account has mounted.
    pub(crate) fn account_files(&self) -> PathBuf {
        let dir = self.path("account");
        std::fs::create_dir_all(&dir).unwrap();
        std::fs::write(dir.join("token"), &self.token).unwrap();
        std::fs::write(dir.join("namespace"), self.name).unwrap();
        std::fs::copy(state_dir().join("certs/apiserver.crt"), dir.join("ca.crt")).unwrap();
        dir
    }

    pub(crate) fn write_file(&self, name: &str, contents: &impl Serialize) -> PathBuf {
        let path = self.path(name);
        std::fs::write(&path, serde_json::to_vec(contents).unwrap()).unwrap();
        path
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        state_dir().join(format!("{}-{name}", self.name))
    }

    /// A client with the master's account.
    pub(crate) fn client(&self) -> Client {
        client(&self.kubeconfig())
    }

    /// `template`, kept to this site's nodes.
    pub(crate) fn template(&self, mut template: Value) -> PodTemplateSpec {
        template["spec"]["nodeSelector"] = json!({"pool": self.name});
        object(template)
    }

    pub(crate) fn config(&self) -> KubernetesConfig {
        KubernetesConfig::default()
            .with_image(IDLE_IMAGE)
            .with_template(self.template(json!({})))
            .with_max_backoff(std::time::Duration::from_secs(1))
    }

    pub(crate) fn connect(&self, config: KubernetesConfig) -> Kubernetes {
        Kubernetes::from_kubeconfig(self.kubeconfig(), self.name, config).unwrap()
    }

    pub(crate) fn node(&self, number: usize) -> String {
        format!("{}-{number}", self.name)
    }

    pub(crate) fn nodes(&self) -> Api<Node> {
        Api::all(self.admin.clone())
    }

    /// Adds a node of 8 cores. Its hostname label is not its name, as on some clouds.
    pub(crate) fn add_node(&self, number: usize, mut labels: Value) {
        labels["pool"] = self.name.into();
        labels["kubernetes.io/hostname"] = format!("ip-{}", self.node(number)).into();
        let room = json!({"cpu": "8", "memory": "64Gi", "pods": "110", "nvidia.com/gpu": "2"});
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let node = json!({
            "metadata": {"name": self.node(number), "labels": labels},
            "status": {"capacity": room, "allocatable": room, "conditions": ready},
        });
        create(self.nodes(), node);
    }

    /// Adds a node as a kubelet registers one: tainted, and not ready.
    pub(crate) fn add_joining_node(&self, number: usize) {
        let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
        let node = json!({
            "metadata": {"name": self.node(number), "labels": {"pool": self.name}},
            "spec": {"taints": [taint]},
            "status": {"conditions": [{"type": "Ready", "status": "False"}]},
        });
        create(self.nodes(), node);
    }

    pub(crate) fn set_ready(&self, number: usize, ready: bool) {
        let condition = json!({"type": "Ready", "status": if ready { "True" } else { "Unknown" }});
        let patch = Patch::Merge(json!({"status": {"conditions": [condition]}}));
        let (nodes, name) = (self.nodes(), self.node(number));
        RUNTIME.block_on(nodes.patch_status(&name, &<_>::default(), &patch)).unwrap();
    }

    pub(crate) fn patch_node(&self, name: &str, patch: Value) {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        RUNTIME.block_on(self.nodes().patch(name, &params, &patch)).unwrap();
    }

    pub(crate) fn api<K>(&self) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.admin.clone(), self.name)
    }

    pub(crate) fn create<K>(&self, json: Value) -> K
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
        K: Clone + Debug + Serialize + DeserializeOwned,
    {
        create(self.api(), json)
    }

    pub(crate) fn pod_name(&self, worker: WorkerId) -> String {
        format!("{}-worker-{worker}", self.name)
    }

    pub(crate) fn pod(&self, worker: WorkerId) -> Pod {
        RUNTIME.block_on(self.api().get(&self.pod_name(worker))).unwrap()
    }

    /// The application's pods in any state, as the API server lists them.
    pub(crate) fn pods(&self) -> Vec<Pod> {
        let ours = ListParams::default().labels(APPLICATION_LABEL);
        RUNTIME.block_on(self.api().list(&ours)).unwrap().items
    }

    pub(crate) fn pod_names(&self) -> Vec<String> {
        self.pods().iter().map(ResourceExt::name_any).collect()
    }

    /// Deletes a worker's pod behind the application's back.
    pub(crate) fn delete_pod(&self, worker: WorkerId, grace_seconds: u32) {
        let params = DeleteParams::default().grace_period(grace_seconds);
        RUNTIME.block_on(self.api::<Pod>().delete(&self.pod_name(worker), &params)).unwrap();
    }

    /// Writes what a kubelet would.
    pub(crate) fn set_status(&self, worker: WorkerId, status: Value) {
        let (params, patch) = (PatchParams::default(), Patch::Merge(json!({"status": status})));
        let (pods, name) = (self.api::<Pod>(), self.pod_name(worker));
        RUNTIME.block_on(pods.patch_status(&name, &params, &patch)).unwrap();
    }
}

fn create<K: Clone + Debug + Resource + Serialize + DeserializeOwned>(
    api: Api<K>,
    json: Value,
) -> K {
    RUNTIME.block_on(api.create(&PostParams::default(), &object(json))).unwrap()
}

fn role_in_manual(called: &str, name: &str) -> Value {
    let blocks = MANUAL.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut objects = blocks.map(|block| serde_saphyr::from_str::<Value>(block).unwrap());
    let mut role = objects.find(|object| object["metadata"]["name"] == called).unwrap();
    role["metadata"] = json!({"name": name});
    role
}

fn client(kubeconfig: &Path) -> Client {
    RUNTIME.block_on(async {
        let file = Kubeconfig::read_from(kubeconfig).unwrap();
        let config = Config::from_custom_kubeconfig(file, &<_>::default()).await.unwrap();
        Client::try_from(config).unwrap()
    })
}

fn state_dir() -> PathBuf {
    std::env::var_os("CONTROL_PLANE_DIR").expect("these tests need test.sh to run them").into()
}

/// Runs a command of `control-plane.sh`.
pub(crate) fn control_plane(command: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/control-plane.sh");
    assert!(Command::new(script).arg(command).status().unwrap().success(), "{command} failed");
}
