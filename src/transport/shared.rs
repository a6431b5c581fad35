//! One owner's state, for callbacks that arrive on several threads.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Driven;
use crate::model::message::{Action, Event};
use crate::model::{Error, Time};

/// A handle to an application, a master or an allocator that any thread may use.
///
/// Callbacks call [`update`](Self::update), which wakes the one thread or task that steps the
/// [`Driver`](super::Driver). The driver takes the handle itself and calls the transport with
/// the lock released, so a transport may call back at once. Using a handle inside one of its own
/// closures deadlocks.
///
/// ```
/// use std::time::Duration;
/// use wharfinger::transport::Shared;
///
/// let shared = Shared::new(0);
/// let callback = shared.clone();
/// std::thread::spawn(move || callback.update(|count| *count += 1));
/// while shared.with(|count| *count == 0) {
///     shared.wait(Duration::from_secs(3));
/// }
/// ```
#[derive(Debug)]
pub struct Shared<T> {
    state: Arc<Mutex<T>>,
    bell: Arc<Bell>,
}

#[derive(Debug, Default)]
struct Bell {
    rung: Mutex<bool>,
    sleepers: Condvar,
    waker: Mutex<Option<Waker>>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        *self.rung.lock() = true;
        self.sleepers.notify_all();
        // A waker may run the caller's code, so no lock is held while it does.
        let waker = self.waker.lock().clone();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<T> Shared<T> {
    /// The first handle to `state`. Clone it for the others.
    pub fn new(state: T) -> Self {
        Self { state: Arc::new(Mutex::new(state)), bell: Arc::default() }
    }

    /// Runs `input` under the lock, and then wakes whoever steps the driver.
    pub fn update<R>(&self, input: impl FnOnce(&mut T) -> R) -> R {
        let result = self.with(input);
        self.bell.wake_by_ref();
        result
    }

    /// Runs `access` under the lock and wakes nobody: for reading, and for the stepping thread.
    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        access(&mut self.state.lock())
    }

    /// Blocks until a wake-up comes or `timeout` passes, and says whether one came. One that came
    /// since the last wait counts.
    pub fn wait(&self, timeout: Duration) -> bool {
        let mut rung = self.bell.rung.lock();
        self.bell.sleepers.wait_while_for(&mut rung, |rung| !*rung, timeout);
        std::mem::take(&mut rung)
    }

    /// A waker that ends a [`wait`](Self::wait), for [`Driver::set_waker`](super::Driver::set_waker).
    pub fn waker(&self) -> Waker {
        self.bell.clone().into()
    }

    /// Passes every wake-up on to `waker`, for a caller that steps in an async task and cannot
    /// `wait`.
    pub fn set_waker(&self, waker: Waker) {
        // Passing wake-ups on to this handle's own waker would loop for ever.
        let own = std::ptr::eq(waker.data(), Arc::as_ptr(&self.bell).cast());
        *self.bell.waker.lock() = (!own).then_some(waker);
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self { state: self.state.clone(), bell: self.bell.clone() }
    }
}

impl<T: Driven> Driven for Shared<T> {
    fn take_event(&mut self, now: Time, event: Event) -> Result<(), Error> {
        self.with(|driven| driven.take_event(now, event))
    }

    fn next_action(&mut self, now: Time) -> Option<Action> {
        self.with(|driven| driven.next_action(now))
    }

    fn next_timeout(&self) -> Option<Time> {
        self.with(|driven| driven.next_timeout())
    }
}
