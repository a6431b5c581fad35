//! Turns Node objects into news of racks, drains and losses.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::runtime::watcher::Event as Change;
use tokio::time::Instant;
use wharfinger::message::{Event, NodeState, NodeUpdate};
use wharfinger::transport::Mailbox;

use crate::KubernetesConfig;
use crate::ledger::Ledger;
use crate::node_labels::NodeLabels;

/// An operator's word that the machine is off.
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

pub(crate) struct Nodes {
    rack_label: String,
    unready_grace: Duration,
    mailbox: Mailbox,
    known: HashMap<String, Known>,
    labels: NodeLabels,
    /// When each node that is not ready begins to drain.
    deadlines: BTreeSet<(Instant, String)>,
    /// While a list is coming in, the known nodes that it has yet to show.
    unlisted: Option<HashSet<String>>,
    usable: u32,
    reported_usable: Option<u32>,
}

#[derive(Default)]
struct Known {
    rack: Option<String>,
    /// Present while it is not ready.
    drains_at: Option<Instant>,
    reported: Option<NodeUpdate>,
}

impl Nodes {
    pub(crate) fn new(config: &KubernetesConfig, mailbox: Mailbox) -> Self {
        Self {
            rack_label: config.rack_label.clone(),
            unready_grace: config.unready_grace,
            mailbox,
            known: HashMap::new(),
            labels: NodeLabels::new(config),
            deadlines: BTreeSet::new(),
            unlisted: None,
            usable: 0,
            reported_usable: None,
        }
    }

    pub(crate) fn has_listed(&self) -> bool {
        self.reported_usable.is_some()
    }

    pub(crate) fn labels(&self) -> &NodeLabels {
        &self.labels
    }

    pub(crate) fn handle(&mut self, now: Instant, change: Change<Node>, ledger: &mut Ledger) {
        match change {
            Change::Init => self.unlisted = Some(self.known.keys().cloned().collect()),
            Change::InitApply(node) | Change::Apply(node) => self.see(now, &node, ledger),
            Change::Delete(node) => self.see_gone(&node.name_any(), ledger),
            Change::InitDone => {
                self.unlisted.take().iter().flatten().for_each(|name| self.see_gone(name, ledger));
            }
        }
        self.report_size();
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        while self.wake_at().is_some_and(|at| at <= now)
            && let Some((_, name)) = self.deadlines.pop_first()
        {
            self.report(&name, NodeState::Draining);
            self.report_size();
        }
    }

    pub(crate) fn wake_at(&self) -> Option<Instant> {
        self.deadlines.first().map(|(at, _)| *at)
    }

    fn see(&mut self, now: Instant, node: &Node, ledger: &mut Ledger) {
        let name = node.name_any();
        if let Some(unlisted) = &mut self.unlisted {
            unlisted.remove(&name);
        }
        self.labels.see(node);
        let known = self.known.entry(name.clone()).or_default();
        known.rack = node.labels().get(&self.rack_label).filter(|rack| !rack.is_empty()).cloned();
        if let Some(at) = known.drains_at {
            self.deadlines.remove(&(at, name.clone()));
        }
        let drains_at = known.drains_at.unwrap_or(now + self.unready_grace);
        known.drains_at = (!is_ready(node)).then_some(drains_at);

        let spec = node.spec.as_ref();
        let mut taints = spec.into_iter().flat_map(|spec| spec.taints.iter().flatten());
        if taints.any(|taint| taint.key == OUT_OF_SERVICE) {
            self.lose(&name, "the node is out of service", ledger);
        } else if spec.is_some_and(|spec| spec.unschedulable == Some(true)) {
            self.report(&name, NodeState::Draining);
        } else if let Some(at) = known.drains_at {
            // At the deadline the node is reported as draining and not as lost, since its pods'
            // tolerations decide how long it has to come back.
            self.deadlines.insert((at, name));
        } else {
            self.report(&name, NodeState::Usable);
        }
    }

    fn see_gone(&mut self, name: &str, ledger: &mut Ledger) {
        self.lose(name, "the node was deleted", ledger);
        self.labels.forget(name);
        if let Some(at) = self.known.remove(name).and_then(|known| known.drains_at) {
            self.deadlines.remove(&(at, name.to_owned()));
        }
    }

    fn lose(&mut self, name: &str, why: &str, ledger: &mut Ledger) {
        let reported = self.known.get(name).and_then(|known| known.reported.as_ref());
        if reported.is_none_or(|update| update.state() != NodeState::Lost) {
            // The exits go first, so that they bear the reason.
            ledger.lose_node(&name.into(), why);
        }
        self.report(name, NodeState::Lost);
    }

    fn report(&mut self, name: &str, state: NodeState) {
        let Some(known) = self.known.get_mut(name) else { return };
        let mut update =
            known.rack.iter().fold(NodeUpdate::new(name, state), NodeUpdate::with_rack);
        if state == NodeState::Draining {
            // The drain of a whole host would join the hosts to avoid, and so outdate every pending
            // pod. That of a node only warns its workers, and the scheduler keeps off it anyway.
            update = update.with_node(name);
        }
        let before = known.reported.replace(update.clone());
        if before.as_ref() != Some(&update) {
            let count = |update: &NodeUpdate| u32::from(update.state() == NodeState::Usable);
            self.usable = self.usable + count(&update) - before.as_ref().map_or(0, count);
            self.mailbox.post(Event::Node(update));
        }
    }

    fn report_size(&mut self) {
        // Part of a list would understate the cluster.
        if self.unlisted.is_none() && self.reported_usable.replace(self.usable) != Some(self.usable)
        {
            self.mailbox.post(Event::ClusterSize(self.usable));
        }
    }
}

fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|found| found.type_ == "Ready" && found.status == "True")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::names::AppName;

    /// What is reported of a node that is ready, or not, or deleted, at each of these seconds.
    fn reports(steps: &[(u64, Option<bool>)]) -> Vec<(u64, NodeState)> {
        let (config, mailbox, origin) =
            (KubernetesConfig::new(), Mailbox::default(), Instant::now());
        let mut ledger = Ledger::new(AppName::new("app").unwrap(), &config, mailbox.clone());
        let (mut nodes, mut reports) = (Nodes::new(&config, mailbox.clone()), Vec::new());
        for second in 0..300 {
            let now = origin + Duration::from_secs(second);
            for (_, ready) in steps.iter().filter(|(at, _)| *at == second) {
                let status = if *ready == Some(true) { "True" } else { "Unknown" };
                let status = json!({"conditions": [{"type": "Ready", "status": status}]});
                let node =
                    from_value(json!({"metadata": {"name": "n"}, "status": status})).unwrap();
                let change = if ready.is_some() { Change::Apply } else { Change::Delete };
                nodes.handle(now, change(node), &mut ledger);
            }
            nodes.handle_timeout(now);
            while let Some(event) = mailbox.take() {
                if let Event::Node(update) = event {
                    reports.push((second, update.state()));
                }
            }
        }
        reports
    }

    #[test]
    fn a_node_drains_once_it_has_been_unready_for_the_whole_grace() {
        use NodeState::{Draining, Lost, Usable};
        let (up, down, gone) = (Some(true), Some(false), None);
        assert_eq!(reports(&[(0, up), (1, down), (60, up), (61, down), (120, up)]), [(0, Usable)]);
        assert_eq!(
            reports(&[(0, up), (10, down), (50, down), (80, down), (90, up)]),
            [(0, Usable), (70, Draining), (90, Usable)]
        );
        assert_eq!(reports(&[(0, down), (30, up)]), [(30, Usable)]);
        assert_eq!(reports(&[(0, down), (5, gone), (9, up)]), [(5, Lost), (9, Usable)]);
    }
}
