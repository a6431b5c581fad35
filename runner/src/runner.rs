//! The run loop.

use std::fmt;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use wharfinger::Time;
use wharfinger::app::Application;
use wharfinger::cluster::JobMaster;
use wharfinger::message::FinalReport;
use wharfinger::transport::{Driven, Driver, ResourceManager};

use crate::handle::State;
use crate::timeline::Timeline;
use crate::{Error, Handle, StateFile, Subject};

/// The longest sleep, which is also how stale the published metrics can be.
const TICK: Duration = Duration::from_secs(1);

type Callback<S, T> = Box<dyn FnMut(&Handle<S>, T) + Send>;
type Save<'a, S> = &'a mut dyn FnMut(&mut S) -> Result<(), Error>;

/// A [`Driver`] with the type of its transport erased.
trait Pump<S>: Send {
    fn set_waker(&mut self, waker: Waker);

    /// Steps, and returns when to step again.
    fn step(
        &mut self,
        now: Time,
        subject: &mut S,
        save: Save<'_, S>,
    ) -> Result<Option<Time>, Error>;
}

impl<S: Driven, R: ResourceManager + Send> Pump<S> for Driver<R> {
    fn set_waker(&mut self, waker: Waker) {
        self.set_waker(waker);
    }

    fn step(
        &mut self,
        now: Time,
        subject: &mut S,
        save: Save<'_, S>,
    ) -> Result<Option<Time>, Error> {
        self.step_with_mut(now, subject, save)?;
        if let Some(error) = self.take_error() {
            tracing::warn!("an event of the transport was refused: {error}");
        }
        Ok(self.poll_timeout(subject))
    }
}

/// Steps a [`Subject`] whenever its transport has news, a [`Handle`] has changed it, or a deadline
/// has come. [The crate](crate) has an example.
///
/// The callbacks run between steps, on the runner's thread, and may use the handle that they get.
/// Nothing is stepped while they run, so they must not take long.
pub struct Runner<S: Subject = Application> {
    handle: Handle<S>,
    pump: Option<Box<dyn Pump<S>>>,
    on_work: Callback<S, S::Work>,
    on_notice: Callback<S, S::Notice>,
    state_file: Option<StateFile<S>>,
    timeline: Option<Timeline>,
    #[cfg(unix)]
    listener: Option<crate::signals::Listener>,
    has_saved: bool,
    is_interrupting: bool,
    publish_at: Time,
}

impl<S: Subject + Driven> Runner<S> {
    /// A runner of an application, a worker pool or a master on `transport`. Its clock starts now, at
    /// [`Time::ZERO`], so use that time for whatever the subject is told before.
    pub fn new(subject: S, transport: impl ResourceManager + Send + 'static) -> Self {
        Self::with_driver(subject, Driver::new(transport))
    }

    /// As [`new`](Self::new), for a [`Driver`] that has a node manager of its own.
    pub fn with_driver(subject: S, driver: Driver<impl ResourceManager + Send + 'static>) -> Self {
        Self::of(subject, Some(Box::new(driver)))
    }
}

impl Runner<JobMaster> {
    /// A runner of a job master. Its messages come [as work](Self::on_work), and those of nodes and
    /// of jobs' driver processes go in through [`Handle::update`]. It runs until it is interrupted.
    pub fn of_job_master(master: JobMaster) -> Self {
        Self::of(master, None)
    }
}

impl<S: Subject> Runner<S> {
    fn of(subject: S, pump: Option<Box<dyn Pump<S>>>) -> Self {
        Self {
            handle: Handle::new(subject),
            pump,
            on_work: Box::new(|_, _| {
                tracing::error!("there is work to carry out, and `Runner::on_work` is not set")
            }),
            on_notice: Box::new(|_, _| ()),
            state_file: None,
            timeline: None,
            #[cfg(unix)]
            listener: None,
            has_saved: false,
            is_interrupting: false,
            publish_at: Time::ZERO,
        }
    }

    /// A handle on the subject.
    pub fn handle(&self) -> Handle<S> {
        self.handle.clone()
    }

    /// Sets what carries out the subject's work. An application that runs only commands has none.
    #[must_use]
    pub fn on_work(mut self, carry_out: impl FnMut(&Handle<S>, S::Work) + Send + 'static) -> Self {
        self.on_work = Box::new(carry_out);
        self
    }

    /// Sets what hears the notices, which are logged in any case. After a crash, the ends of tasks
    /// and workers that came last may be heard again.
    #[must_use]
    pub fn on_notice(mut self, hear: impl FnMut(&Handle<S>, S::Notice) + Send + 'static) -> Self {
        self.on_notice = Box::new(hear);
        self
    }

    /// Keeps the subject's state in `file`, in place of what that held.
    #[must_use]
    pub fn with_state_file(mut self, file: StateFile<S>) -> Self {
        self.state_file = Some(file);
        self
    }

    /// Writes when each worker and each attempt ran to a file in the Trace Event Format, which
    /// Perfetto opens. The file is replaced.
    ///
    /// # Errors
    /// The file cannot be created.
    pub fn with_timeline(mut self, path: impl Into<PathBuf>) -> Result<Self, Error> {
        self.timeline = Some(Timeline::create(path.into())?);
        Ok(self)
    }

    /// Has Ctrl-C and SIGTERM [interrupt](Handle::interrupt) the run. A second signal, or one that
    /// comes after the run, ends the process at once.
    ///
    /// # Errors
    /// The signals cannot be caught.
    #[cfg(unix)]
    pub fn with_ctrl_c(mut self) -> Result<Self, Error> {
        let handle = self.handle();
        let listener = crate::signals::Listener::new(move || handle.interrupt());
        self.listener = Some(listener.map_err(|error| Error::Start(error.into()))?);
        Ok(self)
    }

    /// Runs on this thread until the subject has ended.
    ///
    /// # Errors
    /// The state cannot be saved. The runner then stops as if it had crashed, so that the cluster
    /// hears of nothing that the file lacks. A run whose tasks have failed is no error.
    pub fn run(mut self) -> Result<FinalReport, Error> {
        let alarm = Arc::new(Alarm::default());
        self.set_waker(alarm.clone().into());
        loop {
            match self.step() {
                Ok(Continue(sleep)) => alarm.sleep(sleep),
                Ok(Break(report)) => return self.close(Ok(report)),
                Err(error) => return self.close(Err(error)),
            }
        }
    }

    /// [Runs](Self::run) on a new thread. [`Handle::end`] has the result.
    ///
    /// # Errors
    /// No thread can be started.
    pub fn spawn(self) -> Result<Handle<S>, Error> {
        let (handle, thread) = (self.handle(), thread::Builder::new().name("wharfinger".into()));
        thread.spawn(|| self.run()).map_err(|error| Error::Start(error.into()))?;
        Ok(handle)
    }

    /// [Runs](Self::run) in the task that awaits it, on a tokio runtime that has its timers on. A
    /// state file is written in that task, so with one prefer [`spawn`](Self::spawn), whose handle
    /// can be awaited all the same.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    #[cfg(feature = "tokio")]
    pub async fn run_async(mut self) -> Result<FinalReport, Error> {
        struct Bell(tokio::sync::Notify);

        impl Wake for Bell {
            fn wake(self: Arc<Self>) {
                self.0.notify_one();
            }
        }

        let bell = Arc::new(Bell(tokio::sync::Notify::new()));
        self.set_waker(bell.clone().into());
        loop {
            match self.step() {
                Ok(Continue(sleep)) => {
                    // A subject that always has news would otherwise keep the thread to itself.
                    tokio::task::yield_now().await;
                    tokio::time::timeout(sleep, bell.0.notified()).await.ok();
                }
                Ok(Break(report)) => return self.close(Ok(report)),
                Err(error) => return self.close(Err(error)),
            }
        }
    }

    fn set_waker(&mut self, waker: Waker) {
        self.pump.iter_mut().for_each(|pump| pump.set_waker(waker.clone()));
        self.handle.lock().waker = waker;
    }

    /// Steps once, and returns how long to sleep or how the run has ended.
    fn step(&mut self) -> Result<ControlFlow<FinalReport, Duration>, Error> {
        let handle = self.handle();
        let mut state = handle.lock();
        let (State { subject, ends, is_interrupted, .. }, now) = (&mut *state, handle.now());
        let mut end = None;
        if *is_interrupted && !self.is_interrupting {
            subject.excuse_workers(now);
            self.save(now, subject)?;
            self.is_interrupting = true;
            end = subject.interrupt(now);
        }
        let next = self.pump(now, subject)?;
        let (work, notices) =
            if end.is_none() { self.collect(now, subject)? } else { Default::default() };
        notices.iter().for_each(|notice| S::note_end(notice, ends));
        subject.check_waits(ends, None);
        let (end, next) = (end.or(subject.end().cloned()), next.or(subject.next_work_at()));
        if self.publish_at <= now || end.is_some() {
            self.publish_at = now + TICK;
            publish(subject);
        }
        drop(state);

        self.draw(now, &work, &notices);
        for notice in notices {
            if S::is_warning(&notice) {
                tracing::warn!("{notice}")
            } else {
                tracing::info!("{notice}")
            }
            (self.on_notice)(&handle, notice);
        }
        work.into_iter().for_each(|work| (self.on_work)(&handle, work));
        Ok(end.map_or_else(
            || Continue(next.map_or(TICK, |at| at.since(handle.now()).min(TICK))),
            Break,
        ))
    }

    fn pump(&mut self, now: Time, subject: &mut S) -> Result<Option<Time>, Error> {
        let Some(mut pump) = self.pump.take() else { return Ok(None) };
        let next = pump.step(now, subject, &mut |subject| self.save(now, subject));
        self.pump = Some(pump);
        next
    }

    /// Takes the work and the notices, and makes sure that the state behind them is on disk before
    /// they are handed out.
    #[expect(clippy::type_complexity, reason = "it is a pair of lists")]
    fn collect(
        &mut self,
        now: Time,
        subject: &mut S,
    ) -> Result<(Vec<S::Work>, Vec<S::Notice>), Error> {
        // An application's state holds what has not been polled, so a crash before the callbacks
        // loses none of it. A job master's state holds only the launches that have been.
        if S::SAVES_CHANGES {
            self.save(now, subject)?;
        }
        let work = Vec::from_iter(std::iter::from_fn(|| subject.next_work(now)));
        let notices = Vec::from_iter(std::iter::from_fn(|| subject.next_notice()));
        let has_news = !self.has_saved || !work.is_empty() || !notices.is_empty();
        if has_news && !S::SAVES_CHANGES {
            self.save(now, subject)?;
        }
        Ok((work, notices))
    }

    /// Saves nothing after an interrupt, so that a later run resumes the work and does not find it
    /// killed.
    fn save(&mut self, now: Time, subject: &mut S) -> Result<(), Error> {
        self.has_saved = true;
        // These ends are the attempt's own. The next one must find the work unfinished.
        let is_abandoning = self.is_interrupting || subject.is_cut_off();
        let file = self.state_file.as_mut().filter(|_| !is_abandoning);
        file.map_or(Ok(()), |file| file.save(now, subject))
    }

    fn draw(&mut self, now: Time, work: &[S::Work], notices: &[S::Notice]) {
        let Some(timeline) = &mut self.timeline else { return };
        notices.iter().for_each(|notice| S::draw_notice(notice, now, timeline));
        work.iter().for_each(|work| S::draw_work(work, now, timeline));
        // The work matters more than its picture.
        if let Err(error) = timeline.flush() {
            tracing::error!("the timeline ends here: {error}");
            self.timeline = None;
        }
    }

    /// Lets go of the files and the transport before anyone hears of the end.
    fn close(&mut self, end: Result<FinalReport, Error>) -> Result<FinalReport, Error> {
        if let Some(Err(error)) = self.timeline.take().map(|it| it.close(self.handle.now())) {
            tracing::error!("the timeline lacks its end: {error}");
        }
        (self.pump, self.state_file) = (None, None);
        self.handle.close(end.clone());
        end
    }
}

impl<S: Subject> Drop for Runner<S> {
    fn drop(&mut self) {
        self.close(Err(Error::Gone)).ok();
    }
}

impl<S: Subject> fmt::Debug for Runner<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner").field("now", &self.handle.now()).finish_non_exhaustive()
    }
}

#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
fn publish(subject: &impl Subject) {
    #[cfg(feature = "metrics")]
    for (name, (label, value), count) in subject.counts() {
        metrics::gauge!(name, label => value).set(count);
    }
}

/// Parking the thread would not do: a callback or a transport that blocks can use up the wake-up.
#[derive(Default)]
struct Alarm {
    has_rung: Mutex<bool>,
    bell: Condvar,
}

impl Alarm {
    fn sleep(&self, at_most: Duration) {
        let mut has_rung = self.has_rung.lock();
        self.bell.wait_while_for(&mut has_rung, |has_rung| !*has_rung, at_most);
        *has_rung = false;
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        *self.has_rung.lock() = true;
        self.bell.notify_one();
    }
}
