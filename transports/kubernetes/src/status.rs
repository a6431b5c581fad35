//! What a pod's status says of its worker.

use std::time::Duration;

use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, ContainerStatus, Pod, PodCondition, PodStatus,
};
use kube::ResourceExt;
use wharfinger::{Exit, ExitCause};

use crate::names::WORKER_CONTAINER;

/// How far a worker has come.
#[derive(Debug, PartialEq)]
pub(crate) enum Stage {
    /// It has not started, for this reason if one is given.
    Waiting(Option<String>),
    /// Its node keeps failing to start it.
    Stuck(Obstacle, String),
    Running,
    Ended(Exit),
}

/// Kubernetes retries all of these for ever.
#[derive(Debug, PartialEq)]
pub(crate) enum Obstacle {
    /// No retry can help.
    ImageName,
    /// The last pull of this image failed. The next may be under way.
    PullFailed(String),
    /// The node paused before the next pull of this image, which may be under way by now.
    PullBackOff(String),
    /// The node does not have this image, and may not pull it.
    NeverPulled(String),
    /// A Secret or ConfigMap is missing, say.
    Config,
    Runtime,
}

impl Obstacle {
    pub(crate) fn image(&self) -> Option<&str> {
        match self {
            Self::PullFailed(image) | Self::PullBackOff(image) | Self::NeverPulled(image) => {
                Some(image)
            }
            _ => None,
        }
    }
}

pub(crate) fn node(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref().filter(|name| !name.is_empty())
}

/// The grace period of a pod that is being deleted.
pub(crate) fn grace(pod: &Pod) -> Option<Duration> {
    pod.metadata.deletion_timestamp.as_ref()?;
    let seconds = pod.metadata.deletion_grace_period_seconds.unwrap_or(0);
    Some(Duration::from_secs(seconds.clamp(0, u32::MAX.into()).unsigned_abs()))
}

/// Whether only another controller's finalizer keeps the object.
pub(crate) fn is_husk(pod: &Pod) -> bool {
    grace(pod).is_some_and(|grace| grace.is_zero()) && !pod.finalizers().is_empty()
}

/// Whether the kubelet itself ended the pod or would not admit it.
pub(crate) fn was_turned_away(pod: &Pod) -> bool {
    pod.status.as_ref().and_then(kubelet_verdict).is_some()
}

/// Whether the worker's process has run, or still does.
pub(crate) fn has_started(pod: &Pod) -> bool {
    match worker_status(pod).and_then(|worker| worker.state.as_ref()) {
        Some(state) => state.running.is_some() || state.terminated.as_ref().is_some_and(ran),
        None => matches!(phase(pod), "Running" | "Succeeded"),
    }
}

pub(crate) fn stage(pod: &Pod) -> Stage {
    let Some(status) = &pod.status else { return Stage::Waiting(None) };
    // A sidecar keeps the pod running after the worker has ended.
    let ended = worker_status(pod).and_then(end_of);
    if ended.is_some() || matches!(phase(pod), "Succeeded" | "Failed") {
        return Stage::Ended(verdict(pod, status, ended));
    }
    match disruption(pod) {
        // Nobody is left on the node to confirm the end.
        Some(exit) if exit.cause() == ExitCause::NodeLost && grace(pod).is_some() => {
            Stage::Ended(exit)
        }
        _ if has_started(pod) => Stage::Running,
        _ => obstacle(pod, status).unwrap_or_else(|| Stage::Waiting(wait_reason(status))),
    }
}

/// The verdict on a pod that is being deleted, or has been, before its worker ended.
pub(crate) fn deletion(pod: &Pod) -> Exit {
    disruption(pod)
        .unwrap_or_else(|| Exit::new(ExitCause::Aborted).with_diagnostics("the pod was deleted"))
}

fn verdict(pod: &Pod, status: &PodStatus, ended: Option<&ContainerStateTerminated>) -> Exit {
    let own = ended.filter(|ended| !is_lost(ended));
    let culprit = own.or_else(|| failed_init_container(pod, status));
    let code = culprit.map(|culprit| culprit.exit_code);
    // What was done to the pod comes first: the signal that followed is not the worker's fault.
    let imposed = kubelet_verdict(status)
        .or_else(|| disruption(pod))
        .or_else(|| grace(pod).map(|_| deletion(pod)));
    let exit = imposed.or_else(|| culprit.map(container_verdict)).unwrap_or_else(|| {
        // A sidecar's end is never the cause, but it can show what happened to the node.
        let ends = || container_statuses(status).filter_map(end_of);
        let witness = ends().find(|it| was_rebooted(it)).or_else(|| ends().find(|it| is_lost(it)));
        let cause = match witness {
            _ if phase(pod) == "Succeeded" => ExitCause::Succeeded,
            Some(witness) => return container_verdict(witness),
            None => ExitCause::Failed,
        };
        Exit::new(cause).with_diagnostics(sentence(&status.reason, &status.message))
    });
    code.into_iter().fold(exit, Exit::with_code)
}

/// The kubelet's word for a container that it has lost track of, or never started.
const NEVER_SEEN: &str = "ContainerStatusUnknown";

fn is_lost(ended: &ContainerStateTerminated) -> bool {
    ended.reason.as_deref() == Some(NEVER_SEEN)
}

/// What the runtime says of a container that ran when the machine went down. A process that itself
/// exits with 255 has the reason `Error`.
fn was_rebooted(ended: &ContainerStateTerminated) -> bool {
    (ended.exit_code, ended.reason.as_deref()) == (255, Some("Unknown"))
}

/// A running container that the kubelet has lost shows as waiting, with its end as its last state.
fn end_of(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    let state = container.state.as_ref()?;
    let last = container.last_state.as_ref().and_then(|last| last.terminated.as_ref());
    state.terminated.as_ref().or(last.filter(|last| state.waiting.is_some() && is_lost(last)))
}

fn ran(ended: &ContainerStateTerminated) -> bool {
    !matches!(ended.reason.as_deref(), Some("StartError" | "ContainerCannotRun" | NEVER_SEEN))
}

fn container_verdict(ended: &ContainerStateTerminated) -> Exit {
    let cause = match (ended.exit_code, ended.reason.as_deref()) {
        (0, _) => return Exit::new(ExitCause::Succeeded),
        (_, Some("OOMKilled")) => ExitCause::LimitExceeded,
        _ if was_rebooted(ended) => {
            let why = "the node restarted while the container ran";
            return Exit::new(ExitCause::NodeLost).with_diagnostics(why);
        }
        _ if is_lost(ended) => ExitCause::Vanished,
        _ if ran(ended) => ExitCause::Failed,
        _ => ExitCause::LaunchFailed,
    };
    Exit::new(cause).with_diagnostics(sentence(&ended.reason, &ended.message))
}

fn kubelet_verdict(status: &PodStatus) -> Option<Exit> {
    let message = status.message.as_deref().unwrap_or_default();
    let over_own_limit = ["exceeds the total limit", "exceeds the limit", "exceeded its local"];
    let cause = match status.reason.as_deref().filter(|reason| !reason.is_empty())? {
        "Evicted" if over_own_limit.iter().any(|sign| message.contains(sign)) => {
            ExitCause::LimitExceeded
        }
        "Evicted" if message.contains("The node had condition") => ExitCause::NodeFault,
        "Evicted" | "Preempting" => ExitCause::Preempted,
        "DeadlineExceeded" => ExitCause::LimitExceeded,
        "NodeLost" | "NodeShutdown" | "Shutdown" | "Terminated" => ExitCause::NodeLost,
        "UnexpectedAdmissionError" => ExitCause::NodeFault,
        // The kubelet turned the pod away, as with `OutOfcpu` or `NodeAffinity`.
        reason if reason.starts_with("OutOf") || message.starts_with("Pod was rejected") => {
            ExitCause::LaunchFailed
        }
        _ => return None,
    };
    Some(Exit::new(cause).with_diagnostics(sentence(&status.reason, &status.message)))
}

fn disruption(pod: &Pod) -> Option<Exit> {
    let target = condition(pod.status.as_ref()?, "DisruptionTarget", "True")?;
    let cause = match target.reason.as_deref() {
        Some("DeletionByTaintManager" | "DeletionByPodGC") => ExitCause::NodeLost,
        _ => ExitCause::Preempted,
    };
    Some(Exit::new(cause).with_diagnostics(sentence(&target.reason, &target.message)))
}

fn obstacle(pod: &Pod, status: &PodStatus) -> Option<Stage> {
    container_statuses(status).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let image = || {
            let asked = containers(pod).find(|asked| asked.name == container.name);
            asked.and_then(|asked| asked.image.clone()).unwrap_or_default()
        };
        let obstacle = match waiting.reason.as_deref()? {
            "InvalidImageName" => Obstacle::ImageName,
            "ErrImagePull"
            | "ImageInspectError"
            | "RegistryUnavailable"
            | "SignatureValidationFailed" => Obstacle::PullFailed(image()),
            "ImagePullBackOff" => Obstacle::PullBackOff(image()),
            "ErrImageNeverPull" => Obstacle::NeverPulled(image()),
            "CreateContainerConfigError" | "CrashLoopBackOff" => Obstacle::Config,
            "CreateContainerError" | "RunContainerError" => Obstacle::Runtime,
            _ => return None,
        };
        Some(Stage::Stuck(obstacle, sentence(&waiting.reason, &waiting.message)))
    })
}

fn wait_reason(status: &PodStatus) -> Option<String> {
    if let Some(unplaced) = condition(status, "PodScheduled", "False") {
        return Some(sentence(&unplaced.reason, &unplaced.message));
    }
    let waiting = container_statuses(status).find_map(|c| c.state.as_ref()?.waiting.as_ref())?;
    Some(sentence(&waiting.reason, &waiting.message))
}

/// Sidecars are init containers too, and are killed once another has failed.
fn failed_init_container<'a>(
    pod: &Pod,
    status: &'a PodStatus,
) -> Option<&'a ContainerStateTerminated> {
    let is_sidecar = |name: &str| {
        containers(pod).any(|it| it.name == name && it.restart_policy.as_deref() == Some("Always"))
    };
    let inits = status.init_container_statuses.iter().flatten().filter(|it| !is_sidecar(&it.name));
    inits.filter_map(end_of).find(|ended| ended.exit_code != 0 && !is_lost(ended))
}

fn worker_status(pod: &Pod) -> Option<&ContainerStatus> {
    let first = || Some(&pod.spec.as_ref()?.containers.first()?.name);
    let name = pod.annotations().get(WORKER_CONTAINER).or_else(first)?;
    let statuses = pod.status.as_ref()?.container_statuses.as_ref()?;
    statuses.iter().find(|container| container.name == *name)
}

pub(crate) fn containers(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers))
}

fn container_statuses(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

fn condition<'a>(status: &'a PodStatus, kind: &str, value: &str) -> Option<&'a PodCondition> {
    status.conditions.iter().flatten().find(|found| found.type_ == kind && found.status == value)
}

fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

fn sentence(reason: &Option<String>, message: &Option<String>) -> String {
    let parts = [reason, message].into_iter().flatten().map(|part| part.trim());
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}
