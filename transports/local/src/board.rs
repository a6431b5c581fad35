//! What the supervisor and the threads that watch its workers share.

use std::collections::{BTreeMap, VecDeque};
use std::panic::RefUnwindSafe;
use std::task::Waker;

use parking_lot::{Condvar, Mutex};
use rustix::process::Signal;
use wharfinger::ContainerId;
use wharfinger::message::Event;

use crate::LocalProcess;
use crate::group::Targets;

/// A worker is on the board from its launch until its last report.
#[derive(Debug, Default)]
pub(crate) struct Board {
    workers: Mutex<BTreeMap<ContainerId, Worker>>,
    emptied: Condvar,
    reports: Mutex<VecDeque<Event>>,
    waker: Mutex<Option<Waker>>,
}

// Each change under its locks is a single step, so a panic leaves none half made.
impl RefUnwindSafe for Board {}

#[derive(Debug, Default)]
struct Worker {
    /// Present only while the ids cannot be reused.
    running: Option<(Targets, LocalProcess)>,
    /// The last signal, which a worker that is still starting gets as soon as it exists.
    signal: Option<Signal>,
}

impl Worker {
    fn signal(&mut self, signal: Signal) {
        self.signal = Some(signal);
        if let Some((targets, _)) = &self.running {
            targets.signal(signal);
        }
    }
}

impl Board {
    pub(crate) fn open(&self, id: ContainerId) {
        self.workers.lock().insert(id, Worker::default());
    }

    pub(crate) fn set_running(&self, id: &ContainerId, running: Option<(Targets, LocalProcess)>) {
        if let Some(worker) = self.workers.lock().get_mut(id) {
            worker.running = running;
            worker.signal.into_iter().for_each(|signal| worker.signal(signal));
        }
    }

    pub(crate) fn close(&self, id: &ContainerId, last_report: Event) {
        self.workers.lock().remove(id);
        self.emptied.notify_all();
        self.report(last_report);
    }

    pub(crate) fn signal(&self, id: &ContainerId, signal: Signal) {
        if let Some(worker) = self.workers.lock().get_mut(id) {
            worker.signal(signal);
        }
    }

    pub(crate) fn last_signal(&self, id: &ContainerId) -> Option<Signal> {
        self.workers.lock().get(id)?.signal
    }

    /// Returns once every worker has been closed.
    pub(crate) fn kill_all(&self) {
        let mut workers = self.workers.lock();
        workers.values_mut().for_each(|worker| worker.signal(Signal::KILL));
        self.emptied.wait_while(&mut workers, |workers| !workers.is_empty());
    }

    pub(crate) fn process(&self, id: &ContainerId) -> Option<LocalProcess> {
        self.workers.lock().get(id)?.running.as_ref().map(|(_, process)| process.clone())
    }

    pub(crate) fn processes(&self) -> Vec<LocalProcess> {
        let workers = self.workers.lock();
        workers.values().flat_map(|it| &it.running).map(|(_, process)| process.clone()).collect()
    }

    pub(crate) fn report(&self, event: Event) {
        self.reports.lock().push_back(event);
    }

    pub(crate) fn take_report(&self) -> Option<Event> {
        self.reports.lock().pop_front()
    }

    pub(crate) fn set_waker(&self, waker: Waker) {
        *self.waker.lock() = Some(waker);
    }

    /// Has the reports collected. From inside one of the cluster's own calls it could deadlock.
    pub(crate) fn wake(&self) {
        let waker = self.waker.lock().clone();
        waker.into_iter().for_each(Waker::wake);
    }
}
