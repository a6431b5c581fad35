//! The simulation's own record of everything that goes into and comes out of an allocator.
//!
//! What the allocator was told is taken as true. What it says is checked against that.

use super::journal::Journal;
use super::plan::LARGEST_GANG;
use crate::allocator::{Input, Notice, Worker};
use crate::model::message::{Action, Event, LaunchResult, NodeState, Request};
use crate::model::{ContainerId, ExitCause, HostName, Map, ProfileId, Set, WorkerId};

/// How a worker ended, by what the allocator was told.
#[derive(Clone, Copy, Debug)]
pub(super) struct End {
    pub(super) cause: ExitCause,
    pub(super) had_notice: bool,
}

/// A number that the caller sets, and its highest value since the allocator last had nothing to say.
#[derive(Clone, Copy, Debug, Default)]
struct Setting {
    highest: u32,
    present: u32,
    highest_ever: u32,
}

#[derive(Debug)]
pub(super) struct Record {
    journal: Journal,
    /// The workers that were ordered or started in this life, and have not ended.
    live: Map<WorkerId, (ContainerId, ProfileId)>,
    /// The ends that this life has been told of, and whether each was an exit.
    told: Map<ContainerId, (ExitCause, bool)>,
    ended: Set<WorkerId>,
    ends: Map<WorkerId, End>,
    ordered: Set<WorkerId>,
    launched: Set<ContainerId>,
    /// By profile, and whether it is the limit on its commands.
    targets: Map<(ProfileId, bool), Setting>,
    /// The workers that were ordered with a command.
    commands: Set<WorkerId>,
    /// The blacklisted hosts, each with whether the allocator has run out of actions since it was
    /// listed.
    blacklisted: Map<HostName, bool>,
    excluded: Set<HostName>,
    /// How many failures and losses each host has had that were not announced.
    strikes: Map<HostName, u32>,
    draining: Set<WorkerId>,
    preempting: Set<ContainerId>,
    adopted_lately: bool,
    /// Whether any fault has been injected, after which timeouts and lost containers are to be expected.
    disturbed: bool,
}

impl Record {
    pub(super) fn new(journal: Journal) -> Self {
        let (live, told, ended, ends, ordered, launched, targets) = Default::default();
        let (commands, blacklisted, excluded, strikes, draining, preempting) = Default::default();
        Self {
            journal,
            live,
            told,
            ended,
            ends,
            ordered,
            launched,
            targets,
            commands,
            blacklisted,
            excluded,
            strikes,
            draining,
            preempting,
            adopted_lately: false,
            disturbed: false,
        }
    }

    /// Starts the books of a new life with the workers that it has kept.
    pub(super) fn restart(&mut self, kept: &[Worker]) {
        self.live = kept
            .iter()
            .map(|worker| (worker.id(), (worker.container().clone(), worker.profile())))
            .collect();
        self.draining.retain(|worker| self.live.contains_key(worker));
        self.preempting
            .retain(|container| kept.iter().any(|worker| worker.container() == container));
        self.commands.retain(|&id| kept.iter().any(|worker| worker.id() == id));
        self.ended.clear();
        self.told.clear();
        self.blacklisted.clear();
    }

    pub(super) fn disturb(&mut self) {
        self.disturbed = true;
    }

    /// `workers` lists the allocator's workers, as they are before the input.
    pub(super) fn input(&mut self, input: &Input, workers: impl FnOnce() -> Vec<Worker>) {
        match input {
            Input::SetTarget(profile, target) => self.set(*profile, false, *target),
            Input::SetCommandLimit(profile, limit) => self.set(*profile, true, *limit),
            Input::SetExcluded(hosts) => self.excluded.extend(hosts.iter().cloned()),
            Input::TaskFailed(host) => *self.strikes.entry_ref(host).or_default() += 1,
            Input::Event(Event::Exited(container, exit)) => {
                _ = self.told.insert(container.clone(), (exit.cause(), true))
            }
            Input::Event(Event::Launched(container, LaunchResult::Refused(exit))) => {
                self.told.entry(container.clone()).or_insert((exit.cause(), false)).0 =
                    exit.cause();
            }
            Input::Event(Event::Adopted(_) | Event::AdoptedPending(..)) => {
                self.adopted_lately = true
            }
            Input::Event(Event::Preemption(warning)) => {
                let warned = workers()
                    .into_iter()
                    .filter(|worker| warning.containers().contains(worker.container()));
                self.preempting.extend(warned.map(|worker| worker.container().clone()));
            }
            Input::Event(Event::Node(update)) if self.disturbed => {
                *self.strikes.entry_ref(update.host()).or_default() +=
                    u32::from(update.state() == NodeState::Lost);
                for worker in workers().iter().filter(|worker| worker.host() == Some(update.host()))
                {
                    match update.state() {
                        NodeState::Draining => _ = self.draining.insert(worker.id()),
                        NodeState::Lost => {
                            _ = self
                                .told
                                .insert(worker.container().clone(), (ExitCause::NodeLost, false))
                        }
                        _ => _ = self.draining.remove(&worker.id()),
                    }
                }
            }
            _ => {}
        }
    }

    fn set(&mut self, profile: ProfileId, of_commands: bool, value: u32) {
        let known = self.targets.entry((profile, of_commands)).or_default();
        *known = Setting {
            present: value,
            highest: known.highest.max(value),
            highest_ever: known.highest_ever.max(value),
        };
    }

    pub(super) fn action(&mut self, action: Option<&Action>) {
        match action {
            Some(Action::Launch(launch)) => {
                self.order(&launch.into(), !launch.spec().argv().is_empty())
            }
            Some(Action::Request(Request::Accept { launches, .. })) => {
                launches.iter().for_each(|launch| {
                    self.order(&launch.into(), !launch.spec().argv().is_empty())
                });
            }
            // A create may be sent again.
            Some(Action::Request(Request::Create(create)))
                if !self.live.contains_key(&create.worker()) =>
            {
                self.order(&create.into(), !create.spec().argv().is_empty());
            }
            Some(_) => {}
            None => {
                self.targets.values_mut().for_each(|setting| setting.highest = setting.present);
                self.blacklisted.values_mut().for_each(|settled| *settled = true);
                self.adopted_lately = false;
            }
        }
    }

    fn order(&mut self, worker: &Worker, is_command: bool) {
        let (id, container, profile) = (worker.id(), worker.container(), worker.profile());
        let journal = &self.journal;
        journal.require(
            self.launched.insert(container.clone()),
            format_args!("container {container} was launched twice"),
        );
        journal.require(self.ordered.insert(id), format_args!("worker id {id} was used twice"));
        journal.require(
            !self.ended.contains(&id),
            format_args!("worker {id} was ordered after its end"),
        );
        let shunned = worker.host().is_some_and(|host| self.blacklisted.get(host) == Some(&true));
        journal.require(!shunned, format_args!("worker {id} was launched on a blacklisted host"));

        self.live.insert(id, (container.clone(), profile));
        self.commands.extend(is_command.then_some(id));
        // A gang of commands that has begun is completed, though the limit has fallen since.
        let most = |it: &Setting| {
            if is_command { it.highest_ever.min(it.highest + LARGEST_GANG - 1) } else { it.highest }
        };
        let alike = self
            .live
            .iter()
            .filter(|(id, (_, own))| *own == profile && self.commands.contains(*id) == is_command);
        let (held, target) =
            (alike.count() as u32, self.targets.get(&(profile, is_command)).map_or(0, most));
        journal.require(
            held <= target || self.adopted_lately,
            format_args!("worker {id} makes {held} for a target of {target}"),
        );
    }

    pub(super) fn notice(&mut self, notice: &Notice) {
        let journal = &self.journal;
        match notice {
            Notice::Started(worker) => {
                journal.require(
                    !self.ended.contains(&worker.id()),
                    format_args!("worker {} started after its end", worker.id()),
                );
                self.live.insert(worker.id(), (worker.container().clone(), worker.profile()));
            }
            Notice::Ended(worker, exit, _) => self.worker_ended(worker, exit.cause()),
            Notice::Blacklisted(host) => {
                let has_cause = self.excluded.contains(host)
                    || self.strikes.get(host).is_some_and(|&strikes| strikes >= 2);
                journal
                    .require(has_cause, format_args!("{host} is blacklisted without two failures"));
                self.blacklisted.insert(host.clone(), false);
            }
            Notice::Unblacklisted(host) => _ = self.blacklisted.remove(host),
            Notice::PolicyFault(_) | Notice::Missed(_) => {
                journal.require(false, format_args!("{notice}"))
            }
            _ => {}
        }
    }

    fn worker_ended(&mut self, worker: &Worker, said: ExitCause) {
        use ExitCause::{Aborted, Failed, LaunchFailed, NodeLost, Preempted, Released, Vanished};
        let id = worker.id();
        self.journal.require(self.ended.insert(id), format_args!("worker {id} ended twice"));
        // An unread notice comes again after a restore.
        if self.live.remove(&id).is_none() && self.ends.contains_key(&id) {
            return;
        }
        let had_notice = self.draining.remove(&id) | self.preempting.remove(worker.container());
        let told = self.told.get(worker.container()).map(|&(cause, _)| cause);
        let may_time_out = self.disturbed && matches!(said, LaunchFailed | Aborted | Vanished);
        let has_cause = told == Some(said)
            || said == Released
            || may_time_out
            || (had_notice && said == Preempted);
        self.journal
            .require(has_cause, format_args!("worker {id} {said}, and nothing had happened to it"));
        if let Some(host) = worker
            .host()
            .filter(|_| !had_notice && matches!(said, Failed | LaunchFailed | NodeLost))
        {
            *self.strikes.entry_ref(host).or_default() += 1;
        }
        self.ends.insert(id, End { cause: said, had_notice });
    }

    /// Notes a worker that is starting and will report itself ready, however it came to be.
    pub(super) fn expect(&mut self, worker: &Worker) {
        self.live.insert(worker.id(), (worker.container().clone(), worker.profile()));
    }

    pub(super) fn live(&self) -> &Map<WorkerId, (ContainerId, ProfileId)> {
        &self.live
    }

    pub(super) fn has_exited(&self, container: &ContainerId) -> bool {
        self.told.get(container).is_some_and(|&(_, exited)| exited)
    }

    pub(super) fn end_of(&self, worker: WorkerId) -> Option<End> {
        self.ends.get(&worker).copied()
    }

    pub(super) fn has_notice(&self, worker: WorkerId) -> bool {
        self.draining.contains(&worker)
            || self
                .live
                .get(&worker)
                .is_some_and(|(container, _)| self.preempting.contains(container))
    }

    pub(super) fn is_blacklisted(&self, host: &HostName) -> bool {
        self.blacklisted.contains_key(host)
    }

    /// How many workers have been ordered in all lives.
    pub(super) fn orders(&self) -> u64 {
        self.ordered.len() as u64
    }
}
