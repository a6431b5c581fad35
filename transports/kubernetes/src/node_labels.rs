//! The label by which a pod's affinity can name a node.
//!
//! A node's name always serves too, but autoscalers that work from labels cannot follow it.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::KubernetesConfig;
use crate::names::is_label_value;

/// Its value can differ from the node's name, so it is used only where the watch has shown it.
const HOSTNAME: &str = "kubernetes.io/hostname";

pub(crate) struct NodeLabels {
    configured: Option<String>,
    watched: bool,
    /// Every node, with its value of the label.
    values: HashMap<String, Option<String>>,
    /// How many nodes have each value.
    bearers: HashMap<String, u32>,
}

impl NodeLabels {
    pub(crate) fn new(config: &KubernetesConfig) -> Self {
        Self {
            configured: config.host_label.clone(),
            watched: config.node_watch,
            values: HashMap::new(),
            bearers: HashMap::new(),
        }
    }

    pub(crate) fn see(&mut self, node: &Node) {
        self.forget(&node.name_any());
        let value = node.labels().get(self.key()).cloned();
        if let Some(value) = &value {
            *self.bearers.entry(value.clone()).or_default() += 1;
        }
        self.values.insert(node.name_any(), value);
    }

    pub(crate) fn forget(&mut self, node: &str) {
        if let Some(value) = self.values.remove(node).flatten()
            && let Some(count) = self.bearers.remove(&value).filter(|count| *count > 1)
        {
            self.bearers.insert(value, count - 1);
        }
    }

    pub(crate) fn key(&self) -> &str {
        self.configured.as_deref().unwrap_or(HOSTNAME)
    }

    /// The value that `node` has and no other node does, if that is known.
    pub(crate) fn value(&self, node: &str) -> Option<String> {
        match self.values.get(node) {
            Some(value) => value.clone().filter(|value| self.bearers.get(value) == Some(&1)),
            None => (self.configured.is_some() && is_label_value(node)).then(|| node.to_owned()),
        }
    }

    pub(crate) fn may_exist(&self, node: &str) -> bool {
        !self.watched || self.values.contains_key(node)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_value_names_a_node_only_while_no_other_has_it() {
        let mut labels = NodeLabels::new(&KubernetesConfig::new().with_node_watch(true));
        for name in ["a", "a", "b"] {
            let metadata = json!({"name": name, "labels": {HOSTNAME: "same"}});
            labels.see(&from_value(json!({"metadata": metadata})).unwrap());
        }
        assert_eq!(labels.value("a"), None);
        labels.forget("b");
        assert_eq!([labels.value("a"), labels.value("b")], [Some("same".into()), None]);
    }
}
