//! Carries events from the transport's task to the host.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use wharfinger::message::Event;

#[derive(Clone, Debug, Default)]
pub(crate) struct Mailbox(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    events: VecDeque<Event>,
    waker: Option<Waker>,
}

impl Mailbox {
    pub(crate) fn post(&self, event: Event) {
        tracing::trace!(?event);
        let waker = {
            let mut contents = self.lock();
            contents.events.push_back(event);
            contents.waker.clone()
        };
        // Outside the lock, since a waker may call straight back.
        waker.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn take(&self) -> Option<Event> {
        self.lock().events.pop_front()
    }

    pub(crate) fn set_waker(&self, waker: Waker) {
        let has_news = {
            let mut contents = self.lock();
            contents.waker = Some(waker.clone());
            !contents.events.is_empty()
        };
        if has_news {
            waker.wake();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
