//! A watch that lists afresh after every gap.

use std::fmt::Debug;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::backoff::Backoff;
use crate::calls::CALL_TIMEOUT;
use crate::setback::Setback;

/// A watch that breaks sooner than this after its list has not recovered.
const STEADY: Duration = Duration::from_secs(30);

/// kube's watcher resumes from its last version after most errors, which a restarted or restored
/// server may never serve. This one starts over.
pub(crate) struct Watch<K> {
    api: Api<K>,
    config: watcher::Config,
    stream: BoxStream<'static, watcher::Result<Event<K>>>,
    state: State,
    backoff: Backoff,
}

enum State {
    Idle,
    Listing { deadline: Instant },
    Following { since: Instant },
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Watch<K> {
    pub(crate) fn new(api: Api<K>, config: watcher::Config, max_backoff: Duration) -> Self {
        let (stream, backoff) = (stream::pending().boxed(), Backoff::new(max_backoff));
        Self { api, config, stream, state: State::Idle, backoff }
    }

    /// Begins a fresh list, unless one is on its way.
    pub(crate) fn relist(&mut self) {
        if !matches!(self.state, State::Listing { .. }) {
            self.list_at(Instant::now());
        }
    }

    pub(crate) fn stop(&mut self) {
        (self.stream, self.state) = (stream::pending().boxed(), State::Idle);
    }

    /// Why the watch is broken, if it is.
    pub(crate) fn trouble(&self) -> Option<&str> {
        self.backoff.reason().filter(|_| matches!(self.state, State::Listing { .. }))
    }

    /// The next change, or the reason for a gap. It is safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Event<K>, String> {
        let next = self.stream.next().map(|item| match item {
            Some(item) => item.map_err(|error| Setback::of(&error)),
            None => Err(Setback::unanswered("the watch ended".into())),
        });
        let result = match self.state {
            State::Listing { deadline } => {
                timeout_at(deadline, next).await.unwrap_or_else(|_| Err(Setback::timed_out()))
            }
            _ => next.await,
        };
        let now = Instant::now();
        match (&result, &mut self.state) {
            (Ok(Event::InitDone), state) => *state = State::Following { since: now },
            (Ok(_), State::Listing { deadline }) => *deadline = now + CALL_TIMEOUT,
            (Ok(_), _) => {}
            (Err(setback), _) => self.recover(now, setback),
        }
        result.map_err(|setback| setback.reason)
    }

    fn recover(&mut self, now: Instant, Setback { reason, pause, .. }: &Setback) {
        tracing::warn!(reason, "the watch broke");
        if matches!(self.state, State::Following { since } if now > since + STEADY) {
            self.backoff.reset();
        }
        let start = self.backoff.fail(now, reason, *pause);
        self.list_at(start);
    }

    fn list_at(&mut self, start: Instant) {
        let changes = watcher::watcher(self.api.clone(), self.config.clone());
        self.stream = sleep_until(start).map(|()| changes).flatten_stream().boxed();
        self.state = State::Listing { deadline: start + CALL_TIMEOUT };
    }
}
