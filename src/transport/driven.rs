//! What a [`Driver`](super::Driver) steps.

use crate::allocator::Allocator;
use crate::app::{Application, WorkerPool};
use crate::model::message::{Action, Event};
use crate::model::{Error, Time};

/// Something that takes a transport's events and decides what to send: an
/// [`Application`](crate::app::Application), or any [`Allocator`], which an
/// [`ApplicationMaster`](crate::app::ApplicationMaster) is too.
///
/// The names differ from those of [`Allocator`] so that both traits can be in scope.
pub trait Driven {
    /// Takes in one event.
    ///
    /// # Errors
    /// The event is malformed.
    fn take_event(&mut self, now: Time, event: Event) -> Result<(), Error>;

    /// The next thing to carry out.
    fn next_action(&mut self, now: Time) -> Option<Action>;

    /// When to ask for actions again if nothing else happens.
    fn next_timeout(&self) -> Option<Time>;
}

impl<A: Allocator + ?Sized> Driven for A {
    fn take_event(&mut self, now: Time, event: Event) -> Result<(), Error> {
        self.handle_event(now, event)
    }

    fn next_action(&mut self, now: Time) -> Option<Action> {
        self.poll_action(now)
    }

    fn next_timeout(&self) -> Option<Time> {
        self.poll_timeout()
    }
}

impl Driven for Application {
    fn take_event(&mut self, now: Time, event: Event) -> Result<(), Error> {
        self.handle_event(now, event)
    }

    fn next_action(&mut self, now: Time) -> Option<Action> {
        self.poll_action(now)
    }

    fn next_timeout(&self) -> Option<Time> {
        self.poll_timeout()
    }
}

impl Driven for WorkerPool {
    fn take_event(&mut self, now: Time, event: Event) -> Result<(), Error> {
        self.handle_event(now, event)
    }

    fn next_action(&mut self, now: Time) -> Option<Action> {
        self.poll_action(now)
    }

    fn next_timeout(&self) -> Option<Time> {
        self.poll_timeout()
    }
}
