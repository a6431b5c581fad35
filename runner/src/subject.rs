//! What a runner can run, and how the kinds differ.

use std::convert::Infallible;
use std::fmt::{Debug, Display};

use serde::Serialize;
use serde::de::DeserializeOwned;
use wharfinger::allocator::{Allocator, Notice};
use wharfinger::app::{
    Application, ApplicationChanges, ApplicationMaster, ApplicationNotice, ApplicationSnapshot,
    MasterSnapshot, Phase, Work, WorkerPool,
};
use wharfinger::cluster::{JobAction, JobMaster, JobMasterSnapshot, JobNotice, JobUpdate};
use wharfinger::message::{FinalReport, FinalStatus};
use wharfinger::task::{GroupId, Outcome, TaskId, TaskNotice};
use wharfinger::{Error as Refusal, Time};

use self::sealed::Steps;
use crate::Error;
use crate::timeline::Timeline;
use crate::waits::Waits;

const INTERRUPTED: &str = "interrupted";

/// A metric's name, its one label, and its value.
type Count = (&'static str, (&'static str, String), f64);

/// What a [`Runner`](crate::Runner) can run. It cannot be implemented outside this crate.
///
/// | Subject | Its work | Its notices | Its snapshot |
/// |---|---|---|---|
/// | [`Application`] | [`Work`] | [`ApplicationNotice`] | [`ApplicationSnapshot`] |
/// | [`WorkerPool`], [`ApplicationMaster`] | none | [`Notice`] | [`MasterSnapshot`] |
/// | [`JobMaster`] | [`JobAction`] | [`JobNotice`] | [`JobMasterSnapshot`] |
pub trait Subject: Steps {}

impl<S: Steps> Subject for S {}

mod sealed {
    use super::*;

    /// The waits for an application's tasks and groups.
    #[derive(Debug, Default)]
    pub struct Ends {
        pub(crate) tasks: Waits<TaskId>,
        pub(crate) groups: Waits<GroupId>,
    }

    pub trait Steps: Debug + Send + Sized + 'static {
        type Work: Send;
        type Notice: Display + Send;
        type Snapshot: Debug + Send + Serialize + DeserializeOwned;
        type Changes: Serialize + DeserializeOwned;

        /// Names the kind of snapshot in a state file.
        const KIND: &str;
        const SAVES_CHANGES: bool = false;

        fn next_work(&mut self, _now: Time) -> Option<Self::Work> {
            None
        }

        fn next_notice(&mut self) -> Option<Self::Notice>;

        /// When it next has work without any input. Subjects that have a transport leave this to
        /// their `Driver`.
        fn next_work_at(&self) -> Option<Time> {
            None
        }

        fn checkpoint(&mut self, now: Time) -> Result<Self::Snapshot, Refusal>;

        fn changes(&mut self, _now: Time) -> Result<Option<Self::Changes>, Refusal> {
            Ok(None)
        }

        fn with_changes(
            snapshot: Self::Snapshot,
            _changes: Vec<Self::Changes>,
        ) -> Result<Self::Snapshot, Refusal> {
            Ok(snapshot)
        }

        /// Drains its workers, so that stopping them costs their tasks no attempt after a restore.
        fn excuse_workers(&mut self, _now: Time) {}

        /// Begins to end it. Returns the report if that is all there is to do.
        fn interrupt(&mut self, now: Time) -> Option<FinalReport>;

        fn end(&self) -> Option<&FinalReport>;

        /// Whether this attempt is over although the application is not.
        fn is_cut_off(&self) -> bool {
            false
        }

        fn is_warning(notice: &Self::Notice) -> bool;

        fn note_end(_notice: &Self::Notice, _ends: &mut Ends) {}

        /// Answers the waits for tasks and groups that will send no notice. With an `error` the run
        /// is over, so that is all of them.
        fn check_waits(&self, _ends: &mut Ends, _error: Option<Error>) {}

        fn draw_work(_work: &Self::Work, _now: Time, _timeline: &mut Timeline) {}

        fn draw_notice(_notice: &Self::Notice, _now: Time, _timeline: &mut Timeline) {}

        fn counts(&self) -> Vec<Count>;
    }
}

pub(crate) use self::sealed::Ends;

impl Steps for Application {
    type Work = Work;
    type Notice = ApplicationNotice;
    type Snapshot = ApplicationSnapshot;
    type Changes = ApplicationChanges;

    const KIND: &str = "an application";
    const SAVES_CHANGES: bool = true;

    fn next_work(&mut self, _: Time) -> Option<Work> {
        self.poll_work()
    }

    fn next_notice(&mut self) -> Option<ApplicationNotice> {
        self.poll_notice()
    }

    fn checkpoint(&mut self, now: Time) -> Result<ApplicationSnapshot, Refusal> {
        self.checkpoint(now)
    }

    fn changes(&mut self, now: Time) -> Result<Option<ApplicationChanges>, Refusal> {
        self.save_changes(now)
    }

    fn with_changes(
        snapshot: ApplicationSnapshot,
        changes: Vec<ApplicationChanges>,
    ) -> Result<ApplicationSnapshot, Refusal> {
        snapshot.with_changes(changes)
    }

    fn excuse_workers(&mut self, now: Time) {
        Vec::from_iter(self.tasks().workers())
            .into_iter()
            .for_each(|worker| self.drain_worker(now, worker));
    }

    fn interrupt(&mut self, now: Time) -> Option<FinalReport> {
        self.finish(now, FinalStatus::Killed, INTERRUPTED);
        None
    }

    fn end(&self) -> Option<&FinalReport> {
        self.final_report()
    }

    fn is_cut_off(&self) -> bool {
        self.master().phase() == Phase::Disconnected
    }

    fn is_warning(notice: &ApplicationNotice) -> bool {
        match notice {
            ApplicationNotice::Allocator(notice) => is_warning(notice),
            ApplicationNotice::Task(
                TaskNotice::Ended { outcome, .. } | TaskNotice::GroupEnded { outcome, .. },
            ) => {
                matches!(outcome, Outcome::Failed(_))
            }
            ApplicationNotice::Task(notice) => {
                matches!(notice, TaskNotice::AttemptFailed { .. } | TaskNotice::HoldsLost { .. })
            }
            other => matches!(other, ApplicationNotice::Missed(_)),
        }
    }

    fn note_end(notice: &ApplicationNotice, Ends { tasks, groups }: &mut Ends) {
        match notice {
            ApplicationNotice::Task(TaskNotice::Ended { task, outcome, .. }) => {
                tasks.ended(*task, outcome)
            }
            ApplicationNotice::Task(TaskNotice::GroupEnded { group, outcome, .. }) => {
                groups.ended(*group, outcome)
            }
            ApplicationNotice::Missed(_) => {
                tasks.doubt_all();
                groups.doubt_all();
            }
            _ => {}
        }
    }

    fn check_waits(&self, Ends { tasks, groups }: &mut Ends, error: Option<Error>) {
        if error.is_some() {
            tasks.doubt_all();
            groups.doubt_all();
        }
        let (scheduler, goes_on) = (self.tasks(), error.is_none());
        let unknown = |what| error.clone().unwrap_or(Error::Unknown(what));
        tasks.check(
            |id| goes_on && scheduler.explain(id).is_some(),
            |id| Err(unknown(format!("task {id}"))),
        );
        groups.check(
            |id| {
                goes_on
                    && scheduler.group_outcome(id).is_none()
                    && scheduler.group_progress(id).is_some()
            },
            |id| scheduler.group_outcome(id).cloned().ok_or_else(|| unknown(format!("group {id}"))),
        );
    }

    fn draw_work(work: &Work, now: Time, timeline: &mut Timeline) {
        match work {
            Work::Start(start) => timeline.attempt_began(now, start),
            Work::Stop { attempt, .. } => timeline.attempt_ended(now, *attempt, "stopped"),
            _ => {}
        }
    }

    fn draw_notice(notice: &ApplicationNotice, now: Time, timeline: &mut Timeline) {
        match notice {
            ApplicationNotice::Allocator(notice) => timeline.worker_news(now, notice),
            ApplicationNotice::CommandLaunched(start) => timeline.attempt_began(now, start),
            ApplicationNotice::Task(TaskNotice::AttemptSucceeded { attempt, .. }) => {
                timeline.attempt_ended(now, *attempt, "succeeded")
            }
            ApplicationNotice::Task(TaskNotice::AttemptFailed { attempt, failure, .. }) => {
                timeline.attempt_ended(now, *attempt, &format!("failed: {failure}"));
            }
            ApplicationNotice::Task(TaskNotice::Ended { task, .. }) => {
                timeline.task_ended(now, *task)
            }
            _ => {}
        }
    }

    fn counts(&self) -> Vec<Count> {
        let it = self.progress();
        let tasks = [
            ("waiting", it.waiting()),
            ("running", it.running()),
            ("succeeded", it.succeeded()),
            ("failed", it.failed()),
            ("cancelled", it.cancelled()),
        ];
        by_state("wharfinger_tasks", tasks).chain(self.master().counts()).collect()
    }
}

impl Steps for ApplicationMaster {
    type Work = Infallible;
    type Notice = Notice;
    type Snapshot = MasterSnapshot;
    type Changes = ();

    const KIND: &str = "a master or a pool";

    fn next_notice(&mut self) -> Option<Notice> {
        self.poll_notice()
    }

    fn checkpoint(&mut self, now: Time) -> Result<MasterSnapshot, Refusal> {
        Self::save(self, now)
    }

    fn interrupt(&mut self, now: Time) -> Option<FinalReport> {
        self.finish(now, FinalStatus::Killed, INTERRUPTED);
        None
    }

    fn end(&self) -> Option<&FinalReport> {
        self.final_report()
    }

    fn is_cut_off(&self) -> bool {
        self.phase() == Phase::Disconnected
    }

    fn is_warning(notice: &Notice) -> bool {
        is_warning(notice)
    }

    fn draw_notice(notice: &Notice, now: Time, timeline: &mut Timeline) {
        timeline.worker_news(now, notice);
    }

    fn counts(&self) -> Vec<Count> {
        let (all, it) = (self.metrics(), self.metrics().counts());
        let live = [
            ("target", it.target()),
            ("pending", it.pending()),
            ("starting", it.starting()),
            ("running", it.running()),
            ("releasing", it.releasing()),
        ];
        let past =
            [("ended", all.ended()), ("failed", all.failed()), ("preempted", all.preempted())];
        let hosts = by_state("wharfinger_hosts", [("blacklisted", all.blacklisted())]);
        by_state("wharfinger_workers", live.into_iter().chain(past)).chain(hosts).collect()
    }
}

impl Steps for WorkerPool {
    type Work = Infallible;
    type Notice = Notice;
    type Snapshot = MasterSnapshot;
    type Changes = ();

    const KIND: &str = ApplicationMaster::KIND;

    fn next_notice(&mut self) -> Option<Notice> {
        self.poll_notice()
    }

    fn checkpoint(&mut self, now: Time) -> Result<MasterSnapshot, Refusal> {
        self.save(now)
    }

    fn interrupt(&mut self, now: Time) -> Option<FinalReport> {
        self.finish(now, FinalStatus::Killed, INTERRUPTED);
        None
    }

    fn end(&self) -> Option<&FinalReport> {
        self.final_report()
    }

    fn is_cut_off(&self) -> bool {
        self.master().phase() == Phase::Disconnected
    }

    fn is_warning(notice: &Notice) -> bool {
        is_warning(notice)
    }

    fn draw_notice(notice: &Notice, now: Time, timeline: &mut Timeline) {
        timeline.worker_news(now, notice);
    }

    fn counts(&self) -> Vec<Count> {
        self.master().counts()
    }
}

impl Steps for JobMaster {
    type Work = JobAction;
    type Notice = JobNotice;
    type Snapshot = JobMasterSnapshot;
    type Changes = ();

    const KIND: &str = "a job master";

    fn next_work(&mut self, now: Time) -> Option<JobAction> {
        self.poll_action(now)
    }

    fn next_notice(&mut self) -> Option<JobNotice> {
        self.poll_notice()
    }

    fn next_work_at(&self) -> Option<Time> {
        self.poll_timeout()
    }

    fn checkpoint(&mut self, now: Time) -> Result<JobMasterSnapshot, Refusal> {
        Ok(self.save(now))
    }

    fn interrupt(&mut self, _: Time) -> Option<FinalReport> {
        Some(FinalReport::new(FinalStatus::Killed, INTERRUPTED))
    }

    fn end(&self) -> Option<&FinalReport> {
        None
    }

    fn is_warning(notice: &JobNotice) -> bool {
        matches!(notice, JobNotice::NodeLost { .. } | JobNotice::Missed { .. })
    }

    fn draw_work(action: &JobAction, now: Time, timeline: &mut Timeline) {
        match action {
            JobAction::Launch(executor) => timeline.executor_began(now, executor),
            JobAction::Kill { executor, .. } => timeline.executor_ended(now, *executor, "killed"),
            JobAction::Tell(_, JobUpdate::Lost { executor, exit, .. }) => {
                timeline.executor_ended(now, *executor, &exit.to_string())
            }
            _ => {}
        }
    }

    fn counts(&self) -> Vec<Count> {
        let it = self.metrics();
        let jobs = [
            ("running", it.running() as u64),
            ("waiting", it.waiting() as u64),
            ("evicted", it.evictions()),
        ];
        let shares = it
            .queues()
            .iter()
            .map(|queue| ("wharfinger_queue_share", ("queue", queue.name().into()), queue.share()));
        by_state("wharfinger_jobs", jobs).chain(shares).collect()
    }
}

fn is_warning(notice: &Notice) -> bool {
    match notice {
        Notice::Ended(.., verdict) => verdict.against_application() || verdict.against_node(),
        Notice::Blacklisted(_) | Notice::Impossible(..) | Notice::BudgetSpent(_) => true,
        other => matches!(other, Notice::PolicyFault(_) | Notice::Refused(..) | Notice::Missed(_)),
    }
}

fn by_state(
    name: &'static str,
    counts: impl IntoIterator<Item = (&'static str, u64)>,
) -> impl Iterator<Item = Count> {
    counts.into_iter().map(move |(state, count)| (name, ("state", state.into()), count as f64))
}
