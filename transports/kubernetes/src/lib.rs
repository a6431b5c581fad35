//! Runs a [`wharfinger`] application's workers as Kubernetes pods.
//!
//! [`Kubernetes`] is a [`ResourceManager`](wharfinger::transport::ResourceManager) with the create
//! view: each wanted worker becomes a pod, and a watch reports what becomes of it.
//! [`KubernetesConfig`] says what the pods look like.
//!
//! The program that links this crate picks the API version, by depending on `k8s-openapi` with a
//! feature such as `latest`. The account needs `get`, `list`, `watch`, `create` and `delete` on the
//! pods of one namespace.

mod backoff;
mod calls;
mod config;
mod error;
mod kubeconfig;
mod lease;
mod ledger;
mod names;
mod node_labels;
mod nodes;
mod outbox;
mod pod;
mod proxy;
mod setback;
mod status;
mod task;
mod transport;
mod watch;

pub use config::KubernetesConfig;
pub use error::Error;
pub use names::{APPLICATION_LABEL, PROFILE_LABEL, WORKER_LABEL};
pub use transport::Kubernetes;
pub use {k8s_openapi, kube};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/kubernetes.md")]
struct Manual;
