//! The witness's books: what each job holds and lacks, going by the messages alone.

use std::collections::BTreeMap;

use super::fit::{Load, MAX_GPUS, Machine, Room, fits};
use super::nodes::Seat;
use super::plan::{Job, Settings};
use crate::cluster::{ExecutorId, JobId};
use crate::model::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// It counts towards its job.
    Live,
    /// The master has been given a reason to kill it.
    Doomed,
    Killed(Time),
}

/// An executor whose room the master may not give away yet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub(super) seat: Seat,
    pub(super) placed_at: Time,
    pub(super) phase: Phase,
    pub(super) has_started: bool,
    /// When it is to be evicted.
    pub(super) warned: Option<Time>,
}

/// A job that has not ended.
#[derive(Debug)]
pub(super) struct Account {
    pub(super) job: Job,
    pub(super) submitted_at: Time,
    /// Whether it is a gang that must next start as a whole.
    pub(super) is_gathering: bool,
    /// The kind and rank of each executor that has done its work.
    pub(super) succeeded: Vec<(usize, Option<u32>)>,
    /// The ends that may have cost it a retry.
    pub(super) failures: u32,
    pub(super) is_removed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Presence {
    Absent,
    /// The master was restored, and has yet to show that it knows the node.
    Unasked,
    Unconfirmed,
    Confirmed,
}

/// A node, as the master has been told of it.
#[derive(Debug)]
pub(super) struct Member {
    pub(super) machine: Machine,
    pub(super) presence: Presence,
    pub(super) drain: Option<Time>,
    pub(super) gpu_drains: [Option<Time>; MAX_GPUS],
}

impl Member {
    /// When a drain ends an executor on these GPUs.
    pub(super) fn deadline(&self, gpus: u8) -> Option<Time> {
        let used = (0..MAX_GPUS).filter(|at| gpus >> at & 1 == 1);
        used.filter_map(|at| self.gpu_drains[at]).chain(self.drain).min()
    }
}

#[derive(Debug)]
pub(super) struct Books {
    pub(super) settings: Settings,
    pub(super) nodes: Vec<Member>,
    /// Ended jobs are here too, since what they hold still counts against limits.
    pub(super) queue_of: BTreeMap<JobId, usize>,
    pub(super) jobs: BTreeMap<JobId, Account>,
    pub(super) held: BTreeMap<ExecutorId, Held>,
}

impl Books {
    pub(super) fn of(&self, job: JobId) -> impl Iterator<Item = &Held> {
        self.held.values().filter(move |it| it.seat.id.job() == job)
    }

    pub(super) fn live(&self, job: JobId) -> impl Iterator<Item = &Held> {
        self.of(job).filter(|it| it.phase == Phase::Live)
    }

    /// The size and number of each kind of executor that a job lacks.
    pub(super) fn lacks(&self, job: JobId) -> impl Iterator<Item = (Load, u32)> {
        let account = &self.jobs[&job];
        let kinds = account.job.kinds.iter().enumerate().map(move |(kind, &(size, count))| {
            let done = account.succeeded.iter().filter(|it| it.0 == kind).count();
            let live = self.live(job).filter(|it| it.seat.kind == kind).count();
            (size, count.saturating_sub((done + live) as u32))
        });
        kinds.filter(|&(_, count)| count > 0)
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = JobId> {
        self.jobs.keys().copied().filter(|&job| self.lacks(job).next().is_some())
    }

    /// The smallest sets of executors that a job could use: a whole gang, or else one executor of
    /// each kind that it lacks.
    pub(super) fn asks(&self, job: JobId) -> Vec<Vec<Load>> {
        match &self.jobs[&job] {
            Account { is_gathering: true, job, .. } => vec![job.members()],
            _ => self.lacks(job).map(|(size, _)| vec![size]).collect(),
        }
    }

    /// What the executors that `count` hold in a queue and below it.
    pub(super) fn used(&self, queue: usize, counts: impl Fn(&Held) -> bool) -> Load {
        let is_in =
            |it: &Held| self.settings.tree.is_under(self.queue_of[&it.seat.id.job()], queue);
        self.held.values().filter(|it| counts(it) && is_in(it)).map(|it| it.seat.size).sum()
    }

    /// Whether a job could have `members` beside the executors that `stay`: in its domain, on nodes
    /// and devices in service, and under its limits.
    pub(super) fn admits(
        &self,
        id: JobId,
        members: &[Load],
        stays: impl Fn(&Held) -> bool,
    ) -> bool {
        let (Job { queue, required, .. }, tree) = (&self.jobs[&id].job, &self.settings.tree);
        let total = members.iter().copied().sum();
        if !tree.path(*queue).all(|it| tree.0[it].allows(self.used(it, &stays), total)) {
            return false;
        }
        let domain = |node: usize| self.nodes[node].machine.domain(node, *required);
        let home = self.live(id).next().map(|it| domain(it.seat.node));
        let mut domains = BTreeMap::<_, Vec<_>>::new();
        for (node, member) in self.nodes.iter().enumerate() {
            let is_open = member.presence == Presence::Confirmed && member.drain.is_none();
            if is_open && home.is_none_or(|home| home == domain(node)) {
                let here = self.held.values().filter(|it| it.seat.node == node && stays(it));
                let idle = Room::idle(&member.machine);
                let mut room = here.fold(idle, |room, it| room.less(it.seat.size, it.seat.gpus));
                let drained = (0..MAX_GPUS).filter(|&at| member.gpu_drains[at].is_some());
                drained.for_each(|at| room.close_gpu(at));
                domains.entry(domain(node)).or_default().push(room);
            }
        }
        domains.values_mut().any(|rooms| fits(rooms, members))
    }

    /// Whether every node is either gone or has reported its executors.
    pub(super) fn is_confirmed(&self) -> bool {
        self.nodes.iter().all(|it| matches!(it.presence, Presence::Absent | Presence::Confirmed))
    }

    /// Whether nothing is under way for which room may be kept or be in doubt.
    pub(super) fn is_at_rest(&self) -> bool {
        self.is_confirmed()
            && self.held.values().all(|it| it.phase == Phase::Live && it.warned.is_none())
    }

    /// Stops counting an executor that has not done its work, and says whether its gang must
    /// therefore start again.
    pub(super) fn discount(&mut self, id: ExecutorId, phase: Phase) -> bool {
        let Some(held) = self.held.get_mut(&id) else { return false };
        let was_live = std::mem::replace(&mut held.phase, phase) == Phase::Live;
        let (is_warned, is_last) = (held.warned.is_some(), self.live(id.job()).next().is_none());
        let Some(account) = self.jobs.get_mut(&id.job()).filter(|_| was_live) else { return false };
        let Job { is_gang, restarts_whole, required, work, .. } = account.job;
        let is_homeless = is_last && required.is_some() && work.is_none();
        let restarts = is_gang && (restarts_whole || is_warned || is_homeless);
        if restarts {
            self.regather(id.job());
        }
        restarts
    }

    /// Notes that a gang must start again as a whole.
    pub(super) fn regather(&mut self, job: JobId) {
        if let Some(account) = self.jobs.get_mut(&job) {
            account.is_gathering = true;
            account.succeeded.clear();
        }
    }
}
