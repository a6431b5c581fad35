//! One job's books: its executors, its demand and its failures.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::config::Tracker;
use super::ids::Serial;
use super::orders::Orders;
use super::progress::{Ranks, Times};
use super::roster::{Record, Roster};
use super::{ExecutorId, JobEnd, JobId, JobSpec};
use crate::cluster::books::{Books, MAX_UNITS};
use crate::cluster::scheduler::{Span, TenantKey};
use crate::cluster::{ClaimRequest, Refusal};
use crate::failure::{BlacklistChange, Scale};
use crate::model::{HostName, OrderedSet, ProfileId, Time, earliest};

/// What is known of one kind of executor.
#[derive(Debug)]
pub(super) struct Kind {
    /// The spec's request, kept off the job's blacklist.
    pub(super) request: Arc<ClaimRequest>,
    /// The executors that are launching or running.
    pub(super) held: u32,
    /// Of a batch job, the executors that have done their work.
    pub(super) succeeded: u32,
    /// Whether `misfit` was judged on the present nodes.
    pub(super) judged: bool,
    pub(super) misfit: Option<Refusal>,
}

/// What one kind of executor is short of.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shortfall {
    pub(super) kind: usize,
    pub(super) units: u32,
    /// With elastic cores, the most executors that the units may form.
    pub(super) merge: Option<u32>,
}

/// What the master knows of a job's driver process.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Driver {
    /// When it counts as lost. It is `None` until it has first been heard from.
    pub(super) deadline: Option<Time>,
    /// How many drivers have attached to order workers.
    pub(super) attempt: u32,
    /// Whether the latest has sent anything under its number.
    pub(super) has_spoken: bool,
}

#[derive(Debug)]
pub(super) struct Job {
    pub(super) id: JobId,
    pub(super) spec: JobSpec,
    pub(super) tenant: TenantKey,
    pub(super) span: Span,
    pub(super) kinds: Vec<Kind>,
    pub(super) orders: Box<Orders>,
    pub(super) driver: Driver,
    pub(super) executors: Roster,
    pub(super) ranks: Ranks,
    pub(super) times: Times,
    /// How long the executor that ended last had been there.
    pub(super) last_run: Duration,
    /// Of a batch job, the failures that used up a retry.
    pub(super) failures: u32,
    /// The executors that are launching or running.
    pub(super) held: u32,
    /// Their cores.
    pub(super) millicores: u64,
    /// How many executors it has had in this incarnation.
    pub(super) issued: u32,
    /// How many of those it has been told of, or never needs to be.
    pub(super) announced: u32,
    /// How many of those it had when it last started as a whole.
    pub(super) gathered: u32,
    /// Whether it is all or nothing, and waits to start or to start again.
    pub(super) gathering: bool,
    /// Whether it has [advanced](super::jobs::Jobs::advance) since its wake-up was set.
    pub(super) has_advanced: bool,
    pub(super) end: Option<JobEnd>,
    pub(super) tracker: Tracker,
    blacklist: OrderedSet<HostName>,
    /// For each state, its executors by deadline. A state has one timeout, so that is the order
    /// in which they entered it. Those that have moved on are dropped as they reach the front.
    waits: [VecDeque<Serial>; 3],
}

impl Job {
    pub(super) fn new(
        id: JobId,
        spec: JobSpec,
        (tenant, span): (TenantKey, Span),
        tracker: Tracker,
        now: Time,
    ) -> Self {
        let kind = |request: &ClaimRequest| Kind {
            request: request.clone().into(),
            held: 0,
            succeeded: 0,
            judged: false,
            misfit: None,
        };
        Self {
            id,
            kinds: spec.executors.iter().map(|executors| kind(&executors.request)).collect(),
            gathering: spec.all_or_nothing,
            spec,
            executors: Roster::default(),
            millicores: 0,
            issued: 0,
            announced: 0,
            gathered: 0,
            tenant,
            span,
            orders: Box::default(),
            driver: Driver::default(),
            ranks: Ranks::default(),
            times: Times::new(now),
            last_run: Duration::ZERO,
            failures: 0,
            held: 0,
            has_advanced: false,
            end: None,
            tracker,
            blacklist: OrderedSet::default(),
            waits: Default::default(),
        }
    }

    #[inline]
    pub(super) fn count_in(&mut self, record: &Record, millicores: u64) {
        self.kinds.get_mut(usize::from(record.kind)).into_iter().for_each(|kind| kind.held += 1);
        self.held += 1;
        self.millicores = self.millicores.wrapping_add(millicores);
    }

    pub(super) fn count_out(&mut self, record: &Record, millicores: u64, now: Time) {
        self.kinds.get_mut(usize::from(record.kind)).into_iter().for_each(|kind| kind.held -= 1);
        self.held -= 1;
        self.millicores = self.millicores.wrapping_sub(millicores);
        if self.held == 0 {
            self.times.stop(now);
        }
    }

    /// Whether it is a batch job whose executors have all done their work.
    pub(super) fn has_succeeded(&self) -> bool {
        let mut kinds = self.kinds.iter().zip(&self.spec.executors);
        self.spec.is_batch
            && self.held == 0
            && kinds.all(|(kind, spec)| Some(kind.succeeded) >= spec.limit)
    }

    /// Whether the ask in the lane of `kind` may be made now. A gang waits for its last run to
    /// end, so that no rank is there twice, and one that is being evicted replaces nobody.
    pub(super) fn may_ask(&self, kind: usize, now: Time) -> bool {
        match self.gathering {
            true => {
                self.executors.is_empty()
                    && self.demands().all(|it| self.backoff(it.kind, now).is_none())
            }
            false => {
                let is_warned =
                    || self.executors.iter().any(|(_, it)| it.is_warned && it.phase.counts());
                self.backoff(kind, now).is_none() && !(self.spec.all_or_nothing && is_warned())
            }
        }
    }

    /// Cuts each executor's deadline to the longest wait of its state, and sorts the deadlines anew.
    pub(super) fn limit_deadlines(&mut self, latest: impl Fn(&Record) -> Time) {
        let mut records = Vec::from_iter(self.executors.iter());
        for (serial, record) in &mut records {
            record.deadline = record.deadline.min(latest(record));
            self.executors.get_mut(*serial).into_iter().for_each(|it| *it = *record);
        }
        records.sort_by_key(|(_, record)| record.deadline);
        self.waits = Default::default();
        records.iter().for_each(|(serial, record)| self.await_deadline(*serial, record));
    }

    #[inline]
    pub(super) fn executor_id(&self, serial: Serial) -> ExecutorId {
        ExecutorId { job: self.id, serial }
    }

    #[inline]
    pub(super) fn profile(&self, kind: usize) -> ProfileId {
        self.spec.executors[kind].profile
    }

    pub(super) fn kind_of(&self, profile: ProfileId) -> Option<usize> {
        self.spec.executors.iter().position(|executors| executors.profile == profile)
    }

    /// Notes the deadline of an executor that has entered a state.
    #[inline]
    pub(super) fn await_deadline(&mut self, serial: Serial, record: &Record) {
        if record.deadline < Time::MAX {
            self.waits[record.phase.state() as usize].push_back(serial);
        }
    }

    /// The executor whose deadline is next, and that deadline.
    pub(super) fn next_deadline(&mut self) -> Option<(Time, Serial)> {
        let fronts = self.waits.iter_mut().enumerate().filter_map(|(state, wait)| {
            loop {
                let serial = *wait.front()?;
                match self.executors.get(serial) {
                    Some(it) if it.phase.state() as usize == state && it.deadline < Time::MAX => {
                        return Some((it.deadline, serial));
                    }
                    _ => wait.pop_front(),
                };
            }
        });
        fronts.min()
    }

    pub(super) fn next_wake_up(&mut self, now: Time) -> Option<Time> {
        let executors = self.next_deadline().map(|(deadline, _)| deadline);
        if self.end.is_some() {
            return executors;
        }
        let backoffs = self.demands().map(|demand| self.backoff(demand.kind, now));
        let blacklist = self.tracker.poll_timeout().filter(|&at| at > now);
        earliest(backoffs.chain([blacklist, executors, self.driver.deadline]))
    }

    /// When the back-off of `kind` ends, if it is backing off.
    pub(super) fn backoff(&self, kind: usize, now: Time) -> Option<Time> {
        self.tracker.backoff_until(self.profile(kind)).filter(|&until| until > now)
    }

    /// What `kind` is short of, if `promised` more thousandths of a core count against the cap.
    pub(super) fn demand(&self, kind: usize, promised: u64) -> Option<Shortfall> {
        let spec = &self.spec.executors[kind];
        let limit = spec.limit.unwrap_or(u32::MAX);
        // A gang that waits to start is not capped at `MAX_UNITS`, so that one above that bound is
        // seen not to fit and is not started in part.
        let limit = if self.gathering { limit } else { limit.min(MAX_UNITS) };
        let executors = limit
            .saturating_sub(self.kinds[kind].held.saturating_add(self.kinds[kind].succeeded))
            .min(u32::MAX - self.issued);
        let cores =
            self.spec.max_millicores().saturating_sub(self.millicores.saturating_add(promised));
        let units = u32::try_from(cores / spec.millicores()).unwrap_or(u32::MAX);
        let demand = match spec.elastic_cores {
            true => Shortfall { kind, units, merge: Some(executors) },
            false => Shortfall { kind, units: units.min(executors), merge: None },
        };
        (self.end.is_none() && units > 0 && executors > 0).then_some(demand)
    }

    /// All that it is short of. The kinds of a job that gathers share the cap in their order.
    pub(super) fn demands(&self) -> impl Iterator<Item = Shortfall> {
        let mut promised = 0u64;
        (0..self.kinds.len()).filter_map(move |kind| {
            let demand = self.demand(kind, promised)?;
            if self.gathering {
                promised = promised.saturating_add(self.millicores_of(demand));
            }
            Some(demand)
        })
    }

    pub(super) fn millicores_of(&self, demand: Shortfall) -> u64 {
        self.spec.executors[demand.kind].millicores().saturating_mul(demand.units.into())
    }

    /// The fewest units of `demand` that would be of use.
    pub(super) fn least(&self, demand: Shortfall) -> u32 {
        if self.gathering { demand.units } else { 1 }
    }

    pub(super) fn has_blacklist(&self) -> bool {
        !self.blacklist.is_empty()
    }

    /// Tells the tracker the sizes that its budget and its blacklist's cap follow.
    pub(super) fn rescale(&mut self, now: Time, books: &Books) {
        let strangers = self.blacklist.iter().filter(|host| !books.is_usable(host)).count();
        let scale = Scale::new().with_target(self.held.into()).with_hosts(books.usable_hosts());
        self.tracker.set_scale(now, &scale.with_strangers(strangers as u32));
    }

    /// Takes up the tracker's changes to the blacklist, and says whether there were any.
    pub(super) fn follow_blacklist(&mut self, now: Time) -> bool {
        let mut changed = false;
        while let Some(change) = self.tracker.poll_change(now) {
            changed |= match change {
                BlacklistChange::Added(host) => self.blacklist.insert(host),
                BlacklistChange::Removed(host) => self.blacklist.swap_remove(&host),
            };
        }
        for (kind, spec) in self.kinds.iter_mut().zip(&self.spec.executors).filter(|_| changed) {
            kind.request = spec.request.clone().with_avoided(&self.blacklist).into();
        }
        changed
    }
}
