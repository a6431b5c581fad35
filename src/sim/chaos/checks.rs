//! Compares what the application says with the run's own books and with the cluster's truth.

use std::time::Duration;

use super::account::Account;
use super::crew::Crew;
use super::journal::Journal;
use super::plan::{Job, Plan};
use super::world::World;
use crate::allocator::{Allocator, Worker, WorkerState};
use crate::model::message::{FinalReport, FinalStatus};
use crate::model::{Map, ProfileId, Set, Share, Time, WorkerId};
use crate::task::{TaskId, TaskStatus};
use crate::transport::ContainerStage;

/// The locality waits, the wait to avoid a failure and the longest back-off, one after the other.
const LONGEST_WAIT: Duration = Duration::from_secs(10 + 3 + 30 + 60);

pub(super) fn check_the_books(world: &World<'_>, workers: &[Worker], journal: &Journal) {
    let (counts, record) = (world.app.master().metrics().counts(), world.record());
    let count = |state| workers.iter().filter(|worker| worker.state() == state).count() as u64;
    let tally = (count(WorkerState::Starting), count(WorkerState::Running));
    journal.require(
        tally == (counts.starting(), counts.running()),
        format_args!("{counts:?} disagree with the workers"),
    );
    let recorded = workers.iter().filter(|worker| record.live().contains_key(&worker.id())).count();
    journal.require(
        recorded == record.live().len(),
        format_args!("a worker left the books without ending"),
    );
    for worker in workers {
        let (id, container) = (worker.id(), worker.container());
        journal.require(
            !record.has_exited(container),
            format_args!("worker {id} counts after its exit"),
        );
        if worker.state() == WorkerState::Running {
            let truth = world.cluster.container(world.id(), container);
            let ran =
                truth.filter(|truth| truth.launches() > 0 && truth.profile() == worker.profile());
            let ran_there = ran
                .is_some_and(|truth| worker.host().is_none_or(|host| truth.host() == Some(host)));
            journal.require(
                ran_there,
                format_args!("worker {id} counts as running, and never ran there"),
            );
        }
    }
}

/// Whether "running" means that a process runs, in the counts and for each task.
pub(super) fn check_progress(world: &World<'_>, account: &Account, crew: &Crew, journal: &Journal) {
    let (progress, mut running) = (world.app.progress(), 0);
    for task in account.open_gangs().flatten().map(|job| job.task.id()) {
        let own = crew.attempts().filter(|it| it.start.task() == task && !it.told_to_stop).last();
        match world.app.tasks().explain(task) {
            Some(TaskStatus::Running { attempt, worker }) => {
                let has_begun = |stage| {
                    matches!(
                        stage,
                        ContainerStage::Running | ContainerStage::Stopping | ContainerStage::Ended
                    )
                };
                let runs = crew.get(attempt).is_some()
                    && world.truth(worker).is_none_or(|truth| has_begun(truth.stage()));
                journal
                    .require(runs, format_args!("task {task} is said to run, and no process does"));
                running += 1;
            }
            Some(TaskStatus::Stopping { .. }) => running += 1,
            Some(status) => journal.require(
                own.is_none_or(|it| !it.has_started),
                format_args!("task {task} runs, and is said to be {status}"),
            ),
            None => {
                journal.require(false, format_args!("task {task} has ended, and no notice said so"))
            }
        }
    }
    let is_true =
        (progress.running(), progress.waiting()) == (running, u64::from(account.open()) - running);
    journal.require(
        is_true,
        format_args!("{running} of {} tasks run, and the progress is {progress}", account.open()),
    );
    let record = world.record();
    let untold = crew.untold_loss(|worker| record.live().contains_key(&worker));
    journal.require(untold.is_none(), format_args!("the loss of data {untold:?} was never told"));
}

/// For each profile, a task that waits beside a free slot that suits it, and since when.
#[derive(Debug, Default)]
pub(super) struct IdleWatch(Map<ProfileId, (TaskId, WorkerId, Time)>);

impl IdleWatch {
    /// `workers` are the allocator's. Call it whenever they or the tasks have changed.
    pub(super) fn check(
        &mut self,
        plan: &Plan,
        world: &World<'_>,
        workers: &[Worker],
        account: &Account,
        crew: &Crew,
        journal: &Journal,
    ) {
        let (now, placed) =
            (world.cluster.now(), Set::from_iter(crew.attempts().map(|it| it.start.task())));
        for profile in plan.profiles.iter().filter(|_| plan.reuse) {
            let is_waiting = |jobs: &Vec<&Job>| {
                jobs[0].task.profile() == profile.id()
                    && !jobs[0].is_command
                    && jobs.iter().all(|job| !placed.contains(&job.task.id()))
            };
            let waiting = Vec::from_iter(account.open_gangs().filter(is_waiting));
            // Room may be kept for a gang or a large task, for as long as it takes to come free.
            let may_reserve = |jobs: &Vec<&Job>| {
                jobs.len() > 1
                    || jobs[0].task.slots() > 1
                    || jobs[0].task.devices().is_some()
                    || crew.is_suspect(jobs[0].task.id())
            };
            let first = waiting.first().filter(|jobs| {
                jobs.len() == 1
                    && !crew.is_suspect(jobs[0].task.id())
                    && !waiting[1..].iter().any(may_reserve)
            });
            let idle = first.map(|jobs| &jobs[0].task).and_then(|task| {
                let suits = |worker: &&Worker| {
                    let (id, (slots, parts)) = (worker.id(), crew.load(worker.id(), account));
                    let is_barred = {
                        let record = world.record();
                        record.has_notice(id)
                            || worker.host().is_some_and(|host| record.is_blacklisted(host))
                    };
                    (worker.profile(), worker.state(), worker.command())
                        == (profile.id(), WorkerState::Running, None)
                        && slots + task.slots() <= profile.slots()
                        && parts + task.devices().map_or(0, |gpu| gpu.share().parts())
                            <= Share::PARTS
                        && crew.takes_work(id, worker.container())
                        && !is_barred
                };
                Some((task.id(), workers.iter().find(suits)?.id()))
            });
            let before = self.0.remove(&profile.id());
            let Some((task, worker)) = idle else { continue };
            let since = before.filter(|it| (it.0, it.1) == (task, worker)).map_or(now, |it| it.2);
            journal.require(
                now <= since + LONGEST_WAIT,
                format_args!(
                    "task {task} has waited beside a free slot on worker {worker} since {since}"
                ),
            );
            self.0.insert(profile.id(), (task, worker, since));
        }
    }

    pub(super) fn is_watching(&self) -> bool {
        !self.0.is_empty()
    }
}

/// What still keeps an application with no tasks from being at rest and right about the cluster.
pub(super) fn unsettled(world: &World<'_>, workers: &[Worker]) -> Option<String> {
    let (counts, truth) =
        (world.app.master().metrics().counts(), world.cluster.containers(world.id()));
    let is_known = |id| workers.iter().any(|worker| worker.container() == id);
    if let Some(leak) =
        truth.iter().find(|one| one.stage() != ContainerStage::Running || !is_known(one.id()))
    {
        Some(format!("container {} is leaked as {:?}", leak.id(), leak.stage()))
    } else if truth.len() != workers.len() {
        Some("a worker that has ended still counts".into())
    } else if let Some(ask) = world.cluster.asks(world.id()).first() {
        Some(format!("{ask:?} is left standing"))
    } else {
        let at_rest = counts.running() == counts.target()
            && counts.pending() + counts.starting() + counts.releasing() == 0;
        (!at_rest).then(|| format!("the counts stay at {counts:?}"))
    }
}

pub(super) fn check_the_end(
    world: &World<'_>,
    account: &Account,
    outcome: &FinalReport,
    journal: &Journal,
) {
    let truthful = if account.has_failed() { FinalStatus::Failed } else { FinalStatus::Succeeded };
    journal.require(
        outcome.status() == truthful,
        format_args!("it should have {truthful}, and says {outcome}"),
    );
    journal.require(account.open() == 0, format_args!("{} tasks never ended", account.open()));
    let told = world.cluster.final_report(world.id());
    journal.require(
        told.as_ref() == Some(outcome),
        format_args!("the manager was told {told:?} and not {outcome}"),
    );
    let holds = world
        .cluster
        .containers(world.id())
        .iter()
        .any(|one| one.stage() != ContainerStage::Stopping);
    journal.require(
        !holds && world.app.master().workers().is_empty(),
        format_args!("it has finished and holds something"),
    );
}
