//! Each host's record of failures, losses and stays on the blacklist.

use std::time::Duration;

use super::rows::{Row, deadline, left, nanos, push_host};
use super::window::Window;
use super::{FailureConfig, MAX_HOSTS};
use crate::model::{Error, HostName, Map, PolicyState, Time, doubled};

/// How long a lost host is waited for. One that comes back later has a clean record.
const LOSS_MEMORY: Duration = Duration::from_secs(30 * 24 * 3600);
/// How long after a host's loss the end of a container that never started is still put down to that
/// loss.
const LOSS_ECHO: Duration = Duration::from_secs(60);
const FIRST_SWEEP: usize = 1024;

#[derive(Clone, Debug, Default)]
pub(super) struct Offenders {
    records: Map<HostName, Record>,
    /// Sweeping only when the table has doubled makes it cost a constant for each new host.
    sweep_at: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    strikes: Window<16>,
    /// How often the host has been blacklisted since its record was last clean.
    offences: u32,
    /// When the strikes have lapsed and the offences are forgiven.
    clean_at: Time,
    /// How many more failures here are excused, since those containers may have been on the host
    /// before it was blacklisted.
    pardons: u64,
    loss: Option<Loss>,
}

/// A host's latest loss.
#[derive(Clone, Copy, Debug)]
struct Loss {
    forget_at: Time,
    is_back: bool,
    /// The stay that it earned, or zero.
    stay: Duration,
}

impl Loss {
    fn age(&self, now: Time) -> Duration {
        LOSS_MEMORY.saturating_sub(self.forget_at.since(now))
    }
}

impl Record {
    /// Counts a failure, and returns whether the host has now failed too often.
    #[inline]
    pub(super) fn strike(&mut self, now: Time, config: &FailureConfig) -> bool {
        self.forgive(now);
        self.clean_at = self.clean_at.max(now + config.host_window);
        self.strikes.add(now, config.host_window) >= config.host_failures && config.blacklist
    }

    #[inline]
    fn forgive(&mut self, now: Time) {
        if now >= self.clean_at {
            self.offences = 0;
        }
    }

    pub(super) fn strikes(&self, now: Time) -> u32 {
        self.strikes.count(now)
    }

    /// Counts a blacklisting, and returns when it ends. Each repeat doubles the length.
    pub(super) fn sentence(&mut self, now: Time, config: &FailureConfig, pardons: u64) -> Time {
        self.forgive(now);
        let stay = doubled(config.first_expiry, self.offences, config.max_expiry);
        self.offences = self.offences.saturating_add(1);
        self.pardons = pardons;
        if let Some(loss) = self.loss.as_mut().filter(|loss| loss.age(now).is_zero()) {
            loss.stay = stay;
        }
        self.clean_at = now + stay + config.host_window;
        now + stay
    }

    /// Stops counting the latest blacklisting, because it was lifted early.
    pub(super) fn reprieve(&mut self) {
        self.offences = self.offences.saturating_sub(1);
    }

    #[inline]
    pub(super) fn take_pardon(&mut self) -> bool {
        self.pardons.checked_sub(1).map(|rest| self.pardons = rest).is_some()
    }

    pub(super) fn is_down(&self, now: Time) -> bool {
        self.loss.is_some_and(|loss| !loss.is_back && now < loss.forget_at)
    }

    /// Whether the latest loss explains the end of a container that ran for `ran_for`.
    pub(super) fn loss_explains(&self, now: Time, ran_for: Option<Duration>) -> bool {
        match (self.loss, ran_for) {
            (None, _) => false,
            (Some(loss), Some(ran_for)) => now < loss.forget_at && ran_for >= loss.age(now),
            (Some(loss), None) => self.is_down(now) || loss.age(now) <= LOSS_ECHO,
        }
    }

    pub(super) fn lose(&mut self, now: Time) {
        let forget_at = now + LOSS_MEMORY;
        self.loss = Some(Loss { forget_at, is_back: false, stay: Duration::ZERO });
    }

    /// Records that a lost host is back. Its loss counts from now, since time spent down does not
    /// show that it is healthy. If the loss blacklisted it, returns the new end of that stay.
    pub(super) fn come_back(&mut self, now: Time, config: &FailureConfig) -> Option<Time> {
        let was_down = self.is_down(now);
        let loss = self.loss.as_mut().filter(|_| was_down)?;
        loss.is_back = true;
        self.strikes.renew_latest(now, config.host_window);
        self.clean_at = self.clean_at.max(now + loss.stay + config.host_window);
        (!loss.stay.is_zero()).then(|| now + loss.stay)
    }

    fn needed_until(&self) -> Time {
        let awaited = self.loss.filter(|loss| !loss.is_back);
        awaited.map_or(self.clean_at, |loss| loss.forget_at.max(self.clean_at))
    }
}

impl Offenders {
    pub(super) fn get(&self, host: &HostName) -> Option<&Record> {
        self.records.get(host)
    }

    pub(super) fn get_mut(&mut self, host: &HostName) -> Option<&mut Record> {
        self.records.get_mut(host)
    }

    /// The record of `host`, which is opened if there is none.
    #[inline]
    pub(super) fn open(&mut self, now: Time, host: &HostName) -> &mut Record {
        if self.records.len() >= self.sweep_at {
            self.sweep(now);
        }
        self.records.entry_ref(host).or_default()
    }

    #[cold]
    fn sweep(&mut self, now: Time) {
        self.records.retain(|_, record| record.needed_until() >= now);
        if self.records.len() >= MAX_HOSTS {
            let mut ends: Vec<_> = self.records.values().map(Record::needed_until).collect();
            let median = *ends.select_nth_unstable(self.records.len() / 2).1;
            self.records.retain(|_, record| record.needed_until() > median);
        }
        self.sweep_at = (self.records.len() * 2).clamp(FIRST_SWEEP, MAX_HOSTS);
    }

    pub(super) fn save(&self, now: Time, state: &mut PolicyState) {
        let needed = self.records.iter().filter(|(_, record)| record.needed_until() >= now);
        let mut records: Vec<_> = needed.collect();
        records.sort_unstable_by_key(|(host, _)| *host);
        for (host, record) in records {
            let values = [record.offences.into(), left(now, record.clean_at), record.pardons];
            push_host(state, "offender", host, values);
            push_host(state, "strikes", host, record.strikes.save(now));
            if let Some(loss) = record.loss {
                let values = [left(now, loss.forget_at), loss.is_back.into(), nanos(loss.stay)];
                push_host(state, "loss", host, values);
            }
        }
    }

    pub(super) fn restore(
        &mut self,
        now: Time,
        config: &FailureConfig,
        row: &Row<'_>,
    ) -> Result<(), Error> {
        let record = self.records.entry(row.host()?).or_default();
        match (row.kind(), row.values) {
            ("strikes", _) => record.strikes = Window::restore(now, config.host_window, row)?,
            ("offender", &[offences, left, pardons]) => {
                record.offences = row.narrow(offences)?;
                record.clean_at = deadline(now, left);
                record.pardons = pardons;
            }
            ("loss", &[left, is_back @ (0 | 1), stay]) => {
                let stay = Duration::from_nanos(if config.blacklist { stay } else { 0 });
                let forget_at = deadline(now, left);
                record.loss = Some(Loss { forget_at, is_back: is_back == 1, stay });
            }
            _ => return Err(row.damaged()),
        }
        Ok(())
    }
}
