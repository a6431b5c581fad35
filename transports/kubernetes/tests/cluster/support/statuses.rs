//! Pod statuses in the shapes that a real kubelet writes.

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

pub(super) fn running(pod: &Pod) -> Value {
    of_all(pod, "Running", json!({"running": {}}))
}

pub(super) fn ended(pod: &Pod, code: i32, reason: &str) -> Value {
    of_all(pod, if code == 0 { "Succeeded" } else { "Failed" }, terminated(code, reason))
}

/// It is the same during a first pull and while a volume does not mount.
pub(super) fn creating(pod: &Pod) -> Value {
    of_all(pod, "Pending", waiting("ContainerCreating", ""))
}

pub(super) fn pull_failed(pod: &Pod) -> Value {
    of_all(pod, "Pending", waiting("ErrImagePull", "the registry did not give the image"))
}

/// It stays all through the next pull.
pub(super) fn pull_backs_off(pod: &Pod, image: &str) -> Value {
    let message = format!("Back-off pulling image \"{image}\"");
    of_all(pod, "Pending", waiting("ImagePullBackOff", &message))
}

/// After a reboot, containerd says this of what had been running.
pub(super) fn rebooted(pod: &Pod) -> Value {
    ended(pod, 255, "Unknown")
}

/// The runtime no longer knows the running containers.
pub(super) fn lost(pod: &Pod) -> Value {
    let mut status = of_all(pod, "Failed", waiting("ContainerCreating", ""));
    for container in status["containerStatuses"].as_array_mut().unwrap() {
        container["lastState"] = terminated(137, "ContainerStatusUnknown");
    }
    status
}

/// An init container has failed, and the sidecars that had started before it were killed.
pub(super) fn init_failed(pod: &Pod, code: i32) -> Value {
    let inits = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let inits = inits.map(|container| {
        let code = if container.restart_policy.is_some() { 143 } else { code };
        json!({"name": container.name, "state": terminated(code, "Error")})
    });
    let mut status = of_all(pod, "Failed", waiting("PodInitializing", ""));
    status["initContainerStatuses"] = inits.collect();
    status
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": message}})
}

fn terminated(code: i32, reason: &str) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason}})
}

fn of_all(pod: &Pod, phase: &str, state: Value) -> Value {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let statuses: Vec<_> = containers.map(|c| json!({"name": c.name, "state": state})).collect();
    json!({"phase": phase, "containerStatuses": statuses})
}
