//! The calls to the API server, and what their errors mean.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::core::Status;
use kube::{Api, Client, Resource, ResourceExt};
use wharfinger::WorkerId;

use crate::KubernetesConfig;
use crate::names::AppName;
use crate::setback::Setback;

pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(40);

const POD_VERBS: [&str; 5] = ["get", "list", "watch", "create", "delete"];
const NODE_VERBS: [&str; 2] = ["list", "watch"];
const LEASE_VERBS: [&str; 4] = ["get", "create", "update", "delete"];

#[derive(Debug)]
pub(crate) enum Call {
    Create(Arc<Pod>),
    /// With no uid, whichever pod of ours has the worker's name.
    Delete {
        uid: Option<String>,
        force: bool,
    },
}

#[derive(Debug)]
pub(crate) enum Reply {
    /// The pod exists, with this uid.
    Created(String),
    /// The pod is shutting down, and has this long.
    Deleting(Duration),
    /// The pod does not exist.
    Gone,
    /// The pod is not admitted for now: a quota is spent, or a webhook is down. Another kind may be.
    Held(String),
    /// The server will never take this pod.
    Refused(String),
    /// The namespace is being deleted.
    NamespaceClosed(String),
    /// The call may or may not have been applied.
    Failed(Setback),
}

/// Why a session cannot begin.
pub(crate) enum Unprepared {
    ForNow(Setback),
    ForGood(String),
}

/// One application's pods on the API server.
#[derive(Clone)]
pub(crate) struct Server {
    client: Client,
    namespace: String,
    app: AppName,
}

impl Server {
    pub(crate) fn new(client: Client, namespace: String, app: AppName) -> Self {
        Self { client, namespace, app }
    }

    pub(crate) fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub(crate) async fn send(self, worker: WorkerId, call: Call) -> Reply {
        let reply = async {
            match call {
                Call::Create(pod) => self.create(&pod).await.unwrap_or_else(create_error),
                Call::Delete { uid, force } => {
                    self.delete(worker, uid, force).await.unwrap_or_else(delete_error)
                }
            }
        };
        let reply = tokio::time::timeout(CALL_TIMEOUT, reply).await;
        reply.unwrap_or_else(|_| Reply::Failed(Setback::timed_out()))
    }

    async fn create(&self, pod: &Pod) -> kube::Result<Reply> {
        let made = match self.pods().create(&PostParams::default(), pod).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {
                match self.pods().get_opt(&pod.name_any()).await? {
                    Some(found) if self.app.identify(&found).is_some() => found,
                    Some(_) => return Ok(Reply::Refused(status.message)),
                    None => return Err(kube::Error::Api(status)),
                }
            }
            result => result?,
        };
        Ok(Reply::Created(made.uid().unwrap_or_default()))
    }

    async fn delete(&self, id: WorkerId, uid: Option<String>, force: bool) -> kube::Result<Reply> {
        let name = self.app.pod_name(id);
        let uid = match uid {
            Some(uid) => Some(uid),
            None => match self.pods().get(&name).await? {
                pod if self.app.identify(&pod).is_some() => pod.uid(),
                _ => return Ok(Reply::Gone),
            },
        };
        let params = DeleteParams {
            grace_period_seconds: force.then_some(0),
            preconditions: Some(Preconditions { uid, resource_version: None }),
            ..DeleteParams::default()
        };
        let left = self.pods().delete(&name, &params).await?.left();
        Ok(match left.and_then(|pod| crate::status::grace(&pod)) {
            Some(grace) if !grace.is_zero() => Reply::Deleting(grace),
            _ => Reply::Gone,
        })
    }

    /// Checks the account's rights, so that a missing one is named at once, and finds the owner.
    pub(crate) async fn prepare(
        self,
        config: KubernetesConfig,
    ) -> Result<Option<OwnerReference>, Unprepared> {
        let steps = async {
            self.check_rights(&config).await?;
            let Some(name) = &config.owner_pod else { return Ok(None) };
            Ok(self.pods().get(name).await.map_err(registration_error)?.owner_ref(&()))
        };
        let result = tokio::time::timeout(CALL_TIMEOUT, steps).await;
        result.unwrap_or_else(|_| Err(Unprepared::ForNow(Setback::timed_out())))
    }

    async fn check_rights(&self, config: &KubernetesConfig) -> Result<(), Unprepared> {
        let here = Some(&self.namespace);
        let mut rights = Vec::from(POD_VERBS.map(|verb| (verb, "", "pods", here)));
        if config.node_watch {
            rights.extend(NODE_VERBS.map(|verb| (verb, "", "nodes", None)));
        }
        if config.lease.is_some() {
            rights.extend(LEASE_VERBS.map(|verb| (verb, "coordination.k8s.io", "leases", here)));
        }
        let reviews = rights.into_iter().map(|(verb, group, resource, namespace)| async move {
            let mut review = SelfSubjectAccessReview::default();
            review.spec.resource_attributes = Some(ResourceAttributes {
                verb: Some(verb.into()),
                resource: Some(resource.into()),
                group: Some(group.into()),
                namespace: namespace.cloned(),
                ..ResourceAttributes::default()
            });
            let denied = match Api::all(self.client.clone()).create(&<_>::default(), &review).await
            {
                Ok(review) => review.status.is_some_and(|status| !status.allowed),
                // A cluster that forbids the question may still allow the call.
                Err(kube::Error::Api(status)) if status.is_forbidden() => false,
                Err(error) => return Err(registration_error(error)),
            };
            Ok(denied.then(|| format!("{verb} {resource}")))
        });
        let missing: Vec<_> = try_join_all(reviews).await?.into_iter().flatten().collect();
        if missing.is_empty() {
            return Ok(());
        }
        Err(Unprepared::ForGood(format!(
            "to run workers in namespace `{}`, the account needs the right to {}",
            self.namespace,
            missing.join(", ")
        )))
    }
}

fn registration_error(error: kube::Error) -> Unprepared {
    match error {
        kube::Error::Api(status) if matches!(status.code, 401 | 403 | 404) => {
            Unprepared::ForGood(status.message)
        }
        error => Unprepared::ForNow(Setback::of(&error)),
    }
}

fn create_error(error: kube::Error) -> Reply {
    let kube::Error::Api(status) = &error else { return failure(&error) };
    // The pod's name would make each worker's reason a different one.
    let reason = status.message.split_once(" is forbidden: ").map_or(&*status.message, |s| s.1);
    // A server that has just started refuses so, until it has read its quotas and roles.
    let warming_up = ["status unknown for quota", "not yet ready", "cannot create resource"];
    match status.code {
        403 if reason.starts_with("exceeded quota") => Reply::Held(reason.into()),
        403 if has_cause(status, "NamespaceTerminating") => Reply::NamespaceClosed(reason.into()),
        403 if warming_up.iter().any(|sign| reason.contains(sign)) => failure(&error),
        401 | 408 | 409 | 429 => failure(&error),
        400..500 => Reply::Refused(status.message.clone()),
        _ if ["failed calling webhook", "admission webhook"]
            .iter()
            .any(|it| reason.contains(it)) =>
        {
            Reply::Held(reason.into())
        }
        _ => failure(&error),
    }
}

fn delete_error(error: kube::Error) -> Reply {
    match &error {
        // A conflict means that the name now belongs to another uid.
        kube::Error::Api(status) if status.is_not_found() || status.is_conflict() => Reply::Gone,
        _ => failure(&error),
    }
}

fn has_cause(status: &Status, reason: &str) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == reason)
}

fn failure(error: &kube::Error) -> Reply {
    Reply::Failed(Setback::of(error))
}
