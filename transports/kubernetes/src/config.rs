//! The transport's settings.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use wharfinger::message::Create;

use crate::Error;
use crate::names::{check_dns_label, is_dns_subdomain, is_label_key};

const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// What worker pods look like, and how fast they are made.
///
/// In configuration each setter's name is a field, as in
/// `{"image": "engine:1.4", "batch_interval": "500ms", "resource_names": {"gpu": "amd.com/gpu"}}`.
///
/// ```
/// use wharfinger_kubernetes::KubernetesConfig;
///
/// let config = KubernetesConfig::default()
///     .with_image("registry.example/engine:1.4")
///     .with_pod_editor(|create, pod| {
///         let spec = pod.spec.get_or_insert_default();
///         spec.hostname = Some(format!("worker-{}", create.worker()));
///     });
/// ```
#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesConfig {
    pub(crate) namespace: Option<String>,
    pub(crate) image: Option<String>,
    pub(crate) template: PodTemplateSpec,
    pub(crate) owner: Option<OwnerReference>,
    pub(crate) owner_pod: Option<String>,
    pub(crate) resource_names: BTreeMap<String, String>,
    pub(crate) cpu_limit: bool,
    pub(crate) rack_label: String,
    pub(crate) node_watch: bool,
    pub(crate) batch_size: usize,
    #[serde(with = "humantime_serde")]
    pub(crate) batch_interval: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) max_backoff: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) stuck_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) force_delete_after: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) start_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) unready_grace: Duration,
    pub(crate) host_label: Option<String>,
    #[serde(with = "humantime_serde")]
    pub(crate) lease: Option<Duration>,
    #[serde(skip)]
    pub(crate) pod_editor: Option<Arc<PodEditor>>,
}

type PodEditor = dyn Fn(&Create, &mut Pod) + Send + Sync;

impl Default for KubernetesConfig {
    fn default() -> Self {
        Self {
            namespace: None,
            image: None,
            template: PodTemplateSpec::default(),
            owner: None,
            owner_pod: None,
            resource_names: BTreeMap::from([("gpu".into(), "nvidia.com/gpu".into())]),
            cpu_limit: false,
            rack_label: "topology.kubernetes.io/zone".into(),
            node_watch: false,
            batch_size: 20,
            batch_interval: Duration::from_millis(200),
            max_backoff: Duration::from_secs(15),
            stuck_timeout: Duration::from_secs(60),
            force_delete_after: Duration::from_secs(30),
            start_timeout: Duration::from_secs(30 * 60),
            unready_grace: Duration::from_secs(60),
            host_label: None,
            lease: None,
            pod_editor: None,
        }
    }
}

impl KubernetesConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the namespace of the pods. Default: the client's.
    #[must_use]
    pub fn with_namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Sets the image of the worker's container. Default: the template's.
    #[must_use]
    pub fn with_image(self, image: impl Into<String>) -> Self {
        Self { image: Some(image.into()), ..self }
    }

    /// Sets the pod that each worker's launch spec, size and placement are merged over. The worker
    /// runs in the container that the `kubectl.kubernetes.io/default-container` annotation names,
    /// or else in the first. Default: an empty pod.
    #[must_use]
    pub fn with_template(self, template: PodTemplateSpec) -> Self {
        Self { template, ..self }
    }

    /// Makes `owner` own the pods, so that Kubernetes deletes them when it goes. An owner that
    /// outlives the master's pod, such as its Job, lets a new master adopt them. Default: none.
    #[must_use]
    pub fn with_owner(self, owner: OwnerReference) -> Self {
        Self { owner: Some(owner), ..self }
    }

    /// Makes the pod `name` of the same namespace, usually the master's own, own the pods. It is
    /// looked up on registration. Evicting that pod then deletes every worker. Default: none.
    #[must_use]
    pub fn with_owner_pod(self, name: impl Into<String>) -> Self {
        Self { owner_pod: Some(name.into()), ..self }
    }

    /// Asks for the extended resource `extended` where a profile names `name`. Other names go as
    /// they are. Default: `gpu` is `nvidia.com/gpu`.
    #[must_use]
    pub fn with_resource_name(
        mut self,
        name: impl Into<String>,
        extended: impl Into<String>,
    ) -> Self {
        self.resource_names.insert(name.into(), extended.into());
        self
    }

    /// Limits a worker to the cores that it requests. That makes its speed predictable, and keeps
    /// it from using idle cores. Default: off, which keeps the template's limit, or else the
    /// default of the namespace's LimitRange.
    #[must_use]
    pub fn with_cpu_limit(self, cpu_limit: bool) -> Self {
        Self { cpu_limit, ..self }
    }

    /// Sets the node label whose value is the rack. Default: `topology.kubernetes.io/zone`.
    #[must_use]
    pub fn with_rack_label(self, key: impl Into<String>) -> Self {
        Self { rack_label: key.into(), ..self }
    }

    /// Watches the nodes, to report their racks, their number and their loss. It needs a
    /// ClusterRole. Default: off, which leaves racks to the caller and learns of a loss from the
    /// pods.
    #[must_use]
    pub fn with_node_watch(self, node_watch: bool) -> Self {
        Self { node_watch, ..self }
    }

    /// Sets how long a watched node may be not ready before its workers are told to drain. Longer
    /// rides out a kubelet's restart, and leaves less time before they are evicted. Default: 60 s.
    #[must_use]
    pub fn with_unready_grace(self, unready_grace: Duration) -> Self {
        Self { unready_grace, ..self }
    }

    /// Names nodes in a pod's affinity by the label `key`, whose value must be the node's name
    /// unless the nodes are watched. Karpenter adds no node for a pod that names others in any way
    /// but by a label of your own. Default: `kubernetes.io/hostname` if the nodes are watched, and
    /// otherwise no label but the name.
    #[must_use]
    pub fn with_host_label(self, key: impl Into<String>) -> Self {
        Self { host_label: Some(key.into()), ..self }
    }

    /// Makes the master hold a Lease, so that a second one of the same name waits and touches no
    /// pod. It needs a Role of its own. A master that dies keeps the next one out for `duration`,
    /// and one that stalls for that long can be replaced; 15 s is usual. Default: no Lease.
    #[must_use]
    pub fn with_lease(self, duration: Duration) -> Self {
        Self { lease: Some(duration), ..self }
    }

    /// Sets how many creates make a batch, and how many calls may be open at once. More scales
    /// faster and loads the API server more. Default: 20.
    #[must_use]
    pub fn with_batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// Sets the least time from one batch of creates to the next. Default: 200 ms.
    #[must_use]
    pub fn with_batch_interval(self, batch_interval: Duration) -> Self {
        Self { batch_interval, ..self }
    }

    /// Sets where the pauses after failed calls stop doubling. Longer is kinder to a struggling
    /// server, and slower to notice that it is back. Default: 15 s.
    #[must_use]
    pub fn with_max_backoff(self, max_backoff: Duration) -> Self {
        Self { max_backoff, ..self }
    }

    /// Sets how long a node may go on failing to pull a pod's image or to set up its container,
    /// before the worker has failed. Longer rides out a registry's outage. A pull that is under
    /// way has until the [start timeout](Self::with_start_timeout). Default: 60 s.
    #[must_use]
    pub fn with_stuck_timeout(self, stuck_timeout: Duration) -> Self {
        Self { stuck_timeout, ..self }
    }

    /// Sets how long a placed pod may take to start, with its pulls, volumes and init containers.
    /// Kubernetes does not tell a slow pull from a volume that will never mount, so a shorter time
    /// finds a stuck volume sooner and may cut off a slow pull. It is never less than the stuck
    /// timeout. Default: 30 min.
    #[must_use]
    pub fn with_start_timeout(self, start_timeout: Duration) -> Self {
        Self { start_timeout, ..self }
    }

    /// Sets how long a deleted pod may outstay its grace period, as it does on a dead node, before
    /// it is removed without the node's word. Default: 30 s.
    #[must_use]
    pub fn with_force_delete_after(self, force_delete_after: Duration) -> Self {
        Self { force_delete_after, ..self }
    }

    /// Lets `edit` change each pod just before it is queued. It runs on the transport's task and
    /// must not block. The name, the namespace, our labels and the restart policy are set again
    /// afterwards. Default: none.
    #[must_use]
    pub fn with_pod_editor(self, edit: impl Fn(&Create, &mut Pod) + Send + Sync + 'static) -> Self {
        Self { pod_editor: Some(Arc::new(edit)), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.namespace.iter().try_for_each(|name| check_dns_label("namespace", name))?;
        if let Some(name) = self.owner_pod.as_ref().filter(|name| !is_dns_subdomain(name)) {
            return Err(Error::invalid("owner_pod", name, "is not a pod's name"));
        }
        if !is_label_key(&self.rack_label) {
            return Err(Error::invalid("rack_label", &self.rack_label, "is not a label key"));
        }
        if let Some(key) = self.host_label.as_ref().filter(|key| !is_label_key(key)) {
            return Err(Error::invalid("host_label", key, "is not a label key"));
        }
        if let Some(name) = self.resource_names.values().find(|name| !is_label_key(name)) {
            return Err(Error::invalid("extended resource", name, "is not a resource's name"));
        }
        if self.batch_size == 0 {
            return Err(Error::invalid("batch_size", 0, "must be at least 1"));
        }
        if self.max_backoff.is_zero() {
            return Err(Error::invalid("max_backoff", "0s", "must be above zero"));
        }
        if self.start_timeout.is_zero() {
            return Err(Error::invalid("start_timeout", "0s", "must be above zero"));
        }
        if let Some(short) = self.lease.filter(|lease| *lease < Duration::from_secs(1)) {
            return Err(Error::invalid("lease", format!("{short:?}"), "must be at least 1s"));
        }
        let waits = [
            ("batch_interval", self.batch_interval),
            ("max_backoff", self.max_backoff),
            ("stuck_timeout", self.stuck_timeout),
            ("force_delete_after", self.force_delete_after),
            ("start_timeout", self.start_timeout),
            ("unready_grace", self.unready_grace),
            ("lease", self.lease.unwrap_or_default()),
        ];
        match waits.into_iter().find(|(_, wait)| *wait > LONGEST_WAIT) {
            Some((name, wait)) => Err(Error::invalid(name, format!("{wait:?}"), "is over a year")),
            None => Ok(()),
        }
    }
}

/// Leaves out the template, whose environment may hold secrets.
impl fmt::Debug for KubernetesConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KubernetesConfig")
            .field("namespace", &self.namespace)
            .field("image", &self.image)
            .finish_non_exhaustive()
    }
}
