//! What the jobs share, and the life of an executor.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::ids::Serial;
use super::job::Job;
use super::messages::Details;
use super::nodes::Nodes;
use super::progress::Ranks;
use super::roster::{Phase, Record};
use super::run_times::RunTimes;
use super::timers::Timer;
use super::wire::Reply;
use super::{
    DriverReply, EndedJob, Executor, ExecutorId, ExecutorState, JobAction, JobEnd, JobId,
    JobMasterConfig, JobNotice, JobUpdate,
};
use crate::cluster::books::Books;
use crate::cluster::scheduler::{Ask, Claims, Lane, Scheduler, TenantKey, Waited};
use crate::cluster::{ClaimId, ClaimView};
use crate::failure::ExitContext;
use crate::model::{Exit, ExitCause, Moment, NodeId, Time, Timers, earliest, grown};
use crate::support::{Key, Notices};

/// All of the master but its jobs, so that one job can be lent to it.
#[derive(Debug)]
pub(super) struct Cluster {
    pub(super) config: JobMasterConfig,
    pub(super) incarnation: u32,
    pub(super) scheduler: Scheduler,
    pub(super) nodes: Nodes,
    pub(super) timers: Timers<Timer>,
    /// The jobs whose asks are out of date.
    pub(super) due: BTreeSet<JobId>,
    /// The jobs that want more executors of their kinds.
    pub(super) waiting: BTreeSet<JobId>,
    /// The jobs that may have orders whose wait has not been explained.
    pub(super) to_explain: BTreeSet<JobId>,
    pub(super) history: VecDeque<EndedJob>,
    pub(super) run_times: RunTimes,
    pub(super) evictions: u64,
    pub(super) actions: VecDeque<JobAction>,
    pub(super) notices: Notices<JobNotice>,
    /// The jobs that have executors to be announced. The messages are made as they are polled, so
    /// an executor that ends before then costs none.
    pub(super) announcing: VecDeque<JobId>,
    /// The executor whose job has just been told, and whose launch comes next.
    pub(super) next_launch: Option<Executor>,
    /// The executor that last held each claim's index.
    owners: Vec<ExecutorId>,
    /// The job that last was each tenant.
    tenants: Vec<Option<JobId>>,
}

impl Cluster {
    pub(super) fn new(config: JobMasterConfig, incarnation: u32, scheduler: Scheduler) -> Self {
        let (nodes, timers, due, waiting, to_explain, history, run_times) = Default::default();
        let (evictions, actions, announcing, next_launch, owners, tenants) = Default::default();
        Self {
            config,
            incarnation,
            scheduler,
            nodes,
            timers,
            due,
            waiting,
            to_explain,
            history,
            run_times,
            evictions,
            actions,
            notices: Notices::default(),
            announcing,
            next_launch,
            owners,
            tenants,
        }
    }

    #[inline]
    pub(super) fn now(&self) -> Time {
        self.scheduler.now()
    }

    #[inline]
    pub(super) fn books(&self) -> &Books {
        &self.scheduler.inventory().books
    }

    #[inline]
    pub(super) fn claim(&self, claim: ClaimId) -> ClaimView<'_> {
        self.scheduler.inventory().claimed(claim).expect("an executor holds its claim")
    }

    pub(super) fn owner(&self, claim: ClaimId) -> ExecutorId {
        self.owners[claim.index as usize]
    }

    pub(super) fn job_of(&self, tenant: TenantKey) -> JobId {
        self.tenants[tenant.index()].expect("every tenant is a job")
    }

    pub(super) fn admit(&mut self, job: &Job) {
        *grown(&mut self.tenants, job.tenant.index()) = Some(job.id);
        self.due.insert(job.id);
    }

    /// The executors on a node, oldest first.
    pub(super) fn executors_on(&self, node: &NodeId) -> Vec<(ExecutorId, ClaimId)> {
        let claims = self.scheduler.inventory().node(node).into_iter().flat_map(|it| it.claims());
        let mut executors = Vec::from_iter(claims.map(|claim| (self.owner(claim), claim)));
        executors.sort_unstable();
        executors
    }

    #[inline]
    pub(super) fn millicores(&self, record: &Record) -> u64 {
        self.books()
            .claim(record.claim)
            .expect("an executor holds its claim")
            .resources
            .millicores()
    }

    pub(super) fn tell(&mut self, job: &Job, update: JobUpdate) {
        if job.end.is_none() {
            self.actions.push_back(JobAction::Tell(job.id, update));
        }
    }

    pub(super) fn reply(&mut self, job: &Job, reply: Reply) {
        self.tell(job, JobUpdate::Reply(DriverReply(reply)));
    }

    pub(super) fn rearm(&mut self, job: &mut Job) {
        let (timer, now) = (Timer::Job(job.id), self.now());
        // A wake-up that is due may be for a back-off, which no longer shows once it is over.
        let due = self.timers.get(&timer).filter(|&at| at <= now && job.end.is_none());
        self.timers.set(timer, earliest([due, job.next_wake_up(now), self.limit_ends(job)]));
    }

    /// When the oldest of a job's executors reaches the job's time limit.
    fn limit_ends(&self, job: &Job) -> Option<Time> {
        let limit = job.spec.time_limit?;
        let (_, oldest) = job.executors.iter().find(|(_, record)| record.phase.counts())?;
        Some(self.scheduler.holding(oldest.claim).0.plus(limit))
    }

    #[inline]
    fn executor(&self, job: &Job, serial: Serial, record: &Record) -> Executor {
        let (claim, id) = (self.claim(record.claim), job.executor_id(serial));
        let (profile, worker, launch) = match job.spec.executors.get(usize::from(record.kind)) {
            Some(kind) => (kind.profile, None, kind.launch.as_ref()),
            None => {
                let order =
                    &job.orders.of_executor(serial).expect("a job has kinds or orders").order;
                (order.profile, Some(order.worker), Some(&order.launch))
            }
        };
        let (host, rank) = (claim.named_host(), job.spec.has_ranks().then_some(record.rank));
        let details = (host.is_some() || rank.is_some() || launch.is_some()).then(|| {
            Box::new(Details { host: host.cloned(), rank, worker, launch: launch.cloned() })
        });
        Executor::new(id, profile, claim, details)
    }

    pub(super) fn describe(&self, job: &Job) -> Vec<(Executor, ExecutorState)> {
        let describe =
            |(serial, it): (_, Record)| (self.executor(job, serial, &it), it.phase.state());
        job.executors.iter().map(describe).collect()
    }

    /// Makes an executor of each claim that the ask in `lane` got. It `wants_more` if some of it is left.
    pub(super) fn launch(&mut self, job: &mut Job, lane: Lane, claims: &Claims, wants_more: bool) {
        let kinds_of_gang =
            job.gathering.then(|| Vec::from_iter(job.demands().map(|it| it.kind as u8)));
        let kind_of_lane = [if job.spec.is_driven { 0 } else { lane as u8 }];
        let now = self.now();
        let deadline = now + self.config.launch_timeout;
        let only_grows = matches!(&job.kinds[..], [only] if only.held > 0);
        for (&kind, claims) in kinds_of_gang.as_deref().unwrap_or(&kind_of_lane).iter().zip(claims)
        {
            job.executors.reserve(claims.len());
            for &claim in claims {
                job.issued = job.issued.saturating_add(1);
                let serial = Serial { incarnation: self.incarnation, number: job.issued };
                let rank = if job.spec.has_ranks() { job.ranks.take(kind) } else { 0 };
                let record = Record {
                    claim,
                    kind,
                    rank,
                    phase: Phase::Launching,
                    is_warned: false,
                    was_missed: false,
                    start: Moment::default(),
                    deadline,
                };
                if job.spec.is_driven {
                    job.orders.place(lane, serial);
                }
                self.enter(job, serial, record);
                job.await_deadline(serial, &record);
            }
        }
        if std::mem::take(&mut job.gathering) {
            job.gathered = job.issued;
        }
        if job.times.running_since.is_none() {
            self.notices.push(JobNotice::Started { job: job.id });
        }
        job.times.start(now);
        // A job that grows in its one kind still wants what is left of its ask.
        if !(only_grows && wants_more) {
            job.rescale(now, self.books());
            self.due.insert(job.id);
        }
        if self.announcing.back() != Some(&job.id) {
            self.announcing.push_back(job.id);
        }
    }

    /// Enters an executor whose claim has just been made.
    #[inline]
    pub(super) fn enter(&mut self, job: &mut Job, serial: Serial, record: Record) {
        let (index, id) = (record.claim.index as usize, job.executor_id(serial));
        while self.owners.len() <= index {
            self.owners.push(id);
        }
        self.owners[index] = id;
        if record.phase.counts() {
            job.count_in(&record, self.millicores(&record));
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

    /// Says whether the executor was waiting for this.
    pub(super) fn start(&mut self, job: &mut Job, serial: Serial) -> bool {
        let launching = job.executors.get(serial).filter(|it| it.phase == Phase::Launching);
        let Some(record) = launching.filter(|_| self.is_launched(job, serial)) else {
            return false;
        };
        let (start, deadline) = (self.now().into(), self.now() + ExitContext::PROVING_TIME);
        self.change(job, serial, Record { phase: Phase::Running, start, deadline, ..record });
        // The news may be late, from before a reboot of which that report was the result.
        if record.was_missed {
            let node = self.claim(record.claim).node_id().clone();
            self.actions.push_back(JobAction::Query(node));
        }
        true
    }

    /// Kills an executor, which is judged now as having ended by `cause`.
    pub(super) fn kill(&mut self, job: &mut Job, serial: Serial, cause: ExitCause) {
        let Some(record) = job.executors.get(serial).filter(|it| it.phase.counts()) else { return };
        if !self.is_launched(job, serial) {
            return self.finish(job, serial, Exit::new(cause));
        }
        self.send_kill(job.executor_id(serial), record.claim);
        self.scheduler.expect_release(record.claim);
        let deadline = self.now() + self.config.kill_timeout;
        self.change(job, serial, Record { phase: Phase::Killing(cause), deadline, ..record });
        let fate = self.discount(job, &record, &Exit::new(cause));
        self.follow(job, fate);
    }

    pub(super) fn send_kill(&mut self, executor: ExecutorId, claim: ClaimId) {
        let node = self.claim(claim).node_id().clone();
        self.actions.push_back(JobAction::Kill { node, executor });
    }

    fn change(&mut self, job: &mut Job, serial: Serial, changed: Record) {
        job.executors.get_mut(serial).into_iter().for_each(|record| *record = changed);
        job.await_deadline(serial, &changed);
        let (executor, state) = (job.executor_id(serial), changed.phase.state());
        self.tell(job, JobUpdate::Changed { executor, state });
    }

    /// The one way out of the books, whatever ended the executor.
    pub(super) fn finish(&mut self, job: &mut Job, serial: Serial, mut exit: Exit) {
        let Some(record) = job.executors.remove(serial) else { return };
        let mut fate = Fate::GoesOn;
        if let Phase::Killing(cause) = record.phase {
            exit = exit.with_cause(cause);
        } else {
            // A victim that leaves within its grace pays nothing, whatever code it leaves with.
            if record.is_warned && !(job.spec.is_batch && exit.cause() == ExitCause::Succeeded) {
                exit = exit.with_cause(ExitCause::Preempted);
                self.count_eviction(job);
            }
            fate = self.discount(job, &record, &exit);
        }
        self.scheduler.release(record.claim);
        self.due.insert(job.id);
        let (id, is_announced) = (job.executor_id(serial), self.is_announced(job, serial));
        self.next_launch.take_if(|executor| executor.id() == id);
        self.settle_order(job, serial, &exit);
        if is_announced {
            self.tell(job, JobUpdate::Lost { executor: id, exit });
        }
        self.follow(job, fate);
    }

    /// Ends the worker whose executor has ended, or queues it again if nobody had heard of that.
    fn settle_order(&mut self, job: &mut Job, serial: Serial, exit: &Exit) {
        let Some(worker) = job.orders.of_executor(serial).map(|it| it.order.worker) else { return };
        if self.is_announced(job, serial) || job.end.is_some() {
            job.orders.end(worker, exit.clone());
        } else if let Some(ordered) = job.orders.requeue(serial) {
            self.scheduler.ask(
                job.tenant,
                ordered.lane,
                Ask::one(ordered.request.clone()),
                Waited::default(),
            );
            self.to_explain.insert(job.id);
        }
    }

    /// Stops counting an executor towards its job, and judges its end.
    fn discount(&mut self, job: &mut Job, record: &Record, exit: &Exit) -> Fate {
        let now = self.now();
        job.count_out(record, self.millicores(record), now);
        self.due.insert(job.id);
        // A driver that orders its own workers judges their ends itself, and what a restart
        // stops has not failed.
        if job.end.is_some() || job.spec.is_driven || job.gathering {
            return Fate::GoesOn;
        }
        job.last_run = self.scheduler.holding(record.claim).0.age(now);
        if job.spec.is_batch && exit.cause() == ExitCause::Succeeded {
            job.kinds[usize::from(record.kind)].succeeded += 1;
            return if job.has_succeeded() { Fate::Ends(JobEnd::Succeeded) } else { Fate::GoesOn };
        }
        job.ranks.vacant.extend(job.spec.has_ranks().then_some((record.kind, record.rank)));
        job.rescale(now, self.books());
        let mut context = ExitContext::new(exit)
            .with_host(self.claim(record.claim).node().host())
            .with_profile(job.profile(record.kind.into()));
        if record.phase == Phase::Running {
            context = context.with_ran_for(record.start.age(now));
        }
        let verdict = job.tracker.record_exit(now, &context);
        // A failed launch may well be the node's fault, so it is left to the tracker's budget.
        let is_retry = job.spec.is_batch && exit.cause() != ExitCause::LaunchFailed;
        job.failures =
            job.failures.saturating_add((is_retry && verdict.against_application()).into());
        let is_whole = job.spec.restarts_whole || (record.is_warned && job.spec.all_or_nothing);
        if job.failures > job.spec.retries || (!is_retry && job.tracker.is_budget_spent()) {
            Fate::Ends(JobEnd::Failed)
        } else if is_whole || (job.held == 0 && job.span.required.is_some() && !job.spec.is_batch) {
            Fate::Restarts(if exit.cause() == ExitCause::Preempted {
                exit.cause()
            } else {
                ExitCause::Released
            })
        } else {
            Fate::GoesOn
        }
    }

    fn follow(&mut self, job: &mut Job, fate: Fate) {
        match fate {
            Fate::GoesOn => {}
            Fate::Restarts(cause) => self.restart(job, cause),
            Fate::Ends(end) => self.end(job, end),
        }
    }

    /// Stops all of a gang, which then waits to start again as a whole.
    fn restart(&mut self, job: &mut Job, cause: ExitCause) {
        (job.gathering, job.ranks) = (true, Ranks::default());
        job.kinds.iter_mut().for_each(|kind| (kind.succeeded, kind.judged) = (0, false));
        self.scheduler.withdraw_all(job.tenant);
        self.due.insert(job.id);
        self.kill_all(job, cause);
    }

    fn kill_all(&mut self, job: &mut Job, cause: ExitCause) {
        for (serial, _) in job.executors.iter().collect::<Vec<_>>() {
            self.kill(job, serial, cause);
        }
    }

    /// Warns the executors that hold `claims`. What has not been launched goes at once.
    pub(super) fn warn(&mut self, job: &mut Job, claims: &[ClaimId], until: Time) {
        let (launched, unlaunched): (Vec<_>, Vec<_>) =
            self.serials(claims).into_iter().partition(|&serial| self.is_launched(job, serial));
        // A gang starts whole or not at all. But one that was only replacing a member keeps its
        // grace, and the work that its other members have done.
        if unlaunched.iter().any(|serial| serial.number <= job.gathered) {
            return self.evict(job, claims);
        }
        self.due.insert(job.id);
        for serial in launched {
            job.executors.get_mut(serial).into_iter().for_each(|record| record.is_warned = true);
            let (executor, grace) = (job.executor_id(serial), until.since(self.now()));
            self.tell(job, JobUpdate::Preempting { executor, until, grace });
        }
        unlaunched.into_iter().for_each(|serial| self.kill(job, serial, ExitCause::Preempted));
    }

    pub(super) fn spare(&mut self, job: &mut Job, claims: &[ClaimId]) {
        self.due.insert(job.id);
        for serial in self.serials(claims) {
            job.executors.get_mut(serial).into_iter().for_each(|record| record.is_warned = false);
            self.tell(job, JobUpdate::Spared(job.executor_id(serial)));
        }
    }

    pub(super) fn evict(&mut self, job: &mut Job, claims: &[ClaimId]) {
        let serials = self.serials(claims);
        if serials.iter().any(|&serial| self.is_launched(job, serial)) {
            self.count_eviction(job);
        }
        if job.spec.all_or_nothing && !serials.is_empty() {
            return self.restart(job, ExitCause::Preempted);
        }
        serials.into_iter().for_each(|serial| self.kill(job, serial, ExitCause::Preempted));
    }

    fn count_eviction(&mut self, job: &Job) {
        self.evictions += 1;
        self.notices.push(JobNotice::Evicted { job: job.id });
        self.scheduler.count_eviction(job.tenant);
    }

    /// The executors of those of `claims` that are still held.
    fn serials(&self, claims: &[ClaimId]) -> Vec<Serial> {
        let held = claims.iter().filter(|&&claim| self.books().claim(claim).is_some());
        held.map(|&claim| self.owner(claim).serial).collect()
    }

    /// Acts on those of a job's deadlines that have passed.
    pub(super) fn expire(&mut self, job: &mut Job) {
        let now = self.now();
        if self.limit_ends(job).is_some_and(|at| at <= now) {
            job.last_run = job.spec.time_limit.unwrap_or_default();
            self.end(job, JobEnd::TimedOut);
        } else if job.driver.deadline.is_some_and(|at| at <= now) {
            self.end(job, JobEnd::DriverLost);
        }
        while let Some((_, serial)) = job.next_deadline().filter(|&(at, _)| at <= now) {
            let Some(record) = job.executors.get_mut(serial) else { break };
            match record.phase {
                Phase::Launching => self.kill(job, serial, ExitCause::LaunchFailed),
                Phase::Running => {
                    record.deadline = Time::MAX;
                    if let Some(kind) = job.spec.executors.get(usize::from(record.kind)) {
                        job.tracker.record_start(now, kind.profile);
                    }
                }
                Phase::Killing(cause) => {
                    let exit = Exit::new(cause).with_diagnostics("the kill was never confirmed");
                    self.finish(job, serial, exit);
                }
            }
        }
        self.due.insert(job.id);
    }

    /// Cancels a job's demand and kills its executors.
    pub(super) fn end(&mut self, job: &mut Job, end: JobEnd) {
        if job.end.is_some() {
            return;
        }
        self.tell(job, JobUpdate::Ended(end));
        self.notices.push(JobNotice::Ended { job: job.id, end });
        job.end = Some(end);
        self.scheduler.withdraw_all(job.tenant);
        self.waiting.remove(&job.id);
        self.kill_all(
            job,
            if end == JobEnd::TimedOut { ExitCause::LimitExceeded } else { ExitCause::Released },
        );
        let (now, times) = (self.now(), &job.times);
        if let (Some(user), true, JobEnd::Succeeded | JobEnd::Failed | JobEnd::TimedOut) =
            (&job.spec.user, job.spec.is_batch, end)
        {
            let ran = if job.spec.all_or_nothing { times.ran(now) } else { job.last_run };
            self.run_times.learn(user, job.spec.size(), ran);
        }
        self.remember(EndedJob {
            id: job.id,
            name: job.spec.name.clone(),
            end,
            queue: job.spec.queue().into(),
            submitted_at: times.submitted.plus(Duration::ZERO),
            started_at: times.first_started.map(|at| at.plus(Duration::ZERO)),
            ended_at: now,
            waited: times.waited(now),
            ran: times.ran(now),
            evictions: self.scheduler.evictions(job.tenant).count,
        });
    }

    pub(super) fn remember(&mut self, job: EndedJob) {
        self.history.push_back(job);
        self.trim_history();
    }

    pub(super) fn trim_history(&mut self) {
        self.history.drain(..self.history.len().saturating_sub(self.config.history as usize));
    }
}

/// What an executor's end means for its job.
#[derive(Clone, Copy, Debug)]
enum Fate {
    GoesOn,
    /// The other members are stopped with this cause.
    Restarts(ExitCause),
    Ends(JobEnd),
}
