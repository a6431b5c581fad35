//! The names and labels that tie a pod to an application's worker.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use wharfinger::{ProfileId, WorkerId};

use crate::Error;

/// The label that holds the application's name. It selects all of the application's worker pods.
pub const APPLICATION_LABEL: &str = "wharfinger/application";
/// The label that holds a pod's worker id.
pub const WORKER_LABEL: &str = "wharfinger/worker";
/// The label that holds a pod's profile id.
pub const PROFILE_LABEL: &str = "wharfinger/profile";

/// Names the worker's container among sidecars, for us and for `kubectl logs`.
pub(crate) const WORKER_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

const INFIX: &str = "-worker-";
const MAX_LABEL: usize = 63;
const MAX_SUBDOMAIN: usize = 253;

/// An application's name, from which its pods' names follow.
#[derive(Clone, Debug)]
pub(crate) struct AppName(String);

impl AppName {
    pub(crate) fn new(name: &str) -> Result<Self, Error> {
        check_dns_label("application name", name).map(|()| Self(name.to_owned()))
    }

    pub(crate) fn selector(&self) -> String {
        format!("{APPLICATION_LABEL}={}", self.0)
    }

    /// It has a prefix, since other programs keep Leases in the namespace too.
    pub(crate) fn lease_name(&self) -> String {
        format!("wharfinger-{}", self.0)
    }

    pub(crate) fn pod_name(&self, worker: WorkerId) -> String {
        format!("{}{INFIX}{worker}", self.0)
    }

    pub(crate) fn labels(&self, worker: WorkerId, profile: ProfileId) -> BTreeMap<String, String> {
        BTreeMap::from([
            (APPLICATION_LABEL.into(), self.0.clone()),
            (WORKER_LABEL.into(), worker.to_string()),
            (PROFILE_LABEL.into(), profile.to_string()),
        ])
    }

    /// The worker that `pod` is, if it is one of ours. A copy under another name is not.
    pub(crate) fn identify(&self, pod: &Pod) -> Option<(WorkerId, ProfileId)> {
        let name = pod.metadata.name.as_deref()?;
        let worker = name.strip_prefix(&self.0)?.strip_prefix(INFIX)?.parse().ok()?;
        let profile = pod.labels().get(PROFILE_LABEL).and_then(|number| number.parse().ok());
        (*pod.labels().get(APPLICATION_LABEL)? == self.0)
            .then_some((worker, profile.map(ProfileId::new).unwrap_or_default()))
    }
}

pub(crate) fn check_dns_label(what: &str, text: &str) -> Result<(), Error> {
    if text.len() <= MAX_LABEL && is_dns_part(text) {
        return Ok(());
    }
    let rule = "must be 1 to 63 lower-case letters, digits and inner dashes";
    Err(Error::invalid(what, text, rule))
}

pub(crate) fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= MAX_SUBDOMAIN && text.split('.').all(is_dns_part)
}

pub(crate) fn is_label_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_label_value(name),
        None => is_label_value(text),
    }
}

/// Whether `text` is a label value other than the empty one.
pub(crate) fn is_label_value(text: &str) -> bool {
    text.len() <= MAX_LABEL && is_word(text, "-_.")
}

fn is_dns_part(text: &str) -> bool {
    is_word(text, "-") && !text.contains(|c: char| c.is_ascii_uppercase())
}

/// Letters and digits, with `joiners` between them.
fn is_word(text: &str, joiners: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || joiners.contains(c))
}
