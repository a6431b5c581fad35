//! Stands in for the kubelets of one namespace, and keeps a record of its pods that owes nothing
//! to the transport.

use std::collections::{HashMap, HashSet};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, Preconditions};
use kube::runtime::watcher::{Event, watcher};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use wharfinger_kubernetes::APPLICATION_LABEL;

use super::{RUNTIME, eventually, statuses};

/// Runs until it is deleted.
pub(crate) const IDLE_IMAGE: &str = "stand-in/idle";
/// Runs its command as a process of this machine.
pub(crate) const PROCESS_IMAGE: &str = "stand-in/process";
/// Cannot be pulled.
pub(crate) const MISSING_IMAGE: &str = "stand-in/missing";
/// Its first pull fails, and the second lasts until [`Kubelet::finish_pulls`].
pub(crate) const SLOW_IMAGE: &str = "stand-in/slow";
/// As an init container, exits with 3.
pub(crate) const FAILING_IMAGE: &str = "stand-in/failing";
/// A volume of this Secret never mounts.
pub(crate) const MISSING_SECRET: &str = "missing";

const TICK: Duration = Duration::from_millis(50);
/// How long a failed pull shows, and then how long its back-off does.
const PULL_STEP: Duration = Duration::from_millis(300);

pub(crate) struct Kubelet {
    state: Arc<Mutex<State>>,
    tasks: [JoinHandle<()>; 2],
}

/// Pods are keyed by uid.
#[derive(Default)]
struct State {
    has_listed: bool,
    pods: HashMap<String, Pod>,
    seen: HashSet<String>,
    /// For each worker pod that appeared, how many were live just before.
    live_at_creation: Vec<usize>,
    /// The pod's version that was last acted on.
    handled: HashMap<String, Option<String>>,
    processes: HashMap<String, Process>,
    silent_nodes: HashSet<String>,
    nodes_without_registry: HashSet<String>,
    /// When each pod's pull last failed or backed off.
    pull_steps: HashMap<String, Instant>,
    pulls_finish: bool,
    /// The status to give a running pod.
    fates: HashMap<String, fn(&Pod) -> Value>,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

enum Duty {
    Report(Value),
    Remove,
}

impl Kubelet {
    pub(super) fn start(pods: Api<Pod>) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let observer = RUNTIME.spawn(observe(pods.clone(), state.clone()));
        let kubelet = Self { tasks: [observer, RUNTIME.spawn(act(pods, state.clone()))], state };
        eventually("the stand-in kubelet's watch", || kubelet.state().has_listed.then_some(()));
        kubelet
    }

    /// The node's machine dies: its pods' statuses stay as they are.
    pub(crate) fn silence(&self, node: &str) {
        self.state().silent_nodes.insert(node.into());
    }

    /// No image can be pulled on the node any more.
    pub(crate) fn cut_off_registry(&self, node: &str) {
        self.state().nodes_without_registry.insert(node.into());
    }

    pub(crate) fn finish_pulls(&self) {
        self.state().pulls_finish = true;
    }

    /// The pod's machine goes down, and is back before the pod is evicted.
    pub(crate) fn reboot_under(&self, pod: &Pod) {
        self.state().fates.insert(pod.uid().unwrap(), statuses::rebooted);
    }

    /// The runtime forgets the pod's containers.
    pub(crate) fn lose_containers(&self, pod: &Pod) {
        self.state().fates.insert(pod.uid().unwrap(), statuses::lost);
    }

    /// Once exactly `pods` are seen: for each pod made since the last call, how many were live then.
    pub(crate) fn take_creations(&self, pods: &[Pod]) -> Vec<usize> {
        let wanted: HashSet<_> = pods.iter().filter_map(ResourceExt::uid).collect();
        eventually("the record to catch up", || {
            let mut state = self.state();
            let workers = state.pods.iter().filter(|(_, pod)| is_worker(pod));
            let known: HashSet<_> = workers.map(|(uid, _)| uid.clone()).collect();
            (known == wanted).then(|| std::mem::take(&mut state.live_at_creation))
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
        self.state().processes.clear();
    }
}

async fn observe(pods: Api<Pod>, state: Arc<Mutex<State>>) {
    loop {
        let (mut changes, mut listed) = (watcher(pods.clone(), <_>::default()).boxed(), Vec::new());
        while let Some(Ok(change)) = changes.next().await {
            let mut state = state.lock().unwrap();
            match change {
                Event::Init => listed.clear(),
                Event::InitApply(pod) => listed.push(pod),
                Event::InitDone => state.replace(std::mem::take(&mut listed)),
                Event::Apply(pod) => state.record(pod),
                Event::Delete(pod) => drop(state.pods.remove(&pod.uid().unwrap())),
            }
        }
        tokio::time::sleep(TICK).await;
    }
}

async fn act(pods: Api<Pod>, state: Arc<Mutex<State>>) {
    loop {
        let duties = state.lock().unwrap().duties();
        let work = futures_util::stream::iter(duties).for_each_concurrent(8, |(pod, duty)| {
            let (pods, state) = (pods.clone(), state.clone());
            async move {
                if perform(&pods, &pod, duty).await.is_err() {
                    state.lock().unwrap().handled.remove(&pod.uid().unwrap());
                }
            }
        });
        work.await;
        tokio::time::sleep(TICK).await;
    }
}

async fn perform(pods: &Api<Pod>, pod: &Pod, duty: Duty) -> kube::Result<()> {
    match duty {
        Duty::Report(status) => {
            // The version keeps this from overwriting a status that a test has just set.
            let metadata = json!({"resourceVersion": pod.resource_version()});
            let patch = Patch::Merge(json!({"metadata": metadata, "status": status}));
            pods.patch_status(&pod.name_any(), &<_>::default(), &patch).await.map(drop)
        }
        Duty::Remove => {
            let same = Preconditions { uid: pod.uid(), resource_version: None };
            let params = DeleteParams::default().grace_period(0).preconditions(same);
            pods.delete(&pod.name_any(), &params).await.map(drop)
        }
    }
}

impl State {
    fn replace(&mut self, listed: Vec<Pod>) {
        let (known, new): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|pod| self.seen.contains(&pod.uid().unwrap()));
        self.pods.clear();
        known.into_iter().chain(new).for_each(|pod| self.record(pod));
        self.has_listed = true;
    }

    fn record(&mut self, pod: Pod) {
        let uid = pod.uid().unwrap();
        if self.seen.insert(uid.clone()) && is_worker(&pod) {
            let live = self.pods.values().filter(|pod| is_worker(pod) && is_live(pod)).count();
            self.live_at_creation.push(live);
        }
        self.pods.insert(uid, pod);
    }

    fn duties(&mut self) -> Vec<(Pod, Duty)> {
        let pods = std::mem::take(&mut self.pods);
        self.processes.retain(|uid, _| pods.contains_key(uid));
        let mut duties = Vec::new();
        for (uid, pod) in &pods {
            let is_done = self.handled.get(uid) == Some(&pod.resource_version());
            if let Some(duty) = (!is_done).then(|| self.duty(uid, pod)).flatten() {
                self.handled.insert(uid.clone(), pod.resource_version());
                duties.push((pod.clone(), duty));
            }
        }
        self.pods = pods;
        duties
    }

    fn duty(&mut self, uid: &str, pod: &Pod) -> Option<Duty> {
        let spec = pod.spec.as_ref()?;
        let node = spec.node_name.as_ref().filter(|node| !self.silent_nodes.contains(*node))?;
        let is_deleted = pod.metadata.deletion_timestamp.is_some();
        let status = match phase(pod) {
            "Running" if is_deleted => {
                self.processes.remove(uid);
                statuses::ended(pod, 143, "Error")
            }
            _ if is_deleted => return Some(Duty::Remove),
            "Pending" => self.start(uid, pod, node)?,
            "Running" if self.fates.contains_key(uid) => self.fates[uid](pod),
            "Running" => {
                let code = self.processes.get_mut(uid)?.0.try_wait().unwrap()?.code();
                let code = code.unwrap_or(137);
                statuses::ended(pod, code, if code == 0 { "Completed" } else { "Error" })
            }
            _ => return None,
        };
        Some(Duty::Report(status))
    }

    /// The next status of a pending pod, if it has one yet.
    fn start(&mut self, uid: &str, pod: &Pod, node: &str) -> Option<Value> {
        let spec = pod.spec.as_ref()?;
        let image = spec.containers[0].image.as_deref()?;
        let mut secrets = spec.volumes.iter().flatten().filter_map(|it| it.secret.as_ref());
        if secrets.any(|secret| secret.secret_name.as_deref() == Some(MISSING_SECRET)) {
            return waiting_reason(pod).is_none().then(|| statuses::creating(pod));
        }
        let mut inits = spec.init_containers.iter().flatten();
        if inits.any(|init| init.image.as_deref() == Some(FAILING_IMAGE)) {
            return Some(statuses::init_failed(pod, 3));
        }
        let fails = image == MISSING_IMAGE || self.nodes_without_registry.contains(node);
        if fails || (image == SLOW_IMAGE && !self.pulls_finish) {
            if self.pull_steps.get(uid).is_some_and(|last| last.elapsed() < PULL_STEP) {
                return None;
            }
            self.pull_steps.insert(uid.into(), Instant::now());
            return match waiting_reason(pod) {
                Some("ErrImagePull") => Some(statuses::pull_backs_off(pod, image)),
                Some(_) if !fails => None,
                _ => Some(statuses::pull_failed(pod)),
            };
        }
        if image == PROCESS_IMAGE && !self.processes.contains_key(uid) {
            let Ok(child) = command(pod).spawn() else {
                return Some(statuses::ended(pod, 128, "StartError"));
            };
            self.processes.insert(uid.into(), Process(child));
        }
        Some(statuses::running(pod))
    }
}

fn waiting_reason(pod: &Pod) -> Option<&str> {
    let first = pod.status.as_ref()?.container_statuses.as_ref()?.first()?;
    first.state.as_ref()?.waiting.as_ref()?.reason.as_deref()
}

fn command(pod: &Pod) -> Command {
    let spec = pod.spec.as_ref().unwrap();
    let container = &spec.containers[0];
    let mut env = HashMap::new();
    for variable in container.env.iter().flatten() {
        let field = variable.value_from.as_ref().and_then(|source| source.field_ref.as_ref());
        let value = match field.map(|field| field.field_path.as_str()) {
            Some("spec.nodeName") => spec.node_name.clone().unwrap(),
            Some("metadata.name") => pod.name_any(),
            _ => expand(variable.value.as_deref().unwrap_or_default(), &env),
        };
        env.insert(variable.name.clone(), value);
    }
    let argv = container.command.iter().chain(&container.args).flatten();
    let mut argv = argv.map(|arg| expand(arg, &env));
    let mut command = Command::new(argv.next().unwrap_or_default());
    command.args(argv).env_clear().env("PATH", "/usr/bin:/bin").envs(&env);
    command
}

/// As the API documents for `command`: `$(NAME)` is replaced if it is set, and `$$` is a dollar.
fn expand(mut text: &str, env: &HashMap<String, String>) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        let reference = after.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        let (piece, rest) = match reference {
            Some((name, rest)) => (env.get(name).cloned().unwrap_or(format!("$({name})")), rest),
            None => ("$".into(), after.strip_prefix('$').unwrap_or(after)),
        };
        expanded.extend([before, &piece]);
        text = rest;
    }
    expanded + text
}

fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

fn is_worker(pod: &Pod) -> bool {
    pod.labels().contains_key(APPLICATION_LABEL)
}

fn is_live(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && matches!(phase(pod), "Pending" | "Running")
}
