//! Which call goes to the API server next, and when.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use tokio::time::Instant;
use wharfinger::{ProfileId, WorkerId};

use crate::KubernetesConfig;
use crate::backoff::Backoff;
use crate::setback::Setback;

/// The creates and deletes that the server has yet to confirm.
///
/// A worker has one call open at a time. No create goes before every earlier delete is confirmed,
/// so a replacement never lives beside the pod that it replaces.
pub(crate) struct Outbox {
    batch_size: usize,
    batch_interval: Duration,
    max_backoff: Duration,
    next_turn: Turn,
    creates: HashMap<WorkerId, Creation>,
    lanes: BTreeMap<ProfileId, Lane>,
    deletes: BTreeMap<Turn, WorkerId>,
    delete_turns: HashMap<WorkerId, Turn>,
    open: HashSet<WorkerId>,
    batch_room: usize,
    batch_end: Option<Instant>,
    server: Backoff,
    /// Whether the latest failure was one to reach the server at all.
    cut_off: bool,
}

type Turn = u64;

struct Creation {
    turn: Turn,
    profile: ProfileId,
    pod: Arc<Pod>,
}

/// One profile's creates. A quota or a webhook that stops its pods may still admit others.
struct Lane {
    queue: BTreeMap<Turn, WorkerId>,
    admission: Backoff,
}

pub(crate) enum Next {
    Create(Arc<Pod>),
    Delete,
}

impl Outbox {
    pub(crate) fn new(config: &KubernetesConfig) -> Self {
        Self {
            batch_size: config.batch_size,
            batch_interval: config.batch_interval,
            max_backoff: config.max_backoff,
            next_turn: 0,
            creates: HashMap::new(),
            lanes: BTreeMap::new(),
            deletes: BTreeMap::new(),
            delete_turns: HashMap::new(),
            open: HashSet::new(),
            batch_room: 0,
            batch_end: None,
            server: Backoff::new(config.max_backoff),
            cut_off: false,
        }
    }

    pub(crate) fn queue_create(&mut self, worker: WorkerId, profile: ProfileId, pod: Pod) {
        let turn = self.take_turn();
        let empty = || Lane { queue: BTreeMap::new(), admission: Backoff::new(self.max_backoff) };
        self.lanes.entry(profile).or_insert_with(empty).queue.insert(turn, worker);
        self.creates.insert(worker, Creation { turn, profile, pod: Arc::new(pod) });
    }

    pub(crate) fn drop_create(&mut self, worker: WorkerId) {
        if let Some(creation) = self.creates.remove(&worker)
            && let Some(lane) = self.lanes.get_mut(&creation.profile)
        {
            lane.queue.remove(&creation.turn);
            if lane.queue.is_empty() {
                self.lanes.remove(&creation.profile);
            }
        }
    }

    pub(crate) fn queue_delete(&mut self, worker: WorkerId) {
        if !self.delete_turns.contains_key(&worker) {
            let turn = self.take_turn();
            self.delete_turns.insert(worker, turn);
            self.deletes.insert(turn, worker);
        }
    }

    pub(crate) fn drop_delete(&mut self, worker: WorkerId) {
        if let Some(turn) = self.delete_turns.remove(&worker) {
            self.deletes.remove(&turn);
        }
    }

    /// The next call that may go. It stays queued until it is dropped.
    pub(crate) fn next(&mut self, now: Instant) -> Option<(WorkerId, Next)> {
        if self.open.len() >= self.batch_size || self.server.paused_until(now).is_some() {
            return None;
        }
        let delete = self.deletes.values().find(|worker| !self.open.contains(worker));
        let (worker, next) = match delete {
            Some(&worker) => (worker, Next::Delete),
            None => self.next_create(now)?,
        };
        self.open.insert(worker);
        Some((worker, next))
    }

    fn next_create(&mut self, now: Instant) -> Option<(WorkerId, Next)> {
        let barrier = self.deletes.keys().next().copied().unwrap_or(Turn::MAX);
        let heads = self.lanes.values().filter(|lane| lane.admission.paused_until(now).is_none());
        let heads = heads.filter_map(|lane| {
            // After a failure, send one call at a time until one shows that the trouble is over.
            let probing = lane.admission.reason().or(self.server.reason()).is_some();
            let mut candidates =
                lane.queue.range(..barrier).take(if probing { 1 } else { usize::MAX });
            candidates.find(|(_, worker)| !self.open.contains(worker))
        });
        let (_, &worker) = heads.min()?;
        if self.batch_end.is_none_or(|end| end <= now) {
            (self.batch_room, self.batch_end) = (self.batch_size, Some(now + self.batch_interval));
        }
        self.batch_room = self.batch_room.checked_sub(1)?;
        Some((worker, Next::Create(self.creates.get(&worker)?.pod.clone())))
    }

    /// When [`next`](Self::next) may have more, even if no call is answered.
    pub(crate) fn wake_at(&self, now: Instant) -> Option<Instant> {
        let batch = self.batch_end.filter(|end| *end > now && self.batch_room == 0);
        let held = self.lanes.values().map(|lane| lane.admission.paused_until(now));
        self.server.paused_until(now).or_else(|| held.chain([batch]).flatten().min())
    }

    /// The server gave a firm answer to the worker's call.
    pub(crate) fn answered(&mut self, now: Instant, worker: WorkerId) {
        self.open.remove(&worker);
        self.server.succeed(now);
    }

    /// The worker's call failed. Everything pauses.
    pub(crate) fn failed(&mut self, now: Instant, worker: WorkerId, setback: &Setback) {
        self.open.remove(&worker);
        self.server.fail(now, &setback.reason, setback.pause);
        self.cut_off = setback.cut_off;
    }

    /// The back-off of the profile of a worker that is yet to be created.
    pub(crate) fn admission(&mut self, worker: WorkerId) -> Option<&mut Backoff> {
        Some(&mut self.lanes.get_mut(&self.creates.get(&worker)?.profile)?.admission)
    }

    /// Tries the held profiles again soon, since a pod has given its share of the quota back.
    pub(crate) fn room_freed(&mut self, now: Instant) {
        for lane in self.lanes.values_mut() {
            if let Some(reason) = lane.admission.reason().map(str::to_owned) {
                lane.admission.reset();
                lane.admission.fail(now, &reason, Duration::ZERO);
            }
        }
    }

    /// The trouble that holds the worker's create back, if any does.
    pub(crate) fn hindrance(&self, worker: WorkerId) -> Option<&str> {
        let lane = self.lanes.get(&self.creates.get(&worker)?.profile)?;
        self.server.reason().or(lane.admission.reason())
    }

    /// Why the server cannot be reached, if calls are waiting for it.
    pub(crate) fn trouble(&self) -> Option<&str> {
        self.server.reason().filter(|_| self.cut_off && !self.is_idle())
    }

    pub(crate) fn uncreated(&self) -> Vec<WorkerId> {
        self.lanes.values().flat_map(|lane| lane.queue.values().copied()).collect()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.open.is_empty() && self.creates.is_empty() && self.deletes.is_empty()
    }

    fn take_turn(&mut self) -> Turn {
        self.next_turn += 1;
        self.next_turn
    }
}
