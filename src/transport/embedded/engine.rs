//! The state of the cluster, its clock, and how news reaches applications.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use super::application::{Application, Phase, is_exit};
use super::nodes::Nodes;
use super::open_offers::Offers;
use super::record::{ContainerRecord, Serial};
use super::{ApplicationId, EmbeddedConfig};
use crate::model::message::{Event, View};
use crate::model::{
    ClusterLimits, Exit, ExitCause, HostId, Map, OrderedSet, Time, Timers, earliest,
};
use crate::transport::NodeManager;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Timer {
    Lapse(Serial),
    Preempt(Serial),
    Drained(HostId),
    Silence(ApplicationId),
    Relax(ApplicationId),
    OfferExpiry(HostId),
    DeclineEnd(ApplicationId, HostId),
    OfferRound,
}

pub(super) struct Engine {
    pub(super) config: EmbeddedConfig,
    pub(super) now: Time,
    pub(super) nodes: Nodes,
    /// Runs the workers. It knows each container by its serial.
    pub(super) runtime: Box<dyn NodeManager + Send>,
    pub(super) applications: Vec<Application>,
    /// The applications that have not finished, oldest first.
    pub(super) active: BTreeSet<ApplicationId>,
    pub(super) containers: Map<Serial, ContainerRecord>,
    pub(super) history: VecDeque<Serial>,
    pub(super) last_serial: Serial,
    pub(super) offers: Offers,
    pub(super) timers: Timers<Timer>,
    /// Hosts that have gained room. Demand that was refused before needs to look only here.
    pub(super) freed: OrderedSet<HostId>,
    /// Applications whose rows have changed or relaxed.
    pub(super) changed: BTreeSet<ApplicationId>,
    /// Applications whose inbox has ceased to be empty.
    pub(super) to_wake: Vec<ApplicationId>,
}

impl Engine {
    pub(super) fn new(config: EmbeddedConfig, runtime: Box<dyn NodeManager + Send>) -> Self {
        Self {
            config,
            runtime,
            now: Time::ZERO,
            nodes: Nodes::default(),
            applications: Vec::new(),
            active: BTreeSet::new(),
            containers: Map::default(),
            history: VecDeque::new(),
            last_serial: 0,
            offers: Offers::default(),
            timers: Timers::default(),
            freed: OrderedSet::default(),
            changed: BTreeSet::new(),
            to_wake: Vec::new(),
        }
    }

    pub(super) fn app(&mut self, id: ApplicationId) -> &mut Application {
        &mut self.applications[id.0]
    }

    pub(super) fn limits(&self) -> Option<&ClusterLimits> {
        self.config.limits.as_ref().or(self.nodes.limits())
    }

    pub(super) fn timeout(&self) -> Option<Time> {
        earliest([self.timers.next(), self.runtime.poll_result_timeout()])
    }

    /// Moves to `now`, one deadline at a time, so that the outcome does not depend on who looks when.
    pub(super) fn advance(&mut self, now: Time) {
        while let Some(due) = self.timeout().filter(|due| self.now < *due && *due < now) {
            self.now.advance(due);
            self.settle();
        }
        self.now.advance(now);
        self.settle();
    }

    /// Carries out all that is due at the present time.
    pub(super) fn settle(&mut self) {
        loop {
            if let Some(report) = self.runtime.poll_result(self.now) {
                self.hear_runtime(report);
            } else if let Some(timer) = self.timers.pop_due(self.now) {
                self.fire(timer);
            } else if !self.freed.is_empty() || !self.changed.is_empty() {
                self.schedule();
            } else {
                return;
            }
        }
    }

    fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::Lapse(serial) => {
                self.terminate(serial, exit(ExitCause::Aborted, "the grant lapsed unused"));
            }
            Timer::Preempt(serial) => self.terminate(serial, Exit::new(ExitCause::Preempted)),
            Timer::Drained(host) => self.remove_node(host, ExitCause::Preempted),
            Timer::Silence(app) => self.end_attempt(app, "its heartbeats stopped"),
            Timer::Relax(app) => self.changed.extend([app]),
            Timer::OfferExpiry(host) => self.rescind(host),
            Timer::DeclineEnd(app, host) => {
                self.app(app).declined.remove(&host);
                self.freed.insert(host);
            }
            Timer::OfferRound => self.make_offers(),
        }
    }

    fn schedule(&mut self) {
        let freed: Vec<_> = self.freed.drain(..).collect();
        let changed = mem::take(&mut self.changed);
        if self.config.view == View::Offer {
            return self.plan_offers(freed);
        }
        let wanting = |id: &&ApplicationId| {
            let app = &self.applications[id.0];
            !app.tables.is_empty() || !app.queues.is_empty()
        };
        let affected = if freed.is_empty() { &changed } else { &self.active };
        for app in affected.iter().filter(wanting).copied().collect::<Vec<_>>() {
            match self.config.view {
                View::Ask => self.serve_tables(app, &freed),
                _ => self.serve_queues(app, &freed),
            }
        }
    }

    /// Gives `app` an event at once.
    pub(super) fn answer(&mut self, app: ApplicationId, event: Event) {
        if self.app(app).inbox.is_empty() {
            self.to_wake.push(app);
        }
        self.app(app).inbox.push_back(event);
    }

    /// Gives `app` the manager's news, which in the ask view travels only with a heartbeat.
    pub(super) fn tell(&mut self, id: ApplicationId, event: Event) {
        let pushes = self.config.view != View::Ask;
        let app = self.app(id);
        match app.phase {
            Phase::Registered | Phase::Forgotten if pushes => self.answer(id, event),
            Phase::Registered => app.news.push(event),
            Phase::Finished(_) => {}
            // A registration tells all the rest afresh.
            _ => app.news.extend(Some(event).filter(is_exit)),
        }
    }

    pub(super) fn tell_all(&mut self, event: &Event) {
        for app in self.active.clone() {
            self.tell(app, event.clone());
        }
    }
}

pub(super) fn exit(cause: ExitCause, why: &str) -> Exit {
    Exit::new(cause).with_diagnostics(why)
}
