//! Where the transport's threads leave events for the host.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::task::Waker;

use wharfinger::message::Event;

use super::lock;

#[derive(Debug, Default)]
pub(super) struct Mailbox {
    events: Mutex<VecDeque<Event>>,
    waker: Mutex<Option<Waker>>,
}

impl Mailbox {
    /// Posts `events` in one step, so that the host never decides on half of a reply.
    pub(super) fn post(&self, events: impl IntoIterator<Item = Event>) {
        lock(&self.events).extend(events);
        self.wake();
    }

    pub(super) fn take(&self) -> Option<Event> {
        lock(&self.events).pop_front()
    }

    pub(super) fn set_waker(&self, waker: Waker) {
        *lock(&self.waker) = Some(waker);
        if !lock(&self.events).is_empty() {
            self.wake();
        }
    }

    fn wake(&self) {
        // No lock is held while the host's code runs.
        let waker = lock(&self.waker).clone();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}
