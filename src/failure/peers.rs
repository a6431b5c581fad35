//! Tells a bad host from a bad job, by comparing each host's tasks with those of its peers.
//!
//! This is Page's cumulative sum test. Each host carries the odds that it fails half of the tasks
//! that would succeed on its peers, against its being like them. If the peers fail at rate `p`, a
//! failure multiplies the odds by `(1 + p) / 2p` and a success halves them. So when a job fails
//! everywhere, its failures prove next to nothing.

use std::collections::VecDeque;
use std::time::Duration;

use super::MAX_HOSTS;
use super::rows::{Row, deadline, left, push_host};
use crate::model::{Error, HostName, Map, PolicyState, Time};

/// Rates and odds are in these units.
const ONE: u64 = 1 << 10;
/// The odds at which a host is blamed, and so roughly the number of tasks between false alarms.
const PROOF: u64 = 100_000 * ONE;
/// How many hosts are sampled to stand for the cluster. Each has equal weight, however many tasks
/// it reports.
const PANEL: usize = 32;
/// Peers are never taken to be better than this, so that it takes five failures to blame a host.
const LEAST_RATE: u64 = ONE / 32;
const NEARLY_ALL: u64 = ONE - ONE / 16;
/// For this long after a host is blamed, it is cleared if its peers start to fail too. It may only
/// have been the first to meet a bad job.
const APPEAL_TIME: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default)]
pub(super) struct Peers {
    /// The hosts that reported lately, each with its recent rate of failure.
    panel: VecDeque<(HostName, u64)>,
    /// The odds against each host, where they are above even.
    odds: Map<HostName, u64>,
    appeals: VecDeque<Appeal>,
}

/// A blamed host that is cleared if its peers' failure rate reaches `rate`, a rise too large to be
/// chance.
#[derive(Clone, Debug)]
struct Appeal {
    host: HostName,
    rate: u64,
    until: Time,
}

impl Peers {
    pub(super) fn success(&mut self, host: &HostName) {
        self.hear(host, 0);
        if let Some(odds) = self.odds.get_mut(host) {
            *odds /= 2;
            if *odds <= ONE {
                self.odds.remove(host);
            }
        }
    }

    /// Returns whether `host` is now shown to fail more than its peers.
    pub(super) fn failure(&mut self, now: Time, host: &HostName) -> bool {
        self.hear(host, ONE);
        let Some(rate) = self.rate_without(host) else {
            return false;
        };
        if self.odds.len() >= MAX_HOSTS {
            self.odds.clear();
        }
        let odds = self.odds.entry_ref(host).or_insert(ONE);
        *odds = *odds * (ONE + rate) / (2 * rate);
        if *odds < PROOF {
            return false;
        }
        self.odds.remove(host);
        let appeal = Appeal {
            host: host.clone(),
            rate: (rate + ONE / 2).min(NEARLY_ALL),
            until: now + APPEAL_TIME,
        };
        self.appeals.truncate(PANEL - 1);
        self.appeals.push_front(appeal);
        true
    }

    /// The next recently blamed host that is cleared, because its peers now fail too.
    pub(super) fn poll_acquitted(&mut self, now: Time) -> Option<HostName> {
        self.appeals.retain(|appeal| appeal.until > now);
        let upheld = |appeal: &Appeal| self.rate_without(&appeal.host) >= Some(appeal.rate);
        let at = self.appeals.iter().position(upheld)?;
        self.appeals.remove(at).map(|appeal| appeal.host)
    }

    fn hear(&mut self, host: &HostName, outcome: u64) {
        // A rate rises faster than it falls, so that a peer's lucky run does not get another host
        // blamed.
        let memory = if outcome == 0 { 8 } else { 4 };
        match self.panel.iter_mut().find(|(member, _)| member == host) {
            Some((_, rate)) => *rate = (*rate * (memory - 1) + outcome) / memory,
            None => self.seat(host.clone(), outcome),
        }
    }

    fn seat(&mut self, host: HostName, rate: u64) {
        self.panel.truncate(PANEL - 1);
        self.panel.push_front((host, rate));
    }

    /// The rate at which the other hosts fail, if there are any.
    fn rate_without(&self, host: &HostName) -> Option<u64> {
        let others = self.panel.iter().filter(|(member, _)| member != host);
        let (count, sum) = others.fold((0, 0), |(count, sum), (_, rate)| (count + 1, sum + rate));
        // One made-up peer that fails half its tasks keeps a small panel from being too sure.
        let rate = (sum + ONE / 2) / (count + 1);
        // That peer must not make a host look worse than real peers that fail as much as it does.
        Some(rate.max(sum.checked_div(count)?).max(LEAST_RATE))
    }

    pub(super) fn save(&self, now: Time, state: &mut PolicyState) {
        for (host, rate) in self.panel.iter().rev() {
            push_host(state, "peer", host, [*rate]);
        }
        let mut suspects: Vec<_> = self.odds.iter().collect();
        suspects.sort_unstable();
        for (host, odds) in suspects {
            push_host(state, "odds", host, [*odds]);
        }
        for appeal in self.appeals.iter().filter(|appeal| appeal.until > now) {
            push_host(state, "appeal", &appeal.host, [appeal.rate, left(now, appeal.until)]);
        }
    }

    pub(super) fn restore(&mut self, now: Time, row: &Row<'_>) -> Result<(), Error> {
        let host = row.host()?;
        match (row.kind(), row.values) {
            ("peer", &[rate @ ..=ONE]) => self.seat(host, rate),
            ("odds", &[odds @ ONE..PROOF]) => drop(self.odds.insert(host, odds)),
            ("appeal", &[rate, left]) => {
                self.appeals.push_back(Appeal { host, rate, until: deadline(now, left) });
            }
            _ => return Err(row.damaged()),
        }
        Ok(())
    }
}
