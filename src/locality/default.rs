//! Host first, then rack, then anywhere.

use super::{LocalityMatcher, MatchContext, Matches};
use crate::model::{HostId, Locality, RackId, Time, grown};

/// Room for this many candidates is kept between batches.
const KEPT_TURNS: usize = 1024;

/// Serves wishes for hosts first, then for racks, then the rest. Within a level it takes one
/// container from each host in laps, starting with the hosts that have the most.
#[derive(Clone, Debug, Default)]
pub struct DefaultLocalityMatcher {
    /// By host id. Every tally is zero between batches.
    hosts: Vec<HostTally>,
    /// By the rank of a host: how many containers were accepted there.
    accepted: Vec<u32>,
    /// By rack id: how many containers were accepted there.
    racks: Vec<u32>,
    /// The candidates that are still unused, in lap order.
    unused: Vec<Turn>,
    /// By lap: where its containers start in `unused`, and the next rank for hosts whose last lap it is.
    laps: Vec<(u32, u32)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct HostTally {
    offered: u32,
    ordered: u32,
    rank: u32,
}

/// A candidate with all that its match needs, so that the laps read memory in order.
#[derive(Clone, Copy, Debug, Default)]
struct Turn {
    index: u32,
    rank: u32,
    rack: Option<RackId>,
    host_wishes: u32,
    rack_wishes: u32,
    held: u32,
}

impl DefaultLocalityMatcher {
    /// A matcher. It has no settings of its own: the limits come with each batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Orders the batch by a counting sort. Hosts are ranked by how many containers they have, so
    /// the hosts of any lap are those of the first ranks.
    fn interleave(&mut self, context: &MatchContext<'_>) {
        let candidates = context.candidates();
        self.laps.clear();
        for candidate in candidates {
            let tally = grown(&mut self.hosts, candidate.host().index());
            grown(&mut self.laps, tally.offered as usize).0 += 1;
            tally.offered += 1;
        }
        self.accepted.clear();
        self.accepted.resize(self.laps.first().map_or(0, |lap| lap.0 as usize), 0);
        let mut start = 0;
        for lap in 0..self.laps.len() {
            let hosts_with_more = self.laps.get(lap + 1).map_or(0, |next| next.0);
            let hosts = std::mem::replace(&mut self.laps[lap], (start, hosts_with_more)).0;
            start += hosts;
        }
        self.unused.resize(candidates.len(), Turn::default());
        for (index, candidate) in candidates.iter().enumerate() {
            let tally = &mut self.hosts[candidate.host().index()];
            if tally.ordered == 0 {
                let next_rank = &mut self.laps[tally.offered as usize - 1].1;
                tally.rank = *next_rank;
                *next_rank += 1;
            }
            self.unused[(self.laps[tally.ordered as usize].0 + tally.rank) as usize] = Turn {
                index: index as u32,
                rank: tally.rank,
                rack: context.rack_of(candidate),
                host_wishes: candidate.host_wishes(),
                rack_wishes: candidate.rack_wishes(),
                held: candidate.held(),
            };
            tally.ordered += 1;
        }
    }
}

impl LocalityMatcher for DefaultLocalityMatcher {
    fn assign(&mut self, _now: Time, context: &MatchContext<'_>, matches: &mut Matches) {
        let candidates = context.candidates();
        self.interleave(context);
        let cap = context.max_per_host().unwrap_or(u32::MAX);
        let mut wanted = context.wanted();
        let wished = candidates.iter().any(|one| one.host_wishes() > 0 || one.rack_wishes() > 0);
        let first = if wished { Locality::Host } else { Locality::Anywhere };

        for level in
            Locality::ALL.into_iter().filter(|level| (first..=context.relax()).contains(level))
        {
            self.unused.retain(|turn| {
                let on_host = &mut self.accepted[turn.rank as usize];
                let rack = turn.rack.filter(|_| level < Locality::Anywhere);
                let in_rack = rack.map(|rack| grown(&mut self.racks, rack.index()));
                let serves = match level {
                    Locality::Host => *on_host < turn.host_wishes,
                    Locality::Rack => in_rack.as_deref().is_some_and(|n| *n < turn.rack_wishes),
                    Locality::Anywhere => true,
                };
                let usable = serves && wanted > 0 && turn.held.saturating_add(*on_host) < cap;
                if usable {
                    wanted -= 1;
                    *on_host += 1;
                    in_rack.into_iter().for_each(|accepted| *accepted += 1);
                    matches.accept(turn.index as usize, level);
                }
                !usable
            });
        }

        self.unused.clear();
        self.unused.shrink_to(KEPT_TURNS);
        for candidate in candidates {
            self.hosts[candidate.host().index()] = HostTally::default();
            if let Some(accepted) =
                context.rack_of(candidate).and_then(|rack| self.racks.get_mut(rack.index()))
            {
                *accepted = 0;
            }
        }
    }

    fn hosts_in_use(&self) -> Option<Vec<HostId>> {
        Some(Vec::new())
    }
}
