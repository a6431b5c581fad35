//! Runs each container as a process, watched by a thread of its own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Waker;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use wharfinger::message::{Event, Launch, LaunchResult, Stop};
use wharfinger::transport::NodeManager;
use wharfinger::{ContainerId, Time};

use crate::board::Board;
use crate::watcher::watch;
use crate::workplace::{Workplace, launch_failed};

pub(crate) struct Runner {
    workplace: Arc<Workplace>,
    board: Arc<Board>,
    stop_grace: Duration,
    /// When each stopping worker gets SIGKILL.
    kills: BTreeSet<(Time, ContainerId)>,
}

impl Runner {
    pub(crate) fn new(workplace: Workplace, board: Arc<Board>, stop_grace: Duration) -> Self {
        Self { workplace: workplace.into(), board, stop_grace, kills: BTreeSet::new() }
    }
}

impl NodeManager for Runner {
    fn launch(&mut self, _now: Time, launch: Launch) {
        let (id, board, workplace) =
            (launch.container().clone(), self.board.clone(), self.workplace.clone());
        board.open(id.clone());
        let watcher = thread::Builder::new().name(format!("worker {}", launch.worker()));
        let started = watcher.spawn(move || {
            let last_report = watch(&board, &workplace, &launch);
            // Once the runner has seen every worker closed, the lease must be its own to end.
            drop(workplace);
            board.close(launch.container(), last_report);
            board.wake();
        });
        if let Err(error) = started {
            // The cluster polls after every launch, and needs no waking.
            let refusal = LaunchResult::Refused(launch_failed(error));
            self.board.close(&id, Event::Launched(id.clone(), refusal));
        }
    }

    fn stop(&mut self, now: Time, stop: Stop) {
        if self.board.signal(stop.container(), Signal::TERM) {
            self.kills.insert((now + self.stop_grace, stop.container().clone()));
        }
    }

    fn poll_result(&mut self, now: Time) -> Option<Event> {
        while self.poll_result_timeout().is_some_and(|due| due <= now)
            && let Some((_, id)) = self.kills.pop_first()
        {
            self.board.signal(&id, Signal::KILL);
        }
        self.board.take_report()
    }

    fn set_result_waker(&mut self, waker: Waker) {
        self.board.set_waker(waker);
    }

    fn poll_result_timeout(&self) -> Option<Time> {
        self.kills.first().map(|(due, _)| *due)
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.board.kill_all();
    }
}
