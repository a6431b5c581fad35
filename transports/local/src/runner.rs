//! Runs each container as a process, watched by a thread of its own.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::task::Waker;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rustix::process::Signal;
use wharfinger::message::{Event, Launch, LaunchResult, Stop};
use wharfinger::transport::NodeManager;
use wharfinger::{ContainerId, Exit, ExitCause, Time};

use crate::group::{Group, Guard, Targets};
use crate::workplace::{Prepared, Workplace, bad_spec, launch_failed};

/// What the watching threads share with the runner.
#[derive(Default)]
struct Board {
    workers: Mutex<BTreeMap<ContainerId, Worker>>,
    emptied: Condvar,
    reports: Mutex<VecDeque<Event>>,
    waker: Mutex<Option<Waker>>,
}

#[derive(Default)]
struct Worker {
    /// Present only while the ids cannot be reused.
    targets: Option<Targets>,
    /// The last signal, which a worker that is still starting gets as soon as it exists.
    signal: Option<Signal>,
}

impl Worker {
    fn signal(&mut self, signal: Signal) {
        self.signal = Some(signal);
        self.targets.inspect(|targets| targets.signal(signal));
    }
}

impl Board {
    fn report(&self, event: Event) {
        self.reports.lock().push_back(event);
        let waker = self.waker.lock().clone();
        waker.into_iter().for_each(Waker::wake);
    }

    fn aim(&self, id: &ContainerId, targets: Option<Targets>) {
        if let Some(worker) = self.workers.lock().get_mut(id) {
            worker.targets = targets;
            worker.signal.into_iter().for_each(|signal| worker.signal(signal));
        }
    }

    fn close(&self, id: &ContainerId, last_report: Event) {
        self.workers.lock().remove(id);
        self.emptied.notify_all();
        self.report(last_report);
    }
}

pub(crate) struct Runner {
    workplace: Arc<Workplace>,
    board: Arc<Board>,
    stop_grace: Duration,
    /// When each stopping worker gets SIGKILL.
    kills: BTreeSet<(Time, ContainerId)>,
}

impl Runner {
    pub(crate) fn new(workplace: Workplace, stop_grace: Duration) -> Self {
        Self {
            workplace: workplace.into(),
            board: Arc::default(),
            stop_grace,
            kills: BTreeSet::new(),
        }
    }

    fn signal(&self, id: &ContainerId, signal: Signal) -> bool {
        self.board.workers.lock().get_mut(id).map(|worker| worker.signal(signal)).is_some()
    }
}

impl NodeManager for Runner {
    fn launch(&mut self, _now: Time, launch: Launch) {
        let (id, board, workplace) =
            (launch.container().clone(), self.board.clone(), self.workplace.clone());
        board.workers.lock().insert(id.clone(), Worker::default());
        let watcher = thread::Builder::new().name(format!("worker {}", launch.worker()));
        let started = watcher.spawn(move || {
            let last_report = watch(&board, &workplace, &launch);
            // Once the runner has seen every worker closed, the lease must be its own to end.
            drop(workplace);
            board.close(launch.container(), last_report);
        });
        if let Err(error) = started {
            // The cluster polls after every launch, and waking from inside its call could deadlock.
            self.board.workers.lock().remove(&id);
            let refusal = LaunchResult::Refused(launch_failed(error));
            self.board.reports.lock().push_back(Event::Launched(id, refusal));
        }
    }

    fn stop(&mut self, now: Time, stop: Stop) {
        if self.signal(stop.container(), Signal::TERM) {
            self.kills.insert((now + self.stop_grace, stop.container().clone()));
        }
    }

    fn poll_result(&mut self, now: Time) -> Option<Event> {
        while self.poll_result_timeout().is_some_and(|due| due <= now)
            && let Some((_, id)) = self.kills.pop_first()
        {
            self.signal(&id, Signal::KILL);
        }
        self.board.reports.lock().pop_front()
    }

    fn set_result_waker(&mut self, waker: Waker) {
        *self.board.waker.lock() = Some(waker);
    }

    fn poll_result_timeout(&self) -> Option<Time> {
        self.kills.first().map(|(due, _)| *due)
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        let mut workers = self.board.workers.lock();
        workers.values_mut().for_each(|worker| worker.signal(Signal::KILL));
        self.board.emptied.wait_while(&mut workers, |workers| !workers.is_empty());
    }
}

/// Runs one worker to its end, and returns the last report of it.
fn watch(board: &Board, workplace: &Workplace, launch: &Launch) -> Event {
    let id = launch.container();
    let started = workplace
        .prepare(launch)
        .and_then(|mut prepared| Ok((spawn(workplace, &mut prepared)?, prepared.stderr)));
    let (group, stderr) = match started {
        Ok(started) => started,
        Err(exit) => return Event::Launched(id.clone(), LaunchResult::Refused(exit)),
    };
    board.aim(id, Some(group.targets()));
    board.report(Event::Launched(id.clone(), LaunchResult::Accepted));
    group.await_worker();
    board.aim(id, None);
    let exit = match group.finish() {
        Ok(status) => exit_of(status, &stderr),
        Err(error) => Exit::new(ExitCause::Vanished).with_diagnostics(error.to_string()),
    };
    Event::Exited(id.clone(), exit)
}

fn spawn(workplace: &Workplace, Prepared { command, .. }: &mut Prepared) -> Result<Group, Exit> {
    let guard = workplace.lease_handle().and_then(Guard::start);
    let guard =
        guard.map_err(|error| launch_failed(format_args!("cannot run /bin/sh: {error}")))?;
    guard.spawn(command).map_err(|error| {
        let why = format!("cannot run {}: {error}", command.get_program().display());
        match error.kind() {
            io::ErrorKind::NotFound
            | io::ErrorKind::PermissionDenied
            | io::ErrorKind::ArgumentListTooLong => bad_spec(why),
            _ => launch_failed(why),
        }
    })
}

fn exit_of(status: ExitStatus, stderr: &Path) -> Exit {
    let see = format!("see {}", stderr.display());
    match (status.code(), status.signal()) {
        (Some(0), _) => Exit::from_code(0),
        (Some(code), _) => Exit::from_code(code).with_diagnostics(see),
        // A shell, YARN and Kubernetes all number a death by signal in this way.
        (None, signal) => Exit::from_code(128 + signal.unwrap_or(0))
            .with_diagnostics(format!("killed by {status}; {see}")),
    }
}
