//! Answers "which containers does the application have?" without burying live ones.
//!
//! A restarted manager learns of containers only as their nodes report in, so its list starts out
//! short. We hold the answer back until the list is whole, or the missing nodes have had as long
//! as YARN itself gives a silent node.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use wharfinger::message::{Event, ListId};

use crate::proto;

const INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct RollCall {
    /// Granted or inherited, and neither ended nor released.
    pub(super) live: BTreeSet<proto::ContainerId>,
    open: Option<Open>,
}

#[derive(Debug)]
struct Open {
    id: ListId,
    next_look: Instant,
    deadline: Instant,
}

impl RollCall {
    /// A newer request replaces an open one, and keeps its deadline.
    pub(super) fn open(&mut self, id: ListId, patience: Duration) {
        let now = Instant::now();
        let deadline = self.open.as_ref().map_or(now + patience, |open| open.deadline);
        self.open = Some(Open { id, next_look: now, deadline });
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
    ) -> Option<Event> {
        let missing: BTreeSet<_> =
            expected.difference(listed).filter(|id| self.live.contains(id)).collect();
        let open =
            self.open.take_if(|open| missing.is_empty() || open.deadline <= Instant::now())?;
        self.live.retain(|id| !missing.contains(id));
        // Of this attempt's other containers, one is the master and the rest are grants on their way.
        let strays = listed.iter().filter(|id| id.attempt != attempt && !self.live.contains(id));
        Some(Event::Listed(
            open.id,
            self.live.iter().chain(strays).map(|id| id.to_core()).collect(),
        ))
    }
}
