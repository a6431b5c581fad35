//! Numbers for the caller's dashboards.

use crate::model::Locality;

/// How many workers are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Counts {
    pub(super) target: u64,
    pub(super) pending: u64,
    pub(super) starting: u64,
    pub(super) running: u64,
    pub(super) releasing: u64,
}

impl Counts {
    /// Counts with nothing being released.
    pub fn new(target: u64, pending: u64, starting: u64, running: u64) -> Self {
        Self { target, pending, starting, running, releasing: 0 }
    }

    /// Sets how many containers are being released.
    #[must_use]
    pub fn with_releasing(self, releasing: u64) -> Self {
        Self { releasing, ..self }
    }

    /// How many are wanted.
    pub fn target(&self) -> u64 {
        self.target
    }

    /// How many are asked for and have no container yet.
    pub fn pending(&self) -> u64 {
        self.pending
    }

    /// How many have a container and are not running yet.
    pub fn starting(&self) -> u64 {
        self.starting
    }

    /// How many are running.
    pub fn running(&self) -> u64 {
        self.running
    }

    /// How many containers were given up and have not been confirmed as ended.
    pub fn releasing(&self) -> u64 {
        self.releasing
    }
}

/// The counts over all profiles, and counters that only rise.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Metrics {
    pub(super) counts: Counts,
    #[cfg_attr(feature = "serde", serde(with = "by_level"))]
    pub(super) placed: [u64; 3],
    pub(super) returned: u64,
    pub(super) ended: u64,
    pub(super) failed: u64,
    pub(super) preempted: u64,
    pub(super) blacklisted: u64,
}

impl Metrics {
    /// Metrics with these counts, and every counter at zero.
    pub fn new(counts: Counts) -> Self {
        Self { counts, ..Self::default() }
    }

    /// Sets how many workers were placed at `level`.
    #[must_use]
    pub fn with_placed(mut self, level: Locality, placed: u64) -> Self {
        self.placed[level as usize] = placed;
        self
    }

    /// Sets how many containers were given back unused.
    #[must_use]
    pub fn with_returned(self, returned: u64) -> Self {
        Self { returned, ..self }
    }

    /// Sets how many workers ended, for any reason.
    #[must_use]
    pub fn with_ended(self, ended: u64) -> Self {
        Self { ended, ..self }
    }

    /// Sets how many ends counted against the application.
    #[must_use]
    pub fn with_failed(self, failed: u64) -> Self {
        Self { failed, ..self }
    }

    /// Sets how many workers were preempted.
    #[must_use]
    pub fn with_preempted(self, preempted: u64) -> Self {
        Self { preempted, ..self }
    }

    /// Sets how many hosts are on the blacklist now.
    #[must_use]
    pub fn with_blacklisted(self, blacklisted: u64) -> Self {
        Self { blacklisted, ..self }
    }

    /// How many workers are in each state.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// How many workers were placed at `level`.
    pub fn placed(&self, level: Locality) -> u64 {
        self.placed[level as usize]
    }

    /// How many containers were given back unused.
    pub fn returned(&self) -> u64 {
        self.returned
    }

    /// How many workers ended, for any reason.
    pub fn ended(&self) -> u64 {
        self.ended
    }

    /// How many of those ends counted against the application.
    pub fn failed(&self) -> u64 {
        self.failed
    }

    /// How many workers were preempted.
    pub fn preempted(&self) -> u64 {
        self.preempted
    }

    /// How many hosts are on the blacklist now.
    pub fn blacklisted(&self) -> u64 {
        self.blacklisted
    }
}

/// Writes the counts of placements under the names of their levels.
#[cfg(feature = "serde")]
mod by_level {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct Placed {
        host: u64,
        rack: u64,
        anywhere: u64,
    }

    pub(super) fn serialize<S: Serializer>(placed: &[u64; 3], to: S) -> Result<S::Ok, S::Error> {
        let [host, rack, anywhere] = *placed;
        Placed { host, rack, anywhere }.serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<[u64; 3], D::Error> {
        Placed::deserialize(from).map(|Placed { host, rack, anywhere }| [host, rack, anywhere])
    }
}
