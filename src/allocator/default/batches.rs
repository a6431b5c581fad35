//! The batch in flight, and the changes that wait for the next one.
//!
//! Invariant: one batch is out at a time, and it is frozen until its fate is known. Sending it
//! again sends the same batch under the same id.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use crate::model::message::{Ask, Batch, BatchBody, BatchId, BatchItem};
use crate::model::{ContainerId, HostId, HostName, Map, OrderedSet, Time, Topology, clip, doubled};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Batches {
    /// The batch that is out, and when it goes again.
    frozen: Option<(Batch, Time)>,
    last_id: u64,
    failures: u32,
    last_error: Option<String>,
    heartbeat_wanted: bool,
    progress: f32,
    asks_changed: bool,
    releases: Vec<ContainerId>,
    /// Hosts whose place on the manager's blacklist may have to change.
    changed_hosts: OrderedSet<HostId>,
    /// The spellings under which each host is on the manager's blacklist.
    listed: Map<HostId, SmallVec<[HostName; 1]>>,
    /// Whether the manager may have lost its blacklist.
    blacklist_in_doubt: bool,
}

impl Batches {
    #[inline]
    pub(super) fn request_heartbeat(&mut self, progress: f32) {
        self.progress = progress;
        self.heartbeat_wanted = self.frozen.is_none();
    }

    pub(super) fn note_changed_asks(&mut self) {
        self.asks_changed = true;
    }

    pub(super) fn note_changed_hosts(&mut self, hosts: OrderedSet<HostId>) {
        self.changed_hosts.extend(hosts);
    }

    pub(super) fn add_release(&mut self, container: ContainerId) {
        self.releases.push(container);
    }

    #[inline]
    pub(super) fn is_due(&self, now: Time) -> bool {
        match &self.frozen {
            Some((_, resend_at)) => *resend_at <= now,
            None => self.heartbeat_wanted || self.may_have_changes(),
        }
    }

    /// Whether the next batch is a new one, and may need a body.
    #[inline]
    pub(super) fn may_have_changes(&self) -> bool {
        self.frozen.is_none()
            && (self.asks_changed || !self.releases.is_empty() || !self.changed_hosts.is_empty())
    }

    /// Takes the waiting releases and blacklist changes. The caller adds the asks.
    pub(super) fn take_changes(
        &mut self,
        avoided: &OrderedSet<HostId>,
        topology: &Topology,
    ) -> BatchBody {
        self.asks_changed = false;
        let mut body =
            BatchBody { releases: mem::take(&mut self.releases), ..BatchBody::default() };
        let in_doubt = mem::take(&mut self.blacklist_in_doubt);
        for host in self.changed_hosts.drain(..) {
            if !avoided.contains(&host) {
                body.removals.extend(self.listed.remove(&host).into_iter().flatten());
                continue;
            }
            let (name, spellings) = (topology.name(host), self.listed.entry(host).or_default());
            let known = spellings.iter().any(|spelling| spelling.is_spelt_like(name));
            if !known {
                spellings.push(name.clone());
            }
            if !known || in_doubt {
                body.additions.push(name.clone());
            }
        }
        body.additions.sort();
        body.removals.sort();
        body
    }

    /// The frozen batch again, or else a new one if there is a `body` or a heartbeat is wanted.
    #[inline]
    pub(super) fn send(
        &mut self,
        body: Option<Arc<BatchBody>>,
        incarnation: u32,
        resend_at: Time,
    ) -> Option<Batch> {
        if let Some((batch, at)) = &mut self.frozen {
            *at = resend_at;
            return Some(batch.clone());
        }
        let wanted = mem::take(&mut self.heartbeat_wanted) || body.is_some();
        wanted.then(|| self.freeze(body, incarnation, resend_at))
    }

    #[inline(always)]
    fn freeze(&mut self, body: Option<Arc<BatchBody>>, incarnation: u32, send_at: Time) -> Batch {
        // Ids start above those of any earlier incarnation.
        self.last_id =
            self.last_id.max(u64::from(incarnation.saturating_sub(1)) << 32).saturating_add(1);
        let batch = Batch::new(BatchId(self.last_id)).with_progress(self.progress).with_body(body);
        self.frozen = Some((batch.clone(), send_at));
        batch
    }

    #[inline]
    pub(super) fn is_out(&self, id: BatchId) -> bool {
        self.frozen.as_ref().is_some_and(|(batch, _)| batch.id() == id)
    }

    /// Ends the wait for the batch that is out, and returns it.
    #[inline]
    pub(super) fn thaw(&mut self) -> Option<Batch> {
        if self.failures > 0 {
            (self.failures, self.last_error) = (0, None);
        }
        self.frozen.take().map(|(batch, _)| batch)
    }

    /// Has the batch that is out go again, after a wait that doubles.
    pub(super) fn retry(&mut self, now: Time, why: &str) {
        if let Some((_, at)) = &mut self.frozen {
            *at = now + doubled(FIRST_RETRY, self.failures, SLOWEST_RETRY);
        }
        self.failures = self.failures.saturating_add(1);
        self.last_error = Some(clip(why, 1024).to_owned());
    }

    /// Removes `item` from the unanswered batch, which is then sent again. Returns whether that
    /// changed the batch.
    pub(super) fn reject(
        &mut self,
        now: Time,
        item: &BatchItem,
        why: &str,
        incarnation: u32,
    ) -> bool {
        let Some(before) = self.frozen.as_ref().map(|(batch, _)| batch.body()) else {
            return false;
        };
        let mut body = before.clone();
        match item {
            BatchItem::Profile(id) => {
                for ask in body.asks.iter_mut().filter(|ask| ask.profile() == *id) {
                    *ask = Ask::new(*id, ask.relax(), ask.location().clone(), 0);
                }
            }
            BatchItem::Release(container) => body.releases.retain(|other| other != container),
            BatchItem::Blacklist(host) => {
                body.additions.retain(|other| other != host);
                body.removals.retain(|other| other != host);
            }
        }
        let refused = body != before;
        // A manager that rejects even the zeros gets no rows of that profile at all.
        if let (false, BatchItem::Profile(id)) = (refused, item) {
            body.asks.retain(|ask| ask.profile() != *id);
        }
        if body == before {
            self.retry(now, why);
        } else {
            self.freeze(Some(body.into()), incarnation, now);
        }
        refused
    }

    /// Drops what is out and queued, and has the whole blacklist go again.
    pub(super) fn start_afresh(&mut self, avoided: &OrderedSet<HostId>, topology: &Topology) {
        // The removals in the dropped batch may never have arrived.
        for name in self.thaw().iter().flat_map(|batch| batch.blacklist_removals()) {
            if let Some(host) = topology.host_id(name) {
                self.listed.entry(host).or_default().push(name.clone());
                self.changed_hosts.insert(host);
            }
        }
        self.changed_hosts.extend(avoided);
        self.blacklist_in_doubt = !avoided.is_empty();
        self.releases.clear();
    }

    pub(super) fn resend_at(&self) -> Option<Time> {
        self.frozen.as_ref().map(|(_, at)| *at).filter(|at| *at < Time::MAX)
    }

    /// The hosts that are on the manager's blacklist, or that it has yet to put there or take off.
    pub(super) fn hosts_in_use(&self, topology: &Topology) -> impl Iterator<Item = HostId> {
        let removals = self.frozen.iter().flat_map(|(batch, _)| batch.blacklist_removals());
        let listed = self.listed.keys().chain(&self.changed_hosts).copied();
        listed.chain(removals.filter_map(|name| topology.host_id(name)))
    }

    /// Why the batch that is out has not been applied.
    pub(super) fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    pub(super) fn has_begun(&self) -> bool {
        self.last_id > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send_changes(batches: &mut Batches) -> Option<Batch> {
        let body = batches
            .may_have_changes()
            .then(|| batches.take_changes(&OrderedSet::default(), &Topology::new()));
        batches.send(body.map(Arc::new), 1, Time::MAX)
    }

    #[test]
    fn changes_wait_behind_a_batch_of_unknown_fate() {
        let mut batches = Batches::default();
        batches.add_release(1.into());
        let first = send_changes(&mut batches);
        batches.add_release(2.into());
        batches.retry(Time::ZERO, "timed out");
        assert!(!batches.is_due(Time::ZERO) && batches.is_due(Time::from_millis(100)));
        assert_eq!(send_changes(&mut batches), first);
        batches.thaw();
        assert_eq!(send_changes(&mut batches).unwrap().releases(), [2.into()]);
    }

    #[test]
    fn the_rest_of_a_rejected_batch_goes_at_once_under_a_new_id() {
        let mut batches = Batches::default();
        [1, 2].into_iter().for_each(|id| batches.add_release(id.into()));
        let first = send_changes(&mut batches).unwrap();
        assert!(batches.reject(Time::ZERO, &BatchItem::Release(1.into()), "not yours", 1));
        assert!(batches.is_due(Time::ZERO) && !batches.is_out(first.id()));
        assert_eq!(send_changes(&mut batches).unwrap().releases(), [2.into()]);
    }
}
