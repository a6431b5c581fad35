//! Answers "which containers does the application have?" without burying live ones.
//!
//! A restarted manager learns of containers only as their nodes report in, so its list starts out
//! short. We hold the answer back until the list is whole, or the missing nodes have had as long
//! as YARN itself gives a silent node. Even then a container that is missing is asked after at its
//! node, because under federation the list covers only one of the sub-clusters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use wharfinger::message::{Event, ListId};

use super::nodes::{Job, Nodes};
use crate::proto;

const INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct RollCall {
    /// Granted or inherited, and neither ended nor released. Each with its node's address.
    live: BTreeMap<proto::ContainerId, String>,
    open: Option<Open>,
}

#[derive(Debug)]
struct Open {
    id: ListId,
    next_look: Instant,
    deadline: Instant,
    inquiry: Option<Inquiry>,
}

/// A question to the nodes of the containers that the manager does not list.
#[derive(Debug)]
struct Inquiry {
    /// Those that no node has said to be running.
    unconfirmed: BTreeSet<proto::ContainerId>,
    running: Receiver<proto::ContainerId>,
}

impl Inquiry {
    /// The containers that are gone, once every node has answered or failed to.
    fn outcome(&mut self) -> Option<&BTreeSet<proto::ContainerId>> {
        loop {
            match self.running.try_recv() {
                Ok(id) => self.unconfirmed.remove(&id),
                Err(TryRecvError::Empty) => return None,
                Err(TryRecvError::Disconnected) => return Some(&self.unconfirmed),
            };
        }
    }
}

impl RollCall {
    pub(super) fn add(&mut self, container: &proto::Container) {
        self.live.insert(container.id, container.node.address());
    }

    pub(super) fn remove(&mut self, id: &proto::ContainerId) {
        self.live.remove(id);
    }

    pub(super) fn live(&self) -> BTreeSet<proto::ContainerId> {
        self.live.keys().copied().collect()
    }

    /// A newer request replaces an open one, and keeps its deadline.
    pub(super) fn open(&mut self, id: ListId, patience: Duration) {
        let now = Instant::now();
        let (deadline, inquiry) =
            self.open.take().map_or((now + patience, None), |open| (open.deadline, open.inquiry));
        self.open = Some(Open { id, next_look: now, deadline, inquiry });
    }

    /// Gives the nodes their whole time again, because the manager has restarted again.
    pub(super) fn prolong(&mut self, patience: Duration) {
        if let Some(open) = self.open.take() {
            self.open(open.id, patience);
        }
    }

    pub(super) fn take_turn(&mut self) -> bool {
        let now = Instant::now();
        let due = self.open.as_mut().filter(|open| open.next_look <= now);
        due.map(|open| open.next_look = now + INTERVAL).is_some()
    }

    /// `listed` is the manager's list, and `expected` what was live when it was asked for. A
    /// heartbeat has come in since, so exits that the list already reflects have been reported.
    pub(super) fn close(
        &mut self,
        attempt: proto::AttemptId,
        expected: &BTreeSet<proto::ContainerId>,
        listed: &BTreeSet<proto::ContainerId>,
        nodes: &Arc<Nodes>,
    ) -> Option<Event> {
        let open = self.open.as_mut()?;
        let missing: BTreeSet<_> =
            expected.difference(listed).copied().filter(|id| self.live.contains_key(id)).collect();
        if !missing.is_empty() {
            if Instant::now() < open.deadline {
                return None;
            }
            let inquiry = open.inquiry.get_or_insert_with(|| {
                let (answer, running) = mpsc::channel();
                for id in &missing {
                    nodes.enqueue(self.live[id].clone(), Job::Check(*id, answer.clone()));
                }
                Inquiry { unconfirmed: missing.clone(), running }
            });
            let gone = inquiry.outcome()?;
            self.live.retain(|id, _| !(gone.contains(id) && missing.contains(id)));
        }
        let open = self.open.take()?;
        // Add only earlier attempts' containers. This attempt's unknown ones are the master itself
        // and grants that have yet to arrive.
        let strays =
            listed.iter().filter(|id| id.attempt != attempt && !self.live.contains_key(id));
        Some(Event::Listed(
            open.id,
            self.live.keys().chain(strays).map(|id| id.to_core()).collect(),
        ))
    }
}
