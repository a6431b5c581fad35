//! The state of the cluster, its clock, and how news reaches applications.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use super::application::{Application, Phase, is_exit};
use super::nodes::Nodes;
use super::open_offers::Offers;
use super::record::{ContainerRecord, ContainerStage, Serial};
use super::{ApplicationId, EmbeddedConfig};
use crate::cluster::scheduler::{Decision, Rules, Scheduler, TenantKey};
use crate::cluster::{ClaimId, PlacementKind};
use crate::model::message::{Event, Preemption, View};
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
    pub(super) scheduler: Scheduler,
    pub(super) nodes: Nodes,
    /// The application that last was each tenant of the scheduler.
    pub(super) tenants: Map<TenantKey, ApplicationId>,
    /// The container that holds each claim.
    pub(super) holders: Map<ClaimId, Serial>,
    /// Workers that were created since the scheduler last decided.
    pub(super) unexplained: Vec<Serial>,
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
        let rules = Rules { reserve_after: config.reserve_after, ..Rules::default() };
        Self {
            scheduler: Scheduler::new(rules, PlacementKind::Spread.policy())
                .expect("the defaults are sound"),
            tenants: Map::default(),
            holders: Map::default(),
            unexplained: Vec::new(),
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
        earliest([
            self.timers.next(),
            self.scheduler.poll_timeout(),
            self.runtime.poll_result_timeout(),
        ])
    }

    /// Moves to `now`, one deadline at a time, so that the outcome does not depend on who looks when.
    pub(super) fn advance(&mut self, now: Time) {
        while let Some(due) = self.timeout().filter(|due| self.now < *due && *due < now) {
            self.now = self.scheduler.advance(due);
            self.settle();
        }
        self.now = self.scheduler.advance(now);
        self.settle();
    }

    /// Carries out all that is due at the present time.
    pub(super) fn settle(&mut self) {
        loop {
            if let Some(report) = self.runtime.poll_result(self.now) {
                self.hear_runtime(report);
            } else if let Some(timer) = self.timers.pop_due(self.now) {
                self.fire(timer);
            } else if !(self.freed.is_empty()
                && self.changed.is_empty()
                && self.unexplained.is_empty())
                || self.scheduler.poll_timeout().is_some_and(|at| at <= self.now)
            {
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
        for app in
            self.active.iter().take_while(|_| self.config.view == View::Ask && !freed.is_empty())
        {
            self.applications[app.0]
                .tables
                .iter_mut()
                .for_each(|table| table.note_freed(&freed, self.nodes.len()));
        }
        if self.config.view == View::Offer && !freed.is_empty() {
            self.plan_offers(freed);
        }
        loop {
            mem::take(&mut self.changed).into_iter().for_each(|app| self.declare_tables(app));
            let Some(decision) = self.scheduler.poll() else { break };
            self.carry_out(decision);
            if !self.freed.is_empty() {
                return;
            }
        }
        mem::take(&mut self.unexplained)
            .into_iter()
            .for_each(|serial| self.explain_pending(serial));
    }

    fn carry_out(&mut self, decision: Decision) {
        let app = self.tenants[&decision.tenant()];
        let records = |claims: Vec<ClaimId>| {
            let serials = claims.into_iter().filter_map(|claim| self.holders.get(&claim));
            Vec::from_iter(serials.map(|serial| {
                (*serial, self.containers[serial].id.clone(), self.containers[serial].stage)
            }))
        };
        match decision {
            Decision::Turn { lane, units, .. } => self.serve_table(app, lane, units),
            Decision::Placed { lane, claims, .. } => {
                for claim in claims.into_iter().flatten() {
                    if self.config.view == View::Ask {
                        self.allocate_won(app, lane, claim)
                    } else {
                        self.place(app, lane, claim)
                    }
                }
            }
            Decision::Warned { claims, until, .. } => {
                for (serial, id, stage) in records(claims) {
                    if stage == ContainerStage::Allocated {
                        self.terminate(serial, Exit::new(ExitCause::Preempted));
                    } else if until > self.now {
                        self.tell(
                            app,
                            Event::Preemption(
                                Preemption::new([id]).with_grace(until.since(self.now)),
                            ),
                        );
                    }
                }
            }
            Decision::Spared { claims, .. } => {
                let ids = records(claims).into_iter().map(|(_, id, _)| id).collect();
                self.tell(app, Event::PreemptionWithdrawn(ids));
            }
            Decision::Evicted { claims, .. } => {
                records(claims).into_iter().for_each(|(serial, ..)| {
                    self.terminate(serial, Exit::new(ExitCause::Preempted))
                });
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
