//! Carries events from a transport's threads or tasks to the caller.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use crate::model::message::Event;
use crate::support::lock;

/// A queue of events that wakes the caller, for a transport that works in the background. Its
/// [`poll_event`](super::ResourceManager::poll_event) and
/// [`set_waker`](super::ResourceManager::set_waker) are then one call each. Clones share it.
///
/// ```
/// use wharfinger::message::Event;
/// use wharfinger::transport::Mailbox;
///
/// let mailbox = Mailbox::new();
/// let sender = mailbox.clone();
/// std::thread::spawn(move || sender.post(Event::Finished)).join().unwrap();
/// assert_eq!(mailbox.take(), Some(Event::Finished));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Mailbox(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    events: VecDeque<Event>,
    waker: Option<Waker>,
}

impl Mailbox {
    /// An empty mailbox.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an event, and wakes the caller.
    pub fn post(&self, event: Event) {
        self.post_all([event]);
    }

    /// Adds events in one step, so that the caller never decides on half of a reply.
    pub fn post_all(&self, events: impl IntoIterator<Item = Event>) {
        let waker = {
            let mut contents = lock(&self.0);
            contents.events.extend(events);
            contents.waker.clone().filter(|_| !contents.events.is_empty())
        };
        // Outside the lock, since a waker may call straight back.
        waker.into_iter().for_each(Waker::wake);
    }

    /// The oldest event.
    pub fn take(&self) -> Option<Event> {
        lock(&self.0).events.pop_front()
    }

    /// Keeps `waker`, and wakes it at once if events are waiting.
    pub fn set_waker(&self, waker: Waker) {
        lock(&self.0).waker = Some(waker);
        self.post_all([]);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::task::Wake;

    use super::*;

    struct Count(AtomicU32);

    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn a_waker_that_comes_late_still_hears_of_what_waits() {
        let (mailbox, count) = (Mailbox::new(), Arc::new(Count(AtomicU32::new(0))));
        mailbox.post(Event::Finished);
        mailbox.set_waker(count.clone().into());
        mailbox.post_all([Event::Finished, Event::Finished]);
        assert_eq!(count.0.load(Ordering::Relaxed), 2);
    }
}
