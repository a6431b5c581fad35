//! Turns Node objects into news of racks, drains and losses.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::runtime::watcher::Event as Change;
use wharfinger::message::{Event, NodeState, NodeUpdate};

use crate::ledger::Ledger;
use crate::mailbox::Mailbox;

/// An operator's word that the machine is off.
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

pub(crate) struct Nodes {
    rack_label: String,
    mailbox: Mailbox,
    known: HashMap<String, NodeUpdate>,
    /// While a list is coming in, the known nodes that it has yet to show.
    unlisted: Option<HashSet<String>>,
    usable: u32,
    reported_usable: Option<u32>,
}

impl Nodes {
    pub(crate) fn new(rack_label: String, mailbox: Mailbox) -> Self {
        let known = HashMap::new();
        Self { rack_label, mailbox, known, unlisted: None, usable: 0, reported_usable: None }
    }

    pub(crate) fn has_listed(&self) -> bool {
        self.reported_usable.is_some()
    }

    pub(crate) fn handle(&mut self, change: Change<Node>, ledger: &mut Ledger) {
        match change {
            Change::Init => self.unlisted = Some(self.known.keys().cloned().collect()),
            Change::InitApply(node) | Change::Apply(node) => self.see(&node, ledger),
            Change::Delete(node) => self.see_gone(&node.name_any(), ledger),
            Change::InitDone => {
                self.unlisted.take().iter().flatten().for_each(|name| self.see_gone(name, ledger));
            }
        }
        // Part of a list would understate the cluster.
        if self.unlisted.is_none() && self.reported_usable.replace(self.usable) != Some(self.usable)
        {
            self.mailbox.post(Event::ClusterSize(self.usable));
        }
    }

    fn see(&mut self, node: &Node, ledger: &mut Ledger) {
        let name = node.name_any();
        if let Some(unlisted) = &mut self.unlisted {
            unlisted.remove(&name);
        }
        let rack = node.labels().get(&self.rack_label).filter(|rack| !rack.is_empty());
        let update = NodeUpdate::new(&name, state(node));
        let update = rack.into_iter().fold(update, NodeUpdate::with_rack);
        let before = self.known.insert(name, update.clone());
        self.report(before, update, "the node is out of service", ledger);
    }

    fn see_gone(&mut self, name: &str, ledger: &mut Ledger) {
        let before = self.known.remove(name);
        self.report(before, NodeUpdate::new(name, NodeState::Lost), "the node was deleted", ledger);
    }

    fn report(
        &mut self,
        before: Option<NodeUpdate>,
        update: NodeUpdate,
        why_lost: &str,
        ledger: &mut Ledger,
    ) {
        if before.as_ref() == Some(&update) {
            return;
        }
        let count = |update: &NodeUpdate| u32::from(update.state() == NodeState::Usable);
        self.usable = self.usable + count(&update) - before.as_ref().map_or(0, count);
        if update.state() == NodeState::Lost {
            ledger.lose_node(update.host(), why_lost);
        }
        self.mailbox.post(Event::Node(update));
    }
}

/// A node that is not ready only drains: its pods' tolerations say how long it has to come back.
fn state(node: &Node) -> NodeState {
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let cordoned = node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
    if taints.any(|taint| taint.key == OUT_OF_SERVICE) {
        NodeState::Lost
    } else if !cordoned && conditions.any(|found| found.type_ == "Ready" && found.status == "True")
    {
        NodeState::Usable
    } else {
        NodeState::Draining
    }
}
