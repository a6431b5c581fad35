//! What the jobs share, and the life of an executor.

use std::collections::VecDeque;
use std::time::Duration;

use super::ids::Serial;
use super::job::Job;
use super::queue::JobQueue;
use super::roster::{Phase, Record, Start};
use super::timers::Timer;
use super::{
    EndedJob, Executor, ExecutorId, ExecutorState, JobAction, JobEnd, JobId, JobMasterConfig,
    JobUpdate,
};
use crate::cluster::{ClaimId, ClaimView, Inventory};
use crate::failure::ExitContext;
use crate::model::Timers;
use crate::model::{Exit, ExitCause, Time};

/// All of the master but its jobs and its nodes' liveness, so that one job can be lent to it.
#[derive(Debug)]
pub(super) struct Cluster {
    pub(super) config: JobMasterConfig,
    pub(super) incarnation: u32,
    pub(super) now: Time,
    pub(super) inventory: Inventory,
    /// What all nodes have free, draining ones too.
    pub(super) free_millicores: u128,
    /// The nodes that have not reported since a restore.
    pub(super) unconfirmed: usize,
    /// The executor that last held each claim's index.
    pub(super) owners: Vec<ExecutorId>,
    pub(super) queue: JobQueue,
    pub(super) timers: Timers<Timer>,
    pub(super) history: VecDeque<EndedJob>,
    pub(super) actions: VecDeque<JobAction>,
    /// The jobs that have executors to be announced. The messages are made as they are polled, so
    /// an executor that ends before then costs none.
    pub(super) announcing: VecDeque<JobId>,
    /// The executor whose job has just been told, and whose launch comes next.
    pub(super) next_launch: Option<Executor>,
}

impl Cluster {
    #[inline]
    pub(super) fn claim(&self, claim: ClaimId) -> ClaimView<'_> {
        self.inventory.claimed(claim).expect("an executor holds its claim")
    }

    #[inline]
    pub(super) fn millicores(&self, record: &Record) -> u64 {
        self.claim(record.claim).resources().millicores()
    }

    pub(super) fn tell(&mut self, job: &Job, update: JobUpdate) {
        if job.end.is_none() {
            self.actions.push_back(JobAction::Tell(job.id, update));
        }
    }

    pub(super) fn rearm(&mut self, job: &mut Job) {
        self.timers.set(Timer::Job(job.id), job.next_wake_up(self.now));
    }

    #[inline]
    fn executor(&self, job: &Job, serial: Serial, record: &Record) -> Executor {
        let profile = job.profile(record.kind.into());
        Executor::new(job.executor_id(serial), profile, self.claim(record.claim))
    }

    pub(super) fn describe(&self, job: &Job) -> Vec<(Executor, ExecutorState)> {
        let describe =
            |(serial, it): (_, Record)| (self.executor(job, serial, &it), it.phase.state());
        job.executors.iter().map(describe).collect()
    }

    /// Makes an executor of each of `claims`.
    pub(super) fn launch(&mut self, job: &mut Job, kind: usize, claims: &[ClaimId]) {
        let deadline = self.now + self.config.launch_timeout;
        let (kind, phase, start) = (kind as u8, Phase::Launching, Start::default());
        job.executors.reserve(claims.len());
        for &claim in claims {
            job.issued += 1;
            let serial = Serial { incarnation: self.incarnation, number: job.issued };
            let record = Record { claim, kind, phase, start, deadline };
            self.enter(job, serial, record);
            job.await_deadline(serial, &record);
        }
        self.announcing.push_back(job.id);
    }

    /// Enters an executor whose claim has just been made.
    #[inline]
    pub(super) fn enter(&mut self, job: &mut Job, serial: Serial, record: Record) {
        let (index, id) = (record.claim.index as usize, job.executor_id(serial));
        while self.owners.len() <= index {
            self.owners.push(id);
        }
        self.owners[index] = id;
        let millicores = self.millicores(&record);
        self.free_millicores -= u128::from(millicores);
        if record.phase.counts() {
            job.kinds[usize::from(record.kind)].held += 1;
            job.millicores += millicores;
        }
        job.executors.push(serial, record);
    }

    /// Tells a job of its next new executor, and lines up the launch.
    #[inline]
    pub(super) fn announce(&mut self, job: &mut Job) -> Option<JobAction> {
        while job.announced < job.issued {
            job.announced += 1;
            let serial = Serial { incarnation: self.incarnation, number: job.announced };
            if let Some(record) = job.executors.get(serial) {
                let executor = self.executor(job, serial, &record);
                self.next_launch = Some(executor.clone());
                return Some(JobAction::Tell(job.id, JobUpdate::Added(executor)));
            }
        }
        None
    }

    pub(super) fn is_announced(&self, job: &Job, serial: Serial) -> bool {
        serial.incarnation != self.incarnation || serial.number <= job.announced
    }

    pub(super) fn is_launched(&self, job: &Job, serial: Serial) -> bool {
        let next = self.next_launch.as_ref().map(Executor::id);
        self.is_announced(job, serial) && next != Some(job.executor_id(serial))
    }

    pub(super) fn start(&mut self, job: &mut Job, serial: Serial) {
        let launching = job.executors.get(serial).filter(|it| it.phase == Phase::Launching);
        if let Some(record) = launching.filter(|_| self.is_launched(job, serial)) {
            let start = Start::before(self.now, Duration::ZERO);
            let deadline = self.now + ExitContext::PROVING_TIME;
            self.change(job, serial, Record { phase: Phase::Running, start, deadline, ..record });
        }
    }

    /// Kills an executor, which is judged now as having ended by `cause`.
    pub(super) fn kill(&mut self, job: &mut Job, serial: Serial, cause: ExitCause) {
        let Some(record) = job.executors.get(serial).filter(|it| it.phase.counts()) else { return };
        if !self.is_launched(job, serial) {
            return self.finish(job, serial, Exit::new(cause));
        }
        self.discount(job, &record, &Exit::new(cause));
        self.send_kill(job.executor_id(serial), record.claim);
        let deadline = self.now + self.config.kill_timeout;
        self.change(job, serial, Record { phase: Phase::Killing(cause), deadline, ..record });
    }

    pub(super) fn send_kill(&mut self, executor: ExecutorId, claim: ClaimId) {
        let node = self.claim(claim).node().id().clone();
        self.actions.push_back(JobAction::Kill { node, executor });
    }

    fn change(&mut self, job: &mut Job, serial: Serial, changed: Record) {
        job.executors.get_mut(serial).into_iter().for_each(|record| *record = changed);
        job.await_deadline(serial, &changed);
        self.tell(
            job,
            JobUpdate::Changed { executor: job.executor_id(serial), state: changed.phase.state() },
        );
    }

    /// The one way out of the books, whatever ended the executor.
    pub(super) fn finish(&mut self, job: &mut Job, serial: Serial, mut exit: Exit) {
        let Some(record) = job.executors.remove(serial) else { return };
        match record.phase {
            Phase::Killing(cause) => {
                let why = Exit::new(cause).with_diagnostics(exit.diagnostics());
                exit = exit.code().into_iter().fold(why, Exit::with_code);
            }
            _ => self.discount(job, &record, &exit),
        }
        self.free_millicores += u128::from(self.millicores(&record));
        self.inventory.release(record.claim);
        self.queue.rescan = true;
        let id = job.executor_id(serial);
        self.next_launch.take_if(|executor| executor.id() == id);
        if self.is_announced(job, serial) {
            self.tell(job, JobUpdate::Lost { executor: id, exit });
        }
    }

    /// Stops counting an executor towards its job, and has the job's tracker judge its end.
    fn discount(&mut self, job: &mut Job, record: &Record, exit: &Exit) {
        job.kinds[usize::from(record.kind)].held -= 1;
        job.millicores -= self.millicores(record);
        if job.end.is_some() {
            return;
        }
        job.rescale(self.now, &self.inventory.books);
        let mut context = ExitContext::new(exit)
            .with_host(self.claim(record.claim).node().host())
            .with_profile(job.profile(record.kind.into()));
        if record.phase == Phase::Running {
            context = context.with_ran_for(record.start.age(self.now));
        }
        job.tracker.record_exit(self.now, &context);
        self.queue.wake(job.place());
    }

    /// Acts on those of a job's deadlines that have passed.
    pub(super) fn expire(&mut self, job: &mut Job) {
        while let Some((_, serial)) = job.next_deadline().filter(|&(at, _)| at <= self.now) {
            let Some(record) = job.executors.get_mut(serial) else { break };
            match record.phase {
                Phase::Launching => self.kill(job, serial, ExitCause::LaunchFailed),
                Phase::Running => {
                    record.deadline = Time::MAX;
                    let kind = record.kind.into();
                    job.tracker.record_start(self.now, job.profile(kind));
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
        for (serial, _) in job.executors.iter().collect::<Vec<_>>() {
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
