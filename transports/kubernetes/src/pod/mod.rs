//! Makes a worker's pod from its launch spec and the user's template.

mod affinity;
mod command;

use k8s_openapi::api::core::v1::{Container, NodeAffinity, Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use wharfinger::message::Create;
use wharfinger::{Bytes, Resources};

use crate::names::{AppName, WORKER_CONTAINER};
use crate::node_labels::NodeLabels;
use crate::{Error, KubernetesConfig};

pub(crate) struct PodFactory {
    app: AppName,
    namespace: String,
    config: KubernetesConfig,
    owners: Vec<OwnerReference>,
}

impl PodFactory {
    pub(crate) fn new(app: AppName, namespace: String, config: KubernetesConfig) -> Self {
        Self { app, namespace, owners: config.owner.iter().cloned().collect(), config }
    }

    pub(crate) fn add_owner(&mut self, owner: Option<OwnerReference>) {
        self.owners.extend(owner);
    }

    /// The pod for `create`, or why there can be none.
    pub(crate) fn build(&self, create: &Create, nodes: &NodeLabels) -> Result<Pod, String> {
        let PodTemplateSpec { metadata, spec } = self.config.template.clone();
        let mut pod = Pod { metadata: metadata.unwrap_or_default(), spec, status: None };
        pod.owner_references_mut().extend_from_slice(&self.owners);

        let place = worker_place(&self.config.template).unwrap_or(0);
        let spec = pod.spec.get_or_insert_default();
        if spec.containers.is_empty() {
            spec.containers.push(Container::default());
        }
        let mut placement = spec.affinity.as_mut().and_then(|all| all.node_affinity.take());
        affinity::merge(placement.get_or_insert_default(), create, &self.config.rack_label, nodes)?;
        if placement != Some(NodeAffinity::default()) {
            spec.affinity.get_or_insert_default().node_affinity = placement;
        }
        let worker = &mut spec.containers[place];
        self.fill_container(worker, create)?;
        let worker_name = worker.name.clone();
        pod.annotations_mut().insert(WORKER_CONTAINER.into(), worker_name);

        self.stamp(&mut pod, create);
        if let Some(edit) = &self.config.pod_editor {
            edit(create, &mut pod);
            self.stamp(&mut pod, create);
        }
        Ok(pod)
    }

    fn fill_container(&self, worker: &mut Container, create: &Create) -> Result<(), String> {
        if worker.name.is_empty() {
            worker.name = "worker".into();
        }
        worker.image = self.config.image.clone().or(worker.image.take());
        // The pod is deleted once it has ended, so the end of its log goes into the exit.
        worker.termination_message_policy.get_or_insert_with(|| "FallbackToLogsOnError".into());
        self.set_size(worker, &create.profile().container_size());
        command::merge(worker, create)
    }

    fn set_size(&self, worker: &mut Container, size: &Resources) {
        let named = size.all_named().map(|(name, count)| {
            (self.config.resource_names.get(name).map_or(name, String::as_str), count, "")
        });
        let memory = match size.memory() {
            whole if whole == Bytes::mib(whole.to_mib()) => ("memory", whole.to_mib(), "Mi"),
            odd => ("memory", odd.get(), ""),
        };
        let amounts = [("cpu", size.millicores(), "m"), memory];
        let resources = worker.resources.get_or_insert_default();
        for (name, amount, unit) in amounts.into_iter().chain(named).filter(|all| all.1 > 0) {
            let quantity = Quantity(format!("{amount}{unit}"));
            if name != "cpu" || self.config.cpu_limit {
                resources.limits.get_or_insert_default().insert(name.into(), quantity.clone());
            }
            resources.requests.get_or_insert_default().insert(name.into(), quantity);
        }
    }

    /// Sets what the ledger relies on.
    fn stamp(&self, pod: &mut Pod, create: &Create) {
        pod.metadata.name = Some(self.app.pod_name(create.worker()));
        pod.metadata.namespace = Some(self.namespace.clone());
        pod.labels_mut().extend(self.app.labels(create.worker(), create.profile().id()));
        // A restart in place would hide failures from the allocator.
        pod.spec.get_or_insert_default().restart_policy = Some("Never".into());
    }
}

pub(crate) fn check_template(config: &KubernetesConfig) -> Result<(), Error> {
    let place = worker_place(&config.template)?;
    let worker = config.template.spec.as_ref().and_then(|spec| spec.containers.get(place));
    let image = config.image.as_deref().or(worker.and_then(|worker| worker.image.as_deref()));
    if image.is_none_or(str::is_empty) && config.pod_editor.is_none() {
        return Err(Error::Invalid("workers need an image: set it, or a template with one".into()));
    }
    Ok(())
}

/// Which of the template's containers runs the worker.
fn worker_place(template: &PodTemplateSpec) -> Result<usize, Error> {
    let annotations = template.metadata.as_ref().and_then(|meta| meta.annotations.as_ref());
    let Some(name) = annotations.and_then(|all| all.get(WORKER_CONTAINER)) else { return Ok(0) };
    let mut containers = template.spec.iter().flat_map(|spec| &spec.containers);
    let place = containers.position(|container| container.name == *name);
    place.ok_or_else(|| Error::invalid("default container", name, "is not in the template"))
}
