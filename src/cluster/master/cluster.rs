//! What the jobs share, and the life of an executor.

use std::collections::VecDeque;

use super::ids::Serial;
use super::job::{Job, Phase, Record};
use super::queue::Queue;
use super::timers::{Timer, Timers};
use super::{
    EndedJob, Executor, ExecutorId, ExecutorState, JobAction, JobEnd, JobMasterConfig, JobUpdate,
};
use crate::cluster::{ClaimId, ClaimView, Inventory};
use crate::failure::ExitContext;
use crate::model::{Exit, ExitCause, Time};

/// All of the master but its jobs and its workers' liveness, so that one job can be lent to it.
#[derive(Debug)]
pub(super) struct Cluster {
    pub(super) config: JobMasterConfig,
    pub(super) incarnation: u32,
    pub(super) now: Time,
    pub(super) inventory: Inventory,
    /// What all workers have free, draining ones too.
    pub(super) free_millicores: u128,
    /// The workers that have not reported since a restore.
    pub(super) unconfirmed: usize,
    /// The executor that last held each claim's index.
    pub(super) owners: Vec<ExecutorId>,
    pub(super) queue: Queue,
    pub(super) timers: Timers,
    pub(super) history: VecDeque<EndedJob>,
    /// An `Added` update stands for the `Launch` that follows it, too.
    pub(super) actions: VecDeque<JobAction>,
}

impl Cluster {
    #[inline]
    pub(super) fn claim(&self, claim: ClaimId) -> ClaimView<'_> {
        self.inventory.claimed(claim).expect("an executor holds its claim")
    }

    pub(super) fn tell(&mut self, job: &Job, update: JobUpdate) {
        if job.end.is_none() {
            self.actions.push_back(JobAction::Tell(job.id, update));
        }
    }

    pub(super) fn rearm(&mut self, job: &mut Job) {
        self.timers.set(Timer::Job(job.id), job.next_wake_up(self.now));
    }

    pub(super) fn describe(&self, job: &Job) -> Vec<(Executor, ExecutorState)> {
        let describe = |(serial, Record { claim, kind, phase, .. })| {
            let executor =
                Executor::new(job.executor_id(serial), job.profile(kind), self.claim(claim));
            (executor, phase.state())
        };
        job.records().into_iter().map(describe).collect()
    }

    /// Makes an executor of each of `claims`.
    pub(super) fn launch(&mut self, job: &mut Job, kind: usize, claims: &[ClaimId]) {
        let deadline = self.now + self.config.launch_timeout;
        job.executors.reserve(claims.len());
        self.actions.reserve(claims.len());
        for &claim in claims {
            job.issued += 1;
            let serial = Serial { incarnation: self.incarnation, number: job.issued };
            let executor =
                Executor::new(job.executor_id(serial), job.profile(kind), self.claim(claim));
            let millicores = executor.resources().millicores();
            self.enter(
                job,
                serial,
                Record { claim, millicores, kind, phase: Phase::Launching, deadline },
            );
            self.actions.push_back(JobAction::Tell(job.id, JobUpdate::Added(executor)));
        }
    }

    /// Enters an executor whose claim has just been made.
    #[inline]
    pub(super) fn enter(&mut self, job: &mut Job, serial: Serial, record: Record) {
        let (index, id) = (record.claim.index as usize, job.executor_id(serial));
        if self.owners.len() <= index {
            self.owners.resize(index + 1, id);
        }
        self.owners[index] = id;
        self.free_millicores -= u128::from(record.millicores);
        job.insert(serial, record);
    }

    pub(super) fn start(&mut self, job: &mut Job, serial: Serial) {
        if let Some(Record { phase: Phase::Launching, .. }) = job.executors.get(&serial) {
            let phase = Phase::Running { since: self.now, age: Time::ZERO };
            self.enter_phase(job, serial, phase, self.now + ExitContext::PROVING_TIME);
        }
    }

    /// Kills an executor, which is judged now as having ended by `cause`.
    pub(super) fn kill(&mut self, job: &mut Job, serial: Serial, cause: ExitCause) {
        let Some(&record) = job.executors.get(&serial) else { return };
        if matches!(record.phase, Phase::Killing(_)) {
            return;
        }
        self.judge(job, &record, &Exit::new(cause));
        self.send_kill(job.executor_id(serial), record.claim);
        self.enter_phase(job, serial, Phase::Killing(cause), self.now + self.config.kill_timeout);
    }

    pub(super) fn send_kill(&mut self, executor: ExecutorId, claim: ClaimId) {
        let worker = self.claim(claim).node().id().clone();
        self.actions.push_back(JobAction::Kill { worker, executor });
    }

    fn enter_phase(&mut self, job: &mut Job, serial: Serial, phase: Phase, deadline: Time) {
        if let Some(record) = job.remove(serial) {
            job.insert(serial, Record { phase, deadline, ..record });
            self.tell(job, JobUpdate::Changed(job.executor_id(serial), phase.state()));
        }
    }

    /// The one way out of the books, whatever ended the executor.
    pub(super) fn finish(&mut self, job: &mut Job, serial: Serial, mut exit: Exit) {
        let Some(record) = job.remove(serial) else { return };
        match record.phase {
            Phase::Killing(cause) => {
                let why = Exit::new(cause).with_diagnostics(exit.diagnostics());
                exit = exit.code().into_iter().fold(why, Exit::with_code);
            }
            _ => self.judge(job, &record, &exit),
        }
        self.inventory.release(record.claim);
        self.free_millicores += u128::from(record.millicores);
        self.queue.rescan = true;
        self.tell(job, JobUpdate::Lost(job.executor_id(serial), exit));
    }

    /// Records the end of an executor that counted towards its job.
    fn judge(&mut self, job: &mut Job, record: &Record, exit: &Exit) {
        if job.end.is_some() {
            return;
        }
        job.rescale(self.now, &self.inventory.books);
        let context = ExitContext::new(exit)
            .with_host(self.claim(record.claim).node().host())
            .with_profile(job.profile(record.kind));
        let context =
            record.phase.ran_for(self.now).into_iter().fold(context, ExitContext::with_ran_for);
        job.tracker.record_exit(self.now, &context);
        self.queue.wake(job.place());
    }

    /// Acts on those of a job's deadlines that have passed.
    pub(super) fn expire(&mut self, job: &mut Job) {
        while let Some((_, serial)) = job.next_deadline().filter(|&(at, _)| at <= self.now) {
            let Some(record) = job.executors.get_mut(&serial) else { break };
            match record.phase {
                Phase::Launching => self.kill(job, serial, ExitCause::LaunchFailed),
                Phase::Running { .. } => {
                    record.deadline = Time::MAX;
                    job.tracker.record_start(self.now, job.spec.executors[record.kind].profile);
                }
                Phase::Killing(cause) => {
                    let exit = Exit::new(cause).with_diagnostics("the kill was never confirmed");
                    self.finish(job, serial, exit);
                }
            }
        }
        self.queue.wake(job.place());
    }

    /// Cancels a job's demand and kills its executors.
    pub(super) fn end(&mut self, job: &mut Job, end: JobEnd) {
        if job.end.is_some() {
            return;
        }
        self.tell(job, JobUpdate::Ended(end));
        job.end = Some(end);
        for (serial, _) in job.records() {
            self.kill(job, serial, ExitCause::Released);
        }
        self.queue.waiting.remove(&job.place());
        self.queue.wake(job.place());
        self.remember(EndedJob { id: job.id, name: job.spec.name.clone(), end });
    }

    pub(super) fn remember(&mut self, job: EndedJob) {
        self.history.push_back(job);
        if self.history.len() > self.config.history as usize {
            self.history.pop_front();
        }
    }
}
