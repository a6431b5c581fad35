//! The bundled allocator. Each file here adds one of its jobs to [`DefaultAllocator`].

mod audit;
mod batches;
mod class;
mod creates;
mod decide;
mod endings;
mod explain;
mod grants;
mod hosts;
mod inputs;
mod ledger;
mod nodes;
mod offers;
mod reconcile;
mod restore;
mod save;
mod starts;
mod warm;

use std::collections::VecDeque;

use batches::Batches;
use class::Class;
use hosts::Hosts;
use ledger::{Ledger, Slot};
use offers::Offers;

use super::{
    Allocator, AllocatorConfig, AllocatorSnapshot, Explanation, Input, Metrics, Notice, Policies,
    Worker,
};
use crate::locality::{Candidate, Matches};
use crate::model::message::{Action, ListId, Request, Stop, View};
use crate::model::{ClusterLimits, Error, ProfileId, Time, WorkerId, earliest};
use crate::request::{AskTable, Demand};

/// How many unread notices outlast the next call.
const MAX_UNREAD_NOTICES: usize = 4096;

/// The bundled [`Allocator`]. It keeps one state for each container, and every count follows from
/// those states.
#[derive(Debug)]
pub struct DefaultAllocator {
    config: AllocatorConfig,
    policies: Policies,
    now: Time,
    view: View,
    incarnation: u32,
    last_worker: u64,

    ledger: Ledger,
    demand: Demand,
    /// By the profile's index in `demand`.
    classes: Vec<Class>,
    table: AskTable,
    hosts: Hosts,
    limits: Option<ClusterLimits>,
    metrics: Metrics,

    paused: bool,
    shut_down: bool,
    /// Whether an input has come since the last decision.
    undecided: bool,
    /// The first deadline, as of the last decision.
    next_decision: Option<Time>,
    scale_changed: bool,
    /// Classes that are backing off, or whose workers may yet prove that starts work again.
    troubled: Vec<u32>,
    /// Create view: classes whose pending workers may not match the table.
    unsynced: Vec<u32>,
    /// Create view: workers whose creates go again at the given times.
    create_retries: VecDeque<(Time, WorkerId)>,
    offers: Offers,
    lists_requested: u32,
    awaited_list: Option<ListId>,
    next_list: Option<Time>,

    batches: Batches,
    requests: VecDeque<Request>,
    stops: VecDeque<Stop>,
    /// Built when they are polled, so that a large batch of grants is not held twice.
    launches: VecDeque<Slot>,
    notices: VecDeque<Notice>,
    missed_notices: u64,

    arrivals: Vec<grants::Arrival>,
    candidates: Vec<Candidate>,
    matches: Matches,
}

impl Default for DefaultAllocator {
    fn default() -> Self {
        Self::unchecked(AllocatorConfig::default(), Policies::default())
    }
}

impl DefaultAllocator {
    /// An allocator with the bundled policies.
    ///
    /// # Errors
    /// A setting is out of range.
    pub fn new(config: AllocatorConfig) -> Result<Self, Error> {
        Self::with_policies(config, Policies::default())
    }

    /// An allocator with these policies.
    ///
    /// # Errors
    /// A setting is out of range.
    pub fn with_policies(config: AllocatorConfig, policies: Policies) -> Result<Self, Error> {
        config.check()?;
        Ok(Self::unchecked(config, policies))
    }

    /// The failure tracker, to read the blacklist and the failure counts.
    pub fn failure_tracker(&self) -> &dyn crate::failure::FailureTracker {
        &*self.policies.tracker
    }

    fn unchecked(config: AllocatorConfig, policies: Policies) -> Self {
        Self {
            policies,
            now: Time::ZERO,
            view: config.view(),
            incarnation: config.incarnation(),
            last_worker: 0,
            ledger: Ledger::default(),
            demand: Demand::new().with_max_per_host(config.max_per_host()),
            classes: Vec::new(),
            table: AskTable::new(),
            hosts: Hosts::default(),
            limits: None,
            metrics: Metrics::default(),
            paused: false,
            shut_down: false,
            undecided: true,
            next_decision: None,
            scale_changed: false,
            troubled: Vec::new(),
            unsynced: Vec::new(),
            create_retries: VecDeque::new(),
            offers: Offers::default(),
            lists_requested: 0,
            awaited_list: None,
            next_list: None,
            batches: Batches::default(),
            requests: VecDeque::new(),
            stops: VecDeque::new(),
            launches: VecDeque::new(),
            notices: VecDeque::new(),
            missed_notices: 0,
            arrivals: Vec::new(),
            candidates: Vec::new(),
            matches: Matches::new(),
            config,
        }
    }

    /// Starts a call. Notices are dropped only here, so one call's own are never lost.
    #[inline]
    fn begin(&mut self, now: Time) {
        self.now.advance(now);
        if self.notices.len() > MAX_UNREAD_NOTICES {
            self.drop_unread_notices();
        }
    }

    #[cold]
    fn drop_unread_notices(&mut self) {
        let excess = self.notices.len() - MAX_UNREAD_NOTICES / 2;
        self.missed_notices += excess as u64;
        self.notices.drain(..excess);
        self.notices.shrink_to(2 * MAX_UNREAD_NOTICES);
    }
}

impl Allocator for DefaultAllocator {
    fn handle(&mut self, now: Time, input: Input) -> Result<(), Error> {
        self.begin(now);
        self.take_input(input)
    }

    fn poll_action(&mut self, now: Time) -> Option<Action> {
        self.begin(now);
        if self.undecided || self.next_decision.is_some_and(|at| at <= self.now) {
            self.decide();
        }
        if let Some(stop) = self.stops.pop_front() {
            return Some(Action::Stop(stop));
        }
        if !self.paused {
            // The batch goes first: a create must not overtake the blacklist, nor a launch delay the asks.
            if self.batch_is_due()
                && let Some(batch) = self.next_batch()
            {
                return Some(Action::Request(Request::Update(batch)));
            }
            if !self.requests.is_empty()
                && let Some(request) = self.next_request()
            {
                return Some(Action::Request(request));
            }
        }
        self.next_launch().map(Action::Launch)
    }

    #[inline]
    fn poll_notice(&mut self) -> Option<Notice> {
        match std::mem::take(&mut self.missed_notices) {
            0 => self.notices.pop_front(),
            missed => Some(Notice::Missed(missed)),
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        let for_manager = !self.paused && (self.batch_is_due() || !self.requests.is_empty());
        if self.undecided || for_manager || !self.stops.is_empty() || !self.launches.is_empty() {
            return Some(self.now);
        }
        earliest([self.next_decision, self.batches.resend_at().filter(|_| !self.paused)])
    }

    fn explain(&self, profile: ProfileId) -> Explanation {
        self.explanation(profile)
    }

    fn metrics(&self) -> Metrics {
        let mut metrics = self.metrics.clone();
        metrics.counts.starting = self.ledger.count(ledger::State::Starting).into();
        metrics.counts.running = self.ledger.count(ledger::State::Running).into();
        metrics.counts.releasing = self.ledger.count(ledger::State::Releasing).into();
        if self.view == View::Create {
            metrics.counts.pending = self.ledger.count(ledger::State::Pending).into();
        }
        metrics.blacklisted = self.hosts.blacklisted.len() as u64;
        metrics
    }

    fn workers(&self) -> Vec<Worker> {
        let mut workers: Vec<_> =
            self.ledger.workers().filter_map(|slot| self.worker(slot)).collect();
        workers.sort_by_key(Worker::id);
        workers
    }

    fn save(&self, now: Time) -> Result<AllocatorSnapshot, Error> {
        Ok(self.snapshot(now.max(self.now)))
    }
}
