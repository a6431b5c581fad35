//! Compares the application's books with the record and with the cluster's truth.

use std::time::Duration;

use super::plan::CALM;
use super::run::{Item, Run};
use crate::allocator::{Allocator, Worker, WorkerState};
use crate::model::Error;
use crate::model::message::{FinalReport, FinalStatus};
use crate::task::TaskError;
use crate::transport::{ContainerStage, lock};

/// How long after the faults the work must be done and the books must match the truth.
const TIME_TO_SETTLE: Duration = Duration::from_secs(900);
/// The scheduler's own audit passes over every task, so it runs less often than the others.
const STEPS_PER_TASK_AUDIT: u64 = 32;

impl Run<'_> {
    pub(super) fn audit(&mut self) -> Result<(), Error> {
        let workers = self.app.master().workers();
        self.check_the_books(&workers);
        if self.steps.is_multiple_of(STEPS_PER_TASK_AUDIT) {
            self.app.tasks().audit()?;
        }
        for worker in workers.iter().filter(|worker| worker.state() == WorkerState::Starting) {
            if self.plan.await_ready && self.backlog.awaited.insert(worker.id()) {
                lock(&self.record)
                    .live
                    .insert(worker.id(), (worker.container().clone(), worker.profile()));
                self.arrange(Duration::from_secs(2), Item::WorkerReports(worker.id()));
            }
        }

        let overdue = self.now > CALM + TIME_TO_SETTLE;
        if overdue || (self.now > CALM && self.backlog.open == 0 && !self.backlog.finishing) {
            // A finish ends every container, so a leak can only be seen before it.
            match self.unsettled(&workers) {
                Some(what) => {
                    self.require(!overdue, format_args!("{what}: {}", self.app.explain()))
                }
                None => {
                    self.backlog.finishing = true;
                    self.app.finish_when_done();
                }
            }
        }
        Ok(())
    }

    fn check_the_books(&self, workers: &[Worker]) {
        let counts = self.app.master().metrics().counts();
        let count = |state| workers.iter().filter(|worker| worker.state() == state).count() as u64;
        let tally = (count(WorkerState::Starting), count(WorkerState::Running));
        let mut record = lock(&self.record);
        record.require(
            tally == (counts.starting(), counts.running()),
            format_args!("{counts:?} disagree with the workers"),
        );

        let recorded =
            workers.iter().filter(|worker| record.live.contains_key(&worker.id())).count();
        let all_there = recorded == record.live.len();
        record.require(all_there, format_args!("a worker left the books without ending"));
        for worker in workers {
            let (id, container) = (worker.id(), worker.container());
            let exited = record.exited.contains(container);
            record.require(!exited, format_args!("worker {id} counts after its exit"));
            if worker.state() == WorkerState::Running {
                let truth = self.cluster.container(self.id, container);
                let truth = truth
                    .filter(|truth| truth.launches() > 0 && truth.profile() == worker.profile());
                let right = truth.is_some_and(|truth| {
                    worker.host().is_none_or(|host| truth.host() == Some(host))
                });
                record.require(
                    right,
                    format_args!("worker {id} counts as running, and never ran there"),
                );
            }
        }
    }

    /// What still keeps the application from being at rest and right about the cluster.
    fn unsettled(&self, workers: &[Worker]) -> Option<String> {
        let counts = self.app.master().metrics().counts();
        let truth = self.cluster.containers(self.id);
        let is_known = |id| workers.iter().any(|worker| worker.container() == id);
        if self.backlog.finishing {
            Some("the finish never ends".into())
        } else if self.backlog.open > 0 {
            Some(format!("{} tasks never end", self.backlog.open))
        } else if let Some(leak) =
            truth.iter().find(|one| one.stage() != ContainerStage::Running || !is_known(one.id()))
        {
            Some(format!("container {} is leaked as {:?}", leak.id(), leak.stage()))
        } else if truth.len() != workers.len() {
            Some("a worker that has ended still counts".into())
        } else if let Some(ask) = self.cluster.asks(self.id).first() {
            Some(format!("{ask:?} is left standing"))
        } else {
            let at_rest = counts.running() == counts.target()
                && counts.pending() + counts.starting() + counts.releasing() == 0;
            (!at_rest).then(|| format!("the counts stay at {counts:?}"))
        }
    }

    /// Faults can use up a task's attempts. Any other failure is a hang or a wrong judgement.
    pub(super) fn check_task_failure(&self, error: &TaskError) {
        let excused =
            matches!(error, TaskError::AttemptsSpent { .. } | TaskError::LostTooOften { .. });
        self.require(excused, format_args!("{error}"));
    }

    pub(super) fn check_the_end(&mut self, outcome: &FinalReport) {
        let truthful =
            if self.backlog.has_failed { FinalStatus::Failed } else { FinalStatus::Succeeded };
        self.require(
            outcome.status() == truthful,
            format_args!("it should have {truthful}, and says {outcome}"),
        );
        self.require(
            self.backlog.open == 0,
            format_args!("{} tasks never ended", self.backlog.open),
        );
        let told = self.cluster.final_report(self.id);
        self.require(
            told.as_ref() == Some(outcome),
            format_args!("the manager was told {told:?} and not {outcome}"),
        );
        let holds = self
            .cluster
            .containers(self.id)
            .iter()
            .any(|one| one.stage() != ContainerStage::Stopping);
        self.require(
            !holds && self.app.master().workers().is_empty(),
            format_args!("it has finished and holds something"),
        );
    }
}
