//! The two traits that a transport implements.

use std::task::Waker;

use crate::model::Time;
use crate::model::message::{Event, Launch, Request, Stop};

/// The way to a cluster's resource manager. No method may block: [`submit`](Self::submit) hands
/// work over, and [`poll_event`](Self::poll_event) collects what has come back.
///
/// The [`message`](crate::message) module says which events answer which requests.
pub trait ResourceManager {
    /// Starts carrying out `request`. A failure comes back as an event.
    fn submit(&mut self, now: Time, request: Request);

    /// The next piece of news, if any has come. Only a transport whose callbacks hand each event
    /// straight to a shared application can do without this.
    fn poll_event(&mut self, _now: Time) -> Option<Event> {
        None
    }

    /// Keeps `waker`, to wake when news comes in between calls.
    fn set_waker(&mut self, _waker: Waker) {}

    /// When [`poll_event`](Self::poll_event) should be called even if nothing wakes the caller.
    fn poll_timeout(&self) -> Option<Time> {
        None
    }

    /// The way to the nodes, if it comes with this transport. Only the ask view needs one.
    fn node_manager(&mut self) -> Option<&mut dyn NodeManager> {
        None
    }
}

/// The way to the nodes, which start and stop granted containers. No method may block, so that a
/// slow launch cannot delay a heartbeat.
pub trait NodeManager {
    /// Begins to start a worker. The result comes back as an [`Event::Launched`].
    fn launch(&mut self, now: Time, launch: Launch);

    /// Begins to stop a container. One that is unknown or has ended is ignored.
    fn stop(&mut self, now: Time, stop: Stop);

    /// The next launch result or exit, unless they come through [`ResourceManager::poll_event`].
    fn poll_result(&mut self, _now: Time) -> Option<Event> {
        None
    }

    /// Keeps `waker`, to wake when a result comes in between calls.
    fn set_result_waker(&mut self, _waker: Waker) {}

    /// When [`poll_result`](Self::poll_result) should be called even if nothing wakes the caller.
    fn poll_result_timeout(&self) -> Option<Time> {
        None
    }
}

impl<R: ResourceManager + ?Sized> ResourceManager for Box<R> {
    fn submit(&mut self, now: Time, request: Request) {
        (**self).submit(now, request);
    }

    fn poll_event(&mut self, now: Time) -> Option<Event> {
        (**self).poll_event(now)
    }

    fn set_waker(&mut self, waker: Waker) {
        (**self).set_waker(waker);
    }

    fn poll_timeout(&self) -> Option<Time> {
        (**self).poll_timeout()
    }

    fn node_manager(&mut self) -> Option<&mut dyn NodeManager> {
        (**self).node_manager()
    }
}
