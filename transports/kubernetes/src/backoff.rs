//! Growing pauses after failed calls.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;

const FIRST: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(crate) struct Backoff {
    longest: Duration,
    pauses: ExponentialBackoff,
    /// The end of the latest pause and its reason, until a call succeeds.
    trouble: Option<(Instant, String)>,
}

impl Backoff {
    pub(crate) fn new(longest: Duration) -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST.min(longest))
            .with_max_delay(longest)
            .with_jitter()
            .without_max_times()
            .build();
        Self { longest, pauses, trouble: None }
    }

    /// Pauses for at least `asked`. Calls that fail together lengthen the pause once.
    pub(crate) fn fail(&mut self, now: Instant, reason: &str, asked: Duration) -> Instant {
        let until = self
            .paused_until(now)
            .unwrap_or_else(|| now + self.pauses.next().unwrap_or(self.longest))
            .max(now + asked);
        self.trouble = Some((until, reason.to_owned()));
        until
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::new(self.longest);
    }

    /// Ends the trouble, unless the call that succeeded was sent before the present pause.
    pub(crate) fn succeed(&mut self, now: Instant) {
        if self.trouble.is_some() && self.paused_until(now).is_none() {
            self.reset();
        }
    }

    pub(crate) fn paused_until(&self, now: Instant) -> Option<Instant> {
        self.trouble.as_ref().map(|(until, _)| *until).filter(|until| *until > now)
    }

    pub(crate) fn reason(&self) -> Option<&str> {
        self.trouble.as_ref().map(|(_, reason)| reason.as_str())
    }
}
