//! One run: it carries messages between the master and the nodes, past the witness.

use std::time::Duration;

use super::backfill::Backfill;
use super::books::Presence;
use super::event::Event;
use super::nodes::{Nodes, Order, Report, Seat};
use super::plan::{self, HEARTBEAT, Settings, Style, node_id, node_index, secs};
use super::storm::Storm;
use super::tampering::Tampering;
use super::witness::Witness;
use crate::cluster::{JobAction, JobMaster, JobPolicies, JobStatus, JobUpdate};
use crate::model::{Error, Exit, Time};
use crate::sim::chaos::ChaosFailure;
use crate::sim::chaos::journal::Journal;
use crate::sim::rng::Rng;

/// Longer than any timeout, protection or back-off of a run.
const QUIET: Duration = secs(300);
/// More than all of a run's jobs take one after another.
const PATIENCE: Duration = secs(100_000);
const MAX_CALM_WARNINGS: u32 = 1000;
const MAX_STEPS_AT_ONCE: u32 = 5000;

/// Plays a seed, and returns the number of rounds.
pub(in crate::sim::chaos) fn play(
    seed: u64,
    tampering: Tampering,
    keeps_trail: bool,
) -> Result<u64, ChaosFailure> {
    let (journal, mut rng) = (Journal::new(keeps_trail), Rng(seed));
    let style =
        rng.choose([Style::Storm, Style::Storm, Style::Duel, Style::Backfill, Style::Packing]);
    let rounds = Run::new(&mut rng, style, tampering, journal.clone()).and_then(|mut run| {
        run.play(Storm::new(rng, style))?;
        Ok(run.rounds)
    });
    if let Err(error) = &rounds {
        journal.require(false, format_args!("the master failed on sound input: {error}"));
    }
    match journal.close() {
        (Some(rule), last_steps) => Err(ChaosFailure { seed, rule, last_steps }),
        (None, _) => Ok(rounds.unwrap_or_default()),
    }
}

pub(super) struct Run {
    pub(super) now: Time,
    pub(super) master: JobMaster,
    pub(super) nodes: Nodes,
    pub(super) witness: Witness,
    pub(super) tampering: Tampering,
    /// If the master is to be restored in this round, after how many actions.
    pub(super) restore_after: Option<u32>,
    /// One moment, on the simulation's clock and on the master's.
    origin: (Time, Time),
    backfill: Option<Backfill>,
    journal: Journal,
    rng: Rng,
    last_event: Time,
    warnings: u32,
    rounds: u64,
}

impl Run {
    fn new(
        rng: &mut Rng,
        style: Style,
        tampering: Tampering,
        journal: Journal,
    ) -> Result<Self, Error> {
        let machines = Vec::from_iter((0..rng.between(1, 6)).map(|_| plan::machine(rng)));
        let mut settings = Settings::random(rng, style, machines.iter().map(|it| it.size).sum());
        settings.backs_off = style == Style::Storm && rng.chance(30);
        let lag = if style == Style::Backfill { 0 } else { rng.choose([0, 1, 4]) };
        journal.note(format_args!("{style:?}, with a lag of {lag} s and {settings:?}"));
        let mut given = settings.clone();
        (tampering.settings)(&mut given);
        Ok(Self {
            now: Time::ZERO,
            master: JobMaster::new(given.config(), JobPolicies::new(), 1)?,
            nodes: Nodes::new(&machines, Rng(rng.next()), lag),
            witness: Witness::new(settings, &machines, journal.clone()),
            tampering,
            restore_after: None,
            origin: (Time::ZERO, Time::ZERO),
            backfill: (style == Style::Backfill).then(Backfill::default),
            journal,
            rng: Rng(rng.next()),
            last_event: Time::ZERO,
            warnings: 0,
            rounds: 0,
        })
    }

    /// The time on the master's clock.
    pub(super) fn clock(&self) -> Time {
        self.origin.1 + self.now.since(self.origin.0)
    }

    fn moment_of(&self, on_masters_clock: Time) -> Time {
        self.origin.0 + on_masters_clock.since(self.origin.1)
    }

    pub(super) fn see(&mut self, event: Event) {
        self.journal.note(format_args!("{event:?}"));
        self.last_event = self.now;
        if let Some(event) = (self.tampering.event)(event) {
            self.witness.see(self.now, event, &self.nodes);
        }
    }

    /// Brings a node up, and registers it.
    pub(super) fn boot(&mut self, node: usize) -> Result<(), Error> {
        self.nodes.hosts[node].is_up = true;
        let machine = self.nodes.hosts[node].machine;
        self.master.register_node(self.clock(), plan::describe(node, &machine))?;
        self.see(Event::Registered(node, machine));
        // Only the master's answer tells which executors the node has no room for now.
        self.finish_round()
    }

    fn play(&mut self, mut storm: Storm) -> Result<(), Error> {
        (0..self.nodes.hosts.len()).try_for_each(|node| self.boot(node))?;
        self.go_on(Some(&mut storm))?;
        self.go_on(None)?;
        // Services never end, so batch jobs may rightly wait behind them for ever.
        let jobs = self.witness.books().jobs.iter();
        for job in Vec::from_iter(jobs.filter(|(_, it)| it.job.work.is_none()).map(|it| *it.0)) {
            self.master.remove_job(self.clock(), job);
            self.see(Event::Removed(job));
        }
        self.go_on(None)?;
        self.witness.check_nothing_fits("could run on the idle cluster, and never ends");
        let books = self.witness.books();
        let stuck = books.jobs.keys().find(|&&job| books.lacks(job).next().is_none());
        self.journal
            .require(stuck.is_none(), format_args!("job {stuck:?} lacks nothing, and never ends"));
        let is_empty = self.nodes.hosts.iter().all(|it| it.running.is_empty());
        self.journal.require(is_empty, format_args!("a process is leaked"));
        self.master.audit()
    }

    /// Runs until the storm is over or, with none, until nothing happens any more.
    fn go_on(&mut self, mut storm: Option<&mut Storm>) -> Result<(), Error> {
        let (start, warnings, mut heartbeat, mut at_once) = (self.now, self.warnings, self.now, 0);
        while !self.journal.is_broken() {
            if heartbeat <= self.now {
                heartbeat = self.now + HEARTBEAT;
                let now = self.clock();
                let mut up = self.nodes.hosts.iter().enumerate().filter(|(_, it)| it.is_up);
                up.try_for_each(|(node, _)| self.master.heartbeat(now, node_id(node)))?;
                (self.tampering.meddle)(&mut self.master, now);
            }
            while let Some(report) = self.nodes.poll(self.now) {
                self.hear(report);
            }
            storm.iter_mut().try_for_each(|storm| storm.strike(self))?;
            self.finish_round()?;

            let wake_up = (self.tampering.wake_up)(self.master.poll_timeout());
            let spins = wake_up.is_some_and(|at| at <= self.clock()) || at_once > MAX_STEPS_AT_ONCE;
            self.journal
                .require(!spins, format_args!("it spins: it has nothing to do, and wakes at once"));
            let input = storm.as_ref().and_then(|storm| storm.poll_timeout());
            if storm.is_none() {
                let is_over = self.warnings - warnings < MAX_CALM_WARNINGS;
                self.journal.require(is_over, format_args!("evictions go on with no input"));
                self.journal
                    .require(self.now < start + PATIENCE, format_args!("the work never ends"));
            }
            let is_quiet =
                self.nodes.poll_timeout().is_none() && self.last_event + QUIET <= self.now;
            if input.is_none() && (storm.is_some() || is_quiet) {
                break;
            }
            let times = [wake_up.map(|at| self.moment_of(at)), self.nodes.poll_timeout(), input];
            let next = times.into_iter().flatten().fold(heartbeat, Time::min).max(self.now);
            at_once = if next == self.now { at_once + 1 } else { 0 };
            self.now = next;
            self.journal.advance(next);
        }
        Ok(())
    }

    fn hear(&mut self, report: Report) {
        let now = self.clock();
        match &report {
            Report::Started(id) => self.master.executor_started(now, *id),
            Report::Exited(id, exit) => self.master.executor_exited(now, *id, exit.clone()),
            // A late report may be from a node that has since been lost.
            Report::Running(node, running) => {
                if self.master.report_executors(now, node_id(*node), running).is_err() {
                    return;
                }
            }
        }
        self.see(Event::Heard(report));
    }

    /// Delivers all of the master's actions, and then checks how things stand.
    fn finish_round(&mut self) -> Result<(), Error> {
        let mut actions = 0;
        while !self.journal.is_broken() {
            if self.restore_after.take_if(|after| *after <= actions).is_some() {
                self.restore()?;
            }
            match self.master.poll_action(self.clock()) {
                Some(action) => self.deliver(action),
                None if self.restore_after.is_some() => self.restore_after = Some(0),
                None => break,
            }
            actions += 1;
            self.journal.require(
                actions < MAX_STEPS_AT_ONCE,
                format_args!("it spins: its actions never end"),
            );
        }
        self.rounds += 1;
        if let Some(node) = self.nodes.hosts.iter().position(|it| it.is_overfilled()) {
            self.journal.require(false, format_args!("node n{node} is overfilled"));
        }
        self.witness.end_round(self.now, &self.nodes);
        let backfill = self.backfill.as_mut();
        if let Some((job, start)) =
            backfill.and_then(|it| it.check(self.now, self.witness.books(), &self.journal))
        {
            let status = self.master.explain(job);
            let holds = matches!(status, Some(JobStatus::Queued { start: Some(at), reserved: true, .. }) if self.moment_of(at) == start);
            self.journal.require(
                holds,
                format_args!("job {job} should have a reservation at {start}, not {status:?}"),
            );
        }
        if self.rounds.is_multiple_of(16) { self.master.audit() } else { Ok(()) }
    }

    fn restore(&mut self) -> Result<(), Error> {
        let (snapshot, mut settings) =
            (self.master.save(self.clock()), self.witness.books().settings.clone());
        (self.tampering.settings)(&mut settings);
        self.origin = (self.now, Time::from_secs(self.rng.choose([0, 7, 1_000_000])));
        let (config, incarnation) = (settings.config(), snapshot.next_incarnation());
        self.master =
            JobMaster::restore(snapshot, config, JobPolicies::new(), self.clock(), incarnation)?;
        self.see(Event::Restored);
        Ok(())
    }

    fn deliver(&mut self, action: JobAction) {
        let (now, books) = (self.now, self.witness.books());
        let event = match action {
            JobAction::Launch(executor) => {
                let Some(account) = books.jobs.get(&executor.id().job()) else {
                    let id = executor.id();
                    return self
                        .journal
                        .require(false, format_args!("{id} was launched after its job's end"));
                };
                let mut seat = Seat::new(&executor, &account.job.kinds);
                (self.tampering.seat)(&mut seat);
                self.nodes.send(now, seat.node, Order::Launch(seat, account.job.work));
                Event::Launch(seat)
            }
            JobAction::Kill { node, executor } => {
                self.nodes.send(now, node_index(&node), Order::Kill(executor));
                Event::Kill(executor)
            }
            JobAction::Query(node) => {
                self.nodes.send(now, node_index(&node), Order::Query);
                Event::Query(node_index(&node))
            }
            JobAction::Disconnect(node) => {
                // After a restore, a node that comes up at the last moment may report too late.
                let (at, is_up) = (node_index(&node), self.nodes.hosts[node_index(&node)].is_up);
                let is_wrong = is_up && books.nodes[at].presence == Presence::Confirmed;
                self.journal
                    .require(!is_wrong, format_args!("node {node} was timed out, and is alive"));
                self.nodes.crash(at);
                Event::NodeLost(at)
            }
            JobAction::Tell(_, JobUpdate::Preempting { executor, until, .. }) => {
                self.warnings += 1;
                // Some victims leave early, and with a code that would otherwise be a failure.
                if let Some(held) = books.held.get(&executor).filter(|_| self.rng.chance(25)) {
                    self.nodes.end(now + self.rng.delay(10), &held.seat, Exit::from_code(1));
                }
                Event::Warned(executor, self.moment_of(until))
            }
            JobAction::Tell(_, JobUpdate::Spared(executor)) => Event::Spared(executor),
            JobAction::Tell(_, JobUpdate::Lost { executor, .. }) => Event::Lost(executor),
            JobAction::Tell(job, JobUpdate::Restored(all)) => {
                Event::Listed(job, all.iter().map(|(it, state)| (it.id(), *state)).collect())
            }
            JobAction::Tell(job, JobUpdate::Ended(end)) => Event::Ended(job, end),
            JobAction::Tell(..) => return,
        };
        self.see(event);
    }
}
