//! The way to a running subject, from any thread.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use wharfinger::Time;
use wharfinger::app::Application;
use wharfinger::launch::LaunchSpec;
use wharfinger::message::FinalReport;
use wharfinger::task::{AttemptEnd, AttemptId, GroupId, Outcome, Task, TaskId};

use crate::subject::Ends;
use crate::waits::Answer;
use crate::{Error, Pending, Subject};

/// Reaches the subject of a [`Runner`](crate::Runner), before, while and after that runs. Clones
/// reach the same one.
///
/// A call takes a lock that the runner holds during a step, and so may wait for a write of the
/// state file.
#[derive(Debug)]
pub struct Handle<S = Application>(Arc<Shared<S>>);

#[derive(Debug)]
struct Shared<S> {
    origin: Instant,
    state: Mutex<State<S>>,
}

/// What a runner and its handles share.
#[derive(Debug)]
pub(crate) struct State<S> {
    pub(crate) subject: S,
    pub(crate) ends: Ends,
    pub(crate) waker: Waker,
    pub(crate) is_interrupted: bool,
    end: Option<Result<FinalReport, Error>>,
    awaiting_end: Vec<Answer<FinalReport>>,
}

impl<S> Clone for Handle<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: Subject> Handle<S> {
    pub(crate) fn new(subject: S) -> Self {
        let (ends, is_interrupted, end, awaiting_end) = Default::default();
        let state = State {
            subject,
            ends,
            waker: Waker::noop().clone(),
            is_interrupted,
            end,
            awaiting_end,
        };
        Self(Arc::new(Shared { origin: Instant::now(), state: Mutex::new(state) }))
    }

    /// Calls `change` with the subject and the time, and has the runner step. Every method of the
    /// subject is reached this way. `change` must not use a handle.
    pub fn update<T>(&self, change: impl FnOnce(&mut S, Time) -> T) -> T {
        let mut state = self.lock();
        state.waker.wake_by_ref();
        change(&mut state.subject, self.now())
    }

    /// Calls `look` with the subject. `look` must not use a handle.
    pub fn read<T>(&self, look: impl FnOnce(&S) -> T) -> T {
        look(&self.lock().subject)
    }

    /// The time on the runner's clock, which began when it was made.
    pub fn now(&self) -> Time {
        self.0.origin.elapsed().into()
    }

    /// Stops the workers and ends the run as killed, as Ctrl-C does. A state file keeps the work as it
    /// was just before, so a later run goes on from there, and what was running pays nothing. A job
    /// master's executors are left running, for the next master to take over.
    pub fn interrupt(&self) {
        let mut state = self.lock();
        state.is_interrupted = true;
        state.waker.wake_by_ref();
    }

    /// Whether the run has been [interrupted](Self::interrupt).
    pub fn is_interrupted(&self) -> bool {
        self.lock().is_interrupted
    }

    /// How the run ends.
    pub fn end(&self) -> Pending<FinalReport> {
        let ((answer, pending), mut state) = (Pending::new(), self.lock());
        match &state.end {
            Some(end) => drop(answer.send(end.clone())),
            None => state.awaiting_end.push(answer),
        }
        pending
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State<S>> {
        self.0.state.lock()
    }

    /// Answers all that wait. Only the first end counts.
    pub(crate) fn close(&self, end: Result<FinalReport, Error>) {
        let state = &mut *self.lock();
        let end = state.end.get_or_insert(end);
        state.awaiting_end.drain(..).for_each(|answer| drop(answer.send(end.clone())));
        state.subject.check_waits(&mut state.ends, Some(end.clone().err().unwrap_or(Error::Gone)));
    }
}

impl Handle<Application> {
    /// Queues a task for the workers. See [`Application::submit`].
    ///
    /// # Errors
    /// The application refuses it.
    pub fn submit(&self, task: Task) -> Result<(), Error> {
        Ok(self.update(|app, now| app.submit(now, task))?)
    }

    /// Queues a command. See [`Application::submit_command`].
    ///
    /// # Errors
    /// The application refuses it.
    pub fn submit_command(&self, task: Task, spec: LaunchSpec) -> Result<(), Error> {
        Ok(self.update(|app, now| app.submit_command(now, task, spec))?)
    }

    /// Reports how an attempt ended, and says whether that counted. See [`Application::report`].
    pub fn report(&self, attempt: AttemptId, end: AttemptEnd) -> bool {
        self.update(|app, now| app.report(now, attempt, end))
    }

    /// Has the run end with its last task.
    pub fn finish_when_done(&self) {
        self.update(|app, _| app.finish_when_done());
    }

    /// How a task that has been submitted ends. The last 65,536 ends of this run are remembered, and
    /// an earlier one is [unknown](Error::Unknown).
    pub fn task(&self, task: impl Into<TaskId>) -> Pending<Outcome> {
        self.wait_for(|ends, answer| ends.tasks.add(task.into(), answer))
    }

    /// How a group that has been opened ends. Ends are remembered as for a [`task`](Self::task).
    pub fn group(&self, group: impl Into<GroupId>) -> Pending<Outcome> {
        self.wait_for(|ends, answer| ends.groups.add(group.into(), answer))
    }

    fn wait_for(&self, add: impl FnOnce(&mut Ends, Answer<Outcome>)) -> Pending<Outcome> {
        let ((answer, pending), mut state) = (Pending::new(), self.lock());
        add(&mut state.ends, answer);
        state.waker.wake_by_ref();
        if let Some(end) = state.end.clone() {
            drop(state);
            self.close(end);
        }
        pending
    }
}
