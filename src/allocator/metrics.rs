//! Numbers for a host's dashboards.

use crate::model::Locality;

/// How many workers are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
pub struct Metrics {
    pub(super) counts: Counts,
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
