//! What the cluster keeps for one application.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::record::Serial;
use super::table::Table;
use crate::cluster::scheduler::{Lane, TenantKey};
use crate::model::message::{BatchId, Create, Event, FinalReport, ListId};
use crate::model::{ContainerId, HostId, HostName, Map, OrderedSet, Resources};

#[derive(Debug, Default, PartialEq)]
pub(super) enum Phase {
    /// The attempt has yet to register.
    #[default]
    New,
    Registered,
    /// The manager has restarted since the attempt registered.
    Forgotten,
    /// The attempt is over, for this reason.
    ShutDown(&'static str),
    /// The finish is confirmed once nothing is held.
    Finished(FinalReport),
}

#[derive(Default)]
pub(super) struct Application {
    /// `None` once it has finished and holds nothing.
    pub(super) tenant: Option<TenantKey>,
    pub(super) attempt: u32,
    pub(super) phase: Phase,
    /// Events that can be polled.
    pub(super) inbox: VecDeque<Event>,
    /// Events that wait for the next heartbeat or registration.
    pub(super) news: Vec<Event>,
    /// Containers whose grants wait for the next heartbeat.
    pub(super) allocated: Vec<Serial>,
    /// The last batch that was applied, and what went back with it.
    pub(super) last_reply: Option<(BatchId, Vec<Event>)>,
    /// The attempt and id of the last applied batch. It is kept through a manager restart, since an
    /// older batch may still arrive afterwards.
    pub(super) last_applied: Option<(u32, BatchId)>,
    /// Ask view: the latest list that was asked for. It follows the next heartbeat.
    pub(super) list: Option<ListId>,
    /// Containers that are held or remembered.
    pub(super) serials: Map<ContainerId, Serial>,
    pub(super) held: BTreeSet<Serial>,
    pub(super) blacklist: OrderedSet<HostName>,
    /// Ask view, in the order in which they are served. A table's position is its lane.
    pub(super) tables: Vec<Table>,
    /// Create view: the workers that wait for room.
    pub(super) pending: BTreeMap<Lane, (Serial, Create)>,
    /// Offer view: what was declined on each host.
    pub(super) declined: Map<HostId, Resources>,
    pub(super) suppressed: bool,
}

impl Application {
    /// Whether the attempt has registered at some time, and is still going.
    pub(super) fn is_attached(&self) -> bool {
        matches!(self.phase, Phase::Registered | Phase::Forgotten)
    }

    /// Drops the queued events, except for exits that the application may not have seen. Real nodes
    /// report those again.
    pub(super) fn keep_exits(&mut self) {
        self.news.extend(self.last_reply.take().into_iter().flat_map(|(_, reply)| reply));
        self.news.retain(is_exit);
    }
}

pub(super) fn is_exit(event: &Event) -> bool {
    matches!(event, Event::Exited(..))
}
