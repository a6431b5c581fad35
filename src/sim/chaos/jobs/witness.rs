//! Follows all that goes into and comes out of the master, and checks each message.
//!
//! A *round* is some inputs and then every action that the master has. Rules about several messages
//! together are checked at its end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::books::{Account, Books, Held, Member, Phase, Presence};
use super::event::Event;
use super::fit::Machine;
use super::nodes::{Nodes, Report, Seat};
use super::plan::{KILL_TIMEOUT, LAUNCH_TIMEOUT, Settings};
use super::{evictions, launches};
use crate::cluster::{ExecutorId, ExecutorState, JobEnd, JobId};
use crate::model::{ExitCause, Time};
use crate::sim::chaos::journal::Journal;

#[derive(Debug, Default)]
struct Round {
    served: BTreeSet<JobId>,
    gangs_started: Vec<JobId>,
    /// The gangs that restart because of something other than an eviction.
    broken_gangs: Vec<JobId>,
    victims: Vec<ExecutorId>,
    unexplained_kills: Vec<ExecutorId>,
    reshaped: Vec<usize>,
    /// The warnings from before a restore or a change of terms, which the master may give again.
    earlier_warnings: BTreeMap<ExecutorId, Time>,
    is_restored: bool,
}

#[derive(Debug)]
pub(super) struct Witness {
    books: Books,
    round: Round,
    journal: Journal,
}

impl Witness {
    pub(super) fn new(settings: Settings, machines: &[Machine], journal: Journal) -> Self {
        let member = |&machine| Member {
            machine,
            presence: Presence::Absent,
            drain: None,
            gpu_drains: Default::default(),
        };
        let (nodes, (queue_of, jobs, held)) =
            (machines.iter().map(member).collect(), Default::default());
        Self {
            books: Books { settings, nodes, queue_of, jobs, held },
            round: Round::default(),
            journal,
        }
    }

    pub(super) fn books(&self) -> &Books {
        &self.books
    }

    pub(super) fn see(&mut self, now: Time, event: Event, nodes: &Nodes) {
        let books = &mut self.books;
        match event {
            Event::Submitted(id, job) => {
                books.queue_of.insert(id, job.queue);
                let (is_gathering, succeeded) = (job.is_gang, Vec::new());
                let (submitted_at, failures, is_removed) = (now, 0, false);
                let account =
                    Account { job, submitted_at, is_gathering, succeeded, failures, is_removed };
                books.jobs.insert(id, account);
            }
            Event::Removed(id) => _ = books.jobs.entry(id).and_modify(|it| it.is_removed = true),
            Event::Moved(id, queue) => {
                launches::check_move(books, &self.journal, id, queue);
                books.queue_of.insert(id, queue);
                books.jobs.entry(id).and_modify(|it| it.job.queue = queue);
            }
            Event::Prioritised(id, to) => {
                _ = books.jobs.entry(id).and_modify(|it| it.job.priority = to)
            }
            Event::Configured(settings) => books.settings = *settings,
            Event::Registered(node, machine) => {
                let member = &mut books.nodes[node];
                self.round.reshaped.extend((member.machine != machine).then_some(node));
                member.machine = machine;
                if member.presence == Presence::Absent {
                    member.presence = Presence::Confirmed;
                }
            }
            Event::Resized(node, machine) => books.nodes[node].machine = machine,
            Event::Drained(node, gpu, until) => {
                let Member { drain, gpu_drains, .. } = &mut books.nodes[node];
                let drain = gpu.map_or(drain, |at| &mut gpu_drains[at]);
                *drain = until.map(|until| drain.map_or(until, |earlier| earlier.min(until)));
            }
            Event::NodeLost(node) => {
                books.nodes[node].presence = Presence::Absent;
                self.on(node).into_iter().for_each(|it| self.forget(it.seat.id));
            }
            Event::Heard(report) => self.heard(report),
            Event::Restored => {
                self.round.is_restored = true;
                let known = books.nodes.iter_mut().filter(|it| it.presence != Presence::Absent);
                known.for_each(|it| it.presence = Presence::Unasked);
            }
            Event::Launch(seat) => self.launched(now, seat, nodes),
            Event::Kill(id) => self.killed(now, id),
            Event::Query(node) if books.nodes[node].presence == Presence::Unasked => {
                books.nodes[node].presence = Presence::Unconfirmed;
            }
            Event::Query(_) => {}
            Event::Warned(id, until) => {
                books.held.entry(id).and_modify(|it| it.warned = Some(until));
                if self.round.earlier_warnings.remove(&id) != Some(until) {
                    evictions::check_warning(books, &self.journal, (now, until), id);
                    self.round.victims.push(id);
                }
            }
            Event::Spared(id) => {
                let until = books.held.get_mut(&id).and_then(|it| it.warned.take());
                self.round.earlier_warnings.extend(until.map(|until| (id, until.max(now))));
                self.round.victims.retain(|&it| it != id);
            }
            Event::Lost(id) => self.forget(id),
            Event::Listed(job, executors) => self.listed(now, job, &executors),
            Event::Ended(job, end) => self.ended(now, job, end),
        }
    }

    pub(super) fn end_round(&mut self, now: Time, nodes: &Nodes) {
        let (round, books, journal) =
            (std::mem::take(&mut self.round), &mut self.books, &self.journal);
        let unasked = books.nodes.iter_mut().filter(|it| it.presence == Presence::Unasked);
        unasked.for_each(|it| it.presence = Presence::Absent);
        // A job that has ended is not told when a kill times out.
        books
            .held
            .retain(|_, it| !matches!(it.phase, Phase::Killed(at) if at + 2 * KILL_TIMEOUT < now));
        for id in round.unexplained_kills {
            let is_excused =
                !books.jobs.contains_key(&id.job()) || round.broken_gangs.contains(&id.job());
            journal.require(is_excused, format_args!("{id} was killed before any warning ran out"));
        }
        for job in round.gangs_started.into_iter().filter(|job| books.jobs.contains_key(job)) {
            let is_whole = books.jobs[&job].is_gathering || books.lacks(job).next().is_none();
            journal.require(is_whole, format_args!("gang {job} started in part"));
        }
        for (id, _) in books.held.iter().filter(|(_, it)| !matches!(it.phase, Phase::Killed(_))) {
            let account = books.jobs.get(&id.job());
            journal.require(account.is_some(), format_args!("{id} outlives its job"));
            let is_left = account.is_some_and(|it| it.is_gathering);
            journal.require(!is_left, format_args!("{id} stays, so its gang was stopped in part"));
        }
        // The master cannot know yet of a node that has died in silence, but may have timed it out.
        let mut members = books.nodes.iter().zip(&nodes.hosts);
        let is_certain = members.all(|(it, host)| host.is_up || it.presence == Presence::Absent);
        evictions::check_rights(books, journal, &round.victims, &round.served);
        if is_certain && !books.settings.backs_off {
            evictions::check_need(books, journal, &round.victims, &round.served);
            let is_unreserved = books.settings.reserve_after == Duration::MAX;
            // One kind of executor may hold a reservation against another of the same job.
            let is_alone = || books.waiting().flat_map(|job| books.asks(job)).count() == 1;
            if books.is_at_rest() && (is_unreserved || is_alone()) {
                self.check_nothing_fits("fits by brute force, and waits");
            }
        }
    }

    pub(super) fn check_nothing_fits(&self, otherwise: &str) {
        for job in self.books.waiting() {
            let fits = self.books.asks(job).iter().any(|it| self.books.admits(job, it, |_| true));
            self.journal.require(!fits, format_args!("job {job} {otherwise}"));
        }
    }

    fn on(&self, node: usize) -> Vec<Held> {
        self.books.held.values().filter(|it| it.seat.node == node).copied().collect()
    }

    /// An executor stops counting, and not because it is evicted.
    fn lose(&mut self, id: ExecutorId, phase: Phase) {
        if self.books.discount(id, phase) {
            self.round.broken_gangs.push(id.job());
            let others = self.books.held.iter_mut().filter(|(other, _)| other.job() == id.job());
            others
                .filter(|(_, it)| it.phase == Phase::Live)
                .for_each(|(_, it)| it.phase = Phase::Doomed);
        }
    }

    fn forget(&mut self, id: ExecutorId) {
        self.lose(id, Phase::Doomed);
        self.books.held.remove(&id);
    }

    fn charge(&mut self, job: JobId) {
        self.books.jobs.entry(job).and_modify(|it| it.failures += 1);
    }

    fn heard(&mut self, report: Report) {
        match report {
            Report::Started(id) => {
                _ = self.books.held.entry(id).and_modify(|it| it.has_started = true)
            }
            Report::Exited(id, exit) => {
                match self.books.held.get(&id).filter(|it| it.phase == Phase::Live).copied() {
                    Some(Held { seat, .. }) if exit.cause() == ExitCause::Succeeded => {
                        self.books.held.remove(&id);
                        let account = self.books.jobs.entry(id.job());
                        account.and_modify(|it| it.succeeded.push((seat.kind, seat.rank)));
                    }
                    Some(Held { warned: None, .. }) => self.charge(id.job()),
                    _ => {}
                }
                self.forget(id);
            }
            Report::Running(node, running) => {
                let before =
                    std::mem::replace(&mut self.books.nodes[node].presence, Presence::Confirmed);
                for Held { seat: Seat { id, .. }, has_started, phase, .. } in self.on(node) {
                    if running.contains(&id) {
                        self.heard(Report::Started(id));
                    } else if phase == Phase::Live && (has_started || before != Presence::Confirmed)
                    {
                        self.charge(id.job());
                        self.lose(id, Phase::Doomed);
                    }
                }
            }
        }
    }

    fn launched(&mut self, now: Time, seat: Seat, nodes: &Nodes) {
        launches::check_launch(&self.books, &self.journal, seat, nodes);
        let (id, job) = (seat.id, seat.id.job());
        let Some(account) = self.books.jobs.get(&job) else { return };
        self.round.served.insert(job);
        self.round.gangs_started.extend(account.is_gathering.then_some(job));
        self.books.jobs.entry(job).and_modify(|it| it.is_gathering = false);
        let held =
            Held { seat, placed_at: now, phase: Phase::Live, has_started: false, warned: None };
        self.books.held.insert(id, held);
    }

    fn killed(&mut self, now: Time, id: ExecutorId) {
        let Some(&Held { seat, placed_at, phase, has_started, warned }) = self.books.held.get(&id)
        else {
            return;
        };
        let has_reason =
            self.books.nodes[seat.node].deadline(seat.gpus).is_some_and(|at| at <= now)
                || (!has_started && placed_at + LAUNCH_TIMEOUT <= now)
                || self.round.reshaped.contains(&seat.node);
        let is_cut_short = self.round.is_restored && self.round.gangs_started.contains(&id.job());
        if phase != Phase::Live || (has_reason && !is_cut_short) {
            return self.lose(id, Phase::Killed(now));
        }
        let Settings { grace, reclaim, by_priority, .. } = self.books.settings;
        if is_cut_short {
            // A gang whose start was cut short by a restore may be stopped, to start again.
            self.books.regather(id.job());
        } else if self.round.is_restored && grace.is_zero() && (reclaim || by_priority) {
            // With no grace, the warning may have been lost with the last master.
            self.books.held.entry(id).and_modify(|it| it.warned = Some(now));
            let is_gang = self.books.jobs.get(&id.job()).is_some_and(|it| it.job.is_gang);
            let is_victim = is_gang && self.round.victims.iter().any(|it| it.job() == id.job());
            self.round.victims.extend(is_victim.then_some(id));
        } else if warned.is_none_or(|until| now < until) {
            self.round.unexplained_kills.push(id);
        }
        self.books.discount(id, Phase::Killed(now));
    }

    /// Catches up on the news that was lost with the last master.
    fn listed(&mut self, now: Time, job: JobId, executors: &[(ExecutorId, ExecutorState)]) {
        for Held { seat: Seat { id, .. }, warned, .. } in
            Vec::from_iter(self.books.of(job).copied())
        {
            match executors.iter().find(|it| it.0 == id).map(|it| it.1) {
                None => self.forget(id),
                Some(ExecutorState::Killing) => self.killed(now, id),
                Some(_) => {
                    self.round.earlier_warnings.extend(warned.map(|until| (id, until)));
                    self.books.held.entry(id).and_modify(|it| it.warned = None);
                }
            }
        }
    }

    fn ended(&mut self, now: Time, id: JobId, end: JobEnd) {
        let Some(Account { job, succeeded, failures, is_removed, .. }) =
            self.books.jobs.remove(&id)
        else {
            return self
                .journal
                .require(self.round.is_restored, format_args!("job {id} ended twice"));
        };
        let is_late = |it: &Held| job.time_limit.is_some_and(|limit| it.placed_at + limit <= now);
        let (is_true, otherwise) = match end {
            JobEnd::Failed => (job.work.is_some() && failures > job.retries, "it had retries left"),
            JobEnd::Succeeded => (succeeded.len() == job.members().len(), "it had work left"),
            JobEnd::TimedOut => (self.books.of(id).any(is_late), "it had time left"),
            _ => (is_removed, "nobody asked for that"),
        };
        self.journal
            .require(is_true, format_args!("job {id} ended because {end}, but {otherwise}"));
        // A node came back without room for these, and that news was lost with the last master.
        let is_displaced = |it: &Held| self.round.reshaped.contains(&it.seat.node);
        if self.round.is_restored {
            self.books.held.retain(|other, it| other.job() != id || !is_displaced(it));
        }
    }
}
