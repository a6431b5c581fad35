//! Turns Ctrl-C and SIGTERM into an interrupt.

use std::io;
use std::thread;

use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

type Interrupt = Box<dyn FnOnce() + Send>;

/// A handler cannot be taken out again, so one thread serves all runners for the life of the
/// process. With none of them listening, it does what the signal would have done.
static LISTENERS: Mutex<Listeners> =
    Mutex::new(Listeners { has_thread: false, issued: 0, all: Vec::new() });

struct Listeners {
    has_thread: bool,
    issued: u64,
    all: Vec<(u64, Interrupt)>,
}

/// Listens for one signal, until it is dropped.
#[derive(Debug)]
pub(crate) struct Listener(u64);

impl Listener {
    pub(crate) fn new(interrupt: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let listeners = &mut *LISTENERS.lock();
        if !listeners.has_thread {
            let mut signals = Signals::new([SIGINT, SIGTERM])?;
            thread::Builder::new()
                .name("wharfinger-signals".into())
                .spawn(move || signals.forever().for_each(deliver))?;
            listeners.has_thread = true;
        }
        listeners.issued += 1;
        listeners.all.push((listeners.issued, Box::new(interrupt)));
        Ok(Self(listeners.issued))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        LISTENERS.lock().all.retain(|(id, _)| *id != self.0);
    }
}

fn deliver(signal: i32) {
    let all = std::mem::take(&mut LISTENERS.lock().all);
    if all.is_empty() {
        // It fails only for a signal that it does not know.
        emulate_default_handler(signal).ok();
    }
    // An interrupt waits for its runner's step, and a second signal must get through even so.
    all.into_iter().for_each(|(_, interrupt)| drop(thread::spawn(interrupt)));
}
