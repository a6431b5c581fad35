//! Builds each batch, and keeps it frozen until its fate is known.

use std::time::Duration;

use smallvec::SmallVec;

use super::DefaultAllocator;
use super::ledger::State;
use crate::model::message::{
    Ask, Batch, BatchBody, BatchId, BatchItem, BatchOutcome, Request, View,
};
use crate::model::{ContainerId, HostId, HostName, Map, OrderedSet, Time, clip, doubled};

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
    pub(super) releases: Vec<ContainerId>,
    pub(super) rows_in_doubt: bool,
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

    pub(super) fn blacklist_changed(&mut self, host: HostId) {
        self.changed_hosts.insert(host);
    }

    pub(super) fn resend_at(&self) -> Option<Time> {
        self.frozen.as_ref().map(|(_, at)| *at).filter(|at| *at < Time::MAX)
    }

    /// Why the batch that is out has not been applied.
    pub(super) fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    pub(super) fn has_begun(&self) -> bool {
        self.last_id > 0
    }

    /// Ids start above those of any earlier incarnation.
    #[inline]
    fn next_batch(&mut self, incarnation: u32) -> Batch {
        self.last_id =
            self.last_id.max(u64::from(incarnation.saturating_sub(1)) << 32).saturating_add(1);
        Batch::new(BatchId(self.last_id)).with_progress(self.progress)
    }
}

impl DefaultAllocator {
    #[inline]
    pub(super) fn batch_is_due(&self) -> bool {
        match &self.batches.frozen {
            Some((_, resend_at)) => *resend_at <= self.now,
            None => self.batches.heartbeat_wanted || self.may_have_changes(),
        }
    }

    #[inline]
    fn may_have_changes(&self) -> bool {
        let batches = &self.batches;
        (self.view == View::Ask && (self.table.may_have_unsent() || batches.rows_in_doubt))
            || !batches.releases.is_empty()
            || !batches.changed_hosts.is_empty()
    }

    #[inline]
    pub(super) fn next_batch(&mut self) -> Option<Batch> {
        let resend_at = self.now + self.config.reply_timeout();
        if let Some((batch, at)) = &mut self.batches.frozen {
            *at = resend_at;
            return Some(batch.clone());
        }
        let body = if self.may_have_changes() { self.collect_changes() } else { None };
        if !std::mem::take(&mut self.batches.heartbeat_wanted) && body.is_none() {
            return None;
        }
        let mut batch = self.batches.next_batch(self.incarnation);
        if let Some(body) = body {
            batch = batch.with_body(body);
        }
        self.batches.frozen = Some((batch.clone(), resend_at));
        Some(batch)
    }

    #[inline(never)]
    fn collect_changes(&mut self) -> Option<BatchBody> {
        let mut body = BatchBody::default();
        if self.view == View::Ask {
            if std::mem::take(&mut self.batches.rows_in_doubt) {
                self.table.resend_all();
            }
            body.asks = self.table.take_unsent(self.demand.topology());
            let named = body.asks.chunk_by(|a, b| a.profile() == b.profile());
            body.profiles.extend(named.filter_map(|asks| {
                Some(self.demand.profile(asks[0].profile())?.shared_profile().clone())
            }));
            body.profiles.sort_unstable_by_key(|profile| profile.id());
            body.profiles.dedup_by_key(|profile| profile.id());
        }
        body.releases = std::mem::take(&mut self.batches.releases);
        body.releases.retain(|id| {
            self.ledger.find(id).is_some_and(|slot| self.ledger[slot].state() == State::Releasing)
        });

        let in_doubt = std::mem::take(&mut self.batches.blacklist_in_doubt);
        for host in self.batches.changed_hosts.drain(..) {
            if !self.hosts.avoided.contains(&host) {
                body.removals.extend(self.batches.listed.remove(&host).into_iter().flatten());
                continue;
            }
            let (name, spellings) =
                (self.demand.topology().name(host), self.batches.listed.entry(host).or_default());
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
        let empty = body.asks.is_empty()
            && body.releases.is_empty()
            && body.additions.is_empty()
            && body.removals.is_empty();
        (!empty).then_some(body)
    }

    #[inline]
    pub(super) fn answered(&mut self, id: BatchId, outcome: BatchOutcome) {
        if self.batches.frozen.as_ref().is_none_or(|(batch, _)| batch.id() != id) {
            return;
        }
        match outcome {
            BatchOutcome::Applied => {
                if let Some(batch) = self.thaw() {
                    batch
                        .releases()
                        .iter()
                        .for_each(|container| self.release_is_settled(container));
                }
            }
            BatchOutcome::Unknown(why) => self.retry_batch(&why),
            BatchOutcome::Rejected(item, why) => self.resend_without(&item, &why),
            BatchOutcome::RegistrationLost => self.start_afresh(),
        }
    }

    #[inline]
    fn thaw(&mut self) -> Option<Batch> {
        if self.batches.failures > 0 {
            (self.batches.failures, self.batches.last_error) = (0, None);
        }
        self.batches.frozen.take().map(|(batch, _)| batch)
    }

    fn release_is_settled(&mut self, container: &ContainerId) {
        if let Some(slot) = self.ledger.find(container) {
            self.ledger[slot].flags.release_queued = false;
        }
    }

    fn retry_batch(&mut self, why: &str) {
        let batches = &mut self.batches;
        if let Some((_, at)) = &mut batches.frozen {
            *at = self.now + doubled(FIRST_RETRY, batches.failures, SLOWEST_RETRY);
        }
        batches.failures = batches.failures.saturating_add(1);
        batches.last_error = Some(clip(why, 1024).to_owned());
    }

    fn resend_without(&mut self, item: &BatchItem, why: &str) {
        let Some((batch, _)) = &self.batches.frozen else { return };
        let before = batch.body();
        let mut body = before.clone();
        match item {
            BatchItem::Profile(id) => {
                let cancelled = |ask: &Ask| Ask::new(*id, ask.relax(), ask.location().clone(), 0);
                body.asks
                    .iter_mut()
                    .filter(|ask| ask.profile() == *id)
                    .for_each(|ask| *ask = cancelled(ask));
                if body == before {
                    body.asks.retain(|ask| ask.profile() != *id);
                } else if let Some(class) = self.demand.find(*id) {
                    self.set_impossible(class, Some(clip(why, 1024).to_owned()));
                }
            }
            BatchItem::Release(container) => {
                body.releases.retain(|other| other != container);
                if let Some(slot) = self.ledger.find(container).filter(|_| body != before) {
                    self.close(slot);
                }
            }
            BatchItem::Blacklist(host) => {
                body.additions.retain(|other| other != host);
                body.removals.retain(|other| other != host);
            }
        }
        if body == before {
            return self.retry_batch(why);
        }
        let batch = self.batches.next_batch(self.incarnation).with_body(body);
        self.batches.frozen = Some((batch, self.now));
        self.undecided = true;
    }

    /// Sends everything again, for a manager that may have forgotten any of it.
    pub(super) fn start_afresh(&mut self) {
        for name in self.thaw().iter().flat_map(|batch| batch.blacklist_removals()) {
            if let Some(host) = self.demand.topology().host_id(name) {
                self.batches.listed.entry(host).or_default().push(name.clone());
                self.batches.blacklist_changed(host);
            }
        }
        self.batches.changed_hosts.extend(self.hosts.avoided.iter().copied());
        self.batches.blacklist_in_doubt = !self.hosts.avoided.is_empty();
        self.batches.rows_in_doubt = self.view == View::Ask;
        self.batches.releases.clear();
        self.requests.retain(|request| !matches!(request, Request::Delete(_)));
        for slot in self.ledger.in_state(State::Releasing).collect::<Vec<_>>() {
            let entry = &mut self.ledger[slot];
            (entry.flags.release_queued, entry.releases_sent) = (false, 0);
            self.send_release(slot);
        }
        self.offers.start_afresh();
        self.recheck_creates();
        self.next_list = Some(self.now);
        self.undecided = true;
    }
}
