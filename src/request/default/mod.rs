//! The bundled request builder.

mod config;
mod goals;
mod plan;
mod shortlist;

use std::cmp::Reverse;
use std::time::Duration;

pub use config::RequestConfig;
use plan::Plan;

use super::{AskTable, Demand, RequestBuilder};
use crate::locality::ReplicaMatching;
use crate::model::{HostId, Map, OrderedMap, ProfileId, Time, Timers, doubled, earliest};

/// Turns grow longer, since an ask that is withdrawn loses its place in the manager's queue.
const FIRST_TURN: Duration = Duration::from_secs(10);
const LONGEST_TURN: Duration = Duration::from_secs(600);

/// Asks for what is missing, on the hosts that are furthest below their share.
///
/// With weights, each host's share is its part of the total weight, rounded up. With replicas, a
/// matching gives each task one host, which is asked for strictly. A wish that stays unserved for
/// the [patience](RequestConfig::with_patience) moves to another replica, and relaxes when none is
/// left or after three moves.
///
/// At first it names about three hosts for each missing container, so that replacing one costs
/// little on any cluster. If the wait outlasts the patience, it names all that are below their share.
#[derive(Clone, Debug, Default)]
pub struct DefaultRequestBuilder {
    config: RequestConfig,
    plans: Map<ProfileId, Plan>,
    deadlines: Timers<ProfileId>,
    /// Under a cap: the shortfall of each profile that has one.
    short: OrderedMap<ProfileId, u32>,
    /// Set while more profiles are short than the cap allows: when the present turn ends, and how
    /// many turns came before it.
    turn: Option<(Time, u32)>,
    matching: ReplicaMatching,
}

impl DefaultRequestBuilder {
    /// A builder with these settings.
    pub fn new(config: RequestConfig) -> Self {
        Self { config, ..Self::default() }
    }

    fn write(
        &mut self,
        now: Time,
        demand: &Demand,
        id: ProfileId,
        share: u32,
        table: &mut AskTable,
    ) {
        let (Some(part), Some(plan)) = (demand.profile(id), self.plans.get_mut(&id)) else {
            return;
        };
        let before = plan.deadline();
        plan.write(now, self.config.patience(), (demand, part), share, &mut self.matching, table);
        if plan.deadline() != before {
            self.deadlines.set(id, plan.deadline());
        }
    }

    /// Gives every profile an equal part of `cap`, and what one does not need to the others. If
    /// there are more profiles than that, they take turns.
    fn share_out(&mut self, now: Time, demand: &Demand, cap: u32, table: &mut AskTable) {
        let priority = |id| demand.profile(id).map_or(0, |part| part.profile().priority());
        let mut short: Vec<_> =
            self.short.iter().map(|(id, shortfall)| (*id, *shortfall)).collect();
        // Parts round down, so whoever comes last gets what is left over.
        short.sort_by_key(|&(id, shortfall)| (shortfall.min(cap), priority(id), Reverse(id)));
        self.turn = (short.len() > cap as usize).then(|| match self.turn {
            Some((until, turns)) if until > now => (until, turns),
            over => {
                let turns = over.map_or(0, |(_, turns)| turns.saturating_add(1));
                (now + doubled(FIRST_TURN, turns / short.len() as u32, LONGEST_TURN), turns)
            }
        });
        if let Some((_, turns)) = self.turn {
            short.sort_by_key(|&(id, _)| (priority(id), Reverse(id)));
            let served = u64::from(turns) * u64::from(cap) % short.len() as u64;
            short.rotate_right(served as usize);
        }
        let mut left = cap;
        for (served, &(id, shortfall)) in short.iter().enumerate() {
            let share = shortfall.min(left / (short.len() - served) as u32);
            left -= share;
            self.write(now, demand, id, share, table);
        }
    }
}

impl RequestBuilder for DefaultRequestBuilder {
    fn plan(&mut self, now: Time, demand: &Demand, table: &mut AskTable) {
        let cap = self.config.max_pending();
        for part in demand.changed() {
            let (id, shortfall) = (part.profile().id(), part.shortfall());
            self.plans.entry(id).or_default().absorb(part, table);
            if cap.is_some() && shortfall > 0 {
                self.short.insert(id, shortfall);
            } else {
                self.short.swap_remove(&id);
                self.write(now, demand, id, shortfall, table);
            }
        }
        if let Some(cap) = cap {
            return self.share_out(now, demand, cap, table);
        }
        while let Some(id) = self.deadlines.pop_due(now) {
            self.write(
                now,
                demand,
                id,
                demand.profile(id).map_or(0, |part| part.shortfall()),
                table,
            );
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        earliest([self.deadlines.next(), self.turn.map(|(until, _)| until)])
    }

    fn hosts_in_use(&self) -> Option<Vec<HostId>> {
        Some(self.plans.values().flat_map(Plan::hosts).collect())
    }
}
