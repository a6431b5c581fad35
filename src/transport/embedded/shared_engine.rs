//! The engine behind its lock, which the cluster's handle and every application's transport share.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Wake, Waker};

use super::engine::Engine;
use super::{ApplicationId, EmbeddedConfig};
use crate::model::{OrderedMap, Time};
use crate::support::lock;
use crate::transport::NodeManager;

#[derive(Clone)]
pub(super) struct SharedEngine {
    engine: Arc<Mutex<Engine>>,
    wakers: Arc<Wakers>,
}

/// Apart from the engine, so that the runtime can wake the applications from any thread.
#[derive(Default)]
struct Wakers(Mutex<OrderedMap<ApplicationId, Waker>>);

impl Wake for Wakers {
    fn wake(self: Arc<Self>) {
        let wakers: Vec<_> = lock(&self.0).values().cloned().collect();
        wakers.into_iter().for_each(Waker::wake);
    }
}

impl SharedEngine {
    pub(super) fn new(config: EmbeddedConfig, mut runtime: Box<dyn NodeManager + Send>) -> Self {
        let wakers = Arc::new(Wakers::default());
        runtime.set_result_waker(wakers.clone().into());
        Self { engine: Arc::new(Mutex::new(Engine::new(config, runtime))), wakers }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Engine> {
        lock(&self.engine)
    }

    pub(super) fn set_waker(&self, application: ApplicationId, waker: Option<Waker>) {
        let mut wakers = lock(&self.wakers.0);
        match waker {
            Some(waker) => wakers.insert(application, waker),
            None => wakers.swap_remove(&application),
        };
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Engine) -> T) -> T {
        read(&lock(&self.engine))
    }

    /// Wakers are called once the lock is given up, since one may poll at once.
    pub(super) fn change<T>(&self, now: Time, change: impl FnOnce(&mut Engine) -> T) -> T {
        let mut engine = lock(&self.engine);
        engine.advance(now);
        let result = change(&mut engine);
        engine.settle();
        let waker_of = |app| lock(&self.wakers.0).get(&app).cloned();
        let wakers: Vec<_> = engine.to_wake.drain(..).filter_map(waker_of).collect();
        drop(engine);
        wakers.into_iter().for_each(Waker::wake);
        result
    }
}

impl fmt::Debug for SharedEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedEngine").finish_non_exhaustive()
    }
}
